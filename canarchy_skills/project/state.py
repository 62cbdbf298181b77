"""skills.toml, the lock and the receipts, as they were when a command began."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Final

from canarchy_skills.disk.files import is_link, read_if_there
from canarchy_skills.install import link_records, receipts
from canarchy_skills.install.agents import AGENTS, is_folder
from canarchy_skills.install.link_records import Link, LinkRecords
from canarchy_skills.install.receipts import InstallRecords, Receipt
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.project.failures import MOST_NAMED
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.files.manifest import ProjectManifest, Requirement
from canarchy_skills.project.placement import Placement
from canarchy_skills.project.workspace import Workspace, is_real_path, state_folder_name


class State(Placement):
    """The project's files, and what follows from them."""

    def __init__(self, workspace: Workspace, merging: lockfile.Choices | None = None) -> None:
        """Reads the project. A lock with a merge conflict is refused, unless `merging` is given."""
        self.workspace: Final = workspace
        manifest = ProjectManifest.read(workspace)
        self.lock_bytes: Final = read_if_there(workspace.file(lockfile.FILENAME))
        self.merged_entries: Sequence[LockEntry] | None = None
        """If Git left the lock in conflict, the entries of both sides, with those that `lock` did not take."""
        if merging is not None and self.lock_bytes and lockfile.has_conflict(self.lock_bytes):
            from canarchy_skills.project.files import lock_merge

            lock, follows, self.merged_entries = lock_merge.merged(workspace, manifest, self.lock_bytes, merging)
        else:
            lock = lockfile.with_current_names(lockfile.parse(workspace, self.lock_bytes), manifest.skills)
            follows = lockfile.follows_in(workspace, self.lock_bytes)
        skills = _requirements(workspace, manifest.file.raw, tuple(lock.values()))
        super().__init__(manifest._replace(skills=skills, listed=follows), lock)
        self.unlocked_follows: Final = [follow for follow in manifest.follows if follow.label not in follows]
        """The lines under `[follow]` that were written or changed by hand."""

    @cached_property
    def records(self) -> InstallRecords:
        """The receipts. They list every installed file, which `list` and `load` need not read."""
        records = receipts.read(self.workspace.state_dir)
        if self.workspace.is_global and records.raw is None:
            return records._replace(receipts=_receipts_from_before_a_move(self.workspace))
        return records

    @cached_property
    def link_records(self) -> LinkRecords:
        return link_records.read(self.workspace.state_dir)

    @property
    def links(self) -> Mapping[str, Link]:
        """The skills that are linked, by installed name. The lock need not have them."""
        return self.link_records.links

    def unrecorded_link(self, name: str) -> Path | None:
        """Returns the folder outside the agents' own that one of those links to under this name, with no record."""
        paths = {folder / name for folder in self.known_agent_folders} - self.link_records.symlinks.keys()
        targets = sorted(Path(os.path.realpath(path)) for path in paths if is_link(path) and os.path.isdir(path))
        return next((target for target in targets if target.parent not in self.known_agent_folders), None)

    @cached_property
    def in_use(self) -> list[str]:
        """The skills that are locked or linked."""
        return list({**self.lock, **self.links})

    def no_longer_followed(self, manifest: ProjectManifest) -> set[str]:
        """Returns the followed skills that a command's manifest lacks, as when their source offers them no more."""
        return self.manifest.followed.keys() - manifest.skills.keys()

    @cached_property
    def required_by(self) -> dict[str, list[str]]:
        return lockfile.dependents(self.lock)

    @cached_property
    def known_agent_folders(self) -> set[Path]:
        """The real folder of every agent, chosen or not, and those that skills.toml names."""
        named = filter(is_folder, self.manifest.all_agents)
        return {*self.workspace.all_agent_folders, *self.workspace.agent_folders(named)}

    @cached_property
    def may_hide_text(self) -> set[str]:
        """The skills that skills.toml allows hidden text for, and their dependencies. The lock has no say."""
        skills = self.manifest.skills
        strict = {name for name, requirement in skills.items() if not requirement.allow_hidden_text}
        return set(lockfile.reachable(self.lock, skills, without=strict))

    def with_dependents(self, names: Iterable[str], up_to: Container[str] = ()) -> list[str]:
        """Returns `names`, and then all that depend on them in the lock. No path goes on from a skill in `up_to`."""
        return lockfile.with_dependents(self.required_by, names, up_to)

    def in_few_words(self, names: Sequence[str]) -> list[str]:
        """Returns these names for a hint's command. A source stands for its many skills, if they are all among them."""
        if len(names) <= MOST_NAMED:
            return sorted(names)
        by_source: dict[str, set[str]] = {}
        for name, entry in self.lock.items():
            by_source.setdefault(entry.parsed_pin(self.workspace).start.source.address, set()).add(name)
        named = set(names)
        whole = {source: own for source, own in by_source.items() if len(own) > MOST_NAMED and own <= named}
        return [*whole, *sorted(named.difference(*whole.values()))]

    def may_install_in(self, folder: Path) -> bool:
        """Whether a real folder could be an agent's, so that our receipts for it count."""
        if self.workspace.may_install_in(folder) or folder in self.known_agent_folders:
            return True
        return self.workspace.is_global and is_real_path(folder) and not self._may_be_another_profiles(folder)

    def _may_be_another_profiles(self, folder: Path) -> bool:
        """Whether a global folder that is not in use may be again, under another CLAUDE_CONFIG_DIR or the like."""
        if folder in self.records.named_folders:
            return False
        agents = [AGENTS[name] for name in self.manifest.all_agents if not is_folder(name)]
        return self.manifest.agents is None or any(agent.has_profiles for agent in agents)

    def requirement_for(self, name: str) -> Requirement:
        """Returns a locked skill's line in skills.toml or, for a dependency, a line that would change nothing."""
        if name in self.manifest.skills:
            return self.manifest.skills[name]
        requirement = Requirement(self.lock[name].ref, allow_hidden_text=name in self.may_hide_text)
        needed_by = sorted(self.manifest.skills.keys() & self.with_dependents([name]))
        if not needed_by or any(self.manifest.skills[other].agents is None for other in needed_by):
            return requirement
        agents = [agent for other in needed_by for agent in self.manifest.agents_of(other)]
        return requirement._replace(agents=tuple(dict.fromkeys(agents)))

    def require_manifest(self) -> None:
        """Raises if there is no skills.toml, without which every locked skill would look unwanted."""
        if self.manifest.file.raw is not None:
            return
        workspace = self.workspace
        path = self.manifest.file.path
        hint = f"Add a first skill, as in {workspace.command('add', 'starter:skill-author')}."
        if self.lock:
            hint = workspace.restore_hint(path.name) or f"To start again, delete {path.with_name(lockfile.FILENAME)}."
        raise SkillError(Code.CONFIG_INVALID, f"There is no {path}.", hint)


@lru_cache(maxsize=2)
def _requirements(workspace: Workspace, raw: bytes | None, entries: Sequence[LockEntry]) -> Mapping[str, Requirement]:
    """Returns the skills that the bytes of skills.toml ask for, with the entries that its followed sources brought."""
    return ProjectManifest.parse(workspace, raw).with_followed(lockfile.followed(workspace, entries)).skills


def _receipts_from_before_a_move(workspace: Workspace) -> dict[Path, Receipt]:
    """Returns the global receipts that were last written while the home folder had another path, with today's paths."""
    home = Path.home().resolve()
    if not workspace.root.is_relative_to(home):
        return {}
    folders = workspace.state_dir.parent.glob("*")
    for folder in sorted(folders, key=lambda folder: folder.lstat().st_mtime, reverse=True):
        earlier = receipts.read(folder).receipts
        for old_home in {parent for path in earlier for parent in path.parents}:
            if folder.name == state_folder_name(old_home / workspace.root.relative_to(home)):
                moved = [path for path in earlier if path.is_relative_to(old_home)]
                return {home / path.relative_to(old_home): earlier[path] for path in moved}
    return {}

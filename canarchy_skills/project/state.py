"""A project as its files had it when a command began. It never changes, and it reaches no source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.disk.toml import TomlFile
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.project.agents import is_folder
from canarchy_skills.project.files import lock_merge, lockfile, receipts
from canarchy_skills.project.files.lockfile import Lock, LockEntry
from canarchy_skills.project.files.manifest import ProjectManifest, Requirement
from canarchy_skills.project.files.receipts import InstallRecords, Receipt
from canarchy_skills.project.workspace import Workspace, state_folder_name


@dataclass(frozen=True, eq=False, repr=False)
class State:
    workspace: Workspace
    manifest: ProjectManifest
    lock_file: TomlFile
    lock: Lock
    conflicted_lock: bytes | None = None
    """The bytes of a lock with a merge conflict. `lock` then has both sides' pins, and `lock_file` is empty."""
    merged_entries: Sequence[LockEntry] = ()
    """The entries of both sides of that conflict, with those that `lock` did not take."""

    @classmethod
    def read(cls, workspace: Workspace, merging: lock_merge.Choices | None = None) -> State:
        """Reads the project. A lock with a merge conflict is refused, unless `merging` is given."""
        manifest = ProjectManifest.read(workspace)
        raw = read_if_there(workspace.file(lockfile.FILENAME))
        if merging is not None and raw and lockfile.has_conflict(raw):
            no_file, _ = lockfile.parse_file(workspace, None)
            lock, merged_entries = lock_merge.merged(workspace, manifest, raw, merging)
            return cls(workspace, manifest, no_file, lock, raw, merged_entries)
        lock_file, lock = lockfile.parse_file(workspace, raw)
        return cls(workspace, manifest, lock_file, lock)

    @cached_property
    def records(self) -> InstallRecords:
        """Read on first use: they list every installed file, and `list` and `load` need none of it."""
        records = receipts.read(self.workspace.state_dir)
        if self.workspace.is_global and records.raw is None:
            return records._replace(receipts=_receipts_from_before_a_move(self.workspace))
        return records

    @cached_property
    def enabled(self) -> list[str]:
        return enabled(self.manifest, self.lock)

    @cached_property
    def required_by(self) -> dict[str, list[str]]:
        return lockfile.dependents(self.lock)

    @cached_property
    def known_agent_folders(self) -> set[Path]:
        """The real folder of every agent, chosen or not, and those that skills.toml names."""
        named = filter(is_folder, self.manifest.agents or ())
        return {*self.workspace.all_agent_folders, *self.workspace.agent_folders(named)}

    @cached_property
    def may_hide_text(self) -> set[str]:
        """The skills that skills.toml allows hidden text for, and their dependencies. The lock has no say."""
        skills = self.manifest.skills
        strict = {name for name, requirement in skills.items() if not requirement.allow_hidden_text}
        return set(lockfile.reachable(self.lock, skills, without=strict))

    def requirement_for(self, name: str) -> Requirement:
        """Returns a locked skill's line in skills.toml or, for a dependency, a line that would change nothing."""
        if name in self.manifest.skills:
            return self.manifest.skills[name]
        return Requirement(self.lock[name].ref, allow_hidden_text=name in self.may_hide_text)

    def require_manifest(self) -> None:
        """Raises if there is no skills.toml, without which every locked skill would look unwanted."""
        if self.manifest.file.raw is not None:
            return
        if self.lock:
            hint = "Restore it from Git, or delete skills.lock too."
        else:
            hint = f"{self.workspace.command('add', 'REF')} starts one."
        message = f"There is no {self.manifest.file.path}."
        raise SkillError(Code.CONFIG_INVALID, message, f"{hint} --project DIR names another project.")


def enabled(manifest: ProjectManifest, lock: Lock) -> list[str]:
    """Returns what belongs in the agents' folders: the enabled requirements and their dependencies."""
    disabled = {name for name, requirement in manifest.skills.items() if not requirement.enabled}
    return lockfile.reachable(lock, manifest.skills, without=disabled)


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

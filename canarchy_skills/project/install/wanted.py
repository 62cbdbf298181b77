"""Works out what each agent's folder should contain after a command, and which skills the command skips."""

import os
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import StrPath
from canarchy_skills.install.comparison import Ownership
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.markdown_paths import InstalledNames, place_of, with_installed_paths
from canarchy_skills.install.receipts import Receipt
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, Failures, SkillError
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import within
from canarchy_skills.model.progress import tracked
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.install.linked import linked_entry, refuse_overlap, symlink_target
from canarchy_skills.project.placement import Placement
from canarchy_skills.project.resolution import Resolution, ResolvedSkill
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.workspace import Workspace


class WantedFolder(NamedTuple):
    """What one folder should contain: a skill, or one member of it."""

    entry: LockEntry
    fetched: Fetched
    copy: Copy
    laid_out: Copy
    """The copy before the paths in its Markdown were rewritten."""
    neighbours: Mapping[str, str] = {}
    """The skills that those paths were rewritten for."""
    is_linked: bool = False
    """Whether it is for a linked skill, whose `entry` is in no lock."""
    link_to: Path | None = None
    """The target of the symbolic link that stands for the copy, if one does."""

    @property
    def source_files(self) -> set[tuple[str, str]]:
        """What it was made of: each file's path in the folder, and its hash in the source."""
        return {(path, file.sha256) for file in self.fetched.listing if (path := within(file.path, self.copy.top))}

    @property
    def receipt(self) -> Receipt:
        return Receipt(self.entry.name, self.copy.hash_by_path, self.neighbours)


class InstallTarget:
    """What a command is about to install. Where two skills want one folder, the newcomer is among the `failures`."""

    def __init__(self, session: ProjectSession, resolution: Resolution) -> None:
        state = session.state
        lock = resolution.lock
        links = resolution.links
        self._session = session
        self.resolution = resolution
        self.agent_folders = session.workspace.agent_folders(resolution.manifest.all_agents)
        is_same = resolution.manifest == state.manifest and lock == state.lock
        self._has_new_neighbours = not is_same and resolution.neighbours != state.neighbours

        installing = [name for name in resolution.enabled if name in resolution.skills]
        pinned = {name for name in state.lock.keys() & installing if state.lock[name].pin == lock[name].pin}
        self.wanted: dict[Path, WantedFolder] = {}
        self.failures = Failures[str]()
        pinned_first = sorted(installing, key=lambda name: name not in pinned)
        for name in tracked(pinned_first, "Planning", session.library.progress):
            with self.failures.catching(name):
                self._want(resolution.skills[name])
        unread = {name for name, link in links.items() if isinstance(session.linked(link), SkillError)}
        displaced = self._want_links(unread)

        in_place = set(installing).difference(links, resolution.folders_lost(state))
        unchanged = {name for name in pinned if state.lock[name].patch_sha256 == lock[name].patch_sha256}
        self.staying = (unchanged & in_place) - displaced
        """The locked skills that keep their pins, their patches and their folders."""
        self.leaving = state.enabled - in_place - unread
        """The enabled skills that lose a folder."""
        self.disabled = resolution.required.difference(resolution.enabled, links)
        being_disabled = Placement(state.manifest, lock).enabled - resolution.enabled
        self.skipped = unread | {*resolution.skipped, *lock}.difference(resolution.skills, being_disabled, links)
        """The skills that are not resolved. Their folders are not touched, and nothing is fetched for them."""
        self.skipped_folder_names = {it for name in resolution.enabled & self.skipped for it in lock[name].folder_names}

    def skips(self, folder: Path, ours: Ownership) -> bool:
        """Whether a folder belongs to a skipped skill."""
        return folder.name in self.skipped_folder_names or not self.skipped.isdisjoint(ours.skills)

    def _want_links(self, unread: Container[str]) -> set[str]:
        """Puts the linked skills' folders over the locked ones. Returns the skills that lose a folder to them."""
        session = self._session
        resolution = self.resolution
        left_alone = {path for path, it in session.state.link_records.symlinks.items() if it.skill in unread}
        # A linked skill's locked folders were wanted only to check the lock, which teammates will install.
        locked = {path: it for path, it in self.wanted.items() if it.entry.name not in resolution.links}
        self.wanted = {path: folder for path, folder in locked.items() if path not in left_alone}
        for name, link in resolution.links.items():
            refuse_overlap(name, link, self.agent_folders)
            if isinstance(fetched := session.linked(link), SkillError):
                continue
            agent_folders = resolution.agent_folders.get(name)
            agent_folders = agent_folders or session.workspace.agent_folders(resolution.manifest.project_agents)
            entry = linked_entry(name, fetched)
            for path, folder in folders_of_skill(session, entry, fetched, agent_folders, {}).items():
                target = symlink_target(link, fetched, folder.laid_out, path)
                self.wanted[path] = folder._replace(is_linked=True, link_to=target)
        return {folder.entry.name for path, folder in locked.items() if self.wanted.get(path, folder).is_linked}

    def _want(self, skill: ResolvedSkill) -> None:
        name = skill.entry.name
        agent_folders = self.resolution.agent_folders[name]
        workspace = self._session.workspace
        source_folders = SourceFolders(workspace, [skill.entry], [skill.fetched])
        _refuse_installing_into_itself(name, skill.fetched, agent_folders)
        for folder in set(agent_folders) - workspace.all_agent_folders:
            if folder in source_folders:
                message = f"Skills cannot go in {folder}, as {name} is read from there."
                raise SkillError(Code.UNSAFE, message, "Name a folder of its own, such as ./tools/skills.")
        for path, wanted in self._folders(skill, agent_folders).items():
            # A skill that is read from an agent's folder is installed already. A link of ours only leads to its source.
            if path not in source_folders or path in self._session.state.link_records.symlinks:
                self.wanted[path] = _shared(self.wanted[path], wanted) if path in self.wanted else wanted

    def _folders(self, skill: ResolvedSkill, agent_folders: Sequence[Path]) -> dict[Path, WantedFolder]:
        """Returns a skill's folders. Their other forms have the Markdown paths of the old lock and of the receipts."""
        state = self._session.state
        among = partial(folders_of_skill, self._session, skill.entry, skill.fetched, agent_folders)
        folders = among(self.resolution.neighbours)
        if self._has_new_neighbours and skill.entry.name in state.lock:
            old = among(state.neighbours)
            folders = {path: _replacing(folder, old[path].copy) for path, folder in folders.items()}
        for path, folder in folders.items():
            receipt = state.records.receipts.get(path)
            if receipt and receipt.neighbours != folder.neighbours:
                source = _source_of(skill.entry, skill.fetched)
                written, _ = with_installed_paths(folder.laid_out, source, receipt.neighbours, skill.fetched.mentions)
                folders[path] = _replacing(folder, written)
        return folders


class SourceFolders:
    """The folders that local skills are read from. They are never ours, whatever they match."""

    def __init__(self, workspace: Workspace, entries: Iterable[LockEntry], skills: Iterable[Fetched]) -> None:
        paths = []
        for entry in entries:
            source = entry.parsed_pin(workspace).source
            if source.path:
                paths.append(Path(source.path, entry.subpath))
        for fetched in skills:
            top = fetched.source.path
            if fetched.source.kind == "folder" and top:  # File by file, as links may lead anywhere in a source.
                paths += [Path(top, fetched.package.in_source(file.path)) for file in fetched.listing]
        with_parents: set[str] = set()
        for real in map(os.path.realpath, paths):
            while real not in with_parents:  # The root is its own parent, so this ends.
                with_parents.add(real)
                real = os.path.dirname(real)
        self._identities = {_identity(path) for path in with_parents} - {None}

    def __contains__(self, folder: Path) -> bool:
        return bool(self._identities) and _identity(folder) in self._identities


def folders_of_skill(
    session: ProjectSession,
    entry: LockEntry,
    fetched: Fetched,
    agent_folders: Sequence[Path],
    neighbours: Mapping[Path, InstalledNames],
) -> dict[Path, WantedFolder]:
    """Returns the folders that a skill becomes in these agents' folders, by path."""
    package = fetched.package
    layout = session.layout(entry.name, fetched)
    source = _source_of(entry, fetched)
    folders = {}
    for folder in agent_folders:
        copies = layout.whole if session.workspace.loads_whole(package.kind, folder) else layout.flat
        names = neighbours.get(folder, {})
        if package.kind.is_container:
            names = {**names, **{place_of(source, package.in_source(copy.top)): copy.name for copy in copies}}
        for laid_out in copies:
            copy, names_used = with_installed_paths(laid_out, source, names, fetched.mentions)
            folders[folder / copy.name] = WantedFolder(entry, fetched, copy, laid_out, names_used)
    return folders


def _source_of(entry: LockEntry, fetched: Fetched) -> str:
    return fetched.source.identity if fetched.parsed_pin.has_own_files else entry.pin


def _shared(first: WantedFolder, second: WantedFolder) -> WantedFolder:
    """Returns one folder for two packages that have the same skill. Raises if their skills differ.

    The copies may differ in which plugin they point to. One that does so wins, whichever was added first.
    """
    if list(first.copy.files) == list(second.copy.files):
        return first
    if first.source_files != second.source_files:
        message = f"{first.entry.name} and {second.entry.name} would both install a skill named {first.copy.name}."
        raise SkillError(Code.CONFLICT, message, "Add one of them under another name, with --as.")
    winner, other = sorted((first, second), key=lambda it: (ENTRY not in it.copy.written, it.entry.name))
    return _replacing(winner, other.copy)


def _replacing(folder: WantedFolder, other: Copy) -> WantedFolder:
    return folder._replace(copy=folder.copy.replacing(other))


def _refuse_installing_into_itself(name: str, fetched: Fetched, agent_folders: Sequence[Path]) -> None:
    # Otherwise each sync would copy the last one's copy.
    package = fetched.package
    if fetched.source.kind == "folder" and fetched.source.path and fetched.parsed_pin.has_own_files:
        top = package.subpath if package.kind.claims_folder else package.in_source("")
        source = Path(fetched.source.path, top).resolve()
        if any(folder.is_relative_to(source) for folder in agent_folders):
            message = f"{name} is the folder {source}, which contains the place where it would be installed."
            raise SkillError(Code.CONFLICT, message, "Keep the skill in a folder of its own.")


def _identity(path: StrPath) -> tuple[int, int] | None:
    """Returns the device and inode. The path would not do, as most Macs take it in any letter case."""
    if not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino

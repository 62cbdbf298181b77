"""Works out what each agent's folder should contain."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from canarchy_skills.disk.files import StrPath
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.layout import lay_out
from canarchy_skills.install.normalise import nested_entries, other_forms, with_hidden_entries
from canarchy_skills.install.receipts import Receipt
from canarchy_skills.install.versions import Version, hashes
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.project.failures import SkillFailure, attribute_errors_to
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.resolution import ResolvedSkill
from canarchy_skills.project.workspace import Workspace


class WantedFolder(NamedTuple):
    """What one folder should contain: a skill, or one member of it."""

    entry: LockEntry
    fetched: Fetched
    copy: Copy

    @property
    def receipt(self) -> Receipt:
        return Receipt(self.entry.name, dict(hashes(self.copy.files)))

    @property
    def version(self) -> Version:
        return version_of(self.fetched, self.copy)

    def read(self, path: str) -> bytes:
        return self.copy.read(path, self.fetched.read)


def version_of(fetched: Fetched, copy: Copy) -> Version:
    """Returns one of a skill's folders as we would install it."""
    return Version(fetched.package, copy.files, lambda path: copy.read(path, fetched.read), other_forms(copy))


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


def wanted_folders(
    workspace: Workspace,
    folders_by_skill: Mapping[str, Sequence[Path]],
    skills: Iterable[ResolvedSkill],
    places: Collection[PurePosixPath],
    limits: Limits,
) -> tuple[dict[Path, WantedFolder], list[SkillFailure]]:
    """Returns the folders of these skills by path, and the failures. Where two want one folder, the later fails.

    `places` has the `place` of every enabled skill, resolved or not.
    """
    wanted: dict[Path, WantedFolder] = {}
    failures: list[SkillFailure] = []
    for skill in skills:
        name = skill.entry.name
        agent_folders = folders_by_skill[name]
        named_folders = set(agent_folders) - workspace.all_agent_folders
        source_folders = SourceFolders(workspace, [skill.entry], [skill.fetched])
        with attribute_errors_to(name, failures):
            _refuse_installing_into_itself(name, skill.fetched, agent_folders)
            _refuse_installing_among_sources(name, source_folders, named_folders)
            for path, copy in copies_of(workspace, name, skill.fetched, agent_folders, limits).items():
                if path in source_folders:  # A skill that is read from an agent's folder is installed already.
                    continue
                first = wanted.setdefault(path, WantedFolder(skill.entry, skill.fetched, copy))
                if list(first.copy.files) != list(copy.files):
                    message = f"{first.entry.name} and {name} would both install a skill named {copy.name}."
                    raise SkillError(Code.CONFLICT, message, "Disable one, or add it under another name with --as.")
    return {path: _hiding_installed_skills(folder, places) for path, folder in wanted.items()}, failures


def copies_of(
    workspace: Workspace, name: str, fetched: Fetched, agent_folders: Sequence[Path], limits: Limits
) -> dict[Path, Copy]:
    """Returns the folders that a skill becomes in these agents' folders, by path."""
    layout = lay_out(fetched.package, name, fetched.listing, fetched.read, limits)
    return {
        folder / copy.name: copy
        for folder in agent_folders
        for copy in layout.for_agent(loads_plugins=folder == workspace.plugin_folder)
    }


def _hiding_installed_skills(folder: WantedFolder, places: Collection[PurePosixPath]) -> WantedFolder:
    """Hides each skill inside a folder that is at one of `places`, since agents find that in a folder of its own."""
    top = folder.entry.place / folder.copy.top
    repeats = [file.path for file in nested_entries(folder.copy) if (top / file.path).parent in places]
    return folder._replace(copy=with_hidden_entries(folder.copy, repeats, folder.fetched.read))


def _refuse_installing_into_itself(name: str, fetched: Fetched, agent_folders: Sequence[Path]) -> None:
    # Otherwise each sync would copy the last one's copy.
    skill = fetched.package
    if fetched.source.kind == "folder" and fetched.source.path and fetched.parsed_pin.has_own_files:
        source = Path(
            fetched.source.path, skill.in_source("") if skill.kind.has_shared_files else skill.subpath
        ).resolve()
        if any(folder.is_relative_to(source) for folder in agent_folders):
            message = f"{name} is the folder {source}, which holds the place where it would be installed."
            raise SkillError(Code.CONFLICT, message, "Keep the skill in a folder of its own, or use --global.")


def _refuse_installing_among_sources(name: str, sources: SourceFolders, named_folders: Collection[Path]) -> None:
    for folder in named_folders:
        if folder in sources:
            message = f"Skills cannot go in {folder}, as {name} is read from there."
            raise SkillError(Code.UNSAFE, message, "Name a folder of its own, such as ./tools/skills.")


def _identity(path: StrPath) -> tuple[int, int] | None:
    """Returns the device and inode. The path would not do, as most Macs take it in any letter case."""
    if not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino

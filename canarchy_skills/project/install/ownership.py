"""Works out which files in the agents' folders are ours.

A receipt in the user's state folder proves it, and so do the same bytes from a pin, which can be fetched again. The
checkout's own record and a bare digest could be a stranger's, so they only claim it: such a folder goes to a backup.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.formats.mending import other_forms
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.digest import File, digest
from canarchy_skills.model.limits import Limits
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.install import checkout_record
from canarchy_skills.project.install.installed import FolderVersion, Hashes, hashes, read_folder
from canarchy_skills.project.install.wanted import SourceFolders, copies_of
from canarchy_skills.project.resolution import ResolvedSkills
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace


class OwnedFiles(NamedTuple):
    """The files that we may have written in a folder, and for which skills."""

    skills: frozenset[str] = frozenset()
    files: Hashes = frozenset()
    """Empty if the skill is out of reach, and we have no receipt."""
    proven: Hashes = frozenset()
    """Those of `files` that are more than claimed."""
    versions: tuple[FolderVersion, ...] = ()

    @classmethod
    def from_pin(cls, skill: str, version: FolderVersion) -> OwnedFiles:
        files = hashes([*version.copy.files, *other_forms(version.copy)])
        return cls(frozenset([skill]), files, files, (version,))

    @classmethod
    def from_hashes(cls, skill: str, files: Hashes, *, is_proof: bool) -> OwnedFiles:
        return cls(frozenset([skill]), files, files if is_proof else frozenset())

    def __or__(self, other: OwnedFiles) -> OwnedFiles:
        return OwnedFiles(
            self.skills | other.skills,
            self.files | other.files,
            self.proven | other.proven,
            self.versions + other.versions,
        )


def owned_files(
    state: State,
    fetcher: Fetcher,
    folders_by_skill: Mapping[str, Sequence[Path]],
    resolved: ResolvedSkills,
    installing: Collection[str],
    left_alone: Collection[str],
) -> dict[Path, OwnedFiles]:
    """Returns what the receipts and the old lock say of each folder.

    `installing` names the skills that are wanted wherever they were.
    The pins of those in `left_alone` are not fetched.
    """
    owned = _by_receipts(state)
    were_enabled = set(state.enabled)
    skills = [skill.fetched for skill in resolved.values()]
    for name, entry in state.lock.items():
        if name in left_alone or (name in installing and resolved[name].entry.pin_and_patch == entry.pin_and_patch):
            continue
        agent_folders = folders_by_skill[name]
        likely_paths = _likely_paths(entry, agent_folders)
        # Only a pinned entry can be skipped unread: the lock does not list the members of a project's own folder.
        if entry.revision and not any(map(os.path.lexists, likely_paths)):
            continue
        if _is_proven_by_receipts(state.workspace, entry, likely_paths, owned):
            continue
        if fetched := fetcher.try_fetch(entry):
            skills.append(fetched)
            installed = as_installed(state.workspace, name, fetched, agent_folders, fetcher.library.settings.limits)
        else:
            is_being_removed = name in were_enabled and name not in installing
            installed = {path: _without_pin(state.workspace, entry, path, is_being_removed) for path in likely_paths}
        for path, ours in installed.items():
            # Where a disabled skill would be, the user may keep another.
            if name in were_enabled or not has_other_files(path, ours):
                owned[path] = owned.get(path, OwnedFiles()) | ours

    entries = [*state.lock.values(), *(skill.entry for skill in resolved.values())]
    source_folders = SourceFolders(state.workspace, entries, skills)
    return {path: files for path, files in owned.items() if path not in source_folders}


def _by_receipts(state: State) -> dict[Path, OwnedFiles]:
    owned = {}
    for path, receipt in checkout_record.read_receipts(state).items():
        files = frozenset((name, file_hash) for name, file_hash in receipt.files.items() if file_hash)
        owned[path] = OwnedFiles.from_hashes(receipt.skill, files, is_proof=False)
    for path, receipt in state.records.receipts.items():
        if state.may_install_in(path.parent):
            ours = OwnedFiles.from_hashes(receipt.skill, frozenset(receipt.files.items()), is_proof=True)
            owned[path] = owned.get(path, OwnedFiles()) | ours
    return owned


def _is_proven_by_receipts(
    workspace: Workspace, entry: LockEntry, paths: Sequence[Path], owned: Mapping[Path, OwnedFiles]
) -> bool:
    """Whether a remote skill's folders hold nothing but what its receipts list, so that its host need not be asked."""
    source = workspace.parse(entry.pin).source
    if not source or source.path:
        return False
    for path in filter(os.path.lexists, paths):
        ours = owned.get(path, OwnedFiles())
        if entry.name not in ours.skills or has_other_files(path, OwnedFiles(files=ours.proven)):
            return False
    return True


def _likely_paths(entry: LockEntry, agent_folders: Sequence[Path]) -> list[Path]:
    return [folder / name for folder in agent_folders for name in entry.folder_names]


def as_installed(
    workspace: Workspace, name: str, fetched: Fetched, agent_folders: Sequence[Path], limits: Limits
) -> dict[Path, OwnedFiles]:
    """Returns the files that installing a skill would have written in each of its folders."""
    installed = copies_of(workspace, name, fetched, agent_folders, limits)
    return {path: OwnedFiles.from_pin(name, FolderVersion(fetched, copy)) for path, copy in installed.items()}


def _without_pin(workspace: Workspace, entry: LockEntry, folder: Path, is_being_removed: bool) -> OwnedFiles:
    """Returns what is ours in a folder whose pin is out of reach."""
    files = files_with_digest(folder, entry.sha256)
    if files or not is_being_removed:
        return OwnedFiles.from_hashes(entry.name, files, is_proof=is_being_removed)
    from canarchy_skills.project.files import history  # An idle sync never gets here.

    # Git may have converted a committed copy, which then has neither the digest nor a receipt's hashes.
    return OwnedFiles.from_hashes(entry.name, history.committed_files(workspace, folder), is_proof=False)


def files_with_digest(folder: Path, expected: str) -> Hashes:
    """Returns a folder's files if together they have this digest, which is all that an unreachable pin can prove."""
    contents = read_folder(folder)
    if not contents:
        return frozenset()
    files = [File(path, file.sha256, bool(file.executable), 0) for path, file in contents.files.items()]
    return hashes(files) if digest(files) == expected else frozenset()


def has_other_files(folder: Path, ours: OwnedFiles) -> bool:
    """Whether a folder has a file that is not among `ours`."""
    contents = read_folder(folder, known=ours.files, earlier=ours.versions)
    return contents is not None and bool(contents.files_not_in(ours.files))

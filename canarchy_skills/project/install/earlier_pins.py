"""Finds the folders that are unedited copies of a pin which the lock no longer has, as after only it is reverted.

This reads Git's history and may fetch, so it is imported only when some folder is in doubt.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from canarchy_skills.disk.files import is_link
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files import history
from canarchy_skills.project.files.lockfile import Lock, LockEntry, by_folder_name
from canarchy_skills.project.install import checkout_record
from canarchy_skills.project.install.ownership import OwnedFiles, as_installed, files_with_digest, has_other_files
from canarchy_skills.project.install.wanted import SourceFolders
from canarchy_skills.project.resolution import ResolvedSkills
from canarchy_skills.project.workspace import Workspace

_MOST_PINS = 3
"""How many pins are fetched to compare one folder with."""


def owned_earlier(
    workspace: Workspace, lock: Lock, fetcher: Fetcher, resolved: ResolvedSkills, folders: Collection[Path]
) -> dict[Path, OwnedFiles]:
    """Returns what is ours in those of `folders` that are copies of a pin from before `lock`."""
    entries = [*lock.values(), *(skill.entry for skill in resolved.values())]
    owned = {}
    for path, candidates in _earlier_pins(workspace, lock, folders).items():
        for entry in candidates:
            ours = _owned_by(workspace, fetcher, entry, path)
            if ours.files and not has_other_files(path, ours):
                owned[path] = ours
                entries.append(entry)
                break
    if not owned:
        return {}
    source_folders = SourceFolders(workspace, entries, [skill.fetched for skill in resolved.values()])
    return {path: ours for path, ours in owned.items() if path not in source_folders}


def _earlier_pins(workspace: Workspace, lock: Lock, folders: Collection[Path]) -> dict[Path, list[LockEntry]]:
    """Returns the pins, other than those of `lock`, that each folder may be a copy of. The likeliest comes first."""
    last_installed = by_folder_name(checkout_record.read_lock(workspace))
    found = [(path, last_installed[path.name]) for path in folders if path.name in last_installed]
    # Git knows nothing of an ignored folder, which the user may have filled since. A record would have listed it.
    has_record = checkout_record.exists(workspace)
    for earlier in history.earlier_entries(workspace, folders):
        if earlier.is_committed or not has_record:
            found.append((earlier.folder, earlier.entry))

    pins: dict[Path, dict[str, LockEntry]] = {}
    for path, entry in found:
        is_current = entry.name in lock and lock[entry.name].pin_and_patch == entry.pin_and_patch
        if entry.revision and not is_current and not is_link(path):
            pins.setdefault(path, {}).setdefault(entry.pin, entry)
    return {path: list(entries.values())[:_MOST_PINS] for path, entries in pins.items()}


def _owned_by(workspace: Workspace, fetcher: Fetcher, entry: LockEntry, folder: Path) -> OwnedFiles:
    """Returns the files that a pin accounts for in a folder. If it is out of reach, its digest only claims them."""
    fetched = fetcher.try_fetch(entry)
    if not fetched:
        return OwnedFiles.from_hashes(entry.name, files_with_digest(folder, entry.sha256), is_proof=False)
    installed = as_installed(workspace, entry.name, fetched, [folder.parent], fetcher.library.settings.limits)
    return installed.get(folder, OwnedFiles())

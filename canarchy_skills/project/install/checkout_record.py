"""`.canarchy-skills/` in a project: what was last installed in this checkout, wherever it is now and whoever did it.

    .gitignore       keeps the whole folder out of Git
    receipts.json    the files of each installed folder, by its path from the project's root
    installed.lock   the lock that they were installed from
    disabled/        what using a skill had left in its folders, while that skill is disabled

A repository could commit this folder, so it is only a claim. See `ownership` for what proves one.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from canarchy_skills.disk.files import IGNORE_EVERYTHING, is_link, may_write_in, read_if_there
from canarchy_skills.install import receipts
from canarchy_skills.install.journal import Rewrite, Swap
from canarchy_skills.install.receipts import Receipt
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.paths import is_safe
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import RECORD_FOLDER, Workspace

_IGNORE = ".gitignore"
_RECEIPTS = "receipts.json"
_LOCK = "installed.lock"


def read_receipts(state: State) -> dict[Path, Receipt]:
    """Returns the receipts for folders that are directly in an agent's folder. A damaged record has none."""
    workspace = state.workspace
    folder = location(workspace)
    if folder is None:
        return {}
    claims = {}
    for relative, receipt in receipts.read(folder).receipts.items():
        path = workspace.root / relative
        if is_safe(relative.as_posix()) and path.parent in state.known_agent_folders:
            claims[path] = receipt
    return claims


def read_lock(workspace: Workspace) -> Lock:
    """Returns the lock that was last installed. A damaged record has no entries."""
    folder = location(workspace)
    if folder is None:
        return {}
    try:
        return lockfile.parse(workspace, read_if_there(folder / _LOCK))
    except SkillError:
        return {}


def exists(workspace: Workspace) -> bool:
    return os.path.lexists(workspace.root / RECORD_FOLDER / _RECEIPTS)


def rewrites(
    workspace: Workspace, installed: Mapping[Path, Receipt], lock: Lock, swaps: Sequence[Swap]
) -> list[Rewrite]:
    """Returns the changes that go with these swaps. There are none where the record cannot be written."""
    folder = location(workspace)
    if folder is None or not may_write_in(folder):
        return []
    # What is set aside here may contain secrets, so it needs the `.gitignore` even if nothing stays installed.
    sets_files_aside = any(folder in place.parents for swap in swaps for place in swap.carried.values())
    if not (installed or sets_files_aside or folder.exists()):
        return []
    relative = {
        path.relative_to(workspace.root).as_posix(): receipt
        for path, receipt in installed.items()
        if workspace.may_install_in(path.parent)
    }
    files = {
        _IGNORE: IGNORE_EVERYTHING,
        _RECEIPTS: receipts.render(relative, ()),
        _LOCK: lockfile.render(lock.values()),
    }
    return [Rewrite(folder / name, read_if_there(folder / name), data) for name, data in files.items()]


def location(workspace: Workspace) -> Path | None:
    """Returns the record's folder. None for global skills, and if a link or anything odd is in its place."""
    folder = workspace.root / RECORD_FOLDER
    if workspace.is_global or is_link(folder) or folder.is_file():
        return None
    if folder.exists() and not os.access(folder, os.R_OK | os.X_OK):
        return None
    for path in (folder / _IGNORE, folder / _RECEIPTS, folder / _LOCK):
        is_plain = path.is_file() and not path.is_symlink() and os.access(path, os.R_OK)
        if os.path.lexists(path) and not is_plain:
            return None
    return folder

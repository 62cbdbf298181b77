"""A writable copy of a skill, for an agent to run scripts in. Edits in it are never overwritten."""

from __future__ import annotations

import os
from pathlib import Path

from canarchy_skills.disk.files import hash_file, scratch_folder, walk
from canarchy_skills.library import Library
from canarchy_skills.library.delivery import copy_to
from canarchy_skills.library.fetching import Fetched
from canarchy_skills.model.digest import File, digest
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import is_litter, is_safe


def working_copy(fetched: Fetched, folder: Path, library: Library) -> Path:
    if not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir())):
        copy_to(fetched, folder)
        return folder
    files = {} if folder.is_symlink() or not folder.is_dir() else _files(folder)
    if all(file.path in files and files[file.path].sha256 == file.sha256 for file in fetched.listing):
        return folder
    # No record is kept of what was copied. A copy is unedited if the cache has a skill of just those bytes.
    if files and all(map(is_safe, files)) and fetched.path.with_name(digest(files.values())).is_dir():
        with scratch_folder(folder.parent) as scratch:
            copy_to(fetched, scratch / "new")
            folder.rename(scratch / "old")
            (scratch / "new").rename(folder)
    elif files.keys() & {file.path for file in fetched.listing}:
        library.warn(f"{folder} differs from {fetched.name}, and was kept as it is. Delete it for a fresh copy.")
    else:
        message = f"{folder} is there already, and is no copy of {fetched.name}."
        raise SkillError(Code.CONFLICT, message, "Move it away, or load into another folder.", path=str(folder))
    return folder


def _files(folder: Path) -> dict[str, File]:
    files = {}
    for path, entry in walk(folder):
        if not is_litter(path):
            status = entry.stat(follow_symlinks=False)
            sha256 = hash_file(entry.path) if entry.is_file(follow_symlinks=False) else ""
            files[path] = File(path, sha256, bool(status.st_mode & 0o100), status.st_size)
    return files

"""A writable copy of a skill, for an agent to run scripts in.

A receipt in the state folder says which files we wrote there. The copy always moves to a new version whole, and
nothing that was edited or added is lost: it stays in place or, if the new version needs its path, is renamed.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from pathlib import Path

from canarchy_skills.cache.records import Records
from canarchy_skills.disk.files import hash_file, is_link, scratch_folder, walk, write_into
from canarchy_skills.disk.renames import replace
from canarchy_skills.library.copies import copy_to
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import folders_of
from canarchy_skills.model.protocols import Warn

_Hashes = Mapping[str, str]


def update_working_copy(fetched: Fetched, folder: Path, state_dir: Path, warn: Warn) -> None:
    """Makes `folder` a copy of the skill. A folder that we did not write is used only if it is one already."""
    home = state_dir / "loaded" / "v1"
    receipts = Records(home / "receipts", home / "tmp", writable=True)
    key = os.path.realpath(folder)
    wanted = {file.path: file.sha256 for file in fetched.listing}
    if not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir())):
        receipts.put(key, wanted)
        copy_to(fetched, folder)
        return
    written: _Hashes = receipts.get(key) or {}
    present = _contents(folder, {*written, *wanted})
    if written and present:
        _update(folder, fetched, present, written, warn)
        receipts.put(key, wanted)
    elif not wanted.items() <= present.items():
        message = f"{folder} is there already, and is no copy of this version of {fetched.name}."
        raise SkillError(Code.CONFLICT, message, "Move it away, or load into another folder.", path=str(folder))


def _contents(folder: Path, ours: set[str]) -> _Hashes:
    """Returns every path in a real folder, with the hash of each file that may be ours."""
    if not folder.is_dir() or is_link(folder):
        return {}
    contents = {}
    for path, entry in walk(folder):
        may_be_ours = path in ours and entry.is_file(follow_symlinks=False)
        contents[path] = hash_file(entry.path) if may_be_ours else ""
    return contents


def _update(folder: Path, fetched: Fetched, present: _Hashes, written: _Hashes, warn: Warn) -> None:
    """Brings a copy from the version that was `written` to the skill's."""
    wanted = {file.path: file.sha256 for file in fetched.listing}
    users = {path for path, sha256 in present.items() if sha256 not in (written.get(path), wanted.get(path))}
    edits = {path for path in users & wanted.keys() if wanted[path] == written.get(path)}
    to_write = [file for file in fetched.listing if present.get(file.path) != file.sha256 and file.path not in edits]
    for path in sorted(edits):
        warn(f"{folder / path} has been changed, and was kept as it is. Delete it for a fresh copy.")
    for path in present.keys() - users - wanted.keys():
        (folder / path).unlink(missing_ok=True)
    for path in _in_the_way(users, {file.path for file in to_write}):
        backup = _backup_path(path, taken={*present, *wanted, *folders_of([*present, *wanted])})
        replace(folder / path, folder / backup)
        warn(f"{fetched.name} has its own {path}, so the one that was there is now {folder / backup}.")
    _write(folder, fetched, to_write)


def _in_the_way(users: set[str], to_write: set[str]) -> list[str]:
    """Returns the user's files and folders that are where a file must go, and their files where a folder must."""
    return sorted((users | folders_of(users)) & to_write | users & folders_of(to_write))


def _backup_path(path: str, taken: Collection[str]) -> str:
    """Returns the first of `PATH.orig`, `PATH.orig2` and so on that is free."""
    candidates = (f"{path}.orig{number if number > 1 else ''}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def _write(folder: Path, fetched: Fetched, files: Sequence[File]) -> None:
    """Puts each file in place by a rename."""
    for file in files:
        target = folder / file.path
        with scratch_folder(folder.parent) as scratch:
            write_into(scratch, file.path, fetched.read(file.path), file.executable)
            for empty, _, _ in os.walk(target, topdown=False):  # The old version had a folder of this name.
                os.rmdir(empty)
            target.parent.mkdir(parents=True, exist_ok=True)
            replace(scratch / file.path, target)

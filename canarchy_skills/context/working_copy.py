"""A writable copy of a skill, for an agent to run scripts in.

A receipt in the state folder says which files we wrote there. Only those are ever replaced, and only
while none of them has been edited. What scripts add to the folder stays.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from canarchy_skills.cache.records import Records
from canarchy_skills.disk.files import hash_file, is_link, scratch_folder, walk, write_into
from canarchy_skills.disk.renames import replace
from canarchy_skills.library.copies import copy_to
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import folders_of
from canarchy_skills.model.protocols import Warn

_Hashes = Mapping[str, str]


def update_working_copy(fetched: Fetched, folder: Path, state_dir: Path, warn: Warn) -> None:
    """Makes `folder` a copy of the skill, unless the user has edited the copy that is there."""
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
    if written and present and _is_unedited(present, written, wanted):
        _update(folder, fetched, present, written)
        receipts.put(key, wanted)
    elif not present.keys() & wanted.keys():
        message = f"{folder} is there already, and is no copy of {fetched.name}."
        raise SkillError(Code.CONFLICT, message, "Move it away, or load into another folder.", path=str(folder))
    elif not wanted.items() <= present.items():
        warn(f"{folder} differs from {fetched.name}, and was kept as it is. Delete it for a fresh copy.")


def _contents(folder: Path, ours: set[str]) -> _Hashes:
    """Returns every path in a real folder, with the hash of each file that may be ours."""
    if not folder.is_dir() or is_link(folder):
        return {}
    contents = {}
    for path, entry in walk(folder):
        may_be_ours = path in ours and entry.is_file(follow_symlinks=False)
        contents[path] = hash_file(entry.path) if may_be_ours else ""
    return contents


def _is_unedited(present: _Hashes, written: _Hashes, wanted: _Hashes) -> bool:
    """Whether our files are of the old version or the new, and nothing else stands where one would go."""
    ours = {*written, *wanted}
    others = present.keys() - ours
    are_ours = all(present[path] in (written.get(path), wanted.get(path)) for path in ours & present.keys())
    return are_ours and others.isdisjoint(folders_of(ours)) and ours.isdisjoint(folders_of(others))


def _update(folder: Path, fetched: Fetched, present: _Hashes, written: _Hashes) -> None:
    """Deletes the files that the skill has no more, and replaces those that differ, each by a rename."""
    for path in (written.keys() & present.keys()) - {file.path for file in fetched.listing}:
        (folder / path).unlink(missing_ok=True)
    for file in fetched.listing:
        if present.get(file.path) == file.sha256:
            continue
        target = folder / file.path
        with scratch_folder(folder.parent) as scratch:
            write_into(scratch, file.path, fetched.read(file.path), file.executable)
            for empty, _, _ in os.walk(target, topdown=False):  # The old version had a folder of this name.
                os.rmdir(empty)
            target.parent.mkdir(parents=True, exist_ok=True)
            replace(scratch / file.path, target)

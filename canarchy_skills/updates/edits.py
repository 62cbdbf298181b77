"""Writes the difference between two versions of a skill as a patch, and carries it over to a third."""

from __future__ import annotations

import base64
import string
import zlib
from typing import NamedTuple, TypeVar

from canarchy_skills.formats.patch import FileContent, Files, blob_id
from canarchy_skills.updates import line_diff

T = TypeVar("T")

_LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase
"""A line of a binary patch starts with the letter for its number of bytes, from 1 to 52."""


class Merged(NamedTuple):
    files: Files
    clashes: list[str]
    """The files in which both sides changed the same thing. Ours was kept there."""


def as_patch(old: Files, new: Files) -> bytes:
    """Returns the patch that turns `old` into `new`, which `git apply` takes too."""
    changed = [path for path in sorted({*old, *new}) if old.get(path) != new.get(path)]
    return b"".join(_file_patch(path, old.get(path), new.get(path)) for path in changed)


def merge(base: Files, ours: Files, theirs: Files) -> Merged:
    """Returns the files with the changes that both sides have made to `base`."""
    renames = _renames(base, ours, theirs)
    base = {renames.get(path, path): file for path, file in base.items()}
    ours = {renames.get(path, path): file for path, file in ours.items()}
    files = {}
    clashes = []
    for path in sorted({*base, *ours, *theirs}):
        file, is_clean = _merge_file(base.get(path), ours.get(path), theirs.get(path))
        if file is not None:
            files[path] = file
        if not is_clean:
            clashes.append(path)
    return Merged(files, clashes)


def _renames(base: Files, ours: Files, theirs: Files) -> dict[str, str]:
    """Returns the new path of each file that we still have, and that they moved without changing it."""
    gone = _paths_by_content(base, base.keys() - theirs.keys())
    added = _paths_by_content(theirs, theirs.keys() - base.keys() - ours.keys())
    renames = {}
    for data, (path, *twins) in gone.items():
        if data and path in ours and not twins and len(added.get(data, ())) == 1:
            renames[path] = added[data][0]
    return renames


def _paths_by_content(files: Files, paths: set[str]) -> dict[bytes, list[str]]:
    by_content: dict[bytes, list[str]] = {}
    for path in paths:
        by_content.setdefault(files[path].data, []).append(path)
    return by_content


def _merge_file(
    base: FileContent | None, ours: FileContent | None, theirs: FileContent | None
) -> tuple[FileContent | None, bool]:
    """Returns the merged file, and whether the merge was clean. None is no file."""
    if ours == base or theirs in (base, ours):
        return _changed_one(base, ours, theirs), True
    if ours is None or theirs is None:
        return ours, False
    base = base or FileContent()
    executable = _changed_one(base.executable, ours.executable, theirs.executable)
    if ours.data == base.data or theirs.data in (base.data, ours.data):
        return FileContent(_changed_one(base.data, ours.data, theirs.data), executable), True
    if _is_binary(base, ours, theirs):
        return FileContent(ours.data, executable), False
    merged = line_diff.merge(base.data, ours.data, theirs.data)
    return FileContent(merged.data, executable), merged.is_clean


def _changed_one(base: T, ours: T, theirs: T) -> T:
    """Returns the side that differs from `base`, and ours if both do."""
    return theirs if ours == base else ours


def _is_binary(*versions: FileContent) -> bool:
    return any(b"\0" in file.data for file in versions)


def _file_patch(path: str, old: FileContent | None, new: FileContent | None) -> bytes:
    before = old or FileContent()
    after = new or FileContent()
    old_name = _quoted(f"a/{path}")
    new_name = _quoted(f"b/{path}")
    head = f"diff --git {old_name} {new_name}\n"
    if old is None:
        head += f"new file mode {_mode(after)}\n"
        old_name = "/dev/null"
    elif new is None:
        head += f"deleted file mode {_mode(before)}\n"
        new_name = "/dev/null"
    elif old.executable != new.executable:
        head += f"old mode {_mode(old)}\nnew mode {_mode(new)}\n"

    if before.data == after.data:
        return head.encode()
    if _is_binary(before, after):
        return head.encode() + b"index %s..%s\nGIT binary patch\n" % (blob_id(old), blob_id(new)) + _literal(after.data)
    return f"{head}--- {old_name}\n+++ {new_name}\n".encode() + line_diff.hunks(before.data, after.data)


def _mode(file: FileContent) -> str:
    return "100755" if file.executable else "100644"


def _quoted(name: str) -> str:
    if '"' not in name and " " not in name:
        return name
    return '"' + name.replace('"', '\\"') + '"'


def _literal(data: bytes) -> bytes:
    """Returns a whole file as the body of a Git binary patch: deflated, and in lines of base 85."""
    packed = zlib.compress(data)
    lines = [b"literal %d" % len(data)]
    for start in range(0, len(packed), len(_LENGTH_LETTERS)):
        piece = packed[start : start + len(_LENGTH_LETTERS)]
        lines.append(_LENGTH_LETTERS[len(piece) - 1].encode() + base64.b85encode(piece, pad=True))
    return b"\n".join(lines) + b"\n\n"

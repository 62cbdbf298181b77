"""Writes the difference between two versions of a skill as a patch, and carries it over to a third.

libgit2 compares and merges the lines. It has Git's own algorithms, and so Git's results and speed.
"""

import base64
import os
import re
import string
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import NamedTuple, TypeVar

from canarchy_skills.formats.patch import FileContent, Files, blob_id, lines_of
from canarchy_skills.model.errors import Code, SkillError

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


def hunks(old: bytes, new: bytes) -> bytes:
    """Returns a unified diff from its first `@@` line on. Equal texts have none."""
    _load_pygit2()
    import pygit2

    patch = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT)
    _, first_mark, rest = (patch.data or b"").partition(b"\n@@ ")
    # After `@@ … @@` comes a guess at the enclosing function, which may be cut in the middle of a character.
    return re.sub(rb"(?m)^(@@ [^@]*@@).*", rb"\1", first_mark[1:] + rest)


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
    data, is_clean = _merge_lines(base.data, ours.data, theirs.data)
    return FileContent(data, executable), is_clean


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
    return f"{head}--- {old_name}\n+++ {new_name}\n".encode() + hunks(before.data, after.data)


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


def _merge_lines(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bool]:
    """Returns what `git merge-file --ours` makes of three versions of a text, and whether the merge was clean."""
    _load_pygit2()
    import pygit2

    with tempfile.TemporaryDirectory() as folder:
        # This repository is only a place for the three texts, so no Git setting has a say.
        objects = pygit2.Odb()
        objects.add_backend(pygit2.OdbBackendLoose(folder, 1, False), 1)
        repository = pygit2.Repository()
        repository.set_odb(objects)
        blobs = [repository.create_blob(_in_hex(text)) for text in (base, ours, theirs)]
        ancestor, left, right = (pygit2.IndexEntry("text", blob, pygit2.enums.FileMode.BLOB) for blob in blobs)
        result = repository.merge_file_from_index(ancestor, left, right, use_deprecated=False)
    kept = re.sub(r"(?m)^<{7}.*\n|^={7}\n[^>]*>{7}.*\n", "", result.contents)
    return bytes.fromhex(kept), result.automergeable


@cache
def _load_pygit2() -> None:
    """Imports pygit2, or raises an error that says why this machine cannot."""
    with suppress(Exception):
        import_module("pygit2")
        return
    # pygit2 loads the system's certificates as it is imported, and fails where there are none. We use none of them.
    from unittest.mock import patch

    import certifi

    try:
        with patch.dict(os.environ, SSL_CERT_FILE=certifi.where()):
            import_module("pygit2")
    except Exception as error:
        message = f"Comparing and merging lines needs pygit2, which cannot be loaded: {error}."
        hint = "Run `pip install 'pygit2>=1.19'` in the environment of skills."
        raise SkillError(Code.CONFIG_INVALID, message, hint) from None


def _in_hex(text: bytes) -> bytes:
    """Spells each line in hex, so that any encoding passes, and no line can be taken for a conflict's marker."""
    return "".join(f"{line.hex()}\n" for line in lines_of(text)).encode()

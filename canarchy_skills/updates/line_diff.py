"""Compares and merges lines with libgit2, which has Git's own algorithms, and so Git's results and speed."""

from __future__ import annotations

import os
import re
import tempfile
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import NamedTuple

from canarchy_skills.formats.patch import lines_of
from canarchy_skills.model.errors import Code, SkillError


class MergedText(NamedTuple):
    data: bytes
    """Where the two sides clash, it has our lines."""
    is_clean: bool


def hunks(old: bytes, new: bytes) -> bytes:
    """Returns a unified diff from its first `@@` line on. Equal texts have none."""
    _load_pygit2()
    import pygit2

    patch = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT)
    _, first_mark, rest = (patch.data or b"").partition(b"\n@@ ")
    # After `@@ … @@` comes a guess at the enclosing function, which may be cut in the middle of a character.
    return re.sub(rb"(?m)^(@@ [^@]*@@).*", rb"\1", first_mark[1:] + rest)


def merge(base: bytes, ours: bytes, theirs: bytes) -> MergedText:
    """Returns what `git merge-file --ours` makes of three versions of a text."""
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
    return MergedText(bytes.fromhex(kept), result.automergeable)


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
        hint = "Install pygit2 1.19 or later beside `skills`. Where it has no wheel, that needs libgit2 and a compiler."
        raise SkillError(Code.CONFIG_INVALID, message, hint) from None


def _in_hex(text: bytes) -> bytes:
    """Spells each line in hex, so that any encoding passes, and no line can be taken for a conflict's marker."""
    return "".join(f"{line.hex()}\n" for line in lines_of(text)).encode()

"""Undoes in an edited `SKILL.md` what installing renamed or mended, so that a patch holds the user's edits alone."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections import Counter

from canarchy_skills.formats.frontmatter_parts import split_bytes

_FIELD_START = re.compile(rb"(?m)^(?=[^\s-])")
_NAME = (b"name", 1)


def without_mends(edited: bytes, *, installed: bytes, source: bytes) -> bytes:
    """Returns `edited` with the source's own text for each part of the frontmatter that is as it was installed.

    If the source does not start with frontmatter, the edits rest on the one that it was given. Only its name is undone.
    """
    if b"\r" not in installed:
        source = source.replace(b"\r\n", b"\n")
    as_installed = dict(_parts(installed))
    in_source = dict(_parts(source))
    edited_parts = _parts(edited)
    if not edited_parts:
        return edited
    is_irregular = not in_source or b"<!--" in in_source["opening"]
    result = []
    for key, text in edited_parts:
        is_unedited = text == as_installed.get(key)
        if is_unedited and (key == _NAME or not is_irregular):
            text = in_source.get(key, b"")
        result.append(text)
    return b"".join(result)


def _parts(data: bytes) -> list[tuple[object, bytes]]:
    """Cuts a file into its opening, each field, its closing line and its body, with a key for each."""
    without_bom = data.removeprefix(BOM_UTF8)
    sections = split_bytes(without_bom)
    if not sections:
        return []
    opening, fields, closing, body = (part.encode(errors="surrogateescape") for part in sections)
    parts: list[tuple[object, bytes]] = [("opening", data.removesuffix(without_bom) + opening)]
    seen: Counter[bytes] = Counter()
    for field in _FIELD_START.split(fields):
        name = field.partition(b":")[0].strip()
        seen[name] += 1  # A name may be there twice.
        parts.append(((name, seen[name]), field))
    return [*parts, ("closing", closing), ("body", body)]

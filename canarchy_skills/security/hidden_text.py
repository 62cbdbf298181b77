"""Judges whether a file hides text: characters that a model reads and a person does not see.

`model.text` says which characters those are. This module says where in a skill they count. Some are
harmless where they stand, so a fetch refuses fewer than `validate` and `audit` report.
"""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from typing import NamedTuple

from canarchy_skills.formats import agent_skill
from canarchy_skills.model.digest import File, cached_by_hash
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import has_script_suffix
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.text import as_text, hidden_characters, hidden_line, with_lines

# The UTF-8 of the blocks that hidden characters are in. Most files have none, and are then not decoded.
# Each pattern begins with plain bytes, which makes it much faster than one with alternatives.
_MAY_HIDE_TEXT = (
    re.compile(rb"\xf3\xa0[\x80-\x87]"),
    re.compile(rb"\xef\xb8[\x80-\x8f]"),
    re.compile(rb"\xe2(?:\x80[\x8b-\x8f\xad\xae]|\x81[\xa0-\xa4])"),
)
_NOISE = re.compile("[\ufffd\x00-\x08\x0e-\x1f]")
_BIDI_OVERRIDES = "\u202d\u202e"


class FirstLines(NamedTuple):
    """The first line with hidden text that counts, for each kind of file that the same bytes may be."""

    in_prose: int | None = None
    in_other: int | None = None
    in_script: int | None = None


def refused_line(package: Package, file: File, read: Read) -> int | None:
    """Returns the line of the hidden text for which a fetch refuses this file, if it has any.

    Every file and its name count, since an agent may be led to read any of them.
    """
    if hidden_line(file.path):
        return 1
    lines = first_lines(file, read)
    line = lines.in_prose
    if line and not (package.is_instruction(file.path) or file.path.lower().endswith(".md")):
        line = lines.in_script if has_script_suffix(file.path) else lines.in_other
    return line or _line_in_fields(package, file.path, read)


def affected_lines(text: str) -> dict[int, int]:
    """Returns the number of each line that has hidden text, refused or not, with the position at which that starts."""
    positions: dict[int, int] = {}
    for line, match in with_lines(hidden_characters(text)):
        positions.setdefault(line, match.start())
    return positions


def may_hide_text(data: bytes) -> bool:
    """A quick test of a file in UTF-8, which most fail."""
    return not data.isascii() and any(block.search(data) for block in _MAY_HIDE_TEXT)


@cached_by_hash
def first_lines(data: bytes) -> FirstLines:
    """Searches a file once for every name that it may have."""
    data = _as_utf8(data)
    if not may_hide_text(data):
        return FirstLines()
    text = data.decode(errors="replace")
    is_binary = as_text(data) is None
    in_prose = in_other = None
    for line, match in with_lines(hidden_characters(text)):
        in_prose = in_prose or line
        # Images and archives have these bytes by chance, and then among others that are no text.
        if is_binary and _NOISE.search(text, max(match.start() - 8, 0), match.end() + 8):
            continue
        in_other = in_other or line
        # Libraries that lay out text have the overrides as data. They spell nothing, and `audit` reports them.
        if match[0] not in _BIDI_OVERRIDES:
            return FirstLines(in_prose, in_other, line)
    return FirstLines(in_prose, in_other)


def _as_utf8(data: bytes) -> bytes:
    """Converts UTF-16, which is binary to us, and text to an agent's own tools."""
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        with suppress(UnicodeDecodeError):
            return data.decode("utf-16").encode()
    return data


def _line_in_fields(package: Package, path: str, read: Read) -> int | None:
    """Finds escapes in a manifest or frontmatter, which become hidden characters only once they are parsed."""
    if path == package.manifest:
        return hidden_line(json.dumps([package.name, package.metadata], ensure_ascii=False))
    if not package.is_instruction(path) or not re.search(rb"\\[uU]", data := read(path)):
        return None
    fields = agent_skill.read(data, Limits()).values
    return hidden_line(json.dumps(fields, ensure_ascii=False))

"""Makes a stranger's text safe to show on a terminal."""

from __future__ import annotations

import re

from canarchy_skills.model.text.hidden import replace_hidden
from canarchy_skills.model.text.wording import one_line, shortened

EXCERPT_LENGTH = 160
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Returns `text` with each character that a terminal would obey, or would hide, spelled out."""
    if text.isascii() and text.replace("\n", "").isprintable():
        return text
    return re.sub(_CONTROL, _escaped, replace_hidden(text.replace("\r\n", "\n"), _escaped))


def _escaped(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def excerpt(text: str) -> str:
    """Returns the start of `text`, as one printable line."""
    line = printable(one_line(text[:1000]))
    return shortened(line, EXCERPT_LENGTH)

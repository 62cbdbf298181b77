"""Splits a Markdown file at its frontmatter. This needs no `yaml`, which is slow to import."""

from __future__ import annotations

import re
from typing import NamedTuple

# Generators and licence checkers put comments first. After those, only a field tells `---` from a horizontal rule.
OPENING = re.compile(r"(?s)[ \t\r\n]*(?:(?:<!--.*?-->[ \t\r\n]*)++(?=---[ \t]*\r?\n[\w-]+:))?---[ \t]*\r?\n")
_CLOSING = re.compile(r"\n---+[ \t]*(?:\r?\n|\Z)")


class Parts(NamedTuple):
    """A file with frontmatter. Joined, the parts are its text."""

    opening: str
    yaml: str
    closing: str
    body: str

    @property
    def is_plain(self) -> bool:
        """Whether every agent would split the file here: at a first and a second line of just `---`."""
        has_plain_lines = self.opening.rstrip() == self.closing.rstrip() == "---"
        return has_plain_lines and not re.search(r"(?m)^---|\r(?!\n)", self.yaml)


def split(text: str) -> Parts | None:
    """Returns the parts of a file, or None if it has no frontmatter."""
    opening = OPENING.match(text)
    if not opening:
        return None
    closing = _CLOSING.search(text, opening.end() - 1)
    if not closing:
        return None
    start = opening.end()
    end = closing.start() + 1
    return Parts(text[:start], text[start:end], text[end : closing.end()], text[closing.end() :])


def split_bytes(data: bytes) -> Parts | None:
    """Splits a file as it is on disk, with its own line ends and any bytes that are not UTF-8."""
    return split(data.decode(errors="surrogateescape"))

"""Where a file's frontmatter starts and ends. Nothing here imports `yaml`, which is slow."""

import re
from typing import NamedTuple

# Generators and licence checkers put comments first. After those, only a field tells `---` from a horizontal rule.
OPENING = re.compile(r"(?s)[ \t\r\n]*(?:(?:<!--.*?-->[ \t\r\n]*)++(?=---[ \t]*\r?\n[\w-]+:))?---[ \t]*\r?\n")
LATE_OPENING = re.compile(r"[\ufeff \t\r\n]+---")
"""Frontmatter after a BOM or a blank, which Codex does not find."""
_CLOSING = re.compile(r"\n---+[ \t]*(?:\r?\n|\Z)")


class FrontmatterParts(NamedTuple):
    """A file with frontmatter. Joined, the parts are its text."""

    opening: str
    yaml: str
    closing: str
    body: str

    @property
    def is_plain(self) -> bool:
        """Whether every agent would split the file here: at a first and a second line of just `---`."""
        has_plain_lines = self.opening.rstrip() == self.closing.rstrip() == "---"
        return has_plain_lines and "\n---" not in f"\n{self.yaml}" and "\r" not in self.yaml.replace("\r\n", "")


def split_frontmatter(text: str) -> FrontmatterParts | None:
    """Returns the parts of a file, or None if it has no frontmatter."""
    opening = OPENING.match(text)
    if not opening:
        return None
    closing = _CLOSING.search(text, opening.end() - 1)
    if not closing:
        return None
    start = opening.end()
    end = closing.start() + 1
    return FrontmatterParts(text[:start], text[start:end], text[end : closing.end()], text[closing.end() :])


def split_frontmatter_bytes(data: bytes) -> FrontmatterParts | None:
    """Splits a file as it is on disk, with its own line ends and any bytes that are not UTF-8."""
    return split_frontmatter(data.decode(errors="surrogateescape"))

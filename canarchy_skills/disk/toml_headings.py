"""Keeps the comments above a TOML table's header with that table while the file is edited.

To tomlkit those comments end the table before. It would add that table's new keys below them, and delete them with it.
So they are taken out of the text before an edit, and put back afterwards. So are the comments that end the file.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

# Three quotes may end a string of several lines, in which `#` starts no comment.
_COMMENT_OR_BLANK = re.compile(r"""[ \t]*(#(?!.*('''|\"\"\")).*)?""")
_END_OF_FILE = "\n"  # As a header, it equals no line.


class Heading(NamedTuple):
    """A table's header, and the lines of comment above it."""

    header: str
    comments: Sequence[str]


def take_out(text: str) -> tuple[str, list[Heading]]:
    """Returns the text without the comments above its headers, and a heading for each. The text must end its line."""
    kept: list[str] = []
    headings = []

    def take_comments(header: str) -> None:
        start = _start_of_comments(kept)
        headings.append(Heading(header, kept[start:]))
        del kept[start:]

    for line in text.split("\n")[:-1]:
        if line.lstrip().startswith("["):
            take_comments(line.strip())
        kept.append(line)
    take_comments(_END_OF_FILE)
    return "".join(f"{line}\n" for line in kept), headings


def put_back(text: str, headings: Sequence[Heading]) -> str:
    """Returns the edited text with its comments again. Those of a table that is gone stay where it was."""
    edited = text.removesuffix("\n").split("\n")
    still_to_come = Counter(line.strip() for line in edited)
    waiting = list(reversed(headings))
    lines: list[str] = []
    for line in edited:
        header = line.strip()
        if header.startswith("["):
            while waiting and not still_to_come[waiting[-1].header]:
                lines += waiting.pop().comments
            if waiting and waiting[-1].header == header:
                lines += waiting.pop().comments
        still_to_come[header] -= 1
        lines.append(line)
    for heading in reversed(waiting):
        lines += heading.comments
    return "\n".join(lines) + "\n"


def _start_of_comments(lines: Sequence[str]) -> int:
    """Returns where the comments for a header start, among the `lines` above it."""
    gap = len(lines)
    while gap and _COMMENT_OR_BLANK.fullmatch(lines[gap - 1]):
        gap -= 1
    blanks = [number for number in range(gap, len(lines)) if not lines[number].strip()]
    if blanks:
        return blanks[0] + 1  # A comment above the blank line is about what comes before.
    if gap == 0:
        return len(lines)  # The file's first lines are about the whole file.
    return gap

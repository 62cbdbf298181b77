"""Turns a file's bytes into text, and finds lines in that text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from re import Match


def decode(data: bytes) -> str:
    """Reads UTF-8, with or without a BOM, and makes every line end a newline. Raises `UnicodeDecodeError`."""
    text = data.decode("utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def as_text(data: bytes) -> str | None:
    """Returns the text of a file, or None for a binary one."""
    if data.count(b"\0") * 100 > len(data):  # Real prose has had a stray NUL in it. Half of UTF-16 is NULs.
        return None
    try:
        return decode(data)
    except UnicodeDecodeError:
        return None


def valid_utf8(text: str) -> str:
    """Replaces the lone surrogates that a file's name or a JSON escape can bring, and that SQLite refuses."""
    return text.encode(errors="replace").decode()


def line_at(text: str, position: int) -> int:
    """Returns the number of the line that `position` is on, from 1."""
    return text.count("\n", 0, position) + 1


def with_lines(matches: Iterable[Match[str]]) -> Iterator[tuple[int, Match[str]]]:
    """Yields the line of each match in one text, and the match. The text is read once, however many there are."""
    line = 1
    position = 0
    for match in matches:
        line += match.string.count("\n", position, match.start())
        position = match.start()
        yield line, match

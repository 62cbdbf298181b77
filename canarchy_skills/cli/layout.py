"""Fits printable text and tables into a width. A reference is never cut, even if it is wider than that."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_GAP = 2
_INDENT = "    "
_NARROWEST_FIRST_COLUMN = 30
_NARROWEST_DESCRIPTION = 32
_USUAL_SHARE = 0.8
"""The share of the rows that must have room for a description, for descriptions to be a column."""
_WORD = re.compile(r"(?:`[^`]*`|[^ ])++")


class Styled(NamedTuple):
    """A piece of text, and the name of the colour or weight that it has on a terminal."""

    text: str
    style: str = ""
    is_whole: bool = False
    """Whether it gets pasted, and so is never broken, even at a space."""


Cells = Sequence[Styled]


def whole_table(rows: Sequence[Cells], edge: int | None) -> list[Cells]:
    """Returns the lines of a table that loses nothing. The cells that would pass `edge` go below their row."""
    widths = _column_widths(rows)
    if edge and (room := edge + _GAP - sum(widths[1:])) >= _NARROWEST_FIRST_COLUMN:
        widths[0] = min(widths[0], room)  # A few long names must not push every row past the edge.
    lines: list[Cells] = []
    for row in rows:
        if width(row[0].text) + _GAP > widths[0]:
            lines.append(row[:1])
            row = [Styled(""), *row[1:]]
        count = len(row)
        while edge and count > 1 and sum(widths[: count - 1]) + width(row[count - 1].text) > edge:
            count -= 1
        lines.append(_aligned(row[:count], widths))
        if edge and (rest := "  ".join(cell.text for cell in row[count:] if cell.text)):
            lines += wrapped([Styled(_INDENT + rest)], edge, _INDENT)
    return lines


def described_table(rows: Sequence[Cells], edge: int) -> list[Cells]:
    """Returns the lines of a table of references and descriptions, with those columns between them that fit.

    The first row has the headers, and a row of one cell is a heading. A long reference has its description below it.
    """
    records = [row for row in rows if len(row) > 1]
    *widths, description_width = _column_widths(records)
    room = edge - min(description_width - _GAP, _NARROWEST_DESCRIPTION)
    fitting = [needed for row in records if (needed := width(row[0].text) + _GAP) <= room]
    is_beside = len(fitting) >= len(records) * _USUAL_SHARE
    widths[0] = max(fitting) if is_beside else len(_INDENT)
    while len(widths) > 1 and (sum(widths) > room or not is_beside):
        widths.pop()
    lines: list[Cells] = []
    for row in rows if is_beside else rows[1:]:
        if len(row) == 1 or not is_beside or width(row[0].text) + _GAP > widths[0]:
            lines.append(row[:1])
            row = [Styled(""), *row[1:]]
        if any(cell.text for cell in row):
            description = row[-1]._replace(text=cut(row[-1].text, edge - sum(widths)))
            lines.append(_aligned([*row[: len(widths)], description], widths))
    return lines


def _column_widths(rows: Sequence[Cells]) -> list[int]:
    """Returns the width of each column, with the gap after it."""
    return [max(width(cell.text) for cell in column) + _GAP for column in zip(*rows, strict=True)]


def _aligned(row: Cells, widths: Sequence[int]) -> Cells:
    """Returns the cells padded to their columns. No line ends in padding."""
    *leading, last = row
    if leading and not last.text:
        return _aligned(leading, widths)
    paddings = [" " * (widths[column] - width(cell.text)) for column, cell in enumerate(leading)]
    padded = [Styled(cell.text + padding, cell.style) for cell, padding in zip(leading, paddings, strict=True)]
    return [*padded, last]


def wrapped(parts: Cells, edge: int, margin: str = "") -> list[Cells]:
    """Breaks a line between words, and starts each further line with `margin`.

    A word is never broken, and a `command` counts as one. A long word gets a line of its own, with less margin.
    A mark in the margin always stays, so that a diff's added line cannot pass for a removed one.
    """
    text = "".join(part.text for part in parts)
    if width(text) <= edge:
        return [parts]
    glued = "".join(re.sub("[ `]", "_", part.text) if part.is_whole else part.text for part in parts)
    spans: list[tuple[str, int, int]] = []  # Each line's margin, and where in `text` it starts and ends.
    for word in _WORD.finditer(glued):
        lead, start, _ = spans[-1] if spans else ("", 0, 0)
        if width(lead + text[start : word.end()]) <= edge:
            spans[-1:] = [(lead, start, word.end())]
        else:
            spans.append((margin[: max(edge - width(word[0]), len(margin.rstrip()))], *word.span()))
    return [[Styled(lead), *_between(parts, start, end)] for lead, start, end in spans]


def _between(parts: Cells, start: int, end: int) -> Iterator[Styled]:
    """Yields what the parts have between two positions in their joined text."""
    position = 0
    for part in parts:
        if text := part.text[max(start - position, 0) : max(end - position, 0)]:
            yield part._replace(text=text)
        position += len(part.text)


def cut(text: str, most: int) -> str:
    """Returns `text` within `most` columns, ending in an ellipsis if it was longer. Only a first word is split."""
    if width(text) <= most:
        return text
    kept = text[: max(most - 1, 0)]
    while kept and width(kept) >= most:
        kept = kept[:-1]
    is_inside_word = text[len(kept)] != " " and _character_width(text[len(kept)]) < 2  # Wide scripts have no spaces.
    if is_inside_word and " " in kept:
        kept, _, _ = kept.rpartition(" ")
    return f"{kept.rstrip()}…"


def width(text: str) -> int:
    """Returns the number of columns that `text` takes on a terminal."""
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1

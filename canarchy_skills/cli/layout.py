"""Fits printable text and tables into a width. A reference is never cut, even if it is wider than that."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_GAP = 2
_INDENT = "    "
_NARROWEST_FIRST_COLUMN = 30
_NARROWEST_DESCRIPTION = 40


class Styled(NamedTuple):
    """A piece of text, and the name of the colour or weight that it has on a terminal."""

    text: str
    style: str = ""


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
            lines += [[Styled(_INDENT + line)] for line in wrapped(rest, edge - len(_INDENT))]
    return lines


def described_table(rows: Sequence[Cells], edge: int) -> tuple[list[Cells], range]:
    """Returns the lines of a table of references and descriptions, and the columns between those that it leaves out.

    The first row has the headers. If the references leave too little room, each description goes below its row.
    """
    *widths, description_width = _column_widths(rows)
    room = edge - min(description_width - _GAP, _NARROWEST_DESCRIPTION)
    is_beside = widths[0] <= room
    count = len(widths)
    while count > 1 and sum(widths[:count]) > (room if is_beside else edge + _GAP):
        count -= 1
    lines: list[Cells] = []
    for row in rows:
        text, style = row[-1]
        if is_beside:
            lines.append(_aligned([*row[:count], Styled(cut(text, edge - sum(widths[:count])), style)], widths))
            continue
        lines.append(_aligned(row[:count], widths))
        if text and row is not rows[0]:
            lines.append([Styled(_INDENT + cut(text, edge - len(_INDENT)), style)])
    return lines, range(count, len(widths))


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


def wrapped(text: str, most: int) -> list[str]:
    """Breaks text between words. A pin, a path or a `command` stays whole, so that it can be pasted."""
    from textwrap import wrap

    glued = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), text)
    lines = wrap(glued, max(most, 1), break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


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

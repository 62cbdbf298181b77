"""All writing for people. Every piece of text is made printable here, so none from a skill can act on a terminal."""

import os
import re
import sys
import threading
import time
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple, TextIO

from canarchy_skills.model.errors import Fault
from canarchy_skills.model.text import printable

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_NARROWEST_COLUMN = 24
_SECONDS_BETWEEN_REDRAWS = 0.05


class Styled(NamedTuple):
    """A piece of text, and the name of the colour or weight that it has on a terminal."""

    text: str
    style: str = ""


Part = str | Styled


class Terminal:
    """Writes results to standard output, and warnings, errors and progress to standard error."""

    def __init__(self) -> None:
        self.is_quiet = False
        self._lock = threading.RLock()
        self._progress_at: float | None = None  # When the status line was drawn, if one is showing.

    @property
    def is_interactive(self) -> bool:
        return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))

    def line(self, *parts: Part) -> None:
        self._write(sys.stdout, parts)

    def note(self, *parts: Part) -> None:
        """Writes a line that only confirms what was done, unless `is_quiet`."""
        if not self.is_quiet:
            self.line(*parts)

    def paragraph(self, label: Styled, text: str) -> None:
        """Writes text after a label. A terminal gets it wrapped."""
        self._labelled(sys.stdout, label, text)

    def block(self, text: str) -> None:
        """Writes text of many lines."""
        if text and not text.endswith("\n"):
            text += "\n"
        sys.stdout.write(printable(text))

    def fields(self, pairs: Iterable[tuple[str, object]]) -> None:
        """Writes aligned `label value` lines, leaving out empty values. Values get pasted, so none is cut."""
        shown = [(label, value) for label, value in pairs if value]
        width = max((len(label) for label, _ in shown), default=0)
        for label, value in shown:
            self.line(Styled(f"  {label:<{width}}  ", "dim"), str(value))

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[Part]], *, cut: bool = False) -> None:
        """Writes aligned columns. With `cut`, the last column is prose, and ends at the terminal's edge."""
        if not rows:
            return
        cells = [[_clean(Styled(header.upper(), "dim")) for header in headers]]
        for row in rows:
            cells.append([_clean(part) for part in row])
        widths = []
        for column in range(len(headers) - 1):
            widest = max(_width(row[column].text) for row in cells)
            widths.append(widest + 2)
        edge = _columns(sys.stdout) if cut else None
        is_too_wide = edge and len(widths) > 1 and sum(widths) - 2 > edge
        for row in cells:
            if is_too_wide:  # The first column is what the user types, so it is never cut. It gets a line of its own.
                self.line(row[0])
                self._row([Styled("", ""), *row[1:]], [4, *widths[1:]], edge)
            else:
                self._row(row, widths, edge)

    def _row(self, row: Sequence[Styled], widths: Sequence[int], edge: int | None) -> None:
        """Writes one row of a table. `widths` are those of every column but the last."""
        *leading, last = row
        padded = [_padded(cell, width) for cell, width in zip(leading, widths, strict=True)]
        without_last = [*padded[:-1], *leading[-1:]]  # No line ends in padding.
        if edge and edge - sum(widths) < _NARROWEST_COLUMN:  # No room beside the others, so it goes below.
            self.line(*without_last)
            self.line("    ", Styled(_cut(last.text, edge - 4), last.style))
        elif not last.text:
            self.line(*without_last)
        elif edge:
            self.line(*padded, Styled(_cut(last.text, edge - sum(widths)), last.style))
        else:
            self.line(*padded, last)

    def warning(self, text: str) -> None:
        if not self.is_quiet:
            self._message(Styled("warning: ", "yellow"), text)

    def aside(self, text: str) -> None:
        """Writes a remark for a person, which stays out of what is piped."""
        if not self.is_quiet:
            self._write(sys.stderr, [Styled(text, "dim")])

    def faults(self, faults: Sequence[Fault]) -> None:
        """Writes each fault and its hint. Neighbours with the same hint share it."""
        for hint, neighbours in groupby(faults, key=lambda fault: fault.hint):
            for fault in neighbours:
                self._message(Styled("error: ", "red"), f"{fault.message} [{fault.code}]")
            if hint:
                first, *rest = hint.split("\n")
                self._message(Styled(" hint: ", "cyan"), first)
                for line in rest:
                    self._write(sys.stderr, [f"     {line}"])

    def progress(self, text: str) -> None:
        """Replaces the status line. Empty text clears it."""
        now = time.monotonic()
        drawn_at = self._progress_at
        if text:
            is_too_soon = drawn_at is not None and now - drawn_at < _SECONDS_BETWEEN_REDRAWS
            if self.is_quiet or is_too_soon:
                return
        elif drawn_at is None:
            return
        edge = _columns(sys.stderr)
        if not edge or _is_dumb():
            return
        with self._lock:
            sys.stderr.write(f"\r\x1b[K{_cut(_clean(text).text, edge - 1)}")
            sys.stderr.flush()
            self._progress_at = now if text else None

    def _message(self, label: Styled, text: str) -> None:
        self._labelled(sys.stderr, label, text)

    def _labelled(self, stream: TextIO, label: Styled, text: str) -> None:
        edge = _columns(stream)
        lines = _wrapped(_clean(text).text, max(edge - len(label.text), 20)) if edge else [text]
        margin: Part = label
        for line in lines:
            self._write(stream, [margin, line])
            margin = " " * len(label.text)

    def _write(self, stream: TextIO, parts: Iterable[Part]) -> None:
        has_colour = stream.isatty() and not os.environ.get("NO_COLOR") and not _is_dumb()
        line = ""
        for text, style in map(_clean, parts):
            line += f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if has_colour and style else text
        with self._lock:
            self.progress("")
            if stream is sys.stderr:
                sys.stdout.flush()  # Keeps the order where both streams go to one file.
            stream.write(f"{line}\n")


def short_path(path: object) -> str:
    """Returns a path for display: relative to the working folder or the home folder, if it is in one."""
    text = str(path)
    with suppress(FileNotFoundError):  # The working folder may have been deleted.
        here = os.getcwd() + os.sep
        if text.startswith(here):
            return text.removeprefix(here)
    home = os.path.expanduser("~") + os.sep
    if text.startswith(home):
        return f"~{os.sep}{text.removeprefix(home)}"
    return text


def _clean(part: Part) -> Styled:
    """Returns a part as one printable line."""
    text, style = Styled(part) if isinstance(part, str) else part
    return Styled(printable(text).replace("\n", r"\n"), style)


def _wrapped(text: str, width: int) -> list[str]:
    """Breaks printable text between words. A pin, a path or a `command` stays whole, so that it can be pasted."""
    from textwrap import wrap

    glued = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), text)
    lines = wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _is_dumb() -> bool:
    return os.environ.get("TERM") == "dumb"


def _columns(stream: TextIO) -> int | None:
    """Returns the width of the terminal that `stream` is, or None if it is not one."""
    if not stream.isatty():
        return None
    return os.get_terminal_size(stream.fileno()).columns or 80


def _width(text: str) -> int:
    """Returns the number of columns that `text` takes on a terminal."""
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def _padded(cell: Styled, width: int) -> Styled:
    padding = " " * (width - _width(cell.text))
    return Styled(cell.text + padding, cell.style)


def _cut(text: str, width: int) -> str:
    """Returns `text` within `width` columns, ending in an ellipsis if it was longer."""
    if _width(text) <= width:
        return text
    text = text[: width - 1]
    while _width(text) >= width:
        text = text[:-1]
    return f"{text.rstrip()}…"

"""All writing for people. Every piece of text is made printable here, so none from a skill can act on a terminal."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import TextIO

from canarchy_skills.cli import layout
from canarchy_skills.cli.layout import Styled as Styled
from canarchy_skills.model.errors import Fault
from canarchy_skills.model.text import printable
from canarchy_skills.model.wording import size

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_SECONDS_BETWEEN_REDRAWS = 0.05


Text = str | Styled


def bold(text: str) -> Styled:
    """The style of a name."""
    return Styled(text, "bold")


def dim(text: str) -> Styled:
    """The style of a label or a detail."""
    return Styled(text, "dim")


class Terminal:
    """Writes results to standard output, and warnings, errors and progress to standard error."""

    def __init__(self) -> None:
        self.is_quiet = False
        self.is_muted = False  # Whether nothing at all is written.
        self._lock = threading.RLock()
        self._progress_at: float | None = None  # When the status line was drawn, if one is showing.
        self._activity = ""  # That line without its count.

    @property
    def is_interactive(self) -> bool:
        return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))

    def line(self, *parts: Text) -> None:
        self._write(sys.stdout, parts)

    def note(self, *parts: Text) -> None:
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
        self._emit(sys.stdout, printable(text))

    def fields(self, prose: Sequence[tuple[str, object]], exact: Sequence[tuple[str, object]]) -> None:
        """Writes aligned `label value` lines, without the empty values. The `exact` ones get pasted, so none wraps."""
        width = max((len(label) for label, value in (*prose, *exact) if value), default=0)
        for pairs, write in ((prose, self.paragraph), (exact, self.line)):
            for label, value in pairs:
                if value:
                    write(dim(f"  {label:<{width}}  "), str(value))

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[Text]], *, has_description: bool = False) -> None:
        """Writes aligned columns, within a terminal's width. A pipe gets each row whole, on one line.

        With `has_description`, the last column may be cut, and the middle ones give way to it, from the right.
        """
        if not rows or self.is_muted:
            return
        cells = [[dim(header.upper()) for header in headers]]
        cells += [[_clean(part) for part in row] for row in rows]
        edge = _columns(sys.stdout)
        if edge and has_description:
            lines, left_out = layout.described_table(cells, edge)
        else:
            lines, left_out = layout.whole_table(cells, edge), range(0)
        for line in lines:
            self.line(*line)
        if left_out:
            self.aside(f"A wider terminal also shows: {', '.join(headers[column] for column in left_out)}.")

    def files(self, files: Iterable[tuple[str, int, str]]) -> None:
        """Writes a table of files, each given as its path, its size and a remark, which may be empty."""
        rows = [(size(count), f"{path} ({remark})" if remark else path) for path, count, remark in files]
        self.table(("size", "file"), rows)

    def warning(self, text: str) -> None:
        if not self.is_quiet:
            self._labelled(sys.stderr, Styled("warning: ", "yellow"), text)

    def aside(self, text: str) -> None:
        """Writes a remark for a person, which stays out of what is piped."""
        if not self.is_quiet:
            self._write(sys.stderr, [dim(text)])

    def faults(self, faults: Sequence[Fault]) -> None:
        """Writes each fault and its hint. Neighbours with the same hint share it."""
        for hint, neighbours in groupby(faults, key=lambda fault: fault.hint):
            for fault in neighbours:
                self._labelled(sys.stderr, Styled("error: ", "red"), f"{fault.message} [{fault.code}]")
            if hint:
                first, *rest = hint.split("\n")
                self._labelled(sys.stderr, Styled(" hint: ", "cyan"), first)
                for line in rest:
                    self._write(sys.stderr, [f"     {line}"])

    def progress(self, text: str) -> None:
        """Replaces the status line. Empty text clears it. A count in brackets at its end is redrawn at intervals."""
        now = time.monotonic()
        drawn_at = self._progress_at
        activity, _, _ = text.partition(" (")
        if text:
            is_too_soon = drawn_at is not None and now - drawn_at < _SECONDS_BETWEEN_REDRAWS
            if self.is_quiet or (is_too_soon and activity == self._activity):
                return
        elif drawn_at is None:
            return
        edge = _columns(sys.stderr)
        if not edge or _is_dumb():
            return
        with self._lock:
            sys.stderr.write(f"\r\x1b[K{layout.cut(_clean(text).text, edge - 1)}")
            sys.stderr.flush()
            self._progress_at = now if text else None
            self._activity = activity

    def _labelled(self, stream: TextIO, label: Styled, text: str) -> None:
        edge = _columns(stream)
        lines = layout.wrapped(_clean(text).text, max(edge - len(label.text), 20)) if edge else [text]
        margin: Text = label
        for line in lines:
            self._write(stream, [margin, line])
            margin = " " * len(label.text)

    def _write(self, stream: TextIO, parts: Iterable[Text]) -> None:
        if self.is_muted:
            return
        has_colour = stream.isatty() and not os.environ.get("NO_COLOR") and not _is_dumb()
        line = ""
        for text, style in map(_clean, parts):
            line += f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if has_colour and style else text
        self._emit(stream, f"{line}\n")

    def _emit(self, stream: TextIO, text: str) -> None:
        with self._lock:
            self.progress("")
            if stream is sys.stderr:
                sys.stdout.flush()  # Keeps the order where both streams go to one file.
            stream.write(text)


class HeldOutput(Terminal):
    """What a command says of its result. It is held back until the command has ended, and dropped if that fails."""

    def __init__(self, terminal: Terminal, *, is_muted: bool) -> None:
        super().__init__()
        self.is_quiet = terminal.is_quiet
        self.is_muted = is_muted
        self._terminal = terminal
        self._held: list[tuple[TextIO, str]] = []

    def show(self) -> None:
        """Writes what has been held back so far."""
        held, self._held = self._held, []
        for stream, text in held:
            self._terminal._emit(stream, text)

    def _emit(self, stream: TextIO, text: str) -> None:
        self._held.append((stream, text))


def move(*labels: str | None) -> str:
    """Returns a move between revisions, such as `v1.1.0 -> v1.2.0`."""
    return " -> ".join(filter(None, labels))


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


def _clean(part: Text) -> Styled:
    """Returns a part as one printable line."""
    text, style = Styled(part) if isinstance(part, str) else part
    return Styled(printable(text).replace("\n", r"\n"), style)


def _is_dumb() -> bool:
    return os.environ.get("TERM") == "dumb"


def _columns(stream: TextIO) -> int | None:
    """Returns the width of the terminal that `stream` is, or None if it is not one."""
    if not stream.isatty():
        return None
    return os.get_terminal_size(stream.fileno()).columns or 80

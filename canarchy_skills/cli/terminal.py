"""All writing for people. Every piece of text is made printable here, so none from a skill can act on a terminal.

A terminal gets each line wrapped to its width, between words. A pipe gets it whole.
"""

import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import TextIO

import click

from canarchy_skills.cli import layout
from canarchy_skills.cli.layout import Styled as Styled
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Fault
from canarchy_skills.model.text import printable
from canarchy_skills.model.wording import size

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_SECONDS_BETWEEN_REDRAWS = 0.05
_WIDEST_LICENSE = 14
_FENCED_CODE = r"(?ms)(^ *```.*?^ *```[^\n]*\n?)"


Text = str | Styled


def bold(text: str) -> Styled:
    """The style of a name."""
    return Styled(text, "bold")


def dim(text: str) -> Styled:
    """The style of a label or a detail."""
    return Styled(text, "dim")


def whole(text: str, style: str = "") -> Styled:
    """The style of a path or a command that gets pasted: it stays on one line, even if it has spaces."""
    return Styled(text, style, is_whole=True)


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

    @property
    def is_screen(self) -> bool:
        """Whether the results go to a terminal."""
        return sys.stdout.isatty()

    def line(self, *parts: Text, margin: str | None = None) -> None:
        """Writes a line. Where it is wrapped, it goes on after `margin`, which by default is a hanging indent."""
        self._write(sys.stdout, parts, margin)

    def note(self, *parts: Text) -> None:
        """Writes a line that only confirms what was done, unless `is_quiet`."""
        if not self.is_quiet:
            self.line(*parts)

    def paragraph(self, label: Styled, text: Text) -> None:
        """Writes text after a label, and wraps it clear of that."""
        self.line(label, text, margin=" " * len(label.text))

    def block(self, text: str) -> None:
        """Writes text of many lines, for a program to read. It is never wrapped."""
        if text and not text.endswith("\n"):
            text += "\n"
        self._emit(sys.stdout, printable(text))

    def markdown(self, text: str) -> None:
        """Writes a document for a person to read. Its code is not wrapped."""
        for position, piece in enumerate(re.split(_FENCED_CODE, text)):
            if position % 2 or not self.is_screen:
                self.block(piece)
            else:
                for line in printable(piece).splitlines():
                    self.line(line, margin=_indent(line))

    def fields(self, prose: Sequence[tuple[str, object]], exact: Sequence[tuple[str, object]]) -> None:
        """Writes aligned `label value` lines, without the empty values. The `exact` ones get pasted, so none wraps."""
        width = max((len(label) for label, value in (*prose, *exact) if value), default=0)
        for pairs, style in ((prose, Styled), (exact, whole)):
            for label, value in pairs:
                if value:
                    self.paragraph(dim(f"  {label:<{width}}  "), style(str(value)))

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[Text]], *, has_description: bool = False) -> None:
        """Writes aligned columns, within a terminal's width. A pipe gets each row whole, on one line.

        With `has_description`, the last column may be cut, and the middle ones give way to it, from the right.
        """
        if not rows or self.is_muted:
            return
        cells = [[dim(header.upper()) for header in headers]]
        cells += [[_clean(part) for part in row] for row in rows]
        edge = _columns(sys.stdout)
        lines = layout.described_table(cells, edge) if edge and has_description else layout.whole_table(cells, edge)
        for line in lines:
            self.line(*line)

    def confirm(self, question: str) -> bool:
        """Asks a yes-or-no question. The default is no."""
        *leading, last = layout.wrapped([_clean(f"{question} [y/N]:")], (_columns(sys.stdout) or 80) - len(" yes"))
        for line in leading:
            self.line(*line)
        return click.confirm("".join(part.text for part in last), show_default=False, prompt_suffix=" ")

    def files(self, files: Iterable[tuple[str, int, str]]) -> None:
        """Writes a table of files, each given as its path, its size and a remark, which may be empty."""
        rows = [(size(count), f"{path} ({remark})" if remark else path) for path, count, remark in files]
        self.table(("size", "file"), rows)

    def warning(self, text: str, *, is_severe: bool = False) -> None:
        if not self.is_quiet:
            label = Styled("severe: ", "red") if is_severe else Styled("warning: ", "yellow")
            self._message(label, text)

    def aside(self, text: str) -> None:
        """Writes a remark for a person, which stays out of what is piped."""
        if not self.is_quiet:
            self._write(sys.stderr, [dim(text)], margin="")

    def faults(self, faults: Sequence[Fault]) -> None:
        """Writes each fault and its hint. Neighbours with the same hint share it."""
        for hint, neighbours in groupby(faults, key=lambda fault: fault.hint):
            for fault in neighbours:
                self._message(Styled("error: ", "red"), f"{fault.message} [{fault.code}]")
            if hint:
                first, *rest = hint.split("\n")
                self._message(Styled(" hint: ", "cyan"), first)
                for line in rest:
                    self._write(sys.stderr, [f"     {_indent(line)}", whole(line.lstrip())])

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

    def _message(self, label: Styled, text: str) -> None:
        """Writes a warning, an error or a hint. It is redacted here too, since a summary has names that were not."""
        text = redact(text)
        if sys.stderr.isatty():
            text = _with_short_paths(text)
        self._write(sys.stderr, [label, text], " " * len(label.text))

    def _write(self, stream: TextIO, parts: Iterable[Text], margin: str | None = None) -> None:
        if self.is_muted:
            return
        cells = [_clean(part) for part in parts]
        edge = _columns(stream)
        if not edge:
            self._emit(stream, "".join(cell.text for cell in cells) + "\n")
            return
        cells = [cell._replace(text=cell.text.expandtabs()) for cell in cells]
        if margin is None:
            margin = _indent("".join(cell.text for cell in cells)) + "  "
        for line in layout.wrapped(cells, edge, margin[: edge // 2]):
            self._emit(stream, "".join(map(_coloured, line)) + "\n")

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
        """Writes what has been held back."""
        for stream, text in self._held:
            self._terminal._emit(stream, text)

    def _emit(self, stream: TextIO, text: str) -> None:
        self._held.append((stream, text))


def move(*labels: str | None) -> str:
    """Returns a move between revisions, such as `v1.1.0 -> v1.2.0`."""
    return " -> ".join(filter(None, labels))


def short_license(text: str | None) -> str:
    """Returns a licence for a table: its name, if it starts with one. Many skills give only a sentence."""
    name, _, _ = (text or "-").partition(". ")
    return name if len(name) <= _WIDEST_LICENSE else "other"


def short_path(path: object) -> str:
    """Returns a path for display: relative to the working folder or the home folder, if it is in one."""
    text = str(path)
    for folder, short in _known_folders().items():
        if text.startswith(folder):
            return short.removeprefix(f".{os.sep}") + text.removeprefix(folder)
    return text


def _with_short_paths(message: str) -> str:
    """Returns a message with its paths shortened, except in a `command`. Each still reads as a path: `./a/b`."""
    folders = _known_folders()
    pattern = rf"`[^`]*`|(?<!\S)(?:{'|'.join(map(re.escape, folders))})"
    return re.sub(pattern, lambda match: folders.get(match[0], match[0]), message)


def _known_folders() -> dict[str, str]:
    """Returns how a path in the working folder starts, and one in the home folder, each with its short form."""
    folders = {}
    with suppress(FileNotFoundError):  # The working folder may have been deleted.
        folders[os.getcwd() + os.sep] = f".{os.sep}"
    folders.setdefault(os.path.expanduser("~") + os.sep, f"~{os.sep}")
    return folders


def _indent(line: str) -> str:
    return " " * (len(line) - len(line.lstrip(" ")))


def _clean(part: Text) -> Styled:
    """Returns a part as one printable line."""
    text, style, is_whole = Styled(part) if isinstance(part, str) else part
    return Styled(printable(text).replace("\n", r"\n"), style, is_whole)


def _coloured(part: Styled) -> str:
    if not part.style or os.environ.get("NO_COLOR") or _is_dumb():
        return part.text
    return f"\x1b[{_STYLES[part.style]}m{part.text}\x1b[0m"


def _is_dumb() -> bool:
    return os.environ.get("TERM") == "dumb"


def _columns(stream: TextIO) -> int | None:
    """Returns the width of the terminal that `stream` is, or None if it is not one."""
    if not stream.isatty():
        return None
    return os.get_terminal_size(stream.fileno()).columns or 80

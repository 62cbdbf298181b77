"""The TOML files that people edit: read with the line of any mistake, and changed with comments kept."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.text import decode, line_at

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

T = TypeVar("T")
TomlKey = str | int
"""A number stands for that one of the file's `[[tables]]`, from 0."""

_KINDS: dict[type, str] = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "a table",
}
# Three quotes may end a string of several lines, in which `#` starts no comment.
_COMMENT_OR_BLANK = re.compile(r"""[ \t]*(#(?!.*('''|\"\"\")).*)?""")
_END_OF_FILE = "\n"  # As a header, it equals no line.


class TomlFile:
    """A file's bytes and values. One that does not exist is empty, and `raw` is None.

    `hint` is called for the hint of any mistake, in a file that is not to be fixed by hand.
    """

    def __init__(self, path: Path, raw: bytes | None, hint: Callable[[], str] = lambda: "") -> None:
        self.path = path
        self.raw = raw
        self.hint = hint
        try:
            self.text = decode(raw or b"")
        except UnicodeDecodeError:
            message = f"{path} is not UTF-8."
            raise SkillError(Code.CONFIG_INVALID, message, "Save it as UTF-8.", path=str(path)) from None
        self.values = self._parse() if self.text else {}

    @classmethod
    def read(cls, path: Path) -> TomlFile:
        return cls(path, read_if_there(path))

    def _parse(self) -> dict[str, Any]:
        try:
            return _loads(self.text)
        except (ValueError, RecursionError) as error:
            raise self._syntax_error(str(error)) from None

    def _syntax_error(self, message: str) -> SkillError:
        """Returns the error for tomli's `message`, naming the real cause where it is a common one."""
        if marker := re.search(r"(?m)^(<{7}|>{7})", self.text):
            hint = self.hint() or "Resolve the conflict between Git's <<<<<<< and >>>>>>> lines."
            return self._error("a merge conflict is not resolved", line_at(self.text, marker.start()), hint)
        problem, _, location = message.partition(" (at ")
        number = re.match(r"line (\d+)", location)
        last_line = self.text.rstrip().count("\n") + 1
        line = int(number[1]) if number else last_line
        if re.search("[‘’“”\xa0]", self.text.split("\n")[line - 1]):
            problem = "TOML takes straight quotes and plain spaces, not curly or non-breaking ones"
        return self._error(problem, line)

    @property
    def top(self) -> Table:
        return Table(self, self.values)

    def check_version(self, newest: int) -> None:
        """Raises unless the version of the file's format is from 1 to `newest`."""
        if not 1 <= self.top.get("version", 1) <= newest:
            hint = f"Upgrade skills, which now reads only up to version {newest}."
            raise self.invalid(f"version {self.values['version']} is not supported", "version", hint=hint)

    def invalid(self, problem: str, *keys: TomlKey, hint: str = "", code: str = Code.CONFIG_INVALID) -> SkillError:
        """Returns an error at the line where `keys`, each inside the one before, are written."""
        position = 0
        starts_a_line = True  # As the keys of the file, and those of its [[tables]], do.
        for key in keys:
            if isinstance(key, int):
                headers = [match.start() for match in re.finditer(r"(?m)^\[\[", self.text)]
                if key < len(headers):
                    position = headers[key]
            else:
                position = self._find(key, position, starts_a_line)
            starts_a_line = isinstance(key, int)
        return self._error(problem, line_at(self.text, position), hint, code)

    def _find(self, key: str, position: int, starts_a_line: bool) -> int:
        """Returns where `key` is next written, from the line of `position` on, or else `position`."""
        patterns = [rf"(?m)^[^#\n]*?(?<![\w-])({re.escape(key)})(?:[\"']|[ \t]*[=.\]])"]
        if starts_a_line:  # Tried first, as a value on an earlier line may contain the same word.
            patterns.insert(0, rf"(?m)^[ \t]*(?:\[+(?:[\w-]+\.)?)?[\"']?({re.escape(key)})[\"']?[ \t]*[=.\]]")
        line_start = self.text.rfind("\n", 0, position) + 1
        for pattern in patterns:
            if match := re.compile(pattern).search(self.text, line_start):
                return match.start(1)
        return position

    def _error(self, problem: str, line: int, hint: str = "", code: str = Code.CONFIG_INVALID) -> SkillError:
        message = f"{self.path}:{line}: {problem.rstrip('.')}."
        return SkillError(code, message, hint or self.hint() or "Correct that line.", path=str(self.path), line=line)

    def edited(self, change: Callable[[TOMLDocument], object]) -> TomlFile:
        """Returns this file after `change`, with its comments, order, line ends and BOM as they were."""
        import tomlkit

        text = self.text
        if text and not text.endswith("\n"):
            text += "\n"
        text, headings = _take_out_headings(text)
        document = tomlkit.parse(text)
        change(document)
        text = _put_back_headings(document.as_string(), headings)
        raw = self.raw or b""
        line_end = "\r\n" if b"\r\n" in raw else "\n"
        text = text.replace("\n", line_end)
        encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
        return TomlFile(self.path, text.encode(encoding), self.hint)


class Table(NamedTuple):
    """One table of a file. Its methods check the values that they return, and their errors name the line."""

    file: TomlFile
    values: Mapping[str, Any]
    keys: tuple[TomlKey, ...] = ()
    """Those that lead to it from the top of the file."""

    def get(self, key: str, default: T) -> T:
        """Returns the value of `key`, which must have the type of `default`."""
        value: T = self.values.get(key, default)
        if type(value) is not type(default):
            raise self.invalid(f"{key} must be {_KINDS[type(default)]}", key)
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        """Returns the value of `key`, which must be a list of strings. The default is an empty one."""
        values: list[Any] = self.get(key, [])
        if not all(isinstance(value, str) for value in values):
            raise self.invalid(f"{key} must be a list of text in quotes", key)
        return tuple(values)

    def table(self, key: str) -> Table:
        """Returns the table under `key`. The default is an empty one."""
        return Table(self.file, self.get(key, {}), (*self.keys, key))

    def tables(self, key: str) -> list[Table]:
        """Returns each `[[key]]`."""
        values = self.values.get(key, [])
        if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
            header = ".".join(map(str, (*self.keys, key)))
            hint = self.file.hint() or f"Start each one with [[{header}]], in two pairs of brackets."
            raise self.invalid(f"{key} must be a list of tables", key, hint=hint)
        return [Table(self.file, value, (number,)) for number, value in enumerate(values)]

    def with_only(self, *known: str) -> Table:
        """Returns this table, or raises for its first key that is not among `known`."""
        for key in self.values:
            if key not in known:
                hint = did_you_mean(key, known) or f"Use only the keys {', '.join(known)}."
                raise self.invalid(f"{key} is not a known key", key, hint=hint)
        return self

    def invalid(self, problem: str, *keys: TomlKey, hint: str = "", code: str = Code.CONFIG_INVALID) -> SkillError:
        """Returns an error at the line of `keys` in this table, or else at that of the table."""
        return self.file.invalid(problem, *self.keys, *keys, hint=hint, code=code)


class _Heading(NamedTuple):
    """A table's header, and the lines of comment above it."""

    header: str
    comments: Sequence[str]


def _take_out_headings(text: str) -> tuple[str, list[_Heading]]:
    """Returns the text without the comments above its headers, and a heading for each. The text must end its line.

    To tomlkit those comments end the table before: it would add that table's new keys below them, and delete them
    with it. The comments that end the file are taken out too.
    """
    kept: list[str] = []
    headings = []

    def take_comments(header: str) -> None:
        start = _start_of_comments(kept)
        headings.append(_Heading(header, kept[start:]))
        del kept[start:]

    for line in text.split("\n")[:-1]:
        if line.lstrip().startswith("["):
            take_comments(line.strip())
        kept.append(line)
    take_comments(_END_OF_FILE)
    return "".join(f"{line}\n" for line in kept), headings


def _put_back_headings(text: str, headings: Sequence[_Heading]) -> str:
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


@lru_cache(maxsize=8)
def _loads(text: str) -> dict[str, Any]:
    """Parses a text once: a command reads skills.toml for its policy too, and a server at every call."""
    import tomli  # Not needed at all by a user who has no config.

    return tomli.loads(text)

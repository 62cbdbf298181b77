"""A patch: edits of a skill's files in the format of `git diff`, with paths that count from the skill's top.

It may be untrusted, so it is read strictly, and a hunk applies only where all of its lines match.
Renames, links and binary deltas, which we never write, are refused.
"""

from __future__ import annotations

import base64
import io
import re
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from canarchy_skills.model.digest import git_blob_id
from canarchy_skills.model.errors import Code, InvalidPatch, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import check_path

_MOST_SEARCHED_LINES = 5_000_000
"""How many lines may be compared, in a whole patch, to find the hunks that have moved."""

_START = b"diff --git "
_HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_HEADER = re.compile(rb"(old mode|new mode|new file mode|deleted file mode|index|---|\+\+\+) (.*?)\t?\n")


class FileContent(NamedTuple):
    data: bytes = b""
    executable: bool = False


Files = Mapping[str, FileContent]
"""A skill's files, by path."""


def lines_of(data: bytes) -> list[bytes]:
    """Returns the lines with their ends. Only LF ends one, as for Git."""
    return io.BytesIO(data).readlines()


def blob_id(file: FileContent | None) -> bytes:
    """Returns Git's id for a file, by which a binary patch names the version that it is for."""
    if file is None:
        return b"0" * 40
    return git_blob_id(file.data).encode()


def applied(name: str, patch: bytes, files: Files, limits: Limits) -> Files:
    """Returns `files` as the patch called `name` leaves them. Raises `SKILL_CONFLICT` if it is for other files."""
    result = dict(files)
    reader = _Reader(name, patch, limits)
    if not reader.has_more():
        raise reader.invalid("the patch is empty")
    seen = set()
    total_bytes = 0
    while reader.has_more():
        path = reader.path()
        if path in seen:
            raise reader.invalid(f"{path} is patched twice")
        seen.add(path)
        limits.check("skill_files", len(seen), name)
        file = reader.edited(path, result.pop(path, None))
        if file is not None:
            result[path] = file
            total_bytes += len(file.data)
            limits.check("file_bytes", len(file.data), f"{path} in {name}")
            limits.check("skill_bytes", total_bytes, name)
    limits.check("skill_files", len(result), name)
    return result


def trimmed(patch: bytes) -> bytes:
    """Returns a patch without the blank lines that follow its end."""
    lines = lines_of(patch)
    end = len(lines)
    while end and lines[end - 1].isspace():
        end -= 1
    return b"".join(lines[: end + _blank_lines_due(lines[:end])])


def _blank_lines_due(lines: list[bytes]) -> int:
    """Returns how many blank lines after these are part of the patch: a hunk's context, or the end of binary data."""
    old_count = 0
    for line in reversed(lines):
        if match := _HUNK.match(line):
            return max(int(match[2] or 1) - old_count, 0)
        if line.startswith((b"literal ", b"delta ")):
            return 1
        if line.startswith(_START):
            break
        if not line.startswith((b"+", b"\\")):
            old_count += 1
    return 0


class _Reader:
    """Goes through a patch from its first line to its last."""

    def __init__(self, name: str, patch: bytes, limits: Limits) -> None:
        self._name = name
        self._limits = limits
        self._stream = io.BytesIO(patch)
        self._next = self._stream.readline()
        self._number = 0
        self._searched_lines = 0

    def has_more(self) -> bool:
        while self._next == b"\n":
            self._take()
        return bool(self._next)

    def path(self) -> str:
        """Reads the line that starts a file's part, and returns the file's path."""
        line = self._take()
        both = line.removeprefix(_START).removesuffix(b"\n")
        middle = len(both) // 2
        old = _unquoted(both[:middle])
        if not line.startswith(_START) or not old.startswith("a/") or _unquoted(both[middle + 1 :]) != f"b{old[1:]}":
            raise self.invalid("expected `diff --git a/PATH b/PATH`, with one path twice")
        check_path(old[2:], self._limits)
        return old[2:]

    def edited(self, path: str, old: FileContent | None) -> FileContent | None:
        """Reads the rest of a file's part, and returns what becomes of the file. None is no file."""
        headers = self._headers(path)
        if (old is None) != (b"new file mode" in headers):
            raise self._misfit(path)
        before = old or FileContent()
        if self._next == b"GIT binary patch\n":
            if not headers.get(b"index", b"").startswith(blob_id(old)):
                raise self._misfit(path)
            data = self._binary(path)
        else:
            data = self._text(path, before.data)
        if b"deleted file mode" in headers:
            if data:
                raise self._misfit(path)
            return None
        mode = headers.get(b"new file mode") or headers.get(b"new mode")
        return FileContent(data, mode == b"100755" if mode else before.executable)

    def invalid(self, problem: str) -> SkillError:
        hint = "Restore the patch from Git."
        message = f"{self._name}:{self._number}: {problem}."
        return InvalidPatch(Code.CONFIG_INVALID, message, hint, path=self._name, line=self._number)

    def _take(self) -> bytes:
        line = self._next
        self._next = self._stream.readline()
        self._number += 1
        return line

    def _headers(self, path: str) -> dict[bytes, bytes]:
        headers = {}
        while match := _HEADER.fullmatch(self._next):
            self._take()
            key, value = match.groups()
            if key.endswith(b"mode") and value not in (b"100644", b"100755"):
                message = f"{self._name} would make {path} a link, or another special file."
                raise SkillError(Code.UNSAFE, message, "Put the file itself in the patch.", path=self._name)
            # A reviewer reads these lines, so they may not name another file than the one that changes.
            if key in (b"---", b"+++") and _unquoted(value) not in ("/dev/null", f"a/{path}", f"b/{path}"):
                raise self.invalid(f"this line should name {path}")
            headers[key] = value
        return headers

    def _text(self, path: str, data: bytes) -> bytes:
        old = lines_of(data)
        new: list[bytes] = []
        done = 0
        shift = 0
        while match := _HUNK.match(self._next):
            self._take()
            removed, added = self._hunk(int(match[2] or 1), int(match[3] or 1))
            named = int(match[1]) - 1 if removed else int(match[1])
            start = self._find(path, removed, old, near=named + shift, first=done)
            shift = start - named
            new += old[done:start] + added
            done = start + len(removed)
        return b"".join(new + old[done:])

    def _find(self, path: str, wanted: list[bytes], lines: list[bytes], *, near: int, first: int) -> int:
        """Returns the nearest place, from `first` on, at which a file has a hunk's lines."""
        for distance in range(len(lines) + 1 if wanted else 1):
            for start in (near + distance, near - distance):
                if first <= start <= len(lines) and lines[start : start + len(wanted)] == wanted:
                    return start
            self._searched_lines += len(wanted)
            if self._searched_lines > _MOST_SEARCHED_LINES:
                break
        raise self._misfit(path)

    def _hunk(self, old_count: int, new_count: int) -> tuple[list[bytes], list[bytes]]:
        """Returns a hunk's lines as they were, and as they become."""
        old: list[bytes] = []
        new: list[bytes] = []
        while len(old) < old_count or len(new) < new_count:
            line = self._take()
            if line == b"\n":  # An editor has trimmed the space before an empty line.
                line = b" \n"
            mark = line[:1]
            text = line[1:]
            if self._next.startswith(b"\\"):
                self._take()
                text = text.removesuffix(b"\n")
            if mark in (b" ", b"-"):
                old.append(text)
            if mark in (b" ", b"+"):
                new.append(text)
            if mark not in (b" ", b"-", b"+") or len(old) > old_count or len(new) > new_count:
                raise self.invalid("the hunk does not have the lines that its `@@` line counts")
        return old, new

    def _binary(self, path: str) -> bytes:
        self._take()
        match = re.fullmatch(rb"literal (\d{1,12})\n", self._take())
        if not match:
            raise self.invalid("a binary file must be given whole, as a `literal`")
        size = int(match[1])
        self._limits.check("file_bytes", size, f"{path} in {self._name}")
        try:
            packed = b"".join(base64.b85decode(line[1:]) for line in self._paragraph())
            data = zlib.decompressobj().decompress(packed, size + 1)
        except (ValueError, zlib.error):
            raise self.invalid(f"the bytes of {path} are damaged") from None
        if len(data) != size:
            raise self.invalid(f"the bytes of {path} are damaged")
        if self._next.startswith((b"literal ", b"delta ")):  # Git adds the way back.
            self._paragraph()
        return data

    def _paragraph(self) -> list[bytes]:
        lines = []
        while line := self._take().rstrip(b"\n"):
            lines.append(line)
        return lines

    def _misfit(self, path: str) -> SkillError:
        message = f"{self._name} does not fit {path}: it was made for another version of the skill."
        hint = "Restore the patch and skills.lock from one commit."
        return SkillError(Code.CONFLICT, message, hint, path=self._name)


def _unquoted(name: bytes) -> str:
    """Returns a path that Git may have written in quotes, with escapes as in C."""
    if re.fullmatch(rb'"([^\\"]|\\["\\]|\\[0-3][0-7]{2})*"', name):
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    return name.decode(errors="surrogateescape")

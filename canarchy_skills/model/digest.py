"""The hashes that identify content: a file's, a Git blob's, an LFS pointer's and a skill's.

A skill's digest is the SHA-256 of a listing with one line a file.

    <SHA-256 of the file, hex> <x if executable, else -> <path inside the skill>\\n

Lines are sorted by the UTF-8 bytes of the path. Pins and locks depend on this, so it never changes.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

T = TypeVar("T")

_MOST_RESULTS_KEPT = 100_000


class File(NamedTuple):
    """One of a skill's files. It is printed as a JSON object, and stored as a row."""

    path: str
    sha256: str
    executable: bool
    size: int

    @classmethod
    def of(cls, path: str, data: bytes, executable: bool = False) -> Self:
        """Returns the description of a file with this content."""
        return cls(path, sha256(data), executable, len(data))

    def to_row(self) -> list[Any]:
        return [self.path, self.sha256, self.executable, self.size]

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> Self:
        path, file_hash, executable, size = row
        return cls(path, file_hash, executable, size)


Mentions = Mapping[str, Sequence[tuple[str, bool]]]
"""By the SHA-256 of each Markdown file, its `distinct_mentions` of paths."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def git_blob_id(data: bytes) -> str:
    """Returns the id that Git gives a file with this content."""
    blob = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    blob.update(data)
    return blob.hexdigest()


def digest(files: Iterable[File]) -> str:
    """Returns the digest of the skill that has these files."""
    lines = []
    for file in sorted(files):  # UTF-8 keeps the order of code points, so sorting the text sorts the bytes.
        mode = "x" if file.executable else "-"
        lines.append(f"{file.sha256} {mode} {file.path}\n")
    return sha256("".join(lines).encode())


MAX_POINTER_BYTES = 1024
_FIRST_LINE = b"version https://git-lfs.github.com/spec/v1"


class Pointer(NamedTuple):
    """The small file that Git LFS commits in place of a large one: the hash and size of that file."""

    sha256: str
    size: int

    @classmethod
    def parse(cls, data: bytes) -> Pointer | None:
        """Returns the pointer in a blob, or None for an ordinary file."""
        if len(data) > MAX_POINTER_BYTES or not data.startswith(_FIRST_LINE):
            return None
        match = re.search(rb"\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*\Z", data)
        if match is None:
            return None
        return cls(match[1].decode(), int(match[2]))


def cached_by_hash(search: Callable[[bytes], T]) -> Callable[[File, Callable[[str], bytes]], T]:
    """Makes a function of bytes take a file and a way to read it. A file whose hash it has seen is not read again."""
    results: dict[str, T] = {}

    def cached(file: File, read: Callable[[str], bytes]) -> T:
        if (known := results.get(file.sha256)) is not None:
            return known
        if len(results) >= _MOST_RESULTS_KEPT:
            results.clear()
        return results.setdefault(file.sha256, search(read(file.path)))

    return cached

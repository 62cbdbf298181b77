"""A skill's digest: the SHA-256 of a listing with one line a file.

    <SHA-256 of the file, hex> <x if executable, else -> <path inside the skill>\\n

Lines are sorted by the UTF-8 bytes of the path. Pins and locks depend on this, so it never changes.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self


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

"""A skill's digest: the SHA-256 of a listing with one line a file.

    <SHA-256 of the file, hex> <x if executable, else -> <path inside the skill>\\n

Lines are sorted by the UTF-8 bytes of the path. Pins and locks depend on this, so it never changes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import NamedTuple


class File(NamedTuple):
    path: str
    sha256: str
    executable: bool
    size: int

    @classmethod
    def of(cls, path: str, data: bytes, executable: bool = False) -> File:
        return cls(path, sha256(data), executable, len(data))


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(files: Iterable[File]) -> str:
    # UTF-8 keeps the order of code points, so sorting the text sorts the bytes.
    lines = (f"{file.sha256} {'x' if file.executable else '-'} {file.path}\n" for file in sorted(files))
    return sha256("".join(lines).encode())

"""The checksum of an index: the file ends with the CRC-32 of the database, in four bytes, lowest first.

A database is a whole number of pages, so the file's length tells where it ends.
"""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import BinaryIO

from canarchy_skills.model.limits import KIB

_SMALLEST_PAGE = 512
_CHUNK = 256 * KIB


def append_checksum(path: Path) -> None:
    with open(path, "r+b") as file:
        file.write(_checksum(file, path.stat().st_size))


def is_intact(path: Path) -> bool:
    """Whether a file is there, and matches its checksum."""
    try:
        size = path.stat().st_size
        with open(path, "rb") as file:
            checksum = _checksum(file, size - size % _SMALLEST_PAGE)
            # Up to 0.2.0, the checksums of a large file's parts came before that of the whole.
            return size > _SMALLEST_PAGE and file.read().endswith(checksum)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False


def _checksum(file: BinaryIO, length: int) -> bytes:
    """Reads the first `length` bytes of a file, and returns their checksum."""
    crc = 0
    for start in range(0, length, _CHUNK):
        crc = zlib.crc32(file.read(min(_CHUNK, length - start)), crc)
    return crc.to_bytes(4, "little")

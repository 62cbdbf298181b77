"""The checksum at the end of an index's file.

The database is cut into parts of equal length. After it come the CRC-32s of the first part, of the first two, and so on
up to all of them, in four bytes each, lowest first. Each part can thus be checked by itself, and all at the same time.
A database is a whole number of pages, so the file's length tells how many parts there are.
"""

from __future__ import annotations

import zlib
from functools import partial
from itertools import pairwise
from pathlib import Path

from canarchy_skills.model.limits import KIB, MIB
from canarchy_skills.model.threads import run_parallel

_SMALLEST_PAGE = 512
_CRC_BYTES = 4
_BYTES_WORTH_A_THREAD = 8 * MIB
_MOST_PARTS = 4
_CHUNK = 256 * KIB


def append_checksum(path: Path) -> None:
    length = path.stat().st_size
    count = min(length // _BYTES_WORTH_A_THREAD + 1, _MOST_PARTS)
    crc = 0
    with open(path, "ab") as file:
        for part in _parts(length, count):
            crc = _crc(path, part, crc)
            file.write(crc.to_bytes(_CRC_BYTES, "little"))


def is_intact(path: Path) -> bool:
    """Whether a file is there, and matches its checksum."""
    try:
        size = path.stat().st_size
        length = size - size % _SMALLEST_PAGE
        with open(path, "rb") as file:
            file.seek(length)
            crcs = [int.from_bytes(data, "little") for data in iter(partial(file.read, _CRC_BYTES), b"")]
        if not length or not 0 < len(crcs) <= _MOST_PARTS:
            return False
        parts = _parts(length, len(crcs))
        starts = [0, *crcs[:-1]]
        return run_parallel([partial(_crc, path, part, crc) for part, crc in zip(parts, starts, strict=True)]) == crcs
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False


def _parts(length: int, count: int) -> list[range]:
    cuts = [length * number // count for number in range(count + 1)]
    return [range(start, end) for start, end in pairwise(cuts)]


def _crc(path: Path, part: range, crc: int) -> int:
    """Continues `crc` over one part of a file."""
    with open(path, "rb", buffering=0) as file:
        file.seek(part.start)
        for start in part[::_CHUNK]:
            crc = zlib.crc32(file.read(min(_CHUNK, part.stop - start)), crc)
    return crc

"""The small file that stands in a repository for a large one, which Git LFS keeps beside it."""

from __future__ import annotations

import re
from typing import NamedTuple

MAX_POINTER_BYTES = 1024
_FIRST_LINE = b"version https://git-lfs.github.com/spec/v1"


class Pointer(NamedTuple):
    """The hash and the size of the large file."""

    sha256: str
    size: int

    @classmethod
    def parse(cls, data: bytes) -> Pointer | None:
        """The pointer that a blob holds, or None for an ordinary file."""
        if len(data) > MAX_POINTER_BYTES or not data.startswith(_FIRST_LINE):
            return None
        match = re.search(rb"\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*\Z", data)
        if match is None:
            return None
        return cls(match[1].decode(), int(match[2]))

"""Small facts by key, one file each: the SHA-256 of the JSON, a line break, then the JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from canarchy_skills.disk.files import named_like, read_if_there, write_atomically
from canarchy_skills.model.digest import sha256


class Records:
    """A damaged record reads as a missing one. A read-only cache forgets what it is told."""

    def __init__(self, folder: Path, scratch: Path, writable: bool) -> None:
        self._folder, self._scratch, self._writable = folder, scratch, writable

    def get(self, key: str) -> Any:
        found = _read(self._path(key))
        return found["value"] if found and found["key"] == key else None

    def put(self, key: str, value: object) -> None:
        body = json.dumps({"key": key, "value": value}).encode()
        content = b"%s\n%s" % (sha256(body).encode(), body)
        if self._writable and read_if_there(self._path(key)) != content:
            write_atomically(self._path(key), content, scratch=self._scratch)

    def touch(self, key: str) -> None:
        """Note that the record was used."""
        with suppress(OSError):
            os.utime(self._path(key))

    def used_at(self, key: str) -> float:
        return self._path(key).stat().st_mtime

    def items(self) -> Iterator[tuple[str, Any]]:
        for path in self._paths():
            if found := _read(path):
                yield found["key"], found["value"]

    def damaged(self) -> list[Path]:
        return [path for path in self._paths() if not _read(path)]

    def keep_only(self, keys: set[str]) -> None:
        for path in set(self._paths()) - {self._path(key) for key in keys}:
            path.unlink()

    def _paths(self) -> list[Path]:
        return named_like(self._folder, "[0-9a-f]{32}")

    def _path(self, key: str) -> Path:
        return self._folder / sha256(key.encode(errors="surrogateescape"))[:32]


def _read(path: Path) -> Any:
    checksum, _, body = (read_if_there(path) or b"").partition(b"\n")
    return json.loads(body) if checksum == sha256(body).encode() else None

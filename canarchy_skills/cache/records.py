"""Small facts by key, one file each: the SHA-256 of the JSON, a line break, then the JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from canarchy_skills.disk.files import named_like, read_if_there, write_atomically
from canarchy_skills.model.digest import sha256

T = TypeVar("T")


class Records:
    """A folder of JSON values by key. A damaged record reads as a missing one, and a read-only folder takes none."""

    def __init__(self, folder: Path, scratch: Path, writable: bool) -> None:
        self._folder = folder
        self._scratch = scratch
        self._writable = writable

    def get(self, key: str) -> Any:
        record = _read(self._path(key))
        if record and record["key"] == key:
            return record["value"]
        return None

    def put(self, key: str, value: Any) -> None:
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
            if record := _read(path):
                yield record["key"], record["value"]

    def damaged(self) -> list[Path]:
        return [path for path in self._paths() if not _read(path)]

    def delete(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def keep_only(self, keys: set[str]) -> None:
        for path in set(self._paths()) - {self._path(key) for key in keys}:
            path.unlink()

    def _paths(self) -> list[Path]:
        return named_like(self._folder, "[0-9a-f]{32}")

    def _path(self, key: str) -> Path:
        return self._folder / sha256(key.encode(errors="surrogateescape"))[:32]


class TypedRecords(Records, Generic[T]):
    """Records of one type, which is given by its two conversions."""

    def __init__(
        self, folder: Path, scratch: Path, writable: bool, to_json: Callable[[T], Any], from_json: Callable[[Any], T]
    ) -> None:
        super().__init__(folder, scratch, writable)
        self._to_json = to_json
        self._from_json = from_json

    def get(self, key: str) -> T | None:
        value = super().get(key)
        return self._from_json(value) if value else None

    def put(self, key: str, value: T) -> None:
        super().put(key, self._to_json(value))

    def items(self) -> Iterator[tuple[str, T]]:
        for key, value in super().items():
            yield key, self._from_json(value)


def _read(path: Path) -> Any:
    """Returns a file's JSON, or None if the file is missing or fails its checksum."""
    checksum, _, body = (read_if_there(path) or b"").partition(b"\n")
    return json.loads(body) if checksum == sha256(body).encode() else None

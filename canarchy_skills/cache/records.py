"""The cache's records, and the JSON that each kind is stored as.

A record is a small fact by key, in a file of its own: the SHA-256 of the JSON, a line break, then the JSON.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

from canarchy_skills.disk.files import StrPath, named_like, read_if_there, write_atomically
from canarchy_skills.model.digest import File, Mentions, digest, sha256
from canarchy_skills.model.package import Package
from canarchy_skills.model.revision import is_commit_id
from canarchy_skills.model.source import Source, on_disk
from canarchy_skills.references.pin import Pin, format_pin

T = TypeVar("T")
HIDDEN_TEXT_RULES = 3
"""Raise this whenever `hidden_text.refused_line` finds more, so that cached skills are searched again."""
MEMBER_RULES = 2
"""The version of the rules that say which of a plugin's files are its skills."""


def as_is(value: Any) -> Any:
    return value


class Records(Generic[T]):
    """A folder of values by key. A damaged record reads as a missing one, and a read-only folder takes none."""

    def __init__(
        self,
        folder: Path,
        scratch: Path,
        writable: bool,
        to_json: Callable[[T], Any] = as_is,
        from_json: Callable[[Any], T] = as_is,
    ) -> None:
        self._to_json = to_json
        self._from_json = from_json
        self._folder = folder
        self._scratch = scratch
        self._writable = writable

    def get(self, key: str) -> T | None:
        record = _read(self._path(key))
        if record and record["key"] == key:
            return self._from_json(record["value"])
        return None

    def put(self, key: str, value: T) -> None:
        body = json.dumps({"key": key, "value": self._to_json(value)}).encode()
        content = b"%s\n%s" % (sha256(body).encode(), body)
        path = self._path(key)
        if self._writable and read_if_there(path) != content:
            write_atomically(path, content, scratch=self._scratch)

    def touch(self, key: str) -> None:
        """Marks the record as used now."""
        with suppress(OSError):
            os.utime(self._path(key))

    def used_at(self, key: str) -> float:
        return os.path.getmtime(self._path(key))

    def items(self) -> Iterator[tuple[str, T]]:
        for path in self._paths():
            if record := _read(path):
                yield record["key"], self._from_json(record["value"])

    def stamp(self) -> frozenset[tuple[str, int]]:
        """Returns a value that changes when a record is added, replaced or deleted. No record is read."""
        with suppress(OSError), os.scandir(self._folder) as entries:
            return frozenset((entry.name, entry.inode()) for entry in entries)
        return frozenset()

    def damaged(self) -> list[Path]:
        return [path for path in self._paths() if not _read(path)]

    def delete(self, key: str) -> None:
        Path(self._path(key)).unlink(missing_ok=True)

    def keep_only(self, keys: set[str]) -> None:
        for path in set(self._paths()) - {Path(self._path(key)) for key in keys}:
            path.unlink()

    def _paths(self) -> list[Path]:
        return named_like(self._folder, "[0-9a-f]{32}")

    def _path(self, key: str) -> str:
        # A `Path` would take as long to make as the record takes to read.
        return f"{self._folder}{os.sep}{sha256(key.encode(errors='surrogateescape'))[:32]}"


def _read(path: StrPath) -> Any:
    """Returns a file's JSON, or None if the file is missing or fails its checksum."""
    checksum, _, body = (read_if_there(path) or b"").partition(b"\n")
    return json.loads(body) if checksum == sha256(body).encode() else None


class PinRecord(NamedTuple):
    """The skill that a pin gave. With the folder of its digest, this is all that a cache hit needs."""

    source_ref: str
    revision: str
    snapshot_id: str
    """What the back end opened, and can open again to rebuild the folder."""
    package: Package
    files: Sequence[File]
    hidden_text: Sequence[tuple[str, int]]
    """Each path and line at which the files hide text."""
    mentions: Mentions
    """Empty in the records of earlier releases."""
    hidden_text_rules: int = HIDDEN_TEXT_RULES
    """The version of the rules that found those."""
    member_rules: int = MEMBER_RULES

    @property
    def pin(self) -> str:
        return format_pin(self.source_ref, self.package.subpath, self.revision)

    @property
    def parsed_pin(self) -> Pin:
        """Its pin. One record serves every route to the skill, so this has no superproject."""
        source = Source("git", self.source_ref)
        if not is_commit_id(self.revision):  # A local pin is not parsed, as something else may be at its path now.
            source = on_disk(source.path) if source.path else Pin.parse(self.pin).source
        return Pin.of(source, self.package, self.revision)

    @property
    def sha256(self) -> str:
        return digest(self.files)

    def to_json(self) -> dict[str, Any]:
        return {
            "source_ref": self.source_ref,
            "revision": self.revision,
            "version": self.snapshot_id,
            "skill": self.package.to_json(),
            "files": [file.to_row() for file in self.files],
            "hidden_text": self.hidden_text,
            "mentions": self.mentions,
            "hidden_text_rules": self.hidden_text_rules,
            "member_rules": self.member_rules,
            "sha256": self.sha256,
        }

    @classmethod
    def from_json(cls, value: Any) -> Self:
        return cls(
            source_ref=value["source_ref"],
            revision=value["revision"],
            snapshot_id=value["version"],
            package=Package.from_json(value["skill"]),
            files=[File.from_row(row) for row in value["files"]],
            hidden_text=[(path, line) for path, line in value["hidden_text"]],
            mentions=value.get("mentions", {}),
            hidden_text_rules=value.get("hidden_text_rules", 1),
            member_rules=value.get("member_rules", 1),
        )


class RefreshRecord(NamedTuple):
    """Where its last refresh left a provider."""

    snapshot_id: str
    index_name: str
    """The name of its index's file."""
    skill_count: int
    generated_at: str

    def to_json(self) -> dict[str, Any]:
        return {
            "version": self.snapshot_id,
            "index": self.index_name,
            "skill_count": self.skill_count,
            "generated_at": self.generated_at,
        }

    @classmethod
    def from_json(cls, value: Any) -> Self:
        return cls(value["version"], value["index"], value["skill_count"], value["generated_at"])


class FeaturedRecord(NamedTuple):
    """What came of the last attempt to read a featured repository."""

    commit: str | None
    """That of its index. None if it has none."""
    skill_count: int
    checked_at: float
    valid_seconds: float
    """How long after `checked_at` the next attempt is due."""
    problem: str = ""
    """Why the attempt failed. It is empty for a repository that is gone."""

    @staticmethod
    def all_to_json(records: Mapping[str, FeaturedRecord]) -> dict[str, Any]:
        return {address: record._asdict() for address, record in records.items()}

    @classmethod
    def all_from_json(cls, value: Any) -> dict[str, Self]:
        return {address: cls(**fields) for address, fields in value.items()}


class GcRoot(NamedTuple):
    """What `prune` must spare for a project's lock, or for an import."""

    lock: str | None
    """The root lasts as long as this file does. An import's has none, and lasts until everything is pruned."""
    pins: Sequence[str]
    object_keys: Sequence[str] = ()
    snapshots: Sequence[tuple[str, str]] = ()
    """The address and snapshot id of each source that was imported whole. Every pin in one is spared."""

    def to_json(self) -> dict[str, Any]:
        value = {"lock": self.lock, "pins": self.pins, "keys": self.object_keys}
        if self.lock is None:
            return {**value, "shelves": self.snapshots}
        return value

    @classmethod
    def from_json(cls, value: Any) -> Self:
        snapshots = [(address, snapshot_id) for address, snapshot_id in value.get("shelves", ())]
        return cls(value["lock"], value["pins"], value["keys"], snapshots)

"""What the cache's records say, and the JSON that each kind is stored as."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from canarchy_skills.model.digest import File, digest
from canarchy_skills.model.package import Package
from canarchy_skills.model.revision import is_commit_id
from canarchy_skills.model.source import Source, on_disk
from canarchy_skills.references.pin import Pin, format_pin

HIDDEN_TEXT_RULES = 3
"""Raise this whenever `hidden_text.refused_line` finds more, so that cached skills are searched again."""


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
    hidden_text_rules: int = HIDDEN_TEXT_RULES
    """The version of the rules that found those."""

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
            "hidden_text_rules": self.hidden_text_rules,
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
            hidden_text_rules=value.get("hidden_text_rules", 1),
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

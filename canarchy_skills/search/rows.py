"""What an index contains, and the JSON that it is stored as: a row for each skill, and a summary of them all."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from canarchy_skills.model.errors import Fault, SkillError
from canarchy_skills.model.package import SKILL, Kind, kind_of


class Size(NamedTuple):
    """How large a skill is, as far as an index knows. Git tells a file's size only with the file itself."""

    files: int
    instruction_bytes: int | None
    """The size of the file that an agent loads. None if the index was made offline, without that file."""

    def to_json(self) -> dict[str, Any]:
        return {"files": self.files, "instruction_bytes": self.instruction_bytes}


class SkillFacts(NamedTuple):
    """What a search shows of a skill in a source."""

    format: str
    publisher: str | None
    version: str | None
    metadata: Mapping[str, Any]
    license: str | None = None
    size: Size | None = None
    """None in an index of version 3, which has no licence either."""
    plugin: str | None = None
    """The name of the plugin that the skill belongs to."""
    git_hash: str | None = None
    """For a skill in a folder or an archive, the `content` that its row would have in a repository."""

    def to_json(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "publisher": self.publisher,
            "version": self.version,
            "metadata": self.metadata,
            "license": self.license,
            "size": self.size.to_json() if self.size else None,
            "plugin": self.plugin,
            "git_hash": self.git_hash,
        }


class EntryFacts(NamedTuple):
    """What a search shows of a catalog's entry, and where the entry leads."""

    publisher: str | None
    version: str | None
    metadata: Mapping[str, Any]
    download_sha256: str | None

    @property
    def reference(self) -> str:
        return str(self.metadata["url"])

    def to_json(self) -> dict[str, Any]:
        return {
            "publisher": self.publisher,
            "version": self.version,
            "metadata": self.metadata,
            "download_sha256": self.download_sha256,
        }


class BrokenFacts(NamedTuple):
    """Why a skill cannot be fetched."""

    faults: Sequence[Fault]

    def to_json(self) -> dict[str, Any]:
        return {"faults": [fault.to_row() for fault in self.faults]}


Facts = SkillFacts | EntryFacts | BrokenFacts


def facts_from_json(value: Any) -> Facts | None:
    if not value:
        return None
    if "faults" in value:
        return BrokenFacts([Fault.from_row(row) for row in value["faults"]])
    if "format" in value:
        size = value.get("size")
        return SkillFacts(
            format=value["format"],
            publisher=value["publisher"],
            version=value["version"],
            metadata=value["metadata"],
            plugin=value.get("plugin"),
            git_hash=value.get("git_hash"),
            license=value.get("license"),
            size=Size(size["files"], size["instruction_bytes"]) if size else None,
        )
    return EntryFacts(value["publisher"], value["version"], value["metadata"], value["download_sha256"])


class Row(NamedTuple):
    """One skill or plugin, or one entry of a catalog."""

    name: str
    subpath: str
    content: str | None
    """Equal for copies with equal files. None for a broken skill."""
    facts: Facts | None = None
    """None for a skill that answers to its name and is not offered, such as each copy but the first."""
    tags: Sequence[str] = ()

    @property
    def is_listed(self) -> bool:
        """Whether searches find it."""
        return isinstance(self.facts, SkillFacts | EntryFacts)

    @property
    def kind(self) -> Kind:
        return kind_of(self.facts.format) if isinstance(self.facts, SkillFacts) else SKILL

    @property
    def remote_address(self) -> str | None:
        """The reference or the source that it leads to, if its files are not in the indexed source."""
        if isinstance(self.facts, SkillFacts):
            return self.kind.remote_address(self.facts.metadata)
        return self.facts.reference if isinstance(self.facts, EntryFacts) else None

    @property
    def description(self) -> str:
        """All that a listed row says of what the skill is for, as one text to search."""
        assert isinstance(self.facts, SkillFacts | EntryFacts)
        metadata = self.facts.metadata
        texts = [metadata.get("description"), metadata["summary"], *metadata["domains"], *metadata["capabilities"]]
        return " ".join(dict.fromkeys(text for text in texts if isinstance(text, str)))


class Summary(NamedTuple):
    """How the indexing of a source went."""

    skill_count: int = 0
    faults: Sequence[Fault] = ()
    warnings: Sequence[str] = ()
    skipped: Sequence[Mapping[str, str]] = ()
    """The `path` of each manifest that was skipped, and the `reason`."""
    broken: Sequence[str] = ()
    """The path of each manifest that could not be read."""
    unreadable: Sequence[Fault] = ()
    """The fault of each marketplace or plugin's manifest that gave no rows, and so may hide any name."""

    def all_warnings(self) -> list[str]:
        """Returns the faults as warnings, and then the warnings."""
        return [*(f"Not indexed: {fault.message}" for fault in self.faults), *self.warnings]

    def with_cause(self, not_found: SkillError) -> SkillError:
        """Returns the error for a missing name, with the fault of the first unreadable file that may have had it."""
        if not self.unreadable:
            return not_found
        cause = self.unreadable[0]
        return not_found.amended(f"{not_found.message} Not indexed: {cause.message}", cause.hint)

    def to_json(self) -> dict[str, Any]:
        return {
            "skill_count": self.skill_count,
            "faults": [fault.to_row() for fault in self.faults],
            "warnings": self.warnings,
            "skipped": self.skipped,
            "broken": self.broken,
            "unreadable": [fault.to_row() for fault in self.unreadable],
        }

    @classmethod
    def from_json(cls, value: Any) -> Self:
        faults = [Fault.from_row(row) for row in value["faults"]]
        unreadable = [Fault.from_row(row) for row in value.get("unreadable", ())]
        return cls(value["skill_count"], faults, value["warnings"], value["skipped"], value["broken"], unreadable)

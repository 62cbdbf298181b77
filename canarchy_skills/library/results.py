"""Describes an index's row as a result, for a search or for a list of what a source offers."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.revision import short
from canarchy_skills.model.source import owner
from canarchy_skills.model.text import without_hidden
from canarchy_skills.references.reference import format_reference
from canarchy_skills.search.rows import EntryFacts, Row, Size, SkillFacts


@dataclass(frozen=True)
class SearchResult:
    """`source_ref` is a reference that fetches it. A catalog's entry has no `revision` or `pin` yet."""

    provider: str
    name: str
    publisher: str | None
    version: str | None
    source_ref: str
    revision: str | None
    pin: str | None
    metadata: Mapping[str, Any]
    license: str | None = None
    size: Size | None = None
    matched: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The query's words that it was found by, under "name", "tags", "description" and "instructions"."""
    copy_of: str | None = None
    """The `source_ref` of an earlier result that has the same name and files."""
    kind: str = "skill"
    """Or "plugin"."""
    plugin: str | None = None
    """The name of the plugin that a skill belongs to."""


def result_of(index: SourceIndex, row: Row) -> SearchResult:
    assert isinstance(row.facts, SkillFacts | EntryFacts), "only listed rows are shown"
    # A model may be the one searching, and it has not agreed to hidden text.
    shown = json.dumps([row.facts.publisher, row.facts.version, row.facts.metadata], ensure_ascii=False)
    publisher, version, metadata = json.loads(without_hidden(shown))
    own = row.facts if isinstance(row.facts, SkillFacts) else None  # A catalog does not know its skills' files.
    address = index.scope.source.address
    revision = index.revision_of(row)
    if not version:
        version = short(revision) if revision else None
    return SearchResult(
        provider=index.label,
        name=row.name,
        publisher=publisher or owner(address),
        version=version,
        source_ref=index.reference(row),
        revision=revision,
        pin=_pin(address, row, metadata, revision),
        metadata=metadata,
        license=without_hidden(own.license) if own and own.license else None,
        size=own.size if own else None,
        kind=row.kind.namespace,
        plugin=own.plugin if own else None,
    )


def _pin(address: str, row: Row, metadata: Mapping[str, Any], revision: str | None) -> str | None:
    """Returns a row's pin, if that is known. A remote plugin's also takes the commit that its entry lists."""
    subpath = row.subpath
    if row.kind.remote_address(metadata):
        if not metadata["revision"]:
            return None
        subpath += f"/{metadata['revision']}"
    return format_reference(address, subpath, revision) if revision else None

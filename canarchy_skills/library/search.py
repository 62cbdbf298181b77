"""Searching the providers' indexes, and listing the skills of one source."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from canarchy_skills.cache.rows import EntryFacts, Row, Size, SkillFacts
from canarchy_skills.library import provider_index
from canarchy_skills.library.lookup.in_providers import is_denied_entry
from canarchy_skills.library.lookup.names import Names, plugin_advice
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.source_index import CatalogIndex, SourceIndex
from canarchy_skills.model.errors import Code, Fault, SkillError
from canarchy_skills.model.plugin_path import PLUGIN
from canarchy_skills.model.reference import Reference, format_reference, parse
from canarchy_skills.model.revision import short
from canarchy_skills.model.source import owner
from canarchy_skills.model.text.hidden import without_hidden
from canarchy_skills.model.text.wording import one_line
from canarchy_skills.policy import Policy
from canarchy_skills.ranking.scoring import Match, Ranking, rank
from canarchy_skills.ranking.words import split_words

_LONGEST_QUOTE = 80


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

    def to_json(self) -> dict[str, Any]:
        return {
            "provider": self.provider,
            "name": self.name,
            "publisher": self.publisher,
            "version": self.version,
            "source_ref": self.source_ref,
            "revision": self.revision,
            "pin": self.pin,
            "metadata": self.metadata,
            "license": self.license,
            "size": self.size,
            "matched": self.matched,
            "copy_of": self.copy_of,
            "kind": self.kind,
            "plugin": self.plugin,
        }


@dataclass(frozen=True)
class Search:
    """The results of a search, best first."""

    query: str
    count: int
    limit: int
    results: Sequence[SearchResult]
    faults: Sequence[Fault] = field(default=(), repr=False)
    """Why some providers could not be searched."""

    def to_json(self) -> dict[str, Any]:
        return {"query": self.query, "count": self.count, "limit": self.limit, "results": self.results}


def search(operation: Operation, query: str, provider: str | None, tags: Sequence[str], limit: int) -> Search:
    """Searches `provider`, or else every active provider that can be read."""
    if limit < 1:
        raise SkillError(Code.INVALID_ARGUMENTS, f"The limit is {limit}.", "Give a limit of 1 or more.")
    indexes, faults = _readable_indexes(operation, provider)
    if query.strip():
        among = _by_name(indexes, tags) if tags else None
        ranking = rank(query, [index.db.words() for index in indexes], among)
    else:
        ranking = Ranking(_by_name(indexes, tags))
    allowed = (match for match in ranking.matches if not _is_denied(operation.policy, indexes, match))
    results = _results(indexes, list(islice(allowed, min(limit, sys.maxsize))))
    for typo, meant in ranking.mended.items():
        operation.warn(f"No skill has {typo!r}, so the search is for {meant!r}.")
    if not results:
        operation.warn(_no_match_message(query, tags, ranking.suggested))
    if not provider:
        advice = provider_index.more_providers_advice(operation)
        if advice:
            operation.warn(advice)
    return Search(query, len(results), limit, results, faults)


def _readable_indexes(operation: Operation, provider: str | None) -> tuple[list[SourceIndex], list[Fault]]:
    """Returns the open index of `provider`, or else those of the active providers, and the faults of any that fail."""
    names = [provider] if provider else [setting.name for setting in provider_index.usable_providers(operation)]
    indexes = []
    faults: list[Fault] = []
    for name in names:
        try:
            index = provider_index.provider_or_source(operation, name)
            _ = index.db  # Opening it may build it, which may fail.
            indexes.append(index)
        except SkillError as error:
            if provider:
                raise
            faults += error.faults
    return indexes, faults


def _by_name(indexes: list[SourceIndex], tags: Sequence[str]) -> list[Match]:
    """Returns all the skills that have these tags, in the order of their names."""
    listed = []
    for position, index in enumerate(indexes):
        listed += [(name, position, number) for number, name in index.db.listed(tags).items()]
    return [Match(position, number) for _, position, number in sorted(listed)]


def _is_denied(policy: Policy, indexes: list[SourceIndex], match: Match) -> bool:
    position, number, _ = match
    index = indexes[position]
    return not policy.is_empty and is_denied_entry(policy, index.scope, index.db.listed_row(number))


def _results(indexes: list[SourceIndex], matches: Sequence[Match]) -> list[SearchResult]:
    names = [Names(index) for index in indexes]
    first_copies: dict[tuple[str, str | None], str] = {}
    results = []
    for position, number, words in matches:
        row = indexes[position].db.listed_row(number)
        result = _result(names[position], row)
        git_hash = row.facts.git_hash if isinstance(row.facts, SkillFacts) else None
        identity = (row.name, git_hash or row.content)
        copy_of = first_copies.get(identity)
        first_copies.setdefault(identity, result.source_ref)
        results.append(replace(result, matched=dict(words), copy_of=copy_of))
    return results


def completions(operation: Operation, start: str) -> list[str]:
    """Returns the references that begin with `start`, as `NAME` and as `PROVIDER:NAME`."""
    references: set[str] = set()
    for provider in operation.settings.providers.values():
        if not provider.active and not start.startswith(f"{provider.name}:"):
            continue
        with suppress(SkillError):
            names = provider_index.last_refreshed(operation, provider).db.names()
            references.update(f"{provider.name}:{name}" for name in names)
            if start:
                references.update(names)
    return sorted(reference for reference in references if reference.startswith(start))


def offered(operation: Operation, ref: Reference) -> list[tuple[SearchResult, Reference]]:
    """Returns each skill that a source, a folder of one, or a provider has, and a reference to it."""
    from canarchy_skills.library import submodules  # A search needs nothing of them.

    via = None
    if ref.source:
        index = provider_index.refresh(operation, provider_index.scope_of(operation.revisions, ref))
        index, via = submodules.index_inside(operation, index)
    else:
        provider = provider_index.provider_named(operation.settings, ref.provider or ref.skill or "")
        index = provider_index.last_refreshed(operation, provider)
    summary = index.db.summary()
    for fault in summary.faults:
        operation.warn(f"Not indexed: {fault.message}")
    for warning in summary.warnings:
        operation.warn(warning)
    if advice := submodules.advice(operation, index, ""):
        operation.warn(f"{index.label}: {advice}")

    names = Names(index)
    offers = []
    for row in _installable(names):
        if is_denied_entry(operation.policy, index.scope, row):
            operation.warn(f"{row.name} is left out: the policy refuses its source.")
            continue
        result = _result(names, row)
        reference = parse(result.source_ref)
        if via:
            reference = Reference(reference.text, via.source, skill=via.path_to(row.subpath), rev=via.requested)
        elif ref.source and not isinstance(index, CatalogIndex):
            reference = reference._replace(source=ref.source)  # As typed, it may have a login that a result lacks.
        offers.append((result, reference))
    if not offers and (advice := plugin_advice(index)):
        raise SkillError(Code.NOT_FOUND, f"{index.label} holds plugins, and no skill by itself.", advice)
    return offers


def _installable(names: Names) -> list[Row]:
    """Returns the listed skills, less those that come with a bundle and those whose name means another copy."""
    rows = [row for row in names.index.db.rows() if row.is_listed and not row.is_plugin]
    rows.sort(key=lambda row: row.name)
    bundles = [row.subpath for row in rows if isinstance(row.facts, SkillFacts) and row.facts.format == "bundle"]
    member_folders = tuple("skills/" if path == "." else f"{path.lower()}/skills/" for path in bundles)
    return [row for row in rows if not row.subpath.lower().startswith(member_folders) and not names.is_outranked(row)]


def _result(names: Names, row: Row) -> SearchResult:
    assert isinstance(row.facts, SkillFacts | EntryFacts), "only listed rows are shown"
    # A model may be the one searching, and it has not agreed to hidden text.
    shown = json.dumps([row.facts.publisher, row.facts.version, row.facts.metadata], ensure_ascii=False)
    publisher, version, metadata = json.loads(without_hidden(shown))
    own = row.facts if isinstance(row.facts, SkillFacts) else None  # A catalog does not know its skills' files.
    address = names.index.scope.source.address
    revision = names.index.revision_of(row)
    if not version:
        version = short(revision) if revision else None
    return SearchResult(
        provider=names.index.label,
        name=row.name,
        publisher=publisher or owner(address),
        version=version,
        source_ref=names.reference(row),
        revision=revision,
        pin=_pin(address, row, metadata, revision),
        metadata=metadata,
        license=without_hidden(own.license) if own and own.license else None,
        size=own.size if own else None,
        kind=PLUGIN if row.is_plugin else "skill",
        plugin=own.plugin if own else None,
    )


def _pin(address: str, row: Row, metadata: Mapping[str, Any], revision: str | None) -> str | None:
    """Returns a row's pin, if that is known. A remote plugin's also takes the commit that its entry lists."""
    subpath = row.subpath
    if row.is_plugin and metadata["source_ref"]:
        if not metadata["revision"]:
            return None
        subpath += f"/{metadata['revision']}"
    return format_reference(address, subpath, revision) if revision else None


def _no_match_message(query: str, tags: Sequence[str], suggested: Mapping[str, str]) -> str:
    terms = [f"the tag {tag!r}" for tag in tags]
    if query:
        terms.insert(0, repr(_shortened(query)))
    if not terms:
        return "There are no skills."
    message = f"No skill matches {' and '.join(terms)}."
    if suggested:
        respelled = " ".join(suggested.get(word, word) for word in split_words(query))
        message += f" Did you mean {_shortened(respelled)}?"
    return message


def _shortened(query: str) -> str:
    return query if len(query) <= _LONGEST_QUOTE else f"{one_line(query)[:_LONGEST_QUOTE]}…"

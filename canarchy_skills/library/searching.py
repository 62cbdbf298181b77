"""Searching the providers' indexes, and listing the skills of one source."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from canarchy_skills.cache.index import Index, Row
from canarchy_skills.library import shelves
from canarchy_skills.library.fetching import owner
from canarchy_skills.library.session import Session
from canarchy_skills.library.shelves import Shelf
from canarchy_skills.model.errors import Code, Fault, SkillError, did_you_mean
from canarchy_skills.model.reference import PROVIDER_NAME, Reference, parse, short, spell
from canarchy_skills.model.text import without_hidden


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


@dataclass(frozen=True)
class Search:
    query: str
    count: int
    limit: int
    results: Sequence[SearchResult]
    faults: Sequence[Fault] = field(default=(), repr=False)
    """Why some providers could not be searched."""


def search(session: Session, query: str, provider: str | None, tags: Sequence[str], limit: int) -> Search:
    if limit < 1:
        raise SkillError(Code.INVALID_ARGUMENTS, f"The limit is {limit}.", "Give a limit of 1 or more.")
    ranked, opened, faults = [], [], list[Fault]()
    for name in [provider] if provider else [p.name for p in session.settings.providers.values() if p.active]:
        try:
            shelf = shelf_named(session, name)
            ranked += [(rank, shelf, row) for rank, row in shelf.ask(lambda i: i.search(query, tags, limit))]
            opened.append(shelf)
        except SkillError as error:
            if provider:
                raise
            faults += error.faults
    results = [_result(shelf, row) for _, shelf, row in sorted(ranked, key=lambda hit: hit[0])[:limit]]
    if not results:
        asked = " ".join([*([repr(query)] if query else []), *(f"the tag {tag!r}" for tag in tags)])
        session.warn(
            f"No skill matches {asked}. {_suggestion(query, opened)}".strip() if asked else "There are no skills."
        )
    if not provider and (advice := shelves.more_providers(session)):
        session.warn(advice)
    return Search(query, len(results), limit, results, faults)


def names(session: Session, start: str) -> list[str]:
    found: set[str] = set()
    for provider in session.settings.providers.values():
        with suppress(SkillError):
            if provider.active or start.startswith(f"{provider.name}:"):
                own = shelves.as_refreshed(session, provider).ask(Index.names)
                found.update(f"{provider.name}:{name}" for name in own)
                found.update(own if start else ())
    return sorted(name for name in found if name.startswith(start))


def shelf_named(session: Session, text: str) -> Shelf:
    """A provider as it was last refreshed, or any source as it is now."""
    if re.fullmatch(PROVIDER_NAME, text):
        return shelves.as_refreshed(session, shelves.setting(session, text))
    return shelves.refresh(session, shelves.place_of(session, source_reference(text)))


def source_reference(text: str, rev: str | None = None) -> Reference:
    ref = parse(text, rev=rev)
    if not ref.source:
        hint = "A source is OWNER/REPO, a Git, archive or catalog address, or a path such as ./skills."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{ref.text} is not a source.", hint)
    return ref


def everything(shelf: Shelf) -> list[SearchResult]:
    return [_result(shelf, row) for row in sorted(shelf.ask(Index.rows), key=lambda row: row.name) if row.listed]


def offered(session: Session, ref: Reference) -> list[tuple[SearchResult, Reference]]:
    """Each skill that a source, a folder of one, or a provider holds, and a reference to it."""
    if ref.source:
        shelf = shelves.refresh(session, shelves.place_of(session, ref))
    else:
        shelf = shelves.as_refreshed(session, shelves.setting(session, ref.provider or ref.skill or ""))
    rows = [row for row in shelf.ask(Index.rows) if row.listed]
    # A bundle brings the skills that it holds.
    bundles = [row.subpath for row in rows if row.facts.get("format") == "bundle"]
    held = tuple("skills/" if path == "." else f"{path.lower()}/skills/" for path in bundles)
    rows = [row for row in rows if not row.subpath.lower().startswith(held)]
    rows = [row for row in sorted(rows, key=lambda row: row.name) if not shelf.is_outranked(row)]
    summary = shelf.ask(Index.summary)
    for message in [*(f"Not indexed: {fault[1]}" for fault in summary["faults"]), *summary["warnings"]]:
        session.warn(message)
    results = [_result(shelf, row) for row in rows]
    refs = [parse(result.source_ref) for result in results]
    is_direct = ref.source and ref.source.kind != "catalog"
    return [
        (result, one._replace(source=ref.source) if is_direct else one)
        for result, one in zip(results, refs, strict=True)
    ]


def _result(shelf: Shelf, row: Row) -> SearchResult:
    address, revision = shelf.place.source.address, shelf.revision(row)
    # A model may be the one searching, and it has not agreed to hidden text.
    facts = json.loads(without_hidden(json.dumps(row.facts, ensure_ascii=False)))
    return SearchResult(
        provider=shelf.label,
        name=row.name,
        publisher=facts["publisher"] or owner(address),
        version=facts["version"] or (revision and short(revision)),
        source_ref=shelf.reference(row),
        revision=revision,
        pin=revision and spell(address, row.subpath, revision),
        metadata=facts["metadata"],
    )


def _suggestion(query: str, opened: list[Shelf]) -> str:
    from difflib import get_close_matches

    if nearest := did_you_mean(query, (name for shelf in opened for name in shelf.ask(Index.names))):
        return nearest
    known = {word for shelf in opened for word in shelf.ask(Index.vocabulary)}
    words = re.findall(r"[^\W_]+", query.casefold())[:8]
    mended = [word if word in known else (get_close_matches(word, known, 1, 0.75) or [word])[0] for word in words]
    return f"Did you mean {' '.join(mended)}?" if mended != words else ""

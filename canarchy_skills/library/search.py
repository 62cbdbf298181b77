"""Searches the providers' indexes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from canarchy_skills.config import FEATURED, Settings
from canarchy_skills.library import named_providers
from canarchy_skills.library.featured import FeaturedIndex
from canarchy_skills.library.lookup import is_denied_entry
from canarchy_skills.library.provider import Provider
from canarchy_skills.library.provider_config import provider_for, searched_providers
from canarchy_skills.library.results import SearchResult, result_of
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, Fault, SkillError
from canarchy_skills.model.warnings import KindedWarning
from canarchy_skills.model.wording import first_few, listing_hint, one_line, shortened
from canarchy_skills.search.arrangement import arranged
from canarchy_skills.search.ranking import Match, Ranking, rank
from canarchy_skills.search.rows import SkillFacts
from canarchy_skills.security.policy import Policy

_LONGEST_QUOTE = 80


@dataclass(frozen=True)
class Search:
    """The results of a search, best first."""

    query: str
    count: int
    limit: int
    results: Sequence[SearchResult]
    faults: Sequence[Fault] = field(default=(), repr=False)
    """Why some providers could not be searched."""


def search(
    session: Session, query: str, provider: str | None, tags: Sequence[str], limit: int, count_copies: bool
) -> Search:
    """Searches `provider`, or else every active provider that can be read."""
    if limit < 1:
        raise SkillError(Code.INVALID_ARGUMENTS, f"The limit is {limit}.", "Give a limit of 1 or more.")
    indexes, faults = searched_indexes(session, provider)
    if query.strip():
        among = _by_name(indexes, tags) if tags else None
        ranking = _ranked(query, indexes, among)
    else:
        ranking = Ranking(_by_name(indexes, tags))
    allowed = (match for match in ranking.matches if not _is_denied(session.policy, indexes, match))
    results = _first(_results(indexes, allowed), limit, count_copies)

    featured = session.settings.searchable[FEATURED]
    for warning in ranking.warnings:
        session.warn(warning)
    question = f"Did you mean {shortened(ranking.suggestion, _LONGEST_QUOTE)}?" if ranking.suggestion else ""
    if not results:
        session.warn(f"{_no_match_message(query, tags)} {question}".rstrip())
        reasons = (reason for index in indexes for reason in _reasons_for_no_match(session, index, query))
        for reason in dict.fromkeys(reasons):
            session.warn(reason)
        if searched := searched_without_featured(session.settings, provider):
            session.warn(f"{searched} Pass `--provider featured` to search well-known publishers.")
    elif question:
        session.warn(question)
    if not provider and not featured.active and (advice := named_providers.more_providers_advice(session)):
        session.warn(advice)
    return Search(query, len(results), limit, results, faults)


def searched_without_featured(settings: Settings, provider: str | None = None) -> str:
    """Says what a search covers, if that leaves out `featured` and the user has not switched it off."""
    names = [provider] if provider else [name for name, setting in settings.searchable.items() if setting.active]
    if settings.searchable[FEATURED].disabled or FEATURED in map(str.lower, names):
        return ""
    return f"This searched only {first_few(names)}."


def searched_indexes(session: Session, provider: str | None = None) -> tuple[list[SourceIndex], list[Fault]]:
    """Returns the open indexes of `provider` or of the active providers, and the faults of any that cannot be read."""
    if provider:
        return list(provider_for(session.settings, provider).indexes(session, is_named=True)), []
    providers = searched_providers(session)
    new = _never_indexed(session, providers)
    tasks = [partial(_try_opening, session, one) for one in new]
    built = dict(zip(new, session.run_parallel(tasks), strict=True)) if new else {}
    indexes: list[SourceIndex] = []
    faults: list[Fault] = []
    for one in providers:
        outcome = built.get(one) or _try_opening(session, one)
        if isinstance(outcome, SkillError):
            faults += outcome.faults
            continue
        searched = {index.scope.key for index in indexes}
        indexes += [index for index in outcome if _is_own(index) or index.scope.key not in searched]
    return indexes, faults


def _never_indexed(session: Session, providers: Sequence[Provider]) -> list[Provider]:
    """Returns the providers to index in parallel. There is only one for each source, so that threads share none."""
    by_source = {}
    for provider in providers:
        setting = session.settings.providers.get(provider.name)
        ref = named_providers.configured_source(session.settings, setting) if setting else None
        if not ref or not ref.source or ref.source.kind == "folder" or ref.tail:
            continue
        if not session.cache.refreshed.get(named_providers.scope_of(session, ref).key):
            by_source[ref.source] = provider
    return list(by_source.values())


def _try_opening(session: Session, provider: Provider) -> Sequence[SourceIndex] | SkillError:
    try:
        return provider.indexes(session, is_named=False)
    except SkillError as error:
        return error


def _is_own(index: SourceIndex) -> bool:
    return not isinstance(index, FeaturedIndex)


def _ranked(query: str, indexes: list[SourceIndex], among: list[Match] | None) -> Ranking:
    tables = [index.db.words() for index in indexes]
    own_count = sum(map(_is_own, indexes))
    ranking = rank(query, tables, among, preferred=own_count)
    publishers = [index.prefix or "" for index in indexes]
    return ranking._replace(matches=arranged(ranking.matches, tables, publishers, own_count))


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


def _results(indexes: list[SourceIndex], matches: Iterable[Match]) -> Iterator[SearchResult]:
    first_copies: dict[tuple[str, str | None], str] = {}
    for position, number, words in matches:
        row = indexes[position].db.listed_row(number)
        result = result_of(indexes[position], row)
        git_hash = row.facts.git_hash if isinstance(row.facts, SkillFacts) else None
        identity = (row.name, git_hash or row.content)
        copy_of = first_copies.get(identity)
        first_copies.setdefault(identity, result.source_ref)
        yield replace(result, matched=dict(words), copy_of=copy_of)


def _first(results: Iterable[SearchResult], limit: int, count_copies: bool) -> list[SearchResult]:
    taken = []
    counted = 0
    for result in results:
        if count_copies or not result.copy_of:
            counted += 1
        if counted > limit:
            break
        taken.append(result)
    return taken


def _no_match_message(query: str, tags: Sequence[str]) -> str:
    terms = [f"the tag {tag!r}" for tag in tags]
    if query:
        terms.insert(0, repr(shortened(one_line(query), _LONGEST_QUOTE)))
    if not terms:
        return "There are no skills."
    return f"No skill matches {' and '.join(terms)}."


def _reasons_for_no_match(session: Session, index: SourceIndex, query: str) -> Iterator[str | KindedWarning]:
    """Yields why a provider may have what the user is after, although the search did not find it."""
    provider = index.scope.provider
    if provider and provider.casefold() == query.strip().casefold():
        yield f"{provider} is a provider. {listing_hint(provider)}"
    if provider and index.db.lacks_instructions():
        refresh = session.settings.cache_command("refresh", "--provider", provider)
        yield f"Some instructions in {provider} are not cached, and were not searched. Run {refresh}."
    if not provider:  # A provider's faults were shown when it was added.
        yield from (index.not_indexed(text) for text in index.db.summary().all_warnings())


def completions(session: Session, start: str) -> list[str]:
    """Returns the references that begin with `start`, as `NAME` and as `PROVIDER:NAME`."""
    references: set[str] = set()
    for provider in session.settings.providers.values():
        if not provider.active and not start.startswith(f"{provider.name}:"):
            continue
        with suppress(SkillError):
            names = named_providers.last_refreshed(session, provider).db.names()
            references.update(f"{provider.name}:{name}" for name in names)
            if start:
                references.update(names)
    return sorted(reference for reference in references if reference.startswith(start))

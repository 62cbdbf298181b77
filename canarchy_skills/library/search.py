"""Searches the providers' indexes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from canarchy_skills.library import provider_index
from canarchy_skills.library.lookup.in_providers import is_denied_entry
from canarchy_skills.library.lookup.names import Names
from canarchy_skills.library.search_result import SearchResult, result_of
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, Fault, SkillError
from canarchy_skills.model.wording import command_hint, one_line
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
    indexes, faults = _readable_indexes(session, provider)
    if query.strip():
        among = _by_name(indexes, tags) if tags else None
        ranking = rank(query, [index.db.words() for index in indexes], among)
    else:
        ranking = Ranking(_by_name(indexes, tags))
    allowed = (match for match in ranking.matches if not _is_denied(session.policy, indexes, match))
    results = _first(_results(indexes, allowed), limit, count_copies)

    for warning in ranking.warnings:
        session.warn(warning)
    question = f"Did you mean {_shortened(ranking.suggestion)}?" if ranking.suggestion else ""
    if not results:
        session.warn(f"{_no_match_message(query, tags)} {question}".rstrip())
        for index in indexes:
            for reason in _reasons_for_no_match(index, query):
                session.warn(reason)
    elif question:
        session.warn(question)
    if not provider:
        advice = provider_index.more_providers_advice(session)
        if advice:
            session.warn(advice)
    return Search(query, len(results), limit, results, faults)


def _readable_indexes(session: Session, provider: str | None) -> tuple[list[SourceIndex], list[Fault]]:
    """Returns the open index of `provider`, or else those of the active providers, and the faults of any that fail."""
    names = [provider] if provider else [setting.name for setting in provider_index.usable_providers(session)]
    indexes = []
    faults: list[Fault] = []
    for name in names:
        try:
            index = provider_index.provider_or_source(session, name)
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


def _results(indexes: list[SourceIndex], matches: Iterable[Match]) -> Iterator[SearchResult]:
    names = [Names(index) for index in indexes]
    first_copies: dict[tuple[str, str | None], str] = {}
    for position, number, words in matches:
        row = indexes[position].db.listed_row(number)
        result = result_of(names[position], row)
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
        terms.insert(0, repr(_shortened(query)))
    if not terms:
        return "There are no skills."
    return f"No skill matches {' and '.join(terms)}."


def _reasons_for_no_match(index: SourceIndex, query: str) -> Iterator[str]:
    """Yields why a provider may have what the user is after, although the search did not find it."""
    provider = index.scope.provider
    if provider and provider.casefold() == query.strip().casefold():
        yield f"{provider} is a provider. {command_hint('search', '--provider', provider)} lists its skills."
    if provider and index.db.lacks_instructions():
        refresh = command_hint("cache", "refresh", "--provider", provider)
        yield f"Some instructions in {provider} are not cached, and were not searched. {refresh} gets them."
    if not provider:  # A provider's faults were shown when it was added.
        yield from index.db.summary().all_warnings()


def _shortened(query: str) -> str:
    return query if len(query) <= _LONGEST_QUOTE else f"{one_line(query)[:_LONGEST_QUOTE]}…"

"""Rearranges the best matches: originals come before their copies, and no source crowds out the rest."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

from canarchy_skills.search.ranking import Match
from canarchy_skills.search.table import WordTable
from canarchy_skills.search.words import split_words

_REARRANGED = 40
_FIRST_PLACES = 5
_MOST_ALIKE = 3


def arranged(
    matches: Iterable[Match], tables: Sequence[WordTable], publishers: Sequence[str], own_count: int
) -> Iterator[Match]:
    """Returns the matches in the order to show them.

    Each table has a publisher. The first `own_count` are the user's own, and the rest are in order of preference.
    """
    rest = iter(matches)
    best = _originals_first(list(islice(rest, _REARRANGED)), tables, own_count)
    return chain(_varied(best, publishers), rest)


def _originals_first(matches: list[Match], tables: Sequence[WordTable], own_count: int) -> list[Match]:
    """Reorders copies, which have the same name and description, so that preferred tables get the best places."""
    texts = [tables[match.table].name_and_description(match.number) for match in matches]
    pairs = zip(texts, matches, strict=True)
    by_preference = sorted(pairs, key=lambda pair: max(pair[1].table, own_count - 1))  # The user's own tables tie.
    copies: dict[tuple[str, str], deque[Match]] = defaultdict(deque)
    for text, match in by_preference:
        copies[text].append(match)
    return [copies[text].popleft() for text in texts]


def _varied(matches: list[Match], publishers: Sequence[str]) -> list[Match]:
    """Once a table has enough similar matches in the first places, prefers another table's with the same words."""
    first: list[Match] = []
    waiting = list(matches)
    while waiting and len(first) < _FIRST_PLACES:
        chosen = best = waiting[0]
        if _is_surplus(best, first, publishers):
            rivals = (match for match in waiting if _words(match) >= _words(best))
            others = (match for match in rivals if match.table != best.table)
            chosen = next((match for match in others if not _is_surplus(match, first, publishers)), best)
        waiting.remove(chosen)
        first.append(chosen)
    return first + waiting


def _is_surplus(match: Match, shown: Collection[Match], publishers: Sequence[str]) -> bool:
    """Whether enough of its table's skills were found by the same words. A query that names the publisher wants all."""
    words = _words(match)
    alike = [other for other in shown if other.table == match.table and _words(other) == words]
    return len(alike) >= _MOST_ALIKE and words.isdisjoint(split_words(publishers[match.table]))


def _words(match: Match) -> set[str]:
    return set(chain.from_iterable(match.words.values()))

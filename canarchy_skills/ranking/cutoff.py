"""Decides which of the skills that have some word of a query are worth showing.

First, the query must have an answer at all: some skill has every word, or the best one fits well enough. `purple horse
dishwasher` has none, although a skill may well mention a horse. Then a skill is shown if it is not far behind the best,
or has every word in its name, tags and description.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from canarchy_skills.ranking.table import SHORT_FIELDS, Field
from canarchy_skills.ranking.terms import SHORT_QUERY, SKILLS_FOR_A_VOCABULARY, SkillId, Term

_SHARE_OF_BEST = 0.4
_MOST_OF_THE_WORDS = 2 / 3
_SHARE_OF_A_PERFECT_SCORE = 0.3


def strong_matches(terms: list[Term], scores: Mapping[SkillId, float], corpus_size: int) -> Iterator[SkillId]:
    """Yields the skills to show, by score."""
    if not scores:
        return
    by_score = sorted(scores, key=scores.__getitem__, reverse=True)
    best = by_score[0]
    fits = _fits_well_enough(best, _without_stray_word(terms, best), corpus_size)
    if not fits and not set(scores).intersection(*(term.weighted_uses for term in terms)):
        return
    lowest = _SHARE_OF_BEST * scores[best]
    yield from (skill for skill in by_score if scores[skill] >= lowest)
    about_every_word = set(scores).intersection(*(term.skills_about_it() for term in terms))
    yield from (skill for skill in by_score if skill in about_every_word and scores[skill] < lowest)


def _without_stray_word(terms: list[Term], skill: SkillId) -> list[Term]:
    """Leaves out a query's one word that no skill is about, such as a person's name, if `skill` is about the rest.

    With two such words, the query itself is about something else.
    """
    strays = [term for term in terms if not term.is_in(skill) and not term.skills_about_it()]
    fields = {term.field_in(skill) for term in terms}
    # One word that is left says little, so only a name may answer it.
    telling_fields = {Field.NAME} if len(terms) == 2 else set(SHORT_FIELDS)
    if len(strays) == 1 and fields & telling_fields:
        return [term for term in terms if term is not strays[0]]
    return terms


def _fits_well_enough(skill: SkillId, terms: list[Term], corpus_size: int) -> bool:
    """Whether a skill has most of the query's words, weighed by their rarity, or else scores well for a few of them.

    No skill has most of a page's words, so its score is compared with a perfect one for a short query.
    """
    weight_of_unknown = min(corpus_size / SKILLS_FOR_A_VOCABULARY, 1)
    perfect_score = sum(term.rarity if term.skill_count else term.rarity * weight_of_unknown for term in terms)
    present = [term for term in terms if term.is_in(skill)]
    if sum(term.rarity for term in present) >= _MOST_OF_THE_WORDS * perfect_score:
        return True
    for_a_short_query = perfect_score * min(SHORT_QUERY / len(terms), 1)
    return sum(term.score(skill) for term in present) >= _SHARE_OF_A_PERFECT_SCORE * for_a_short_query

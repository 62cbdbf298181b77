"""Orders skills by how well they fit a query, which may be two words or a page.

An exact name comes first. The others are ordered by BM25F (see `terms`), and the best of them
get a bonus for the query's phrases, and for a name that the query spells out. Weak matches are cut off.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from canarchy_skills.search.table import SHORT_FIELDS, SearchField, WordTable
from canarchy_skills.search.terms import (
    SHORT_QUERY,
    SKILLS_FOR_A_VOCABULARY,
    Corpus,
    SkillId,
    Term,
    corrections,
    summed_scores,
)
from canarchy_skills.search.words import split_words, stems, without_stop_words

_MOST_REASONS = 6
_PHRASE_BONUS = 0.2
_NAME_BONUS = 0.2
_CHECKED_FOR_BONUSES = 30

_SHARE_FOR_CODE = 0.25
_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
# A request shows its language by a file's ending, a code block's label, or a capital inside a sentence, as `Go` has.
_LANGUAGE_MARK = re.compile(r"(?:\.|```|[\w,] (?=[A-Z][a-z]))(\w+)")
_LANGUAGES = {
    "cs": "csharp",
    "go": "golang",
    "js": "javascript",
    "kt": "kotlin",
    "py": "python",
    "rb": "ruby",
    "rs": "rust",
    "ts": "typescript",
}

_SHARE_OF_BEST = 0.4
_MOST_OF_THE_WORDS = 2 / 3
_SHARE_OF_A_PERFECT_SCORE = 0.3


class Match(NamedTuple):
    """A skill, as the position of its table and its number there."""

    table: int
    number: int
    words: Mapping[str, Sequence[str]] = {}
    """The query's words that did most for it, each under the first field that has it."""


class Ranking(NamedTuple):
    """The skills that fit a query, best first."""

    matches: Iterable[Match]
    """Each is worked out when it is asked for, so a caller takes only as many as it needs."""
    warnings: Sequence[str] = ()
    """One for each typo that was corrected."""
    suggestion: str = ""
    """The query as it may have been meant, if a word of it may be a typo and was left as it is."""


def rank(
    query: str,
    tables: Sequence[WordTable],
    among: Iterable[Match] | None = None,
    preferred: int = 0,
    *,
    explain: bool = True,
) -> Ranking:
    """Returns the skills that fit, of all or of those `among`. The order is as if they were all in one table.

    The skills of the first `preferred` tables win ties. Without `explain`, the matches have no `words`.
    """
    corpus = Corpus(tables)
    words = split_words(query)
    terms = corpus.terms(words)
    corrected, suggested = corrections(corpus, terms)
    warnings = [f"No skill has {typo!r}, so the search is for {meant!r}." for typo, meant in corrected.items()]
    suggestion = ""
    if suggested and len(terms) <= SHORT_QUERY:  # In a sentence, one unknown word matters little.
        suggestion = " ".join((corrected | suggested).get(word, word) for word in words)
    if corrected:
        words = _with_corrections(words, corrected)
        terms = corpus.terms(words)

    terms = _with_code_discounted(query, terms, corrected)
    scores = _scores(query, corpus, terms)
    if among is not None:
        allowed = {corpus.skill(match.table, match.number) for match in among}
        scores = {skill: score for skill, score in scores.items() if skill in allowed}
    skills = _best_first(corpus, words, terms, scores, corpus.skill(preferred, 0))
    matches = (Match(*corpus.locate(skill), _reasons(terms, skill) if explain else {}) for skill in skills)
    return Ranking(matches, warnings, suggestion)


def _scores(query: str, corpus: Corpus, terms: Sequence[Term]) -> dict[int, float]:
    """Returns the score of each skill that has a term. In a sentence, the languages that it names add to those."""
    scores = summed_scores(terms)
    if len(terms) > SHORT_QUERY:
        for language in _languages_in(query, corpus):
            for skill in scores.keys() & language.weighted_uses.keys():
                scores[skill] += language.score(skill)
    return scores


def _languages_in(query: str, corpus: Corpus) -> list[Term]:
    """Returns a term for each language that a query shows by its short name, which alone counts for little."""
    marks = {mark.lower() for mark in _LANGUAGE_MARK.findall(query)}
    return [corpus.term_with_short_name(name, short) for short, name in _LANGUAGES.items() if short in marks]


def _with_corrections(words: list[str], corrected: Mapping[str, str]) -> list[str]:
    return [part for word in words for part in corrected.get(word, word).split()]


def _with_code_discounted(query: str, terms: list[Term], corrected: Mapping[str, str]) -> list[Term]:
    """Lowers the terms that only the query's code blocks have. Code is full of rare words that ask for nothing."""
    prose, block_count = _CODE_BLOCK.subn(" ", query)
    if not block_count:
        return terms
    in_prose = set(stems(set(_with_corrections(split_words(prose), corrected))).values())
    return [term if term.stems & in_prose else term._replace(rarity=_SHARE_FOR_CODE * term.rarity) for term in terms]


def _best_first(
    corpus: Corpus, words: list[str], terms: list[Term], scores: Mapping[SkillId, float], first_other: SkillId
) -> Iterator[SkillId]:
    """Yields the exact names, and then the strong matches.

    Ties go to the skills before `first_other`, then by name, and then by the order of the tables.
    """

    def in_order(scored: Mapping[SkillId, float]) -> list[SkillId]:
        return sorted(
            scored, key=lambda skill: (-scored[skill], skill >= first_other, corpus.name_and_description(skill), skill)
        )

    exact = {skill: scores[skill] for skill in corpus.named(words) & scores.keys()}
    yield from in_order(_with_bonuses(corpus, words, terms, exact))

    others = (skill for skill in _strong_matches(terms, scores, corpus.size) if skill not in exact)
    ties = (dict.fromkeys(skills, score) for score, skills in groupby(others, key=scores.__getitem__))
    # The first groups of equal scores get bonuses. The second loop goes on with the groups that the first one leaves.
    leaders: dict[SkillId, float] = {}
    for tied in ties:
        leaders |= tied
        if len(leaders) >= _CHECKED_FOR_BONUSES:
            break
    yield from in_order(_with_bonuses(corpus, words, terms, leaders))
    for tied in ties:
        yield from in_order(tied)


def _reasons(terms: list[Term], skill: SkillId) -> dict[str, list[str]]:
    present = [term for term in terms if term.is_in(skill)]
    by_score = sorted(present, key=lambda term: term.score(skill), reverse=True)
    strongest = {term.word for term in by_score[:_MOST_REASONS]}
    reasons = {}
    for field in SearchField:
        words = [term.word for term in present if term.word in strongest and term.field_in(skill) is field]
        if words:
            reasons[field.name.lower()] = words
    return reasons


def _with_bonuses(
    corpus: Corpus, words: list[str], terms: list[Term], scores: Mapping[SkillId, float]
) -> dict[SkillId, float]:
    """Returns the scores with bonuses for phrases and names. These need each skill's text, so few skills get them.

    A phrase is two words that are neighbours there and in the query. A name counts by how much of it the query has.
    """
    if not scores:
        return {}
    texts = {}
    for skill in scores:
        texts[skill] = [without_stop_words(split_words(text)) for text in corpus.name_and_description(skill)]
    stem_of = stems({*words, *(word for name, description in texts.values() for word in name + description)})
    rarity = {stem: term.rarity for term in terms for stem in term.stems}

    def phrases(text: list[str]) -> set[tuple[str, str]]:
        return set(pairwise(stem_of[word] for word in text))

    wanted = phrases(without_stop_words(words))
    raised = {}
    for skill, (name, description) in texts.items():
        shared = sorted(wanted & (phrases(name) | phrases(description)))
        for_phrases = _PHRASE_BONUS * sum(min(rarity[first], rarity[second]) for first, second in shared)
        share_of_name = sum(stem_of[word] in rarity for word in name) / max(len(name), 1)
        raised[skill] = (scores[skill] + for_phrases) * (1 + _NAME_BONUS * share_of_name**2)
    return raised


def _strong_matches(terms: list[Term], scores: Mapping[SkillId, float], corpus_size: int) -> Iterator[SkillId]:
    """Yields the skills that are worth showing, by score.

    First, the query must have an answer at all: some skill has every word, or the best one fits well enough.
    `purple horse dishwasher` has none, although a skill may well mention a horse. Then a skill is shown if it is
    not far behind the best, or has every word in its name, tags and description.
    """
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
    telling_fields = {SearchField.NAME} if len(terms) == 2 else set(SHORT_FIELDS)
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

"""Looks up a query's words in several tables, as if those were one, and corrects its typos."""

import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, chain
from string import ascii_lowercase
from typing import NamedTuple

from canarchy_skills.search.table import SHORT_FIELDS, SearchField, WordTable
from canarchy_skills.search.words import STOP_WORDS, porter_forms, spellings, stems, without_stop_words

SkillId = int
"""A skill's place among all that are searched: the tables' numbers, one table after another."""

SHORT_QUERY = 4
"""Up to this many words are a list of keywords, and more are a sentence."""

SKILLS_FOR_A_VOCABULARY = 200
"""About this many skills have most ordinary words between them. With fewer, it means little that a word is unknown."""


class _Weighting(NamedTuple):
    """How BM25F counts the uses of a word in one field."""

    weight: float
    length_effect: float
    """From 0, where the field's length is ignored, to 1, where a use counts half in a text twice the average."""
    most_uses: float
    """More than this many add nothing, so repeating a word does not pay."""


_WEIGHTINGS = {
    SearchField.NAME: _Weighting(weight=12.0, length_effect=0.25, most_uses=1.2),
    SearchField.TAGS: _Weighting(weight=9.0, length_effect=0.1, most_uses=1.0),
    SearchField.DESCRIPTION: _Weighting(weight=7.0, length_effect=0.25, most_uses=2.0),
    SearchField.INSTRUCTIONS: _Weighting(weight=1.5, length_effect=0.75, most_uses=12.0),
}
_HALF_SATURATION = 6.0  # BM25's k1: the weighted uses at which a skill earns half of what a word can give.
_PART_OF_A_WORD = 0.375  # What `postgresql` counts for, when the query has `postgres`.
# A word that most instructions have tells none of them apart, and is slow to count. A few are always searched.
_MOST_INSTRUCTIONS = 1 / 2
_FEW_INSTRUCTIONS = 500

_MOST_CORRECTIONS = 8
_SHARE_WITH_A_RARE_WORD = 1 / 8
_SHORTEST_CORRECTED = 5  # A shorter word is as likely an acronym.
_VOWELS = "aeiou"


class Term(NamedTuple):
    """One word of a query, and the skills that have it."""

    word: str
    stems: frozenset[str]
    """Those of its British and its American spelling."""
    skill_count: int
    """How many skills have it. Some of them are missing below if it is a word of most instructions."""
    rarity: float
    """Its inverse document frequency, which is the most that it can add to a score."""
    weighted_uses: Mapping[SkillId, float]
    """Each skill's uses of it, weighted by their fields and by the lengths of those."""
    skills_by_field: Mapping[SearchField, Collection[SkillId]]

    def is_in(self, skill: SkillId) -> bool:
        return skill in self.weighted_uses

    def skills_about_it(self) -> set[SkillId]:
        """Returns the skills that have it in their name, tags or description."""
        return set().union(*(self.skills_by_field[field] for field in SHORT_FIELDS))

    def field_in(self, skill: SkillId) -> SearchField | None:
        """Returns the first field in which a skill has it."""
        for field, skills in self.skills_by_field.items():
            if skill in skills:
                return field
        return None

    def score(self, skill: SkillId) -> float:
        uses = self.weighted_uses[skill]
        return self.rarity * uses / (uses + _HALF_SATURATION)


def summed_scores(terms: Iterable[Term]) -> dict[SkillId, float]:
    """Returns each skill's `score` for all these terms. It calls no method, since this loop is much of a search."""
    scores: dict[SkillId, float] = {}
    for term in terms:
        rarity = term.rarity
        for skill, uses in term.weighted_uses.items():
            scores[skill] = scores.get(skill, 0.0) + rarity * uses / (uses + _HALF_SATURATION)
    return scores


class Corpus:
    """All the skills that are searched."""

    def __init__(self, tables: Sequence[WordTable]) -> None:
        self.tables = tables
        self._lengths_by_field: dict[SearchField, tuple[list[int], float]] = {}
        self._starts = [0, *accumulate(table.size() for table in tables)]
        self.size = self._starts[-1]

    def skill(self, position: int, number: int) -> SkillId:
        """Returns the skill that has this number in the table at `position`."""
        return self._starts[position] + number

    def locate(self, skill: SkillId) -> tuple[int, int]:
        """Returns the position of a skill's table, and its number there."""
        position = bisect(self._starts, skill) - 1
        return position, skill - self._starts[position]

    def terms(self, words: list[str]) -> list[Term]:
        """Looks up a query's words: each stem once, however often the query has it, and in both its spellings."""
        spellings_of = {word: spellings(word) for word in without_stop_words(words)}
        stem_of = stems(set().union(*spellings_of.values()))
        stems_by_word = {}
        taken: set[str] = set()
        for word, both in spellings_of.items():
            if stem_of[word] not in taken:
                stems_by_word[word] = frozenset(stem_of[spelling] for spelling in both)
                taken |= stems_by_word[word]
        count = len(stems_by_word)
        return [self._term(word, own, in_part=_may_be_a_part(word, count)) for word, own in stems_by_word.items()]

    def term_with_short_name(self, word: str, short_name: str) -> Term:
        """Looks up a word and, in the skills' names alone, an everyday word that stands for it there."""
        own = frozenset(stems([word]).values())
        both = frozenset(stems([word, short_name]).values())
        counts = {field: self._count(field, both if field is SearchField.NAME else own, None) for field in SearchField}
        uses = self._weighted(counts)
        return Term(word, own, len(uses), self._rarity(len(uses)), uses, counts)

    def named(self, words: list[str]) -> set[SkillId]:
        """Returns the skills whose names have exactly these words."""
        tables = enumerate(self.tables)
        return {self.skill(position, number) for position, table in tables for number in table.named(words)}

    def name_and_description(self, skill: SkillId) -> tuple[str, str]:
        position, number = self.locate(skill)
        return self.tables[position].name_and_description(number)

    def _term(self, word: str, stems: frozenset[str], *, in_part: bool) -> Term:
        """Finds every skill that has one of these stems or, with `in_part`, a longer word that `word` is part of."""
        instructions = self._instructions_with(stems)
        is_everywhere = word in STOP_WORDS or instructions > max(_MOST_INSTRUCTIONS * self.size, _FEW_INSTRUCTIONS)
        fields = SHORT_FIELDS if is_everywhere else SearchField
        counts = {field: self._count(field, stems, word if in_part else None) for field in fields}
        uses = self._weighted(counts)
        skill_count = len(uses)
        if is_everywhere:
            skill_count = max(skill_count, min(instructions, self.size))
        return Term(word, stems, skill_count, self._rarity(skill_count), uses, counts)

    def _rarity(self, skill_count: int) -> float:
        return math.log(1 + (self.size - skill_count + 0.5) / (skill_count + 0.5))

    def _instructions_with(self, stems: frozenset[str]) -> int:
        """Returns how many skills' instructions have the commonest of these stems."""
        return max(sum(table.instructions_with(term) for table in self.tables) for term in porter_forms(stems))

    def _count(self, field: SearchField, stems: frozenset[str], part: str | None) -> dict[SkillId, float]:
        """Counts a word in one field of each skill. A longer word that has `part` in it counts for less."""
        counts: dict[SkillId, float] = {}
        for table, start in zip(self.tables, self._starts, strict=False):
            by_number = table.count_stems(field, stems)
            counts.update(zip(map(start.__add__, by_number), by_number.values(), strict=True))
            if part:
                for skill in map(start.__add__, table.with_part(field, part, except_stems=stems)):
                    counts[skill] = counts.get(skill, 0) + _PART_OF_A_WORD
        return counts

    def _weighted(self, counts: Mapping[SearchField, Mapping[SkillId, float]]) -> dict[SkillId, float]:
        """Adds up each skill's uses of a word, each by the weight and the length of the field that it is in."""
        weighted: dict[SkillId, float] = {}
        for field, by_skill in counts.items():
            if not by_skill:
                continue
            weight, length_effect, most_uses = _WEIGHTINGS[field]
            lengths, average = self._lengths(field)
            fixed_part = 1 - length_effect
            part_per_byte = length_effect / average
            for skill, count in by_skill.items():
                uses = count / (fixed_part + part_per_byte * lengths[skill])
                weighted[skill] = weighted.get(skill, 0.0) + weight * (uses if uses < most_uses else most_uses)
        return weighted

    def _lengths(self, field: SearchField) -> tuple[list[int], float]:
        """Returns the length of each skill's text in a field, and their average."""
        if field not in self._lengths_by_field:
            lengths = list(chain.from_iterable(table.lengths(field) for table in self.tables))
            self._lengths_by_field[field] = lengths, _average(lengths)
        return self._lengths_by_field[field]


def _may_be_a_part(word: str, query_length: int) -> bool:
    """Whether a word also finds longer ones. In a sentence words are whole, and so is the `c` of `c compiler`."""
    if len(word) == 1:
        return query_length == 1
    return query_length <= SHORT_QUERY


def _average(lengths: list[int]) -> float:
    """Averages over the skills that have the field. A catalog's entries, for one, have no instructions."""
    with_text = len(lengths) - lengths.count(0)
    return sum(lengths) / with_text if with_text else 1


def corrections(corpus: Corpus, terms: list[Term]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the sure corrections and the possible ones. A word that any skill has is never corrected."""
    unknown = [term.word for term in terms if not term.skill_count]
    sure = {}
    possible = {}
    for word in unknown[:_MOST_CORRECTIONS]:
        parts = _joined_words(corpus, word)
        if parts:
            sure[word] = " ".join(parts)
            continue
        meant = _likeliest_neighbour(corpus, word)
        if meant and _is_surely_a_typo(corpus, word, meant):
            sure[word] = meant
        elif meant:
            possible[word] = meant
    return sure, possible


def _joined_words(corpus: Corpus, word: str) -> list[str]:
    """Splits a name that was typed as one word, such as `mcpbuilder`, or a word and a number, such as `iso27001`."""
    for table in corpus.tables:
        name = table.name_spelled(word)
        if name:
            return name
    match = re.fullmatch("([a-z]{2,})([0-9]+)", word)
    if match and all(term.skill_count for term in corpus.terms(list(match.groups()))):
        return list(match.groups())
    return []


def _likeliest_neighbour(corpus: Corpus, word: str) -> str | None:
    """Returns the most used word of the names, tags and descriptions that is one typo away."""
    if not (word.isascii() and word.isalpha()):
        return None
    neighbours = _neighbours(word) - STOP_WORDS
    counts: Counter[str] = Counter()
    for table in corpus.tables:
        counts += table.word_counts(neighbours)
    return max(sorted(counts), key=counts.__getitem__, default=None)


def _neighbours(word: str) -> set[str]:
    """Returns what `word` may be a typo of. A short word gets fewer, since its neighbours are other real words."""
    neighbours = set()
    for cut in range(len(word) + 1):
        start = word[:cut]
        rest = word[cut:]
        if len(word) >= 3 and len(rest) >= 2:
            neighbours.add(start + rest[1] + rest[0] + rest[2:])  # Two letters were swapped.
        if not start:
            continue  # Another first letter makes another word: `locker` and `blocker`.
        if len(word) >= 5:
            neighbours.update(start + letter + rest for letter in ascii_lowercase)  # One was left out.
        if not rest:
            continue
        if len(word) >= 7 or (len(word) >= 5 and rest[0] == start[-1]):
            neighbours.add(start + rest[1:])  # One was added, or typed twice.
        if _looks_inflected(word):
            continue
        if len(word) >= 7 and rest[0] in _VOWELS:
            neighbours.update(start + vowel + rest[1:] for vowel in _VOWELS)  # A vowel was wrong.
        if len(word) >= 8:
            neighbours.update(start + letter + rest[1:] for letter in ascii_lowercase)  # Any letter was.
    return neighbours


def _is_surely_a_typo(corpus: Corpus, word: str, meant: str) -> bool:
    """Whether `word` is a typo for `meant`, and not an ordinary word that no skill happens to use.

    Swapping two letters seldom makes a word, but other typos do: `turkey` and `turnkey`, `chanting` and `changing`.
    So these are corrected only to a rare word that a skill is named or tagged for.
    """
    if corpus.size < SKILLS_FOR_A_VOCABULARY or len(word) < _SHORTEST_CORRECTED:
        return False
    if sorted(word) == sorted(meant):
        return True
    if _looks_inflected(word):
        return False
    [term] = corpus.terms([meant])
    is_rare = term.skill_count <= _SHARE_WITH_A_RARE_WORD * corpus.size
    return is_rare and bool(term.skills_by_field[SearchField.NAME] or term.skills_by_field[SearchField.TAGS])


def _looks_inflected(word: str) -> bool:
    """Whether a word ends as verbs and short plurals do. Those have many real neighbours: `pockets` and `packets`."""
    return word.endswith(("ing", "ed")) or (word.endswith("s") and len(word) < 9)

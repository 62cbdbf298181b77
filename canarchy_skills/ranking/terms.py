"""Looks up a query's words in several tables at once. All statistics are pooled, as if the tables were one."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from canarchy_skills.ranking.table import Field, WordTable
from canarchy_skills.ranking.words import STOP_WORDS, porter_forms

SkillId = int
"""A skill's place among all that are searched: the tables' numbers, one table after another."""


class _Weighting(NamedTuple):
    """How BM25F counts the uses of a word in one field."""

    weight: float
    length_effect: float
    """From 0, where the field's length is ignored, to 1, where a use counts half in a text twice the average."""
    most_uses: float
    """More than this many add nothing, so repeating a word does not pay."""


_WEIGHTINGS = {
    Field.NAME: _Weighting(weight=12, length_effect=0.25, most_uses=1.2),
    Field.TAGS: _Weighting(weight=9, length_effect=0, most_uses=1),
    Field.DESCRIPTION: _Weighting(weight=7, length_effect=0.25, most_uses=2),
    Field.INSTRUCTIONS: _Weighting(weight=1.5, length_effect=0.75, most_uses=12),
}
_HALF_SATURATION = 6  # BM25's k1: the weighted uses at which a skill earns half of what a word can give.
_PART_OF_A_WORD = 0.375  # What `postgresql` counts for, when the query has `postgres`.
# A word that most instructions have tells none of them apart, and is slow to count. A few are always searched.
_MOST_INSTRUCTIONS = 1 / 2
_FEW_INSTRUCTIONS = 500


class Term(NamedTuple):
    """One word of a query, and the skills that have it."""

    word: str
    stems: frozenset[str]
    """Those of its British and its American spelling."""
    skills: int
    """How many have it. Some of them may be missing below, if it is a word of most instructions."""
    rarity: float
    """Its inverse document frequency, which is the most that it can add to a score."""
    scores: Mapping[SkillId, float]
    fields: Mapping[SkillId, Field]
    """The first field in which each skill has it."""

    @property
    def is_a_subject(self) -> bool:
        """Whether any skill has it outside its instructions."""
        return any(field is not Field.INSTRUCTIONS for field in self.fields.values())


class Corpus:
    """All the skills that are searched."""

    def __init__(self, tables: Sequence[WordTable]) -> None:
        self.tables = tables
        self._lengths = [table.lengths() for table in tables]
        self._average_lengths = {field: _average([lengths[field] for lengths in self._lengths]) for field in Field}
        self._starts = [0, *accumulate(len(lengths[Field.NAME]) for lengths in self._lengths)]
        self.size = self._starts[-1]

    def skill(self, position: int, number: int) -> SkillId:
        """Returns the skill that has this number in the table at `position`."""
        return self._starts[position] + number

    def locate(self, skill: SkillId) -> tuple[int, int]:
        """Returns the position of a skill's table, and its number there."""
        position = bisect(self._starts, skill) - 1
        return position, skill - self._starts[position]

    def term(self, word: str, stems: frozenset[str], *, in_part: bool) -> Term:
        """Scores every skill that has one of these stems or, with `in_part`, a longer word that `word` is part of."""
        instructions = self._instructions_with(stems)
        is_everywhere = word in STOP_WORDS or instructions > max(_MOST_INSTRUCTIONS * self.size, _FEW_INSTRUCTIONS)
        totals: dict[SkillId, float] = {}
        fields: dict[SkillId, Field] = {}
        for field in reversed(Field):
            if field is Field.INSTRUCTIONS and is_everywhere:
                continue
            for position, table in enumerate(self.tables):
                uses = _uses(table, field, stems, word if in_part else None)
                weighted = self._weighted(position, field, uses)
                fields |= dict.fromkeys(weighted, field)
                add_to(totals, weighted)
        skills = max(len(fields), min(instructions, self.size)) if is_everywhere else len(fields)
        rarity = math.log(1 + (self.size - skills + 0.5) / (skills + 0.5))
        scores = {skill: rarity * total / (total + _HALF_SATURATION) for skill, total in totals.items()}
        return Term(word, stems, skills, rarity, scores, fields)

    def named(self, words: list[str]) -> set[SkillId]:
        """Returns the skills whose names have exactly these words."""
        tables = enumerate(self.tables)
        return {self.skill(position, number) for position, table in tables for number in table.named(words)}

    def name_and_description(self, skill: SkillId) -> tuple[str, str]:
        position, number = self.locate(skill)
        return self.tables[position].name_and_description(number)

    def _instructions_with(self, stems: frozenset[str]) -> int:
        """Returns how many skills' instructions have the commonest of these stems."""
        return max(sum(table.instructions_with(term) for table in self.tables) for term in porter_forms(stems))

    def _weighted(self, position: int, field: Field, uses: Mapping[int, float]) -> dict[SkillId, float]:
        """Weighs the uses of a word in one field of one table, by the field and by the length of each skill's text."""
        weight, length_effect, most_uses = _WEIGHTINGS[field]
        fixed_part = 1 - length_effect
        part_per_byte = length_effect / self._average_lengths[field]
        lengths = self._lengths[position][field]
        start = self._starts[position]
        weighted = {}
        for number, count in uses.items():
            for_its_length = count / (fixed_part + part_per_byte * lengths[number])
            weighted[start + number] = weight * (for_its_length if for_its_length < most_uses else most_uses)
        return weighted


def _uses(table: WordTable, field: Field, stems: frozenset[str], part: str | None) -> dict[int, float]:
    """Counts a word in one field of each skill. A longer word that has `part` in it counts for less."""
    uses: dict[int, float] = dict(table.with_stems(field, stems))
    if part:
        for number, count in table.with_part(field, part, but_for=stems).items():
            uses[number] = uses.get(number, 0) + _PART_OF_A_WORD * count
    return uses


def add_to(totals: dict[SkillId, float], figures: Mapping[SkillId, float]) -> None:
    """Adds each skill's figure to its total. Python's loop is slow, so it visits only the skills that have both."""
    sums = {skill: totals[skill] + figures[skill] for skill in totals.keys() & figures.keys()}
    totals |= figures
    totals |= sums


def _average(lengths_by_table: list[list[int]]) -> float:
    """Averages over the skills that have the field. A catalog's entries, for one, have no instructions."""
    with_text = sum(len(lengths) - lengths.count(0) for lengths in lengths_by_table)
    return sum(map(sum, lengths_by_table)) / with_text if with_text else 1

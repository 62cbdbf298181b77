"""Guesses what was meant by a word that no skill has. A word that any skill has is never doubted."""

from __future__ import annotations

import re
from collections import Counter
from string import ascii_lowercase

from canarchy_skills.search.table import Field
from canarchy_skills.search.terms import SKILLS_FOR_A_VOCABULARY, Corpus, Term
from canarchy_skills.search.words import STOP_WORDS

_MOST_CORRECTIONS = 8
_SHARE_WITH_A_RARE_WORD = 1 / 8
_SHORTEST_MENDED = 5  # A shorter word is as likely an acronym.
_VOWELS = "aeiou"


def corrections(corpus: Corpus, terms: list[Term]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns what unknown words surely mean, and what others may mean."""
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
    """Returns the most used word of the names, tags and descriptions that is one slip of the hand away."""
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
    """Whether `word` is a slip for `meant`, and not an ordinary word that no skill happens to use.

    Swapping two letters seldom makes a word, but other slips do: `turkey` and `turnkey`, `chanting` and `changing`.
    So these are mended only into a rare word that a skill is named or tagged for.
    """
    if corpus.size < SKILLS_FOR_A_VOCABULARY or len(word) < _SHORTEST_MENDED:
        return False
    if sorted(word) == sorted(meant):
        return True
    if _looks_inflected(word):
        return False
    [term] = corpus.terms([meant])
    is_rare = term.skill_count <= _SHARE_WITH_A_RARE_WORD * corpus.size
    return is_rare and bool(term.skills_by_field[Field.NAME] or term.skills_by_field[Field.TAGS])


def _looks_inflected(word: str) -> bool:
    """Whether a word ends as verbs and short plurals do. Those have many real neighbours: `pockets` and `packets`."""
    return word.endswith(("ing", "ed")) or (word.endswith("s") and len(word) < 9)

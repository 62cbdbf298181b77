"""Finds the descriptions that are nearly the same, in time that grows only with their number."""

import math
import re
from collections import Counter
from collections.abc import Mapping

_LEAST_SHARED = 0.75
"""The share of their words that two texts must have in common."""
_MOST_COMPARED = 3
"""How many earlier texts one word leads to. Without a limit, texts from one template would each meet all others."""
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|[\u3040-\u9fff]")


def overlapping(texts: Mapping[str, str]) -> list[list[str]]:
    """Returns the groups of names whose descriptions each have nearly the words of the group's first."""
    words = {name: _words(text) for name, text in texts.items()}
    counts = Counter(word for own in words.values() for word in own)
    rarity = {word: rank for rank, word in enumerate(sorted(counts, key=lambda word: (counts[word], word)))}
    groups: dict[str, list[str]] = {}
    firsts_by_word: dict[str, list[str]] = {}
    for name, own in words.items():
        most_unshared = len(own) - math.ceil(_LEAST_SHARED * len(own))
        # Two sets that share so much must share one of these, their rarest words.
        rarest = sorted(own, key=rarity.__getitem__)[: most_unshared + 1]
        candidates = dict.fromkeys(first for word in rarest for first in firsts_by_word.get(word, ())[-_MOST_COMPARED:])
        first = next((first for first in candidates if _are_alike(name, first, words)), name)
        groups.setdefault(first, []).append(name)
        if first == name:
            for word in rarest:
                firsts_by_word.setdefault(word, []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def _are_alike(one: str, other: str, words: Mapping[str, set[str]]) -> bool:
    """Whether two descriptions overlap. Siblings, such as java-docs and go-docs, differ in a word of each name."""
    shared = len(words[one] & words[other])
    if shared < _LEAST_SHARED * (len(words[one]) + len(words[other]) - shared):
        return False
    only_in_one = words[one] - words[other]
    only_in_other = words[other] - words[one]
    return only_in_one.isdisjoint(_words(one)) or only_in_other.isdisjoint(_words(other))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))

"""Counts the words of some skills into a word table."""

from __future__ import annotations

import json
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise

from canarchy_skills.model.inserter import Insert, inserting
from canarchy_skills.model.text.decoding import valid_utf8
from canarchy_skills.ranking.table import PASSAGES, SCHEMA, SHORT_FIELDS, Document, Field, WordTable
from canarchy_skills.ranking.words import simplified, split_words, stems, with_parts

_INSTRUCTIONS = f"instructions (rowid, {', '.join(PASSAGES)})"
_SAMPLE_LENGTH = 600


def fill_table(insert: Insert, documents: Iterable[Document]) -> None:
    """Fills the tables of `SCHEMA`. It keeps no document's instructions, which together may not fit in memory."""
    lengths: dict[Field, list[int]] = {field: [] for field in Field}
    numbers_by_word: dict[Field, dict[str, list[int]]] = {field: defaultdict(list) for field in SHORT_FIELDS}
    for number, document in enumerate(documents):
        name_words = " ".join(split_words(document.name))
        insert("documents", (number, name_words, valid_utf8(document.description)))
        insert(_INSTRUCTIONS, (number, *_passages(document.instructions)))
        for field, by_number in lengths.items():
            by_number.append(len(document[field].encode(errors="replace")))
        for field, by_word in numbers_by_word.items():
            for word in _without_stuffing(with_parts(split_words(document[field]))):
                by_word[word].append(number)

    for field, by_number in lengths.items():
        insert("lengths", (int(field), json.dumps(by_number)))
    for field, by_word in numbers_by_word.items():
        for word, stem in stems(sorted(by_word)).items():
            insert("words", (int(field), word, stem, str(by_word[word])))  # That is JSON too, and much quicker.


def table_in_memory(documents: Iterable[Document]) -> WordTable:
    """Makes a table for one search, of skills that have no index."""
    db = sqlite3.connect(":memory:", check_same_thread=False)
    table = WordTable(db)
    weakref.finalize(table, db.close)
    db.executescript(SCHEMA)
    with inserting(db) as insert:
        fill_table(insert, documents)
    return table


def _passages(instructions: str) -> list[bytes]:
    """Simplifies a skill's instructions, and cuts them at spaces into passages of about the same length."""
    text = simplified(instructions)
    if _may_be_stuffed(text):
        text = " ".join(_without_stuffing(split_words(instructions))).encode()
    length = len(text)
    text += b" "  # So that every cut finds a space.
    cuts = [text.index(b" ", length * number // len(PASSAGES)) for number in range(1, len(PASSAGES))]
    return [text[start:end] for start, end in pairwise([0, *cuts, length])]


def _may_be_stuffed(text: bytes) -> bool:
    """Whether most words in the middle of a text are repeats. Splitting every text whole would take too long."""
    start = max(len(text) - _SAMPLE_LENGTH, 0) // 2
    sample = text[start : start + _SAMPLE_LENGTH].split()
    return 3 * len(set(sample)) <= len(sample)


def _without_stuffing(words: list[str]) -> Collection[str]:
    """Returns each word once if the text is a few words over and over, and otherwise all of them."""
    distinct = dict.fromkeys(words)
    # Prose of any length has several times as many distinct words as the square root of its length.
    return distinct if len(distinct) ** 2 < len(words) else words

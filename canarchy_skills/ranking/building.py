"""Counts the words of some skills into a word table."""

from __future__ import annotations

import json
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

from canarchy_skills.model.text.decoding import valid_utf8
from canarchy_skills.ranking.table import PASSAGES, SCHEMA, SHORT_FIELDS, Document, Field, WordTable
from canarchy_skills.ranking.words import simplified, split_words, stems, with_parts

TextId = int
"""Stands for one text of instructions, which several skills may share."""

NO_TEXT = 0

_INSTRUCTIONS = f"instructions (rowid, {', '.join(PASSAGES)})"
_SAMPLE_LENGTH = 600


class TableBuilder:
    """Fills the tables of `SCHEMA`. Instructions may come before it is known which skills they belong to."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._text_lengths = {NO_TEXT: 0}
        self._lengths: dict[Field, list[int]] = {field: [] for field in Field}
        self._numbers: dict[Field, dict[str, list[int]]] = {field: defaultdict(list) for field in SHORT_FIELDS}

    def add_text(self, instructions: str) -> TextId:
        text_id = len(self._text_lengths)
        self._text_lengths[text_id] = _length(instructions)
        insert(self._db, _INSTRUCTIONS, (text_id, *_passages(instructions)))
        return text_id

    def add_skill(self, document: Document, instructions: TextId) -> None:
        """Adds the next skill, with a text that was added before in place of the document's own instructions."""
        number = len(self._lengths[Field.NAME])
        name_words = " ".join(split_words(document.name))
        insert(self._db, "documents", (number, name_words, valid_utf8(document.description), instructions))
        self._lengths[Field.INSTRUCTIONS].append(self._text_lengths[instructions])
        for field, numbers_by_word in self._numbers.items():
            self._lengths[field].append(_length(document[field]))
            for word in _without_stuffing(with_parts(split_words(document[field]))):
                numbers_by_word[word].append(number)

    def finish(self) -> None:
        for field, lengths in self._lengths.items():
            insert(self._db, "lengths", (int(field), json.dumps(lengths)))
        for field, numbers_by_word in self._numbers.items():
            for word, stem in stems(sorted(numbers_by_word)).items():
                numbers = str(numbers_by_word[word])  # That is JSON too, and much quicker to make.
                insert(self._db, "words", (int(field), word, stem, numbers))


def table_in_memory(documents: Iterable[Document]) -> WordTable:
    """Makes a table for one search, of skills that have no index."""
    db = sqlite3.connect(":memory:", check_same_thread=False)
    table = WordTable(db)
    weakref.finalize(table, db.close)
    db.executescript(SCHEMA)
    with db:
        builder = TableBuilder(db)
        for document in documents:
            builder.add_skill(document, builder.add_text(document.instructions))
        builder.finish()
    return table


def insert(db: sqlite3.Connection, table: str, row: Sequence[str | bytes | int | None]) -> None:
    """Adds a row to `table`, whose name a list of columns may follow."""
    db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _length(text: str) -> int:
    return len(text.encode(errors="replace"))


def _passages(instructions: str) -> list[bytes]:
    """Simplifies a skill's instructions, and cuts them at spaces into passages of about the same length."""
    lines = simplified(instructions).split(b"\n")
    text = b" ".join(dict.fromkeys(lines))  # A line that is repeated counts once.
    if _may_be_stuffed(text):
        text = " ".join(_without_stuffing(split_words(text.decode()))).encode()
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

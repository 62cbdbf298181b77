"""Which skills have each word, and how often: SQLite tables, which are part of an index's stored format.

They store plain counts and no scores, so that the statistics of several tables can be added up when a query comes.
"""

from __future__ import annotations

import json
import sqlite3
import weakref
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from canarchy_skills.model.text import valid_utf8
from canarchy_skills.search.words import TOKENIZER, porter_forms, simplified, split_words, stems, with_parts


class SearchField(IntEnum):
    """A part of a skill that is searched."""

    NAME = 0
    TAGS = 1
    DESCRIPTION = 2
    INSTRUCTIONS = 3


class Document(NamedTuple):
    """The text of one skill, in the order of `SearchField`."""

    name: str
    tags: str = ""
    description: str = ""
    instructions: str = ""


Uses = list[int]
"""Where a word is used: a skill's number, once for each use in that skill."""

SHORT_FIELDS = (SearchField.NAME, SearchField.TAGS, SearchField.DESCRIPTION)
PASSAGES = [f"passage{number}" for number in range(15)]

# `words` is for the short fields. Its `numbers` are a JSON array that has a skill's number once for each use.
# Instructions are too long for Python to count, so FTS5 does. They are cut into passages, a column each, and a word
# counts once for each passage that has it. That bounds what a common word costs to store and to read.
# A document's `text_id` is its row in `instructions`, which copies of a skill share.
SCHEMA = f"""
CREATE TABLE documents (number INTEGER PRIMARY KEY, name_words TEXT, description TEXT, text_id INT);
CREATE INDEX by_text_id ON documents (text_id);
CREATE INDEX by_name_words ON documents (name_words);
CREATE TABLE lengths (field INT, by_number TEXT);
CREATE TABLE words (field INT, word TEXT, stem TEXT, numbers TEXT, PRIMARY KEY (field, word));
CREATE INDEX by_stem ON words (field, stem);
CREATE VIRTUAL TABLE instructions USING fts5(
    {", ".join(PASSAGES)}, content='', columnsize=0, detail=column, tokenize="porter {TOKENIZER}"
);
CREATE VIRTUAL TABLE instructions_uses USING fts5vocab(instructions, instance);
CREATE VIRTUAL TABLE instructions_totals USING fts5vocab(instructions, row);
-- FTS5 writes a segment for each batch of rows. With its defaults it would write more, and merge them over and over.
INSERT INTO instructions (instructions, rank) VALUES ('hashsize', 16000000), ('automerge', 16);
"""

TextId = int
"""Stands for one text of instructions, which several skills may share."""

NO_TEXT = 0
_INSTRUCTIONS = f"instructions (rowid, {', '.join(PASSAGES)})"
_SAMPLE_LENGTH = 600


class WordTable:
    """The words of some skills, which are numbered from 0."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        # The words that are slow to count are the common ones, which a server is asked for again and again.
        self.count_stems = lru_cache(maxsize=1024)(self._count_stems)

    def size(self) -> int:
        [(size,)] = self._db.execute("SELECT coalesce(max(number) + 1, 0) FROM documents")
        return int(size)

    def lengths(self, field: SearchField) -> list[int]:
        """Returns the length of each skill's text in a field. It is in bytes, since not every script has spaces."""
        return _joined(self._db.execute("SELECT by_number FROM lengths WHERE field = ?", (field,)))

    def _count_stems(self, field: SearchField, wanted: frozenset[str]) -> Mapping[int, int]:
        """Counts the words of these stems in one field, by the number of each skill that has any."""
        if field is not SearchField.INSTRUCTIONS:
            query = "SELECT numbers FROM words WHERE field = ? AND stem = ?"
            return Counter(_joined(row for stem in wanted for row in self._db.execute(query, (field, stem))))
        query = """
            SELECT number, uses FROM (SELECT doc, count(*) AS uses FROM instructions_uses WHERE term = ? GROUP BY doc)
            CROSS JOIN documents ON text_id = doc
        """
        counts = Counter[int]()
        for term in porter_forms(wanted):
            counts.update(dict(self._db.execute(query, (term,))))
        return counts

    def with_part(self, field: SearchField, part: str, except_stems: Collection[str]) -> Uses:
        """Finds the words that start with `part`, or that end with it in a name, as `mysql` does.

        Instructions have too many words for a part to mean much, so they give none.
        """
        query = "SELECT stem, numbers FROM words WHERE field = ? AND word GLOB ?"
        rows = self._db.execute(query, (field, f"{part}?*")).fetchall()
        if field is SearchField.NAME and len(part) > 2:
            rows += self._db.execute(query, (field, f"?*{part}"))
        return _joined((numbers,) for stem, numbers in rows if stem not in except_stems)

    def instructions_with(self, term: str) -> int:
        """Returns how many texts have one of `porter_forms`: about as many as skills do, and quick to find out."""
        rows = self._db.execute("SELECT doc FROM instructions_totals WHERE term = ?", (term,))
        return sum(skills for (skills,) in rows)

    def word_counts(self, words: Collection[str]) -> Counter[str]:
        """Counts each of these words in all the names, tags and descriptions."""
        query = """
            SELECT word, sum(json_array_length(numbers)) FROM words
            WHERE field IN (?, ?, ?) AND word IN (SELECT value FROM json_each(?)) GROUP BY word
        """
        return Counter(dict(self._db.execute(query, (*SHORT_FIELDS, json.dumps(list(words))))))

    def named(self, words: list[str]) -> list[int]:
        """Returns the skills whose names have exactly these words."""
        rows = self._db.execute("SELECT number FROM documents WHERE name_words = ?", (" ".join(words),))
        return [number for (number,) in rows]

    def name_spelled(self, letters: str) -> list[str]:
        """Returns the words of a name that has exactly these letters, as `mcp-builder` has `mcpbuilder`, or none."""
        query = "SELECT coalesce(min(name_words), '') FROM documents WHERE replace(name_words, ' ', '') = ?"
        [(name,)] = self._db.execute(query, (letters,))
        return str(name).split()

    def name_and_description(self, number: int) -> tuple[str, str]:
        query = "SELECT name_words, description FROM documents WHERE number = ?"
        [(name, description)] = self._db.execute(query, (number,))
        return name, description


def _joined(rows: Iterable[tuple[str]]) -> list[int]:
    """Returns the numbers in rows that each have one JSON array."""
    numbers = []
    for (array,) in rows:
        numbers += json.loads(array)
    return numbers


class TableBuilder:
    """Fills the tables of `SCHEMA`. Instructions may come before it is known which skills they belong to."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._text_lengths = {NO_TEXT: 0}
        self._lengths: dict[SearchField, list[int]] = {field: [] for field in SearchField}
        self._numbers: dict[SearchField, dict[str, list[int]]] = {field: defaultdict(list) for field in SHORT_FIELDS}

    def add_text(self, instructions: str) -> TextId:
        text_id = len(self._text_lengths)
        self._text_lengths[text_id] = _length(instructions)
        insert(self._db, _INSTRUCTIONS, (text_id, *_passages(instructions)))
        return text_id

    def add_skill(self, document: Document, instructions: TextId) -> None:
        """Adds the next skill, with a text that was added before in place of the document's own instructions."""
        number = len(self._lengths[SearchField.NAME])
        name_words = " ".join(split_words(document.name))
        insert(self._db, "documents", (number, name_words, valid_utf8(document.description), instructions))
        self._lengths[SearchField.INSTRUCTIONS].append(self._text_lengths[instructions])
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

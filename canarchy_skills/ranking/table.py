"""Which skills have each word, and how often: SQLite tables, which are part of an index's stored format.

They hold plain counts and no scores, so that the statistics of several tables can be added up when a query comes.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import NamedTuple

from canarchy_skills.ranking.words import TOKENIZER, porter_forms


class Field(IntEnum):
    """A part of a skill that is searched."""

    NAME = 0
    TAGS = 1
    DESCRIPTION = 2
    INSTRUCTIONS = 3


class Document(NamedTuple):
    """The text of one skill, in the order of `Field`."""

    name: str
    tags: str = ""
    description: str = ""
    instructions: str = ""


Uses = list[int]
"""Where a word is used: a skill's number, once for each use in that skill."""

SHORT_FIELDS = (Field.NAME, Field.TAGS, Field.DESCRIPTION)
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


class WordTable:
    """The words of some skills, which are numbered from 0."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def size(self) -> int:
        [(size,)] = self._db.execute("SELECT coalesce(max(number) + 1, 0) FROM documents")
        return int(size)

    def lengths(self, field: Field) -> list[int]:
        """Returns the length of each skill's text in a field. It is in bytes, since not every script has spaces."""
        return _joined(self._db.execute("SELECT by_number FROM lengths WHERE field = ?", (field,)))

    def with_stems(self, field: Field, wanted: Collection[str]) -> Uses:
        """Finds the words of these stems in one field."""
        if field is Field.INSTRUCTIONS:
            # One array is much quicker than a row for each use.
            query = """
                SELECT json_group_array(number) FROM instructions_uses CROSS JOIN documents ON text_id = doc
                WHERE term = ?
            """
            return _joined(row for term in porter_forms(wanted) for row in self._db.execute(query, (term,)))
        query = "SELECT numbers FROM words WHERE field = ? AND stem = ?"
        return _joined(row for stem in wanted for row in self._db.execute(query, (field, stem)))

    def with_part(self, field: Field, part: str, except_stems: Collection[str]) -> Uses:
        """Finds the words that start with `part`, or that end with it in a name, as `mysql` does.

        Instructions have too many words for a part to mean much, so they give none.
        """
        query = "SELECT stem, numbers FROM words WHERE field = ? AND word GLOB ?"
        rows = self._db.execute(query, (field, f"{part}?*")).fetchall()
        if field is Field.NAME and len(part) > 2:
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

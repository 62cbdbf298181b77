"""The search index of one source at one version: an SQLite file that is written once, and never changed."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from canarchy_skills.model.paths import base, slug

_SCHEMA = """
CREATE TABLE rows (key TEXT, alias TEXT, listed INT, name TEXT, subpath TEXT, content TEXT, facts TEXT);
CREATE TABLE summary (json TEXT);
CREATE VIRTUAL TABLE words USING fts5(name, tags, about, content='', tokenize='unicode61 remove_diacritics 2');
CREATE VIRTUAL TABLE vocabulary USING fts5vocab(words, row);
"""
_COLUMNS = "rows.name, subpath, content, listed, facts"
# The exact name; then every word in the name; then in the name and tags; then `c++` as typed.
_SEARCH = """
SELECT key != :key, words.rowid NOT IN (SELECT rowid FROM words WHERE words MATCH :in_name),
       words.rowid NOT IN (SELECT rowid FROM words WHERE words MATCH :in_tags),
       :literal != '' AND NOT instr(lower(facts), :literal), bm25(words, 8, 4, 1), key, rows.rowid
FROM words JOIN rows ON rows.rowid = words.rowid WHERE words MATCH :anywhere
ORDER BY 1, 2, 3, 4, 5, 6 LIMIT :limit
"""
# Scripts that put no spaces between words. Each character counts as a word, and a query as a phrase.
_UNSPACED = "([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f])"

Rank = tuple[Any, ...]


class Row(NamedTuple):
    name: str
    subpath: str
    content: str | None
    """Equal for copies with equal files. None for a broken skill."""
    listed: bool
    """False for a broken skill, and for each copy but the first."""
    facts: Mapping[str, Any]


class Words(NamedTuple):
    """What a row is found by, besides its name."""

    tags: Sequence[str]
    about: str


class Damaged(Exception):
    """The file is missing or is no index, and should be built again."""


class Index:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    @classmethod
    def open(cls, path: Path) -> Index:
        try:
            return cls(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False))
        except sqlite3.Error as error:
            raise Damaged from error

    @classmethod
    def build(cls, rows: Iterable[tuple[Row, Words]], summary: Mapping[str, Any]) -> Index:
        db = sqlite3.connect(":memory:", check_same_thread=False)
        db.executescript(_SCHEMA)
        for number, (row, words) in enumerate(rows, 1):
            facts = json.dumps({**row.facts, "tags": [tag.casefold() for tag in words.tags]})
            values = (
                slug(row.name),
                slug(base(row.subpath)),
                row.listed,
                *map(_utf8, row[:2]),
                row.content,
                facts,
            )
            db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", values)
            if row.listed:
                texts = (row.name, " ".join(words.tags), f"{words.about} {base(row.subpath)}")
                db.execute(
                    "INSERT INTO words (rowid, name, tags, about) VALUES (?, ?, ?, ?)",
                    (number, *map(_spaced, texts)),
                )
        db.execute("INSERT INTO summary VALUES (?)", (json.dumps(summary),))
        db.executescript("CREATE INDEX by_key ON rows (key); CREATE INDEX by_alias ON rows (alias)")
        return cls(db)

    def serialize(self) -> bytes:
        return self._db.serialize()

    def close(self) -> None:
        self._db.close()

    def check(self) -> None:
        if self._query("PRAGMA integrity_check") != [("ok",)]:
            raise Damaged
        self.summary()

    def summary(self) -> Any:
        return _loads(self._query("SELECT max(json) FROM summary")[0][0])

    def rows(self) -> list[Row]:
        return self._rows("1")

    def named(self, name: str) -> list[Row]:
        """The rows with this name or, failing that, in a folder of this name."""
        return self._rows("key = ? AND key != ''", slug(name)) or self._rows("alias = ? AND alias != ''", slug(name))

    def contents(self) -> dict[str, set[str]]:
        """The distinct contents under each name."""
        rows = self._query("SELECT name, group_concat(content) FROM rows WHERE listed GROUP BY name")
        return {name: set(contents.split(",")) for name, contents in rows}

    def names(self) -> list[str]:
        return [key for (key,) in self._query("SELECT DISTINCT key FROM rows WHERE key != ''")]

    def vocabulary(self) -> list[str]:
        return [term for (term,) in self._query("SELECT term FROM vocabulary WHERE length(term) > 2")]

    def search(self, query: str, tags: Sequence[str], limit: int) -> list[tuple[Rank, Row]]:
        """The best rows that have every word as a prefix, and every tag. Lower ranks are better."""
        # Each word is quoted, so nothing in it is FTS syntax. FTS would take a NUL for the end.
        words = [_spaced(word).replace('"', " ").replace("\0", " ") for word in re.split(r"[\s,/_-]+", query)]
        match = " ".join(f'"{word}"*' for word in words if re.search(r"[^\W_]", word))
        if match:
            symbols = re.search(r"\w+[+#]+", query.lower())
            values = {
                "key": slug(query),
                "anywhere": match,
                "in_name": f"name: ({match})",
                "in_tags": f"{{name tags}}: ({match})",
                "literal": symbols[0] if symbols else "",
                "limit": -1 if tags else limit,
            }
            ranks = self._query(_SEARCH, values)
        elif query.strip():
            return []
        else:
            ranks = self._query(
                "SELECT key, rowid FROM rows WHERE listed ORDER BY 1, 2 LIMIT ?", (-1 if tags else limit,)
            )
        found: list[tuple[Rank, Row]] = []
        wanted = {tag.casefold() for tag in tags}
        for *rank, number in ranks:
            found += [(tuple(rank), row) for row in self._rows("rowid = ?", number) if wanted <= {*row.facts["tags"]}]
            if len(found) == limit:
                break
        return found

    def _rows(self, condition: str, *values: object) -> list[Row]:
        found = self._query(f"SELECT {_COLUMNS} FROM rows WHERE {condition} ORDER BY rowid", values)
        return [
            Row(name, subpath, content, bool(listed), _loads(facts)) for name, subpath, content, listed, facts in found
        ]

    def _query(self, sql: str, values: Any = ()) -> list[Any]:
        try:
            with closing(self._db.execute(sql, values)) as cursor:
                return cursor.fetchall()
        except sqlite3.DatabaseError as error:
            raise Damaged from error


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError) as error:
        raise Damaged from error


def _spaced(text: str) -> str:
    return text if text.isascii() else re.sub(_UNSPACED, r" \1 ", _utf8(text))


def _utf8(text: str) -> str:
    """A name that was not UTF-8 belongs to a broken skill, and SQLite would refuse it."""
    return text.encode(errors="replace").decode()

"""The search index of one snapshot: an SQLite file that is written once, and never changed.

SQLite notices little damage, so the file ends with the CRC-32 of the database, in four bytes, lowest first. That is
checked whenever it is opened. A database is a whole number of pages, so the file's length tells where it ends.
"""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from canarchy_skills.disk.files import scratch_folder
from canarchy_skills.model.limits import KIB
from canarchy_skills.model.package import SKILLS, kind_of
from canarchy_skills.model.paths import lookup_names, slug
from canarchy_skills.model.text import valid_utf8
from canarchy_skills.search.rows import Row, Summary, facts_from_json
from canarchy_skills.search.table import (
    NO_TEXT,
    SCHEMA,
    Document,
    TableBuilder,
    TextId,
    WordTable,
    insert,
    table_in_memory,
)

VERSION = 8
"""Raise this whenever the tables, or what the library puts in them, change."""

_WITH_LEGACY_SLUGS = 7  # This version has the same tables. Its names lack their combining marks.
_WITHOUT_WORDS = 3  # This version has the same rows, and no word table that can be used.

_ROW_SCHEMA = f"""
PRAGMA page_size = 16384; -- A row has about 1 kB, and would leave much of a smaller page empty.
PRAGMA user_version = {VERSION};
CREATE TABLE rows (key TEXT, alias TEXT, listed INT, name TEXT, subpath TEXT, content TEXT, facts TEXT);
CREATE INDEX by_key ON rows (key);
CREATE INDEX by_alias ON rows (alias);
CREATE INDEX by_listed ON rows (listed);
CREATE TABLE summary (json TEXT);
PRAGMA cache_size = -8000; -- In KiB. While an index is built, whatever exceeds this is kept in a temporary file.
"""

_SMALLEST_PAGE = 512
_CHUNK = 256 * KIB


class Index:
    """An open index, in a file or in memory."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    @classmethod
    def open(cls, path: Path, version: int | None = None) -> Index | None:
        """Returns None if the file is missing or damaged, or is not of `version` (by default, any that can be read)."""
        if not is_intact(path):
            return None
        try:
            index = cls(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False))
        except sqlite3.OperationalError:  # Another process has just superseded it.
            return None
        if index._version() not in ([version] if version else [VERSION, _WITH_LEGACY_SLUGS, _WITHOUT_WORDS]):
            index.close()
            return None
        return index

    def save(self, path: Path, scratch: Path) -> None:
        """Writes the index to `path` in one step."""
        with scratch_folder(scratch) as folder:
            new = folder / "index"
            try:  # Not `serialize`, which takes twice the index's size in memory.
                with closing(sqlite3.connect(new)) as copy:
                    copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                    self._db.backup(copy)
            except sqlite3.OperationalError as error:
                raise OSError(None, str(error), str(path)) from error
            append_checksum(new)
            path.parent.mkdir(exist_ok=True)
            new.replace(path)

    def close(self) -> None:
        self._db.close()

    def summary(self) -> Summary:
        [(text,)] = self._query("SELECT json FROM summary")
        return Summary.from_json(json.loads(text))

    def rows(self, namespace: str | None = None) -> list[Row]:
        """Returns every row, or those in one namespace."""
        return _within(namespace, self._rows("1"))

    def named(self, name: str, namespace: str | None = None) -> list[Row]:
        """Returns the skills with this name, or else those in a folder of this name, and then its plugins."""
        rows = self._rows("key = ? AND key != ''", slug(name))
        if not _within(SKILLS, rows):
            rows = _within(SKILLS, self._rows("alias = ? AND alias != ''", slug(name))) + rows
        return _within(namespace, rows)

    def contents(self) -> dict[str, set[str]]:
        """Returns the distinct contents under each skill's name. A kind that claims no folder has none."""
        rows = self._query("SELECT name, content, json_extract(facts, '$.format') FROM rows WHERE listed")
        contents: dict[str, set[str]] = {}
        for name, content, format in rows:
            if kind_of(format or "").claims_folder:  # A catalog's entry has no format.
                contents.setdefault(name, set()).add(content)
        return contents

    def names(self) -> list[str]:
        return [key for (key,) in self._query("SELECT DISTINCT key FROM rows WHERE key != ''")]

    def lacks_instructions(self) -> bool:
        """Whether it was made offline, without the instructions of some skill."""
        return bool(self._query("SELECT 1 FROM rows WHERE json_type(facts, '$.size.instruction_bytes') = 'null'"))

    def words(self) -> WordTable:
        """Returns the words of the listed rows, which are numbered as `listed_row` takes them."""
        if self._version() == _WITHOUT_WORDS:
            return table_in_memory(document_of(row) for row in self._rows("listed"))
        return WordTable(self._db)

    def listed_row(self, number: int) -> Row:
        [row] = self._rows("rowid = ?", self._listed_ids[number])
        return row

    def listed(self, tags: Sequence[str]) -> dict[int, str]:
        """Returns the number of each listed row that has all these tags, and its name as names are compared."""
        wanted = {tag.casefold() for tag in tags}
        tags_column = "json_extract(facts, '$.tags')" if wanted else "NULL"
        rows = self._query(f"SELECT key, {tags_column} FROM rows WHERE listed ORDER BY rowid")
        return {number: key for number, (key, own) in enumerate(rows) if not wanted or wanted.issubset(json.loads(own))}

    @cached_property
    def _listed_ids(self) -> list[int]:
        [(ids,)] = self._query("SELECT json_group_array(rowid) FROM rows WHERE listed = 1")  # Quicker than a row each.
        return sorted(json.loads(ids))

    def _version(self) -> int:
        [(version,)] = self._query("PRAGMA user_version")
        return int(version)

    def _rows(self, condition: str, *values: object) -> list[Row]:
        query = f"SELECT name, subpath, content, facts FROM rows WHERE {condition} ORDER BY rowid"
        rows = []
        for name, subpath, content, text in self._query(query, values):
            facts = json.loads(text)
            rows.append(Row(name, subpath, content, facts_from_json(facts), facts.get("tags", ())))
        return rows

    def _query(self, sql: str, values: Any = ()) -> list[Any]:
        return self._db.execute(sql, values).fetchall()


def document_of(row: Row) -> Document:
    """Returns what a listed row is found by, but for its instructions."""
    key, alias = lookup_names(row.name, row.subpath)
    tags = [*row.tags, alias] if alias != key else row.tags  # A folder's name that is not the skill's counts as a tag.
    return Document(row.name, " ".join(tags), row.description)


def _within(namespace: str | None, rows: list[Row]) -> list[Row]:
    return [row for row in rows if namespace in (None, row.kind.namespace)]


class IndexBuilder:
    """Fills `index`, which can be read once the block of `building_index` has ended."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.index = Index(db)
        self.words = TableBuilder(db)
        self._db = db

    def add(self, row: Row, instructions: TextId = NO_TEXT) -> None:
        """Adds a row. `instructions` is what `words.add_text` returned for those of its skill."""
        name = valid_utf8(row.name)
        facts = "{}"
        if row.facts:
            facts = json.dumps({**row.facts.to_json(), "tags": [tag.casefold() for tag in row.tags]})
        key, alias = lookup_names(name, row.subpath)
        insert(self._db, "rows", (key, alias, row.is_listed, name, valid_utf8(row.subpath), row.content, facts))
        if row.is_listed:
            self.words.add_skill(document_of(row), instructions)

    def summarise(self, summary: Summary) -> None:
        insert(self._db, "summary", [json.dumps(summary.to_json())])


@contextmanager
def building_index() -> Iterator[IndexBuilder]:
    """Yields a builder. If the block succeeds, the caller must close its index."""
    db = sqlite3.connect("", check_same_thread=False)
    with ExitStack() as on_failure:
        on_failure.callback(db.close)
        try:
            db.executescript(_ROW_SCHEMA + SCHEMA)
            with db:
                builder = IndexBuilder(db)
                yield builder
                builder.words.finish()
        except sqlite3.OperationalError as error:
            raise OSError(None, str(error), "the temporary folder (TMPDIR)") from error
        on_failure.pop_all()


def append_checksum(path: Path) -> None:
    with open(path, "r+b") as file:
        file.write(_checksum(file, path.stat().st_size))


def is_intact(path: Path) -> bool:
    """Whether a file is there, and matches its checksum."""
    try:
        size = path.stat().st_size
        with open(path, "rb") as file:
            checksum = _checksum(file, size - size % _SMALLEST_PAGE)
            # Up to 0.2.0, the checksums of a large file's parts came before that of the whole.
            return size > _SMALLEST_PAGE and file.read().endswith(checksum)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False


def _checksum(file: BinaryIO, length: int) -> bytes:
    """Reads the first `length` bytes of a file, and returns their checksum."""
    crc = 0
    for start in range(0, length, _CHUNK):
        crc = zlib.crc32(file.read(min(_CHUNK, length - start)), crc)
    return crc.to_bytes(4, "little")

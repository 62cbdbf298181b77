"""The search index of one snapshot: an SQLite file that is written once, and never changed.

SQLite notices little damage, so the file has a checksum, which is checked whenever it is opened.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from canarchy_skills.cache.checksum import append_checksum, is_intact
from canarchy_skills.cache.rows import Row, Summary, facts_from_json
from canarchy_skills.disk.files import scratch_folder
from canarchy_skills.model.kinds import SKILLS
from canarchy_skills.model.paths import lookup_names, slug
from canarchy_skills.model.plugin_path import PLUGIN
from canarchy_skills.ranking.table import Document, WordTable

VERSION = 8
"""Raise this whenever the tables, or what the library puts in them, change."""

_WITH_LEGACY_SLUGS = 7  # This version has the same tables. Its names lack their combining marks.
_WITHOUT_WORDS = 3  # This version has the same rows, and no word table that can be used.


class Index:
    """An open index, in a file or in memory."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    @classmethod
    def open(cls, path: Path, version: int | None = None) -> Index | None:
        """Returns None if the file is missing or damaged, or is not of `version` (by default, any that can be read)."""
        if not is_intact(path):
            return None
        index = cls(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False))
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
        """Every row, or those in one namespace."""
        return _within(namespace, self._rows("1"))

    def named(self, name: str, namespace: str | None = None) -> list[Row]:
        """The skills with this name or, failing that, in a folder of this name. Plugins of this name come last."""
        rows = self._rows("key = ? AND key != ''", slug(name))
        if not _within(SKILLS, rows):
            rows = _within(SKILLS, self._rows("alias = ? AND alias != ''", slug(name))) + rows
        return _within(namespace, rows)

    def contents(self) -> dict[str, set[str]]:
        """The distinct contents under each skill's name."""
        is_skill = "listed AND json_extract(facts, '$.format') IS NOT ?"
        rows = self._query(f"SELECT name, group_concat(content) FROM rows WHERE {is_skill} GROUP BY name", (PLUGIN,))
        return {name: set(contents.split(",")) for name, contents in rows}

    def names(self) -> list[str]:
        return [key for (key,) in self._query("SELECT DISTINCT key FROM rows WHERE key != ''")]

    def lacks_instructions(self) -> bool:
        """Whether it was made offline, without the instructions of some skill."""
        return bool(self._query("SELECT 1 FROM rows WHERE json_type(facts, '$.size.instruction_bytes') = 'null'"))

    def words(self) -> WordTable:
        """The words of the listed rows, which are numbered as `listed_row` takes them."""
        if self._version() == _WITHOUT_WORDS:
            from canarchy_skills.ranking.building import table_in_memory  # It is slow to import.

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

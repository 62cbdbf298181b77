"""Builds a search index, which is then not saved yet."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from canarchy_skills.cache.index import VERSION, Index, document_of
from canarchy_skills.cache.rows import Row, Summary
from canarchy_skills.model.paths import lookup_names
from canarchy_skills.model.text.decoding import valid_utf8
from canarchy_skills.ranking import table
from canarchy_skills.ranking.building import NO_TEXT, TableBuilder, TextId, insert

_SCHEMA = f"""
PRAGMA page_size = 16384; -- A row has about 1 kB, and would leave much of a smaller page empty.
PRAGMA user_version = {VERSION};
CREATE TABLE rows (key TEXT, alias TEXT, listed INT, name TEXT, subpath TEXT, content TEXT, facts TEXT);
CREATE INDEX by_key ON rows (key);
CREATE INDEX by_alias ON rows (alias);
CREATE INDEX by_listed ON rows (listed);
CREATE TABLE summary (json TEXT);
PRAGMA cache_size = -8000; -- In KiB. While an index is built, whatever exceeds this is kept in a temporary file.
"""


class IndexBuilder:
    """Takes the contents of `index`, which can be read once the block of `building_index` has ended."""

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
            db.executescript(_SCHEMA + table.SCHEMA)
            with db:
                builder = IndexBuilder(db)
                yield builder
                builder.words.finish()
        except sqlite3.OperationalError as error:
            raise OSError(None, str(error), "the temporary folder (TMPDIR)") from error
        on_failure.pop_all()

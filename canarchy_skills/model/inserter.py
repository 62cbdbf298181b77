"""Inserts rows into SQLite in a thread, while Python makes the next ones.

Other threads run during a statement, but getting Python's lock back after it can take 5 ms. So one statement takes
many rows, which `executemany` would not do.
"""

from __future__ import annotations

import sqlite3
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain

from canarchy_skills.model.limits import MIB

Values = Sequence[str | bytes | int | None]
Insert = Callable[[str, Values], None]
"""Takes a table's name, with a list of columns if it needs one, and a row for it."""

_BATCH_BYTES = 3 * MIB


@contextmanager
def inserting(db: sqlite3.Connection) -> Iterator[Insert]:
    """Yields a function that inserts a row, and commits after the block. The block must not use `db` otherwise."""
    with ThreadPoolExecutor(1) as thread:  # Unlike a `Task`, it ends its statement before `db` can be closed.
        batch = _Batch()
        under_way = None

        def insert(table: str, values: Values) -> None:
            nonlocal batch, under_way
            batch.add(table, values)
            if batch.size > _BATCH_BYTES:
                if under_way:
                    under_way.result()
                under_way = thread.submit(batch.write, db)
                batch = _Batch()

        yield insert
        if under_way:
            under_way.result()
    batch.write(db)
    db.commit()


class _Batch:
    """Rows that wait to be inserted, by their table."""

    def __init__(self) -> None:
        self.size = 0
        self._rows: dict[str, list[Values]] = defaultdict(list)
        self._sizes: dict[str, int] = defaultdict(int)

    def add(self, table: str, values: Values) -> None:
        size = sum(map(sys.getsizeof, values))
        self._rows[table].append(values)
        self._sizes[table] += size
        self.size += size

    def write(self, db: sqlite3.Connection) -> None:
        # The longest statement goes first, so that it does not wait for the lock behind the short ones.
        for table in sorted(self._sizes, key=self._sizes.__getitem__, reverse=True):
            rows = self._rows[table]
            columns = len(rows[0])
            placeholders = f"({', '.join('?' * columns)})"
            most_rows = db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // columns
            for start in range(0, len(rows), most_rows):
                some = rows[start : start + most_rows]
                statement = f"INSERT INTO {table} VALUES {', '.join([placeholders] * len(some))}"
                db.execute(statement, list(chain.from_iterable(some)))

import sqlite3
from contextlib import closing

import pytest

from canarchy_skills.model.inserter import inserting


@pytest.fixture
def db():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as db:
        db.executescript("CREATE TABLE long (number INT UNIQUE, text TEXT); CREATE TABLE short (number INT)")
        yield db


def test_rows_of_many_batches_arrive_in_order_also_where_a_statement_takes_few_values(db):
    db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)  # As before SQLite 3.32.
    with inserting(db) as insert:
        for number in range(10_000):
            insert("short", [number])
            insert("long (number, text)", [number, "x" * 1000])
    assert not db.in_transaction
    for table in ("long", "short"):
        assert [number for (number,) in db.execute(f"SELECT number FROM {table} ORDER BY rowid")] == list(range(10_000))


@pytest.mark.parametrize("later_rows", [0, 4, 40])
def test_a_failure_in_any_batch_is_raised(db, later_rows):
    with pytest.raises(sqlite3.IntegrityError), inserting(db) as insert:
        for number in [0, 0, *range(1, later_rows)]:
            insert("long", [number, "x" * 1_000_000])

"""The store that back ends keep their downloads in: one SQLite table of bytes by key."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import MIB
from canarchy_skills.model.protocols import Store

T = TypeVar("T")

_BATCH_BYTES = 4 * MIB
# Damage shows itself as almost any error, so it is the others that are listed.
_NOT_DAMAGE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_TOOBIG,
)


class Objects:
    """Writes are gathered into short transactions. Everything in here can be had again, so damage empties it."""

    def __init__(self, path: Path, writable: bool) -> None:
        self._path = path
        # A file that another user made is not ours to replace.
        self._writable = writable and (not path.exists() or os.access(path, os.W_OK))
        mode = "rwc" if self._writable else "ro"
        self._uri = f"{path.as_uri()}?mode={mode}"
        self._db: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._pending: dict[str, bytes] = {}
        self._pending_bytes = 0

    def get(self, key: str) -> bytes | None:
        value = self._pending.get(key)
        if value is not None:
            return value
        row = self._run(lambda db: db.execute("SELECT value FROM objects WHERE key = ?", (key,)).fetchone())
        return row[0] if row and isinstance(row[0], bytes) else None

    def missing(self, keys: Collection[str]) -> set[str]:
        query = "SELECT key FROM objects WHERE key IN (SELECT value FROM json_each(?))"
        absent = {key for key in keys if key not in self._pending}
        if not absent:
            return absent
        stored = self._run(lambda db: db.execute(query, (json.dumps(list(absent)),)).fetchall())
        return absent.difference(key for (key,) in stored)

    def put(self, key: str, value: bytes) -> None:
        with self._lock:
            self._pending[key] = value
            self._pending_bytes += len(value)
            if self._pending_bytes > _BATCH_BYTES:
                self._flush()

    def keep_only(self, keys: Collection[str]) -> None:
        def delete(db: sqlite3.Connection) -> None:
            query = "DELETE FROM objects WHERE key NOT IN (SELECT value FROM json_each(?))"
            with db:
                deleted = db.execute(query, (json.dumps(list(keys)),)).rowcount
            if deleted:
                db.execute("VACUUM")

        self._flush()
        self._run(delete)

    def close(self) -> None:
        with self._lock:
            try:
                self._flush()
            finally:
                self._disconnect()

    def _flush(self) -> None:
        def insert(db: sqlite3.Connection) -> None:
            with db:
                db.executemany("REPLACE INTO objects VALUES (?, ?)", self._pending.items())

        if self._pending and self._writable:
            self._run(insert)
        self._pending = {}
        self._pending_bytes = 0

    def _run(self, work: Callable[[sqlite3.Connection], T], *, repair: bool = True) -> T:
        """Runs `work` on the database. If that proves damaged, runs it once more on an empty one."""
        with self._lock:
            try:
                return work(self._db or self._connect())
            except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the damage.
                self._disconnect()
                primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if not repair or (self._writable and primary_code in _NOT_DAMAGE):
                    hint = "Check that the disk has room, and that you may write there."
                    raise SkillError(Code.IO_FAILED, f"{error}: {self._path}", hint, path=str(self._path)) from error
            if self._writable:
                self._path.unlink(missing_ok=True)
            else:
                self._uri = ":memory:"
            return self._run(work, repair=False)

    def _connect(self) -> sqlite3.Connection:
        if self._writable and not self._path.exists():
            with suppress(OSError):  # SQLite will say why.
                self._path.touch()  # It would leave out the group's right to write, whatever the umask.
        self._db = sqlite3.connect(
            self._uri, timeout=120, uri=True, check_same_thread=False, isolation_level="IMMEDIATE"
        )
        # The default journal, not WAL: it works in a read-only folder and on a network disk.
        self._db.execute("PRAGMA synchronous = OFF")
        self._db.execute("CREATE TABLE IF NOT EXISTS objects (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
        return self._db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None


class RecordingStore:
    """Wraps a store, and records in `keys` what was read or written.

    This is how `prune`, `export` and `import` find the objects that a skill needs, without knowing Git.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.keys: set[str] = set()

    def get(self, key: str) -> bytes | None:
        value = self._store.get(key)
        if value is not None:
            self.keys.add(key)
        return value

    def missing(self, keys: Collection[str]) -> set[str]:
        return self._store.missing(keys)

    def put(self, key: str, value: bytes) -> None:
        self.keys.add(key)
        self._store.put(key, value)

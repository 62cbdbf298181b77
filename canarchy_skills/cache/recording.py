"""Finds which of the store's objects some work needs, by doing it through a store that takes notes.

This is how `prune`, `export` and `import` work without knowing Git.
"""

from __future__ import annotations

from collections.abc import Collection

from canarchy_skills.model.protocols import Store


class RecordingStore:
    """A store that passes everything on to another, and notes in `keys` what was read or written."""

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

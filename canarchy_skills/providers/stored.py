"""Keeps a source that has no commits in the store: each file under its SHA-256, and one listing of them all.

The listing's own SHA-256 is the snapshot id, so an archive that was read once opens offline.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, folders_of, parent
from canarchy_skills.model.protocols import Backend, Entry, Packaging, Resolved, Snapshot, Store
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.source import Source
from canarchy_skills.net.errors import cache_miss_error, fetch_error
from canarchy_skills.net.network import Network

TOO_LARGE = "too large"
"""The id of a file past the limit. It harms only the skill that it is in."""


def put(store: Store, data: bytes) -> str:
    """Stores `data`, and returns its id."""
    id = sha256(data)
    store.put(f"sha256:{id}", data)
    return id


def get(store: Store, id: str) -> bytes | None:
    """The bytes with this id, or None if they are missing or damaged."""
    data = store.get(f"sha256:{id}")
    if data is None or sha256(data) != id:
        return None
    return data


def put_listing(store: Store, name: str, files: Mapping[str, Entry], packaging: Packaging | None = None) -> str:
    """Stores a listing, and returns its snapshot id. No path may be both a file and a folder.

    The listing's bytes are hashed, so their format must never change.
    """
    if conflicts := folders_of(files).intersection(files):
        raise path_conflict_error(min(conflicts))
    rows = {path: [entry.kind, entry.id] for path, entry in files.items()}
    packed = None
    if packaging:
        packed = [packaging.filename, packaging.is_zip, packaging.wrapper, packaging.has_backslashes]
    return put(store, json.dumps({"files": rows, "name": name, "packaging": packed}, sort_keys=True).encode())


def path_conflict_error(path: str) -> SkillError:
    hint = "Ask its author to pack it again."
    return SkillError(Code.UNSAFE, f"The source has two different entries at {path!r}.", hint, path=path)


class ListedBackend(Backend):
    """A source whose every path is known at once. A folder's id is `SNAPSHOT_ID/PATH`."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, Entry]] = {}

    def children(self, folder: Entry) -> Mapping[str, Entry]:
        return self._folders.get(folder.id, {})

    def _root_of(self, snapshot_id: str, files: Mapping[str, Entry]) -> Entry:
        """Makes the folders that contain a snapshot's files, and returns the top one."""
        prefix = f"{snapshot_id}/"
        entries = {**files, **{path: Entry("folder", prefix + path) for path in folders_of(files)}}
        for path, entry in sorted(entries.items()):
            self._folders.setdefault(prefix + parent(path), {})[base(path)] = entry
        return Entry("folder", prefix)


class StoredBackend(ListedBackend):
    """Reads listings, in which a file's id is its SHA-256. A subclass's `resolve` downloads the source to make one."""

    ids_are_hashes = True

    def __init__(self, source: Source, store: Store, network: Network) -> None:
        super().__init__()
        self._source = source
        self._store = store
        self._network = network

    def resolve(self, rev: Revision | None, tail: str | None) -> Resolved:
        raise cache_miss_error(self._source.address)

    def open(self, snapshot_id: str) -> Snapshot:
        listing = json.loads(self._get(snapshot_id))
        files = {path: Entry(kind, id) for path, (kind, id) in listing["files"].items()}
        packaging = Packaging(*listing["packaging"]) if listing["packaging"] else None
        return Snapshot(self._root_of(snapshot_id, files), listing["name"], packaging=packaging)

    def read(self, entry: Entry) -> bytes:
        if entry.id == TOO_LARGE:
            raise self._network.limits.exceeded("file_bytes", f"A file in {self._source.address}")
        return self._get(entry.id)

    def _local_file(self) -> Path | None:
        """Returns the file that the source is, or None if it is a URL."""
        path = self._source.path
        if path and not Path(path).is_file():
            raise SkillError(Code.NOT_FOUND, f"There is no file {path}.", "Check the path.")
        return Path(path) if path else None

    def _get(self, id: str) -> bytes:
        data = get(self._store, id)
        if data is None:
            self.resolve(None, None)  # The cache has lost it, and the source may still have it.
            data = get(self._store, id)
        if data is None:
            hint = f"Run {self._network.cache_command('refresh')}."
            raise fetch_error(self._source.address, "it has changed since it was read", hint)
        return data

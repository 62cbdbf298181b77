"""Keeps a source that has no commits in the store: each file under its SHA-256, and one listing of them all.

The listing's own SHA-256 is the snapshot id, so an archive that was read once opens offline.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, folders_of, parent
from canarchy_skills.model.protocols import Entry, OnArrival, Packaging, Resolved, Snapshot, Store
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.source import Source
from canarchy_skills.net.errors import cache_miss_error, fetch_error
from canarchy_skills.net.network import Network

TOO_LARGE = "too large"
"""The id of a file past the limit. It harms only the skill that it is in."""


class _Listing(NamedTuple):
    """All the files of one snapshot, by path. Its bytes are hashed, so they must never change."""

    name: str
    files: Mapping[str, Entry]
    packaging: Packaging | None

    def to_stored(self) -> bytes:
        files = {path: [entry.kind, entry.id] for path, entry in self.files.items()}
        packaging = None
        if archive := self.packaging:
            packaging = [archive.filename, archive.is_zip, archive.wrapper, archive.has_backslashes]
        return json.dumps({"files": files, "name": self.name, "packaging": packaging}, sort_keys=True).encode()

    @classmethod
    def from_stored(cls, data: bytes) -> _Listing:
        document = json.loads(data)
        files = {path: Entry(kind=kind, id=id) for path, (kind, id) in document["files"].items()}
        packaging = None
        if document["packaging"]:
            filename, is_zip, wrapper, has_backslashes = document["packaging"]
            packaging = Packaging(filename=filename, is_zip=is_zip, wrapper=wrapper, has_backslashes=has_backslashes)
        return cls(document["name"], files, packaging)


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
    """Stores a listing, and returns its snapshot id. No path may be both a file and a folder."""
    for path in files:
        ancestor = path
        while ancestor:
            ancestor = parent(ancestor)
            if ancestor in files:
                raise path_conflict_error(ancestor)
    return put(store, _Listing(name, files, packaging).to_stored())


def path_conflict_error(path: str) -> SkillError:
    hint = "Tools would disagree on which one counts. Its author must pack it again."
    return SkillError(Code.UNSAFE, f"The source holds two different things at {path!r}.", hint, path=path)


class StoredBackend:
    """Reads listings. A subclass's `resolve` downloads the source and makes one.

    A file's id is its SHA-256, and a folder's is `SNAPSHOT_ID/PATH`.
    """

    ids_are_hashes = True

    def __init__(self, source: Source, store: Store, network: Network) -> None:
        self.downloaded = False
        self._source = source
        self._store = store
        self._network = network
        self._folders: dict[str, dict[str, Entry]] = {}

    def resolve(self, rev: Revision | None, tail: str | None) -> Resolved:
        raise cache_miss_error(self._source.address)

    def open(self, snapshot_id: str) -> Snapshot:
        return self._snapshot(snapshot_id)

    def children(self, folder: Entry) -> Mapping[str, Entry]:
        return self._folders.get(folder.id, {})

    def load(self, entries: Collection[Entry], skills: int | None = None, on_arrival: OnArrival | None = None) -> None:
        pass

    def read(self, entry: Entry) -> bytes:
        if entry.id == TOO_LARGE:
            raise self._network.limits.exceeded("file_bytes", f"A file in {self._source.address}")
        return self._get(entry.id)

    def close(self) -> None:
        pass

    def _snapshot(self, snapshot_id: str) -> Snapshot:
        listing = _Listing.from_stored(self._get(snapshot_id))
        self._folders.update(folders_from(listing.files, f"{snapshot_id}/"))
        return Snapshot(Entry("folder", f"{snapshot_id}/"), listing.name, packaging=listing.packaging)

    def _get(self, id: str) -> bytes:
        data = get(self._store, id)
        if data is None:
            self.resolve(None, None)  # The cache has lost it, and the source may still have it.
            data = get(self._store, id)
        if data is None:
            raise fetch_error(self._source.address, "it has changed since it was read", "Run `skills cache refresh`.")
        return data


def folders_from(files: Mapping[str, Entry], prefix: str = "") -> dict[str, dict[str, Entry]]:
    """Returns the children of each folder that holds these files, by the folder's id: `prefix` and its path."""
    entries = {**files, **{path: Entry("folder", prefix + path) for path in folders_of(files)}}
    folders: dict[str, dict[str, Entry]] = {}
    for path, entry in sorted(entries.items()):
        folders.setdefault(prefix + parent(path), {})[base(path)] = entry
    return folders

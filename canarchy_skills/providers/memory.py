"""A back end for files that are at hand, such as those of a patched skill."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from canarchy_skills.model.patch import Files
from canarchy_skills.model.paths import base, folders_of, parent
from canarchy_skills.model.protocols import Entry, OnArrival, Resolved, Snapshot
from canarchy_skills.model.revision import Revision


class MemoryBackend:
    """It has one snapshot, in which an entry's id is its path."""

    ids_are_hashes = False
    downloaded = False

    def __init__(self, files: Files) -> None:
        self._files = files
        self.entries = {path: Entry("executable" if file.executable else "file", path) for path, file in files.items()}
        self._children: dict[str, dict[str, Entry]] = {}
        for entry in [*self.entries.values(), *(Entry("folder", path) for path in folders_of(files))]:
            self._children.setdefault(parent(entry.id), {})[base(entry.id)] = entry

    def resolve(self, rev: Revision | None, tail: str | None) -> Resolved:
        return Resolved("")

    def open(self, snapshot_id: str, /) -> Snapshot:
        return Snapshot(Entry("folder", ""), "")

    def children(self, folder: Entry) -> Mapping[str, Entry]:
        return self._children.get(folder.id, {})

    def load(self, entries: Collection[Entry], skills: int | None = None, on_arrival: OnArrival | None = None) -> None:
        pass

    def read(self, entry: Entry) -> bytes:
        return self._files[entry.id].data

    def close(self) -> None:
        pass

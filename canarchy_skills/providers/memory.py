"""A back end for files that are at hand, such as those of a patched skill."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from canarchy_skills.model.patch import Files
from canarchy_skills.model.paths import base, folders_of, parent
from canarchy_skills.model.protocols import Entry, OnArrival, Resolved, Snapshot
from canarchy_skills.model.revision import Revision


def folders_from(files: Mapping[str, Entry], prefix: str = "") -> dict[str, dict[str, Entry]]:
    """Returns the children of each folder that holds these files, by the folder's id: `prefix` and its path."""
    entries = {**files, **{path: Entry("folder", prefix + path) for path in folders_of(files)}}
    folders: dict[str, dict[str, Entry]] = {}
    for path, entry in sorted(entries.items()):
        folders.setdefault(prefix + parent(path), {})[base(path)] = entry
    return folders


class MemoryBackend:
    """It has one snapshot, in which an entry's id is its path."""

    ids_are_hashes = False
    downloaded = False

    def __init__(self, files: Files) -> None:
        self._files = files
        self.entries = {path: Entry("executable" if file.executable else "file", path) for path, file in files.items()}
        self._children = folders_from(self.entries)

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

"""The back end for a folder on this machine, which is read as it is now, without the files that Git ignores.

The built-in skills are such a folder: `starter/` has today's editions. Their pins are digests, so an edition that is
replaced moves, unchanged, to `earlier_starter/RELEASE/`. That release is its snapshot id. Only a pin leads there.
"""

from __future__ import annotations

import hashlib
import os
import stat
import sys
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from canarchy_skills.disk.files import is_link, read_regular_file
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import is_os_junk
from canarchy_skills.model.protocols import Backend, Entry, EntryKind, Resolved, Snapshot, Store
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.secret_files import SEARCHED_BYTES
from canarchy_skills.model.source import Source
from canarchy_skills.net.network import Network

if TYPE_CHECKING:
    from canarchy_skills.providers.ignores import Ignores
_PACKAGE = Path(__file__).parents[1]
EARLIER_EDITIONS = {
    "sha256:9c7cec328513b43166ecbad9919f5d56357e1da214361f64db972297f4242000": "0.1.0",
    "sha256:1cd4d4872e526100f3b00352112e05f3de8b5415d8d3fdac1541ecf59c536815": "0.2.0",
    "sha256:0ecf4d8a7e529e06e1a2c00c759c686e3a42350e1939c4fa7b181a38cb2536cd": "0.2.0",
}
"""The snapshot id of each replaced edition, by its pin's revision."""


class FolderBackend(Backend):
    """Reads files in place, and stores nothing. An entry's id is its path on disk."""

    def __init__(self, source: Source, store: Store, network: Network) -> None:
        self._root = Path(os.path.realpath(source.path or _PACKAGE / "starter"))
        self._is_starter = not source.path
        self._limits = network.limits
        self._listings: dict[str, Mapping[str, Entry]] = {}
        if not self._root.is_dir():
            raise SkillError(Code.NOT_FOUND, f"There is no folder {source.path}.", "Check the path.")

    def resolve(self, rev: Revision | None, tail: str | None) -> Resolved:
        """The snapshot id changes whenever a file does, so an index of the folder is never stale."""
        hasher = hashlib.sha256()
        pending = [Entry("folder", str(self._root))]
        count = 0
        while pending:
            children = self.children(pending.pop())
            for _, entry in sorted(children.items()):
                count += 1
                self._limits.check("source_entries", count, str(self._root))
                if entry.kind == "folder":
                    pending.append(entry)
                else:
                    hasher.update(_fingerprint(entry))
        return Resolved(hasher.hexdigest())

    def open(self, snapshot_id: str) -> Snapshot:
        root = self._root
        if self._is_starter and snapshot_id in EARLIER_EDITIONS.values():
            root = (_PACKAGE / "earlier_starter" / snapshot_id).resolve()
        return Snapshot(Entry("folder", str(root)), self._root.name)

    def children(self, folder: Entry) -> Mapping[str, Entry]:
        if folder.id not in self._listings:
            with os.scandir(folder.id) as items:
                entries = {item.name: Entry(kind, item.path) for item in items if (kind := _kind(item))}
            self._listings[folder.id] = {name: entry for name, entry in entries.items() if self._includes(name, entry)}
        return self._listings[folder.id]

    def read(self, entry: Entry) -> bytes:
        if entry.kind == "link":
            return os.fsencode(os.readlink(entry.id).replace(os.sep, "/"))
        self._limits.check("file_bytes", os.lstat(entry.id).st_size, entry.id)
        with open(entry.id, "rb") as file:
            return file.read()

    def is_private(self, file: Entry, path: str) -> bool:
        names = {path, os.path.relpath(file.id, self._root).replace(os.sep, "/")}  # They differ after a link.
        read_start = partial(read_regular_file, Path(file.id), SEARCHED_BYTES)
        return not self._is_starter and self._ignores.is_private(file.id, names, read_start, partial(self.read, file))

    def _includes(self, name: str, entry: Entry) -> bool:
        """Whether an entry is part of the source."""
        if name == ".git" or is_os_junk(entry.id.replace(os.sep, "/")):
            return False
        # The starter skills are installed in a virtual environment, which Git usually ignores.
        return self._is_starter or not self._ignores.excludes(entry.id, entry.kind == "folder")

    @cached_property
    def _ignores(self) -> Ignores:
        # dulwich is slow to import, and the starter skills need none of it.
        from canarchy_skills.providers.ignores import Ignores

        return Ignores(self._root, self._limits)


def _fingerprint(entry: Entry) -> bytes:
    """Bytes that change when the file does."""
    status = os.lstat(entry.id)
    return f"{entry.kind} {entry.id!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n".encode()


def _kind(item: os.DirEntry[str]) -> EntryKind | None:
    """What an item is, or None for a pipe, a socket or a device."""
    if item.is_symlink():
        return "link"
    if item.is_dir():
        return "link" if is_link(item.path) else "folder"
    if item.is_file():
        is_executable = sys.platform != "win32" and item.stat().st_mode & stat.S_IXUSR != 0
        return "executable" if is_executable else "file"
    return None

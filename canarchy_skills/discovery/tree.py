"""A snapshot by path: links are followed inside the source, and never out of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from canarchy_skills.model.errors import LimitExceeded
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import TEST_FOLDERS, check_path, follow, join, parent, unsafe_path_error, within
from canarchy_skills.model.protocols import Backend, Entry, Snapshot
from canarchy_skills.model.secret_files import WHY_LEFT_OUT

_MOST_HOPS = 40  # As on Linux.
_LONGEST_TARGET = 4096


class Node(NamedTuple):
    """What a path leads to."""

    path: str
    """Its real path, with no link in it."""
    entry: Entry


class FileSet(NamedTuple):
    """The files that make up a skill."""

    files: dict[str, Entry]
    """By path inside the skill."""
    left_out: dict[str, str]
    """A warning for each link or submodule that is no part of it, by path inside the skill."""
    links: list[Entry]
    """The links that were followed. With none, the selection depends on nothing outside the skill's own folders."""


class _Pending(NamedTuple):
    """A file, folder or link that has yet to be added to a selection."""

    inside: str
    """Where it goes in the skill."""
    path: str
    """Where it is in the source."""
    link_folders: tuple[str, ...] = ()
    """The folders whose links led to it."""


class Tree:
    """Reads one snapshot by path. Folders are listed when they are first needed."""

    def __init__(self, address: str, backend: Backend, snapshot: Snapshot, limits: Limits) -> None:
        self.address = address
        self.backend = backend
        self.snapshot = snapshot
        self.limits = limits
        self._listings: dict[str, Mapping[str, Entry]] = {}
        self._folders = {"": snapshot.root}
        self._targets: dict[str, str] = {}
        self._entries_selected = 0

    def find(self, path: str) -> Node | None:
        """Returns what `path` leads to, or None if that is nothing, or is outside the source."""
        node, rest = self._descend(path)
        return None if rest else node

    def file(self, path: str) -> Entry | None:
        """Returns the file that `path` leads to, or None if it leads to anything else."""
        node = self.find(path)
        return node.entry if node and node.entry.is_file else None

    def submodule_on(self, path: str) -> tuple[Node, str] | None:
        """Returns the submodule that `path` leads to or into, and the rest of the path inside it."""
        node, rest = self._descend(path)
        inside = follow("", "/".join(rest).lstrip("/"))
        if not node or node.entry.kind != "submodule" or inside is None:
            return None
        return node, inside

    def _descend(self, path: str) -> tuple[Node | None, list[str]]:
        """Follows `path` as far as there are folders. Returns where it ends, and the names that are left."""
        if path in self._folders:
            return Node(path, self._folders[path]), []
        real = parent(path) if parent(path) in self._folders else ""
        entry = self._folders[real]
        hops = 0
        names = path[len(real) :].split("/")[::-1]  # A stack: the next name is last.
        while names and entry.kind == "folder":
            name = names.pop()
            if name == ".." and not real:
                return None, []
            if name in ("", "."):
                continue
            if name == "..":
                real = parent(real)
                entry = self._folders[real]
                continue
            child = self._listing(entry).get(name)
            if not child:
                return None, []
            if child.kind == "link":
                hops += 1
                if hops > _MOST_HOPS or not self.target(child):
                    return None, []
                names += reversed(self.target(child).split("/"))
                continue
            real = join(real, name)
            entry = child
            if child.kind == "folder":
                self._folders[real] = child
        return Node(real, entry), names[::-1]

    def children(self, folder: str) -> Mapping[str, Entry]:
        """Returns a folder's entries by name, or nothing if there is no such folder."""
        if folder in self._folders:
            return self._listing(self._folders[folder])
        node = self.find(folder)
        return self._listing(node.entry) if node and node.entry.kind == "folder" else {}

    def read(self, file: Entry, name: str) -> bytes:
        """Returns a file's bytes. `name` is for the error if it is too large: a back end knows only its id."""
        try:
            return self.backend.read(file)
        except LimitExceeded as error:
            if error.limit == "file_bytes":
                raise self.limits.exceeded("file_bytes", name) from None
            raise

    def walk(self, top: str) -> Iterator[tuple[str, Mapping[str, Entry]]]:
        """Yields each folder from `top` down, with its entries. Links are not followed."""
        node = self.find(top)
        if not node or node.entry.kind != "folder":
            return
        waiting = [(node.path, node.entry, 0)]
        entry_count = 0
        while waiting:
            path, entry, depth = waiting.pop()
            children = self._listing(entry)
            entry_count += len(children)
            self.limits.check("source_entries", entry_count, self.address)
            yield path, children
            # Room for a skill at the deepest allowed path, with its own deepest allowed path inside.
            if depth < 2 * self.limits.path_depth and len(path) < self.limits.path_bytes:
                for name, child in children.items():
                    if child.kind == "folder":
                        waiting.append((join(path, name), child, depth + 1))

    def select(self, layout: Mapping[str, str], name: str) -> FileSet:
        """Returns a skill's files. What a pin means depends on these rules, so they never change."""
        selection = FileSet({}, {}, [])
        visited = 0
        waiting = [_Pending(inside, path) for inside, path in layout.items()]
        # Each round ends at the links that it meets. Their targets come in one request, and start the next round.
        while waiting:
            batch = waiting
            waiting = []
            links = []
            for inside, path, link_folders in batch:
                node = self.find(path)
                if not node or any(within(folder, node.path) is not None for folder in link_folders):
                    why = "into a folder that holds it" if node else "out of the source, or nowhere"
                    selection.left_out[inside] = f"{inside} in {name} is left out: it is a link that leads {why}."
                    continue
                stack = [(inside, node.path, node.entry)]
                while stack:
                    inside, path, entry = stack.pop()
                    if entry.is_file:
                        check_path(inside, self.limits)
                        if not link_folders or inside not in selection.files:
                            selection.files[inside] = entry
                    elif entry.kind == "link":
                        waiting.append(_Pending(inside, path, (*link_folders, parent(path))))
                        links.append(entry)
                    elif entry.kind == "submodule":
                        selection.left_out[inside] = f"{inside} in {name} is left out: it is a submodule."
                    else:
                        children = self._safe_listing(inside, entry)
                        for child_name, child in children.items():
                            stack.append((join(inside, child_name), join(path, child_name), child))
                        visited += len(children)
                        self._check_limits(len(children), visited, len(selection.files), name)
            self._check_limits(0, visited, len(selection.files), name)
            selection.links.extend(links)
            if unread := [link for link in links if link.id not in self._targets]:
                self.backend.load(unread, 1)
        return selection

    def without_private(self, selection: FileSet, name: str) -> FileSet:
        """Returns a skill's files, less the user's own secret files. Only a local folder has any."""
        private = {
            path: f"{path} in {name} is left out: {WHY_LEFT_OUT}"
            for path, file in selection.files.items()
            if self.backend.is_private(file, path)
        }
        files = {path: file for path, file in selection.files.items() if path not in private}
        return selection._replace(files=files, left_out=selection.left_out | private)

    def _check_limits(self, added: int, visited: int, files: int, name: str) -> None:
        # Folders and links cost time too, and a bomb can be made of nothing else, or spread over many skills.
        self._entries_selected += added
        self.limits.check("skill_files", max(files, visited // 4), name)
        self.limits.check("source_entries", self._entries_selected, self.address)

    def _safe_listing(self, inside: str, folder: Entry) -> Mapping[str, Entry]:
        if inside:
            check_path(inside, self.limits)
        children = self._listing(folder)
        for name in children:
            if "/" in name or not name:
                raise unsafe_path_error(f"{inside}/{name}")
        return children

    def _listing(self, folder: Entry) -> Mapping[str, Entry]:
        if folder.id not in self._listings:
            self._listings[folder.id] = self.backend.children(folder)
        return self._listings[folder.id]

    def target(self, link: Entry) -> str:
        """Returns where a link points, or an empty string if that cannot be inside the source."""
        if link.id not in self._targets:
            target = self.backend.read(link)[: _LONGEST_TARGET + 1].decode(errors="surrogateescape")
            self._targets[link.id] = "" if target.startswith("/") or len(target) > _LONGEST_TARGET else target
        return self._targets[link.id]


def is_under_test_folder(path: str, top: str) -> bool:
    """Whether a folder between `top` and `path` has a test folder's name, or is `node_modules`."""
    above = (within(path, top) or "").lower().split("/")[:-1]
    return "node_modules" in above or not TEST_FOLDERS.isdisjoint(above)

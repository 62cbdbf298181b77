"""What Git knows of the files in one work tree: which are tracked, and which rules apply throughout."""

from __future__ import annotations

import os
import sys
import unicodedata
from bisect import bisect_left, insort
from functools import cached_property
from pathlib import Path

from canarchy_skills.gitconfig.locations import expand_path, user_folder
from canarchy_skills.gitconfig.reader import read_config
from canarchy_skills.gitconfig.work_tree import WorkTree
from canarchy_skills.model.limits import Limits
from canarchy_skills.net.errors import damaged_repository_error
from canarchy_skills.providers.folder.index import IndexEntry, read_index
from canarchy_skills.providers.git.objects import BLOB, TREE, Object


class Checkout:
    """A work tree's config and index. Its methods take absolute paths under the work tree's root."""

    def __init__(self, work_tree: WorkTree, limits: Limits) -> None:
        self._work_tree = work_tree
        self._limits = limits
        self._config = read_config(work_tree)
        self._root_length = len(os.path.join(work_tree.root, ""))
        self._composes_names = sys.platform == "darwin" and self._config.flag("core.precomposeunicode")
        self.ignores_case = self._config.flag("core.ignorecase")

    def exclude_files(self) -> list[Path]:
        """The files whose rules apply throughout the work tree, the strongest first."""
        configured = self._config.text("core.excludesfile")
        personal = user_folder() / "ignore"
        if configured is not None:
            personal = self._work_tree.root / expand_path(configured)
        return [self._work_tree.common_dir / "info/exclude", personal]

    def git_path(self, path: str) -> bytes:
        """A path as Git writes it: from the root, with `/` between its names."""
        relative = path[self._root_length :].replace(os.sep, "/")
        if self._composes_names:
            relative = unicodedata.normalize("NFC", relative)
        return os.fsencode(relative)

    def tracks(self, path: str) -> bool:
        """Whether the index has this file, link or submodule."""
        return self._entry(path) is not None

    def tracks_inside(self, folder: str) -> bool:
        """Whether the index has anything under this folder."""
        prefix = self._fold(self.git_path(folder)) + b"/"
        self._expand_folders_above(prefix[:-1])
        position = bisect_left(self._sorted_paths, prefix)
        return position < len(self._sorted_paths) and self._sorted_paths[position].startswith(prefix)

    def skipped_content(self, path: str) -> bytes:
        """The content of a file that a sparse checkout leaves off the disk. It is empty for any other path."""
        entry = self._entry(path)
        if entry is None or not entry.is_skipped:
            return b""
        blob = self._object(entry)
        return blob.data if blob and blob.type == BLOB else b""

    def _entry(self, path: str) -> IndexEntry | None:
        key = self._fold(self.git_path(path))
        self._expand_folders_above(key)
        return self._entries.get(key)

    def _expand_folders_above(self, key: bytes) -> None:
        """Replaces each folder that a sparse index has as one entry, on the way to `key`, with its entries."""
        prefix = b""
        for name in key.split(b"/")[:-1]:
            prefix += name + b"/"
            folder = self._entries.pop(prefix, None)
            if folder is None:
                continue
            for entry in self._children(folder):
                insort(self._sorted_paths, self._fold(entry.path))
                self._entries[self._fold(entry.path)] = entry

    def _children(self, folder: IndexEntry) -> list[IndexEntry]:
        tree = self._object(folder)
        if tree is None or tree.type != TREE:
            return []
        try:
            listing = tree.entries(2 * len(folder.object_id))
        except ValueError:
            raise damaged_repository_error(str(self._work_tree.root), "one of its trees is damaged") from None
        children = []
        for name, child in listing.items():
            ending = b"/" if child.kind == "folder" else b""
            path = folder.path + name.encode(errors="surrogateescape") + ending
            children.append(IndexEntry(path, bytes.fromhex(child.id), is_skipped=True))
        return children

    def _object(self, entry: IndexEntry) -> Object | None:
        # Few checkouts need this, and dulwich's object store is slow to import.
        from canarchy_skills.providers.folder.sparse import read_object

        return read_object(self._work_tree, self._hash_name, entry.object_id.hex(), self._limits)

    def _fold(self, path: bytes) -> bytes:
        """A path as the index is searched for it."""
        return path.lower() if self.ignores_case else path

    @cached_property
    def _hash_name(self) -> str:
        return "sha256" if self._config.text("extensions.objectformat") == "sha256" else "sha1"

    @cached_property
    def _entries(self) -> dict[bytes, IndexEntry]:
        entries = read_index(self._work_tree, self._hash_name, self._limits)
        return {self._fold(entry.path): entry for entry in entries}

    @cached_property
    def _sorted_paths(self) -> list[bytes]:
        return sorted(self._entries)

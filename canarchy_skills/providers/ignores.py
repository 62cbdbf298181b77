"""Which files of a local folder Git ignores, so that a `.env` never becomes part of a skill.

What is left is what `git ls-files --cached --others --exclude-standard` lists. Where Git stops at a submodule or a
nested repository, we go on with that repository's own index and rules.
"""

from __future__ import annotations

import os
import sys
import unicodedata
from bisect import bisect_left, insort
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.gitconfig.globs import Glob, compile_glob
from canarchy_skills.gitconfig.reader import read_config, user_folder
from canarchy_skills.gitconfig.settings import expand_path
from canarchy_skills.gitconfig.work_tree import WorkTree, find_work_tree, work_tree_at
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.secret_files import is_secret_file
from canarchy_skills.net.errors import damaged_repository_error
from canarchy_skills.providers.git.index import IndexEntry, read_index
from canarchy_skills.providers.git.objects import BLOB, TREE, Object

_Reader = Callable[[], bytes]


class IgnoreRule(NamedTuple):
    """One line of an ignore file."""

    base_length: int
    """How much of a path to cut off, to leave the part below the folder that the rule counts from."""
    glob: Glob
    only_folders: bool
    excludes: bool
    """False for a rule that starts with `!`."""
    takes_any_name: bool
    """Whether its last name is all stars, as in `*` and `build/**`."""

    def matches(self, path: bytes, is_folder: bool) -> bool:
        if self.only_folders and not is_folder:
            return False
        return self.glob(path[self.base_length :])

    def empties(self, folder: bytes) -> bool:
        """Whether it excludes what is in `folder`, whatever that is called."""
        # No rule can spell a NUL, so only a wildcard matches this name.
        return self.excludes and self.takes_any_name and self.matches(folder + b"/\0", is_folder=True)


def parse_rules(text: bytes, folder: bytes, ignore_case: bool) -> list[IgnoreRule]:
    """The rules in `text`, the strongest first. They count from `folder`, which is empty for the root."""
    base_length = len(folder) + 1 if folder else 0
    rules = []
    for written in reversed(text.removeprefix(BOM_UTF8).split(b"\n")):
        # Only one CR belongs to the line's end: macOS's rule for `Icon\r` is written with two.
        line = _trim(written.removesuffix(b"\r").partition(b"\0")[0])
        pattern = line.removeprefix(b"!").removesuffix(b"/")
        if not pattern or line.startswith(b"#"):
            continue
        anchored = pattern.removeprefix(b"/") if b"/" in pattern else b"**/" + pattern
        rule = IgnoreRule(
            base_length,
            compile_glob(anchored, ignore_case),
            only_folders=line.endswith(b"/"),
            excludes=not line.startswith(b"!"),
            takes_any_name=not pattern.rpartition(b"/")[2].strip(b"*"),
        )
        rules.append(rule)
    return rules


def is_excluded(rules: Sequence[IgnoreRule], path: bytes, is_folder: bool) -> bool:
    """Whether the first rule that matches `path` excludes it."""
    for rule in rules:
        if rule.matches(path, is_folder):
            return rule.excludes
    return False


def _trim(line: bytes) -> bytes:
    """Drops the spaces at the end of a line, except one that a backslash escapes."""
    trimmed = line.rstrip(b" ")
    backslashes = len(trimmed) - len(trimmed.rstrip(b"\\"))
    return line[: len(trimmed) + backslashes % 2]


class _Checkout:
    """A work tree's config and index. Its methods take absolute paths under the work tree's root."""

    def __init__(self, work_tree: WorkTree, limits: Limits) -> None:
        self._work_tree = work_tree
        self._limits = limits
        self._config = read_config(work_tree)
        self._root_length = len(os.path.join(work_tree.root, ""))
        self._composes_names = sys.platform == "darwin" and self._config.flag("core.precomposeunicode")
        self._hash_name = "sha256" if self._config.text("extensions.objectformat") == "sha256" else "sha1"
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

    def has_staged(self, path: str, data: bytes) -> bool:
        """Whether the index has this file with these bytes."""
        entry = self._entry(path)
        return entry is not None and entry.object_id.hex() == Object(BLOB, data).id(2 * len(entry.object_id))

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
        # Only a sparse checkout needs this, and dulwich's object store is slow to import.
        from canarchy_skills.providers.git.local import read_object

        return read_object(self._work_tree, self._hash_name, entry.object_id.hex(), self._limits)

    def _fold(self, path: bytes) -> bytes:
        """A path as the index is searched for it."""
        return path.lower() if self.ignores_case else path

    @cached_property
    def _entries(self) -> dict[bytes, IndexEntry]:
        entries = read_index(self._work_tree, self._hash_name, self._limits)
        return {self._fold(entry.path): entry for entry in entries}

    @cached_property
    def _sorted_paths(self) -> list[bytes]:
        return sorted(self._entries)


class _IgnoreScope(NamedTuple):
    """What decides about the entries of one folder."""

    checkout: _Checkout | None
    rules: Sequence[IgnoreRule]
    """The strongest first."""
    is_ignored: bool = False
    """Whether a rule excludes this folder or one above it, so that only tracked files count."""

    def tracks_inside(self, folder: str) -> bool:
        return self.checkout is not None and self.checkout.tracks_inside(folder)


class Ignores:
    """Says what Git ignores under `folder`, which is a real path.

    `is_folder_ignored` says that Git lists nothing there because a rule excludes the folder itself. Whoever names
    such a folder means to read it, so its files are then judged one by one.

    Outside a repository, rules count from `root`, a folder above it, or else from the folder itself.
    Without `inner_rules`, only the rules from outside the folder apply.
    """

    def __init__(self, folder: Path, limits: Limits, *, root: Path | None = None, inner_rules: bool = True) -> None:
        self._folder = str(folder)
        self._root = root or folder
        self._has_inner_rules = inner_rules
        self._limits = limits
        scope = self._named_scope(folder)
        checkout = scope.checkout
        self.is_folder_ignored = scope.is_ignored and not scope.tracks_inside(self._folder)
        if self.is_folder_ignored:
            # A rule such as `*` or `build/**` would leave nothing to read. Every other rule still applies.
            rule_path = self._rule_path(checkout, self._folder)
            scope = _IgnoreScope(checkout, [rule for rule in scope.rules if not rule.empties(rule_path)])
        self._scopes = {self._folder: self._with_gitignore(scope, self._folder)}

    def excludes(self, path: str, is_folder: bool) -> bool:
        """Whether Git leaves out this file, or all of this folder."""
        scope = self._scope(os.path.dirname(path))
        if scope.checkout and scope.checkout.tracks(path):
            return False
        if is_folder and scope.tracks_inside(path):
            return False
        return self._is_ignored(scope, path, is_folder)

    def tracks(self, path: str) -> bool:
        checkout = self._scope(os.path.dirname(path)).checkout
        return checkout is not None and checkout.tracks(path)

    def is_private(self, path: str, names: Iterable[str], read_start: _Reader, read: _Reader) -> bool:
        """Whether a file is secret under one of its names, and Git does not track it with these very bytes."""
        return any(is_secret_file(name, read_start) for name in names) and not self.has_staged(path, read)

    def has_staged(self, path: str, read: _Reader) -> bool:
        checkout = self._scope(os.path.dirname(path)).checkout
        return checkout is not None and checkout.has_staged(path, read())

    def _named_scope(self, folder: Path) -> _IgnoreScope:
        """What `folder` inherits from its repository and the folders above it."""
        work_tree = find_work_tree(folder)
        scope = self._root_scope(work_tree) if work_tree else _IgnoreScope(None, [])
        root = work_tree.root if work_tree else self._root
        above = str(root)
        for name in folder.relative_to(root).parts:
            scope = self._with_gitignore(scope, above)
            above = os.path.join(above, name)
            scope = scope._replace(is_ignored=self._is_ignored(scope, above, is_folder=True))
        return scope

    def _scope(self, folder: str) -> _IgnoreScope:
        """The scope of a folder at or under the named one."""
        if folder not in self._scopes:
            outer = self._scope(os.path.dirname(folder))
            nested = work_tree_at(Path(folder))
            # A folder whose files the outer repository tracks stays its own, whatever `.git` is in it.
            if nested and nested.is_intact() and not outer.tracks_inside(folder):
                scope = self._root_scope(nested)
            else:
                scope = outer._replace(is_ignored=self._is_ignored(outer, folder, is_folder=True))
            self._scopes[folder] = self._with_gitignore(scope, folder)
        return self._scopes[folder]

    def _root_scope(self, work_tree: WorkTree) -> _IgnoreScope:
        """The scope that a work tree starts with, before any `.gitignore`."""
        checkout = _Checkout(work_tree, self._limits)
        rules = []
        for file in checkout.exclude_files():
            rules += parse_rules(self._read(file), b"", checkout.ignores_case)
        return _IgnoreScope(checkout, rules)

    def _with_gitignore(self, scope: _IgnoreScope, folder: str) -> _IgnoreScope:
        """`scope`, with the rules of the `.gitignore` in `folder` before its own."""
        if not self._has_inner_rules and Path(folder).is_relative_to(self._folder):
            return scope
        checkout = scope.checkout
        file = Path(folder, ".gitignore")
        text = b"" if file.is_symlink() else self._read(file)  # Git follows no link here either.
        if checkout and not os.path.lexists(file):
            text = checkout.skipped_content(str(file))
        ignores_case = checkout is not None and checkout.ignores_case
        rules = parse_rules(text, self._rule_path(checkout, folder), ignores_case)
        return scope._replace(rules=[*rules, *scope.rules]) if rules else scope

    def _is_ignored(self, scope: _IgnoreScope, path: str, is_folder: bool) -> bool:
        return scope.is_ignored or is_excluded(scope.rules, self._rule_path(scope.checkout, path), is_folder)

    def _rule_path(self, checkout: _Checkout | None, path: str) -> bytes:
        """A path as rules see it. Outside a repository, it counts from the root that was given."""
        if checkout:
            return checkout.git_path(path)
        return os.fsencode(path.removeprefix(str(self._root)).replace(os.sep, "/").lstrip("/"))

    def _read(self, file: Path) -> bytes:
        text = read_regular_file(file, self._limits.entry_bytes + 1)
        self._limits.check("entry_bytes", len(text), str(file))
        return text

"""Which files of a local folder Git ignores, so that a `.env` never becomes part of a skill.

What is left is what `git ls-files --cached --others --exclude-standard` lists. Where Git stops at a submodule or a
nested repository, we go on with that repository's own index and rules.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.gitconfig.work_tree import WorkTree, find_work_tree, read_regular_file, work_tree_at
from canarchy_skills.model.limits import Limits
from canarchy_skills.providers.folder.checkout import Checkout
from canarchy_skills.providers.folder.rules import Rule, is_excluded, parse_rules


class _Scope(NamedTuple):
    """What decides about the entries of one folder."""

    checkout: Checkout | None
    rules: Sequence[Rule]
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
            scope = _Scope(checkout, [rule for rule in scope.rules if not rule.empties(rule_path)])
        self._scopes = {self._folder: self._with_gitignore(scope, self._folder)}

    def excludes(self, path: str, is_folder: bool) -> bool:
        """Whether Git leaves out this file, or all of this folder."""
        scope = self._scope(os.path.dirname(path))
        if scope.checkout and scope.checkout.tracks(path):
            return False
        if is_folder and scope.tracks_inside(path):
            return False
        return self._is_ignored(scope, path, is_folder)

    def _named_scope(self, folder: Path) -> _Scope:
        """What `folder` inherits from its repository and the folders above it."""
        work_tree = find_work_tree(folder)
        scope = self._root_scope(work_tree) if work_tree else _Scope(None, [])
        root = work_tree.root if work_tree else self._root
        above = str(root)
        for name in folder.relative_to(root).parts:
            scope = self._with_gitignore(scope, above)
            above = os.path.join(above, name)
            scope = scope._replace(is_ignored=self._is_ignored(scope, above, is_folder=True))
        return scope

    def _scope(self, folder: str) -> _Scope:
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

    def _root_scope(self, work_tree: WorkTree) -> _Scope:
        """The scope that a work tree starts with, before any `.gitignore`."""
        checkout = Checkout(work_tree, self._limits)
        rules = []
        for file in checkout.exclude_files():
            rules += parse_rules(self._read(file), b"", checkout.ignores_case)
        return _Scope(checkout, rules)

    def _with_gitignore(self, scope: _Scope, folder: str) -> _Scope:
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
        if not rules:
            return scope
        return scope._replace(rules=[*rules, *scope.rules])

    def _is_ignored(self, scope: _Scope, path: str, is_folder: bool) -> bool:
        return scope.is_ignored or is_excluded(scope.rules, self._rule_path(scope.checkout, path), is_folder)

    def _rule_path(self, checkout: Checkout | None, path: str) -> bytes:
        """A path as rules see it. Outside a repository, it counts from the root that was given."""
        if checkout:
            return checkout.git_path(path)
        return os.fsencode(path.removeprefix(str(self._root)).replace(os.sep, "/").lstrip("/"))

    def _read(self, file: Path) -> bytes:
        text = read_regular_file(file, self._limits.entry_bytes + 1)
        self._limits.check("entry_bytes", len(text), str(file))
        return text

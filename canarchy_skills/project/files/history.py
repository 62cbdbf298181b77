"""Reads what the project's Git history says of an installed folder: its files, and the pins that it may be from."""

from __future__ import annotations

import os
import stat
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from canarchy_skills.gitconfig.work_tree import find_work_tree
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import SkillError
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.workspace import Workspace

if TYPE_CHECKING:
    from dulwich.objects import Commit, ObjectID, Tree
    from dulwich.repo import Repo

_MOST_COMMITS = 200


class EarlierEntry(NamedTuple):
    """An entry that was locked at a commit which has `folder` just as HEAD does."""

    folder: Path
    entry: LockEntry
    is_committed: bool
    """False if neither commit has the folder."""


def earlier_entries(workspace: Workspace, folders: Collection[Path]) -> list[EarlierEntry]:
    """Returns the entries for these folders, the latest first. A project that is not in Git has none."""
    entries: list[EarlierEntry] = []
    # dulwich has many errors for a repository that it cannot read. With no history, a folder stays the user's.
    with suppress(Exception), _open_history(workspace) as history:
        for entry in history.entries_while_unchanged(folders):
            entries.append(entry)  # One by one, to keep what was found before a damaged commit.
    return list(dict.fromkeys(entries))


def committed_files(workspace: Workspace, folder: Path) -> frozenset[tuple[str, str]]:
    """Returns the path and SHA-256 of each file that HEAD has in a folder."""
    with suppress(Exception), _open_history(workspace) as history:  # As above.
        return history.files_at_head(folder)
    return frozenset()


@contextmanager
def _open_history(workspace: Workspace) -> Iterator[_History]:
    work_tree = None if workspace.is_global else find_work_tree(workspace.root)
    if not work_tree:
        raise LookupError(f"{workspace.root} is no project in a Git repository")
    from canarchy_skills.gitconfig.repository import open_repository  # dulwich is slow to import.

    with open_repository(work_tree.root) as repo:
        yield _History(repo, work_tree.root, workspace)


class _History:
    """The repository that a project is in, whose work tree starts at `top`."""

    def __init__(self, repo: Repo, top: Path, workspace: Workspace) -> None:
        self._repo = repo
        self._top = top
        self._workspace = workspace
        # Most commits share their trees and their lock with a neighbour.
        self._tree = cache(self._read_tree)
        self._entries_by_folder = cache(self._read_entries)

    def files_at_head(self, folder: Path) -> frozenset[tuple[str, str]]:
        from dulwich.object_store import iter_tree_contents

        repo = self._repo
        tree_id = self._find(self._commit(repo.head()), folder)
        files = iter_tree_contents(repo.object_store, tree_id)
        return frozenset((os.fsdecode(file.path), sha256(repo[file.sha].as_raw_string())) for file in files)

    def entries_while_unchanged(self, folders: Collection[Path]) -> Iterator[EarlierEntry]:
        """Goes back from HEAD for as long as any of the folders is unchanged."""
        head = self._commit(self._repo.head())
        at_head = {folder: self._find(head, folder) for folder in folders}
        queue = deque([(head.id, list(folders))])
        seen: set[ObjectID] = set()
        while queue and len(seen) < _MOST_COMMITS:
            commit_id, followed = queue.popleft()
            if commit_id in seen or commit_id not in self._repo.object_store:  # A shallow clone ends here.
                continue
            seen.add(commit_id)
            commit = self._commit(commit_id)
            unchanged = [folder for folder in followed if self._find(commit, folder) == at_head[folder]]
            if not unchanged:
                continue
            entries = self._entries_by_folder(self._find(commit, self._workspace.root / lockfile.FILENAME))
            for folder in unchanged:
                if folder.name in entries:
                    yield EarlierEntry(folder, entries[folder.name], at_head[folder] is not None)
            queue.extend((parent, unchanged) for parent in commit.parents)

    def _find(self, commit: Commit, path: Path) -> ObjectID | None:
        """Returns the id of what a commit has at `path`, or None if it has nothing there."""
        mode = stat.S_IFDIR
        found: ObjectID = commit.tree
        for name in map(os.fsencode, path.relative_to(self._top).parts):
            if not stat.S_ISDIR(mode) or name not in self._tree(found):
                return None
            mode, found = self._tree(found)[name]
        return found

    def _commit(self, commit_id: ObjectID) -> Commit:
        return cast("Commit", self._repo[commit_id])

    def _read_tree(self, tree_id: ObjectID) -> Tree:
        return cast("Tree", self._repo[tree_id])

    def _read_entries(self, lock_id: ObjectID | None) -> dict[str, LockEntry]:
        """Returns a committed lock's entries by the names of their folders. A damaged lock has none."""
        if lock_id is None:
            return {}
        try:
            lock = lockfile.parse(self._workspace, self._repo[lock_id].as_raw_string())
        except SkillError:
            return {}
        return lockfile.by_folder_name(lock)

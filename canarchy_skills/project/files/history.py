"""Reads the project's own Git repository, without the git program: earlier files, and the pins that a folder had."""

import os
import re
import stat
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

from dulwich.errors import NotTreeError
from dulwich.graph import find_merge_base
from dulwich.object_store import iter_tree_contents, tree_lookup_path
from dulwich.objects import Commit, ObjectID, RawObjectID, ShaFile, SubmoduleEncountered
from dulwich.objectspec import AmbiguousShortId, parse_commit
from dulwich.repo import Repo

from canarchy_skills.gitconfig.repository import UnreadableRepository, open_repository
from canarchy_skills.gitconfig.work_tree import find_work_tree
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import is_safe
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.workspace import Workspace

_MOST_COMMITS = 200
_STEP = r"([~^])(\d{0,6})"

ReadEarlier = Callable[[str], bytes | None]
"""Returns a file of the project as an earlier commit has it, or None if that has no plain file there."""


class Repository:
    """The repository that a project is in, whose work tree starts at `top`."""

    def __init__(self, repo: Repo, top: Path) -> None:
        self.repo = repo
        self._top = top
        self.object = cache(self._read_object)  # Most commits share their trees with a neighbour.

    def name_of(self, path: Path) -> bytes:
        """Returns a path of the work tree as Git spells it."""
        return os.fsencode(path.relative_to(self._top).as_posix())

    def find(self, commit: Commit, path: Path) -> tuple[int, ObjectID] | None:
        """Returns the mode and the id of what a commit has at `path`, or None if it has nothing there."""
        try:
            return tree_lookup_path(self.object, commit.tree, self.name_of(path))
        except (KeyError, NotTreeError, SubmoduleEncountered):
            return None

    def read(self, commit: Commit, path: Path) -> bytes | None:
        """Returns a file's bytes, or None if the commit has no plain file there."""
        found = self.find(commit, path)
        return self.object(found[1]).as_raw_string() if found and stat.S_ISREG(found[0]) else None

    def _read_object(self, object_id: ObjectID | RawObjectID) -> ShaFile:
        try:
            return self.repo.object_store[object_id]
        except KeyError:
            hint = "Clone it with no --filter (in actions/checkout, no `filter` or `sparse-checkout`)."
            raise SkillError(
                Code.REVISION_NOT_FOUND, "This partial clone lacks the files of that revision.", hint
            ) from None


@contextmanager
def open_history(workspace: Workspace) -> Iterator[Repository]:
    work_tree = find_work_tree(workspace.root)
    if not work_tree:
        message = f"{workspace.root} is not in a Git repository."
        raise SkillError(Code.INVALID_ARGUMENTS, message, "Leave out --base, which needs the project's Git history.")
    try:
        repo = open_repository(work_tree.root)
    except UnreadableRepository:
        message = f"The repository at {work_tree.root} cannot be read."
        raise SkillError(Code.FETCH_FAILED, message, "Check it with `git status`.") from None
    with repo:
        yield Repository(repo, work_tree.root)


class EarlierEntry(NamedTuple):
    """An entry that was locked at a commit which has `folder` just as HEAD does."""

    folder: Path
    entry: LockEntry
    is_committed: bool
    """False if neither commit has the folder."""


def earlier_entries(workspace: Workspace, folders: Collection[Path]) -> Iterator[EarlierEntry]:
    """Yields the entries for these folders, going back from HEAD for as long as each folder is unchanged."""

    @cache
    def entries_by_folder(lock: bytes | None) -> dict[str, LockEntry]:
        with suppress(SkillError):
            return lockfile.by_folder_name(lockfile.parse(workspace, lock))
        return {}

    # dulwich has many errors for a repository that it cannot read. With no history, a folder stays the user's.
    with suppress(Exception), open_history(workspace) as history:
        repo = history.repo
        head = parse_commit(repo, repo.head())
        at_head = {folder: history.find(head, folder) for folder in folders}
        queue = deque([(head.id, list(folders))])
        seen: set[ObjectID] = set()
        while queue and len(seen) < _MOST_COMMITS:
            commit_id, followed = queue.popleft()
            if commit_id in seen or commit_id not in repo.object_store:  # A shallow clone ends here.
                continue
            seen.add(commit_id)
            commit = cast(Commit, repo[commit_id])
            if unchanged := [folder for folder in followed if history.find(commit, folder) == at_head[folder]]:
                entries = entries_by_folder(history.read(commit, workspace.root / lockfile.FILENAME))
                for folder in unchanged:
                    if folder.name in entries:
                        yield EarlierEntry(folder, entries[folder.name], at_head[folder] is not None)
                queue.extend((parent, unchanged) for parent in commit.parents)


def committed_files(workspace: Workspace, folder: Path) -> frozenset[tuple[str, str]]:
    """Returns the path and SHA-256 of each file that HEAD has in a project's folder."""
    with suppress(Exception), open_history(workspace) as history:  # As above.
        repo = history.repo
        if not workspace.is_global and (found := history.find(parse_commit(repo, repo.head()), folder)):
            files = iter_tree_contents(repo.object_store, found[1])
            return frozenset((os.fsdecode(file.path), sha256(repo[file.sha].as_raw_string())) for file in files)
    return frozenset()


@contextmanager
def files_at(workspace: Workspace, revision: str, limits: Limits) -> Iterator[ReadEarlier]:
    """Opens the commit at which HEAD left a branch, tag or commit id, which `~N` and `^N` may follow."""
    with open_history(workspace) as history:
        repo = history.repo
        commit = _commit(repo, revision)
        # What that revision has gained since is no change of ours. A shallow clone may not reach back to the fork.
        with suppress(KeyError):  # HEAD may have no commit yet.
            if shared := find_merge_base(repo, [commit.id, repo.head()]):
                commit = parse_commit(repo, shared[-1])

        def read(path: str) -> bytes | None:
            data = history.read(commit, workspace.root / path)
            limits.check("file_bytes", len(data or b""), path)
            return data

        yield read


def _commit(repo: Repo, revision: str) -> Commit:
    match = re.fullmatch(rf"([^~^]+)((?:{_STEP})*)", revision)
    if not match or not is_safe(match[1]):
        raise _unknown_error(repo, revision)
    try:
        commit = parse_commit(repo, os.fsencode("HEAD" if match[1] == "@" else match[1]))
        for mark, digits in re.findall(_STEP, match[2]):
            number = int(digits or 1)
            if mark == "~":
                for _ in range(number):
                    commit = parse_commit(repo, commit.parents[0])
            elif number:
                commit = parse_commit(repo, commit.parents[number - 1])
    except AmbiguousShortId:
        raise SkillError(Code.AMBIGUOUS, f"{revision} matches several commits.", "Give more digits.") from None
    except (LookupError, ValueError):
        raise _unknown_error(repo, revision) from None
    return commit


def _unknown_error(repo: Repo, revision: str) -> SkillError:
    message = f"The project's repository has no revision {revision}."
    hint = "Give a branch, a tag or a commit id that this clone has fetched, such as HEAD~1."
    if repo.get_shallow():
        message += " It is a shallow clone, as actions/checkout makes without `fetch-depth: 0`."
        hint = "Run `git fetch --unshallow`."
    return SkillError(Code.REVISION_NOT_FOUND, message, hint)

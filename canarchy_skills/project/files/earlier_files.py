"""Reads the project's files as a revision of its own Git repository has them, without the git program."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dulwich.errors import NotTreeError
from dulwich.graph import find_merge_base
from dulwich.object_store import tree_lookup_path
from dulwich.objects import Commit, ObjectID, RawObjectID, ShaFile
from dulwich.objectspec import AmbiguousShortId, parse_commit
from dulwich.repo import Repo

from canarchy_skills.gitconfig.repository import UnreadableRepository, open_repository
from canarchy_skills.gitconfig.work_tree import find_work_tree
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import is_safe
from canarchy_skills.project.workspace import Workspace

_STEP = r"([~^])(\d{0,6})"


class EarlierFiles:
    """The project's folder in one commit."""

    def __init__(self, repo: Repo, commit: Commit, folder: tuple[str, ...], limits: Limits) -> None:
        self._repo = repo
        self._commit = commit
        self._folder = folder
        self._limits = limits

    def read(self, path: str) -> bytes | None:
        """Returns a file of the project, or None if the commit has no plain file there."""
        full_path = os.fsencode("/".join([*self._folder, path]))
        try:
            mode, blob_id = tree_lookup_path(self._object, self._commit.tree, full_path)
        except (KeyError, NotTreeError):
            return None
        if not stat.S_ISREG(mode):
            return None
        data = self._object(blob_id).as_raw_string()
        self._limits.check("file_bytes", len(data), path)
        return data

    def _object(self, object_id: ObjectID | RawObjectID) -> ShaFile:
        try:
            return self._repo.object_store[object_id]
        except KeyError:
            hint = "Clone it with no --filter. In GitHub Actions, leave `filter` and `sparse-checkout` out."
            raise SkillError(Code.REVISION_NOT_FOUND, "This clone lacks the files of that revision.", hint) from None


@contextmanager
def files_at(workspace: Workspace, revision: str, limits: Limits) -> Iterator[EarlierFiles]:
    """Opens the commit at which HEAD left a branch, tag or commit id, which `~N` and `^N` may follow."""
    work_tree = find_work_tree(workspace.root)
    if not work_tree:
        message = f"{workspace.root} is not in a Git repository."
        raise SkillError(Code.INVALID_ARGUMENTS, message, "--base takes a revision of the project's own repository.")
    try:
        repo = open_repository(work_tree.root)
    except UnreadableRepository:
        message = f"The repository at {work_tree.root} cannot be read."
        raise SkillError(Code.FETCH_FAILED, message, "Check it with `git status`, or use a fresh clone.") from None
    with repo:
        commit = _fork_point(repo, _commit(repo, revision))
        yield EarlierFiles(repo, commit, workspace.root.relative_to(work_tree.root).parts, limits)


def _fork_point(repo: Repo, base: Commit) -> Commit:
    """Returns the last commit that HEAD shares with `base`, so that what `base` gained since is no change of ours."""
    with suppress(KeyError):  # HEAD may have no commit yet.
        if shared := find_merge_base(repo, [base.id, repo.head()]):
            return parse_commit(repo, shared[-1])
    return base  # A shallow clone may not reach back that far.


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
        raise SkillError(Code.AMBIGUOUS, f"{revision} starts several ids.", "Give more of it.") from None
    except (LookupError, ValueError):
        raise _unknown_error(repo, revision) from None
    return commit


def _unknown_error(repo: Repo, revision: str) -> SkillError:
    if repo.get_shallow():
        hint = "This clone is shallow. Run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`."
    else:
        hint = "Give a branch, a tag or a commit id, such as origin/main or HEAD~1. `git fetch` brings new ones."
    return SkillError(Code.REVISION_NOT_FOUND, f"The project's repository has no revision {revision}.", hint)

"""Finds the repository that a folder is checked out from: a clone, a linked worktree or a submodule."""

from __future__ import annotations

import os
import sys
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.model.errors import Code, SkillError

_LINE_BYTES = 8192


class WorkTree(NamedTuple):
    """A folder of checked-out files, and where its repository is."""

    root: Path
    git_dir: Path
    """Has what belongs to this work tree alone: `HEAD`, the index and `config.worktree`."""
    common_dir: Path
    """Has what a repository's work trees share: the objects, `config` and `info/exclude`."""

    def is_intact(self) -> bool:
        """Whether Git would take this for a repository."""
        needed = (self.git_dir / "HEAD", self.common_dir / "objects", self.common_dir / "refs")
        return all(os.path.exists(path) for path in needed)

    def branch(self) -> str | None:
        """The branch that is checked out, or None if `HEAD` is detached."""
        head = _first_line(self.git_dir / "HEAD")
        prefix = "ref: refs/heads/"
        return head.removeprefix(prefix) if head.startswith(prefix) else None


def work_tree_at(folder: Path) -> WorkTree | None:
    """The work tree that a `.git` in `folder` describes, intact or not."""
    git_dir = folder / ".git"
    if not os.path.exists(git_dir):
        return None
    pointer = _first_line(git_dir)
    if pointer.startswith("gitdir: "):
        named = pointer.removeprefix("gitdir: ")
        refuse_network_path(named, git_dir)
        git_dir = folder / named
    common = _first_line(git_dir / "commondir")
    refuse_network_path(common, git_dir / "commondir")
    return WorkTree(folder, git_dir, git_dir / common)


def find_work_tree(folder: Path) -> WorkTree | None:
    """The nearest work tree that contains `folder`, which is a real path.

    A stray `.git`, which neither is a repository nor names one, marks the root only if no repository is above it.
    """
    nearest_stray = None
    for above in (folder, *folder.parents):
        work_tree = work_tree_at(above)
        if work_tree is None:
            continue
        if work_tree.is_intact():
            return work_tree
        if work_tree.git_dir != above / ".git":
            file = above / ".git"
            message = f"{file} points to no repository, as in a moved or copied worktree. Its ignore rules are unknown."
            hint = "Run `git worktree repair` in the main repository."
            raise SkillError(Code.FETCH_FAILED, message, hint, path=str(file))
        nearest_stray = nearest_stray or work_tree
    return nearest_stray


def refuse_network_path(path: str, file: Path) -> None:
    """Refuses a path in a repository's `file` that leads to a share, other than the one that the file is on.

    Windows sends the user's credentials to whichever machine such a path names, as soon as the path is looked at.
    """
    if sys.platform != "win32" or not path.replace("\\", "/").startswith(("//", "/??/")):
        return
    share = PureWindowsPath(path).drive.lower()
    if not share or share != PureWindowsPath(file).drive.lower():
        message = f"{file} names a path on another machine, to which Windows would send your credentials."
        raise SkillError(Code.UNSAFE, message, "Remove that path from the file.", path=str(file))


def _first_line(path: Path) -> str:
    line = read_regular_file(path, _LINE_BYTES).partition(b"\n")[0]
    return os.fsdecode(line.partition(b"\0")[0].rstrip(b"\r"))

"""Which files of an installed skill the project around it keeps out of Git."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from canarchy_skills.formats.contents import has_script_suffix
from canarchy_skills.model.limits import Limits

if TYPE_CHECKING:
    from canarchy_skills.providers.folder.ignores import Ignores


def ignored_by_project(folder: Path, paths: Collection[str]) -> set[str]:
    """Returns the untracked `paths` that a rule from outside `folder` names.

    A rule that ignores the whole folder says nothing about any one file, and does not count.
    """
    return _excluded(folder, paths, inner_rules=False) if paths else set()


def left_out_of_commits(folder: Path, paths: Collection[str]) -> set[str]:
    """Returns the `paths` that `git add` would skip while it commits the rest of `folder`."""
    if not paths or _ignores(folder, inner_rules=True).is_folder_ignored:
        return set()
    return _excluded(folder, paths, inner_rules=True)


def is_data(path: str) -> bool:
    """Whether a file is neither a script nor Markdown, so that a user may be meant to fill it in."""
    return not has_script_suffix(path) and not path.lower().endswith(".md")


def _excluded(folder: Path, paths: Collection[str], *, inner_rules: bool) -> set[str]:
    ignores = _ignores(folder, inner_rules=inner_rules)
    return {path for path in paths if ignores.excludes(str(folder / path), is_folder=False)}


def _ignores(folder: Path, *, inner_rules: bool) -> Ignores:
    from canarchy_skills.providers.folder.ignores import Ignores  # An idle sync seldom gets here.

    root = next((above for above in folder.parents if os.path.isfile(above / "skills.toml")), None)
    return Ignores(folder, Limits(), root=root, inner_rules=inner_rules)

"""What Git's ignore files exclude from a local folder, so that a `.env` never becomes part of a skill."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from dulwich.ignore import IgnoreFilter, IgnoreFilterManager, default_user_ignore_filter_path

from canarchy_skills.providers.git.settings import user_config


def ignore_rules(folder: Path) -> Callable[[str, bool], bool]:
    """A test for the paths under `folder`, which also takes whether the path is a folder."""
    top = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)
    files = (
        [Path(default_user_ignore_filter_path(user_config())).expanduser(), top / ".git/info/exclude"] if top else []
    )
    rules = _rules(top or folder, [IgnoreFilter.from_path(file) for file in files if file.is_file()])
    if top and top != folder and rules(str(folder), True):
        # Whoever names an ignored folder, such as build/skill, means it. Its own ignore files still count.
        return _rules(folder, [])
    return rules


def _rules(top: Path, everywhere: list[IgnoreFilter]) -> Callable[[str, bool], bool]:
    manager, prefix = IgnoreFilterManager(str(top), everywhere, False), len(os.path.join(top, ""))
    return lambda path, is_folder: bool(manager.is_ignored(path[prefix:].replace(os.sep, "/") + "/" * is_folder))

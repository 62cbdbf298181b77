"""What Git's ignore files exclude from a local folder, so that a `.env` never becomes part of a skill."""

from __future__ import annotations

import os
from codecs import BOM_UTF8
from functools import cache
from io import BytesIO
from pathlib import Path

from dulwich.ignore import IgnoreFilter, Pattern, default_user_ignore_filter_path, read_ignore_patterns

from canarchy_skills.providers.git.settings import user_config

_Rule = tuple[int, Pattern]  # A pattern, and the length of the path of the folder that it counts from.


class Ignores:
    """The rules for the paths under `folder`. Ask about a path only if the folder that holds it is not ignored."""

    def __init__(self, folder: Path) -> None:
        self._rules_in = cache(self._collect)
        self._top, self._everywhere = str(folder), list[_Rule]()
        if top := next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None):
            personal = Path(default_user_ignore_filter_path(user_config())).expanduser()
            self._top, self._everywhere = str(top), _read(top / ".git/info/exclude", top) + _read(personal, top)
            if any(self.excludes(str(above), True) for above in (folder, *folder.parents) if top in above.parents):
                # Whoever names an ignored folder, such as build/skill, means it. Its own ignore files still count.
                self._top, self._everywhere = str(folder), []
                self._rules_in.cache_clear()

    def excludes(self, path: str, is_folder: bool) -> bool:
        for start, pattern in self._rules_in(os.path.dirname(path)):
            if pattern.matches(os.fsencode(path[start:].replace(os.sep, "/")), is_folder):
                return pattern.is_exclude
        return False

    def _collect(self, folder: str) -> list[_Rule]:
        """The rules that apply in `folder`, the strongest first."""
        file = Path(folder, ".gitignore")
        own = [] if file.is_symlink() else _read(file, Path(folder))  # Git follows no link here either.
        return own + (self._everywhere if folder == self._top else self._rules_in(os.path.dirname(folder)))


def _read(file: Path, folder: Path) -> list[_Rule]:
    # dulwich's own loader takes a BOM for a part of the first pattern, which Git does not.
    lines = read_ignore_patterns(BytesIO(file.read_bytes().removeprefix(BOM_UTF8) if file.is_file() else b""))
    return [(len(os.path.join(folder, "")), pattern) for pattern in reversed(IgnoreFilter(lines).patterns)]

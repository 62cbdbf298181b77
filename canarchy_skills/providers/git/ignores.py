"""What Git's ignore files exclude from a local folder, so that a `.env` never becomes part of a skill."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dulwich.ignore import default_user_ignore_filter_path
from dulwich.wildmatch import MalformedPattern, translate

from canarchy_skills.providers.git.settings import user_config

# An escaped character, a [set], or a plain character.
_TOKEN = re.compile(rb"(?s)\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]?|.")


class _Rule(NamedTuple):
    start: int
    """The length of the path of the folder that it counts from."""
    pattern: re.Pattern[bytes]
    """Matches a path with a `/` after each of its names."""
    only_folders: bool
    excludes: bool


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
        for start, pattern, only_folders, excludes in self._rules_in(os.path.dirname(path)):
            if (is_folder or not only_folders) and pattern.fullmatch(
                os.fsencode(f"{path[start:]}/".replace(os.sep, "/"))
            ):
                return excludes
        return False

    def _collect(self, folder: str) -> list[_Rule]:
        """The rules that apply in `folder`, the strongest first."""
        file = Path(folder, ".gitignore")
        own = [] if file.is_symlink() else _read(file, Path(folder))  # Git follows no link here either.
        return own + (self._everywhere if folder == self._top else self._rules_in(os.path.dirname(folder)))


def _read(file: Path, folder: Path) -> list[_Rule]:
    rules, start = [], len(os.path.join(folder, ""))
    for line in reversed(file.read_bytes().removeprefix(BOM_UTF8).splitlines() if file.is_file() else []):
        tokens = _TOKEN.findall(line.removeprefix(b"!"))
        while tokens[-1:] == [b" "]:
            tokens.pop()
        if only_folders := tokens[-1:] == [b"/"]:
            tokens.pop()
        if tokens and not line.startswith(b"#"):
            with suppress(MalformedPattern):
                rules.append(_Rule(start, _compile(tokens), only_folders, not line.startswith(b"!")))
    return rules


def _compile(tokens: list[bytes]) -> re.Pattern[bytes]:
    """Not dulwich's `Pattern`, whose time grows exponentially with the stars in a line."""
    names = _split(tokens, b"/")
    runs = [list[bytes]()] if len(names) > 1 else [[], []]  # With no slash, it matches at any depth.
    for name in names if names[0] else names[1:]:
        if len(name) > 1 and {*name} == {b"*"}:
            runs.append([])
        else:
            runs[-1].append(_in_order([translate(b"".join(piece)) for piece in _split(name, b"*")], b"[^/]") + b"/")
    # A last `**` stands for one name or more.
    return re.compile(_in_order([*map(b"".join, runs[:-1]), b"".join(runs[-1]) or b"[^/]+/"], b"(?:[^/]+/)"))


def _in_order(pieces: list[bytes], filler: bytes) -> bytes:
    """The pieces, with any number of `filler` between them. Each takes its earliest place, and tries no other."""
    first, *rest = pieces
    middle = b"".join(b"(?>%s*?%s)" % (filler, piece) for piece in rest[:-1])
    return first + middle + filler + b"*" + rest[-1] if rest else first


def _split(tokens: list[bytes], separator: bytes) -> list[list[bytes]]:
    groups: list[list[bytes]] = [[]]
    for token in tokens:
        if token == separator:
            groups.append([])
        else:
            groups[-1].append(token)
    return groups

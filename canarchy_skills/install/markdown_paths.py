"""Makes the paths in installed Markdown lead where they did in the source.

Installing moves their targets in two ways: a nested `SKILL.md` is hidden, and each skill gets a folder of its own name.
"""

import os
import posixpath
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.formats.mentions import PATH, distinct_mentions, mentions_in
from canarchy_skills.install.copy import HIDING_SUFFIX, Copy
from canarchy_skills.model.digest import Mentions
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import is_entry
from canarchy_skills.model.paths import folders_of, follow, join, parent

InstalledNames = Mapping[str, str]
"""The name of each folder in one agent's folder, by the place in a source that it is a copy of."""


def place_of(source: str, path: str) -> str:
    """Returns a source and a path in it as one path."""
    return posixpath.normpath(f"{source}/{path}")


def with_installed_paths(
    copy: Copy, source: str, names: InstalledNames, known: Mentions
) -> tuple[Copy, InstalledNames]:
    """Returns a copy from `source` whose paths lead to its hidden entries, and to the other installed skills.

    With it come those of `names` that it takes to make that copy again. A file whose mentions are `known` is read only
    if one of them changes.
    """
    rewriter = _Rewriter(copy, source, names)
    written = {}
    for file in copy.files:
        if _is_markdown(file.path):
            mentions = known[file.sha256] if file.sha256 in known else distinct_mentions(file, copy.read)
            if rewriter.hidden or any(rewriter.path(file.path, old, is_target) != old for old, is_target in mentions):
                text = _decoded(copy.read(file.path))
                changed = rewriter.text(file.path, text)
                if changed != text:
                    written[file.path] = _encoded(changed)
    return copy.fixed(written), rewriter.names_used if written else {}


def with_original_paths(edited: bytes, *, installed: bytes, original: bytes) -> bytes:
    """Returns `edited` without what `with_installed_paths` changed when it made `installed` of `original`."""
    paths = [re.findall(PATH, _decoded(data)) for data in (installed, original)]
    originals = dict(zip(*paths, strict=True))
    return _encoded(re.sub(PATH, lambda match: originals.get(match[0], match[0]), _decoded(edited)))


def has_path_into(folder: Path, names: Collection[str], limits: Limits) -> bool:
    """Whether the Markdown in an installed folder has a path into one of these folders beside it."""
    paths = {f"../{name}" for name in names}
    for above, _, files in os.walk(folder):
        for file in filter(_is_markdown, files):
            with suppress(OSError):  # One skill's unreadable file must not stop a command about another.
                text = _decoded(read_regular_file(Path(above, file), limits.file_bytes))
                if not paths.isdisjoint(re.findall(r"\.\./[^\s./)#]+", text)):
                    return True
    return False


def _is_markdown(path: str) -> bool:
    return path.removesuffix(HIDING_SUFFIX).lower().endswith(".md")


class _Rewriter:
    """Rewrites the paths in one copy's files, and notes which of the installed skills they lead into."""

    def __init__(self, copy: Copy, source: str, names: InstalledNames) -> None:
        self.hidden = {path.removesuffix(HIDING_SUFFIX) for path in copy.written if path.endswith(HIDING_SUFFIX)}
        self.names_used: dict[str, str] = {}
        self._copy = copy
        self._paths = copy.paths
        self._source = source
        self._names = names

    def text(self, file: str, text: str) -> str:
        pieces = []
        end = 0
        for match, is_target in mentions_in(text):
            pieces += [text[end : match.start()], self.path(file, match[0], is_target)]
            end = match.end()
        return "".join([*pieces, text[end:]])

    def path(self, file: str, path: str, is_target: bool) -> str:
        copy = self._copy
        if self.hidden and is_entry(path) and not self.hidden.isdisjoint(_meanings(path, file, copy.name)):
            return path + HIDING_SUFFIX
        # Any other path may be an example, about the user's own files.
        is_link = path.endswith(".md") or is_target
        may_have_moved = is_entry(path) or (is_link and path.startswith(("../", "./../")))
        if not may_have_moved or path.startswith(("/", "$")) or follow(parent(file), path) in self._paths:
            return path
        folder = parent(copy.package.in_source(join(copy.top, file)))
        target = self._installed_path(place_of(self._source, join(folder, path)))
        here = join(copy.name, parent(file))
        if target is None or target == follow(here, path) or target.partition("/")[0] == copy.name:
            return path
        moved = "../" * (here.count("/") + 1) + target
        return moved if re.fullmatch(PATH, moved) else path  # A folder's name must not bring other text.

    def _installed_path(self, place: str) -> str | None:
        """Returns where the innermost skill that has a place puts it, from the agent's folder."""
        rest = ""
        while place not in self._names:
            if place in ("", "."):
                return None
            above, _, name = place.rpartition("/")
            rest = f"/{name}{rest}"
            place = above or "."
        self.names_used[place] = self._names[place]
        is_nested_entry = is_entry(rest) and bool(parent(rest))
        return self._names[place] + rest + (HIDING_SUFFIX if is_nested_entry else "")


def _meanings(path: str, file: str, name: str) -> set[str | None]:
    """Returns the files that a path may mean, in a skill that is installed as `name`.

    It may count from any folder above the `file` that has it, from a variable, or from the skill's installed folder.
    """
    relative = re.sub(r"^(\$\w+)?/", "", path)
    _, _, in_installed = f"/{path}".rpartition(f"/{name}/")
    return {in_installed, *(follow(folder, relative) for folder in {"", *folders_of([file])})}


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")

"""Tells the files that using a skill leaves in its folder from the user's edits.

They are `node_modules` and `.venv`, the lock that installing those writes, what Windows' Explorer leaves, and what the
skill's own `.gitignore` files name. A skill writes those rules itself, so they never cover its own paths, nor what an
agent would run by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate

from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import base, folders_of, join, parent
from canarchy_skills.model.skill import ENTRY, Skill

IGNORE_FILE = ".gitignore"

_PACKAGE_FOLDERS = {"node_modules", ".venv"}
_MANIFESTS_BY_LOCK = {
    "package-lock.json": "package.json",
    "pnpm-lock.yaml": "package.json",
    "yarn.lock": "package.json",
    "bun.lock": "package.json",
    "uv.lock": "pyproject.toml",
    "poetry.lock": "pyproject.toml",
}
_EXPLORER_FILES = {"Thumbs.db", "desktop.ini"}
_SEARCHED_BY_AGENTS = {"agents", "commands", "skills"}


class OwnPaths:
    """The paths that a skill has, in any of the versions that its folder is compared with."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.files = set(paths)

    @cached_property
    def folders(self) -> set[str]:
        return folders_of(self.files)

    def collide_with(self, path: str) -> bool:
        """Whether `path` could not stand beside the skill's files."""
        return path in self.folders or not self.files.isdisjoint(_with_parents(path))

    def have_manifest_for(self, path: str) -> bool:
        """Whether `path` is the lock that a package installer writes for one of the skill's own files."""
        return base(path) in _MANIFESTS_BY_LOCK and join(parent(path), _MANIFESTS_BY_LOCK[base(path)]) in self.files


def is_package(path: str) -> bool:
    """Whether `path` is, or is in, a folder of installed packages. These are never read."""
    names = path.split("/")
    return not _PACKAGE_FOLDERS.isdisjoint(names) and names[0].lower() not in _SEARCHED_BY_AGENTS


def is_always_generated(path: str, own: OwnPaths) -> bool:
    """Whether an added file is no edit, whatever the skill's `.gitignore` files say."""
    return is_package(path) or base(path) in _EXPLORER_FILES or own.have_manifest_for(path)


def ignored(paths: Collection[str], ignore_files: Mapping[str, bytes]) -> set[str]:
    """Returns the `paths` that Git would ignore, given the text of these `.gitignore` files by path."""
    if not paths or not ignore_files:
        return set()
    from canarchy_skills.providers.folder.rules import is_excluded, parse_rules  # An idle sync seldom gets here.

    rules = {}
    for path, text in ignore_files.items():
        rules[parent(path)] = parse_rules(text, _encoded(parent(path)), ignore_case=False)

    def is_ignored(path: str) -> bool:
        in_force = rules.get("", [])
        for step in _with_parents(path):
            if is_excluded(in_force, _encoded(step), is_folder=step != path):
                return True
            in_force = rules.get(step, []) + in_force
        return False

    return set(filter(is_ignored, paths))


def run_by_agents(
    added: Collection[str], skill: Skill, files: Sequence[File], read: Callable[[str], bytes], limits: Limits
) -> set[str]:
    """Returns the `added` files that an agent would find or run by itself, beside the skill's own `files`."""
    from canarchy_skills.formats.autorun import autoruns, named_by
    from canarchy_skills.formats.contents import has_script_suffix

    # A virtual environment may have any name, and its packages bring skills and plugins of their own.
    candidates = {path for path in added if _is_searched(path) or "/site-packages/" not in path}
    added_files = [File(path, "", False, 0) for path in candidates]
    automatic = autoruns(skill, [*files, *added_files], read, limits)

    paths = {autorun.path for autorun in automatic}
    if automatic:  # A hook may run any script, but the data that it writes does not run.
        environments = {parent(path) for path in added if base(path) == "pyvenv.cfg"} - {""}
        scripts = [path for path in candidates if has_script_suffix(path)]
        paths.update(path for path in scripts if environments.isdisjoint(_with_parents(path)))
        paths |= named_by(automatic, candidates)
    paths.update(path for path in candidates if _is_searched(path) or base(path).lower() == ENTRY.lower())
    return paths & candidates


def outermost(paths: Iterable[str], shared_folders: Collection[str]) -> list[str]:
    """Returns the fewest files and folders that cover `paths`, none of them one of `shared_folders`."""
    return sorted({next(step for step in _with_parents(path) if step not in shared_folders) for path in paths})


def _is_searched(path: str) -> bool:
    return path.partition("/")[0].lower() in _SEARCHED_BY_AGENTS


def _with_parents(path: str) -> list[str]:
    """Returns the folders above `path`, from the top, and then `path`."""
    return list(accumulate(path.split("/"), join))


def _encoded(path: str) -> bytes:
    return path.encode(errors="surrogateescape")

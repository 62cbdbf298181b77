"""Tells the files that using a skill leaves in its folder from the user's edits.

They are `node_modules` and `.venv`, the lock that installing those writes, what Windows' Explorer leaves, the skill's
secret files once filled in, and what the project or the skill's own `.gitignore` files ignore. A skill writes those
rules itself, so they never cover its own paths. No rule covers a hook, a server or another autorun.

An idle sync seldom meets such a file, so the rules' parser and the scanner are imported where they are used.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.install.copy import Copy, Hashes
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.limits import MIB, Limits
from canarchy_skills.model.package import ENTRY, is_entry
from canarchy_skills.model.paths import base, folders_of, has_script_suffix, join, parent
from canarchy_skills.model.secret_files import SEARCHED_BYTES, is_meant_for_secrets, is_secret_file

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
_MOST_BYTES = 128 * MIB


class OwnPaths:
    """The paths that a skill has, in any of the versions that its folder is compared with."""

    def __init__(self, files: Hashes) -> None:
        self.files = {path for path, _ in files}

    @cached_property
    def folders(self) -> set[str]:
        return folders_of(self.files)

    def collide_with(self, path: str) -> bool:
        """Whether `path` could not stand beside the skill's files."""
        return path in self.folders or not self.files.isdisjoint(_with_parents(path))

    def have_manifest_for(self, path: str) -> bool:
        """Whether `path` is the lock that a package installer writes for one of the skill's own files."""
        return base(path) in _MANIFESTS_BY_LOCK and join(parent(path), _MANIFESTS_BY_LOCK[base(path)]) in self.files


def generated_files(
    folder: Path, place: Path, present: Set[str], unexpected: set[str], own: OwnPaths, wanted: Copy | None
) -> tuple[set[str], set[str]]:
    """Returns the `unexpected` files that are generated, and those that only the installed version ignores.

    `present` is every file in the folder, and `place` is where the project's rules are looked up.
    """
    if not unexpected:
        return set(), set()
    added = {path for path in unexpected if not own.collide_with(path)}
    generated = {path for path in added if _is_always_generated(path, own)}
    if own.files:  # Otherwise there is no telling the user's files from the skill's.
        changed = (unexpected & own.files) - own.folders
        filled_in = {path for path in changed if own.files.isdisjoint(folders_of([path]))}
        generated |= secrets_in(folder, filter(is_meant_for_secrets, filled_in))
        with suppress(SkillError):  # If the repository cannot be read, they count as edits, which loses nothing.
            by_project = ignored_by_project(place, added.union(may_be_filled_in(place, filled_in)) - generated)
            generated |= by_project - _run_by_agents(folder, by_project, wanted)

    added -= generated
    before = _ignored_by_installed_version(folder, added, present, unexpected, own)
    now = ignored(added, ignore_files(wanted)) if wanted else before
    running = _run_by_agents(folder, before | now, wanted)
    return generated | (now - running), before - now - running


def secrets_in(folder: Path, paths: Iterable[str]) -> set[str]:
    """Returns the `paths` that are secret files."""
    return {path for path in paths if is_secret_file(path, partial(read_regular_file, folder / path, SEARCHED_BYTES))}


def is_package(path: str) -> bool:
    """Whether `path` is, or is in, a folder of installed packages. These are never read."""
    names = path.split("/")
    return not _PACKAGE_FOLDERS.isdisjoint(names) and names[0].lower() not in _SEARCHED_BY_AGENTS


def may_be_filled_in(folder: Path, paths: Collection[str]) -> set[str]:
    """Returns a skill's own `paths`, less the scripts and Markdown in a folder that the project ignores.

    A rule such as `dist/` is about build output, and does not make a script there the user's own.
    """
    code = [path for path in paths if parent(path) and (has_script_suffix(path) or path.lower().endswith(".md"))]
    build_folders = _ignored_by_git(folder, set(map(parent, code)), inner_rules=False, are_folders=True)
    return set(paths).difference(path for path in code if parent(path) in build_folders)


def ignore_files(copy: Copy) -> dict[str, bytes]:
    """Returns the text of each `.gitignore` in a copy, by path."""
    return {file.path: copy.read(file.path) for file in copy.files if base(file.path) == IGNORE_FILE}


def ignored(paths: Collection[str], rule_files: Mapping[str, bytes]) -> set[str]:
    """Returns the `paths` that Git would ignore, given the text of these `.gitignore` files by path."""
    if not paths or not rule_files:
        return set()
    from canarchy_skills.providers.ignores import is_excluded, parse_rules

    rules = {}
    for path, text in rule_files.items():
        rules[parent(path)] = parse_rules(text, _encoded(parent(path)), ignore_case=False)

    def is_ignored(path: str) -> bool:
        in_force = rules.get("", [])
        for step in _with_parents(path):
            if is_excluded(in_force, _encoded(step), is_folder=step != path):
                return True
            in_force = rules.get(step, []) + in_force
        return False

    return set(filter(is_ignored, paths))


def ignored_by_project(folder: Path, paths: Collection[str]) -> set[str]:
    """Returns the untracked `paths` that a rule from outside `folder`, which is a real path, names.

    A rule that ignores the whole folder says nothing about any one file, and does not count.
    """
    return _ignored_by_git(folder, paths, inner_rules=False)


def left_out_of_commits(folder: Path, paths: Collection[str]) -> set[str]:
    """Returns the `paths` that `git add` would skip while it commits the rest of `folder`."""
    return _ignored_by_git(folder, paths, inner_rules=True)


def outermost(paths: Iterable[str], shared_folders: Collection[str]) -> list[str]:
    """Returns the fewest files and folders that cover `paths`, none of them one of `shared_folders`."""
    return sorted({next(step for step in _with_parents(path) if step not in shared_folders) for path in paths})


def _is_always_generated(path: str, own: OwnPaths) -> bool:
    return is_package(path) or base(path) in _EXPLORER_FILES or own.have_manifest_for(path)


def _ignored_by_git(folder: Path, paths: Collection[str], *, inner_rules: bool, are_folders: bool = False) -> set[str]:
    if not paths:
        return set()
    from canarchy_skills.providers.ignores import Ignores

    root = next((above for above in folder.parents if os.path.isfile(above / "skills.toml")), None)
    ignores = Ignores(folder, Limits(), root=root, inner_rules=inner_rules)
    if inner_rules and ignores.is_folder_ignored:
        return set()
    return {path for path in paths if ignores.excludes(str(folder / path), is_folder=are_folders)}


def _ignored_by_installed_version(
    folder: Path, added: set[str], present: Set[str], unexpected: set[str], own: OwnPaths
) -> set[str]:
    """Returns the `added` files that the skill's own, unedited `.gitignore` files name."""
    rule_files = {path for path in own.files if base(path) == IGNORE_FILE}
    if rule_files and own.files.isdisjoint(present) and ENTRY not in added:
        return added  # A pull has deleted the skill, rules and all, and left what they ignored.
    intact = rule_files.intersection(present) - unexpected
    return ignored(added, {path: (folder / path).read_bytes() for path in intact})


def _run_by_agents(folder: Path, paths: Collection[str], wanted: Copy | None) -> set[str]:
    """Returns the `paths` that an agent would discover or run automatically, beside the wanted version's files."""
    # A hook may read a secret file, and it is still the user's. Only its name is trusted: a key can be put in any file.
    added = set(paths) - secrets_in(folder, filter(is_meant_for_secrets, paths))
    if not added or not wanted:
        return set()
    from canarchy_skills.security.autorun import autoruns, named_by

    def read(path: str) -> bytes:
        return read_regular_file(folder / path, _MOST_BYTES) if path in added else wanted.read(path)

    # A virtual environment may have any name, and its packages bring skills and plugins of their own.
    candidates = {path for path in added if _is_searched(path) or "/site-packages/" not in path}
    added_files = [File(path, "", False, 0) for path in candidates]
    automatic = autoruns(wanted.package, [*wanted.files, *added_files], read, Limits())

    running = {autorun.path for autorun in automatic}
    if automatic:  # A hook may run any script, but the data that it writes does not run.
        environments = {parent(path) for path in added if base(path) == "pyvenv.cfg"} - {""}
        scripts = [path for path in candidates if has_script_suffix(path)]
        running.update(path for path in scripts if environments.isdisjoint(_with_parents(path)))
        running |= named_by(automatic, [path for path in candidates if "." not in base(path)])
    running.update(path for path in candidates if _is_searched(path) or is_entry(path))
    return running & candidates


def _is_searched(path: str) -> bool:
    return path.partition("/")[0].lower() in _SEARCHED_BY_AGENTS


def _with_parents(path: str) -> list[str]:
    """Returns the folders above `path`, from the top, and then `path`."""
    return list(accumulate(path.split("/"), join))


def _encoded(path: str) -> bytes:
    return path.encode(errors="surrogateescape")

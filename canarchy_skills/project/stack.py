"""Finds what a project is built with. It only reads files, and follows no link."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from canarchy_skills.disk.files import is_link, read_regular_file
from canarchy_skills.formats.dependency_files import configured_tool, reader_of, tools_of
from canarchy_skills.model.errors import LimitExceeded
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.stack import StackItem
from canarchy_skills.model.wording import one_line
from canarchy_skills.providers.ignores import Ignores

_MOST_FOLDERS = 20_000
_NOT_THE_PROJECT = frozenset(
    """
    node_modules bower_components site-packages vendor third_party
    example examples fixtures __fixtures__ testdata
    """.split()  # noqa: SIM905
)
_MARKS_OF_ANOTHER_PACKAGE = (ENTRY, "pyvenv.cfg")


def dependencies_of(root: Path, limits: Limits, warn: Warn) -> list[StackItem]:
    """Returns the dependencies of `root` and of every workspace under it, those nearest to the root first."""
    ignores = Ignores(root, limits)
    dependencies = []
    configured = set()
    for path, entry in _files(root, ignores, warn):
        configured.add(configured_tool(path))
        by_name = tools_of(path)
        reader = reader_of(path)
        if not (by_name or reader) or ignores.excludes(entry.path, is_folder=False):
            continue
        dependencies += by_name
        if not reader:
            continue
        try:
            data = read_regular_file(Path(entry.path), limits.entry_bytes + 1)
            limits.check("entry_bytes", len(data), "It")
            dependencies += reader.read(path, data, limits)
        except (OSError, ValueError, LimitExceeded) as error:
            warn(f"Skipped {path}, which cannot be read: {one_line(str(error))}")
    return [it._replace(is_tool=True) if it.name in configured else it for it in dependencies]


def _files(root: Path, ignores: Ignores, warn: Warn) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields the files in the project's own folders with their paths from `root`, breadth first."""
    folders = deque([""])
    for _ in range(_MOST_FOLDERS):
        folder = folders.popleft()
        for entry in _entries(root, folder, warn):
            if entry.is_file(follow_symlinks=False):
                yield folder + entry.name, entry
            elif _is_own_folder(entry) and not ignores.excludes(entry.path, is_folder=True):
                folders.append(f"{folder}{entry.name}/")
        if not folders:
            return
    warn(f"Only the {_MOST_FOLDERS:,} folders nearest to {root} were read. Name a smaller one with --project.")


def _entries(root: Path, folder: str, warn: Warn) -> list[os.DirEntry[str]]:
    """Returns what is in a folder, by name. A skill's or a virtual environment's has nothing of the project."""
    try:
        with os.scandir(root / folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        warn(f"Skipped {folder or root}, which cannot be read: {error.strerror}")
        return []
    if folder and any(entry.name in _MARKS_OF_ANOTHER_PACKAGE for entry in entries):
        return []
    return entries


def _is_own_folder(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name in _NOT_THE_PROJECT:
        return False
    return entry.is_dir(follow_symlinks=False) and not is_link(entry.path)

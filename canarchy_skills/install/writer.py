"""Writes a version's files: into a folder that is being built, or into one that stays where it is."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from canarchy_skills.disk.files import (
    SCRATCH_PREFIX,
    is_link,
    remove,
    rename,
    replace,
    scratch_folder,
    walk,
    write_into,
)
from canarchy_skills.install.comparison import is_junk
from canarchy_skills.install.versions import Version
from canarchy_skills.model.paths import parent


def build(folder: Path, version: Version, without: Collection[str] = ()) -> None:
    """Fills a new folder that nothing else can see yet."""
    for file in version.files:
        if file.path not in without:
            write_into(folder, file.path, version.read(file.path), file.executable)


def create(folder: Path, version: Version) -> None:
    """Makes a folder that appears whole or not at all."""
    with scratch_folder(folder.parent) as scratch:
        build(scratch, version)
        rename(scratch, folder)


def update(folder: Path, version: Version, paths: Collection[str]) -> None:
    """Makes these paths in a folder as the version has them, and deletes those that it lacks.

    The folder is not replaced, because it may be a mount point or someone's working folder.
    """
    own = {file.path for file in version.files}
    if paths:
        with scratch_folder(folder) as scratch:
            build(scratch, version, without=own.difference(paths))
            for path in set(paths) - own:
                _delete(folder, path)
            # The manifest goes last, so that a copy that was killed does not look like a skill.
            for path in sorted(own.intersection(paths), key=lambda path: (path == version.package.manifest, path)):
                _clear_old_folder(folder / path)
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                replace(scratch / path, folder / path)
    for name in os.listdir(folder):
        if is_scratch(name, version):  # Left by an update that was killed.
            remove(folder / name)


def is_scratch(path: str, version: Version) -> bool:
    """Whether a path in a copy is a folder in which `update` stages its files."""
    if not path.startswith(SCRATCH_PREFIX) or not re.fullmatch("[0-9a-f]{12}", path.removeprefix(SCRATCH_PREFIX)):
        return False
    return all(file.path.partition("/")[0] != path for file in version.files)


def _delete(folder: Path, path: str) -> None:
    """Deletes a file, and the folders that this leaves empty."""
    (folder / path).unlink(missing_ok=True)
    with suppress(OSError):
        while path := parent(path):
            (folder / path).rmdir()


def _clear_old_folder(target: Path) -> None:
    """Deletes a folder that is where a file must go, unless it has more than junk."""
    if target.is_dir() and not is_link(target):
        files = walk(target, f"{target.name}/")
        if all(is_junk(path, entry) for path, entry in files):
            remove(target)

"""The folders of a linked skill: symbolic links to its author's, or copies where agents could not read those."""

import os
from collections.abc import Iterable
from pathlib import Path

from canarchy_skills.install.copy import Copy
from canarchy_skills.install.link_records import Link
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import ENTRY, is_entry
from canarchy_skills.model.paths import join, within
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.resolution import with_description
from canarchy_skills.project.workspace import overlap


def linked_entry(name: str, fetched: Fetched) -> LockEntry:
    """Describes a linked skill as the lock would. Like a project's own folder, it has no revision."""
    entry = LockEntry(name, fetched.source_ref, fetched.source_ref, fetched.package.subpath, sha256=fetched.sha256)
    return with_description(entry, fetched.package)


def symlink_target(link: Link, fetched: Fetched, copy: Copy, path: Path) -> Path | None:
    """Returns the author's folder that can stand at `path` for a copy. None if agents need other files than it has."""
    source = fetched.source.path or ""
    target = Path(source, fetched.package.in_source(join(copy.top, ENTRY))).parent.resolve()
    if not target.is_relative_to(link.folder):
        return None
    if os.path.realpath(path) == str(target):  # A half-written edit must not turn it into a copy.
        return target
    inside = {within(file.path, copy.top) for file in fetched.listing if is_entry(file.path)}
    if inside - {None, *copy.paths}:  # Agents would list these skills too.
        return None
    for file in copy.paths:
        original = Path(source, fetched.package.in_source(join(copy.top, file)))
        if file in copy.written or os.path.realpath(original) != os.path.realpath(target / file):
            return None
    return target


def refuse_overlap(name: str, link: Link, folders: Iterable[Path]) -> None:
    """Raises if commands would write in the author's folder, by writing in one of these."""
    for folder in sorted(folders):
        if overlap(link.folder, folder):
            message = f"{name} cannot be linked from {link.folder} while skills go in {folder}, as the two overlap."
            hint = "Keep the skill in a folder of its own, outside the agents' folders."
            raise SkillError(Code.UNSAFE, message, hint, path=str(link.folder))

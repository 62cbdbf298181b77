"""Writable copies that are updated in place: those of `fetch --to`, and the working copies of `load --into`.

Each has a policy, which turns a comparison into the paths to write or refuses the folder.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from canarchy_skills.cache.records import Records
from canarchy_skills.disk.files import is_link, replace
from canarchy_skills.install import writer
from canarchy_skills.install.comparison import NOT_A_FOLDER, Comparison, Difference, compare
from canarchy_skills.install.generated import is_package
from canarchy_skills.install.versions import UNOWNED, Hashes, Ownership, Version, hashes
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import folders_of
from canarchy_skills.model.protocols import Warn

Policy = Callable[[Path, Version], Collection[str]]
"""Returns the paths to write or delete in a folder that exists, or raises."""


def copy(folder: Path, version: Version, policy: Policy) -> None:
    """Makes `folder` a copy of a version, as far as the policy says."""
    try:
        if os.path.lexists(folder):
            writer.update(folder, version, policy(folder, version))
        else:
            writer.create(folder, version)
    except OSError:
        # Another process may have made the same copy.
        if not folder.is_dir() or policy(folder, version):
            raise


def refusing_edits(folder: Path, version: Version, revisions: Callable[[], Sequence[Sequence[File]]]) -> list[str]:
    """The policy of `fetch --to`: the folder has part of this version, or is exactly one of the `revisions`."""
    found = _compare(folder, version)
    is_unedited = all(difference is Difference.MISSING for difference in found.differences.values())
    if not is_unedited or found.generated or found.no_longer_ignored:  # Only then are the revisions worth finding.
        known = revisions()
        found = _compare(folder, version, Ownership(files=hashes(file for files in known for file in files)))
        is_unedited = any(_is_explained_by(files, found) for files in [(), *known])
    if not is_unedited or found.no_longer_ignored or not (found.files or _is_empty(found)):
        message = (
            f"{folder} is there already, and holds something other than an unedited copy of {version.package.name}."
        )
        hint = "Name a new or empty folder, or move that one away. If it is an older copy, fetch its pin first."
        raise SkillError(Code.CONFLICT, message, hint, path=str(folder))
    return list(found.differences)


def keeping_edits(folder: Path, version: Version, written: Hashes, warn: Warn) -> set[str]:
    """The policy of `load --into`: an edit stays, or is renamed if the update from `written` changes its path."""
    found = _compare(folder, version, Ownership(files=written))
    edits = set(found.edits)
    unchanged_upstream = {path for path, _ in written & hashes(version.files)}
    for path in sorted(edits & unchanged_upstream):
        warn(f"{folder / path} has been changed, and was kept as it is. Delete it for a fresh copy.")
    own = {file.path for file in version.files}
    to_write = own.intersection(found.differences) - (edits & unchanged_upstream)
    in_the_way = (edits | folders_of(edits)) & to_write | edits & folders_of(to_write)
    for path in sorted(in_the_way):
        backup = _backup_path(folder, path, own)
        replace(folder / path, backup)
        warn(f"{version.package.name} has its own {path}, so the one that was there is now {backup}.")
    return to_write | (found.differences.keys() - own - edits)


def update_working_copy(folder: Path, version: Version, state_dir: Path, warn: Warn) -> None:
    """Makes `folder` a working copy. One that we did not write is left as it is, and must have this version's files.

    A receipt in the state folder says which files we wrote there.
    """
    home = state_dir / "loaded" / "v1"
    receipts = Records(home / "receipts", home / "tmp", writable=True)
    key = os.path.realpath(folder)
    receipt = {file.path: file.sha256 for file in version.files}
    written: Mapping[str, str] = receipts.get(key) or {}
    if not written or is_link(folder) or not folder.is_dir():
        found = _compare(folder, version)
        if not _is_empty(found):
            _require_usable(folder, version, found)
            return
        receipts.put(key, receipt)  # First, so that a copy that is killed is still ours.
    copy(folder, version, partial(keeping_edits, written=frozenset(written.items()), warn=warn))
    receipts.put(key, receipt)


def _compare(folder: Path, version: Version, ours: Ownership = UNOWNED) -> Comparison:
    """Compares a copy, wherever the links on the way to it lead. A missing folder is an empty one."""
    real = Path(os.path.realpath(folder.parent), folder.name)
    found = compare(real, version, ours, skip=partial(writer.is_scratch, version=version))
    if found and found.error:
        raise SkillError.of([found.error])
    return found or Comparison({}, {file.path: Difference.MISSING for file in version.files}, [])


def _is_empty(found: Comparison) -> bool:
    """Whether a folder has nothing but installed packages. Rules for ignoring count only in a copy of the skill."""
    return not found.files and not found.no_longer_ignored and all(map(is_package, found.generated))


def _is_explained_by(revision: Iterable[File], found: Comparison) -> bool:
    """Whether a folder is as this revision has it, at each path where it differs from the wanted version."""
    files = {file.path: file for file in revision}
    for path in found.differences:
        on_disk = found.files.get(path)
        file = files.get(path)
        if on_disk and file:
            if on_disk.sha256 != file.sha256 or on_disk.executable not in (None, file.executable):
                return False
        elif on_disk or file:
            return False
    return True


def _require_usable(folder: Path, version: Version, found: Comparison) -> None:
    if NOT_A_FOLDER in found.files or {Difference.MISSING, Difference.CHANGED} & {*found.differences.values()}:
        message = f"{folder} is there already, and is no copy of this version of {version.package.name}."
        raise SkillError(Code.CONFLICT, message, "Move it away, or load into another folder.", path=str(folder))


def _backup_path(folder: Path, path: str, own: set[str]) -> Path:
    """Returns the first of `PATH.orig`, `PATH.orig2` and so on that is neither on disk nor among the skill's `own`."""
    taken = own | folders_of(own)
    names = (f"{path}.orig{number if number > 1 else ''}" for number in count(1))
    return next(folder / name for name in names if name not in taken and not os.path.lexists(folder / name))

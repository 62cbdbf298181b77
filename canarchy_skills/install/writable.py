"""Writable copies that are updated in place: those of `fetch --to`, and the working copies of `load --into`.

Each has a policy, which turns a comparison into the paths to write or refuses the folder.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from canarchy_skills.cache.records import Records
from canarchy_skills.disk.files import SCRATCH_PREFIX, is_link, remove, rename, replace, scratch_folder, walk
from canarchy_skills.install.comparison import (
    NOT_A_FOLDER,
    UNOWNED,
    Comparison,
    Difference,
    Ownership,
    compare,
    is_junk,
)
from canarchy_skills.install.copy import Copy, Hashes, hashes
from canarchy_skills.install.generated import is_package
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import folders_of, parent
from canarchy_skills.model.protocols import Warn

EditPolicy = Callable[[Path, Copy], Collection[str]]
"""Returns the paths to write or delete in a folder that exists, or raises."""


def write(folder: Path, copy: Copy, policy: EditPolicy) -> None:
    """Makes `folder` match a copy, as far as the policy says. A new folder appears whole or not at all."""
    try:
        if os.path.lexists(folder):
            _update(folder, copy, policy(folder, copy))
        else:
            with scratch_folder(folder.parent) as scratch:
                copy.write_to(scratch)
                rename(scratch, folder)
    except OSError:
        # Another process may have made the same copy.
        if not folder.is_dir() or policy(folder, copy):
            raise


def followed(folder: Path) -> Path:
    """Returns the folder that a link leads to, or else the path as it is."""
    return folder.resolve() if is_link(folder) and folder.is_dir() else folder


def refusing_edits(folder: Path, copy: Copy, revisions: Callable[[], Sequence[Sequence[File]]]) -> list[str]:
    """The policy of `fetch --to`: the folder has part of this version, or is exactly one of the `revisions`."""
    found = _compare(folder, copy)
    is_unedited = all(difference is Difference.MISSING for difference in found.differences.values())
    if not is_unedited or found.generated or found.no_longer_ignored:  # Only then are the revisions worth finding.
        known = revisions()
        found = _compare(folder, copy, Ownership(files=hashes(file for files in known for file in files)))
        is_unedited = any(_is_explained_by(files, found) for files in [(), *known])
    if not is_unedited or found.no_longer_ignored or not (found.files or _is_empty(found)):
        name = copy.package.name
        message = f"{folder} already exists, and is not an unedited copy of a revision of {name} that was fetched here."
        hint = "Name a new or empty folder."
        raise SkillError(Code.CONFLICT, message, hint, path=str(folder))
    return list(found.differences)


def keeping_edits(folder: Path, copy: Copy, written: Hashes, warn: Warn) -> set[str]:
    """The policy of `load --into`: an edit stays, or is renamed if the update from `written` changes its path."""
    found = _compare(folder, copy, Ownership(files=written))
    edits = set(found.edits)
    unchanged_upstream = {path for path, _ in written & hashes(copy.files)}
    for path in sorted(edits & unchanged_upstream):
        warn(f"{folder / path} has been changed, and was kept as it is. Delete it for a fresh copy.")
    own = copy.paths
    to_write = own.intersection(found.differences) - (edits & unchanged_upstream)
    in_the_way = (edits | folders_of(edits)) & to_write | edits & folders_of(to_write)
    for path in sorted(in_the_way):
        backup = _backup_path(folder, path, own)
        replace(folder / path, backup)
        warn(f"{copy.package.name} has its own {path}, so the one that was there is now {backup}.")
    return to_write | (found.differences.keys() - own - edits)


def update_working_copy(place: Path, copy: Copy, state_dir: Path, warn: Warn) -> None:
    """Makes a working copy at `place`. A folder that we did not write stays as it is, and must have the copy's files.

    Receipts in the state folder say which files we wrote there, and which of them the skill had as executable.
    """
    home = state_dir / "loaded" / "v1"
    receipts = Records[Mapping[str, str]](home / "receipts", home / "tmp", writable=True)
    modes = Records[dict[str, bool]](home / "modes", home / "tmp", writable=True)
    folder = followed(place)
    key = os.path.realpath(place)
    if folder != place:  # A script could point the link at another working copy, whose receipt must not count.
        key = f"{Path(os.path.realpath(place.parent), place.name)} -> {key}"
    receipt = {file.path: file.sha256 for file in copy.files}
    written = receipts.get(key) or {}
    if not written or not folder.is_dir():
        found = _compare(folder, copy)
        if not _is_empty(found):
            is_unusable = folder != place or NOT_A_FOLDER in found.files
            if is_unusable or {Difference.MISSING, Difference.CHANGED} & {*found.differences.values()}:
                message = f"{place} already exists, and is not a copy of this version of {copy.package.name}."
                raise SkillError(Code.CONFLICT, message, "Load into another folder.", path=str(place))
            return
        receipts.put(key, receipt)  # First, so that a copy that is killed is still ours.
    old_modes = dict.fromkeys(written, False) | (modes.get(key) or {})
    files = [
        _with_users_mode(folder, file) if old_modes.get(file.path) == file.executable else file for file in copy.files
    ]
    write(folder, copy._replace(files=files), partial(keeping_edits, written=frozenset(written.items()), warn=warn))
    receipts.put(key, receipt)
    modes.put(key, {file.path: file.executable for file in copy.files})


def _with_users_mode(folder: Path, file: File) -> File:
    """Returns a file with the mode that it has in the folder, if it is there."""
    path = folder / file.path
    return file._replace(executable=bool(path.stat().st_mode & 0o100)) if os.path.isfile(path) else file


def _compare(folder: Path, copy: Copy, ours: Ownership = UNOWNED) -> Comparison:
    """Compares a copy, wherever the links on the way to it lead. A missing folder is an empty one."""
    real = Path(os.path.realpath(folder.parent), folder.name)
    found = compare(real, copy, ours, skip=partial(_is_scratch, copy=copy))
    if found and found.error:
        raise SkillError.of([found.error])
    return found or Comparison({}, {file.path: Difference.MISSING for file in copy.files}, [])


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


def _backup_path(folder: Path, path: str, own: set[str]) -> Path:
    """Returns the first of `PATH.orig`, `PATH.orig2` and so on that is neither on disk nor among the skill's `own`."""
    taken = own | folders_of(own)
    names = (f"{path}.orig{number if number > 1 else ''}" for number in count(1))
    return next(folder / name for name in names if name not in taken and not os.path.lexists(folder / name))


def _update(folder: Path, copy: Copy, paths: Collection[str]) -> None:
    """Makes these paths in a folder as the copy has them, and deletes those that it lacks.

    The folder is not replaced, because it may be a mount point or someone's working folder.
    """
    own = copy.paths
    if paths:
        with scratch_folder(folder) as scratch:
            copy.write_to(scratch, without=own.difference(paths))
            for path in set(paths) - own:
                _delete(folder, path)
            # The manifest goes last, so that a copy that was killed does not look like a skill.
            for path in sorted(own.intersection(paths), key=lambda path: (path == copy.package.manifest, path)):
                _clear_old_folder(folder / path)
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                replace(scratch / path, folder / path)
    for name in os.listdir(folder):
        if _is_scratch(name, copy):  # Left by an update that was killed.
            remove(folder / name)


def _is_scratch(path: str, copy: Copy) -> bool:
    """Whether a path is a folder in which `_update` stages its files."""
    if not path.startswith(SCRATCH_PREFIX) or not re.fullmatch("[0-9a-f]{12}", path.removeprefix(SCRATCH_PREFIX)):
        return False
    return all(file.path.partition("/")[0] != path for file in copy.files)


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

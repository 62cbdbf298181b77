"""Reads what is in an installed skill's folder, leaving out differences that are not edits."""

import os
import re
import stat
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import hash_file, is_link, walk
from canarchy_skills.formats.copy import Copy
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.digest import File, sha256
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.limits import MIB, Limits
from canarchy_skills.model.paths import base, folders_of, is_os_junk
from canarchy_skills.model.secret_files import is_secret_file
from canarchy_skills.model.skill import ENTRY
from canarchy_skills.project.install.generated import (
    IGNORE_FILE,
    OwnPaths,
    ignored,
    is_always_generated,
    is_package,
    outermost,
    run_by_agents,
)
from canarchy_skills.project.install.project_ignores import ignored_by_project, is_data

Hashes = frozenset[tuple[str, str]]
"""Files, each as its path and its SHA-256. A path may come with several hashes."""

NOT_A_FOLDER = ""
"""The one path in the contents of something that is not a real folder."""

_LARGEST_TEXT = 128 * MIB
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


class FileOnDisk(NamedTuple):
    sha256: str
    executable: bool | None
    """None where the system keeps no modes."""


_NOT_A_FILE = FileOnDisk("", None)


class FolderContents(NamedTuple):
    files: Mapping[str, FileOnDisk]
    link_to: Path | None = None
    """Where the folder leads, if it is a link."""
    generated: Sequence[str] = ()
    """The files and whole folders that using the skill has left, secrets included. They are not among `files`.

    One that has the path of a wanted file stands in for it.
    """
    no_longer_ignored: Sequence[str] = ()
    """The files that the installed version ignores, and the wanted one does not."""
    is_broken_link: bool = False

    def files_not_in(self, known: Hashes) -> list[str]:
        return sorted(path for path, file in self.files.items() if (path, file.sha256) not in known)


class FolderVersion(NamedTuple):
    """One version of a folder, as we would install it."""

    fetched: Fetched
    copy: Copy

    def read(self, path: str) -> bytes:
        return self.copy.read(path, self.fetched.read)


def hashes(files: Iterable[File]) -> Hashes:
    return frozenset((file.path, file.sha256) for file in files)


def read_folder(
    folder: Path,
    wanted: Hashes = frozenset(),
    known: Hashes = frozenset(),
    *,
    version: FolderVersion | None = None,
    earlier: Sequence[FolderVersion] = (),
    belongs_at: Path | None = None,
) -> FolderContents | None:
    """Returns the files in a folder, or None if nothing is there.

    A file that differs from a `wanted` or `known` one only by Git's conversions gets that one's hash.
    `version` has the bytes of the wanted files, and `earlier` those of known ones, where they are at hand.
    `belongs_at` is the place of a folder that has been set aside.
    """
    if not os.path.lexists(folder):
        return None
    if is_link(folder):
        target = Path(os.path.realpath(folder))
        return FolderContents({NOT_A_FOLDER: _NOT_A_FILE}, link_to=target, is_broken_link=not os.path.exists(folder))
    if not folder.is_dir():
        return FolderContents({NOT_A_FOLDER: _NOT_A_FILE})

    expected = wanted | known
    versions = [version, *earlier] if version else earlier
    own = OwnPaths(path for path, _ in expected)
    entries = dict(walk(folder, whole=lambda path: is_package(path) and not own.collide_with(path)))
    has_modes = _has_modes(entries.values())
    files = {}
    for path in own.files & entries.keys():
        file = _read_file(entries[path], has_modes)
        if file.sha256 and (path, file.sha256) not in expected:
            file = file._replace(sha256=_hash_before_git(folder, path, wanted, known, versions) or file.sha256)
        if (path, file.sha256) in expected or not is_os_junk(path):
            files[path] = file
    added = {path for path in entries.keys() - own.files if not is_os_junk(path)}
    added -= {path for path in added if _is_apple_double(path, entries[path])}
    changed = {path for path, file in files.items() if (path, file.sha256) not in expected}
    if not added and not changed:
        return FolderContents(files)

    movable = {path for path in added if not own.collide_with(path)}
    generated = {path for path in movable if is_always_generated(path, own)}
    if expected:  # Otherwise there is no telling the user's files from the skill's.
        replaceable = {path for path in changed - own.folders if own.files.isdisjoint(folders_of([path]))}
        generated.update(filter(is_secret_file, replaceable))
        candidates = movable.union(filter(is_data, replaceable)) - generated
        generated |= _kept_out_of_git(folder, belongs_at or folder, candidates, version)
    ignored_before = _ignored_by_installed_version(folder, movable - generated, files, expected)
    ignored_now = ignored_before
    running = set()
    if version:
        ignored_now = ignored(movable - generated, _ignore_files(version))
        running = _run_by_agents(folder, ignored_before | ignored_now, version)
    generated |= ignored_now - running
    no_longer_ignored = ignored_before - ignored_now - running
    files.update({path: _read_file(entries[path], has_modes) for path in added - generated - no_longer_ignored})
    files = {path: file for path, file in files.items() if path not in generated}
    shared_folders = own.folders.union(folders_of(added - generated))
    outermost_generated = outermost(generated, shared_folders)
    return FolderContents(files, generated=outermost_generated, no_longer_ignored=sorted(no_longer_ignored))


def _has_modes(entries: Iterable[os.DirEntry[str]]) -> bool:
    """Whether a folder's disk keeps modes. WSL and Docker show every file of a Windows disk as 777."""
    modes = (stat.S_IMODE(entry.stat().st_mode) for entry in entries if entry.is_file(follow_symlinks=False))
    return sys.platform != "win32" and any(mode != 0o777 for mode in modes)


def _read_file(entry: os.DirEntry[str], has_modes: bool) -> FileOnDisk:
    if not entry.is_file(follow_symlinks=False):
        return _NOT_A_FILE
    executable = bool(entry.stat().st_mode & 0o100) if has_modes else None
    return FileOnDisk(hash_file(entry.path), executable)


def _is_apple_double(path: str, entry: os.DirEntry[str]) -> bool:
    """Whether this is a `._NAME` in which macOS keeps a file's attributes, on a disk that has no place for them."""
    is_command = path.lower().startswith("commands/")  # An agent takes any file there for one, even with such a start.
    if is_command or not entry.name.startswith("._") or not entry.is_file(follow_symlinks=False):
        return False
    with open(entry.path, "rb") as file:
        return file.read(len(_APPLE_DOUBLE)) == _APPLE_DOUBLE


def _kept_out_of_git(folder: Path, place: Path, paths: Collection[str], version: FolderVersion | None) -> set[str]:
    """Returns the `paths` that the project ignores at `place`, and that no agent acts on by itself."""
    by_project = set()
    with suppress(SkillError):  # If the repository cannot be read, they count as edits, which loses nothing.
        by_project = ignored_by_project(place, paths)
    return by_project - _run_by_agents(folder, by_project, version) if version else by_project


def _ignored_by_installed_version(
    folder: Path, added: Collection[str], files: Mapping[str, FileOnDisk], expected: Hashes
) -> set[str]:
    """Returns the `added` files that the skill's own, unedited `.gitignore` files name."""
    rule_files = {(path, file_hash) for path, file_hash in expected if base(path) == IGNORE_FILE}
    if rule_files and not files and ENTRY not in added:
        return set(added)  # A pull has deleted the skill, rules and all, and left what they ignored.
    intact = [path for path, file in files.items() if (path, file.sha256) in rule_files]
    return ignored(added, {path: (folder / path).read_bytes() for path in intact})


def _ignore_files(version: FolderVersion) -> dict[str, bytes]:
    return {file.path: version.read(file.path) for file in version.copy.files if base(file.path) == IGNORE_FILE}


def _run_by_agents(folder: Path, added: Collection[str], version: FolderVersion) -> set[str]:
    added = {path for path in added if not is_secret_file(path)}  # A hook may read one, and it is still the user's.
    if not added:
        return set()
    from canarchy_skills.gitconfig.work_tree import read_regular_file  # An idle sync seldom gets here.

    def read(path: str) -> bytes:
        return read_regular_file(folder / path, _LARGEST_TEXT) if path in added else version.read(path)

    return run_by_agents(added, version.fetched.skill, version.copy.files, read, Limits())


def _hash_before_git(
    folder: Path, path: str, wanted: Hashes, known: Hashes, versions: Sequence[FolderVersion]
) -> str | None:
    """Returns the hash of the wanted, or else known, text that Git would have converted into this file."""
    if (folder / path).stat().st_size >= _LARGEST_TEXT:
        return None
    data = (folder / path).read_bytes()
    if b"\0" in data[:8000]:  # Git's test for a binary file.
        return None
    text = _as_git_stores_it(data)
    for version in versions:
        for file in version.copy.files:
            if file.path == path and _as_git_stores_it(version.read(path)) == text:
                return file.sha256
    # A receipt has only hashes, which can be matched if the text had one kind of line end throughout.
    for expected in (wanted, known):
        for candidate in (sha256(text), sha256(text.replace(b"\n", b"\r\n"))):
            if (path, candidate) in expected:
                return candidate
    return None


def _as_git_stores_it(data: bytes) -> bytes:
    """Returns a text with LF line ends, and without the ids that the `ident` attribute fills in."""
    with_lf = re.sub(rb"(?<!\r)\r++\n", b"\n", data)
    return re.sub(rb"\$Id: [0-9a-f]{40,64} \$", b"$Id$", with_lf)

"""Compares a folder with known versions of a skill. This is the one definition of an edit.

An edit is a file that no known version has with those bytes. These are not edits: a missing file, a mode, Git's
conversions of line ends, what the OS leaves, generated files, and a skill's own secret file that the user filled in.
"""

import os
import re
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Self

from canarchy_skills.disk.files import hash_file, is_link, walk
from canarchy_skills.install.copy import Copy, Hashes, hashes
from canarchy_skills.install.generated import OwnPaths, generated_files, is_package, outermost
from canarchy_skills.model.digest import File, digest, sha256
from canarchy_skills.model.errors import Fault, SkillError, disk_errors
from canarchy_skills.model.limits import MIB
from canarchy_skills.model.paths import folders_of, is_os_junk

NOT_A_FOLDER = ""
"""The one path in something that cannot be read as a real folder."""

_LARGEST_TEXT = 128 * MIB
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


class Ownership(NamedTuple):
    """The files that we may have written in a folder, and for which skills."""

    skills: frozenset[str] = frozenset()
    files: Hashes = frozenset()
    """Empty if the skill is unavailable, and we have no receipt."""
    proven: Hashes = frozenset()
    """Those of `files` that are more than claimed."""
    copies: tuple[Copy, ...] = ()
    """The versions whose bytes can be read."""
    link_to: Path | None = None
    """Where it leads, if it is a link that we made."""

    @classmethod
    def of_copy(cls, skill: str, copy: Copy) -> Self:
        files = copy.in_any_form
        return cls(frozenset([skill]), files, files, (copy,))

    @classmethod
    def of_hashes(cls, skill: str, files: Iterable[tuple[str, str]], *, is_proof: bool) -> Self:
        files = frozenset(files)
        return cls(frozenset([skill]), files, files if is_proof else frozenset())

    def combined_with(self, other: Self) -> Self:
        return self._replace(
            skills=self.skills | other.skills,
            files=self.files | other.files,
            proven=self.proven | other.proven,
            copies=self.copies + other.copies,
            link_to=self.link_to or other.link_to,
        )


UNOWNED = Ownership()


class Difference(Enum):
    """How a path differs from the wanted version."""

    ADDED = "was added"
    MISSING = "is missing"
    CHANGED = "differs"
    MODE = "has the wrong mode"


class FileOnDisk(NamedTuple):
    is_regular: bool = False
    sha256: str = ""
    """Empty unless some version has this path. Other files may be large or private, and are not read."""
    executable: bool | None = None
    """None where the disk keeps no modes."""


class Comparison(NamedTuple):
    """What is in a folder, and how it differs from the wanted version and from what is ours."""

    files: Mapping[str, FileOnDisk]
    """A file that differs from a version's only by Git's conversions has that one's hash."""
    differences: Mapping[str, Difference]
    """From the wanted version. With none, every file is added."""
    edits: Sequence[str]
    """The `files` that are the user's."""
    has_unverified_files: bool = False
    """Whether some file is neither wanted nor proven to be ours, so that replacing it needs a backup."""
    generated: Sequence[str] = ()
    """The files and whole folders that using the skill has left, secrets included. They are not among `files`.

    One that has the path of a wanted file stands in for it.
    """
    no_longer_ignored: Sequence[str] = ()
    """The files that the installed version ignores, and the wanted one does not. They are not among `files`."""
    link_to: Path | None = None
    """Where the folder leads, if it is a link."""
    is_broken_link: bool = False
    error: Fault | None = None
    """Why the folder could not be read."""

    def describe(self) -> list[str]:
        """Returns the differences in words."""
        if NOT_A_FOLDER in self.files:
            return [f"it is a link to {self.link_to}" if self.link_to else "it is not a real folder"]
        return [f"{path} {difference.value}" for path, difference in self.differences.items()]


_NOT_A_FOLDER = Comparison({NOT_A_FOLDER: FileOnDisk()}, {NOT_A_FOLDER: Difference.ADDED}, [NOT_A_FOLDER])


def compare(
    folder: Path,
    wanted: Copy | None = None,
    ours: Ownership = UNOWNED,
    *,
    belongs_at: Path | None = None,
    skip: Callable[[str], bool] = lambda path: False,
) -> Comparison | None:
    """Returns how a folder compares, or None if nothing is there. An error in reading it is part of the result.

    `belongs_at` is the place of a folder that has been set aside. The paths that `skip` accepts are left out.
    """
    if not os.path.lexists(folder):
        return None
    if is_link(folder):
        link = _NOT_A_FOLDER._replace(link_to=Path(os.path.realpath(folder)))
        if link.link_to == ours.link_to:
            return link._replace(edits=[])
        return link._replace(is_broken_link=not os.path.exists(folder))
    if not folder.is_dir():
        return _NOT_A_FOLDER._replace(has_unverified_files=True)
    try:
        with disk_errors():
            return _compare_folder(folder, wanted, ours, belongs_at or folder, skip)
    except SkillError as error:
        return _NOT_A_FOLDER._replace(error=error.faults[0])


def files_with_digest(folder: Path, expected: str) -> Hashes:
    """Returns a folder's files if together they have this digest, and else none."""
    comparison = compare(folder)
    if not comparison or not all(file.is_regular for file in comparison.files.values()):
        return frozenset()
    try:
        files = [File(path, hash_file(folder / path), bool(it.executable), 0) for path, it in comparison.files.items()]
    except OSError:
        return frozenset()
    return hashes(files) if digest(files) == expected else frozenset()


def is_junk(path: str, entry: os.DirEntry[str]) -> bool:
    """Whether Finder, Python or macOS has left this file. macOS keeps attributes in `._NAME` on some disks."""
    if is_os_junk(path):
        return True
    is_command = path.lower().startswith("commands/")  # An agent takes any file there for one, even with such a start.
    if is_command or not entry.name.startswith("._") or not entry.is_file(follow_symlinks=False):
        return False
    with open(entry.path, "rb") as file:
        return file.read(len(_APPLE_DOUBLE)) == _APPLE_DOUBLE


def _compare_folder(
    folder: Path, wanted: Copy | None, ours: Ownership, place: Path, skip: Callable[[str], bool]
) -> Comparison:
    wanted_hashes = wanted.in_any_form if wanted else frozenset()
    expected = wanted_hashes | ours.files
    own = OwnPaths(expected)
    listing = walk(folder, whole=lambda path: skip(path) or (is_package(path) and not own.collide_with(path)))
    entries = {path: entry for path, entry in listing if not skip(path)}
    has_modes = _has_modes(entries.values())

    files = {}
    for path, entry in entries.items():
        file = FileOnDisk()
        if entry.is_file(follow_symlinks=False):
            file_hash = _known_hash(entry, path, wanted, wanted_hashes, ours) if path in own.files else ""
            executable = bool(entry.stat().st_mode & 0o100) if has_modes else None
            file = FileOnDisk(True, file_hash, executable)
        if (path, file.sha256) in expected or not is_junk(path, entry):
            files[path] = file

    unexpected = {path for path, file in files.items() if (path, file.sha256) not in expected}
    generated, no_longer_ignored = generated_files(folder, place, files.keys(), unexpected, own, wanted)
    shared_folders = own.folders | folders_of(files.keys() - generated) if generated else set()
    files = {path: file for path, file in files.items() if path not in generated and path not in no_longer_ignored}
    verified = wanted_hashes | ours.proven
    return Comparison(
        files,
        _differences(files, wanted.files if wanted else (), generated),
        edits=sorted(unexpected & files.keys()),
        has_unverified_files=any((path, file.sha256) not in verified for path, file in files.items()),
        generated=outermost(generated, shared_folders),
        no_longer_ignored=sorted(no_longer_ignored),
    )


def _differences(
    files: Mapping[str, FileOnDisk], wanted: Sequence[File], generated: Collection[str]
) -> dict[str, Difference]:
    added = files.keys() - {file.path for file in wanted}
    differences = dict.fromkeys(sorted(added), Difference.ADDED)
    for file in wanted:
        on_disk = files.get(file.path)
        if on_disk is None:
            if file.path not in generated:
                differences[file.path] = Difference.MISSING
        elif on_disk.sha256 != file.sha256:
            differences[file.path] = Difference.CHANGED
        elif on_disk.executable not in (None, file.executable):
            differences[file.path] = Difference.MODE
    return differences


def _has_modes(entries: Iterable[os.DirEntry[str]]) -> bool:
    """Whether a folder's disk keeps modes. WSL and Docker show every file of a Windows disk as 777."""
    modes = (stat.S_IMODE(entry.stat().st_mode) for entry in entries if entry.is_file(follow_symlinks=False))
    return sys.platform != "win32" and any(mode != 0o777 for mode in modes)


def _known_hash(entry: os.DirEntry[str], path: str, wanted: Copy | None, wanted_hashes: Hashes, ours: Ownership) -> str:
    """Returns a file's hash, or that of the wanted or else known text which Git would have converted into it."""
    file_hash = hash_file(entry.path)
    is_known = (path, file_hash) in wanted_hashes or (path, file_hash) in ours.files
    if is_known or entry.stat().st_size >= _LARGEST_TEXT:
        return file_hash
    data = Path(entry).read_bytes()
    if b"\0" in data[:8000]:  # Git's test for a binary file.
        return file_hash
    text = _as_git_stores_it(data)
    for copy in filter(None, (wanted, *ours.copies)):
        for file in copy.files:
            if file.path == path and _as_git_stores_it(copy.read(path)) == text:
                return file.sha256
    # A receipt has only hashes, which can be matched if the text had one kind of line end throughout.
    for expected in (wanted_hashes, ours.files):
        for candidate in (sha256(text), sha256(text.replace(b"\n", b"\r\n"))):
            if (path, candidate) in expected:
                return candidate
    return file_hash


def _as_git_stores_it(data: bytes) -> bytes:
    """Returns a text with LF line ends, and without the ids that the `ident` attribute fills in."""
    with_lf = re.sub(rb"(?<!\r)\r++\n", b"\n", data)
    return re.sub(rb"\$Id: [0-9a-f]{40,64} \$", b"$Id$", with_lf)

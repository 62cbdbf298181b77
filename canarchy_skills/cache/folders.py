"""Skills' folders, each named by its digest. Nothing here is synced to disk, as every use checks it.

A file that a skill's last revision also has is a hard link to that one. Links join only the same path in skills of one
name, so a folder has no links within itself, and a copy of it is made of separate files whatever tool makes it.
"""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from canarchy_skills.cache.records import Records
from canarchy_skills.disk.files import (
    has_mode,
    hash_file,
    may_empty,
    named_like,
    remove,
    rename,
    replace,
    scratch_folder,
    walk,
    write_into,
)
from canarchy_skills.model.digest import File, digest
from canarchy_skills.model.paths import folders_of
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.protocols import Progress


class Draft:
    """A skill's folder while it is built in the scratch folder. `earlier` has the files of its last revision."""

    def __init__(self, path: Path, earlier: dict[str, os.DirEntry[str]]) -> None:
        self.path = path
        self.files: set[File] = set()
        self.size = 0
        self._earlier = earlier

    def write(self, file: File, data: bytes) -> None:
        earlier = self._earlier.get(file.path)
        if not earlier or not _try_to_link(earlier, self.path / file.path, file):
            write_into(self.path, file.path, data, file.executable, read_only=True)
        self.files.add(file)
        self.size += file.size


class Folders:
    """The cache's `skills` folder. `latest` says which digest was last stored for each name."""

    def __init__(self, root: Path, scratch: Path, latest: Records[str]) -> None:
        self._root = root
        self._scratch = scratch
        self._latest = latest
        self._drafts: dict[str, Draft] = {}

    def path(self, sha256: str) -> Path:
        return self._root / sha256

    def is_intact(self, files: Collection[File]) -> bool:
        """Whether the skill's folder has these files, with these bytes and modes, and nothing else."""
        try:
            on_disk = dict(walk(self.path(digest(files))))
            if len(on_disk) != len(files):
                return False
            return all(file.path in on_disk and matches(on_disk[file.path], file) for file in files)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return False

    def has_digest(self, sha256: str, executables: Collection[str]) -> bool:
        """Whether a folder's files have the digest that names it. `executables` counts where files have no modes."""
        files = []
        try:
            for path, entry in walk(self.path(sha256)):
                if not entry.is_file(follow_symlinks=False):
                    return False
                expected = path in executables
                is_executable = expected if has_mode(entry, expected) else not expected
                files.append(File(path, hash_file(entry.path), is_executable, entry.stat().st_size))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return False
        return digest(files) == sha256

    def find_file(self, path: str, file_hash: str) -> Path | None:
        """Returns the file with this path and hash from whichever skill has it. This looks in every folder."""
        for folder in self._all():
            with suppress(OSError):
                if (folder / path).is_file() and hash_file(folder / path) == file_hash:
                    return folder / path
        return None

    @contextmanager
    def draft(self, name: str) -> Iterator[Draft]:
        """Yields an empty draft of the skill `name`, which is deleted after the block unless `add` has taken it."""
        with self._private_draft(name) as draft:
            self._drafts[name] = draft
            try:
                yield draft
            finally:
                self._drafts.pop(name, None)

    @contextmanager
    def _private_draft(self, name: str) -> Iterator[Draft]:
        """Yields a draft that no other thread's `add` can take."""
        with scratch_folder(self._scratch) as path:
            yield Draft(path, self._latest_files(name))

    def add(self, name: str, files: Collection[File], read: Callable[[File], bytes]) -> None:
        """Stores a revision of the skill `name`. It completes that name's draft, unless that has any other file."""
        begun = self._drafts.pop(name, None)
        drafting = nullcontext(begun) if begun and begun.files.issubset(files) else self._private_draft(name)
        with drafting as draft:
            for file in files:
                if file not in draft.files:
                    draft.write(file, read(file))
            self._move_into_place(draft.path, files)
        with suppress(PermissionError):  # The records may be another user's, and the skill is complete without one.
            self._latest.put(name, digest(files))

    def may_discard(self, sha256: str) -> bool:
        """Whether we could delete a skill's folder, which another user may have made."""
        return all(may_empty(folder) for folder, _, _ in os.walk(self.path(sha256)))

    def discard(self, sha256: str) -> None:
        """Deletes a skill's folder. It is moved away first, so that no half-deleted skill is ever there."""
        path = self.path(sha256)
        with scratch_folder(self._scratch) as scratch, suppress(FileNotFoundError):
            if path.is_symlink():
                remove(path)
            else:
                if not os.access(path, os.W_OK):
                    os.chmod(path, 0o755)
                rename(path, scratch / "old")

    def keep_only(self, digests: Collection[str], progress: Progress) -> None:
        for path in tracked([path for path in self._all() if path.name not in digests], "Removing", progress):
            if self.may_discard(path.name):
                self.discard(path.name)
        with suppress(PermissionError):
            self._latest.keep_only({name for name, sha256 in self._latest.items() if sha256 in digests})

    def _move_into_place(self, new: Path, files: Collection[File]) -> None:
        """Makes the folder `new` read-only, and renames it to its digest. A damaged folder there is replaced."""
        self._root.mkdir(exist_ok=True)
        mode = self._folder_mode()
        for folder in folders_of(file.path for file in files):
            os.chmod(os.path.join(new, folder), mode)
        os.chmod(new, mode | stat.S_IWUSR)  # A folder must be writable to be moved to another parent.
        target = self.path(digest(files))
        # Another process may be doing the same. Whichever copy lands is the right one.
        for tries_left in reversed(range(3)):
            try:
                rename(new, target)
                break
            except OSError:
                if self.is_intact(files):
                    break
                if not tries_left:
                    raise
                self._repair_shared_files(target, new, files)
                self.discard(target.name)
        with suppress(OSError):
            os.chmod(target, mode)

    def _all(self) -> list[Path]:
        return named_like(self._root, "[0-9a-f]{64}")

    def _latest_files(self, name: str) -> dict[str, os.DirEntry[str]]:
        """Returns the files, by path, of the last folder that was stored for a skill of this name."""
        if sys.platform == "win32":  # To delete one link there, every link to the file must be made writable.
            return {}
        try:
            sha256 = self._latest.get(name)
        except PermissionError:
            return {}
        return _files_in(self.path(sha256)) if sha256 else {}

    def _repair_shared_files(self, damaged: Path, intact: Path, files: Iterable[File]) -> None:
        """Gives each folder that shares a damaged file with the folder `damaged` the right one, from `intact`."""
        on_disk = _files_in(damaged)
        for file in files:
            entry = on_disk.get(file.path)
            with suppress(OSError):  # What is left is repaired when it is used.
                if entry and entry.stat(follow_symlinks=False).st_nlink > 1 and not matches(entry, file):
                    for link in self._links_to(entry, file.path):
                        self._relink(link, intact / file.path)

    def _links_to(self, entry: os.DirEntry[str], path: str) -> list[Path]:
        """Returns the file at `path` in each folder where it is the same file as `entry`."""
        status = entry.stat(follow_symlinks=False)
        links = []
        for folder in self._all():
            link = folder / path
            with suppress(OSError):
                # The walk follows no symbolic link, which could lead to a file of the user's.
                if os.path.samestat(link.lstat(), status) and path in _files_in(folder):
                    links.append(link)
        return links

    def _relink(self, link: Path, source: Path) -> None:
        """Replaces a file with a link to `source`. It is not written to, as a user may have a link to it too."""
        mode = link.parent.stat().st_mode
        is_read_only = not os.access(link.parent, os.W_OK)
        with scratch_folder(self._scratch) as scratch:
            os.link(source, scratch / "link")
            if is_read_only:
                link.parent.chmod(mode | stat.S_IWUSR)
            try:
                replace(scratch / "link", link)
            finally:
                if is_read_only:
                    link.parent.chmod(mode)

    def _folder_mode(self) -> int:
        """Returns a read-only mode. In a cache that a group shares, the group may still write, so as to prune."""
        shared = stat.S_ISGID | stat.S_IWGRP
        is_shared = self._root.stat().st_mode & shared == shared
        return 0o555 | shared if is_shared else 0o555


def _files_in(folder: Path) -> dict[str, os.DirEntry[str]]:
    """Returns a folder's files by path, or none if it is missing, cannot be read, or is a link to elsewhere."""
    try:
        return {} if folder.is_symlink() else dict(walk(folder))
    except OSError:
        return {}


def _try_to_link(source: os.DirEntry[str], target: Path, file: File) -> bool:
    """Makes a hard link to `source` if that is `file` and is still read-only. Returns whether it did."""
    try:
        if source.stat(follow_symlinks=False).st_mode & 0o222 or not matches(source, file):
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
        os.link(source, target)
    except OSError:  # The disk may have no hard links, and Linux refuses one to another user's file.
        return False
    return True


def matches(entry: os.DirEntry[str], file: File) -> bool:
    """Whether what is on disk is a regular file with the bytes and the mode of `file`."""
    return (
        entry.is_file(follow_symlinks=False)
        and entry.stat().st_size == file.size
        and has_mode(entry, file.executable)
        and hash_file(entry.path, file.size) == file.sha256
    )

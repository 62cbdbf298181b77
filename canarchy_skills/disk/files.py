"""Files and folders: paths under the home folder, guarded reads, and writes that appear whole or not at all."""

from __future__ import annotations

import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import fits_windows, parent

StrPath = str | os.PathLike[str]
SCRATCH_PREFIX = ".skills-"
LEFTOVER = rf"{re.escape(SCRATCH_PREFIX)}[0-9a-f]{{12}}|\..+\.[0-9a-f]{{12}}\.tmp"
"""The names that `scratch_folder` and `replacing` leave behind when they are killed."""
IGNORE_EVERYTHING = b"# Written by `skills`. Nothing here belongs in Git.\n*\n"
"""The `.gitignore` of a folder that is all ours."""
_BINARY = getattr(os, "O_BINARY", 0)
_CHUNK_BYTES = 2**16
_RENAME_PAUSE_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 1, 2)


def absolute(path: StrPath) -> Path:
    """Returns a path that the user gave. An address is refused: as a path, its password would escape `redact`."""
    if isinstance(path, str) and re.match(r"[A-Za-z][A-Za-z0-9+]+://", path):
        hint = "Download the file, and give its path on this machine."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{path} is an address, and not a path.", hint)
    return Path(os.path.abspath(expand_home(os.fspath(path))))


def has_home() -> bool:
    return os.path.expanduser("~") != "~"


def expand_home(path: str) -> str:
    """Expands `~`. With no home it would stay a relative path, which a cloned project could supply."""
    if (path == "~" or path.startswith("~/")) and not has_home():
        return f"{_temporary_home()}{path[1:]}"
    return os.path.expanduser(path)


def _temporary_home() -> Path:
    """Returns a temporary folder that only this user can write to."""
    import tempfile

    if sys.platform == "win32":  # Its temporary folder is the user's own.
        return Path(tempfile.gettempdir(), "canarchy-skills-home")
    folder = Path(tempfile.gettempdir(), f"canarchy-skills-{os.geteuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        message = f"You have no home folder, and the fallback {folder} is not private to you."
        raise SkillError(Code.IO_FAILED, message, "Set HOME to a folder that you may write to.", path=str(folder))
    return folder


def read_if_there(path: StrPath) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_known_file(path: str, size: int) -> bytes:
    """Returns a whole file that should have `size` bytes. A file object would add half to the time for a small one."""
    descriptor = os.open(path, os.O_RDONLY | _BINARY)
    try:
        data = os.read(descriptor, size + 1)  # The byte that does not come shows that this is the end.
        if len(data) == size:
            return data
    finally:
        os.close(descriptor)
    return Path(path).read_bytes()


def read_regular_file(path: Path, at_most: int) -> bytes:
    """The first bytes of an untrusted file. A missing file, a FIFO and a device read as empty."""
    if not os.path.isfile(path):
        return b""
    # Some files under /proc have no size, and make a reader wait.
    size = min(os.path.getsize(path), at_most)
    with open(path, "rb") as file:
        return file.read(size)


def may_write_in(folder: Path) -> bool:
    """Whether we may write in a folder or, if it is not there yet, create it."""
    while not os.path.exists(folder) and folder != folder.parent:
        folder = folder.parent
    return os.access(folder, os.W_OK)


@contextmanager
def replacing(path: StrPath, *, durable: bool = False, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Opens a file that replaces `path` in one step at the end of the block, and keeps its owner and mode.

    `durable` waits for the disk. The user's files need that; what is checked when read does not.
    `scratch` is the folder for the unfinished file, if that is not to be beside `path`.
    """
    target = os.path.realpath(path) if is_link(path) else os.fspath(path)  # A `Path` would double the time.
    folder, name = os.path.split(target)
    original = None
    with suppress(FileNotFoundError, NotADirectoryError):
        original = os.stat(target)
    if original and not os.path.isfile(target) and not os.path.isdir(target):  # Root could replace even /dev/null.
        raise SkillError(Code.IO_FAILED, f"{target} is not a regular file.", "Name a file to write to.", path=target)
    for needed in (folder, scratch):
        if needed and not os.path.isdir(needed):
            os.makedirs(needed, exist_ok=True)
    temporary = os.path.join(scratch or folder, f".{name[:64]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if original:
                _copy_owner_and_mode(original, file.fileno(), temporary)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        replace(temporary, target)
    except BaseException:
        remove(temporary)
        raise


def _copy_owner_and_mode(original: os.stat_result, descriptor: int, path: str) -> None:
    """Only root may give a file away. Other users keep its group, if they are in it."""
    if sys.platform != "win32":
        for owner, group in ((-1, original.st_gid), (original.st_uid, -1)):
            with suppress(OSError):
                os.fchown(descriptor, owner, group)
    os.chmod(path, original.st_mode)  # Last, since a change of owner clears the set-id bits.


def write_atomically(path: StrPath, data: bytes, *, durable: bool = False, scratch: Path | None = None) -> None:
    with replacing(path, durable=durable, scratch=scratch) as file:
        file.write(data)


def rename(source: Path | str, target: Path | str) -> None:
    """Moves a file or a folder to a name that is free."""
    _retry_while_open(lambda: os.rename(source, target))


def replace(source: Path | str, target: Path | str) -> None:
    """Moves a file over whatever file is at `target`."""
    _retry_while_open(lambda: os.replace(source, target))


def _retry_while_open(move: Callable[[], None]) -> None:
    """Windows refuses to move a file, or its folder, while a virus scanner or any other program has it open."""
    if sys.platform == "win32":
        for seconds in _RENAME_PAUSE_SECONDS:
            try:
                return move()
            except PermissionError:
                time.sleep(seconds)
    return move()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Makes a new folder, which goes away afterwards unless it was renamed."""
    folder = parent / f"{SCRATCH_PREFIX}{os.urandom(6).hex()}"
    try:
        folder.mkdir(parents=True)
        yield folder
        remove(folder)
    except BaseException:  # Not `finally`: Ctrl-C may come during that removal too.
        remove(folder)
        raise


def write_into(folder: StrPath, path: str, data: bytes, executable: bool, *, read_only: bool = False) -> None:
    """Adds one of a skill's files to a folder that is being built. `path` has passed `check_path`."""
    target = f"{folder}{os.sep}{path}"
    mode = 0o777 if executable else 0o666
    if read_only:
        mode &= ~0o222
    if sys.platform == "win32" and not fits_windows(path):
        raise _unusable_name_error(path)
    try:
        try:
            _create(target, data, mode)
        except FileNotFoundError:  # It is the first in its folder.
            _make_folders(folder, parent(path))
            _create(target, data, mode)
    except (FileExistsError, NotADirectoryError):
        raise _unusable_name_error(path) from None


def _make_folders(top: StrPath, path: str) -> None:
    """Makes a missing folder under `top`. `os.makedirs` would first look whether its parent exists, as most do."""
    try:
        os.mkdir(f"{top}{os.sep}{path}")
    except FileNotFoundError:
        os.makedirs(f"{top}{os.sep}{path}")


def _create(path: str, data: bytes, mode: int) -> None:
    """Writes a file that must not exist yet. A file object would double the system calls for a small one."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, mode)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def _unusable_name_error(path: str) -> SkillError:
    message = f"This disk cannot store {path}: it forbids the name, or cannot tell it from another in the skill."
    hint = "Ask the skill's author to rename the file."
    return SkillError(Code.IO_FAILED, message, hint, path=path)


def walk(
    folder: StrPath, prefix: str = "", *, whole: Callable[[str], bool] | None = None
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields everything under `folder` but its folders, by relative path. Links are not followed.

    A folder whose path `whole` accepts is yielded itself, and not entered.
    """
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        path = prefix + entry.name
        # A junction passes for a folder.
        is_folder = entry.is_dir(follow_symlinks=False) and not (sys.platform == "win32" and is_link(entry.path))
        if is_folder and not (whole and whole(path)):
            yield from walk(entry.path, f"{path}/", whole=whole)
        else:
            yield path, entry


def named_like(folder: Path, shape: str) -> list[Path]:
    """Returns what is in `folder`, if that exists, with a name that matches the regular expression `shape`."""
    return [path for path in folder.glob("*") if re.fullmatch(shape, path.name)]


def hash_file(path: Path | str, size: int | None = None) -> str:
    """Returns the SHA-256 of a file, in hex. A file object would add a quarter to the time for a small one.

    The `size` that it should have spares a small one the second read, which finds the end.
    """
    if size is not None and size < _CHUNK_BYTES:
        return hashlib.sha256(read_known_file(os.fspath(path), size)).hexdigest()
    hasher = hashlib.sha256()
    descriptor = os.open(path, os.O_RDONLY | _BINARY)
    try:
        while chunk := os.read(descriptor, _CHUNK_BYTES):
            hasher.update(chunk)
    finally:
        os.close(descriptor)
    return hasher.hexdigest()


def has_mode(entry: os.DirEntry[str], executable: bool) -> bool:
    """Whether a file has the executable bit that it should. Windows keeps none."""
    return sys.platform == "win32" or bool(entry.stat().st_mode & 0o100) == executable


def may_empty(folder: Path | str) -> bool:
    """Whether we may delete what is directly in a folder, if need be by changing its mode."""
    if sys.platform == "win32":
        return True
    return os.access(folder, os.R_OK | os.W_OK | os.X_OK) or os.stat(folder).st_uid == os.geteuid()


def is_link(path: StrPath) -> bool:
    """Whether there is a symbolic link at `path`, or a Windows junction, which leads anywhere as a link does."""
    if sys.platform == "win32" and os.path.lexists(path):
        return os.lstat(path).st_reparse_tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT)
    return os.path.islink(path)


def remove(path: Path | str) -> None:
    """Deletes a file, a link or a whole folder, read-only or not, if it is there."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if is_link(path):
            os.unlink(path)
        elif os.path.isdir(path):
            with suppress(PermissionError):  # Another user's folder may be open to our group.
                os.chmod(path, 0o700)
            for name in os.listdir(path):
                remove(os.path.join(path, name))
            os.rmdir(path)
        else:
            if sys.platform == "win32":  # It refuses to delete a read-only file.
                os.chmod(path, 0o700)
            os.unlink(path)

"""Locks between processes, shared or exclusive. The system releases them when the process ends.

These are the system's own calls. filelock's native locks have no shared mode, and it is slow to import.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(path: Path, waiting: Callable[[], None], *, shared: bool = False) -> Iterator[None]:
    """Takes the lock at `path` for the block, calling `waiting` first if another process has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    access = os.O_RDONLY if shared else os.O_RDWR
    descriptor = os.open(path, os.O_CREAT | access, 0o666)
    try:
        _acquire(descriptor, waiting, shared)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def locked_folder(folder: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """Locks a folder itself, which every user who can read it can do. Windows and NFS cannot, and get no lock."""
    with ExitStack() as cleanup:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            cleanup.callback(os.close, descriptor)
            _acquire(descriptor, waiting, shared=False)
        yield


if sys.platform == "win32":
    import ctypes
    import msvcrt
    import time
    from ctypes import wintypes

    _LOCKFILE_FAIL_IMMEDIATELY = 1
    _LOCKFILE_EXCLUSIVE_LOCK = 2
    _ERROR_LOCK_VIOLATION = 33
    _OVERLAPPED_BYTES = 32
    _RETRY_SECONDS = 0.05

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)

    def _try_lock(descriptor: int, shared: bool) -> bool:
        """Locks the file's first byte, which need not exist. Returns False if another process has it."""
        handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
        flags = _LOCKFILE_FAIL_IMMEDIATELY
        if not shared:
            flags |= _LOCKFILE_EXCLUSIVE_LOCK
        at_offset_zero = ctypes.create_string_buffer(_OVERLAPPED_BYTES)
        if _kernel32.LockFileEx(handle, flags, 0, 1, 0, at_offset_zero):
            return True
        error = ctypes.get_last_error()
        if error != _ERROR_LOCK_VIOLATION:
            raise ctypes.WinError(error)
        return False

    def _acquire(descriptor: int, waiting: Callable[[], None], shared: bool) -> None:
        if _try_lock(descriptor, shared):
            return
        waiting()
        # LockFileEx can wait too, but Ctrl-C would not interrupt it.
        while not _try_lock(descriptor, shared):
            time.sleep(_RETRY_SECONDS)

else:
    import fcntl

    def _acquire(descriptor: int, waiting: Callable[[], None], shared: bool) -> None:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(descriptor, mode)

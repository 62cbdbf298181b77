"""Locks between processes. The system releases them when their holder dies."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, waiting: Callable[[], None], *, shared: bool = False) -> Iterator[None]:
    """Hold the lock at `path`, calling `waiting` first if another process has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        from contextlib import nullcontext

        from filelock import FileLock

        # filelock has no shared mode, so on Windows only those who want the lock alone wait for each other.
        with nullcontext() if shared else FileLock(path):
            yield
    else:
        # Not filelock, which has no shared mode, writes to its file, and is slow to import.
        import fcntl

        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        descriptor = os.open(path, os.O_CREAT | (os.O_RDONLY if shared else os.O_RDWR), 0o666)
        try:
            try:
                fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                waiting()
                fcntl.flock(descriptor, mode)
            yield
        finally:
            os.close(descriptor)

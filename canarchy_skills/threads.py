"""Runs work in daemon threads. A standard thread pool would keep the process alive after Ctrl-C."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")

_FEWEST_TO_SHARE = 16


class Task(Generic[T]):
    """A call that starts at once, in a thread of its own."""

    _result: T

    def __init__(self, work: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._result = work()
        except BaseException as error:
            self._error = error

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def wait(self, seconds: float | None = None) -> None:
        """Waits for the work to end. Raises `TimeoutError` if it is not done in time."""
        self._thread.join(seconds)
        if self.is_running:
            raise TimeoutError

    def result(self, seconds: float | None = None) -> T:
        """Waits as `wait` does, then returns what the work returned or raises what it raised."""
        self.wait(seconds)
        if self._error:
            raise self._error
        return self._result


def run_parallel(jobs: Sequence[Callable[[], T]], at_once: int = 12) -> list[T]:
    """Returns the jobs' results in order, or raises the first job's error once all have ended."""
    if len(jobs) < 2 or _address_space_is_tight():
        return [job() for job in jobs]
    slots = threading.Semaphore(at_once)

    def run(job: Callable[[], T]) -> T:
        try:
            return job()
        finally:
            slots.release()

    tasks = []
    for job in jobs:
        slots.acquire()
        tasks.append(Task(partial(run, job)))
    for task in tasks:
        task.wait()
    return [task.result() for task in tasks]


def for_each(work: Callable[[T], None], items: Iterable[T], count: int) -> None:
    """Does disk work on `count` items. If they are many, a second thread takes some; more would only wait for the GIL.

    An error or Ctrl-C stops both, and is raised only once no work is under way, so that the caller can clean up.
    """
    remaining = iter(items)
    taking = threading.Lock()
    helping = threading.Lock()
    stopped = threading.Event()

    def run() -> None:
        try:
            while not stopped.is_set():
                with taking:
                    try:
                        item = next(remaining)
                    except StopIteration:
                        return
                work(item)
        finally:
            stopped.set()

    def help_out() -> None:
        with helping:
            run()

    if count < _FEWEST_TO_SHARE or _address_space_is_tight():
        return run()
    try:
        helper = Task(help_out)
        run()
        helper.result()
    finally:
        stopped.set()
        helping.acquire()  # A `join` that Ctrl-C has cut short would not wait again.
        helping.release()


def _address_space_is_tight() -> bool:
    """Whether `ulimit -v` leaves too little room for threads. glibc reserves 72 MiB for each."""
    if sys.platform == "win32":
        return False
    import resource

    soft_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return 0 <= soft_limit < 4 * 2**30  # No limit is -1.

"""Imports the package once, then runs `skills` in a fork for each job that `launcher.Launcher` sends.

A job may ask for a fault at the command's Nth disk or network event.
"""

import ctypes
import errno
import gc
import io
import itertools
import os
import pickle
import pkgutil
import resource
import select
import signal
import socket
import sqlite3
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module

import canarchy_skills.cli

# The package imports these inside functions, or through httpx.
_ALSO_IMPORTED = ("httpcore", "tomlkit", "packaging.specifiers", "yaml", "dulwich.repo", "importlib.metadata")
# A command imports these for itself: libgit2 reads the environment as it loads, and the rest is large and seldom used.
_NOT_IMPORTED = ("pygit2", "mcp", "pydantic", "prompt_toolkit")

_AUDITED = {
    *("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod", "os.utime", "os.symlink", "os.link"),
    *("fcntl.flock", "sqlite3.connect", "socket.connect"),
}
# Python audits none of these. How often a socket is read depends on timing, so reads are not counted.
_METHODS = {"write": io.BufferedWriter, "send": socket.socket, "executemany": sqlite3.Connection}


def _fill_the_disk():
    """The kernel then refuses every write to a file, SQLite's too. It says EFBIG where a disk says ENOSPC."""

    def refuse_new_folders(event, arguments):
        if event == "os.mkdir" and not os.path.lexists(arguments[0]):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), arguments[0])

    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    sys.addaudithook(refuse_new_folders)


def _obey_modes():
    """Give up root's power to write where a file's mode forbids it."""
    if os.getuid() == 0:
        header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, no_capabilities) == 0


_FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "interrupt": lambda: os.kill(os.getpid(), signal.SIGINT),
    "full": _fill_the_disk,
}


def _watch(fault, at, tally):
    numbers = itertools.count(1)

    def event():
        os.write(tally, b".")
        if next(numbers) == at:
            _FAULTS[fault]()

    def audit(name, arguments):
        if name in _AUDITED or (name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)):
            event()

    def profile(frame, kind, function):
        if kind == "c_call" and isinstance(function.__self__, _METHODS.get(function.__name__, ())):
            event()

    sys.addaudithook(audit)
    threading.setprofile(profile)
    sys.setprofile(profile)


class _Postponed(Exception):
    """Not an ImportError, which a module might take to mean that a library is not installed."""


class _Postponer:
    @staticmethod
    def find_spec(name, path, target=None):
        if name in _NOT_IMPORTED:
            raise _Postponed


def _warm_up():
    sys.modules["httpx._main"] = None  # As the command does.
    sys.meta_path.insert(0, _Postponer)
    modules = pkgutil.walk_packages(canarchy_skills.__path__, "canarchy_skills.", onerror=lambda name: None)
    for name in (*(module.name for module in modules), *_ALSO_IMPORTED):
        if not name.endswith("__main__"):
            with suppress(_Postponed):
                import_module(name)
    sys.meta_path.remove(_Postponer)
    gc.freeze()  # A collection in a fork would otherwise copy every page.


def _reap(*_):
    """Waiting for the forks adds their CPU time to that of the test run."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _accept(listener):
    """Returns a connection, each time in a new process. The first process ends when its input is closed."""
    signal.signal(signal.SIGCHLD, _reap)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()
    os._exit(0)


def _supervise(child, input, stdin, outputs):
    """Returns the child's exit status, and what it wrote to each pipe."""

    def drain(descriptor):
        with open(descriptor, "rb") as stream:
            return stream.read()

    with ThreadPoolExecutor(len(outputs)) as pool:
        written = pool.map(drain, outputs)
        with suppress(BrokenPipeError), open(stdin, "wb") as stream:
            stream.write(input)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), *written


def _fork_the_command(connection):
    """Returns in the command's process. Its parent answers the connection, and ends."""
    with connection.makefile("rb") as stream:
        job = pickle.load(stream)
    (stdin, feed), *outputs = (os.pipe() for _ in range(4))
    readers, writers = zip(*outputs, strict=True)
    stdout, stderr, tally = writers
    if child := os.fork():
        try:
            _close(stdin, *writers)
            connection.sendall(pickle.dumps(_supervise(child, job["input"], feed, readers)))
        finally:
            os._exit(0)
    connection.close()
    for target, source in enumerate((stdin, stdout, stderr)):
        os.dup2(source, target)
    _close(stdin, stdout, stderr, feed, *readers)
    _enter(job, tally)


def _close(*descriptors):
    for descriptor in descriptors:
        os.close(descriptor)


def _enter(job, tally):
    os.environ.clear()
    os.environ.update(job["env"])
    os.chdir(job["cwd"])
    tempfile.tempdir = None
    sys.argv[:] = job["command"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts with it ignored.
    signal.alarm(job["timeout"])
    if job["watch"]:
        sys.dont_write_bytecode = True
        _obey_modes()
        _watch(*job["watch"], tally)


if __name__ == "__main__":
    _warm_up()
    _fork_the_command(_accept(socket.socket(fileno=int(sys.argv[1]))))
    canarchy_skills.cli.main()

"""Runs `skills` as a fork of one interpreter that has imported everything, at a fraction of the cost of a start."""

import io
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

TIMEOUT = 120


def _read_at_start(env):
    """The variables that Python or the C library reads once, so that a fork cannot take on other values."""
    prefixes = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
    return {name: value for name, value in env.items() if name.startswith(prefixes)}


class Launcher(ExitStack):
    """For the `skills` that `python` has installed. It starts on first use, and threads may share it."""

    def __init__(self, python=sys.executable):
        super().__init__()
        self.program = Path(python).with_name("skills")
        self._python = python
        self._env = {name: os.environ[name] for name in ("LANG", "LC_ALL") if name in os.environ}
        self._starting = threading.Lock()
        self._server = None

    def can_run(self, program, env):
        """Whether a fork would do what a real start does."""
        return hasattr(os, "fork") and program == self.program and _read_at_start(env) == self._env

    def run(self, arguments, *, cwd, env, input="", watch=None):
        """Returns the status, both outputs, and the number of events. `watch` is a fault and its moment."""
        job = {
            "command": [str(word) for word in (self.program, *arguments)],
            "cwd": os.path.abspath(cwd),
            "env": {name: str(value) for name, value in env.items()},
            "input": input.encode(),
            "timeout": TIMEOUT,
            "watch": watch,
        }
        try:
            status, stdout, stderr, tally = self._send(job)
        except (ConnectionError, EOFError) as error:
            raise AssertionError(f"The launcher ended: {self._server.communicate(timeout=10)[1]}") from error
        assert status != -signal.SIGALRM, f"{arguments} did not end."
        return status, _text(stdout), _text(stderr), len(tally)

    def _send(self, job):
        with self._starting:
            if not self._server:
                self._start()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self._address)
            connection.settimeout(TIMEOUT + 10)
            connection.sendall(pickle.dumps(job))
            with connection.makefile("rb") as stream:
                return pickle.load(stream)

    def _start(self):
        folder = self.enter_context(tempfile.TemporaryDirectory())
        self._address = os.path.join(folder, "socket")
        # Pipes, as a command's streams are: each fork keeps the stream objects that Python made for them.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with socket.create_server(self._address, family=socket.AF_UNIX) as listener:
            command = [self._python, "-P", Path(__file__).with_name("fork_server.py"), str(listener.fileno())]
            env = self._env | {"HOME": folder}
            server = subprocess.Popen(command, cwd=folder, env=env, pass_fds=[listener.fileno()], text=True, **pipes)
        self._server = self.enter_context(server)


def _text(output):
    """Decodes as `subprocess` does."""
    return io.TextIOWrapper(io.BytesIO(output), "utf-8").read()

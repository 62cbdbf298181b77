"""Running the command on a real terminal, and typing at its questions."""

import os
import select
import subprocess

import pytest

from tests.support.cli import SKILLS


def run_on_terminal(arguments, dialogue, *, env, cwd=None):
    """Waits for each text of `dialogue` and types the keys beside it. Returns the exit status."""
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = subprocess.Popen([SKILLS, *arguments], env=env | {"TERM": "xterm"}, cwd=cwd, **streams)
    os.close(theirs)
    try:
        for text, keys in dialogue:
            screen = b""
            while text.encode() not in screen:
                assert select.select([ours], [], [], 30)[0], screen
                screen += os.read(ours, 4096)
            os.write(ours, keys.encode())
        return command.wait(30)
    finally:
        command.kill()
        os.close(ours)


def on_a_terminal(home, *arguments, env=None, typed=""):
    """What the command writes to a terminal of 80 columns, on which `typed` is waiting to be read."""
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", "80", "-onlcr"], stdin=theirs, check=True)
    os.write(ours, typed.encode())
    environment = home.env | {"TERM": "xterm"} | (env or {})
    with subprocess.Popen([SKILLS, *arguments], env=environment, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen:
            chunks = []
            try:
                while chunk := screen.read(65536):
                    chunks.append(chunk)
            except OSError:  # This is how Linux says that the other side has closed.
                pass
    return b"".join(chunks).decode()

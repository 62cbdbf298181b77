"""The command line: parse arguments, call one API function, render the result."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress

# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_CLOSED_PIPE = 141


def main() -> None:
    """Prepares the process, runs the command in `sys.argv`, and exits with its status."""
    gc.set_threshold(1_000_000)  # A command makes many objects and few cycles, and soon ends.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx would import a command line of its own.
    for name in ("stdout", "stderr"):
        if not getattr(sys, name):  # It was closed, as by `2>&-`.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    _use_utf8()
    try:
        from canarchy_skills.cli.app import run  # Here, so that Ctrl-C during the imports is caught too.

        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BrokenPipeError:
        status = _CLOSED_PIPE
        _discard_output()
    except OSError as error:  # Only the output itself can fail here.
        status = 3
        with suppress(OSError):
            print(f"error: Cannot write the output: {error.strerror}. [SKILL_IO_FAILED]", file=sys.stderr)
        _discard_output()
    atexit.register(_exit_at_once, status)
    sys.exit(status)


def _use_utf8() -> None:
    """Has file names, arguments, variables and piped output be UTF-8. It may start the program again."""
    # Python fixes the encoding of names as it starts. On Windows and macOS that is always UTF-8.
    if sys.getfilesystemencoding() != "utf-8" and sys.platform != "win32":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _exit_at_once(status: int) -> None:
    """Ends the process before Python frees each module and object, which is a thirtieth of a quick command."""
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def _discard_output() -> None:
    """Points both streams at the null device. Python flushes them on exit, and that would fail again."""
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

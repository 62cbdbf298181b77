"""The command line: parse arguments, call one API function, render the result."""

import gc
import os
import sys

_CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE ended.


def main() -> None:
    gc.set_threshold(100_000)  # Imports and indexes make many objects and few cycles.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx would import a command line of its own.
    try:
        from canarchy_skills.cli.app import run

        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again on exit.
        status = _CLOSED_PIPE
    gc.freeze()  # Spares the collection on the way out.
    sys.exit(status)

"""The real command, killed, interrupted or out of disk space at a chosen moment, with no hook in the product.

    for at in spread(faults.run(prepared_home(), "fetch", pin).events, 50):
        home = prepared_home()
        assert faults.run(home, "fetch", pin, fault="kill", at=at).status == KILLED
        assert faults.run(home, "fetch", pin).status == 0

An event is a change to the disk, a lock, a connection or a request; the fault comes just before it.
Even under root, the command obeys files' modes as an ordinary user's does.
"""

import json
import signal
from dataclasses import dataclass

from .cli import Result

KILLED = -signal.SIGKILL


@dataclass(frozen=True)
class Run(Result):
    events: int

    @property
    def envelope(self):
        """What a run with `--json` printed."""
        return json.loads(self.stdout)


class Faults:
    def __init__(self, launcher):
        self._launcher = launcher

    def run(self, home, *arguments, fault=None, at=None, cwd=None):
        """`fault` is "kill", "interrupt", or "full", which lasts to the end. `at` counts events from 1."""
        run = Run(*self._launcher.run(arguments, cwd=cwd or home.cwd, env=home.env, watch=(fault, at)))
        assert "Traceback" not in run.stderr, run.stderr
        assert "SKILL_INTERNAL_ERROR" not in run.stdout + run.stderr, run.stdout + run.stderr
        return run


def spread(events, most):
    """Up to `most` event numbers, evenly spaced from the first to the last."""
    return sorted({1 + (events - 1) * step // (most - 1) for step in range(most)})

"""Records what a release prints and stores: `python -m tests.stored.record ITS_BIN_FOLDER NEW_FOLDER`.

The files in `v1/` were written by the first release. Never change them: a new version of a format adds a folder.
"""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.stored.scenario import Scenario
from tests.support import Home, Host, make_writable
from tests.support.faults import Faults
from tests.support.launcher import Launcher


def record(programs, folder, host):
    """Returns the snapshots, by name."""
    scenario = Scenario(Home(folder / "user", proxy=host.url, program=programs / "skills"), host)
    output = scenario.install()
    project = scenario.snapshot()
    with Launcher(programs / "python") as launcher:
        scenario.interrupt(Faults(launcher))
    interrupted = scenario.snapshot()
    scenario.restore(project)
    return {"project": project, "interrupted": interrupted, "output": output + scenario.use()}


if __name__ == "__main__":
    programs, target = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        with closing(Host(folder / "host")) as host:
            snapshots = record(programs.absolute(), folder, host)
        make_writable(folder)
    target.mkdir(exist_ok=True)
    for name, snapshot in snapshots.items():
        (target / f"{name}.json").write_text(json.dumps(snapshot, indent=1, ensure_ascii=False) + "\n", "utf-8")

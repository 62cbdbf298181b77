"""Records what a release prints and stores: `python -m tests.stored.record ITS_BIN_FOLDER NEW_FOLDER`.

0.1.0 wrote `v1/` from `scenario.py`, and 0.2.0 wrote `v2/` from `scenario_v2.py`. Never change either folder, or what
its scenario does: a new release adds one of each.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.stored.scenario_v2 import CACHE, ScenarioV2
from tests.support import Home, Host, make_writable
from tests.support.faults import Faults
from tests.support.launcher import Launcher


def record(scenario, faults, target):
    output = scenario.install()
    project = scenario.snapshot()
    shutil.copyfile(scenario.root / "export.zip", target / "export.zip")
    with tarfile.open(target / "cache.tar.gz", "w:gz") as archive:
        archive.add(scenario.root / CACHE / "v1", "v1", filter=_portable)

    installed = scenario.root.with_name("installed")
    shutil.copytree(scenario.root, installed)
    scenario.interrupt(faults)
    interrupted = scenario.snapshot()
    make_writable(scenario.root)
    shutil.rmtree(scenario.root)
    installed.rename(scenario.root)

    # Only what differs from the project, with null for a file that is gone.
    changes = {path: interrupted.get(path) for path in project | interrupted}
    changes = {path: lines for path, lines in changes.items() if lines != project.get(path)}
    for name, value in {"project": project, "interrupted": changes, "output": output + scenario.use()}.items():
        (target / f"{name}.json").write_text(_one_entry_a_line(value), "utf-8")


def _portable(member):
    """Leaves out the holds, which are in the project's snapshot, and the owner and time of each file."""
    if member.name != "v1/holds":
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=1_735_689_600, deep=False)
    return None


def _one_entry_a_line(value):
    if isinstance(value, list):
        return "[\n" + ",\n".join(json.dumps(entry) for entry in value) + "\n]\n"
    return "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in value.items()) + "\n}\n"


if __name__ == "__main__":
    programs, target = (Path(argument).absolute() for argument in sys.argv[1:])
    target.mkdir()
    with tempfile.TemporaryDirectory() as temporary, Launcher(programs / "python") as launcher:
        folder = Path(temporary).resolve()
        with closing(Host(folder / "host")) as host:
            home = Home(folder / "user", proxy=host.url, program=launcher.program)
            record(ScenarioV2(home, host), Faults(launcher), target)
        make_writable(folder)

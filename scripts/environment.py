"""The checkout's own virtual environment, which the other scripts make on first use."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = Path(os.environ.get("SKILLS_VENV") or ROOT / ".venv").absolute()
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


def prepare(*extras):
    """Install the checkout with `extras`, unless that was done for this pyproject.toml."""
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs on whatever `python3` is)
        sys.exit(f"skills needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    state = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamps = [VENV / f"installed-{part}" for part in ("base", *extras)]
    if all(stamp.is_file() and stamp.read_text() == state for stamp in stamps):
        return
    print(f"Setting up {VENV} ...", file=sys.stderr)
    if not any(BIN.glob("pip*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    target = f".[{','.join(extras)}]" if extras else "."
    install = [BIN / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", target]
    done = subprocess.run(install, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}The installation failed: see pip's message above.")
    for stamp in stamps:
        stamp.write_text(state)


def become(program, *arguments):
    """Hand this process over to one of the environment's programs."""
    command = [str(BIN / program), *arguments]
    if os.name == "nt":  # Windows has no exec that keeps the caller waiting.
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)

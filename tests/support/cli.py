"""A user with a home of their own, who runs the installed `skills`."""

import json
import os
import stat
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .launcher import TIMEOUT

SKILLS = Path(sys.executable).with_name("skills")
_PROGRAMS = Path(__file__).with_name("programs")

# Nothing else is inherited, so no token, setting or certificate of the developer's reaches a test.
_INHERITED = ("PATH", "LANG", "LC_ALL", "TMPDIR", "TEMP", "TMP", "SYSTEMROOT", "PATHEXT", "COMSPEC")


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Envelope(Result):
    ok: bool
    command: str
    data: dict
    warnings: list
    errors: list

    @property
    def error(self):
        return self.errors[0]


class Home:
    """`path` is the home folder and `cwd` the working folder. Changes to `env` apply to later runs.

    A command is forked from `launcher`, unless the program, the locale or a `PYTHON*` variable needs a real start.
    Forks share their imports and their hash seed: a test that is about either sets `launcher` to None.
    """

    def __init__(self, folder, proxy=None, program=SKILLS, launcher=None):
        self.launcher = launcher
        self.program = program
        self.path = folder / "home"
        self.cwd = folder / "work"
        self.path.mkdir(parents=True)
        self.cwd.mkdir()
        self.env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            "HOME": str(self.path),
            "USERPROFILE": str(self.path),
            "XDG_CACHE_HOME": str(self.path / ".cache"),
            "XDG_CONFIG_HOME": str(self.path / ".config"),
            "XDG_DATA_HOME": str(self.path / ".local/share"),
            "XDG_STATE_HOME": str(self.path / ".local/state"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "CANARCHY_SKILLS_FEATURED": "0",  # A test that stands in for GitHub takes this out.
            # A refusal from a stand-in for GitHub leads on to `gh` and `ssh`, which must not be the real ones.
            "PATH": f"{_PROGRAMS}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "GIT_SSH": str(_PROGRAMS / "ssh-to-nowhere"),
        }
        if proxy:
            self.env |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1,localhost"}

    def run(self, *arguments, cwd=None, env=None, input=""):
        cwd = cwd or self.cwd
        env = self.env | {name: str(value) for name, value in (env or {}).items()}
        if self.launcher and self.launcher.can_run(self.program, env):
            status, stdout, stderr, _ = self.launcher.run(arguments, cwd=cwd, env=env, input=input)
        else:
            command = [self.program, *map(str, arguments)]
            done = subprocess.run(
                command, cwd=cwd, env=env, input=input, capture_output=True, encoding="utf-8", timeout=TIMEOUT
            )
            status, stdout, stderr = done.returncode, done.stdout, done.stderr
        assert "Traceback" not in stdout + stderr, stdout + stderr
        return Result(status, stdout, stderr)

    def ok(self, *arguments, **options):
        envelope = self._envelope(arguments, options)
        assert (envelope.status, envelope.ok, envelope.errors) == (0, True, []), envelope.stdout
        return envelope

    def fails(self, code, *arguments, **options):
        envelope = self._envelope(arguments, options)
        assert not envelope.ok, envelope.stdout
        assert envelope.error["code"] == code, envelope.stdout
        assert envelope.status == (1 if code == "INVALID_ARGUMENTS" else 3)
        return envelope

    def instead_of(self, base, mirror):
        """Send addresses that start with `base` to `mirror`."""
        with (self.path / ".gitconfig").open("a") as config:
            config.write(f'[url "{mirror}"]\n\tinsteadOf = {base}\n')

    def _envelope(self, arguments, options):
        result = self.run("--json", *arguments, **options)
        assert result.stdout.startswith("{"), result
        return Envelope(**vars(result), **json.loads(result.stdout))


def make_writable(folder):
    """Undo the cache's read-only modes, so that a folder can be damaged or deleted."""
    for path in (Path(folder), *Path(folder).rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | stat.S_IWUSR)

"""Repositories made and read by the real `git`."""

import os
import subprocess
from pathlib import Path

from .files import Executable, digest, write_files


def git_environment():
    """Git with nobody's settings and a stopped clock, so that the same files make the same commit."""
    inherited = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    identity = {"NAME": "Test", "EMAIL": "test@example.com", "DATE": "2025-01-01T00:00:00Z"}
    return {
        **inherited,
        **{f"GIT_{role}_{key}": identity[key] for role in ("AUTHOR", "COMMITTER") for key in identity},
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }


class Repository:
    """The repository at `path`. `create` makes a new one, with a work tree, on the branch `main`."""

    def __init__(self, path, url=None):
        self.path = Path(path).absolute()
        self.url = url or self.path.as_uri()

    @classmethod
    def create(cls, path, url=None, object_format="sha1"):
        repository = cls(path, url)
        repository.path.mkdir(parents=True, exist_ok=True)
        repository.git("init", "--template=", "--initial-branch=main", f"--object-format={object_format}")
        return repository

    def git(self, *arguments, input=b""):
        return self._output(*arguments, input=input).decode().strip()

    def commit(self, files, message="Change files"):
        """Commit these changes to the current branch, and return the commit's id."""
        write_files(self.path, files)
        self.git("add", "--all", "--force")
        self.git("-c", "maintenance.auto=false", "commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def tag(self, name, rev="HEAD", annotated=False):
        """Make or move a tag."""
        self.git("tag", "--force", *(["--message", name] if annotated else []), name, rev)

    def branch(self, name, rev="HEAD"):
        """Make or move a branch, without switching to it."""
        self.git("update-ref", f"refs/heads/{name}", rev)

    def switch(self, name):
        """Commit to this branch from now on. A new one starts at the current commit."""
        self.git("switch", *([] if self.git("branch", "--list", name) else ["--create"]), name)

    def files(self, subpath=".", rev="HEAD"):
        """The regular files of a folder, as Git holds them. Links and submodules are left out."""
        tree = f"{rev}:{'' if subpath == '.' else subpath}"
        files = {}
        for line in self._output("ls-tree", "-r", "-z", tree).decode().split("\0")[:-1]:
            entry, path = line.split("\t", 1)
            mode, _, blob = entry.split()
            if mode.startswith("100"):
                content = self._output("cat-file", "blob", blob)
                files[path] = Executable(content) if mode == "100755" else content
        return files

    def digest(self, subpath=".", rev="HEAD"):
        return digest(self.files(subpath, rev))

    def _output(self, *arguments, input=b""):
        command = ["git", "-C", self.path, *arguments]
        done = subprocess.run(command, input=input, env=git_environment(), capture_output=True)
        assert done.returncode == 0, f"{command} failed: {done.stderr.decode(errors='replace')}"
        return done.stdout

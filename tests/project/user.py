"""Someone who works on a project through the Python API, and ways to look at what they have."""

import os
import tomllib
from unittest import mock

import pytest

from canarchy_skills import Library, Options, Project
from canarchy_skills.library.fetch import fetch_all
from canarchy_skills.project import read_project
from canarchy_skills.project.commands import pins
from canarchy_skills.project.inventory import Inventory
from tests.support import Executable, everything, read_files, refused, skill_md, write_files

AGENTS, CLAUDE = ".agents/skills", ".claude/skills"


def skill(name, body="One.\n", *, script=False, needs=None, under="skills"):
    files = {"SKILL.md": skill_md(name, body=body, **{"depends-on": needs}), "notes/more.md": "More.\nAnd more.\n"}
    files |= {"run.sh": Executable("#!/bin/sh\n")} if script else {}
    return {f"{under}/{name}/{path}": content for path, content in files.items()}


def fetch_locked(session, names=None):
    requests = pins.named(session, names)
    return dict(zip(requests, fetch_all(session.library, list(requests.values())), strict=True))


READERS = {
    "fetch": fetch_locked,
    "pins": pins.named,
    "locked_pins": pins.to_export,
    "missing": lambda session: Inventory(session).missing(),
}
"""How `load`, `cache export` and `list` read a project. `User` has these as methods too."""


class User:
    """`user.add(...)`, `user.sync()` and so on call `Project`, with this home and in `root`."""

    def __init__(self, home):
        self.home = home
        self.root = home.cwd
        self.is_global = False
        self.warnings = []

    def __getattr__(self, method):
        def call(*arguments, **keywords):
            if options := {key: keywords.pop(key) for key in Options._fields if key in keywords}:
                keywords["options"] = Options(**options)
            self.warnings = []
            with mock.patch.dict(os.environ, self.home.env, clear=True), pytest.MonkeyPatch.context() as patch:
                patch.chdir(self.root)
                project = Project(is_global=self.is_global, library=Library(warn=self.warnings.append))
                if method not in READERS:
                    return getattr(project, method)(*arguments, **keywords)
                with read_project(project) as session:
                    return READERS[method](session, *arguments)

        return call

    def fails(self, code, method, *arguments, **keywords):
        """A command that fails must leave the project as it was."""
        before = everything(self.root)
        error = refused(code, getattr(self, method), *arguments, **keywords)
        assert everything(self.root) == before
        return error

    def write(self, files):
        write_files(self.root, files)

    def read(self, path):
        return (self.root / path).read_text("utf-8")

    def edit(self, path, old, new):
        assert old in self.read(path)
        self.write({path: self.read(path).replace(old, new)})

    def files(self, name, folder=AGENTS):
        return read_files(self.root / folder / name)

    def installed(self, folder=AGENTS):
        return sorted(path.name for path in (self.root / folder).glob("*"))

    def locked(self):
        return {entry["name"]: entry for entry in tomllib.loads(self.read("skills.lock")).get("skill", [])}

    def requirements(self):
        return tomllib.loads(self.read("skills.toml"))["skills"]

    def take_files_from(self, other):
        self.write({name: other.read(name) for name in ("skills.toml", "skills.lock")})

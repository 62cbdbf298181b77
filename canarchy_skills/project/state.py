"""A project as its files have it, and what this machine remembers of it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.library.fetching import Request
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.paths import slug
from canarchy_skills.model.reference import Reference
from canarchy_skills.project import lock
from canarchy_skills.project.lock import Lock, Locked
from canarchy_skills.project.wishes import Wishes
from canarchy_skills.project.workspace import Workspace

_VERSION = 1
Receipt = Mapping[str, str]
"""The SHA-256 of each file that we put in one folder, by path."""


class Memory:
    """What we installed, and the local sources that the user has confirmed. Losing it loses nothing else."""

    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.state / "receipts.json"
        self.raw = read_if_there(self.path)
        try:
            values = json.loads(self.raw or b"")
            self.receipts: dict[Path, Receipt] = {Path(path): {**files} for path, files in values["folders"].items()}
            self.confirmed = set(values["confirmed"])
        except (ValueError, LookupError, TypeError, AttributeError):
            self.receipts, self.confirmed = {}, set()

    def rendered(self, receipts: Mapping[Path, Receipt]) -> bytes:
        folders = {str(path): files for path, files in receipts.items()}
        values = {"version": _VERSION, "folders": folders, "confirmed": sorted(self.confirmed)}
        return json.dumps(values, sort_keys=True).encode()


class State:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.wishes = Wishes.read(workspace)
        self.lock_file, self.lock = lock.read(workspace)

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.workspace)

    def named(self, name: str) -> str:
        """The installed name that the user means."""
        known = {*self.lock, *self.wishes.skills}
        if slug(name) not in known:
            where = "your global skills" if self.workspace.is_global else f"the project at {self.workspace.root}"
            hint = f"{did_you_mean(name, known)}`skills list` shows what is, and `skills add` installs more."
            raise SkillError(Code.NOT_INSTALLED, f"{name} is not installed in {where}.", hint)
        return slug(name)

    def request(self, entry: Locked) -> Request:
        ref = self.workspace.parse(entry.pin)
        wish = self.wishes.skills.get(entry.name)
        typed = self.workspace.parse(wish.ref).source if wish and wish.ref != entry.ref else None
        if typed and ref.source and typed.address == ref.source.address:
            ref = ref._replace(source=typed)  # skills.toml has a login, which the lock leaves out.
        return Request(ref, entry.sha256 or None, entry.allow_hidden_text)

    def trusted(self, requests: list[Request]) -> list[Request]:
        """`requests`, for a command that does not ask questions."""
        if sources := self.unconfirmed(request.ref for request in requests):
            raise not_confirmed(sources)
        return requests

    def unconfirmed(self, refs: Iterable[Reference]) -> list[str]:
        """The local sources outside the project among `refs`, which a stranger's files may not reach unasked."""
        local = {ref.source for ref in refs if ref.source and ref.source.path and not self.workspace.is_global}
        outside = {source.address for source in local if not self.workspace.holds(source)}
        return sorted(outside and outside - self.memory.confirmed)


def enabled(wishes: Wishes, entries: Lock) -> list[str]:
    """What belongs in the agents' folders: the enabled wishes and their dependencies."""
    return lock.reachable(entries, wishes.skills, (name for name, wish in wishes.skills.items() if not wish.enabled))


def not_confirmed(sources: list[str]) -> SkillError:
    return SkillError(
        Code.UNSAFE,
        f"This project names {', '.join(sources)}, which is on this machine and outside the project.",
        "If you trust the project with it, run `skills sync --yes` once.",
        sources=sources,
    )

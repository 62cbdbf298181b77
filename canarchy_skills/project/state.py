"""A project as its files have it, and the one gate through which the sources that they name are read."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from canarchy_skills.library import Library
from canarchy_skills.library.fetching import Fetched, Request
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.paths import slug
from canarchy_skills.model.reference import Reference
from canarchy_skills.model.source import Source
from canarchy_skills.project import lock
from canarchy_skills.project.lock import Lock, Locked
from canarchy_skills.project.memory import Memory
from canarchy_skills.project.wishes import Wishes
from canarchy_skills.project.workspace import Workspace

Confirm = Callable[[str, Sequence[str]], bool]
"""Puts a question about a list of things to the user."""


class State:
    def __init__(self, library: Library, workspace: Workspace, agrees: Confirm) -> None:
        self.library, self.workspace, self.agrees = library, workspace, agrees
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

    def reference(self, text: str) -> Reference:
        """skills.toml may give an address with a login, which the lock leaves out."""
        ref = self.workspace.parse(text)
        if ref.source and not ref.source.typed_url and (login := self._logins.get(ref.source.address)):
            return ref._replace(source=ref.source._replace(typed_url=login))
        return ref

    def request(self, entry: Locked) -> Request:
        return Request(self.reference(entry.pin), entry.sha256 or None, entry.allow_hidden_text)

    def fetch(self, requests: Mapping[str, Request]) -> dict[str, Fetched]:
        """Fetch what the project's files name, all together, once its local sources are admitted."""
        self.admit(request.ref.source for request in requests.values())
        found = dict(zip(requests, self.library.fetch_all(list(requests.values())), strict=True))
        # A catalog in the project leads on to other sources. A provider does too, but the user chose that.
        self.admit(found[name].source for name, request in requests.items() if request.ref.source)
        return found

    def as_locked(self, name: str) -> Fetched | None:
        """What the lock's pin gives, to compare with. None if that is out of reach, or would need a question."""
        request = self.request(self.lock[name])._replace(allow_hidden_text=True)
        with suppress(SkillError):
            if not self._unconfirmed([request.ref.source]):
                return self.library.fetch_all([request])[0]
        return None

    def admit(self, sources: Iterable[Source | None]) -> None:
        """A stranger's files may not reach outside the project, on this machine, unasked."""
        paths = self._unconfirmed(sources)
        if paths and not self.agrees("This project names sources outside itself. Read them?", paths):
            message = f"This project names {', '.join(paths)}, which is on this machine and outside the project."
            hint = "If you trust the project with it, pass --yes once, as in `skills sync --yes`."
            raise SkillError(Code.UNSAFE, message, hint, sources=paths)
        if paths:
            self.memory.confirmed.update(paths)

    def vouch_for(self, sources: Iterable[Source]) -> None:
        """Admit sources that the user typed, or that the user's own providers led to."""
        self.memory.confirmed.update(self._unconfirmed(sources))

    def _unconfirmed(self, sources: Iterable[Source | None]) -> list[str]:
        if self.workspace.is_global:
            return []
        # Real paths, so that a link which is turned elsewhere is asked about again.
        outside = {os.path.realpath(s.path) for s in sources if s and s.path and not self.workspace.holds(s)}
        return sorted(outside and outside - self.memory.confirmed)

    @cached_property
    def _logins(self) -> dict[str, str]:
        sources = (self.workspace.parse(wish.ref).source for wish in self.wishes.skills.values())
        return {source.address: source.typed_url for source in sources if source and source.typed_url}


def enabled(wishes: Wishes, entries: Lock) -> list[str]:
    """What belongs in the agents' folders: the enabled wishes and their dependencies."""
    return lock.reachable(entries, wishes.skills, (name for name, wish in wishes.skills.items() if not wish.enabled))

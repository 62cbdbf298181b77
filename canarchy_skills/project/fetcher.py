"""Fetches what a project's files name. Those files may be a stranger's, so local sources need approval first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from canarchy_skills.library import Library
from canarchy_skills.library.fetch import Request
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.reference import Reference
from canarchy_skills.model.source import Source
from canarchy_skills.project.approvals import SourceApprovals
from canarchy_skills.project.files import patch_files
from canarchy_skills.project.files.lockfile import LockEntry, stale_patch_error
from canarchy_skills.project.state import State
from canarchy_skills.project.trouble import Trouble, blaming
from canarchy_skills.references.pin import Pin


class Fetcher:
    """Fetches from the sources in skills.toml and the lock, for one command. What the user types goes to `library`."""

    def __init__(self, state: State, library: Library, approvals: SourceApprovals) -> None:
        self._state = state
        self.library = library
        self.approvals = approvals
        self._results: dict[Request, Fetched | SkillError] = {}
        self._warned: set[str] = set()

    def warn_once(self, text: str) -> None:
        """Warns, unless the command gave this warning before it held a skill back and started over."""
        if text not in self._warned:
            self._warned.add(text)
            self.library.warn(text)

    def reference(self, text: str) -> Reference:
        """Parses a reference, and puts back the login that skills.toml gives its source and the lock leaves out."""
        ref = self._state.workspace.parse(text)
        if not ref.source or ref.source.typed_url or ref.source.address not in self._urls_with_logins:
            return ref
        return ref._replace(source=ref.source._replace(typed_url=self._urls_with_logins[ref.source.address]))

    def pin(self, entry: LockEntry) -> Pin:
        """Returns an entry's pin, with the logins that skills.toml gives its sources."""
        return Pin.parse(entry.pin, entry.via, self.reference)

    def request(self, entry: LockEntry, *, allow_hidden_text: bool) -> Request:
        """Returns the request for an entry's pin, without its patch."""
        return Request(self.pin(entry).reference, entry.sha256 or None, allow_hidden_text)

    def patched_request(self, entry: LockEntry) -> Request:
        """Returns the request for the skill that agents get. skills.toml and the lock must agree on its patch."""
        workspace = self._state.workspace
        requirement = self._state.manifest.skills.get(entry.name)
        path = requirement.patch if requirement else ""
        patch = patch_files.read(workspace, path, self.library.settings.limits) if path else None
        if (entry.patch, entry.patch_sha256) != (path, patch.sha256 if patch else ""):
            raise stale_patch_error(workspace, entry.name)
        return self.request(entry, allow_hidden_text=entry.name in self._state.may_hide_text)._replace(patch=patch)

    def fetch(self, requests: Mapping[str, Request]) -> dict[str, Fetched]:
        """Fetches skills in one batch, by installed name. Raises `Trouble` for all that cannot be fetched."""
        results = self.fetch_each(requests)
        failures = {name: result.faults for name, result in results.items() if isinstance(result, SkillError)}
        if failures:
            raise Trouble(failures)
        return {name: result for name, result in results.items() if isinstance(result, Fetched)}

    def fetch_each(self, requests: Mapping[str, Request]) -> dict[str, Fetched | SkillError]:
        """Returns each skill, or why it cannot be fetched. A command that starts over gets the same answers."""
        self._require_approval({name: [request.ref.source] for name, request in requests.items()})
        new = [request for request in requests.values() if request not in self._results]
        self._results.update(zip(new, self.library.fetch_each(new), strict=True))
        results = {name: self._results[request] for name, request in requests.items()}
        self._require_approval(
            {name: _led_to(requests[name], skill) for name, skill in results.items() if isinstance(skill, Fetched)}
        )
        return results

    def require_approved(self, fetched: Fetched) -> None:
        """Asks about the sources that a lookup by name has led to: a submodule's, or a marketplace entry's."""
        self.approvals.require_approval(fetched.parsed_pin.sources)

    def try_fetch(self, entry: LockEntry) -> Fetched | None:
        """Returns what a pin gives, to compare with. None if that is out of reach, or would need a question."""
        request = self._request_to_compare(entry)
        try:
            if self.approvals.unapproved([request.ref.source]):
                return None
            return self.library.fetch_all([request])[0]
        except SkillError:
            return None

    def refusal(self, entry: LockEntry) -> SkillError | None:
        """Returns why the policy refuses a pin, as far as that is known with no network and no question."""
        request = self._request_to_compare(entry)
        if self.approvals.unapproved([request.ref.source]):
            return None
        error = self.library.refusal(request)
        if entry.via and not error:  # With an empty cache, only the lock says where the submodule is.
            return self.refusal(entry._replace(via=""))
        return error

    def _request_to_compare(self, entry: LockEntry) -> Request:
        """Returns the request for an entry with its patch or, if the project no longer has that, for its pin."""
        with suppress(SkillError):
            return self.patched_request(entry)._replace(allow_hidden_text=True)
        return self.request(entry, allow_hidden_text=True)

    def _require_approval(self, sources: Mapping[str, Sequence[Source | None]]) -> None:
        """Asks about the sources of these skills together. A refusal holds back the skills that it is about."""
        with blaming(*(name for name in sources if self.approvals.unapproved(sources[name]))):
            self.approvals.require_approval(source for each in sources.values() for source in each)

    @cached_property
    def _urls_with_logins(self) -> dict[str, str]:
        manifest = self._state.manifest
        refs = [*manifest.dependencies.values(), *(requirement.ref for requirement in manifest.skills.values())]
        sources = [self._state.workspace.parse(ref).source for ref in refs]
        return {source.address: source.typed_url for source in sources if source and source.typed_url}


def _led_to(request: Request, fetched: Fetched) -> list[Source]:
    """Returns the sources that a request led to, but for the one that a provider names: the user chose that."""
    pin = fetched.parsed_pin
    if request.ref.source:
        return pin.sources
    return [] if pin.has_own_files else [pin.end.source]

"""What one project command works with: the project as it was read, and the fetching of what its files name."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain

from canarchy_skills.install.comparison import Comparison
from canarchy_skills.install.layout import Layout, lay_out
from canarchy_skills.install.link_records import Link
from canarchy_skills.library.fetch import Request, fetch_all, fetch_by_key, fetch_each, policy_refusal
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Failures, SkillError, unwrap
from canarchy_skills.model.source import Source, escape
from canarchy_skills.project.files import patch_files
from canarchy_skills.project.files.lockfile import LockEntry, stale_patch_error
from canarchy_skills.project.install.changes import Options
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import SourceApprovals
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference, parse


class ProjectSession:
    """One command's view of a project.

    Its files may be a stranger's, so the local sources in them need approval. What the user types goes to `library`.
    """

    def __init__(self, state: State, library: Session, options: Options) -> None:
        self.state = state
        self.workspace = state.workspace
        self.limits = library.settings.limits
        self.library = library
        self.warn = library.warn
        self.options = options
        self.approvals = SourceApprovals(state.workspace, options.agrees)
        self.add_options: Sequence[str] = ()
        """The options of the `add` that is under way, which a hint to add in another way must repeat."""
        self.comparisons: dict[Hashable, Comparison | None] = {}
        """The folders that this command has read, by path and by what each was compared with."""
        self._layouts: dict[Hashable, Layout] = {}
        self._linked: dict[Link, Fetched | SkillError] = {}

    def add_command(self, *arguments: str) -> str:
        """Returns a `skills add` command for a hint, with the options that were typed."""
        return self.workspace.command("add", *arguments, *self.add_options)

    def reference(self, text: str) -> Reference:
        """Parses a reference, and restores the credentials that skills.toml has and the lock leaves out."""
        ref = self.workspace.parse(text)
        if ref.source and not ref.source.typed_url and (url := self._urls_with_credentials.get(ref.source.address)):
            return ref._replace(source=ref.source._replace(typed_url=url))
        return ref

    def pin(self, entry: LockEntry) -> Pin:
        """Returns an entry's pin, with the credentials that skills.toml gives its sources."""
        return entry.read_pin(self.reference)

    def request(self, entry: LockEntry, *, allow_hidden_text: bool) -> Request:
        """Returns the request for an entry's pin, without its patch."""
        return Request(self.pin(entry).reference, entry.sha256 or None, allow_hidden_text)

    def patched_request(self, entry: LockEntry) -> Request:
        """Returns the request for the skill that agents get. skills.toml and the lock must agree on its patch."""
        workspace = self.workspace
        requirement = self.state.manifest.skills.get(entry.name)
        path = requirement.patch if requirement else ""
        patch = patch_files.read(workspace, entry.name, path, self.limits) if path else None
        if (entry.patch, entry.patch_sha256) != (path, patch.sha256 if patch else ""):
            raise stale_patch_error(workspace, entry.name)
        return self.request(entry, allow_hidden_text=entry.name in self.state.may_hide_text)._replace(patch=patch)

    def link_request(self, link: Link) -> Request:
        """Returns the request for a linked skill. The user named its folder, so that needs no approval."""
        return Request(parse(escape(str(link.folder)))._replace(skill=link.manifest or None))

    def linked(self, link: Link) -> Fetched | SkillError:
        """Returns a linked skill as its folder had it when this command first looked, or why it cannot be read."""
        if link not in self._linked:
            [self._linked[link]] = fetch_each(self.library, [self.link_request(link)])
        return self._linked[link]

    def layout(self, name: str, fetched: Fetched) -> Layout:
        """Returns the folders for a skill that is installed as `name`. Each version is laid out once."""
        key = (name, fetched.pin, fetched.path)
        if key not in self._layouts:
            self._layouts[key] = lay_out(fetched.package, name, fetched.listing, fetched.read, self.limits)
        return self._layouts[key]

    def fetch(self, request: Request) -> Fetched:
        """Fetches one skill, once its sources are approved."""
        [result] = self.fetch_each({"": request}).values()
        return unwrap(result)

    def fetch_all(self, requests: Mapping[str, Request]) -> tuple[dict[str, Fetched], Failures[str]]:
        """Returns the skills that could be fetched, by installed name, and a failure for each of the others."""
        results = self.fetch_each(requests)
        fetched = {name: result for name, result in results.items() if isinstance(result, Fetched)}
        failures = Failures({name: result for name, result in results.items() if isinstance(result, SkillError)})
        return fetched, failures

    def fetch_each(self, requests: Mapping[str, Request]) -> dict[str, Fetched | SkillError]:
        """Fetches skills in one batch. Returns each by its installed name, or its error."""
        refused = self._refusals({name: [request.ref.source] for name, request in requests.items()})
        approved = {name: request for name, request in requests.items() if name not in refused}
        results = fetch_by_key(self.library, approved)
        reached = {
            name: _led_to(requests[name], skill) for name, skill in results.items() if isinstance(skill, Fetched)
        }
        return {**results, **refused, **self._refusals(reached)}

    def try_fetch(self, entry: LockEntry) -> Fetched | None:
        """Returns what a pin gives, to compare with. None if it is unavailable, or needs approval."""
        request = self._request_to_compare(entry)
        try:
            if self.approvals.unapproved([request.ref.source]):
                return None
            return fetch_all(self.library, [request])[0]
        except SkillError:
            return None

    def refusal(self, entry: LockEntry) -> SkillError | None:
        """Returns why the policy refuses a pin, as far as that is known with no network and no question."""
        request = self._request_to_compare(entry)
        pin = self.pin(entry)
        for each in dict.fromkeys([pin, pin._replace(route=())]):  # Without the cache, only the lock has a route's end.
            if self.approvals.unapproved([each.start.source]):
                return None
            if error := policy_refusal(self.library, request._replace(ref=each.reference)):
                return error
        return None

    def _request_to_compare(self, entry: LockEntry) -> Request:
        """Returns the request for an entry with its patch or, if the project no longer has that, for its pin."""
        with suppress(SkillError):
            return self.patched_request(entry)._replace(allow_hidden_text=True)
        return self.request(entry, allow_hidden_text=True)

    def _refusals(self, sources: Mapping[str, Sequence[Source | None]]) -> dict[str, SkillError]:
        """Asks about the sources of these skills together. Returns the error for each skill that a refusal concerns."""
        try:
            self.approvals.require_approval(chain.from_iterable(sources.values()))
        except SkillError as error:
            return {name: error for name in sources if self.approvals.unapproved(sources[name])}
        return {}

    @cached_property
    def _urls_with_credentials(self) -> dict[str, str]:
        manifest = self.state.manifest
        refs = [*manifest.dependencies.values(), *(requirement.ref for requirement in manifest.skills.values())]
        sources = [self.workspace.parse(ref).source for ref in refs]
        return {source.address: source.typed_url for source in sources if source and source.typed_url}


def _led_to(request: Request, fetched: Fetched) -> list[Source]:
    """Returns the sources that a request led to, but for the one that a provider names: the user chose that."""
    pin = fetched.parsed_pin
    if request.ref.source:
        return pin.sources
    return [] if pin.has_own_files else [pin.end.source]

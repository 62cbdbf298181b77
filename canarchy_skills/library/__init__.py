"""Search, fetch and refresh: the one place that joins back ends, catalogs, formats and the cache."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING

from canarchy_skills.cache import SPARED_DAYS
from canarchy_skills.cache.records import GcRoot, PinRecord
from canarchy_skills.config import Settings, nearest_project
from canarchy_skills.disk.files import StrPath, absolute
from canarchy_skills.library.session import Session, SettingsChange
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.protocols import Progress, Warn
from canarchy_skills.model.revision import Revision, parse_digest
from canarchy_skills.model.source import Source
from canarchy_skills.net.trust import TrustedOrigins
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference, parse
from canarchy_skills.security.policy import Policy

if TYPE_CHECKING:
    from datetime import timedelta

    from canarchy_skills.discovery.packages import Discovery
    from canarchy_skills.formats.releases import Release
    from canarchy_skills.library.fetch import Request
    from canarchy_skills.library.fetched import Fetched, Patch
    from canarchy_skills.library.lookup.locate import Candidates
    from canarchy_skills.library.maintenance.listing import CacheListing
    from canarchy_skills.library.maintenance.prune import Pruned
    from canarchy_skills.library.maintenance.verify import CacheCheck
    from canarchy_skills.library.named_providers import ProviderInfo
    from canarchy_skills.library.refresh import Refresh
    from canarchy_skills.library.search import Search
    from canarchy_skills.library.search_result import SearchResult
    from canarchy_skills.library.show import Shown
    from canarchy_skills.library.transfer import Transfer


class _SharedSettings:
    """The settings of a library, and of those that `for_project` makes of it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.lock = threading.Lock()


class Library:
    """The skills that this machine can reach. Each method returns a value or raises `SkillError`.

    `warn` is given each warning, which otherwise goes to the `canarchy_skills` logger. `progress` is given
    a line about what is under way. Each method imports its own code, to keep a cached fetch quick.
    """

    def __init__(self, settings: Settings | None = None, *, warn: Warn | None = None, progress: Progress | None = None):
        self._shared = _SharedSettings(settings or Settings.load())
        self._project: Path | None = None
        self._is_global = False
        self._is_input_trusted = True
        self._chosen_origins: set[str] = set()
        self.progress = progress or _ignore
        self._warn = warn or _log
        self._this_thread = threading.local()

    @property
    def settings(self) -> Settings:
        return self._shared.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._shared.settings = settings

    def for_project(self, root: Path, *, is_global: bool = False) -> Library:
        """Returns this library under the policy of the project at `root`, in place of the current folder's."""
        view = copy(self)
        view._project = root
        view._is_global = is_global
        return view

    def for_untrusted_input(self) -> Library:
        """Returns this library for references that the user did not type, such as a model's: see `trust_typed`."""
        view = copy(self)
        view._is_input_trusted = False
        return view

    def trust_typed(self, refs: Iterable[object]) -> None:
        """Lets the origins of typed references have unscoped credentials, now and in later commands.

        Each method that takes a reference as text calls this. A parsed one may come from anywhere, and is skipped.
        """
        if self._is_input_trusted:
            origins = self._trusted_origins()
            for ref in refs:
                if isinstance(ref, str):
                    origins.add_typed(ref)

    @contextmanager
    def asking_about_origins(self, confirm: Callable[[str, Sequence[str]], bool]) -> Iterator[None]:
        """Opens a session in which `confirm` decides on each untrusted origin that asks for a login."""
        with self.session() as session, session.trusted_origins.asking(confirm):
            yield

    def warn(self, text: str) -> None:
        self._warn(redact(text))

    @contextmanager
    def session(self, *, alone: bool = False) -> Iterator[Session]:
        """Make the calls in this block one operation, which others' `prune` waits for.

        They share connections, and see each branch at one commit.
        """
        outer: Session | None = getattr(self._this_thread, "session", None)
        if outer and (outer.is_alone or not alone):
            with outer.under(self._policy()):
                yield outer
            return
        # The outer operation unlocks first. Otherwise it would wait for itself, or two of them for each other.
        with outer.paused() if outer else nullcontext():
            trusted = self._trusted_origins()
            policy = self._policy()
            session = Session(self.settings, policy, self.warn, self.progress, self._change_settings, trusted)
            self._this_thread.session = session
            try:
                with session.running(alone=alone):
                    yield session
            finally:
                self._this_thread.session = outer

    def has_policy(self) -> bool:
        """Whether any policy applies. One that cannot be read raises."""
        with self.session() as session:
            return not session.policy.is_empty

    def _policy(self) -> Policy:
        project = self._project
        with suppress(OSError):  # The current folder may have been deleted.
            project = project or nearest_project()
        return Policy(self.settings.policy_files, project, self._is_global)

    def _trusted_origins(self) -> TrustedOrigins:
        return TrustedOrigins(self.settings, self._project or self.settings.working_folder, self._chosen_origins)

    def _change_settings(self, change: SettingsChange) -> Settings:
        with self._shared.lock:
            self.settings = change(self.settings)
            return self.settings

    def fetch(
        self,
        ref: str,
        *,
        skill: str | None = None,
        plugin: str | None = None,
        rev: str | None = None,
        sha256: str | None = None,
        to: StrPath | None = None,
        allow_hidden_text: bool = False,
    ) -> Fetched:
        """Bring one skill or plugin into the cache, and with `to` make a writable copy of it."""
        from canarchy_skills.library import delivery
        from canarchy_skills.library.fetch import Request

        request = Request(parse(ref, skill=skill, plugin=plugin, rev=rev), _digest(sha256), allow_hidden_text)
        self.trust_typed([ref])
        with self.session() as session:
            return delivery.deliver_one(session, request, to)

    def fetch_many(
        self,
        refs: Sequence[str],
        *,
        skill: str | None = None,
        plugin: str | None = None,
        rev: str | None = None,
        to: StrPath | None = None,
        allow_hidden_text: bool = False,
    ) -> list[Fetched]:
        """Do as `fetch` does for each reference, with shared requests. Each copy is `to`/NAME."""
        from canarchy_skills.library import delivery
        from canarchy_skills.library.fetch import Request

        requests = [Request(parse(ref, skill=skill, plugin=plugin, rev=rev), None, allow_hidden_text) for ref in refs]
        self.trust_typed(refs)
        with self.session() as session:
            return delivery.deliver_many(session, requests, to)

    def fetch_all(self, requests: Sequence[Request]) -> list[Fetched]:
        """Fetch many skills at once. Those from one source share their requests."""
        from canarchy_skills.library.fetch import fetch_all

        with self.session() as session:
            return fetch_all(session, requests)

    def fetch_each(self, requests: Sequence[Request]) -> list[Fetched | SkillError]:
        """Fetch as `fetch_all` does, but give the error in place of each skill that cannot be fetched."""
        from canarchy_skills.library.fetch import fetch_each

        with self.session() as session:
            return fetch_each(session, requests)

    def patched(self, fetched: Fetched, patch: Patch, *, allow_hidden_text: bool = False) -> Fetched:
        """The skill that a patch makes of a fetched one."""
        from canarchy_skills.library.patching import patched

        with self.session() as session:
            return patched(session, fetched, patch, allow_hidden_text=allow_hidden_text)

    def show(
        self,
        ref: str,
        *,
        skill: str | None = None,
        plugin: str | None = None,
        rev: str | None = None,
        allow_hidden_text: bool = False,
    ) -> Shown:
        """Fetch a skill, with its metadata, files and instructions."""
        from canarchy_skills.library.policy_check import signatures_of
        from canarchy_skills.library.show import shown

        with self.session() as session:
            fetched = self.fetch(ref, skill=skill, plugin=plugin, rev=rev, allow_hidden_text=allow_hidden_text)
            return shown(fetched, signatures_of(session, fetched))

    def search(
        self,
        query: str = "",
        *,
        provider: str | None = None,
        tags: Sequence[str] = (),
        limit: int = 20,
        count_copies: bool = True,
    ) -> Search:
        """Search the active providers, or `provider`: a provider's name or any source.

        Without `count_copies`, a result that is a copy of an earlier one does not count towards `limit`.
        """
        from canarchy_skills.library import search

        self.trust_typed([provider])
        with self.session() as session:
            return search.search(session, redact(query), provider, tags, limit, count_copies)

    def names(self, start: str = "") -> list[str]:
        """The references that begin with `start`, as `NAME` and as `PROVIDER:NAME`, for completion."""
        from canarchy_skills.library.completions import completions

        with self.session() as session:
            return completions(session, start)

    def offered(self, ref: Reference) -> list[tuple[SearchResult, Reference]]:
        """Each skill that a source, a folder of one, or a provider has, and a reference to it."""
        from canarchy_skills.library.offers import offered

        with self.session() as session:
            return offered(session, ref)

    def locate(self, ref: Reference, *, prefetch: bool = False) -> Candidates:
        """The skills that `ref` may mean: none, one or several. `prefetch` says that a fetch follows."""
        from canarchy_skills.library.lookup.alternatives import with_syntax_hint
        from canarchy_skills.library.lookup.locate import locate
        from canarchy_skills.references.errors import in_terms_of

        with self.session() as session:
            try:
                return locate(session, ref, prefetch=prefetch)
            except SkillError as error:
                raise with_syntax_hint(session, in_terms_of(ref, error), ref) from None

    def in_our_syntax(self, texts: Sequence[str]) -> list[str]:
        """Typed references, with our spelling in place of each that exists only in another installer's."""
        from canarchy_skills.library.lookup.alternatives import in_our_syntax

        self.trust_typed(texts)
        with self.session() as session:
            return in_our_syntax(session, texts)

    def cached_record(self, pin: str) -> PinRecord | None:
        """The skill and the listing that the cache has recorded for a pin. None of its files is read."""
        with self.session() as session:
            return session.cache.pins.get(pin)

    def refusal(self, request: Request) -> SkillError | None:
        """Why the policy refuses a pin, as far as the cache can tell. No host is contacted."""
        from canarchy_skills.library.fetch import policy_refusal

        with self.session() as session:
            return policy_refusal(session, request)

    def read_source(self, source: Source) -> Discovery:
        """The packages in a source as it is now. Call and use it inside `session()`."""
        from canarchy_skills.discovery.packages import Discovery

        # The policy is about using skills. Whoever writes one may always validate and pack it.
        with self.session() as session, session.under(Policy() if source.path else session.policy):
            return Discovery(session.tree(source, session.revisions.resolve(source).snapshot_id))

    def skills_at(self, fetched: Fetched, paths: Sequence[str]) -> tuple[str | None, list[str]]:
        """The first of `paths` that a skill's source has at its revision, and the subpaths of the skills there."""
        from canarchy_skills.library.lookup import in_tree

        with self.session() as session:
            return in_tree.skills_at(session, fetched.source, fetched.snapshot_id, paths)

    def skills_named(self, ref: Reference, name: str, namespace: str) -> tuple[Revision | None, list[str]]:
        """The revision that `ref` follows, and the subpath of each distinct skill in its source that has `name`."""
        from canarchy_skills.library.lookup import in_tree

        with self.session() as session:
            return in_tree.skills_named(session, ref, name, namespace)

    def pin_behind(self, start: Pin) -> Pin:
        """The pin that a path in a superproject's commit leads to. None of the skill's files is read."""
        from canarchy_skills.library import submodules

        with self.session() as session:
            return submodules.pin_behind(session, start)

    def is_branch_or_tag(self, source: Source, name: Revision) -> bool | None:
        """Whether `name` is a ref and not a short id, as last seen or else as the host says. None if neither knows."""
        with self.session() as session:
            return session.revisions.is_branch_or_tag(source, name)

    def has_ref(self, source: Source, name: str) -> bool:
        """Whether a repository has a branch or a tag of this name now. One request answers for all names."""
        with self.session() as session:
            return session.revisions.has_ref(source, name)

    def newer_release(self, source: Source, tag: str) -> Release | None:
        """The newest release in the series of `tag`, if there is a later one."""
        from canarchy_skills.library import releases

        with self.session() as session:
            return releases.newer_release(session.revisions, source, tag)

    def is_reachable(self, source: Source, commit: str, tip: str | None = None) -> bool:
        """Whether a branch or a tag of a repository leads to `commit`. A ref's `tip` is the quick place to start."""
        with self.session() as session:
            if tip and session.revisions.is_ancestor(source, commit, tip):
                return True
            return session.revisions.is_reachable(source, commit)

    def providers(self) -> list[ProviderInfo]:
        from canarchy_skills.library import named_providers

        with self.session() as session:
            return [named_providers.describe(session, provider) for provider in session.settings.providers.values()]

    def add_provider(self, name: str, source: str | None = None, *, rev: str | None = None) -> ProviderInfo:
        """Index a source and give it a name. Without `source`, make a preset active."""
        from canarchy_skills.library import named_providers

        self.trust_typed([source])
        with self.session() as session:
            return named_providers.add(session, name, source, rev)

    def remove_provider(self, name: str) -> ProviderInfo:
        from canarchy_skills.library import named_providers

        with self.session() as session:
            return named_providers.remove(session, name)

    def refresh(self, provider: str | None = None, *, activate: bool = True) -> Refresh:
        """Move the active providers, or one, to what their sources have now. See the result's `faults`.

        With `activate`, a preset that is named becomes active in the config, unless the user has disabled it.
        """
        from canarchy_skills.library.refresh import refresh

        self.trust_typed([provider])
        with self.session() as session:
            return refresh(session, provider, activate)

    def list_cache(self) -> CacheListing:
        from canarchy_skills.library.maintenance.listing import list_cache

        with self.session() as session:
            return list_cache(session)

    def verify_cache(self, *, repair: bool = False) -> CacheCheck:
        from canarchy_skills.library.maintenance.verify import verify

        with self.session() as session:
            return verify(session, repair)

    def prune_cache(self, older_than: timedelta | None = None, *, everything: bool = False) -> Pruned:
        """Remove what has not been used for `older_than` (`SPARED_DAYS`), unless a lock or an import needs it."""
        from canarchy_skills.library.maintenance.prune import prune

        seconds = SPARED_DAYS * 86400 if older_than is None else older_than.total_seconds()
        # It contacts no host, and must spare what other projects need, whatever this one's policy denies.
        with self.session(alone=True) as session, session.under(Policy()):
            return prune(session, seconds, everything)

    def add_gc_root(self, lock: Path, pins: Sequence[Pin]) -> None:
        """Have `prune` spare these pins for as long as the file `lock` exists."""
        references = sorted(text for pin in pins for text in (str(pin), pin.via) if text)
        with self.session() as session:
            session.cache.gc_roots.put(str(lock), GcRoot(str(lock), references))

    def export_cache(
        self, file: StrPath, refs: Sequence[Request | str] | None = None, *, providers: Sequence[str] = ()
    ) -> Transfer:
        """Write skills and whole providers to one file. With neither, write every cached skill."""
        from canarchy_skills.library.transfer.exporting import export_cache

        self.trust_typed([*(refs or ()), *providers])
        with self.session() as session:
            return export_cache(session, absolute(file), refs, providers)

    def import_cache(self, file: StrPath, *, sha256: str | None = None) -> Transfer:
        """Check an export, and add what it carries. `sha256` is the file's, as `export_cache` gave it."""
        from canarchy_skills.library.transfer.importing import import_cache

        with self.session() as session:
            return import_cache(session, absolute(file), _digest(sha256))


def _digest(text: str | None) -> str | None:
    return None if text is None else parse_digest(text)


def _ignore(text: str) -> None:
    pass


def _log(text: str) -> None:
    import logging

    logging.getLogger("canarchy_skills").warning(text)

"""Search, fetch and refresh: the one place that joins back ends, catalogs, formats and the cache.

Each method of `Library` imports its own module, to keep a cached fetch quick.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING

from canarchy_skills.cache import SPARED_DAYS
from canarchy_skills.config import Settings, nearest_project
from canarchy_skills.disk.files import StrPath, absolute
from canarchy_skills.library.session import Session, SettingsChange
from canarchy_skills.model.address import redact
from canarchy_skills.model.protocols import Progress
from canarchy_skills.model.revision import parse_digest
from canarchy_skills.model.warnings import KindedWarning
from canarchy_skills.model.wording import command_hint
from canarchy_skills.net.trust import TrustedOrigins
from canarchy_skills.references.reference import parse
from canarchy_skills.security.policy import Policy

if TYPE_CHECKING:
    from datetime import timedelta

    from canarchy_skills.library.copies import Copier
    from canarchy_skills.library.fetch import Request
    from canarchy_skills.library.fetched import Fetched
    from canarchy_skills.library.maintenance import CacheCheck, CacheListing, Pruned
    from canarchy_skills.library.provider import ProviderInfo
    from canarchy_skills.library.refresh import Refresh
    from canarchy_skills.library.search import Search
    from canarchy_skills.library.show import Shown
    from canarchy_skills.library.transfer import Transfer

Strings = str | Sequence[str]
"""One name or reference, or several."""


class _SharedSettings:
    """The settings of a library, and of those that `for_project` makes of it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.lock = threading.Lock()


class Library:
    """The skills that this machine can reach. Each method returns a value or raises `SkillError`.

    `warn` is given each warning, which otherwise goes to the `canarchy_skills` logger. `progress` is given
    a line about what is under way. `warn_kinded` is for the command line, which sums up the warnings that have a kind.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        warn: Callable[[str], None] | None = None,
        progress: Progress | None = None,
        warn_kinded: Callable[[KindedWarning], None] | None = None,
    ):
        self._shared = _SharedSettings(settings or Settings.load())
        self._project: Path | None = None
        self._is_global = False
        self._command: Callable[..., str] = command_hint
        self._is_input_trusted = True
        self._chosen_origins: set[str] = set()
        self.progress = progress or (lambda text: None)
        self._warn = warn or _log
        self._warn_kinded = warn_kinded or (lambda warning: self._warn(warning.text))
        self._this_thread = threading.local()

    @property
    def settings(self) -> Settings:
        """The settings in use. Adding or removing a provider changes them."""
        return self._shared.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._shared.settings = settings

    def for_untrusted_input(self) -> Library:
        """Returns this library for references that the user did not type, such as a model's. No origin gains trust."""
        view = copy(self)
        view._is_input_trusted = False
        return view

    def warn(self, warning: str | KindedWarning) -> None:
        """Reports a warning, with any credentials in it redacted."""
        if isinstance(warning, KindedWarning):
            self._warn_kinded(warning._replace(text=redact(warning.text)))
        else:
            self._warn(redact(warning))

    @contextmanager
    def session(self, *, typed: Strings = (), alone: bool = False) -> Iterator[Session]:
        """Makes the calls in this block share connections, and see each branch at one commit. `prune` waits for it.

        `typed` has references that the user typed, whose origins may get unscoped credentials from now on.
        With `alone`, the cache is locked exclusively.
        """
        trusted = self._trusted_origins()
        if self._is_input_trusted:
            for ref in as_list(typed):
                trusted.add_typed(ref)
        outer: Session | None = getattr(self._this_thread, "session", None)
        if outer and (outer.is_alone or not alone):
            with outer.joined(self._policy()):
                yield outer
            return
        session = Session(self.settings, self._policy(), self.warn, self.progress, self._change_settings, trusted)
        session.command = self._command
        self._this_thread.session = session
        try:
            with session.running(alone=alone, outer=outer):
                yield session
        finally:
            self._this_thread.session = outer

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
        """Brings one skill or plugin into the cache, and with `to` makes a writable copy of it."""
        from canarchy_skills.library.delivery import deliver
        from canarchy_skills.library.fetch import Request

        request = Request(parse(ref, skill=skill, plugin=plugin, rev=rev), _digest(sha256), allow_hidden_text)
        with self.session(typed=ref) as session:
            [fetched] = deliver(session, [request])
            return fetched if to is None else _copier(session).copy(fetched, absolute(to))

    def fetch_many(
        self,
        refs: Strings,
        *,
        skill: str | None = None,
        plugin: str | None = None,
        rev: str | None = None,
        to: StrPath | None = None,
        allow_hidden_text: bool = False,
    ) -> list[Fetched]:
        """Does as `fetch` does for each reference, with shared requests. Each copy is `to`/NAME."""
        from canarchy_skills.library.delivery import deliver
        from canarchy_skills.library.fetch import Request

        refs = as_list(refs)
        requests = [Request(parse(ref, skill=skill, plugin=plugin, rev=rev), None, allow_hidden_text) for ref in refs]
        with self.session(typed=refs) as session:
            skills = deliver(session, requests)
            return skills if to is None else _copier(session).copy_each(skills, absolute(to))

    def show(
        self,
        ref: str,
        *,
        skill: str | None = None,
        plugin: str | None = None,
        rev: str | None = None,
        allow_hidden_text: bool = False,
    ) -> Shown:
        """Fetches a skill, and returns it with its metadata, files and instructions."""
        from canarchy_skills.library.show import shown

        with self.session() as session:
            fetched = self.fetch(ref, skill=skill, plugin=plugin, rev=rev, allow_hidden_text=allow_hidden_text)
            return shown(session, fetched)

    def search(
        self,
        query: str = "",
        *,
        provider: str | None = None,
        tags: Strings = (),
        limit: int = 20,
        count_copies: bool = True,
    ) -> Search:
        """Searches the active providers, or `provider`: a provider's name or any source.

        Without `count_copies`, a result that is a copy of an earlier one does not count towards `limit`.
        """
        from canarchy_skills.library import search

        with self.session(typed=provider or ()) as session:
            return search.search(session, redact(query), provider, as_list(tags), limit, count_copies)

    def providers(self) -> list[ProviderInfo]:
        """Returns the presets, the configured providers and `featured`."""
        from canarchy_skills.library import provider_config

        with self.session() as session:
            return provider_config.describe_all(session)

    def add_provider(self, name: str, source: str | None = None, *, rev: str | None = None) -> ProviderInfo:
        """Indexes a source and gives it a name. Without `source`, `name` is a preset, `featured` or the source."""
        from canarchy_skills.library import provider_config

        with self.session(typed=source or name) as session:
            return provider_config.add(session, name, source, rev)

    def remove_provider(self, name: str) -> ProviderInfo:
        """Removes a provider from the config."""
        from canarchy_skills.library import provider_config

        with self.session() as session:
            return provider_config.provider_for(session.settings, name).remove(session)

    def refresh(self, provider: str | None = None, *, activate: bool = True) -> Refresh:
        """Moves the active providers, or one, to what their sources have now. See the result's `faults`.

        With `activate`, a preset that is named becomes active in the config, unless the user has disabled it.
        """
        from canarchy_skills.library.refresh import refresh

        with self.session(typed=provider or ()) as session:
            return refresh(session, provider, activate)

    def list_cache(self) -> CacheListing:
        """Returns the indexes and the skills in the cache."""
        from canarchy_skills.library.maintenance import list_cache

        with self.session() as session:
            return list_cache(session)

    def verify_cache(self, *, repair: bool = False) -> CacheCheck:
        """Checks the cache for damage, and with `repair` rebuilds what is damaged. See the result's `faults`."""
        from canarchy_skills.library.maintenance import verify_cache

        with self.session() as session:
            return verify_cache(session, repair=repair)

    def prune_cache(self, older_than: timedelta | None = None, *, everything: bool = False) -> Pruned:
        """Removes what has not been used for `older_than` (`SPARED_DAYS`), unless a lock or an import needs it."""
        from canarchy_skills.library.maintenance import prune_cache

        seconds = SPARED_DAYS * 86400 if older_than is None else older_than.total_seconds()
        with self.session(alone=True) as session:
            return prune_cache(session, seconds, everything=everything)

    def export_cache(
        self, file: StrPath, refs: str | Sequence[Request | str] | None = None, *, providers: Strings = ()
    ) -> Transfer:
        """Writes skills and whole providers to one file. With neither, writes every cached skill."""
        from canarchy_skills.library.transfer import export_cache

        refs = [refs] if isinstance(refs, str) else refs
        providers = as_list(providers)
        typed = [ref for ref in refs or () if isinstance(ref, str)]  # A `Request` is from a lock.
        with self.session(typed=typed + providers) as session:
            return export_cache(session, absolute(file), refs, providers)

    def import_cache(self, file: StrPath, *, sha256: str | None = None) -> Transfer:
        """Checks an export, and adds what it carries. `sha256` is the file's, as `export_cache` gave it."""
        from canarchy_skills.library.transfer import import_cache

        with self.session() as session:
            return import_cache(session, absolute(file), _digest(sha256))


def for_project(library: Library, root: Path, *, is_global: bool, command: Callable[..., str]) -> Library:
    """Returns a library under the policy of the project at `root`, whose hints' commands act on that project."""
    view = copy(library)
    view._project = root
    view._is_global = is_global
    view._command = command
    return view


def as_list(values: Strings) -> list[str]:
    """Returns one string or several as a list, so that a lone string is never iterated by character."""
    return [values] if isinstance(values, str) else list(values)


def _copier(session: Session) -> Copier:
    from canarchy_skills.library.copies import Copier

    return Copier(session)


def _digest(text: str | None) -> str | None:
    return None if text is None else parse_digest(text)


def _log(text: str) -> None:
    import logging

    logging.getLogger("canarchy_skills").warning(text)

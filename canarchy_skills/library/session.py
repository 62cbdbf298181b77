"""The state that the steps of one command share, and the sources that it has open.

Each part is imported and opened on first use, because a cached pin needs none of them.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar, cast

from canarchy_skills.cache import Cache
from canarchy_skills.config import Settings
from canarchy_skills.library.location import SourceScope
from canarchy_skills.model.errors import Code, HostTimeout, PartUnavailable, SkillError, disk_errors
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.protocols import LIVE, Backend, Progress, Resolved, Store, Warn
from canarchy_skills.model.revision import BRANCHES, TAGS, Revision, is_commit_id, short
from canarchy_skills.model.source import Source
from canarchy_skills.model.wording import command_hint
from canarchy_skills.net.errors import fetch_error
from canarchy_skills.net.trust import TrustedOrigins
from canarchy_skills.security.policy import Policy

if TYPE_CHECKING:
    from canarchy_skills.cache.objects import Objects
    from canarchy_skills.discovery.packages import Discovery
    from canarchy_skills.discovery.tree import Tree
    from canarchy_skills.formats.releases import Releases
    from canarchy_skills.net.network import Network
    from canarchy_skills.providers.git.backend import GitBackend
    from canarchy_skills.search.index import Index

T = TypeVar("T")
SettingsChange = Callable[[Settings], Settings]
IndexKey = tuple[SourceScope, str]
"""A scope, and the id of one of its snapshots."""

# By kind of source. Only the one in use is imported: some take longer than a cached fetch.
_BACKENDS = {
    "git": ("git.backend", "GitBackend"),
    "folder": ("folder", "FolderBackend"),
    "archive": ("archive", "ArchiveBackend"),
    "catalog": ("catalog", "CatalogBackend"),
    "site": ("catalog", "SiteBackend"),
    "stored": ("stored", "StoredBackend"),
}
# What reading a host's answers takes, in the order of use. Importing it takes about as long as a request.
_NEEDED_FOR_ANSWERS = (
    "canarchy_skills.library.hops",
    "dulwich.pack",
    "canarchy_skills.library.download",
)
_TIMEOUTS_OF_A_SILENT_HOST = 3
"""In a row. One slow repository says nothing about the others on its host."""


class Session:
    """The cache's lock, the store, the network and the open sources of one command."""

    def __init__(
        self,
        settings: Settings,
        policy: Policy,
        warn: Warn,
        progress: Progress,
        change_settings: Callable[[SettingsChange], Settings],
        trusted_origins: TrustedOrigins,
    ) -> None:
        self.settings = settings
        self.policy = policy
        self.trusted_origins = trusted_origins
        self.limits = settings.limits
        self.warn = warn
        self.progress = progress
        self.command: Callable[..., str] = command_hint  # Formats a command for a hint, for the session's project.
        self.cache = Cache(settings.cache_dir)
        self.cleanup = ExitStack()
        self.is_alone = False  # Whether it has the cache's lock exclusively.
        self.used_indexes: dict[IndexKey, None] = {}  # A set that keeps its order.
        self._change_settings = change_settings
        self._cache_lock = ExitStack()
        self._objects: Objects | None = None
        self._store: Store | None = None
        self._network: Network | None = None
        self._stored_only: Collection[Source] = ()
        self._sources: dict[Source, OpenSource] = {}
        self._answers: dict[str, Resolved] = {}  # By address, so they hold with and without typed credentials.
        self._typed_urls: dict[str, str] = {}
        self._timeouts: Counter[str | None] = Counter()  # By origin.
        self._to_import = deque(_NEEDED_FOR_ANSWERS)

    def open(self, source: Source) -> OpenSource:
        """Returns the object that answers questions about a source. Opening it reads nothing."""
        return self._sources.get(source) or self._sources.setdefault(source, OpenSource(self, source))

    @contextmanager
    def nested(
        self,
        *,
        store: Store | None = None,
        stored_only: Collection[Source] = (),
        policy: Policy | None = None,
        limits: Limits | None = None,
        offline: bool = False,
        quiet: bool = False,
        anonymous: bool = False,
    ) -> Iterator[Session]:
        """Yields a session on other terms, under this one's lock. It opens sources and resolves revisions anew.

        The sources in `stored_only` are read from the store, not from their address. A `quiet` session gives no
        warnings. An `anonymous` one sends no credentials, and reports no progress.
        """
        inner = Session(
            self.settings._replace(limits=limits or self.limits, offline=offline or self.settings.offline),
            policy or self.policy,
            ignore if quiet else self.warn,
            ignore if anonymous else self.progress,
            self._change_settings,
            self.trusted_origins.anonymous() if anonymous else self.trusted_origins,
        )
        inner.command = self.command
        inner._store = store or self.store
        inner._stored_only = stored_only
        if not (policy or limits or offline or anonymous):  # A network is bound to each of these.
            inner._network = self.network
        with disk_errors(), inner.cleanup:
            yield inner

    @contextmanager
    def running(self, *, alone: bool = False, outer: Session | None = None) -> Iterator[None]:
        """Locks the cache for the block, and closes everything after it. With `alone`, the lock is exclusive.

        This thread's `outer` session unlocks meanwhile. Otherwise it would wait for itself, or two for each other.
        """
        self.is_alone = alone
        with outer._paused() if outer else nullcontext(), disk_errors(), self._cache_lock, self.cleanup:
            self._lock_cache()
            yield

    @contextmanager
    def joined(self, policy: Policy) -> Iterator[None]:
        """Lends this session to a call that is made inside it, under the policy of that call's project."""
        previous = self.policy
        if policy != previous:  # An equal one has read its files already.
            self.policy = policy
        try:
            yield
        finally:
            self.policy = previous

    def import_while_waiting(self, *modules: str) -> None:
        """Has modules that the command will need imported while a host is yet to answer."""
        self._to_import.extend(modules)

    def reconfigure(self, change: SettingsChange) -> None:
        """Changes the providers, for the library as well as for this session."""
        changed = self._change_settings(change)
        self.settings = self.settings._replace(providers=changed.providers, featured=changed.featured)

    def last_known(self) -> dict[str, Resolved]:
        """Returns the latest answer for every revision that this machine has resolved, by its record's key."""
        return dict(self.cache.seen.items()) | self._answers  # A read-only cache has not recorded the new ones.

    @property
    def objects(self) -> Objects:
        """The cache's own store."""
        if self._objects is None:
            from canarchy_skills.cache.objects import Objects

            self._objects = Objects(self.cache.objects, self.cache.writable)
            self.cleanup.callback(self._objects.close)
        return self._objects

    @property
    def store(self) -> Store:
        """Where back ends keep what they download."""
        return self._store or self.objects

    @property
    def network(self) -> Network:
        if self._network is None:
            from canarchy_skills.net.network import Network

            self._network = Network(
                self.settings,
                self.trusted_origins,
                self.progress,
                self._import_next,
                lambda source, address: self.policy.check_destination(source, address),
            )
            self.cleanup.callback(self._network.close)
        return self._network

    def run_parallel(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Runs the tasks in threads that share this session's store and network, and returns their results."""
        from canarchy_skills.threads import run_parallel

        if len(tasks) > 1:
            _ = self.store, self.network  # Otherwise each thread might open its own.
        return run_parallel(tasks)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Unlocks the cache for the block, and forgets whatever a `prune` could remove."""
        # A commit can be fetched again. The snapshot of an archive or a catalog is a download in the cache.
        repositories = [source for source in self._sources if source.kind == "git"]
        for key in list(self._answers):
            if not any(is_about(key, source) for source in repositories):
                del self._answers[key]
        self._sources.clear()
        self._objects = None
        self._network = None
        self.cleanup.close()
        self._cache_lock.close()
        try:
            yield
        finally:
            self._lock_cache()

    def _import_next(self) -> bool:
        """Imports one of the modules that will be needed, and returns whether there was one left."""
        try:
            module = self._to_import.popleft()
        except IndexError:
            return False
        import_module(module)
        return True

    def _lock_cache(self) -> None:
        waiting = partial(self.progress, "Waiting for another process to finish with the cache")
        self._cache_lock.enter_context(self.cache.in_use(waiting, alone=self.is_alone))


class OpenSource:
    """One source in a session: its revisions, refs, history, trees and indexes.

    Every read is checked against the policy. Each revision is resolved once, so the whole session sees a branch at one
    commit. The answer is also recorded in the cache, for use offline. A source that has failed is not tried again.
    """

    def __init__(self, session: Session, source: Source) -> None:
        self.session = session
        self.source = source
        self._backend: Backend | None = None
        self._outage: SkillError | None = None
        self._unknown_revisions: dict[str, SkillError] = {}
        self._refs: Mapping[str, str] | None = None
        self._releases: Releases | None = None
        self._trees: dict[str, Tree] = {}
        self._indexes: dict[IndexKey, Index] = {}
        self._warned_snapshots: set[str] = set()

    @property
    def backend(self) -> Backend:
        """Its back end. Nothing reads or contacts a source without passing through here."""
        session = self.session
        session.policy.check(self.source)
        if self._backend is None:
            backend_class = _backend_class("stored" if self.source in session._stored_only else self.source.kind)
            self._backend = backend_class(self.source, session.store, session.network)
            session.cleanup.callback(self._backend.close)
        return self._backend

    @property
    def repository(self) -> GitBackend:
        """The back end of a Git source."""
        return cast("GitBackend", self.backend)

    @property
    def is_offline(self) -> bool:
        """Whether only the cache can answer. A source on this machine is never offline."""
        return self.session.settings.offline and not self.source.is_path

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Runs a block that reads the source. Raises instead if it has failed before, or if its host is silent."""
        timeouts = self.session._timeouts
        origin = self.source.origin
        if self._outage:
            raise self._outage.amended()
        if timeouts[origin] >= _TIMEOUTS_OF_A_SILENT_HOST:
            raise fetch_error(self.source.address, "its host did not answer for other sources")
        try:
            yield
        except PartUnavailable:
            raise
        except SkillError as error:
            if error.code in (Code.FETCH_FAILED, Code.AUTH_FAILED) and not self.source.path:
                self._outage = error
                if isinstance(error, HostTimeout):
                    timeouts[origin] += 1
            raise
        timeouts[origin] = 0

    def resolve(self, rev: Revision | None = None, *, is_pinned: bool = False) -> Resolved:
        """Returns what `rev` means now. Without one, that is the source's default.

        A ZIP whose names are garbled is refused, except for a pin, which may have been made with those names.
        """
        if self.source.kind == "folder":
            return Resolved(LIVE)
        if rev and rev.kind == "commit":
            return Resolved(rev.text)
        resolved = self._ask_backend(rev, None)
        if resolved.garbled_name and not is_pinned:
            message = f"{self.source.address} has file names that are not UTF-8, such as {resolved.garbled_name!r}."
            hint = "Pack it again with UTF-8 names."
            raise SkillError(Code.UNSAFE, message, hint, path=resolved.garbled_name)
        return resolved

    def split_tail(self, tail: str) -> tuple[Revision | None, str]:
        """Splits the `REV/PATH` of a browser's address. Only the host's refs can tell where the revision ends."""
        first, _, rest = tail.partition("/")
        resolved = Resolved(first, path=rest) if is_commit_id(first) else self._ask_backend(None, tail)
        path = resolved.path or ""
        text = tail[: len(tail) - len(path)].rstrip("/") if resolved.ref else resolved.snapshot_id
        rev = Revision.of(text)
        self._remember(self._key(rev, None), resolved._replace(path=None))
        return None if text == "HEAD" else rev, path

    def answer(self, rev: Revision | None, path: str | None, ask: Callable[[], Resolved]) -> Resolved:
        """Returns what `rev` means for a path. It calls `ask`, unless the answer is known or we are offline."""
        key = self._key(rev, path)
        answers = self.session._answers
        if typed_url := self.source.typed_url:
            # A secret parameter is no part of the address, and yet may be what picks the file.
            if self.session._typed_urls.get(key, typed_url) != typed_url:
                answers.pop(key, None)
            self.session._typed_urls[key] = typed_url
        if key not in answers:
            with self.reading():
                recorded = self.session.cache.seen.get(key) if self.is_offline else None
                if recorded:
                    self.warn_if_offline(recorded.snapshot_id)
                resolved = recorded or ask()
            self._remember(key, resolved)
        return answers[key]

    def last_answer(self, rev: Revision, path: str = "") -> Resolved | None:
        """Returns what `answer` last gave on this machine. No host is contacted."""
        key = self._key(rev, path)
        return self.session._answers.get(key) or self.session.cache.seen.get(key)

    def warn_if_offline(self, snapshot_id: str) -> None:
        """Warns, once, that a snapshot may be out of date."""
        if self.is_offline and snapshot_id not in self._warned_snapshots:
            self._warned_snapshots.add(snapshot_id)
            at = f", at {short(snapshot_id)}" if self.source.kind == "git" else ""
            self.session.warn(f"Offline: using {self.source.address} as it was last seen{at}.")

    def refs(self) -> Mapping[str, str]:
        """Returns the commit of each branch and tag, by its full name. Only a repository has any."""
        if self.source.kind != "git":
            return {}
        if self._refs is None:
            with self.reading():
                self._refs = self.repository.refs()
        return self._refs

    def has_ref(self, name: str) -> bool:
        """Whether it has a branch or a tag with this short name. One request answers for all names."""
        return BRANCHES + name in self.refs() or TAGS + name in self.refs()

    def is_branch_or_tag(self, name: Revision) -> bool | None:
        """Whether `name` is a ref and not a short id, as last seen or else as the host says. None if neither knows."""
        last_seen = None if self.source.is_path else self.last_answer(name)
        try:
            return bool((last_seen or self.resolve(name)).ref)
        except SkillError:
            return None

    def releases(self) -> Releases:
        """Returns the releases among its tags."""
        from canarchy_skills.formats.releases import Releases

        if self._releases is None:
            self._releases = Releases([ref.removeprefix(TAGS) for ref in self.refs() if ref.startswith(TAGS)])
        return self._releases

    def is_reachable(self, commit: str) -> bool:
        """Whether a branch or a tag leads to `commit`."""
        with self.reading():
            return self.repository.reaches(commit)

    def is_ancestor(self, commit: str, tip: str) -> bool:
        """Whether `tip`, the commit of a branch or a tag, has `commit` in its history."""
        with self.reading():
            return self.repository.is_ancestor(commit, tip)

    def expect(self, snapshot_ids: Iterable[str]) -> None:
        """Announces snapshots that are about to be opened, so that one request can bring all that are missing."""
        if self.source.kind == "git":
            with suppress(SkillError):  # Opening each one raises the same error.
                self.repository.expect(snapshot_ids)

    def tree(self, snapshot_id: str) -> Tree:
        """Returns a new tree of a snapshot."""
        from canarchy_skills.discovery.tree import Tree

        return Tree(self.source.address, self.backend, self.backend.open(snapshot_id), self.session.limits)

    def shared_tree(self, snapshot_id: str) -> Tree:
        """Returns a tree that keeps its listings until the session ends, for looking around many skills in turn."""
        self.session.policy.check(self.source)
        if snapshot_id not in self._trees:
            self._trees[snapshot_id] = self.tree(snapshot_id)
        return self._trees[snapshot_id]

    def discovery(self, snapshot_id: str) -> Discovery:
        """Returns the packages of a snapshot."""
        from canarchy_skills.discovery.packages import Discovery

        return Discovery(self.tree(snapshot_id))

    def index(self, key: IndexKey, open_index: Callable[[], Index]) -> Index:
        """Returns one of its indexes, which is opened on first use and closed with the session."""
        self.session.policy.check(self.source)  # A saved index needs no back end.
        if key not in self._indexes:
            self._indexes[key] = self.session.cleanup.enter_context(closing(open_index()))
        self.session.used_indexes[key] = None
        return self._indexes[key]

    def _ask_backend(self, rev: Revision | None, tail: str | None) -> Resolved:
        key = self._key(rev, tail)
        if key in self._unknown_revisions:
            raise self._unknown_revisions[key].amended()
        try:
            return self.answer(rev, tail, lambda: self.backend.resolve(rev, tail))
        except SkillError as error:
            if error.code == Code.REVISION_NOT_FOUND:
                self._unknown_revisions[key] = error
            raise

    def _remember(self, key: str, resolved: Resolved) -> None:
        self.session._answers[key] = resolved
        self.session.cache.seen.put(key, resolved)

    def _key(self, rev: Revision | None, tail: str | None) -> str:
        return f"{self.source.address} {rev or 'HEAD'} {tail or ''}"


def is_about(key: str, source: Source) -> bool:
    """Whether the key of an answer belongs to this source."""
    return key.startswith(f"{source.address} ")


def ignore(message: object) -> None:
    """Drops a warning, or a line of progress."""


def _backend_class(kind: str) -> Callable[[Source, Store, Network], Backend]:
    module, name = _BACKENDS[kind]
    return cast("Callable[..., Backend]", getattr(import_module(f"canarchy_skills.providers.{module}"), name))

"""The lifetime of one operation: the cache's lock, the network, and the back ends and indexes that are open."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, cast

from canarchy_skills.cache import Cache
from canarchy_skills.config import Settings
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.outages import Outages
from canarchy_skills.library.revisions import RevisionResolver
from canarchy_skills.model.errors import SkillError, disk_errors
from canarchy_skills.model.protocols import Backend, Progress, Store, Warn
from canarchy_skills.model.source import Source
from canarchy_skills.net.trust import TrustedOrigins
from canarchy_skills.security.policy import Policy

if TYPE_CHECKING:
    from canarchy_skills.cache.objects import Objects
    from canarchy_skills.discovery.tree import Tree
    from canarchy_skills.net.network import Network
    from canarchy_skills.providers.git.backend import GitBackend
    from canarchy_skills.search.index import Index

SettingsChange = Callable[[Settings], Settings]
IndexKey = tuple[SourceScope, str]
"""A scope, and the id of one of its snapshots."""

# What reading a host's answers takes, in the order of use. Importing it takes about as long as a request.
_NEEDED_FOR_ANSWERS = (
    "canarchy_skills.library.submodules",
    "dulwich.objects",
    "dulwich.pack",
    "canarchy_skills.library.download",
    "canarchy_skills.library.cautions",
)


class Session:
    """What the steps of one operation share. Each part is imported and opened on first use: a cached pin needs none."""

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
        self.cache = Cache(settings.cache_dir)
        self.outages = Outages()
        self.revisions = RevisionResolver(self.backend, self.outages, self.cache.seen, warn, offline=settings.offline)
        self.is_alone = False  # Whether it has the cache's lock exclusively.
        self.used_indexes: dict[IndexKey, None] = {}  # A set that keeps its order.
        self._change_settings = change_settings
        self._cache_lock = ExitStack()
        self._cleanup = ExitStack()
        self._objects: Objects | None = None
        self._store: Store | None = None
        self._shared_trees: dict[tuple[Source, str], Tree] = {}
        self._network: Network | None = None
        self._stored_only: Collection[Source] = ()
        self._backends: dict[Source, Backend] = {}
        self._indexes: dict[IndexKey, Index] = {}
        self._to_import = deque(_NEEDED_FOR_ANSWERS)

    @contextmanager
    def running(self, *, alone: bool = False) -> Iterator[None]:
        """Locks the cache for the block, and closes everything after it. With `alone`, the lock is not shared."""
        self.is_alone = alone
        with disk_errors(), self._cache_lock, self._cleanup:
            self._lock_cache()
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Unlocks the cache for the block, and forgets whatever a `prune` could take away."""
        # A commit can be fetched again. The snapshot of an archive or a catalog is a download in the cache.
        self.revisions.keep_only([source for source in self._backends if source.kind == "git"])
        self._backends.clear()
        self._shared_trees.clear()
        self._indexes.clear()
        self._objects = None
        self._network = None
        self._cleanup.close()
        self._cache_lock.close()
        try:
            yield
        finally:
            self._lock_cache()

    @contextmanager
    def nested(
        self,
        store: Store | None = None,
        *,
        offline: bool = False,
        warn: Warn | None = None,
        stored_only: Collection[Source] = (),
    ) -> Iterator[Session]:
        """Yields an operation under this one's lock, with back ends and resolved revisions of its own.

        The sources in `stored_only` are read from the store, whatever is at their address.
        """
        settings = self.settings._replace(offline=offline or self.settings.offline)
        warn = warn or self.warn
        inner = Session(settings, self.policy, warn, self.progress, self._change_settings, self.trusted_origins)
        inner._store = store or self.store
        inner._stored_only = stored_only
        if not offline:
            inner._network = self.network
        with disk_errors(), inner._cleanup:
            yield inner

    def as_last_seen(self) -> AbstractContextManager[Session]:
        """Returns a nested operation that answers from the cache alone, and does not warn that it is offline."""
        return self.nested(offline=True, warn=lambda text: None)

    def open_nested(self) -> Session:
        """Returns a nested operation that stays open for as long as this one does."""
        return self._cleanup.enter_context(self.nested())

    @contextmanager
    def under(self, policy: Policy) -> Iterator[None]:
        """Applies another policy during the block."""
        previous = self.policy
        if policy != previous:  # An equal one has read its files already.
            self.policy = policy
        try:
            yield
        finally:
            self.policy = previous

    def reconfigure(self, change: SettingsChange) -> None:
        """Changes the providers, for the library as well as for this operation."""
        self.settings = self.settings._replace(providers=self._change_settings(change).providers)

    @property
    def objects(self) -> Objects:
        """The cache's own store."""
        if self._objects is None:
            from canarchy_skills.cache.objects import Objects

            self._objects = Objects(self.cache.objects, self.cache.writable)
            self._cleanup.callback(self._objects.close)
        return self._objects

    @property
    def store(self) -> Store:
        """Where back ends keep what they download."""
        return self._store or self.objects

    @property
    def network(self) -> Network:
        if self._network is None:
            from canarchy_skills.net.network import Network

            offline = self.settings.offline
            self._network = Network(
                self.limits,
                offline,
                self.progress,
                self._import_next,
                self._check_destination,
                self.settings.working_folder,
                self.trusted_origins,
            )
            self._cleanup.callback(self._network.close)
        return self._network

    def open_shared_parts(self) -> tuple[Store, Network]:
        """Opens the store and the network now, so that threads started later do not each open their own."""
        return self.store, self.network

    def backend(self, source: Source) -> Backend:
        """Returns the back end of a source. Nothing reads or contacts a source without passing through here."""
        self.policy.check(source)
        if source not in self._backends:
            backend_class = _backend_class(source, is_stored_only=source in self._stored_only)
            backend = backend_class(source, self.store, self.network)
            self._cleanup.callback(backend.close)
            self._backends[source] = backend
        return self._backends[source]

    def repository(self, source: Source) -> GitBackend:
        """Returns the back end of a source that is a Git repository."""
        return cast("GitBackend", self.backend(source))

    def expect_snapshots(self, source: Source, snapshot_ids: Iterable[str]) -> None:
        """Says which snapshots are about to be opened, so that one request can bring all that are missing."""
        if source.kind == "git":
            with suppress(SkillError):  # Opening each meets the same refusal.
                self.repository(source).expect(snapshot_ids)

    def tree(self, source: Source, snapshot_id: str) -> Tree:
        from canarchy_skills.discovery.tree import Tree

        backend = self.backend(source)
        return Tree(source.address, backend, backend.open(snapshot_id), self.limits)

    def shared_tree(self, source: Source, snapshot_id: str) -> Tree:
        """Returns a tree that keeps its listings until the operation ends, for looking around many skills in turn."""
        self.policy.check(source)
        if (source, snapshot_id) not in self._shared_trees:
            self._shared_trees[source, snapshot_id] = self.tree(source, snapshot_id)
        return self._shared_trees[source, snapshot_id]

    def index(self, key: IndexKey, open_index: Callable[[], Index]) -> Index:
        """Returns an index, which is opened on its first use and closed with the operation."""
        scope, _ = key
        self.policy.check(scope.source)  # A saved index needs no back end.
        if key not in self._indexes:
            index = open_index()
            self._cleanup.callback(index.close)
            self._indexes[key] = index
        self.used_indexes[key] = None
        return self._indexes[key]

    def _check_destination(self, source: Source, address: str) -> None:
        self.policy.check_destination(source, address)

    def _import_next(self) -> bool:
        """Imports one of the modules that will be needed, and returns whether there was one left."""
        try:
            module = self._to_import.popleft()
        except IndexError:
            return False
        import_module(module)
        return True

    def _lock_cache(self) -> None:
        def waiting() -> None:
            self.progress("Waiting for another process to finish with the cache")

        self._cache_lock.enter_context(self.cache.in_use(waiting, alone=self.is_alone))


def _backend_class(source: Source, *, is_stored_only: bool) -> Callable[[Source, Store, Network], Backend]:
    """Returns the back end for a kind of source. Only that one is imported: some take longer than a cached fetch."""
    if is_stored_only:
        from canarchy_skills.providers.stored import StoredBackend

        return StoredBackend
    match source.kind:
        case "git":
            from canarchy_skills.providers.git.backend import GitBackend

            return GitBackend
        case "folder":
            from canarchy_skills.providers.folder import FolderBackend

            return FolderBackend
        case "archive":
            from canarchy_skills.providers.archive import ArchiveBackend

            return ArchiveBackend
        case "catalog":
            from canarchy_skills.providers.catalog import CatalogBackend

            return CatalogBackend
        case "site":
            from canarchy_skills.providers.catalog import SiteBackend

            return SiteBackend

"""The cache folder. It knows digests, pins and words to search for, but nothing of Git or of formats.

    v1/skills/<digest>/   a skill's files, read-only, and checked against the digest on every use
    v1/latest/            the folder last stored for each name, with which the next one shares files
    v1/pins/              which digest each pin gave
    v1/seen/              what each branch or tag meant when it was last asked for
    v1/refreshed/         the same for providers, which move only on a refresh
    v1/featured/          the same for featured repositories, apart so that a search never moves a provider
    v1/patched/           the pins that each patched skill was made from
    v1/executables/       the executable files of each patched skill
    v1/holds/             GC roots: what locks and imports need, for `prune` to spare
    v1/indexes/           one search index for each snapshot of a source
    v1/indexed/           the indexes last saved for each source and branch, which the next one replaces
    v1/objects.db         what back ends downloaded, and what formats parsed from it
    v1/.gitignore         keeps a cache that is in a work tree out of Git, and out of a skill that is read from there
    v1/tmp/               everything is built here, then renamed into place

Each part stands alone, so losing one never loses another. Users share the lock; `prune` takes it alone.
The folder may be anyone's, named by mistake, so only names of our own shape are ever listed or deleted.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from canarchy_skills.cache.folders import Folders
from canarchy_skills.cache.records import FeaturedRecord, GcRoot, PinRecord, Records, RefreshRecord, as_is
from canarchy_skills.disk.files import IGNORE_EVERYTHING, LEFTOVER, may_write_in, named_like, remove, write_atomically
from canarchy_skills.disk.locks import locked
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.protocols import LIVE, Resolved
from canarchy_skills.references.pin import Pin

T = TypeVar("T")

SPARED_DAYS = 30
"""How long `prune` spares what was used, unless it is told otherwise."""

_BACKUP_TOOLS_SKIP_THIS = b"Signature: 8a477f597d28d172789f06886806bc55\n"


class Cache:
    """The parts of one cache folder. Making this creates nothing on disk."""

    def __init__(self, root: Path) -> None:
        self.root = root / "v1"
        self.scratch = self.root / "tmp"
        self.indexes = self.root / "indexes"
        self.objects = self.root / "objects.db"
        self.writable = may_write_in(self.root)
        self._all_records: list[Records[Any]] = []
        self.folders = Folders(self.root / "skills", self.scratch, self._records("latest"))
        self.pins = self._records("pins", PinRecord.to_json, PinRecord.from_json)
        self.routes: Records[str] = self._records("routes")
        """By the start of each route, such as a path in a superproject's commit, the pin that it led to."""
        self.seen = self._records("seen", Resolved.to_json, Resolved.from_json)
        self.refreshed = self._records("refreshed", RefreshRecord.to_json, RefreshRecord.from_json)
        self.featured = self._records("featured", FeaturedRecord.all_to_json, FeaturedRecord.all_from_json)
        """One record, by address."""
        self.indexed: Records[dict[str, str]] = self._records("indexed")
        """By scope, the snapshot of each of its indexes, by the file's name."""
        self.gc_roots = self._records("holds", GcRoot.to_json, GcRoot.from_json)
        self.patched: Records[list[str]] = self._records("patched")
        """By the digest of each patched skill, the pins that it was made from."""
        self.executables: Records[list[str]] = self._records("executables")
        """By the digest of each patched skill, its executable files. On Windows, its folder does not show them."""

    def _records(
        self, folder: str, to_json: Callable[[T], Any] = as_is, from_json: Callable[[Any], T] = as_is
    ) -> Records[T]:
        records = Records(self.root / folder, self.scratch, self.writable, to_json, from_json)
        self._all_records.append(records)
        return records

    def damaged_records(self) -> list[Path]:
        """Returns the file of each record, of any kind, that fails its checksum."""
        return [path for records in self._all_records for path in records.damaged()]

    def all_pins(self) -> list[PinRecord]:
        """Returns the record of every cached skill, sorted by name."""
        records = [record for _, record in self.pins.items()]
        return sorted(records, key=lambda record: (record.package.name, record.pin))

    def remember_route(self, pin: Pin) -> None:
        """Records how a pin was reached. Its own record cannot say, as that serves every route."""
        if pin.route:
            self.routes.put(str(pin.start), str(pin))

    def index_path(self, key: str) -> Path:
        return self.indexes / f"{sha256(key.encode())[:32]}.db"

    def index_paths(self) -> list[Path]:
        return named_like(self.indexes, r"[0-9a-f]{32}\.db")

    def supersede_indexes(self, scope_key: str, snapshot_id: str, newest: Path) -> None:
        """Records a scope's new index, and deletes its earlier ones, but for those that a search still reads."""
        kept = {newest.name: snapshot_id}
        if earlier := self.indexed.get(scope_key):
            searched = self._searched_snapshots()
            kept |= {name: snapshot for name, snapshot in earlier.items() if snapshot in searched}
            for path in self.index_paths():
                if path.name in earlier and path.name not in kept:
                    with suppress(OSError):  # It may be another user's or, on Windows, open. `prune` will take it.
                        path.unlink()
        self.indexed.put(scope_key, kept)

    def _searched_snapshots(self) -> set[str | None]:
        """Returns the snapshots that providers and featured repositories are at. A folder has none that lasts."""
        providers = {record.snapshot_id for _, record in self.refreshed.items()}
        featured = {record.commit for _, records in self.featured.items() for record in records.values()}
        return (featured | providers) - {LIVE}

    def clear_scratch(self) -> None:
        for path in named_like(self.scratch, LEFTOVER):
            remove(path)

    def _clear_scratch_if_idle(self) -> None:
        """Deletes what a killed process has left, such as unchecked drafts, unless another is using the cache."""

        def give_up() -> None:
            raise BlockingIOError

        with suppress(OSError):  # They may also be another user's.
            if named_like(self.scratch, LEFTOVER):
                with locked(self.root / "lock", give_up):
                    self.clear_scratch()

    def check_writable(self) -> None:
        if not self.writable:
            message = f"The cache {self.root.parent} is read-only."
            raise SkillError(Code.IO_FAILED, message, "Pass --cache-dir with a writable folder.", path=str(self.root))

    @contextmanager
    def in_use(self, waiting: Callable[[], None], *, alone: bool = False) -> Iterator[None]:
        """Takes the cache's lock for the block. `waiting` is called if another process has it."""
        if alone:
            self.check_writable()
        if not self.writable:
            yield
            return
        is_new = not self.root.exists()
        self._clear_scratch_if_idle()
        with locked(self.root / "lock", waiting, shared=not alone):
            tag = self.root / "CACHEDIR.TAG"
            if is_new:
                write_atomically(tag, _BACKUP_TOOLS_SKIP_THIS, scratch=self.scratch)
            # Only a folder that we made has the tag. Another `v1` may contain the user's files, which Git must see.
            if not (self.root / ".gitignore").exists() and tag.exists():
                with suppress(PermissionError):  # The scratch folder may be another user's.
                    write_atomically(self.root / ".gitignore", IGNORE_EVERYTHING, scratch=self.scratch)
            yield

"""Deletes from the cache what no lock, import or provider needs, and nobody has used lately."""

from __future__ import annotations

import math
import os
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from canarchy_skills.cache import Cache
from canarchy_skills.cache.objects import RecordingStore
from canarchy_skills.cache.records import GcRoot, PinRecord, RefreshRecord
from canarchy_skills.disk.files import walk
from canarchy_skills.library import submodules
from canarchy_skills.library.download import download
from canarchy_skills.library.location import ResolvedLocation, SourceScope, pin_location
from canarchy_skills.library.maintenance.listing import refreshed_providers
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, Failures, SkillError
from canarchy_skills.model.protocols import LIVE
from canarchy_skills.model.wording import counted
from canarchy_skills.references.pin import Pin


@dataclass(frozen=True)
class Pruned:
    """The pins that a prune removed, and how many it kept."""

    removed: Sequence[str]
    kept: int
    freed_bytes: int


def prune(session: Session, unused_seconds: float, everything: bool) -> Pruned:
    """Removes what nothing needs and nobody has used lately, or `everything`. The operation has the cache alone."""
    cache = session.cache
    size_before = _size(cache.root)
    records = cache.all_pins()
    if everything:
        cutoff = math.inf
        roots = {}
        providers = {}
    else:
        cutoff = time.time() - unused_seconds
        roots = {key: root for key, root in cache.gc_roots.items() if not root.lock or os.path.exists(root.lock)}
        providers = refreshed_providers(session)

    rooted = _rooted_pins(records, roots.values())
    unused = [record for record in records if record.pin not in rooted and cache.pins.used_at(record.pin) <= cutoff]
    removed = {record.pin for record in unused if cache.folders.may_discard(record.sha256)}
    if len(removed) < len(unused):
        session.warn(f"Kept {counted(len(unused) - len(removed), 'unused skill')} that only another user may delete.")
    kept = [record for record in records if record.pin not in removed]

    recording = RecordingStore(session.store)
    with session.nested(recording, offline=True) as offline:
        _read_skills(offline, kept)
        _read_indexes(offline, providers)
        _read_superprojects(offline, rooted - {record.pin for record in kept})
    object_keys = recording.keys.union(*(root.object_keys for root in roots.values()))

    cache.gc_roots.keep_only(set(roots))
    _keep_only_skills(cache, kept)
    _keep_only_indexes(cache, providers, cutoff)
    session.objects.keep_only(object_keys)
    if everything:
        cache.seen.keep_only(set())
    cache.clear_scratch()  # With nobody else in the cache, whatever is half-built was left by a killed process.
    return Pruned(sorted(removed), len(kept), max(size_before - _size(cache.root), 0))


def _rooted_pins(records: list[PinRecord], roots: Collection[GcRoot]) -> set[str]:
    """Returns the pins that a root names, and those that come from a snapshot that was imported whole."""
    named = {pin for root in roots for pin in root.pins}
    snapshots = {snapshot for root in roots for snapshot in root.snapshots}
    return named | {record.pin for record in records if (record.source_ref, record.snapshot_id) in snapshots}


def _read_skills(session: Session, records: list[PinRecord]) -> None:
    """Reads the objects from which these skills can be rebuilt."""
    by_snapshot: dict[tuple[str, str], dict[Pin, ResolvedLocation]] = defaultdict(dict)
    for record in records:
        pin = record.parsed_pin
        if record.snapshot_id != LIVE or not pin.has_own_files:  # A folder itself has no objects.
            by_snapshot[record.source_ref, record.snapshot_id][pin] = pin_location(pin, record.snapshot_id)
    failures = Failures[Pin]()
    for locations in by_snapshot.values():
        download(session, locations, failures)
    for error in failures.values():
        if error.code == Code.IO_FAILED:  # That skill's objects may be whole, and would be deleted.
            raise error


def _read_indexes(session: Session, providers: Mapping[SourceScope, RefreshRecord]) -> None:
    """Reads the objects from which these providers' indexes can be rebuilt."""
    for scope, refresh in providers.items():
        if refresh.snapshot_id != LIVE:
            with suppress(SkillError):
                SourceIndex(session, scope, refresh.snapshot_id).build().close()


def _read_superprojects(session: Session, pins: set[str]) -> None:
    """Reads the objects that lead from these pins, which have no record, into submodules."""
    for pin in pins:
        with suppress(SkillError, ValueError):  # The cache may never have had it.
            submodules.pin_behind(session, Pin.parse(pin))


def _keep_only_skills(cache: Cache, records: list[PinRecord]) -> None:
    """Deletes all other skills, and the patched skills that were made from those."""
    pins = {record.pin for record in records}
    patched = {digest for digest, originals in cache.patched.items() if pins.intersection(originals)}
    cache.pins.keep_only(pins)
    cache.patched.keep_only(patched)
    cache.folders.keep_only({record.sha256 for record in records} | patched)


def _keep_only_indexes(cache: Cache, providers: Mapping[SourceScope, RefreshRecord], cutoff: float) -> None:
    """Deletes all other indexes that were last used by `cutoff`. Whoever shares the cache may have other providers."""
    recently_refreshed = {key for key, _ in cache.refreshed.items() if cache.refreshed.used_at(key) > cutoff}
    cache.refreshed.keep_only({scope.key for scope in providers} | recently_refreshed)
    index_names = {refresh.index_name for refresh in providers.values()}
    for path in cache.index_paths():
        if path.name not in index_names and path.lstat().st_mtime <= cutoff:
            path.unlink()


def _size(folder: Path) -> int:
    """Returns the bytes of the files in a folder. A file that has several hard links counts once."""
    sizes = {entry.inode() or path: entry.stat(follow_symlinks=False).st_size for path, entry in walk(folder)}
    return sum(sizes.values())

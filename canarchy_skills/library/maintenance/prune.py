"""Deletes from the cache what no lock, import or provider needs, and nobody has used lately."""

from __future__ import annotations

import math
import os
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canarchy_skills.cache.record_types import GcRoot, PinRecord, RefreshRecord
from canarchy_skills.cache.recording import RecordingStore
from canarchy_skills.disk.files import walk
from canarchy_skills.library import submodules
from canarchy_skills.library.download import download
from canarchy_skills.library.location import SkillLocation, SourceScope, pin_location
from canarchy_skills.library.maintenance.listing import refreshed_providers
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.protocols import LIVE
from canarchy_skills.model.reference import parse
from canarchy_skills.model.text.wording import counted


@dataclass(frozen=True)
class Pruned:
    """The pins that a prune removed, and how many it kept."""

    removed: Sequence[str]
    kept: int
    freed_bytes: int

    def to_json(self) -> dict[str, Any]:
        return {"removed": self.removed, "kept": self.kept, "freed_bytes": self.freed_bytes}


def prune(operation: Operation, unused_seconds: float, everything: bool) -> Pruned:
    """Removes what nothing needs and nobody has used lately, or `everything`. The operation has the cache alone."""
    cache = operation.cache
    size_before = _size(cache.root)
    records = cache.all_pins()
    if everything:
        cutoff = math.inf
        roots = {}
        providers = {}
    else:
        cutoff = time.time() - unused_seconds
        roots = {key: root for key, root in cache.gc_roots.items() if not root.lock or os.path.exists(root.lock)}
        providers = refreshed_providers(operation)

    rooted = _rooted_pins(records, list(roots.values()))
    unused = [record for record in records if record.pin not in rooted and cache.pins.used_at(record.pin) <= cutoff]
    going = {record.pin for record in unused if cache.folders.may_discard(record.sha256)}
    if len(going) < len(unused):
        operation.warn(f"Kept {counted(len(unused) - len(going), 'unused skill')} that only another user may delete.")
    kept = [record for record in records if record.pin not in going]
    kept_pins = {record.pin for record in kept}
    object_keys = _reachable_objects(operation, kept, providers)
    object_keys |= _superproject_objects(operation, rooted - kept_pins)
    for root in roots.values():
        object_keys.update(root.object_keys)

    cache.gc_roots.keep_only(set(roots))
    cache.pins.keep_only(kept_pins)
    # Whoever shares this cache may have other providers.
    recently_refreshed = {key for key, _ in cache.refreshed.items() if cache.refreshed.used_at(key) > cutoff}
    cache.refreshed.keep_only({scope.key for scope in providers} | recently_refreshed)
    patched = {digest for digest, pins in cache.patched.items() if kept_pins.intersection(pins)}
    cache.patched.keep_only(patched)
    cache.folders.keep_only({record.sha256 for record in kept} | patched)
    operation.objects.keep_only(object_keys)
    index_names = {refresh.index_name for refresh in providers.values()}
    for path in cache.index_paths():
        if path.name not in index_names and path.lstat().st_mtime <= cutoff:
            path.unlink()
    if everything:
        cache.seen.keep_only(set())
    cache.clear_scratch()  # With nobody else in the cache, whatever is half-built was left by a killed process.

    removed = sorted({record.pin for record in records} - kept_pins)
    return Pruned(removed, len(kept), max(size_before - _size(cache.root), 0))


def _rooted_pins(records: list[PinRecord], roots: list[GcRoot]) -> set[str]:
    """Returns the pins that a root names, and those that come from a snapshot that was imported whole."""
    named = {pin for root in roots for pin in root.pins}
    snapshots = {snapshot for root in roots for snapshot in root.snapshots}
    return named | {record.pin for record in records if (record.source_ref, record.snapshot_id) in snapshots}


def _reachable_objects(
    operation: Operation, records: list[PinRecord], providers: Mapping[SourceScope, RefreshRecord]
) -> set[str]:
    """Returns the keys of the objects from which these skills and these providers' indexes can be rebuilt."""
    by_snapshot = defaultdict(list)
    for record in records:
        if record.snapshot_id != LIVE or record.skill.origin:  # A folder itself has no objects.
            location = pin_location(record.pin, record.snapshot_id)
            by_snapshot[record.source_ref, record.snapshot_id].append(location)
    recording = RecordingStore(operation.store)
    with operation.nested(recording, offline=True) as offline:
        for locations in by_snapshot.values():
            _read_skills(offline, locations)
        for scope, refresh in providers.items():
            if refresh.snapshot_id != LIVE:
                with suppress(SkillError):
                    SourceIndex.of(offline, scope, refresh.snapshot_id).build().close()
    return recording.keys


def _superproject_objects(operation: Operation, pins: set[str]) -> set[str]:
    """Returns the keys of the objects that lead from these pins, which have no record, into submodules."""
    recording = RecordingStore(operation.store)
    with operation.nested(recording, offline=True) as offline:
        for pin in pins:
            with suppress(SkillError, ValueError):  # The cache may never have had it, and a folder's has no commit.
                submodules.destination(offline, parse(pin))
    return recording.keys


def _read_skills(operation: Operation, locations: list[SkillLocation]) -> None:
    """Reads as many of one source's skills as can be read: all together, which is far quicker, or else singly."""
    try:
        download(operation, locations)
    except SkillError:
        if len(locations) > 1:
            for location in locations:
                _read_skills(operation, [location])


def _size(folder: Path) -> int:
    """Returns the bytes of the files in a folder. A file that has several hard links counts once."""
    sizes = {entry.inode() or path: entry.stat(follow_symlinks=False).st_size for path, entry in walk(folder)}
    return sum(sizes.values())

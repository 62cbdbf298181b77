"""`cache list`, `cache verify` and `cache prune`."""

from __future__ import annotations

import math
import os
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from canarchy_skills.cache import Cache
from canarchy_skills.cache.objects import RecordingStore
from canarchy_skills.cache.records import GcRoot, PinRecord, RefreshRecord
from canarchy_skills.disk.files import remove, walk
from canarchy_skills.library import hops, named_providers
from canarchy_skills.library.download import download
from canarchy_skills.library.fetch import Request, fetch_each
from canarchy_skills.library.location import ResolvedLocation, SourceScope, pin_location
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, Failures, Fault, SkillError
from canarchy_skills.model.progress import counting, tracked
from canarchy_skills.model.protocols import LIVE, Progress
from canarchy_skills.model.wording import counted
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import parse
from canarchy_skills.search import index
from canarchy_skills.security.policy import Policy


@dataclass(frozen=True)
class CachedIndex:
    """A provider's index, as its last refresh left it."""

    provider: str
    repo: str
    commit: str | None
    generated_at: str
    skill_count: int
    cache_dir: Path


@dataclass(frozen=True)
class CachedSkill:
    """A cached pin, and its folder."""

    name: str
    source_ref: str
    revision: str
    sha256: str
    pin: str
    path: Path


@dataclass(frozen=True)
class CacheListing:
    """What the cache has. `entries` are the indexes, and `count` is their number."""

    count: int
    entries: Sequence[CachedIndex]
    skills: Sequence[CachedSkill]


def list_cache(session: Session) -> CacheListing:
    """Returns the indexes and the skills in the cache."""
    cache = session.cache
    indexes = [
        CachedIndex(
            provider=str(scope.provider),
            repo=scope.source.address.removeprefix("github:"),
            commit=refresh.snapshot_id if scope.source.kind == "git" else None,
            generated_at=refresh.generated_at,
            skill_count=refresh.skill_count,
            cache_dir=cache.indexes,
        )
        for scope, refresh in _refreshed_providers(session).items()
    ]
    skills = [
        CachedSkill(row.package.name, row.source_ref, row.revision, row.sha256, row.pin, cache.folders.path(row.sha256))
        for row in cache.all_pins()
    ]
    return CacheListing(len(indexes), indexes, skills)


def _refreshed_providers(session: Session) -> dict[SourceScope, RefreshRecord]:
    """Returns the last refresh of each provider that has had one. No host is contacted."""
    refreshes = {}
    for name, provider in session.settings.providers.items():
        ref = named_providers.configured_source(session.settings, provider)
        if not ref or ref.tail:
            continue
        scope = named_providers.scope_of(session, ref, name)
        if record := session.cache.refreshed.get(scope.key):
            refreshes[scope] = record
    return refreshes


@dataclass(frozen=True)
class CacheCheck:
    """How many skills were checked, and the pins and files that are damaged or were repaired."""

    checked: int
    damaged: Sequence[str]
    repaired: Sequence[str]
    faults: Sequence[Fault] = field(repr=False)


def verify_cache(session: Session, *, repair: bool) -> CacheCheck:
    """Checks every skill, record and index. A repair deletes the damaged files, and fetches the skills again.

    A patched skill is only deleted: its patch is in a project, whose next use of the skill applies it again.
    """
    cache = session.cache
    records = cache.all_pins()
    checking = tracked(records, "Checking", session.progress)
    damaged_pins = [record.pin for record in checking if not cache.folders.is_intact(record.files)]
    damaged_files = cache.damaged_records()
    damaged_files += [path for path in cache.index_paths() if not index.is_intact(path)]
    patched_folders = [cache.folders.path(digest) for digest in _damaged_patched_skills(cache)]
    damaged = [*damaged_pins, *map(str, [*patched_folders, *damaged_files])]
    if not repair:
        hint = f"Run {session.settings.cache_command('verify', '--repair')}."
        faults = [
            Fault(Code.INTEGRITY_MISMATCH, f"{name} is damaged.", hint, {"entry": name}, subject=name)
            for name in damaged
        ]
        return CacheCheck(len(records), damaged, [], faults)

    for path in damaged_files:
        remove(path)
    faults = []
    failed = []
    requests = [Request(parse(pin), allow_hidden_text=True) for pin in damaged_pins]
    for pin, result in zip(damaged_pins, fetch_each(session, requests), strict=True):
        if isinstance(result, SkillError):
            faults += result.faults
            failed.append(pin)
    for digest in _damaged_patched_skills(cache):  # A file that it shares with its original has just been repaired.
        cache.check_writable()
        cache.folders.discard(digest)
        cache.patched.delete(digest)
    return CacheCheck(len(records), failed, [name for name in damaged if name not in failed], faults)


def _damaged_patched_skills(cache: Cache) -> list[str]:
    """Returns the digests of the patched skills whose folders do not match."""
    damaged = []
    for digest, pins in cache.patched.items():
        executables = cache.executables.get(digest)
        if executables is None:  # 0.2.0 did not record them.
            originals = filter(None, map(cache.pins.get, pins))
            executables = [file.path for record in originals for file in record.files if file.executable]
        if not cache.folders.has_digest(digest, executables):
            damaged.append(digest)
    return damaged


@dataclass(frozen=True)
class Pruned:
    """The pins that a prune removed, and how many it kept."""

    removed: Sequence[str]
    kept: int
    freed_bytes: int


def prune_cache(session: Session, unused_seconds: float, *, everything: bool) -> Pruned:
    """Removes what nothing needs and nobody has used lately, or `everything`. The session must be `alone`."""
    cache = session.cache
    size_before = _size(cache.root, session.progress)
    records = [record for _, record in counting(cache.pins.items(), "Reading the cache", session.progress)]
    cutoff = math.inf
    roots = {}
    providers = {}
    if not everything:
        cutoff = time.time() - unused_seconds
        roots = {key: root for key, root in cache.gc_roots.items() if not root.lock or os.path.exists(root.lock)}
        providers = _refreshed_providers(session)

    rooted = _rooted_pins(records, roots.values())
    removed = _to_remove(session, [record for record in records if record.pin not in rooted], cutoff)
    kept = [record for record in records if record.pin not in removed]
    kept_pins = {record.pin for record in kept}
    routes = {start for start, pin in cache.routes.items() if pin in kept_pins}

    object_keys = _objects_needed(session, kept, providers, (rooted - kept_pins) | routes)
    object_keys.update(*(root.object_keys for root in roots.values()))

    cache.gc_roots.keep_only(set(roots))
    cache.routes.keep_only(routes)
    _keep_only_skills(cache, kept, session.progress)
    _keep_only_indexes(cache, providers, cutoff)
    session.progress("Compacting the cache")
    session.objects.keep_only(object_keys)
    if everything:
        cache.seen.keep_only(set())
        cache.featured.keep_only(set())
    cache.clear_scratch()  # With nobody else in the cache, whatever is half-built was left by a killed process.
    return Pruned(sorted(removed), len(kept), max(size_before - _size(cache.root, session.progress), 0))


def _to_remove(session: Session, records: list[PinRecord], cutoff: float) -> set[str]:
    """Returns the pins that were last used before `cutoff`. It warns of those that this user may not delete."""
    cache = session.cache
    unused = [record for record in records if cache.pins.used_at(record.pin) <= cutoff]
    pins = {record.pin for record in unused if cache.folders.may_discard(record.sha256)}
    if len(pins) < len(unused):
        session.warn(f"Kept {counted(len(unused) - len(pins), 'unused skill')} that only another user may delete.")
    return pins


def _rooted_pins(records: list[PinRecord], roots: Collection[GcRoot]) -> set[str]:
    """Returns the pins that a root names, and those that come from a snapshot that was imported whole."""
    named = {pin for root in roots for pin in root.pins}
    snapshots = {snapshot for root in roots for snapshot in root.snapshots}
    return named | {record.pin for record in records if (record.source_ref, record.snapshot_id) in snapshots}


def _objects_needed(
    session: Session, records: list[PinRecord], providers: Mapping[SourceScope, RefreshRecord], routes: set[str]
) -> set[str]:
    """Returns the keys of the objects from which these skills, indexes and routes can be rebuilt."""
    recording = RecordingStore(session.store)
    # What other projects need is spared, whatever this one's policy denies.
    with session.nested(store=recording, policy=Policy(), offline=True) as offline:
        _read_skills(offline, records)
        _read_indexes(offline, providers)
        _read_routes(offline, routes)
    return recording.keys


def _read_skills(session: Session, records: list[PinRecord]) -> None:
    """Reads the objects from which these skills can be rebuilt."""
    by_snapshot: dict[tuple[str, str], dict[Pin, ResolvedLocation]] = defaultdict(dict)
    for record in records:
        pin = record.parsed_pin
        if record.snapshot_id != LIVE or not pin.has_own_files:  # A folder itself has no objects.
            by_snapshot[record.source_ref, record.snapshot_id][pin] = pin_location(pin, record.snapshot_id)
    failures = Failures[Pin]()
    for locations in tracked(by_snapshot.values(), "Reading what is kept", session.progress):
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


def _read_routes(session: Session, pins: set[str]) -> None:
    """Reads the objects that lead from these pins, which have no record, into other repositories."""
    for pin in pins:
        with suppress(SkillError, ValueError):  # The cache may never have had it.
            hops.follow_pin(session, Pin.parse(pin))


def _keep_only_skills(cache: Cache, records: list[PinRecord], progress: Progress) -> None:
    """Deletes all other skills, and the patched skills that were made from those."""
    pins = {record.pin for record in records}
    patched = {digest for digest, originals in cache.patched.items() if pins.intersection(originals)}
    cache.pins.keep_only(pins)
    cache.patched.keep_only(patched)
    cache.executables.keep_only(patched)
    cache.folders.keep_only({record.sha256 for record in records} | patched, progress)


def _keep_only_indexes(cache: Cache, providers: Mapping[SourceScope, RefreshRecord], cutoff: float) -> None:
    """Deletes all other indexes that were last used by `cutoff`. Whoever shares the cache may have other providers."""
    recently_refreshed = {key for key, _ in cache.refreshed.items() if cache.refreshed.used_at(key) > cutoff}
    cache.refreshed.keep_only({scope.key for scope in providers} | recently_refreshed)
    index_names = {refresh.index_name for refresh in providers.values()}
    for path in cache.index_paths():
        if path.name not in index_names and path.lstat().st_mtime <= cutoff:
            path.unlink()
    remaining = {path.name for path in cache.index_paths()}
    cache.indexed.keep_only({key for key, names in cache.indexed.items() if remaining.intersection(names)})


def _size(folder: Path, progress: Progress) -> int:
    """Returns the bytes of the files in a folder. A file that has several hard links counts once."""
    files = counting(walk(folder), "Measuring the cache", progress)
    sizes = {entry.inode() or path: entry.stat(follow_symlinks=False).st_size for path, entry in files}
    return sum(sizes.values())

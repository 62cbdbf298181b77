"""Checks the cache for damage, and repairs it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from canarchy_skills.cache import Cache
from canarchy_skills.disk.files import remove
from canarchy_skills.library.fetch import Request, fetch_each
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, Fault, SkillError
from canarchy_skills.references.reference import parse
from canarchy_skills.search import index


@dataclass(frozen=True)
class CacheCheck:
    """How many skills were checked, and the pins and files that are damaged or were repaired."""

    checked: int
    damaged: Sequence[str]
    repaired: Sequence[str]
    faults: Sequence[Fault] = field(repr=False)


def verify(session: Session, repair: bool) -> CacheCheck:
    """Checks every skill, record and index. A repair deletes the damaged files, and fetches the skills again.

    A patched skill is only deleted: its patch is in a project, whose next use of the skill applies it again.
    """
    cache = session.cache
    records = cache.all_pins()
    damaged_pins = [record.pin for record in records if not cache.folders.is_intact(record.files)]
    damaged_files = _damaged_files(cache)
    patched_folders = [cache.folders.path(digest) for digest in _damaged_patched_skills(cache)]
    damaged = [*damaged_pins, *map(str, [*patched_folders, *damaged_files])]
    if not repair:
        hint = "`skills cache verify --repair` rebuilds it, as the next fetch of it would."
        faults = [Fault(Code.INTEGRITY_MISMATCH, f"{name} is damaged.", hint, {"entry": name}) for name in damaged]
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
    """Returns the digests of the patched skills whose folders do not match. No record lists their files."""
    damaged = []
    for digest, pins in cache.patched.items():
        originals = filter(None, map(cache.pins.get, pins))
        executables = {file.path for record in originals for file in record.files if file.executable}
        if not cache.folders.has_digest(digest, executables):
            damaged.append(digest)
    return damaged


def _damaged_files(cache: Cache) -> list[Path]:
    paths = []
    for records in (cache.pins, cache.seen, cache.refreshed, cache.patched, cache.gc_roots, cache.latest):
        paths += records.damaged()
    return paths + [path for path in cache.index_paths() if not index.is_intact(path)]

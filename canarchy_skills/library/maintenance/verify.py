"""Checks the cache for damage, and repairs it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from canarchy_skills.cache import Cache, checksum
from canarchy_skills.disk.files import remove
from canarchy_skills.library.fetch import Request, fetch_all
from canarchy_skills.library.operation import Operation
from canarchy_skills.model.errors import Code, Fault, SkillError
from canarchy_skills.model.reference import parse


@dataclass(frozen=True)
class CacheCheck:
    """How many skills were checked, and the pins and files that are damaged or were repaired."""

    checked: int
    damaged: Sequence[str]
    repaired: Sequence[str]
    faults: Sequence[Fault] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return {"checked": self.checked, "damaged": self.damaged, "repaired": self.repaired}


def verify(operation: Operation, repair: bool) -> CacheCheck:
    """Checks every skill, record and index. A repair deletes the damaged files, and fetches the skills again."""
    cache = operation.cache
    records = cache.all_pins()
    damaged_pins = [record.pin for record in records if not cache.folders.is_intact(record.files)]
    damaged_files = _damaged_files(cache)
    damaged = [*damaged_pins, *map(str, damaged_files)]
    if not repair:
        hint = "`skills cache verify --repair` rebuilds it, as the next fetch of it would."
        faults = [Fault(Code.INTEGRITY_MISMATCH, f"{name} is damaged.", hint, {"entry": name}) for name in damaged]
        return CacheCheck(len(records), damaged, [], faults)

    for path in damaged_files:
        remove(path)
    faults = []
    failed = []
    for pin in damaged_pins:
        try:
            fetch_all(operation, [Request(parse(pin), allow_hidden_text=True)])
        except SkillError as error:
            faults += error.faults
            failed.append(pin)
    return CacheCheck(len(records), failed, [name for name in damaged if name not in failed], faults)


def _damaged_files(cache: Cache) -> list[Path]:
    paths = []
    for records in (cache.pins, cache.seen, cache.refreshed, cache.patched, cache.gc_roots, cache.latest):
        paths += records.damaged()
    return paths + [path for path in cache.index_paths() if not checksum.is_intact(path)]

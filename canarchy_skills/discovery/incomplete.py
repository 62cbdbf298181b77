"""Refuses a skill that can be read, but not as its author meant it.

Earlier releases delivered such skills, so a pin is never checked here: it still gives its bytes.
"""

from __future__ import annotations

from collections.abc import Iterator

from canarchy_skills.cache.records import PinRecord
from canarchy_skills.formats import contents
from canarchy_skills.model.digest import MAX_POINTER_BYTES
from canarchy_skills.model.errors import Fault, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.source import Source


def check_complete(record: PinRecord, source: Source, read: Read, limits: Limits) -> None:
    """Raises if a skill would lack its bundle's dependencies, or the content of its large files from `source`."""
    faults = list(_unreadable_bundle(record, read, limits))
    if source.kind != "git":  # A repository's pointers have been replaced by their content.
        faults += _lfs_pointers(record, read)
    if faults:
        raise SkillError.of(faults)


def _unreadable_bundle(record: PinRecord, read: Read, limits: Limits) -> Iterator[Fault]:
    for file in record.files:
        if record.package.is_agent_skill and file.path.lower() == "bundle.json":
            from canarchy_skills.formats import bundle  # It brings `yaml`, and few skills have such a file.

            for problem in bundle.syntax_errors(read(file.path), limits):
                yield problem.at(record.package.in_source(file.path)).fault()


def _lfs_pointers(record: PinRecord, read: Read) -> Iterator[Fault]:
    for file in record.files:
        if file.size <= MAX_POINTER_BYTES:
            for problem in contents.lfs_problems(read(file.path)):
                yield problem.at(record.package.in_source(file.path)).fault()

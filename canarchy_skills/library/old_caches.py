"""Keeps usable the caches, exports and pins that an earlier release wrote under other rules.

A cached pin passes through `upgraded`, so this module imports the formats only where it uses them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from canarchy_skills.cache import Cache
from canarchy_skills.cache.record_types import HIDDEN_TEXT_RULES, PinRecord
from canarchy_skills.library.location import ResolvedLocation
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, legacy_slug, parent, slug
from canarchy_skills.model.skill import Broken, Found, Skill
from canarchy_skills.model.source import STARTER

if TYPE_CHECKING:
    from canarchy_skills.library.tree import Tree


def upgraded(cache: Cache, record: PinRecord) -> PinRecord | None:
    """Returns an intact skill's record as this release would write it, or None if that takes its source."""
    if _has_legacy_members(record.skill):
        return None
    return record if record.hidden_text_rules == HIDDEN_TEXT_RULES else _rescanned(cache, record)


def in_pinned_edition(location: ResolvedLocation) -> ResolvedLocation:
    """Returns the location in the snapshot that still has it, if it pins a starter skill that has been replaced."""
    from canarchy_skills.providers.folder.starter import EARLIER_EDITIONS

    if location.source.address == STARTER and location.precise in EARLIER_EDITIONS:
        return location.in_snapshot(EARLIER_EDITIONS[location.precise])
    return location


def _has_legacy_members(skill: Skill) -> bool:
    """Whether an earlier release left the combining marks out of a member's name."""
    names = {member: base(parent(entry)) or skill.name for member, entry in skill.members.items()}
    return any(member != slug(name) and member == legacy_slug(name) for member, name in names.items())


def _rescanned(cache: Cache, record: PinRecord) -> PinRecord:
    """Searches a cached skill for hidden text under today's rules, and stores and returns its new record."""
    from canarchy_skills.formats import hidden_text

    folder = cache.folders.path(record.sha256)
    hidden_lines = []
    for file in record.files:
        if line := hidden_text.refused_line(record.skill, file, (folder / file.path).read_bytes()):
            hidden_lines.append((file.path, line))
    record = record._replace(hidden_text=hidden_lines, hidden_text_rules=HIDDEN_TEXT_RULES)
    cache.pins.put(record.pin, record)
    return record


def without_absent_files(tree: Tree, items: list[Found], *, every_file: bool) -> list[Found]:
    """Returns `items`, changed so that nothing asks an offline store for the files that it lacks.

    Version 2 of the formats refused some manifests that are read now, so those skills' files were never stored.
    With `every_file` the caller goes on to read them all, and otherwise only what an index needs.
    """
    return [
        _as_far_as_stored(tree, item, every_file) if isinstance(item, Skill) and _was_refused(item) else item
        for item in items
    ]


def _was_refused(skill: Skill) -> bool:
    """Whether version 2 refused a manifest: an irregular `SKILL.md`, an npm range, or a mapping in a list of names."""
    if skill.is_irregular:
        return True
    if not skill.has_strict_manifest:
        return False
    from canarchy_skills.formats import ranges  # It imports `packaging`, which is slow.

    names = [*skill.metadata.get("dependencies", ()), *skill.metadata.get("required_tools", ())]
    has_npm_range = any(not ranges.is_pep_440(text) for text in skill.version_ranges.values())
    return has_npm_range or any(isinstance(name, dict) for name in names)


def _as_far_as_stored(tree: Tree, skill: Skill, every_file: bool) -> Found:
    needs_every_file = every_file or not tree.snapshot.commit
    try:
        for path, entry in tree.select(skill.layout, skill.name).files.items():
            if needs_every_file or (path == skill.entry and skill.entry_sha256):
                tree.read(entry, path)
    except SkillError as error:
        if error.code != Code.CACHE_MISS:
            return skill  # The caller meets the same fault, and knows what to do with it.
        if needs_every_file:
            return Broken.of(skill, error.faults)
        return skill._replace(entry_sha256=None)  # A fetch checks it.
    return skill

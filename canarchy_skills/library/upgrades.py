"""Keeps usable the caches, exports and pins that an earlier release wrote under other rules.

A cached pin passes through `upgraded`, so this module imports a back end or a scanner only where it uses one.
"""

from __future__ import annotations

from canarchy_skills.cache import Cache
from canarchy_skills.cache.records import HIDDEN_TEXT_RULES, MEMBER_RULES, PinRecord
from canarchy_skills.library.location import ResolvedLocation
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import ENTRY_FILE, PLUGIN, base, legacy_slug, parent, slug, within
from canarchy_skills.model.source import STARTER


def upgraded(cache: Cache, record: PinRecord) -> PinRecord | None:
    """Returns an intact skill's record as this release would write it, or None if that takes its source."""
    if _has_legacy_names(record.package) or _may_lack_members(record):
        return None
    return record if record.hidden_text_rules == HIDDEN_TEXT_RULES else _rescanned(cache, record)


def in_pinned_edition(location: ResolvedLocation) -> ResolvedLocation:
    """Returns the location in the snapshot that still has it, if it pins a starter skill that has been replaced."""
    if location.source.address != STARTER:
        return location
    from canarchy_skills.providers.folder import EARLIER_EDITIONS

    if location.precise in EARLIER_EDITIONS:
        return location.in_snapshot(EARLIER_EDITIONS[location.precise])
    return location


def _has_legacy_names(package: Package) -> bool:
    """Whether an earlier release left out the combining marks of a member's name."""
    names = {member: base(parent(entry)) or package.name for member, entry in package.members.items()}
    return any(member != slug(name) and member == legacy_slug(name) for member, name in names.items())


def _may_lack_members(record: PinRecord) -> bool:
    """Whether a plugin that an earlier release stored has a skill that is no member, and may be one now.

    Such a release left out, with a warning, a skill whose name was taken. It also missed those that an entry lists from
    the marketplace's root.
    """
    if record.member_rules == MEMBER_RULES or record.package.format != PLUGIN:
        return False
    package = record.package
    paths = {file.path for file in record.files}
    others = {path for path in paths if is_entry(path)}.difference(package.members.values())
    if package.warnings and any(legacy_slug(base(parent(path)) or package.name) in package.members for path in others):
        return True
    folders = [parent(entry) for entry in package.members.values()]
    return ENTRY_FILE in paths and any(all(within(path, folder) is None for folder in folders) for path in others)


def _rescanned(cache: Cache, record: PinRecord) -> PinRecord:
    """Searches a cached skill for hidden text under today's rules, and stores and returns its new record."""
    from canarchy_skills.security import hidden_text

    folder = cache.folders.path(record.sha256)
    hidden_lines = []
    for file in record.files:
        if line := hidden_text.refused_line(record.package, file, lambda path: (folder / path).read_bytes()):
            hidden_lines.append((file.path, line))
    record = record._replace(hidden_text=hidden_lines, hidden_text_rules=HIDDEN_TEXT_RULES)
    cache.pins.put(record.pin, record)
    return record

"""Compares two locks, for every command that reports or reviews their difference."""

from __future__ import annotations

from functools import cache, partial

from canarchy_skills.project.files.lockfile import Lock, LockEntry
from canarchy_skills.project.resolution import ResolvedSkill, ResolvedSkills
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.updates.change import Change, PinnedVersion


def lock_changes(session: ProjectSession, old: Lock, new: Lock, resolved: ResolvedSkills) -> list[Change]:
    """Returns a change for each entry that differs, by name. `resolved` has what the resolver knows of `new`."""
    limits = session.limits
    changes = []
    for name in sorted({*old, *new}):
        if old.get(name) == new.get(name):
            continue
        before = locked_version(session, old[name]) if name in old else None
        if skill := resolved.get(name):
            changes.append(Change(name, before, resolved_version(session, skill), limits, skill.reason))
        else:
            changes.append(Change(name, before, locked_version(session, new[name]) if name in new else None, limits))
    return changes


def locked_version(session: ProjectSession, entry: LockEntry) -> PinnedVersion:
    """Returns the version that an entry records. It is fetched only on demand, and then with no question."""
    return PinnedVersion(
        pin=session.pin(entry),
        source_ref=entry.source_ref,
        sha256=entry.sha256,
        fetch=cache(partial(session.try_fetch, entry)),
        follows=session.reference(entry.ref).rev,
        tag=entry.tag or None,
        patch_sha256=entry.patch_sha256,
        dependencies=entry.dependencies,
    )


def resolved_version(session: ProjectSession, skill: ResolvedSkill) -> PinnedVersion:
    return locked_version(session, skill.entry)._replace(fetch=lambda: skill.fetched)

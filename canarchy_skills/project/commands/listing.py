"""`list`: the locked skills as the cache describes them, and the unmanaged ones, which the lock does not install."""

from __future__ import annotations

import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.limits import MIB, Limits
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.text import excerpt, without_hidden
from canarchy_skills.model.wording import first_few, one_line
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.install.linked import linked_entry
from canarchy_skills.project.inventory import Described, Inventory, describe
from canarchy_skills.project.resolution import known_tag
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.search.installed import SearchedSkill, rank_installed


@dataclass(frozen=True)
class Installed:
    """One skill that is locked or linked."""

    name: str
    description: str
    enabled: bool
    explicit_only: bool
    format: str
    pin: str
    source_ref: str
    sha256: str | None
    required_by: Sequence[str]
    holds: Sequence[str] = ()
    """The installed names of a bundle's skills."""
    license: str | None = None
    """None also for a skill that is not cached."""
    tag: str | None = None
    linked: Path | None = None
    """The folder or manifest that it is linked to. The other fields then describe what is there."""
    is_required: bool = field(default=True, repr=False)
    """False if only the lock has it, and no line of skills.toml leads to it."""


@dataclass(frozen=True)
class Unmanaged:
    """A folder in an agent's folder that has a skill, and is not in the lock."""

    name: str
    description: str
    path: Path


class _Listed(NamedTuple):
    """A skill's row, and what a query finds it by."""

    row: Installed
    searched: SearchedSkill
    is_misdescribed: bool
    """Whether the lock says otherwise than the skill."""


def installed(session: ProjectSession, names: Collection[str] | None = None) -> list[Installed]:
    """Returns these locked or linked skills, or all, by name. It warns where the lock is behind."""
    return [skill.row for skill in _listed(session, names)]


def matching(session: ProjectSession, query: str) -> list[Installed]:
    """Returns the locked skills that fit `query`, best first."""
    if not query.strip():
        return installed(session)
    skills = _listed(session)
    ranking = rank_installed(query, [skill.searched for skill in skills])
    for warning in ranking.warnings:
        session.warn(warning)
    if ranking.suggestion:
        session.warn(f"Did you mean {ranking.suggestion}?")
    return [skills[match.number].row for match in ranking.matches]


def _listed(session: ProjectSession, names: Collection[str] | None = None) -> list[_Listed]:
    state = session.state
    warn = session.warn
    unlocked = [name for name in state.manifest.skills if name not in state.lock]
    unlocked += [follow.label for follow in state.unlocked_follows]
    if unlocked:
        warn(f"{first_few(unlocked)}: in skills.toml, and not installed yet. Run {state.workspace.command('sync')}.")
    if names is None:
        skills = _all_locked(session)
    else:
        skills = {name: _locked(session, name) for name in names if name in state.lock}
    if edited := sorted(name for name, skill in skills.items() if skill.is_misdescribed):
        warn(f"skills.lock describes {first_few(edited)} wrongly. Run {state.workspace.command('sync')}.")
    skills |= {name: _linked(session, name) for name in state.links if names is None or name in names}
    return [skills[name] for name in sorted(skills)]


def _all_locked(session: ProjectSession) -> dict[str, _Listed]:
    """Returns every locked skill. The project's own folders and patches may have been edited, so they are read anew."""
    state = session.state
    cache = session.library.cache
    records = (cache.root, cache.pins.stamp(), cache.seen.stamp())
    pinned = _memo(state.workspace, state.manifest.file.raw, state.lock_bytes, records)
    for name, entry in state.lock.items():
        if name not in pinned and entry.revision and not entry.patch:
            pinned[name] = _locked(session, name)
    return {name: pinned.get(name) or _locked(session, name) for name in state.lock}


@lru_cache(maxsize=1)
def _memo(*_depends_on: Hashable) -> dict[str, _Listed]:
    """Returns the same dictionary while the arguments stay the same, which spares a server reading every record."""
    return {}


def _locked(session: ProjectSession, name: str) -> _Listed:
    return _as_listed(session, describe(session, session.state.lock[name]))


def _linked(session: ProjectSession, name: str) -> _Listed:
    path = session.state.links[name].path
    fetched = session.linked(session.state.links[name])
    if isinstance(fetched, Fetched):
        described = Described.of(linked_entry(name, fetched), fetched.package, fetched.listing, fetched.path)
    else:
        session.warn(f"{name} is linked to {path}, which cannot be read: {fetched.message}")
        described = Described(LockEntry(name, ".", str(path), "."))
    return _as_listed(session, described, path)


def _as_listed(session: ProjectSession, described: Described, linked: Path | None = None) -> _Listed:
    state = session.state
    entry = described.entry
    row = Installed(
        name=entry.name,
        description=one_line(without_hidden(entry.description)),
        enabled=bool(linked) or entry.name in state.enabled,
        explicit_only=entry.explicit_only,
        format=entry.format,
        pin=entry.pin,
        sha256=entry.sha256 or None,
        required_by=state.required_by.get(entry.name, []),
        holds=list(entry.members),
        source_ref=entry.named_source,
        license=excerpt(without_hidden(described.license)) if described.license else None,
        tag=known_tag(session, entry),
        linked=linked,
        is_required=entry.name in state.required,
    )
    tags = " ".join([*entry.members, *described.tags])  # The skills in a bundle count as its tags.
    is_misdescribed = bool(entry.revision) and entry != state.lock[entry.name]
    return _Listed(row, SearchedSkill(row.name, tags, row.description, described.instructions), is_misdescribed)


def unmanaged_skills(session: ProjectSession) -> list[Unmanaged]:
    """Returns the unmanaged skills by name. One that is linked into several agents' folders is listed once."""
    distinct: dict[str, Path] = {}
    for path in Inventory(session).unmanaged_folders():
        distinct.setdefault(os.path.realpath(path), path)
    return [Unmanaged(path.name, _description(path, session.limits), path) for path in distinct.values()]


def _description(folder: Path, limits: Limits) -> str:
    from canarchy_skills.formats import agent_skill  # It brings YAML, which a plain listing does not need.

    description = agent_skill.read(read_regular_file(folder / ENTRY, MIB), limits).values.get("description")
    return one_line(without_hidden(description)) if isinstance(description, str) else ""

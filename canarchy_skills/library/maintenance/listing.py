"""Lists the indexes and the skills that the cache has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from canarchy_skills.cache.records import RefreshRecord
from canarchy_skills.library import named_providers
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.session import Session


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
        for scope, refresh in refreshed_providers(session).items()
    ]
    skills = []
    for record in cache.all_pins():
        path = cache.folders.path(record.sha256)
        skills.append(
            CachedSkill(record.package.name, record.source_ref, record.revision, record.sha256, record.pin, path)
        )
    return CacheListing(len(indexes), indexes, skills)


def refreshed_providers(session: Session) -> dict[SourceScope, RefreshRecord]:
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

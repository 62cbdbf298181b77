"""What `search`, `cache refresh` and the `provider` commands need of a provider, whatever it stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Fault
from canarchy_skills.search.rows import Summary

Contents = Mapping[str, set[str]]
"""The distinct contents under each skill's name."""


@dataclass(frozen=True)
class ProviderInfo:
    """A `registered` provider answers to its name. An `active` one is also searched by default."""

    name: str
    registered: bool
    active: bool
    kind: str
    source_ref: str
    rev: str | None
    revision: str | None
    skill_count: int | None
    is_refused: bool = False
    """Whether the policy refuses its source. If so it is never searched, even when it is active."""


@dataclass(frozen=True)
class Refreshed:
    """What a refresh changed for one provider. The lists of added, changed and removed skills give their names."""

    provider: str
    commit: str | None
    skill_count: int
    added: Sequence[str]
    changed: Sequence[str]
    removed: Sequence[str]
    skipped: Sequence[Mapping[str, str]]
    """Manifests that are skipped: the `path`, the `reason`, and for an identical copy what it is a `copy_of`."""
    broken: Sequence[str]
    """Manifests that could not be read. The faults and the warnings say why."""

    @classmethod
    def between(cls, before: Contents, after: Contents, provider: str, commit: str | None, summary: Summary) -> Self:
        return cls(
            provider=provider,
            commit=commit,
            skill_count=summary.skill_count,
            added=sorted(after.keys() - before.keys()),
            changed=sorted(name for name in after.keys() & before.keys() if before[name] != after[name]),
            removed=sorted(before.keys() - after.keys()),
            skipped=summary.skipped,
            broken=summary.broken,
        )


class Provider(Protocol):
    """A name for some indexes: those of one source, or of the featured repositories."""

    name: str

    def indexes(self, session: Session, *, is_named: bool) -> Sequence[SourceIndex]:
        """Returns its open indexes. Unless the user named it, it may warn and return none in place of failing."""

    def can_be_stale(self, session: Session) -> bool:
        """Whether a refresh that names no provider includes it."""

    def refresh(self, session: Session) -> tuple[Refreshed, Sequence[Fault]]:
        """Moves it to what its sources have now, and returns what changed and the faults of its skills."""

    def describe(self, session: Session) -> ProviderInfo:
        """Describes it from the config and the cache. No host is contacted."""

    def add(self, session: Session, source: str | None, rev: str | None) -> ProviderInfo:
        """Indexes it, and makes it active in the config."""

    def remove(self, session: Session) -> ProviderInfo:
        """Takes it out of the config, or switches it off there."""

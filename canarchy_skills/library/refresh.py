"""Moves providers to what their sources have now, and says what changed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from canarchy_skills.cache import Cache
from canarchy_skills.cache.records import RefreshRecord
from canarchy_skills.config import FEATURED, ProviderSetting
from canarchy_skills.library import featured, named_providers, provider_config
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.session import Session
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Fault, SkillError, disk_errors, with_detail
from canarchy_skills.model.warnings import KindedWarning
from canarchy_skills.references.reference import PROVIDER_NAME, parse
from canarchy_skills.search.index import Index
from canarchy_skills.search.rows import Summary

_Contents = Mapping[str, set[str]]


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


@dataclass(frozen=True)
class Refresh:
    """The outcome of a refresh. `provider` is set where there was exactly one."""

    provider: str | None
    skill_count: int
    providers: Sequence[Refreshed]
    faults: Sequence[Fault] = field(repr=False)
    """Each invalid CANarchy manifest, and each provider that could not be read."""


def refresh(session: Session, provider: str | None, activate: bool) -> Refresh:
    """Refreshes one provider or source, or else all active providers in parallel. A failure stops no other."""
    if provider:
        names = [provider]
    else:
        active = named_providers.usable_providers(session)
        names = [setting.name for setting in active if setting.name != "starter"]
        # Until a search has indexed it, there is nothing to refresh.
        if session.settings.searches_featured and featured.skill_count(session) and FEATURED not in names:
            names.append(FEATURED)
    if not names:
        session.warn(named_providers.more_providers_advice(session))
    session.cache.check_writable()

    done = []
    faults: list[Fault] = []
    for refreshed, its_faults in session.run_parallel([partial(_try_refresh, session, name) for name in names]):
        if refreshed:
            done.append(refreshed)
        faults += its_faults

    named = session.settings.providers.get((provider or "").lower())
    if done and named and not named.active:
        if activate and not named.disabled:
            _activate(session, named)
        else:
            session.warn(named_providers.activation_advice(named.name))
    only = done[0].provider if len(done) == len(names) == 1 else None
    return Refresh(only, sum(refreshed.skill_count for refreshed in done), done, faults)


def _activate(session: Session, preset: ProviderSetting) -> None:
    """Adds a preset to the config. The refresh stands even if the config cannot be written."""
    name = preset.name
    try:
        with disk_errors():
            provider_config.activate(session, preset, switch_on=False)
    except SkillError as error:
        session.warn(f"{name} could not be made active. {error.message}")
    else:
        session.warn(f"{name} is now active, and is searched. `skills provider remove {name}` undoes that.")


def _try_refresh(outer: Session, name: str) -> tuple[Refreshed | None, list[Fault]]:
    try:
        with outer.nested() as session:  # Two providers may be one repository, and a connection serves one thread.
            if session.settings.means_featured(name):
                return _refresh_featured(session), []
            return _refresh(session, _scope_named(session, name))
    except SkillError as error:
        return None, with_detail(error.faults, provider=redact(name))


def _scope_named(session: Session, name: str) -> SourceScope:
    if re.fullmatch(PROVIDER_NAME, name):
        return named_providers.provider_scope(session, named_providers.provider_named(session.settings, name))
    return named_providers.scope_of(session, parse(name))


def _refresh(session: Session, scope: SourceScope) -> tuple[Refreshed, list[Fault]]:
    previous = session.cache.refreshed.get(scope.key)
    before = _contents_at(session.cache, previous) if previous else {}
    index = named_providers.current_index(session, scope)
    if not scope.provider:  # So that the next refresh of this source can say what is new.
        named_providers.record_refresh(session.cache, index)
    after = index.db.contents()
    if previous and previous.index_name == index.path.name:  # Nothing changed, even if the file had to be rebuilt.
        before = after
    summary = index.db.summary()
    for warning in summary.warnings:
        session.warn(KindedWarning(f"{index.label}: {warning}", index.not_indexed))
    refreshed = _compared(index.label, index.commit, summary, before, after)
    return refreshed, with_detail(summary.faults, provider=index.label)


def _refresh_featured(session: Session) -> Refreshed:
    """Its skills are named as OWNER/REPO:NAME. Their publishers' faults are not the user's, and are left out."""
    with session.nested(offline=True) as offline:
        before = featured.open_featured(offline).contents()
    now = featured.open_featured(session, refresh=True)
    now.require_any(session)
    if now.problem:
        session.warn(now.problem)
    return _compared(FEATURED, None, Summary(featured.skill_count(session) or 0), before, now.contents())


def _compared(provider: str, commit: str | None, summary: Summary, before: _Contents, after: _Contents) -> Refreshed:
    return Refreshed(
        provider=provider,
        commit=commit,
        skill_count=summary.skill_count,
        added=sorted(after.keys() - before.keys()),
        changed=sorted(name for name in after.keys() & before.keys() if before[name] != after[name]),
        removed=sorted(before.keys() - after.keys()),
        skipped=summary.skipped,
        broken=summary.broken,
    )


def _contents_at(cache: Cache, record: RefreshRecord) -> dict[str, set[str]]:
    """Returns the contents by name that a refresh indexed, or nothing if its index is gone."""
    index = Index.open(cache.indexes / record.index_name)
    if not index:
        return {}
    with closing(index):
        return index.contents()

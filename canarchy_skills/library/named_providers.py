"""Providers, which are names for sources: what each name means, and its index."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence

from canarchy_skills.cache import Cache
from canarchy_skills.cache.records import RefreshRecord
from canarchy_skills.config import FEATURED, PYGPT_CATALOG, ProviderSetting, Settings
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex, catalog_backend
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.paths import join, normalized
from canarchy_skills.model.protocols import LIVE, Resolved
from canarchy_skills.model.revision import is_range
from canarchy_skills.model.wording import counted
from canarchy_skills.references.reference import PROVIDER_NAME, Reference, parse

_SECONDS_IN = {"day": 86_400, "hour": 3_600, "minute": 60}


def provider_named(settings: Settings, name: str) -> ProviderSetting:
    if provider := settings.providers.get(name.lower()):
        return provider
    if name.lower() == FEATURED:
        hint = "Run `skills search --provider featured` to find the skill's own reference."
        raise SkillError(Code.PROVIDER_NOT_FOUND, "featured is only for searching.", hint)
    hint = did_you_mean(name, settings.searchable) or "Run `skills provider list` to see the providers."
    raise SkillError(Code.PROVIDER_NOT_FOUND, f"There is no provider {name}.", hint)


def active_providers(settings: Settings) -> list[ProviderSetting]:
    return [provider for provider in settings.providers.values() if provider.active]


def refusals(session: Session) -> dict[str, SkillError]:
    """Returns why the policy refuses each provider that it does, by name."""
    errors: dict[str, SkillError] = {}
    if session.policy.is_empty:
        return errors
    for provider in session.settings.providers.values():
        ref = configured_source(session.settings, provider)
        error = session.policy.refusal(ref.source) if ref and ref.source else None
        if error:
            errors[provider.name] = error
    return errors


def configured_source(settings: Settings, provider: ProviderSetting) -> Reference | None:
    """Returns the reference to a provider's source, or None if what the config says is not one."""
    try:
        ref = parse(provider.source, rev=provider.rev, base=str(settings.config_file.parent))
    except SkillError:
        return None
    return ref if ref.source else None


def scope_of(session: Session, ref: Reference, provider: str | None = None) -> SourceScope:
    """Returns the scope that a reference to a source names. A browser's address may take a request."""
    if not ref.source:
        hint = "Give OWNER/REPO, a Git, archive or catalog address, or a path such as ./skills."
        text = f"{ref.provider}:…" if ref.provider and ref.rev else ref.text  # It may be USER:PASSWORD@HOST.
        raise SkillError(Code.INVALID_ARGUMENTS, f"{text} is not a source.", hint)
    rev = ref.rev
    path = ref.skill or ""
    if ref.tail:
        rev, path = session.open(ref.source).split_tail(ref.tail)
    return SourceScope(ref.source, normalized(path), rev, provider)


def provider_scope(session: Session, provider: ProviderSetting) -> SourceScope:
    ref = configured_source(session.settings, provider)
    if not ref:
        message = f"The source or the revision of the provider {provider.name} is not valid."
        hint = f"Run `skills provider remove {provider.name}` to take it out of {session.settings.config_file}."
        raise SkillError(Code.CONFIG_INVALID, message, hint)
    return scope_of(session, ref, provider.name)


def provider_or_source(session: Session, text: str) -> SourceIndex:
    """Returns the index of a provider as it was last refreshed, or of any source as it is now."""
    if re.fullmatch(PROVIDER_NAME, text):
        return last_refreshed(session, provider_named(session.settings, text))
    return current_index(session, scope_of(session, parse(text)))


def last_refreshed(session: Session, provider: ProviderSetting) -> SourceIndex:
    """Returns a provider's index as its last refresh left it. A provider that has had none is refreshed now."""
    scope = provider_scope(session, provider)
    if scope.source.kind == "folder":
        return SourceIndex(session, scope, LIVE)
    if record := session.cache.refreshed.get(scope.key):
        return SourceIndex(session, scope, record.snapshot_id)
    if not provider.auto_refresh:
        hint = f"Run {session.settings.cache_command('refresh', '--provider', provider.name)}."
        raise SkillError(Code.CACHE_MISS, f"The provider {provider.name} has no index yet.", hint)
    return current_index(session, scope)


def current_index(session: Session, scope: SourceScope) -> SourceIndex:
    """Returns the index of a scope as it is now. If the scope is a provider's, the provider moves there."""
    try:
        resolved = resolve_scope(session, scope)
    except SkillError as error:
        if scope.source.address != PYGPT_CATALOG:
            raise
        return _fallback_catalog(session, scope, error)
    index = SourceIndex(session, scope, resolved.snapshot_id)
    if scope.provider:
        if not session.settings.offline:
            index.complete()
        record_refresh(session.cache, index)
    return index


def resolve_scope(session: Session, scope: SourceScope, word: str = "", *, is_pinned: bool = False) -> Resolved:
    """Returns what a scope's revision means now. A range counts the releases of the skill `word`, if one is named."""
    opened = session.open(scope.source)
    if not is_range(scope.rev):
        return opened.resolve(scope.rev, is_pinned=is_pinned)
    from canarchy_skills.library import releases

    return releases.resolve(opened, scope.rev, join(scope.folder, word))


def record_refresh(cache: Cache, index: SourceIndex) -> None:
    """Records that a scope is now at this index. The index is built first, so a failure moves nothing."""
    skill_count = index.db.summary().skill_count
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    cache.refreshed.put(index.scope.key, RefreshRecord(index.snapshot_id, index.path_in_use.name, skill_count, now))


def _fallback_catalog(session: Session, scope: SourceScope, error: SkillError) -> SourceIndex:
    """Returns the last copy of PyGPT's catalog, or else the bundled one, for when it cannot be downloaded."""
    if record := session.cache.refreshed.get(scope.key):
        session.warn(f"{error.message} Using the last copy instead.")
        return SourceIndex(session, scope, record.snapshot_id)
    session.warn(f"{error.message} Using the small bundled catalog instead.")
    return SourceIndex(session, scope, catalog_backend(session, scope.source).keep_bundled())


def more_providers_advice(session: Session) -> str:
    """Returns advice for someone who has only the starter skills, and an empty string for anyone else."""
    if session.settings.has_own_providers:
        return ""
    for preset in session.settings.providers.values():
        if preset.active or preset.disabled:
            continue
        if session.cache.refreshed.get(provider_scope(session, preset).key):
            return f"Only the starter skills are active. {activation_advice(preset.name)}"
    if os.path.isdir(os.path.expanduser("~/.canarchy")):
        return "Only the starter skills are active. For CANarchy's, run `skills provider add github`."
    return "Only the starter skills are active. For more, run `skills provider add OWNER/REPO`."


def old_indexes(session: Session, indexes: Sequence[SourceIndex]) -> dict[str, str]:
    """Returns the age of each provider's index that was not refreshed just now, by provider, the oldest first."""
    from datetime import datetime

    refreshed = []
    for index in indexes:
        record = session.cache.refreshed.get(index.scope.key)
        if index.scope.provider and record and record.snapshot_id == index.snapshot_id != LIVE:
            refreshed.append((datetime.fromisoformat(record.generated_at), index.label))
    ages = {}
    for when, name in sorted(refreshed):
        seconds = int(time.time() - when.timestamp())
        if units := [counted(seconds // length, unit) for unit, length in _SECONDS_IN.items() if seconds >= length]:
            ages[name] = units[0]
    return ages


def activation_advice(name: str) -> str:
    return f"{name} is searched only when it is named. Run `skills provider add {name}` to make it active."

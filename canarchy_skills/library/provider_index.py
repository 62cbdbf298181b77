"""Which scope a provider or a typed source means, and which snapshot its last refresh left it at."""

from __future__ import annotations

import re
import time

from canarchy_skills.cache import Cache
from canarchy_skills.cache.records import RefreshRecord
from canarchy_skills.config import PYGPT_CATALOG, ProviderSetting, Settings
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.revisions import RevisionResolver
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex, catalog_backend
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.paths import join, normalized
from canarchy_skills.model.protocols import LIVE, Resolved
from canarchy_skills.model.revision import is_range
from canarchy_skills.references.reference import PROVIDER_NAME, Reference, parse


def provider_named(settings: Settings, name: str) -> ProviderSetting:
    if name.lower() not in settings.providers:
        hint = f"{did_you_mean(name, settings.providers)}`skills provider add {name} SOURCE` adds one."
        raise SkillError(Code.PROVIDER_NOT_FOUND, f"There is no provider {name}.", hint)
    return settings.providers[name.lower()]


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


def usable_providers(session: Session) -> list[ProviderSetting]:
    """Returns the active providers that the policy allows, and warns of the others."""
    refused = refusals(session)
    usable = []
    for provider in active_providers(session.settings):
        if provider.name in refused:
            session.warn(f"The provider {provider.name} is left out. {refused[provider.name].message}")
        else:
            usable.append(provider)
    return usable


def configured_source(settings: Settings, provider: ProviderSetting) -> Reference | None:
    """Returns the reference to a provider's source, or None if what the config says is not one."""
    try:
        ref = parse(provider.source, rev=provider.rev, base=str(settings.config_file.parent))
    except SkillError:
        return None
    return ref if ref.source else None


def scope_of(revisions: RevisionResolver, ref: Reference, provider: str | None = None) -> SourceScope:
    """Returns the scope that a reference to a source names. A browser's address may take a request."""
    if not ref.source:
        hint = "A source is OWNER/REPO, a Git, archive or catalog address, or a path such as ./skills."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{ref.text} is not a source.", hint)
    rev = ref.rev
    path = ref.skill or ""
    if ref.tail:
        rev, path = revisions.split_tail(ref.source, ref.tail)
    return SourceScope(ref.source, normalized(path), rev, provider)


def provider_scope(session: Session, provider: ProviderSetting) -> SourceScope:
    ref = configured_source(session.settings, provider)
    if not ref:
        message = f"The source or the revision of the provider {provider.name} is not valid."
        hint = f"Correct it in {session.settings.config_file}, or run `skills provider remove {provider.name}`."
        raise SkillError(Code.CONFIG_INVALID, message, hint)
    return scope_of(session.revisions, ref, provider.name)


def provider_or_source(session: Session, text: str) -> SourceIndex:
    """Returns the index of a provider as it was last refreshed, or of any source as it is now."""
    if re.fullmatch(PROVIDER_NAME, text):
        return last_refreshed(session, provider_named(session.settings, text))
    return refresh(session, scope_of(session.revisions, parse(text)))


def last_refreshed(session: Session, provider: ProviderSetting) -> SourceIndex:
    """Returns a provider's index as its last refresh left it. A provider that has had none is refreshed now."""
    scope = provider_scope(session, provider)
    if scope.source.kind == "folder":
        return SourceIndex.of(session, scope, LIVE)
    if record := session.cache.refreshed.get(scope.key):
        return SourceIndex.of(session, scope, record.snapshot_id)
    if not provider.auto_refresh:
        hint = f"Run `skills cache refresh --provider {provider.name}`, or set auto_refresh = true."
        raise SkillError(Code.CACHE_MISS, f"The provider {provider.name} has no index yet.", hint)
    return refresh(session, scope)


def refresh(session: Session, scope: SourceScope) -> SourceIndex:
    """Returns the index of a scope as it is now. If the scope is a provider's, the provider moves there."""
    try:
        resolved = resolve_scope(session, scope)
    except SkillError as error:
        if scope.source.address != PYGPT_CATALOG:
            raise
        return _fallback_catalog(session, scope, error)
    index = SourceIndex.of(session, scope, resolved.snapshot_id)
    if scope.provider:
        if not session.settings.offline:
            index.complete()
        record_refresh(session.cache, index)
    return index


def resolve_scope(session: Session, scope: SourceScope, word: str = "") -> Resolved:
    """Returns what a scope's revision means now. A range counts the releases of the skill `word`, if one is named."""
    if is_range(scope.rev):
        from canarchy_skills.library import releases

        return releases.resolve(session, scope.source, scope.rev, join(scope.folder, word))
    return session.revisions.resolve(scope.source, scope.rev)


def record_refresh(cache: Cache, index: SourceIndex) -> None:
    """Records that a scope is now at this index. The index is built first, so a failure moves nothing."""
    skill_count = index.db.summary().skill_count
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    cache.refreshed.put(index.scope.key, RefreshRecord(index.snapshot_id, index.path_in_use.name, skill_count, now))


def _fallback_catalog(session: Session, scope: SourceScope, error: SkillError) -> SourceIndex:
    """Returns the last copy of PyGPT's catalog, or else the bundled one, for when it cannot be downloaded."""
    if record := session.cache.refreshed.get(scope.key):
        session.warn(f"{error.message} Using the last copy instead.")
        return SourceIndex.of(session, scope, record.snapshot_id)
    session.warn(f"{error.message} Using the small bundled catalog instead.")
    return SourceIndex.of(session, scope, catalog_backend(session, scope).keep_bundled())


def more_providers_advice(session: Session) -> str:
    """Returns advice for someone who has only the starter skills, and an empty string for anyone else."""
    if any(provider.name != "starter" for provider in active_providers(session.settings)):
        return ""
    for preset in session.settings.providers.values():
        if preset.active or preset.disabled:
            continue
        if session.cache.refreshed.get(provider_scope(session, preset).key):
            return f"Only the starter skills are active. {activation_advice(preset.name)}"
    return (
        "Only the starter skills are active. For more, run `skills provider add anthropic`, "
        "or `skills provider add github` for CANarchy's."
    )


def activation_advice(name: str) -> str:
    return f"{name} is searched only when it is named. `skills provider add {name}` makes it active."

"""Providers, which are names for sources: what each name means, its index, and adding and removing one."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from canarchy_skills.cache import Cache
from canarchy_skills.cache.records import RefreshRecord
from canarchy_skills.config import FEATURED, PRESETS, PYGPT_CATALOG, ProviderSetting, Settings
from canarchy_skills.library import featured
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex, catalog_backend
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.paths import join, normalized
from canarchy_skills.model.protocols import LIVE, Resolved
from canarchy_skills.model.revision import is_commit_id, is_range
from canarchy_skills.model.wording import command_hint, counted
from canarchy_skills.references.reference import PROVIDER_NAME, Reference, format_reference, parse

RESERVED_NAMES = ("starter", "builtin")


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


def provider_named(settings: Settings, name: str, advice: str = "") -> ProviderSetting:
    """Returns the provider with this name. `advice` replaces the usual hint for an unknown one."""
    if settings.means_featured(name):
        hint = "Use the reference that `skills search --provider featured` gives, which is OWNER/REPO:SKILL."
        raise SkillError(Code.PROVIDER_NOT_FOUND, "featured is only for searching.", hint)
    if name.lower() not in settings.providers:
        hint = did_you_mean(name, [*settings.providers, FEATURED]) + (
            advice or f"`skills provider add {name} SOURCE` adds one."
        )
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


def unindexed(session: Session, providers: Sequence[ProviderSetting]) -> list[str]:
    """Returns the names of the providers that have had no refresh: one for each source, as it serves one thread."""
    by_source = {}
    for provider in providers:
        ref = configured_source(session.settings, provider)
        if not ref or not ref.source or ref.source.kind == "folder" or ref.tail:
            continue
        if not session.cache.refreshed.get(scope_of(session, ref).key):
            by_source[ref.source] = provider.name
    return list(by_source.values())


def scope_of(session: Session, ref: Reference, provider: str | None = None) -> SourceScope:
    """Returns the scope that a reference to a source names. A browser's address may take a request."""
    if not ref.source:
        hint = "A source is OWNER/REPO, a Git, archive or catalog address, or a path such as ./skills."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{ref.text} is not a source.", hint)
    rev = ref.rev
    path = ref.skill or ""
    if ref.tail:
        rev, path = session.open(ref.source).split_tail(ref.tail)
    return SourceScope(ref.source, normalized(path), rev, provider)


def provider_scope(session: Session, provider: ProviderSetting) -> SourceScope:
    ref = configured_source(session.settings, provider)
    if not ref:
        message = f"The source or the revision of the provider {provider.name} is not valid."
        hint = f"Correct it in {session.settings.config_file}, or run `skills provider remove {provider.name}`."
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
        hint = f"Run `skills cache refresh --provider {provider.name}`, or set auto_refresh = true."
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


def age_advice(session: Session, indexes: Sequence[SourceIndex]) -> str:
    """Returns how old the oldest of these providers' indexes is, and how to refresh it. Others have no age."""
    from datetime import datetime

    refreshed = []
    for index in indexes:
        record = session.cache.refreshed.get(index.scope.key)
        if index.scope.provider and record and record.snapshot_id == index.snapshot_id != LIVE:
            refreshed.append((datetime.fromisoformat(record.generated_at), index.label))
    if not refreshed:
        return ""
    when, name = min(refreshed)
    days = int(time.time() - when.timestamp()) // 86_400
    age = f"{counted(days, 'day')} ago" if days > 0 else "less than a day ago"
    only = ("--provider", name) if len(refreshed) == 1 else ()
    return f" {name} was last refreshed {age}: {command_hint('cache', 'refresh', *only)} gets what is new."


def activation_advice(name: str) -> str:
    return f"{name} is searched only when it is named. `skills provider add {name}` makes it active."


def describe(session: Session, provider: ProviderSetting) -> ProviderInfo:
    """Describes a provider from the config and the cache. No host is contacted."""
    ref = configured_source(session.settings, provider)
    if not ref or not ref.source:  # Its text is not shown, because it may hide a password.
        return ProviderInfo(provider.name, False, provider.active, "invalid", "", None, None, None)
    record = None
    if not ref.tail:
        record = session.cache.refreshed.get(scope_of(session, ref).key)
    skill_count = record.skill_count if record else None
    if provider.name == "starter":
        skill_count = last_refreshed(session, provider).db.summary().skill_count
    commit = None
    if record and ref.source.kind == "git" and is_commit_id(record.snapshot_id):
        commit = record.snapshot_id
    return ProviderInfo(
        name=provider.name,
        registered=True,
        active=provider.active,
        kind=ref.source.kind,
        source_ref=_without_revision(ref),
        rev=ref.rev.text if ref.rev else None,
        revision=commit,
        skill_count=skill_count,
        is_refused=session.policy.refusal(ref.source) is not None,
    )


def describe_all(session: Session) -> list[ProviderInfo]:
    providers = [describe(session, provider) for provider in session.settings.providers.values()]
    return [*providers, _describe_featured(session)] if session.settings.offers_featured else providers


def _describe_featured(session: Session) -> ProviderInfo:
    is_refused = all(map(session.policy.refusal, featured.repositories()))
    is_active = session.settings.searches_featured
    count = featured.skill_count(session)
    return ProviderInfo(FEATURED, True, is_active, FEATURED, f"builtin:{FEATURED}", None, None, count, is_refused)


def _without_revision(ref: Reference) -> str:
    """Returns a provider's source as it is shown and compared. Only its host could take a browser's address apart."""
    if ref.source and not ref.tail:
        return format_reference(ref.source.address, ref.skill)
    return ref.text


def add(session: Session, name: str, source: str | None, rev: str | None) -> ProviderInfo:
    """Indexes a source, and then saves it in the config under `name`.

    Without a source, `name` is a known provider to activate, or else is the source, and gets a name from its address.
    """
    if session.settings.means_featured(name) and not source and not rev:
        return _add_featured(session)
    if not source and re.search(r"[/\\:.]", name):
        source = name
        name = _name_for(session.settings, scope_of(session, parse(source, rev=rev)))
    name = name.lower()
    if not re.fullmatch(PROVIDER_NAME, name) or name in RESERVED_NAMES or session.settings.means_featured(name):
        hint = "A name has two or more letters, digits, - or _, as in `skills provider add team OWNER/REPO`."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{name} cannot be a provider's name.", hint)
    if source:
        scope = scope_of(session, parse(source, rev=rev), name)
    else:
        known = provider_named(session.settings, name)
        scope = provider_scope(session, known._replace(rev=rev or known.rev))
    provider = setting_for(scope)
    existing = session.settings.providers.get(name)
    if source and existing and (existing.active or name not in PRESETS):  # A preset cannot be removed to make room.
        hint = f"Choose another name, or run `skills provider remove {name}` first."
        check_name_is_free(session.settings, provider, hint)

    index = current_index(session, scope)
    summary = index.db.summary()
    if summary.broken:
        broken = counted(len(summary.broken), "skill")
        session.warn(f"{broken} could not be indexed. `skills cache refresh --provider {name} --json` says why.")
    elif not summary.skill_count and not index.db.rows():  # A marketplace may list only remote plugins.
        session.warn(f"{scope.key} contains no skill.")
    if scope.source.typed_url:
        session.warn("The address was saved without its secret. Later, use ~/.netrc or a Git credential helper.")
    activate(session, provider)
    return describe(session, session.settings.providers[name])


def activate(session: Session, provider: ProviderSetting, *, switch_on: bool = True) -> None:
    """Saves a provider in the config, and warns if that ends the searching of the featured repositories."""
    searched_featured = session.settings.searches_featured
    session.reconfigure(lambda settings: settings.with_provider(provider, switch_on=switch_on))
    if searched_featured and not session.settings.searches_featured:
        session.warn(
            "A search now covers your providers in place of featured. `skills provider add featured` keeps it."
        )


def _name_for(settings: Settings, scope: SourceScope) -> str:
    """Returns the name that a scope has already, or else its owner's, or that and its own. A local one has its own."""
    wanted = setting_for(scope).source
    for provider in active_providers(settings):
        ref = configured_source(settings, provider)
        if ref and _without_revision(ref) == wanted:
            return provider.name
    address = scope.source.address.removesuffix(".git").partition("?")[0]
    parts = [re.sub(r"[^a-z0-9_]+", "-", part).strip("-_") for part in re.split(r"[/\\:]+", address.lower())]
    owner, own = ["", *parts][-2:]
    names = [own if scope.source.path else owner, f"{owner}-{own}"]
    for name in names:
        known = settings.providers.get(name)
        is_free = known.source == wanted if known else name not in (*RESERVED_NAMES, FEATURED)
        if is_free and re.fullmatch(PROVIDER_NAME, name):
            return name
    hint = f"Give it one, as in {command_hint('provider', 'add', 'team', wanted)}."
    raise SkillError(Code.INVALID_ARGUMENTS, f"No free name can be made from {wanted}.", hint)


def _add_featured(session: Session) -> ProviderInfo:
    problem = featured.open_featured(session).problem
    if problem:
        session.warn(problem)
    return _switch_featured(session, is_on=True)


def _switch_featured(session: Session, *, is_on: bool) -> ProviderInfo:
    session.reconfigure(lambda settings: settings.with_featured(is_on))
    if session.settings.featured != is_on:
        session.warn("That has no effect while CANARCHY_SKILLS_FEATURED is set.")
    return _describe_featured(session)


def setting_for(scope: SourceScope) -> ProviderSetting:
    """Returns the config entry of an active provider for this scope."""
    source = format_reference(scope.source.address, scope.folder)
    return ProviderSetting(str(scope.provider), source, scope.rev.text if scope.rev else None, active=True)


def check_name_is_free(settings: Settings, provider: ProviderSetting, hint: str) -> None:
    """Refuses to point a name at another source, whether or not it is active."""
    existing = settings.providers.get(provider.name)
    if not existing:
        return
    ref = configured_source(settings, existing)
    source = _without_revision(ref) if ref else "another source"
    if source != provider.source:
        message = f"The provider {provider.name} is {source} already, not {provider.source}."
        raise SkillError(Code.CONFLICT, message, hint)


def remove(session: Session, name: str) -> ProviderInfo:
    """Takes a provider out of the config. A preset stays known, and becomes inactive."""
    if session.settings.means_featured(name):
        return _switch_featured(session, is_on=False)
    provider = provider_named(session.settings, name, "`skills provider list` shows them.")
    if provider.name == "starter":
        raise SkillError(Code.INVALID_ARGUMENTS, "starter is built in.", "It cannot be removed.")
    if provider._replace(disabled=False) == PRESETS.get(provider.name):
        message = f"{provider.name} is not active, so there is nothing to remove."
        hint = "It is a preset, which stays listed, and is contacted only when you name it."
        raise SkillError(Code.PROVIDER_NOT_FOUND, message, hint)
    info = describe(session, provider)
    session.reconfigure(lambda settings: settings.without_provider(provider.name))
    remaining = session.settings.providers.get(provider.name)
    is_still_active = remaining is not None and remaining.active
    if is_still_active:
        session.warn(f"{provider.name} stays active while a CANARCHY_SKILLS_GITHUB_ variable is set.")
    return replace(info, registered=provider.name in PRESETS, active=is_still_active)

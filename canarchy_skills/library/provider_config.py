"""`provider list`, `provider add` and `provider remove`: describes the providers, and saves them in the config."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from canarchy_skills.config import FEATURED, PRESETS, ProviderSetting, Settings
from canarchy_skills.library import featured
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.named_providers import (
    active_providers,
    configured_source,
    current_index,
    last_refreshed,
    provider_named,
    provider_scope,
    scope_of,
)
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.revision import is_commit_id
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
    """Returns the scope's existing provider name, or else a free one: OWNER (a local folder's name), or OWNER-REPO."""
    wanted = setting_for(scope).source
    for provider in active_providers(settings):
        ref = configured_source(settings, provider)
        if ref and _without_revision(ref) == wanted:
            return provider.name
    address = scope.source.address.removesuffix(".git").partition("?")[0]
    parts = [re.sub(r"[^a-z0-9_]+", "-", part).strip("-_") for part in re.split(r"[/\\:]+", address.lower())]
    own = parts[-1]
    owner = parts[-2] if len(parts) > 1 else ""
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

"""The user's providers: listing, adding and removing them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from canarchy_skills.config import PRESETS, ProviderSetting, Settings
from canarchy_skills.library import provider_index
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.session import Session
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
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
    ref = provider_index.configured_source(session.settings, provider)
    if not ref or not ref.source:  # Its text is not shown, because it may hide a password.
        return ProviderInfo(provider.name, False, provider.active, "invalid", "", None, None, None)
    record = None
    if not ref.tail:
        record = session.cache.refreshed.get(provider_index.scope_of(session.revisions, ref).key)
    skill_count = record.skill_count if record else None
    if provider.name == "starter":
        skill_count = provider_index.last_refreshed(session, provider).db.summary().skill_count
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


def _without_revision(ref: Reference) -> str:
    """Returns a provider's source as it is shown and compared. Only its host could take a browser's address apart."""
    if ref.source and not ref.tail:
        return format_reference(ref.source.address, ref.skill)
    return ref.text


def add(session: Session, name: str, source: str | None, rev: str | None) -> ProviderInfo:
    """Indexes a source, and then saves it in the config under `name`. Without a source, activates a known one."""
    if not source and "/" in name:
        hint = f"Give it a name too, as in {command_hint('provider', 'add', 'team', redact(name))}."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{redact(name)} is a source, and not a provider's name.", hint)
    name = name.lower()
    if not re.fullmatch(PROVIDER_NAME, name) or name in RESERVED_NAMES:
        hint = "A name has two or more letters, digits, - or _, as in `skills provider add team OWNER/REPO`."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{name} cannot be a provider's name.", hint)
    if source:
        scope = provider_index.scope_of(session.revisions, parse(source, rev=rev), name)
    else:
        known = provider_index.provider_named(session.settings, name)
        scope = provider_index.provider_scope(session, known._replace(rev=rev or known.rev))
    provider = setting_for(scope)
    existing = session.settings.providers.get(name)
    if source and existing and (existing.active or name not in PRESETS):  # A preset cannot be removed to make room.
        hint = f"Choose another name, or run `skills provider remove {name}` first."
        check_name_is_free(session.settings, provider, hint)

    index = provider_index.refresh(session, scope)
    summary = index.db.summary()
    if summary.broken:
        broken = counted(len(summary.broken), "skill")
        session.warn(f"{broken} could not be indexed. `skills cache refresh --provider {name}` says why.")
    elif not summary.skill_count and not index.db.rows():  # A marketplace may list only remote plugins.
        session.warn(f"{scope.key} holds no skill.")
    if scope.source.typed_url:
        session.warn("The address was saved without its secret. Later, use ~/.netrc or a Git credential helper.")
    session.reconfigure(lambda settings: settings.with_provider(provider))
    return describe(session, session.settings.providers[name])


def setting_for(scope: SourceScope) -> ProviderSetting:
    """Returns what the config says of the active provider that names this scope."""
    source = format_reference(scope.source.address, scope.folder)
    return ProviderSetting(str(scope.provider), source, scope.rev.text if scope.rev else None, active=True)


def check_name_is_free(settings: Settings, provider: ProviderSetting, hint: str) -> None:
    """Refuses to point a name at another source, whether or not it is active."""
    existing = settings.providers.get(provider.name)
    if not existing:
        return
    ref = provider_index.configured_source(settings, existing)
    source = _without_revision(ref) if ref else "another source"
    if source != provider.source:
        message = f"The provider {provider.name} is {source} already, not {provider.source}."
        raise SkillError(Code.CONFLICT, message, hint)


def remove(session: Session, name: str) -> ProviderInfo:
    """Takes a provider out of the config. A preset stays known, and becomes inactive."""
    provider = session.settings.providers.get(name.lower())
    if not provider:
        hint = f"{did_you_mean(name, session.settings.providers)}`skills provider list` shows them."
        raise SkillError(Code.PROVIDER_NOT_FOUND, f"There is no provider {name}.", hint)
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

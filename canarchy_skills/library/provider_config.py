"""Finds the `Provider` for a name, and implements the usual kind: one source, which the config names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from canarchy_skills.config import FEATURED, PRESETS, ProviderSetting, Settings
from canarchy_skills.library.featured import Featured
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.named_providers import (
    active_providers,
    configured_source,
    current_index,
    last_refreshed,
    provider_named,
    provider_or_source,
    provider_scope,
    record_refresh,
    refusals,
    scope_of,
)
from canarchy_skills.library.provider import Contents, Provider, ProviderInfo, Refreshed
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, Fault, SkillError, with_detail
from canarchy_skills.model.revision import is_commit_id
from canarchy_skills.model.wording import command_hint
from canarchy_skills.references.reference import PROVIDER_NAME, format_reference, parse
from canarchy_skills.search.index import Index

RESERVED_NAMES = ("starter", "builtin")


def provider_for(settings: Settings, name: str) -> Provider:
    """Returns what a name stands for. To `search` and `cache refresh`, the name may be any source."""
    is_featured = name.lower() == FEATURED and FEATURED not in settings.providers
    return Featured() if is_featured else OneSource(name)


def searched_providers(session: Session) -> list[Provider]:
    """Returns the active providers that the policy allows, and warns of the others."""
    refused = refusals(session)
    providers = []
    for name, setting in session.settings.searchable.items():
        if setting.active and name in refused:
            session.warn(f"The provider {name} is left out. {refused[name].message}")
        elif setting.active:
            providers.append(provider_for(session.settings, name))
    return providers


def describe_all(session: Session) -> list[ProviderInfo]:
    """Describes every provider, and `featured` unless it is switched off."""
    settings = session.settings
    names = [name for name, one in settings.searchable.items() if name in settings.providers or not one.disabled]
    return [provider_for(settings, name).describe(session) for name in names]


def add(session: Session, name: str, source: str | None, rev: str | None) -> ProviderInfo:
    """Without a source, `name` is a known provider to activate, or else is the source, and gets a name from that."""
    if not source and re.search(r"[/\\:.]", name):
        source = name
        name = _name_for(session.settings, scope_of(session, parse(source, rev=rev)))
    return provider_for(session.settings, name).add(session, source, rev)


class OneSource:
    """The `Provider` of one source, which the config names or which is given in place of a name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def indexes(self, session: Session, *, is_named: bool) -> Sequence[SourceIndex]:
        index = provider_or_source(session, self.name)
        _ = index.db  # Opening it may build it, which may fail.
        return [index]

    def can_be_stale(self, session: Session) -> bool:
        return self.name != "starter"

    def refresh(self, session: Session) -> tuple[Refreshed, Sequence[Fault]]:
        if re.fullmatch(PROVIDER_NAME, self.name):
            scope = provider_scope(session, provider_named(session.settings, self.name))
        else:
            scope = scope_of(session, parse(self.name))
        previous = session.cache.refreshed.get(scope.key)
        before = _contents_of(session.cache.indexes / previous.index_name) if previous else {}
        index = current_index(session, scope)
        if not scope.provider:  # So that the next refresh of this source can say what is new.
            record_refresh(session.cache, index)
        after = index.db.contents()
        if previous and previous.index_name == index.path.name:  # Nothing changed, even if the file had to be rebuilt.
            before = after
        summary = index.db.summary()
        for warning in summary.warnings:
            session.warn(index.not_indexed(f"{index.label}: {warning}"))
        refreshed = Refreshed.between(before, after, index.label, index.commit, summary)
        return refreshed, with_detail(summary.faults, provider=index.label)

    def describe(self, session: Session) -> ProviderInfo:
        provider = session.settings.providers[self.name.lower()]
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
            source_ref=str(_source_of(session.settings, provider)),
            rev=ref.rev.text if ref.rev else None,
            revision=commit,
            skill_count=skill_count,
            is_refused=session.policy.refusal(ref.source) is not None,
        )

    def add(self, session: Session, source: str | None, rev: str | None) -> ProviderInfo:
        name = self.name.lower()
        if not re.fullmatch(PROVIDER_NAME, name) or name in RESERVED_NAMES:
            hint = "Choose a name of two or more letters, digits, - or _, such as team."
            raise SkillError(Code.INVALID_ARGUMENTS, f"{name} cannot be a provider's name.", hint)
        if source:
            scope = scope_of(session, parse(source, rev=rev), name)
        else:
            known = provider_named(session.settings, name)
            scope = provider_scope(session, known._replace(rev=rev or known.rev))
        provider = setting_for(scope)
        existing = session.settings.providers.get(name)
        if source and existing and (existing.active or name not in PRESETS):  # A preset cannot be removed to make room.
            hint = f"Run `skills provider remove {name}` to free the name."
            check_name_is_free(session.settings, provider, hint)

        index = current_index(session, scope)
        summary = index.db.summary()
        if summary.broken:
            for warning in summary.all_warnings():
                session.warn(index.not_indexed(warning))
        elif not summary.skill_count and not index.db.rows():  # A marketplace may list only remote plugins.
            session.warn(f"{scope.key} contains no skill.")
        if scope.source.typed_url:
            session.warn("The address was saved without its credentials. Put them in ~/.netrc for later commands.")
        activate(session, provider)
        return self.describe(session)

    def remove(self, session: Session) -> ProviderInfo:
        """A preset stays known, and becomes inactive."""
        provider = provider_named(session.settings, self.name)
        hint = "Run `skills provider list` to see the others."
        if provider.name == "starter":
            raise SkillError(Code.INVALID_ARGUMENTS, "starter is built in, and cannot be removed.", hint)
        if provider._replace(disabled=False) == PRESETS.get(provider.name):
            message = f"{provider.name} is an inactive preset. It stays listed, and is contacted only when you name it."
            raise SkillError(Code.PROVIDER_NOT_FOUND, message, hint)
        info = self.describe(session)
        session.reconfigure(lambda settings: settings.without_provider(provider.name))
        remaining = session.settings.providers.get(provider.name)
        is_still_active = remaining is not None and remaining.active
        if is_still_active:
            session.warn(f"{provider.name} stays active while a CANARCHY_SKILLS_GITHUB_ variable is set.")
        return replace(info, registered=provider.name in PRESETS, active=is_still_active)


def _contents_of(index_file: Path) -> Contents:
    """Returns what an earlier index has, or nothing if it is gone."""
    index = Index.open(index_file)
    if not index:
        return {}
    with closing(index):
        return index.contents()


def _source_of(settings: Settings, provider: ProviderSetting) -> str | None:
    """Returns a provider's source as it is shown and compared. Only its host could take a browser's address apart."""
    ref = configured_source(settings, provider)
    if not ref or not ref.source:
        return None
    return ref.text if ref.tail else format_reference(ref.source.address, ref.skill)


def activate(session: Session, provider: ProviderSetting, *, switch_on: bool = True) -> None:
    """Saves a provider in the config, and warns if that ends the searching of the featured repositories."""
    before = session.settings.searchable[FEATURED]
    session.reconfigure(lambda settings: settings.with_provider(provider, switch_on=switch_on))
    if before.active and not session.settings.searchable[FEATURED].active:
        advice = "Run `skills provider add featured` to keep the well-known publishers too."
        session.warn(f"`search` and `suggest` now cover only your own providers. {advice}")


def _name_for(settings: Settings, scope: SourceScope) -> str:
    """Returns the scope's existing provider name, or else a free one: OWNER (a local folder's name), or OWNER-REPO."""
    wanted = setting_for(scope).source
    for provider in active_providers(settings):
        if _source_of(settings, provider) == wanted:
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


def setting_for(scope: SourceScope) -> ProviderSetting:
    """Returns the config entry of an active provider for this scope."""
    source = format_reference(scope.source.address, scope.folder)
    return ProviderSetting(str(scope.provider), source, scope.rev.text if scope.rev else None, active=True)


def check_name_is_free(settings: Settings, provider: ProviderSetting, hint: str) -> None:
    """Refuses to point a name at another source, whether or not it is active."""
    existing = settings.providers.get(provider.name)
    if existing and (source := _source_of(settings, existing) or "another source") != provider.source:
        message = f"The provider {provider.name} is {source} already, not {provider.source}."
        raise SkillError(Code.CONFLICT, message, hint)

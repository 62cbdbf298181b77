"""Moves providers to what their sources have now, and says what changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from canarchy_skills.config import ProviderSetting
from canarchy_skills.library import named_providers, provider_config
from canarchy_skills.library.provider import Provider, Refreshed
from canarchy_skills.library.session import Session
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Fault, SkillError, disk_errors, with_detail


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
        providers = [provider_config.provider_for(session.settings, provider)]
    else:
        providers = [one for one in provider_config.searched_providers(session) if one.can_be_stale(session)]
    if not providers:
        session.warn(named_providers.more_providers_advice(session))
    session.cache.check_writable()

    done = []
    faults: list[Fault] = []
    for refreshed, its_faults in session.run_parallel([partial(_try_refresh, session, one) for one in providers]):
        if refreshed:
            done.append(refreshed)
        faults += its_faults

    named = session.settings.providers.get((provider or "").lower())
    if done and named and not named.active:
        if activate and not named.disabled:
            _activate(session, named)
        else:
            session.warn(named_providers.activation_advice(named.name))
    only = done[0].provider if len(done) == len(providers) == 1 else None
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
        session.warn(f"{name} is now active, and is searched. To undo that, run `skills provider remove {name}`.")


def _try_refresh(outer: Session, provider: Provider) -> tuple[Refreshed | None, Sequence[Fault]]:
    try:
        with outer.nested() as session:  # Two providers may be one repository, and a connection serves one thread.
            return provider.refresh(session)
    except SkillError as error:
        return None, with_detail(error.faults, provider=redact(provider.name))

"""Completes a skill's name in the shell."""

from __future__ import annotations

from contextlib import suppress

from canarchy_skills.library import provider_index
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import SkillError


def completions(session: Session, start: str) -> list[str]:
    """Returns the references that begin with `start`, as `NAME` and as `PROVIDER:NAME`."""
    references: set[str] = set()
    for provider in session.settings.providers.values():
        if not provider.active and not start.startswith(f"{provider.name}:"):
            continue
        with suppress(SkillError):
            names = provider_index.last_refreshed(session, provider).db.names()
            references.update(f"{provider.name}:{name}" for name in names)
            if start:
                references.update(names)
    return sorted(reference for reference in references if reference.startswith(start))

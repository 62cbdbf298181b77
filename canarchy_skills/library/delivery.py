"""Fetches skills for a user: notes that they were used, gives their warnings, and makes any writable copies."""

from __future__ import annotations

from collections.abc import Sequence

from canarchy_skills.disk.files import StrPath, absolute
from canarchy_skills.library.cautions import cautions
from canarchy_skills.library.fetch import Request, fetch_all
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session


def deliver_one(session: Session, request: Request, to: StrPath | None) -> Fetched:
    """Fetches a skill. With `to`, that folder becomes a copy of it."""
    [fetched] = _fetch_for_use(session, [request])
    if to is None:
        return fetched
    from canarchy_skills.library.copies import Copier

    return Copier(session.cache, session.settings.state_dir).copy(fetched, absolute(to))


def deliver_many(session: Session, requests: Sequence[Request], to: StrPath | None) -> list[Fetched]:
    """Fetches skills together. With `to`, each is copied to `to`/NAME."""
    skills = _fetch_for_use(session, requests)
    if to is None:
        return skills
    from canarchy_skills.library.copies import Copier

    return Copier(session.cache, session.settings.state_dir).copy_each(skills, absolute(to))


def _fetch_for_use(session: Session, requests: Sequence[Request]) -> list[Fetched]:
    skills = fetch_all(session, requests)
    for fetched in skills:
        session.cache.pins.touch(fetched.pin)
        for caution in cautions(fetched):
            session.warn(caution)
    return skills

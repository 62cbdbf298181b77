"""What `show` adds to a fetched skill."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.policy_check import signatures_of
from canarchy_skills.library.session import Session
from canarchy_skills.model.digest import File
from canarchy_skills.model.package import license_of
from canarchy_skills.model.text import as_text
from canarchy_skills.security.signature import Signature


@dataclass(frozen=True, kw_only=True)
class Shown(Fetched):
    """A fetched skill, with its metadata, its files and the text of its entry."""

    PRINTED = (*Fetched.PRINTED, "metadata", "files", "instructions", "license", "signatures")

    metadata: Mapping[str, Any]
    files: Sequence[File]
    instructions: str
    license: str | None
    signatures: Sequence[Signature]


def shown(session: Session, fetched: Fetched, member: str | None = None) -> Shown:
    """Returns a skill with its entry's text or, for a `member` of a container, with that member's."""
    entry = fetched.package.members[member] if member else fetched.package.entry
    instructions = as_text(fetched.read(entry)) if entry else None
    inherited = {field.name: getattr(fetched, field.name) for field in fields(Fetched)}
    return Shown(
        **inherited,
        metadata=fetched.package.metadata,
        files=fetched.listing,
        instructions=instructions or "",
        license=license_of(fetched.package, fetched.listing),
        signatures=signatures_of(session, fetched),
    )

"""`list`: the installed skills, as the cache describes them, or else the lock."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from canarchy_skills.model.text.decoding import as_text
from canarchy_skills.model.text.hidden import without_hidden
from canarchy_skills.model.text.printable import excerpt
from canarchy_skills.model.text.wording import one_line
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.state import State


@dataclass(frozen=True)
class Installed:
    """One skill in the lock."""

    name: str
    description: str
    enabled: bool
    explicit_only: bool
    format: str
    pin: str
    sha256: str | None
    required_by: Sequence[str]
    holds: Sequence[str] = ()
    """The installed names of a bundle's skills."""
    license: str | None = None
    """None also for a skill that is not cached."""

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "enabled": self.enabled,
            "explicit_only": self.explicit_only,
            "format": self.format,
            "pin": self.pin,
            "sha256": self.sha256,
            "required_by": self.required_by,
            "holds": self.holds,
            "license": self.license,
        }


def installed(state: State, fetcher: Fetcher) -> list[Installed]:
    """Returns every locked skill by name, and warns where the lock is behind."""
    warn = fetcher.library.warn
    unlocked = [name for name in state.manifest.skills if name not in state.lock]
    if unlocked:
        warn(f"{', '.join(unlocked)}: in skills.toml, and not installed yet. Run {state.workspace.command('sync')}.")
    described = [fetcher.describe_with_license(state.lock[name]) for name in sorted(state.lock)]
    edited = [entry.name for entry, _ in described if entry.revision and entry != state.lock[entry.name]]
    if edited:
        warn(f"skills.lock describes {', '.join(edited)} wrongly. {state.workspace.command('sync')} corrects it.")
    are_enabled = set(state.enabled)
    return [
        _row(entry, license, entry.name in are_enabled, state.required_by[entry.name]) for entry, license in described
    ]


def _row(entry: lockfile.LockEntry, license: str | None, is_enabled: bool, required_by: Sequence[str]) -> Installed:
    return Installed(
        name=entry.name,
        description=one_line(without_hidden(entry.description)),
        enabled=is_enabled,
        explicit_only=entry.explicit_only,
        format=entry.format,
        pin=entry.pin,
        sha256=entry.sha256 or None,
        required_by=required_by,
        holds=list(entry.members),
        license=excerpt(without_hidden(license)) if license else None,
    )


def matching(query: str, state: State, fetcher: Fetcher) -> list[Installed]:
    """Returns the locked skills that fit `query`, best first. The skills in a bundle count as its tags."""
    rows = installed(state, fetcher)
    if not query.strip():
        return rows
    # A plain listing needs nothing of SQLite.
    from canarchy_skills.ranking.building import table_in_memory
    from canarchy_skills.ranking.scoring import rank
    from canarchy_skills.ranking.table import Document

    words = table_in_memory(
        Document(row.name, " ".join(row.holds), row.description, _instructions(state.lock[row.name], fetcher))
        for row in rows
    )
    return [rows[match.number] for match in rank(query, [words]).matches]


def _instructions(entry: lockfile.LockEntry, fetcher: Fetcher) -> str:
    """Returns a skill's instructions, or no text if they are not cached."""
    from canarchy_skills.formats import frontmatter  # It brings YAML, which a plain listing does not need.

    path = fetcher.entry_path(entry)
    try:
        return frontmatter.body(as_text(path.read_bytes()) or "") if path else ""
    except OSError:
        return ""

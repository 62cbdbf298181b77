"""The installed skills, as the lock describes them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from canarchy_skills.model.text import one_line, without_hidden
from canarchy_skills.project import lock
from canarchy_skills.project.state import State, enabled


@dataclass(frozen=True)
class Installed:
    name: str
    description: str
    enabled: bool
    explicit_only: bool
    format: str
    pin: str
    sha256: str | None
    required_by: Sequence[str]


def installed(state: State) -> list[Installed]:
    on, dependents = {*enabled(state.wishes, state.lock)}, lock.dependents(state.lock)
    if unlocked := [name for name in state.wishes.skills if name not in state.lock]:
        state.library.warn(f"{', '.join(unlocked)}: in skills.toml, and not installed yet. Run `skills sync`.")
    return [_row(state, entry, name in on, dependents[name]) for name, entry in sorted(state.lock.items())]


def _row(state: State, entry: lock.Locked, is_enabled: bool, required_by: Sequence[str]) -> Installed:
    # The lock does not describe the project's own folders. `sync` and `verify` say why one cannot be read.
    now = None if entry.revision else state.as_locked(entry.name)
    facts = now.skill if now else entry
    return Installed(
        name=entry.name,
        description=one_line(without_hidden(facts.description)),
        enabled=is_enabled,
        explicit_only=facts.explicit_only,
        format=facts.format,
        pin=entry.pin,
        sha256=(now or entry).sha256 or None,
        required_by=required_by,
    )


def matches(query: str, name: str, description: str) -> int:
    """How well a skill fits: 3 for its name, 2 for words of its name, 1 for words anywhere, else 0."""
    words, name = re.findall(r"[^\W_]+", _folded(query)), _folded(name)
    if query.strip() and not words:
        return 0
    if words == re.findall(r"[^\W_]+", name):
        return 3
    if all(word in name for word in words):
        return 2
    text = f"{name} {_folded(description)}"
    return int(all(word in text for word in words))


def _folded(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))

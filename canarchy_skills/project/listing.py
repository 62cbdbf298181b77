"""The installed skills, as the lock describes them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from canarchy_skills.library import Library
from canarchy_skills.model.errors import SkillError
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


def installed(library: Library, state: State) -> list[Installed]:
    on, dependents, rows = {*enabled(state.wishes, state.lock)}, lock.dependents(state.lock), []
    if unlocked := [name for name in state.wishes.skills if name not in state.lock]:
        library.warn(f"{', '.join(unlocked)}: in skills.toml, and not installed yet. Run `skills sync`.")
    for name, entry in sorted(state.lock.items()):
        facts = entry.description, entry.explicit_only, entry.format, entry.sha256
        with suppress(SkillError):  # `sync` and `verify` say what is wrong with the folder.
            if not entry.revision:
                [now] = library.fetch_all(state.trusted([state.request(entry)]))
                facts = now.skill.description, now.skill.explicit_only, now.format, now.sha256
        description, explicit_only, format, sha256 = facts
        description = one_line(without_hidden(description))
        rows.append(
            Installed(
                name,
                description,
                name in on,
                explicit_only,
                format,
                entry.pin,
                sha256 or None,
                dependents[name],
            )
        )
    return rows


def matches(query: str, name: str, description: str) -> int:
    """How well a skill fits: 3 for its name, 2 for words of its name, 1 for words anywhere, else 0."""
    words, name = re.findall(r"[^\W_]+", _folded(query)), _folded(name)
    if query.strip() and not words:
        return 0
    if words == re.findall(r"[^\W_]+", name):
        return 3
    return (
        2
        if all(word in name for word in words)
        else int(all(word in f"{name} {_folded(description)}" for word in words))
    )


def _folded(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))

"""What a user should hear about a skill as it is added or updated."""

from __future__ import annotations

from collections.abc import Iterator

from canarchy_skills.formats.powers import powers
from canarchy_skills.library.delivery import cautions
from canarchy_skills.library.fetching import Fetched
from canarchy_skills.model.text import counted
from canarchy_skills.project.pinning import Chosen
from canarchy_skills.project.state import State


def notices(state: State, chosen: Chosen) -> Iterator[str]:
    """Its own warnings, and one line on what it can do that the user has not had from it before."""

    def powers_of(skill: Fetched | None) -> set[tuple[str, str, str]]:
        found = powers(skill.listing, skill.read, state.library.settings.limits) if skill else ()
        return {(power.kind, power.path, power.grant) for power in found}

    yield from cautions(chosen.fetched)
    name, gained = chosen.entry.name, powers_of(chosen.fetched)
    is_update = name in state.lock and state.lock[name].source_ref == chosen.entry.source_ref
    if gained and is_update:
        gained -= powers_of(state.as_locked(name))
    if kinds := [kind for kind, _, _ in gained]:
        words = {
            "script": counted(kinds.count("script"), "script"),
            "hook": "hooks",
            "allowed-tools": "tool permissions",
        }
        listed = " and ".join(", ".join(word for kind, word in words.items() if kind in kinds).rsplit(", ", 1))
        audit = f"skills audit {name}{' --global' * state.workspace.is_global}"
        yield f"{name} {'gains' if is_update else 'brings'} {listed}. See `{audit}`."

"""`verify`: compares the agents' folders with the lock's pins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from canarchy_skills.model.errors import Fault, PartialFailure
from canarchy_skills.project.commands import listing
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.holding import as_far_as_possible
from canarchy_skills.project.install.installation import plan_installation
from canarchy_skills.project.state import State


@dataclass(frozen=True)
class Verification:
    """The installed skills, and a fault for each folder that differs from the lock or could not be checked."""

    skills: Sequence[listing.Installed]
    faults: Sequence[Fault] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return {"skills": self.skills}


def verify(state: State, fetcher: Fetcher) -> Verification:
    """Plans a `sync --locked`, and makes a fault of each step that it would take."""
    plan = partial(plan_installation, state, fetcher, state.manifest)
    faults: list[Fault] = []
    try:
        installation = as_far_as_possible(state, fetcher, state.manifest.skills, plan, frozen=True)
    except PartialFailure as failure:
        installation = failure.result
        faults += failure.faults
    faults += [installation.mismatch_fault(step, state.workspace) for step in installation.steps]
    return Verification(listing.installed(state, fetcher), faults)

"""`enable` and `disable`, which switch skills on and off in skills.toml, and keep their pins."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from canarchy_skills.project.commands.remove import take_away
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files.manifest import Requirement
from canarchy_skills.project.holding import as_far_as_possible
from canarchy_skills.project.install.apply import apply
from canarchy_skills.project.install.changes import Changes, Options
from canarchy_skills.project.resolution import Goal
from canarchy_skills.project.resolve.lock_check import LockCheck
from canarchy_skills.project.state import State


def enable(state: State, fetcher: Fetcher, names: Sequence[str], options: Options) -> Changes:
    """Puts these skills back in the agents' folders: all of them, or none."""
    requirements = _switched(state, fetcher, names, on=True)
    manifest = state.manifest.changed(requirements)
    state.require_manifest()
    install = partial(apply, state, fetcher, manifest, options=options)
    return as_far_as_possible(state, fetcher, Goal(manifest.skills), install, essential=requirements)


def disable(state: State, fetcher: Fetcher, names: Sequence[str], options: Options) -> Changes:
    """Takes these skills out of the agents' folders."""
    requirements = _switched(state, fetcher, names, on=False)
    return take_away(state, fetcher, state.manifest.changed(requirements), options)


def _switched(state: State, fetcher: Fetcher, names: Sequence[str], *, on: bool) -> dict[str, Requirement]:
    """Returns the lines for skills.toml that switch these skills on or off."""
    are_enabled = set(state.enabled)
    requirements = {}
    for name in names:
        if name in state.manifest.skills:
            requirements[name] = state.manifest.skills[name]._replace(enabled=on)
        elif (name in are_enabled) != on:  # A dependency, which needs a line of its own to say so.
            LockCheck(state, fetcher).require([name])
            requirements[name] = state.requirement_for(name)._replace(enabled=on)
    return requirements

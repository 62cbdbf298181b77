"""`enable` and `disable`, which switch skills on and off in skills.toml, and keep their pins."""

from __future__ import annotations

from collections.abc import Sequence

from canarchy_skills.project.commands.remove import uninstall
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.install.changes import Changes, Options
from canarchy_skills.project.pipeline import install
from canarchy_skills.project.resolution import Goal
from canarchy_skills.project.resolve.lock_check import LockCheck
from canarchy_skills.project.state import State


def set_enabled(state: State, fetcher: Fetcher, names: Sequence[str], on: bool, options: Options) -> Changes:
    """Puts these skills back in the agents' folders, or takes them out: all of them, or none."""
    are_enabled = set(state.enabled)
    requirements = {}
    for name in names:
        if name not in state.manifest.skills:  # A dependency needs a line of its own to be switched.
            if (name in are_enabled) == on:
                continue
            LockCheck(state, fetcher).require([name])
        requirements[name] = state.requirement_for(name)._replace(enabled=on)
    manifest = state.manifest.changed(requirements)
    if not on:
        return uninstall(state, fetcher, manifest, options)
    state.require_manifest()
    return install(state, fetcher, Goal(manifest, essential=requirements), options)

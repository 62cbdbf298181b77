"""`enable` and `disable`, which switch skills on and off in skills.toml, and keep their pins."""

from __future__ import annotations

from collections.abc import Sequence

from canarchy_skills.project.commands.names import skills_meant
from canarchy_skills.project.commands.remove import uninstall
from canarchy_skills.project.install.changes import Changes, Options
from canarchy_skills.project.pipeline import install
from canarchy_skills.project.resolution import Goal
from canarchy_skills.project.resolve.lock_check import LockCheck
from canarchy_skills.project.session import ProjectSession


def set_enabled(session: ProjectSession, words: Sequence[str], on: bool, options: Options) -> Changes:
    """Puts these skills back in the agents' folders, or takes them out: all of them, or none."""
    state = session.state
    are_enabled = set(state.enabled)
    requirements = {}
    # A dependency that is switched gains a line in skills.toml, and so outlives what needed it.
    for name in sorted(skills_meant(session, words, with_dependencies=False)):
        if name not in state.manifest.skills:  # A dependency needs a line of its own to be switched.
            if (name in are_enabled) == on:
                continue
            LockCheck(session).require([name])
        requirements[name] = state.requirement_for(name)._replace(enabled=on)
    manifest = state.manifest.changed(requirements)
    if not on:
        return uninstall(session, manifest, options)
    state.require_manifest()
    return install(session, Goal(manifest, essential=requirements), options)

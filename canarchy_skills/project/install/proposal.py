"""What a command is about to change, as its checks, its review and its commit see it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install.changes import SkillChange, changed_skills
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.lock_changes import lock_changes, resolved_version
from canarchy_skills.project.resolution import Resolution
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import folders_lost
from canarchy_skills.updates.change import Change


class Proposal(NamedTuple):
    """The changes to the lock, and the steps in the agents' folders."""

    resolution: Resolution
    changes: Sequence[Change]
    skills: Sequence[SkillChange]
    """What is reported: the changes, and the skills that are enabled or disabled."""
    installation: Installation
    unrelated: Collection[Path]
    """The folders that the user has changed, and that have no step because the command is not about them."""


def propose(
    session: ProjectSession,
    manifest: ProjectManifest,
    resolution: Resolution,
    installation: Installation,
    about: Collection[str] | None,
) -> Proposal:
    """Returns the proposal of a command that is `about` these skills, or about all if that is None."""
    state = session.state
    changes = lock_changes(session, state.lock, resolution.lock, resolution.skills)
    skills = changed_skills(state, manifest, resolution.lock, changes)
    unrelated: set[Path] = set()
    if about is not None:
        unrelated = _unrelated_changes(installation, {*about, *(change.name for change in skills)})
    if unrelated:
        unrelated -= _taken_from_an_agent(installation, folders_lost(state, manifest, resolution.lock))
    return Proposal(resolution, changes, skills, installation.leaving_alone(unrelated), unrelated)


def _unrelated_changes(installation: Installation, about: Collection[str]) -> set[Path]:
    """Returns the folders that the user has changed, of skills that the command is not about."""
    changed = [step.path for step in installation.steps if step.edits or step.action == "repair"]
    return {path for path in changed if installation.skills_of(path).isdisjoint(about)}


def _taken_from_an_agent(installation: Installation, lost: Mapping[str, set[Path]]) -> set[Path]:
    """Returns the copies that are in the agents' folders that their skills have `lost`."""
    paths = [step.path for step in installation.steps]
    return {path for path in paths for name in installation.skills_of(path) if path.parent in lost.get(name, ())}


def to_review(session: ProjectSession, proposal: Proposal) -> list[Change]:
    """Returns the changes that bring files or activate autoruns. A skill from another source counts as a new one."""
    limits = session.limits
    incoming = {
        change.name: change if change.keeps_source else replace(change, old=None)
        for change in proposal.changes
        if change.action and change.new
    }
    installation = proposal.installation
    wanted = installation.wanted
    if any(step.path in wanted and wanted[step.path].copy.written for step in installation.steps):
        from canarchy_skills.project.install.activation import activations  # An idle sync needs none of its patterns.

        for name, autoruns in activations(installation, limits).items():
            version = resolved_version(session, proposal.resolution.skills[name])
            incoming[name] = replace(incoming.get(name, Change(name, version, version, limits)), activated=autoruns)
    return list(incoming.values())

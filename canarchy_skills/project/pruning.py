"""Takes the skills that have failed out of a resolution, with all that depend on them.

A skill whose update failed falls back on its pin. Any other is skipped: it keeps its lock entry and its folders.
"""

from __future__ import annotations

from collections.abc import Collection

from canarchy_skills.project.failures import LocalEdits, SkillFailure, raise_if_any
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.resolution import Cause, Goal, Resolution, Role, to_lock
from canarchy_skills.project.state import State


def prune(state: State, resolution: Resolution, failures: Collection[SkillFailure]) -> Resolution:
    """Returns the resolution without the results that these failures invalidate. It reads and fetches nothing.

    What is neither resolved nor skipped afterwards must fall back on its pin. Raises if an essential skill is affected.
    """
    goal = resolution.goal
    causes = _causes(state, resolution, failures)
    raise_if_any(cause.error for cause in causes if _is_fatal(goal, cause))
    failed = {cause.name for cause in causes}
    is_nothing_added = goal.roles and resolution.skipped.union(failed).issuperset(goal.roles)
    if is_nothing_added or resolution.skipped.issuperset(failed):
        raise_if_any(cause.error for cause in [*resolution.causes, *causes])

    affected_earlier = resolution.affected
    skipped = set(resolution.skipped)
    for cause in causes:
        if cause.name in affected_earlier or not _may_fall_back(resolution, cause):
            skipped |= cause.affected
    # A skill is reported once, for the first step that failed.
    new_causes = [cause for cause in causes if cause.name not in affected_earlier]

    affected = affected_earlier.union(*(cause.affected for cause in new_causes))
    updated = {name for name, skill in resolution.skills.items() if name in affected and skill.is_fresh}
    invalid = skipped | failed | updated | _moved_dependencies(state, resolution, affected)
    valid = {name: skill for name, skill in resolution.skills.items() if name not in invalid}
    needed = {name: valid[name] for name in lockfile.reachable(to_lock(valid), resolution.manifest.skills)}
    return Resolution(state, goal, needed, skipped, [*resolution.causes, *new_causes])


def _causes(state: State, resolution: Resolution, failures: Collection[SkillFailure]) -> list[Cause]:
    """Returns each failure with the skills that depend on its skill, in the old lock or in the new."""
    staying = {name: entry for name, entry in state.lock.items() if name not in resolution.goal.leaving}
    old_edges = lockfile.dependents(staying)
    new_edges = lockfile.dependents(to_lock(resolution.skills))
    causes = []
    for name, error in failures:
        affected = lockfile.with_dependents(old_edges, [name])
        # A new dependent of a requirement that could not be resolved was never given its update, so its pin will do.
        if name in resolution.skills or name not in resolution.manifest.skills:
            affected = lockfile.with_dependents(new_edges, affected)
        causes.append(Cause(name, error, frozenset(affected)))
    return causes


def _is_fatal(goal: Goal, cause: Cause) -> bool:
    is_needed = any(goal.roles.get(name) in (Role.ESSENTIAL, Role.ONE_OF_MANY) for name in cause.affected)
    return is_needed and not is_left_out(goal, cause)


def is_left_out(goal: Goal, cause: Cause) -> bool:
    """Whether this is one of many additions, which has the user's files in its way."""
    return goal.roles.get(cause.name) in (Role.ONE_OF_MANY, Role.FOLLOWED) and isinstance(cause.error, LocalEdits)


def _may_fall_back(resolution: Resolution, cause: Cause) -> bool:
    """Whether an update caused the failure, so that the old pins may not meet it. They would meet the same edits."""
    if not resolution.goal.update or isinstance(cause.error, LocalEdits):
        return False
    if cause.name in resolution.goal.update:
        return True
    resolved = resolution.skills.keys() & lockfile.reachable(resolution.lock, [cause.name])
    return cause.name in resolved and any(resolution.skills[name].is_fresh for name in resolved)


def _moved_dependencies(state: State, resolution: Resolution, affected: Collection[str]) -> set[str]:
    """Returns the locked dependencies that would change under skills which stay as they are."""
    skills = resolution.skills
    needed = [dependency for name in affected if name in state.lock for dependency in state.lock[name].dependencies]
    dependencies = lockfile.reachable(state.lock, needed, without=resolution.manifest.skills)
    return {name for name in skills.keys() & dependencies if skills[name].entry.sha256 != state.lock[name].sha256}

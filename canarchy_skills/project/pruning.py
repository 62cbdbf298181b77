"""Takes the skills that have failed out of a resolution, with all that depend on them.

A skill whose update failed falls back on its pin. Any other is skipped: it keeps its lock entry and its folders.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, Fault, HttpStatusError, SkillError
from canarchy_skills.model.warnings import MessageKind
from canarchy_skills.project.failures import (
    MOST_NAMED,
    LocalEdits,
    SkillFailure,
    identity,
    raise_if_any,
    with_skill_names,
)
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.resolution import Cause, Goal, Resolution, Role, to_lock
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace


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
    return is_needed and not _is_left_out(goal, cause)


def _is_left_out(goal: Goal, cause: Cause) -> bool:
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


def faults_of(state: State, resolution: Resolution) -> list[Fault]:
    """Returns each distinct fault once, with the skills that it affected and the command that fixes it."""
    goal = resolution.goal
    faults = list(goal.faults)
    by_fault: dict[tuple[str, ...], tuple[Fault, SkillError, set[str]]] = {}
    for cause in resolution.causes:
        for fault in cause.error.faults:
            if _is_left_out(goal, cause):  # Its path names the skill, but not those that depend on it.
                faults.append(with_skill_names(fault, sorted(cause.affected)) if len(cause.affected) > 1 else fault)
            else:
                _, _, names = by_fault.setdefault(identity(fault), (fault, cause.error, set()))
                names.update(cause.affected)
    alike: dict[object, list[tuple[Fault, SkillError, set[str]]]] = {}
    for fault, error, names in by_fault.values():
        alike.setdefault((type(error), fault.code, fault.kind or fault.hint), []).append((fault, error, names))
    for group in alike.values():
        first, error, _ = group[0]
        kind = first.kind or MessageKind("", first.hint)
        everyone = sorted({name for _, _, names in group for name in names})
        kind = kind._replace(hint=_hint(state, resolution, error, everyone) or kind.hint)
        for fault, error, names in group:
            hint = _hint(state, resolution, error, sorted(names)) or fault.hint
            fault = replace(fault, hint=hint, kind=kind if len(everyone) > 1 else None)
            faults.append(_at_line(state, with_skill_names(fault, sorted(names)), names))
    return faults


def _is_hand_edited(state: State, name: str) -> bool:
    """Whether skills.toml has a reference for this skill that is not the locked one, and so may have a typo."""
    written = state.manifest.skills.get(name)
    if not written or written.is_followed:
        return False
    return name not in state.lock or state.lock[name].ref != redact(written.ref)


def _at_line(state: State, fault: Fault, names: Collection[str]) -> Fault:
    """Returns a fault at the line of skills.toml that names something which does not exist, if there is one."""
    edited = sorted(name for name in names if _is_hand_edited(state, name))
    if fault.code not in (Code.NOT_FOUND, Code.REVISION_NOT_FOUND, Code.PROVIDER_NOT_FOUND) or not edited:
        return fault
    return replace(fault, message=state.manifest.file.invalid(fault.message, "skills", edited[0]).message)


def _hint(state: State, resolution: Resolution, error: SkillError, names: Sequence[str]) -> str:
    """Returns the hint with the command that fixes an error, or nothing if its own hint is better."""
    goal = resolution.goal
    if Role.ADOPTED in map(goal.roles.get, names):  # They stay unmanaged, so no other command would fix them.
        return ""
    command = state.workspace.command
    required = resolution.manifest.skills
    gone = state.no_longer_followed(goal.manifest).intersection(names)
    named = [name for name in names if name in required]
    locked = [name for name in named if name in state.lock]
    again = ["sync", "--locked"] if goal.frozen else ["sync"]
    # `sync` moves no pin, and does not look for the skills that are new in a followed source or gone from it.
    new = [name for name in named if required[name].is_followed and name not in locked]
    if updating := sorted({*(locked if goal.update else ()), *new, *gone}):
        again = ["update", *state.in_few_words(updating)]
    if isinstance(error, LocalEdits) and not error.can_be_kept:
        if gone:
            return f"It has left its source. Run {command(*again, '--force')} to back up your edits and remove it."
        what = "that folder and replace it" if len(names) == 1 else "those folders and replace them"
        return f"Run {command(*again, '--force')} to back up {what}."
    if error.code == Code.CONFIRMATION_REQUIRED:
        if len(updating) > MOST_NAMED and state.lock.keys() <= set(goal.update):  # That asks the same question again.
            again = ["update"]
        return f"To agree, run {command(*again, '--yes')}."
    if error.code == Code.CONFIG_INVALID and len(named) == 1:
        return _patch_hint(state.workspace, error, named[0], required[named[0]].patch)
    if any(_is_hand_edited(state, name) for name in named):
        return ""
    not_updated = [name for name in locked if name not in goal.update]
    if not_updated and "expected" in error.detail and not state.workspace.is_global:
        return f"Run {state.workspace.git_command('log', '-p', lockfile.FILENAME)} to see who changed the hash."
    has_left_followed_source = error.code == Code.NOT_FOUND and any(required[name].is_followed for name in named)
    if not_updated and (error.code == Code.REVISION_NOT_FOUND or has_left_followed_source):
        return f"Run {command('update', *state.in_few_words(not_updated))} to take what the source has now."
    if error.code == Code.POLICY_DENIED and not resolution.skipped.isdisjoint(locked):  # Not only a newer revision.
        remove = command("remove", *state.in_few_words(locked))
        return f"Run {remove}, as agents can still read any copy that is installed."
    if error.code == Code.NOT_FOUND and named:
        return f"If it is gone for good, run {command('remove', *state.in_few_words(named))}."
    if isinstance(error, HttpStatusError) and error.code != Code.AUTH_FAILED and named:
        return f"If it is gone for good, and not just private, run {command('remove', *state.in_few_words(named))}."
    return ""


def _patch_hint(workspace: Workspace, error: SkillError, name: str, patch: str) -> str:
    """Returns the hint for a skill's patch that is missing or damaged, or nothing for an error in another file."""
    from canarchy_skills.project.files import history

    file = workspace.root / patch
    if not patch or error.detail.get("path") not in (patch, str(file)):
        return ""
    if file.name in dict(history.committed_files(workspace, file.parent)):
        return workspace.restore_hint(patch)
    return f"Run {workspace.command('patch', name, '--drop')} to use the skill without a patch."

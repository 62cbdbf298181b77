"""`patch`: saves the edits of an installed skill, drops them, or takes them through an update that clashes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from canarchy_skills.library.patching import require_patchable
from canarchy_skills.model.errors import Code, Failures, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.progress import tracked
from canarchy_skills.project.commands.names import installed_name
from canarchy_skills.project.failures import faults_for, raise_if_any
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.manifest import Requirement
from canarchy_skills.project.install.changes import Changes
from canarchy_skills.project.install.local_edits import warn_of_unsaved
from canarchy_skills.project.install.patch_draft import Draft
from canarchy_skills.project.patches import require_pinned
from canarchy_skills.project.pipeline import Pipeline, install
from canarchy_skills.project.resolution import Goal, ResolvedSkill, essential
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State


def save(session: ProjectSession, words: Sequence[str]) -> Changes:
    """Saves all that differs between each skill's pin and its folders as its patch. `*` means every edited skill."""
    state = session.state
    named = _all_named(session, words)
    names = sorted({*named, *(state.lock.keys() - state.links.keys() if "*" in words else ())})
    drafts, failures = _drafts(session, names, named)
    if not drafts:
        raise_if_any(failures.values())
        return install(session, Goal(state.manifest, roles=essential(named)))

    patches = {name: draft.patch for name, draft in drafts.items() if draft.patch}
    paths = {name: draft.patch.path if draft.patch else "" for name, draft in drafts.items()}
    # A dependency gains a line of its own, to name its patch.
    goal = _goal(state, {name: state.requirement_for(name)._replace(patch=path) for name, path in paths.items()})
    faults = [fault for name, error in failures.items() for fault in faults_for(name, error)]
    merged = [name for name, draft in drafts.items() if draft.is_merged]
    pipeline = Pipeline(session, goal._replace(new_patches=patches, merged=merged, faults=faults))
    saved = [
        file._replace(path=f"{name}/{file.path}") if len(names) > 1 else file
        for name, draft in drafts.items()
        for file in draft.files
    ]
    return pipeline.finish(replace(pipeline.install(about=drafts), saved=saved))


def _drafts(
    session: ProjectSession, names: Sequence[str], named: Sequence[str]
) -> tuple[dict[str, Draft], Failures[str]]:
    """Returns the new patch of each of these skills that has edits. Those that the user `named` must take one."""
    state = session.state
    related = {*named, *state.manifest.skills} - _others(state, named)
    goal = Goal(state.manifest, frozen=True, skipped=_others(state, names), roles=essential(related))
    pipeline = Pipeline(session, goal)
    for name in named:
        _require_patchable(pipeline.resolution.skills[name])
    installation = pipeline.plan()
    drafts = {}
    failures = Failures[str]()
    for name in tracked(names, "Reading edits", session.library.progress):
        folders = installation.folders_of(name)
        if name not in named and not any(folder.step and folder.step.edits for folder in folders):
            continue
        with failures.catching(name):
            _require_patchable(pipeline.resolution.skills[name])
            warn_of_unsaved(session, folders)
            if draft := Draft.of_edits(session, folders):
                draft.check(session, allow_hidden_text=draft.wanted.entry.allow_hidden_text)
                drafts[name] = draft
            else:
                session.warn(f"{name} has no new edits. Edit its files in an agent's folder first.")
    return drafts, failures


def drop(session: ProjectSession, words: Sequence[str]) -> Changes:
    """Goes back to each skill as its pin has it."""
    unpatched = {name: requirement._replace(patch="") for name, requirement in _patched(session, words).items()}
    return install(session, _goal(session.state, unpatched), about=unpatched)


def update(session: ProjectSession, words: Sequence[str]) -> Changes:
    """Updates patched skills, and keeps each patch's lines where they clash with the author's."""
    patched = _patched(session, words)
    goal = _goal(session.state, patched)
    return install(session, goal._replace(update=list(patched), on_patch_conflict="keep"), about=patched)


def _require_patchable(skill: ResolvedSkill) -> None:
    require_pinned(skill.entry)
    require_patchable(skill.fetched.package)


def _patched(session: ProjectSession, words: Sequence[str]) -> dict[str, Requirement]:
    """Returns the requirements of these skills, which must have patches. `*` means every one that has."""
    names = _all_named(session, words)
    if "*" in words:
        names += [_named(session, name) for name, skill in session.state.manifest.skills.items() if skill.patch]
    return {name: _patched_requirement(session.state, name) for name in names}


def _all_named(session: ProjectSession, words: Sequence[str]) -> list[str]:
    session.state.require_manifest()
    return [_named(session, typed) for typed in words if typed != "*"]


def _named(session: ProjectSession, typed: str) -> str:
    if link := session.state.links.get(slug(typed)):
        hint = f"Run {session.workspace.command('unlink', slug(typed))} first."
        raise SkillError(Code.CONFLICT, f"{slug(typed)} is linked to {link.path}.", hint)
    return installed_name(session, typed)


def _patched_requirement(state: State, name: str) -> Requirement:
    requirement = state.manifest.skills.get(name)
    if not requirement or not requirement.patch:
        hint = f"To save your edits as one, run {state.workspace.command('patch', name)}."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{name} has no patch.", hint)
    return requirement


def _others(state: State, names: Sequence[str]) -> set[str]:
    """Returns the required skills that have nothing to do with `names`, whose failures must not stand in the way."""
    above = state.with_dependents(names, up_to=state.manifest.skills)
    return state.manifest.skills.keys() - {*names, *lockfile.reachable(state.lock, above)}


def _goal(state: State, requirements: Mapping[str, Requirement]) -> Goal:
    return Goal(state.manifest.changed(requirements), unpatching=requirements, roles=essential(requirements))

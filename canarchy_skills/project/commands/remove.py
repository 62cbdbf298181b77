"""`remove`, which needs no source. The sources of the other skills are read only to install what is missing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

from canarchy_skills.model.errors import Code, PartialFailure, SkillError
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.holding import as_far_as_possible
from canarchy_skills.project.install.apply import apply
from canarchy_skills.project.install.changes import Changes, Options
from canarchy_skills.project.resolution import Goal, Resolution
from canarchy_skills.project.state import State, enabled, folders_by_skill, folders_lost, lacking_a_folder
from canarchy_skills.project.trouble import Trouble
from canarchy_skills.project.workspace import Workspace


def remove(state: State, fetcher: Fetcher, names: Collection[str], options: Options) -> Changes:
    """Removes these skills, unless one that stays depends on them."""
    return uninstall(state, fetcher, _without(state, names), options)


def remove_from_agents(
    state: State, fetcher: Fetcher, names: Collection[str], agents: Sequence[str], options: Options
) -> Changes:
    """Takes these skills from some agents, and leaves them to the others. One that no agent keeps is removed."""
    state.require_manifest()
    leaving = set(state.workspace.agent_folders(agents))
    narrowed = {}
    unwanted = set()
    for name in state.manifest.skills.keys() & names:
        before = state.manifest.agents_of(name)
        after = _other_agents(state.workspace, before, agents)
        if not after:
            unwanted.add(name)
        elif after != before:
            narrowed[name] = state.manifest.skills[name]._replace(agents=after)
    manifest = _without(state, unwanted).changed(narrowed)

    folders = folders_by_skill(manifest, state.lock)
    for name in lockfile.reachable(state.lock, manifest.skills):
        if name in names and not leaving.isdisjoint(folders[name]):
            raise _needed_error(name, state.required_by[name], "Remove them together.")
    install = partial(apply, state, fetcher, manifest, options=options)
    return as_far_as_possible(state, fetcher, Goal(manifest.skills), install, essential=names)


def _other_agents(workspace: Workspace, agents: Sequence[str], leaving: Sequence[str]) -> tuple[str, ...]:
    """Returns the `agents` that are not `leaving`. Raises if one of them reads the folder of one that is."""
    folders = workspace.agent_folders(leaving)
    staying = tuple(agent for agent in agents if workspace.agent_folders([agent])[0] not in folders)
    if sharing := [agent for agent in agents if agent not in (*staying, *leaving)]:
        readers = ["The other agents" if agent == "agents" else agent for agent in sharing]
        message = f"{', '.join(readers)} would lose it too, by reading the same folder."
        options = " ".join(f"--agent {agent}" for agent in sharing)
        raise SkillError(Code.CONFLICT, message, f"If you mean that, add {options}.")
    return staying


def _without(state: State, names: Collection[str]) -> ProjectManifest:
    """Returns the manifest without these skills. Raises if one that stays depends on them."""
    staying = lockfile.reachable(state.lock, state.manifest.skills, without=names)
    for name in sorted(names):
        dependents = sorted(other for other in staying if name in state.lock[other].dependencies)
        if dependents:
            hint = "Remove them together."
            if name in state.manifest.skills:
                hint += (
                    f" To keep {name} only for as long as it is needed, move its reference in skills.toml from "
                    f"[skills] to [dependencies], and run {state.workspace.command('sync')}."
                )
            raise _needed_error(name, dependents, hint)
    return state.manifest.changed(drop=state.manifest.skills.keys() & names)


def _needed_error(name: str, dependents: Sequence[str], hint: str) -> SkillError:
    return SkillError(Code.CONFLICT, f"{name} is needed by {', '.join(dependents)}.", hint, required_by=dependents)


def uninstall(state: State, fetcher: Fetcher, manifest: ProjectManifest, options: Options) -> Changes:
    """Uninstalls what the new manifest drops or disables. Offline, a skill that stays missing is only a warning."""
    state.require_manifest()
    missing = _missing(manifest, state.lock)
    changes_the_rest = _loses_an_inner_skill(state, manifest) or folders_lost(state, manifest, state.lock)
    if not missing and not changes_the_rest:
        nothing_resolved = Resolution.of({}, manifest.skills, state.lock)
        return apply(state, fetcher, manifest, nothing_resolved, options=options, warn_of_left_alone=True)
    try:
        return _installing_the_rest(state, fetcher, manifest, options)
    except PartialFailure as failure:
        if not fetcher.library.settings.offline:
            raise
        held_back = {name for fault in failure.faults for name in fault.detail["skills"]}
        if names := ", ".join(sorted(held_back & missing)):
            sync = state.workspace.command("sync")
            fetcher.library.warn(f"{names} could not be installed offline. Run {sync} when you have a network.")
        changes: Changes = failure.result
        return changes


def _installing_the_rest(state: State, fetcher: Fetcher, manifest: ProjectManifest, options: Options) -> Changes:
    """Takes the skills away, and syncs those that stay enabled as far as possible."""
    switched_on = {name for name, requirement in manifest.skills.items() if requirement.enabled}
    needed = switched_on.union(lockfile.reachable(state.lock, switched_on))
    requirements = {name: requirement for name, requirement in manifest.skills.items() if name in needed}
    unneeded = manifest.skills.keys() - needed
    leaving = state.lock.keys() - lockfile.reachable(state.lock, manifest.skills)
    going = leaving.union(state.enabled).difference(enabled(manifest, state.lock))

    def install(resolution: Resolution) -> Changes:
        left_alone = {*resolution.left_alone, *unneeded} - leaving
        try:
            return apply(
                state, fetcher, manifest, Resolution.of(resolution.skills, left_alone, state.lock), options=options
            )
        except Trouble as trouble:
            if going.isdisjoint(trouble.by_skill):
                raise
            raise SkillError.of(trouble.faults) from None  # What the user named is all or nothing.

    return as_far_as_possible(state, fetcher, Goal(requirements), install)


def _missing(manifest: ProjectManifest, lock: Lock) -> set[str]:
    """Returns the enabled skills that are not locked yet, or lack a folder."""
    missing = {name for name, requirement in manifest.skills.items() if requirement.enabled and name not in lock}
    return missing | set(lacking_a_folder(manifest, lock))


def _loses_an_inner_skill(state: State, manifest: ProjectManifest) -> bool:
    """Whether a skill that goes is inside one that stays, whose copy must then stop hiding it."""
    staying = set(enabled(manifest, state.lock))
    going = set(state.enabled) - staying
    places = {state.lock[name].place for name in staying}
    return any(not places.isdisjoint(state.lock[name].place.parents) for name in going)

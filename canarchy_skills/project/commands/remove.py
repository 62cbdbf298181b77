"""`remove`, `disable` and `enable`. Uninstalling needs no source: one is read only to install what is missing."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from canarchy_skills.install.markdown_paths import has_path_into
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.wording import agent_options, first_few
from canarchy_skills.project import lock_check
from canarchy_skills.project.commands.follow import offering
from canarchy_skills.project.commands.names import EVERY_AGENT, agents_meant, meaning_of, skills_meant
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.follows import Follow
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install.changes import Changes
from canarchy_skills.project.pipeline import Pipeline, install
from canarchy_skills.project.placement import Placement
from canarchy_skills.project.resolution import Goal, essential
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace


def remove(session: ProjectSession, words: Sequence[str], agents: Sequence[str]) -> Changes:
    """Removes these skills from some agents or from all, unless one that stays depends on them."""
    if not agents or any(agent in EVERY_AGENT for agent in agents):
        return _uninstall(session, _without_words(session, words))
    return _remove_from_agents(session, words, agents_meant(session.workspace, agents))


def _without_words(session: ProjectSession, words: Sequence[str]) -> ProjectManifest:
    """Returns the manifest without these skills and followed sources. A skill that is new in one is excluded."""
    names, ended, unknown = meaning_of(session, words)
    unwanted: dict[str, str] = {}
    for word in unknown:
        unwanted |= offering(session, word)
    return _without_follows(_without(session, names).excluding(unwanted), ended)


def _without_follows(manifest: ProjectManifest, ended: Collection[Follow]) -> ProjectManifest:
    labels = {follow.label for follow in ended}
    return manifest.with_follows([follow for follow in manifest.follows if follow.label not in labels])


def set_enabled(session: ProjectSession, words: Sequence[str], on: bool) -> Changes:
    """Puts these skills back in the agents' folders, or takes them out: all of them, or none."""
    state = session.state
    requirements = {}
    for name in sorted(skills_meant(session, words, with_dependencies=False)):
        if name not in state.manifest.skills:  # A dependency gains a line of its own, and so outlives its dependents.
            if (name in state.enabled) == on:
                continue
            lock_check.require(session, [name])
        requirements[name] = state.requirement_for(name)._replace(enabled=on)
    manifest = state.manifest.changed(requirements)
    if not on:
        return _uninstall(session, manifest)
    state.require_manifest()
    return install(session, Goal(manifest, roles=essential(requirements)))


def _remove_from_agents(session: ProjectSession, words: Sequence[str], agents: Sequence[str]) -> Changes:
    """Takes these skills from some agents, and leaves them to the others. One that no agent keeps is removed."""
    names = skills_meant(session, words)
    state = session.state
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
        else:
            session.warn(f"{name} is installed for {', '.join(before)}, and not for {', '.join(agents)}.")
    manifest = _without(session, unwanted).changed(narrowed)
    named = meaning_of(session, words).follows
    manifest = _without_follows(manifest, [follow for follow in named if not manifest.members(follow)])

    placement = Placement(manifest, state.lock)
    for name in sorted(placement.required & names):
        if not leaving.isdisjoint(placement.agent_folders[name]):
            raise _needed_error(state, name, state.required_by[name], agents)
    return install(session, Goal(manifest, unpatching=names, roles=essential(names)))


def _other_agents(workspace: Workspace, agents: Sequence[str], leaving: Sequence[str]) -> tuple[str, ...]:
    """Returns the `agents` that are not `leaving`. Raises if one of them reads the folder of one that is."""
    folders = workspace.agent_folders(leaving)
    staying = tuple(agent for agent in agents if workspace.agent_folders([agent])[0] not in folders)
    if sharing := [agent for agent in agents if agent not in (*staying, *leaving)]:
        readers = ["The other agents" if agent == "agents" else agent for agent in sharing]
        message = f"{', '.join(readers)} would lose it too, by reading the same folder."
        options = " ".join(f"--agent {agent}" for agent in sharing)
        raise SkillError(Code.CONFLICT, message, f"To remove it there too, add {options}.")
    return staying


def _without(session: ProjectSession, names: Collection[str]) -> ProjectManifest:
    """Returns the manifest without these skills, for good. Raises if one that stays depends on them."""
    state = session.state
    staying = set(lockfile.reachable(state.lock, state.manifest.skills, without=names))
    for name in sorted(names):
        if dependents := sorted(staying.intersection(state.required_by.get(name, ()))):
            raise _needed_error(state, name, dependents)
    refs = {name: requirement.ref for name, requirement in state.manifest.skills.items() if name in names}
    manifest = state.manifest.changed(drop=refs)
    offered = {_offered_as(session, name): ref for name, ref in refs.items() if manifest.follow_of(ref)}
    return manifest.excluding({name: ref for name, ref in offered.items() if name and name not in manifest.skills})


def _offered_as(session: ProjectSession, name: str) -> str | None:
    """Returns the name under which following would bring back an installed skill, which `--as` may have renamed."""
    state = session.state
    is_followed = state.manifest.skills[name].is_followed
    pinned = session.try_fetch(state.lock[name]) if name in state.lock and not is_followed else None
    if not pinned:
        return name
    return slug(pinned.name) if lock_check.is_followable(slug(pinned.name), pinned) else None


def _needed_error(state: State, name: str, dependents: Sequence[str], agents: Sequence[str] = ()) -> SkillError:
    options = agent_options(agents)
    hint = f"Run {state.workspace.command('remove', *state.with_dependents([name]), *options)} to remove them together."
    return SkillError(Code.CONFLICT, f"{name} is needed by {first_few(dependents, 5)}.", hint, required_by=dependents)


def _uninstall(session: ProjectSession, manifest: ProjectManifest) -> Changes:
    """Uninstalls what the new manifest drops or disables. Offline, a skill that stays missing is only a warning."""
    state = session.state
    state.require_manifest()
    after = Placement(manifest, state.lock)
    switched_on = {name for name, requirement in manifest.skills.items() if requirement.enabled}
    missing = switched_on.difference(state.lock) | after.lacking_a_folder()
    to_resolve: set[str] = set()
    needs_sources = bool(missing or after.folders_lost(state))
    if needs_sources or _changes_a_copy_that_stays(session, after):
        to_resolve = switched_on.union(lockfile.reachable(state.lock, switched_on))

    leaving = (state.lock.keys() - after.required) | (state.enabled - after.enabled)
    unlinking = dict.fromkeys(leaving & state.links.keys())
    skipped = manifest.skills.keys() - to_resolve
    removed = state.manifest.skills.keys() - manifest.skills.keys()
    goal = Goal(manifest, unpatching=removed, linking=unlinking, skipped=skipped, leaving=leaving)
    pipeline = Pipeline(session, goal)
    changes = pipeline.install()
    if not session.library.settings.offline:
        return pipeline.finish(changes) if needs_sources or not to_resolve else changes
    if names := first_few(sorted(pipeline.resolution.affected & missing)):
        sync = state.workspace.command("sync")
        session.warn(f"{names} could not be installed offline. Run {sync} when you have a network.")
    return changes


def _changes_a_copy_that_stays(session: ProjectSession, after: Placement) -> bool:
    """Whether a skill that stays has a path into one that is removed, so that its Markdown must be rewritten."""
    state = session.state
    going = {folder for name in state.enabled - after.enabled for folder in state.lock[name].folder_names}
    copies = (path for name in after.enabled for path in after.paths(name))
    return bool(going) and any(has_path_into(copy, going, session.limits) for copy in copies)

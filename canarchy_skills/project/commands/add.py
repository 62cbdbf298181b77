"""`add`: fetches the chosen skills, and makes a requirement of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from canarchy_skills.install.agents import default_agents
from canarchy_skills.install.layout import is_empty, member_names
from canarchy_skills.library.fetch import Request, fetch_all
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, Fault, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import parent, slug
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.revision import short
from canarchy_skills.model.wording import command_hint
from canarchy_skills.project.commands.candidates import Candidate
from canarchy_skills.project.commands.names import agents_meant
from canarchy_skills.project.files.manifest import Requirement, is_name
from canarchy_skills.project.install.changes import Changes, Options
from canarchy_skills.project.lock_check import is_skill_of
from canarchy_skills.project.pipeline import Pipeline
from canarchy_skills.project.resolution import Goal
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State, enabled
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import AgentFolders, Reference, format_reference


class Flags(NamedTuple):
    """The options of `add` that apply to each skill."""

    no_deps: bool
    allow_hidden_text: bool
    force: bool
    agents: Sequence[str]
    """Those that were asked for, which a skill with agents of its own gains."""


class Addition(NamedTuple):
    """One skill to add, with its line for skills.toml."""

    requirement: Requirement
    fetched: Fetched
    moves_pin: bool
    """False for a skill that is locked already, and was given no new revision."""


class Batch(NamedTuple):
    """The skills of one `add`, by installed name, and a fault for each whose name the project has for another."""

    additions: Mapping[str, Addition]
    taken: Sequence[Fault]


def choose_agents(state: State, typed: Sequence[str]) -> list[str]:
    """Returns the project's agents, then those asked for. A new project with neither gets the default."""
    workspace = state.workspace
    asked = agents_meant(workspace, typed)
    if state.manifest.agents is not None:
        current = state.manifest.agents
    elif state.lock or not asked:
        current = default_agents(workspace.root, workspace.is_global)
    else:
        current = ()
    return list(dict.fromkeys([*current, *asked]))


def fetch_candidates(
    session: ProjectSession, candidates: Sequence[Candidate], flags: Flags, agents: AgentFolders
) -> Batch:
    """Fetches the candidates together. Of a skill with a build for each agent, `agents` get the one that suits them."""
    requests = []
    for candidate in candidates:
        allow_hidden_text = flags.allow_hidden_text or _may_already_hide_text(session.state, candidate)
        requests.append(Request(candidate.ref._replace(agents=agents), None, allow_hidden_text))
    additions: dict[str, Addition] = {}
    taken: dict[str, Fault] = {}
    for candidate, fetched in zip(candidates, fetch_all(session.library, requests), strict=True):
        name = _installed_name(candidate, fetched)
        _refuse_empty(fetched, session.limits)
        if name in additions and additions[name].fetched.pin != fetched.pin:
            hint = "Add them one at a time, the second with --as NAME."
            raise _name_taken_error(name, additions[name].requirement.ref, hint)
        session.approvals.approve(fetched.parsed_pin.sources)
        try:
            additions[name] = _addition(session.state, session.library, name, candidate.typed, fetched, flags)
        except SkillError as error:
            if error.code != Code.CONFLICT:
                raise
            taken[name] = replace(error.faults[0], detail={"skills": [name]})
    return Batch(additions, list(taken.values()))


def _refuse_empty(package: Fetched, limits: Limits) -> None:
    if is_empty(package.package, package.listing, package.read, limits):
        kind = package.package.kind.name
        message = f"The {kind} {package.name} has nothing to install: no skill, agent, command, hook or server."
        hint = f"{command_hint('show', package.pin)} lists its files. Tell its author."
        raise SkillError(Code.NOT_FOUND, message, hint, **{kind: package.name})


def _warn_of_unused_parts(
    workspace: Workspace, additions: Mapping[str, Addition], agents: Sequence[str], warn: Warn
) -> None:
    """Warns of each plugin that needs Claude Code for some of its work, if that is not among the agents."""
    if "claude" in agents:
        return
    for name, added in additions.items():
        skill = added.fetched.package
        has_only_shared_files = skill.kind.has_shared_files and not (skill.members or skill.dependencies)
        if skill.components or has_only_shared_files:
            command = workspace.command("add", name, "--agent", "claude")
            warn(f"Only Claude Code loads the agents, commands and servers of {name}. For that, run {command}.")


def _warn_of_a_project_in_the_home(state: State, warn: Warn) -> None:
    """Warns if this `add` starts one. It would share its agents' folders with the global skills."""
    if state.manifest.file.raw is None and state.workspace.is_home:
        warn("This starts a project in your home folder. For skills that every project sees, pass --global.")


def install_batch(
    session: ProjectSession, batch: Batch, typed_agents: Sequence[str], options: Options, *, take_all: bool
) -> Changes:
    """Installs all of a batch or nothing. With `take_all`, it leaves out those whose names or folders are taken."""
    from canarchy_skills.project.commands import missing  # Not before the fetch, which it would delay.

    state = session.state
    additions = batch.additions
    agents = choose_agents(state, typed_agents)
    _warn_of_unused_parts(session.workspace, additions, agents, session.warn)
    _warn_of_a_project_in_the_home(state, session.warn)
    if batch.taken and not (take_all and additions):
        raise SkillError.of(batch.taken)
    requirements = {name: addition.requirement for name, addition in additions.items()}
    manifest = state.manifest.changed(requirements, _replaced_by_plugins(state, additions), agents)
    new_pins = {name: addition.fetched for name, addition in additions.items() if addition.moves_pin}

    pipeline = Pipeline(session, Goal(manifest, added=new_pins, essential=additions, skips_occupied=take_all))
    changes = pipeline.install(options, about=additions)
    resolution = pipeline.resolution
    entries = [resolution.lock[name] for name in enabled(manifest, resolution.lock)]
    added = additions.keys() - resolution.skipped
    # After a dry run, skills.toml does not have the agents that were asked for.
    hinted_agents = typed_agents if options.dry_run else ()
    remedies = missing.warn(session.workspace, session.library, entries, resolution.skills, added, hinted_agents)
    return pipeline.finish(replace(changes, remedies=remedies), batch.taken)


def _replaced_by_plugins(state: State, additions: Mapping[str, Addition]) -> list[str]:
    """Returns the skills in skills.toml that a plugin among the additions installs as its own, in the same folders."""
    replaced = []
    for added_name, added in additions.items():
        for name in member_names(added.fetched.package, added_name):
            has_own_line = name in state.manifest.skills and name in state.lock and name not in additions
            if has_own_line and _is_part_of(state.lock[name].parsed_pin(state.workspace), added.fetched):
                replaced.append(name)
    return replaced


def _may_already_hide_text(state: State, candidate: Candidate) -> bool:
    """Whether skills.toml allows hidden text for this name from this source, which carries over to a new revision."""
    requirement = state.manifest.skills.get(candidate.name or "")
    if not requirement or not requirement.allow_hidden_text:
        return False
    old = state.workspace.parse(requirement.ref).source
    new = candidate.ref.source
    return (old and old.identity) == (new and new.identity)


def _installed_name(candidate: Candidate, fetched: Fetched) -> str:
    if candidate.name is None:
        name = fetched.name
        is_safe = is_name(slug(name))
    else:
        name = candidate.name
        is_safe = is_name(name)
    if not is_safe:
        hint = "Give it one with --as: letters, digits, - and _."
        raise SkillError(Code.UNSAFE, f"{name!r} is not a safe name for a skill.", hint)
    return slug(name)


def _addition(state: State, library: Session, name: str, typed: Reference, fetched: Fetched, flags: Flags) -> Addition:
    """Returns the skill's requirement, merged with what the project has under that name."""
    workspace = state.workspace
    ref = _portable_ref(workspace, fetched, typed.text)
    locked = state.lock.get(name)
    previous = state.manifest.skills.get(name)
    existing = previous or locked
    if existing:
        old = workspace.parse(locked.pin if locked else existing.ref)
        if not _is_same_skill(library, old, fetched):
            may_replace = flags.force or (locked and _is_part_of(locked.parsed_pin(workspace), fetched))
            if not may_replace:
                hint = "Add the new one with --as NAME, or replace the old one with --force."
                raise _name_taken_error(name, existing.ref, hint)
            previous = None  # What was chosen for another skill does not apply to this one.
    if previous is None:
        previous = Requirement(ref)
    elif redact(previous.ref) == ref:
        ref = previous.ref  # With its login.
    requirement = Requirement(
        ref=ref,
        enabled=previous.enabled,
        patch=previous.patch,
        agents=_own_agents(previous.agents, flags.agents, state.manifest.project_agents),
        no_deps=previous.no_deps or flags.no_deps,
        allow_hidden_text=previous.allow_hidden_text or flags.allow_hidden_text,
    )
    moves_pin = locked is None or locked.ref != redact(ref) or bool(typed.rev)
    if locked and not moves_pin and locked.sha256 not in ("", fetched.sha256):
        update = workspace.command("update", name)
        library.warn(f"{name} stays at {short(locked.revision)}. {update} moves it to the latest.")
    if not requirement.enabled:
        library.warn(f"{name} is disabled. {workspace.command('enable', name)} installs it.")
    return Addition(requirement, fetched, moves_pin)


def _own_agents(own: tuple[str, ...] | None, asked: Sequence[str], usual: Sequence[str]) -> tuple[str, ...] | None:
    """Returns a skill's `own` agents with those `asked` for. One that is back at the `usual` ones needs no list."""
    if own is None or set(own).issuperset(asked):
        return own
    agents = tuple(dict.fromkeys([*own, *asked]))
    return None if set(agents) == set(usual) else agents


def _portable_ref(workspace: Workspace, fetched: Fetched, typed: str) -> str:
    """Returns a reference to the skill that a teammate needs no provider for."""
    start = fetched.parsed_pin.start
    path = start.following(fetched.requested).skill
    if path == "." and start.source.is_path:
        path = None
    return format_reference(workspace.portable(start.source.address, typed), path, fetched.requested)


def _is_same_skill(library: Session, old: Reference, fetched: Fetched) -> bool:
    """Whether `old`, a pin or a requirement that is not locked yet, means this skill at whatever revision."""
    if not old.source:
        return False
    pin = fetched.parsed_pin
    if Pin(old.source, old.skill or ".", "").place == pin.place:
        return True
    may_be_a_name = bool(pin.via) or not old.rev
    return may_be_a_name and old.source.identity == pin.start.source.identity and is_skill_of(library, fetched, old)


def _is_part_of(pin: Pin, plugin: Fetched) -> bool:
    """Whether a locked skill is one of a plugin's own, so that nothing is lost if the plugin takes its name."""
    if not plugin.package.kind.yields_to_skills or not plugin.parsed_pin.has_own_files:
        return False
    folders = [parent(plugin.package.in_source(entry)) for entry in plugin.package.members.values()]
    return pin.place in [plugin.parsed_pin._replace(subpath=folder).place for folder in folders]


def _name_taken_error(name: str, taken_by: str, hint: str) -> SkillError:
    return SkillError(Code.CONFLICT, f"The name {name} is taken by {taken_by}.", hint)

"""`add`: fetches the chosen skills, and makes a requirement of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

from canarchy_skills.install.layout import is_empty, member_names
from canarchy_skills.library.fetch import Request, fetch_all, fetch_each
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, Failures, SkillError, unwrap
from canarchy_skills.model.paths import legacy_slug, parent, slug
from canarchy_skills.model.revision import short
from canarchy_skills.model.warnings import NAMES, KindedWarning, MessageKind
from canarchy_skills.model.wording import command_hint
from canarchy_skills.project.commands import follow
from canarchy_skills.project.commands.candidates import Candidate, Selection, SkillPicker
from canarchy_skills.project.commands.names import agents_meant, with_project_agents
from canarchy_skills.project.files.follows import Follow, covering
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.files.manifest import Requirement, is_name
from canarchy_skills.project.install.changes import Changes
from canarchy_skills.project.lock_check import is_followable, is_skill_of
from canarchy_skills.project.resolution import Goal, Role
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference, format_reference

if TYPE_CHECKING:
    from canarchy_skills.project.pipeline import Pipeline

_NEEDED_AFTER_THE_DOWNLOAD = (
    "canarchy_skills.project.pipeline",
    "canarchy_skills.project.commands.missing",
    "canarchy_skills.project.files.manifest_edits",
    "canarchy_skills.security.findings",
    "canarchy_skills.install.autorun",
    "canarchy_skills.project.status",
)


def add(additions: Additions) -> Changes:
    """Installs all of a selection or nothing. With `--all`, it leaves out those whose names or folders are taken.

    With `--follow`, it leaves out any that fail, as an update would.
    """
    pipeline, changes = additions.install(additions.goal())
    return pipeline.finish(replace(changes, may_follow=additions.may_follow))


class Additions:
    """The skills of one `add`, by installed name. Creating it fetches those that the selection names."""

    def __init__(self, session: ProjectSession, selection: Selection) -> None:
        session.library.import_while_waiting(*_NEEDED_AFTER_THE_DOWNLOAD)
        state = session.state
        if state.lock:
            state.require_manifest()
        session.add_options = selection.options
        self.session = session
        self.selection = selection
        self.asked_agents = agents_meant(session.workspace, selection.agents)
        self.agents = with_project_agents(state, self.asked_agents)
        self.fetched: dict[str, Fetched] = {}
        self.requirements: dict[str, Requirement] = {}
        self.new_pins: dict[str, Fetched] = {}
        """All but those that are locked already, and were given no new revision."""
        self._left_out = Failures[str | Reference]()
        """Why skills are left out: the project has their names for others, or they are followed and have failed."""

        picker = SkillPicker(session, self.agents)
        if selection.follow:
            start = follow.start(session, picker, selection)
        else:
            start = follow.Start(None, Goal(state.manifest), picker.candidates(selection))
        self._line, self._goal, candidates = start
        self.may_follow = selection.take_all and len(selection.refs) == 1 and all(map(self._could_follow, candidates))
        """Whether `--follow` would work in place of `--all`, and do more."""
        requests = []
        for candidate in candidates:
            allowed = selection.allow_hidden_text or _may_already_hide_text(state, candidate)
            requests.append(Request(candidate.ref._replace(agents=picker.builds), None, allowed))
        fetch = fetch_each if self._line else fetch_all
        for candidate, result in zip(candidates, fetch(session.library, requests), strict=True):
            with self._left_out.catching(candidate.ref) if self._line else nullcontext():
                self.include(candidate, unwrap(result))

    def include(self, candidate: Candidate, fetched: Fetched) -> None:
        """Makes a requirement of a skill, merged with what the project has under its name."""
        session = self.session
        state = session.state
        name = _installed_name(session, candidate, fetched)
        _refuse_empty(session, fetched)
        if name in self.fetched and self.fetched[name].pin != fetched.pin:
            raise _name_taken_error(session, name, self.requirements[name].ref, fetched)
        session.approvals.approve(fetched.parsed_pin.sources)
        previous = self._goal.manifest.skills.get(name)
        locked = state.lock.get(name)
        if (existing := previous or locked) and not _is_same_skill(session, name, fetched):
            if not session.options.force and not _is_part_of(state, name, fetched):
                error = _name_taken_error(session, name, existing.ref, fetched)
                self._left_out[name] = error.amended(detail={"skills": [name]})
                return
            previous = None  # What was chosen for another skill does not apply to this one.

        new = Requirement(_portable_ref(session.workspace, fetched, candidate.typed.text))
        kept = previous if previous and _keeps_revision(session.workspace, previous, candidate, fetched) else None
        if kept:
            new = kept
        elif line := self._line_asking_for(name, candidate, fetched, previous):
            new = Requirement.under(line, line.ref_for(fetched.parsed_pin.following(None)))
        self.fetched[name] = fetched
        self.requirements[name] = self._merged(previous or new, new.ref)._replace(is_followed=new.is_followed)
        if previous and not previous.enabled:
            word_for_all = locked.source_to_type(session.workspace) if locked and self.selection.is_all else NAMES
            _warn_of_disabled(session, name, word_for_all)
        if self._takes_new_pin(name, candidate, new, is_kept=bool(kept)):
            self.new_pins[name] = fetched

    def _takes_new_pin(self, name: str, candidate: Candidate, requirement: Requirement, *, is_kept: bool) -> bool:
        """Whether an included skill moves to what was fetched. It warns of one that stays at something else."""
        session = self.session
        fetched = self.fetched[name]
        locked = session.state.lock.get(name)
        latest = str(fetched.requested or "HEAD")
        if is_kept and str(session.workspace.parse(requirement.ref).rev) != latest:
            _warn_of_kept_revision(session, name, requirement, latest)
            return False
        if not locked or locked.ref != redact(requirement.ref) or (candidate.typed.rev and not self.selection.is_all):
            return True
        if locked.sha256 not in ("", fetched.sha256):
            _warn_of_kept_pin(session, locked)
        return False

    def goal(self) -> Goal:
        """Returns the goal of installing the included skills. Raises if any was left out, unless `--all` has others."""
        session = self.session
        _warn_of_unused_parts(session, self.fetched, self.agents)
        if session.workspace.is_home and self._goal.manifest.file.raw is None:  # It would share the global folders.
            session.warn("This starts a project in your home folder. For skills that all projects see, pass --global.")
        faults = [fault for error in self._left_out.values() for fault in error.faults]
        if faults and not (self.selection.is_all and self.fetched):
            raise SkillError.of(faults)
        replaced = _replaced_by_plugins(session.state, self.fetched)
        manifest = follow.with_exclusions(self._goal.manifest, self.requirements).changed(self.requirements, replaced)
        role = Role.ESSENTIAL
        if self._line:
            role = Role.FOLLOWED
        elif self.selection.is_all and not replaced:  # Those would be lost if their plugin were left out.
            role = Role.ONE_OF_MANY
        return self._goal._replace(
            manifest=manifest._replace(agents=tuple(self.agents)),
            added=self.new_pins,
            roles=dict.fromkeys(self.fetched, role),
            leaving=replaced,
            faults=[*faults, *self._goal.faults],
        )

    def install(self, goal: Goal) -> tuple[Pipeline, Changes]:
        """Installs a goal, and warns of what its skills use from outside their folders."""
        from canarchy_skills.project.commands import missing
        from canarchy_skills.project.pipeline import Pipeline

        pipeline = Pipeline(self.session, goal)
        changes = pipeline.install(about=self.fetched)
        agents = self.selection.agents if self.session.options.dry_run else ()  # skills.toml does not have those yet.
        remedies = missing.warn(self.session, pipeline.resolution, self.fetched, agents)
        return pipeline, replace(changes, remedies=remedies)

    def _could_follow(self, candidate: Candidate) -> bool:
        typed = candidate.typed.source
        return not covering(self._goal.manifest.follows, candidate.ref) and not (typed and typed.kind == "catalog")

    def _line_asking_for(
        self, name: str, candidate: Candidate, fetched: Fetched, previous: Requirement | None
    ) -> Follow | None:
        """Returns the `[follow]` line that will cover a skill, or None if it needs its own line under `[skills]`."""
        line = self._goal.manifest.follow_of(fetched.parsed_pin.following(None).text)
        if not line or not is_followable(name, fetched):
            return None
        belongs = candidate.line or name in line.exclude or (previous and previous.is_followed)
        return line if line == self._line or (belongs and line.ref.rev == fetched.requested) else None

    def _merged(self, previous: Requirement, ref: str) -> Requirement:
        """Returns `previous` at `ref`, with the options that were asked for."""
        agents = previous.agents
        if agents is not None and (gained := [agent for agent in self.asked_agents if agent not in agents]):
            agents = tuple(dict.fromkeys([*agents, *gained]))
            if set(agents) == set(self.session.state.manifest.project_agents):
                agents = None  # A skill that is back at the project's agents needs no list.
        return previous._replace(
            ref=previous.ref if redact(previous.ref) == ref else ref,  # The same reference keeps its credentials.
            agents=agents,
            no_deps=previous.no_deps or self.selection.no_deps,
            allow_hidden_text=previous.allow_hidden_text or self.selection.allow_hidden_text,
        )


def _may_already_hide_text(state: State, candidate: Candidate) -> bool:
    """Whether skills.toml allows hidden text for this name from this source, which carries over to a new revision."""
    if (line := covering(state.manifest.follows, candidate.ref)) and line.allow_hidden_text:
        return True
    requirement = state.manifest.skills.get(candidate.name or "")
    if not requirement or not requirement.allow_hidden_text:
        return False
    old = state.workspace.parse(requirement.ref).source
    new = candidate.ref.source
    return (old and old.identity) == (new and new.identity)


def _keeps_revision(workspace: Workspace, previous: Requirement, candidate: Candidate, fetched: Fetched) -> bool:
    """Whether a skill has another revision in skills.toml than it was fetched at, though none was asked for."""
    is_asked = candidate.typed.rev or candidate.typed.tail or (fetched.requested and not candidate.line)
    is_git = fetched.parsed_pin.start.source.kind == "git"  # No other has a name for its latest revision.
    return is_git and not is_asked and workspace.parse(previous.ref).rev != fetched.requested


def _installed_name(session: ProjectSession, candidate: Candidate, fetched: Fetched) -> str:
    name = slug(fetched.name) if candidate.name is None else candidate.name
    if not is_name(name):
        hint = "Pass --as with a name of letters, digits, - and _."
        raise SkillError(Code.UNSAFE, f"{name!r} is not a safe name for a skill.", hint)
    legacy = legacy_slug(name)  # The project keeps the name that an earlier release gave the skill.
    return legacy if legacy in session.state.lock and _is_same_skill(session, legacy, fetched) else slug(name)


def _portable_ref(workspace: Workspace, fetched: Fetched, typed: str) -> str:
    """Returns a reference to the skill that a teammate needs no provider for."""
    start = fetched.parsed_pin.start
    path = start.following(fetched.requested).skill
    if path == "." and start.source.is_path:
        path = None
    return format_reference(workspace.portable(start.source.address, typed), path, fetched.requested)


def _refuse_empty(session: ProjectSession, fetched: Fetched) -> None:
    from canarchy_skills.library.outside import skills_elsewhere

    has_nothing = is_empty(fetched.package, fetched.listing, fetched.read, session.limits)
    if has_nothing and not skills_elsewhere(session.library, fetched):
        kind = fetched.package.kind.name
        message = f"The {kind} {fetched.name} has nothing to install: no skill, agent, command, hook or server."
        hint = f"Run {command_hint('show', fetched.pin)} to see its files."
        raise SkillError(Code.NOT_FOUND, message, hint, **{kind: fetched.name})


def _name_taken_error(session: ProjectSession, name: str, taken_by: str, fetched: Fetched) -> SkillError:
    free = next(other for number in count(2) if (other := f"{name}-{number}") not in session.state.lock)
    ref = fetched.parsed_pin.following(fetched.requested).text
    hint = f"Run {session.add_command(ref, '--as', free)} to add it under another name."
    return SkillError(Code.CONFLICT, f"The name {name} is taken by {taken_by}.", hint)


def _is_same_skill(session: ProjectSession, name: str, fetched: Fetched) -> bool:
    """Whether the project's `name`, which may not be locked yet, means this skill at whatever revision."""
    if locked := session.state.lock.get(name):
        old = locked.parsed_pin(session.workspace)._replace(route=()).reference
    else:
        old = session.workspace.parse(session.state.manifest.skills[name].ref)
    if not old.source:
        return False
    pin = fetched.parsed_pin
    if Pin(old.source, old.skill or ".", "").place == pin.place:
        return True
    may_be_a_name = bool(pin.route) or not old.rev
    is_same_source = old.source.identity == pin.start.source.identity
    return may_be_a_name and is_same_source and is_skill_of(session.library, fetched, old)


def _is_part_of(state: State, name: str, plugin: Fetched) -> bool:
    """Whether `name` is locked and is one of a plugin's own skills, so that the plugin can replace it with no loss."""
    if name not in state.lock or plugin.package.kind.claims_folder or not plugin.parsed_pin.has_own_files:
        return False
    folders = [parent(plugin.package.in_source(entry)) for entry in plugin.package.members.values()]
    places = [plugin.parsed_pin._replace(subpath=folder).place for folder in folders]
    return state.lock[name].parsed_pin(state.workspace).place in places


def _replaced_by_plugins(state: State, added: Mapping[str, Fetched]) -> list[str]:
    """Returns the skills in skills.toml that an added plugin installs as its own, in the same folders."""
    return [
        name
        for plugin_name, plugin in added.items()
        for name in member_names(plugin.package, plugin_name)
        if name in state.manifest.skills and name not in added and _is_part_of(state, name, plugin)
    ]


def _warn_of_disabled(session: ProjectSession, name: str, word_for_all: str) -> None:
    command = session.workspace.command
    kind = MessageKind("skills are disabled", f"Run {command('enable', word_for_all)}.")
    session.warn(KindedWarning(f"{name} is disabled. Run {command('enable', name)} to install it.", kind, name))


def _warn_of_kept_revision(session: ProjectSession, name: str, kept: Requirement, latest: str) -> None:
    move = session.workspace.command("add", f"{name}@{latest}")
    text = f"{name} stays as {redact(kept.ref)}. To move it, run {move}."
    session.warn(KindedWarning(text, MessageKind("skills keep the revisions in skills.toml"), name))


def _warn_of_kept_pin(session: ProjectSession, entry: LockEntry) -> None:
    command = session.workspace.command
    name = entry.name
    text = f"{name} stays at {short(entry.revision)}. To move it to the latest, run {command('update', name)}."
    session.warn(KindedWarning(text, MessageKind("skills stay at their pins", f"Run {command('outdated')}."), name))


def _warn_of_unused_parts(session: ProjectSession, added: Mapping[str, Fetched], agents: Sequence[str]) -> None:
    """Warns of each package with parts that only its kind's own agent loads, if that is not among the agents."""
    for name, fetched in added.items():
        package = fetched.package
        kind = package.kind
        has_only_such_parts = not package.members and not package.dependencies
        if kind.agent and kind.agent not in agents and (package.components or has_only_such_parts):
            add = session.workspace.command("add", name, "--agent", kind.agent)
            action = f"pass --agent {kind.agent}" if session.options.dry_run else f"run {add}"
            message = f"Only {kind.agent_title} loads the agents, commands and servers of {name}."
            session.warn(f"{message} For that, {action}.")

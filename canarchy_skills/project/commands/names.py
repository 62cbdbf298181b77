"""Works out which agents, and which of a project's skills, the words of a command mean."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from canarchy_skills.disk.files import absolute
from canarchy_skills.install.agents import agent_problem, every_agent, is_folder, usual_name
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.paths import base, slug
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.follows import Follow, contains
from canarchy_skills.project.files.lockfile import LockEntry, reachable
from canarchy_skills.project.inventory import describe
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.reference import Reference, parse

EVERY_AGENT = ("*", "all")


def agents_meant(workspace: Workspace, words: Iterable[str]) -> list[str]:
    """Returns the agents that the words after `--agent` mean, as skills.toml names them."""
    agents = []
    for typed in words:
        if typed in EVERY_AGENT:
            agents += every_agent(workspace.root, workspace.is_global)
        elif is_folder(typed):
            agents.append(_folder_meant(workspace, typed))
        else:
            agents.append(usual_name(typed))
    for agent in agents:
        if problem := agent_problem(agent, workspace.is_global):
            raise SkillError(Code.INVALID_ARGUMENTS, f"{problem.message}.", problem.hint)
    return agents


def with_project_agents(state: State, asked: Sequence[str]) -> list[str]:
    """Returns the project's agents, then those asked for. A new project gets the default only if none are."""
    is_new = state.manifest.agents is None and not state.lock
    current = () if is_new and asked else state.manifest.project_agents
    return list(dict.fromkeys([*current, *asked]))


def _folder_meant(workspace: Workspace, typed: str) -> str:
    """Returns a folder from the project's root or, for global skills, from the home, so that it suits any machine."""
    from_here = absolute(typed)
    if workspace.is_global:
        folder = Path(os.path.normpath(from_here))
        if Path.home() in folder.parents:
            return f"~/{folder.relative_to(Path.home()).as_posix()}"
        return folder.as_posix()
    start = workspace.current_folder()
    folder = Path(os.path.normpath(from_here if typed.startswith("~") else start / typed))
    if workspace.root in folder.parents:
        typed = f"./{folder.relative_to(workspace.root).as_posix()}"
    return usual_name(typed)


class Meaning(NamedTuple):
    """What the words of `update` or `remove` mean."""

    skills: set[str]
    """Installed names, with those of the skills in `follows`."""
    follows: list[Follow]
    unknown: list[str]
    """The words that mean neither. They may name skills that are new in a followed source."""


def meaning_of(session: ProjectSession, words: Iterable[str]) -> Meaning:
    meaning = Meaning(set(), [], [])
    for typed in words:
        skills = _skills_named(session, typed)
        follows = _follows_named(session, typed)
        meaning.skills.update(skills, *map(session.state.manifest.members, follows))
        meaning.follows.extend(follows)
        if not skills and not follows and typed != "*":
            meaning.unknown.append(typed)
    return meaning


def skills_meant(session: ProjectSession, words: Iterable[str], *, with_dependencies: bool = True) -> set[str]:
    """Returns the installed names that these words mean. Raises for a word that means none.

    Unless `with_dependencies`, a word for several skills leaves out those that are there only for the others.
    """
    state = session.state
    names = set()
    for typed in words:
        found = _skills_named(session, typed)
        if not found and typed != "*":
            raise not_installed_error(session, typed)
        if not with_dependencies:
            required = found & state.manifest.skills.keys()
            found = required | found.difference(reachable(state.lock, required))
        names |= found
    return names


def _skills_named(session: ProjectSession, typed: str) -> set[str]:
    """Returns the installed names that a word means. It is a name, a reference, a whole source, or `*`."""
    everything = {*session.state.lock, *session.state.manifest.skills}
    if typed == "*":
        return everything
    return everything & {slug(typed)} or _locked_from(session, typed)


def _follows_named(session: ProjectSession, typed: str) -> list[Follow]:
    """Returns the followed sources that a word means whole: by their line, by a source or folder around it, or `*`."""
    follows = session.state.manifest.follows
    if typed == "*":
        return list(follows)
    meant = []
    for follow in follows:
        ref = _with_source(session, typed.removesuffix(f"@{follow.ref.rev}") if follow.ref.rev else typed)
        if typed == follow.label or (ref and contains(ref, follow.ref)):
            meant.append(follow)
    return meant


def these_or_all(session: ProjectSession, words: Sequence[str]) -> set[str]:
    """Returns the installed names that these words mean or, with no words, every locked one."""
    return skills_meant(session, words) if words else set(session.state.lock)


def installed_name(session: ProjectSession, typed: str) -> str:
    """Returns the one installed name that the user means, or raises with the nearest."""
    name = slug(typed)
    if name not in session.state.lock and name not in session.state.manifest.skills:
        raise not_installed_error(session, typed)
    return name


def _locked_from(session: ProjectSession, typed: str) -> set[str]:
    """Returns the locked skill that a reference names or, failing that, all in its folder. No source is read."""
    ref = _with_source(session, typed)
    if ref is None:
        return set()
    entries = [entry for entry in session.state.lock.values() if _is_from(session.workspace, ref, entry)]
    paths = {entry.name: PurePosixPath(entry.parsed_pin(session.workspace).path) for entry in entries}
    if not ref.skill:
        return set(paths)
    folder = PurePosixPath(ref.skill)
    at_path = {name for name, path in paths.items() if path == folder}
    by_name = paths.keys() & {slug(ref.skill)}
    below = {name for name, path in paths.items() if folder in path.parents}
    return at_path or by_name or below


def _with_source(session: ProjectSession, typed: str) -> Reference | None:
    """Returns a word as a reference that has its source. None if it cannot stand for installed skills."""
    if typed.rstrip().endswith(("#", ":", "@")):  # A script's variable was empty, which must not mean every skill.
        return None
    try:
        ref = parse(typed)
    except SkillError:
        return None
    if ref.rev:  # `update pdf@v2` must not look as if it took v2.
        return None
    if ref.source:
        return ref
    # A bare word is always a skill's name. Were it a provider's too, a second `remove` would take all of its skills.
    provider = session.library.settings.providers.get(ref.provider or "")
    return parse(provider.source)._replace(skill=ref.skill) if provider else None


def _is_from(workspace: Workspace, ref: Reference, entry: LockEntry) -> bool:
    """Whether a locked skill is from the source of `ref`."""
    sources = [entry.parsed_pin(workspace).source, workspace.parse(entry.ref).source]
    return any(source and ref.source and source.identity == ref.source.identity for source in sources)


def not_installed_error(session: ProjectSession, typed: str) -> SkillError:
    """Returns the error for a word that means no installed skill, with the nearest name."""
    state = session.state
    if slug(typed) in state.links:
        hint = f"Run {state.workspace.command('unlink', slug(typed))} to remove the link."
        return SkillError(Code.NOT_INSTALLED, f"{typed} is only linked, and is not in skills.toml.", hint)
    for bundle, entry in state.lock.items():
        if slug(typed) in describe(session, entry).entry.members:
            message = f"{typed} is not installed by itself: it is part of the bundle {bundle}."
            return SkillError(Code.NOT_INSTALLED, message, f"Name {bundle}, for all of its skills.", bundle=bundle)
    workspace = state.workspace
    where = "your global skills" if workspace.is_global else f"the project at {workspace.root}"
    return SkillError(Code.NOT_INSTALLED, f"{typed} is not installed in {where}.", _not_installed_hint(session, typed))


def _not_installed_hint(session: ProjectSession, typed: str) -> str:
    state = session.state
    if provider := session.library.settings.providers.get(typed):
        return f"For all of that provider's skills, name {redact(provider.source)}."
    reference, _, _ = typed.partition("@")
    word = re.split(r"[/\\:#]", reference.rstrip("/\\"))[-1]  # Of `team:pdf`, or of an installed folder.
    for name, entry in state.lock.items():  # `add` takes a skill by its folder's name too.
        if slug(word) and slug(word) == slug(base(entry.subpath)):
            return f"Did you mean {name}?"
    if not state.workspace.is_global and _is_global_skill(session, slug(word)):
        return "Pass --global, as it is one of your global skills."
    nearest = did_you_mean(word, {*state.lock, *state.manifest.skills})
    return nearest or f"Run {state.workspace.command('list')} to see the installed skills."


def _is_global_skill(session: ProjectSession, name: str) -> bool:
    with suppress(SkillError, OSError):
        workspace = Workspace.find(session.library.settings, None, is_global=True)
        return name in lockfile.parse(workspace, workspace.file(lockfile.FILENAME).read_bytes())
    return False

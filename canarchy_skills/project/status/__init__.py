"""`status`: what each agent loads here, from the project and the home, and what is wrong with that. It is offline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from canarchy_skills.install.agents import AGENTS, SHARED, agents_in_use
from canarchy_skills.install.loaders import listing_of
from canarchy_skills.install.loaders.base import AgentListing, Disk, Scope
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.protocols import Warn
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.status.managed import Managed
from canarchy_skills.project.status.problems import StatusProblem, problems_of
from canarchy_skills.project.workspace import Workspace


@dataclass(frozen=True)
class LoadedSkill:
    """A skill that an agent loads."""

    name: str
    scope: Scope
    path: Path
    is_managed: bool
    listing_chars: int


@dataclass(frozen=True)
class AgentStatus:
    """One agent's listing of skills, against its budget."""

    name: str
    listing_chars: int
    """The size of the whole listing, before the agent cuts it."""
    builtin_chars: int
    """The part of that which the agent's own skills take."""
    budget_chars: int | None
    """None if we know of no budget."""
    context_window: int | None
    """The tokens that the budget assumes. None if a setting gives the budget outright."""
    skills: Sequence[LoadedSkill]
    """The largest first."""


@dataclass(frozen=True)
class LinkedSkill:
    """A skill that agents read from its author's folder."""

    name: str
    scope: Scope
    path: Path


@dataclass(frozen=True)
class Status:
    """What the agents load, and the problems with it."""

    agents: Sequence[AgentStatus]
    problems: Sequence[StatusProblem]
    links: Sequence[LinkedSkill]


def status(sessions: Sequence[ProjectSession], warn: Warn) -> Status:
    """Returns the status of a project and of the global skills, given in that order, or of the latter alone."""
    listings = listings_for([session.state.manifest for session in sessions], sessions[0].limits)
    managed = Managed(sessions, warn)
    links = [
        LinkedSkill(name, "global" if session.workspace.is_global else "project", link.path)
        for session in sessions
        for name, link in session.state.links.items()
    ]
    return Status([_agent_status(listing, managed) for listing in listings], problems_of(listings, managed), links)


def listings_for(manifests: Sequence[ProjectManifest], limits: Limits) -> list[AgentListing]:
    """Returns the listing of each agent that a manifest names, or that has a folder of its own.

    A folder that a manifest names has one only if none of those agents reads it.
    """
    workspace = manifests[0].workspace
    root = None if workspace.is_global else workspace.root
    named = [agent for manifest in manifests for agent in manifest.all_agents]
    named += [agent for it in manifests for fields in it.overrides.values() for agent in fields.get("agents") or ()]
    agents = sorted({*named, *agents_in_use(root)} - {"agents"})
    if not agents or (_has_shared_folder(root) and not any(map(_reads_shared_folder, agents))):
        agents.insert(0, "agents")
    disk = Disk(_project_roots(workspace), limits)
    read = {place for agent in agents if agent in AGENTS for place in disk.folders(agent)}
    return [listing_of(agent, disk) for agent in agents if agent in AGENTS or not read.issuperset(disk.folders(agent))]


def _reads_shared_folder(agent: str) -> bool:
    return agent in AGENTS and AGENTS[agent].global_folder() == AGENTS["agents"].global_folder()


def _has_shared_folder(root: Path | None) -> bool:
    return AGENTS["agents"].global_folder().is_dir() or (root is not None and (root / SHARED).is_dir())


def _project_roots(workspace: Workspace) -> list[Path]:
    """Returns where agents look for project skills: from the current folder up to the top of Git's work tree."""
    if workspace.is_global:
        return []
    root = workspace.root
    start = workspace.current_folder()
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return [folder for folder in (start, *start.parents) if folder.is_relative_to(top)]


def _agent_status(listing: AgentListing, managed: Managed) -> AgentStatus:
    entries = sorted(listing.entries, key=lambda entry: (-entry.chars, entry.name))
    return AgentStatus(
        name=listing.agent,
        listing_chars=listing.chars,
        builtin_chars=listing.builtin_chars,
        budget_chars=listing.budget_chars,
        context_window=listing.context_window,
        skills=[
            LoadedSkill(entry.name, entry.scope, entry.path, managed.owner(entry.path) is not None, entry.chars)
            for entry in entries
        ],
    )

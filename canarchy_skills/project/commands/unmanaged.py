"""Finds the skills that agents will see, and that the lock does not install: hand-made, or another installer's."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from canarchy_skills.disk.files import is_link, walk
from canarchy_skills.formats import agent_skill
from canarchy_skills.gitconfig.work_tree import read_regular_file
from canarchy_skills.install.generated import is_package
from canarchy_skills.model.limits import MIB, Limits
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import base
from canarchy_skills.model.text import without_hidden
from canarchy_skills.model.wording import one_line
from canarchy_skills.project.commands.listing import describe
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import folders_by_skill
from canarchy_skills.project.workspace import Workspace

_MARKS_OF_A_SKILL = (ENTRY.lower(), "plugin.json")


@dataclass(frozen=True)
class Unmanaged:
    """A folder in an agent's folder that holds a skill, and is not in the lock."""

    name: str
    description: str
    path: Path


def unmanaged_skills(session: ProjectSession) -> list[Unmanaged]:
    """Returns the unmanaged skills by name. One that is linked into several agents' folders is listed once."""
    seen = set(_managed_folders(session))
    paths = [path for folder in session.state.known_agent_folders for path in folder.glob("*")]
    skills = []
    for path in sorted(paths, key=lambda path: (path.name, is_link(path), path)):
        real = Path(os.path.realpath(path))
        if real not in seen and _holds_a_skill(path):
            seen.add(real)
            skills.append(Unmanaged(path.name, _description(path, session.limits), path))
    return skills


def _managed_folders(session: ProjectSession) -> Iterator[Path]:
    """Yields the folders that the lock installs, and those that it reads local skills from."""
    state = session.state
    workspace = state.workspace
    agent_folders = folders_by_skill(state.manifest, state.lock)
    for name in state.enabled:
        entry = describe(session, state.lock[name]).entry
        for folder in agent_folders[name]:
            yield from (folder / folder_name for folder_name in _names_in(workspace, folder, entry))
        source = entry.parsed_pin(workspace).source
        if source.path:
            yield Path(os.path.realpath(Path(source.path, entry.subpath)))


def _names_in(workspace: Workspace, agent_folder: Path, entry: LockEntry) -> Sequence[str]:
    """Returns the folders that an entry has in one agent's folder."""
    return entry.kind.folder_names_for_agent(
        entry.name,
        entry.members,
        lambda path: os.path.isdir(agent_folder / path),
        loads_plugins=agent_folder == workspace.plugin_folder,
    )


def _holds_a_skill(folder: Path) -> bool:
    if os.path.isfile(folder / ENTRY):
        return True
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK | os.X_OK):
        return False
    if is_link(folder):  # It may lead anywhere, so it is not searched.
        return any(name.lower() in (*_MARKS_OF_A_SKILL, ".claude-plugin") for name in os.listdir(folder))
    try:
        return any(base(path).lower() in _MARKS_OF_A_SKILL for path, _ in walk(folder, whole=is_package))
    except PermissionError:
        return True  # It may, and an audit will say what it could not read.


def _description(folder: Path, limits: Limits) -> str:
    description = agent_skill.read(read_regular_file(folder / ENTRY, MIB), limits).values.get("description")
    return one_line(without_hidden(description)) if isinstance(description, str) else ""

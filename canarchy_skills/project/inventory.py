"""What is installed: what each locked skill is, which of the agents' folders are its, and which are unmanaged.

`list`, `verify`, `status`, `audit` and adoption all ask here. Nothing is downloaded, and no installed file is compared.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import is_link, walk
from canarchy_skills.install.agents import AGENTS, folders_read
from canarchy_skills.install.generated import is_package
from canarchy_skills.model.digest import File
from canarchy_skills.model.package import ENTRY, Package, license_of
from canarchy_skills.model.paths import base, normalized
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.placement import Placement
from canarchy_skills.project.resolution import with_description
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace

_MARKS_OF_A_SKILL = (ENTRY.lower(), "plugin.json")


class Described(NamedTuple):
    """A lock entry as its skill describes itself, and what the skill has beyond that."""

    entry: LockEntry
    license: str | None = None
    tags: Sequence[str] = ()
    instructions: Path | None = None
    """Their file in the cache, whose path has the skill's digest. It is not checked."""

    @classmethod
    def of(cls, entry: LockEntry, package: Package, files: Sequence[File], folder: Path) -> Described:
        instructions = folder / package.entry if package.entry else None
        return cls(with_description(entry, package), license_of(package, files), package.tags, instructions)


def describe(session: ProjectSession, entry: LockEntry) -> Described:
    """Returns an entry as the skill describes itself, where that takes no network, since anyone can edit a lock."""
    if not entry.revision:
        if fetched := session.try_fetch(entry):
            return Described.of(entry._replace(sha256=fetched.sha256), fetched.package, fetched.listing, fetched.path)
        # We never describe the project's own folders in the lock. `sync` and `verify` say why one cannot be read.
        return Described(entry._replace(format="", description="", explicit_only=False, members=()))
    pin = session.pin(entry)
    record = session.library.cache.pins.get(str(pin._replace(subpath=normalized(pin.subpath) or ".")))
    if not record:
        return Described(entry)
    if not entry.patch:
        return Described.of(entry, record.package, record.files, session.library.cache.folders.path(record.sha256))
    patched = session.try_fetch(entry)
    if not patched or not patched.patch:
        return Described(entry)
    return Described.of(entry, patched.package, patched.listing, patched.path)


class Inventory:
    """The skills in the agents' folders, by the lock and the links."""

    def __init__(self, session: ProjectSession) -> None:
        self._session = session
        self._state = session.state

    @cached_property
    def _enabled(self) -> dict[str, LockEntry]:
        return {name: describe(self._session, self._state.lock[name]).entry for name in self._state.enabled}

    def missing(self) -> list[str]:
        """Returns the enabled skills that are missing from an agent's folder."""
        state = self._state
        placement = Placement(state.manifest, {**state.lock, **self._enabled})
        return sorted(placement.lacking_a_folder() - state.links.keys())

    def managed_folders(self) -> dict[Path, str]:
        """Returns the skill of each folder that the lock installs, or that a link has."""
        state = self._state
        skills: dict[Path, str] = {}
        for name, entry in self._enabled.items():
            for folder in state.agent_folders[name]:
                skills |= {folder / child: name for child in _names_in(state.workspace, folder, entry)}
        if state.links:
            skills |= {path: it.skill for path, it in state.records.receipts.items() if it.skill in state.links}
        return skills | {path: it.skill for path, it in state.link_records.symlinks.items() if is_link(path)}

    def unmanaged_folders(self) -> list[Path]:
        """Returns each other folder or link that has a skill, by name. Of one name, the links come last."""
        ours = {*self.managed_folders(), *self._sources()}
        if self._state.workspace.is_global:  # Codex keeps its built-in skills there.
            ours.update((folder / ".system").resolve() for folder in folders_read("codex", None))
        paths = [path for folder in _folders_read(self._state) for path in folder.glob("*")]
        paths = [path for path in paths if Path(os.path.realpath(path)) not in ours and _has_a_skill(path)]
        return sorted(paths, key=lambda path: (path.name, is_link(path), path))

    def _sources(self) -> Iterator[Path]:
        """Yields the real folders that linked and local skills are read from."""
        yield from (symlink.target for symlink in self._state.link_records.symlinks.values())
        for entry in self._enabled.values():
            if top := entry.parsed_pin(self._state.workspace).source.path:
                yield Path(os.path.realpath(Path(top, entry.subpath)))


def _folders_read(state: State) -> set[Path]:
    """Returns the real folders that skills are installed in, and the others that some agent reads."""
    workspace = state.workspace
    root = None if workspace.is_global else workspace.root
    read = {Path(os.path.realpath(folder)) for agent in AGENTS for folder in folders_read(agent, root)}
    if root:  # A cloned project's link may lead anywhere.
        read = set(filter(workspace.may_install_in, read))
    return state.known_agent_folders | read


def _names_in(workspace: Workspace, agent_folder: Path, entry: LockEntry) -> Sequence[str]:
    """Returns the folders that an entry has in one agent's folder."""
    return entry.kind.folder_names_for_agent(
        entry.name,
        entry.members,
        lambda path: os.path.isdir(agent_folder / path),
        loads_whole=workspace.loads_whole(entry.kind, agent_folder),
    )


def _has_a_skill(folder: Path) -> bool:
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

"""`list`: the locked skills as the cache describes them, and the unmanaged ones, which the lock does not install."""

from __future__ import annotations

import os
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.cache.records import PinRecord
from canarchy_skills.disk.files import is_link, read_regular_file, walk
from canarchy_skills.install.agents import AGENTS, folders_read
from canarchy_skills.install.generated import is_package
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import MIB, Limits
from canarchy_skills.model.package import ENTRY, Package, license_of
from canarchy_skills.model.paths import base, normalized
from canarchy_skills.model.text import excerpt, without_hidden
from canarchy_skills.model.wording import one_line
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.install.linked import linked_entry
from canarchy_skills.project.resolution import known_tag, with_description
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import folders_by_skill, lacking_a_folder
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.search.installed import SearchedSkill, rank_installed

_MARKS_OF_A_SKILL = (ENTRY.lower(), "plugin.json")


@dataclass(frozen=True)
class Installed:
    """One skill that is locked or linked."""

    name: str
    description: str
    enabled: bool
    explicit_only: bool
    format: str
    pin: str
    source_ref: str
    sha256: str | None
    required_by: Sequence[str]
    holds: Sequence[str] = ()
    """The installed names of a bundle's skills."""
    license: str | None = None
    """None also for a skill that is not cached."""
    tag: str | None = None
    linked: Path | None = None
    """The folder or manifest that it is linked to. The other fields then describe what is there."""


@dataclass(frozen=True)
class Unmanaged:
    """A folder in an agent's folder that has a skill, and is not in the lock."""

    name: str
    description: str
    path: Path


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


class _Listed(NamedTuple):
    """A skill's row, and what a query finds it by."""

    row: Installed
    searched: SearchedSkill
    is_misdescribed: bool = False
    """Whether the lock says otherwise than the skill."""


def installed(session: ProjectSession, names: Collection[str] | None = None) -> list[Installed]:
    """Returns these locked or linked skills, or all, by name. It warns where the lock is behind."""
    return [skill.row for skill in _listed(session, names)]


def matching(session: ProjectSession, query: str) -> list[Installed]:
    """Returns the locked skills that fit `query`, best first."""
    if not query.strip():
        return installed(session)
    skills = _listed(session)
    ranking = rank_installed(query, [skill.searched for skill in skills])
    for warning in ranking.warnings:
        session.warn(warning)
    if ranking.suggestion:
        session.warn(f"Did you mean {ranking.suggestion}?")
    return [skills[match.number].row for match in ranking.matches]


def _listed(session: ProjectSession, names: Collection[str] | None = None) -> list[_Listed]:
    state = session.state
    warn = session.warn
    unlocked = [name for name in state.manifest.skills if name not in state.lock]
    unlocked += [follow.label for follow in state.unlocked_follows]
    if unlocked:
        warn(f"{', '.join(unlocked)}: in skills.toml, and not installed yet. Run {state.workspace.command('sync')}.")
    if names is None:
        skills = _all_locked(session)
    else:
        skills = {name: _locked(session, name) for name in names if name in state.lock}
    if edited := sorted(name for name, skill in skills.items() if skill.is_misdescribed):
        warn(f"skills.lock describes {', '.join(edited)} wrongly. {state.workspace.command('sync')} corrects it.")
    skills |= {name: _linked(session, name) for name in state.links if names is None or name in names}
    return [skills[name] for name in sorted(skills)]


def _all_locked(session: ProjectSession) -> dict[str, _Listed]:
    """Returns every locked skill. The project's own folders and patches may have been edited, so they are read anew."""
    state = session.state
    cache = session.library.cache
    records = (cache.root, cache.pins.stamp(), cache.seen.stamp())
    pinned = _memo(state.workspace, state.manifest.file.raw, state.lock_bytes, records)
    for name, entry in state.lock.items():
        if name not in pinned and entry.revision and not entry.patch:
            pinned[name] = _locked(session, name)
    return {name: pinned.get(name) or _locked(session, name) for name in state.lock}


@lru_cache(maxsize=1)
def _memo(*_depends_on: Hashable) -> dict[str, _Listed]:
    """Returns the same dictionary while the arguments stay the same, which spares a server reading every record."""
    return {}


def _locked(session: ProjectSession, name: str) -> _Listed:
    state = session.state
    entry = state.lock[name]
    described = describe(session, entry)
    listed = _as_listed(session, described, is_enabled=state.is_enabled(name))
    return listed._replace(is_misdescribed=bool(entry.revision) and described.entry != entry)


def _linked(session: ProjectSession, name: str) -> _Listed:
    path = session.state.links[name].path
    fetched = session.linked(session.state.links[name])
    if isinstance(fetched, Fetched):
        described = Described.of(linked_entry(name, fetched), fetched.package, fetched.listing, fetched.path)
    else:
        session.warn(f"{name} is linked to {path}, which cannot be read: {fetched.message}")
        described = Described(LockEntry(name, ".", str(path), "."))
    listed = _as_listed(session, described, is_enabled=True)
    return listed._replace(row=replace(listed.row, linked=path))


def missing(session: ProjectSession) -> list[str]:
    """Returns the enabled skills that are missing from an agent's folder."""
    lock = {name: describe(session, entry).entry for name, entry in session.state.lock.items()}
    return sorted(set(lacking_a_folder(session.state.manifest, lock)) - session.state.links.keys())


def describe(session: ProjectSession, entry: LockEntry) -> Described:
    """Returns an entry as the skill describes itself, where that takes no network, since anyone can edit a lock."""
    if not entry.revision:
        if fetched := session.try_fetch(entry):
            return Described.of(entry._replace(sha256=fetched.sha256), fetched.package, fetched.listing, fetched.path)
        # We never describe the project's own folders in the lock. `sync` and `verify` say why one cannot be read.
        return Described(entry._replace(format="", description="", explicit_only=False, members=()))
    record = _cached_record(session, entry)
    if not record:
        return Described(entry)
    if not entry.patch:
        return Described.of(entry, record.package, record.files, session.library.cache.folders.path(record.sha256))
    patched = session.try_fetch(entry)
    if not patched or not patched.patch:
        return Described(entry)
    return Described.of(entry, patched.package, patched.listing, patched.path)


def _as_listed(session: ProjectSession, described: Described, *, is_enabled: bool) -> _Listed:
    entry = described.entry
    row = Installed(
        name=entry.name,
        description=one_line(without_hidden(entry.description)),
        enabled=is_enabled,
        explicit_only=entry.explicit_only,
        format=entry.format,
        pin=entry.pin,
        sha256=entry.sha256 or None,
        required_by=session.state.required_by.get(entry.name, []),
        holds=list(entry.members),
        source_ref=entry.named_source,
        license=excerpt(without_hidden(described.license)) if described.license else None,
        tag=known_tag(session, entry),
    )
    tags = " ".join([*entry.members, *described.tags])  # The skills in a bundle count as its tags.
    return _Listed(row, SearchedSkill(row.name, tags, row.description, described.instructions))


def _cached_record(session: ProjectSession, entry: LockEntry) -> PinRecord | None:
    """Returns what the cache recorded for the entry's pin. None of its files is read."""
    pin = session.pin(entry)
    return session.library.cache.pins.get(str(pin._replace(subpath=normalized(pin.subpath) or ".")))


def unmanaged_skills(session: ProjectSession) -> list[Unmanaged]:
    """Returns the unmanaged skills by name. One that is linked into several agents' folders is listed once."""
    distinct: dict[str, Path] = {}
    for path in unmanaged_folders(session):
        distinct.setdefault(os.path.realpath(path), path)
    return [Unmanaged(path.name, _description(path, session.limits), path) for path in distinct.values()]


def unmanaged_folders(session: ProjectSession) -> list[Path]:
    """Returns each folder or link that has an unmanaged skill, by name. Of one name, the links come last."""
    managed = set(_managed_folders(session))
    if session.workspace.is_global:  # Codex keeps its built-in skills there.
        managed.update((folder / ".system").resolve() for folder in folders_read("codex", None))
    paths = [path for folder in _folders_read(session) for path in folder.glob("*")]
    paths = [path for path in paths if Path(os.path.realpath(path)) not in managed and _has_a_skill(path)]
    return sorted(paths, key=lambda path: (path.name, is_link(path), path))


def _folders_read(session: ProjectSession) -> set[Path]:
    """Returns the real folders that skills are installed in, and the others that some agent reads."""
    workspace = session.workspace
    root = None if workspace.is_global else workspace.root
    read = {Path(os.path.realpath(folder)) for agent in AGENTS for folder in folders_read(agent, root)}
    if root:  # A cloned project's link may lead anywhere.
        read = set(filter(workspace.may_install_in, read))
    return session.state.known_agent_folders | read


def _managed_folders(session: ProjectSession) -> Iterator[Path]:
    """Yields the folders that the lock installs, and those that it reads local skills from."""
    state = session.state
    workspace = state.workspace
    agent_folders = folders_by_skill(state.manifest, state.lock)
    yield from (symlink.target for symlink in state.link_records.symlinks.values())
    if state.links:
        yield from (path for path, receipt in state.records.receipts.items() if receipt.skill in state.links)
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


def _description(folder: Path, limits: Limits) -> str:
    from canarchy_skills.formats import agent_skill  # It brings YAML, which a plain listing does not need.

    description = agent_skill.read(read_regular_file(folder / ENTRY, MIB), limits).values.get("description")
    return one_line(without_hidden(description)) if isinstance(description, str) else ""

"""`list`: the locked skills as the cache describes them, and the unmanaged ones, which the lock does not install."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.cache.records import PinRecord
from canarchy_skills.disk.files import is_link, read_regular_file, walk
from canarchy_skills.install.agents import AGENTS, folders_read
from canarchy_skills.install.generated import is_package
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.limits import MIB, Limits
from canarchy_skills.model.package import ENTRY, Package, license_of
from canarchy_skills.model.paths import base, normalized
from canarchy_skills.model.text import as_text, excerpt, without_hidden
from canarchy_skills.model.wording import one_line
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.install.linked import linked_entry
from canarchy_skills.project.resolution import known_tag, with_description
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import folders_by_skill, lacking_a_folder
from canarchy_skills.project.workspace import Workspace

if TYPE_CHECKING:
    from canarchy_skills.search.table import Document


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
    entry: LockEntry
    license: str | None = None


def installed(session: ProjectSession) -> list[Installed]:
    """Returns every locked or linked skill by name, and warns where the lock is behind."""
    state = session.state
    warn = session.warn
    unlocked = [name for name in state.manifest.skills if name not in state.lock]
    unlocked += [follow.label for follow in state.unlocked_follows]
    if unlocked:
        warn(f"{', '.join(unlocked)}: in skills.toml, and not installed yet. Run {state.workspace.command('sync')}.")
    described = [describe(session, state.lock[name]) for name in sorted(state.lock)]
    edited = [entry.name for entry, _ in described if entry.revision and entry != state.lock[entry.name]]
    if edited:
        warn(f"skills.lock describes {', '.join(edited)} wrongly. {state.workspace.command('sync')} corrects it.")
    are_enabled = set(state.enabled)
    rows = {entry.name: _row(session, entry, license, entry.name in are_enabled) for entry, license in described}
    rows |= {name: _linked_row(session, name) for name in state.links}
    return [rows[name] for name in sorted(rows)]


def _linked_row(session: ProjectSession, name: str) -> Installed:
    path = session.state.links[name].path
    fetched = session.linked(session.state.links[name])
    if isinstance(fetched, Fetched):
        row = _row(session, linked_entry(name, fetched), license_of(fetched.package, fetched.listing), True)
    else:
        session.warn(f"{name} is linked to {path}, which cannot be read: {fetched.message}")
        row = _row(session, LockEntry(name, ".", str(path), "."), None, True)
    return replace(row, linked=path)


def missing(session: ProjectSession) -> list[str]:
    """Returns the enabled skills that are missing from an agent's folder."""
    lock = {name: describe(session, entry).entry for name, entry in session.state.lock.items()}
    return sorted(set(lacking_a_folder(session.state.manifest, lock)) - session.state.links.keys())


def describe(session: ProjectSession, entry: LockEntry) -> Described:
    """Returns an entry as the skill describes itself, where that takes no network, since anyone can edit a lock."""
    if not entry.revision:
        if fetched := session.try_fetch(entry):
            described = with_description(entry._replace(sha256=fetched.sha256), fetched.package)
            return Described(described, license_of(fetched.package, fetched.listing))
        # We never describe the project's own folders in the lock. `sync` and `verify` say why one cannot be read.
        return Described(entry._replace(format="", description="", explicit_only=False, members=()))
    record = _cached_record(session, entry)
    if not record:
        return Described(entry)
    if not entry.patch:
        return Described(with_description(entry, record.package), license_of(record.package, record.files))
    patched = session.try_fetch(entry)
    if not patched or not patched.patch:
        return Described(entry)
    return Described(with_description(entry, patched.package), license_of(patched.package, patched.listing))


def _row(session: ProjectSession, entry: LockEntry, license: str | None, is_enabled: bool) -> Installed:
    return Installed(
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
        license=excerpt(without_hidden(license)) if license else None,
        tag=known_tag(session, entry),
    )


def matching(session: ProjectSession, query: str) -> list[Installed]:
    """Returns the locked skills that fit `query`, best first."""
    rows = installed(session)
    if not query.strip():
        return rows
    # A plain listing needs nothing of SQLite.
    from canarchy_skills.search.ranking import rank
    from canarchy_skills.search.table import table_in_memory

    words = table_in_memory(_document(row, _cached_skill(session, row.name)) for row in rows)
    ranking = rank(query, [words])
    for warning in ranking.warnings:
        session.warn(warning)
    if ranking.suggestion:
        session.warn(f"Did you mean {ranking.suggestion}?")
    return [rows[match.number] for match in ranking.matches]


def _document(row: Installed, cached: tuple[Package, Path] | None) -> Document:
    """Returns what a skill is found by. The skills in a bundle count as its tags."""
    from canarchy_skills.formats import frontmatter  # It brings YAML, which a plain listing does not need.
    from canarchy_skills.search.table import Document

    tags = list(row.holds)
    instructions = ""
    if cached:
        package, folder = cached
        tags += package.tags
        if package.entry:
            with suppress(OSError):
                instructions = frontmatter.body(as_text((folder / package.entry).read_bytes()) or "")
    return Document(row.name, " ".join(tags), row.description, instructions)


def _cached_skill(session: ProjectSession, name: str) -> tuple[Package, Path] | None:
    """Returns a skill and its folder in the cache, if that takes no network. The files are not checked."""
    if link := session.state.links.get(name):
        linked = session.linked(link)
        return (linked.package, linked.path) if isinstance(linked, Fetched) else None
    entry = session.state.lock[name]
    if not entry.revision:
        fetched = session.try_fetch(entry)
        return (fetched.package, fetched.path) if fetched else None
    record = _cached_record(session, entry)
    if not record:
        return None
    return record.package, session.library.cache.folders.path(record.sha256)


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
        loads_plugins=agent_folder == workspace.plugin_folder,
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

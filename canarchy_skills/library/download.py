"""Reads skills out of one source and verifies them, in as few requests as its host allows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple, TypeVar

from canarchy_skills.cache.records import PinRecord
from canarchy_skills.discovery.packages import Discovery, Selected, valid
from canarchy_skills.discovery.verification import check_declared_hashes, verify_files
from canarchy_skills.library import remote_plugins
from canarchy_skills.library.location import ResolvedLocation
from canarchy_skills.library.lookup import in_tree
from canarchy_skills.library.session import Session
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, Failures, SkillError
from canarchy_skills.model.protocols import Backend, Entry
from canarchy_skills.model.revision import DIGEST_PREFIX
from canarchy_skills.model.source import Source

K = TypeVar("K")


class VerifiedSkill(NamedTuple):
    """A skill whose files have been hashed and checked, and can be read without another request."""

    record: PinRecord
    backend: Backend
    entries: Mapping[str, Entry]
    added: Mapping[str, bytes] = {}
    """The files that no source has: a plugin's marketplace entry."""

    def read(self, path: str) -> bytes:
        return self.added[path] if path in self.added else self.backend.read(self.entries[path])

    def contents(self) -> Iterator[tuple[File, bytes]]:
        """Yields each file with its bytes, which are the ones that were hashed."""
        for file in self.record.files:
            data = self.read(file.path)
            if not self.backend.ids_are_hashes and File.of(file.path, data, file.executable) != file:
                raise SkillError(Code.INTEGRITY_MISMATCH, f"{file.path} changed while it was read.", "Try again.")
            yield file, data


class _Opened(NamedTuple):
    """A location, and the snapshot that it is in."""

    location: ResolvedLocation
    discovery: Discovery
    likely_files: Sequence[Entry]
    """A guess at the skill's files, made before its manifest is read."""


def download(
    session: Session, locations: Mapping[K, ResolvedLocation], failures: Failures[K]
) -> dict[K, VerifiedSkill]:
    """Returns the skill at each location, or puts its error in `failures`. The locations share a source."""
    if not locations:
        return {}
    source = next(iter(locations.values())).source
    reading = partial(session.outages.reading, source)
    discovery_of = cache(lambda snapshot_id: Discovery(session.tree(source, snapshot_id)))

    opened: dict[K, _Opened] = {}
    session.expect_snapshots(source, [location.snapshot_id for location in locations.values()])
    for key, location in locations.items():
        with failures.catching(key), reading():
            discovery = discovery_of(location.snapshot_id)
            opened[key] = _Opened(location, discovery, _likely_files(session, location, discovery))

    chosen: dict[K, Selected] = {}
    _prefetch(session, source, [item.likely_files for item in opened.values()])
    for key, item in opened.items():
        with failures.catching(key), reading():
            chosen[key] = _select(session, item)

    skills = {}
    own = [selected for key, selected in chosen.items() if selected.tree is opened[key].discovery.tree]
    _prefetch(session, source, [selected.selection.files.values() for selected in own])
    for key, selected in chosen.items():
        with failures.catching(key), reading():
            skills[key] = _verify(selected, opened[key].discovery, locations[key].snapshot_id)
    return skills


def _likely_files(session: Session, location: ResolvedLocation, discovery: Discovery) -> Sequence[Entry]:
    if session.settings.offline or location.selector.plugin:  # The cache keeps only what proved to be needed.
        return []
    return list(discovery.likely_files(in_tree.path_in(discovery.tree, location)))


def _prefetch(session: Session, source: Source, files_by_skill: Sequence[Collection[Entry]]) -> None:
    """Loads several skills' files in one request. Its failure is no skill's in particular: each loads what it lacks."""
    if len(files_by_skill) > 1:
        with suppress(SkillError), session.outages.reading(source):
            session.backend(source).load([file for files in files_by_skill for file in files], len(files_by_skill))


def _select(session: Session, opened: _Opened) -> Selected:
    """Returns the package at a location, and which files it has."""
    location, discovery, likely_files = opened
    discovery.tree.backend.load(likely_files, 1)
    selected = discovery.select(in_tree.find(session, location, discovery, session.warn))
    if isinstance(selected, Selected):
        return selected
    return remote_plugins.follow(session, location.source, discovery.tree, selected)


def _verify(selected: Selected, discovery: Discovery, snapshot_id: str) -> VerifiedSkill:
    """Hashes and checks the files. The pin names the tree that lists it, wherever its files are."""
    selected.tree.backend.load(selected.selection.files.values(), 1)
    [checked] = check_declared_hashes(discovery, [selected.package])
    record = verify_files(selected.tree, valid(checked), selected.selection, snapshot_id, selected.added)
    if selected.tree is not discovery.tree:
        revision = discovery.tree.snapshot.commit or f"{DIGEST_PREFIX}{record.sha256}"
        record = record._replace(source_ref=discovery.tree.address, revision=revision)
    return VerifiedSkill(record, selected.tree.backend, selected.selection.files, selected.added)

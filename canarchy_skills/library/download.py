"""Reads skills out of one source and verifies them, in as few requests as its host allows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from canarchy_skills.cache.record_types import PinRecord
from canarchy_skills.library import remote_plugins
from canarchy_skills.library.discovery import Discovery, Selected, valid
from canarchy_skills.library.location import SkillLocation
from canarchy_skills.library.lookup import in_tree
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.verification import check_declared_hashes, verify_files
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.protocols import Backend, Entry
from canarchy_skills.model.revision import DIGEST_PREFIX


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


def download(operation: Operation, locations: Sequence[SkillLocation]) -> list[VerifiedSkill]:
    """Returns the skill at each location. The locations share a source, and each has its snapshot id."""
    source = locations[0].source
    backend = operation.backend(source)
    trees = operation.trees(source, [location.snapshot_id for location in locations])
    discoveries = {snapshot_id: Discovery(tree) for snapshot_id, tree in trees.items()}

    if not operation.settings.offline:  # This is a guess, and the cache keeps only what proved to be needed.
        likely: list[Entry] = []
        for location in locations:
            if not location.plugin:
                discovery = discoveries[location.snapshot_id]
                likely += discovery.likely_files(in_tree.path_in(discovery.tree, location))
        backend.load(likely, len(locations))

    chosen = [_select(operation, location, discoveries[location.snapshot_id]) for location in locations]
    own = [selected.selection for selected in chosen if selected.tree.backend is backend]  # The others are loaded.
    backend.load([entry for selection in own for entry in selection.files.values()], len(own))
    return [
        _verify(selected, discoveries[location.snapshot_id], location.snapshot_id)
        for location, selected in zip(locations, chosen, strict=True)
    ]


def _select(operation: Operation, location: SkillLocation, discovery: Discovery) -> Selected:
    """Returns the package at a location, and which files it has."""
    selected = discovery.select(in_tree.find(operation, location, discovery))
    if isinstance(selected, Selected):
        return selected
    return remote_plugins.follow(operation, location.source, discovery.tree, selected)


def _verify(selected: Selected, discovery: Discovery, snapshot_id: str) -> VerifiedSkill:
    """Hashes and checks the files. The pin names the tree that lists it, wherever its files are."""
    [checked] = check_declared_hashes(discovery, [selected.skill])
    record = verify_files(selected.tree, valid(checked), selected.selection, snapshot_id, selected.added)
    if selected.tree is not discovery.tree:
        revision = discovery.tree.snapshot.commit or f"{DIGEST_PREFIX}{record.sha256}"
        record = record._replace(source_ref=discovery.tree.address, revision=revision)
    return VerifiedSkill(record, selected.tree.backend, selected.selection.files, selected.added)

"""Reads skills out of one source and verifies them, in as few requests as its host allows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from canarchy_skills.cache.record_types import PinRecord
from canarchy_skills.library import lookup
from canarchy_skills.library.bundles import with_bundle_warnings
from canarchy_skills.library.discovery import Reader, valid
from canarchy_skills.library.location import SkillLocation
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.plugins.finder import ListedPlugin, Plugins
from canarchy_skills.library.plugins.selection import Selected, select_plugin
from canarchy_skills.library.tree import Tree
from canarchy_skills.library.verification import check_declared_hashes, measure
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


def download(operation: Operation, locations: list[SkillLocation]) -> list[VerifiedSkill]:
    """Returns the skill at each location. The locations share a source, and each has its snapshot id."""
    backend = operation.backend(locations[0].source)
    readers = _readers(operation, locations)

    if not operation.settings.offline:  # This is a guess, and the cache keeps only what proved to be needed.
        likely: list[Entry] = []
        for location, reader in zip(locations, readers, strict=True):
            if not location.plugin:
                likely += reader.likely_files(lookup.path_in(reader.tree, location))
        backend.load(likely, len(locations))

    plugins = {reader: Plugins(reader.tree) for reader in readers}
    chosen = []
    for location, reader in zip(locations, readers, strict=True):
        found = lookup.find(operation, location, reader, plugins[reader])
        if isinstance(found, ListedPlugin):
            chosen.append(select_plugin(operation, location.source, plugins[reader], found))
        else:
            skill = with_bundle_warnings(reader, valid(found))
            chosen.append(Selected(skill, reader.tree, reader.tree.select(skill.layout, skill.name)))
    own = [selected.selection for selected in chosen if selected.tree.backend is backend]  # The others are loaded.
    backend.load([entry for selection in own for entry in selection.files.values()], len(own))

    for reader, selected in zip(readers, chosen, strict=True):
        [checked] = check_declared_hashes(reader, [selected.skill])
        valid(checked)
    return [
        _verified(selected, reader.tree, str(location.snapshot_id))
        for location, reader, selected in zip(locations, readers, chosen, strict=True)
    ]


def _verified(selected: Selected, pinned: Tree, snapshot_id: str) -> VerifiedSkill:
    """Hashes and checks the files. The pin names the tree `pinned`, which for a plugin is its marketplace's."""
    record = measure(selected.tree, selected.skill, selected.selection, snapshot_id, selected.added)
    if selected.tree is not pinned:
        revision = pinned.snapshot.commit or f"{DIGEST_PREFIX}{record.sha256}"
        record = record._replace(source_ref=pinned.address, revision=revision)
    return VerifiedSkill(record, selected.tree.backend, selected.selection.files, selected.added)


def _readers(operation: Operation, locations: list[SkillLocation]) -> list[Reader]:
    """Returns a reader for each location. Those in one snapshot share theirs."""
    snapshot_ids = [str(location.snapshot_id) for location in locations]
    distinct = list(dict.fromkeys(snapshot_ids))
    trees = operation.trees(locations[0].source, distinct)
    readers = {snapshot_id: Reader(tree) for snapshot_id, tree in zip(distinct, trees, strict=True)}
    return [readers[snapshot_id] for snapshot_id in snapshot_ids]

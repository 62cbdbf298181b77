"""Writes skills and whole providers to an export."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.cache import Cache
from canarchy_skills.cache.recording import RecordingStore
from canarchy_skills.disk import archives
from canarchy_skills.disk.files import replacing
from canarchy_skills.library import provider_index
from canarchy_skills.library.fetch import Request, fetch_all, results_or_errors
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.lookup.names import Names
from canarchy_skills.library.operation import IndexKey, Operation
from canarchy_skills.library.source_index import CatalogIndex, SourceIndex
from canarchy_skills.library.transfer import Transfer, describe, export_file
from canarchy_skills.library.transfer.export_file import ExportedPin, ExportedScope, ExportManifest
from canarchy_skills.library.transfer.replay import replay
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.plugin_path import PluginPath
from canarchy_skills.model.protocols import LIVE, Entry, Store
from canarchy_skills.model.reference import parse
from canarchy_skills.model.source import Source
from canarchy_skills.providers import stored


class _Contents(NamedTuple):
    """What goes into an export."""

    manifest: ExportManifest
    object_keys: Sequence[str]


def export_cache(
    operation: Operation, path: Path, refs: Sequence[Request | str] | None, providers: Sequence[str]
) -> Transfer:
    """Writes skills and whole providers to a file. What the cache lacks is downloaded first."""
    requests = [_request(ref) if isinstance(ref, str) else ref for ref in refs or ()]
    if path.exists() and not export_file.may_be_replaced(path):
        raise SkillError(Code.CONFLICT, f"{path} is there already, and is no export.", "Name another file.")
    if refs is None and not providers:
        contents = _gather_whole_cache(operation)
    else:
        contents = _gather(operation, requests, [_whole_index(operation, name) for name in dict.fromkeys(providers)])
    with replacing(path, durable=True) as file:
        archives.write_zip(file, _members(operation.cache, operation.store, contents))
    return describe(operation, contents.manifest, path)


def _request(ref: str) -> Request:
    return Request(parse(ref), allow_hidden_text=True)  # Hidden text is judged when a skill is used, on either machine.


def _whole_index(operation: Operation, provider_or_source: str) -> SourceIndex:
    index = provider_index.provider_or_source(operation, provider_or_source)
    if index.snapshot_id == LIVE:
        raise SkillError(Code.INVALID_ARGUMENTS, f"{index.label} is a local folder.", "Copy it, or export its skills.")
    return index


def _gather_whole_cache(operation: Operation) -> _Contents:
    """Gathers every cached skill that can be exported, and warns of the others."""
    requests = [_request(record.pin) for record in operation.cache.all_pins()]
    try:
        return _gather(operation, requests)
    except SkillError:
        return _gather(operation, list(_exportable(operation, requests)))


def _exportable(operation: Operation, requests: list[Request]) -> Iterator[Request]:
    """Yields the requests that can be exported, and warns of the others."""

    def attempt(batch: Sequence[Request]) -> Sequence[Request]:
        _contents(operation, fetch_all(operation, batch), [])
        return batch

    for request, result in zip(requests, results_or_errors(attempt, requests), strict=True):
        if not isinstance(result, SkillError):
            yield request
        elif result.code in (Code.CONFIG_INVALID, Code.IO_FAILED):  # These are no fault of any skill.
            raise result
        else:
            operation.warn(f"{request.ref.text} is not exported: {result.message}")


def _gather(operation: Operation, requests: Sequence[Request], whole: Sequence[SourceIndex] = ()) -> _Contents:
    """Brings these skills, and all those of the `whole` indexes, into the store. Returns what they consist of."""
    operation.used_indexes.clear()
    skills = fetch_all(operation, requests)
    for index in whole:
        if isinstance(index, CatalogIndex):
            skills += _fetch_entries(operation, index)
    scopes = {(index.scope, index.snapshot_id): ExportedScope(index.scope, index.snapshot_id, True) for index in whole}
    for scope, snapshot_id in _indexes_for_names(operation, skills):
        scopes.setdefault((scope, snapshot_id), ExportedScope(scope, snapshot_id, False))
    _load_tags(operation, skills, whole)
    return _contents(operation, skills, list(scopes.values()))


def _contents(operation: Operation, skills: Sequence[Fetched], scopes: Sequence[ExportedScope]) -> _Contents:
    """Lists skills and scopes in a manifest, and replays it to learn which objects they need."""
    recording = RecordingStore(operation.store)
    distinct_skills = {(skill.pin, skill.parsed_pin.via): skill for skill in skills}.values()
    pins = [_exported_pin(recording, skill) for skill in distinct_skills]
    manifest = ExportManifest.of(pins, scopes, operation.revisions.last_known())
    with operation.nested(recording, stored_only=manifest.local_sources) as recorded:
        replay(recorded, manifest)
    return _Contents(manifest, sorted(recording.keys))


def _fetch_entries(operation: Operation, catalog: CatalogIndex) -> list[Fetched]:
    """Fetches every skill that a catalog lists, and warns of those that cannot be had."""
    names = Names(catalog)
    skills = []
    for row in catalog.db.rows():
        ref = names.reference(row)
        try:
            skills += fetch_all(operation, [_request(ref)])
        except SkillError as error:
            operation.warn(f"{ref} is not exported: {error.message}")
    return skills


def _load_tags(operation: Operation, skills: Sequence[Fetched], whole: Sequence[SourceIndex]) -> None:
    """Brings the annotated tags of the exported commits into the cache. The importer's policy may need them."""
    if operation.settings.offline or not operation.cache.writable:
        return
    commits: dict[Source, set[str]] = defaultdict(set)
    for skill in skills:
        for source, revision in skill.parsed_pin.revisions:
            commits[source].add(revision)
    for index in whole:
        commits[index.scope.source].add(index.snapshot_id)
    for source, ids in commits.items():
        if source.kind == "git":
            repository = operation.repository(source)
            with suppress(SkillError):  # An export is also how to keep skills whose source is gone.
                repository.load_tags(ids)


def _indexes_for_names(operation: Operation, skills: list[Fetched]) -> Iterator[IndexKey]:
    """Yields the indexes in which these skills were found, so that the same references work after an import."""
    sources = {skill.source for skill in skills}
    providers = {skill.provider for skill in skills}
    for scope, snapshot_id in operation.used_indexes:
        if snapshot_id == LIVE:
            continue
        if not scope.provider:
            if scope.source in sources or scope.source.kind == "catalog":
                yield scope, snapshot_id
        elif scope.provider in providers:
            provider = provider_index.provider_named(operation.settings, scope.provider)
            if scope == provider_index.provider_scope(operation, provider):
                yield scope, snapshot_id
            else:  # `PROVIDER:NAME@REV` must not move the provider to that revision.
                yield scope._replace(provider=None), snapshot_id


def _exported_pin(store: Store, skill: Fetched) -> ExportedPin:
    if skill.source.kind != "folder":
        return ExportedPin(skill.parsed_pin, skill.sha256, skill.snapshot_id)
    # A folder has no objects, so a snapshot of the skill's own files stands in for it.
    files = {}
    files_in_folder = skill.listing if skill.parsed_pin.has_own_files else []
    for file in files_in_folder:
        object_id = stored.put(store, skill.read(file.path))
        files[skill.skill.in_source(file.path)] = Entry("executable" if file.executable else "file", object_id)
    plugin = PluginPath.parse(skill.skill.subpath) if skill.skill.is_plugin else None
    if plugin and plugin.entry:
        marketplace = Path(skill.source.path or "", plugin.file_in_source)
        if not marketplace.is_file():
            message = f"The plugin {skill.name} is exported with its marketplace, and {marketplace} is gone."
            raise SkillError(Code.NOT_FOUND, message, "Put that file back.")
        files[plugin.file_in_source] = Entry("file", stored.put(store, marketplace.read_bytes()))
    return ExportedPin(skill.parsed_pin, skill.sha256, stored.put_listing(store, skill.name, files))


def _members(cache: Cache, store: Store, contents: _Contents) -> Iterator[tuple[str, bytes, bool]]:
    """Yields the name and bytes of each member of the ZIP, and that it is not executable."""
    yield export_file.MANIFEST, json.dumps(contents.manifest.to_json(), indent=1).encode(), False
    for key in contents.object_keys:
        value = store.get(key)
        if value is None:
            cache.check_writable()  # A read-only cache forgets what it had to download.
            raise SkillError(Code.IO_FAILED, "The cache lost an object during the export.", "Try again.")
        yield export_file.member_name(key), value, False

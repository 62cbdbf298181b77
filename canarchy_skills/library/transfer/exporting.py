"""Writes skills and whole providers to an export."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from canarchy_skills.cache import Cache
from canarchy_skills.cache.recording import RecordingStore
from canarchy_skills.disk import archives
from canarchy_skills.disk.files import replacing
from canarchy_skills.library import provider_index
from canarchy_skills.library.fetch import Request, fetch_all, fetch_each
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.lookup import Names
from canarchy_skills.library.operation import IndexKey, Operation
from canarchy_skills.library.source_index import CatalogIndex, SourceIndex
from canarchy_skills.library.transfer import Transfer, export_file
from canarchy_skills.library.transfer.export_file import ExportedPin, ExportedScope, ExportManifest
from canarchy_skills.library.transfer.replay import describe, local_sources, replay
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.plugin_path import PluginPath
from canarchy_skills.model.protocols import LIVE, Entry, Store
from canarchy_skills.model.reference import parse
from canarchy_skills.model.source import Source
from canarchy_skills.providers import stored
from canarchy_skills.providers.git.backend import GitBackend


def export_cache(
    operation: Operation, path: Path, refs: Sequence[Request | str] | None, providers: Sequence[str]
) -> Transfer:
    """Writes skills and whole providers to a file. What the cache lacks is downloaded first."""
    if refs is None:
        refs = [] if providers else _allowed_pins(operation)
    requests = [_request(ref) if isinstance(ref, str) else ref for ref in refs]
    if path.exists() and not export_file.may_be_replaced(path):
        raise SkillError(Code.CONFLICT, f"{path} is there already, and is no export.", "Name another file.")
    whole = [provider_index.provider_or_source(operation, name) for name in dict.fromkeys(providers)]
    for index in whole:
        if index.snapshot_id == LIVE:
            message = f"{index.label} is a local folder."
            raise SkillError(Code.INVALID_ARGUMENTS, message, "Copy it, or export its skills.")

    with operation.recording_indexes() as used_indexes:
        skills = fetch_all(operation, requests)
        for index in whole:
            if isinstance(index, CatalogIndex):
                skills += _fetch_entries(operation, index)
    scopes = {(index.scope, index.snapshot_id): True for index in whole}
    for key in _indexes_for_names(operation, used_indexes, skills):
        scopes.setdefault(key, False)

    _load_tags(operation, skills, whole)

    recording = RecordingStore(operation.store)
    distinct_skills = {(skill.pin, skill.via): skill for skill in skills}.values()
    manifest = ExportManifest.of(
        [_exported_pin(recording, skill) for skill in distinct_skills],
        [ExportedScope(scope, snapshot_id, is_whole) for (scope, snapshot_id), is_whole in scopes.items()],
        operation.revisions.last_known(),
    )
    with operation.nested(recording, stored_only=local_sources(manifest)) as recorded:
        replay(recorded, manifest)
    with replacing(path, durable=True) as file:
        archives.write_zip(file, _members(operation.cache, operation.store, manifest, sorted(recording.keys)))
    return describe(operation, manifest, path)


def _request(ref: str) -> Request:
    return Request(parse(ref), allow_hidden_text=True)  # Hidden text is judged when a skill is used, on either machine.


def _allowed_pins(operation: Operation) -> list[str]:
    """Returns the cached pins that the policy allows, and warns of the others."""
    pins = [record.pin for record in operation.cache.all_pins()]
    if operation.policy.is_empty:
        return pins
    allowed = []
    for pin in pins:
        [result] = fetch_each(operation, [_request(pin)])
        if isinstance(result, SkillError) and result.code == Code.POLICY_DENIED:
            operation.warn(f"{pin} is not exported: {result.message}")
        else:
            allowed.append(pin)
    return allowed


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
        commits[skill.source].add(skill.revision)
        if skill.via:
            commits[skill.via.source].add(skill.via.commit)
        if skill.origin and skill.origin.commit:
            commits[skill.origin.source].add(skill.origin.commit)
    for index in whole:
        commits[index.scope.source].add(index.snapshot_id)
    for source, ids in commits.items():
        backend = operation.backend(source) if source.kind == "git" else None
        if isinstance(backend, GitBackend):
            with suppress(SkillError):  # An export is also how to keep skills whose source is gone.
                backend.load_tags(ids)


def _indexes_for_names(operation: Operation, used: Iterable[IndexKey], skills: list[Fetched]) -> Iterator[IndexKey]:
    """Yields the indexes in which these skills were found, so that the same references work after an import."""
    sources = {skill.source for skill in skills}
    providers = {skill.provider for skill in skills}
    for scope, snapshot_id in used:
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
        via = skill.via.pin(skill.skill.subpath) if skill.via else None
        return ExportedPin(skill.pin, skill.sha256, skill.snapshot_id, via)
    # A folder has no objects, so a snapshot of the skill's own files stands in for it.
    files = {}
    files_in_folder = [] if skill.origin else skill.listing  # A remote plugin's files are in its own source.
    for file in files_in_folder:
        object_id = stored.put(store, skill.read(file.path))
        files[skill.skill.in_source(file.path)] = Entry("executable" if file.executable else "file", object_id)
    plugin = PluginPath.parse(skill.skill.subpath) if skill.skill.is_plugin else None
    if plugin and plugin.entry:
        marketplace = Path(skill.source.path or "", plugin.file_in_source)
        files[plugin.file_in_source] = Entry("file", stored.put(store, marketplace.read_bytes()))
    return ExportedPin(skill.pin, skill.sha256, stored.put_listing(store, skill.name, files))


def _members(
    cache: Cache, store: Store, manifest: ExportManifest, keys: list[str]
) -> Iterator[tuple[str, bytes, bool]]:
    """Yields the name and bytes of each member of the ZIP, and that it is not executable."""
    yield export_file.MANIFEST, json.dumps(manifest.to_json(), indent=1).encode(), False
    for key in keys:
        value = store.get(key)
        if value is None:
            cache.check_writable()  # A read-only cache forgets what it had to download.
            raise SkillError(Code.IO_FAILED, "The cache lost an object during the export.", "Try again.")
        yield export_file.member_name(key), value, False

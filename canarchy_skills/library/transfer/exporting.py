"""Writes skills and whole providers to an export."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.cache import Cache
from canarchy_skills.cache.objects import RecordingStore
from canarchy_skills.disk import archives
from canarchy_skills.disk.files import replacing
from canarchy_skills.library import named_providers
from canarchy_skills.library.fetch import Request, fetch_each
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.names import Names
from canarchy_skills.library.session import IndexKey, Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.library.transfer import Transfer, describe, export_file
from canarchy_skills.library.transfer.export_file import ExportedPin, ExportedScope, ExportManifest
from canarchy_skills.library.transfer.replay import replay
from canarchy_skills.model.errors import Code, Failures, SkillError
from canarchy_skills.model.paths import PluginPath
from canarchy_skills.model.protocols import LIVE, Entry, Store
from canarchy_skills.model.source import Source
from canarchy_skills.providers import stored
from canarchy_skills.references.reference import parse

_OnFailure = Callable[[str, SkillError], None]
"""Is told the reference of a skill that cannot be exported, and why."""


class _Contents(NamedTuple):
    """What goes into an export."""

    manifest: ExportManifest
    object_keys: Sequence[str]


def export_cache(
    session: Session, path: Path, refs: Sequence[Request | str] | None, providers: Sequence[str]
) -> Transfer:
    """Writes skills and whole providers to a file. What the cache lacks is downloaded first."""
    requests = [_request(ref) if isinstance(ref, str) else ref for ref in refs or ()]
    if path.exists() and not export_file.may_be_replaced(path):
        raise SkillError(Code.CONFLICT, f"{path} is there already, and is no export.", "Name another file.")
    on_failure: _OnFailure = _refuse
    if refs is None and not providers:
        requests = [_request(record.pin) for record in session.cache.all_pins()]
        on_failure = partial(_leave_out, session)
    whole = [_whole_index(session, name) for name in dict.fromkeys(providers)]
    contents = _gather(session, requests, whole, on_failure)
    with replacing(path, durable=True) as file:
        archives.write_zip(file, _members(session.cache, session.store, contents))
    return describe(session, contents.manifest, path)


def _request(ref: str) -> Request:
    return Request(parse(ref), allow_hidden_text=True)  # Hidden text is judged when a skill is used, on either machine.


def _whole_index(session: Session, provider_or_source: str) -> SourceIndex:
    index = named_providers.provider_or_source(session, provider_or_source)
    if index.snapshot_id == LIVE:
        raise SkillError(Code.INVALID_ARGUMENTS, f"{index.label} is a local folder.", "Copy it, or export its skills.")
    return index


def _refuse(ref: str, error: SkillError) -> None:
    raise error


def _leave_out(session: Session, ref: str, error: SkillError) -> None:
    if error.code in (Code.CONFIG_INVALID, Code.IO_FAILED):  # These are no fault of any skill.
        raise error
    session.warn(f"{ref} is not exported: {error.message}")


def _gather(
    session: Session, requests: Sequence[Request], whole: Sequence[SourceIndex], on_failure: _OnFailure
) -> _Contents:
    """Brings these skills, and all those of the `whole` indexes, into the store. Returns what they consist of."""
    session.used_indexes.clear()
    skills = _fetch(session, requests, on_failure)
    for index in whole:
        if index.is_catalog:
            entries = map(Names(index).reference, index.db.rows())
            skills += _fetch(session, [_request(entry) for entry in entries], partial(_leave_out, session))
    scopes = {(index.scope, index.snapshot_id): ExportedScope(index.scope, index.snapshot_id, True) for index in whole}
    for scope, snapshot_id in _indexes_for_names(session, skills):
        scopes.setdefault((scope, snapshot_id), ExportedScope(scope, snapshot_id, False))
    _load_tags(session, skills, whole)
    return _contents(session, skills, list(scopes.values()), on_failure)


def _fetch(session: Session, requests: Sequence[Request], on_failure: _OnFailure) -> list[Fetched]:
    skills = []
    for request, result in zip(requests, fetch_each(session, requests), strict=True):
        if isinstance(result, SkillError):
            on_failure(request.ref.text, result)
        else:
            skills.append(result)
    return skills


def _contents(
    session: Session, skills: Sequence[Fetched], scopes: Sequence[ExportedScope], on_failure: _OnFailure
) -> _Contents:
    """Lists skills and scopes in a manifest, and replays it to learn which objects they need."""
    recording = RecordingStore(session.store)
    pins = []
    for skill in {(skill.pin, skill.parsed_pin.via): skill for skill in skills}.values():
        try:
            pins.append(_exported_pin(recording, skill))
        except SkillError as error:
            on_failure(skill.pin, error)
    seen = session.last_known()
    manifest = ExportManifest.of(pins, scopes, seen)
    failures = Failures[ExportedPin]()
    with session.nested(recording, stored_only=manifest.local_sources) as recorded:
        replay(recorded, manifest, failures)
    for exported, failure in failures.items():
        on_failure(str(exported.pin), failure)
    readable = [pin for pin in pins if pin not in failures]
    return _Contents(ExportManifest.of(readable, scopes, seen), sorted(recording.keys))


def _load_tags(session: Session, skills: Sequence[Fetched], whole: Sequence[SourceIndex]) -> None:
    """Brings the annotated tags of the exported commits into the cache. The importer's policy may need them."""
    if session.settings.offline or not session.cache.writable:
        return
    commits: dict[Source, set[str]] = defaultdict(set)
    for skill in skills:
        for source, revision in skill.parsed_pin.revisions:
            commits[source].add(revision)
    for index in whole:
        commits[index.scope.source].add(index.snapshot_id)
    for source, ids in commits.items():
        if source.kind == "git":
            repository = session.open(source).repository
            with suppress(SkillError):  # An export is also how to keep skills whose source is gone.
                repository.load_tags(ids)


def _indexes_for_names(session: Session, skills: list[Fetched]) -> Iterator[IndexKey]:
    """Yields the indexes in which these skills were found, so that the same references work after an import."""
    sources = {skill.source for skill in skills}
    providers = {skill.provider for skill in skills}
    for scope, snapshot_id in session.used_indexes:
        if snapshot_id == LIVE:
            continue
        if not scope.provider:
            if scope.source in sources or scope.source.kind == "catalog":
                yield scope, snapshot_id
        elif scope.provider in providers:
            provider = named_providers.provider_named(session.settings, scope.provider)
            if scope == named_providers.provider_scope(session, provider):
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
        files[skill.package.in_source(file.path)] = Entry("executable" if file.executable else "file", object_id)
    plugin = None if skill.package.kind.claims_folder else PluginPath.parse(skill.package.subpath)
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

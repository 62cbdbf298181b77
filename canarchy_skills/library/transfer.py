"""`cache export` and `cache import`.

Both replay the export's manifest: the exporter to learn which objects are needed, and the importer to check them
before anything is kept. An export is taken on trust only for what its branches and providers meant.
"""

from __future__ import annotations

import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from canarchy_skills.cache.objects import RecordingStore
from canarchy_skills.cache.records import GcRoot
from canarchy_skills.config import Settings
from canarchy_skills.discovery.finder import Selected
from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.discovery.verification import verify_files
from canarchy_skills.disk import archives
from canarchy_skills.disk.files import hash_file, replacing
from canarchy_skills.library import export_file, hops, named_providers, policy_check, provider_config, submodules
from canarchy_skills.library.download import download
from canarchy_skills.library.export_file import ExportedPin, ExportedScope, ExportManifest, ExportStore
from canarchy_skills.library.fetch import Request, fetch_each
from canarchy_skills.library.fetched import Fetched, Obtained
from canarchy_skills.library.location import ResolvedLocation, SourceScope, pin_location
from canarchy_skills.library.session import IndexKey, Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, Failures, SkillError, mismatch_error
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import DefinitionPath
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.protocols import LIVE, Entry, Store
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.source import Source
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.model.wording import first_few
from canarchy_skills.providers import stored
from canarchy_skills.references.reference import parse
from canarchy_skills.search.indexing import checked_listing, load_entries, read_file

# Any other error, such as a limit or a full disk, is reported as it is.
_SIGNS_OF_DAMAGE = (
    Code.CACHE_MISS,
    Code.FETCH_FAILED,
    Code.NOT_FOUND,
    Code.REVISION_NOT_FOUND,
    Code.INVALID_ARGUMENTS,
    Code.MANIFEST_INVALID,
    Code.AMBIGUOUS,
)


@dataclass(frozen=True)
class Transfer:
    """An export's file, and what it carries."""

    path: Path
    size: int
    sha256: str
    """Of the file, for the importer to check."""
    skills: Sequence[str]
    """The pins that were named. A provider brings all its own skills as well."""
    providers: Sequence[str]
    provider_skill_count: int
    """How many skills the providers bring."""


def export_cache(
    session: Session, path: Path, refs: Sequence[Request | str] | None, providers: Sequence[str]
) -> Transfer:
    """Writes skills and whole providers to a file. What the cache lacks is downloaded first."""
    requests = [_request(ref) if isinstance(ref, str) else ref for ref in refs or ()]
    if path.exists() and not export_file.may_be_replaced(path):
        raise SkillError(Code.CONFLICT, f"{path} is there already, and is not an export.", "Name another file.")
    is_whole_cache = refs is None and not providers
    if is_whole_cache:
        requests = [_request(record.pin) for record in session.cache.all_pins()]
        requests += [_request(start) for start, _ in sorted(session.cache.routes.items())]
    whole = [_whole_index(session, name) for name in dict.fromkeys(providers)]

    session.used_indexes.clear()
    skills = _fetch(session, requests, may_skip=is_whole_cache)
    for index in whole:
        skills += _fetch(session, [_request(ref) for ref in _kept_elsewhere(session, index)], may_skip=True)
    is_whole = {(index.scope, index.snapshot_id): True for index in whole}
    for key in _indexes_for_names(session, skills):
        is_whole.setdefault(key, False)
    scopes = [ExportedScope(*key, is_whole[key]) for key in is_whole]
    _load_tags(session, skills, whole)

    recording = RecordingStore(session.store)
    manifest = _replayed_manifest(session, recording, skills, scopes, may_skip=is_whole_cache)
    with replacing(path, durable=True) as file:
        archives.write_zip(file, _members(session, manifest, sorted(recording.keys)))
    return _describe(session, manifest, path)


def _replayed_manifest(
    session: Session, store: Store, skills: Sequence[Fetched], scopes: Sequence[ExportedScope], may_skip: bool
) -> ExportManifest:
    """Returns the manifest of the skills that can be replayed. `store` records the objects that they need."""
    pins = []
    for skill in {(skill.pin, str(skill.parsed_pin.start)): skill for skill in skills}.values():
        try:
            pins.append(_exported_pin(store, skill))
        except SkillError as error:
            _leave_out(session, skill.pin, error, may_skip)
    seen = session.last_known()
    manifest = ExportManifest.of(pins, scopes, seen)
    with session.nested(store=store, stored_only=manifest.local_sources) as recorded:
        _, failures = _replay(recorded, manifest)
    for exported, failure in failures.items():
        _leave_out(session, str(exported.pin), failure, may_skip)
    return ExportManifest.of([pin for pin in pins if pin not in failures], scopes, seen)


def _members(session: Session, manifest: ExportManifest, keys: Sequence[str]) -> Iterator[tuple[str, bytes, bool]]:
    """Yields the name and bytes of each member of the ZIP, and that it is not executable."""
    yield export_file.MANIFEST, json.dumps(manifest.to_json(), indent=1).encode(), False
    for key in tracked(keys, "Writing objects", session.progress):
        value = session.store.get(key)
        if value is None:
            session.cache.check_writable()  # A read-only cache forgets what it had to download.
            raise SkillError(Code.IO_FAILED, "The cache lost an object during the export.", "Try again.")
        yield export_file.member_name(key), value, False


def _request(ref: str) -> Request:
    return Request(parse(ref), allow_hidden_text=True)  # Hidden text is judged when a skill is used, on either machine.


def _whole_index(session: Session, provider_or_source: str) -> SourceIndex:
    index = named_providers.provider_or_source(session, provider_or_source)
    if index.snapshot_id == LIVE:
        raise SkillError(Code.INVALID_ARGUMENTS, f"{index.label} is a local folder.", "Export its skills by name.")
    return index


def _kept_elsewhere(session: Session, index: SourceIndex) -> Iterator[str]:
    """Yields a reference to each skill that a source offers and does not have: a catalog's, or those in submodules."""
    if index.is_catalog:
        yield from map(index.reference, index.db.rows())
    for root in submodules.with_skills(session, index):
        yield from (str(root.pin(row.subpath).start) for row in SourceIndex.at(session, root).db.rows())


def _leave_out(session: Session, ref: str, error: SkillError, may_skip: bool) -> None:
    """Warns that a skill is not exported. Raises instead if it was asked for, or if the error concerns every skill."""
    if not may_skip or error.code in (Code.CONFIG_INVALID, Code.IO_FAILED):
        raise error
    text = f"{ref} is not exported: {error.message}"
    session.warn(KindedWarning(text, MessageKind("skills are not exported"), ref))


def _fetch(session: Session, requests: Sequence[Request], may_skip: bool) -> list[Fetched]:
    skills = []
    for request, result in zip(requests, fetch_each(session, requests), strict=True):
        if isinstance(result, SkillError):
            _leave_out(session, request.ref.text, result, may_skip)
        else:
            skills.append(result)
    return skills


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
    sources = {source for skill in skills for source in skill.parsed_pin.sources}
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
    """Returns a skill's entry in the manifest. A local folder has no objects, so its files are put in `store`."""
    if skill.source.kind != "folder":
        return ExportedPin(skill.parsed_pin, skill.sha256, skill.snapshot_id)
    if private := skill.private_paths():
        message = f"This pin of {skill.name} includes secret files: {first_few(private)}."
        raise SkillError(Code.UNSAFE, message, "Update the skill, or fetch its folder again, for a pin without them.")
    files = {}
    files_in_folder = skill.listing if skill.parsed_pin.has_own_files else []
    for file in files_in_folder:
        object_id = stored.put(store, skill.read(file.path))
        files[skill.package.in_source(file.path)] = Entry("executable" if file.executable else "file", object_id)
    path = None if skill.package.kind.claims_folder else DefinitionPath.parse(skill.package.subpath)
    if path and path.entry:
        marketplace = Path(skill.source.path or "", path.file_in_source)
        if not marketplace.is_file():
            message = f"The plugin {skill.name} is exported with its marketplace, and {marketplace} is gone."
            raise SkillError(Code.NOT_FOUND, message, f"Restore {marketplace}.")
        files[path.file_in_source] = Entry("file", stored.put(store, marketplace.read_bytes()))
    return ExportedPin(skill.parsed_pin, skill.sha256, stored.put_listing(store, skill.name, files))


def import_cache(session: Session, path: Path, expected_sha256: str | None) -> Transfer:
    """Checks an export, and adds its skills to the cache and its providers to the config."""
    if not path.is_file():
        hint = "Give the path of a file that `skills cache export` wrote."
        raise SkillError(Code.NOT_FOUND, f"There is no file {path}.", hint)
    if expected_sha256 and (actual := hash_file(path)) != expected_sha256:
        raise mismatch_error(str(path), "what was asked for", expected_sha256, actual)
    session.cache.check_writable()

    settings = session.settings
    with _reporting_damage(path), archives.readable(str(path)), zipfile.ZipFile(path) as archive:
        store = ExportStore(archive, path, session.limits)
        manifest = ExportManifest.from_json(json.loads(store.read_member(export_file.MANIFEST) or b""), path)
        providers = [provider_config.setting_for(item.scope) for item in manifest.scopes if item.scope.provider]
        hint = "Export it under another name."
        for provider in providers:
            provider_config.check_name_is_free(settings, provider, hint)
        _import_skills(session, manifest, store)

    for key, resolved in manifest.seen.items():
        session.cache.seen.put(key, resolved)
    with session.nested(offline=True) as offline:
        for scope, snapshot_id, _ in manifest.scopes:
            named_providers.record_refresh(offline.cache, SourceIndex(offline, scope, snapshot_id))
        for provider in providers:
            session.reconfigure(partial(Settings.with_provider, provider=provider, switch_on=False))
        return _describe(offline, manifest, path)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turns the many ways in which a damaged or altered export fails into one error."""
    try:
        yield
    except (SkillError, LookupError, TypeError, AttributeError, ValueError) as error:
        if isinstance(error, SkillError) and error.code not in _SIGNS_OF_DAMAGE:
            raise
        message = f"{path} is not an export, or is damaged or altered. Nothing was imported."
        hint = "Export it again."
        raise SkillError(Code.INTEGRITY_MISMATCH, message, hint) from error


def _import_skills(session: Session, manifest: ExportManifest, store: ExportStore) -> None:
    """Replays the manifest from the file's objects alone. Then keeps those that it used, and the skills."""
    cache = session.cache
    recording = RecordingStore(store)
    with session.nested(store=recording, offline=True, stored_only=manifest.local_sources) as sealed:
        skills, failures = _replay(sealed, manifest)
        for error in failures.values():
            raise error
        for skill in tracked(skills, "Checking", session.progress):
            pin = skill.record.parsed_pin
            policy_check.check(sealed, pin, skill.record.files, skill.read, Revision.of(pin.revision), None)
        keys = sorted(recording.keys)
        for key in tracked(keys, "Storing objects", session.progress):
            session.store.put(key, store.get(key) or b"")
        for skill in tracked(skills, "Storing", session.progress):
            skill.store(cache)
        for exported in manifest.pins:
            cache.remember_route(exported.pin)
    snapshots = [(item.scope.source.address, item.snapshot_id) for item in manifest.scopes if item.is_whole]
    root = GcRoot(None, [skill.record.pin for skill in skills], keys, snapshots)
    cache.gc_roots.put(f"import {sha256(json.dumps(root.to_json()).encode())}", root)


def _replay(session: Session, manifest: ExportManifest) -> tuple[list[Obtained], Failures[ExportedPin]]:
    """Reads every pin and every scope, through the session's store and no other part of the cache.

    Returns the pins' skills, and the error of each pin that cannot be read.
    """
    failures = Failures[ExportedPin]()
    by_source: dict[Source, dict[ExportedPin, ResolvedLocation]] = defaultdict(dict)
    for item in manifest.pins:
        with failures.catching(item):
            if item.pin.route:
                hops.follow_pin(session, item.pin.start)
            by_source[item.pin.source][item] = pin_location(item.pin, item.snapshot_id)
    skills = []
    for locations in by_source.values():
        for item, skill in download(session, locations, failures).items():
            with failures.catching(item):
                skills.append(_as_pinned(skill, item))
    for exported in manifest.scopes:
        _read_scope(session, exported.scope, exported.snapshot_id, every_file=exported.is_whole)
    return skills, failures


def _as_pinned(skill: Obtained, exported: ExportedPin) -> Obtained:
    """Checks a replayed skill against its pin, and returns it with the record that the exporter had."""
    record = skill.record
    pin = exported.pin
    if record.sha256 != exported.sha256 or record.revision != pin.revision:
        raise mismatch_error(record.package.name, "the export's own list", exported.sha256, record.sha256)
    if pin.source.kind != "folder":
        return skill
    # Away from its neighbours, the skill may seem to own its folder.
    at_own_path = record.package._replace(subpath=pin.subpath)
    return skill._replace(record=record._replace(package=at_own_path, snapshot_id=LIVE))


def _read_scope(session: Session, scope: SourceScope, snapshot_id: str, *, every_file: bool) -> None:
    """Reads all that a scope's index is made from and, with `every_file`, the rest of its skills' files too."""
    index = SourceIndex(session, scope, snapshot_id)
    if index.is_catalog:
        index.build().close()
        return
    tree = session.open(scope.source).tree(snapshot_id)
    discovery = Discovery(tree)  # It gets no store: what was parsed before cannot be checked against anything.
    listing = checked_listing(discovery, scope.folder, offline=session.settings.offline, every_file=every_file)
    chosen = []
    for package in listing.packages:
        if isinstance(package, Package) and package.layout and (every_file or package.kind.claims_folder):
            with _skipping_invalid_skill():
                chosen.append(discovery.select(package))
    own = [selected for selected in chosen if isinstance(selected, Selected)]
    if tree.snapshot.commit and not every_file:  # Without commits, an index needs each skill's digest.
        for file in load_entries(tree, [selected.package for selected in own]):
            read_file(tree, file)
        return
    tree.backend.load([entry for selected in own for entry in selected.selection.files.values()])
    for selected in own:
        with _skipping_invalid_skill():
            verify_files(selected, snapshot_id)


@contextmanager
def _skipping_invalid_skill() -> Iterator[None]:
    """Skips a skill that is invalid or unsafe. A fetch of it will fail anywhere, and the others are unaffected."""
    try:
        yield
    except SkillError as error:
        if not error.is_package_fault:
            raise


def _describe(session: Session, manifest: ExportManifest, path: Path) -> Transfer:
    """Returns what the export at `path` carries."""
    providers = []
    skill_count = 0
    for exported in manifest.scopes:
        index = SourceIndex(session, exported.scope, exported.snapshot_id)
        if exported.is_whole or exported.scope.provider:
            providers.append(index.label)
        if exported.is_whole:
            skill_count += index.db.summary().skill_count
    pins = list(dict.fromkeys(str(exported.pin) for exported in manifest.pins))
    return Transfer(path, path.stat().st_size, hash_file(path), pins, providers, skill_count)

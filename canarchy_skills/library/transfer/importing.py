"""Checks an export, and adds what it carries to the cache and the config."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from canarchy_skills.cache.objects import RecordingStore
from canarchy_skills.cache.records import GcRoot
from canarchy_skills.config import Settings
from canarchy_skills.disk import archives
from canarchy_skills.disk.files import hash_file
from canarchy_skills.library import named_providers, policy_check
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.library.transfer import Transfer, describe, export_file
from canarchy_skills.library.transfer.export_file import ExportedPin, ExportManifest, ExportStore
from canarchy_skills.library.transfer.replay import replay
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, Failures, SkillError, mismatch_error
from canarchy_skills.model.revision import Revision

# Any other error, such as a limit or a full disk, is better told in its own words.
_SIGNS_OF_DAMAGE = (
    Code.CACHE_MISS,
    Code.FETCH_FAILED,
    Code.NOT_FOUND,
    Code.REVISION_NOT_FOUND,
    Code.INVALID_ARGUMENTS,
    Code.MANIFEST_INVALID,
    Code.AMBIGUOUS,
)


def import_cache(session: Session, path: Path, expected_sha256: str | None) -> Transfer:
    """Checks an export, and adds its skills to the cache and its providers to the config."""
    if not path.is_file():
        raise SkillError(Code.NOT_FOUND, f"There is no file {path}.", "`skills cache export FILE` writes one.")
    if expected_sha256:
        actual = hash_file(path)
        if actual != expected_sha256:
            raise mismatch_error(str(path), "what was asked for", expected_sha256, actual)
    session.cache.check_writable()

    with _reporting_damage(path), archives.readable(str(path)), zipfile.ZipFile(path) as archive:
        store = ExportStore(archive, path, session.limits)
        manifest = ExportManifest.from_json(json.loads(store.read_member(export_file.MANIFEST) or b""), path)
        _check_provider_names(session.settings, manifest)
        _import_skills(session, manifest, store)

    for key, resolved in manifest.seen.items():
        session.cache.seen.put(key, resolved)
    with session.nested(offline=True) as offline:
        for scope, snapshot_id, _ in manifest.scopes:
            named_providers.record_refresh(offline.cache, SourceIndex(offline, scope, snapshot_id))
            if scope.provider:
                provider = named_providers.setting_for(scope)
                session.reconfigure(partial(Settings.with_provider, provider=provider, switch_on=False))
        return describe(offline, manifest, path)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turns the many ways in which a damaged or altered export fails into one error."""
    try:
        yield
    except (SkillError, LookupError, TypeError, AttributeError, ValueError) as error:
        if isinstance(error, SkillError) and error.code not in _SIGNS_OF_DAMAGE:
            raise
        hint = "Nothing was imported. Export it again, and copy it whole."
        raise SkillError(Code.INTEGRITY_MISMATCH, f"{path} is no export, or is damaged or altered.", hint) from error


def _check_provider_names(settings: Settings, manifest: ExportManifest) -> None:
    hint = f"Export it under another name. Or, if you trust it, give it that source in {settings.config_file}."
    for exported in manifest.scopes:
        if exported.scope.provider:
            named_providers.check_name_is_free(settings, named_providers.setting_for(exported.scope), hint)


def _import_skills(session: Session, manifest: ExportManifest, store: ExportStore) -> None:
    """Replays the manifest from the file's objects alone. Then keeps those that it used, and the skills."""
    cache = session.cache
    recording = RecordingStore(store)
    with session.nested(recording, offline=True, stored_only=manifest.local_sources) as sealed:
        failures = Failures[ExportedPin]()
        skills = replay(sealed, manifest, failures)
        for error in failures.values():
            raise error
        for skill in skills:
            pin = skill.record.parsed_pin
            policy_check.check(sealed, pin, skill.record.files, skill.read, Revision.of(pin.revision), None)
        keys = sorted(recording.keys)
        for key in keys:
            session.store.put(key, store.get(key) or b"")
        for skill in skills:
            if not cache.folders.is_intact(skill.record.files):
                cache.folders.add(skill.record.package.name, skill.contents())
            cache.pins.put(skill.record.pin, skill.record)
    snapshots = [(item.scope.source.address, item.snapshot_id) for item in manifest.scopes if item.is_whole]
    root = GcRoot(None, [skill.record.pin for skill in skills], keys, snapshots)
    cache.gc_roots.put(f"import {sha256(json.dumps(root.to_json()).encode())}", root)

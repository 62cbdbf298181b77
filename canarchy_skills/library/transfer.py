"""One file that carries skills and providers to a machine with no network.

It is a ZIP of `export.json` and the store's objects. An import takes no bytes on trust: it fetches every
pin and reads every provider from the file's objects alone, each checked against its id, before it keeps any.
"""

from __future__ import annotations

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canarchy_skills.config import ProviderSetting
from canarchy_skills.disk import archives
from canarchy_skills.disk.files import replacing
from canarchy_skills.library import indexing, pins, registry, replay, searching, shelves
from canarchy_skills.library.fetching import Fetched, Request, fetch_all, mismatch
from canarchy_skills.library.preparing import Prepared, prepare
from canarchy_skills.library.session import LIVE, Session
from canarchy_skills.library.shelves import Place, Shelf
from canarchy_skills.library.targets import Target
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.protocols import Entry, Resolved
from canarchy_skills.model.reference import PROVIDER_NAME, parse, spell
from canarchy_skills.model.source import Source
from canarchy_skills.providers import stored

_VERSION = 1
_MANIFEST = "export.json"


@dataclass(frozen=True)
class Transfer:
    path: Path
    size: int
    skills: Sequence[str]
    """The pins that were named. A provider brings all its own skills as well."""
    providers: Sequence[str]


def export(session: Session, path: Path, requests: Sequence[Request], providers: Sequence[str]) -> Transfer:
    if path.exists() and not _is_export(path):
        raise SkillError(Code.CONFLICT, f"{path} is there already, and is no export.", "Name another file.")
    opened = [searching.shelf_named(session, name) for name in providers]
    fetched = fetch_all(session, requests)
    for shelf in opened:
        if shelf.version == LIVE:
            raise SkillError(
                Code.INVALID_ARGUMENTS, f"{shelf.label} is a local folder.", "Copy it, or export its skills."
            )
        if shelf.place.source.kind == "catalog":
            fetched += _catalog_entries(session, shelf)
    recording = replay.Recording(session.store)
    with session.fork(recording) as recorded:
        described = [_describe(recorded, one) for one in {one.pin: one for one in fetched}.values()]
        _replay(recorded, described, [(shelf.place, shelf.version) for shelf in opened])
    manifest = {
        "version": _VERSION,
        "pins": described,
        "providers": [
            {
                "name": s.place.provider,
                "source": spell(s.place.source.address, s.place.scope),
                "rev": s.place.rev,
                "version": s.version,
            }
            for s in opened
        ],
        "seen": session.resolved,
    }

    def members() -> Iterator[tuple[str, bytes, bool]]:
        yield _MANIFEST, json.dumps(manifest, indent=1).encode(), False
        for key in sorted(recording.keys):
            yield _member(key), session.store.get(key) or b"", False

    with replacing(path, durable=True) as file:
        archives.write_zip(file, members())
    return Transfer(path, path.stat().st_size, [item["pin"] for item in described], [shelf.label for shelf in opened])


def _catalog_entries(session: Session, shelf: Shelf) -> Iterator[Fetched]:
    for result in searching.everything(shelf):
        try:
            yield from fetch_all(session, [Request(parse(result.source_ref), allow_hidden_text=True)])
        except SkillError as error:
            session.warn(f"{result.source_ref} is not exported: {error.message}")


def _describe(session: Session, fetched: Fetched) -> dict[str, str]:
    pinned = pins.recorded(session.cache, fetched.pin)
    version = pinned.version if pinned else fetched.revision
    if version == LIVE:  # A folder has no objects, so the skill's own files stand in for it.
        files = {
            fetched.skill.in_source(file.path): Entry(
                "executable" if file.executable else "file",
                stored.put(session.store, fetched.read(file.path)),
            )
            for file in fetched.listing
        }
        version = stored.put_listing(session.store, fetched.name, files)
    return {"pin": fetched.pin, "sha256": fetched.sha256, "version": version}


def _replay(session: Session, described: list[dict[str, str]], places: list[tuple[Place, str]]) -> list[Prepared]:
    by_source: dict[Source, list[tuple[Target, str]]] = defaultdict(list)
    for item in described:
        target = replay.target_of(item["pin"], item["version"])
        by_source[target.source].append((target, item["sha256"]))
    checked = []
    for source, group in by_source.items():
        if source.kind != "git" and source.is_path:
            session.providers[source] = stored.StoredProvider(source, session.store, session.network)
        for (target, expected), prepared in zip(group, prepare(session, [t for t, _ in group]), strict=True):
            pinned = prepared.pinned
            if pinned.sha256 != expected or pinned.revision != target.revision:
                raise mismatch(pinned.skill.name, "the export's own list", expected, pinned.sha256)
            if source.kind == "folder":  # Away from its neighbours, the skill may seem to own its folder.
                prepared = prepared._replace(
                    pinned=pinned._replace(skill=pinned.skill._replace(subpath=str(target.word)), version=LIVE)
                )
            checked.append(prepared)
    for place, version in places:
        if place.source.kind == "catalog":
            indexing.build(session, place.source, version, "").close()
        else:
            replay.read_all(session, place, version)
    return checked


def import_(session: Session, path: Path) -> Transfer:
    if not path.is_file():
        raise SkillError(Code.NOT_FOUND, f"There is no file {path}.", "`skills cache export` writes one.")
    try:
        with archives.readable(str(path)), zipfile.ZipFile(path) as archive:
            return _import(session, path, _Contents(archive, path, session.limits))
    except (SkillError, LookupError, TypeError, AttributeError) as error:
        if isinstance(error, SkillError) and error.code not in _SIGNS_OF_DAMAGE:
            raise
        hint = "Nothing was imported. Export it again, and copy it whole."
        raise SkillError(Code.INTEGRITY_MISMATCH, f"{path} is no export, or is damaged or altered.", hint) from error


_SIGNS_OF_DAMAGE = (
    *(Code.CACHE_MISS, Code.FETCH_FAILED, Code.NOT_FOUND, Code.REVISION_NOT_FOUND),
    *(Code.INVALID_ARGUMENTS, Code.MANIFEST_INVALID, Code.AMBIGUOUS),
)


def _import(session: Session, path: Path, contents: _Contents) -> Transfer:
    manifest = json.loads(contents.read(_MANIFEST) or b"")
    if manifest["version"] != _VERSION:
        message = f"{path} is an export of version {manifest['version']}."
        raise SkillError(Code.SCHEMA_UNSUPPORTED, message, f"This release reads version {_VERSION}. Upgrade it.")
    places = [(_place(session, item), str(item["version"])) for item in manifest["providers"]]
    seen = {str(key): Resolved(*(part and str(part) for part in value)) for key, value in manifest["seen"].items()}
    recording, cache = replay.Recording(contents), session.cache
    with session.fork(recording, offline=True) as sealed:
        checked = _replay(sealed, manifest["pins"], places)
        for key in recording.keys:
            session.store.put(key, contents.get(key) or b"")
        for prepared in checked:
            if not cache.folders.is_whole(prepared.pinned.files):
                cache.folders.add(prepared.contents())
            prepared.pinned.save(cache)
    names = [prepared.pinned.pin for prepared in checked]
    hold = {"lock": None, "pins": names, "keys": sorted(recording.keys)}
    cache.holds.put(f"import {sha256(json.dumps(hold).encode())}", hold)
    for key, resolved in seen.items():
        cache.seen.put(key, resolved)
    with session.fork(offline=True) as offline:
        for place, version in places:
            offline.remember(place.source, place.rev, Resolved(version))
            shelves.note_refresh(offline, Shelf(offline, place, version))
            if place.provider:
                session.settings = session.settings.with_provider(_setting(place))
    return Transfer(path, path.stat().st_size, names, [place.provider or place.key for place, _ in places])


def _place(session: Session, item: Any) -> Place:
    ref = searching.source_reference(item["source"], item["rev"])
    is_named = item["name"] is None or (re.fullmatch(PROVIDER_NAME, item["name"]) and item["name"].lower() != "starter")
    if not is_named or ref.tail or not ref.source or ref.source.kind == "folder":
        raise ValueError("a provider is malformed")
    place = shelves.place_of(session, ref, item["name"] and item["name"].lower())
    if place.provider:
        registry.check_free(session, _setting(place))
    return place


def _setting(place: Place) -> ProviderSetting:
    return ProviderSetting(str(place.provider), spell(place.source.address, place.scope), place.rev, active=True)


class _Contents:
    """An export's objects, as a store."""

    def __init__(self, archive: zipfile.ZipFile, path: Path, limits: Limits) -> None:
        self._archive, self._limits = archive, limits
        self._members = {info.filename: info for info in archive.infolist()}
        limits.check_inflation(sum(info.file_size for info in self._members.values()), path.stat().st_size, str(path))

    def read(self, name: str) -> bytes | None:
        if not (info := self._members.get(name)):
            return None
        self._limits.check("file_bytes", info.file_size - 1, "An object in the export")  # One byte is Git's type.
        return archives.read_zip_member(self._archive, info)

    def get(self, key: str) -> bytes | None:
        # What a format once parsed cannot be checked against anything, so it never travels.
        return None if key.startswith("parsed:") else self.read(_member(key))

    def missing(self, keys: Collection[str]) -> set[str]:
        return {key for key in keys if key.startswith("parsed:") or _member(key) not in self._members}

    def put(self, key: str, value: bytes) -> None:
        raise ValueError("an object is missing")


def _member(key: str) -> str:
    return f"objects/{key.replace(':', '/')}"


def _is_export(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return path.is_file() and not path.stat().st_size
    with archives.readable(str(path)), zipfile.ZipFile(path) as archive:
        return _MANIFEST in archive.namelist()

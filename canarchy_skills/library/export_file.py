"""The format of the file that carries skills and providers to a machine with no network.

It is a ZIP of the store's objects, as `objects/git/<id>`, `objects/sha256/<hash>` and `objects/tags/<commit>`, and of
`export.json`:

    version   1
    pins      each one's `pin`, its `sha256`, as `version` the id of the snapshot that it is in, and as `via` the
              `start` of any route that led to it
    shelves   the scopes: each one's `provider` or null, `source`, `rev`, snapshot id as `version`, and whether
              it is `whole` or only an index
    seen      the snapshot that each branch or tag meant
"""

from __future__ import annotations

import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canarchy_skills.disk import archives
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.provider_config import RESERVED_NAMES
from canarchy_skills.library.session import is_about
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import normalized
from canarchy_skills.model.protocols import Resolved
from canarchy_skills.model.revision import is_commit_id
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import PROVIDER_NAME, format_reference, parse

VERSION = 1
MANIFEST = "export.json"


class ExportedPin(NamedTuple):
    pin: Pin
    sha256: str
    snapshot_id: str

    def to_json(self) -> dict[str, Any]:
        fields = {"pin": str(self.pin), "sha256": self.sha256, "version": self.snapshot_id}
        return {**fields, "via": str(self.pin.start)} if self.pin.route else fields

    @classmethod
    def from_json(cls, value: Any) -> ExportedPin:
        return cls(Pin.parse(value["pin"], value.get("via")), value["sha256"], _snapshot_id(value))


class ExportedScope(NamedTuple):
    scope: SourceScope
    snapshot_id: str
    is_whole: bool
    """Whether all its skills' files come along, and not only what its index is made from."""

    def to_json(self) -> dict[str, Any]:
        scope = self.scope
        return {
            "provider": scope.provider,
            "source": format_reference(scope.source.address, scope.folder),
            "rev": scope.rev.text if scope.rev else None,
            "version": self.snapshot_id,
            "whole": self.is_whole,
        }

    @classmethod
    def from_json(cls, value: Any) -> ExportedScope:
        ref = parse(value["source"], rev=value["rev"])
        if ref.tail or not ref.source or ref.source.kind == "folder":
            raise ValueError("a source is malformed")
        provider = value["provider"]
        if provider is not None:
            if not re.fullmatch(PROVIDER_NAME, provider) or provider.lower() in RESERVED_NAMES:
                raise ValueError("a provider's name is malformed")
            provider = provider.lower()
        scope = SourceScope(ref.source, normalized(ref.skill or ""), ref.rev, provider)
        return cls(scope, _snapshot_id(value), bool(value["whole"]))


class ExportManifest(NamedTuple):
    """What an export carries."""

    pins: Sequence[ExportedPin]
    scopes: Sequence[ExportedScope]
    seen: Mapping[str, Resolved]

    @classmethod
    def of(
        cls, pins: Sequence[ExportedPin], scopes: Sequence[ExportedScope], seen: Mapping[str, Resolved]
    ) -> ExportManifest:
        """Returns a manifest with only those of the branches and tags in `seen` that lead to what it carries."""
        sources: dict[str, set[Source]] = defaultdict(set)
        for pin, _, snapshot_id in pins:
            sources[snapshot_id].add(pin.source)
            sources[pin.start.revision].add(pin.start.source)
        for exported in scopes:
            sources[exported.snapshot_id].add(exported.scope.source)
        relevant = {}
        for key in sorted(seen):
            if any(is_about(key, source) for source in sources[seen[key].snapshot_id]):
                relevant[key] = seen[key]
        return cls(pins, scopes, relevant)

    @property
    def local_sources(self) -> set[Source]:
        """The pins' local folders and archives, which a replay reads from the store and not from their paths."""
        sources = {exported.pin.source for exported in self.pins}
        return {source for source in sources if source.is_path and source.kind != "git"}

    def to_json(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "pins": [pin.to_json() for pin in self.pins],
            "shelves": [scope.to_json() for scope in self.scopes],
            "seen": {key: resolved.to_json() for key, resolved in self.seen.items()},
        }

    @classmethod
    def from_json(cls, value: Any, path: Path) -> ExportManifest:
        """Reads the manifest of the file at `path`. Malformed JSON raises whichever built-in error it causes."""
        version = int(value["version"])
        if version != VERSION:
            message = f"{path} is an export of version {version}."
            hint = f"Upgrade skills, which now reads only up to version {VERSION}."
            raise SkillError(Code.SCHEMA_UNSUPPORTED, message, hint)
        pins = [ExportedPin.from_json(pin) for pin in value["pins"]]
        scopes = [ExportedScope.from_json(scope) for scope in value["shelves"]]
        seen = {}
        for key, parts in value["seen"].items():
            seen[key] = Resolved.from_json([str(part) if part else None for part in parts])
        manifest = cls.of(pins, scopes, seen)
        if len(manifest.seen) != len(seen):
            raise ValueError("a branch leads to something that is not here")
        return manifest


def _snapshot_id(value: Any) -> str:
    if not is_commit_id(value["version"]):
        raise ValueError("a snapshot id is malformed")
    return str(value["version"])


def member_name(key: str) -> str:
    """Returns where in the ZIP the store's object `key` goes."""
    return f"objects/{key.replace(':', '/')}"


def may_be_replaced(path: Path) -> bool:
    """Whether the file at `path` is an export, or is empty."""
    if not zipfile.is_zipfile(path):
        return path.is_file() and not path.stat().st_size
    with archives.readable(str(path)), zipfile.ZipFile(path) as archive:
        return MANIFEST in archive.namelist()


class ExportStore:
    """An export's objects, as a read-only store."""

    def __init__(self, archive: zipfile.ZipFile, path: Path, limits: Limits) -> None:
        self._archive = archive
        self._limits = limits
        self._members = {info.filename: info for info in archive.infolist()}
        inflated = sum(info.file_size for info in self._members.values())
        limits.check_inflation(inflated, path.stat().st_size, str(path))

    def read_member(self, name: str) -> bytes | None:
        info = self._members.get(name)
        if not info:
            return None
        self._limits.check("file_bytes", info.file_size - 1, "An object in the export")  # One byte is Git's type.
        return archives.read_zip_member(self._archive, info)

    def get(self, key: str) -> bytes | None:
        return self.read_member(member_name(key))

    def missing(self, keys: Collection[str]) -> set[str]:
        return {key for key in keys if member_name(key) not in self._members}

    def put(self, key: str, value: bytes) -> None:
        raise ValueError("an object was found on this machine, and not in the file")

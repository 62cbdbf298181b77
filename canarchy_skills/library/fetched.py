"""What a fetch gives: a skill in the cache, and the patch that it may have."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from canarchy_skills.cache import Cache
from canarchy_skills.cache.records import PinRecord
from canarchy_skills.disk.files import read_known_file
from canarchy_skills.library.location import ResolvedLocation
from canarchy_skills.model.digest import File, Mentions, sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package
from canarchy_skills.model.protocols import Backend, Read
from canarchy_skills.model.revision import Revision, short
from canarchy_skills.model.source import Source, owner
from canarchy_skills.model.wording import command_hint
from canarchy_skills.references.pin import Pin, SourceRevision


class Patch(NamedTuple):
    """A project's edits of a skill. `formats/patch.py` has the format."""

    path: str
    """Its file, from the project's root."""
    data: bytes

    @property
    def sha256(self) -> str:
        return sha256(self.data)


class Obtained(NamedTuple):
    """A skill that was found in the cache, or downloaded and hashed. It has yet to be checked against a request."""

    location: ResolvedLocation
    record: PinRecord
    read: Read
    """Reads one of its files, with no further request."""
    backend: Backend | None = None
    """The one that it was downloaded through. None for a cache hit."""

    @property
    def pin(self) -> Pin:
        return Pin.of(self.location.source, self.record.package, self.record.revision, self.location.route)

    def store(self, cache: Cache) -> bool:
        """Writes its folder and then its record. Returns whether the cache had that folder intact."""
        was_intact = cache.folders.is_intact(self.record.files)
        if not was_intact:
            cache.check_writable()
            cache.folders.add(self.record.package.name, self.record.files, self._as_hashed)
        cache.pins.put(self.record.pin, self.record)
        return was_intact

    def _as_hashed(self, file: File) -> bytes:
        data = self.read(file.path)
        may_have_changed = not (self.backend and self.backend.ids_are_hashes)
        if may_have_changed and File.of(file.path, data, file.executable) != file:
            raise SkillError(Code.INTEGRITY_MISMATCH, f"{file.path} changed while it was read.", "Try again.")
        return data


@dataclass(frozen=True, kw_only=True)
class Fetched:
    """A skill in the cache. `path` is its read-only folder, and `pin` gives these bytes on any machine."""

    PRINTED: ClassVar[Sequence[str]] = (
        *("ref", "provider", "name", "publisher", "version", "format", "source_ref", "revision", "sha256", "pin"),
        *("path", "local_manifest_path", "local_entry_path", "is_cached", "copied_to"),
    )
    """The fields and properties that its JSON always has, in order."""

    ref: str
    provider: str | None
    sha256: str
    path: Path
    is_cached: bool
    copied_to: Path | None = None
    parsed_pin: Pin
    snapshot_id: str = field(repr=False)
    """What the source's back end can open to see the skill, and all around it."""
    package: Package = field(repr=False)
    listing: Sequence[File] = field(repr=False)
    """Sorted by path."""
    mentions: Mentions = field(repr=False, compare=False)
    requested: Revision | None = field(repr=False)
    """The branch, tag or commit that updates follow in the source of the pin's `start`. None is its default."""
    tag: str | None = field(repr=False)
    """The tag that the revision asked for came to, if any."""
    patch: Patch | None = field(default=None, repr=False)
    """With one, the paths, `package` and `listing` are those of the patched skill. `sha256` is still the pin's."""
    unpatched: Fetched | None = field(default=None, repr=False)

    def read(self, path: str) -> bytes:
        """Returns one of the files in `listing`. The digest covers no others."""
        at = bisect_left(self.listing, path, key=attrgetter("path"))
        if at == len(self.listing) or self.listing[at].path != path:
            hint = f"Run {command_hint('show', self.pin)} to list its files."
            raise SkillError(Code.NOT_FOUND, f"{self.name} has no file {path}.", hint).amended(subject=self.name)
        return read_known_file(f"{self.path}/{path}", self.listing[at].size)  # `Path` takes as long as the reading.

    def private_paths(self) -> list[str]:
        """Returns the user's own secret files among `listing`. Only an earlier release's pin of a folder has any."""
        if self.source.kind != "folder" or not self.source.path or not self.parsed_pin.has_own_files:
            return []
        from canarchy_skills.providers.ignores import Ignores  # It imports dulwich.

        root = Path(self.source.path).resolve()
        ignores = Ignores(root, Limits())
        private = []
        for file in self.listing:
            read = partial(self.read, file.path)
            if ignores.is_private(str(root / self.package.in_source(file.path)), [file.path], read, read):
                private.append(file.path)
        return private

    @property
    def pin(self) -> str:
        return str(self.parsed_pin)

    @property
    def source(self) -> Source:
        return self.parsed_pin.source

    @property
    def source_ref(self) -> str:
        return self.source.address

    @property
    def revision(self) -> str:
        return self.parsed_pin.revision

    @property
    def origin(self) -> SourceRevision | None:
        """The source and the commit that a marketplace lists for this plugin, if its files are in another source."""
        return None if self.parsed_pin.has_own_files else self.parsed_pin.remote

    @property
    def name(self) -> str:
        return self._published.name

    @property
    def publisher(self) -> str | None:
        return self._published.publisher or owner(self.source_ref)

    @property
    def version(self) -> str:
        return self._published.version or short(self.revision)

    @property
    def format(self) -> str:
        return self.package.format

    @property
    def local_manifest_path(self) -> Path:
        return self.path / self.package.manifest

    @property
    def local_entry_path(self) -> Path | None:
        return self.path / self.package.entry if self.package.entry else None

    @property
    def _published(self) -> Package:
        """The skill as its source has it. A patch changes neither its name, its publisher nor its version."""
        return (self.unpatched or self).package

    def to_json(self) -> dict[str, Any]:
        printed = {name: getattr(self, name) for name in self.PRINTED}
        return {**printed, "origin": self.origin.to_json()} if self.origin else printed

"""Parses a tree's manifests, each once. What a format made of a file is also stored, by the file's id."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from canarchy_skills.discovery.tree import Tree
from canarchy_skills.formats import FORMATS
from canarchy_skills.formats.base import Format, Parsed
from canarchy_skills.model.errors import LimitExceeded, Problem, SkillError
from canarchy_skills.model.protocols import Entry, Store

_CRC_BYTES = 4


class ManifestFile(NamedTuple):
    """A file that a format wants to parse."""

    format: Format
    name: str
    entry: Entry


OnDownload = Callable[[ManifestFile], None]
"""Takes a valid manifest while others are still being downloaded, for work that can use the wait."""


class ManifestParser:
    """With a `store`, a file that was parsed before is neither downloaded nor parsed again."""

    def __init__(self, tree: Tree, store: Store | None, on_download: OnDownload | None) -> None:
        self._on_download = on_download
        self._tree = tree
        self._store = store if tree.backend.ids_are_hashes else None
        self._parsed: dict[ManifestFile, Parsed | None] = {}

    def parse(self, file: ManifestFile) -> Parsed | None:
        """Returns what the file's format makes of it, or None if it is not a manifest of that format."""
        if file not in self._parsed:
            self._parsed[file] = self._stored_or_parsed(file)
        return self._parsed[file]

    def parse_all(self, files: set[ManifestFile], links: Collection[Entry], others: Collection[Entry] = ()) -> None:
        """Downloads these files, links and `others` in one request, and reads them all.

        The cache keeps only what is read, and the same work must be possible offline later.
        """
        by_key = {self._key(file): file for file in files - self._parsed.keys()}
        unstored = self._store.missing(by_key) if self._store else by_key
        awaited = {by_key[key].entry: by_key[key] for key in unstored}

        def parse_on_arrival(entry: Entry) -> None:
            file = awaited.get(entry)
            if file and self._on_download:
                parsed = self._parse_anew(file)
                self._parsed[file] = parsed
                if parsed and parsed.is_valid:
                    self._on_download(file)

        self._tree.backend.load([*links, *others, *awaited], on_arrival=parse_on_arrival)
        for link in links:
            self._tree.target(link)
        for entry in others:
            with suppress(SkillError):  # Whoever needs this file will meet the error again.
                self._tree.backend.read(entry)
        for file in by_key.values():
            self.parse(file)

    def _key(self, file: ManifestFile) -> str:
        """Returns the store's key for a result, which names all that the result depends on."""
        limits = self._tree.limits
        format = f"{file.format.NAME}.{FORMATS[file.format.NAME]}"
        settings = f"{limits.manifest_bytes}.{limits.manifest_depth}.{limits.entry_bytes}"
        return f"parsed:{format}.{settings}:{file.name!a}:{file.entry.id}"

    def _stored_or_parsed(self, file: ManifestFile) -> Parsed | None:
        stored = self._store.get(self._key(file)) if self._store else None
        if not stored or stored != _with_crc(stored[_CRC_BYTES:]):
            return self._parse_anew(file)
        value = json.loads(stored[_CRC_BYTES:])
        return Parsed.from_json(value) if value else None

    def _parse_anew(self, file: ManifestFile) -> Parsed | None:
        try:
            data = self._tree.backend.read(file.entry)
        except LimitExceeded as error:
            if error.limit != "file_bytes":
                raise
            return Parsed({}, problems=[Problem.of(error)])
        parsed = file.format.parse(file.name, data, self._tree.limits)
        if self._store:
            value = parsed.to_json() if parsed else None
            self._store.put(self._key(file), _with_crc(json.dumps(value).encode()))
        return parsed


def _with_crc(data: bytes) -> bytes:
    """Puts its CRC-32 before a result, which has no id to be checked against."""
    return zlib.crc32(data).to_bytes(_CRC_BYTES) + data

"""Finds and parses a tree's manifests, each once. The results are also stored, by the file's id."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, cast

from canarchy_skills import formats
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.formats import FORMATS
from canarchy_skills.formats.base import Answer, Folder, Parsed, Surroundings
from canarchy_skills.model.errors import LimitExceeded, Problem, SkillError
from canarchy_skills.model.package import Found
from canarchy_skills.model.paths import DEFINING_MANIFESTS, MARKETPLACES, base, join
from canarchy_skills.model.protocols import Entry, Packaging, Store

_CRC_BYTES = 4
_DEFINITION_NAMES = sorted({base(file) for file in (*DEFINING_MANIFESTS, *MARKETPLACES)})


class ManifestFile(NamedTuple):
    """A file that a format wants to parse."""

    format: str
    name: str
    entry: Entry


OnDownload = Callable[[ManifestFile], None]
"""Takes a valid manifest while others are still being downloaded, for work that can use the wait."""


class Manifests:
    """The manifests of one tree. It is the `Surroundings` that a format may ask about other files.

    With a `store`, a file that was parsed before is neither downloaded nor parsed again.
    """

    def __init__(self, tree: Tree, store: Store | None, on_download: OnDownload | None) -> None:
        self._tree = tree
        self._store = store if tree.backend.ids_are_hashes else None
        self._on_download = on_download
        self._parsed: dict[ManifestFile, Parsed | None] = {}
        self._wants_by_listing: dict[int, Mapping[str, list[str]]] = {}
        self._folders_under: dict[str, list[str]] = {}
        self._definition_files: dict[str, dict[str, Entry]] = {}
        self._answers: dict[object, object] = {}

    @property
    def packaging(self) -> Packaging | None:
        return self._tree.snapshot.packaging

    def children(self, folder: str) -> Mapping[str, Entry]:
        return self._tree.children(folder)

    def is_file(self, path: str) -> bool:
        return self._tree.file(path) is not None

    def folder(self, format: str, path: str) -> Folder:
        manifests = {file.name: parsed for file in self.files(format, path) if (parsed := self.parse(file))}
        return Folder(format, path, base(path) or self._tree.snapshot.name, manifests, self)

    def every_folder(self, format: str) -> list[Folder]:
        return [self.folder(format, path) for path in self._load_under("", [format])]

    def once(self, question: Callable[[Surroundings], Answer]) -> Answer:
        if question not in self._answers:
            self._answers[question] = question(self)
        return cast(Answer, self._answers[question])

    def build(self, format: str, path: str) -> list[Found]:
        """Returns the packages that a format makes of a folder."""
        folder = self.folder(format, path)
        return list(formats.load(format).build(folder)) if folder.parsed else []

    def folders(self, top: str, also_load: Collection[Entry] = ()) -> list[str]:
        """Returns the folders from `top` down that have a file with a manifest's name.

        The first call downloads the manifests, and `also_load` in the same request.
        """
        if top not in self._folders_under:
            self._folders_under[top] = self._load_under(top, FORMATS, also_load)
        return self._folders_under[top]

    def definition_files(self, top: str) -> Mapping[str, Entry]:
        """Returns the files and links under `top` whose names a `DefinitionPath` may have, by path."""
        if top not in self._definition_files:
            self._definition_files[top] = {
                join(folder, name): children[name]
                for folder, children in self._tree.walk(top)
                for name in _DEFINITION_NAMES
                if name in children and children[name].kind != "folder"
            }
        return self._definition_files[top]

    def wants(self, children: Mapping[str, Entry]) -> Mapping[str, list[str]]:
        """Returns the names that each format wants of a listing, for the formats that want any."""
        if not children:
            return {}
        listing = id(children)  # A listing is one object, however many folders share it.
        if listing not in self._wants_by_listing:
            wants = {format: formats.load(format).wants(children) for format in FORMATS}
            self._wants_by_listing[listing] = {format: names for format, names in wants.items() if names}
        return self._wants_by_listing[listing]

    def files(self, format: str, folder: str, follow_links: bool = True) -> Iterator[ManifestFile]:
        """Yields the files that a format wants of a folder. A wanted name may be a path into a subfolder."""
        children = self.children(folder)
        for name in self.wants(children).get(format, ()):
            if name in children and children[name].is_file:
                yield ManifestFile(format, name, children[name])
            elif follow_links or children[name.partition("/")[0]].kind != "link":
                entry = self._tree.file(join(folder, name))
                if entry:
                    yield ManifestFile(format, name, entry)

    def parse(self, file: ManifestFile) -> Parsed | None:
        """Returns what the file's format makes of it, or None if it is not a manifest of that format."""
        if file not in self._parsed:
            self._parsed[file] = self._stored_or_parsed(file)
        return self._parsed[file]

    def _load_under(self, top: str, wanted: Collection[str], also_load: Collection[Entry] = ()) -> list[str]:
        """Returns the folders that may have a package of these formats, after parsing their manifests in one batch."""
        folders = []
        links: set[Entry] = set()
        seen_listings: set[int] = set()
        for path, children in self._tree.walk(top):
            if id(children) not in seen_listings:
                seen_listings.add(id(children))
                links.update(entry for entry in children.values() if entry.kind == "link")
            if not self.wants(children).keys().isdisjoint(wanted):
                folders.append(path)
                self._tree.limits.check("source_skills", len(folders), self._tree.address)

        def files_in(paths: list[str], *, follow_links: bool) -> set[ManifestFile]:
            files: set[ManifestFile] = set()
            for path in paths:
                for format in self.wants(self.children(path)).keys() & wanted:
                    files.update(self.files(format, path, follow_links))
            return files

        # Links are tiny, so they all come along. A manifest that only a link leads to takes a second request.
        self._parse_all(files_in(folders, follow_links=False), links, also_load)
        if links:
            with_links = [path for path in folders if not links.isdisjoint(self.children(path).values())]
            self._parse_all(files_in(with_links, follow_links=True), links)
        return sorted(folders)

    def _parse_all(self, files: set[ManifestFile], links: Collection[Entry], others: Collection[Entry] = ()) -> None:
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
        format = f"{file.format}.{FORMATS[file.format]}"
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
        parsed = formats.load(file.format).parse(file.name, data, self._tree.limits)
        if self._store:
            value = parsed.to_json() if parsed else None
            self._store.put(self._key(file), _with_crc(json.dumps(value).encode()))
        return parsed


def _with_crc(data: bytes) -> bytes:
    """Puts its CRC-32 before a result, which has no id to be checked against."""
    return zlib.crc32(data).to_bytes(_CRC_BYTES) + data

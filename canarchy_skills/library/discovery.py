"""Finding skills in a tree: asks each format what it wants, reads that in one batch, and lets it build."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice

from canarchy_skills import formats
from canarchy_skills.formats.seam import Folder, Format, Parsed, Problem
from canarchy_skills.library.tree import Tree
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, join, parent
from canarchy_skills.model.protocols import Entry, Packaging, Store
from canarchy_skills.model.skill import Found

_Wanted = list[tuple[Format, str, Entry]]


class Reader:
    """With a `store`, what was parsed before is not downloaded or parsed again."""

    def __init__(self, tree: Tree, store: Store | None = None) -> None:
        self.tree = tree
        self.formats = [formats.load(name) for name in formats.FORMATS]
        self._store = store if tree.provider.ids_are_hashes else None
        self._parsed: dict[str, Parsed | None] = {}
        self._everywhere: dict[str, dict[str, Mapping[str, Parsed]]] = {}
        limits = tree.limits
        self._settings = f"{limits.manifest_bytes}.{limits.manifest_depth}.{limits.entry_bytes}"

    def at(self, path: str) -> list[Found]:
        """The skills of the folder at `path`, or the one whose manifest or entry is there."""
        node = self.tree.find(path)
        if node and node.entry.kind == "folder":
            return self._in(node.path)
        folder = self.tree.find(parent(path))
        if not folder or base(path) not in self.tree.children(folder.path):
            return []
        found, path = self._in(folder.path), join(folder.path, base(path))
        named = [item for item in found if path in (item.subpath, item.entry_in_source)]
        return named or (found if self._is_wanted([base(path)]) else [])

    def likely_files(self, path: str) -> list[Entry]:
        """What a skill at `path` will probably need, so that its manifest and its files come in one request."""
        node = self.tree.find(path)
        folder = path if node and node.entry.kind == "folder" else parent(path) if node else None
        if folder is None or not self._is_wanted(children := self.tree.children(folder)):
            return []
        manifests = [children[name] for format in self.formats for name in format.wants(children) if name in children]
        is_whole_folder = folder == path or base(path).lower() == "skill.md"
        if not is_whole_folder or not folder:  # At the root, a file of a familiar name is often another tool's.
            return [entry for entry in manifests if entry.kind != "folder"]
        most = self.tree.limits.skill_files
        folders = islice(self.tree.walk(folder), most)
        files = list(
            islice((e for _, held in folders for e in held.values() if e.is_file or e.kind == "link"), most + 1)
        )
        return files if len(files) <= most else []

    def everything(self, top: str) -> list[Found]:
        folders = self._prepare(top, self.formats)
        return [item for folder in folders for item in self._in(folder)]

    def folder(self, format: Format, path: str) -> Folder:
        return Folder(path, base(path) or self.tree.snapshot.name, self.parsed(format, path), self)

    @property
    def packaging(self) -> Packaging | None:
        return self.tree.snapshot.packaging

    def children(self, folder: str) -> Mapping[str, Entry]:
        return self.tree.children(folder)

    def is_file(self, path: str) -> bool:
        node = self.tree.find(path)
        return bool(node and node.entry.is_file)

    def parsed(self, format: Format, folder: str) -> Mapping[str, Parsed]:
        results = {name: self._parse(format, name, entry) for _, name, entry in self._wanted(format, folder)}
        return {name: parsed for name, parsed in results.items() if parsed}

    def parsed_everywhere(self, format: Format) -> Mapping[str, Mapping[str, Parsed]]:
        if format.NAME not in self._everywhere:
            self._everywhere[format.NAME] = {path: self.parsed(format, path) for path in self._prepare("", [format])}
        return self._everywhere[format.NAME]

    def _in(self, path: str) -> list[Found]:
        for format in self.formats:
            if (folder := self.folder(format, path)).parsed and (found := format.build(folder)):
                return list(found)
        children = self.tree.children(path)
        dangling: list[Found] = [
            folder.broken(format.NAME, None, name, [_DANGLING])
            for format in self.formats
            for name in format.wants(children)[:1]
            if children[name].kind == "link" and not self.is_file(join(path, name))
        ]
        return dangling[:1]

    def _prepare(self, top: str, wanted_formats: list[Format]) -> list[str]:
        """The folders that may hold a skill, once every manifest and link in them is at hand."""
        folders, links = [], set[Entry]()
        is_wanted: dict[int, bool] = {}  # A listing is one object, however many folders share it.
        for path, children in self.tree.walk(top):
            if id(children) not in is_wanted:
                is_wanted[id(children)] = any(format.wants(children) for format in wanted_formats)
                links.update(entry for entry in children.values() if entry.kind == "link")
            if is_wanted[id(children)]:
                folders.append(path)
                self.tree.limits.check("source_skills", len(folders), self.tree.address)
        # Links are tiny, so they all ride along. A manifest that only a link leads to takes a second request.
        for follow_links in (False, True) if links else (False,):
            wanted = [
                w for path in folders for format in wanted_formats for w in self._wanted(format, path, follow_links)
            ]
            keys = {self._key(*item): item[2] for item in wanted}
            absent = self._store.missing(keys) if self._store else keys
            self.tree.provider.load([*links, *(keys[key] for key in absent)])
        return sorted(folders)

    def _is_wanted(self, names: Iterable[str]) -> bool:
        return any(format.wants([*names]) for format in self.formats)

    def _wanted(self, format: Format, folder: str, follow_links: bool = True) -> _Wanted:
        children, wanted = self.tree.children(folder), []
        for name in format.wants(children):
            if follow_links or children[name.partition("/")[0]].kind != "link":
                node = self.tree.find(join(folder, name))
                wanted += [(format, name, node.entry)] if node and node.entry.is_file else []
        return wanted

    def _key(self, format: Format, name: str, entry: Entry) -> str:
        return f"parsed:{format.NAME}.{formats.FORMATS[format.NAME]}.{self._settings}:{name!a}:{entry.id}"

    def _parse(self, format: Format, name: str, entry: Entry) -> Parsed | None:
        key = self._key(format, name, entry)
        if key not in self._parsed:
            self._parsed[key] = self._stored_or_parsed(key, format, name, entry)
        return self._parsed[key]

    def _stored_or_parsed(self, key: str, format: Format, name: str, entry: Entry) -> Parsed | None:
        if self._store and (stored := self._store.get(key)):
            with suppress(ValueError, TypeError):
                value = json.loads(stored)
                return value and Parsed(value[0], value[1], [Problem(*problem) for problem in value[2]])
        try:
            data = self.tree.provider.read(entry)
        except SkillError as error:
            if error.detail.get("limit") != "file_bytes":
                raise
            return Parsed({}, problems=[Problem(error.code, error.message, error.hint)])
        parsed = format.parse(name, data, self.tree.limits)
        if self._store:
            self._store.put(key, json.dumps(parsed).encode())
        return parsed


_DANGLING = Problem(
    Code.MANIFEST_INVALID,
    "this is a link that leads out of the source, or nowhere.",
    "Put the file itself there.",
)

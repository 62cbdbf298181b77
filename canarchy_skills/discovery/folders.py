"""Finds the packages that claim a folder: asks each format what it wants, reads that in one batch, and builds."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import cast

from canarchy_skills import formats
from canarchy_skills.discovery.manifests import ManifestFile, ManifestParser, OnDownload
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.formats import bundle, unmarked
from canarchy_skills.formats.base import Answer, Folder, Format, Parsed, Surroundings
from canarchy_skills.model.errors import Code, Problem, SkillError
from canarchy_skills.model.package import Broken, Found, Package, is_entry
from canarchy_skills.model.paths import base, join, parent, slug, within
from canarchy_skills.model.protocols import Entry, Packaging, Store

_TEST_FOLDERS = {"test", "tests", "__tests__", "testdata", "fixture", "fixtures", "__fixtures__", "test-fixtures"}
_DANGLING_LINK = Problem(
    Code.MANIFEST_INVALID,
    "this is a link that leads out of the source, or nowhere.",
    "Put the file itself there.",
)


class FolderFinder:
    """Finds the skills and bundles of one tree. It is also the `Surroundings` that a format may ask about files."""

    def __init__(self, tree: Tree, store: Store | None = None, on_download: OnDownload | None = None) -> None:
        self.tree = tree
        self.formats = [formats.load(name) for name in formats.FORMATS]
        self._parser = ManifestParser(tree, store, on_download)
        self._wants_by_listing: dict[int, Mapping[Format, list[str]]] = {}
        self._answers: dict[object, object] = {}
        self._folders_under: dict[str, list[str]] = {}
        self._bundle_faults: dict[str, list[str]] = {}

    def at(self, path: str) -> list[Found]:
        """Returns the skills of the folder at `path`, or the one whose manifest or entry is there."""
        node = self.tree.find(path)
        if node and node.entry.kind == "folder":
            return self._skills_in(node.path)
        name = base(path)
        folder = self.tree.find(parent(path))
        if not folder or name not in self.tree.children(folder.path):
            return []
        items = self._skills_in(folder.path)
        if not items and bundle.wants([name]):
            return self.named_bundle(folder.path)
        real_path = join(folder.path, name)
        if named := [item for item in items if real_path in (item.subpath, item.entry_in_source)]:
            return named
        is_manifest = any(format.wants([name]) for format in self.formats)
        return items if is_manifest else []

    def named_bundle(self, path: str) -> list[Found]:
        """Returns the bundle in a folder that no format claims, for a user who asked for that very folder."""
        folder = self.folder(formats.load(bundle.NAME), path)
        return bundle.build_named(folder) if folder.parsed else []

    def unmarked(self, folders: Iterable[str]) -> list[Broken]:
        """Returns each manifest in these folders that is invalid for lack of the field that would mark it as one."""
        candidates = []
        for path in folders:
            for format in self._wants(self.tree.children(path)):
                files = self._manifest_files(format, path)
                candidates += [(path, file) for file in files if self._may_be_unmarked(file, path)]
        self.tree.backend.load([file.entry for _, file in candidates])
        broken = []
        for path, (format, name, entry) in candidates:
            data = self.tree.read(entry, name)
            errors = unmarked.errors(format.NAME, name, data, self._names_in(path), self.tree.limits)
            if errors:
                broken.append(self.folder(format, path).broken(format.NAME, None, name, errors))
        return broken

    def unmarked_under(self, top: str) -> list[Broken]:
        """Returns the unmarked manifests under `top`, but for those in test folders."""
        return self.unmarked(path for path in self.folders(top) if not is_under_test_folder(path, top))

    def bundle_faults(self, skill: Package) -> list[str]:
        """Returns a message for each fault of an invalid bundle that a skill is a member of."""
        path = bundle.folder_around(skill.subpath)
        if path is None or not bundle.wants(self.children(path)):
            return []
        if path not in self._bundle_faults:
            try:
                folder = self.folder(formats.load(bundle.NAME), path)
                items = [*(bundle.build(folder) if folder.parsed else ()), *self.unmarked([path])]
            except SkillError:  # The manifest is no part of the skill, so a cache or an export may lack it.
                return []
            broken = [item for item in items if isinstance(item, Broken) and item.format == bundle.NAME]
            self._bundle_faults[path] = [fault.message for item in broken for fault in item.faults]
        return self._bundle_faults[path]

    def folders(self, top: str, also_load: Collection[Entry] = ()) -> list[str]:
        """Returns the folders from `top` down that have a file with a manifest's name.

        The first call downloads the manifests, and `also_load` in the same request.
        """
        if top not in self._folders_under:
            self._folders_under[top] = self._manifest_folders(top, self.formats, also_load)
        return self._folders_under[top]

    def likely_files(self, path: str) -> list[Entry]:
        """Guesses what a skill at `path` needs, so that its manifest and its files come in one request."""
        node = self.tree.find(path)
        if not node:
            return []
        folder = path if node.entry.kind == "folder" else parent(path)
        children = self.tree.children(folder)
        wants = self._wants(children)
        if not wants:
            return []
        is_whole_folder = folder == path or is_entry(path)
        if is_whole_folder and folder:  # At the root, a file of a familiar name is often another tool's.
            return self._files_under(folder)
        manifests = []
        for names in wants.values():
            manifests += [children[name] for name in names if name in children]
        return [entry for entry in manifests if entry.kind != "folder"]

    def under(self, top: str) -> tuple[list[Found], list[dict[str, str]]]:
        """Returns the skills under `top` that belong in an index, and the path of each other one with the reason."""
        everything = [item for folder in self.folders(top) for item in self._skills_in(folder)]
        entries = {item.entry_in_source for item in everything if item.entry_in_source != item.manifest_in_source}
        manifests = {item.manifest_in_source for item in everything}
        items = []
        skipped = []
        for item in everything:
            real = self.tree.find(item.manifest_in_source)
            if is_under_test_folder(item.subpath, top) or _is_test_folder(item, top):
                reason = "It is under a test folder. Fetch it by its path."
            elif item.manifest_in_source in entries:
                reason = "It is the entry of another skill."
            elif real and real.path != item.manifest_in_source and real.path in manifests:
                reason = f"It is a link to {real.path}."
            else:
                items.append(item)
                continue
            skipped.append({"path": item.manifest_in_source, "reason": reason})
        return items, skipped

    def folder(self, format: Format, path: str) -> Folder:
        """Returns a folder as one format sees it."""
        return Folder(path, base(path) or self.tree.snapshot.name, self.parsed(format, path), self)

    @property
    def packaging(self) -> Packaging | None:
        return self.tree.snapshot.packaging

    def children(self, folder: str) -> Mapping[str, Entry]:
        return self.tree.children(folder)

    def is_file(self, path: str) -> bool:
        return self.tree.file(path) is not None

    def parsed(self, format: Format, folder: str) -> Mapping[str, Parsed]:
        """Returns the manifests of one format in a folder, by name."""
        manifests = {}
        for file in self._manifest_files(format, folder):
            if parsed := self._parser.parse(file):
                manifests[file.name] = parsed
        return manifests

    def parsed_as(self, format_name: str, folder: str) -> Mapping[str, Parsed]:
        return self.parsed(formats.load(format_name), folder)

    def parsed_everywhere(self, format_name: str) -> Mapping[str, Mapping[str, Parsed]]:
        format = formats.load(format_name)
        return {path: self.parsed(format, path) for path in self._manifest_folders("", [format])}

    def once(self, question: Callable[[Surroundings], Answer]) -> Answer:
        if question not in self._answers:
            self._answers[question] = question(self)
        return cast(Answer, self._answers[question])

    def _skills_in(self, path: str) -> list[Found]:
        """Returns what the first format to claim a folder builds of it."""
        children = self.tree.children(path)
        wants = self._wants(children)
        for format in wants:
            folder = self.folder(format, path)
            items = format.build(folder) if folder.parsed else []
            if items:
                return list(items)
        for format, (name, *_) in wants.items():
            if children[name].kind == "link" and not self.is_file(join(path, name)):
                return [self.folder(format, path).broken(format.NAME, None, name, [_DANGLING_LINK])]
        return []

    def _may_be_unmarked(self, file: ManifestFile, folder: str) -> bool:
        """Whether a manifest's format does not recognise it, or cannot read enough of it to claim its folder."""
        parsed = self._parser.parse(file)
        if not parsed:
            return True
        return (
            file.format.NAME == bundle.NAME and not parsed.values and not bundle.build(self.folder(file.format, folder))
        )

    def _names_in(self, folder: str) -> list[str]:
        """Returns the names in a folder, with a slash after those of folders."""
        return [f"{name}/" if entry.kind == "folder" else name for name, entry in self.tree.children(folder).items()]

    def _files_under(self, folder: str) -> list[Entry]:
        """Returns the files and links under a folder, or nothing if they are more than a skill may have."""
        most = self.tree.limits.skill_files
        files = []
        for _, children in islice(self.tree.walk(folder), most):
            files += [entry for entry in children.values() if entry.is_file or entry.kind == "link"]
            if len(files) > most:
                return []
        return files

    def _manifest_folders(self, top: str, wanted_formats: list[Format], also_load: Collection[Entry] = ()) -> list[str]:
        """Returns the folders that may have a skill of these formats, after parsing their manifests in one batch."""
        folders = []
        links: set[Entry] = set()
        seen_listings: set[int] = set()
        for path, children in self.tree.walk(top):
            if id(children) not in seen_listings:
                seen_listings.add(id(children))
                links.update(entry for entry in children.values() if entry.kind == "link")
            if not self._wants(children).keys().isdisjoint(wanted_formats):
                folders.append(path)
                self.tree.limits.check("source_skills", len(folders), self.tree.address)

        def manifest_files(paths: list[str], *, follow_links: bool) -> set[ManifestFile]:
            files: set[ManifestFile] = set()
            for path in paths:
                for format in self._wants(self.tree.children(path)).keys() & wanted_formats:
                    files.update(self._manifest_files(format, path, follow_links))
            return files

        # Links are tiny, so they all come along. A manifest that only a link leads to takes a second request.
        self._parser.parse_all(manifest_files(folders, follow_links=False), links, also_load)
        if links:
            with_links = [path for path in folders if not links.isdisjoint(self.tree.children(path).values())]
            self._parser.parse_all(manifest_files(with_links, follow_links=True), links)
        return sorted(folders)

    def _wants(self, children: Mapping[str, Entry]) -> Mapping[Format, list[str]]:
        """Returns the names that each format wants of a listing, for the formats that want any."""
        if not children:
            return {}
        listing = id(children)  # A listing is one object, however many folders share it.
        if listing not in self._wants_by_listing:
            wants = {format: format.wants(children) for format in self.formats}
            self._wants_by_listing[listing] = {format: names for format, names in wants.items() if names}
        return self._wants_by_listing[listing]

    def _manifest_files(self, format: Format, folder: str, follow_links: bool = True) -> Iterator[ManifestFile]:
        """Yields the files that a format wants of a folder. A wanted name may be a path into a subfolder."""
        children = self.tree.children(folder)
        for name in self._wants(children).get(format, ()):
            if name in children and children[name].is_file:
                yield ManifestFile(format, name, children[name])
            elif follow_links or children[name.partition("/")[0]].kind != "link":
                entry = self.tree.file(join(folder, name))
                if entry:
                    yield ManifestFile(format, name, entry)


def is_under_test_folder(path: str, top: str) -> bool:
    above = (within(path, top) or "").lower().split("/")[:-1]
    return not _TEST_FOLDERS.isdisjoint(above)


def _is_test_folder(item: Found, top: str) -> bool:
    """Whether an item's own folder has a test folder's name, and the skill is not called that too."""
    folder = base(within(item.subpath, top) or "").lower()
    is_named_so = isinstance(item, Package) and slug(item.name) == folder
    return folder in _TEST_FOLDERS and not is_named_so

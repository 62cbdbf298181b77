"""Finds the packages that claim a folder: what the first of `FORMATS` to recognise a folder builds of it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from canarchy_skills import formats
from canarchy_skills.discovery.finder import Discovered, Finder, Listing, Selected, valid
from canarchy_skills.discovery.manifests import ManifestFile, Manifests
from canarchy_skills.discovery.tree import Tree, is_under_test_folder
from canarchy_skills.formats import bundle
from canarchy_skills.model.errors import Code, Problem, SkillError
from canarchy_skills.model.package import Broken, Found, Package, is_entry
from canarchy_skills.model.paths import TEST_FOLDERS, base, join, parent, slug, within
from canarchy_skills.model.protocols import Entry

_DANGLING_LINK = Problem(
    Code.MANIFEST_INVALID,
    "this is a link that leads out of the source, or nowhere.",
    "Replace the link with the file.",
    summary="skills have a broken symlink in place of their manifest",
)


class FolderFinder(Finder):
    """Finds skills and bundles."""

    def __init__(self, tree: Tree, manifests: Manifests) -> None:
        super().__init__(tree, manifests)
        self._bundle_faults: dict[str, list[str]] = {}

    def at(self, path: str) -> list[Found]:
        """Returns the skills and bundles of the folder at `path`, or the one whose manifest or entry is there."""
        node = self.tree.find(path)
        if node and node.entry.kind == "folder":
            return self._packages_in(node.path)
        name = base(path)
        folder = self.tree.find(parent(path))
        if not folder or name not in self.tree.children(folder.path):
            return []
        items = self._packages_in(folder.path)
        if not items and bundle.wants([name]):
            return self.named_bundle(folder.path)
        real_path = join(folder.path, name)
        if named := [item for item in items if real_path in (item.subpath, item.entry_in_source)]:
            return named
        is_manifest = any(formats.load(format).wants([name]) for format in formats.FORMATS)
        return items if is_manifest else []

    def under(self, top: str) -> Listing:
        everything = [item for folder in self.manifests.folders(top) for item in self._packages_in(folder)]
        entries = {item.entry_in_source for item in everything if item.entry_in_source != item.manifest_in_source}
        manifests = {item.manifest_in_source for item in everything}
        items = []
        skipped = []
        for item in everything:
            real = self.tree.find(item.manifest_in_source)
            if is_under_test_folder(item.subpath, top) or _is_test_folder(item, top):
                reason = "It is under a test folder or node_modules. Fetch it by its path."
            elif item.manifest_in_source in entries:
                reason = "It is the entry of another skill."
            elif real and real.path != item.manifest_in_source and real.path in manifests:
                reason = f"It is a link to {real.path}."
            else:
                items.append(item)
                continue
            skipped.append({"path": item.manifest_in_source, "reason": reason})
        return Listing(items, skipped)

    def select(self, found: Discovered) -> Selected:
        assert isinstance(found, Found), "this finder lists nothing that it has not built"
        package = valid(found)
        package = package._replace(warnings=[*package.warnings, *self._faults_of_its_bundle(package)])
        return Selected(package, self.tree, self.tree.select(package.layout, package.name))

    def likely_files(self, path: str) -> list[Entry]:
        """Guesses what the package at `path` needs, so that its manifest and its files come in one request."""
        node = self.tree.find(path)
        if not node:
            return []
        folder = path if node.entry.kind == "folder" else parent(path)
        children = self.tree.children(folder)
        wants = self.manifests.wants(children)
        if not wants:
            return []
        is_whole_folder = folder == path or is_entry(path)
        if is_whole_folder and folder:  # At the root, a file of a familiar name is often another tool's.
            return self._files_under(folder)
        manifests = []
        for names in wants.values():
            manifests += [children[name] for name in names if name in children]
        return [entry for entry in manifests if entry.kind != "folder"]

    def unclaimed(self, path: str) -> list[Found]:
        """Returns what a folder has for a user who names that very folder, though no format claims it."""
        return [*self.named_bundle(path), *self.unmarked([path])]

    def named_bundle(self, path: str) -> list[Found]:
        """Returns the bundle in a folder that no format claims, for a user who asked for that very folder."""
        folder = self.manifests.folder(bundle.NAME, path)
        return bundle.build_named(folder) if folder.parsed else []

    def unmarked(self, folders: Iterable[str]) -> list[Broken]:
        """Returns each manifest in these folders that is invalid for lack of the field that would mark it as one."""
        candidates = []
        for path in folders:
            for format in self.manifests.wants(self.tree.children(path)):
                files = self.manifests.files(format, path)
                candidates += [(path, file) for file in files if self._may_be_unmarked(file, path)]
        self.tree.backend.load([file.entry for _, file in candidates])
        broken = []
        for path, (format, name, entry) in candidates:
            data = self.tree.read(entry, name)
            if errors := formats.unmarked_errors(format, name, data, self._names_in(path), self.tree.limits):
                broken.append(self.manifests.folder(format, path).broken(None, name, errors))
        return broken

    def unmarked_under(self, top: str) -> list[Broken]:
        """Returns the unmarked manifests under `top`, except those in test folders."""
        return self.unmarked(path for path in self.manifests.folders(top) if not is_under_test_folder(path, top))

    def _packages_in(self, path: str) -> list[Found]:
        """Returns what the first format to claim a folder builds of it."""
        children = self.tree.children(path)
        wants = self.manifests.wants(children)
        for format in wants:
            if items := self.manifests.build(format, path):
                return items
        for format, (name, *_) in wants.items():
            if children[name].kind == "link" and not self.tree.file(join(path, name)):
                return [self.manifests.folder(format, path).broken(None, name, [_DANGLING_LINK])]
        return []

    def _faults_of_its_bundle(self, member: Package) -> list[str]:
        """Returns a message for each fault of an invalid bundle around a skill."""
        path = bundle.folder_around(member.subpath)
        if path is None or not bundle.wants(self.tree.children(path)):
            return []
        if path not in self._bundle_faults:
            try:
                items = [*self.manifests.build(bundle.NAME, path), *self.unmarked([path])]
            except SkillError:  # The manifest is no part of the skill, so a cache or an export may lack it.
                return []
            broken = [item for item in items if isinstance(item, Broken) and item.format == bundle.NAME]
            self._bundle_faults[path] = [fault.message for item in broken for fault in item.faults]
        return self._bundle_faults[path]

    def _may_be_unmarked(self, file: ManifestFile, folder: str) -> bool:
        """Whether a manifest's format does not recognise it, or cannot read enough of it to claim its folder."""
        parsed = self.manifests.parse(file)
        if not parsed:
            return True
        return file.format == bundle.NAME and not parsed.values and not self.manifests.build(bundle.NAME, folder)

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


def _is_test_folder(item: Found, top: str) -> bool:
    """Whether an item's own folder has a test folder's name, and the skill is not called that too."""
    folder = base(within(item.subpath, top) or "").lower()
    is_named_so = isinstance(item, Package) and slug(item.name) == folder
    return folder in TEST_FOLDERS and not is_named_so


FINDER = FolderFinder

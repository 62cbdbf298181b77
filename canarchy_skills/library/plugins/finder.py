"""Finds the plugins of a tree: the entries of its marketplaces, and the manifests that no entry stands for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from canarchy_skills.catalogs.marketplace import Marketplace, MarketplaceEntry, read_marketplace
from canarchy_skills.formats import plugin as plugin_format
from canarchy_skills.formats.plugin import Definition
from canarchy_skills.library.errors import ambiguous_error
from canarchy_skills.library.listable import is_under_test_folder
from canarchy_skills.library.tree import Tree
from canarchy_skills.model.errors import Code, PluginRenamed, SkillError, did_you_mean
from canarchy_skills.model.paths import base, join, legacy_slug, parent, slug
from canarchy_skills.model.plugin_path import MANIFEST_MARKS, MARKETPLACES, PLUGIN_MANIFESTS, PluginPath
from canarchy_skills.model.protocols import Entry
from canarchy_skills.model.reference import format_reference
from canarchy_skills.model.text.wording import command_hint, one_line


class ListedPlugin(NamedTuple):
    """A plugin that a tree has or lists. Its files have not been looked at."""

    name: str
    path: PluginPath
    entry: MarketplaceEntry | None = None

    @classmethod
    def of_entry(cls, path: PluginPath, entry: MarketplaceEntry) -> ListedPlugin:
        """Returns the plugin that an entry of the marketplace at `path` lists."""
        return cls(entry.name, path._replace(entry=slug(entry.name)), entry)

    @property
    def subpath(self) -> str:
        return str(self.path)

    @property
    def local_folder(self) -> str | None:
        """Its folder in the tree that lists it. None if it is elsewhere, or its entry is faulty."""
        if not self.entry:
            return self.path.folder
        try:
            place = self.entry.place()
        except SkillError:
            return None
        return None if place.remote else join(self.path.folder, place.folder)


class Plugins:
    """Reads the plugins of one tree. No other source is contacted."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._marketplaces: dict[str, Marketplace] = {}
        self._manifest_paths: dict[str, list[PluginPath]] = {}

    def at(self, subpath: str) -> ListedPlugin | None:
        """Returns the plugin that a path names, or None if it is no plugin's path in this tree."""
        path = PluginPath.parse(subpath)
        if not path or not self.tree.file(path.file_in_source):
            return None
        if not path.entry:
            return self._of_manifest(path)
        marketplace = self._marketplace(path.file_in_source)
        entry = marketplace.entries.get(slug(path.entry))
        if entry:
            return ListedPlugin.of_entry(path, entry)
        for entry in marketplace.entries.values():
            if legacy_slug(entry.name) == path.entry:  # An older pin, which keeps its spelling.
                return ListedPlugin(entry.name, path, entry)
        raise self._not_found_error(path.entry, [marketplace], list(marketplace.entries))

    def named(self, top: str, name: str) -> ListedPlugin:
        """Returns the plugin of this name: from the first marketplace in `top` that has it, or else by its manifest."""
        marketplaces = []
        for path in self._marketplace_paths(top):
            marketplace = self._marketplace(path.file_in_source)
            if entry := marketplace.entries.get(slug(name)):
                return ListedPlugin.of_entry(path, entry)
            marketplaces.append(marketplace)
        self.tree.backend.load(self.files(top))
        plugins, _ = self.under(top)
        matches = [plugin for plugin in plugins if slug(plugin.name) == slug(name)]
        if len(matches) > 1:
            raise ambiguous_error(name, [format_reference(self.tree.address, plugin.subpath) for plugin in matches])
        if matches:
            return matches[0]
        for path in self._manifests_under(top):
            if slug(base(path.folder) or self.tree.snapshot.name) == slug(name):
                self._of_manifest(path)  # If that manifest is broken, its fault is the answer.
        raise self._not_found_error(name, marketplaces, [plugin.name for plugin in plugins])

    def under(self, top: str) -> tuple[list[ListedPlugin], list[str]]:
        """Returns every plugin from `top` down, and a warning for each file or entry that could not be read."""
        entries: dict[str, ListedPlugin] = {}
        warnings: list[str] = []
        for path in self._marketplace_paths(top):
            try:
                marketplace = self._marketplace(path.file_in_source)
            except SkillError as error:
                warnings.append(_not_indexed(error))
                continue
            warnings += marketplace.warnings
            for key, entry in marketplace.entries.items():
                entries.setdefault(key, ListedPlugin.of_entry(path, entry))
        plugins = list(entries.values())
        taken_folders = {plugin.local_folder for plugin in plugins}
        for path in self._manifests_under(top):
            if path.folder in taken_folders:
                continue
            try:
                plugin = self._of_manifest(path)
            except SkillError as error:
                warnings.append(_not_indexed(error))
                continue
            if plugin:
                taken_folders.add(path.folder)
                if slug(plugin.name) not in entries:
                    plugins.append(plugin)
        return plugins, warnings

    def files(self, top: str) -> list[Entry]:
        """Returns the files that `under` may read, for a caller that has a request to make anyway."""
        paths = [*(PluginPath(top, file) for file in MARKETPLACES), *self._manifests_under(top)]
        files = [self._unlinked(path) for path in paths]
        return [file for file in files if file]

    def define(self, plugin: ListedPlugin, folder: str) -> Definition:
        """Returns the definition of a plugin whose files are in this tree's `folder`."""
        entry_fields = plugin.entry.fields if plugin.entry else {}
        marketplace = plugin.entry.marketplace if plugin.entry else ""
        is_root = bool(plugin.entry) and not plugin.path.remote_id and folder == plugin.path.folder
        manifests = PLUGIN_MANIFESTS if plugin.entry else [plugin.path.file]
        for manifest in manifests:
            fields = self._fields(PluginPath(folder, manifest))
            if fields is not None:
                return Definition(plugin.name, folder, manifest, fields, entry_fields, is_root, marketplace)
        return Definition(plugin.name, folder, None, {}, entry_fields, is_root, marketplace)

    def _of_manifest(self, path: PluginPath) -> ListedPlugin | None:
        fields = self._fields(path)
        if fields is None:
            return None
        name = fields.get("name")
        if not isinstance(name, str) or not slug(name):
            name = base(path.folder) or self.tree.snapshot.name
        return ListedPlugin(one_line(name), path)

    def _fields(self, path: PluginPath) -> Mapping[str, Any] | None:
        """Returns a manifest's fields, or None if there is no such manifest. Raises for one that cannot be read."""
        file = self.tree.file(path.file_in_source)
        if not file:
            return None
        parsed = plugin_format.parse(path.file, self.tree.read(file, path.file_in_source), self.tree.limits)
        if parsed and not parsed.is_valid:
            raise SkillError.of([problem.fault(path.file_in_source) for problem in parsed.problems])
        return parsed.values if parsed else None

    def _marketplace_paths(self, top: str) -> Iterator[PluginPath]:
        return (PluginPath(top, file) for file in MARKETPLACES if self.tree.file(join(top, file)))

    def _marketplace(self, path: str) -> Marketplace:
        if path not in self._marketplaces:
            file = self.tree.file(path)
            assert file, "callers have seen that it is there"
            self._marketplaces[path] = read_marketplace(path, self.tree.read(file, path), self.tree.limits)
        return self._marketplaces[path]

    def _manifests_under(self, top: str) -> list[PluginPath]:
        """Returns the files from `top` down that have a manifest's name, each folder's in order of preference."""
        if top not in self._manifest_paths:
            folders = [path for path, children in self.tree.walk(top) if not MANIFEST_MARKS.isdisjoint(children)]
            paths = [PluginPath(folder, file) for folder in sorted(folders) for file in PLUGIN_MANIFESTS]
            self._manifest_paths[top] = [
                path
                for path in paths
                if self._unlinked(path)
                and not _is_in_manifest_folder(path)
                and not is_under_test_folder(path.folder, top)
            ]
        return self._manifest_paths[top]

    def _unlinked(self, path: PluginPath) -> Entry | None:
        """Returns a file that no link leads to. Following one would take a request."""
        folder = path.folder
        *folder_names, file_name = path.file.split("/")
        for name in folder_names:
            child = self.tree.children(folder).get(name)
            if not child or child.kind != "folder":
                return None
            folder = join(folder, name)
        file = self.tree.children(folder).get(file_name)
        return file if file and file.is_file else None

    def _not_found_error(self, name: str, marketplaces: list[Marketplace], known: list[str]) -> SkillError:
        message = f"{self.tree.address} has no plugin {name}."
        hint = f"{command_hint('search', '--provider', self.tree.address)} lists what it has."
        for marketplace in reversed(marketplaces):
            if isinstance(new_name := marketplace.renames.get(name), str):
                return PluginRenamed(message, f"It is now called {new_name}. {hint}", new_name)
        return SkillError(Code.NOT_FOUND, message, did_you_mean(name, known) + hint)


def _is_in_manifest_folder(path: PluginPath) -> bool:
    """Whether a bare `plugin.json` is really the manifest of the folder above, for one agent or another."""
    is_agents_folder = base(path.folder).startswith(".") or base(parent(path.folder)) == ".github"
    return path.file == "plugin.json" and is_agents_folder


def _not_indexed(error: SkillError) -> str:
    """Returns the warning for a faulty file. Any other error, such as a host's, is raised again."""
    if error.code not in (Code.MANIFEST_INVALID, Code.LIMIT_EXCEEDED):
        raise error
    return f"Not indexed: {error.message}"

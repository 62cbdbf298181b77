"""Finds the plugins of a tree: the entries of its marketplaces, and the manifests that no entry stands for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from canarchy_skills.discovery.finder import (
    DefinitionFinder,
    Discovered,
    Elsewhere,
    Listed,
    Listing,
    Parts,
    Place,
    Selected,
    valid,
)
from canarchy_skills.discovery.manifests import Manifests
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.formats.documents import mentions, read_json
from canarchy_skills.kinds.plugin.definition import Definition
from canarchy_skills.kinds.plugin.marketplace import Marketplace, MarketplaceEntry, MarketplaceError, read_marketplace
from canarchy_skills.model.errors import Code, Fault, PluginRenamed, SkillError, did_you_mean
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import (
    ENTRY_FILE,
    MARKETPLACES,
    PLUGIN,
    PLUGIN_MANIFESTS,
    DefinitionPath,
    base,
    is_safe,
    join,
    legacy_slug,
    marketplace_folder,
    parent,
    slug,
    within,
)
from canarchy_skills.model.protocols import Entry
from canarchy_skills.model.wording import listing_hint, one_line, shell_word
from canarchy_skills.references.pin import SourceRevision
from canarchy_skills.references.reference import ambiguous_error, format_reference


class ListedPlugin(NamedTuple):
    """A plugin that a tree has or lists. Its files have not been looked at."""

    name: str
    path: DefinitionPath
    entry: MarketplaceEntry | None = None

    @classmethod
    def of_entry(cls, path: DefinitionPath, entry: MarketplaceEntry) -> ListedPlugin:
        """Returns the plugin that an entry of the marketplace at `path` lists."""
        return cls(entry.name, path._replace(entry=slug(entry.name)), entry)

    @property
    def subpath(self) -> str:
        return str(self.path)

    @property
    def listed(self) -> Listed:
        return Listed(self.name, PLUGIN, self.subpath, self.entry.marketplace if self.entry else None)

    def place(self) -> Place:
        """Returns where its files are. Raises if its entry is faulty."""
        return self.entry.place() if self.entry else Place("")

    @property
    def local_folder(self) -> str | None:
        """Its folder in the tree that lists it. None if it is elsewhere, or its entry is faulty."""
        try:
            place = self.place()
        except SkillError:
            return None
        return None if place.remote else join(self.path.folder, place.folder)

    @property
    def entry_fields(self) -> Mapping[str, Any]:
        return self.entry.fields if self.entry else {}

    def definition(self, tree: Tree, folder: str) -> Definition:
        """Returns its definition, given where its files are. It may be another tree that lists it."""
        root = self.path.folder if self.entry and not self.path.remote_id else None
        for manifest in PLUGIN_MANIFESTS if self.entry else [self.path.file]:
            fields = _manifest_fields(tree, DefinitionPath(folder, manifest))
            if fields is not None:
                return Definition(self.name, tree, folder, self.entry_fields, manifest, fields, root)
        return Definition(self.name, tree, folder, self.entry_fields, None, {}, root)

    def select_in(self, tree: Tree, folder: str) -> Selected:
        """Returns it with its files, which are in a tree's `folder`, and with those that its entry adds."""
        if tree.submodule_on(folder):
            message = f"The plugin {self.name} is in a submodule of {tree.address}, at {folder}."
            raise SkillError(Code.NOT_FOUND, message, "Add it from its own repository, which .gitmodules names.")
        if not tree.children(folder):
            message = f"The plugin {self.name} should be in {folder}, and {tree.address} has no such folder."
            raise MarketplaceError(Code.NOT_FOUND, message)
        definition = self.definition(tree, folder)
        selection = tree.select(definition.layout(), self.name)
        for path in definition.in_submodules():
            if (inside := within(path, folder)) in selection.left_out:
                warning = f"{inside} in {self.name} is in a submodule. In a project, its skills get their own pins."
                selection.left_out[inside] = warning
        added = definition.added_files()
        if added:  # The source's own files in that folder could clash with the entry, or pass for it.
            reserved = parent(ENTRY_FILE)
            files = {path: entry for path, entry in selection.files.items() if within(path.lower(), reserved) is None}
            selection = selection._replace(files=files)
        package = definition.built(self.subpath, self.listed.marketplace, selection.files)
        return Selected(valid(package), tree, selection, added)

    def elsewhere(self, place: Place, submodule: str = "") -> Elsewhere:
        """Returns it as one whose files are at `place`, in another source."""

        def select(tree: Tree, remote_id: str) -> Selected:
            return self._replace(path=self.path._replace(remote_id=remote_id)).select_in(tree, place.folder)

        if place.commit and self.path.remote_id not in ("", place.commit):
            raise self.other_commit_error(place.commit).amended(detail={"plugin": self.name})
        return Elsewhere(self.name, place, self.path.remote_id, select, submodule)

    def other_commit_error(self, listed: str) -> SkillError:
        message = f"The pin of {self.name} names {self.path.remote_id}, and its marketplace lists {listed}."
        hint = f"Remove {self.path.remote_id} from the reference, to get the commit that is listed."
        return SkillError(Code.INTEGRITY_MISMATCH, message, hint)


class _Scan(NamedTuple):
    """The plugins under a folder, and what could not be read there."""

    plugins: list[ListedPlugin]
    unreadable: list[Fault]
    warnings: list[str]


class PluginFinder(DefinitionFinder):
    """Finds the plugins of one tree."""

    kind = PLUGIN

    def __init__(self, tree: Tree, manifests: Manifests) -> None:
        super().__init__(tree, manifests)
        self._marketplaces: dict[str, Marketplace] = {}

    def at(self, path: str) -> list[Listed]:
        plugin = self.plugin_at(path)
        return [plugin.listed] if plugin else []

    def plugin_at(self, subpath: str) -> ListedPlugin | None:
        """Returns the plugin that a path names, or None if it is no plugin's path in this tree."""
        path = DefinitionPath.parse(subpath)
        if not path or path.file not in (*PLUGIN_MANIFESTS, *MARKETPLACES) or not self.tree.file(path.file_in_source):
            return None
        if not path.entry:
            return self._of_manifest(path)
        marketplace = self.marketplace(path.file_in_source)
        entry = marketplace.entries.get(slug(path.entry))
        if entry:
            return ListedPlugin.of_entry(path, entry)
        for entry in marketplace.entries.values():
            if legacy_slug(entry.name) == path.entry:  # An older pin, which keeps its spelling.
                return ListedPlugin(entry.name, path, entry)
        raise self._not_found_error(path.entry, [marketplace], list(marketplace.entries))

    def named(self, top: str, name: str) -> Listed:
        """Returns the plugin of this name: from the first marketplace in `top` that has it, or else by its manifest."""
        marketplaces = []
        for path in self.marketplace_paths(top):
            marketplace = self.marketplace(path.file_in_source)
            if entry := marketplace.entries.get(slug(name)):
                return ListedPlugin.of_entry(path, entry).listed
            marketplaces.append(marketplace)
        self.tree.backend.load(self.files(top))
        plugins = self._scan(top).plugins
        matches = [plugin for plugin in plugins if slug(plugin.name) == slug(name)]
        if len(matches) > 1:
            raise ambiguous_error(name, [format_reference(self.tree.address, plugin.subpath) for plugin in matches])
        if matches:
            return matches[0].listed
        for path in self.plain_manifest_paths(top):
            if slug(base(path.folder) or self.tree.snapshot.name) == slug(name):
                self._of_manifest(path)  # If that manifest is broken, its fault is the answer.
        raise self._not_found_error(name, marketplaces, [plugin.name for plugin in plugins])

    def under(self, top: str) -> Listing:
        """Describes the plugins that `top` offers: those that its marketplaces list or, with none, all under it."""
        try:
            listed, unreadable, warnings = self._scan(top)
            listed = [plugin for plugin in listed if plugin.entry] or listed
            described = [self._describe(plugin) for plugin in listed if is_safe(plugin.subpath)]
            return Listing(described, (), unreadable, warnings)
        except SkillError as error:
            if error.code != Code.CACHE_MISS:
                raise
            return Listing([])  # An earlier release kept no plugin's manifest in a cache or an export.

    def parts(self, top: str) -> Iterator[Parts]:
        self.tree.backend.load(self.files(top))
        for plugin in self._scan(top).plugins:
            if (folder := plugin.local_folder) is None:
                continue
            with suppress(SkillError):
                definition = plugin.definition(self.tree, folder)
                member_folders = [parent(join(folder, entry)) for entry in definition.members().values()]
                yield Parts(plugin.name, list(definition.layout().values()), member_folders)

    def files(self, top: str) -> list[Entry]:
        files = self.manifests.definition_files(top)
        marketplaces = [file for path, file in files.items() if file.is_file and marketplace_folder(path) == top]
        return [*marketplaces, *super().files(top)]

    def select(self, found: Discovered) -> Selected | Elsewhere:
        plugin = self.plugin_at(found.subpath)
        assert plugin, "this finder has found it"
        place = plugin.place()
        if place.remote:
            return plugin.elsewhere(place)
        folder = join(plugin.path.folder, place.folder)
        if crossing := self.tree.submodule_on(folder):
            submodule, rest = crossing
            return plugin.elsewhere(Place(rest, commit=submodule.entry.id), submodule.path)
        if plugin.path.remote_id:
            raise plugin.other_commit_error("a folder of its own")
        return plugin.select_in(self.tree, folder)

    def skills_elsewhere(self, package: Package, tree: Tree) -> list[str]:
        """Those are outside its folder, or in a submodule. A path in a submodule may have any number of skills."""
        plugin = self.plugin_at(package.subpath)
        if not plugin:
            return []
        folder = package.in_source("")
        definition = plugin.definition(tree, folder)
        outside = [tree.find(path) for path in definition.skill_places if within(path, folder) is None]
        return list(dict.fromkeys([*(node.path for node in outside if node), *definition.in_submodules().values()]))

    def _scan(self, top: str) -> _Scan:
        """Returns the entries of the marketplaces in `top`, and the plugins under it that no entry stands for."""
        entries: dict[str, ListedPlugin] = {}
        unreadable: list[Fault] = []
        warnings: list[str] = []
        for path in self.marketplace_paths(top):
            with _collecting(unreadable):
                marketplace = self.marketplace(path.file_in_source)
                warnings += marketplace.warnings
                for key, entry in marketplace.entries.items():
                    entries.setdefault(key, ListedPlugin.of_entry(path, entry))
        plugins = list(entries.values())
        taken_folders = {plugin.local_folder for plugin in plugins}
        for path in self.plain_manifest_paths(top):
            with _collecting(unreadable):
                if path.folder not in taken_folders and (plugin := self._of_manifest(path)):
                    taken_folders.add(path.folder)
                    if slug(plugin.name) not in entries:
                        plugins.append(plugin)
        return _Scan(plugins, unreadable, warnings)

    def _describe(self, plugin: ListedPlugin) -> Package:
        """Returns what this tree says of a plugin. An entry stands in for a faulty manifest, and a fetch says why."""
        folder = plugin.local_folder
        definition = Definition(plugin.name, self.tree, folder or "", plugin.entry_fields, None, {}, None)
        if folder is None:
            return definition.described(plugin.subpath, _remote_fields(plugin))._replace(layout={})
        with _collecting([]):
            definition = plugin.definition(self.tree, folder)
        members = definition.members()
        described = definition.described(plugin.subpath, {"skills": list(members)})
        return described._replace(layout=described.layout if self.tree.children(folder) else {}, members=members)

    def _of_manifest(self, path: DefinitionPath) -> ListedPlugin | None:
        fields = _manifest_fields(self.tree, path)
        if fields is None:
            return None
        name = fields.get("name")
        if not isinstance(name, str) or not slug(name):
            name = base(path.folder) or self.tree.snapshot.name
        return ListedPlugin(one_line(name), path)

    def marketplace_paths(self, top: str) -> Iterator[DefinitionPath]:
        return (DefinitionPath(top, file) for file in MARKETPLACES if self.tree.file(join(top, file)))

    def marketplace(self, path: str) -> Marketplace:
        """Reads one of the files that `marketplace_paths` gave."""
        if path not in self._marketplaces:
            file = self.tree.file(path)
            assert file, "callers have seen that it is there"
            self._marketplaces[path] = read_marketplace(path, self.tree.read(file, path), self.tree.limits)
        return self._marketplaces[path]

    def _not_found_error(self, name: str, marketplaces: list[Marketplace], known: list[str]) -> SkillError:
        message = f"{self.tree.address} has no plugin {name}."
        for marketplace in reversed(marketplaces):
            if isinstance(new_name := marketplace.renames.get(name), str):
                hint = f"Pass --plugin {shell_word(one_line(new_name))}."
                return PluginRenamed(f"{message} It is now called {new_name}.", hint, new_name)
        return SkillError(Code.NOT_FOUND, message, did_you_mean(name, known) or listing_hint(self.tree.address))


FINDER = PluginFinder


def _manifest_fields(tree: Tree, path: DefinitionPath) -> Mapping[str, Any] | None:
    """Returns a manifest's fields, or None if there is no such manifest. Raises for one that cannot be read."""
    file = tree.file(path.file_in_source)
    if not file:
        return None
    data = tree.read(file, path.file_in_source)
    if path.file == "plugin.json" and not mentions(data, rb'"\$schema"\s*:\s*"[^"]*agent-?plugins'):
        return None  # Many tools have a bare `plugin.json`, so that one must name the Agent Plugins schema.
    parsed = read_json(data, tree.limits)
    if not parsed.is_valid:
        raise SkillError.of([problem.at(path.file_in_source).fault() for problem in parsed.problems])
    return parsed.values


@contextmanager
def _collecting(unreadable: list[Fault]) -> Iterator[None]:
    """Appends the fault of an invalid or oversized file. Any other error, such as a host's, is raised."""
    try:
        yield
    except SkillError as error:
        if not error.is_package_fault:
            raise
        unreadable.append(error.faults[0])


def _remote_fields(plugin: ListedPlugin) -> dict[str, str | None]:
    """Returns the source and the commit that a remote entry lists, as fields of the metadata."""
    with suppress(SkillError):
        place = plugin.place()
        if place.remote:
            return SourceRevision(place.remote, place.commit or "").to_json()
    return {}

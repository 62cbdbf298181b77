"""Finds the plugins of a tree: the entries of its marketplaces, and the manifests that no entry stands for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from canarchy_skills.discovery.marketplace import (
    Marketplace,
    MarketplaceEntry,
    MarketplaceError,
    Place,
    read_marketplace,
)
from canarchy_skills.discovery.tree import Selection, Tree, is_under_test_folder
from canarchy_skills.formats import plugin as plugin_format
from canarchy_skills.formats.agent_skill import entry_name
from canarchy_skills.formats.base import Surroundings
from canarchy_skills.formats.plugin import Definition
from canarchy_skills.model.errors import Code, Fault, PluginRenamed, SkillError, did_you_mean
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import (
    MARKETPLACES,
    PLUGIN_MANIFESTS,
    PluginPath,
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
from canarchy_skills.model.wording import command_hint, one_line
from canarchy_skills.references.pin import RemoteEntry
from canarchy_skills.references.reference import ambiguous_error, format_reference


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

    def other_commit_error(self, listed: str) -> SkillError:
        message = f"The pin of {self.name} names {self.path.remote_id}, and its marketplace lists {listed}."
        hint = "Leave that id out of the reference. In a project, update the plugin."
        return SkillError(Code.INTEGRITY_MISMATCH, message, hint)


class Elsewhere(NamedTuple):
    """A plugin whose files are in another source than the one that lists it."""

    plugin: ListedPlugin
    place: Place
    submodule: str = ""
    """The path of the submodule that has them. `place` then has no `remote`, which is for `.gitmodules` to say."""


class PluginParts(NamedTuple):
    """Where in its tree a plugin is."""

    name: str
    paths: Sequence[str]
    """The files and folders that it consists of."""
    member_folders: Sequence[str]


class _Scan(NamedTuple):
    """The plugins under a folder, and what could not be read there."""

    plugins: list[ListedPlugin]
    unreadable: list[Fault]
    warnings: list[str]


class PluginFinder:
    """Finds the plugins of one tree."""

    def __init__(self, tree: Tree, source: Surroundings) -> None:
        self.tree = tree
        self._source = source
        self._marketplaces: dict[str, Marketplace] = {}
        self._definition_files: dict[str, dict[str, Entry]] = {}

    def at(self, subpath: str) -> ListedPlugin | None:
        """Returns the plugin that a path names, or None if it is no plugin's path in this tree."""
        path = PluginPath.parse(subpath)
        if not path or not self.tree.file(path.file_in_source):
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

    def named(self, top: str, name: str) -> ListedPlugin:
        """Returns the plugin of this name: from the first marketplace in `top` that has it, or else by its manifest."""
        marketplaces = []
        for path in self.marketplace_paths(top):
            marketplace = self.marketplace(path.file_in_source)
            if entry := marketplace.entries.get(slug(name)):
                return ListedPlugin.of_entry(path, entry)
            marketplaces.append(marketplace)
        self.tree.backend.load(self.files(top))
        plugins = self._scan(top).plugins
        matches = [plugin for plugin in plugins if slug(plugin.name) == slug(name)]
        if len(matches) > 1:
            raise ambiguous_error(name, [format_reference(self.tree.address, plugin.subpath) for plugin in matches])
        if matches:
            return matches[0]
        for path in self._manifests_under(top):
            if slug(base(path.folder) or self.tree.snapshot.name) == slug(name):
                self._of_manifest(path)  # If that manifest is broken, its fault is the answer.
        raise self._not_found_error(name, marketplaces, [plugin.name for plugin in plugins])

    def under(self, top: str) -> tuple[list[Package], list[Fault], list[str]]:
        """Describes the plugins that `top` offers: those that its marketplaces list or, with none, all under it.

        Also returns the fault of each file that cannot be read, and a warning for each entry that has no name.
        """
        try:
            listed, unreadable, warnings = self._scan(top)
            listed = [plugin for plugin in listed if plugin.entry] or listed
            return [self._describe(plugin) for plugin in listed if is_safe(plugin.subpath)], unreadable, warnings
        except SkillError as error:
            if error.code != Code.CACHE_MISS:
                raise
            return [], [], []  # An earlier release kept no plugin's manifest in a cache or an export.

    def parts(self, top: str) -> Iterator[PluginParts]:
        """Yields the parts of each valid plugin under `top` whose files are in this tree, listed or not."""
        self.tree.backend.load(self.files(top))
        for plugin in self._scan(top).plugins:
            if (folder := plugin.local_folder) is None:
                continue
            with suppress(SkillError):
                definition = self._define(plugin, folder)
                paths = list(plugin_format.layout(definition, self._source).values())
                entries = plugin_format.members(definition, self._source).values()
                yield PluginParts(plugin.name, paths, [parent(join(folder, entry)) for entry in entries])

    def files(self, top: str) -> list[Entry]:
        """Returns the manifests and marketplaces under `top`, for a caller with a request to make anyway."""
        files = self._files_under(top)
        marketplaces = [path for path in files if marketplace_folder(path) == top]
        manifests = [path.file_in_source for path in self._manifests_under(top)]
        return [files[path] for path in (*marketplaces, *manifests) if files[path].is_file]

    def manifests(self, top: str) -> list[PluginPath]:
        """Returns the files and links under `top` that have a manifest's name, each folder's in order of preference."""
        paths = [
            path
            for path in map(PluginPath.parse, self._files_under(top))
            if path and not path.entry and not _is_in_manifest_folder(path)
        ]
        paths = [path for path in paths if not is_under_test_folder(path.folder, top)]
        return sorted(paths, key=lambda path: (path.folder, PLUGIN_MANIFESTS.index(path.file)))

    def place(self, plugin: ListedPlugin) -> str | Elsewhere:
        """Returns the folder of this tree that has a plugin's files, or the other source that has them."""
        place = plugin.place()
        if place.remote:
            return Elsewhere(plugin, place)
        folder = join(plugin.path.folder, place.folder)
        if crossing := self.tree.submodule_on(folder):
            submodule, rest = crossing
            return Elsewhere(plugin, Place(rest, commit=submodule.entry.id), submodule.path)
        if plugin.path.remote_id:
            raise plugin.other_commit_error("a folder of its own")
        return folder

    def build(self, plugin: ListedPlugin, folder: str) -> tuple[Package, Selection, Mapping[str, bytes]]:
        """Returns the plugin in this tree's `folder`, its files there, and those that its entry adds."""
        tree = self.tree
        if tree.submodule_on(folder):
            message = f"The plugin {plugin.name} is in a submodule of {tree.address}, at {folder}."
            raise SkillError(Code.NOT_FOUND, message, "Add it from its own repository, which .gitmodules names.")
        if not tree.children(folder):
            message = f"The plugin {plugin.name} should be in {folder}, and {tree.address} has no such folder."
            raise MarketplaceError(Code.NOT_FOUND, message)
        definition = self._define(plugin, folder)
        selection = tree.select(plugin_format.layout(definition, self._source), plugin.name)
        for path in self._in_submodules(definition):
            if (inside := within(path, folder)) in selection.left_out:
                warning = f"{inside} in {plugin.name} is in a submodule. In a project, its skills get their own pins."
                selection.left_out[inside] = warning
        added = plugin_format.added_files(definition)
        if added:  # The source's own files in that folder could clash with the entry, or pass for it.
            reserved = parent(plugin_format.ENTRY_FILE)
            files = {path: entry for path, entry in selection.files.items() if within(path.lower(), reserved) is None}
            selection = selection._replace(files=files)
        return plugin_format.build(definition, plugin.subpath, self._source, selection.files), selection, added

    def skills_elsewhere(self, plugin: ListedPlugin, folder: str) -> list[str]:
        """Returns the real paths of a plugin's skills that its files leave out: outside its folder, or in a submodule.

        A path in a submodule may have any number of skills.
        """
        definition = self._define(plugin, folder)
        places = plugin_format.skill_places(definition, self._source)
        outside = [node.path for path in places if within(path, folder) is None and (node := self.tree.find(path))]
        return list(dict.fromkeys([*outside, *self._in_submodules(definition).values()]))

    def _in_submodules(self, definition: Definition) -> dict[str, str]:
        """Returns the paths at which a plugin's skills would be, but that lead into a submodule, with the real ones."""
        paths = []
        for place in plugin_format.skill_places(definition, self._source):
            children = self.tree.children(place)
            paths += [place] if entry_name(children) else [place, *(join(place, name) for name in sorted(children))]
        crossings = {path: crossing for path in paths if (crossing := self.tree.submodule_on(path))}
        return {path: join(submodule.path, rest) for path, (submodule, rest) in crossings.items()}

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
        for path in self._manifests_under(top):
            with _collecting(unreadable):
                if path.folder not in taken_folders and (plugin := self._of_manifest(path)):
                    taken_folders.add(path.folder)
                    if slug(plugin.name) not in entries:
                        plugins.append(plugin)
        return _Scan(plugins, unreadable, warnings)

    def _define(self, plugin: ListedPlugin, folder: str) -> Definition:
        """Returns the definition of a plugin whose files are in this tree's `folder`."""
        entry_fields = plugin.entry.fields if plugin.entry else {}
        marketplace = plugin.entry.marketplace if plugin.entry else ""
        root = plugin.path.folder if plugin.entry and not plugin.path.remote_id else None
        manifests = PLUGIN_MANIFESTS if plugin.entry else [plugin.path.file]
        for manifest in manifests:
            fields = self._fields(PluginPath(folder, manifest))
            if fields is not None:
                return Definition(plugin.name, folder, manifest, fields, entry_fields, marketplace, root)
        return Definition(plugin.name, folder, None, {}, entry_fields, marketplace, root)

    def _describe(self, plugin: ListedPlugin) -> Package:
        """Returns what this tree says of a plugin. An entry stands in for a faulty manifest, and a fetch says why."""
        folder = plugin.local_folder
        definition = Definition(plugin.name, folder or "", None, {}, plugin.entry.fields if plugin.entry else {})
        if folder is None:
            described = plugin_format.describe(definition, plugin.subpath)
            return described._replace(layout={}, metadata={**described.metadata, **_remote_fields(plugin)})
        with _collecting([]):
            definition = self._define(plugin, folder)
        described = plugin_format.describe(definition, plugin.subpath)
        members = plugin_format.members(definition, self._source)
        return described._replace(
            layout=described.layout if self.tree.children(folder) else {},
            members=members,
            metadata={**described.metadata, "skills": list(members)},
        )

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
            raise SkillError.of([problem.at(path.file_in_source).fault() for problem in parsed.problems])
        return parsed.values if parsed else None

    def marketplace_paths(self, top: str) -> Iterator[PluginPath]:
        return (PluginPath(top, file) for file in MARKETPLACES if self.tree.file(join(top, file)))

    def marketplace(self, path: str) -> Marketplace:
        """Reads one of the files that `marketplace_paths` gave."""
        if path not in self._marketplaces:
            file = self.tree.file(path)
            assert file, "callers have seen that it is there"
            self._marketplaces[path] = read_marketplace(path, self.tree.read(file, path), self.tree.limits)
        return self._marketplaces[path]

    def _manifests_under(self, top: str) -> list[PluginPath]:
        """Returns the manifests of the folders from `top` down. A link is left out, as following it takes a request."""
        node = self.tree.find(top)
        files = self._files_under(top)
        return [
            path
            for path in self.manifests(top)
            if node and files[path.file_in_source].is_file and within(path.folder, node.path) is not None
        ]

    def _files_under(self, top: str) -> dict[str, Entry]:
        """Returns the files and links under `top` that have the name of a manifest or a marketplace, by path."""
        if top not in self._definition_files:
            self._definition_files[top] = {
                join(folder, name): children[name]
                for folder, children in self.tree.walk(top)
                for name in ("plugin.json", "marketplace.json")
                if name in children and children[name].kind != "folder"
            }
        return self._definition_files[top]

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


@contextmanager
def _collecting(unreadable: list[Fault]) -> Iterator[None]:
    """Appends the fault of an invalid or oversized file. Any other error, such as a host's, is raised."""
    try:
        yield
    except SkillError as error:
        if error.code not in (Code.MANIFEST_INVALID, Code.LIMIT_EXCEEDED):
            raise
        unreadable.append(error.faults[0])


def _remote_fields(plugin: ListedPlugin) -> dict[str, str | None]:
    """Returns the source and the commit that a remote entry lists, as fields of the metadata."""
    with suppress(SkillError):
        place = plugin.place()
        if place.remote:
            return RemoteEntry(place.remote, place.commit or "").to_json()
    return {}

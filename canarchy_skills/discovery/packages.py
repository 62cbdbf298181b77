"""Says which packages a snapshot has, and which files each of them consists of. No other source is contacted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from canarchy_skills.discovery.folders import FolderFinder
from canarchy_skills.discovery.manifests import OnDownload
from canarchy_skills.discovery.plugins import Elsewhere, ListedPlugin, PluginFinder
from canarchy_skills.discovery.tree import Selection, Tree
from canarchy_skills.model.errors import Fault, InvalidPackage
from canarchy_skills.model.package import Broken, Found, Package
from canarchy_skills.model.paths import is_safe, unsafe_path_error
from canarchy_skills.model.protocols import Entry, Store

Discovered = Found | ListedPlugin
"""What a path or a name leads to, before any of its files is read. It has a `name` and a `subpath`."""


class Listing(NamedTuple):
    """The packages that a folder offers."""

    skills: list[Found]
    """Those that claim a folder, which bundles do too."""
    plugins: Sequence[Package]
    """Each as its manifest and its entry describe it. One whose files are not in this tree has an empty layout."""
    skipped: Sequence[Mapping[str, str]]
    """The `path` of each manifest that was passed over, and the `reason`."""
    unreadable: Sequence[Fault]
    """The fault of each file that would have listed or defined packages."""
    warnings: Sequence[str]


class Selected(NamedTuple):
    """A package, and the files that it consists of."""

    package: Package
    tree: Tree
    """The tree that has the files. For a remote plugin, that is not its marketplace's."""
    selection: Selection
    added: Mapping[str, bytes] = {}
    """The files that are not in the tree, by path."""


class Discovery:
    """The packages of one tree. With a `store`, a manifest that was parsed before is not read again."""

    def __init__(self, tree: Tree, store: Store | None = None, on_download: OnDownload | None = None) -> None:
        self.tree = tree
        self.folders = FolderFinder(tree, store, on_download)
        self.plugins = PluginFinder(tree, self.folders)

    def at(self, path: str) -> Sequence[Discovered]:
        """Returns the packages of the folder at `path`, or the one that the file or the entry there defines."""
        if found := self.folders.at(path):
            return found
        plugin = self.plugins.at(path)
        return [plugin] if plugin else []

    def unclaimed(self, path: str) -> list[Found]:
        """Returns what a folder has for a user who names that very folder, though no format claims it."""
        return [*self.folders.named_bundle(path), *self.folders.unmarked([path])]

    def under(self, top: str, *, offline: bool) -> Listing:
        """Returns the packages from `top` down. Online, all of their manifests come in one request."""
        if not offline:
            self.folders.folders(top, also_load=self.plugins.files(top))
        skills, skipped = self.folders.under(top)
        plugins, unreadable, warnings = self.plugins.under(top)
        return Listing(skills, plugins, skipped, unreadable, warnings)

    def likely_files(self, path: str) -> list[Entry]:
        """Guesses what the package at `path` needs, so that its manifest and its files come in one request."""
        return self.folders.likely_files(path)

    def select(self, found: Discovered) -> Selected | Elsewhere:
        """Returns a package with its files or, if another source has those, where they are. A broken one raises."""
        if isinstance(found, Package) and not found.kind.claims_folder:  # A listing has only described it.
            [found] = self.at(found.subpath)
        if isinstance(found, ListedPlugin):
            place = self.plugins.place(found)
            return place if isinstance(place, Elsewhere) else self.select_in(place, found)
        skill = valid(found)
        skill = skill._replace(warnings=[*skill.warnings, *self.folders.bundle_faults(skill)])
        return Selected(skill, self.tree, self.tree.select(skill.layout, skill.name))

    def select_in(self, folder: str, plugin: ListedPlugin) -> Selected:
        """Returns the plugin whose files are in this tree's `folder`. It may be another tree that lists it."""
        skill, selection, added = self.plugins.build(plugin, folder)
        return Selected(valid(skill), self.tree, selection, added)


def valid(found: Found) -> Package:
    """Returns a skill that can be fetched. Raises the faults of a broken one, or the error for an unsafe path."""
    if isinstance(found, Broken):
        raise InvalidPackage(found.faults)
    if found.subpath != "." and not is_safe(found.subpath):
        raise unsafe_path_error(found.subpath)
    return found

"""Says which packages a snapshot has, and which files each of them consists of. No other source is contacted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import cast

from canarchy_skills.discovery.finder import (
    DefinitionFinder,
    Discovered,
    Elsewhere,
    Finder,
    Listed,
    Listing,
    Parts,
    Selected,
)
from canarchy_skills.discovery.folders import FolderFinder
from canarchy_skills.discovery.manifests import Manifests, OnDownload
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import SKILL, Kind, every_kind, kind_of
from canarchy_skills.model.protocols import Store


class Discovery:
    """The packages of one tree, of every kind."""

    def __init__(self, tree: Tree, store: Store | None = None, on_download: OnDownload | None = None) -> None:
        self.tree = tree
        self.manifests = Manifests(tree, store, on_download)
        self._finders: dict[str, Finder] = {
            kind.finder: import_module(kind.finder).FINDER(tree, self.manifests) for kind in every_kind()
        }
        self._by_definition = [finder for finder in self._finders.values() if isinstance(finder, DefinitionFinder)]
        self.folders = cast(FolderFinder, self.finder(SKILL))

    def finder(self, kind: Kind) -> Finder:
        return self._finders[kind.finder]

    def at(self, path: str) -> Sequence[Discovered]:
        """Returns the packages of the folder at `path`, or the one that the file or the entry there defines."""
        for finder in self._finders.values():
            if found := finder.at(path):
                return found
        return []

    def under(self, top: str, *, offline: bool) -> Listing:
        """Returns the packages from `top` down. Online, all of their manifests come in one request."""
        if not offline:
            self.manifests.folders(top, also_load=[file for it in self._by_definition for file in it.files(top)])
        listings = [finder.under(top) for finder in self._finders.values()]
        return Listing(
            [package for listing in listings for package in listing.packages],
            [manifest for listing in listings for manifest in listing.skipped],
            [fault for listing in listings for fault in listing.unreadable],
            [warning for listing in listings for warning in listing.warnings],
        )

    def named(self, top: str, name: str) -> Listed:
        """Returns the package that `--plugin NAME` means: that of the first kind to have one of this name."""
        errors = []
        for finder in self._by_definition:
            try:
                return finder.named(top, name)
            except SkillError as error:
                if error.code != Code.NOT_FOUND:
                    raise
                errors.append(error)
        raise errors[0]

    def parts(self, top: str) -> Iterator[Parts]:
        """Yields the parts of each package under `top` that claims no folder."""
        for finder in self._by_definition:
            yield from finder.parts(top)

    def select(self, found: Discovered) -> Selected | Elsewhere:
        """Returns a package with its files or, if another source has those, where they are. A broken one raises."""
        return self.finder(kind_of(found.format)).select(found)

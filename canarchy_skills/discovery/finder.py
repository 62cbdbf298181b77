"""What discovery asks of a kind of package: where its packages are in a tree, and which files each consists of."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from canarchy_skills.discovery.manifests import Manifests
from canarchy_skills.discovery.tree import FileSet, Tree, is_under_test_folder
from canarchy_skills.model.errors import Fault, InvalidPackage
from canarchy_skills.model.package import Broken, Found, Package
from canarchy_skills.model.paths import (
    KIND_MANIFESTS,
    DefinitionPath,
    base,
    is_safe,
    parent,
    unsafe_path_error,
    within,
)
from canarchy_skills.model.protocols import Entry
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.source import Source


class Listed(NamedTuple):
    """A package that a tree has or lists, and whose files have not been looked at."""

    name: str
    format: str
    subpath: str
    marketplace: str | None = None
    """The name of the marketplace that lists it, if one does."""


Discovered = Found | Listed
"""What a path or a name leads to."""


class Listing(NamedTuple):
    """The packages that a folder offers."""

    packages: Sequence[Found]
    """One that claims no folder is only described here. If its files are not in this tree, its layout is empty."""
    skipped: Sequence[Mapping[str, str]] = ()
    """The `path` of each manifest that was passed over, and the `reason`."""
    unreadable: Sequence[Fault] = ()
    """The fault of each file that would have listed or defined packages."""
    warnings: Sequence[str] = ()


class Selected(NamedTuple):
    """A package, and the files that it consists of."""

    package: Package
    tree: Tree
    """The tree that has the files, which may not be the one that lists the package."""
    selection: FileSet
    added: Mapping[str, bytes] = {}
    """The files that are not in the tree, by path."""

    def read(self, path: str) -> bytes:
        if path in self.added:
            return self.added[path]
        return self.tree.read(self.selection.files[path], f"{path} in {self.package.name}")


class Place(NamedTuple):
    """Where a listed package's files are."""

    folder: str
    """From the folder that lists it, or from the root of `remote`."""
    remote: Source | None = None
    ref: Revision | None = None
    commit: str | None = None
    """It wins over `ref`."""
    download_sha256: str | None = None


class Elsewhere(NamedTuple):
    """A package whose files are in another source than the one that lists it."""

    name: str
    place: Place
    pinned_id: str
    """The commit or snapshot of that source that the package's path names, if it names one."""
    select: Callable[[Tree, str], Selected]
    """Returns the package, given that source's tree and its commit or snapshot."""
    submodule: str = ""
    """The path of the submodule that has them. `place` then has no `remote`, which is for `.gitmodules` to say."""


class Parts(NamedTuple):
    """Where in its tree a package is."""

    name: str
    paths: Sequence[str]
    """The files and folders that it consists of."""
    member_folders: Sequence[str]


class Finder(ABC):
    """Finds one kind's packages in one tree. The module that `Kind.finder` names has a subclass, as `FINDER`."""

    def __init__(self, tree: Tree, manifests: Manifests) -> None:
        self.tree = tree
        self.manifests = manifests

    @abstractmethod
    def at(self, path: str) -> Sequence[Discovered]:
        """Returns the packages that a path names."""

    @abstractmethod
    def under(self, top: str) -> Listing:
        """Returns the packages from `top` down that belong in an index."""

    @abstractmethod
    def select(self, found: Discovered) -> Selected | Elsewhere:
        """Returns a package with its files or, if another source has those, where they are. A broken one raises."""

    def skills_elsewhere(self, package: Package, tree: Tree) -> list[str]:
        """Returns the real paths of the skills that a package's files leave out, in the `tree` that has those files."""
        return []


class DefinitionFinder(Finder):
    """Finds the packages of a `DefinedKind`. An index does not settle their names, so it looks those up too."""

    kind: str

    @abstractmethod
    def named(self, top: str, name: str) -> Listed:
        """Returns the package of this name in or under `top`, or raises `SKILL_NOT_FOUND`."""

    def parts(self, top: str) -> Iterable[Parts]:
        """Returns the parts of each valid package under `top`, for a hint about what one of its skills lacks."""
        return ()

    def files(self, top: str) -> list[Entry]:
        """Returns the files that `under` will read, so that they can come in one request with other manifests."""
        files = self.manifests.definition_files(top)
        return [files[path.file_in_source] for path in self.plain_manifest_paths(top)]

    def manifest_paths(self, top: str) -> list[DefinitionPath]:
        """Returns the files and links under `top` that have a manifest's name, each folder's in order of preference."""
        names = KIND_MANIFESTS[self.kind]
        paths = [
            path
            for path in map(DefinitionPath.parse, self.manifests.definition_files(top))
            if path and path.file in names and not _is_in_manifest_folder(path)
        ]
        paths = [path for path in paths if not is_under_test_folder(path.folder, top)]
        return sorted(paths, key=lambda path: (path.folder, names.index(path.file)))

    def plain_manifest_paths(self, top: str) -> list[DefinitionPath]:
        """Returns the manifests of the folders from `top` down. A link is left out, as following it takes a request."""
        node = self.tree.find(top)
        files = self.manifests.definition_files(top)
        return [
            path
            for path in self.manifest_paths(top)
            if node and files[path.file_in_source].is_file and within(path.folder, node.path) is not None
        ]


def valid(found: Found) -> Package:
    """Returns a skill that can be fetched. Raises the faults of a broken one, or the error for an unsafe path."""
    if isinstance(found, Broken):
        raise InvalidPackage(found.faults)
    if found.subpath != "." and not is_safe(found.subpath):
        raise unsafe_path_error(found.subpath)
    return found


def _is_in_manifest_folder(path: DefinitionPath) -> bool:
    """Whether a manifest with a bare name is really that of the folder above, for one agent or another."""
    is_agents_folder = base(path.folder).startswith(".") or base(parent(path.folder)) == ".github"
    return not parent(path.file) and is_agents_folder

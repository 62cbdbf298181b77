"""Finds the commit whose version of a skill is closest to a folder on disk.

A repository's trees have the id of every file, so versions are compared without their files. The search looks at the
branch's tip first, and goes further back only for the folders that it has not matched. Each step is one request.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.discovery.tree import Tree
from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.library.location import ResolvedLocation
from canarchy_skills.library.session import OpenSource, Session
from canarchy_skills.model.errors import Failures, LimitExceeded, SkillError
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import base, join, slug
from canarchy_skills.model.protocols import Backend, Entry
from canarchy_skills.providers.git.objects import BLOB, Object
from canarchy_skills.references.pin import Pin

_STEPS = (1, 64, 1024)
"""How many commits of a branch have been searched after each step."""
_MOST_TIES = 64
"""How many versions of one skill are downloaded to compare their lines."""


class Version(NamedTuple):
    """A skill at one commit, and how a folder differs from it."""

    pin: Pin
    files: Mapping[str, Entry]
    differing: Sequence[str]
    """The paths that the folder has changed, added or deleted."""


class VersionSearch:
    """The search for one folder's version on a branch. A missing file is no difference if `may_lack` accepts it."""

    def __init__(
        self,
        session: Session,
        folder: Path,
        files: Iterable[str],
        location: ResolvedLocation,
        may_lack: Callable[[str], bool],
    ) -> None:
        self.folder = folder
        self.location = location
        self.closest: list[Version] = []
        """The distinct versions with the fewest differing files so far, the newest first until ties are broken."""
        self.searched = 0
        """How many commits."""
        self._limits = session.limits
        self._may_lack = may_lack
        self._compared: set[str] = set()
        """The ids of the skill's folder in those commits."""
        self._ids = {path: self._blob_ids(path) for path in files}
        self.marks = {folder.name, slug(base(location.selector.path)), *self._ids.get(ENTRY, ())}
        """The names that the skill's folder may have, and the ids that its `SKILL.md` may have."""

    @property
    def is_matched(self) -> bool:
        return bool(self.closest) and not self.closest[0].differing

    def compare(self, tree: Tree, pin: Pin) -> None:
        """Compares the folder with the skill at a pin."""
        node = tree.find(pin.subpath)
        if not node or node.entry.id in self._compared:
            return
        try:
            selection = tree.select({"": node.path}, self.folder.name)
        except SkillError as error:
            if not error.is_package_fault:
                raise
            return  # No fetch could give this version.
        if not selection.links:  # A link's target can change while its folder does not.
            self._compared.add(node.entry.id)
        files = selection.files
        differing = [path for path, ids in self._ids.items() if path not in files or files[path].id not in ids]
        differing += [path for path in files if path not in self._ids and not self._may_lack(path)]
        best = self.closest
        if not best or len(differing) < len(best[0].differing):
            self.closest = [Version(pin, files, differing)]
        elif len(differing) == len(best[0].differing) and all(version.files != files for version in best):
            self.closest = [*best, Version(pin, files, differing)][:_MOST_TIES]

    def lines_apart(self, backend: Backend, version: Version) -> int:
        originals = {path: backend.read(version.files[path]) for path in version.differing if path in version.files}
        return sum(lines_apart(originals.get(path, b""), self._read(path)) for path in version.differing)

    def _blob_ids(self, path: str) -> set[str]:
        """Returns the ids that a file on disk could have in Git, which may have converted its line ends."""
        data = self._read(path)
        return {Object(BLOB, form).id(len(self.location.snapshot_id)) for form in {data, data.replace(b"\r\n", b"\n")}}

    def _read(self, path: str) -> bytes:
        return read_regular_file(self.folder / path, self._limits.file_bytes)


def run_searches(session: Session, searches: Collection[VersionSearch]) -> Failures[VersionSearch]:
    """Fills in `closest` for each search, and returns the failures. Repositories are searched in parallel.

    A folder that matches in one repository is sought no further in others.
    """
    failures = Failures[VersionSearch]()
    steps: list[Callable[..., None]] = [partial(_look_back, count=count) for count in _STEPS]
    for step in [*steps, _break_ties]:
        matched = {search.folder for search in searches if search.is_matched}
        groups = defaultdict(list)
        for search in searches:
            if search.folder not in matched and search not in failures:
                groups[session.open(search.location.source)].append(search)
        session.run_parallel([partial(step, opened, group, failures) for opened, group in groups.items()])
    return failures


def lines_apart(one: bytes, other: bytes) -> int:
    """Returns how many lines only one of two texts has, in whatever order."""
    lines = Counter(one.splitlines())
    lines.subtract(other.splitlines())
    return sum(map(abs, lines.values()))


def _look_back(
    opened: OpenSource, searches: list[VersionSearch], failures: Failures[VersionSearch], count: int
) -> None:
    """Compares the folders with the versions in the newest `count` commits of their branches."""
    for tip in dict.fromkeys(search.location.snapshot_id for search in searches):
        on_branch = [search for search in searches if search.location.snapshot_id == tip]
        try:
            with suppress(LimitExceeded), opened.reading():  # A history that is too large ends here.
                _search_branch(opened, on_branch, tip, count)
        except SkillError as error:
            failures.update(dict.fromkeys(on_branch, error))


def _search_branch(opened: OpenSource, searches: list[VersionSearch], tip: str, count: int) -> None:
    searched = searches[0].searched
    if searched < max((step for step in _STEPS if step < count), default=0):  # The history has ended.
        return
    commits = opened.repository.recent_commits(tip, count)
    for search in searches:
        search.searched = len(commits)
    finder = _Finder(searches)
    for commit in commits[searched:]:
        tree = opened.tree(commit)
        for search in searches:
            for path in finder.paths(search, tree):
                search.compare(tree, Pin(opened.source, path or ".", commit))
        searches = [search for search in searches if not search.is_matched]
        if not searches:
            return


def _break_ties(opened: OpenSource, searches: list[VersionSearch], failures: Failures[VersionSearch]) -> None:
    """Puts the version with the fewest differing lines first, or the author's changes would pass for edits."""
    tied = [search for search in searches if len(search.closest) > 1]
    versions = [version for search in tied for version in search.closest]
    entries = {version.files[path] for version in versions for path in version.differing if path in version.files}
    for search in tied:
        with failures.catching(search), opened.reading():
            opened.backend.load(entries, len(versions))  # Only the first call makes a request.
            search.closest.sort(key=partial(search.lines_apart, opened.backend))


class _Finder:
    """Finds where a commit has each skill. Authors move their skills, so that may not be where it is known to be."""

    def __init__(self, searches: Iterable[VersionSearch]) -> None:
        self._all_marks = {mark for search in searches for mark in search.marks}
        self._found: dict[tuple[str, str], dict[str, set[str]]] = {}

    def paths(self, search: VersionSearch, tree: Tree) -> list[str]:
        """Returns the skill's known path if that has a skill, and else the folders with its name or its `SKILL.md`."""
        known = search.location.selector.path
        if tree.file(join(known, ENTRY)):
            return [known]
        return [path for path, marks in self._below(tree, "", tree.snapshot.root).items() if marks & search.marks]

    def _below(self, tree: Tree, path: str, folder: Entry) -> dict[str, set[str]]:
        """Returns the marks of each sought skill in or under a folder. One that commits share is read once."""
        if (path, folder.id) not in self._found:
            tree.limits.check("source_entries", len(self._found), tree.address)
            children = tree.backend.children(folder)
            found = {}
            if ENTRY in children and (marks := {slug(base(path)), children[ENTRY].id} & self._all_marks):
                found[path] = marks
            for name, child in children.items():
                if child.kind == "folder" and path.count("/") < tree.limits.path_depth:
                    found |= self._below(tree, join(path, name), child)
            self._found[path, folder.id] = found
        return self._found[path, folder.id]

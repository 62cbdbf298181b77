"""Finds the commit whose version of a skill is closest to a folder on disk.

A repository's trees have the id of every file, so versions are compared without their files. The search looks at the
branch's tip first, and goes further back only for the folders that it has not matched. Each step is one request.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.discovery.tree import Tree
from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.library.location import ResolvedLocation
from canarchy_skills.library.session import OpenSource, Session
from canarchy_skills.model.errors import Code, Failures, LimitExceeded, SkillError
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import base, join, slug
from canarchy_skills.model.protocols import Entry
from canarchy_skills.providers.git.objects import BLOB, Object
from canarchy_skills.references.pin import Pin

_STEPS = (1, 64, 1024)
"""How many commits of a branch have been searched after each step."""
_MOST_TIES = 64
"""How many versions of one skill are downloaded to compare their lines."""


class Sought(NamedTuple):
    """A skill's folder on disk, and a branch of a repository that may have it."""

    folder: Path
    files: tuple[str, ...]
    location: ResolvedLocation


class Version(NamedTuple):
    """A skill at one commit, and how a folder differs from it."""

    pin: Pin
    files: Mapping[str, Entry]
    differing: Sequence[str]
    """The paths that the folder has changed, added or deleted."""


def closest_versions(
    session: Session, sought: Sequence[Sought], may_lack: Callable[[str], bool]
) -> dict[Sought, Version | SkillError]:
    """Returns the closest version for each search that finds the skill, or its error. Of equals, it is the newest.

    A folder that matches in one repository is sought no further in others. A missing file is no difference if
    `may_lack` accepts its path.
    """
    sources = dict.fromkeys(item.location.source for item in sought)
    searches = {source: _Search(session.open(source), may_lack) for source in sources}

    def for_unmatched(step: Callable[[_Search, list[Sought]], None]) -> None:
        matched = {item.folder for search in searches.values() for item in search.matched}
        groups = defaultdict(list)
        for item in sought:
            search = searches[item.location.source]
            if item.folder not in matched and item not in search.failures:
                groups[search].append(item)
        session.run_parallel([partial(step, search, items) for search, items in groups.items()])

    for count in _STEPS:
        for_unmatched(partial(_Search.look_back, count=count))
    for_unmatched(_Search.break_ties)
    results: dict[Sought, Version | SkillError] = {}
    for search in searches.values():
        results |= {item: versions[0] for item, versions in search.closest.items()}
        results |= search.failures
    return results


def lines_apart(one: bytes, other: bytes) -> int:
    """Returns how many lines only one of two texts has, in whatever order."""
    lines = Counter(one.splitlines())
    lines.subtract(other.splitlines())
    return sum(map(abs, lines.values()))


class _Search:
    """The searches in one repository."""

    def __init__(self, opened: OpenSource, may_lack: Callable[[str], bool]) -> None:
        self.closest: dict[Sought, list[Version]] = {}
        """The distinct versions with the fewest differing files so far, the newest first."""
        self.failures = Failures[Sought]()
        self._opened = opened
        self._limits = opened.session.limits
        self._may_lack = may_lack
        self._searched: dict[str, int] = {}
        """How many commits, by the tip of their branch."""
        self._compared: set[tuple[Sought, str]] = set()
        """Each search, with the id of a folder that it has seen."""
        self._ids = cache(self._blob_ids)

    @property
    def matched(self) -> list[Sought]:
        return [item for item, versions in self.closest.items() if not versions[0].differing]

    def look_back(self, items: list[Sought], count: int) -> None:
        """Compares the folders with the versions in the newest `count` commits of their branches."""
        readable = self.failures.map(self._ids, {item: item for item in items})
        for tip in dict.fromkeys(item.location.snapshot_id for item in readable):
            on_branch = [item for item in readable if item.location.snapshot_id == tip]
            try:
                with suppress(LimitExceeded), self._opened.reading():  # A history that is too large ends here.
                    self._search_branch(on_branch, tip, count)
            except SkillError as error:
                self.failures.update(dict.fromkeys(on_branch, error))

    def break_ties(self, items: list[Sought]) -> None:
        """Puts the version with the fewest differing lines first, or the author's changes would pass for edits."""
        tied = {item: self.closest[item] for item in items if len(self.closest.get(item, ())) > 1}
        versions = [version for versions in tied.values() for version in versions]
        entries = {version.files[path] for version in versions for path in version.differing if path in version.files}
        for item, candidates in tied.items():
            with self.failures.catching(item), self._opened.reading():
                self._opened.backend.load(entries, len(versions))  # Only the first call makes a request.
                candidates.sort(key=partial(self._lines_apart, item))

    def _search_branch(self, items: list[Sought], tip: str, count: int) -> None:
        searched = self._searched.get(tip, 0)
        if searched < max((step for step in _STEPS if step < count), default=0):  # The history has ended.
            return
        commits = self._opened.repository.recent_commits(tip, count)
        self._searched[tip] = len(commits)
        finder = _Finder({item: self._ids(item).get(ENTRY, ()) for item in items})
        for commit in commits[searched:]:
            tree = self._opened.tree(commit)
            for item in items:
                for path in finder.paths(item, tree):
                    self._compare(item, tree, Pin(self._opened.source, path or ".", commit))
            matched = set(self.matched)
            items = [item for item in items if item not in matched]
            if not items:
                return

    def _compare(self, item: Sought, tree: Tree, pin: Pin) -> None:
        node = tree.find(pin.subpath)
        if not node or (item, node.entry.id) in self._compared:
            return
        try:
            selection = tree.select({"": node.path}, item.folder.name)
        except SkillError as error:
            if error.code not in (Code.UNSAFE, Code.LIMIT_EXCEEDED):
                raise
            return  # No fetch could give this version.
        if not selection.links:  # A link's target can change while its folder does not.
            self._compared.add((item, node.entry.id))
        files = selection.files
        ids = self._ids(item)
        differing = [path for path in ids if path not in files or files[path].id not in ids[path]]
        differing += [path for path in files if path not in ids and not self._may_lack(path)]
        best = self.closest.get(item)
        if not best or len(differing) < len(best[0].differing):
            self.closest[item] = [Version(pin, files, differing)]
        elif len(differing) == len(best[0].differing) and all(version.files != files for version in best):
            self.closest[item] = [*best, Version(pin, files, differing)][:_MOST_TIES]

    def _blob_ids(self, item: Sought) -> dict[str, set[str]]:
        """Returns the ids that each file on disk could have in Git, which may have converted its line ends."""
        hex_length = len(item.location.snapshot_id)
        ids = {}
        for path in item.files:
            data = self._read(item, path)
            ids[path] = {Object(BLOB, form).id(hex_length) for form in {data, data.replace(b"\r\n", b"\n")}}
        return ids

    def _lines_apart(self, item: Sought, version: Version) -> int:
        count = 0
        for path in version.differing:
            original = self._opened.backend.read(version.files[path]) if path in version.files else b""
            count += lines_apart(original, self._read(item, path))
        return count

    def _read(self, item: Sought, path: str) -> bytes:
        return read_regular_file(item.folder / path, self._limits.file_bytes)


class _Finder:
    """Finds where a commit has each skill. Authors move their skills, so that may not be where it is known to be."""

    def __init__(self, entry_ids: Mapping[Sought, Iterable[str]]) -> None:
        self._marks = {
            item: {item.folder.name, slug(base(item.location.selector.path)), *ids} for item, ids in entry_ids.items()
        }
        """The names that each skill's folder may have, and the ids of its `SKILL.md`."""
        self._all_marks = set().union(*self._marks.values())
        self._found: dict[tuple[str, str], dict[str, set[str]]] = {}

    def paths(self, item: Sought, tree: Tree) -> list[str]:
        """Returns the skill's known path if that has a skill, and else the folders with its name or its `SKILL.md`."""
        known = item.location.selector.path
        if tree.file(join(known, ENTRY)):
            return [known]
        found = self._below(tree, "", tree.snapshot.root)
        return [path for path, marks in found.items() if marks & self._marks[item]]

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

"""Has a repository's skills come in the same request as their manifests, for a command that wants them all."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

from canarchy_skills.discovery.tree import Tree, is_under_test_folder
from canarchy_skills.formats.mentions import distinct_mentions
from canarchy_skills.library import named_providers
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import base, check_path, join, parent
from canarchy_skills.model.protocols import Entry, Read
from canarchy_skills.references.reference import Reference

_NEEDED_FOR_FILES = (
    "canarchy_skills.search.indexing",
    "canarchy_skills.security.scan",
    "canarchy_skills.library.outside",
)


class _Place(NamedTuple):
    """Where a file probably goes: a skill, by its folder's name, and a path in it."""

    name: str
    path: str


def expect_every_skill(session: Session, ref: Reference) -> None:
    """Announces the files of the skills under `ref`, if its index is yet to be built."""
    if not ref.source or ref.source.kind != "git" or ref.source.path or session.settings.offline:
        return
    session.import_while_waiting(*_NEEDED_FOR_FILES)
    scope = named_providers.scope_of(session, ref)
    commit = named_providers.resolve_scope(session, scope).snapshot_id
    if SourceIndex(session, scope, commit).path.exists():
        return
    opened = session.open(scope.source)
    places, skill_count = _files_of_skills(opened.shared_tree(commit), scope.folder)

    from canarchy_skills.providers.git.backend import ExpectedFiles

    if places:
        opened.repository.expect_files(ExpectedFiles(list(places), skill_count, _HeadStart(session, places).take))


class _HeadStart:
    """Searches each file as it arrives, and writes it to the drafts of its likely skills."""

    def __init__(self, session: Session, places: Mapping[Entry, Sequence[_Place]]) -> None:
        self._limits = session.limits
        self._places = places
        self._drafts = session.cleanup.enter_context(ExitStack())
        self._draft_of = cache(lambda name: self._drafts.enter_context(session.cache.folders.draft(name)))
        self._has_failed = False

    def take(self, entry: Entry, file: File, data: bytes) -> None:
        _search(file, lambda _: data)
        if self._has_failed:
            return
        try:
            for name, path in self._places.get(entry, ()):
                self._write(name, file._replace(path=path), data)
        except (SkillError, OSError):  # If that skill is wanted, checking or storing it raises the same error.
            self._has_failed = True
            self._drafts.close()

    def _write(self, name: str, file: File, data: bytes) -> None:
        draft = self._draft_of(name)
        check_path(file.path, self._limits)
        self._limits.check("skill_files", len(draft.files) + 1, name)
        self._limits.check("skill_bytes", draft.size + file.size, name)
        draft.write(file, data)


def _search(file: File, read: Read) -> None:
    """Runs the searches that are `cached_by_hash`, so that their results are ready when the skill is checked."""
    from canarchy_skills.library.outside import mentioned_paths
    from canarchy_skills.security.hidden_text import first_lines
    from canarchy_skills.security.scan import file_type, scan

    first_lines(file, read)
    if file_type(file, read).is_text:
        for search in (scan, mentioned_paths, distinct_mentions):
            search(file, read)


def _files_of_skills(tree: Tree, top: str) -> tuple[dict[Entry, list[_Place]], int]:
    """Returns the files in the folders that have a `SKILL.md`, and how many such folders there are.

    A file's place is in its outermost skill. Of the skills with one name, only the least deep has places.
    """
    listings = dict(tree.walk(top))
    skills = [path for path, children in listings.items() if ENTRY in children and not is_under_test_folder(path, top)]
    by_name = {base(path): path for path in sorted(skills, key=lambda path: path.count("/"), reverse=True)}
    skill_around = {path: path for path in skills}
    places: dict[Entry, list[_Place]] = {}
    for path, children in listings.items():
        skill = skill_around.get(parent(path), skill_around.get(path))
        if skill is None:
            continue
        skill_around[path] = skill
        inside = path[len(skill) + 1 :]
        has_draft = skill != "" and by_name[base(skill)] == skill
        for name, entry in children.items():
            if entry.is_file:
                own_places = places.setdefault(entry, [])
                if has_draft:
                    own_places.append(_Place(base(skill), join(inside, name)))
    return places, len(skills)

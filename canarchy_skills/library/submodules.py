"""The hop into a submodule, at the commit that its superproject records, and which submodules have skills."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from canarchy_skills.discovery import gitmodules
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.library.location import ResolvedLocation, Selector
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.paths import base, join, normalized, slug, within
from canarchy_skills.model.wording import first_few
from canarchy_skills.references.reference import format_reference

_MOST_SHOWN = 10


def step(session: Session, location: ResolvedLocation) -> ResolvedLocation | None:
    """Returns the location one submodule further in, or None if it leads into none.

    One word that is no path here may name a submodule, or a skill in one, unless a skill here has that name.
    """
    tree = session.open(location.source).shared_tree(location.snapshot_id)
    selector = location.selector
    crossing = tree.submodule_on(selector.path)
    if not crossing and selector.name and not tree.find(selector.path):
        places = _places_of_name(session, tree, location)
        crossing = tree.submodule_on(places[0]) if len(places) == 1 else None
    if not crossing:
        return None
    submodule, rest = crossing
    # The selector may have reached the submodule by a name or a link, so it is given the real path.
    if folder_crossing := tree.submodule_on(selector.folder):
        selector = selector._replace(folder=join(submodule.path, folder_crossing[1]))
    elif _is_name_of_a_skill(session, location):
        return None
    else:
        selector = selector._replace(path_or_name=join(submodule.path, rest), folder="")
    commit = submodule.entry.id
    source = gitmodules.submodule_source(location.source, tree, submodule.path, commit, is_outermost=not location.route)
    return location._replace(selector=selector).through(submodule.path, source, commit)


def _places_of_name(session: Session, tree: Tree, location: ResolvedLocation) -> list[str]:
    """Returns the paths of the submodules with the location's name or, failing that, of such skills in submodules."""
    name = base(location.selector.path)
    paths = _submodules_under(tree, location.selector.folder)
    namesakes = _named(paths, name)
    if namesakes or not paths or location.route or _is_name_of_a_skill(session, location):
        return namesakes
    places = []
    for root in with_skills(session, SourceIndex.at(session, location)):
        rows = SourceIndex.at(session, root).db.named(name)
        places += [normalized(root.pin(row.subpath).start.subpath) for row in rows if row.is_listed]
    return places


def _is_name_of_a_skill(session: Session, location: ResolvedLocation) -> bool:
    """Whether the location is one word that names a skill here. A library's submodule may well have that name too."""
    name = location.selector.name
    return bool(name and SourceIndex.at(session, location).db.named(name))


def with_skills(session: Session, index: SourceIndex) -> list[ResolvedLocation]:
    """Returns the root of each submodule that seems to be there for its skills. One that is unreadable is a warning."""
    roots = []
    for path in _for_skills(_paths_in(session, index), index):
        try:
            with session.open(index.scope.source).reading():
                root = step(session, index.location(Selector(folder=path)))
            if root:
                SourceIndex.at(session, root).db.summary()
                roots.append(root)
        except SkillError as error:
            session.warn(f"The submodule {path} is left out. {error.message}")
    return roots


def _for_skills(paths: list[str], index: SourceIndex) -> list[str]:
    """Returns the submodules with `skill` in their path, or all if the source's name has it and it has none itself.

    The others are mostly libraries, and may be many and large. One in a folder such as `.claude` is for work on the
    repository.
    """
    paths = [path for path in paths if not (within(path, index.scope.folder) or "").startswith(".")]
    is_named_for_skills = "skill" in base(index.scope.source.address).lower()
    if paths and is_named_for_skills and not index.db.summary().skill_count:
        return paths
    return [path for path in paths if "skill" in path.lower()]


def _paths_in(session: Session, index: SourceIndex) -> list[str]:
    if index.commit:
        with suppress(SkillError):  # An index outlives the trees that it was made from.
            return _submodules_under(session.open(index.scope.source).tree(index.snapshot_id), index.scope.folder)
    return []


def advice(session: Session, index: SourceIndex, name: str, searched: Collection[str] = ()) -> str:
    """Returns a hint that lists where `name` may be in the submodules that were not `searched`, or ""."""
    scope = index.scope
    paths = [path for path in _paths_in(session, index) if path not in searched]
    if not paths:
        return ""
    guesses = _named(paths, name) or [join(path, slug(name)) for path in paths]
    choices = [format_reference(scope.source.address, guess, scope.rev) for guess in guesses]
    return f"To look in a submodule, name it: {first_few(choices, _MOST_SHOWN)}."


def _submodules_under(tree: Tree, top: str) -> list[str]:
    if gitmodules.FILENAME not in tree.children(""):
        return []
    paths = []
    for folder, children in tree.walk(top):
        paths += [join(folder, name) for name, child in children.items() if child.kind == "submodule"]
    return sorted(paths)


def _named(paths: list[str], name: str) -> list[str]:
    return [path for path in paths if slug(base(path)) == slug(name)]

"""Follows a path that leads into a submodule to that submodule's own source, at the recorded commit."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from canarchy_skills.discovery import gitmodules
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.library.location import ResolvedLocation, Selector, pin_location
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, join, normalized, slug, within
from canarchy_skills.model.wording import first_few
from canarchy_skills.references.pin import Pin, Route, Superproject
from canarchy_skills.references.reference import format_reference

_MOST_LEVELS = 8
_MOST_SHOWN = 10


def innermost(session: Session, location: ResolvedLocation) -> ResolvedLocation:
    """Returns a location as seen from the last submodule on its way."""
    with session.open(location.source).reading():
        inner = step_inside(session, location)
    return innermost(session, inner) if inner else location


def pin_behind(session: Session, start: Pin) -> Pin:
    """Returns the pin that a path in a superproject's commit leads to. It reads only trees and `.gitmodules`."""
    location = innermost(session, pin_location(start, start.revision))
    return Pin(location.source, location.selector.path_or_name or ".", location.snapshot_id, location.route)


def index_inside(session: Session, index: SourceIndex) -> tuple[SourceIndex, Route]:
    """Returns the index itself or, if its folder is in a submodule, the index there and the way to it."""
    scope = index.scope
    if not scope.folder:
        return index, ()
    location = ResolvedLocation(scope.source, Selector(folder=scope.folder), index.snapshot_id, index.commit, scope.rev)
    inner = innermost(session, location)
    if not inner.route:
        return index, ()
    return SourceIndex(session, inner.scope, inner.snapshot_id), inner.route


def skill_indexes(session: Session, index: SourceIndex) -> list[tuple[SourceIndex, Route]]:
    """Returns the index of each submodule that seems to be there for its skills, and the way to it.

    One that cannot be read is a warning.
    """
    indexes = []
    for path in _for_skills(_paths_in(session, index), index):
        try:
            outer = SourceIndex(session, index.scope._replace(folder=path), index.snapshot_id)
            inner, route = index_inside(session, outer)
            inner.db.summary()
        except SkillError as error:
            session.warn(f"The submodule {path} is left out. {error.message}")
            continue
        indexes.append((inner, route))
    return indexes


def pin_in(index: SourceIndex, subpath: str, route: Route) -> Pin:
    """Returns the pin of a skill in the index of the submodule that `route` leads to."""
    return Pin(index.scope.source, subpath, index.snapshot_id, route)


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
    return f"Its submodules may have more. To look in one, name it: {first_few(choices, _MOST_SHOWN)}."


def _submodules_under(tree: Tree, top: str) -> list[str]:
    if gitmodules.FILENAME not in tree.children(""):
        return []
    paths = []
    for folder, children in tree.walk(top):
        paths += [join(folder, name) for name, child in children.items() if child.kind == "submodule"]
    return sorted(paths)


def _named(paths: list[str], name: str) -> list[str]:
    return [path for path in paths if slug(base(path)) == slug(name)]


def step_inside(session: Session, location: ResolvedLocation) -> ResolvedLocation | None:
    """Returns the location one submodule further in, or None if it leads into none.

    One word that is no path here may name a submodule, or a skill in one, unless a skill here has that name.
    """
    if location.source.kind != "git":
        return None
    tree = session.open(location.source).shared_tree(location.snapshot_id)
    path = location.selector.path
    crossing = tree.submodule_on(path)
    if not crossing and location.selector.name and not tree.find(path):
        places = _places_of_name(session, tree, location)
        crossing = tree.submodule_on(places[0]) if len(places) == 1 else None
    if not crossing:
        return None
    submodule, rest = crossing
    folder_crossing = tree.submodule_on(location.selector.folder)
    if not folder_crossing and _is_name_of_a_skill(session, location):
        return None
    route = _route_into(location, submodule.path)
    commit = submodule.entry.id
    source = gitmodules.submodule_source(location.source, tree, submodule.path, commit, is_outermost=not location.route)
    if folder_crossing:  # The name or path still counts from that folder.
        _, folder = folder_crossing
        path_or_name = location.selector.path_or_name
    else:
        folder = ""
        path_or_name = rest
    selector = location.selector._replace(path_or_name=path_or_name, folder=folder)
    return location._replace(source=source, selector=selector, snapshot_id=commit, precise=commit, route=route)


def _places_of_name(session: Session, tree: Tree, location: ResolvedLocation) -> list[str]:
    """Returns the paths of the submodules with the location's name or, failing that, of such skills in submodules."""
    name = base(location.selector.path)
    paths = _submodules_under(tree, location.selector.folder)
    namesakes = _named(paths, name)
    if namesakes or not paths or location.route or _is_name_of_a_skill(session, location):
        return namesakes
    index = SourceIndex(session, location.scope, location.snapshot_id)
    places = []
    for inner, route in skill_indexes(session, index):
        pins = [pin_in(inner, row.subpath, route) for row in inner.db.named(name) if row.is_listed]
        places += [normalized(pin.start.subpath) for pin in pins]
    return places


def _is_name_of_a_skill(session: Session, location: ResolvedLocation) -> bool:
    """Whether the location is one word that names a skill here. A library's submodule may well have that name too."""
    if not location.selector.name:
        return False
    return bool(SourceIndex(session, location.scope, location.snapshot_id).db.named(location.selector.name))


def _route_into(location: ResolvedLocation, path: str) -> Route:
    """Returns the route to the submodule at `path` in this location's source."""
    if len(location.route) == _MOST_LEVELS:
        message = f"{location.route[0].source.address} has submodules more than {_MOST_LEVELS} levels deep."
        raise SkillError(Code.LIMIT_EXCEEDED, message, f"Fetch the skill from {location.source.address} itself.")
    return (*location.route, Superproject(location.source, location.snapshot_id, path))

"""Picks the package that a path or a name means in a snapshot, and lists what a source offers. Nothing is stored."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.discovery.tree import Tree
from canarchy_skills.library import lookup, named_providers, submodules
from canarchy_skills.library.location import ResolvedLocation, SourceScope
from canarchy_skills.library.search import SearchResult, result_of
from canarchy_skills.library.session import Session, ignore
from canarchy_skills.library.source_index import SourceIndex, distinct_copies
from canarchy_skills.model.errors import AmbiguousName, Code, HttpStatusError, SkillError, did_you_mean
from canarchy_skills.model.package import SKILLS
from canarchy_skills.model.paths import base, join, legacy_slug, normalized, parent, slug, within
from canarchy_skills.model.protocols import Entry, Warn
from canarchy_skills.model.revision import Revision, exact_text
from canarchy_skills.model.source import Source
from canarchy_skills.model.warnings import KindedWarning
from canarchy_skills.model.wording import command_hint
from canarchy_skills.references.pin import Pin, Route
from canarchy_skills.references.reference import Reference, ambiguous_error, format_reference, parse
from canarchy_skills.search.rows import Row

if TYPE_CHECKING:
    from canarchy_skills.discovery.finder import Discovered
    from canarchy_skills.discovery.packages import Discovery


class Candidates(NamedTuple):
    """The skills that a reference may mean: none, one or several."""

    refs: Sequence[Reference]
    """Each means one of them, and no other."""
    error: SkillError | None = None
    """What a fetch would raise, unless there is exactly one."""


def locate(session: Session, ref: Reference, *, prefetch: bool = False) -> Candidates:
    """Returns the skills that `ref` may mean. Raises if its source cannot say.

    Only manifests are downloaded. With `prefetch`, the files at a path come along, which saves a fetch one request.
    """
    try:
        location = submodules.innermost(session, _resolved(session, ref))
        opened = session.open(location.source)
        with opened.reading():
            discovery = opened.discovery(location.snapshot_id)
            if prefetch:
                discovery.tree.backend.load(likely_files(session, location, discovery), skills=1)
            found = find(session, location, discovery, ignore)
    except AmbiguousName as error:
        return Candidates([parse(choice) for choice in error.choices], error)
    except SkillError as error:
        if error.code != Code.NOT_FOUND or isinstance(error, HttpStatusError):
            raise
        return Candidates([], error)
    pin = Pin(location.source, found.subpath, location.precise or "", location.route)
    return Candidates([pin.following(location.requested)])


def has_path(session: Session, ref: Reference) -> bool:
    """Whether `ref` names a source, or a path or an entry that its source has. No manifest is read."""
    if ref.source and ref.source.kind == "catalog":
        index = named_providers.current_index(session, SourceScope(ref.source))
        return not ref.skill or bool(index.db.named(ref.skill))
    location = _resolved(session, ref)
    if not location.selector.path:
        return True
    opened = session.open(location.source)
    with opened.reading():
        tree = opened.tree(location.snapshot_id)
        path = path_in(tree, location)
        return bool(tree.find(path) or tree.submodule_on(path))


def _resolved(session: Session, ref: Reference) -> ResolvedLocation:
    # A warning about the choice among copies is for the fetch to give.
    return lookup.resolve(session, lookup.follow(session, ref, ignore), is_pinned=bool(exact_text(ref.rev)))


def likely_files(session: Session, location: ResolvedLocation, discovery: Discovery) -> list[Entry]:
    """Guesses the files of the skill at a location, before its manifest is read."""
    if session.settings.offline or location.selector.plugin:  # The cache keeps only what proved to be needed.
        return []
    return discovery.folders.likely_files(path_in(discovery.tree, location))


def path_in(tree: Tree, location: ResolvedLocation) -> str:
    """Returns a location read as a path. An archive's paths may be given with or without its wrapper."""
    path = location.selector.path
    packaging = tree.snapshot.packaging
    if not packaging or not packaging.wrapper or base(path) in tree.children(parent(path)):
        return path
    unwrapped = within(path, packaging.wrapper)
    if unwrapped is None or within(unwrapped, location.selector.folder) is None:
        return path
    return unwrapped


def find(session: Session, location: ResolvedLocation, discovery: Discovery, warn: Warn) -> Discovered:
    """Returns the skill or plugin at a resolved location: by path; else by name; else the only one under that path."""
    tree = discovery.tree
    path = path_in(tree, location)
    word = location.selector.path_or_name or ""
    if location.selector.plugin:
        return discovery.named(path, location.selector.plugin)
    at_path = discovery.at(path)
    if len(at_path) == 1:
        return at_path[0]

    if location.selector.name:
        index = _index_under(session, location, location.selector.folder)
        rows = index.db.named(word)
        if not rows and exact_text(location.rev):
            rows = [row for row in index.db.rows() if legacy_slug(row.name) == slug(word)]
        is_free = not any(row.kind.claims_folder for row in rows)
        if is_free and _is_folder_of_one_skill(session, location, discovery, path):
            rows = []  # The word means that skill, whatever a plugin is called.
        if rows:
            return _read_row(discovery, index.choose(rows, word, warn, location.selector.agents))
        if not tree.children(path):
            with suppress(SkillError):  # An index leaves out a plugin that the marketplace beside it does not list.
                return discovery.named(location.selector.folder, word)
            raise lookup.not_in_index_error(session, index, word)

    if at_path and not location.selector.catalog_name:
        choices = [format_reference(tree.address, item.subpath, location.rev) for item in at_path]
        raise ambiguous_error(word or tree.address, choices, tree.address)
    if path and not tree.children(path):
        usual_path = join(join(location.selector.folder, "skills"), word)  # Other installers count a path from there.
        at_usual_path = [] if tree.find(path) or word.startswith(".") else discovery.at(usual_path)
        if len(at_usual_path) == 1:
            return at_usual_path[0]
        raise _no_such_path_error(discovery, path, location.rev)
    index = _index_under(session, location, path)
    unclaimed = discovery.folders.unclaimed(path)
    if unclaimed and not index.db.rows(SKILLS):
        return unclaimed[0]
    return _read_row(discovery, _only_row(session, index, location.selector.catalog_name, warn))


def _is_folder_of_one_skill(session: Session, location: ResolvedLocation, discovery: Discovery, path: str) -> bool:
    if not discovery.tree.children(path):
        return False
    skills = _index_under(session, location, path).db.rows(SKILLS)
    return len(distinct_copies(skills)) == 1 or bool(discovery.folders.named_bundle(path))


def _index_under(session: Session, location: ResolvedLocation, folder: str) -> SourceIndex:
    return SourceIndex(session, location.scope._replace(folder=folder), location.snapshot_id)


def _read_row(discovery: Discovery, row: Row) -> Discovered:
    return discovery.at(normalized(row.subpath))[0]


def _only_row(session: Session, index: SourceIndex, catalog_name: str | None, warn: Warn) -> Row:
    """Returns the row with the name that a catalog gave or, as a skill may call itself otherwise, the only row."""
    if catalog_name and (rows := index.db.named(catalog_name, SKILLS)):
        return index.choose(rows, catalog_name, warn)
    if rows := index.db.rows():
        return index.choose(rows, "", warn)
    raise lookup.not_in_index_error(session, index, "")


def _no_such_path_error(discovery: Discovery, path: str, rev: Revision | None) -> SkillError:
    tree = discovery.tree
    folder = path
    while folder and tree.find(path):
        folder = parent(folder)
        if around := discovery.at(folder):
            hint = f"For the skill around it, fetch {format_reference(tree.address, around[0].subpath, rev)}."
            return SkillError(Code.NOT_FOUND, f"{path} in {tree.address} is a file, and no skill.", hint)
    above = parent(path)
    while above and not tree.children(above):
        above = parent(above)
    first_missing = (within(path, above) or "").partition("/")[0]
    nearest = did_you_mean(first_missing, tree.children(above))
    hint = f"{nearest}{command_hint('search', '--provider', tree.address)} lists its skills."
    return SkillError(Code.NOT_FOUND, f"{tree.address} has no skill at {path}.", hint)


def skills_at(session: Session, source: Source, snapshot_id: str, paths: Sequence[str]) -> tuple[str | None, list[str]]:
    """Returns the first of `paths` that a snapshot has, and the subpaths of the skills that a fetch sees there."""
    try:
        discovery = session.open(source).discovery(snapshot_id)
    except SkillError:
        if source.kind == "git":
            raise
        return paths[-1], []  # The cache outlives a folder or an archive.
    for path in paths:
        if discovery.tree.find(path):
            return path, [item.subpath for item in discovery.at(path)]
    return None, []


def skills_named(session: Session, ref: Reference, name: str, namespace: str) -> tuple[Revision | None, list[str]]:
    """Returns the revision that `ref` follows, and where its source has packages that call themselves `name`."""
    scope = named_providers.scope_of(session, ref)._replace(folder="")
    followed = scope if scope.source.kind == "git" else scope._replace(rev=None)
    snapshot_id = named_providers.resolve_scope(session, followed, ref.skill or "").snapshot_id
    index = SourceIndex(session, scope, snapshot_id)
    rows = [row for row in index.db.named(name, namespace) if slug(row.name) == slug(name)]
    return scope.rev, [row.subpath for row in distinct_copies(rows)]


def offered(session: Session, ref: Reference, *, allow_empty: bool = False) -> list[tuple[SearchResult, Reference]]:
    """Returns each skill that a source, a folder of one, or a provider has, and a reference to it.

    Unless `allow_empty`, it raises for one that has only plugins.
    """
    route: Route = ()
    rev = None
    if ref.source:
        index = named_providers.current_index(session, named_providers.scope_of(session, ref))
        rev = index.scope.rev
        index, route = submodules.index_inside(session, index)
    else:
        provider = named_providers.provider_named(session.settings, ref.provider or ref.skill or "")
        index = named_providers.last_refreshed(session, provider)
    offers = _offers_in(session, index, route, rev, ref)
    searched = []
    if ref.source and not route:
        for inner, inner_route in submodules.skill_indexes(session, index):
            taken = {slug(result.name) for result, _ in offers}
            inner_offers = _offers_in(session, inner, inner_route, rev, ref)
            offers += [(result, reference) for result, reference in inner_offers if slug(result.name) not in taken]
            searched.append(normalized(submodules.pin_in(inner, ".", inner_route[:1]).start.subpath))
    if advice := submodules.advice(session, index, "", searched):
        session.warn(f"{index.label}: {advice}")
    if not offers and not allow_empty and (advice := index.plugin_advice()):
        raise SkillError(Code.NOT_FOUND, f"{index.label} contains plugins, and no skill by itself.", advice)
    return offers


def _offers_in(
    session: Session, index: SourceIndex, route: Route, rev: Revision | None, typed: Reference
) -> list[tuple[SearchResult, Reference]]:
    """Returns the skills of one index. If it is a submodule's, `route` led to it from the revision `rev`."""
    for warning in index.db.summary().all_warnings():
        session.warn(KindedWarning(warning, index.not_indexed))
    offers = []
    for row in _installable(index):
        if lookup.is_denied_entry(session.policy, index.scope, row):
            session.warn(f"{row.name} is left out: the policy refuses its source.")
            continue
        result = result_of(index, row)
        reference = parse(result.source_ref)
        if route:
            reference = submodules.pin_in(index, row.subpath, route).following(rev)._replace(text=reference.text)
        elif typed.source and not index.is_catalog:
            reference = reference._replace(source=typed.source)  # A result lacks any typed credentials.
        offers.append((result, reference))
    return offers


def _installable(index: SourceIndex) -> list[Row]:
    """Returns the listed skills, less those that come with a bundle and those whose name means another copy."""
    rows = [row for row in index.db.rows(SKILLS) if row.is_listed]
    rows += [twin for row in rows for twin in index.twin_builds(row)]
    rows.sort(key=lambda row: row.name)
    bundles = [row.subpath for row in rows if row.kind.is_container]
    member_folders = tuple("skills/" if path == "." else f"{path.lower()}/skills/" for path in bundles)
    return [row for row in rows if not row.subpath.lower().startswith(member_folders) and not index.is_shadowed(row)]

"""Says which skills a reference, a path or a name may mean, and which a source offers. No skill is downloaded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from canarchy_skills.library import in_tree, lookup, named_providers, submodules
from canarchy_skills.library.location import ResolvedLocation, SourceScope
from canarchy_skills.library.names import Names, distinct_copies, plugin_advice
from canarchy_skills.library.search import SearchResult, result_of
from canarchy_skills.library.session import Session, ignore
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import AmbiguousName, Code, HttpStatusError, SkillError
from canarchy_skills.model.package import SKILLS
from canarchy_skills.model.paths import normalized, slug
from canarchy_skills.model.revision import Revision, exact_text
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import Pin, Route
from canarchy_skills.references.reference import Reference, parse
from canarchy_skills.search.rows import Row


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
        location = _resolved(session, ref)
        with session.open(location.source).reading():
            location = submodules.innermost(session, location)
            discovery = session.open(location.source).discovery(location.snapshot_id)
            if prefetch and not session.settings.offline:
                discovery.tree.backend.load(discovery.likely_files(in_tree.path_in(discovery.tree, location)))
            found = in_tree.find(session, location, discovery, ignore)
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
        path = in_tree.path_in(tree, location)
        return bool(tree.find(path) or tree.submodule_on(path))


def _resolved(session: Session, ref: Reference) -> ResolvedLocation:
    # A warning about the choice among copies is for the fetch to give.
    return lookup.resolve(session, lookup.follow(session, ref, ignore), is_pinned=bool(exact_text(ref.rev)))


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


def offered(session: Session, ref: Reference) -> list[tuple[SearchResult, Reference]]:
    """Returns each skill that a source, a folder of one, or a provider has, and a reference to it."""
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
    if not offers and (advice := plugin_advice(index)):
        raise SkillError(Code.NOT_FOUND, f"{index.label} contains plugins, and no skill by itself.", advice)
    return offers


def _offers_in(
    session: Session, index: SourceIndex, route: Route, rev: Revision | None, typed: Reference
) -> list[tuple[SearchResult, Reference]]:
    """Returns the skills of one index. If it is a submodule's, `route` led to it from the revision `rev`."""
    for warning in index.db.summary().all_warnings():
        session.warn(warning)
    names = Names(index)
    offers = []
    for row in _installable(names):
        if lookup.is_denied_entry(session.policy, index.scope, row):
            session.warn(f"{row.name} is left out: the policy refuses its source.")
            continue
        result = result_of(names, row)
        reference = parse(result.source_ref)
        if route:
            reference = submodules.pin_in(index, row.subpath, route).following(rev)._replace(text=reference.text)
        elif typed.source and not index.is_catalog:
            reference = reference._replace(source=typed.source)  # A result lacks any typed credentials.
        offers.append((result, reference))
    return offers


def _installable(names: Names) -> list[Row]:
    """Returns the listed skills, less those that come with a bundle and those whose name means another copy."""
    rows = [row for row in names.index.db.rows(SKILLS) if row.is_listed]
    rows.sort(key=lambda row: row.name)
    bundles = [row.subpath for row in rows if row.kind.is_container]
    member_folders = tuple("skills/" if path == "." else f"{path.lower()}/skills/" for path in bundles)
    return [row for row in rows if not row.subpath.lower().startswith(member_folders) and not names.is_shadowed(row)]

"""Lists what can be added from one source."""

from __future__ import annotations

from canarchy_skills.library import provider_index, submodules
from canarchy_skills.library.lookup.in_providers import is_denied_entry
from canarchy_skills.library.lookup.names import Names, plugin_advice
from canarchy_skills.library.search_result import SearchResult, result_of
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import CatalogIndex, SourceIndex
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import SKILLS
from canarchy_skills.model.paths import normalized, slug
from canarchy_skills.model.revision import Revision
from canarchy_skills.references.pin import Route
from canarchy_skills.references.reference import Reference, parse
from canarchy_skills.search.rows import Row


def offered(session: Session, ref: Reference) -> list[tuple[SearchResult, Reference]]:
    """Returns each skill that a source, a folder of one, or a provider has, and a reference to it."""
    route: Route = ()
    rev = None
    if ref.source:
        index = provider_index.refresh(session, provider_index.scope_of(session.revisions, ref))
        rev = index.scope.rev
        index, route = submodules.index_inside(session, index)
    else:
        provider = provider_index.provider_named(session.settings, ref.provider or ref.skill or "")
        index = provider_index.last_refreshed(session, provider)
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
        raise SkillError(Code.NOT_FOUND, f"{index.label} holds plugins, and no skill by itself.", advice)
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
        if is_denied_entry(session.policy, index.scope, row):
            session.warn(f"{row.name} is left out: the policy refuses its source.")
            continue
        result = result_of(names, row)
        reference = parse(result.source_ref)
        if route:
            reference = submodules.pin_in(index, row.subpath, route).following(rev)._replace(text=reference.text)
        elif typed.source and not isinstance(index, CatalogIndex):
            reference = reference._replace(source=typed.source)  # As typed, it may have a login that a result lacks.
        offers.append((result, reference))
    return offers


def _installable(names: Names) -> list[Row]:
    """Returns the listed skills, less those that come with a bundle and those whose name means another copy."""
    rows = [row for row in names.index.db.rows(SKILLS) if row.is_listed]
    rows.sort(key=lambda row: row.name)
    bundles = [row.subpath for row in rows if row.kind.is_container]
    member_folders = tuple("skills/" if path == "." else f"{path.lower()}/skills/" for path in bundles)
    return [row for row in rows if not row.subpath.lower().startswith(member_folders) and not names.is_shadowed(row)]

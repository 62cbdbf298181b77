"""Lists what can be added from one source."""

from __future__ import annotations

from canarchy_skills.cache.rows import Row, SkillFacts
from canarchy_skills.library import provider_index, submodules
from canarchy_skills.library.location import Superproject
from canarchy_skills.library.lookup.in_providers import is_denied_entry
from canarchy_skills.library.lookup.names import Names, plugin_advice
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.search_result import SearchResult, result_of
from canarchy_skills.library.source_index import CatalogIndex, SourceIndex
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.reference import Reference, parse


def offered(operation: Operation, ref: Reference) -> list[tuple[SearchResult, Reference]]:
    """Returns each skill that a source, a folder of one, or a provider has, and a reference to it."""
    via = None
    if ref.source:
        index = provider_index.refresh(operation, provider_index.scope_of(operation.revisions, ref))
        index, via = submodules.index_inside(operation, index)
    else:
        provider = provider_index.provider_named(operation.settings, ref.provider or ref.skill or "")
        index = provider_index.last_refreshed(operation, provider)
    offers = _offers_in(operation, index, via, ref)
    searched = []
    if ref.source and not via:
        for inner, inner_via in submodules.skill_indexes(operation, index):
            taken = {slug(result.name) for result, _ in offers}
            inner_offers = _offers_in(operation, inner, inner_via, ref)
            offers += [(result, reference) for result, reference in inner_offers if slug(result.name) not in taken]
            searched.append(inner_via.submodules[0])
    if advice := submodules.advice(operation, index, "", searched):
        operation.warn(f"{index.label}: {advice}")
    if not offers and (advice := plugin_advice(index)):
        raise SkillError(Code.NOT_FOUND, f"{index.label} holds plugins, and no skill by itself.", advice)
    return offers


def _offers_in(
    operation: Operation, index: SourceIndex, via: Superproject | None, typed: Reference
) -> list[tuple[SearchResult, Reference]]:
    """Returns the skills of one index. `via` is the way to it, if it is a submodule's."""
    for warning in index.db.summary().all_warnings():
        operation.warn(warning)
    names = Names(index)
    offers = []
    for row in _installable(names):
        if is_denied_entry(operation.policy, index.scope, row):
            operation.warn(f"{row.name} is left out: the policy refuses its source.")
            continue
        result = result_of(names, row)
        reference = parse(result.source_ref)
        if via:
            reference = Reference(reference.text, via.source, skill=via.path_to(row.subpath), rev=via.requested)
        elif typed.source and not isinstance(index, CatalogIndex):
            reference = reference._replace(source=typed.source)  # As typed, it may have a login that a result lacks.
        offers.append((result, reference))
    return offers


def _installable(names: Names) -> list[Row]:
    """Returns the listed skills, less those that come with a bundle and those whose name means another copy."""
    rows = [row for row in names.index.db.rows() if row.is_listed and not row.is_plugin]
    rows.sort(key=lambda row: row.name)
    bundles = [row.subpath for row in rows if isinstance(row.facts, SkillFacts) and row.facts.format == "bundle"]
    member_folders = tuple("skills/" if path == "." else f"{path.lower()}/skills/" for path in bundles)
    return [row for row in rows if not row.subpath.lower().startswith(member_folders) and not names.is_outranked(row)]

"""Lists the skills that a source offers, from its index. Nothing is stored."""

from typing import NamedTuple

from canarchy_skills.library import hops, lookup, named_providers, submodules
from canarchy_skills.library.location import ResolvedLocation, Selector
from canarchy_skills.library.results import SearchResult, result_of
from canarchy_skills.library.session import Session, ignore
from canarchy_skills.library.source_index import SourceIndex, distinct_copies
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import SKILLS
from canarchy_skills.model.paths import normalized, slug
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.model.wording import first_few, shell_word
from canarchy_skills.references.reference import Reference, parse
from canarchy_skills.search.rows import Row


class Offer(NamedTuple):
    """A skill in a source, and a reference to it."""

    result: SearchResult
    ref: Reference
    subpath: str
    """Where it is in its own repository, whatever its manifest says. Empty for the root, and for a catalog's entry."""

    @property
    def name(self) -> str:
        """The name that it would be installed under."""
        return slug(self.result.name)


def skills_named(session: Session, ref: Reference, name: str, namespace: str) -> tuple[Revision | None, list[str]]:
    """Returns the revision that `ref` follows, and where its source has packages that call themselves `name`."""
    scope = named_providers.scope_of(session, ref)._replace(folder="")
    followed = scope if scope.source.kind == "git" else scope._replace(rev=None)
    snapshot_id = named_providers.resolve_scope(session, followed, ref.skill or "").snapshot_id
    rows = SourceIndex(session, scope, snapshot_id).called(name, namespace)
    return scope.rev, [row.subpath for row in distinct_copies(rows)]


def offered(session: Session, ref: Reference, *, allow_empty: bool = False, is_quiet: bool = False) -> list[Offer]:
    """Returns each skill that a source, a folder of one, or a provider has.

    Unless `allow_empty`, it raises for one that has only plugins. Unless `is_quiet`, it warns of what it misses.
    """
    warn = ignore if is_quiet else session.warn
    if ref.source:
        index = named_providers.current_index(session, named_providers.scope_of(session, ref))
    else:
        provider = named_providers.provider_named(session.settings, ref.provider or ref.skill or "")
        index = named_providers.last_refreshed(session, provider)
    top = index.location(Selector(folder=index.scope.folder))
    if ref.source and index.scope.folder:
        top = hops.follow(session, top)
    if top.route:
        index = SourceIndex.at(session, top)
    offers = _offers_in(session, index, top, ref, warn)
    roots = submodules.with_skills(session, index) if ref.source and not top.route else []
    for root in roots:
        taken = {offer.name for offer in offers}
        inner = _offers_in(session, SourceIndex.at(session, root), root, ref, warn)
        offers += [offer for offer in inner if offer.name not in taken]
    searched = [root.route[0].path for root in roots]
    if advice := submodules.advice(session, index, "", searched):
        warn(f"{index.label} has submodules that were not searched. {advice}")
    if not offers and not allow_empty and (plugins := index.plugin_names()):
        message = f"{index.label} contains only plugins: {first_few(plugins)}."
        raise SkillError(Code.NOT_FOUND, message, f"Choose one, as in --plugin {shell_word(plugins[0])}.")
    return offers


def _offers_in(
    session: Session, index: SourceIndex, top: ResolvedLocation, typed: Reference, warn: Warn
) -> list[Offer]:
    """Returns the skills of one index, whose folder is at `top`."""
    for warning in index.db.summary().all_warnings():
        warn(index.not_indexed(warning))
    offers = []
    for row in _installable(index):
        if lookup.is_denied_entry(session.policy, index.scope, row):
            text = f"{row.name} is left out: the policy refuses its source."
            session.warn(KindedWarning(text, MessageKind("skills are left out by the policy"), row.name))
            continue
        result = result_of(index, row)
        reference = parse(result.source_ref)
        if top.route:
            reference = top.pin(row.subpath).following(top.requested)._replace(text=reference.text)
        elif typed.source and not index.is_catalog:
            reference = reference._replace(source=typed.source)  # A result lacks any typed credentials.
        offers.append(Offer(result, reference, "" if index.is_catalog else normalized(row.subpath)))
    return offers


def _installable(index: SourceIndex) -> list[Row]:
    """Returns the listed skills, less those that come with a bundle and those whose name means another copy."""
    rows = [row for row in index.db.rows(SKILLS) if row.is_listed]
    rows += [twin for row in rows for twin in index.twin_builds(row)]
    rows.sort(key=lambda row: row.name)
    bundles = [row.subpath for row in rows if row.kind.is_container]
    member_folders = tuple("skills/" if path == "." else f"{path.lower()}/skills/" for path in bundles)
    return [row for row in rows if not row.subpath.lower().startswith(member_folders) and not index.is_shadowed(row)]

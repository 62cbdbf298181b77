"""Takes a reference to one snapshot of one source: through providers and catalogs, and then to its revision.

`locate.py` picks the skill in that snapshot.
"""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import product

from canarchy_skills.config import FEATURED
from canarchy_skills.library import named_providers
from canarchy_skills.library.location import (
    AnyLocation,
    Location,
    ResolvedLocation,
    Selector,
    SourceScope,
    direct_location,
)
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, SkillError, did_you_mean, local_source_error, mismatch_error
from canarchy_skills.model.package import PLUGINS, SKILLS, Package
from canarchy_skills.model.paths import join, slug
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.revision import Revision, exact_text, is_range
from canarchy_skills.model.source import Source
from canarchy_skills.model.wording import command_hint, first_few, listing_hint
from canarchy_skills.references.paths import from_folder, is_path, may_be_name
from canarchy_skills.references.reference import Reference, ambiguous_error, at_revision, format_reference, parse
from canarchy_skills.search.rows import EntryFacts, Row
from canarchy_skills.security.policy import Policy


def follow(session: Session, ref: Reference, warn: Warn) -> AnyLocation:
    """Returns the source that a reference leads to, and where in it the skill is."""
    if ref.tail or direct_location(ref):
        return _locate_in_source(session, ref)
    if ref.source:
        index = named_providers.current_index(session, SourceScope(ref.source))
    elif ref.provider:
        index = _index_of_provider(session, ref.provider, ref)
    else:
        index = _only_index_with(session, ref)
    if not exact_text(ref.rev or index.scope.rev):
        session.open(index.scope.source).warn_if_offline(index.snapshot_id)
    location = _locate_plugin(index, ref.plugin, ref.rev) if ref.plugin else _locate_in(session, index, ref, warn)
    rev = index.scope.rev
    if not is_range(rev) or isinstance(location, Location):
        return location
    from canarchy_skills.library import releases

    path = index.scope.folder
    if ref.rev:  # Without a range of its own, it has its provider's.
        path = join(path, ref.plugin or ref.skill or "")
    tag = releases.tag_at(session.open(index.scope.source), rev, path, index.snapshot_id)
    return location._replace(tag=tag)


def resolve(session: Session, location: AnyLocation, is_pinned: bool) -> ResolvedLocation:
    """Returns the location in the snapshot that its revision means now."""
    if isinstance(location, ResolvedLocation):
        return location
    source, selector, requested, provider, download_sha256 = location
    is_git = source.kind == "git"
    scope = SourceScope(source, selector.folder, requested if is_git else None)
    word = selector.plugin or selector.path_or_name or ""
    resolved = named_providers.resolve_scope(session, scope, word, is_pinned=is_pinned)
    if download_sha256 not in (None, resolved.download_sha256):
        raise mismatch_error(source.address, "its site's index", download_sha256, resolved.download_sha256)
    if resolved.ref and requested and requested.may_be_commit:
        # Spelled out, a tag such as 2024 can be told from a short id with no host to ask.
        requested = Revision.of(resolved.ref)
    precise = resolved.snapshot_id if is_git else location.precise
    return ResolvedLocation(source, selector, resolved.snapshot_id, precise, requested, provider, resolved.tag)


def _locate_in_source(session: Session, ref: Reference) -> Location:
    """Returns the location of a reference that names a source other than a catalog."""
    if location := direct_location(ref):
        return location
    scope = named_providers.scope_of(session, ref)
    return Location(scope.source, Selector(ref.skill, scope.folder, ref.plugin, agents=ref.agents), scope.rev)


def _locate_plugin(index: SourceIndex, name: str, rev: Revision | None) -> ResolvedLocation:
    if index.is_catalog:
        hint = "For a marketplace, name the repository or the folder that has it, and not its file."
        raise SkillError(Code.NOT_FOUND, f"{index.label} is a catalog of skills, and has no plugins.", hint)
    location = index.location(Selector(folder=index.scope.folder, plugin=name))
    return location._replace(precise=index.commit or exact_text(rev), requested=rev or index.scope.rev)


def _index_of_provider(session: Session, name: str, ref: Reference) -> SourceIndex:
    rev = ref.rev
    provider = named_providers.provider_named(session.settings, name)
    scope = named_providers.provider_scope(session, provider)
    # A digest is the skill's own, and so is any revision after a catalog's entry.
    if not rev or rev.kind == "digest" or scope.source.kind == "catalog":
        return named_providers.last_refreshed(session, provider)
    scope = scope._replace(source=at_revision(scope.source, rev), rev=rev)
    resolved = named_providers.resolve_scope(session, scope, ref.plugin or ref.skill or "")
    return SourceIndex(session, scope, resolved.snapshot_id)


def _only_index_with(session: Session, ref: Reference) -> SourceIndex:
    """Returns the default provider's index if it has the name, or else that of the only active provider that does.

    Plugins count only if no provider has a skill of that name.
    """
    name = ref.plugin or ref.skill or ""
    settings = session.settings
    refused = named_providers.refusals(session)
    active = named_providers.active_providers(settings)
    rounds = [[provider for provider in active if provider.name not in refused]]
    if settings.default_provider and settings.default_provider not in refused:
        rounds.insert(0, [named_providers.provider_named(settings, settings.default_provider)])
    namespaces = [PLUGINS] if ref.plugin else [SKILLS, PLUGINS]
    for namespace, providers in product(namespaces, rounds):
        indexes = [named_providers.last_refreshed(session, provider) for provider in providers]
        if index := _only_one_with(indexes, name, namespace):
            return _index_of_provider(session, index.label, ref) if ref.rev else index
    for provider in active:
        if error := refused.get(provider.name):
            message = f"No allowed provider has {name}, and {provider.name} is blocked. {error.message}"
            raise error.amended(message)
    hint = f"Run {command_hint('search', name)} to find a reference for it."
    if not settings.searchable[FEATURED].active:
        hint = named_providers.more_providers_advice(session) or hint
    message = f"There is no skill {name} in {first_few([index.label for index in indexes]) or 'any provider'}."
    error = _unknown_name_error(session, indexes, name, message, hint)
    for index in indexes:
        error = index.db.summary().with_cause(error)
    raise error


def _unknown_name_error(session: Session, indexes: list[SourceIndex], name: str, message: str, hint: str) -> SkillError:
    """Returns the error for a name that these indexes lack. `hint` is for when no name is near, and none is old."""
    if old := named_providers.old_indexes(session, indexes):
        oldest, age = next(iter(old.items()))
        message += f" {oldest} was last refreshed {age} ago."
        only = ["--provider", oldest] if len(old) == 1 else []
        hint = f"Run {session.settings.cache_command('refresh', *only)} to get new skills."
    known = (known for index in indexes for known in index.db.names())
    return SkillError(Code.NOT_FOUND, message, did_you_mean(name, known) or hint)


def _only_one_with(indexes: list[SourceIndex], name: str, namespace: str) -> SourceIndex | None:
    """Returns the index that has this name in a namespace. Raises if several have."""
    matches: dict[str, tuple[SourceIndex, list[Row]]] = {}
    for index in indexes:
        rows = index.db.named(name, namespace)
        if rows:
            matches.setdefault(index.scope.key, (index, rows))  # Two providers may name one scope.
    if len(matches) <= 1:
        return next((index for index, _ in matches.values()), None)
    choices: list[str] = []
    for index, rows in matches.values():
        listed = [row for row in rows if row.is_listed]
        choices += map(index.reference, listed or rows[:1])
    raise ambiguous_error(name, sorted(choices))


def _locate_in(session: Session, index: SourceIndex, ref: Reference, warn: Warn) -> AnyLocation:
    """Returns the location of the name or the path in `ref`, in a provider or a catalog."""
    word = ref.skill or ""
    rev = ref.rev
    scope = index.scope
    if is_path(word) and not index.is_catalog:
        location = index.location(Selector(from_folder(scope.folder, word), scope.folder))
    else:
        rows = index.db.named(word) if word else index.db.rows()
        if not rows:
            raise not_in_index_error(session, index, word)
        row = index.choose(rows, word, warn, ref.agents)
        if isinstance(row.facts, EntryFacts):
            return _follow_entry(session, scope, row.name, row.facts, rev)
        location = index.location(Selector(row.subpath))._replace(precise=index.revision_of(row))
    if rev and at_revision(scope.source, rev).kind != "git":  # A Git revision has chosen the index already.
        return location._replace(requested=rev, precise=exact_text(rev) or location.precise)
    return location


def not_in_index_error(session: Session, index: SourceIndex, word: str) -> SkillError:
    """Returns the error for an index that has no skill `word` or, without a word, none at all."""
    from canarchy_skills.library import submodules  # A search needs nothing of them.

    label = index.label
    summary = index.db.summary()
    hint = submodules.advice(session, index, word)
    if index.is_catalog and summary.warnings:
        refresh = session.settings.cache_command("refresh", "--provider", label)
        hint = f"Run {refresh} to see which entries cannot be read."
    if word:
        message = f"{label} has no skill {word}."
        error = _unknown_name_error(session, [index], word, message, hint or listing_hint(label))
    else:
        hint = hint or "Name a source that has a SKILL.md, a *.skill.yaml, a MANIFEST.json or a bundle.json."
        error = SkillError(Code.NOT_FOUND, f"{label} contains no skill.", hint)
    return summary.with_cause(error)


def _follow_entry(
    session: Session, catalog: SourceScope, name: str, entry: EntryFacts, rev: Revision | None
) -> Location:
    ref = _entry_reference(catalog.source, name, entry.reference)
    location = _locate_in_source(session, ref)
    selector = location.selector._replace(catalog_name=name)
    location = location._replace(selector=selector, provider=catalog.provider, download_sha256=entry.download_sha256)
    if rev:
        return location._replace(source=at_revision(location.source, rev), requested=rev)
    return location


def is_denied_entry(policy: Policy, scope: SourceScope, row: Row) -> bool:
    """Whether a row leads to another source, which the policy refuses."""
    address = row.remote_address
    if policy.is_empty or not address:
        return False
    try:
        source = _entry_reference(scope.source, row.name, address).source
    except SkillError:  # It leads nowhere else, or fetching it will say what is wrong.
        return False
    return bool(source and policy.refusal(source))


def _entry_reference(catalog: Source, name: str, address: str) -> Reference:
    """Parses the address in a catalog's entry, and refuses one that the catalog may not send us to."""
    try:
        ref = parse(address, base=os.path.dirname(catalog.path or ""))
    except SkillError as error:
        if error.code == Code.UNSAFE:
            raise
        ref = None
    if not ref or not ref.source or ref.source.kind == "catalog":
        message = f"{catalog.address} sends {name} to {address}, which is not a skill's source."
        raise SkillError(Code.MANIFEST_INVALID, message, "Tell the catalog's owner.")
    if ref.source.path and not catalog.path:
        raise local_source_error(f"{catalog.address} sends {name} to {address}", "catalog")
    return ref


def warn_of_shadowed_name(session: Session, ref: Reference, location: ResolvedLocation, package: Package) -> None:
    """Warns if `SOURCE#WORD` gave the top folder WORD, as pins need it to, while another skill has that name."""
    word = ref.skill or ""
    if word != package.subpath or not may_be_name(word) or "." in word or slug(word) == slug(package.name):
        return
    index = SourceIndex(session, SourceScope(location.source), location.snapshot_id)
    with suppress(SkillError):
        if shadowed := index.called(word, SKILLS):
            given = format_reference(location.source.address, f"./{word}", ref.rev)
            named = format_reference(location.source.address, f"./{shadowed[0].subpath}", ref.rev)
            session.warn(f"{word} is read as the folder of {package.name}: {given}. The skill {word} is {named}.")

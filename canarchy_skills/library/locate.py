"""What a reference means in a snapshot: the package at its path, or with its name. Nothing is stored."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.discovery.tree import Tree
from canarchy_skills.library import hops, lookup, named_providers
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.location import ResolvedLocation, Selector, SourceScope
from canarchy_skills.library.session import Session, ignore
from canarchy_skills.library.source_index import SourceIndex, distinct_copies
from canarchy_skills.model.errors import AmbiguousName, Code, HttpStatusError, SkillError, did_you_mean
from canarchy_skills.model.package import SKILLS
from canarchy_skills.model.paths import base, legacy_slug, lookup_names, normalized, parent, slug, within
from canarchy_skills.model.protocols import Entry, Warn
from canarchy_skills.model.revision import Revision, exact_text
from canarchy_skills.model.wording import listing_hint
from canarchy_skills.references.paths import possible_paths, spells_out, under_skills
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference, ambiguous_error, format_reference, in_terms_of, parse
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
        location = hops.follow(session, _resolved(session, ref))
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
            raise in_terms_of(ref, error) from None
        return Candidates([], error)
    return Candidates([location.pin(found.subpath).following(location.requested)])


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
        path = _path_in(tree, location.selector)
        return bool(tree.find(path) or tree.submodule_on(path))


def _resolved(session: Session, ref: Reference) -> ResolvedLocation:
    # A warning about the choice among copies is for the fetch to give.
    return lookup.resolve(session, lookup.follow(session, ref, ignore), is_pinned=bool(exact_text(ref.rev)))


def likely_files(session: Session, location: ResolvedLocation, discovery: Discovery) -> list[Entry]:
    """Guesses the files of the skill at a location, before its manifest is read."""
    if session.settings.offline or location.selector.plugin:  # The cache keeps only what proved to be needed.
        return []
    return discovery.folders.likely_files(_path_in(discovery.tree, location.selector))


def _path_in(tree: Tree, selector: Selector) -> str:
    """Returns a selector read as a path. An archive's paths may be given with or without its wrapper."""
    path = selector.path
    packaging = tree.snapshot.packaging
    if not packaging or not packaging.wrapper or base(path) in tree.children(parent(path)):
        return path
    unwrapped = within(path, packaging.wrapper)
    if unwrapped is None or within(unwrapped, selector.folder) is None:
        return path
    return unwrapped


def find(session: Session, location: ResolvedLocation, discovery: Discovery, warn: Warn) -> Discovered:
    """Returns the skill or plugin at a resolved location: by path; else by name; else the only one under that path."""
    tree = discovery.tree
    path = _path_in(tree, location.selector)
    word = location.selector.path_or_name or ""
    index = SourceIndex.at(session, location)
    if location.selector.plugin:
        return discovery.named(path, location.selector.plugin)
    at_path = discovery.at(path)
    if len(at_path) == 1:
        return at_path[0]

    if location.selector.name:
        if rows := _rows_named(index, discovery, word, path, location.rev):
            return _read_row(discovery, index.choose(rows, word, warn, location.selector.agents))
        if not tree.children(path):
            with suppress(SkillError):  # An index leaves out a plugin that the marketplace beside it does not list.
                return discovery.named(location.selector.folder, word)
            raise lookup.not_in_index_error(session, index, word)

    if at_path and not location.selector.catalog_name:
        choices = [format_reference(tree.address, item.subpath, location.rev) for item in at_path]
        raise ambiguous_error(word or tree.address, choices)
    if path and not tree.children(path):
        for other in [] if tree.find(path) else under_skills(location.selector.folder, word):
            if len(found := discovery.at(other)) == 1:
                return found[0]
        raise _no_such_path_error(discovery, path, location.rev)
    index = index.under(path)
    unclaimed = discovery.folders.unclaimed(path)
    if unclaimed and not index.db.rows(SKILLS):
        return unclaimed[0]
    return _read_row(discovery, _only_row(session, index, location.selector.catalog_name, warn))


def _rows_named(index: SourceIndex, discovery: Discovery, word: str, path: str, rev: Revision | None) -> list[Row]:
    """Returns the rows that a word means. As the `path` of one skill, it means that, whatever a plugin is called."""
    rows = index.db.named(word)
    if not rows and exact_text(rev):
        rows = [row for row in index.db.rows() if legacy_slug(row.name) == slug(word)]
    names_a_skill = any(row.kind.claims_folder for row in rows)
    return rows if names_a_skill or not _is_folder_of_one_skill(index, discovery, path) else []


def _is_folder_of_one_skill(index: SourceIndex, discovery: Discovery, path: str) -> bool:
    if not discovery.tree.children(path):
        return False
    skills = index.under(path).db.rows(SKILLS)
    return len(distinct_copies(skills)) == 1 or bool(discovery.folders.named_bundle(path))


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
            return SkillError(Code.NOT_FOUND, f"{path} in {tree.address} is a file, not a skill.", hint)
    above = parent(path)
    while above and not tree.children(above):
        above = parent(above)
    first_missing = (within(path, above) or "").partition("/")[0]
    hint = did_you_mean(first_missing, tree.children(above)) or listing_hint(tree.address)
    return SkillError(Code.NOT_FOUND, f"{tree.address} has no skill at {path}.", hint)


def means(session: Session, ref: Reference, pinned: Fetched) -> bool:
    """Whether `ref` means the skill that a pin gave, and not one beside it or inside it.

    Unlike `find`, it needs no index of the source that `ref` names, which an export does not carry. So it accepts any
    skill of the right name, or under the right path, where `find` would choose among several.
    """
    package = pinned.package
    pin = pinned.parsed_pin
    paths = possible_paths(ref)
    if paths and spells_out(ref, pin.start):
        return True
    if (paths and pin.route) or (not package.kind.claims_folder and (ref.source or ref.provider)):
        return _leads_to(session, ref, pin)
    names = lookup_names(pinned.name, package.subpath)
    has_name = slug(ref.skill or "") in (*names, *map(legacy_slug, names))
    if not paths:
        return has_name or not ref.skill
    if paths[0] in (package.manifest_in_source, package.entry_in_source):
        return True
    path, subpaths = _first_existing(session, pinned, paths)
    if len(subpaths) == 1:
        return subpaths == [package.subpath]
    return has_name or (path is not None and within(package.manifest_in_source, path) is not None)


def _leads_to(session: Session, ref: Reference, pin: Pin) -> bool:
    """Whether `ref` means the pinned skill and no other, at the pin's revision."""
    paths = possible_paths(ref)
    start = pin.start if paths else pin._replace(route=())
    words = [path if path == ref.skill else f"./{path}" for path in paths]  # As it is written, it may be a name.
    for word in words or [ref.skill or ""]:
        if candidates := locate(session, start.reference._replace(text=ref.text, skill=word)).refs:
            return len(candidates) == 1 and Pin(start.source, candidates[0].skill or ".", "").path == start.path
    return False


def _first_existing(session: Session, pinned: Fetched, paths: Sequence[str]) -> tuple[str | None, list[str]]:
    """Returns the first of `paths` that a skill's snapshot has, and the subpaths of the packages there."""
    kind = pinned.source.kind
    try:
        discovery = session.open(pinned.source).discovery(pinned.snapshot_id)
    except SkillError:  # The cache outlives a folder or an archive, whose first folder may have been a wrapper.
        if kind == "git":
            raise
        unwrapped = paths[0].partition("/")[2] if kind == "archive" else ""
        return unwrapped or paths[0], []
    for written in paths:
        path = _path_in(discovery.tree, Selector(written))
        if discovery.tree.find(path):
            return path, [item.subpath for item in discovery.at(path)]
    return None, []

"""Picks the skill or the plugin that a path or a name means in one snapshot of a source."""

from __future__ import annotations

from contextlib import suppress

from canarchy_skills.discovery.packages import Discovered, Discovery
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.library.location import ResolvedLocation
from canarchy_skills.library.names import Names, distinct_copies, not_in_index_error
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.package import SKILLS
from canarchy_skills.model.paths import base, join, legacy_slug, normalized, parent, slug, within
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.revision import Revision, exact_text
from canarchy_skills.model.wording import command_hint
from canarchy_skills.references.reference import ambiguous_error, format_reference
from canarchy_skills.search.rows import Row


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
        return discovery.plugins.named(path, location.selector.plugin)
    at_path = discovery.at(path)
    if len(at_path) == 1:
        return at_path[0]

    if location.selector.name:
        index = _index_under(session, location, location.selector.folder)
        rows = index.db.named(word)
        if not rows and exact_text(location.rev):
            rows = [row for row in index.db.rows() if legacy_slug(row.name) == slug(word)]
        is_free = all(row.kind.yields_to_skills for row in rows)
        if is_free and _is_folder_of_one_skill(session, location, discovery, path):
            rows = []  # The word means that skill, whatever a plugin is called.
        if rows:
            return _read_row(discovery, Names(index).choose(rows, word, warn, location.selector.agents))
        if not tree.children(path):
            with suppress(SkillError):  # An index leaves out a plugin that the marketplace beside it does not list.
                return discovery.plugins.named(location.selector.folder, word)
            raise not_in_index_error(session, index, word)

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
    unclaimed = discovery.unclaimed(path)
    if unclaimed and not index.db.rows(SKILLS):
        return unclaimed[0]
    return _read_row(discovery, _only_row(session, index, location.selector.catalog_name, warn))


def _is_folder_of_one_skill(session: Session, location: ResolvedLocation, discovery: Discovery, path: str) -> bool:
    if not discovery.tree.children(path):
        return False
    skills = _index_under(session, location, path).db.rows(SKILLS)
    return len(distinct_copies(skills)) == 1 or bool(discovery.named_bundle(path))


def _index_under(session: Session, location: ResolvedLocation, folder: str) -> SourceIndex:
    return SourceIndex(session, location.scope._replace(folder=folder), location.snapshot_id)


def _read_row(discovery: Discovery, row: Row) -> Discovered:
    return discovery.at(normalized(row.subpath))[0]


def _only_row(session: Session, index: SourceIndex, catalog_name: str | None, warn: Warn) -> Row:
    """Returns the row with the name that a catalog gave or, as a skill may call itself otherwise, the only row."""
    if catalog_name and (rows := index.db.named(catalog_name, SKILLS)):
        return Names(index).choose(rows, catalog_name, warn)
    if rows := index.db.rows():
        return Names(index).choose(rows, "", warn)
    raise not_in_index_error(session, index, "")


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

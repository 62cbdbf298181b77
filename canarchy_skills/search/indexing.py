"""Builds the index of a tree or a catalog: a row for every skill, and a summary of what went wrong."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from canarchy_skills.discovery.finder import Listing, valid
from canarchy_skills.discovery.manifests import ManifestFile
from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.discovery.upgrades import without_absent_files
from canarchy_skills.discovery.verification import check_declared_hashes
from canarchy_skills.formats import frontmatter
from canarchy_skills.model.digest import File, digest, git_blob_id, sha256
from canarchy_skills.model.errors import Code, LimitExceeded, OfflineError, SkillError
from canarchy_skills.model.package import CANARCHY, Broken, Found, Package, is_entry, pointer_to_license
from canarchy_skills.model.paths import parent, slug
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.protocols import Entry, Progress, Store
from canarchy_skills.model.text import as_text, without_hidden
from canarchy_skills.search.copies import rank
from canarchy_skills.search.index import Index, building_index
from canarchy_skills.search.rows import BrokenFacts, EntryFacts, Row, Size, SkillFacts, Summary
from canarchy_skills.search.table import NO_TEXT, TableBuilder, TextId

if TYPE_CHECKING:
    from canarchy_skills.discovery.catalog import CatalogEntry
    from canarchy_skills.providers.catalog import Catalog


class _Content(NamedTuple):
    """The hashes and the count of a skill's files, and which of them is its licence."""

    hash: str
    """Equal among equal copies. In a source without commits, it is the skill's digest."""
    git_hash: str | None
    """In a source without commits, what `hash` would be in a repository, so that copies in both compare."""
    file_count: int
    license_pointer: str | None


class _PendingRow(NamedTuple):
    """A row whose facts are still to be added."""

    row: Row
    to_list: tuple[Package, _Content] | None = None
    """What they are made from. A copy or a broken skill has none, since it is found only by its name."""


def index_tree(tree: Tree, folder: str, store: Store, progress: Progress, *, offline: bool) -> Index:
    """Indexes the packages under `folder`."""
    if not tree.children(folder) and folder:
        raise SkillError(Code.NOT_FOUND, f"{tree.address} has no folder {folder}.", "Check the path.")
    with building_index() as builder:
        # Each file is indexed once, and one at a time, since together they may not fit in memory.
        index_entry = cache(partial(_index_entry, tree, builder.words))

        def index_early(file: ManifestFile) -> None:
            if is_entry(file.name):  # Counting its words takes about as long as the next one takes to arrive.
                index_entry(file.entry)

        discovery = Discovery(tree, store, index_early)
        listing = checked_listing(discovery, folder, offline=offline)
        rows, summary = _skill_rows(tree, listing, discovery.folders.unmarked_under(folder))
        del discovery  # It has every parsed manifest, which is a tenth of the memory that a large source takes.

        load_entries(tree, (to_list[0] for _, to_list in rows if to_list))
        described = [it for it in listing.packages if isinstance(it, Package) and not it.kind.claims_folder]
        owners = _owners(described)
        for row, to_list in tracked(rows, "Indexing", progress):
            if not to_list:
                builder.add(row)
                continue
            package, content = to_list
            entry = _entry(tree, package)
            text, file_bytes = index_entry(entry) if entry else (NO_TEXT, 0)
            owner = owners.get(parent(package.manifest_in_source))
            license = package.license or content.license_pointer
            size = Size(content.file_count, file_bytes)
            builder.add(_listed(row, package, license, size=size, plugin=owner, git_hash=content.git_hash), text)
        for package in described:  # None of its files is read, so it is nobody's copy.
            unique_hash = sha256(f"{tree.address} {package.subpath}".encode())
            row = Row(without_hidden(package.name), package.subpath, unique_hash)
            builder.add(_listed(row, package, package.metadata.get("license")))
        builder.summarise(summary)
    return builder.index


def _owners(plugins: Sequence[Package]) -> dict[str, str]:
    """Returns the name of the first plugin that has each skill, by the skill's folder."""
    return {
        parent(plugin.in_source(entry)): without_hidden(plugin.name)
        for plugin in reversed(plugins)
        for entry in plugin.members.values()
    }


def checked_listing(discovery: Discovery, folder: str, *, offline: bool, every_file: bool = False) -> Listing:
    """Returns the packages under `folder`, in which a skill that contradicts its declared hash is a broken one.

    Offline, so is one whose files were never stored: those that an index needs or, with `every_file`, any.
    """
    listing = discovery.under(folder, offline=offline)
    packages = list(listing.packages)
    if offline:
        packages = without_absent_files(discovery.tree, packages, every_file=every_file)
    return listing._replace(packages=check_declared_hashes(discovery, packages))


def _skill_rows(tree: Tree, listing: Listing, unmarked: list[Broken]) -> tuple[list[_PendingRow], Summary]:
    """Returns a row for each skill. Of several identical copies, one is to be listed."""
    skipped = list(listing.skipped)
    broken = list(unmarked)
    folders_with_unmarked = {parent(item.manifest_in_source) for item in broken}
    rows: list[_PendingRow] = []
    originals: dict[tuple[str, str], Package] = {}
    content_by_folder_id: dict[str, _Content] = {}
    skills = [item for item in listing.packages if item.kind.claims_folder or isinstance(item, Broken)]
    for item in sorted(skills, key=lambda item: rank(item, by_name=False)):
        outcome = _with_content(tree, item, content_by_folder_id)
        if isinstance(outcome, Broken):
            broken.append(outcome)
            rows.append(_PendingRow(Row(item.name, item.subpath, None, BrokenFacts(outcome.faults))))
            continue
        package, content = outcome
        row = Row(without_hidden(package.name), package.subpath, content.hash)
        if package.is_agent_skill and parent(package.manifest_in_source) in folders_with_unmarked:
            rows.append(_PendingRow(row))  # Its name keeps its meaning for those who depend on it.
            continue
        original = originals.setdefault((slug(package.name), content.hash), package)
        if original is package:
            rows.append(_PendingRow(row, outcome))
        else:
            rows.append(_PendingRow(row))
            reason = f"It is an identical copy of {original.subpath}."
            skipped.append({"path": package.manifest_in_source, "reason": reason, "copy_of": original.subpath})
    return rows, _summary(len(originals), broken, listing._replace(skipped=skipped))


def _listed(row: Row, package: Package, license: str | None, **details: Any) -> Row:
    facts = SkillFacts(package.format, package.publisher, package.version, package.metadata, license, **details)
    return row._replace(facts=facts, tags=package.tags)


def _with_content(
    tree: Tree, item: Found, content_by_folder_id: dict[str, _Content]
) -> tuple[Package, _Content] | Broken:
    """Returns a skill with its content, or as a broken one if its files are unsafe or too many."""
    if isinstance(item, Broken):
        return item
    try:
        return item, _content(tree, valid(item), content_by_folder_id)
    except SkillError as error:
        if not error.is_package_fault:
            raise
        return Broken.of(item, error.faults)


def _content(tree: Tree, package: Package, content_by_folder_id: dict[str, _Content]) -> _Content:
    folder = tree.find(package.layout[""]) if package.layout.keys() == {""} else None
    if folder and folder.entry.id in content_by_folder_id:
        return content_by_folder_id[folder.entry.id]
    selection = tree.select(package.layout, package.name)
    if tree.snapshot.commit:
        hash = _git_hash(selection.files)
        git_hash = None
    else:
        selection = tree.without_private(selection, package.name)
        hash, git_hash = _digest_and_git_hash(tree, package.name, selection.files)
    content = _Content(hash, git_hash, len(selection.files), pointer_to_license(selection.files))
    if folder and not selection.links:  # A link's target can change while its folder does not.
        content_by_folder_id[folder.entry.id] = content
    return content


def _git_hash(files: Mapping[str, Entry]) -> str:
    """Hashes a list of files by their Git ids, which takes none of their bytes."""
    lines = [f"{entry.id} {entry.kind} {path}\n" for path, entry in sorted(files.items())]
    return sha256("".join(lines).encode())


def _digest_and_git_hash(tree: Tree, skill_name: str, entries: Mapping[str, Entry]) -> tuple[str, str]:
    """Reads each file of a skill that is not in a repository, once, for both of its hashes."""
    files = []
    as_in_git = {}
    for path, entry in entries.items():
        data = tree.read(entry, f"{path} in {skill_name}")
        files.append(File.of(path, data, entry.kind == "executable"))
        as_in_git[path] = Entry(entry.kind, git_blob_id(data))
    return digest(files), _git_hash(as_in_git)


def _summary(skill_count: int, broken: list[Broken], listing: Listing) -> Summary:
    faults = []
    warnings = []
    reasons = Counter(item.faults[0].hint for item in broken)
    for item in sorted(broken, key=lambda item: -reasons[item.faults[0].hint]):  # A summary shows only the first.
        # A CANarchy manifest is a contract. The other formats are read as leniently as agents read them.
        if item.format == CANARCHY:
            faults += list(item.faults)
            continue
        fault = item.faults[0]
        names_manifest = fault.problem and fault.problem.path == item.manifest_in_source
        prefix = "" if names_manifest else f"{item.subpath}: "
        warnings.append(f"Not indexed: {prefix}{fault.message}")
    warnings += [f"Not indexed: {fault.message}" for fault in listing.unreadable]
    warnings += listing.warnings
    broken_paths = [item.manifest_in_source for item in broken]
    return Summary(skill_count, faults, warnings, listing.skipped, broken_paths, listing.unreadable)


def index_catalog(catalog: Catalog) -> Index:
    """Indexes a catalog's entries. One that leads to no skill becomes a warning."""
    from canarchy_skills.discovery.catalog import read_entry  # A tree's index needs nothing of catalogs.

    rows: dict[tuple[str, str], Row] = {}
    warnings = []
    for number, raw in enumerate(catalog.raw_entries, 1):
        try:
            entry = read_entry(catalog, raw)
        except ValueError as error:
            warnings.append(f"Not indexed: entry {number} of the catalog, because {error}.")
            continue
        rows.setdefault((slug(entry.name), entry.link.reference), _entry_row(entry))
    with building_index() as builder:
        for row in rows.values():
            builder.add(row)
        builder.summarise(Summary(len(rows), warnings=warnings))
    return builder.index


def _entry_row(entry: CatalogEntry) -> Row:
    optional = {"standard": entry.standard, "version": entry.version}
    # It has every key of a skill's metadata, also those that a catalog says nothing of.
    metadata: dict[str, object] = {
        **{key: value for key, value in optional.items() if value is not None},
        "tags": [],
        "domains": [],
        "capabilities": [],
        "compatibility": {},
        "provider_kind": "catalog",
        **dict.fromkeys(("source_ref", "revision", "manifest_path", "entry_path", "entry_format")),
        "summary": entry.description,
        "description": entry.description,
        "url": entry.link.reference,
    }
    content = sha256(json.dumps([entry.link.reference, entry.link.download_sha256]).encode())
    facts = EntryFacts(entry.author, entry.version, metadata, entry.link.download_sha256)
    return Row(without_hidden(entry.name), "", content, facts)


def _index_entry(tree: Tree, words: TableBuilder, file: Entry) -> tuple[TextId, int | None]:
    """Indexes a skill's instructions. Returns the id of their text, and the size of their file if that is known."""
    data = read_file(tree, file)
    if data is None:
        return NO_TEXT, None
    text = as_text(data) if len(data) <= tree.limits.entry_bytes else None
    return words.add_text(frontmatter.body(text or "")), len(data)


def load_entries(tree: Tree, skills: Iterable[Package]) -> list[Entry]:
    """Returns the skills' entries, after one request for those that the store lacks. Offline, it goes without them."""
    files = [file for package in skills if (file := _entry(tree, package))]
    try:
        tree.backend.load(files)
    except SkillError as error:
        if error.code != Code.CACHE_MISS:
            raise
    return files


def read_file(tree: Tree, file: Entry) -> bytes | None:
    """Returns None for a file that is too large, or that a cache or an export of an earlier release lacks."""
    try:
        return tree.backend.read(file)
    except OfflineError:
        return None
    except LimitExceeded as error:
        if error.limit != "file_bytes":
            raise
        return None


def _entry(tree: Tree, package: Package) -> Entry | None:
    return tree.file(package.entry_in_source) if package.entry_in_source else None

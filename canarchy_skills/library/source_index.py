"""The index of a source or a catalog at one snapshot: opening or building it, and what the names in it mean."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from canarchy_skills.formats import EARLIER_FORMATS, FORMATS
from canarchy_skills.library.location import ResolvedLocation, Selector, SourceScope
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import IRREGULAR, PLUGINS
from canarchy_skills.model.paths import KIND_MANIFESTS, slug
from canarchy_skills.model.protocols import LIVE, Warn
from canarchy_skills.model.revision import DIGEST_PREFIX
from canarchy_skills.model.source import Source, escape
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.model.wording import first_few
from canarchy_skills.references.paths import is_path
from canarchy_skills.references.reference import AgentFolders, ambiguous_error, format_reference
from canarchy_skills.search.copies import best_copies, builds_among, rank
from canarchy_skills.search.index import VERSION, Index
from canarchy_skills.search.rows import BrokenFacts, EntryFacts, Row, SkillFacts

if TYPE_CHECKING:
    from canarchy_skills.providers.catalog import CatalogBackend

_RowKey = tuple[str, str | None]


class _Edition(NamedTuple):
    """The rules that an index was made under. They are part of its file's name."""

    index_version: int
    formats: Mapping[str, int]
    default_skill_files: int
    kinds: tuple[str, ...] = ()
    """Those that claim no folder. Releases up to 0.2.0 left them out."""


_CURRENT = _Edition(VERSION, FORMATS, Limits().skill_files, tuple(KIND_MANIFESTS))
# What released versions wrote, newest first. `Index` must go on reading each of these.
_EARLIER = (
    _Edition(7, {"canarchy": 3, "gpt": 2, "bundle": 2, "agent-skill": 3}, 30_000),
    _Edition(3, EARLIER_FORMATS, 10_000),
)


class SourceIndex:
    """The skills of a scope at one snapshot. Nothing is opened or built until `db` is used."""

    def __init__(self, session: Session, scope: SourceScope, snapshot_id: str) -> None:
        self._session = session
        self.scope = scope
        self.snapshot_id = snapshot_id
        self._by_name: dict[str, set[_RowKey]] = {}

    @classmethod
    def at(cls, session: Session, location: ResolvedLocation) -> SourceIndex:
        """Returns the index of the folder that a location's name or path counts from."""
        return cls(session, location.scope, location.snapshot_id)

    def under(self, folder: str) -> SourceIndex:
        """Returns the index of another folder of the same snapshot."""
        return SourceIndex(self._session, self.scope._replace(folder=folder), self.snapshot_id)

    def location(self, selector: Selector) -> ResolvedLocation:
        """Returns a location in its snapshot."""
        scope = self.scope
        return ResolvedLocation(scope.source, selector, self.snapshot_id, self.commit, scope.rev, scope.provider)

    @property
    def is_catalog(self) -> bool:
        """Whether its rows are entries that lead to other sources, and not skills that its own source has."""
        return self.scope.source.kind == "catalog"

    @property
    def label(self) -> str:
        """What messages call it."""
        return self.scope.provider or self.scope.key

    def not_indexed(self, text: str) -> KindedWarning:
        """Returns a warning about something that it leaves out."""
        return KindedWarning(text, MessageKind(f"entries of {self.label} are not indexed"))

    @property
    def prefix(self) -> str | None:
        """What comes before the colon in a reference to one of its skills, if it has such references."""
        return self.scope.provider

    @property
    def commit(self) -> str | None:
        return self.snapshot_id if self.scope.source.kind == "git" else None

    @property
    def db(self) -> Index:
        """The open index. It is built first if its file is missing or damaged."""
        return self._session.open(self.scope.source).index((self.scope, self.snapshot_id), self._open_or_build)

    @cached_property
    def path(self) -> Path:
        return self._path(_CURRENT)

    @property
    def path_in_use(self) -> Path:
        """The index's own file or, until that can be built, the one that an earlier release made."""
        if not self.path.exists():
            for edition in _EARLIER:
                path = self._path(edition)
                if path.exists():
                    return path
        return self.path

    def revision_of(self, row: Row) -> str | None:
        """Returns the commit or digest that pins a row's skill, or None if only a fetch can tell."""
        if self.commit:
            return self.commit
        has_digest = not self.is_catalog and row.kind.claims_folder and row.subpath and row.content
        return f"{DIGEST_PREFIX}{row.content}" if has_digest else None

    def build(self) -> Index:
        """Reads the source into a new index that is not saved, which the caller closes."""
        from canarchy_skills.search import indexing  # It brings the formats, which a saved index does not need.

        session = self._session
        source = self.scope.source
        session.progress(f"Indexing {source.address}")
        if self.is_catalog:
            catalog = catalog_backend(session, source).catalog(self.snapshot_id)
            session.limits.check("source_skills", len(catalog.raw_entries), source.address)
            return indexing.index_catalog(catalog)
        tree = session.open(source).tree(self.snapshot_id)
        offline = session.settings.offline
        return indexing.index_tree(tree, self.scope.folder, session.store, session.progress, offline=offline)

    def open_saved(self) -> bool:
        """Opens its file as `db`, and returns whether there is a sound one. Nothing is built."""
        saved = _open_saved(self.path, _CURRENT)
        if saved:
            self._session.open(self.scope.source).index((self.scope, self.snapshot_id), lambda: saved)
        return saved is not None

    def complete(self) -> None:
        """Builds a saved index again if it was made without some instructions. Call it before `db` is used."""
        saved = _open_saved(self.path, _CURRENT)
        if not saved:
            return
        with closing(saved):
            is_partial = saved.lacks_instructions()
        if is_partial:
            self._build_and_save().close()

    def called(self, name: str, namespace: str) -> list[Row]:
        """Returns the rows that call themselves `name`, and not those that only have a folder of that name."""
        return [row for row in self.db.named(name, namespace) if slug(row.name) == slug(name)]

    def choose(self, rows: list[Row], name: str, warn: Warn, agents: AgentFolders | None = None) -> Row:
        """Returns the one skill among the rows of `name` or, without a name, the only one. A broken one raises."""
        copies = distinct_copies(rows)
        row, *rivals = best_copies(copies, agents, warn) if name else copies
        if rivals:
            error = ambiguous_error(name or self.label, [self.reference(copy) for copy in copies])
            if not name and (plugins := self.plugin_names()):
                raise error.amended(f"{error.message} It also has plugins, which need --plugin: {first_few(plugins)}.")
            raise error
        if isinstance(row.facts, BrokenFacts):
            raise SkillError.of(row.facts.faults)
        others = [copy.subpath for copy in copies if copy != row]
        if others and rank(row).is_canonical:
            warn(f"{self.label} has differing copies of {name}. Using {row.subpath}, not {', '.join(others)}.")
        return row

    def reference(self, row: Row) -> str:
        """Returns the shortest reference that means this row and no other."""
        scope = self.scope
        if isinstance(row.facts, EntryFacts) and self._candidates(row.name) != {_key(row)}:
            return row.facts.reference
        if not self.prefix:
            return format_reference(scope.source.address, row.subpath or row.name, scope.rev)
        if self._candidates(row.name) == {_key(row)}:
            name = slug(row.name) if is_path(row.name) else row.name
            return f"{self.prefix}:{escape(name)}"
        # Without the dot, a top folder would be read as a name, and `github:a/b` as a repository.
        needs_dot = row.subpath != "." and (self.prefix == "github" or not is_path(row.subpath))
        dot = "./" if needs_dot else ""
        return f"{self.prefix}:{dot}{escape(row.subpath)}"

    def is_shadowed(self, row: Row) -> bool:
        """Whether another copy of this skill wins the name."""
        candidates = self._candidates(row.name)
        if len(candidates) == 1:
            return candidates != {_key(row)}
        return _is_irregular(row) and _key(row) not in candidates

    def twin_builds(self, listed: Row) -> list[Row]:
        """Returns the agents' builds that are identical to a listed skill, as if they were listed too."""
        facts = listed.facts
        if not isinstance(facts, SkillFacts) or len(self._candidates(listed.name)) == 1:
            return []
        twins = []
        for row in distinct_copies(self.db.named(listed.name)):
            if row.content == listed.content and not row.is_listed:
                paths = {
                    key: row.subpath + facts.metadata[key].removeprefix(listed.subpath)
                    for key in ("manifest_path", "entry_path")
                    if facts.metadata[key]
                }
                twins.append(row._replace(facts=facts._replace(metadata={**facts.metadata, **paths})))
        return twins

    def plugin_names(self) -> list[str]:
        return sorted(row.name for row in self.db.rows(PLUGINS))

    def _candidates(self, name: str) -> set[_RowKey]:
        """Returns the rows that a name may mean. A plugin has only the names that no skill has."""
        key = slug(name)
        if key not in self._by_name:  # Each of a name's copies asks, and there may be thousands.
            self._by_name[key] = set(map(_key, best_copies(distinct_copies(self.db.named(name)))))
        return self._by_name[key]

    def _open_or_build(self) -> Index:
        if saved := _open_saved(self.path, _CURRENT):
            return saved
        try:
            return self._build_and_save()
        except SkillError:
            # A pruned cache keeps an index without the files that it was made from, whose host may be out of reach.
            for edition in _EARLIER:
                if earlier := _open_saved(self._path(edition), edition):
                    return earlier
            raise

    def _build_and_save(self) -> Index:
        index = self.build()
        cache = self._session.cache
        try:
            if cache.writable:
                index.save(self.path, cache.scratch)
                cache.supersede_indexes(self.scope.key, self.snapshot_id, self.path)
        except BaseException:
            index.close()
            raise
        return index

    def _path(self, edition: _Edition) -> Path:
        """Names the file by a hash of all that went into it. The spelling of the key is a stored format."""
        source = self.scope.source
        state = self.snapshot_id
        if state == LIVE:
            state = self._session.open(source).backend.resolve(None, None).snapshot_id
        limits = _limits_in_key(self._session.limits, edition)
        key = (edition.index_version, dict(edition.formats), limits, source.address, self.scope.folder, state)
        return self._session.cache.index_path(ascii(key + edition.kinds))


def catalog_backend(session: Session, source: Source) -> CatalogBackend:
    return cast("CatalogBackend", session.open(source).backend)


def _open_saved(path: Path, edition: _Edition) -> Index | None:
    index = Index.open(path, edition.index_version)
    if index:
        with suppress(OSError):
            os.utime(path)  # Tells `prune` that it is in use.
    return index


def _limits_in_key(limits: Limits, edition: _Edition) -> list[int]:
    """Returns the limits that are part of an index's name.

    Earlier editions are found by this very list, so a new limit that changes an index is added for later editions only.
    """
    if limits.skill_files == Limits().skill_files:
        limits = limits._replace(skill_files=edition.default_skill_files)
    return [
        limits.manifest_bytes,
        limits.manifest_depth,
        limits.entry_bytes,
        limits.file_bytes,
        limits.skill_bytes,
        limits.skill_files,
        limits.path_depth,
        limits.path_bytes,
        limits.source_skills,
        limits.source_entries,
        limits.source_bytes,
        limits.catalog_bytes,
        limits.inflation,
    ]


def distinct_copies(rows: list[Row]) -> list[Row]:
    """Returns one row for each distinct content and, if a source has differing builds for agents, each of those.

    A broken or irregular copy is often a draft or a template, so it counts only if it would win, or is all there is.
    """
    rows = [row for row in rows if row.kind.claims_folder] or rows
    irregular = {row.content for row in rows if _is_irregular(row)}  # Of identical copies, only one has facts.
    readable = {row.content for row in rows if row.content}
    counted = (readable - irregular) or readable
    distinct: dict[str, Row] = {}
    for row in rows:
        if row.content in counted or rank(row).is_canonical:
            distinct.setdefault(row.content or row.subpath, row)
    copies = list(distinct.values())
    builds = builds_among([row for row in rows if row.content in counted]).values()
    if len({row.content for row in builds}) > 1 and not any(rank(row).is_canonical for row in copies):
        copies += [row for row in builds if row not in copies]  # An agent's own build may be a twin of another copy.
    return copies or rows[:1]


def _key(row: Row) -> _RowKey:
    """Returns what tells a row from the others of its name. A catalog's rows have no subpath."""
    return row.subpath, row.content


def _is_irregular(row: Row) -> bool:
    return isinstance(row.facts, SkillFacts) and row.facts.metadata.get(IRREGULAR) is True

"""The index of a source or a catalog at one snapshot: where its file is, and opening or building it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from canarchy_skills.formats import EARLIER_FORMATS, FORMATS
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.protocols import LIVE
from canarchy_skills.model.revision import DIGEST_PREFIX
from canarchy_skills.model.source import Source
from canarchy_skills.search.index import VERSION, Index
from canarchy_skills.search.rows import Row

if TYPE_CHECKING:
    from canarchy_skills.providers.catalog import CatalogBackend


class _Edition(NamedTuple):
    """The rules that an index was made under. They are part of its file's name."""

    index_version: int
    formats: Mapping[str, int]
    default_skill_files: int


_CURRENT = _Edition(VERSION, FORMATS, Limits().skill_files)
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

    @property
    def is_catalog(self) -> bool:
        """Whether its rows are entries that lead to other sources, and not skills that its own source has."""
        return self.scope.source.kind == "catalog"

    @property
    def label(self) -> str:
        """What messages call it."""
        return self.scope.provider or self.scope.key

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
        return indexing.index_tree(tree, self.scope.folder, session.store, offline=session.settings.offline)

    def complete(self) -> None:
        """Builds a saved index again if it was made without some instructions. Call it before `db` is used."""
        saved = _open_saved(self.path, _CURRENT)
        if not saved:
            return
        with closing(saved):
            is_partial = saved.lacks_instructions()
        if is_partial:
            self._build_and_save().close()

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
        return self._session.cache.index_path(ascii(key))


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

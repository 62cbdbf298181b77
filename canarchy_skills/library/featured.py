"""`featured`: the built-in list of publishers' repositories, and their indexes.

It is only for searching, so it is not among the settings' providers, where names are looked up. The user did not choose
these repositories. So they are read anonymously, and one that cannot be read is at most a warning.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from canarchy_skills.cache.records import FeaturedRecord
from canarchy_skills.config import FEATURED, FEATURED_SOURCE
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.provider import Contents, ProviderInfo, Refreshed
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import (
    Code,
    Fault,
    HostThrottled,
    HostTimeout,
    HttpStatusError,
    SkillError,
    disk_errors,
)
from canarchy_skills.model.protocols import Progress
from canarchy_skills.model.source import Source
from canarchy_skills.net.errors import cache_miss_error
from canarchy_skills.search.rows import Summary

_MINUTE = 60
_HOUR = 60 * _MINUTE
_WEEK = 7 * 24 * _HOUR
_CONNECTION_HINT = "Check your connection."
_OPT_OUT = "After `skills provider remove featured`, they are not searched."
_FIRST_ANSWER_SECONDS = 4
_SILENCE_SECONDS = 10
_GONE = (401, 404, 410, 451)  # GitHub answers 401 for a repository that is deleted or private.
_NEVER_READ = FeaturedRecord(commit=None, skill_count=0, checked_at=0, valid_seconds=0)


class FeaturedIndex(SourceIndex):
    """The index of a featured repository. Its references name the repository, so they work on any machine."""

    @property
    def prefix(self) -> str:
        return self.scope.source.address.removeprefix("github:")


class Featured:
    """The `Provider` of the featured repositories."""

    name = FEATURED

    def indexes(self, session: Session, *, is_named: bool) -> Sequence[SourceIndex]:
        return _usable(session, is_required=is_named)

    def can_be_stale(self, session: Session) -> bool:
        return bool(_skill_count(session))  # Until a search has indexed it, there is nothing to refresh.

    def refresh(self, session: Session) -> tuple[Refreshed, Sequence[Fault]]:
        """Its skills are named as OWNER/REPO:NAME. Their publishers' faults are not the user's, and are left out."""
        with session.nested(offline=True, quiet=True) as offline:
            before = _contents(_usable(offline))
        after = _contents(_usable(session, is_required=True, refresh=True))
        return Refreshed.between(before, after, FEATURED, None, Summary(_skill_count(session))), ()

    def describe(self, session: Session) -> ProviderInfo:
        is_active = session.settings.searchable[FEATURED].active
        count = _skill_count(session) or None
        is_refused = not _allowed(session)
        return ProviderInfo(FEATURED, True, is_active, FEATURED, FEATURED_SOURCE, None, None, count, is_refused)

    def add(self, session: Session, source: str | None, rev: str | None) -> ProviderInfo:
        if source or rev:
            hint = "Choose another name, as in `skills provider add team OWNER/REPO`."
            raise SkillError(Code.INVALID_ARGUMENTS, "featured is built in, and takes no source or revision.", hint)
        _usable(session)
        return self._switch(session, is_on=True)

    def remove(self, session: Session) -> ProviderInfo:
        return self._switch(session, is_on=False)

    def _switch(self, session: Session, *, is_on: bool) -> ProviderInfo:
        session.reconfigure(lambda settings: settings.with_featured(is_on))
        if session.settings.featured != is_on:
            session.warn("That has no effect while CANARCHY_SKILLS_FEATURED is set.")
        return self.describe(session)


def _usable(session: Session, *, is_required: bool = False, refresh: bool = False) -> list[FeaturedIndex]:
    """Returns the indexes that can be searched, and warns of the others. If it is required, there must be one."""
    indexes, problem = _open(session, refresh=refresh)
    if is_required and not indexes:
        if not _allowed(session):
            session.policy.check(repositories()[0])
        if session.settings.offline:
            raise cache_miss_error(FEATURED)
        raise SkillError(Code.FETCH_FAILED, problem, _CONNECTION_HINT)
    if problem:
        fix = "Run this once without --offline." if session.settings.offline else _CONNECTION_HINT
        session.warn(problem if indexes else f"{problem} {_OPT_OUT} {fix}")
    return indexes


def _contents(indexes: Sequence[FeaturedIndex]) -> Contents:
    return {f"{index.prefix}:{name}": own for index in indexes for name, own in index.db.contents().items()}


def repositories() -> list[Source]:
    lines = Path(__file__).with_name("featured.txt").read_text(encoding="utf-8").splitlines()
    return [Source("git", f"github:{line}") for line in map(str.strip, lines) if line and not line.startswith("#")]


def _skill_count(session: Session) -> int:
    """Returns how many skills were indexed. No host is contacted."""
    records = session.cache.featured.get(FEATURED) or {}
    return sum(records.get(source.address, _NEVER_READ).skill_count for source in _allowed(session))


def _open(outer: Session, *, refresh: bool) -> tuple[list[FeaturedIndex], str]:
    """Opens the index of each allowed repository, and rebuilds those that are due or, to `refresh`, all.

    Returns them in the order of the list, and a sentence about any that are missing or out of date.
    """
    session = _impatient(outer)
    saved = session.cache.featured.get(FEATURED) or {}
    records, indexes = _open_saved(session, saved)

    due = [source for source, record in records.items() if refresh or _is_due(record)]
    if not session.cache.writable:  # A newer index could not be kept.
        due = [source for source in due if source not in indexes]
    if session.settings.offline:
        reasons = ["We are offline." for source in due if refresh or _is_unindexed(records[source])]
        return list(indexes.values()), _problem(reasons, len(records), "refreshed" if refresh else "searched")

    outcomes = _Download(session, due, outer.progress).run() if due else {}
    built = {source: outcome for source, outcome in outcomes.items() if isinstance(outcome, FeaturedIndex)}
    is_host_known = bool(built or indexes.keys() - outcomes.keys())
    indexes |= built
    for source, outcome in outcomes.items():
        records[source] = _after(records[source], outcome, is_host_known=is_host_known)
        if not records[source].commit:
            indexes.pop(source, None)
    if outcomes:
        session.cache.featured.put(FEATURED, saved | {source.address: record for source, record in records.items()})

    missing = [record.problem for record in records.values() if _is_unindexed(record)]
    outdated = [records[source].problem for source in outcomes if records[source].problem]
    problem = _problem(missing, len(records), "searched") or _problem(outdated, len(records), "refreshed")
    return [indexes[source] for source in records if source in indexes], problem


def _open_saved(
    session: Session, saved: Mapping[str, FeaturedRecord]
) -> tuple[dict[Source, FeaturedRecord], dict[Source, FeaturedIndex]]:
    """Returns the record of each allowed repository, and the indexes that the cache has."""
    records = {source: saved.get(source.address, _NEVER_READ) for source in _allowed(session)}
    indexes = {}
    for source, record in records.items():
        if record.commit and (index := _index(session, source, record.commit)).open_saved():
            indexes[source] = index
        elif record.commit:  # Its index is pruned, damaged, or of another release.
            records[source] = _NEVER_READ
    return records, indexes


def _impatient(session: Session) -> Session:
    """Returns a quiet, anonymous session that soon gives up on a silent host."""
    limits = session.limits._replace(
        connect_seconds=min(session.limits.connect_seconds, _SILENCE_SECONDS),
        silence_seconds=min(session.limits.silence_seconds, _SILENCE_SECONDS),
    )
    return session.cleanup.enter_context(session.nested(limits=limits, quiet=True, anonymous=True))


def _allowed(session: Session) -> list[Source]:
    return [source for source in repositories() if not session.policy.refusal(source)]


def _index(session: Session, source: Source, commit: str) -> FeaturedIndex:
    return FeaturedIndex(session, SourceScope(source, provider=FEATURED), commit)


def _is_due(record: FeaturedRecord) -> bool:
    return not 0 <= time.time() - record.checked_at < record.valid_seconds  # The clock may have been put back.


def _is_unindexed(record: FeaturedRecord) -> bool:
    """Whether a repository has no index, although it is not known to be gone."""
    return not record.commit and (record == _NEVER_READ or bool(record.problem))


def _after(record: FeaturedRecord, outcome: FeaturedIndex | SkillError, *, is_host_known: bool) -> FeaturedRecord:
    """Returns a repository's record after an attempt to read it.

    It counts as gone only if the host has served another, since a proxy may give the same answer for all.
    """
    now = time.time()
    if isinstance(outcome, FeaturedIndex):
        return FeaturedRecord(outcome.snapshot_id, outcome.db.summary().skill_count, now, _WEEK)
    if is_host_known and _is_gone(outcome):
        return FeaturedRecord(None, 0, now, _WEEK)
    wait: float = _HOUR if record.commit else 0
    if isinstance(outcome, HostThrottled):
        wait = min(max(wait, _MINUTE, outcome.retry_after), _WEEK)
    return record._replace(checked_at=now, valid_seconds=wait, problem=outcome.message)


def _is_gone(error: SkillError) -> bool:
    """Whether a repository is missing or empty, or is too large to index."""
    if isinstance(error, HttpStatusError):
        return error.status in _GONE
    return error.code in (Code.REVISION_NOT_FOUND, Code.LIMIT_EXCEEDED)


def _problem(reasons: Sequence[str], total: int, verb: str) -> str:
    if not reasons:
        return ""
    which = "The" if len(reasons) == total else f"{len(reasons)} of the {total}"
    return f"{which} featured repositories could not be {verb}. {reasons[0]}"


class _Download:
    """Indexes repositories a few at a time. None starts once their host is silent, or limits us."""

    def __init__(self, session: Session, sources: list[Source], progress: Progress) -> None:
        self._session = session
        self._progress = progress
        self._sources = sources
        self._outcomes: dict[Source, FeaturedIndex | SkillError] = {}
        self._answered = threading.Event()
        self._stopped_by: SkillError | None = None

    def run(self) -> dict[Source, FeaturedIndex | SkillError]:
        from canarchy_skills.threads import Task

        self._report()
        jobs = [partial(self._read, source) for source in self._sources]
        work = Task(lambda: self._session.run_parallel(jobs))
        # A socket's timeouts would not do: they miss a lookup that hangs, and a short one would end a slow download.
        if not self._answered.wait(_FIRST_ANSWER_SECONDS):
            message = f"Their host did not answer in {_FIRST_ANSWER_SECONDS} s."
            self._stopped_by = HostTimeout(Code.FETCH_FAILED, message, "")
            return dict.fromkeys(self._sources, self._stopped_by)
        work.result()
        return self._outcomes

    def _read(self, source: Source) -> None:
        try:
            with disk_errors():
                self._outcomes[source] = self._build(source)
        except SkillError as error:
            self._outcomes[source] = error
            if isinstance(error, HostThrottled | HostTimeout):
                self._stopped_by = error

    def _build(self, source: Source) -> FeaturedIndex:
        self._check_not_stopped()
        try:
            commit = self._session.open(source).resolve().snapshot_id
        finally:
            self._answered.set()
        self._check_not_stopped()
        index = _index(self._session, source, commit)
        _ = index.db
        self._report()
        return index

    def _check_not_stopped(self) -> None:
        if self._stopped_by:
            raise self._stopped_by.amended()

    def _report(self) -> None:
        self._progress(f"Indexing the featured repositories on GitHub ({len(self._outcomes)} of {len(self._sources)})")

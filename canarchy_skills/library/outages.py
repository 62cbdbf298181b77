"""Remembers what failed during an operation, so that neither a dead source nor a silent host is waited for again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from canarchy_skills.model.errors import Code, HostTimeout, PartUnavailable, SkillError
from canarchy_skills.model.source import Source
from canarchy_skills.net.errors import fetch_error

_TIMEOUTS_OF_A_SILENT_HOST = 3
"""In a row. One slow repository says nothing of its neighbours."""


class Outages:
    """The error of each remote source that did not answer, or refused us."""

    def __init__(self) -> None:
        self._errors: dict[Source, SkillError] = {}
        self._timeouts: Counter[str | None] = Counter()

    @contextmanager
    def reading(self, source: Source) -> Iterator[None]:
        """Runs a block that reads a source. If that source has failed before, or its host is silent, raises instead."""
        host = source.origin
        if source in self._errors:
            raise self._errors[source].copy()
        if self._timeouts[host] >= _TIMEOUTS_OF_A_SILENT_HOST:
            raise fetch_error(source.address, "its host did not answer for other sources")
        try:
            yield
        except PartUnavailable:
            raise
        except SkillError as error:
            if error.code in (Code.FETCH_FAILED, Code.AUTH_FAILED) and not source.path:
                self._errors[source] = error
                if isinstance(error, HostTimeout):
                    self._timeouts[host] += 1
            raise
        self._timeouts[host] = 0

"""Watches the size and the speed of a download."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

from canarchy_skills.model.limits import KIB, Limits
from canarchy_skills.model.protocols import Progress
from canarchy_skills.model.wording import size
from canarchy_skills.net.errors import silence_error


class Meter:
    """Counts what one source sends and reports it. It refuses too much, and too long a wait for the next KiB."""

    def __init__(self, address: str, limits: Limits, progress: Progress) -> None:
        self.address = address
        self._limits = limits
        self._progress = progress
        self._total = 0
        self._bytes_since_report = 0
        self._seconds_since_report = 0.0

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yields `chunks`, counting each and the wait for it. The caller's time with a chunk does not count."""
        waiting_since = time.monotonic()
        for chunk in chunks:
            self._total += len(chunk)
            self._bytes_since_report += len(chunk)
            self._seconds_since_report += time.monotonic() - waiting_since
            self._limits.check("source_bytes", self._total, f"The download from {self.address}")
            if self._bytes_since_report >= KIB:
                self._bytes_since_report = 0
                self._seconds_since_report = 0.0
                self._progress(f"Downloading {self.address} ({size(self._total)})")
            elif self._seconds_since_report > self._limits.silence_seconds:
                raise silence_error(self.address, self._limits)
            yield chunk
            waiting_since = time.monotonic()

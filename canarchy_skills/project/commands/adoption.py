"""What `add` takes over from another installer. `adopt.py` decides that, and is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.library.fetched import Fetched, Patch
from canarchy_skills.model.errors import Fault
from canarchy_skills.project.commands.candidates import Candidate
from canarchy_skills.project.install.changes import Takeover
from canarchy_skills.project.resolution import Resolution


class Adopted(NamedTuple):
    """A skill to take over."""

    candidate: Candidate
    fetched: Fetched
    folders: Sequence[Path] = ()
    """Its copies, and the links to them. A lock may have a skill that is not installed."""
    edits: Sequence[str] = ()
    patch: Patch | None = None


class Adoption(NamedTuple):
    """What is taken over, by installed name, and what became of every skill that was considered."""

    skills: Mapping[str, Adopted] = {}
    report: Sequence[Takeover] | None = None
    faults: Sequence[Fault] = ()

    def report_after(self, resolution: Resolution) -> list[Takeover] | None:
        """Returns the report, with the reason for each skill that has failed to install since."""
        if self.report is None:
            return None
        reasons = {name: failure.error.message for failure, affected in resolution.causes for name in affected}
        return [
            it._replace(pin=None, edits=(), reason=reasons[it.name]) if it.name in reasons else it for it in self.report
        ]

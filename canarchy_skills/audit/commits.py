"""Finds the pinned commits that no branch or tag leads to.

GitHub serves a fork's commits under the parent's address, so a pin can look official and not be.
"""

from __future__ import annotations

from canarchy_skills.formats.findings import Finding
from canarchy_skills.library import Library
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import SourceRevision


class CommitCheck:
    """Asks about each commit once, however many skills are pinned at it."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._is_reachable: dict[tuple[Source, str], bool] = {}

    def findings(self, name: str, fetched: Fetched) -> list[Finding]:
        """Returns a finding for each commit of the skill called `name` that its repository does not reach."""
        findings = []
        for source, commit in _commits(fetched):
            if (source, commit) not in self._is_reachable:
                self._is_reachable[source, commit] = self._ask(source, commit)
            if not self._is_reachable[source, commit]:
                detail = f"No branch or tag of {source.address} reaches {commit}. It may be from a fork."
                findings.append(Finding(name, "unreachable-commit", "severe", None, None, detail))
        return findings

    def _ask(self, source: Source, commit: str) -> bool:
        if self._library.settings.offline and not source.is_path:
            message = f"Offline: whether {source.address} has a branch or tag with the pinned commit was not checked."
            self._library.warn(message)
            return True
        return self._library.is_reachable(source, commit)


def _commits(fetched: Fetched) -> list[SourceRevision]:
    """Returns the commit of a remote entry's files, and the one that the skill is pinned at. An archive has none."""
    pin = fetched.parsed_pin
    revisions = dict.fromkeys([pin.end, SourceRevision(pin.source, pin.revision)])
    return [each for each in revisions if each.source.kind == "git"]

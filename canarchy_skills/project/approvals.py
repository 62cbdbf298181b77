"""Keeps a cloned project's files from reaching, unasked, what is on this machine and outside the project."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from canarchy_skills.install import receipts
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.source import Source
from canarchy_skills.project.workspace import Workspace

Confirm = Callable[[str, Sequence[str]], bool]
"""Puts a question about a list of things to the user, and returns whether they agree."""


class SourceApprovals:
    """The local sources that the user has agreed to, during this command or an earlier one."""

    def __init__(self, workspace: Workspace, confirm: Confirm) -> None:
        self._workspace = workspace
        self._confirm = confirm
        self.granted: set[str] = set()
        """The paths approved during this command, which a change adds to the records."""
        self._refused: set[str] = set()

    def require_approval(self, sources: Iterable[Source | None]) -> None:
        """Asks about the sources that are not approved yet, and raises unless the user agrees."""
        paths = self.unapproved(sources)
        question = "This project names sources outside itself. Read them?"
        if paths and (self._refused.issuperset(paths) or not self._confirm(question, paths)):
            self._refused.update(paths)
            message = f"This project names {', '.join(paths)}, which is on this machine and outside the project."
            sync = self._workspace.command("sync", "--yes")
            hint = f"If you trust the project with it, pass --yes once, as in {sync}."
            raise SkillError(Code.UNSAFE, message, hint, sources=paths)
        self.granted.update(paths)

    def approve(self, sources: Iterable[Source]) -> None:
        """Approves, with no question, sources that the user typed or that the user's own providers led to."""
        self.granted.update(self.unapproved(sources))

    def unapproved(self, sources: Iterable[Source | None]) -> list[str]:
        """Returns the paths that need a question. They are real, so a link turned elsewhere is asked about again."""
        if self._workspace.is_global:
            return []
        outside = set()
        for source in set(sources):
            if source and source.path and not self._workspace.contains(source):
                outside.add(os.path.realpath(source.path))
        return sorted(path for path in outside - self.granted if path not in self._approved_earlier)

    @cached_property
    def _approved_earlier(self) -> frozenset[str]:
        return receipts.read(self._workspace.state_dir).approved_sources

"""Everything that needs the user's consent.

That is reading a local source outside the project, installing a skill that the user did not name,
and installing something that an agent runs by itself.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.source import Source
from canarchy_skills.model.text.wording import command_hint, counted
from canarchy_skills.project.files import receipts
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.trouble import Trouble
from canarchy_skills.project.workspace import Workspace

if TYPE_CHECKING:
    from canarchy_skills.formats.autorun import Autorun

Confirm = Callable[[str, Sequence[str]], bool]
"""Puts a question about a list of things to the user, and returns whether they agree."""

PASS_YES = "Pass --yes to agree."
"""The end of a hint about consent. `holding` replaces it with the whole command to run."""


class SourceApprovals:
    """Keeps a cloned project's files from reaching, unasked, what is on this machine and outside the project."""

    def __init__(self, workspace: Workspace, confirm: Confirm) -> None:
        self._workspace = workspace
        self._confirm = confirm
        self.granted: set[str] = set()
        """The paths approved during this command, which a change adds to the records."""

    def require_approval(self, sources: Iterable[Source | None]) -> None:
        """Asks about the sources that are not approved yet, and raises unless the user agrees."""
        paths = self.unapproved(sources)
        if paths and not self._confirm("This project names sources outside itself. Read them?", paths):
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


class SelfRunning(NamedTuple):
    """An incoming skill with parts that an agent runs by itself."""

    entry: LockEntry
    pin: str
    """What `audit` takes to show them."""
    autoruns: Sequence[Autorun]
    summary: str
    """Such as "new or changed hooks"."""


def require_consent(confirm: Confirm, dependencies: Sequence[LockEntry], self_running: Sequence[SelfRunning]) -> None:
    """Puts one question for all of these, and raises unless the user agrees."""
    questions = []
    if dependencies:
        questions.append(f"install {counted(len(dependencies), 'more skill')}")
    if self_running:
        questions.append("let agents run these by themselves")
    if not questions:
        return
    items = [_with_source(entry) for entry in dependencies]
    for skill in self_running:
        for autorun in skill.autoruns:
            items.append(f"{skill.entry.name}: {autorun.kind} in {autorun.path}: {autorun.excerpt}")
    if not confirm(f"{', and '.join(questions).capitalize()}?", items):
        entries = [*dependencies, *(skill.entry for skill in self_running)]
        raise Trouble.shared(_consent_error(dependencies, self_running), [entry.name for entry in entries])


def _consent_error(dependencies: Sequence[LockEntry], self_running: Sequence[SelfRunning]) -> SkillError:
    sentences = []
    if dependencies:
        sentences.append(f"This also installs {', '.join(map(_with_source, dependencies))}.")
    entries = {entry.name: entry for entry in dependencies}
    runs = []
    for skill in self_running:
        name = skill.entry.name
        entries[name] = skill.entry
        paths = ", ".join(dict.fromkeys(autorun.path for autorun in skill.autoruns))
        sentences.append(f"{name} has {skill.summary} in {paths}.")
        runs += [{"skill": name, "kind": run.kind, "path": run.path, "line": run.line} for run in skill.autoruns]
    if self_running:
        sentences.append("An agent runs those by itself.")
        audit = command_hint("audit", *(skill.pin for skill in self_running))
        hint = f"{audit} shows them. {PASS_YES}"
    else:
        hint = f"A skill that is added with --no-deps comes without them. {PASS_YES}"
    skills = [{"name": entry.name, "source_ref": entry.source_ref, "pin": entry.pin} for entry in entries.values()]
    return SkillError(Code.CONFIRMATION_REQUIRED, " ".join(sentences), hint, skills=skills, runs=runs)


def _with_source(entry: LockEntry) -> str:
    return f"{entry.name} from {entry.source_ref}"

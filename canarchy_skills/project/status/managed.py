"""The skill that each of the agents' folders belongs to, and how the folders differ from their locks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.install.comparison import NOT_A_FOLDER
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.wording import first_few
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.inventory import Inventory
from canarchy_skills.project.pipeline import Pipeline
from canarchy_skills.project.resolution import Cause, Goal
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State


class Owner(NamedTuple):
    """The skill, in a project or among the global ones, that a folder belongs to."""

    state: State
    name: str
    is_copy: bool = True
    """False for the folder that the skill is read from, which stays when the skill is disabled."""

    @property
    def linked(self) -> Path | None:
        """The author's folder or manifest, if the skill is linked."""
        link = self.state.links.get(self.name)
        return link.path if link else None


class Edit(NamedTuple):
    """A skill whose folders have the user's changes."""

    owner: Owner
    files: Sequence[str]
    can_be_patch: bool


class Managed:
    """What a `sync` of each project would find. Nothing is downloaded or written."""

    def __init__(self, sessions: Sequence[ProjectSession], warn: Warn) -> None:
        self.edits: list[Edit] = []
        self.missing: dict[State, list[str]] = {}
        """For each project that has any, the skills that `sync` would install or repair."""
        self.unavailable: list[tuple[State, Cause]] = []
        """The skills that no `sync` would install, as the policy refuses them or their source has them no more."""
        self._owners: dict[str, Owner] = {}
        self.owner = cache(self._owner)
        for session in sessions:
            if session.state.manifest.file.raw is not None or session.state.links:
                self._compare(session, warn)

    def _owner(self, path: Path) -> Owner | None:
        """Returns the skill that a path is in, where it stands or where its links lead."""
        return self._around(str(path)) or self._around(os.path.realpath(path))

    def _around(self, path: str) -> Owner | None:
        while path not in self._owners and path != os.path.dirname(path):
            path = os.path.dirname(path)
        return self._owners.get(path)

    def _compare(self, session: ProjectSession, warn: Warn) -> None:
        state = session.state
        pipeline = Pipeline(session, Goal(state.manifest))
        installation = pipeline.plan()
        inventory = Inventory(session)
        for path, name in inventory.managed_folders().items():
            self._owners[str(path)] = Owner(state, name, is_copy=path in installation.disk)

        edited = {name: files for name, files in _edited(installation).items() if name not in state.links}
        for name, files in sorted(edited.items()):
            self.edits.append(Edit(Owner(state, name), files, can_be_patch(session, installation, name)))
        missing = {name for name, wanted in state.manifest.skills.items() if wanted.enabled and name not in state.lock}
        missing.update(inventory.missing())
        for step in installation.steps:
            if step.path in installation.wanted and not step.edits:
                missing.add(installation.wanted[step.path].entry.name)
        unchecked = set(state.enabled) - pipeline.resolution.skills.keys() - missing
        for cause in pipeline.resolution.causes:
            if cause.error.code in (Code.POLICY_DENIED, Code.NOT_FOUND):
                self.unavailable.append((state, cause))
                missing -= cause.affected
                unchecked -= cause.affected
        if missing:
            self.missing[state] = sorted(missing)
        if unchecked:
            verify = state.workspace.command("verify")
            warn(f"Could not compare {first_few(sorted(unchecked))} with the lock. Run {verify}.")


def _edited(installation: Installation) -> dict[str, Sequence[str]]:
    """Returns the edited files of each skill. Without its pin in the cache, only the receipts tell of a change."""
    folders = {step.path: step.edits for step in installation.steps if step.edits}
    for path in installation.skipped:
        if (found := installation.disk[path]) and installation.has_changed_file(path):
            folders[path] = found.edits
    return {name: files for path, files in folders.items() for name in installation.skills_of(path)}


def can_be_patch(session: ProjectSession, installation: Installation, name: str) -> bool:
    """Whether `patch` takes a skill's edits: it is pinned, its folders are real, and they give a valid patch."""
    state = session.state
    entry = state.lock.get(name)
    if not entry or not entry.revision or entry.members or name not in state.enabled:
        return False
    folders = installation.folders_of(name)
    if any(folder.found and NOT_A_FOLDER in folder.found.edits for folder in folders):
        return False
    from canarchy_skills.project.install.patch_draft import Draft  # Most skills have no edits.

    try:
        if draft := Draft.of_edits(session, folders):  # Without its pin in the cache, there is none.
            draft.check(session, allow_hidden_text=entry.allow_hidden_text)
    except SkillError:
        return False
    return True

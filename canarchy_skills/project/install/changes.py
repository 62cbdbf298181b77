"""What every command that changes a project takes, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from canarchy_skills.install.plan import Step
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.state import State, enabled
from canarchy_skills.project.workspace import Confirm
from canarchy_skills.updates.change import Change


class Options(NamedTuple):
    """What every command that changes a project takes."""

    yes: bool = False
    force: bool = False
    dry_run: bool = False
    confirm: Confirm | None = None

    def agrees(self, question: str, items: Sequence[str]) -> bool:
        """Whether the user consents, by `yes` or through `confirm`."""
        if self.yes:
            return True
        return self.confirm is not None and bool(self.confirm(question, items))


class SkillChange(NamedTuple):
    """What a command reports of a change to one skill."""

    name: str
    action: str
    """added, updated, patched, unpatched, removed, enabled or disabled"""
    pin: str
    revision: str | None
    previous: str | None


class Backup(NamedTuple):
    """A folder with the user's files, and where `force` put them."""

    path: Path
    backup: Path


class SavedFile(NamedTuple):
    """A file in a patch, by its path in the skill."""

    path: str
    action: str
    """added, changed or deleted"""


class Remedy(NamedTuple):
    """The arguments of an `add` that brings something which is missing."""

    refs: tuple[str, ...]
    plugins: tuple[str, ...] = ()
    name: str | None = None

    @property
    def arguments(self) -> list[str]:
        arguments = ["add", *self.refs]
        for plugin in self.plugins:
            arguments += ["--plugin", plugin]
        return [*arguments, "--as", self.name] if self.name else arguments


@dataclass(frozen=True)
class Changes:
    """What a command did or, with `dry_run`, would do: to the lock's `skills`, to folders, and to files."""

    project: Path
    dry_run: bool
    skills: Sequence[SkillChange]
    steps: Sequence[Step]
    files: Sequence[Path]
    backups: Sequence[Backup]
    count: int
    """How many skills are enabled afterwards."""
    remedies: Sequence[Remedy] = ()
    """After an `add`, the further ones that would bring what its skills use from outside their folders."""
    saved: Sequence[SavedFile] = ()
    """After a `patch` that saves edits, every file in the patch."""

    def to_json(self) -> dict[str, Any]:
        fields = {
            "project": self.project,
            "dry_run": self.dry_run,
            "skills": self.skills,
            "steps": self.steps,
            "files": self.files,
            "backups": self.backups,
            "count": self.count,
        }
        return fields | {"saved": self.saved} if self.saved else fields


def changed_skills(state: State, manifest: ProjectManifest, lock: Lock, changes: Sequence[Change]) -> list[SkillChange]:
    """Returns what happens to each skill as a project goes from `state` to this manifest and lock, by `changes`."""
    rows = {}
    are_enabled = set(enabled(manifest, lock))
    for name in lock.keys() & are_enabled.symmetric_difference(state.enabled):
        revision = lock[name].revision or None
        action = "enabled" if name in are_enabled else "disabled"
        rows[name] = SkillChange(name, action, lock[name].pin, revision, revision)
    for change in changes:
        if change.action:
            previous, revision = change.revisions
            rows[change.name] = SkillChange(change.name, change.action, change.version.text, revision, previous)
    return sorted(rows.values())

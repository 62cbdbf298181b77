"""What every command that changes a project takes, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from canarchy_skills.install.plan import Step
from canarchy_skills.model.protocols import Confirm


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
    """added, updated, patched, unpatched, removed, enabled, disabled, linked or unlinked"""
    pin: str
    revision: str | None
    previous: str | None
    previous_tag: str | None = None
    tag: str | None = None


class Backup(NamedTuple):
    """A folder with the user's files, and where `force` put them."""

    path: Path
    backup: Path


class SavedFile(NamedTuple):
    """A file in a patch, by its path in the skill. Where several skills are meant, the skill's name comes first."""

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


class Takeover(NamedTuple):
    """What `add` made of a skill from another installer."""

    name: str
    paths: Sequence[Path]
    pin: str | None
    """None if it stays unmanaged."""
    edits: Sequence[str]
    """The files in its patch."""
    reason: str | None
    """Why it stays unmanaged."""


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
    takeovers: Sequence[Takeover] | None = None
    """After an `add` of other installers' skills, each one that it considered."""
    may_follow: bool = False
    """After an `add --all`, whether its source could be followed, and is not yet."""

    def to_json(self) -> dict[str, Any]:
        omitted = {"remedies", "may_follow"} if self.saved else {"remedies", "may_follow", "saved"}
        return {name: value for name, value in vars(self).items() if name not in omitted and value is not None}

"""Compares a resolution with the agents' folders, and works out the steps of an install. Nothing is written."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from canarchy_skills.install.comparison import UNOWNED, Comparison, Ownership, compare
from canarchy_skills.install.journal import changed_error
from canarchy_skills.install.plan import Step, plan
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.progress import tracked
from canarchy_skills.project.failures import SkillFailure
from canarchy_skills.project.install.ownership import Survey
from canarchy_skills.project.install.wanted import InstallTarget, WantedFolder
from canarchy_skills.project.session import ProjectSession


class SkillFolder(NamedTuple):
    """One of the folders that a skill is to have."""

    path: Path
    wanted: WantedFolder
    owned: Ownership
    found: Comparison | None
    step: Step | None


@dataclass(frozen=True)
class Installation:
    """For each skill's folder: what should be there, what is ours, what is there, and the step between."""

    wanted: Mapping[Path, WantedFolder]
    owned: Mapping[Path, Ownership]
    disk: Mapping[Path, Comparison | None]
    steps: Sequence[Step]
    unmanaged: Sequence[Path]
    """The other folders in the agents' folders, which are the user's own."""
    skipped: frozenset[Path] = frozenset()
    """The folders that no step touches, whatever is in them."""
    failures: Sequence[SkillFailure] = ()
    """The skills that could not be planned. With any, the steps must not be taken."""

    def skipping(self, folders: Collection[Path]) -> Self:
        steps = [step for step in self.steps if step.path not in folders]
        return replace(self, steps=steps, skipped=self.skipped.union(folders))

    def folders_of(self, name: str, *, or_linked: bool = False) -> list[SkillFolder]:
        """Returns the folders of a locked skill. One that is linked has none, unless `or_linked`."""
        return [folder for folder in self._folders_by_skill.get(name, ()) if or_linked or not folder.wanted.is_linked]

    @cached_property
    def _folders_by_skill(self) -> dict[str, list[SkillFolder]]:
        steps = {step.path: step for step in self.steps}
        folders: dict[str, list[SkillFolder]] = {}
        for path, wanted in self.wanted.items():
            folder = SkillFolder(path, wanted, self.owned.get(path, UNOWNED), self.disk[path], steps.get(path))
            folders.setdefault(wanted.entry.name, []).append(folder)
        return folders

    def skills_of(self, path: Path) -> set[str]:
        """Returns the skills that a folder is, or was, for."""
        names = set(self.owned[path].skills) if path in self.owned else set()
        if path in self.wanted:
            names.add(self.wanted[path].entry.name)
        return names

    def has_changed_file(self, path: Path) -> bool:
        """Whether a file that we put in a folder has other bytes now. The pin is not needed for this."""
        contents = self.disk[path]
        ours = self.owned.get(path, UNOWNED).files
        return contents is not None and not {name for name, _ in ours}.isdisjoint(contents.edits)

    def require_unchanged(self) -> None:
        """Raises if a step's folder has changed since it was read, as it may while a question waits for its answer."""
        for step in self.steps:
            copy = self.wanted[step.path].copy if step.path in self.wanted else None
            if compare(step.path, copy, self.owned.get(step.path, UNOWNED)) != self.disk[step.path]:
                raise changed_error(step.path)


def plan_installation(session: ProjectSession, target: InstallTarget) -> Installation:
    """Returns what it takes to go from the project as it was read to the target."""
    wanted = target.wanted
    survey = Survey(session, target)
    folders = tracked({*wanted, *survey.owned}, "Comparing folders", session.library.progress)
    disk = {path: survey.comparison(path) for path in folders}
    links = {path: folder.link_to for path, folder in wanted.items() if folder.link_to}
    steps = plan({path: folder.copy for path, folder in wanted.items()}, survey.owned, disk, links)
    installation = Installation(wanted, survey.owned, disk, steps, survey.other_folders())

    skipped = {path for path, ours in survey.owned.items() if target.skips(path, ours)}
    clashes = []
    for step in steps:
        is_only_disabled = installation.skills_of(step.path) <= target.disabled
        is_unused = is_only_disabled and step.path.name not in target.skipped_folder_names
        if is_unused and step.action == "remove" and not step.edits:  # Removing it takes nothing from its source.
            skipped.discard(step.path)
        elif step.path in skipped and step.path in wanted and wanted[step.path].is_linked:
            installation = installation.skipping([step.path])
        elif step.path in skipped and step.path in wanted:
            message = f"{step.path} is the folder of a skill that was skipped."
            error = SkillError(Code.CONFLICT, message, "Fix that skill first.", path=str(step.path))
            clashes.append((wanted[step.path].entry.name, error))
    return replace(installation.skipping(skipped - wanted.keys()), failures=clashes)

"""Compares a resolution with the agents' folders, and works out the steps of an install. Nothing is written."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.install.comparison import Comparison, compare
from canarchy_skills.install.plan import Step, plan
from canarchy_skills.install.versions import UNOWNED, Ownership
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.project.failures import SkillFailure
from canarchy_skills.project.files.lockfile import Lock, reachable
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install.ownership import Target, survey
from canarchy_skills.project.install.wanted import WantedFolder, wanted_folders
from canarchy_skills.project.resolution import Resolution, ResolvedSkill
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State, enabled, folders_by_skill


class Installation(NamedTuple):
    """For each skill's folder: what should be there, what is ours, what is there, and the step between."""

    wanted: Mapping[Path, WantedFolder]
    owned: Mapping[Path, Ownership]
    disk: Mapping[Path, Comparison | None]
    steps: Sequence[Step]
    left_alone: frozenset[Path] = frozenset()
    """The folders that no step touches, whatever is in them."""
    unmanaged: frozenset[Path] = frozenset()
    """The other folders in the agents' folders, which are the user's own."""
    failures: Sequence[SkillFailure] = ()
    """The skills that could not be planned. With any, the steps must not be taken."""

    def leaving_alone(self, folders: Collection[Path]) -> "Installation":
        steps = [step for step in self.steps if step.path not in folders]
        return self._replace(steps=steps, left_alone=self.left_alone.union(folders))

    def skills_of(self, path: Path) -> set[str]:
        """Returns the skills that a folder is, or was, for."""
        names = set(self.owned[path].skills) if path in self.owned else set()
        if path in self.wanted:
            names.add(self.wanted[path].entry.name)
        return names

    def has_changed_file(self, path: Path) -> bool:
        """Whether a file that we put in a folder has other bytes now. The pin is not needed for this."""
        contents = self.disk[path]
        ours = self.owned[path].files
        return contents is not None and not {name for name, _ in ours}.isdisjoint(contents.edits)

    def require_unchanged(self) -> None:
        """Raises if a step's folder has changed since it was read, as it may while a question waits for its answer."""
        for step in self.steps:
            version = self.wanted[step.path].version if step.path in self.wanted else None
            if compare(step.path, version, self.owned.get(step.path, UNOWNED)) != self.disk[step.path]:
                raise SkillError(Code.CONFLICT, f"{step.path} changed while this command ran.", "Run it again.")


class _LeftAlone:
    """The skills that a change does not resolve, and whose folders it must therefore spare."""

    def __init__(self, old: ProjectManifest, new: ProjectManifest, resolution: Resolution) -> None:
        lock = resolution.lock
        are_enabled = set(enabled(new, lock))
        being_disabled = set(enabled(old, lock)) - are_enabled
        self.skills = {*resolution.skipped, *lock} - resolution.skills.keys() - being_disabled
        self.folder_names = {folder for name in self.skills & are_enabled for folder in lock[name].folder_names}
        """The names of the folders that the enabled ones have."""
        self._disabled = set(reachable(lock, new.skills)) - are_enabled

    def spare(self, installation: Installation) -> Installation:
        """Returns the installation with no step for these skills' folders.

        An unedited folder of a disabled skill still goes, as that takes nothing from its source.
        """
        wanted = installation.wanted
        spared = set()
        clashes = []
        for path, ours in installation.owned.items():
            if path.name in self.folder_names or self.skills & ours.skills:
                spared.add(path)
        for step in installation.steps:
            is_only_disabled = installation.skills_of(step.path) <= self._disabled
            is_unused = is_only_disabled and step.path.name not in self.folder_names
            if is_unused and step.action == "remove" and not step.edits:
                spared.discard(step.path)
            elif step.path in spared and step.path in wanted:
                message = f"{step.path} is the folder of a skill that was skipped."
                error = SkillError(Code.CONFLICT, message, "Fix that skill first.", path=str(step.path))
                clashes.append(SkillFailure(wanted[step.path].entry.name, error))
        return installation.leaving_alone(spared - wanted.keys())._replace(failures=installation.failures or clashes)


def plan_installation(session: ProjectSession, manifest: ProjectManifest, resolution: Resolution) -> Installation:
    """Returns what it takes to go from the project in `state` to this manifest and resolution."""
    state = session.state
    workspace = state.workspace
    agent_folders = manifest.agent_folders()
    by_skill = folders_by_skill(manifest, resolution.lock)
    resolved = resolution.skills
    left_alone = _LeftAlone(state.manifest, manifest, resolution)

    are_enabled = enabled(manifest, resolution.lock)
    skills = _installed_first(state.lock, [resolved[name] for name in are_enabled if name in resolved])
    places = {resolution.lock[name].place for name in are_enabled}
    wanted, failures = wanted_folders(workspace, by_skill, skills, places, session.limits)

    old_and_new = _with_old_folders(state, manifest, by_skill)
    installing = {name for name in resolved.keys() & are_enabled if old_and_new[name] == by_skill[name]}
    unchanged = {name for name in installing if _keeps_pin_and_patch(state.lock, resolved[name])}
    target = Target(
        agent_folders,
        old_and_new,
        resolved,
        wanted,
        staying=unchanged,
        leaving=set(state.enabled) - installing,
        skipped=left_alone.skills,
        skipped_folder_names=left_alone.folder_names,
    )
    owned, disk, unmanaged = survey(session, target)
    steps = plan({path: folder.version for path, folder in wanted.items()}, owned, disk)
    return left_alone.spare(Installation(wanted, owned, disk, steps, unmanaged=unmanaged, failures=failures))


def _keeps_pin_and_patch(old_lock: Lock, skill: ResolvedSkill) -> bool:
    old = old_lock.get(skill.entry.name)
    return old is not None and old.pin_and_patch == skill.entry.pin_and_patch


def _with_old_folders(
    state: State, manifest: ProjectManifest, by_skill: Mapping[str, list[Path]]
) -> Mapping[str, list[Path]]:
    """Returns each skill's agents' folders, followed by those that it has only in `state`."""
    if manifest is state.manifest and by_skill.keys() == state.lock.keys():
        return by_skill
    old = folders_by_skill(state.manifest, state.lock)
    return {name: list(dict.fromkeys(by_skill.get(name, []) + old.get(name, []))) for name in {*old, *by_skill}}


def _installed_first(old_lock: Lock, skills: Iterable[ResolvedSkill]) -> list[ResolvedSkill]:
    """Puts the skills that keep their pins first, so that a clash of names is the newcomer's failure."""

    def is_newcomer(skill: ResolvedSkill) -> bool:
        old = old_lock.get(skill.entry.name)
        return old is None or old.pin != skill.entry.pin

    return sorted(skills, key=is_newcomer)

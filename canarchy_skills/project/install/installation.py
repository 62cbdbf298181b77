"""Compares a resolution with the agents' folders, and works out the steps of an install. Nothing is written."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.formats.mending import other_forms
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files.lockfile import Lock, reachable
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install import checkout_record
from canarchy_skills.project.install.installed import FolderContents, hashes, read_folder
from canarchy_skills.project.install.ownership import OwnedFiles, owned_files
from canarchy_skills.project.install.plan import Step, plan
from canarchy_skills.project.install.wanted import WantedFolder, wanted_folders
from canarchy_skills.project.resolution import Resolution, ResolvedSkill
from canarchy_skills.project.state import State, enabled, folders_by_skill
from canarchy_skills.project.trouble import Trouble


class Installation(NamedTuple):
    """For each skill's folder: what should be there, what is ours, what is there, and the step between."""

    wanted: Mapping[Path, WantedFolder]
    owned: Mapping[Path, OwnedFiles]
    disk: Mapping[Path, FolderContents | None]
    steps: Sequence[Step]
    left_alone: frozenset[Path] = frozenset()
    """The folders that no step touches, whatever is in them."""
    unmanaged: frozenset[Path] = frozenset()
    """The other folders in the agents' folders, which are the user's own."""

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
        return contents is not None and not {name for name, _ in ours}.isdisjoint(contents.files_not_in(ours))

    def is_only_claimed(self, path: Path) -> bool:
        """Whether the folder has a file that we neither want nor can prove to be ours."""
        contents = self.disk[path]
        if contents is None or contents.link_to:
            return False
        proven = self.owned.get(path, OwnedFiles()).proven
        if path in self.wanted:
            proven |= hashes(self.wanted[path].copy.files)
        return bool(contents.files_not_in(proven))

    def require_unchanged(self) -> None:
        """Raises if a step's folder has changed since it was read, as it may while a question waits for its answer."""
        for step in self.steps:
            if _read(step.path, self.wanted, self.owned) != self.disk[step.path]:
                raise SkillError(Code.CONFLICT, f"{step.path} changed while this command ran.", "Run it again.")


class _LeftAlone:
    """The skills that a change does not resolve, and whose folders it must therefore spare."""

    def __init__(self, old: ProjectManifest, new: ProjectManifest, resolution: Resolution) -> None:
        lock = resolution.lock
        are_enabled = set(enabled(new, lock))
        being_disabled = set(enabled(old, lock)) - are_enabled
        self.skills = {*resolution.left_alone, *lock} - resolution.skills.keys() - being_disabled
        self.folder_names = {folder for name in self.skills & are_enabled for folder in lock[name].folder_names}
        """The names of the folders that the enabled ones have."""
        self._disabled = set(reachable(lock, new.skills)) - are_enabled

    def spare(self, installation: Installation) -> Installation:
        """Returns the installation with no step for these skills' folders.

        An unedited folder of a disabled skill still goes, as that takes nothing from its source.
        """
        wanted = installation.wanted
        spared = set()
        for path, ours in installation.owned.items():
            if path.name in self.folder_names or self.skills & ours.skills:
                spared.add(path)
        for step in installation.steps:
            is_only_disabled = installation.skills_of(step.path) <= self._disabled
            is_unused = is_only_disabled and step.path.name not in self.folder_names
            if is_unused and step.action == "remove" and not step.edits:
                spared.discard(step.path)
            elif step.path in spared and step.path in wanted:
                message = f"{step.path} is the folder of a skill that was held back."
                error = SkillError(Code.CONFLICT, message, "Mend that skill first.", path=str(step.path))
                raise Trouble.shared(error, [wanted[step.path].entry.name])
        return installation.leaving_alone(spared - wanted.keys())


def plan_installation(
    state: State, fetcher: Fetcher, manifest: ProjectManifest, resolution: Resolution
) -> Installation:
    """Returns what it takes to go from the project in `state` to this manifest and resolution."""
    workspace = state.workspace
    agent_folders = manifest.agent_folders()
    by_skill = folders_by_skill(manifest, resolution.lock)
    resolved = resolution.skills
    left_alone = _LeftAlone(state.manifest, manifest, resolution)

    are_enabled = enabled(manifest, resolution.lock)
    skills = _installed_first(state.lock, [resolved[name] for name in are_enabled if name in resolved])
    places = {resolution.lock[name].place for name in are_enabled}
    wanted = wanted_folders(workspace, by_skill, skills, places, fetcher.library.settings.limits)

    old_and_new = _with_old_folders(state, manifest, by_skill)
    installing = {name for name in resolved.keys() & are_enabled if old_and_new[name] == by_skill[name]}
    owned = owned_files(state, fetcher, old_and_new, resolved, installing, left_alone.skills)
    disk = {path: _read(path, wanted, owned) for path in {*wanted, *owned}}
    owned |= _owned_in_other_forms(wanted, owned, disk)
    installation = left_alone.spare(_planned(wanted, owned, disk))

    # Earlier pins take time to find and to fetch, so they are asked only about folders that are still in doubt.
    others = [path for path in _other_folders(agent_folders, disk) if path.name not in left_alone.folder_names]
    in_doubt = [step.path for step in installation.steps if installation.is_only_claimed(step.path)]
    in_doubt += _not_known_as_unmanaged(state, others)
    if in_doubt:
        from canarchy_skills.project.install.earlier_pins import owned_earlier

        for path, ours in owned_earlier(workspace, state.lock, fetcher, resolved, in_doubt).items():
            owned[path] = owned.get(path, OwnedFiles()) | ours
            disk[path] = _read(path, wanted, owned)
        installation = left_alone.spare(_planned(wanted, owned, disk))
    return installation._replace(unmanaged=frozenset(others).difference(owned))


def _with_old_folders(
    state: State, manifest: ProjectManifest, by_skill: Mapping[str, list[Path]]
) -> Mapping[str, list[Path]]:
    """Returns each skill's agents' folders, followed by those that it has only in `state`."""
    if manifest is state.manifest and by_skill.keys() == state.lock.keys():
        return by_skill
    old = folders_by_skill(state.manifest, state.lock)
    return {name: list(dict.fromkeys(by_skill.get(name, []) + old.get(name, []))) for name in {*old, *by_skill}}


def _installed_first(old_lock: Lock, skills: Iterable[ResolvedSkill]) -> list[ResolvedSkill]:
    """Puts the skills that keep their pins first, so that a clash of names is the newcomer's trouble."""

    def is_newcomer(skill: ResolvedSkill) -> bool:
        old = old_lock.get(skill.entry.name)
        return old is None or old.pin != skill.entry.pin

    return sorted(skills, key=is_newcomer)


def _other_folders(agent_folders: Iterable[Path], known: Collection[Path]) -> list[Path]:
    """Returns the folders, and links to folders, that are in the agents' folders besides the `known` ones."""
    others = []
    for folder in agent_folders:
        with suppress(OSError):  # It may not have been made yet.
            paths = [folder / name for name in os.listdir(folder) if not name.startswith(".")]
            others += [path for path in paths if path not in known and os.path.isdir(path)]
    return sorted(others)


def _not_known_as_unmanaged(state: State, folders: list[Path]) -> list[Path]:
    """Leaves out the folders that were found to be the user's when this same lock was installed."""
    if folders and checkout_record.read_lock(state.workspace) == state.lock:
        return [path for path in folders if path not in state.records.unmanaged]
    return folders


def _read(path: Path, wanted: Mapping[Path, WantedFolder], owned: Mapping[Path, OwnedFiles]) -> FolderContents | None:
    ours = owned.get(path, OwnedFiles())
    if path not in wanted:
        return read_folder(path, known=ours.files, earlier=ours.versions)
    version = wanted[path].version
    known = ours.files | hashes(other_forms(version.copy))
    return read_folder(path, hashes(version.copy.files), known, version=version, earlier=ours.versions)


def _owned_in_other_forms(
    wanted: Mapping[Path, WantedFolder], owned: Mapping[Path, OwnedFiles], disk: Mapping[Path, FolderContents | None]
) -> dict[Path, OwnedFiles]:
    """Returns what is ours in each folder that has the wanted pin's files as another install wrote them."""
    found = {}
    for path, folder in wanted.items():
        contents = disk[path]
        others = hashes(other_forms(folder.copy))
        if contents and others and any((name, file.sha256) in others for name, file in contents.files.items()):
            found[path] = owned.get(path, OwnedFiles()) | OwnedFiles.from_pin(folder.entry.name, folder.version)
    return found


def _planned(
    wanted: Mapping[Path, WantedFolder], owned: Mapping[Path, OwnedFiles], disk: Mapping[Path, FolderContents | None]
) -> Installation:
    wanted_files = {path: folder.copy.files for path, folder in wanted.items()}
    known_files = {path: ours.files for path, ours in owned.items()}
    return Installation(wanted, owned, disk, plan(wanted_files, known_files, disk))

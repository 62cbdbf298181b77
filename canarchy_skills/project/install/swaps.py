"""Turns steps into the journal's swaps, and decides where everything in a folder that is not ours goes.

What using a skill left there is carried over an update, set aside while the skill is disabled, and else backed up.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from canarchy_skills.disk.files import may_write_in, walk
from canarchy_skills.install import writer
from canarchy_skills.install.comparison import compare
from canarchy_skills.install.journal import Swap, snapshot
from canarchy_skills.install.plan import Step
from canarchy_skills.project.install import checkout_record
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.workspace import Workspace, is_real_path


def swaps_for(
    workspace: Workspace,
    installation: Installation,
    not_installing: Collection[str],
    dropped_patches: Sequence[Path],
    state_dir: Path,
) -> list[Swap]:
    """Returns the swaps of one change. `not_installing` names the locked skills that are disabled, or left alone."""
    disabled_dir = _disabled_dir(workspace)
    backups = state_dir / "backups" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.urandom(2).hex()}"
    swaps: list[Swap] = []

    def next_backup(path: Path) -> Path:
        return backups / str(len(swaps) + 1) / path.name  # Numbered, as each agent has a folder of the same name.

    if disabled_dir and disabled_dir.is_dir():
        waiting = {folder.entry.name for path, folder in installation.wanted.items() if path in installation.left_alone}
        for kept in sorted(disabled_dir.glob("*")):
            if kept.name not in not_installing and kept.name not in waiting:
                swaps.append(_restoring_swap(workspace, installation, kept, next_backup(kept)))
    restored = {destination for swap in swaps for destination in swap.carried.values()}

    for step in installation.steps:
        carried = _destinations(workspace, installation, step.path, not_installing, disabled_dir)
        backup = next_backup(step.path) if _needs_backup(installation, step, carried) else None
        found = snapshot(step.path, carried)
        if wanted := installation.wanted.get(step.path):
            returning = [path.relative_to(step.path).as_posix() for path in restored if step.path in path.parents]
            build = partial(writer.build, version=wanted.version, without={*carried, *returning})
            swaps.append(Swap(step.path, found, build, wanted.receipt.files, backup, carried))
        else:
            swaps.append(Swap(step.path, found, None, {}, backup, carried))

    for file in dropped_patches:
        swaps.append(Swap(file, snapshot(file, ()), None, {}, next_backup(file), {}))
    return swaps


def _destinations(
    workspace: Workspace,
    installation: Installation,
    folder: Path,
    not_installing: Collection[str],
    disabled_dir: Path | None,
) -> dict[str, Path]:
    """Returns where each of a folder's generated files is carried to. Those of a removed skill are not carried."""
    contents = installation.disk[folder]
    if contents is None:
        return {}
    if folder in installation.wanted:
        return {path: folder / path for path in contents.generated}
    for name in sorted(installation.owned[folder].skills):
        if disabled_dir and name in not_installing:
            place = disabled_dir / name / _relative(workspace, folder)
            if _is_free(place):
                return {path: place / path for path in contents.generated}
    return {}


def _needs_backup(installation: Installation, step: Step, carried: Collection[str]) -> bool:
    """Whether a step would otherwise destroy bytes that cannot be had again."""
    contents = installation.disk[step.path]
    if contents is None:
        return False
    is_between_agents = contents.link_to != step.path and contents.link_to in installation.disk
    if contents.is_broken_link and not is_between_agents:  # It may lead to a disk that is away.
        return True
    is_all_carried = not contents.no_longer_ignored and all(path in carried for path in contents.generated)
    return bool(step.edits) or not is_all_carried or contents.has_unverified_files


def _restoring_swap(workspace: Workspace, installation: Installation, kept: Path, backup: Path) -> Swap:
    """Returns the swap that moves a skill's set-aside files back into its folders, and the rest into a backup."""
    carried = {}
    for path, wanted in installation.wanted.items():
        relative = _relative(workspace, path)
        if wanted.entry.name != kept.name or not is_real_path(kept / relative):
            continue
        if contents := compare(kept / relative, wanted.version, belongs_at=path):
            free = [name for name in contents.generated if _is_free(path / name)]
            carried.update({f"{relative}/{name}": path / name for name in free})
    has_more = not carried or any(path not in carried for path, _ in walk(kept, whole=carried.__contains__))
    return Swap(kept, snapshot(kept, carried), None, {}, backup if has_more else None, carried)


def _disabled_dir(workspace: Workspace) -> Path | None:
    """Returns the folder for the generated files of disabled skills, if there is one that we may use."""
    parent = workspace.state_dir.resolve() if workspace.is_global else checkout_record.location(workspace)
    if parent is None:
        return None
    folder = parent / "disabled"
    return folder if is_real_path(folder) and may_write_in(folder) else None


def _is_free(path: Path) -> bool:
    """Whether something may be moved to `path`. A cloned project's link on the way there could lead anywhere."""
    return not os.path.lexists(path) and is_real_path(path)


def _relative(workspace: Workspace, path: Path) -> str:
    return path.relative_to(path.anchor if workspace.is_global else workspace.root).as_posix()

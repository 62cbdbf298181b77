"""The checks that come after planning, and before anything is written. A new one is a call in `before_installing`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.model.errors import Code, Fault, SkillError
from canarchy_skills.model.limits import MIB
from canarchy_skills.model.source import STARTER
from canarchy_skills.model.text.wording import first_few
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install.changes import Options
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.install.installed import NOT_A_FOLDER
from canarchy_skills.project.install.plan import Step
from canarchy_skills.project.resolution import Resolution, ResolvedSkill
from canarchy_skills.project.state import State
from canarchy_skills.project.trouble import Trouble
from canarchy_skills.project.workspace import Workspace


class Proposal(NamedTuple):
    """The project as a command would leave it, and the steps to there."""

    manifest: ProjectManifest
    resolution: Resolution
    incoming: Sequence[ResolvedSkill]
    """The skills that are new to the lock, or get a new pin."""
    installation: Installation
    steps: Sequence[Step]
    """Those of the installation's steps that the command takes."""


def before_installing(state: State, fetcher: Fetcher, proposal: Proposal, options: Options) -> None:
    """Raises if the change may not go ahead. Every command that changes a project comes here, even a dry run."""
    for folder in sorted({step.path.parent for step in proposal.steps}):
        _refuse_file_in_place_of(folder)
    if not options.force:
        _refuse_overwriting_edits(state.workspace, proposal.installation, proposal.steps)

    dependencies = _new_dependencies(state, proposal)
    if proposal.incoming or dependencies:
        from canarchy_skills.project.install.review import review  # Its patterns take time that an idle sync can save.

        review(state, fetcher, proposal.incoming, dependencies, options.agrees, dry_run=options.dry_run)


def _refuse_file_in_place_of(folder: Path) -> None:
    for path in (folder, *folder.parents):
        if os.path.isfile(path):
            hint = "Move it away. Where Git may not make links, as on Windows, it checks out a link as such a file."
            raise SkillError(Code.IO_FAILED, f"{path} is a file, and skills need a folder there.", hint, path=str(path))


def _refuse_overwriting_edits(workspace: Workspace, installation: Installation, steps: Sequence[Step]) -> None:
    """Raises for each skill with a folder where a step would overwrite the user's files."""
    conflicts: dict[str, list[Fault]] = {}
    for step in steps:
        if step.edits:
            fault = _conflict_fault(workspace, installation, step)
            for name in sorted(installation.skills_of(step.path)):
                conflicts.setdefault(name, []).append(fault)
    if conflicts:
        raise Trouble(conflicts)


def _conflict_fault(workspace: Workspace, installation: Installation, step: Step) -> Fault:
    owned = installation.owned.get(step.path)
    wanted = installation.wanted.get(step.path)
    if not owned or NOT_A_FOLDER in step.edits:
        problem = "is not a folder that we installed"
        advice = "Move it away, or choose another name with --as."
    elif not owned.files:
        problem = "could not be checked for your changes, as the locked skill is out of reach"
        advice = "Try again when its source can be read."
    elif unmerged := [path for path in step.edits if _has_conflict_markers(step.path / path)]:
        problem = f"has Git's conflict markers in {first_few(unmerged)}"
        advice = "An installed copy need not be merged by hand."
    else:
        problem = f"has changes that we did not make: {first_few(step.edits)}"
        advice = "Move it away."
        if wanted and wanted.entry.revision and not wanted.fetched.skill.is_container:
            diff = workspace.command("diff", "--local", wanted.entry.name)
            patch = workspace.command("patch", wanted.entry.name)
            advice = f"{diff} shows them, and {patch} keeps them. With no patch, the folder cannot stay. {advice}"
    hint = f"{advice} --force moves it to a backup, and goes on."
    return Fault(Code.CONFLICT, f"{step.path} {problem}.", hint, {"path": str(step.path), "files": step.edits})


def _has_conflict_markers(file: Path) -> bool:
    from canarchy_skills.gitconfig.work_tree import read_regular_file

    text = b"" if file.is_symlink() else read_regular_file(file, MIB)
    return {b"<", b">"} <= set(re.findall(rb"(?m)^([<>])\1{6} ", text))


def _new_dependencies(state: State, proposal: Proposal) -> list[LockEntry]:
    """Returns the dependencies that the project has not had from their source, and that skills.toml does not name."""
    entries = []
    for name in sorted(proposal.resolution):
        entry = proposal.resolution[name].entry
        is_named = name in proposal.manifest.skills or state.manifest.dependencies.get(name) == entry.ref
        had_source = name in state.lock and state.lock[name].source_ref == entry.source_ref
        if not is_named and not had_source and entry.source_ref != STARTER:
            entries.append(entry)
    return entries

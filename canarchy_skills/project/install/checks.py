"""The checks that come after planning, and before anything is written. A new one is a call in `before_installing`."""

import os
import re
from pathlib import Path

from canarchy_skills.install.comparison import NOT_A_FOLDER
from canarchy_skills.install.plan import Step
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import MIB
from canarchy_skills.model.wording import first_few
from canarchy_skills.project.failures import LocalEdits, SkillFailure
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.workspace import Workspace


def before_installing(workspace: Workspace, installation: Installation, *, force: bool) -> list[SkillFailure]:
    """Returns a failure for each skill whose steps may not be taken. Raises for a problem that all of them have."""
    for folder in sorted({step.path.parent for step in installation.steps}):
        _refuse_file_in_place_of(folder)
    failures = []
    for step in installation.steps:
        found = installation.disk[step.path]
        if found and found.error:  # It could not be backed up either.
            error = SkillError.of([found.error])
        elif step.edits and not force:
            error = _edits_error(workspace, installation, step)
        else:
            continue
        failures += [SkillFailure(name, error) for name in sorted(installation.skills_of(step.path))]
    return failures


def _refuse_file_in_place_of(folder: Path) -> None:
    for path in (folder, *folder.parents):
        if os.path.isfile(path):
            hint = "Move it away. Where Git may not make links, as on Windows, it checks out a link as such a file."
            raise SkillError(Code.IO_FAILED, f"{path} is a file, and skills need a folder there.", hint, path=str(path))


def _edits_error(workspace: Workspace, installation: Installation, step: Step) -> LocalEdits:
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
        if wanted and wanted.entry.revision and wanted.fetched.package.kind.is_patchable:
            diff = workspace.command("diff", "--local", wanted.entry.name)
            patch = workspace.command("patch", wanted.entry.name)
            advice = f"{diff} shows them, and {patch} keeps them. Otherwise the folder is in the way. {advice}"
    hint = f"{advice} --force moves it to a backup, and goes on."
    return LocalEdits(Code.CONFLICT, f"{step.path} {problem}.", hint, path=str(step.path), files=step.edits)


def _has_conflict_markers(file: Path) -> bool:
    from canarchy_skills.gitconfig.work_tree import read_regular_file

    text = b"" if file.is_symlink() else read_regular_file(file, MIB)
    return {b"<", b">"} <= set(re.findall(rb"(?m)^([<>])\1{6} ", text))

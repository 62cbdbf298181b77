"""`verify`: compares the agents' folders with the lock's pins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from canarchy_skills.install.plan import Step
from canarchy_skills.model.errors import Code, Fault
from canarchy_skills.model.warnings import NAMES, MessageKind
from canarchy_skills.model.wording import first_few
from canarchy_skills.project.commands import listing
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.install.proposal import local_edits_kind
from canarchy_skills.project.pipeline import Pipeline
from canarchy_skills.project.resolution import Goal
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.status.managed import can_be_patch


@dataclass(frozen=True)
class Verification:
    """The installed skills, and a fault for each folder that differs from the lock or could not be checked."""

    skills: Sequence[listing.Installed]
    faults: Sequence[Fault] = field(repr=False)


def verify(session: ProjectSession) -> Verification:
    """Plans a `sync --locked`, and makes a fault of each step that it would take, and of each link."""
    session.state.require_manifest()
    pipeline = Pipeline(session, Goal(session.state.manifest, frozen=True))
    installation = pipeline.plan()
    faults = pipeline.faults()
    links = session.state.links
    steps = [step for step in installation.steps if installation.skills_of(step.path).isdisjoint(links)]
    faults += [_mismatch_fault(session, installation, step) for step in steps]
    linked = MessageKind("skills are linked", f"Run {session.workspace.command('unlink', NAMES)}.")
    for name, link in links.items():
        hint = f"Run {session.workspace.command('unlink', name)}."
        detail = {"skills": [name], "linked": str(link.path)}
        message = f"{name} is linked to {link.path}."
        faults.append(Fault(Code.INTEGRITY_MISMATCH, message, hint, detail, names=[name], kind=linked))
    return Verification(listing.installed(session), faults)


def _mismatch_fault(session: ProjectSession, installation: Installation, step: Step) -> Fault:
    """Returns the fault of a folder that needs this step."""
    found = installation.disk[step.path]
    if found and found.error:
        return found.error
    if step.path in installation.wanted:
        phrases = found.describe() if found else ["the folder is missing"]
    else:
        phrases = ["it should not be there"]
    command = session.workspace.command
    names = sorted(installation.skills_of(step.path))
    hint = f"Run {command('sync')}."
    if step.edits:
        hint = f"Run {command('sync', '--force')} to back it up and replace it."
    detail = {"path": str(step.path), "differences": phrases}
    kind = MessageKind("skills differ from the lock" if found else "skills are missing from the agents' folders", hint)
    if step.edits and names and can_be_patch(session, installation, names[0]):
        hint = f"Run {command('patch', names[0])} to keep your edits."
        kind = local_edits_kind(session.workspace)
    names = names or [step.path.name]
    message = f"{step.path}: {first_few(phrases)}."
    return Fault(Code.INTEGRITY_MISMATCH, message, hint, detail, names=names, kind=kind)

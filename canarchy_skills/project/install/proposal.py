"""What a command is about to change, the checks that it must pass, and what of it the user reviews."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import hash_file, read_regular_file
from canarchy_skills.install.comparison import NOT_A_FOLDER
from canarchy_skills.install.copy import Copy, hashes
from canarchy_skills.install.generated import secrets_in
from canarchy_skills.install.plan import Step
from canarchy_skills.library.delivery import cautions
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import MIB
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.model.wording import first_few
from canarchy_skills.project.failures import LocalEdits, SkillFailure
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.install.changes import SkillChange
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.resolution import Goal, Resolution, Role, known_tag, lock_changes, resolved_version
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.updates.change import Change

_IN_THE_WAY = MessageKind("skills' folders have files of yours", "Pass --force to move those folders to a backup.")


class Proposal(NamedTuple):
    """The changes to the lock, and the steps in the agents' folders."""

    resolution: Resolution
    changes: Sequence[Change]
    skills: Sequence[SkillChange]
    """What is reported: the changes, and the skills that are enabled or disabled."""
    installation: Installation
    kept: Collection[Path]
    """The folders that differ from the lock, and that this command is not to change."""


def propose(
    session: ProjectSession, resolution: Resolution, installation: Installation, about: Collection[str] | None
) -> Proposal:
    """Returns the proposal of a command that is `about` these skills, or about all if that is None."""
    changes = lock_changes(session, session.state.lock, resolution.lock, resolution.skills)
    skills = _changed_skills(session, resolution, changes)
    related = {*(about or ()), *(change.name for change in skills)}
    lost = resolution.folders_lost(session.state)

    def is_kept(step: Step) -> bool:
        names = installation.skills_of(step.path)
        if step.edits and not names.isdisjoint(resolution.standing_links):  # Only `link` and `unlink` replace those.
            return True
        if about is not None and (step.edits or step.action == "repair") and names.isdisjoint(related):
            # A command that takes a skill from an agent is about that copy.
            return not any(step.path.parent in lost.get(name, ()) for name in names)
        return _rewrites_an_adopted_file(resolution.goal, installation, step)

    kept = {step.path for step in installation.steps if is_kept(step)}
    return Proposal(resolution, changes, skills, installation.skipping(kept), kept)


def _rewrites_an_adopted_file(goal: Goal, installation: Installation, step: Step) -> bool:
    """Whether a step would change a file of a skill that is taken over, as to normalise it."""
    wanted = installation.wanted.get(step.path)
    if not wanted or goal.roles.get(wanted.entry.name) is not Role.ADOPTED:
        return False
    found = installation.disk[step.path]
    if not found or found.link_to or step.edits:
        return False
    on_disk = {(path, hash_file(step.path / path)) for path in found.files}  # With their own line ends.
    return not on_disk <= hashes(wanted.copy.files)


def warn_of_what_stays(session: ProjectSession, proposal: Proposal, about: Collection[str] | None) -> None:
    """Warns of the skills that stay linked though the command is about them, and of the folders that it keeps."""
    resolution = proposal.resolution
    installation = proposal.installation
    changed = {skill.name for skill in proposal.skills}
    for name, link in resolution.standing_links.items():
        if about is None or name in changed:
            fetched = session.linked(link)
            problem = f" It cannot be read: {fetched.message}" if isinstance(fetched, SkillError) else ""
            unlink = session.workspace.command("unlink", name)
            session.warn(f"{name} stays linked to {link.path}, until you run {unlink}.{problem}")

    differing = set(proposal.kept)
    if not resolution.skills and not resolution.causes:  # No pin was read, so only the receipts can tell.
        differing.update(filter(installation.has_changed_file, installation.skipped))
    kind = MessageKind("skills differ from the lock, and stay so", f"Run {session.workspace.command('verify')}.")
    for path in sorted(differing):
        found = installation.disk[path]
        problem = "cannot be read" if found and found.error else "differs from the lock"
        session.warn(KindedWarning(f"{path} {problem}, and was left as it is.", kind, path.name))


def warn_of_own_folders(session: ProjectSession, proposal: Proposal) -> None:
    """Gives the warnings of each project's folder that is copied anew. It has no pin, so no review sees it change."""
    wanted = proposal.installation.wanted
    copied = [wanted[step.path] for step in proposal.installation.steps if step.path in wanted]
    unpinned = {it.entry.name: it.fetched for it in copied if not it.entry.revision and not it.is_linked}
    reviewed = {change.name for change in proposal.changes if change.action}
    for name in sorted(unpinned.keys() - reviewed):
        for caution in cautions(unpinned[name]):
            session.warn(caution)


def to_review(session: ProjectSession, proposal: Proposal) -> list[Change]:
    """Returns the changes that bring files or activate autoruns. A skill from another source counts as a new one."""
    limits = session.limits
    incoming = {
        change.name: change if change.keeps_source else replace(change, old=None)
        for change in proposal.changes
        if change.action and change.new
    }
    installation = proposal.installation
    rewritten: dict[str, list[Path]] = {}
    for step in installation.steps:
        if (wanted := installation.wanted.get(step.path)) and wanted.copy.written and not wanted.is_linked:
            rewritten.setdefault(wanted.entry.name, []).append(step.path)
    for name, paths in rewritten.items():
        from canarchy_skills.install.autorun import activated_autoruns

        skill = proposal.resolution.skills[name]
        source = Copy(skill.fetched.package, skill.fetched.listing, skill.fetched.read)
        folders = {folder.path: folder.wanted.copy for folder in installation.folders_of(name)}
        if autoruns := activated_autoruns(source, folders, paths, limits):
            version = resolved_version(session, skill)
            incoming[name] = replace(incoming.get(name, Change(name, version, version, limits)), activated=autoruns)
    return list(incoming.values())


def _changed_skills(session: ProjectSession, resolution: Resolution, changes: Sequence[Change]) -> list[SkillChange]:
    """Returns what happens to each skill, and then to each link, as the project takes these changes."""
    lock = resolution.lock
    rows = {}
    for name in lock.keys() & (resolution.enabled ^ session.state.enabled):
        revision = lock[name].revision or None
        action = "enabled" if name in resolution.enabled else "disabled"
        tag = known_tag(session, lock[name])
        rows[name] = SkillChange(name, action, lock[name].pin, revision, revision, tag, tag)
    for change in changes:
        if change.action:
            previous, revision = change.revisions
            rows[change.name] = SkillChange(
                change.name, change.action, change.version.text, revision, previous, *change.tags
            )
    skills = sorted(rows.values())
    for name, link in sorted(resolution.goal.linking.items()):
        path = (link or session.state.links[name]).path
        skills.append(SkillChange(name, "linked" if link else "unlinked", str(path), None, None))
    return skills


def failed_checks(session: ProjectSession, proposal: Proposal) -> list[SkillFailure]:
    """Returns a failure for each skill whose change may not be made. Raises for a problem that all of them have."""
    installation = proposal.installation
    for folder in sorted({step.path.parent for step in installation.steps}):
        _refuse_file_in_place_of(folder)
    failures = [] if session.options.force else _lost_patches(session.state, proposal.resolution)
    for step in installation.steps:
        found = installation.disk[step.path]
        is_saved = step.path.name in proposal.resolution.goal.merged
        if found and found.error:  # It could not be backed up either.
            error = SkillError.of([found.error])
        elif step.edits and not (session.options.force or is_saved):
            is_added = step.path.name in proposal.resolution.goal.added
            error = _edits_error(session, installation, step, is_added)
        else:
            continue
        failures += [(name, error) for name in sorted(installation.skills_of(step.path))]
    return failures


def _lost_patches(state: State, resolution: Resolution) -> list[SkillFailure]:
    """Returns a failure for each skill that would lose its patch unasked. Saved edits are as safe as unsaved ones."""
    kept = {requirement.patch for requirement in resolution.manifest.skills.values()}
    failures: list[SkillFailure] = []
    for name, requirement in state.manifest.skills.items():
        patch = requirement.patch
        if patch and patch not in kept and name not in resolution.goal.unpatching:
            message = f"{name} would lose your edits, which are saved in {patch}."
            hint = "Pass --force to move that patch to a backup."
            failures.append((name, LocalEdits(message, hint, can_be_kept=False, path=patch).amended(subject=name)))
    return failures


def _refuse_file_in_place_of(folder: Path) -> None:
    for path in (folder, *folder.parents):
        if os.path.isfile(path):
            hint = "Delete that file, if it is only a link that Git checked out as text."
            raise SkillError(Code.IO_FAILED, f"{path} is a file, and skills need a folder there.", hint, path=str(path))


def _edits_error(session: ProjectSession, installation: Installation, step: Step, is_added: bool) -> LocalEdits:
    workspace = session.workspace
    owned = installation.owned.get(step.path)
    wanted = installation.wanted.get(step.path)
    how_to_keep = ""
    kind: MessageKind | None = _IN_THE_WAY
    if not owned or NOT_A_FOLDER in step.edits:
        problem = "is not a folder that we installed"
        if is_added:
            problem += ", and without --as the new skill would take its place"
    elif not owned.files:
        problem = "could not be checked for your changes, as the locked skill is unavailable"
    elif unmerged := [path for path in step.edits if _has_conflict_markers(step.path / path)]:
        problem = f"has Git's conflict markers in {first_few(unmerged)}"
    elif secrets_in(step.path, step.edits).issuperset(step.edits) and not workspace.is_global:
        problem = f"has secret files that Git would commit: {first_few(step.edits)}"
        how_to_keep = "List them in the project's .gitignore, and they stay in place."
        kind = None
    else:
        problem = f"has local edits: {first_few(step.edits)}"
        if wanted and wanted.entry.revision and not wanted.fetched.package.kind.is_container:
            if reason := _why_no_patch(session, installation, wanted.entry):
                problem += f". No patch can keep them. {reason.removesuffix('.')}"
            else:
                how_to_keep = f"Run {workspace.command('patch', wanted.entry.name)} to keep your edits."
                kind = local_edits_kind(workspace)
    message = f"{step.path} {problem}."
    hint = how_to_keep or "Pass --force to move that folder to a backup."
    error = LocalEdits(message, hint, can_be_kept=bool(how_to_keep), path=str(step.path), files=step.edits)
    return error.amended(kind=kind, names=sorted(installation.skills_of(step.path)))


def _why_no_patch(session: ProjectSession, installation: Installation, entry: LockEntry) -> str:
    """Returns why the edited skill is not one that a patch may give, or "" if it is."""
    from canarchy_skills.project.install.patch_draft import Draft  # Most skills have no edits.

    draft = None
    with suppress(SkillError):  # `patch` says how to keep edits that it cannot read as they are.
        draft = Draft.of_edits(session, installation.folders_of(entry.name))
    try:
        if draft:
            draft.check(session, allow_hidden_text=entry.allow_hidden_text)
    except SkillError as error:
        return error.message
    return ""


def local_edits_kind(workspace: Workspace) -> MessageKind:
    """Returns the kind of the errors for edits that a patch can keep."""
    return MessageKind("skills have local edits", f"Run {workspace.command('patch', '*')} to keep your edits.")


def _has_conflict_markers(file: Path) -> bool:
    text = b"" if file.is_symlink() else read_regular_file(file, MIB)
    return {b"<", b">"} <= set(re.findall(rb"(?m)^([<>])\1{6} ", text))

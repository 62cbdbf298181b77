"""`diff`: compares the lock with its update, with an earlier lock or with the agents' folders, or two references."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from canarchy_skills.library.fetch import Request, fetch_all
from canarchy_skills.library.fetched import Fetched, Patch
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, Failures, Fault, PartialFailure, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import license_of
from canarchy_skills.model.paths import slug
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.project.commands.names import these_or_all
from canarchy_skills.project.commands.update import Outdated, pin_changes, preview
from canarchy_skills.project.failures import faults_for
from canarchy_skills.project.files import lockfile, patch_files
from canarchy_skills.project.files.history import ReadEarlier, files_at
from canarchy_skills.project.files.lockfile import Lock, LockEntry, stale_error
from canarchy_skills.project.install.installation import SkillFolder, plan_installation
from canarchy_skills.project.install.local_edits import edited_folders, installed_differences, paired
from canarchy_skills.project.install.wanted import InstallTarget
from canarchy_skills.project.pipeline import Pipeline
from canarchy_skills.project.resolution import Goal, lock_changes
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.reference import parse
from canarchy_skills.security.findings import Finding
from canarchy_skills.updates.change import Change, PinnedVersion
from canarchy_skills.updates.file_diff import FileDiff, file_diff
from canarchy_skills.updates.review import warn_of_severe


@dataclass(frozen=True)
class ChangeReport:
    """What `diff` reports of a change to the lock, of a folder's edits, or of two references."""

    name: str
    action: str
    """added, removed, updated, or edited"""
    previous: str | None
    """The pin on the old side."""
    pin: str | None
    notes: Sequence[str]
    """A sentence for each change that is not in its files, such as another source."""
    findings: Sequence[Finding]
    """Those that the old side did not have."""
    files: Sequence[FileDiff]
    path: Path | None = None
    """The folder that was edited."""
    previous_tag: str | None = None
    tag: str | None = None

    @classmethod
    def of(cls, change: Change, notes: Sequence[str] = ()) -> Self:
        new = change.new_skill
        if new and not change.old_skill:
            notes = [*notes, f"Its licence: {license_of(new.package, new.listing) or 'none is stated'}."]
        elif change.license_change:
            notes = [*notes, f"Its licence has changed{change.license_change}."]
        action = change.action if change.action in ("added", "removed") else "updated"
        previous, pin = (side.text if side else None for side in (change.old, change.new))
        files = change.files if new else []
        return cls(change.name, action, previous, pin, list(notes), change.new_findings, files, None, *change.tags)


@dataclass(frozen=True)
class SkillDiff(Outdated):
    """A skill that an update would change, with the changes to each file."""

    files: Sequence[FileDiff]


def of_update(session: ProjectSession, words: Sequence[str]) -> list[SkillDiff]:
    """Returns what `outdated` does, with the changes to each file."""
    state = session.state
    pipeline = Pipeline(session, preview(session, words))
    new_lock = pipeline.resolution.lock
    differing = [old for name, old in state.lock.items() if name not in new_lock or new_lock[name].sha256 != old.sha256]
    requests = {entry.name: session.request(entry, allow_hidden_text=True) for entry in differing if entry.revision}
    pinned, unavailable = session.fetch_all(requests)
    refusals = (Code.POLICY_DENIED, Code.UNSAFE)
    pipeline.skip([(name, error) for name, error in unavailable.items() if error.code in refusals])
    lost = requests.keys() - pinned.keys()
    installation = plan_installation(session, InstallTarget(session, pipeline.resolution)) if lost else None

    diffs = []
    failures = Failures[str]()
    for change in pin_changes(session, pipeline.resolution):
        name = change.name
        with failures.catching(name):
            if installation and name in lost:
                folders = installation.folders_of(name)
                has_copy = any(folder.found for folder in folders)
                instead = "its installed copy is used" if has_copy else "every file is shown as new"
                text = f"The locked version of {name} cannot be fetched, so {instead}."
                session.warn(KindedWarning(text, MessageKind("locked versions cannot be fetched", hint=""), name))
                files = _against_installed(change, folders)
            else:
                files = _against_pinned(change, pinned.get(name))
            warn_of_severe(change, change.new_findings, session.warn)
            diffs.append(SkillDiff.of(change, files=files))
    pipeline.skip(failures.items())
    return pipeline.finish(diffs)


def references(library: Session, old_ref: str, new_ref: str) -> list[ChangeReport]:
    """Returns how one skill differs from another, or nothing if they have the same files."""
    old, new = fetch_all(library, [Request(parse(ref), allow_hidden_text=True) for ref in (old_ref, new_ref)])
    change = Change(slug(new.name), PinnedVersion.of(old), PinnedVersion.of(new), library.limits)
    return [] if old.sha256 == new.sha256 else [ChangeReport.of(change)]


def local(session: ProjectSession, words: Sequence[str]) -> list[ChangeReport]:
    """Returns the edits in each folder of these skills, or of all, that are in no patch yet."""
    session.state.require_manifest()
    names = these_or_all(session, words)
    pipeline = Pipeline(session, Goal(session.state.manifest, frozen=True))
    installation = pipeline.plan()
    reports = []
    failures = Failures[str]()
    for name in sorted(names):
        with failures.catching(name):
            for folder, edits in edited_folders(session, installation.folders_of(name, or_linked=True)):
                pin = folder.wanted.entry.pin
                files = [file_diff(name, *versions) for versions in paired(folder.wanted, edits)]
                reports.append(ChangeReport(name, "edited", pin, pin, [], [], files, folder.path))
    pipeline.skip(failures.items())
    return pipeline.finish([edits for edits in reports if edits.name in pipeline.resolution.skills])


def since(session: ProjectSession, revision: str, names: Collection[str]) -> list[ChangeReport]:
    """Returns what the lock's change since a revision of the project does to these skills, or to all."""
    limits = session.limits
    new_lock = session.state.lock
    with files_at(session.workspace, revision, limits) as read_earlier:
        old_lock = _earlier_lock(session.workspace, read_earlier, revision)
        if unknown := sorted(set(names) - {*old_lock, *new_lock}):
            message = f"{', '.join(unknown)} is not in skills.lock, now or at {revision}."
            hint = f"Run {session.workspace.command('list')} to see the installed skills."
            raise SkillError(Code.NOT_INSTALLED, message, hint)
        changes = [
            change for change in lock_changes(session, old_lock, new_lock, {}) if change.name in names or not names
        ]
        to_read = [change.name for change in changes if _has_files_to_show(change)]
        old_entries = [old_lock[name] for name in to_read if name in old_lock and old_lock[name].revision]
        old_side = _fetch(session, old_entries, partial(_earlier_patch, read_earlier, revision))
    new_side = _fetch(session, [new_lock[name] for name in to_read], partial(_current_patch, session.workspace, limits))

    reports = []
    faults: list[Fault] = []
    for change in changes:
        name = change.name
        old = old_side.get(name)
        new = new_side.get(name)
        notes = _entry_notes(change, old_lock.get(name), new_lock.get(name))
        notes += [f"One side could not be read: {side.message}" for side in (old, new) if isinstance(side, SkillError)]
        if isinstance(old, SkillError) and old.code != Code.POLICY_DENIED:  # Leaving a refused pin is no failure.
            faults += faults_for(name, old)
        if isinstance(new, SkillError):
            faults += faults_for(name, new)
        old_skill, new_skill = (side if isinstance(side, Fetched) else None for side in (old, new))
        reports.append(ChangeReport.of(change.between(old_skill, new_skill), notes))
    if faults:
        raise PartialFailure(faults, reports)
    return reports


def _against_pinned(change: Change, pinned: Fetched | None) -> list[FileDiff]:
    """Compares both sides without their patch, which would hide the author's lines where it clashes with them."""
    new = change.new_skill
    if new and change.old and change.old.sha256 == new.sha256:
        return []
    return change.between(pinned, new and (new.unpatched or new)).files


def _against_installed(change: Change, folders: Sequence[SkillFolder]) -> list[FileDiff]:
    """Compares a skill's folders with what an update would install there. If it has none, every file is new."""
    name = change.name
    if not folders:
        return _against_pinned(change, None)
    diffs: dict[str, FileDiff] = {}
    for folder in folders:
        for path, new, old in paired(folder.wanted, installed_differences(folder, change.limits)):
            shown = path if folder.path.name == name else f"{folder.path.name}/{path}"
            if shown not in diffs:  # Several agents may have the same folder.
                diffs[shown] = file_diff(name, shown, old, new)
    return list(diffs.values())


def _has_files_to_show(change: Change) -> bool:
    if not change.new:
        return False  # A removed skill brings nothing to review, and its source may be gone or distrusted.
    # Git itself shows what changed in one of the project's own folders.
    return bool(change.new.pin.revision or change.action)


def _earlier_lock(workspace: Workspace, read_earlier: ReadEarlier, revision: str) -> Lock:
    raw = read_earlier(lockfile.FILENAME)
    try:
        return lockfile.parse(workspace, raw)
    except SkillError as error:
        raise error.amended(message=f"At {revision}, {error.message}", hint="Compare with another revision.") from None


def _earlier_patch(read_earlier: ReadEarlier, revision: str, entry: LockEntry) -> Patch:
    patch = patch_files.from_bytes(entry.patch, read_earlier(entry.patch) or b"")
    if patch.sha256 != entry.patch_sha256:
        message = f"At {revision}, {entry.patch} is not the patch that skills.lock names."
        raise SkillError(Code.INTEGRITY_MISMATCH, message, "Compare with another revision.", path=entry.patch)
    return patch


def _current_patch(workspace: Workspace, limits: Limits, entry: LockEntry) -> Patch:
    patch = patch_files.read(workspace, entry.name, entry.patch, limits)
    if patch.sha256 != entry.patch_sha256:
        raise stale_error(workspace, [entry.name])
    return patch


def _fetch(
    session: ProjectSession, entries: Sequence[LockEntry], read_patch: Callable[[LockEntry], Patch]
) -> Mapping[str, Fetched | SkillError]:
    """Returns each entry's skill with its patch, or its error."""
    requests = {}
    errors = Failures[str]()
    for entry in entries:
        with errors.catching(entry.name):
            patch = read_patch(entry) if entry.patch else None
            requests[entry.name] = session.request(entry, allow_hidden_text=True)._replace(patch=patch)
    return {**errors, **session.fetch_each(requests)}


def _entry_notes(change: Change, before: LockEntry | None, after: LockEntry | None) -> list[str]:
    notes = []
    if before and after:
        if not change.keeps_source:
            notes.append(f"Its source has changed from {before.source_ref} to {after.source_ref}.")
        elif before.ref != after.ref:
            notes.append(f"It follows {after.ref}, in place of {before.ref}.")
        if before.patch and not after.patch:
            notes.append("It is no longer patched.")
    if after and after.patch and not (before and before.patch_sha256 == after.patch_sha256):
        notes.append(f"Its patch {after.patch} is new or changed.")
    if after and after.allow_hidden_text and not (before and before.allow_hidden_text):
        notes.append("It may now have hidden text.")
    return notes

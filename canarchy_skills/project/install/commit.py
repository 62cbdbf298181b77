"""The last step of a command, and the only one that writes: it makes all of a change, or none."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from canarchy_skills.cache.records import GcRoot
from canarchy_skills.disk.files import may_write_in
from canarchy_skills.install import journal
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import SkillError
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install import rewrites
from canarchy_skills.project.install.changes import Backup, Changes
from canarchy_skills.project.install.proposal import Proposal
from canarchy_skills.project.install.swaps import swaps_for
from canarchy_skills.project.resolution import Goal, Resolution, to_lock
from canarchy_skills.project.resolve.lock_check import dependencies_to_record
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State, enabled
from canarchy_skills.project.workspace import is_real_path


def commit(session: ProjectSession, goal: Goal, proposal: Proposal, *, dry_run: bool) -> Changes:
    """Writes the proposal, and returns what it did. A frozen goal rewrites neither skills.toml nor the lock."""
    state = session.state
    workspace = state.workspace
    library = session.library
    resolution = proposal.resolution
    installation = proposal.installation
    skills = resolution.skills
    lock = resolution.lock
    manifest = goal.manifest
    if not goal.frozen:
        manifest = _updated_manifest(state, _without_skipped_additions(state, goal, resolution), resolution)
    session.approvals.approve(skill.fetched.source for skill in skills.values())
    for path in _differing_folders(proposal):
        library.warn(f"{path} differs from the lock, and was left as it is.")

    are_enabled = enabled(manifest, lock)
    not_installing = lock.keys() - (skills.keys() & are_enabled)
    files = rewrites.project_files(state, manifest, resolution, installation, keep_lock=goal.frozen)
    dropped_patches = _dropped_patches(state.manifest, manifest)
    swaps = swaps_for(workspace, installation, not_installing, dropped_patches, library.settings.state_dir)
    if not dry_run:
        if swaps or files or may_write_in(workspace.state_dir):  # With nothing to do, a read-only home will do.
            records = rewrites.records(state, resolution, installation, swaps, session.approvals.granted)
            installation.require_unchanged()
            journal.apply(workspace.state_dir, swaps, files + records, library.warn)
        _keep_in_cache(session, workspace.root / lockfile.FILENAME, lock)

    return Changes(
        project=workspace.root,
        dry_run=dry_run,
        skills=proposal.skills,
        steps=installation.steps,
        files=[rewrite.path for rewrite in files],
        backups=[Backup(swap.path, swap.backup) for swap in swaps if swap.backup],
        count=len(are_enabled),
    )


def _differing_folders(proposal: Proposal) -> list[Path]:
    """Returns the folders that the user has changed, and that neither a step nor an error is about."""
    differing = set(proposal.unrelated)
    if not proposal.resolution.skills and not proposal.resolution.causes:  # Only the receipts can tell.
        differing.update(filter(proposal.installation.has_changed_file, proposal.installation.left_alone))
    return sorted(differing)


def _without_skipped_additions(state: State, goal: Goal, resolution: Resolution) -> ProjectManifest:
    """Returns the goal's manifest, less its edits for the skills that `add` has left out."""
    left_out = resolution.skipped.intersection(goal.essential)
    earlier = {name: state.manifest.skills[name] for name in left_out if name in state.manifest.skills}
    return goal.manifest.changed(earlier, drop=left_out.difference(earlier))


def _updated_manifest(state: State, manifest: ProjectManifest, resolution: Resolution) -> ProjectManifest:
    """Returns the manifest with each skill's present place and patch, and the dependencies that it must name."""
    current = {}
    for name, requirement in manifest.skills.items():
        if skill := resolution.skills.get(name):
            current[name] = requirement._replace(ref=skill.new_ref or requirement.ref, patch=skill.entry.patch)
    dependencies = dependencies_to_record(state.workspace, manifest.skills, to_lock(resolution.skills))
    # An entry that was left alone was not checked either, so it keeps the line that it has and gains none.
    unchecked = lockfile.entries_for(state.lock, resolution.skipped)
    needs_are_unknown = any(name not in state.lock for name in resolution.skipped)
    for name, ref in manifest.dependencies.items():
        if name in unchecked or (needs_are_unknown and name not in state.lock):
            dependencies.setdefault(name, redact(ref))
    return manifest.changed(current).with_dependencies(dependencies)


def _dropped_patches(old: ProjectManifest, new: ProjectManifest) -> list[Path]:
    """Returns the patch files that skills.toml stops naming."""
    files = [old.workspace.root / path for path in sorted(old.patch_paths - new.patch_paths)]
    return [file for file in files if file.is_file() and is_real_path(file)]


def _keep_in_cache(session: ProjectSession, lock_path: Path, lock: Lock) -> None:
    """Tells `cache prune` which pins the project uses."""
    with suppress(OSError, SkillError):  # The change is made. Without this, `prune` only spares less.
        pins = [session.pin(entry) for entry in lock.values()]
        references = sorted(text for pin in pins for text in (str(pin), pin.via) if text)
        session.library.cache.gc_roots.put(str(lock_path), GcRoot(str(lock_path), references))

"""The one way in which a project changes: plan the install, run the checks, write, and say what happened."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from canarchy_skills.disk.files import may_write_in
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.text.secrets import redact
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files import lockfile, receipts
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install import checkout_record, checks, journal, patch_changes, pygpt
from canarchy_skills.project.install.changes import Backup, Changes, Options, changed_skills
from canarchy_skills.project.install.installation import Installation, plan_installation
from canarchy_skills.project.install.journal import Rewrite, Swap
from canarchy_skills.project.install.swaps import new_backup_folder, swaps_for
from canarchy_skills.project.resolution import Resolution, next_lock, to_lock
from canarchy_skills.project.resolve.lock_check import dependencies_to_record
from canarchy_skills.project.state import State, enabled
from canarchy_skills.project.workspace import Workspace

_BRINGING_FILES = ("added", "updated", "patched", "unpatched")


def apply(
    state: State,
    fetcher: Fetcher,
    manifest: ProjectManifest,
    resolution: Resolution,
    left_alone: Collection[str],
    *,
    options: Options,
    about: Collection[str] | None = (),
    keep_lock: bool = False,
    warn_of_left_alone: bool = False,
) -> Changes:
    """Takes the project from `state` to this manifest and resolution, wholly or not at all.

    A folder that the user changed is left alone, unless its skill changes in the lock or is in `about`.
    `about=None` means every skill. With `keep_lock`, neither skills.toml nor the lock is rewritten.
    The skills in `left_alone`, which the resolution lacks, keep their lock entries and their folders.
    Where no error will name them, `warn_of_left_alone` reports the edits in those folders.
    """
    workspace = state.workspace
    library = fetcher.library
    lock = next_lock(state.lock, resolution, left_alone)
    if not keep_lock:
        manifest = _updated_manifest(state, manifest, resolution, left_alone)
    fetcher.approvals.approve(skill.fetched.source for skill in resolution.values())
    skill_changes = changed_skills(state, manifest, lock)

    installation = plan_installation(state, fetcher, manifest, resolution, left_alone)
    unrelated: set[Path] = set()
    if about is not None:
        unrelated = _unrelated_changes(installation, {*about, *(change.name for change in skill_changes)})
    differing = set(unrelated)
    if warn_of_left_alone:
        differing.update(filter(installation.has_changed_file, installation.left_alone))
    for path in sorted(differing):
        library.warn(f"{path} differs from the lock, and was left as it is.")
    steps = [step for step in installation.steps if step.path not in unrelated]
    skipped = unrelated | installation.left_alone

    incoming = [resolution[change.name] for change in skill_changes if change.action in _BRINGING_FILES]
    proposal = checks.Proposal(manifest, resolution, incoming, installation, steps)
    checks.before_installing(state, fetcher, proposal, options)

    rewrites = [Rewrite(manifest.file.path, state.manifest.file.raw, manifest.file.raw)]
    if not keep_lock:
        rewrites += _lock_rewrites(state, lock, left_alone)
    rewrites += patch_changes.rewrites(workspace, resolution)
    rewrites += _registry_rewrites(workspace, installation, skipped)
    rewrites = [rewrite for rewrite in rewrites if rewrite.old != rewrite.new]

    not_installing = lock.keys() - (resolution.keys() & enabled(manifest, lock))
    dropped_patches = patch_changes.dropped(state.manifest, manifest)
    backups = new_backup_folder(library.settings.state_dir)
    swaps = swaps_for(workspace, installation, steps, not_installing, dropped_patches, backups)

    if not options.dry_run:
        if swaps or rewrites or may_write_in(workspace.state_dir):  # With nothing to do, a read-only home will do.
            installed_lock = _installed_lock(workspace, lock, resolution, left_alone)
            records = _record_rewrites(state, installation, installed_lock, skipped, swaps, fetcher.approvals.granted)
            installation.require_unchanged(steps)
            journal.apply(workspace.state_dir, swaps, rewrites + records, library.warn)
        _keep_in_cache(fetcher, state.lock_file.path, lock)

    return Changes(
        project=workspace.root,
        dry_run=options.dry_run,
        skills=skill_changes,
        steps=steps,
        files=[rewrite.path for rewrite in rewrites],
        backups=[Backup(swap.path, swap.backup) for swap in swaps if swap.backup],
        count=len(enabled(manifest, lock)),
    )


def _updated_manifest(
    state: State, manifest: ProjectManifest, resolution: Resolution, left_alone: Collection[str]
) -> ProjectManifest:
    """Returns the manifest with each skill's present place and patch, and the dependencies that it must name."""
    current = {}
    for name, requirement in manifest.skills.items():
        if skill := resolution.get(name):
            current[name] = requirement._replace(ref=skill.new_ref or requirement.ref, patch=skill.entry.patch)
    dependencies = dependencies_to_record(state.workspace, manifest.skills, to_lock(resolution))
    # An entry that was left alone was not checked either, so it keeps the line that it has and gains none.
    unchecked = lockfile.entries_for(state.lock, left_alone)
    needs_are_unknown = any(name not in state.lock for name in left_alone)
    for name, ref in manifest.dependencies.items():
        if name in unchecked or (needs_are_unknown and name not in state.lock):
            dependencies.setdefault(name, redact(ref))
    return manifest.changed(current).with_dependencies(dependencies)


def _unrelated_changes(installation: Installation, about: Collection[str]) -> set[Path]:
    """Returns the folders that the user has changed, of skills that the command is not about."""
    changed = [step.path for step in installation.steps if step.edits or step.action == "repair"]
    return {path for path in changed if installation.skills_of(path).isdisjoint(about)}


def _lock_rewrites(state: State, lock: Lock, left_alone: Collection[str]) -> list[Rewrite]:
    """Returns the change to skills.lock. A lock that says the same keeps its bytes."""
    is_missing = state.lock_file.raw is None and not left_alone
    if lock == state.lock and not state.conflicted_lock and not is_missing:
        return []
    old_bytes = state.conflicted_lock or state.lock_file.raw
    return [Rewrite(state.lock_file.path, old_bytes, lockfile.render(lock.values()))]


def _keep_in_cache(fetcher: Fetcher, lock_path: Path, lock: Lock) -> None:
    """Tells `cache prune` which pins the project uses."""
    pins = [pin for entry in lock.values() for pin in (entry.pin, entry.via) if pin]
    with suppress(OSError, SkillError):  # The change is made. Without this, `prune` only spares less.
        fetcher.library.add_gc_root(lock_path, [fetcher.reference(pin) for pin in pins])


def _installed_lock(workspace: Workspace, lock: Lock, resolution: Resolution, left_alone: Collection[str]) -> Lock:
    """Returns the pins that the folders hold afterwards. A skill that is left alone may be behind the lock."""
    if not left_alone:
        return lock
    return {**lock, **next_lock(checkout_record.read_lock(workspace), resolution, left_alone)}


def _record_rewrites(
    state: State,
    installation: Installation,
    lock: Lock,
    skipped: set[Path],
    swaps: Sequence[Swap],
    newly_approved: set[str],
) -> list[Rewrite]:
    """Returns the changes to our receipts: the user's own, and the checkout's."""
    workspace = state.workspace
    records = state.records
    installed = {path: wanted.receipt for path, wanted in installation.wanted.items() if path not in skipped}
    # Another profile's folder, such as an earlier CLAUDE_CONFIG_DIR, waits until it is in use again.
    kept = {
        path: receipt
        for path, receipt in records.receipts.items()
        if path in skipped or not workspace.may_install_in(path.parent)
    }
    by_name = {str(path): receipt for path, receipt in (kept | installed).items()}
    raw = receipts.render(by_name, records.approved_sources | newly_approved, installation.unmanaged)
    rewrites = [Rewrite(records.path, records.raw, raw)]

    claims = checkout_record.read_receipts(state) if skipped else {}
    kept_claims = {path: receipt for path, receipt in (claims | kept).items() if path in skipped}
    rewrites += checkout_record.rewrites(workspace, kept_claims | installed, lock, swaps)
    return [rewrite for rewrite in rewrites if rewrite.old != rewrite.new]


def _registry_rewrites(workspace: Workspace, installation: Installation, skipped: set[Path]) -> list[Rewrite]:
    """Returns the changes to PyGPT's registry."""
    if not workspace.is_global:
        return []
    sources = {path: wanted.entry.source_ref for path, wanted in installation.wanted.items() if path not in skipped}
    return pygpt.rewrites(sources, removed=installation.owned.keys() - sources.keys() - skipped)

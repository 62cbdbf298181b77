"""The one way in which a project changes: plan the install, run the checks, write, and say what happened."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from canarchy_skills.disk.files import may_write_in
from canarchy_skills.install import journal
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.source import STARTER
from canarchy_skills.model.text.secrets import redact
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import Lock, LockEntry
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install import checks, rewrites
from canarchy_skills.project.install.changes import Backup, Changes, Options, changed_skills
from canarchy_skills.project.install.installation import Installation, plan_installation
from canarchy_skills.project.install.swaps import swaps_for
from canarchy_skills.project.lock_changes import lock_changes, resolved_version
from canarchy_skills.project.resolution import Resolution, ResolvedSkills, to_lock
from canarchy_skills.project.resolve.lock_check import dependencies_to_record
from canarchy_skills.project.state import State, enabled, folders_lost
from canarchy_skills.project.trouble import Trouble, blaming
from canarchy_skills.project.workspace import is_real_path
from canarchy_skills.updates import review
from canarchy_skills.updates.change import Change


def apply(
    state: State,
    fetcher: Fetcher,
    manifest: ProjectManifest,
    resolution: Resolution,
    *,
    options: Options,
    about: Collection[str] | None = (),
    keep_lock: bool = False,
    warn_of_left_alone: bool = False,
) -> Changes:
    """Takes the project from `state` to this manifest and resolution, wholly or not at all.

    A folder that the user changed is left alone, unless its skill changes in the lock, leaves that agent, or is in
    `about`, where None means every skill. With `keep_lock`, neither skills.toml nor the lock is rewritten.
    `warn_of_left_alone` reports edits in the skills that were not resolved, where no error will name them.
    """
    workspace = state.workspace
    library = fetcher.library
    skills = resolution.skills
    lock = resolution.lock
    if not keep_lock:
        manifest = _updated_manifest(state, manifest, resolution)
    fetcher.approvals.approve(skill.fetched.source for skill in skills.values())
    changes = lock_changes(fetcher, state.lock, lock, skills)
    skill_changes = changed_skills(state, manifest, lock, changes)

    installation = plan_installation(state, fetcher, manifest, resolution)
    unrelated: set[Path] = set()
    if about is not None:
        unrelated = _unrelated_changes(installation, {*about, *(change.name for change in skill_changes)})
    if unrelated:
        unrelated -= _taken_from_an_agent(installation, folders_lost(state, manifest, lock))
    differing = set(unrelated)
    if warn_of_left_alone:
        differing.update(filter(installation.has_changed_file, installation.left_alone))
    for path in sorted(differing):
        library.warn(f"{path} differs from the lock, and was left as it is.")
    installation = installation.leaving_alone(unrelated)

    checks.before_installing(workspace, installation, force=options.force)
    _review(state, fetcher, _to_review(fetcher, changes, skills, installation), manifest, skills, options)

    are_enabled = enabled(manifest, lock)
    not_installing = lock.keys() - (skills.keys() & are_enabled)
    files = rewrites.project_files(state, manifest, resolution, installation, keep_lock=keep_lock)
    dropped_patches = _dropped_patches(state.manifest, manifest)
    swaps = swaps_for(workspace, installation, not_installing, dropped_patches, library.settings.state_dir)
    if not options.dry_run:
        if swaps or files or may_write_in(workspace.state_dir):  # With nothing to do, a read-only home will do.
            records = rewrites.records(state, resolution, installation, swaps, fetcher.approvals.granted)
            installation.require_unchanged()
            journal.apply(workspace.state_dir, swaps, files + records, library.warn)
        _keep_in_cache(fetcher, workspace.root / lockfile.FILENAME, lock)

    return Changes(
        project=workspace.root,
        dry_run=options.dry_run,
        skills=skill_changes,
        steps=installation.steps,
        files=[rewrite.path for rewrite in files],
        backups=[Backup(swap.path, swap.backup) for swap in swaps if swap.backup],
        count=len(are_enabled),
    )


def _updated_manifest(state: State, manifest: ProjectManifest, resolution: Resolution) -> ProjectManifest:
    """Returns the manifest with each skill's present place and patch, and the dependencies that it must name."""
    current = {}
    for name, requirement in manifest.skills.items():
        if skill := resolution.skills.get(name):
            current[name] = requirement._replace(ref=skill.new_ref or requirement.ref, patch=skill.entry.patch)
    dependencies = dependencies_to_record(state.workspace, manifest.skills, to_lock(resolution.skills))
    # An entry that was left alone was not checked either, so it keeps the line that it has and gains none.
    unchecked = lockfile.entries_for(state.lock, resolution.left_alone)
    needs_are_unknown = any(name not in state.lock for name in resolution.left_alone)
    for name, ref in manifest.dependencies.items():
        if name in unchecked or (needs_are_unknown and name not in state.lock):
            dependencies.setdefault(name, redact(ref))
    return manifest.changed(current).with_dependencies(dependencies)


def _unrelated_changes(installation: Installation, about: Collection[str]) -> set[Path]:
    """Returns the folders that the user has changed, of skills that the command is not about."""
    changed = [step.path for step in installation.steps if step.edits or step.action == "repair"]
    return {path for path in changed if installation.skills_of(path).isdisjoint(about)}


def _taken_from_an_agent(installation: Installation, lost: Mapping[str, set[Path]]) -> set[Path]:
    """Returns the copies that are in the agents' folders that their skills have `lost`."""
    paths = [step.path for step in installation.steps]
    return {path for path in paths for name in installation.skills_of(path) if path.parent in lost.get(name, ())}


def _to_review(
    fetcher: Fetcher, changes: Sequence[Change], skills: ResolvedSkills, installation: Installation
) -> list[Change]:
    """Returns the changes that bring files or activate autoruns. A skill from another source counts as a new one."""
    limits = fetcher.library.settings.limits
    incoming = {
        change.name: change if change.keeps_source else replace(change, old=None)
        for change in changes
        if change.action and change.new
    }
    wanted = installation.wanted
    if any(step.path in wanted and wanted[step.path].copy.written for step in installation.steps):
        from canarchy_skills.project.install.activation import activations  # An idle sync needs none of its patterns.

        for name, autoruns in activations(installation, limits).items():
            version = resolved_version(fetcher, skills[name])
            incoming[name] = replace(incoming.get(name, Change(name, version, version, limits)), activated=autoruns)
    return list(incoming.values())


def _review(
    state: State,
    fetcher: Fetcher,
    changes: Sequence[Change],
    manifest: ProjectManifest,
    skills: ResolvedSkills,
    options: Options,
) -> None:
    """Warns of what the changes bring, and gets consent to new dependencies and autoruns. A dry run only warns."""
    warn = fetcher.library.warn
    for change in changes:
        with blaming(change.name):
            review.warn_of_risks(change, warn)
    dependencies = [
        change for change in changes if not change.old and _is_unasked(state, manifest, skills[change.name].entry)
    ]
    if not options.dry_run and (refusal := review.ask_consent(changes, dependencies, options.agrees)):
        raise Trouble.shared(refusal.error, [change.name for change in refusal.changes])
    for change in changes:
        # After a dry run, a skill's name still means the old pin or none, so the hint gives the new pin.
        review.warn_of_gains(change, warn, None if options.dry_run else state.workspace.command("audit", change.name))


def _is_unasked(state: State, manifest: ProjectManifest, entry: LockEntry) -> bool:
    """Whether a skill is a dependency that skills.toml does not name, from another source than the starter skills."""
    is_named = entry.name in manifest.skills or state.manifest.dependencies.get(entry.name) == entry.ref
    return not is_named and entry.source_ref != STARTER


def _dropped_patches(old: ProjectManifest, new: ProjectManifest) -> list[Path]:
    """Returns the patch files that skills.toml stops naming."""
    files = [old.workspace.root / path for path in sorted(old.patch_paths - new.patch_paths)]
    return [file for file in files if file.is_file() and is_real_path(file)]


def _keep_in_cache(fetcher: Fetcher, lock_path: Path, lock: Lock) -> None:
    """Tells `cache prune` which pins the project uses."""
    pins = [pin for entry in lock.values() for pin in (entry.pin, entry.via) if pin]
    with suppress(OSError, SkillError):  # The change is made. Without this, `prune` only spares less.
        fetcher.library.add_gc_root(lock_path, [fetcher.reference(pin) for pin in pins])

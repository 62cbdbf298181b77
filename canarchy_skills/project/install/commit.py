"""The last step of a command, and the only one that writes: it makes all of a change, or none.

What using a skill left in its folder is carried over an update, set aside while the skill is disabled or linked,
and else backed up.
"""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from canarchy_skills.cache.records import GcRoot
from canarchy_skills.disk.files import may_write_in, read_if_there, walk
from canarchy_skills.install import journal, link_records, receipts
from canarchy_skills.install.comparison import compare
from canarchy_skills.install.journal import Rewrite, Swap, snapshot
from canarchy_skills.install.link_records import Symlink
from canarchy_skills.install.plan import Step
from canarchy_skills.install.receipts import Receipt
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import SkillError
from canarchy_skills.project.files import lockfile, patch_files
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install import checkout_record
from canarchy_skills.project.install.changes import Backup, Changes
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.install.proposal import Proposal
from canarchy_skills.project.install.wanted import WantedFolder, folders_of_skill
from canarchy_skills.project.lock_check import dependencies_to_record
from canarchy_skills.project.resolution import Resolution, ResolvedSkills, to_lock
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace, is_real_path

_ATTRIBUTES = (
    b"# Line ends are part of what a patch changes, so Git must not convert them.\n*.patch -text\n*.diff -text\n"
)


def commit(session: ProjectSession, proposal: Proposal) -> Changes:
    """Writes the proposal, and returns what it did. A frozen goal rewrites neither skills.toml nor the lock."""
    workspace = session.workspace
    library = session.library
    resolution = proposal.resolution
    installation = proposal.installation
    manifest = resolution.manifest if resolution.goal.frozen else _updated_manifest(session.state, resolution)
    session.approvals.approve(skill.fetched.source for skill in resolution.skills.values())
    for name in sorted(manifest.overrides.keys() - manifest.skills.keys()):
        library.warn(f"{name} has no ref in skills.toml and is not a followed skill, so its line does nothing.")

    files = _project_files(session.state, manifest, proposal)
    swaps = _swaps(session, manifest, proposal)
    if not session.options.dry_run:
        has_work = swaps or files or resolution.goal.linking
        if has_work or may_write_in(workspace.state_dir):  # With nothing to do, a read-only home will do.
            records = _changed([*_receipts(session, proposal, swaps), *_links(session.state, proposal)])
            installation.require_unchanged()
            journal.apply(workspace.state_dir, swaps, files + records, library.warn, library.progress)
        _keep_in_cache(session, workspace.root / lockfile.FILENAME, resolution.lock)

    return Changes(
        project=workspace.root,
        dry_run=session.options.dry_run,
        skills=proposal.skills,
        steps=installation.steps,
        files=[rewrite.path for rewrite in files],
        backups=[Backup(swap.path, swap.backup) for swap in swaps if swap.backup],
        count=len({*resolution.enabled, *resolution.links}),
    )


def _updated_manifest(state: State, resolution: Resolution) -> ProjectManifest:
    """Returns the manifest with each skill's present place and patch, and the dependencies that it must name."""
    manifest = resolution.manifest
    not_added = resolution.skipped.intersection(resolution.goal.roles)
    lines = {name: state.manifest.skills[name] for name in not_added if name in state.manifest.skills}
    for name, requirement in manifest.skills.items():
        if skill := resolution.skills.get(name):
            lines[name] = requirement._replace(ref=skill.new_ref or requirement.ref, patch=skill.entry.patch)
    manifest = manifest.changed(lines, drop=state.no_longer_followed(manifest) | not_added.difference(lines))

    dependencies = dependencies_to_record(state.workspace, manifest.skills, to_lock(resolution.skills))
    # An entry that was skipped was not checked either, so it keeps the line that it has and gains none.
    unchecked = lockfile.entries_for(state.lock, resolution.skipped)
    needs_are_unknown = any(name not in state.lock for name in resolution.skipped)
    for name, ref in manifest.dependencies.items():
        if dependencies.get(name) == redact(ref):
            dependencies[name] = ref  # With its credentials.
        elif name in unchecked or (needs_are_unknown and name not in state.lock):
            dependencies.setdefault(name, ref)
    return manifest._replace(dependencies=dict(sorted(dependencies.items())))


def _project_files(state: State, manifest: ProjectManifest, proposal: Proposal) -> list[Rewrite]:
    """Returns the changes to skills.toml, the lock, the patches and PyGPT's registry."""
    workspace = state.workspace
    resolution = proposal.resolution
    installation = proposal.installation
    rewrites = []
    if not resolution.goal.frozen:
        rewrites.append(Rewrite(manifest.file.path, manifest.file.raw, manifest.rendered()))
        follows = {follow.label for follow in manifest.follows} & manifest.listed
        has_changed = resolution.lock != state.lock or follows != state.manifest.listed
        is_missing = state.lock_bytes is None and not resolution.skipped
        if has_changed or is_missing or state.merged_entries is not None:
            lock_bytes = lockfile.render(resolution.lock.values(), follows)
            rewrites.append(Rewrite(workspace.root / lockfile.FILENAME, state.lock_bytes, lock_bytes))
    rewrites += _patches(workspace, resolution.skills)
    if workspace.is_global:
        from canarchy_skills.install import pygpt

        present = [path for path, it in installation.wanted.items() if it.link_to or path not in installation.skipped]
        sources = {path: installation.wanted[path].entry.source_ref for path in present}
        rewrites += pygpt.rewrites(sources, removed=installation.owned.keys() - sources.keys() - installation.skipped)
    return _changed(rewrites)


def _changed(rewrites: Sequence[Rewrite]) -> list[Rewrite]:
    return [rewrite for rewrite in rewrites if rewrite.old != rewrite.new]


def _patches(workspace: Workspace, skills: ResolvedSkills) -> list[Rewrite]:
    """Returns the writes of the patches that are new or changed."""
    by_path = {}
    for skill in skills.values():
        patch = skill.fetched.patch
        if not patch:
            continue
        file = patch_files.location(workspace, patch.path)
        old = read_if_there(file)
        if old is not None and patch_files.from_bytes(patch.path, old) == patch:
            continue
        by_path[file] = Rewrite(file, old, patch.data)
        attributes = file.with_name(".gitattributes")
        if b"\r" in patch.data and not os.path.lexists(attributes):
            by_path[attributes] = Rewrite(attributes, None, _ATTRIBUTES)
    return list(by_path.values())


def _receipts(session: ProjectSession, proposal: Proposal, swaps: Sequence[Swap]) -> list[Rewrite]:
    """Returns the writes of the user's receipts, and of the checkout's."""
    state = session.state
    workspace = state.workspace
    resolution = proposal.resolution
    installation = proposal.installation
    old = state.records
    skipped = installation.skipped
    copies = [path for path, folder in installation.wanted.items() if path not in skipped and not folder.link_to]
    installed = {path: _receipt(installation, path) for path in copies}
    kept = {path: receipt for path, receipt in old.receipts.items() if _is_untouched(state, installation, path)}
    inferred = _receipts_of_kept_copies(session, proposal)
    by_name = {str(path): receipt for path, receipt in (inferred | kept | installed).items()}
    named_folders = old.named_folders.intersection(path.parent for path in kept)
    if workspace.is_global:
        named_folders |= {path.parent for path in installed} - workspace.all_agent_folders
    approved = old.approved_sources | session.approvals.granted
    rewrites = [Rewrite(old.path, old.raw, receipts.render(by_name, approved, installation.unmanaged, named_folders))]

    claims = checkout_record.read_receipts(state) if skipped else {}
    kept_claims = {path: receipt for path, receipt in (claims | kept).items() if path in skipped}
    lock = dict(resolution.lock)
    if resolution.skipped:  # Their folders may be behind the lock.
        last_installed = lockfile.entries_for(checkout_record.read_lock(workspace), resolution.skipped)
        lock |= {**last_installed, **to_lock(resolution.skills)}
    return rewrites + checkout_record.rewrites(workspace, kept_claims | installed, lock, swaps)


def _links(state: State, proposal: Proposal) -> list[Rewrite]:
    """Returns the write of the user's record of links, if they have changed."""
    installation = proposal.installation
    old = state.link_records
    symlinks = {path: symlink for path, symlink in old.symlinks.items() if _is_untouched(state, installation, path)}
    for path, folder in installation.wanted.items():
        if folder.link_to and path not in installation.skipped:
            symlinks[path] = Symlink(folder.entry.name, folder.link_to)
    links = proposal.resolution.links
    if (links, symlinks) == (old.links, old.symlinks):
        return []
    return [Rewrite(state.workspace.state_dir / link_records.FILENAME, old.raw, link_records.render(links, symlinks))]


def _is_untouched(state: State, installation: Installation, folder: Path) -> bool:
    """Whether a folder is skipped, or is another profile's, as under an earlier CLAUDE_CONFIG_DIR."""
    return folder in installation.skipped or not state.may_install_in(folder.parent)


def _receipt(installation: Installation, folder: Path) -> Receipt:
    """Returns a folder's new receipt. A file that the user filled in stays on it, though the skill drops it."""
    receipt = installation.wanted[folder].receipt
    found = installation.disk[folder]
    if not found or not found.generated or folder not in installation.owned:
        return receipt
    filled_in = sorted(file for file in installation.owned[folder].files if file[0] in found.generated)
    return receipt._replace(files={**dict(filled_in), **receipt.files})


def _receipts_of_kept_copies(session: ProjectSession, proposal: Proposal) -> dict[Path, Receipt]:
    """Returns the old lock's receipts for edited copies that came with a clone, whose neighbours may now change."""
    state = session.state
    folders: dict[Path, WantedFolder] = {}
    for path in set(proposal.kept) - state.records.receipts.keys():
        wanted = proposal.installation.wanted.get(path)
        if wanted and state.lock.get(wanted.entry.name) == wanted.entry:
            folders |= folders_of_skill(session, wanted.entry, wanted.fetched, [path.parent], state.neighbours)
    return {path: folder.receipt for path, folder in folders.items() if path in proposal.kept and folder.neighbours}


def _swaps(session: ProjectSession, manifest: ProjectManifest, proposal: Proposal) -> list[Swap]:
    """Returns the swaps that restore what was set aside, take the steps, and back up the patches that are dropped."""
    workspace = session.workspace
    installation = proposal.installation
    set_aside = _SetAside(workspace, proposal)
    backups = (
        session.library.settings.state_dir / "backups" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.urandom(2).hex()}"
    )
    swaps: list[Swap] = []

    def next_backup(path: Path) -> Path:
        return backups / str(len(swaps) + 1) / path.name  # Numbered, as each agent has a folder of the same name.

    for kept in set_aside.to_restore():
        swaps.append(_restoring_swap(workspace, installation, kept, next_backup(kept)))
    restored = {destination for swap in swaps for destination in swap.carried.values()}

    for step in installation.steps:
        carried = set_aside.destinations(step.path)
        backup = next_backup(step.path) if _needs_backup(installation, step, carried) else None
        swap = Swap(step.path, snapshot(step.path, carried), backup, carried)
        wanted = installation.wanted.get(step.path)
        swaps.append(_filled(swap, wanted, restored) if wanted else swap)

    for path in sorted(session.state.manifest.patch_paths - manifest.patch_paths):
        file = workspace.root / path
        if file.is_file() and is_real_path(file):
            swaps.append(Swap(file, snapshot(file, ()), next_backup(file), {}))
    return swaps


class _SetAside:
    """Where generated files wait while their skill is disabled or linked."""

    def __init__(self, workspace: Workspace, proposal: Proposal) -> None:
        resolution = proposal.resolution
        installing = (resolution.skills.keys() & resolution.enabled).difference(resolution.links)
        self._not_installing = resolution.lock.keys() - installing
        self._installation = proposal.installation
        self._workspace = workspace
        self._root = _disabled_dir(workspace)

    def to_restore(self) -> list[Path]:
        """Returns the folders whose files need wait no longer."""
        if not self._root or not self._root.is_dir():
            return []
        installation = self._installation
        skipped = {folder.entry.name for path, folder in installation.wanted.items() if path in installation.skipped}
        waiting = self._not_installing | skipped
        return [kept for kept in sorted(self._root.glob("*")) if kept.name not in waiting]

    def destinations(self, folder: Path) -> dict[str, Path]:
        """Returns where each of a folder's generated files is carried to. Those of a removed skill are not carried."""
        installation = self._installation
        contents = installation.disk[folder]
        generated = contents.generated if contents else ()
        if folder in installation.wanted and not installation.wanted[folder].link_to:
            return {path: folder / path for path in generated}
        for name in sorted(installation.skills_of(folder) & self._not_installing):
            if self._root and _is_free(place := self._root / name / _relative(self._workspace, folder)):
                return {path: place / path for path in generated}
        return {}


def _filled(swap: Swap, wanted: WantedFolder, restored: Collection[Path]) -> Swap:
    """Returns a swap that leaves the wanted link or copy. A copy makes room for what is carried or restored."""
    if wanted.link_to:
        return swap._replace(link_to=wanted.link_to)
    returning = [path.relative_to(swap.path).as_posix() for path in restored if swap.path in path.parents]
    return swap._replace(copy=wanted.copy, without={*swap.carried, *returning})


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
    for path, wanted, owned, *_ in installation.folders_of(kept.name):
        relative = _relative(workspace, path)
        if not is_real_path(kept / relative):
            continue
        if contents := compare(kept / relative, wanted.copy, belongs_at=path):
            # Where a link is, there will be a new folder.
            free = [name for name in contents.generated if owned.link_to or _is_free(path / name)]
            carried.update({f"{relative}/{name}": path / name for name in free})
    has_more = not carried or any(path not in carried for path, _ in walk(kept, whole=carried.__contains__))
    return Swap(kept, snapshot(kept, carried), backup if has_more else None, carried)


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


def _keep_in_cache(session: ProjectSession, lock_path: Path, lock: Lock) -> None:
    """Tells `cache prune` which pins the project uses."""
    with suppress(OSError, SkillError):  # The change is made. Without this, `prune` only spares less.
        pins = [session.pin(entry) for entry in lock.values()]
        references = sorted(text for pin in pins for text in {str(pin), str(pin.start)})
        session.library.cache.gc_roots.put(str(lock_path), GcRoot(str(lock_path), references))

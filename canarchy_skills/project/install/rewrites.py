"""Works out the files that a change writes beside the skills' folders: the project's own, and our receipts."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.install import receipts
from canarchy_skills.install.journal import Rewrite, Swap
from canarchy_skills.project.files import lockfile, patch_files
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install import checkout_record
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.install.wanted import WantedFolder
from canarchy_skills.project.resolution import Resolution, ResolvedSkills
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace

_ATTRIBUTES = (
    b"# Line ends are part of what a patch changes, so Git must not convert them.\n*.patch -text\n*.diff -text\n"
)


def project_files(
    state: State, manifest: ProjectManifest, resolution: Resolution, installation: Installation, *, keep_lock: bool
) -> list[Rewrite]:
    """Returns the changes to skills.toml, the lock, the patches and PyGPT's registry."""
    rewrites = [Rewrite(manifest.file.path, state.manifest.file.raw, manifest.file.raw)]
    if not keep_lock:
        rewrites += _lock(state, resolution)
    rewrites += _patches(state.workspace, resolution.skills)
    if state.workspace.is_global:
        from canarchy_skills.install import pygpt  # A project's sync needs nothing of it.

        sources = {path: folder.entry.source_ref for path, folder in _installed(installation).items()}
        rewrites += pygpt.rewrites(
            sources, removed=installation.owned.keys() - sources.keys() - installation.left_alone
        )
    return _changing(rewrites)


def records(
    state: State, resolution: Resolution, installation: Installation, swaps: Sequence[Swap], newly_approved: set[str]
) -> list[Rewrite]:
    """Returns the changes to our receipts: the user's own, and the checkout's."""
    workspace = state.workspace
    old = state.records
    left_alone = installation.left_alone
    installed = {path: folder.receipt for path, folder in _installed(installation).items()}
    # Another profile's folder, such as an earlier CLAUDE_CONFIG_DIR, waits until it is in use again.
    kept = {
        path: receipt
        for path, receipt in old.receipts.items()
        if path in left_alone or not state.may_install_in(path.parent)
    }
    by_name = {str(path): receipt for path, receipt in (kept | installed).items()}
    named_folders = old.named_folders.intersection(path.parent for path in kept)
    if workspace.is_global:
        named_folders |= {path.parent for path in installed} - workspace.all_agent_folders
    raw = receipts.render(by_name, old.approved_sources | newly_approved, installation.unmanaged, named_folders)

    claims = checkout_record.read_receipts(state) if left_alone else {}
    kept_claims = {path: receipt for path, receipt in (claims | kept).items() if path in left_alone}
    lock = _installed_lock(workspace, resolution)
    in_checkout = checkout_record.rewrites(workspace, kept_claims | installed, lock, swaps)
    return _changing([Rewrite(old.path, old.raw, raw), *in_checkout])


def _changing(rewrites: Sequence[Rewrite]) -> list[Rewrite]:
    return [rewrite for rewrite in rewrites if rewrite.old != rewrite.new]


def _installed(installation: Installation) -> dict[Path, WantedFolder]:
    """Returns the folders that will be as they are wanted."""
    return {path: folder for path, folder in installation.wanted.items() if path not in installation.left_alone}


def _installed_lock(workspace: Workspace, resolution: Resolution) -> Lock:
    """Returns the pins that the folders hold afterwards. A skill that is left alone may be behind the lock."""
    if not resolution.skipped:
        return resolution.lock
    on_disk = Resolution.of(resolution.skills, resolution.skipped, checkout_record.read_lock(workspace))
    return {**resolution.lock, **on_disk.lock}


def _lock(state: State, resolution: Resolution) -> list[Rewrite]:
    """Returns the change to skills.lock. A lock that says the same keeps its bytes."""
    is_missing = state.lock_bytes is None and not resolution.skipped
    if resolution.lock == state.lock and not state.has_merge_conflict and not is_missing:
        return []
    return [
        Rewrite(state.workspace.root / lockfile.FILENAME, state.lock_bytes, lockfile.render(resolution.lock.values()))
    ]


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

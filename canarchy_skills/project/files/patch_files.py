"""Where a project keeps its patches, and how they are read."""

import codecs
import os
from collections.abc import Collection
from pathlib import Path

from canarchy_skills.library.fetched import Patch
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import fits_windows, is_safe
from canarchy_skills.project.workspace import Workspace, is_real_path

FOLDER = "skill-patches"
"""Not `patches`, where npm's patch-package takes every file for its own."""


def is_patch_path(path: str) -> bool:
    """Whether a project's files may name this as a patch. An update rewrites it, so it can be no other file."""
    return is_safe(path) and fits_windows(path) and path.endswith((".patch", ".diff"))


def location(workspace: Workspace, path: str) -> Path:
    """Returns where a patch is. In a project, which may be a stranger's, no link may lead there."""
    file = workspace.root / path
    if not workspace.is_global and not is_real_path(file):
        hint = "Replace the link with the patch file."
        raise SkillError(Code.UNSAFE, f"{path} is behind a link.", hint, path=str(file))
    return file


def free_path(workspace: Workspace, name: str, taken: Collection[str]) -> str:
    """Returns the path for a skill's first patch."""
    path = f"{FOLDER}/{name}.patch"
    number = 1
    while path in taken or os.path.lexists(workspace.root / path):
        number += 1
        path = f"{FOLDER}/{name}-{number}.patch"
    return path


def read(workspace: Workspace, name: str, path: str, limits: Limits) -> Patch:
    file = location(workspace, path)
    if not file.is_file():
        hint = recovery_hint(workspace, name, path)
        raise SkillError(Code.CONFIG_INVALID, f"The patch {path} is missing.", hint, path=str(file))
    limits.check("file_bytes", file.stat().st_size, path)
    return from_bytes(path, file.read_bytes())


def recovery_hint(workspace: Workspace, name: str, path: str) -> str:
    """Returns the hint for a skill whose patch is missing or damaged."""
    drop = workspace.command("patch", name, "--drop")
    return workspace.restore_hint(path) or f"Run {drop} to use the skill without a patch."


def from_bytes(path: str, data: bytes) -> Patch:
    """Returns a patch as it was written, before Git or an editor gave it CRLF, a byte order mark or blank lines."""
    from canarchy_skills.formats.patch import trimmed  # Most projects have no patch.

    data = data.removeprefix(codecs.BOM_UTF8)
    if data.partition(b"\n")[0].endswith(b"\r"):
        data = data.replace(b"\r\n", b"\n")
    if data and not data.endswith(b"\n"):
        data += b"\n"
    return Patch(path, trimmed(data))

"""Audits a folder as an agent would find it: whether or not it is a valid skill, and whatever Git ignores in it."""

from __future__ import annotations

import os
from pathlib import Path

from canarchy_skills.disk.files import walk
from canarchy_skills.formats.autorun import autoruns
from canarchy_skills.formats.findings import Finding, findings_in
from canarchy_skills.gitconfig.work_tree import read_regular_file
from canarchy_skills.install.generated import is_package
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import disk_errors
from canarchy_skills.model.limits import MIB, Limits
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.skill import ENTRY, Skill

_MOST_BYTES = 32 * MIB


@disk_errors()
def findings_in_folder(name: str, folder: Path, limits: Limits, warn: Warn) -> list[Finding]:
    """Returns the findings in every file but installed packages, and warns of anything that was not read."""
    files = []
    for path, entry in sorted(walk(folder, whole=is_package)):
        if is_package(path) or not entry.is_file():
            warn(f"{entry.path} was not read: it holds installed packages, or is no regular file.")
            continue
        status = os.stat(entry)
        if status.st_size > _MOST_BYTES:
            warn(f"Only the first {_MOST_BYTES // MIB} MiB of {entry.path} were read.")
        files.append(File(path, "", bool(status.st_mode & 0o100), status.st_size))
    skill = Skill(name, "", "agent-skill", subpath=".", layout={}, manifest=ENTRY, entry=ENTRY, metadata={})

    def read(path: str) -> bytes:
        return read_regular_file(folder / path, _MOST_BYTES)

    return findings_in(name, skill, files, read, autoruns(skill, files, read, limits), limits)

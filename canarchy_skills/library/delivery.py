"""What is done with a fetched skill for a person: saying what to beware of, showing it, copying it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from canarchy_skills.cache.folders import holds_exactly
from canarchy_skills.disk.files import scratch_folder, write_into
from canarchy_skills.library.fetching import Fetched
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.text import decode

_PLATFORMS = {"linux": ("linux",), "darwin": ("macos", "darwin", "osx", "mac"), "win32": ("windows", "win32")}


@dataclass(frozen=True, kw_only=True)
class Shown(Fetched):
    metadata: Mapping[str, Any]
    files: Sequence[File]
    instructions: str


def shown(fetched: Fetched) -> Shown:
    entry = fetched.skill.entry
    instructions = decode(fetched.read(entry)) if entry else ""
    return Shown(**vars(fetched), metadata=fetched.skill.metadata, files=fetched.listing, instructions=instructions)


def cautions(fetched: Fetched) -> Iterator[str]:
    """The skill's own warnings, and how this machine falls outside its `compatibility`."""
    yield from fetched.skill.warnings
    wanted = fetched.skill.metadata["compatibility"] if fetched.format == "canarchy" else {}
    platforms = {platform.lower() for platform in wanted.get("platforms", ())}
    if platforms and not platforms & {"any", "all", *_PLATFORMS.get(sys.platform, (sys.platform,))}:
        yield f"{fetched.name} declares the platforms {', '.join(sorted(platforms))}, and this is {sys.platform}."
    for program in ("python", "canarchy"):
        if wanted.get(program, "*") != "*" and (version := _version_here(program)):
            from packaging.specifiers import SpecifierSet

            if not SpecifierSet(wanted[program]).contains(version, prereleases=True):
                yield f"{fetched.name} needs {program} {wanted[program]}, and this is {version}."


def _version_here(program: str) -> str | None:
    if program == "python":
        return ".".join(map(str, sys.version_info[:3]))
    if not find_spec(program):
        return None
    from importlib.metadata import distributions

    return next((found.version for found in distributions(name=program)), None)


def copy_to(fetched: Fetched, folder: Path) -> None:
    """Make a writable copy. A folder that is there must be empty, or hold these very files."""
    if holds_exactly(folder, fetched.listing):
        return
    exists = os.path.lexists(folder)
    if exists and (not folder.is_dir() or any(folder.iterdir())):
        message = f"{folder} is there already, and holds something other than {fetched.name}."
        raise SkillError(Code.CONFLICT, message, "Name a new or empty folder, or move that one away.", path=str(folder))
    # An empty folder is filled, not replaced: it may be a mount point, or someone's working folder.
    with scratch_folder(folder if exists else folder.parent) as scratch:
        for file in fetched.listing:
            write_into(scratch, file.path, fetched.read(file.path), file.executable)
        if exists:
            for item in list(scratch.iterdir()):
                item.rename(folder / item.name)
            return
        try:
            scratch.rename(folder)
        except OSError:
            if not holds_exactly(folder, fetched.listing):  # Another process may have made the same copy.
                raise

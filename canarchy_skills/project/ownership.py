"""Which of the agents' folders are ours: by a receipt, or by matching the lock as it was."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.formats.agent_copy import Copy, copies
from canarchy_skills.library.fetching import Fetched
from canarchy_skills.project.lock import Locked
from canarchy_skills.project.resolving import Resolution
from canarchy_skills.project.state import State, enabled
from canarchy_skills.project.survey import Hashes, hashes, survey


class Claim(NamedTuple):
    """The files that we may have written in a folder, and for which skills."""

    skills: frozenset[str] = frozenset()
    files: Hashes = frozenset()


class Origins:
    """The folders that local skills are read from. They are never ours, whatever they match."""

    def __init__(self, state: State, entries: Iterable[Locked], skills: Iterable[Fetched]) -> None:
        sources = ((state.workspace.parse(entry.pin).source, entry.subpath) for entry in entries)
        paths = [Path(source.path, subpath) for source, subpath in sources if source and source.path]
        for fetched in skills:  # File by file, as links may lead anywhere in a source.
            if fetched.source.kind == "folder" and (top := fetched.source.path):
                paths += (Path(top, fetched.skill.in_source(file.path)) for file in fetched.listing)
        reals = {Path(os.path.realpath(path)) for path in paths}
        self._folders = {_identity(path) for path in reals.union(*(real.parents for real in reals))} - {None}

    def __contains__(self, folder: Path) -> bool:
        return bool(self._folders) and _identity(folder) in self._folders


def claims(state: State, folders: Sequence[Path], resolution: Resolution, staying: set[str]) -> dict[Path, Claim]:
    """`folders` are the agents'. The skills in `staying` are wanted just as they were locked."""
    found = {
        path: Claim(frozenset([receipt.skill]), frozenset(receipt.files.items()))
        for path, receipt in state.memory.receipts.items()
        if path.parent in state.workspace.places
    }
    were_enabled, skills = {*enabled(state.wishes, state.lock)}, [chosen.fetched for chosen in resolution.values()]
    for name in state.lock.keys() - staying:
        if not any(map(os.path.lexists, _likely_paths(state.lock[name], folders))):
            continue
        fetched = state.as_locked(name)
        skills += [fetched] if fetched else []
        for path, files in _as_installed(state, name, fetched, folders):
            # Where a disabled skill would be, the user may keep another.
            if name in were_enabled or not ((occupant := survey(path, files)) and occupant.beyond(files)):
                claim = found.get(path, Claim())
                found[path] = Claim(claim.skills | {name}, claim.files | files)
    origins = Origins(state, [*state.lock.values(), *(chosen.entry for chosen in resolution.values())], skills)
    return {path: claim for path, claim in found.items() if path not in origins}


def copies_of(state: State, name: str, fetched: Fetched) -> list[Copy]:
    return copies(fetched.skill, name, fetched.listing, fetched.read, state.library.settings.limits)


def _likely_paths(entry: Locked, folders: Sequence[Path]) -> Sequence[Path]:
    """Only a bundle's files say what its folders are called, and the lock has no format for a project's own."""
    return folders if entry.format in ("bundle", "") else [folder / entry.name for folder in folders]


def _as_installed(
    state: State, name: str, fetched: Fetched | None, folders: Sequence[Path]
) -> Iterator[tuple[Path, Hashes]]:
    """A pin that is out of reach vouches for no file, so only a receipt can clear its folder."""
    if fetched:
        yield from ((f / copy.name, hashes(copy.files)) for copy in copies_of(state, name, fetched) for f in folders)
    elif state.lock[name].format != "bundle":
        yield from ((folder / name, frozenset()) for folder in folders)


def _identity(path: Path) -> tuple[int, int] | None:
    """Not the path, which most Macs would take in any letter case."""
    return ((status := path.stat()).st_dev, status.st_ino) if os.path.exists(path) else None

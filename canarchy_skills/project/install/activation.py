"""Finds the autoruns that an install would activate by rewriting a `SKILL.md`.

A lock vouches for its pins' own bytes. It cannot vouch for a hook that is inert in those, since the release that wrote
the lock may have left it so.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from canarchy_skills.formats.contents import lenient_text
from canarchy_skills.gitconfig.work_tree import read_regular_file
from canarchy_skills.install.autorun import is_live, written_autoruns
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import is_entry
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.security.autorun import Autorun, autoruns, in_instructions


def activations(installation: Installation, limits: Limits) -> dict[str, list[Autorun]]:
    """Returns, by skill, what the steps would make live and is live neither in its pin nor in its present folders."""
    wanted = installation.wanted
    rewritten: dict[str, list[Autorun]] = {}
    for folder in (wanted[step.path] for step in installation.steps if step.path in wanted):
        if written := list(written_autoruns(folder.copy, limits)):
            rewritten.setdefault(folder.entry.name, []).extend(written)

    results = {}
    for name, written in rewritten.items():
        folders = {path: folder for path, folder in wanted.items() if folder.entry.name == name}
        live = {autorun.action for autorun in _live_in_pin(next(iter(folders.values())).fetched, limits)}
        for path, folder in folders.items():
            entries = [path / file.path for file in folder.copy.files if is_entry(file.path)]
            live.update(autorun.action for entry in entries for autorun in _live_on_disk(entry, limits))
        if new := [autorun for autorun in dict.fromkeys(written) if autorun.action not in live]:
            results[name] = new
    return results


def _live_in_pin(fetched: Fetched, limits: Limits) -> Iterator[Autorun]:
    read = cache(fetched.read)
    for autorun in autoruns(fetched.package, fetched.listing, read, limits):
        if is_live(autorun, read(autorun.path), limits):
            yield autorun


def _live_on_disk(entry: Path, limits: Limits) -> Iterator[Autorun]:
    data = read_regular_file(entry, limits.entry_bytes)
    for autorun in in_instructions(entry.name, lenient_text(data), limits):
        if is_live(autorun, data, limits):
            yield autorun

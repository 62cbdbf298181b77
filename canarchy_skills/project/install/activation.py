"""Finds the autoruns that an install would activate by rewriting a `SKILL.md`.

A lock vouches for its pins' own bytes. It cannot vouch for a hook that is inert in those, since the release that wrote
the lock may have left it so.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.formats.autorun import Autorun, autoruns, in_instructions
from canarchy_skills.formats.contents import lenient_text
from canarchy_skills.formats.installed_autorun import is_live, written_autoruns
from canarchy_skills.gitconfig.work_tree import read_regular_file
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.skill import is_entry
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.install.installation import Installation


class Activation(NamedTuple):
    """A skill, and the autoruns that would go live through our rewriting alone."""

    entry: LockEntry
    fetched: Fetched
    autoruns: Sequence[Autorun]


def activations(installation: Installation, limits: Limits) -> list[Activation]:
    """Returns what the steps would make live, and is live neither in the skill's pin nor in its present folders."""
    wanted = installation.wanted
    rewritten: dict[str, Activation] = {}
    for folder in (wanted[step.path] for step in installation.steps if step.path in wanted):
        if written := list(written_autoruns(folder.copy, limits)):
            name = folder.entry.name
            earlier = rewritten[name].autoruns if name in rewritten else ()
            rewritten[name] = Activation(folder.entry, folder.fetched, [*earlier, *written])

    results = []
    for name, skill in rewritten.items():
        live = {autorun.action for autorun in _live_in_pin(skill.fetched, limits)}
        for path, folder in wanted.items():
            if folder.entry.name == name:
                entries = [path / file.path for file in folder.copy.files if is_entry(file.path)]
                live.update(autorun.action for entry in entries for autorun in _live_on_disk(entry, limits))
        if new := [autorun for autorun in dict.fromkeys(skill.autoruns) if autorun.action not in live]:
            results.append(skill._replace(autoruns=new))
    return results


def _live_in_pin(fetched: Fetched, limits: Limits) -> Iterator[Autorun]:
    read = cache(fetched.read)
    for autorun in autoruns(fetched.skill, fetched.listing, read, limits):
        if is_live(autorun, read(autorun.path), limits):
            yield autorun


def _live_on_disk(entry: Path, limits: Limits) -> Iterator[Autorun]:
    data = read_regular_file(entry, limits.entry_bytes)
    for autorun in in_instructions(entry.name, lenient_text(data), limits):
        if is_live(autorun, data, limits):
            yield autorun

"""What to do to the agents' folders. This is pure: it reads nothing and writes nothing.

A folder is replaced or deleted only if each file in it is one that we may have written: it is in the
wanted skill, in the skill that the old lock named, or on a receipt. Anything else is the user's.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from canarchy_skills.model.digest import File
from canarchy_skills.project.survey import Hashes, Occupant, hashes


class Step(NamedTuple):
    action: Literal["install", "replace", "repair", "remove"]
    path: Path
    edits: Sequence[str] = ()
    """The user's files in it. A step with any is a conflict, unless the folder is backed up first."""


def plan(
    wanted: Mapping[Path, Sequence[File]], known: Mapping[Path, Hashes], disk: Mapping[Path, Occupant | None]
) -> list[Step]:
    """`known` is what the receipts and the old lock say of each folder. `disk` covers it and `wanted`."""
    steps = []
    for path, occupant in sorted(disk.items()):
        files = wanted.get(path)
        if occupant is None:
            steps += [Step("install", path)] if files else []
        elif occupant.link_to and occupant.link_to in disk and occupant.link_to != path:
            # Other installers link one agent's folder to another's. Such a link holds no bytes.
            if not (files and occupant.link_to in wanted and occupant.link_to.name == path.name):
                steps.append(Step("replace" if files else "remove", path))
        elif not files or differences(files, occupant):
            exact = hashes(files or ())
            edits = occupant.beyond(exact | known.get(path, exact))
            is_repair = not edits and known.get(path, exact) == exact
            steps.append(Step("remove" if not files else "repair" if is_repair else "replace", path, edits))
    return steps


def differences(files: Sequence[File], occupant: Occupant | None) -> list[str]:
    """How a folder differs from a skill, in words."""
    if occupant is None or "" in occupant.files:
        return ["the folder is missing" if occupant is None else "it is not a real folder"]
    found = [f"{path} was added" for path in sorted(occupant.files.keys() - {file.path for file in files})]
    for file in files:
        if not (present := occupant.files.get(file.path)):
            found.append(f"{file.path} is missing")
        elif present.sha256 != file.sha256:
            found.append(f"{file.path} differs")
        elif present.executable not in (None, file.executable):
            found.append(f"{file.path} has the wrong mode")
    return found

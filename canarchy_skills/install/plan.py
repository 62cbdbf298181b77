"""Works out what to do to the agents' folders. This is pure: it reads nothing and writes nothing.

A folder is replaced or deleted only if each file in it is one that we may have written. Anything else is an edit.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from canarchy_skills.install.comparison import Comparison, Ownership
from canarchy_skills.install.copy import Copy, hashes


class Step(NamedTuple):
    """What happens to one skill's folder."""

    action: Literal["install", "replace", "repair", "remove"]
    path: Path
    edits: Sequence[str] = ()
    """The user's files in it. A step with any is a conflict, unless the folder is backed up first."""


def plan(
    wanted: Mapping[Path, Copy],
    owned: Mapping[Path, Ownership],
    disk: Mapping[Path, Comparison | None],
    links: Mapping[Path, Path] = {},
) -> list[Step]:
    """Returns the steps. `disk` covers every folder that is wanted or owned.

    `links` has the target of each wanted folder that is to be a symbolic link.
    """
    steps = []
    for path, found in sorted(disk.items()):
        if found is None:
            if path in wanted:
                steps.append(Step("install", path))
        elif path in links and found.link_to == links[path]:
            continue
        elif found.link_to and found.link_to in disk and found.link_to != path:
            # Other installers link one agent's folder to another's. Such a link has no bytes to lose.
            if path not in wanted:
                steps.append(Step("remove", path))
            elif found.link_to not in wanted or found.link_to in links or found.link_to.name != path.name:
                steps.append(Step("replace", path))
        elif found.is_broken_link:  # Another installer has left it, and it has no bytes to lose either.
            steps.append(Step("replace" if path in wanted else "remove", path))
        elif path not in wanted:
            steps.append(Step("remove", path, found.edits))
        elif path in links or found.link_to:
            steps.append(Step("replace", path, found.edits))
        elif found.differences:
            is_same_version = path not in owned or owned[path].files == hashes(wanted[path].files)
            steps.append(Step("repair" if is_same_version and not found.edits else "replace", path, found.edits))
    return steps

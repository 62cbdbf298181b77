"""What a skill gets from the bundle that it is a member of."""

from __future__ import annotations

from collections.abc import Sequence

from canarchy_skills.formats import bundle
from canarchy_skills.library.discovery import Discovery
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.operation import Operation
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.skill import Skill


def bundle_dependencies(operation: Operation, fetched: Fetched) -> Sequence[str]:
    """Returns the dependencies of the bundle that a skill is a member of, if there is one."""
    folder = bundle.folder_around(fetched.skill.subpath)
    if folder is None or fetched.skill.kind.is_container:
        return ()
    try:
        tree = operation.shared_tree(fetched.source, fetched.snapshot_id)
        manifests = bundle.wants(tree.children(folder))
    except SkillError:  # A cached pin outlives its source, and most skills are in no bundle.
        return ()
    if not manifests:
        return ()
    for found in Discovery(tree).at(folder):
        if isinstance(found, Skill) and found.format == bundle.NAME:
            return found.dependencies
    return ()

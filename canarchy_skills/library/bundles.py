"""What a skill gets from the bundle that it is a member of."""

from __future__ import annotations

from collections.abc import Sequence

from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.formats import bundle
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.package import Package


def bundle_dependencies(session: Session, fetched: Fetched) -> Sequence[str]:
    """Returns the dependencies of the bundle that a skill is a member of, if there is one."""
    folder = bundle.folder_around(fetched.package.subpath)
    if folder is None or fetched.package.kind.is_container:
        return ()
    try:
        tree = session.shared_tree(fetched.source, fetched.snapshot_id)
        manifests = bundle.wants(tree.children(folder))
    except SkillError:  # A cached pin outlives its source, and most skills are in no bundle.
        return ()
    if not manifests:
        return ()
    for found in Discovery(tree).at(folder):
        if isinstance(found, Package) and found.format == bundle.NAME:
            return found.dependencies
    return ()

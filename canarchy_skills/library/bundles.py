"""What a skill gets from the bundle that it is a member of."""

from __future__ import annotations

from collections.abc import Sequence

from canarchy_skills import formats
from canarchy_skills.formats import bundle
from canarchy_skills.library.discovery import Reader
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.operation import Operation
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.paths import base, parent
from canarchy_skills.model.skill import Broken, Skill


def bundle_dependencies(operation: Operation, fetched: Fetched) -> Sequence[str]:
    """Returns the dependencies of the bundle that a skill is a member of, if there is one."""
    folder = _bundle_folder(fetched.skill)
    if folder is None or fetched.skill.is_container:
        return ()
    try:
        tree = operation.shared_tree(fetched.source, fetched.snapshot_id)
        manifests = bundle.wants(tree.children(folder))
    except SkillError:  # A cached pin outlives its source, and most skills are in no bundle.
        return ()
    if not manifests:
        return ()
    for found in Reader(tree).at(folder):
        if isinstance(found, Skill) and found.format == bundle.NAME:
            return found.dependencies
    return ()


def with_bundle_warnings(reader: Reader, skill: Skill) -> Skill:
    """Returns the skill with a warning for each fault of an invalid bundle that it is a member of."""
    folder = _bundle_folder(skill)
    if folder is None or not bundle.wants(reader.children(folder)):
        return skill
    try:
        claimed = reader.folder(formats.load(bundle.NAME), folder)
        manifests = [*(bundle.build(claimed) if claimed.parsed else ()), *reader.unmarked([folder])]
    except SkillError:  # The manifest is no part of the skill, so a cache or an export may lack it.
        return skill
    warnings = list(skill.warnings)
    for manifest in manifests:
        if isinstance(manifest, Broken) and manifest.format == bundle.NAME:
            warnings += [fault.message for fault in manifest.faults]
    return skill._replace(warnings=warnings)


def _bundle_folder(skill: Skill) -> str | None:
    """Returns FOLDER for a skill at `FOLDER/skills/NAME`. That is where a bundle's manifest would be."""
    above = parent(skill.subpath)
    return parent(above) if base(above).lower() == "skills" else None

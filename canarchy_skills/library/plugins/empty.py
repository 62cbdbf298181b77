"""Tells a plugin that would install nothing."""

from __future__ import annotations

from collections.abc import Sequence

from canarchy_skills.formats.plugin_layout import plugin_copies
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import slug
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.skill import Skill


def is_empty(plugin: Skill, files: Sequence[File], read: Read, limits: Limits) -> bool:
    """Whether a plugin has no skill, no dependency, and no file but its manifest and the like."""
    if plugin.members or plugin.dependencies:
        return False
    return not plugin_copies(plugin, slug(plugin.name), files, read, limits, loads_plugins=True)

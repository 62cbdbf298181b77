"""The text that `init` writes for an author to replace, and the check that a manifest has not kept it."""

from __future__ import annotations

from collections.abc import Iterator

from canarchy_skills.discovery.tree import Tree
from canarchy_skills.formats import frontmatter
from canarchy_skills.formats.base import Parsed
from canarchy_skills.model.errors import Problem
from canarchy_skills.model.package import Package
from canarchy_skills.model.text import as_text
from canarchy_skills.model.wording import one_line

SUMMARY = "Say what this skill does."
DESCRIPTION = f"{SUMMARY} Use when asked for it, in the words that people really use."
STEPS = """\
1. Give the steps in order, with exact commands.
2. Say what the result looks like, and how to check it.
"""
# The manifest fields that `init` fills with a placeholder, by format.
_FIELDS = {
    "canarchy": {"skill.summary": SUMMARY, "skill.description": DESCRIPTION},
    "bundle": {"description": DESCRIPTION},
}


def left_over(tree: Tree, skill: Package, manifest: Parsed) -> Iterator[Problem]:
    """Yields a warning for each placeholder that a manifest still has after its instructions were written."""
    for field, placeholder in _FIELDS.get(skill.format, {}).items():
        value = skill.metadata.get(field.removeprefix("skill."), "")
        if one_line(value) == placeholder and _is_edited(tree, skill):
            message = f"{field} is still the placeholder that `skills init` wrote."
            yield manifest.warning(field, message, "Say what the skill does: `skills search` shows this text.")


def _is_edited(tree: Tree, skill: Package) -> bool:
    """Whether any of the skill's instructions differ from what `init` wrote."""
    for path in (*skill.mounts, *skill.members.values()):
        node = tree.find(skill.in_source(path))
        if not node:
            return True
        text = as_text(tree.read(node.entry, path)) or ""
        _title, _, steps = frontmatter.body(text).partition("\n")
        if DESCRIPTION not in one_line(text) or one_line(steps) != one_line(STEPS):
            return True
    return False

"""What the resolver returns: each lock entry, with the skill that it pins."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from canarchy_skills.formats import install_layout
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.skill import Skill
from canarchy_skills.model.text.hidden import without_hidden
from canarchy_skills.model.text.wording import one_line
from canarchy_skills.project.files.lockfile import Lock, LockEntry, entries_for


class ResolvedSkill(NamedTuple):
    entry: LockEntry
    fetched: Fetched
    is_fresh: bool
    """Whether it was looked up just now, even if its pin stays."""
    new_ref: str = ""
    """What skills.toml must say from now on, if the skill has moved in its source."""


Resolution = Mapping[str, ResolvedSkill]
"""By installed name."""


def to_lock(resolution: Resolution) -> Lock:
    return {name: resolved.entry for name, resolved in resolution.items()}


def next_lock(old: Lock, resolution: Resolution, left_alone: Collection[str]) -> Lock:
    """Returns the resolved entries, and the old ones of the skills that were left alone and of their dependencies."""
    return {**entries_for(old, left_alone), **to_lock(resolution)}


def with_description(entry: LockEntry, skill: Skill) -> LockEntry:
    """Returns the entry with the fields that `list` shows taken from the skill."""
    return entry._replace(
        format=skill.format,
        description=one_line(without_hidden(skill.description)),
        explicit_only=skill.explicit_only,
        members=tuple(install_layout.member_names(skill, entry.name)),
    )

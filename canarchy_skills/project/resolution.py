"""What the resolver is asked for, and what it returns."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

from canarchy_skills.formats import install_layout
from canarchy_skills.library.fetched import Fetched, Patch
from canarchy_skills.model.skill import Skill
from canarchy_skills.model.text.hidden import without_hidden
from canarchy_skills.model.text.wording import one_line
from canarchy_skills.project.files.lockfile import Lock, LockEntry, entries_for
from canarchy_skills.project.files.manifest import Requirement
from canarchy_skills.updates.change import Reason


class Goal(NamedTuple):
    """The requirements to resolve, and what a command wants done with their pins and patches."""

    requirements: Mapping[str, Requirement]
    added: Mapping[str, Fetched] = {}
    """The skills to lock just as they were fetched."""
    update: Collection[str] = ()
    """The skills to look up again."""
    left_alone: Collection[str] = ()
    """The skills not to resolve, nor anything that only they need."""
    frozen: bool = False
    """Whether any change to the lock is an error."""
    new_patches: Mapping[str, Patch] = {}
    """By skill, the patches to use in place of the project's files."""
    patches_win: bool = False
    """Whether a patch's lines stay where they clash with an update's."""


class ResolvedSkill(NamedTuple):
    entry: LockEntry
    fetched: Fetched
    is_fresh: bool
    """Whether it was looked up just now, even if its pin stays."""
    new_ref: str = ""
    """What skills.toml must say from now on, if the skill has moved in its source."""
    reason: Reason | None = None
    """Why its pin moves, if it does."""


ResolvedSkills = Mapping[str, ResolvedSkill]
"""By installed name."""


class Resolution(NamedTuple):
    """The skills that were resolved, those that were left alone, and the lock that has both."""

    skills: ResolvedSkills
    left_alone: Collection[str]
    lock: Lock

    @classmethod
    def of(cls, skills: ResolvedSkills, left_alone: Collection[str], old_lock: Lock) -> Self:
        """The skills that are left alone, and their dependencies, keep their entries in `old_lock`."""
        return cls(skills, left_alone, {**entries_for(old_lock, left_alone), **to_lock(skills)})


def to_lock(skills: ResolvedSkills) -> Lock:
    return {name: skill.entry for name, skill in skills.items()}


def with_description(entry: LockEntry, skill: Skill) -> LockEntry:
    """Returns the entry with the fields that `list` shows taken from the skill."""
    return entry._replace(
        format=skill.format,
        description=one_line(without_hidden(skill.description)),
        explicit_only=skill.explicit_only,
        members=tuple(install_layout.member_names(skill, entry.name)),
    )

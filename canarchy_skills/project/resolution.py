"""What the resolver is asked for, what it returns, and how that differs from the lock."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache, partial
from typing import Final, Literal, NamedTuple

from canarchy_skills.install.layout import member_names
from canarchy_skills.install.link_records import Link
from canarchy_skills.library.fetched import Fetched, Patch
from canarchy_skills.model.errors import Fault, SkillError
from canarchy_skills.model.package import Package
from canarchy_skills.model.revision import BRANCHES, TAGS
from canarchy_skills.model.text import without_hidden
from canarchy_skills.model.wording import one_line
from canarchy_skills.project.files.lockfile import Lock, LockEntry, entries_for
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.placement import Placement
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.updates.change import Change, PinnedVersion, Reason


class Role(Enum):
    """What it means for a command if a skill that it was given fails, or a dependency of that skill does."""

    ESSENTIAL = auto()
    """The whole command fails."""
    ONE_OF_MANY = auto()
    """The same, except that the skill is left out if the user's files are in its folder."""
    FOLLOWED = auto()
    """It is left out. One skill must not keep a project from following its source."""
    ADOPTED = auto()
    """It stays unmanaged. If it does not fail, none of its files is rewritten."""


class Goal(NamedTuple):
    """What a command wants: what the project is to be, which pins may move, and which failures end the command."""

    # What the project is to be
    manifest: ProjectManifest
    new_patches: Mapping[str, Patch] = {}
    """By skill, the patches to use in place of the project's files."""
    merged: Collection[str] = ()
    """The skills whose new patches have edits of an earlier version, so that their folders go to a backup."""
    unpatching: Collection[str] = ()
    """The skills that the user has named, and so may lose their patches. For any other, that takes `--force`."""
    linking: Mapping[str, Link | None] = {}
    """The links to make, by installed name. None ends one."""

    # The pins. Any other stays, if it still satisfies the manifest.
    added: Mapping[str, Fetched] = {}
    """The skills to lock just as they were fetched."""
    update: Collection[str] = ()
    """The skills to look up again."""
    on_patch_conflict: Literal["fail", "preview", "keep"] = "fail"
    """With "keep", a patch's lines replace an update's. "preview" shows that, and warns that `update` would fail."""
    skipped: Collection[str] = ()
    """The skills not to resolve, nor anything that only they need."""
    frozen: bool = False
    """Whether any change to the lock is an error."""

    # Failures. Any other skill that fails is skipped.
    roles: Mapping[str, Role] = {}
    """The skills that the command was given. It fails if none of them is left."""
    leaving: Collection[str] = ()
    """The skills that are being uninstalled, all or none."""
    faults: Sequence[Fault] = ()
    """What has failed before the goal was complete, such as the listing of a followed source."""


def essential(names: Iterable[str]) -> dict[str, Role]:
    return dict.fromkeys(names, Role.ESSENTIAL)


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


class Cause(NamedTuple):
    """A skill's error, and the skills that cannot change because of it: itself, and all that depend on it."""

    name: str
    error: SkillError
    affected: frozenset[str]


class Resolution(Placement):
    """What a goal has come to so far: the skills that are resolved or skipped, and the project that has both."""

    def __init__(
        self, state: State, goal: Goal, skills: ResolvedSkills, skipped: Collection[str], causes: Sequence[Cause] = ()
    ) -> None:
        """A skipped skill keeps its lock entry and those of its dependencies. If it was followed, it still is."""
        still_followed = state.no_longer_followed(goal.manifest).intersection(skipped)
        kept = {name: state.manifest.skills[name] for name in sorted(still_followed)}
        manifest = goal.manifest._replace(skills={**kept, **goal.manifest.skills})
        super().__init__(manifest, {**entries_for(state.lock, skipped), **to_lock(skills)})
        self.goal: Final = goal
        self.skills: Final = skills
        self.skipped: Final = frozenset(skipped)
        self.causes: Final = causes
        self.links: Final = {name: link for name, link in {**state.links, **goal.linking}.items() if link}
        self.standing_links: Final = {name: link for name, link in state.links.items() if name not in goal.linking}
        """The links that the command neither makes nor ends."""

    @property
    def affected(self) -> set[str]:
        """The skills that a failure has left at their pins, or skipped."""
        return {name for cause in self.causes for name in cause.affected}


def to_lock(skills: ResolvedSkills) -> Lock:
    return {name: skill.entry for name, skill in skills.items()}


def with_description(entry: LockEntry, package: Package) -> LockEntry:
    """Returns the entry with the fields that `list` shows taken from the package."""
    return entry._replace(
        format=package.format,
        description=one_line(without_hidden(package.description)),
        explicit_only=package.explicit_only,
        members=tuple(member_names(package, entry.name)),
    )


def lock_changes(session: ProjectSession, old: Lock, new: Lock, resolved: ResolvedSkills) -> list[Change]:
    """Returns a change for each entry that differs, by name. `resolved` has what the resolver knows of `new`."""
    limits = session.limits
    changes = []
    for name in sorted({*old, *new}):
        if old.get(name) == new.get(name):
            continue
        before = locked_version(session, old[name]) if name in old else None
        if skill := resolved.get(name):
            changes.append(Change(name, before, resolved_version(session, skill), limits, skill.reason))
        else:
            changes.append(Change(name, before, locked_version(session, new[name]) if name in new else None, limits))
    return changes


def known_tag(session: ProjectSession, entry: LockEntry) -> str | None:
    """Returns the tag that an entry's range came to, or the one that its `ref` names. No host is asked.

    The lock does not say whether a name is a tag's. A version is taken for one, unless it was last seen as a branch.
    """
    if entry.tag:
        return entry.tag
    ref = session.workspace.parse(entry.ref)
    if not ref.rev or ref.rev.kind != "named" or ref.rev.text.startswith(BRANCHES):
        return None
    if seen := session.library.open(entry.parsed_pin(session.workspace).start.source).last_answer(ref.rev):
        return seen.tag
    from canarchy_skills.formats.releases import Release  # Most skills follow the default branch.

    name = ref.rev.text
    return name.removeprefix(TAGS) if name.startswith(TAGS) or Release.of(name) else None


def locked_version(session: ProjectSession, entry: LockEntry) -> PinnedVersion:
    """Returns the version that an entry records. It is fetched only on demand, and then with no question."""
    return PinnedVersion(
        pin=session.pin(entry),
        source_ref=entry.source_ref,
        sha256=entry.sha256,
        fetch=cache(partial(session.try_fetch, entry)),
        follows=session.reference(entry.ref).rev,
        tag=known_tag(session, entry),
        patch_sha256=entry.patch_sha256,
        dependencies=entry.dependencies,
    )


def resolved_version(session: ProjectSession, skill: ResolvedSkill) -> PinnedVersion:
    return locked_version(session, skill.entry)._replace(fetch=lambda: skill.fetched)

"""`update` moves pins to the latest that skills.toml allows, and `outdated` says which it would move."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from canarchy_skills.formats.releases import Release
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.releases import newer_release
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Failures
from canarchy_skills.model.revision import exact_text, is_range
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.project.commands.names import these_or_all
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install.changes import Changes
from canarchy_skills.project.pipeline import Pipeline, install
from canarchy_skills.project.resolution import Goal, Resolution, lock_changes
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.updates.change import Change, Reason

_NOTES: dict[Reason | None, str] = {
    "commit-gone": "has the same files, but its locked commit is gone",
    "policy": "has the same files, but the policy refuses its locked commit",
    "dependencies": "has the same files, but its bundle has other dependencies",
}


@dataclass(frozen=True)
class Outdated:
    """A skill that would change."""

    name: str
    action: str | None
    """added, removed or updated"""
    revision: str | None
    """None for a skill that would be added, or that is in the project's own folder. `latest` is likewise."""
    latest: str | None
    moved_to: str | None
    """Its new folder in its source, if it has one."""
    is_commit_gone: bool
    """Whether only its pin would change, because a forced push has taken the locked commit away."""
    tag: str | None
    """The tag of `revision`, if that is known."""
    latest_tag: str | None
    note: str = field(repr=False)
    """What a person should know beyond the revisions, or nothing."""

    @classmethod
    def of(cls, change: Change, **more_fields: Any) -> Self:
        note = f"moved to {change.moved_to}" if change.moved_to else _NOTES.get(change.reason, "")
        return cls(
            change.name,
            change.action,
            *change.revisions,
            change.moved_to,
            change.reason == "commit-gone",
            *change.tags,
            note,
            **more_fields,
        )


@dataclass(frozen=True)
class NewerRelease:
    """A release that `update` does not take, because a tag or a range constrains the skill."""

    name: str
    held_at: str
    tag: str
    ref: str
    """What `add` takes to move the skill there."""


class OutdatedSkills(list[Outdated]):
    """The skills that an update would change, and in `newer_releases` those that it would leave behind."""

    def __init__(self, skills: Iterable[Outdated], newer_releases: Sequence[NewerRelease]) -> None:
        super().__init__(skills)
        self.newer_releases = newer_releases


def update(session: ProjectSession, words: Sequence[str]) -> Changes:
    """Updates the skills that these words mean, or all of them."""
    goal = _goal(session, words)
    manifest = goal.manifest
    for name in sorted(manifest.skills.keys() & goal.update) if words else ():
        ref = session.workspace.parse(manifest.skills[name].ref)
        if ref.source and ref.source.kind == "git" and exact_text(ref.rev):
            add = session.workspace.command("add", f"{name}@HEAD")
            text = f"{name} stays, as skills.toml names its commit. To follow the default branch, run {add}."
            session.warn(KindedWarning(text, MessageKind("skills stay, as skills.toml names their commits", ""), name))
    return install(session, goal)


def _goal(session: ProjectSession, words: Sequence[str]) -> Goal:
    session.state.require_manifest()
    if session.state.manifest.follows:
        from canarchy_skills.project.commands.follow import update_goal  # Most projects follow no source.

        return update_goal(session, words or ["*"])
    return Goal(session.state.manifest, update=these_or_all(session, words))


def outdated(session: ProjectSession, words: Sequence[str]) -> OutdatedSkills:
    """Returns the skills whose pins an update of these, or of all, would change."""
    goal = preview(session, words)
    pipeline = Pipeline(session, goal)
    skills = pipeline.resolution.skills
    releases = []
    failures = Failures[str]()
    for name in sorted(skills.keys() & goal.manifest.skills.keys() & set(goal.update)):
        with failures.catching(name):
            if release := _newer_release(session.library, name, skills[name].fetched):
                releases.append(release)
    pipeline.skip(failures.items())
    warnings = {_newer_release_warning(goal.manifest, it): it.name for it in releases}  # A followed source has one.
    for warning, name in warnings.items():
        session.warn(KindedWarning(warning, MessageKind("skills have newer releases than skills.toml allows"), name))
    rows = map(Outdated.of, pin_changes(session, pipeline.resolution))
    return pipeline.finish(OutdatedSkills(rows, releases))


def preview(session: ProjectSession, words: Sequence[str]) -> Goal:
    """Returns the goal of an update, but allows hidden text and clashes with patches, which a reader needs to see."""
    goal = _goal(session, words)
    requirements = {name: skill._replace(allow_hidden_text=True) for name, skill in goal.manifest.skills.items()}
    return goal._replace(manifest=goal.manifest._replace(skills=requirements), on_patch_conflict="preview")


def _newer_release(library: Session, name: str, latest: Fetched) -> NewerRelease | None:
    """Returns the newest release, if a skill's tag or range keeps `update` from it."""
    named = latest.parsed_pin.start
    if not latest.tag or (library.settings.offline and not named.source.is_path):
        return None
    newest = newer_release(library.open(named.source), latest.tag)
    if not newest:
        return None
    rev = f"^{newest.version}" if is_range(latest.requested) else newest.tag
    return NewerRelease(name, str(latest.requested), newest.tag, f"{name}@{rev}")


def _newer_release_warning(manifest: ProjectManifest, release: NewerRelease) -> str:
    """Says how to take a newer release. A followed source's is taken by its line, or the skill would leave that."""
    name = release.name
    arguments = [release.ref]
    follow = manifest.follow_of(manifest.skills[name].ref) if manifest.skills[name].is_followed else None
    newest = Release.of(release.tag)
    if follow and newest and not newest.series:
        name = follow.label.removesuffix(f"@{follow.ref.rev}")
        arguments = [manifest.workspace.to_type(name) + release.ref.removeprefix(release.name), "--follow"]
    add = manifest.workspace.command("add", *arguments)
    return f"{name} is constrained to {release.held_at}. For {release.tag}, the newest release, run {add}."


def pin_changes(session: ProjectSession, resolution: Resolution) -> list[Change]:
    """Returns the changes of a resolution that are not only to a patch or to a skill's options."""
    changes = lock_changes(session, session.state.lock, resolution.lock, resolution.skills)
    return [change for change in changes if change.action in ("added", "removed", "updated")]

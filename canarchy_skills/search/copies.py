"""Ranks the copies of a skill that one source has under one name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

from canarchy_skills.model.paths import base, parent, slug
from canarchy_skills.model.protocols import Warn
from canarchy_skills.references.reference import AgentFolders


class Namesake(Protocol):
    """A skill's name, and its path in its source."""

    @property
    def name(self) -> str: ...

    @property
    def subpath(self) -> str: ...


C = TypeVar("C", bound=Namesake)


class Rank(NamedTuple):
    """Sorts first the copy that a person would point to."""

    is_misnamed: bool
    is_outside_skills: bool
    is_hidden: bool
    depth: int
    path: str

    @property
    def is_canonical(self) -> bool:
        """Whether the copy is at `skills/NAME`."""
        return not self.is_misnamed and not self.is_outside_skills


def rank(copy: Namesake, *, by_name: bool = True) -> Rank:
    """Returns a copy's rank. Without `by_name`, its folder need not have its name, as among identical copies."""
    path = copy.subpath
    return Rank(
        is_misnamed=by_name and slug(base(path)) != slug(copy.name),
        is_outside_skills=parent(path) != "skills",
        is_hidden="/." in f"/{path}" and path != ".",
        depth=path.count("/"),
        path=path,
    )


def best_copies(copies: Sequence[C], agents: AgentFolders | None = None, warn: Warn = lambda text: None) -> list[C]:
    """Returns the one of these differing copies that their name means, or all of them if no rule decides.

    That is the copy at `skills/NAME` or else, if there is a build for each agent, the one that suits `agents`.
    """
    first = min(copies, key=rank, default=None)
    if first and rank(first).is_canonical:
        return [first]
    build = _best_build(builds_among(copies), agents, warn) if agents else None
    return [build] if build else list(copies)


def agent_folder(copy: Namesake) -> str | None:
    """Returns the folder that a copy is in, if that is one such as `.claude/skills` at the source's root."""
    match = re.match(r"\.[\w-]+/skills(?=/)", copy.subpath)
    return match[0] if match else None


def builds_among(copies: Sequence[C]) -> dict[str, C]:
    """Returns the copies in agents' folders, by that folder, if there are several."""
    builds = {folder: copy for copy in copies if (folder := agent_folder(copy))}
    return builds if len(builds) > 1 else {}


def _best_build(builds: dict[str, C], agents: AgentFolders, warn: Warn) -> C | None:
    """Returns the build that suits the most agents, or else the shared one."""
    suited = {agent: [folder for folder in folders if folder in builds] for agent, folders in agents.by_agent}
    first_choices = [folders[0] for folders in suited.values() if folders]

    def merit(folder: str) -> tuple[int, bool, bool]:
        suits = sum(folder in folders for folders in suited.values())
        return suits, set(first_choices) == {folder}, folder == agents.shared

    fallback = [agents.shared] if agents.shared in builds else []
    best = max(first_choices + fallback, key=merit, default=None)
    if best is None:
        return None
    others = [agent for agent, folders in suited.items() if folders and best not in folders]
    if others:
        name = builds[best].name
        warn(f"{name} has a build for each agent, and a project has one: {', '.join(others)} also gets that in {best}.")
    return builds[best]

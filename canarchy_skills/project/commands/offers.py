"""Narrows a source's skills to those that its publisher means for users, with the build that suits the agents."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.install.agents import SHARED, build_folders
from canarchy_skills.library import Library
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, parent, slug, within
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.reference import Reference
from canarchy_skills.model.skill import ENTRY
from canarchy_skills.model.text.wording import command_hint, first_few

if TYPE_CHECKING:
    from canarchy_skills.library.search_result import SearchResult

_AGENT_FOLDER = re.compile(r"\.[\w-]+/skills(?=/)")
_TEMPLATE_PATH = re.compile(r"(?i)templates?(/.*)?|(.*/)?[_.]template")
_TEMPLATE_NAMES = {"template-skill", "skill-template", "your-skill-name"}
_SAMPLE_PATH = re.compile(r"(?i)(docs?|examples?|samples?)/.*")
_MOST_NAMES_SHOWN = 5


class Offer(NamedTuple):
    """A skill in a source, and a reference to it."""

    result: SearchResult
    ref: Reference

    @property
    def name(self) -> str:
        """The name that it would be installed under."""
        return slug(self.result.name)

    @property
    def manifest_path(self) -> str:
        """Where its manifest is in its source. A catalog's entry has none."""
        return self.result.metadata.get("manifest_path") or ""

    @property
    def folder(self) -> str:
        return parent(self.manifest_path)

    @property
    def agent_folder(self) -> str | None:
        """The folder that it is in, if that is one such as `.claude/skills` at the source's root."""
        match = _AGENT_FOLDER.match(self.folder)
        return match[0] if match else None


def for_users(library: Library, ref: Reference, agents: Sequence[str], asked_for: Sequence[str] = ()) -> list[Offer]:
    """Returns what `--all`, `--list` and the checklist offer of a source.

    It warns of what they leave out, except for the skills that were `asked_for` by name.
    """
    by_name = _by_name(_without_parts(_all_in(library, ref)))
    if not by_name:
        hint = "Check the address. After # goes a folder, and after @ a branch or a tag."
        raise SkillError(Code.NOT_FOUND, f"{ref.text} holds no skill.", hint)
    offers = [offer for copies in by_name.values() for offer in copies if not _is_internal(offer)]
    offers = [offer for offer in offers if not _is_template(offer)] or offers
    offers = _without_development_skills(offers)
    kept = _by_name(offers)
    left_out = sorted(by_name.keys() - kept.keys() - set(map(slug, asked_for)))
    names = first_few(left_out, _MOST_NAMES_SHOWN)
    hint = "--skill NAME adds one all the same."
    if not kept and not asked_for:
        raise SkillError(Code.NOT_FOUND, f"{ref.text} holds only internal skills: {names}.", hint)
    if left_out:
        library.warn(f"Left out, as internal, a template or for work on {ref.text} itself: {names}. {hint}")
    return [offer for copies in kept.values() for offer in _best_build(copies, agents, library.warn)]


def one_of_each_name(offers: Sequence[Offer], warn: Warn) -> list[Offer]:
    """Keeps one of the differing skills that share a name: one in a folder of that name if any, and the least deep."""

    def rank(offer: Offer) -> tuple[bool, int, str]:
        return slug(base(offer.folder)) != offer.name, offer.folder.count("/"), offer.folder

    kept = []
    for name, copies in _by_name(offers).items():
        first, *others = sorted(copies, key=rank)
        kept.append(first)
        for other in others:
            command = command_hint("add", other.result.source_ref, "--as", "NAME")
            warn(f"Several skills are called {name}, and only one is added. For another, run {command}.")
    return kept


def named(library: Library, place: Reference, name: str, agents: Sequence[str]) -> list[Offer]:
    """Returns the skills of this name in a source, a folder or a provider. Of builds for several agents it is one."""
    copies = _by_name(_all_in(library, place)).get(slug(name), [])
    return _best_build(copies, agents, library.warn)


def build_for(library: Library, ref: Reference, agents: Sequence[str]) -> Reference:
    """Returns `ref` or, if it is a name with a build for each agent, the build for these."""
    if ref.plugin or not ref.skill or "/" in ref.skill or not (ref.source or ref.provider):
        return ref
    found = named(library, ref._replace(skill=None), ref.skill, agents)
    return found[0].ref if len(found) == 1 and found[0].agent_folder else ref


def _all_in(library: Library, place: Reference) -> list[Offer]:
    return [Offer(result, ref) for result, ref in library.offered(place)]


def _without_parts(offers: Sequence[Offer]) -> list[Offer]:
    """Drops each `SKILL.md` inside a GPT skill, which is installed with that skill."""
    gpt_folders = {offer.folder for offer in offers if base(offer.manifest_path) == "MANIFEST.json"}

    def is_part(offer: Offer) -> bool:
        is_inside = any(within(offer.folder, folder) for folder in gpt_folders)
        return is_inside and base(offer.manifest_path) == ENTRY

    return [offer for offer in offers if not is_part(offer)]


def _by_name(offers: Sequence[Offer]) -> dict[str, list[Offer]]:
    by_name: dict[str, list[Offer]] = {}
    for offer in offers:
        by_name.setdefault(offer.name, []).append(offer)
    return by_name


def _is_internal(offer: Offer) -> bool:
    extra = offer.result.metadata.get("metadata")
    return isinstance(extra, Mapping) and str(extra.get("internal")).lower() == "true"


def _is_template(offer: Offer) -> bool:
    return offer.name in _TEMPLATE_NAMES or bool(_TEMPLATE_PATH.fullmatch(offer.folder))


def _without_development_skills(offers: list[Offer]) -> list[Offer]:
    """Drops the skills in the repository's own agents' folders, if it publishes others elsewhere.

    Those that a plugin lists, or that are built for several agents, are published there.
    """
    in_agent_folders = {offer.name for offer in offers if offer.agent_folder}
    elsewhere = [offer for offer in offers if offer.name not in in_agent_folders]
    if all(_SAMPLE_PATH.fullmatch(offer.folder) for offer in elsewhere):
        return offers
    built = {name for name, copies in _by_name(offers).items() if len(_builds(copies)) > 1}
    return [offer for offer in offers if not offer.agent_folder or offer.result.plugin or offer.name in built]


def _builds(copies: Sequence[Offer]) -> dict[str, Offer]:
    """Returns those copies of one skill that are in agents' folders, by that folder."""
    return {offer.agent_folder: offer for offer in copies if offer.agent_folder}


def _best_build(copies: list[Offer], agents: Sequence[str], warn: Warn) -> list[Offer]:
    """Returns the build that suits the most agents, or else the shared one. Other differing copies are all returned."""
    builds = _builds(copies)
    if len(builds) < 2:
        return copies
    suited = {agent: [folder for folder in build_folders(agent) if folder in builds] for agent in agents}
    first_choices = [folders[0] for folders in suited.values() if folders]

    def merit(folder: str) -> tuple[int, bool, bool]:
        suits = sum(folder in folders for folders in suited.values())
        return suits, set(first_choices) == {folder}, folder == SHARED

    fallback = [SHARED] if SHARED in builds else []
    best = max(first_choices + fallback, key=merit, default=None)
    if best is None:
        return copies
    others = [agent for agent, folders in suited.items() if folders and best not in folders]
    if others:
        name = builds[best].result.name
        warn(f"{name} has a build for each agent, and a project has one: {', '.join(others)} also gets that in {best}.")
    return [builds[best]]

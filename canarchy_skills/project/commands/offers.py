"""Narrows a source's skills to those that its publisher means for users, with the build that suits the agents."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.install.agents import SHARED, build_folders
from canarchy_skills.library.offers import offered
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import base, parent, slug, within
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.wording import command_hint, first_few
from canarchy_skills.references.reference import AgentFolders, Reference
from canarchy_skills.search.copies import agent_folder, best_copies, builds_among, rank

if TYPE_CHECKING:
    from canarchy_skills.library.search_result import SearchResult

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
    def subpath(self) -> str:
        """The folder of its manifest."""
        return parent(self.manifest_path)


def for_users(library: Session, ref: Reference, agents: AgentFolders, asked_for: Sequence[str] = ()) -> list[Offer]:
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
    return [offer for copies in kept.values() for offer in best_copies(copies, agents, library.warn)]


def one_of_each_name(offers: Sequence[Offer], warn: Warn) -> list[Offer]:
    """Keeps the one that ranks first of the differing skills that share a name."""
    kept = []
    for name, copies in _by_name(offers).items():
        first, *others = sorted(copies, key=rank)
        kept.append(first)
        for other in others:
            command = command_hint("add", other.result.source_ref, "--as", "NAME")
            warn(f"Several skills are called {name}, and only one is added. For another, run {command}.")
    return kept


def named(library: Session, place: Reference, name: str, agents: AgentFolders) -> list[Offer]:
    """Returns the skills of this name in a source, a folder or a provider. Of builds for several agents it is one."""
    copies = _by_name(_all_in(library, place)).get(slug(name), [])
    return best_copies(copies, agents, library.warn)


def agent_folders(agents: Sequence[str]) -> AgentFolders:
    """Returns where a source may keep its builds for these agents."""
    return AgentFolders(tuple((agent, tuple(build_folders(agent))) for agent in agents), SHARED)


def _all_in(library: Session, place: Reference) -> list[Offer]:
    return [Offer(result, ref) for result, ref in offered(library, place)]


def _without_parts(offers: Sequence[Offer]) -> list[Offer]:
    """Drops each `SKILL.md` inside a GPT skill, which is installed with that skill."""
    gpt_folders = {offer.subpath for offer in offers if base(offer.manifest_path) == "MANIFEST.json"}

    def is_part(offer: Offer) -> bool:
        is_inside = any(within(offer.subpath, folder) for folder in gpt_folders)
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
    return offer.name in _TEMPLATE_NAMES or bool(_TEMPLATE_PATH.fullmatch(offer.subpath))


def _without_development_skills(offers: list[Offer]) -> list[Offer]:
    """Drops the skills in the repository's own agents' folders, if it publishes others elsewhere.

    Those that a plugin lists, or that are built for several agents, are published there.
    """
    in_agent_folders = {offer.name for offer in offers if agent_folder(offer)}
    elsewhere = [offer for offer in offers if offer.name not in in_agent_folders]
    if all(_SAMPLE_PATH.fullmatch(offer.subpath) for offer in elsewhere):
        return offers
    built = {name for name, copies in _by_name(offers).items() if builds_among(copies)}
    return [offer for offer in offers if not agent_folder(offer) or offer.result.plugin or offer.name in built]

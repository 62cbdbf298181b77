"""Works out which skills an `add` means: from references, whole sources, and another installer's lock."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.install.agents import SHARED, build_folders
from canarchy_skills.library.alternatives import in_our_syntax, locate_with_hint
from canarchy_skills.library.locate import offered
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, OfflineError, SkillError
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import base, parent, slug, within
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.wording import command_hint, first_few
from canarchy_skills.project import lock_check
from canarchy_skills.project.commands import npx
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.references.reference import AgentFolders, Reference, parse, parse_plugins
from canarchy_skills.search.copies import agent_folder, best_copies, builds_among, rank

if TYPE_CHECKING:
    from canarchy_skills.library.search import SearchResult

Choose = Callable[[Sequence["SearchResult"]], Sequence["SearchResult"]]
"""Picks some of a source's skills."""


class Candidate(NamedTuple):
    """One skill to add, before it is fetched."""

    ref: Reference
    typed: Reference
    """What the user wrote, which may be the whole source, or an installed name."""
    name: str | None = None
    """The name to install it under, if not its own."""


class Selection(NamedTuple):
    """The options of `add` that say which of a source's skills are meant."""

    skills: Sequence[str]
    plugins: Sequence[str]
    take_all: bool
    choose: Choose | None
    agents: AgentFolders
    """Those of the project, which choose among a skill's builds."""


def typed_candidates(
    session: ProjectSession, texts: Sequence[str], selection: Selection, name: str | None
) -> list[Candidate]:
    """Returns the skills that the typed references mean. `name` is what `--as` gave."""
    texts = in_our_syntax(session.library, texts)
    plugins = selection.plugins
    take_all = selection.take_all or "*" in selection.skills
    skills = [skill for skill in selection.skills if skill != "*"]
    if plugins and take_all:
        raise SkillError(Code.INVALID_ARGUMENTS, "--all is about skills.", "Add the plugins separately.")
    if skills and len(texts) != 1:
        raise SkillError(Code.INVALID_ARGUMENTS, "--skill goes with one source.", "Add from one source at a time.")
    candidates = [_named_candidate(session.library, texts[0], skill, selection.agents) for skill in skills]
    if plugins:
        candidates += [Candidate(ref, ref) for ref in parse_plugins(texts, plugins)]
    if not take_all and not candidates:
        candidates = _named_after_source(session.state, session.library, texts)
    if take_all or not candidates:
        selection = selection._replace(skills=skills, take_all=take_all)
        for text in texts:
            candidates += _candidates_for(session, parse(text), selection)
    if name is None:
        return candidates
    if len(candidates) != 1:
        raise SkillError(Code.INVALID_ARGUMENTS, "--as names one skill.", "Add the others separately.")
    return [candidates[0]._replace(name=name)]


def adopted_candidates(session: ProjectSession, npx_lock: Path) -> list[Candidate]:
    """Returns the skills in a lock of `npx skills`."""
    refs = npx.read(npx_lock)
    session.approvals.require_approval(ref.source for ref in refs.values())
    for name in refs:
        if "." in name:
            advice = "Delete its folder from `npx skills`, which has a dot."
            session.warn(f"{name} is installed as {slug(name)}. {advice}")
    return [Candidate(ref, ref, name) for name, ref in refs.items()]


def _candidates_for(session: ProjectSession, ref: Reference, selection: Selection) -> list[Candidate]:
    """Returns the skills that one reference means, where no `--skill` or `--plugin` narrows it."""
    if ref.plugin:
        return [Candidate(ref, ref)]
    if _is_bare_name(ref) and not selection.take_all and slug(ref.skill or "") in session.state.lock:
        return [_installed_candidate(session, ref)]
    return _expand(session.state, session.library, ref, selection)


def _named_after_source(state: State, library: Session, texts: Sequence[str]) -> list[Candidate]:
    """Returns the skills of `SOURCE NAME[@REV]…`, as `gh skill install` takes them, if the source has all those."""
    if len(texts) < 2:
        return []
    place, *names = map(parse, texts)
    if not place.source or place.skill or not all(map(_is_bare_name, names)):
        return []
    whole = _only_skill(library, place)  # This reads every manifest in one request, for the names too.
    try:
        refs = [parse(texts[0], skill=name.skill, rev=name.rev.text if name.rev else None) for name in names]
        located = [locate_with_hint(library, ref).refs for ref in refs]
    except SkillError:  # The names are then references of their own, whose fetches say what is wrong.
        return []
    if not all(located):
        return []
    paths = {found.skill for candidates in located for found in candidates}
    if whole and whole.skill not in paths and all(_is_known(state, library, name) for name in names):
        return []  # The source is one skill, and each name after it is another.
    return [Candidate(ref, ref) for ref in refs]


def _is_known(state: State, library: Session, name: Reference) -> bool:
    """Whether a bare name means an installed skill, or one of a provider."""
    return slug(name.skill or "") in state.lock or _only_skill(library, name) is not None


def _only_skill(library: Session, ref: Reference) -> Reference | None:
    """Returns the skill that `ref` means, or None unless it surely means one."""
    with suppress(SkillError):
        candidates = locate_with_hint(library, ref).refs
        if len(candidates) == 1:
            return candidates[0]
    return None


def _named_candidate(library: Session, text: str, skill: str, agents: AgentFolders) -> Candidate:
    """Returns the skill that `--skill` names in a source, or in a folder of one such as `OWNER/REPO/skills`."""
    place = parse(text)
    if place.source and place.skill:
        with suppress(SkillError):  # `parse` says more of what may have been meant.
            found = named(library, place, skill, agents)
            if len(found) == 1:
                return Candidate(found[0].ref, place)
    ref = parse(text, skill=skill)
    return Candidate(ref, ref)


def _is_bare_name(ref: Reference) -> bool:
    return not ref.source and not ref.provider


def _installed_candidate(session: ProjectSession, typed: Reference) -> Candidate:
    """Returns an installed skill from its own source, at the revision that was typed if any."""
    name = slug(typed.skill or "")
    lock_check.require(session, [name])
    entry = session.state.lock[name]
    pin = session.pin(entry)
    session.approvals.require_approval([pin.start.source])
    ref = pin.following(typed.rev or session.workspace.parse(entry.ref).rev)._replace(text=typed.text)
    return Candidate(ref, typed._replace(text=entry.named_source), name)


def _expand(state: State, library: Session, ref: Reference, selection: Selection) -> list[Candidate]:
    """Returns the one skill that `ref` means or, if it means several, all of them or the chosen ones."""
    is_provider = _is_bare_name(ref) and (ref.skill or "").lower() in library.settings.providers
    if selection.take_all:
        if not ref.source and not is_provider:
            raise SkillError(Code.INVALID_ARGUMENTS, f"{ref.text} is one skill.", "--all takes a source or a provider.")
        offered = for_users(library, ref, selection.agents, selection.skills)
        return _not_in_plugins(state, library, one_of_each_name(offered, library.warn), ref)

    is_whole_source = ref.source and not ref.skill
    is_folder_to_pick_from = ref.source and selection.choose and "/" in (ref.skill or "")
    if not (is_provider or is_whole_source or is_folder_to_pick_from):
        return [Candidate(ref, ref)]
    try:
        located, error = locate_with_hint(library, ref, prefetch=True)
    except OfflineError:  # The cache may have the skill without the rest of its source.
        return [Candidate(ref, ref)]
    means_several = not located if is_provider else len(located) > 1  # A skill's name wins over a provider's.
    if not error or not means_several:
        return [Candidate(ref, ref)]

    offered = for_users(library, ref, selection.agents)
    if len(offered) == 1 and not is_provider:
        return [Candidate(offered[0].ref, ref)]
    if not selection.choose:
        if is_provider:
            hint = f"To add one, name it, as in {state.workspace.command('add', offered[0].result.source_ref)}."
            error = error.reworded(f"{ref.text} is a provider, and not a skill.", hint)
        raise error.with_hint(f"--all adds every skill in {ref.text}.")
    chosen = {result.source_ref for result in selection.choose([offer.result for offer in offered])}
    ticked = [offer for offer in offered if offer.result.source_ref in chosen]
    return _not_in_plugins(state, library, ticked, ref)


def _not_in_plugins(state: State, library: Session, offered: Sequence[Offer], typed: Reference) -> list[Candidate]:
    """Returns these skills as candidates, less those that the project has as parts of their source's plugins."""
    plugins = [entry for entry in state.lock.values() if not entry.kind.claims_folder]
    by_member = {member: plugin for plugin in plugins for member in plugin.members}
    candidates = []
    left_out = []
    for result, ref in offered:
        plugin = by_member.get(slug(result.name))
        source = plugin.parsed_pin(state.workspace).source if plugin else None
        if source and ref.source and source.identity == ref.source.identity:
            left_out.append(result.name)
        else:
            candidates.append(Candidate(ref, typed))
    if left_out:
        library.warn(f"Left out, as the project has them in a plugin: {first_few(left_out)}.")
    return candidates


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

"""Works out which skills an `add` means: from references, whole sources, and another installer's lock."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.library.lookup.alternatives import in_our_syntax, locate_with_hint
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, OfflineError, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.wording import first_few
from canarchy_skills.project.commands import npx, offers
from canarchy_skills.project.resolve.lock_check import LockCheck
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.references.reference import AgentFolders, Reference, parse, parse_plugins

if TYPE_CHECKING:
    from canarchy_skills.library.search_result import SearchResult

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
            session.library.warn(f"{name} is installed as {slug(name)}. {advice}")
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
            found = offers.named(library, place, skill, agents)
            if len(found) == 1:
                return Candidate(found[0].ref, place)
    ref = parse(text, skill=skill)
    return Candidate(ref, ref)


def _is_bare_name(ref: Reference) -> bool:
    return not ref.source and not ref.provider


def _installed_candidate(session: ProjectSession, typed: Reference) -> Candidate:
    """Returns an installed skill from its own source, at the revision that was typed if any."""
    name = slug(typed.skill or "")
    LockCheck(session).require([name])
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
        offered = offers.for_users(library, ref, selection.agents, selection.skills)
        return _not_in_plugins(state, library, offers.one_of_each_name(offered, library.warn), ref)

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

    offered = offers.for_users(library, ref, selection.agents)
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


def _not_in_plugins(
    state: State, library: Session, offered: Sequence[offers.Offer], typed: Reference
) -> list[Candidate]:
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

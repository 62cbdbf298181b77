"""Works out which skills an `add` means: from references and whole sources."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import StrPath, read_regular_file
from canarchy_skills.install.agents import SHARED, build_folders
from canarchy_skills.library.alternatives import in_our_syntax, locate_with_hint
from canarchy_skills.library.named_providers import provider_scope
from canarchy_skills.library.offers import Offer, offered
from canarchy_skills.library.prefetch import expect_every_skill
from canarchy_skills.library.results import SearchResult
from canarchy_skills.library.session import ignore
from canarchy_skills.model.errors import Code, OfflineError, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, is_entry, is_internal
from canarchy_skills.model.paths import base, slug, within
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.source import Source, on_disk
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.model.wording import agent_options, first_few
from canarchy_skills.project import lock_check
from canarchy_skills.project.commands.names import agents_meant, with_project_agents
from canarchy_skills.project.files.follows import Follow, contains, covering, place_of
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.references.reference import AgentFolders, Reference, at_revision, parse, parse_plugins
from canarchy_skills.search.copies import agent_folder, best_copies, builds_among, rank

Choose = Callable[[Sequence[SearchResult]], Sequence[SearchResult]]
"""Picks some of a source's skills."""

_TEMPLATE_PATH = re.compile(r"(?i)templates?(/.*)?|(.*/)?[_.]template")
_TEMPLATE_NAMES = {"template-skill", "skill-template", "your-skill-name"}
_SAMPLE_PATH = re.compile(r"(?i)(docs?|examples?|samples?)/.*")
_MOST_NAMES_SHOWN = 5


class Candidate(NamedTuple):
    """One skill to add, before it is fetched."""

    ref: Reference
    typed: Reference
    """What the user wrote, which may be the whole source, or an installed name."""
    name: str | None = None
    """The name to install it under, if not its own."""
    line: Follow | None = None
    """The followed source that offers it."""


class Selection(NamedTuple):
    """The arguments of `add`: which skills are meant, and the options that each gets."""

    refs: Sequence[str]
    skills: Sequence[str]
    plugins: Sequence[str]
    take_all: bool
    follow: bool
    name: str | None
    """What `--as` gave."""
    adopt: StrPath | None
    """A lock of `npx skills`."""
    choose: Choose | None
    unmanaged: bool
    """Whether to take over the skills that are in the agents' folders already."""
    agents: Sequence[str]
    no_deps: bool
    allow_hidden_text: bool

    @property
    def is_all(self) -> bool:
        return self.take_all or self.follow or "*" in self.skills

    @property
    def named_skills(self) -> list[str]:
        return [skill for skill in self.skills if skill != "*"]

    @property
    def options(self) -> list[str]:
        """The options that each skill gets, as they are typed."""
        flags = {"--no-deps": self.no_deps, "--allow-hidden-text": self.allow_hidden_text}
        return agent_options(self.agents) + [flag for flag, is_set in flags.items() if is_set]


def offered_in(session: ProjectSession, source: str, agents: Sequence[str]) -> list[SearchResult]:
    """Returns the skills that `add --all` would take from a source, given these words after `--agent`."""
    picker = SkillPicker(session, with_project_agents(session.state, agents_meant(session.workspace, agents)))
    [text] = in_our_syntax(session.library, [source])
    return [offer.result for offer in picker.for_users(picker.at_present_revision(parse(text)))]


class SkillPicker:
    """Finds the skills that are meant, in the builds that suit a project's agents."""

    def __init__(self, session: ProjectSession, agents: Sequence[str], lock: Lock | None = None) -> None:
        """`lock` says which skills the project has in plugins, if an update will change that."""
        self._session = session
        self._library = session.library
        self._lock = lock or session.state.lock
        self._follows = session.state.manifest.follows
        self._offers_of = cache(self.to_follow)
        self._offers_by_place = cache(lambda ref: {place_of(offer): offer for offer in self._offers_of(ref).values()})
        plugins = [entry for entry in self._lock.values() if not entry.kind.claims_folder]
        self._plugins_by_member = {member: plugin for plugin in plugins for member in plugin.members}
        self.builds = AgentFolders(tuple((agent, tuple(build_folders(agent))) for agent in agents), SHARED)
        """Where a source may keep its builds for these agents."""

    def candidates(self, selection: Selection) -> list[Candidate]:
        """Returns the skills that the typed references mean."""
        texts = in_our_syntax(self._library, selection.refs)
        if selection.plugins and selection.is_all:
            hint = "Add the plugins separately."
            raise SkillError(Code.INVALID_ARGUMENTS, "--all and --plugin exclude each other.", hint)
        if selection.named_skills and len(texts) != 1:
            raise SkillError(Code.INVALID_ARGUMENTS, "--skill goes with one source.", "Add from one source at a time.")
        candidates = [self._named(texts[0], skill) for skill in selection.named_skills]
        if selection.plugins:
            candidates += [Candidate(ref, ref) for ref in parse_plugins(texts, selection.plugins)]
        if not selection.is_all and not candidates:
            candidates = self._named_after_source(texts)
        if selection.is_all or not candidates:
            for typed in map(parse, texts):
                is_whole = selection.is_all or (typed.source and not typed.skill)
                meant = self._meant_by(self.at_present_revision(typed) if is_whole else typed, selection)
                candidates += [each._replace(typed=each.typed._replace(rev=typed.rev)) for each in meant]
        if selection.name is not None:
            if len(candidates) != 1:
                raise SkillError(Code.INVALID_ARGUMENTS, "--as names one skill.", "Add the others separately.")
            candidates = [candidates[0]._replace(name=selection.name)]
        return [self.followed(candidate) or candidate for candidate in candidates]

    def followed(self, candidate: Candidate) -> Candidate | None:
        """Returns a skill as a followed source offers it, unless another source or revision was asked for."""
        ref = candidate.ref
        provider = self._library.settings.providers.get(ref.provider or "")
        source = parse(provider.source).source if provider else ref.source
        name = slug(ref.skill or "")
        for line in self._follows:
            is_same_source = source.identity == line.source.identity if source else _is_bare_name(ref)
            if not is_same_source or ref.plugin or ref.tail or ref.rev not in (None, line.ref.rev):
                continue
            try:
                offers = self._offers_of(line.ref)
            except SkillError:
                if name in line.exclude:  # No other source may stand in for this one.
                    raise
                continue
            at_path = self._offers_by_place(line.ref).get(place_of(ref)) if source else None
            if offer := at_path or offers.get(name):
                typed = candidate.typed if ref.source else candidate.typed._replace(text=line.label)
                return candidate._replace(ref=offer, typed=typed, line=line)
        return None

    def present_revision(self, whole: Reference) -> Revision | None:
        """Returns the revision at which a source is followed or else, with a warning, the one that its skills share."""
        if line := covering(self._follows, whole):
            return line.ref.rev
        state = self._session.state
        refs = [state.workspace.parse(requirement.ref) for requirement in state.manifest.skills.values()]
        revisions = {ref.rev for ref in refs if contains(whole, ref)}
        if len(revisions) != 1 or not (rev := revisions.pop()) or rev.is_exact:
            return None
        if rev.text != "HEAD":
            self._library.warn(
                f"Using @{rev}, as the project's skills from there do. For the default branch, name @HEAD."
            )
        return rev

    def at_present_revision(self, typed: Reference) -> Reference:
        """Returns a whole source or provider at the revision that it names, or else at its `present_revision`."""
        whole = typed
        if _is_bare_name(typed) and (provider := self._library.settings.providers.get((typed.skill or "").lower())):
            scope = provider_scope(self._library, provider)
            if scope.rev and not typed.rev:
                return typed
            whole = typed._replace(source=scope.source, skill=scope.folder or None)
        if not whole.source or whole.tail:
            return typed
        rev = typed.rev or self.present_revision(whole)
        return whole._replace(source=at_revision(whole.source, rev), rev=rev) if rev else typed

    def for_users(self, ref: Reference, asked_for: Sequence[str] = ()) -> list[Offer]:
        """Returns the skills that a source's publisher means for users: what `--all`, `--list` and the checklist offer.

        It warns of the others, except for those that were `asked_for` by name.
        """
        by_name = _by_name(_without_parts(self._offered(ref)))
        if not by_name:
            hint = "Check the address: a folder goes after #, and a branch or a tag after @."
            raise SkillError(Code.NOT_FOUND, f"{ref.text} has no skill.", hint)
        kept = _by_name(_meant_for_users([offer for copies in by_name.values() for offer in copies]))
        left_out = sorted(by_name.keys() - kept.keys() - set(map(slug, asked_for)))
        names = first_few(left_out, _MOST_NAMES_SHOWN)
        hint = f"To add one, pass --skill {left_out[0]}." if left_out else ""
        if not kept and not asked_for:
            raise SkillError(Code.NOT_FOUND, f"{ref.text} has only internal skills: {names}.", hint)
        if left_out:
            self._library.warn(f"Skipped the source's internal skills and templates: {names}. {hint}")
        return [offer for copies in kept.values() for offer in best_copies(copies, self.builds, self._library.warn)]

    def all_of(self, ref: Reference, asked_for: Sequence[str] = ()) -> list[Candidate]:
        """Returns what `--all` takes from a source."""
        expect_every_skill(self._library, ref)
        return self._not_in_plugins(_one_of_each_name(self.for_users(ref, asked_for), self._session), ref)

    def to_follow(self, ref: Reference, installed: Mapping[str, Reference] = {}) -> dict[str, Reference]:
        """Returns what `--all` would take, which may be nothing, with no warning. An installed copy keeps its name."""
        self._session.approvals.require_approval([ref.source])
        is_known = any(other.source == ref.source for other in installed.values())
        everything = self._offered(ref, allow_empty=True, is_quiet=is_known)
        places = {(name, place_of(skill)) for name, skill in installed.items()}
        offers = []
        for copies in _by_name(_meant_for_users(_without_parts(everything))).values():
            current = [offer for offer in copies if (offer.name, place_of(offer.ref)) in places]
            offers.append(min(current or best_copies(copies, self.builds, ignore), key=rank))
        return {offer.name: offer.ref for offer in offers if not self._is_in_plugin(offer)}

    def _offered(self, place: Reference, *, allow_empty: bool = False, is_quiet: bool = False) -> list[Offer]:
        try:
            return offered(self._library, place, allow_empty=allow_empty, is_quiet=is_quiet)
        except SkillError as error:
            if error.code == Code.NOT_FOUND and place.skill and self._only_skill(place):  # A name, and no folder.
                raise _one_skill_error(self._session, place, error.code) from None
            raise

    def _named(self, text: str, skill: str) -> Candidate:
        """Returns the skill that `--skill` names in a source, or in a folder of one such as `OWNER/REPO/skills`."""
        place = parse(text)
        if place.source and place.skill:
            with suppress(SkillError):  # `parse` says more of what may have been meant.
                copies = [offer for offer in offered(self._library, place) if offer.name == slug(skill)]
                found = best_copies(copies, self.builds, self._library.warn)
                if len(found) == 1:
                    return Candidate(found[0].ref, place)
        ref = parse(text, skill=skill)
        return Candidate(ref, ref)

    def _named_after_source(self, texts: Sequence[str]) -> list[Candidate]:
        """Returns the skills of `SOURCE NAME[@REV]…`, as `gh skill install` takes them, if the source has all those."""
        if len(texts) < 2:
            return []
        place, *names = map(parse, texts)
        if not place.source or place.skill or not all(map(_is_bare_name, names)):
            return []
        whole = self._only_skill(place)  # This reads every manifest in one request, for the names too.
        try:
            refs = [parse(texts[0], skill=name.skill, rev=name.rev.text if name.rev else None) for name in names]
            located = [locate_with_hint(self._library, ref).refs for ref in refs]
        except SkillError:  # The names are then references of their own, whose fetches say what is wrong.
            return []
        if not all(located):
            return []
        paths = {found.skill for candidates in located for found in candidates}
        are_known = (self._is_installed(name) or self._only_skill(name) for name in names)
        if whole and whole.skill not in paths and all(are_known):
            return []  # The source is one skill, and each name after it is another.
        return [Candidate(ref, ref) for ref in refs]

    def _only_skill(self, ref: Reference) -> Reference | None:
        """Returns the skill that `ref` means, or None unless it surely means one."""
        with suppress(SkillError):
            candidates = locate_with_hint(self._library, ref).refs
            if len(candidates) == 1:
                return candidates[0]
        return None

    def _is_installed(self, ref: Reference) -> bool:
        return _is_bare_name(ref) and slug(ref.skill or "") in self._lock

    def _meant_by(self, ref: Reference, selection: Selection) -> list[Candidate]:
        """Returns the one skill that `ref` means or, if it means several, all of them or the chosen ones."""
        if ref.plugin:
            return [Candidate(ref, ref)]
        if folder := _folder_around(ref, self._session.limits):
            return [Candidate(ref._replace(source=folder), ref)]
        is_provider = _is_bare_name(ref) and (ref.skill or "").lower() in self._library.settings.providers
        if selection.is_all:
            if not ref.source and not is_provider:
                raise _one_skill_error(self._session, ref)
            return self.all_of(ref, selection.named_skills)
        if self._is_installed(ref):
            return [self._installed(ref)]
        if _is_bare_name(ref) and (followed := self._named_in_follows(ref)):
            return [followed]
        is_folder_to_pick_from = selection.choose and "/" in (ref.skill or "")
        if is_provider or (ref.source and (not ref.skill or is_folder_to_pick_from)):
            return self._chosen(ref, selection.choose, is_provider=is_provider)
        return [Candidate(ref, ref)]

    def _installed(self, typed: Reference) -> Candidate:
        """Returns an installed skill from its own source, at the revision that was typed if any."""
        session = self._session
        entry = self._lock[slug(typed.skill or "")]
        lock_check.require(session, [entry.name])
        pin = session.pin(entry)
        session.approvals.require_approval([pin.start.source])
        ref = pin.following(typed.rev or session.workspace.parse(entry.ref).rev)._replace(text=typed.text)
        return Candidate(ref, typed._replace(text=entry.named_source), entry.name)

    def _named_in_follows(self, typed: Reference) -> Candidate | None:
        """Returns the skill of this name in a followed source, at the revision that was typed if any."""
        found = self.followed(Candidate(typed._replace(rev=None), typed))
        return found._replace(ref=found.ref._replace(rev=typed.rev), line=None) if found and typed.rev else found

    def _chosen(self, ref: Reference, choose: Choose | None, *, is_provider: bool) -> list[Candidate]:
        """Returns the only skill in a source, a folder or a provider, or else those that the user picks."""
        try:
            located, error = locate_with_hint(self._library, ref, prefetch=True)
        except OfflineError:  # The cache may have the skill without the rest of its source.
            return [Candidate(ref, ref)]
        means_several = not located if is_provider else len(located) > 1  # A skill's name wins over a provider's.
        if not error or not means_several:
            return [Candidate(ref, ref)]

        offers = self.for_users(self.at_present_revision(ref))
        if len(offers) == 1 and not is_provider:
            return [Candidate(offers[0].ref, ref)]
        if not choose:
            message = f"{ref.text} is a provider, not a skill." if is_provider else error.message
            message += " Without --skill or --all, none is added."
            listing = self._session.workspace.command("add", ref.text, "--list")
            raise error.amended(message, f"Run {listing} to see them.")
        chosen = {result.source_ref for result in choose([offer.result for offer in offers])}
        return self._not_in_plugins([offer for offer in offers if offer.result.source_ref in chosen], ref)

    def _not_in_plugins(self, offers: Sequence[Offer], typed: Reference) -> list[Candidate]:
        """Returns these skills as candidates, less those that the project has as parts of their source's plugins."""
        if left_out := [offer.result.name for offer in offers if self._is_in_plugin(offer)]:
            self._library.warn(f"Skipped skills that an installed plugin already has: {first_few(left_out)}.")
        return [Candidate(offer.ref, typed) for offer in offers if not self._is_in_plugin(offer)]

    def _is_in_plugin(self, offer: Offer) -> bool:
        plugin = self._plugins_by_member.get(offer.name)
        source = offer.ref.source
        return bool(plugin and source and self._session.pin(plugin).source.identity == source.identity)


def _one_skill_error(session: ProjectSession, ref: Reference, code: str = Code.INVALID_ARGUMENTS) -> SkillError:
    message = f"{ref.text} is one skill, not a source or a folder of skills."
    return SkillError(code, message, f"Run {session.add_command(ref.text)}.")


def _folder_around(ref: Reference, limits: Limits) -> Source | None:
    """Returns the folder of a local `SKILL.md`, if it has that skill's name. A pin of the file means only the file."""
    if not ref.source or not ref.source.path or ref.rev or ref.skill:
        return None
    file = Path(ref.source.path)
    if not is_entry(file.name) or not os.path.isfile(file):
        return None
    from canarchy_skills.formats import agent_skill
    from canarchy_skills.formats.documents import text_in

    with suppress(OSError):  # Its fetch says why it cannot be read.
        name = text_in(agent_skill.read(read_regular_file(file, limits.entry_bytes), limits).values.get("name"))
        if slug(name) and slug(name) == slug(file.parent.name):
            return on_disk(str(file.parent))
    return None


def _is_bare_name(ref: Reference) -> bool:
    return not ref.source and not ref.provider


def _one_of_each_name(offers: Sequence[Offer], session: ProjectSession) -> list[Offer]:
    """Keeps the one that ranks first of the differing skills that share a name."""
    kept = []
    for name, copies in _by_name(offers).items():
        first, *others = sorted(copies, key=rank)
        kept.append(first)
        for number, other in enumerate(others, 2):
            command = session.add_command(other.result.source_ref, "--as", f"{name}-{number}")
            text = f"Several skills are called {name}, and only one is added. For another, run {command}."
            session.warn(KindedWarning(text, MessageKind("names are shared, and one skill of each is added"), name))
    return kept


def _without_parts(offers: Sequence[Offer]) -> list[Offer]:
    """Drops each `SKILL.md` inside a GPT skill, which is installed with that skill."""

    def manifest_name(offer: Offer) -> str:
        return base(offer.result.metadata.get("manifest_path") or "")

    gpt_folders = {offer.subpath for offer in offers if manifest_name(offer) == "MANIFEST.json"}

    def is_part(offer: Offer) -> bool:
        is_inside = any(within(offer.subpath, folder) for folder in gpt_folders)
        return is_inside and manifest_name(offer) == ENTRY

    return [offer for offer in offers if not is_part(offer)]


def _by_name(offers: Sequence[Offer]) -> dict[str, list[Offer]]:
    by_name: dict[str, list[Offer]] = {}
    for offer in offers:
        by_name.setdefault(offer.name, []).append(offer)
    return by_name


def _meant_for_users(offers: Sequence[Offer]) -> list[Offer]:
    public = [offer for offer in offers if not is_internal(offer.result.metadata)]
    return _without_development_skills([offer for offer in public if not _is_template(offer)] or public)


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

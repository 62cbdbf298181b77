"""Follows whole sources: makes the line for `add --follow`, and finds the skills that are new, moved or gone."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from canarchy_skills.library import named_providers
from canarchy_skills.library.alternatives import in_our_syntax
from canarchy_skills.library.fetch import Request
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, Fault, HttpStatusError, SkillError, disk_errors
from canarchy_skills.model.paths import lookup_names, slug
from canarchy_skills.project.commands.candidates import Candidate, Selection, SkillPicker
from canarchy_skills.project.commands.names import meaning_of, not_installed_error
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.follows import Follow, contains, place_of
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.files.manifest import ProjectManifest, Requirement, is_name
from canarchy_skills.project.resolution import Goal, with_description
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.references.reference import Reference, format_reference, parse


class Start(NamedTuple):
    """What an `add` starts from."""

    line: Follow | None
    """The line that `--follow` writes."""
    goal: Goal
    candidates: Sequence[Candidate]
    """The skills that are left for `add` to take."""


def start(session: ProjectSession, picker: SkillPicker, selection: Selection) -> Start:
    """Follows a source or a provider.

    If the project follows it already, its skills keep their pins or, if the revision is another, go to that one.
    """
    if len(selection.refs) != 1 or selection.named_skills or selection.plugins or selection.name:
        hint = "Give one source, with no --skill, --plugin or --as."
        raise SkillError(Code.INVALID_ARGUMENTS, "--follow takes every skill of one source.", hint)
    [typed] = in_our_syntax(session.library, selection.refs)
    scope = _scope_meant(session.library, typed)
    session.approvals.approve([scope.source])
    scope = scope._replace(rev=scope.rev or picker.present_revision(Reference("", scope.source, skill=scope.folder)))
    line = _line_for(session.state, picker, scope, typed, selection)
    old = session.state.manifest
    others = [follow for follow in old.follows if not follow.overlaps(line)]
    goal = Goal(old.with_follows([*others, line])._replace(listed=old.listed | {line.label}))
    as_typed = line._replace(ref=line.ref._replace(source=scope.source)) if scope.source.typed_url else line
    if len(others) == len(old.follows):
        return Start(line, goal, picker.all_of(as_typed.ref))

    offers = _offered(session, goal.manifest, as_typed)  # This raises for a revision that the source lacks.
    if line.label not in old.listed:
        return Start(line, refreshed(session, goal, [as_typed]), [])
    members = goal.manifest.members(line)
    provided = _places_of_lines(old)
    new = [ref for name, ref in offers.items() if name not in members and place_of(ref) not in provided]
    return Start(line, goal, [Candidate(ref, line.ref) for ref in new])


def _scope_meant(library: Session, typed: str) -> SourceScope:
    ref = parse(typed)
    if provider := library.settings.providers.get(typed.partition("@")[0].lower()):
        scope = named_providers.provider_scope(library, provider)
        scope = scope._replace(rev=ref.rev or scope.rev)
    else:
        scope = named_providers.scope_of(library, ref)
    if scope.source.kind == "catalog":
        message = f"{ref.text} is a catalog or a site, whose entries may lead anywhere, so it cannot be followed."
        raise SkillError(Code.INVALID_ARGUMENTS, message, "Pass --all in place of --follow.")
    return scope


def _line_for(state: State, picker: SkillPicker, scope: SourceScope, typed: str, asked: Selection) -> Follow:
    """Returns the line that follows a scope. It keeps the choices of the line that it replaces."""
    workspace = state.workspace
    text = format_reference(workspace.portable(scope.source.address, typed), scope.folder, scope.rev)
    line = Follow(text, workspace.parse(text))
    for old in filter(line.overlaps, state.manifest.follows):
        if place_of(old.ref) != place_of(line.ref):
            picker.to_follow(line.ref)  # Never advise removing a source for one that cannot be followed.
            hint = f"To follow only the new one, first run {workspace.command('remove', old.label)}."
            raise SkillError(Code.CONFLICT, f"{text} overlaps {old.label}, which the project follows.", hint)
        line = old if old.label == text else old._replace(text=text, ref=line.ref)
    return line._replace(
        no_deps=line.no_deps or asked.no_deps, allow_hidden_text=line.allow_hidden_text or asked.allow_hidden_text
    )


def offering(session: ProjectSession, typed: str) -> dict[str, str]:
    """Returns the reference, by name, of the skill in a followed source that `NAME` or `SOURCE#NAME` means."""
    manifest = session.state.manifest
    for follow in manifest.follows:
        with suppress(SkillError):  # The word is then reported as not installed, which it is.
            ref = parse(typed)
            if ref.provider or ref.rev or (ref.source and ref.source.identity != follow.source.identity):
                continue
            for name, offer in _offered(session, manifest, follow).items():
                if name == slug(ref.skill or "") or place_of(offer) == place_of(ref):
                    return {name: follow.ref_for(offer)}
    raise not_installed_error(session, typed)


def with_exclusions(manifest: ProjectManifest, added: Mapping[str, Requirement]) -> ProjectManifest:
    """Returns the manifest with no added skill excluded, and with each followed one that these replace excluded."""
    refs = {name: manifest.workspace.parse(requirement.ref) for name, requirement in added.items()}
    follows = []
    for follow in manifest.follows:
        own = {word for name, ref in refs.items() if follow.covers(ref) for word in lookup_names(name, ref.skill or "")}
        replaced = [name for name in manifest.members(follow) if name in added]
        follows.append(follow._replace(exclude=tuple(name for name in (*follow.exclude, *replaced) if name not in own)))
    return manifest.with_follows(follows)


def update_goal(session: ProjectSession, words: Sequence[str]) -> Goal:
    """Returns the goal of updating these skills and sources. A skill's name may be that of a new one."""
    manifest = session.state.manifest
    names, whole, unknown = meaning_of(session, words)
    goal = Goal(manifest, update=names)
    for follow in manifest.follows:
        if follow in whole or follow in session.state.unlocked_follows:
            goal = refreshed(session, goal, [follow])
        elif unknown or not names.isdisjoint(manifest.members(follow)):
            goal = refreshed(session, goal, [follow], only={*names, *map(slug, unknown)})
    for word in unknown:
        if slug(word) not in goal.manifest.skills and not goal.faults:
            raise not_installed_error(session, word)
    return goal


def refreshed(session: ProjectSession, goal: Goal, follows: Iterable[Follow], only: Container[str] = ()) -> Goal:
    """Returns the goal with the skills that these sources offer today. With `only`, no other skill comes or goes."""
    for follow in follows:
        members = goal.manifest.members(follow)
        try:
            with disk_errors():
                lock = _with_updated_plugins(session, goal.update, follow)
                offers = _offered(session, goal.manifest, follow, lock)
        except SkillError as error:  # Its skills keep their pins, and need not each fail for the same reason.
            remove = session.workspace.command("remove", follow.label)
            hint = f"If it is gone for good, run {remove}." if members and _is_absent(error) else ""
            faults = error.amended(hint=hint, detail={"skills": members}).faults
            goal = goal._replace(update=set(goal.update).difference(members), faults=[*goal.faults, *faults])
            continue
        unoffered = [name for name in members if name not in offers and (not only or name in only)]
        goal = goal._replace(manifest=_without_gone(session, goal.manifest, unoffered))
        offers = {name: ref for name, ref in offers.items() if not only or name in only}
        goal = _with_offers(session.state, goal, follow, offers, lock)
    return goal


def _offered(
    session: ProjectSession, manifest: ProjectManifest, follow: Follow, lock: Lock | None = None
) -> dict[str, Reference]:
    """Returns the skills that a line means today, by name. Of several copies of a name, the project's stays."""
    installed = {name: session.workspace.parse(ref) for name, ref in manifest.followed.items()}
    picker = SkillPicker(session, manifest.project_agents, lock)
    return {name: ref for name, ref in picker.to_follow(follow.ref, installed).items() if name not in follow.exclude}


def _with_updated_plugins(session: ProjectSession, updating: Container[str], follow: Follow) -> Lock:
    """Returns the lock, where each plugin from a followed source has the skills that this update will give it."""
    lock = session.state.lock
    plugins = [entry for name, entry in lock.items() if name in updating and not entry.kind.claims_folder]
    requests = {
        entry.name: Request(session.reference(entry.ref), allow_hidden_text=True)
        for entry in plugins
        if session.pin(entry).source.identity == follow.source.identity
    }
    latest, _ = session.fetch_all(requests)  # The resolver reports any that fail.
    return {**lock, **{name: with_description(lock[name], plugin.package) for name, plugin in latest.items()}}


def _without_gone(session: ProjectSession, manifest: ProjectManifest, unoffered: Sequence[str]) -> ProjectManifest:
    """Drops these skills, unless they are still there and cannot be read: a typo upstream removes nothing.

    Any lines of theirs stay until the commit, in case their removal is skipped.
    """
    refs = {name: session.reference(manifest.skills[name].ref) for name in unoffered}
    found = session.fetch_each({name: Request(ref, allow_hidden_text=True) for name, ref in refs.items()})
    gone = {name for name, skill in found.items() if not isinstance(skill, SkillError) or _is_absent(skill)}
    return manifest._replace(skills={name: skill for name, skill in manifest.skills.items() if name not in gone})


def _is_absent(error: SkillError) -> bool:
    return error.code in (Code.NOT_FOUND, Code.AMBIGUOUS) and not isinstance(error, HttpStatusError)


def _with_offers(state: State, goal: Goal, follow: Follow, offers: Mapping[str, Reference], lock: Lock) -> Goal:
    """Returns the goal with a requirement for each offer whose name is free, and a fault for each of the others."""
    manifest = goal.manifest
    members = set(manifest.members(follow))
    provided = _places_of_lines(manifest)
    owners = _owners(state, manifest, lock)
    refs = {}
    faults = list(goal.faults)
    for name, ref in offers.items():
        owner = state.workspace.parse(owners[name]) if name in owners else None
        is_same_source = bool(owner and contains(follow.ref._replace(skill=None), owner))
        if name in members:
            refs[name] = follow.ref_for(ref)
        elif place_of(ref) in provided or (is_same_source and name in manifest.skills):
            continue  # The project has its own line for it.
        elif (is_same_source and name in state.lock) or (not owner and is_name(name)):
            refs[name] = follow.ref_for(ref)  # It is new, or was only a dependency so far.
        else:
            faults.append(_skipped_fault(state, follow, name, ref, owner))
    manifest = manifest.with_followed(refs)._replace(listed=manifest.listed | {follow.label})
    return goal._replace(manifest=manifest, faults=faults)


def _owners(state: State, manifest: ProjectManifest, lock: Lock) -> dict[str, str]:
    """Returns the reference of whatever has each name, or a folder of that name."""
    gone = state.no_longer_followed(manifest)
    staying = {name: entry for name, entry in lock.items() if name not in gone}
    entries = {**lockfile.by_folder_name(staying), **staying}
    owners = {name: entry.ref for name, entry in entries.items()}
    return owners | {name: requirement.ref for name, requirement in manifest.skills.items()}


def _skipped_fault(state: State, follow: Follow, name: str, ref: Reference, owner: Reference | None) -> Fault:
    """Returns the fault of a new skill that cannot have its name."""
    follow = follow._replace(text=follow.label)
    to_type = state.workspace.to_type(follow.ref_for(ref))
    add = state.workspace.command("add", to_type, "--as", f"{name}-2" if owner else "renamed")
    hint = f"Run {add} to add it under another name."
    if owner:
        message = f"{name} is new in {follow.label}, and its name is taken by {owner.text}."
        return Fault(Code.CONFLICT, message, hint, {"skills": [name]})
    return Fault(Code.UNSAFE, f"{name!r} in {follow.label} is not a safe name for a skill.", hint, {"skills": [name]})


def _places_of_lines(manifest: ProjectManifest) -> set[tuple[str, str]]:
    """Returns the skills that lines under `[skills]` ask for, under any name and at any revision."""
    refs = [requirement.ref for requirement in manifest.skills.values() if not requirement.is_followed]
    return {place_of(manifest.workspace.parse(ref)) for ref in refs}

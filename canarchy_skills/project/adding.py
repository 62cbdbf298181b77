"""What `add` is given becomes wishes: references, whole sources, and another installer's lock."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.library import Library
from canarchy_skills.library.fetching import Fetched, Request
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, parent, slug
from canarchy_skills.model.reference import Reference, at_revision, parse, spell
from canarchy_skills.model.text import decode
from canarchy_skills.project.state import State
from canarchy_skills.project.wishes import Wish, is_name

if TYPE_CHECKING:
    from canarchy_skills.library.searching import SearchResult

Choose = Callable[[Sequence["SearchResult"]], Sequence["SearchResult"]]
"""Picks some of a source's skills."""


class Candidate(NamedTuple):
    ref: Reference
    typed: str
    name: str | None = None


def candidates(library: Library, state: State, text: str, take_all: bool, choose: Choose | None) -> list[Candidate]:
    ref = parse(text)
    if not ref.source and not ref.provider and not take_all and (entry := state.lock.get(slug(ref.skill or ""))):
        return [Candidate(_repinned(state, entry.name, ref), entry.source_ref, entry.name)]
    is_provider = not ref.source and not ref.provider and (ref.skill or "").lower() in library.settings.providers
    if take_all and not ref.source and not is_provider:
        raise SkillError(Code.INVALID_ARGUMENTS, f"{ref.text} is one skill.", "--all takes a source or a provider.")
    if not take_all:
        if not choose:
            return [Candidate(ref, text)]
        try:
            library.fetch_all([Request(ref, allow_hidden_text=True)])
            return [Candidate(ref, text)]
        except SkillError as error:
            is_whole_source = error.code == Code.AMBIGUOUS and ref.source and (not ref.skill or "/" in ref.skill)
            if not is_whole_source and not (is_provider and error.code == Code.NOT_FOUND):
                raise
    from canarchy_skills.library.searching import offered

    with library.session() as session:
        offers = offered(session, ref)
    if not offers:
        raise SkillError(Code.NOT_FOUND, f"{ref.text} holds no skill.", "Check the address and the folder.")
    chosen = None if take_all or not choose else {result.source_ref for result in choose([r for r, _ in offers])}
    return [Candidate(one, text) for result, one in offers if chosen is None or result.source_ref in chosen]


def _repinned(state: State, name: str, typed: Reference) -> Reference:
    """An installed skill's own source, at the revision that was typed if any."""
    entry = state.lock[name]
    pinned = state.trusted([state.request(entry)])[0].ref
    assert pinned.source
    rev = typed.rev or state.workspace.parse(entry.ref).rev
    return Reference(typed.text, at_revision(pinned.source, rev), skill=entry.subpath, rev=rev)


def from_npx_lock(path: Path) -> Iterator[Candidate]:
    """The skills of a `skills-lock.json`. It records no commit, so each is taken as its branch is now."""
    data = read_if_there(path)
    if data is None:
        raise SkillError(Code.NOT_FOUND, f"There is no file {path}.", "Check the path.")
    try:
        for name, entry in json.loads(decode(data))["skills"].items():
            address = entry.get("sourceUrl") or entry["source"]
            folder = (entry.get("skillPath") or "").replace("\\", "/")
            folder = (parent(folder) or ".") if base(folder).lower() == "skill.md" else folder
            if entry.get("sourceType") == "local" and not Path(address).is_absolute():
                address = f"./{address}"
            elif entry.get("sourceType") == "node_modules":
                address = f"./node_modules/{address}"
            elif entry.get("sourceType") == "well-known" and "://" not in address:
                address = f"https://{address}"
            ref = parse(address, base=str(path.parent))
            if not ref.tail:
                is_one_skill = ref.source and ref.source.kind in ("archive", "site")
                skill = folder or (None if is_one_skill else name)
                ref = parse(address, skill=skill, rev=entry.get("ref") or None, base=str(path.parent))
            yield Candidate(ref, address, name)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        line = f":{error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        hint = 'It should be UTF-8 JSON like {"version": 1, "skills": {"NAME": {"source": "OWNER/REPO"}}}.'
        raise SkillError(Code.CONFIG_INVALID, f"{path}{line}: this is not a lock of `npx skills`.", hint) from None


def as_wishes(
    state: State, found: Sequence[tuple[Candidate, Fetched]], template: Wish, force: bool
) -> dict[str, tuple[Wish, Fetched]]:
    """Each skill under its installed name, with a reference that a teammate needs no provider for."""
    wishes: dict[str, tuple[Wish, Fetched]] = {}
    for candidate, fetched in found:
        if not is_name(candidate.name or slug(fetched.name)):
            message = f"{candidate.name or fetched.name!r} is not a safe name for a skill."
            raise SkillError(Code.UNSAFE, message, "Give it one with --as: letters, digits, - and _.")
        name, subpath = slug(candidate.name or fetched.name), fetched.skill.subpath
        source_ref = state.workspace.portable(fetched.source_ref, candidate.typed)
        ref = spell(source_ref, "" if subpath == "." and fetched.source.is_path else subpath, fetched.rev)
        old, rival = state.lock.get(name), wishes.get(name)
        if rival and rival[1].pin != fetched.pin:
            raise _taken(name, rival[0].ref, "Add them one at a time, the second with --as NAME.")
        if old and not force and not _is_same_place(state, old.pin, fetched):
            raise _taken(name, old.ref, "Add the new one with --as NAME, or replace the old one with --force.")
        before = state.wishes.skills.get(name) or Wish(ref)
        flags = before.no_deps or template.no_deps, before.allow_hidden_text or template.allow_hidden_text
        wishes[name] = Wish(ref, before.enabled, *flags), fetched
    return wishes


def _is_same_place(state: State, pin: str, fetched: Fetched) -> bool:
    old = state.workspace.parse(pin)
    assert old.source
    if old.source.path and fetched.source.path:
        return (
            Path(old.source.path, old.skill or "").resolve()
            == Path(fetched.source.path, fetched.skill.subpath).resolve()
        )
    is_same_source = old.source.address.removesuffix(".git") == fetched.source_ref.removesuffix(".git")
    return is_same_source and old.skill == fetched.skill.subpath


def _taken(name: str, holder: str, hint: str) -> SkillError:
    return SkillError(Code.CONFLICT, f"The name {name} is taken by {holder}.", hint)

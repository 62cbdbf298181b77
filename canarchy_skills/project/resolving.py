"""Wishes become a lock. Every pin that still answers its wish is kept, so the lock changes as little as it can."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from canarchy_skills.library import Library
from canarchy_skills.library.fetching import Fetched, Request
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, follow, slug, within
from canarchy_skills.model.reference import Reference, is_commit, is_exact, short, spell
from canarchy_skills.model.text import redact
from canarchy_skills.project import lock
from canarchy_skills.project.lock import Locked
from canarchy_skills.project.state import State
from canarchy_skills.project.wishes import Wish


class Resolution(NamedTuple):
    lock: dict[str, Locked]
    fetched: dict[str, Fetched]


class Resolver:
    """`trust` is shown the references that the project's files name, before any is read, and may refuse them."""

    def __init__(self, library: Library, state: State, trust: Callable[[list[Reference]], None]) -> None:
        self._library, self._state, self._workspace, self._trust = library, state, state.workspace, trust
        self._lock: dict[str, Locked] = {}
        self._fetched: dict[str, Fetched] = {}
        self._pinned: dict[str, Fetched] = {}  # What the old lock's pins gave.
        self._latest: dict[str, Fetched] = {}  # Those that were looked up afresh, even if their pin stays.

    def resolve(
        self,
        wishes: Mapping[str, Wish],
        *,
        fresh: Mapping[str, Fetched] = {},
        update: Collection[str] = (),
        frozen: bool = False,
    ) -> Resolution:
        """`fresh` answers new wishes. `frozen` refuses to look anything up."""
        old = self._state.lock
        kept = {name: old[name] for name, wish in wishes.items() if name in old and self._answers(old[name], wish)}
        if frozen and (unmet := [name for name in wishes if name not in kept]):
            raise stale(unmet)
        # All the pins at once, dependencies too, so that each source is asked for its skills together.
        reached = [name for name in lock.reachable(old, kept) if name in kept or name not in wishes]
        requests = {name: self._state.request(old[name]) for name in reached if name not in update}
        for name in requests.keys() & wishes.keys():
            requests[name] = requests[name]._replace(allow_hidden_text=wishes[name].allow_hidden_text)
        asked = {
            name: Request(self._workspace.parse(wish.ref), None, wish.allow_hidden_text)
            for name, wish in wishes.items()
            if name not in requests and name not in fresh
        }
        found = self._fetch(requests | asked)
        self._pinned = {name: found[name] for name in requests}
        for name, wish in wishes.items():
            if name in requests and self._is_what_was_asked(found[name], wish):
                self._keep(name, wish)
            elif frozen:
                raise stale([name])
            else:
                request = Request(self._workspace.parse(wish.ref), None, wish.allow_hidden_text)
                latest = fresh.get(name) or (found[name] if name in asked else self._fetch({name: request})[name])
                self._move(name, wish, latest, kept.get(name) if name not in requests else None)
        self._add_dependencies(update, frozen)
        if frozen and (differing := _differing(old, self._lock)):
            raise stale(differing)
        return Resolution(self._lock, self._fetched)

    def _fetch(self, requests: Mapping[str, Request]) -> dict[str, Fetched]:
        self._trust([request.ref for request in requests.values()])
        return dict(zip(requests, self._library.fetch_all(list(requests.values())), strict=True))

    def _answers(self, entry: Locked, wish: Wish) -> bool:
        """The lock's own copy of the reference is not enough: the pin beside it may have been altered."""
        if entry.ref != redact(wish.ref):
            return False
        asked, pinned = self._workspace.parse(wish.ref), self._workspace.parse(entry.pin)
        if not asked.source or asked.source.kind == "catalog":
            return True
        is_same_revision = not is_exact(asked.rev) or entry.revision in (asked.rev, "")
        return is_same_revision and _real(asked) == _real(pinned)

    def _is_what_was_asked(self, fetched: Fetched, wish: Wish) -> bool:
        word, skill = self._workspace.parse(wish.ref).skill, fetched.skill
        if not word or slug(word) in _names(fetched):
            return True
        path = follow("", word) or ""
        paths = (path,) if is_commit(fetched.revision) else (path, path.partition("/")[2])  # An archive's wrapper.
        files = (skill.manifest_in_source, skill.entry_in_source or "")
        return any(within(file, one) is not None for one in paths for file in files)

    def _keep(self, name: str, wish: Wish) -> None:
        entry = self._state.lock[name]
        self._record(name, wish, self._pinned[name], entry.source_ref)

    def _move(self, name: str, wish: Wish, latest: Fetched, old: Locked | None) -> None:
        """Lock `latest`, unless it has the bytes of `old`, which answers the same wish."""
        self._latest[name] = latest
        self._record(name, wish, latest, self._workspace.portable(latest.source_ref, wish.ref))
        if not old or old.source_ref != self._lock[name].source_ref:
            return
        if latest.is_tag and old.revision != latest.revision:
            moved = f"from {short(old.revision)} to {short(latest.revision)}"
            self._library.warn(f"The tag {latest.rev} in {old.source_ref} has moved {moved}. Tags should not move.")
        if (old.sha256, old.subpath) == (latest.sha256, latest.skill.subpath):
            self._lock[name] = self._lock[name]._replace(revision=old.revision)

    def _record(self, name: str, wish: Wish, fetched: Fetched, source_ref: str) -> None:
        source, skill = fetched.source, fetched.skill
        is_live = source.kind == "folder" and self._workspace.holds(source)
        entry = Locked(name, redact(wish.ref), source_ref, skill.subpath, no_deps=wish.no_deps)
        entry = entry._replace(allow_hidden_text=wish.allow_hidden_text)
        if not is_live:
            entry = entry._replace(revision=fetched.revision, sha256=fetched.sha256, format=skill.format)
            entry = entry._replace(description=skill.description, explicit_only=skill.explicit_only)
        self._lock[name], self._fetched[name] = entry, fetched

    def _add_dependencies(self, update: Collection[str], frozen: bool) -> None:
        waiting = list(self._lock)
        for parent in waiting:
            needs = []
            for word in () if self._lock[parent].no_deps else self._fetched[parent].skill.dependencies:
                if not (name := self._installed_as(slug(word))):
                    self._find(name := slug(word), word, parent, name in update, frozen)
                    waiting.append(name)
                skill = self._fetched[name].skill
                if skill.format == "bundle" and "mcp" in skill.metadata:
                    raise _missing(word, parent, "It is an MCP connector, which its host application must set up.")
                needs += [name] * (name != parent)
            self._lock[parent] = self._lock[parent]._replace(dependencies=tuple(sorted({*needs})))

    def _installed_as(self, wanted: str) -> str | None:
        if wanted in self._lock:
            return wanted
        holders = (n for n, one in self._fetched.items() if wanted == slug(one.name) or wanted in one.skill.members)
        return min(holders, default=None)

    def _find(self, name: str, word: str, parent: str, is_updating: bool, frozen: bool) -> None:
        """Lock a dependency: as it was; else beside its dependent; else from the active providers."""
        above, old = self._lock[parent], self._state.lock.get(name)
        latest = self._latest.get(parent, self._fetched[parent])
        follows_parent = old and parent in self._latest and old.source_ref == above.source_ref
        wish = Wish(old.ref if old else "", allow_hidden_text=above.allow_hidden_text)
        if old and name not in self._pinned and not (is_updating or follows_parent):  # It was a wish until now.
            self._pinned |= self._fetch({name: self._state.request(old)})
        if name in self._pinned and name in _names(self._pinned[name]) and not follows_parent:
            self._keep(name, wish)
            return
        if frozen:
            raise stale([name])
        if old and is_updating and not follows_parent:
            request = Request(self._workspace.parse(old.ref), None, wish.allow_hidden_text)
            self._move(name, wish, self._fetch({name: request})[name], old)
            return
        beside = Reference(word, latest.source, skill=name, rev=latest.revision if is_commit(latest.revision) else None)
        for ref in (beside, Reference(word, skill=name)) if name else ():
            try:
                [found] = self._library.fetch_all([Request(ref, None, wish.allow_hidden_text)])
            except SkillError as error:
                if error.code != Code.NOT_FOUND:
                    raise error.with_hint(f"{parent} depends on {word}.") from None
                continue
            if name in _names(found):
                rev = latest.rev if parent in self._latest else self._workspace.parse(above.ref).rev
                rev = found.rev if ref is not beside else rev if is_commit(found.revision) else None
                source_ref = self._workspace.portable(found.source_ref, above.source_ref)
                self._move(name, wish._replace(ref=spell(source_ref, found.skill.subpath, rev)), found, old)
                return
        raise _missing(word, parent, "Add it first with `skills add`, add a provider that has it, or pass --no-deps.")


def _real(ref: Reference) -> str:
    assert ref.source
    return os.path.realpath(ref.source.path) if ref.source.path else ref.source.address


def _names(fetched: Fetched) -> set[str]:
    return {slug(fetched.name), slug(base(fetched.skill.subpath))}


def _differing(old: lock.Lock, new: lock.Lock) -> list[str]:
    return [n for n in sorted({*old, *new}) if n not in old or n not in new or old[n].identity != new[n].identity]


def stale(names: list[str]) -> SkillError:
    message = f"skills.lock does not match skills.toml for {', '.join(names)}."
    return SkillError(Code.LOCK_STALE, message, "Run `skills sync`, and commit the new skills.lock.", skills=names)


def _missing(word: str, parent: str, hint: str) -> SkillError:
    message = f"{parent} depends on {word}, which is not available."
    return SkillError(Code.DEPENDENCY_MISSING, message, hint, dependency=word, required_by=parent)

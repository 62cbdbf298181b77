"""One skill's entry in the lock: how it is made, and whether it still answers what was asked for."""

from __future__ import annotations

import os
from typing import NamedTuple

from canarchy_skills.library.fetching import Fetched
from canarchy_skills.model.paths import base, follow, slug, within
from canarchy_skills.model.reference import is_commit, is_exact, short
from canarchy_skills.model.source import Source
from canarchy_skills.model.text import one_line, redact, without_hidden
from canarchy_skills.project.lock import Locked
from canarchy_skills.project.state import State
from canarchy_skills.project.wishes import Wish
from canarchy_skills.project.workspace import Workspace


class Chosen(NamedTuple):
    entry: Locked
    fetched: Fetched
    is_fresh: bool
    """Whether it was looked up just now, even if its pin stays."""


def keep(state: State, name: str, wish: Wish, pinned: Fetched) -> Chosen:
    return Chosen(_entry(state.workspace, name, wish, pinned, state.lock[name].source_ref), pinned, False)


def move(state: State, name: str, wish: Wish, latest: Fetched, old: Locked | None = None) -> Chosen:
    """Lock `latest`. The pin of `old`, which answers the same wish, stays if it gives the same bytes."""
    entry = _entry(state.workspace, name, wish, latest, state.workspace.portable(latest.source_ref, wish.ref))
    if old and old.source_ref == entry.source_ref and old.revision != entry.revision:
        if latest.is_tag:
            moved = f"from {short(old.revision)} to {short(latest.revision)}"
            state.library.warn(f"The tag {latest.rev} in {old.source_ref} has moved {moved}. Tags should not move.")
        # After a forced push, the old commit may be gone.
        if (old.sha256, old.subpath) == (entry.sha256, entry.subpath) and state.as_locked(name):
            entry = entry._replace(revision=old.revision)
    return Chosen(entry, latest, True)


def _entry(workspace: Workspace, name: str, wish: Wish, fetched: Fetched, source_ref: str) -> Locked:
    skill = fetched.skill
    entry = Locked(
        name,
        redact(wish.ref),
        source_ref,
        skill.subpath,
        no_deps=wish.no_deps,
        allow_hidden_text=wish.allow_hidden_text,
    )
    if fetched.source.kind == "folder" and workspace.holds(fetched.source):
        return entry
    return entry._replace(
        revision=fetched.revision,
        sha256=fetched.sha256,
        format=skill.format,
        description=one_line(without_hidden(skill.description)),
        explicit_only=skill.explicit_only,
    )


def has_source(workspace: Workspace, entry: Locked, wish: Wish) -> bool:
    """Whether `entry` pins the source and the commit of `wish`. Its `ref` alone could hide an altered pin."""
    if entry.ref != redact(wish.ref):
        return False
    asked, pinned = workspace.parse(wish.ref), workspace.parse(entry.pin)
    if not asked.source or asked.source.kind == "catalog":
        return True
    is_same_revision = not is_exact(asked.rev) or not entry.revision or entry.revision == asked.rev
    return is_same_revision and _place(asked.source) == _place(pinned.source)


def has_skill(workspace: Workspace, pinned: Fetched, wish: Wish) -> bool:
    """Whether a pin gave the skill that `wish` names, and not a neighbour."""
    word, skill = workspace.parse(wish.ref).skill, pinned.skill
    if not word or slug(word) in names(pinned):
        return True
    path = follow("", word) or ""
    paths = (path,) if is_commit(pinned.revision) else (path, path.partition("/")[2])  # An archive's wrapper.
    files = (skill.manifest_in_source, skill.entry_in_source or "")
    return any(within(file, one) is not None for one in paths for file in files)


def names(fetched: Fetched) -> set[str]:
    """What a skill is found by: its own name, and its folder's."""
    return {slug(fetched.name), slug(base(fetched.skill.subpath))}


def _place(source: Source | None) -> str | None:
    return source and (os.path.realpath(source.path) if source.path else source.address)

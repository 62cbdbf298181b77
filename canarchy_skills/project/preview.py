"""What an update would change, before anything is installed."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from canarchy_skills.library.fetching import Fetched
from canarchy_skills.model.text import as_text
from canarchy_skills.project.resolving import resolve
from canarchy_skills.project.state import State

_MOST_LINES = 20_000  # difflib takes time in proportion to the square of this.


class FileDiff(NamedTuple):
    path: str
    status: str
    """added, removed or changed"""
    diff: str
    """A unified diff, or a sentence where there is no text to show."""


@dataclass(frozen=True)
class Outdated:
    """`revision` is None for a dependency that would come, and `latest` for one that would go."""

    name: str
    revision: str | None
    latest: str | None


@dataclass(frozen=True)
class SkillDiff(Outdated):
    files: Sequence[FileDiff]


def outdated(state: State, names: Collection[str]) -> Iterator[tuple[Outdated, Fetched | None]]:
    # Hidden text is what a reader of the diff most needs to see. `update` still refuses it.
    wishes = {name: wish._replace(allow_hidden_text=True) for name, wish in state.wishes.skills.items()}
    resolution = resolve(state, wishes, update=names)
    for name in sorted({*state.lock, *resolution}):
        old, new = state.lock.get(name), resolution.get(name)
        if not old or not new or old.sha256 != new.entry.sha256:
            revisions = (old and old.revision) or None, (new and new.entry.revision) or None
            yield Outdated(name, *revisions), new and new.fetched


def diff(state: State, names: Collection[str]) -> list[SkillDiff]:
    changed = list(outdated(state, names))
    locked = (state.lock[item.name] for item, _ in changed if item.revision)
    old = state.fetch({entry.name: state.request(entry)._replace(allow_hidden_text=True) for entry in locked})
    return [SkillDiff(**vars(item), files=list(_files(item.name, old.get(item.name), new))) for item, new in changed]


def _files(name: str, old: Fetched | None, new: Fetched | None) -> Iterator[FileDiff]:
    before, after = ({file.path: file for file in side.listing} if side else {} for side in (old, new))
    entries = {side.skill.entry for side in (old, new) if side}
    for path in sorted({*before, *after}, key=lambda path: (path not in entries, path)):
        if (was := before.get(path)) == (now := after.get(path)):
            continue
        texts = [as_text(side.read(path)) if side and file else "" for side, file in ((old, was), (new, now))]
        notes = []
        if now and now.executable != bool(was and was.executable):
            notes.append(f"It is {'now' if now.executable else 'no longer'} executable.\n")
        if texts[0] is None or texts[1] is None:
            notes += ["The file is binary.\n"]
        else:
            notes += _unified(f"{name}/{path}", texts[0], texts[1]) or ["Its text is the same.\n"] * (not notes)
        yield FileDiff(path, "changed" if was and now else "added" if now else "removed", "".join(notes))


def _unified(label: str, old: str, new: str) -> list[str]:
    # Not `splitlines`: a form feed in a skill must not start what looks like a line of the diff.
    before, after = (
        [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else [] for text in (old, new)
    )
    if len(before) + len(after) > _MOST_LINES:
        return [
            f"--- a/{label}\n+++ b/{label}\n",
            *(f"-{line}" for line in before),
            *(f"+{line}" for line in after),
        ]
    return list(difflib.unified_diff(before, after, f"a/{label}", f"b/{label}"))

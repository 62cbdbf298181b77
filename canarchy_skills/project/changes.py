"""The one way in which a project changes: resolve, confirm, plan, apply, and say what happened."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.library import Library
from canarchy_skills.library.fetching import Fetched
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.reference import Reference
from canarchy_skills.model.source import STARTER
from canarchy_skills.model.text import counted
from canarchy_skills.project import journal
from canarchy_skills.project.installing import Installation
from canarchy_skills.project.plan import Step
from canarchy_skills.project.resolving import Resolution, Resolver
from canarchy_skills.project.state import State, enabled, not_confirmed
from canarchy_skills.project.wishes import Wishes

Confirm = Callable[[str, Sequence[str]], bool]
"""Puts a question about a list of things to the user."""


class Options(NamedTuple):
    yes: bool = False
    force: bool = False
    dry_run: bool = False
    confirm: Confirm | None = None

    def agrees(self, question: str, items: Sequence[str]) -> bool:
        return self.yes or bool(self.confirm and self.confirm(question, items))


class SkillChange(NamedTuple):
    name: str
    action: str
    """added, updated, removed, enabled or disabled"""
    pin: str
    revision: str | None
    previous: str | None


class Backup(NamedTuple):
    path: Path
    backup: Path


@dataclass(frozen=True)
class Changes:
    """What a command did or, with `dry_run`, would do: to the lock's `skills`, to folders, and to files."""

    project: Path
    dry_run: bool
    skills: Sequence[SkillChange]
    steps: Sequence[Step]
    files: Sequence[Path]
    backups: Sequence[Backup]
    count: int
    """How many skills are enabled afterwards."""


def trust(state: State, options: Options, refs: list[Reference]) -> None:
    if sources := state.unconfirmed(refs):
        if not options.agrees("This project names sources outside itself. Read them?", sources):
            raise not_confirmed(sources)
        state.memory.confirmed.update(sources)


def resolver(library: Library, state: State, options: Options) -> Resolver:
    return Resolver(library, state, lambda refs: trust(state, options, refs))


def change(
    library: Library,
    state: State,
    wishes: Wishes,
    options: Options,
    *,
    fresh: Mapping[str, Fetched] = {},
    update: Collection[str] = (),
    frozen: bool = False,
    everywhere: bool = False,
) -> Changes:
    resolution = resolver(library, state, options).resolve(wishes.skills, fresh=fresh, update=update, frozen=frozen)
    _confirm_dependencies(state, wishes, resolution, options)
    installation = Installation(library, state, wishes, resolution)
    installation.settle(force=options.force, everywhere=everywhere)
    swaps, rewrites = installation.swaps(), installation.rewrites(keep_lock=frozen)
    skills = list(_skill_changes(state, wishes, resolution))
    for name in (item.name for item in skills if item.action in ("added", "updated")):
        _caution(library, state, name, resolution.fetched[name])
    if not options.dry_run:
        journal.apply(state.workspace.journal, swaps, rewrites)
        with suppress(OSError):  # The change is made. Without this, `prune` only spares less.
            library.hold(state.lock_file.path, [state.request(entry).ref for entry in resolution.lock.values()])
    return Changes(
        project=state.workspace.root,
        dry_run=options.dry_run,
        skills=skills,
        steps=installation.steps,
        files=[rewrite.path for rewrite in rewrites if rewrite.path != state.memory.path],
        backups=[Backup(swap.path, swap.backup) for swap in swaps if swap.backup],
        count=len(enabled(wishes, resolution.lock)),
    )


def _confirm_dependencies(state: State, wishes: Wishes, resolution: Resolution, options: Options) -> None:
    new = [
        entry
        for name, entry in sorted(resolution.lock.items())
        if name not in wishes.skills and entry.source_ref != STARTER
        if name not in state.lock or state.lock[name].source_ref != entry.source_ref
    ]
    items = [f"{entry.name} from {entry.source_ref}" for entry in new]
    if new and not options.dry_run and not options.agrees(f"Install {counted(len(new), 'more skill')}?", items):
        raise SkillError(
            Code.CONFIRMATION_REQUIRED,
            f"This also installs {', '.join(items)}.",
            "Pass --yes to install them, or add the skill with --no-deps.",
            skills=[{"name": entry.name, "source_ref": entry.source_ref, "pin": entry.pin} for entry in new],
        )


def _skill_changes(state: State, wishes: Wishes, resolution: Resolution) -> Iterator[SkillChange]:
    was, will_be = {*enabled(state.wishes, state.lock)}, {*enabled(wishes, resolution.lock)}
    for name in sorted({*state.lock, *resolution.lock}):
        old, new = state.lock.get(name), resolution.lock.get(name)
        if not old or not new:
            action = "added" if new else "removed"
        elif old.pin != new.pin:
            action = "updated"
        elif (name in was) != (name in will_be):
            action = "enabled" if name in will_be else "disabled"
        else:
            continue
        entry = new or old
        assert entry
        yield SkillChange(name, action, entry.pin, (new and new.revision) or None, (old and old.revision) or None)


def _caution(library: Library, state: State, name: str, fetched: Fetched) -> None:
    """Say, in one line, what the skill can do that the user has not had from it before."""
    from canarchy_skills.formats.powers import powers
    from canarchy_skills.library.delivery import cautions

    def of(skill: Fetched) -> set[tuple[str, str, str]]:
        return {(p.kind, p.path, p.grant) for p in powers(skill.listing, skill.read, library.settings.limits)}

    for caution in cautions(fetched):
        library.warn(caution)
    gained = of(fetched)
    if gained and (old := state.lock.get(name)):
        request = state.request(old)._replace(allow_hidden_text=True)
        with suppress(SkillError):
            gained -= of(library.fetch_all(state.trusted([request]))[0])
    kinds = [kind for kind, _, _ in gained]
    parts = [counted(kinds.count("script"), "script")] * ("script" in kinds)
    parts += ["hooks"] * ("hook" in kinds) + ["tool permissions"] * ("allowed-tools" in kinds)
    if parts:
        verb = "gains" if name in state.lock else "brings"
        library.warn(f"{name} {verb} {' and '.join(parts)}. `skills audit {name}` lists them.")

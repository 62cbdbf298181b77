"""The problems that `status` reports, each with a shell command that fixes it and loses nothing."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from canarchy_skills.install.comparison import NOT_A_FOLDER
from canarchy_skills.install.loaders.base import AgentListing, ListedSkill, Skipped, identity
from canarchy_skills.model.errors import Code
from canarchy_skills.model.wording import counted, first_few, shell_word
from canarchy_skills.project.state import State
from canarchy_skills.project.status.managed import Edit, Managed
from canarchy_skills.search.overlap import overlapping

_MOST_NAMED = 8
"""The most skills that a `disable` names. For more, it names their sources."""
_MOST_COMMANDS = 3


@dataclass(frozen=True)
class StatusProblem:
    """Something wrong with what the agents load."""

    kind: Literal["edited", "refused", "gone", "missing", "over-budget", "unloadable", "duplicate", "overlap"]
    skills: Sequence[str]
    message: str
    hint: str
    """A shell command, to run in the current folder."""


class _Disable(NamedTuple):
    """A `disable` in one project."""

    state: State
    word: str
    """A locked skill's name, or a whole source."""


_Switch = _Disable | str
"""What turns a skill off, with any others that go with it. A string is a shell command."""


def problems_of(listings: Sequence[AgentListing], managed: Managed) -> list[StatusProblem]:
    """Returns the problems in the order to fix them in, since an edit stops a `disable`. Agents may share one."""
    return [
        *_edited(managed),
        *_unavailable(managed),
        *_missing(managed),
        *(problem for listing in listings if (problem := _over_budget(listing, managed))),
        *_unloadable(listings, managed),
        *_repeats("duplicate", chain.from_iterable(map(_same_name, listings)), listings, managed),
        *_repeats("overlap", _same_description(listings), listings, managed),
    ]


def _edited(managed: Managed) -> Iterator[StatusProblem]:
    are_many = sum(edit.can_be_patch for edit in managed.edits) > _MOST_COMMANDS
    for edit in sorted(managed.edits, key=lambda edit: not edit.can_be_patch):  # A backup takes all that is unsaved.
        name = edit.owner.name
        if NOT_A_FOLDER in edit.files and (target := edit.owner.state.unrecorded_link(name)):
            message = f"{name} is a link to {target} that we have no record of. To record it:"
            yield StatusProblem("edited", [name], message, _skills(edit.owner.state, "link", str(target)))
            continue
        files = first_few([file or "its folder" for file in edit.files])
        advice = "To keep them through updates:" if edit.can_be_patch else "To move all edits to a backup:"
        command = _skills(edit.owner.state, "patch", "*") if are_many and edit.can_be_patch else _settle(edit)
        yield StatusProblem("edited", [name], f"{name} has your edits, in {files}. {advice}", command)


def _settle(edit: Edit) -> str:
    """Returns the command that saves an edit, and installs the skill again."""
    owner = edit.owner
    return _skills(owner.state, "patch", owner.name) if edit.can_be_patch else _skills(owner.state, "sync", "--force")


def _unavailable(managed: Managed) -> Iterator[StatusProblem]:
    """Yields one problem for all the skills that an error concerns, with those that depend on them."""
    affected: dict[tuple[State, str, str], set[str]] = {}
    for state, cause in managed.unavailable:
        affected.setdefault((state, cause.error.code, cause.error.message), set()).update(cause.affected)
    for (state, code, reason), skills in affected.items():
        names = sorted(skills & state.manifest.skills.keys())
        message = f"{first_few(names)}: {reason}"
        words = state.in_few_words(names)
        if code == Code.POLICY_DENIED:
            yield StatusProblem("refused", names, message, _skills(state, "remove", *words))
        else:
            command = "update" if all(state.manifest.skills[name].is_followed for name in names) else "remove"
            yield StatusProblem("gone", names, f"{message} If it is gone for good:", _skills(state, command, *words))


def _missing(managed: Managed) -> Iterator[StatusProblem]:
    for state, names in managed.missing.items():
        message = f"Not installed in full, or out of date: {first_few(names)}."
        yield StatusProblem("missing", names, message, _skills(state, "sync"))


def _over_budget(listing: AgentListing, managed: Managed) -> StatusProblem | None:
    """Suggests disabling the largest skills until the rest fit or, if that takes many, the largest sources."""
    if not listing.excess:
        return None
    going = _largest(listing, lambda entry: _switch(entry, managed))
    names = [entry.name for entries in going.values() for entry in entries]
    advice = f"It fits without {counted(len(names), 'skill')}:"
    if len(going) > _MOST_NAMED:
        going = _largest(listing, lambda entry: _by_source(_switch(entry, managed)))
        advice = "Make room, then enable what you need:"
    commands = _commands(going)
    is_enough = sum(entry.chars for entries in going.values() for entry in entries) >= listing.excess
    if listing.larger_budget and (not is_enough or len(commands) > _MOST_COMMANDS):
        advice = "To make room in every prompt:"
        commands = [_command(*listing.larger_budget)]
    elif len(commands) > _MOST_COMMANDS:
        advice = f"It fits without {counted(len(names), 'skill')}. To start with the largest:"
    message = f"{listing.agent} cuts its list short. {advice}"
    return StatusProblem("over-budget", names, message, " && ".join(commands[:_MOST_COMMANDS])) if commands else None


def _largest(listing: AgentListing, switch_of: Callable[[ListedSkill], _Switch]) -> dict[_Switch, list[ListedSkill]]:
    """Returns the fewest switches that make a listing fit. Ours come first, as they are the easiest to restore."""
    entries: dict[_Switch, list[ListedSkill]] = {}
    for entry in listing.entries:
        if entry.chars:
            entries.setdefault(switch_of(entry), []).append(entry)
    sizes = {switch: sum(entry.chars for entry in own) for switch, own in entries.items()}
    going = {}
    excess = listing.excess
    for switch in sorted(sizes, key=lambda switch: (isinstance(switch, str), -sizes[switch])):
        if excess > 0:
            going[switch] = entries[switch]
            excess -= sizes[switch]
    return going


def _unloadable(listings: Sequence[AgentListing], managed: Managed) -> Iterator[StatusProblem]:
    agents: dict[Skipped, list[str]] = {}
    for listing in listings:
        for skipped in listing.skipped:
            agents.setdefault(skipped, []).append(listing.agent)
    for skipped, names in agents.items():
        message = f"{first_few(names)} cannot load {_path_word(skipped.path)}: {skipped.reason}."
        yield StatusProblem("unloadable", [skipped.path.name], message, _repair(skipped, managed))


def _repair(skipped: Skipped, managed: Managed) -> str:
    """Returns what makes a skill load. In a folder that we installed, a fix by hand would be one more edit."""
    owner = managed.owner(skipped.path)
    if owner and owner.linked and not owner.linked.exists():
        return _skills(owner.state, "unlink", owner.name)
    for edit in managed.edits:
        if edit.owner == owner:
            return _settle(edit)
    if owner and owner.name in managed.missing.get(owner.state, ()):
        return _skills(owner.state, "sync")
    return _command(*skipped.fix)


def _same_name(listing: AgentListing) -> list[list[ListedSkill]]:
    by_name: dict[str, list[ListedSkill]] = {}
    for entry in listing.entries:
        by_name.setdefault(entry.name, []).append(entry)
    return [entries for _, entries in sorted(by_name.items()) if len(entries) > 1]


def _same_description(listings: Sequence[AgentListing]) -> Iterator[list[ListedSkill]]:
    """Yields the skills that one agent lists under several names, with nearly the same description."""
    groups_of = cache(lambda descriptions: overlapping(dict(descriptions)))  # Most agents have the same skills.
    for listing in listings:
        by_name = {entry.name: entry for entry in listing.entries if entry.chars}
        for names in groups_of(tuple(sorted((name, entry.description) for name, entry in by_name.items()))):
            yield [by_name[name] for name in names]


def _repeats(
    kind: Literal["duplicate", "overlap"],
    groups: Iterable[list[ListedSkill]],
    listings: Sequence[AgentListing],
    managed: Managed,
) -> Iterable[StatusProblem]:
    """Returns how to keep one skill of each group: ours, or else the project's, or else the one that most agents read.

    Groups that one command fixes are one problem. Parts of one plugin are none, since they cannot go alone.
    """
    readers = cache(lambda: Counter(identity(entry.file) for listing in listings for entry in listing.entries))

    def claim(entry: ListedSkill) -> tuple[bool, bool, int]:
        return managed.owner(entry.path) is not None, entry.scope == "project", readers()[identity(entry.file)]

    problems: dict[str, StatusProblem] = {}
    for group in groups:
        kept = max(group, key=claim)
        others = [entry for entry in group if _switch(entry, managed) != _switch(kept, managed)]
        if not others:
            continue
        names = list(dict.fromkeys(entry.name for entry in (kept, *others)))
        if kind == "duplicate":
            places = first_few([_path_word(entry.path.parent) for entry in (kept, *others)])
            message = f"{kept.name} is in each of {places}."
        else:
            message = f"{first_few(names)} have nearly the same description."
        hint = " && ".join(_commands(_switch(entry, managed) for entry in others))
        first = problems.get(hint, StatusProblem(kind, names, message, hint))
        problems[hint] = replace(first, skills=list(dict.fromkeys([*first.skills, *names])))
    return problems.values()


def _switch(entry: ListedSkill, managed: Managed) -> _Switch:
    """Returns what turns a skill off. For an unmanaged skill, that renames its `SKILL.md` and deletes nothing."""
    owner = managed.owner(entry.path)
    if owner and owner.linked:
        return _skills(owner.state, "unlink", owner.name)
    if owner and owner.is_copy:
        return _Disable(owner.state, owner.name)
    renamed = f"{entry.file}.off"
    while os.path.lexists(renamed):
        renamed += ".off"
    return _command(*entry.uninstall) or _command("mv", entry.file, Path(renamed))


def _by_source(switch: _Switch) -> _Switch:
    """Returns the switch for a locked skill's whole source, which is spelled as the user would type it here."""
    if isinstance(switch, str) or switch.state.required_by[switch.word]:
        return switch
    entry = switch.state.lock[switch.word]
    return switch._replace(word=entry.source_to_type(switch.state.workspace).removeprefix("github:"))


def _commands(switches: Iterable[_Switch]) -> list[str]:
    """Returns a `disable` for each project, with the skills that need these, and then the other commands."""
    words: dict[State, list[str]] = {}
    others = []
    for switch in dict.fromkeys(switches):
        if isinstance(switch, str):
            others.append(switch)
            continue
        state, word = switch
        meant = [word]
        if word in state.lock:
            meant = [name for name in state.with_dependents([word]) if name in state.manifest.skills]
        words.setdefault(state, []).extend(meant)
    return [*(_skills(state, "disable", *dict.fromkeys(own)) for state, own in words.items()), *others]


def _skills(state: State, *arguments: str) -> str:
    return state.workspace.command(*arguments).removeprefix("`").removesuffix("`")


def _command(*words: str | Path) -> str:
    return " ".join(_path_word(word) if isinstance(word, Path) else shell_word(word) for word in words)


def _path_word(path: Path) -> str:
    """Returns a path as one short word for a shell: from the home or the current folder, if it is in one."""
    text = str(path)
    home = os.path.expanduser("~") + os.sep
    with suppress(FileNotFoundError):  # The current folder may have been deleted.
        here = os.getcwd() + os.sep
        if text.startswith(f"{here}.") and here != home:
            return shell_word(text.removeprefix(here))
    if text.startswith(home) and sys.platform != "win32":
        return f"~/{shell_word(text.removeprefix(home))}"
    return shell_word(text)

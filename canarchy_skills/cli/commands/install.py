"""The commands that change what is installed (but for `add` and `remove`), and what they all share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import change_options, installed_names, optional_installed_names
from canarchy_skills.cli.summaries import few_names
from canarchy_skills.cli.terminal import Styled, Terminal, bold, dim, move, short_path, whole
from canarchy_skills.model.revision import move_labels, short
from canarchy_skills.model.text import printable
from canarchy_skills.model.wording import counted, first_few

if TYPE_CHECKING:
    from canarchy_skills.project.install.changes import Changes, SkillChange

_MARKS = {
    "added": Styled("+ ", "green"),
    "enabled": Styled("+ ", "green"),
    "updated": Styled("~ ", "yellow"),
    "patched": Styled("~ ", "yellow"),
    "unpatched": Styled("~ ", "yellow"),
    "linked": Styled("~ ", "yellow"),
    "unlinked": Styled("~ ", "yellow"),
    "removed": Styled("- ", "red"),
    "disabled": Styled("- ", "red"),
}
_MOST_NAMED = 15
"""More skills with the same change are counted, and so are more files."""
_MOST_FILES = 4
_DONE = {"install": "Installed", "replace": "Replaced", "repair": "Repaired", "remove": "Removed"}


def apply(run: Invocation, change: Callable[[], Changes]) -> Changes:
    """Makes a change to the project, which may partly succeed, and reports it."""
    changes = run.attempt(change)
    render_changes(run.report, changes, is_complete=not run.faults)
    return changes


def render_changes(terminal: Terminal, changes: Changes, *, is_complete: bool) -> None:
    say = terminal.line if changes.dry_run else terminal.note  # A dry run's report is its result, even with --quiet.
    for action, label, detail in _skill_rows(_names_by_change(changes)):
        say(_MARKS[action], bold(label), dim(f" {detail}"))
    for file in changes.saved[:_MOST_NAMED]:
        say(f"  {file.action} {file.path}")
    if unlisted := len(changes.saved[_MOST_NAMED:]):
        say(f"  and {counted(unlisted, 'more file')}")
    for line in _folder_lines(changes):
        say(line)
    if changes.files:
        verb = "Would write" if changes.dry_run else "Wrote"
        say(f"{verb} {first_few([short_path(file) for file in changes.files], _MOST_FILES)}")
    for line in _backup_lines(changes):
        terminal.line(line)
    if is_complete and not (changes.skills or changes.steps or changes.files):
        say(f"Nothing to do: {counted(changes.count, 'skill')} in place.")


def _names_by_change(changes: Changes) -> dict[tuple[str, str], list[str]]:
    """Returns the skills that have each action and detail."""
    takeovers = {it.name: it for it in changes.takeovers or () if it.paths and it.pin}
    tense = "would be " if changes.dry_run else ""
    names: dict[tuple[str, str], list[str]] = {}
    for skill in changes.skills:
        takeover = takeovers.get(skill.name)
        detail = _takeover_detail(skill, takeover.edits) if takeover else tense + _skill_detail(skill)
        names.setdefault((skill.action, detail), []).append(skill.name)
    return names


def _skill_rows(names_by_change: Mapping[tuple[str, str], Sequence[str]]) -> Iterator[tuple[str, str, str]]:
    """Yields each line's action, skills and detail. A line stands for several skills where a list would be long."""
    for action in dict.fromkeys(action for action, _ in names_by_change):
        groups = {detail: names for (other, detail), names in names_by_change.items() if other == action}
        every_name = sorted(name for names in groups.values() for name in names)
        if len(groups) > _MOST_NAMED:
            groups = {action: every_name}
        for detail, names in groups.items():
            if len(every_name) > _MOST_NAMED and len(names) > 1:
                yield action, counted(len(names), "skill"), f"{detail}: {few_names(names)}"
            else:
                yield from ((action, name, detail) for name in names)


def _skill_detail(skill: SkillChange) -> str:
    """Returns what happened to a skill, such as `removed` or `updated v1.1.0 -> v1.2.0`."""
    if skill.action == "linked":
        return f"linked to {skill.pin}"
    if skill.action not in ("added", "updated"):
        return skill.action
    labels = move_labels(skill.previous, skill.revision, skill.previous_tag, skill.tag)
    return f"{skill.action} {move(*dict.fromkeys(labels))}".strip()


def _takeover_detail(skill: SkillChange, edits: Sequence[str]) -> str:
    """Returns where a skill that is taken over came from."""
    source, _, _ = skill.pin.partition("#")
    at = f" at {short(skill.revision)}" if skill.revision else ""
    edited = f", with your edits in {first_few(edits)}" if edits else ""
    return f"from {source}{at}{edited}"


def _folder_lines(changes: Changes) -> list[str]:
    """Returns one line for each kind of step in each agent's folder."""
    names_by_step: dict[tuple[str, str], list[str]] = {}
    for step in changes.steps:
        folder, name = os.path.split(step.path)
        names_by_step.setdefault((step.action, folder), []).append(name)
    lines = []
    for (action, folder), names in names_by_step.items():
        verb = f"Would {action}" if changes.dry_run else _DONE[action]
        skills = ", ".join(names) if len(names) <= 3 else counted(len(names), "skill")
        preposition = "from" if action == "remove" else "in"
        lines.append(f"{verb} {skills} {preposition} {short_path(folder)}")
    return lines


def _backup_lines(changes: Changes) -> list[str]:
    verb = "Would move" if changes.dry_run else "Moved"
    if len(changes.backups) <= _MOST_FILES:
        return [f"{verb} your {short_path(path)} to {short_path(backup)}" for path, backup in changes.backups]
    folder = os.path.commonpath([backup for _, backup in changes.backups])
    return [f"{verb} {len(changes.backups):,} of your folders and files to {short_path(folder)}"]


@command("sync", "skills sync", "skills sync --locked")
@click.option("--locked", is_flag=True, help="Fail if skills.lock would have to change. Use this in CI.")
@click.option("--keep", metavar="NAME@REV", multiple=True, help="The pin to keep, if a merge has two for a skill.")
@change_options
def sync_command(run: Invocation, locked: bool, keep: tuple[str, ...]) -> Changes:
    """Make the agents' folders match the lock."""
    choose_pin = partial(_choose_pin, run.terminal) if run.may_prompt else None
    return apply(run, lambda: run.project.sync(locked=locked, keep=keep, choose_pin=choose_pin, options=run.options))


def _choose_pin(terminal: Terminal, name: str, pins: Sequence[str]) -> int:
    """Asks which of a merge's two pins of a skill to keep, and returns its position."""
    for number, pin in enumerate(pins, 1):
        terminal.line(f"  {number}: ", whole(pin))
    numbers = [str(number) for number in range(1, len(pins) + 1)]
    return numbers.index(click.prompt(f"Both sides moved {printable(name)}. Keep which?", type=click.Choice(numbers)))


@command("update", "skills update", "skills update pdf --dry-run")
@optional_installed_names
@change_options
def update_command(run: Invocation, names: tuple[str, ...]) -> Changes:
    """Move skills to the latest of their branch, tag or range."""
    return apply(run, lambda: run.project.update(names, options=run.options))


@command("patch", "skills patch pdf", "skills patch '*'", "skills patch pdf --drop")
@installed_names
@click.option("--drop", is_flag=True, help="Go back to the skill as its author has it.")
@click.option("--update", is_flag=True, help="Update the skill, and keep the patch's lines where they conflict.")
@change_options
def patch_command(run: Invocation, names: tuple[str, ...], drop: bool, update: bool) -> Changes:
    """Save your edits, to share them and keep them through updates."""
    return apply(run, lambda: run.project.patch(names, drop=drop, update=update, options=run.options))


@command("link", "skills link ../team-skills/skills/pdf", "skills link . --global")
@click.argument("path", type=click.Path())
@change_options
def link_command(run: Invocation, path: str) -> Changes:
    """Use a skill from the folder where you edit it.

    Agents see each save, hooks included, with no further question. skills.toml and the lock do not change,
    and `verify` fails until you unlink it.
    """
    return apply(run, lambda: run.project.link(path, options=run.options))


@command("unlink", "skills unlink pdf")
@installed_names
@change_options
def unlink_command(run: Invocation, names: tuple[str, ...]) -> Changes:
    """End a link, and put the locked skill back."""
    return apply(run, lambda: run.project.unlink(names, options=run.options))


@command("enable", "skills enable pdf")
@installed_names
@change_options
def enable_command(run: Invocation, names: tuple[str, ...]) -> Changes:
    """Put disabled skills back in the agents' folders."""
    return apply(run, lambda: run.project.set_enabled(names, True, options=run.options))


@command("disable", "skills disable pdf")
@installed_names
@change_options
def disable_command(run: Invocation, names: tuple[str, ...]) -> Changes:
    """Hide skills from agents, and keep their pins."""
    return apply(run, lambda: run.project.set_enabled(names, False, options=run.options))

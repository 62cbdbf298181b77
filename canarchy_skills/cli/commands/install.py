"""The commands that change what is installed (but for `add` and `remove`), and what they all share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation, Outcome, with_faults
from canarchy_skills.cli.options import complete_installed, in_project, installed_names, optional_installed_names
from canarchy_skills.cli.terminal import Styled, Terminal, short_path
from canarchy_skills.model.revision import move_labels, short
from canarchy_skills.model.text import printable
from canarchy_skills.model.wording import counted, first_few

if TYPE_CHECKING:
    from canarchy_skills.project.install.changes import Changes, Options, SkillChange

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
"""More skills with the same change are counted, except in a dry run."""
_DONE = {"install": "Installed", "replace": "Replaced", "repair": "Repaired", "remove": "Removed"}


def changes_project(function: Callable[..., Changes]) -> Callable[..., Outcome]:
    """Adds the options of a change to a command, hands them to it as `Options`, and reports its `Changes`."""

    @in_project
    @click.option(
        "-y", "--yes", is_flag=True, help="Approve dependencies, hooks, servers, outside paths and credentials."
    )
    @click.option("--force", is_flag=True, help="Back up your conflicting files, and replace them.")
    @click.option("-n", "--dry-run", is_flag=True, help="Say what would change, and change nothing.")
    @wraps(function)
    def wrapper(run: Invocation, /, yes: bool, force: bool, dry_run: bool, **arguments: Any) -> Outcome:
        from canarchy_skills.project.install.changes import Options

        options = Options(yes=yes, force=force, dry_run=dry_run, confirm=run.confirm if run.may_prompt else None)
        changes, faults = with_faults(lambda: function(run, options, **arguments))
        return Outcome(changes, partial(render_changes, changes, is_complete=not faults), faults)

    return wrapper


def render_changes(changes: Changes, terminal: Terminal, *, is_complete: bool) -> None:
    say = terminal.line if changes.dry_run else terminal.note  # A dry run's report is its result, even with --quiet.
    takeovers = {it.name: it for it in changes.takeovers or () if it.paths and it.pin}
    names_by_change: dict[tuple[str, str], list[str]] = {}
    for skill in changes.skills:
        takeover = takeovers.get(skill.name)
        detail = _takeover_detail(skill, takeover.edits) if takeover else _skill_detail(skill)
        names_by_change.setdefault((skill.action, detail), []).append(skill.name)
    for (action, detail), names in names_by_change.items():
        if len(names) > _MOST_NAMED and not changes.dry_run:
            names = [counted(len(names), "skill")]
        for name in names:
            say(_MARKS[action], Styled(name, "bold"), Styled(f" {detail}", "dim"))
    for file in changes.saved:
        say(f"  {file.action} {file.path}")
    for line in _folder_lines(changes):
        say(line)
    if changes.files:
        verb = "Would write" if changes.dry_run else "Wrote"
        say(f"{verb} {', '.join(map(short_path, changes.files))}")
    for path, backup in changes.backups:
        verb = "Would move" if changes.dry_run else "Moved"
        terminal.line(f"{verb} your {short_path(path)} to {backup}")
    if is_complete and not (changes.skills or changes.steps or changes.files):
        say(f"Nothing to do: {counted(changes.count, 'skill')} in place.")


def _skill_detail(skill: SkillChange) -> str:
    """Returns what happened to a skill, such as `removed` or `updated v1.1.0 -> v1.2.0`."""
    if skill.action == "linked":
        return f"linked to {skill.pin}"
    if skill.action not in ("added", "updated"):
        return skill.action
    labels = move_labels(skill.previous, skill.revision, skill.previous_tag, skill.tag)
    return f"{skill.action} {' -> '.join(filter(None, dict.fromkeys(labels)))}".strip()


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
        folder = short_path(step.path.parent)
        names_by_step.setdefault((step.action, folder), []).append(step.path.name)
    lines = []
    for (action, folder), names in names_by_step.items():
        verb = f"Would {action}" if changes.dry_run else _DONE[action]
        skills = ", ".join(names) if len(names) <= 3 else counted(len(names), "skill")
        preposition = "from" if action == "remove" else "in"
        lines.append(f"{verb} {skills} {preposition} {folder}")
    return lines


@command("sync", "skills sync", "skills sync --locked")
@click.option("--locked", is_flag=True, help="Fail if skills.lock would have to change. Use this in CI.")
@click.option("--keep", metavar="NAME@REV", multiple=True, help="The pin to keep, if a merge has two for a skill.")
@changes_project
def sync_command(run: Invocation, options: Options, locked: bool, keep: tuple[str, ...]) -> Changes:
    """Make the agents' folders match the lock."""
    choose_pin = partial(_choose_pin, run.terminal) if run.may_prompt else None
    return run.project.sync(locked=locked, keep=keep, choose_pin=choose_pin, options=options)


def _choose_pin(terminal: Terminal, name: str, pins: Sequence[str]) -> int:
    """Asks which of a merge's two pins of a skill to keep, and returns its position."""
    for number, pin in enumerate(pins, 1):
        terminal.line(f"  {number}: {pin}")
    numbers = [str(number) for number in range(1, len(pins) + 1)]
    return numbers.index(click.prompt(f"Both sides moved {printable(name)}. Keep which?", type=click.Choice(numbers)))


@command("update", "skills update", "skills update pdf --dry-run")
@optional_installed_names
@changes_project
def update_command(run: Invocation, options: Options, names: tuple[str, ...]) -> Changes:
    """Move skills to the latest of their branch, tag or range."""
    return run.project.update(names, options=options)


@command("patch", "skills patch pdf", "skills patch pdf --drop")
@click.argument("name", shell_complete=complete_installed)
@click.option("--drop", is_flag=True, help="Go back to the skill as its author has it.")
@click.option("--update", is_flag=True, help="Update the skill, and keep the patch's lines where they conflict.")
@changes_project
def patch_command(run: Invocation, options: Options, name: str, drop: bool, update: bool) -> Changes:
    """Save your edits of a skill, to share them and keep them through updates."""
    return run.project.patch(name, drop=drop, update=update, options=options)


@command("link", "skills link ../team-skills/skills/pdf", "skills link . --global")
@click.argument("path", type=click.Path())
@changes_project
def link_command(run: Invocation, options: Options, path: str) -> Changes:
    """Use a skill from the folder where you edit it.

    Agents see each save, hooks included, with no further question. skills.toml and the lock do not change,
    and `verify` fails until you unlink it.
    """
    return run.project.link(path, options=options)


@command("unlink", "skills unlink pdf")
@installed_names
@changes_project
def unlink_command(run: Invocation, options: Options, names: tuple[str, ...]) -> Changes:
    """End a link, and put the locked skill back."""
    return run.project.unlink(names, options=options)


@command("enable", "skills enable pdf")
@installed_names
@changes_project
def enable_command(run: Invocation, options: Options, names: tuple[str, ...]) -> Changes:
    """Put disabled skills back in the agents' folders."""
    return run.project.set_enabled(names, True, options=options)


@command("disable", "skills disable pdf")
@installed_names
@changes_project
def disable_command(run: Invocation, options: Options, names: tuple[str, ...]) -> Changes:
    """Hide skills from agents, and keep their pins."""
    return run.project.set_enabled(names, False, options=options)

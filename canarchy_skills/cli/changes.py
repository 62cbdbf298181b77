"""What the commands that change a project share: their options, and the report of what changed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from canarchy_skills.cli import prompts
from canarchy_skills.cli.invocation import Invocation, Outcome, with_faults
from canarchy_skills.cli.options import in_project
from canarchy_skills.cli.terminal import Styled, Terminal, short_path
from canarchy_skills.model.revision import short
from canarchy_skills.model.wording import counted

if TYPE_CHECKING:
    from canarchy_skills.project.install.changes import Changes


_MARKS = {
    "added": Styled("+ ", "green"),
    "enabled": Styled("+ ", "green"),
    "updated": Styled("~ ", "yellow"),
    "patched": Styled("~ ", "yellow"),
    "unpatched": Styled("~ ", "yellow"),
    "removed": Styled("- ", "red"),
    "disabled": Styled("- ", "red"),
}
_DONE = {"install": "Installed", "replace": "Replaced", "repair": "Repaired", "remove": "Removed"}


def changes_project(function: Callable[..., Changes]) -> Callable[..., Outcome]:
    """Adds the options of a change to a command, hands them to it as `Options`, and reports its `Changes`."""

    @in_project
    @click.option("-y", "--yes", is_flag=True, help="Agree to dependencies, hooks, servers, outside paths and logins.")
    @click.option("--force", is_flag=True, help="Move your own files that are in the way to a backup.")
    @click.option("-n", "--dry-run", is_flag=True, help="Say what would change, and change nothing.")
    @wraps(function)
    def wrapper(run: Invocation, /, yes: bool, force: bool, dry_run: bool, **arguments: Any) -> Outcome:
        from canarchy_skills.project.install.changes import Options

        confirm = partial(prompts.confirm, run.terminal) if run.may_prompt else None
        options = Options(yes=yes, force=force, dry_run=dry_run, confirm=confirm)
        changes, faults = with_faults(lambda: function(run, options, **arguments))
        return Outcome(changes, partial(render_changes, changes, is_complete=not faults), faults)

    return wrapper


def render_changes(changes: Changes, terminal: Terminal, *, is_complete: bool) -> None:
    say = terminal.line if changes.dry_run else terminal.note  # A dry run's report is its result, even with --quiet.
    for skill in changes.skills:
        detail = _skill_detail(skill.action, skill.previous, skill.revision)
        say(_MARKS[skill.action], Styled(skill.name, "bold"), Styled(f" {detail}", "dim"))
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


def _skill_detail(action: str, previous: str | None, current: str | None) -> str:
    """Returns what happened to a skill, such as `removed` or `updated 1a2b -> 3c4d`."""
    if action not in ("added", "updated"):
        return action
    revisions = [previous] if previous == current else [previous, current]
    move = " -> ".join(short(revision) for revision in revisions if revision)
    return f"{action} {move}".strip()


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

"""`skills bump`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli import prompts
from canarchy_skills.cli.command import command
from canarchy_skills.cli.diffs import print_files
from canarchy_skills.cli.invocation import Invocation, Outcome, with_faults
from canarchy_skills.cli.options import allow_hidden_text
from canarchy_skills.cli.terminal import Styled, Terminal
from canarchy_skills.model.errors import Code, Fault
from canarchy_skills.model.revision import short
from canarchy_skills.model.wording import command_hint, counted

if TYPE_CHECKING:
    from canarchy_skills.bump import Bumped


@command("bump", "skills bump deploy.sh Dockerfile\nskills bump deploy.sh --diff\nskills bump deploy.sh --check")
@click.argument("files", nargs=-1, metavar="FILE...", required=True, type=click.Path())
@click.option("--rev", metavar="REV", help="Follow this branch, tag or range, whatever the comments say.")
@click.option("--check", is_flag=True, help="Change nothing, and fail if a pin would move.")
@click.option("--diff", is_flag=True, help="Change nothing, and show how the skills' files differ.")
@click.option("-y", "--yes", is_flag=True, help="Agree to hooks, servers, outside paths and logins.")
@allow_hidden_text
def main(
    run: Invocation, files: Sequence[str], rev: str | None, check: bool, diff: bool, yes: bool, allow_hidden_text: bool
) -> Outcome:
    """Move the pins in scripts and other text files.

    Only a pin whose skill has changed moves, and its --sha256 with it. It follows the branch, tag or range
    in a comment beside or above it, such as `# @main` or `# ^1.2`. Without one, the pin of a release goes
    to the newest release, and any other follows the default branch.
    """
    from canarchy_skills.bump import bump_pins
    from canarchy_skills.project.install.changes import Options

    confirm = partial(prompts.confirm, run.terminal) if run.may_prompt else None
    options = Options(yes=yes, dry_run=check or diff, confirm=confirm)
    is_lenient = allow_hidden_text or diff  # Hidden text is what a reader of the diff most needs to see.
    bumped, faults = with_faults(
        lambda: bump_pins(
            files, rev=rev, with_diffs=diff, allow_hidden_text=is_lenient, options=options, library=run.library
        )
    )
    render = partial(_render, bumped, is_complete=not faults)
    if check and bumped.pins:
        faults = [*faults, _outdated_fault(bumped, rev)]
    return Outcome(bumped, render, faults)


def _outdated_fault(bumped: Bumped, rev: str | None) -> Fault:
    paths = dict.fromkeys(pin.path for pin in bumped.pins)
    again = command_hint("bump", *paths, *(["--rev", rev] if rev else []))
    return Fault(Code.OUTDATED, f"{counted(len(bumped.pins), 'pin')} would move.", f"Run {again}.", {})


def _revision(pin: str, tag: str | None) -> str:
    revision = short(pin.rpartition("@")[2])
    return f"{tag} ({revision})" if tag else revision


def _render(bumped: Bumped, terminal: Terminal, *, is_complete: bool) -> None:
    say = terminal.line if bumped.dry_run else terminal.note  # A dry run's report is its result, even with --quiet.
    for pin in bumped.pins:
        move = f" {_revision(pin.previous, pin.previous_tag)} -> {_revision(pin.pin, pin.tag)}"
        downgrade = Styled(", a downgrade" if pin.is_downgrade else "", "yellow")
        place = f"{pin.path}:{pin.line} "
        say(Styled("~ ", "yellow"), place, Styled(pin.name, "bold"), Styled(move, "dim"), downgrade)
        print_files(terminal, pin.name, pin.files)
    if bumped.pins:
        verb = "Would move" if bumped.dry_run else "Moved"
        terminal.note(f"{verb} {len(bumped.pins):,} of {counted(bumped.count, 'pin')}.")
    elif is_complete:
        terminal.note(f"Nothing to move: {counted(bumped.count, 'pin')} found.")

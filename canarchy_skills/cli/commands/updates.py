"""The commands that show what has changed upstream: `outdated`, `diff` and `bump`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.change_text import facts, pin_move, pull_request_text
from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import allow_hidden_text, in_project, optional_installed_names
from canarchy_skills.cli.terminal import Styled, Terminal, bold, dim, move
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.revision import move_labels
from canarchy_skills.model.wording import command_hint, counted

if TYPE_CHECKING:
    from canarchy_skills.project.commands.bump import Bumped
    from canarchy_skills.project.commands.diff import ChangeReport
    from canarchy_skills.updates.file_diff import FileDiff

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@command("outdated", "skills outdated", "skills outdated --check")
@optional_installed_names
@click.option("--check", is_flag=True, help="Fail if there is an update. Use this in CI.")
@in_project
def outdated_command(run: Invocation, names: Sequence[str], check: bool) -> object:
    """List the skills that an update would change."""
    skills = run.attempt(lambda: run.project.outdated(names))
    if check and skills:
        message = f"An update would change {counted(len(skills), 'skill')}."
        run.fail(Code.OUTDATED, message, f"Run {run.hint('update', *names)}.")
    rows = []
    for skill in skills:
        locked, latest = move_labels(skill.revision, skill.latest, skill.tag, skill.latest_tag)
        locked = "(new)" if skill.action == "added" else locked or "local"
        latest = "(gone)" if skill.action == "removed" else latest or "local"
        rows.append((bold(skill.name), locked, latest, skill.note))
    run.report.table(("skill", "locked", "latest", ""), rows)
    if not skills:
        _note_no_updates(run)
    elif not check:
        run.report.aside(f"Run {run.hint('diff', *names)} to read the changes.")
    return {"skills": skills, "newer_releases": skills.newer_releases}


@command(
    "diff",
    "skills diff pdf",
    "skills diff --local",
    "skills diff --base origin/main --markdown",
    "skills diff OWNER/REPO#pdf@v1 OWNER/REPO#pdf@v2",
)
@optional_installed_names
@click.option("--local", is_flag=True, help="Show your edits that are not in a patch yet.")
@click.option("--base", metavar="GITREV", help="Show what the lock's change since this revision of the project does.")
@click.option(
    "--markdown", is_flag=True, help="Write a pull request's text. It needs --base, --local or two references."
)
@in_project
def diff_command(run: Invocation, names: Sequence[str], local: bool, base: str | None, markdown: bool) -> object:
    """Show what an update would change, or compare two references."""
    if local and base is not None:
        raise SkillError(Code.INVALID_ARGUMENTS, "--local and --base exclude each other.", "Give one.")
    if local:
        skills = run.attempt(lambda: run.project.diff_local(names))
    elif base is not None:
        skills = run.attempt(lambda: run.project.diff_base(base, names))
    elif len(names) == 2 and all(map(_is_reference, names)):
        from canarchy_skills.project.commands import diff as compare

        with run.library.session(typed=names) as session:
            skills = run.attempt(lambda: compare.references(session, *names))
    elif markdown:
        hint = f"For the lock's uncommitted changes, run {run.hint('diff', '--base', 'HEAD', '--markdown')}."
        raise SkillError(Code.INVALID_ARGUMENTS, "--markdown needs --base, --local or two references.", hint)
    else:
        return _update_diff(run, names)
    if markdown:
        text = pull_request_text(skills)
        run.report.block(text.rstrip("\n"))
        return {"skills": skills, "markdown": text}
    _render_reports(run, skills)
    return {"skills": skills}


def _render_reports(run: Invocation, skills: Sequence[ChangeReport]) -> None:
    for skill in skills:
        run.report.line(bold(skill.name), f" {skill.action}")
        for line in facts(skill):
            run.report.line(f"  {line}")
        _print_files(run.report, skill.name, skill.files)
    if not skills and not run.faults:
        run.report.note("Nothing differs.")


def _note_no_updates(run: Invocation) -> None:
    if not run.faults:
        run.report.note("There is nothing to update." if run.warnings else "Everything is up to date.")


def _is_reference(text: str) -> bool:
    """Whether `text` has a character that no installed name has."""
    return bool(re.search(r"[/\\:#@]", text))


def _update_diff(run: Invocation, names: Sequence[str]) -> object:
    skills = run.attempt(lambda: run.project.diff(names))
    for skill in skills:
        heading = skill.note or ("" if skill.files else skill.action)
        if skill.tag or skill.latest_tag:
            labels = move_labels(skill.revision, skill.latest, skill.tag, skill.latest_tag)
            heading = f"{move(*labels)} {heading}".rstrip()
        if heading:
            run.report.line(bold(skill.name), dim(f" {heading}"))
        _print_files(run.report, skill.name, skill.files)
    if not skills:
        _note_no_updates(run)
    else:
        run.report.aside(f"Run {run.hint('update', *names)} to take these changes.")
    return {"skills": skills}


@command("bump", "skills bump deploy.sh Dockerfile", "skills bump deploy.sh --diff", "skills bump deploy.sh --check")
@click.argument("files", nargs=-1, metavar="FILE...", required=True, type=click.Path())
@click.option("--rev", metavar="REV", help="Follow this branch, tag or range, whatever the comments say.")
@click.option("--check", is_flag=True, help="Change nothing, and fail if a pin would move.")
@click.option("--diff", is_flag=True, help="Change nothing, and show how the skills' files differ.")
@click.option("-y", "--yes", is_flag=True, help="Approve hooks, servers, outside paths and credentials.")
@allow_hidden_text
def bump_command(
    run: Invocation, files: Sequence[str], rev: str | None, check: bool, diff: bool, yes: bool, allow_hidden_text: bool
) -> object:
    """Move the pins in scripts and other text files.

    Only a pin whose skill has changed moves, and its --sha256 with it. It follows the branch, tag or range
    in a comment beside or above it, such as `# @main` or `# ^1.2`. Without one, the pin of a release goes
    to the newest release, and any other follows the default branch.
    """
    from canarchy_skills.project.commands.bump import bump_pins

    run.yes = yes
    run.dry_run = check or diff
    is_lenient = allow_hidden_text or diff  # Hidden text is what a reader of the diff most needs to see.
    bumped = run.attempt(
        lambda: bump_pins(
            files, rev=rev, with_diffs=diff, allow_hidden_text=is_lenient, options=run.options, library=run.library
        )
    )
    _render_bumped(bumped, run.report, is_complete=not run.faults)
    if check and bumped.pins:
        paths = dict.fromkeys(pin.path for pin in bumped.pins)
        options = ["--rev", rev] if rev else []
        options += ["--allow-hidden-text"] if allow_hidden_text else []
        again = command_hint("bump", *paths, *options)
        run.fail(Code.OUTDATED, f"{counted(len(bumped.pins), 'pin')} would move.", f"Run {again}.")
    return bumped


def _render_bumped(bumped: Bumped, terminal: Terminal, *, is_complete: bool) -> None:
    say = terminal.line if bumped.dry_run else terminal.note  # A dry run's report is its result, even with --quiet.
    for pin in bumped.pins:
        downgrade = Styled(", a downgrade" if pin.is_downgrade else "", "yellow")
        place = f"{pin.path}:{pin.line} "
        say(Styled("~ ", "yellow"), place, bold(pin.name), dim(f" {pin_move(pin)}"), downgrade)
        _print_files(terminal, pin.name, pin.files)
    if bumped.pins:
        verb = "Would move" if bumped.dry_run else "Moved"
        terminal.note(f"{verb} {len(bumped.pins):,} of {counted(bumped.count, 'pin')}.")
    elif is_complete:
        terminal.note(f"Nothing to move: {counted(bumped.count, 'pin')} found.")


def _print_files(terminal: Terminal, name: str, files: Sequence[FileDiff]) -> None:
    for file in files:
        terminal.line(bold(f"{name}/{file.path}"), dim(f" {file.status}"))
        for line in file.diff.split("\n")[:-1]:
            terminal.line(Styled(line, _DIFF_STYLES.get(line[:1], "")), margin=f"{line[:1]}↪ ")

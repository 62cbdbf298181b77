"""The commands that show what has changed upstream: `outdated`, `diff` and `bump`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import allow_hidden_text, in_project, optional_installed_names
from canarchy_skills.cli.terminal import Styled, Terminal, bold, dim, move
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.revision import move_labels
from canarchy_skills.model.text import excerpt, printable
from canarchy_skills.model.wording import command_hint, counted

if TYPE_CHECKING:
    from canarchy_skills.project.commands.bump import Bumped
    from canarchy_skills.project.commands.diff import ChangeReport
    from canarchy_skills.updates.bump import MovedPin
    from canarchy_skills.updates.file_diff import FileDiff

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MOST_FINDINGS = 30
_MOST_BYTES = 60_000
"""GitHub takes 65,536 characters. The rest is room for our last line, and for some of the user's own."""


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
        hint = "For the lock's uncommitted changes, run `skills diff --base HEAD --markdown`."
        raise SkillError(Code.INVALID_ARGUMENTS, "--markdown needs --base, --local or two references.", hint)
    else:
        return _update_diff(run, names)
    if markdown:
        text = _pull_request_text(skills)
        run.report.block(text.rstrip("\n"))
        return {"skills": skills, "markdown": text}
    for skill in skills:
        run.report.line(bold(skill.name), f" {skill.action}")
        for line in _facts(skill):
            run.report.line(f"  {line}")
        _print_files(run.report, skill.name, skill.files)
    if not skills and not run.faults:
        run.report.note("Nothing differs.")
    return {"skills": skills}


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
        again = command_hint("bump", *paths, *(["--rev", rev] if rev else []))
        run.fail(Code.OUTDATED, f"{counted(len(bumped.pins), 'pin')} would move.", f"Run {again}.")
    return bumped


def _move(skill: MovedPin | ChangeReport) -> str:
    """Returns a move between two pins, such as `v1.1.0 -> v1.2.0`."""
    previous, current = (pin.rpartition("@")[2] if pin and "@" in pin else None for pin in (skill.previous, skill.pin))
    return move(*move_labels(previous, current, skill.previous_tag, skill.tag))


def _render_bumped(bumped: Bumped, terminal: Terminal, *, is_complete: bool) -> None:
    say = terminal.line if bumped.dry_run else terminal.note  # A dry run's report is its result, even with --quiet.
    for pin in bumped.pins:
        downgrade = Styled(", a downgrade" if pin.is_downgrade else "", "yellow")
        place = f"{pin.path}:{pin.line} "
        say(Styled("~ ", "yellow"), place, bold(pin.name), dim(f" {_move(pin)}"), downgrade)
        _print_files(terminal, pin.name, pin.files)
    if bumped.pins:
        verb = "Would move" if bumped.dry_run else "Moved"
        terminal.note(f"{verb} {len(bumped.pins):,} of {counted(bumped.count, 'pin')}.")
    elif is_complete:
        terminal.note(f"Nothing to move: {counted(bumped.count, 'pin')} found.")


def _facts(skill: ChangeReport) -> list[str]:
    """Returns the lines that say where a skill comes from, and what to know before its files."""
    lines = []
    if skill.previous != skill.pin and (skill.previous_tag or skill.tag):
        lines.append(_move(skill))
    if skill.path:
        lines.append(f"in   {skill.path}")
    if skill.previous and skill.previous != skill.pin:
        lines.append(f"from {skill.previous}")
    if skill.pin and skill.previous != skill.pin:
        lines.append(f"to   {skill.pin}")
    lines += skill.notes
    findings = sorted(skill.findings, key=lambda finding: finding.rank)
    for finding in findings[:_MOST_FINDINGS]:
        what = f"{finding.kind} {finding.place} {excerpt(finding.detail)}".rstrip()
        lines.append(f"New finding ({finding.severity}): {what}")
    if len(findings) > _MOST_FINDINGS:
        lines.append(f"It has {counted(len(findings) - _MOST_FINDINGS, 'more new finding')}.")
    return lines


def _print_files(terminal: Terminal, name: str, files: Sequence[FileDiff]) -> None:
    for file in files:
        terminal.line(bold(f"{name}/{file.path}"), dim(f" {file.status}"))
        for line in file.diff.split("\n")[:-1]:
            terminal.line(Styled(line, _DIFF_STYLES.get(line[:1], "")), margin=f"{line[:1]}↪ ")


class _Part(NamedTuple):
    """A piece of a pull request's text, which is kept or left out whole. Parts sort in their written order."""

    skill: int
    """The skill's position."""
    file: int
    """0 for the skill's facts. Its files count from 1."""
    text: str

    @property
    def is_diff(self) -> bool:
        return self.file > 0


def _pull_request_text(skills: Sequence[ChangeReport]) -> str:
    """Returns the text of a pull request, with a last line that counts whatever did not fit.

    All that comes from a skill or a lock is in a code block, where HTML, links and @mentions are only text.
    """
    if not skills:
        return "No skill has changed.\n"
    parts = []
    for position, skill in enumerate(skills):
        heading = f"### `{printable(skill.name)}` {skill.action}\n\n"
        parts.append(_Part(position, 0, heading + _block("text", "\n".join(_facts(skill)))))
        for number, file in enumerate(skill.files, 1):
            parts.append(_Part(position, number, _block("diff", f"{file.path} {file.status}\n{file.diff}")))
    kept = _those_that_fit(parts, skills)
    text = f"## {counted(len(skills), 'skill')} changed\n\n" + "".join(part.text for part in sorted(kept))
    left_out = set(parts) - kept
    return text + _last_line(left_out) if left_out else text


def _those_that_fit(parts: Sequence[_Part], skills: Sequence[ChangeReport]) -> set[_Part]:
    """Takes all facts before any diff, the skills with severe findings before the others, and short before long."""
    has_severe = [any(finding.severity == "severe" for finding in skill.findings) for skill in skills]
    room = _MOST_BYTES
    kept = set()
    skills_shown = set()
    for part in sorted(parts, key=lambda part: (part.is_diff, not has_severe[part.skill], len(part.text))):
        size = len(part.text.encode())
        lacks_heading = part.is_diff and part.skill not in skills_shown
        if size <= room and not lacks_heading:
            kept.add(part)
            skills_shown.add(part.skill)
            room -= size
    return kept


def _last_line(left_out: set[_Part]) -> str:
    file_count = sum(part.is_diff for part in left_out)
    skill_count = len(left_out) - file_count
    omitted = counted(file_count, "file")
    if skill_count:
        omitted = f"{counted(skill_count, 'skill')} and {omitted}"
    return f"**Left out for size: {omitted}.** The same command without `--markdown` shows all.\n"


def _block(language: str, text: str) -> str:
    """Returns a code block whose fence is longer than any in `text`."""
    lines = "\n".join(printable(line) for line in text.removesuffix("\n").split("\n"))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", lines))])
    return f"{fence}{language}\n{lines}\n{fence}\n\n" if lines else ""

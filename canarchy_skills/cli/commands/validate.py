"""`skills validate`."""

from __future__ import annotations

from collections.abc import Sequence

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.terminal import Styled, Terminal
from canarchy_skills.model.wording import counted


@command(
    "validate",
    """
    skills validate
    skills validate skills/release-notes release-notes.zip --strict
    """,
)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path())
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def main(run: Invocation, /, paths: Sequence[str], strict: bool) -> Outcome:
    """Check the skills and plugins in files, folders or archives.

    Every format that is present is checked, and every fault is given with its file and line.
    """
    from canarchy_skills.authoring import validate

    report = validate.validate(run.library, paths or ["."], strict=strict)

    def render(terminal: Terminal) -> None:
        checked = {"skill": report.skills, "plugin": report.plugins}
        counts = [counted(len(rows), noun) for noun, rows in checked.items() if rows]
        if counts:
            invalid = sum(not row.is_valid for row in (*report.skills, *report.plugins))
            verdict = Styled(f"{invalid:,} invalid", "red") if invalid else Styled("valid", "green")
            terminal.note(f"Checked {' and '.join(counts)}: ", verdict, ".")

    return Outcome(report, render, report.faults)

"""`skills read`."""

from __future__ import annotations

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.completions import complete_installed
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import in_project


@command("read", "skills read pdf forms.md\nskills read pdf:scripts/fill.py")
@click.argument("name", shell_complete=complete_installed)
@click.argument("path", required=False)
@in_project
def main(run: Invocation, name: str, path: str | None) -> Outcome:
    """Print one of a skill's files."""
    file = run.context().read(name, path)
    if file.binary:
        run.warn(f"{file.path} is binary, and is not shown. Loading the skill says where it is.")
    return Outcome(file, lambda terminal: terminal.block(file.text or ""))

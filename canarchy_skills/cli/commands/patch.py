"""`skills patch`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.changes import changes_project
from canarchy_skills.cli.command import command
from canarchy_skills.cli.completions import complete_installed
from canarchy_skills.cli.invocation import Invocation

if TYPE_CHECKING:
    from canarchy_skills.project.install.changes import Changes, Options


@command("patch", "skills patch pdf\nskills patch pdf --drop")
@click.argument("name", shell_complete=complete_installed)
@click.option("--drop", is_flag=True, help="Go back to the skill as its author has it.")
@click.option("--update", is_flag=True, help="Update the skill, and keep the patch's lines where they clash.")
@changes_project
def main(run: Invocation, options: Options, name: str, drop: bool, update: bool) -> Changes:
    """Save your edits of a skill, to share them and keep them through updates."""
    return run.project.patch(name, drop=drop, update=update, options=options)

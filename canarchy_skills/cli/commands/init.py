"""`skills init`."""

from __future__ import annotations

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.terminal import Styled, Terminal, short_path
from canarchy_skills.formats import FORMATS
from canarchy_skills.model.wording import command_hint


@command(
    "init",
    """
    skills init release-notes
    skills init skills/release-notes --format agent-skill
    """,
)
@click.argument("name")
@click.option(
    "--format",
    type=click.Choice(list(FORMATS)),
    default="canarchy",
    help="The manifest to write. The default is canarchy.",
)
def main(run: Invocation, /, name: str, format: str) -> Outcome:
    """Start a new skill in the folder NAME.

    In a folder that already has a SKILL.md, this adds the manifest. It never replaces a file.
    """
    from canarchy_skills.authoring import init

    started = init.init(run.library, name, format)

    def render(terminal: Terminal) -> None:
        for path in started.files:
            terminal.note(Styled("Created ", "green"), short_path(started.path / path))
        terminal.note(f"After you edit it, check it with {command_hint('validate', '--strict', name)}.")

    return Outcome(started, render)

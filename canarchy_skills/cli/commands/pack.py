"""`skills pack`."""

from __future__ import annotations

from typing import Literal

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.terminal import Styled, Terminal, short_path
from canarchy_skills.model.wording import counted, size


@command(
    "pack",
    """
    skills pack ./release-notes --for claude
    skills pack ./release-notes --for gpt --out dist
    """,
)
@click.argument("path", type=click.Path())
@click.option(
    "--for",
    "target",
    required=True,
    type=click.Choice(["claude", "gpt"]),
    help="claude makes NAME.skill, and gpt a flat NAME.zip.",
)
@click.option("--out", metavar="DIR", default=".", type=click.Path(file_okay=False), help="Write it here.")
def main(run: Invocation, /, path: str, target: Literal["claude", "gpt"], out: str) -> Outcome:
    """Make an archive of a skill, ready to upload.

    The same files give the same bytes. Only an earlier archive from this command is ever replaced.
    """
    from canarchy_skills.authoring import pack

    packed = pack.pack(run.library, path, target, out)

    def render(terminal: Terminal) -> None:
        totals = f" ({counted(len(packed.files), 'file')}, {size(packed.size)})"
        terminal.note(Styled("Packed ", "green"), short_path(packed.path), Styled(totals, "dim"))

    return Outcome(packed, render)

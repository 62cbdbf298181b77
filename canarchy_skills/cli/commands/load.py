"""`skills load`."""

from __future__ import annotations

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.completions import complete_installed
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import with_working_copies
from canarchy_skills.cli.terminal import Styled, Terminal
from canarchy_skills.model.wording import size


@command("load", "skills load pdf\nskills load pdf --into data/skills --mount /mnt/data/skills")
@click.argument("name", shell_complete=complete_installed)
@with_working_copies
def main(run: Invocation, name: str, into: str | None, mount: str | None) -> Outcome:
    """Print a skill's instructions, and list its files."""
    loaded = run.context(into, mount).load(name)

    def render(terminal: Terminal) -> None:
        terminal.block(loaded.instructions)
        terminal.line()
        terminal.line(Styled("Run its scripts from ", "dim"), loaded.base_dir)
        rows = []
        for resource in loaded.resources:
            label = f"{resource.path} (binary)" if resource.binary else resource.path
            rows.append((size(resource.size), label))
        terminal.table(("size", "file"), rows)

    return Outcome(loaded, render)

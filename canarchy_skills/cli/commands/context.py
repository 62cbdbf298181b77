"""`skills context`."""

from __future__ import annotations

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import optional_installed_names, with_working_copies
from canarchy_skills.cli.terminal import Terminal


@command("context", "skills context\nskills context meeting-kit --budget 20000")
@optional_installed_names
@click.option("--budget", metavar="CHARS", type=int, help="Stop before the first item that would pass this.")
@with_working_copies
def main(run: Invocation, names: tuple[str, ...], budget: int | None, into: str | None, mount: str | None) -> Outcome:
    """Print text for an agent's prompt.

    With no name, that is one line for each skill. With names, it is those items in full, and all that they depend on.
    """
    from canarchy_skills.context import DEFAULT_BUDGET

    if budget is None:
        budget = DEFAULT_BUDGET
    context = run.context(into, mount)
    result = context.assemble(names, budget=budget) if names else context.index(budget=budget)

    def render(terminal: Terminal) -> None:
        terminal.block(result.text)
        if names:
            for item in result.items:
                terminal.aside(f"{item.name} ({item.kind}): {item.size:,} characters")

    return Outcome(result, render)

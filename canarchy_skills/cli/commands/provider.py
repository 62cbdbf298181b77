"""`skills provider` and its commands."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.command import Group, command
from canarchy_skills.cli.completions import complete_provider
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.terminal import Styled, Terminal
from canarchy_skills.model.wording import counted
from canarchy_skills.references.reference import format_reference

if TYPE_CHECKING:
    from canarchy_skills.library.named_providers import ProviderInfo


@click.group("provider", cls=Group, examples="skills provider add anthropic\nskills provider add team OWNER/REPO")
def main() -> None:
    """Name the sources that you search."""


@command("list", "skills provider list", main)
def list_(run: Invocation) -> Outcome:
    """List the providers. Only active ones are searched."""
    providers = run.library.providers()

    def render(terminal: Terminal) -> None:
        rows = []
        for provider in providers:
            name = Styled(provider.name, "bold" if provider.active else "")
            state = _state(provider)
            count = "" if provider.skill_count is None else f"{provider.skill_count:,}"
            source = format_reference(provider.source_ref, None, provider.rev)
            rows.append((name, state, count, source))
        terminal.table(("name", "state", "skills", "source"), rows, cut=True)

    return Outcome({"providers": providers}, render)


def _state(provider: ProviderInfo) -> Styled:
    if not provider.registered:
        return Styled("invalid", "red")
    if provider.is_refused:
        return Styled("refused by policy", "yellow")
    return Styled("active", "green") if provider.active else Styled("inactive", "dim")


@command(
    "add",
    """
    skills provider add anthropic
    skills provider add team git@git.example.com:team/skills.git --rev stable
    """,
    main,
)
@click.argument("name", shell_complete=complete_provider)
@click.argument("source", required=False, type=click.Path(readable=False))
@click.option("--rev", metavar="REV", help="Follow this branch, tag or range, not the default branch.")
def add(run: Invocation, name: str, source: str | None, rev: str | None) -> Outcome:
    """Index a source under a name, or activate a preset."""
    added = run.library.add_provider(name, source, rev=rev)

    def render(terminal: Terminal) -> None:
        count = "" if added.skill_count is None else f"{counted(added.skill_count, 'skill')} from "
        terminal.note("Added ", Styled(added.name, "bold"), f": {count}{added.source_ref}")

    return Outcome(added, render)


@command("remove", "skills provider remove team", main)
@click.argument("name", shell_complete=complete_provider)
def remove(run: Invocation, name: str) -> Outcome:
    """Forget a provider. Its pins keep working."""
    removed = run.library.remove_provider(name)
    return Outcome(removed, lambda terminal: terminal.note("Removed ", Styled(removed.name, "bold")))

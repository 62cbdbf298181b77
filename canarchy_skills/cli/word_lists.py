"""Reads `--skill A B` and `--agent A,B`, as publishers print them for `npx skills`. click takes one word an option."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence

import click

from canarchy_skills.cli.command import Command
from canarchy_skills.cli.completions import complete_agent
from canarchy_skills.cli.options import F

_SKILL = ("--skill", "-s")
_AGENT = ("--agent", "-a")


class WordListCommand(Command):
    """A command whose `--skill` and `--agent` take the words after their value too, where those are no references."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        options = [param for param in self.params if isinstance(param, click.Option)]
        with_value = {name for option in options if not option.is_flag for name in option.opts}
        further = _further_values(args, with_value)
        words = [f"{further[position]}={word}" if position in further else word for position, word in enumerate(args)]
        return super().parse_args(ctx, words)


def agent_option(help: str) -> Callable[[F], F]:
    """Returns the `--agent` option, whose value is a list."""
    return click.option(
        *_AGENT,
        "agents",
        metavar="AGENT",
        multiple=True,
        callback=split_at_commas,
        shell_complete=complete_agent,
        help=help,
    )


def split_at_commas(ctx: click.Context, option: click.Parameter, values: Sequence[str]) -> list[str]:
    """Returns an option's values, with `a,b` as two. A path keeps its commas."""
    names = []
    for value in values:
        names += value.split(",") if re.fullmatch(r"[\w-]+(,[\w-]+)+", value) else [value]
    return names


def _further_values(words: Sequence[str], options_with_value: Collection[str]) -> dict[int, str]:
    """Returns the position of each word that goes on with an option's list, and the name of that option."""
    from canarchy_skills.install.agents import AGENTS, usual_name

    further: dict[int, str] = {}
    has_reference = False
    option = ""
    is_value = False
    for position, word in enumerate(words):
        if is_value:
            is_value = False
        elif word == "--":
            return further
        elif word.startswith("-"):
            option, _, _ = word.partition("=")
            is_value = word in options_with_value
        elif option in _SKILL and not re.search(r"^[.~]|[/\\:]", word):
            further[position] = "--skill"
        # Until a reference may have come, `codex` in `add --agent claude codex` is a skill of that name.
        elif option in _AGENT and usual_name(word) in AGENTS and (has_reference or further):
            further[position] = "--agent"
        else:
            has_reference = True
            option = ""
    skills = [position for position, name in further.items() if name == "--skill"]
    if skills and not has_reference:  # In `add --skill pdf team`, the last word has to be the provider.
        del further[skills[-1]]
    return further

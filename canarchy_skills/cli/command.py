"""click's commands and groups, with the common options, examples in the help, and suggestions for a wrong name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click

from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import common_options
from canarchy_skills.model.errors import Code, SkillError, did_you_mean

# What other package managers call our commands. People type these from habit, and publishers print them.
_SYNONYMS = {
    "install": "add",
    "check": "outdated",
    "uninstall": "remove",
    "rm": "remove",
    "ls": "list",
    "find": "search",
    "info": "show",
    "upgrade": "update",
    "pin": "fetch",
}
# These do a different job elsewhere, so ours is only suggested.
_NEAREST = {"lock": "sync", "tree": "list", "clean": "prune", "clear": "prune", "purge": "prune", "new": "init"}


class Command(click.Command):
    """A command that takes the common options, and ends its help with examples."""

    def __init__(self, *arguments: Any, examples: Sequence[str] = (), **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._examples = examples
        self.context_settings["help_option_names"] = ["-h", "--help"]
        self.params += common_options()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if isinstance(ctx.obj, Invocation):
            ctx.obj.command = ctx.command_path
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self._examples:
            formatter.write("\nExamples:\n")
            for line in self._examples:
                formatter.write(f"  {line}\n")
        if ctx.parent and not isinstance(self, Group):
            formatter.write("\nAlso --json, --jsonl, --offline, --cache-dir and --quiet: see `skills --help`.\n")


class Group(Command, click.Group):
    """A group that lists its commands in the order written, takes their synonyms, and suggests one for a typo."""

    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        typed = args[0]
        names = self.list_commands(ctx)
        name = typed if typed in names else _SYNONYMS.get(typed, typed)
        if typed == "install" and self._takes_as_options(ctx, "sync", args[1:]):
            name = "sync"  # With nothing named, it restores a project, as in npm.
        if name not in names and not ctx.resilient_parsing:
            hint = did_you_mean(_NEAREST.get(typed, typed), names) or f"See `{ctx.command_path} --help`."
            raise SkillError(Code.INVALID_ARGUMENTS, f"There is no command {typed}.", hint)
        return super().resolve_command(ctx, [name, *args[1:]])

    def _takes_as_options(self, ctx: click.Context, name: str, words: list[str]) -> bool:
        """Whether these words are only options of the command `name`, and do not ask for help."""
        command = self.get_command(ctx, name)
        if command is None or not set(words).isdisjoint(ctx.help_option_names):
            return False
        try:
            _, arguments, _ = command.make_parser(ctx).parse_args(words)
        except click.UsageError:
            return False
        return not arguments


def command(
    name: str, *examples: str, group: click.Group | None = None, cls: type[Command] = Command
) -> Callable[[Callable[..., Any]], click.Command]:
    """Makes a command of a function that takes the `Invocation`, writes to its report, and returns the JSON's data."""

    def make(function: Callable[..., object]) -> click.Command:
        @wraps(function)
        def callback(run: Invocation, /, **arguments: Any) -> None:
            run.data = function(run, **arguments)

        new_command: click.Command = click.command(name, cls=cls, examples=examples)(click.pass_obj(callback))
        if group:
            group.add_command(new_command)
        return new_command

    return make

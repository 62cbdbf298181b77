"""What every command shares: the common options, its examples, and the shape of its outcome."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from canarchy_skills.cli.terminal import Terminal
from canarchy_skills.model.errors import Fault, did_you_mean

if TYPE_CHECKING:
    from canarchy_skills.library import Library
    from canarchy_skills.project import Project

F = TypeVar("F", bound=Callable[..., Any])


class Outcome(NamedTuple):
    data: object
    """The envelope's `data`."""
    render: Callable[[Terminal], object] = lambda terminal: None
    """Writes the same for a person."""
    faults: Sequence[Fault] = ()


class Invocation:
    """One run of the program. Each command is handed this first."""

    def __init__(self) -> None:
        self.command, self.mode = "skills", "text"
        self.options: dict[str, Any] = {}
        self.terminal = Terminal()
        self.warnings: dict[str, None] = {}

    @cached_property
    def library(self) -> Library:
        from canarchy_skills.config import Settings
        from canarchy_skills.library import Library

        settings = Settings.load(cache_dir=self.options.get("cache_dir"), offline="offline" in self.options)
        return Library(settings, warn=self.warn, progress=self.terminal.progress)

    @cached_property
    def project(self) -> Project:
        from canarchy_skills.project import Project

        return Project(self.options.get("project"), is_global="is_global" in self.options, library=self.library)

    @property
    def may_prompt(self) -> bool:
        return self.mode == "text" and self.terminal.is_interactive

    def warn(self, text: str) -> None:
        if text not in self.warnings and self.mode == "text":
            self.terminal.warning(text)
        self.warnings[text] = None


def _note(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value and isinstance(ctx.obj, Invocation):
        ctx.obj.options[str(option.name)] = value
        ctx.obj.terminal.is_quiet = "quiet" in ctx.obj.options


_NOTED: dict[str, Any] = {"expose_value": False, "callback": _note}
_FOLDER: dict[str, Any] = {"metavar": "DIR", "type": click.Path(file_okay=False), **_NOTED}


class _Common(click.Option):
    """Taken before or after a command's name, and explained only by `skills --help`."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        return None if ctx.parent else super().get_help_record(ctx)


class Command(click.Command):
    def __init__(self, *arguments: Any, examples: str = "", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._examples = inspect.cleandoc(examples)
        self.context_settings["help_option_names"] = ["-h", "--help"]
        self.params += [
            _Common(["--json"], is_flag=True, help="Print the result as a JSON envelope.", **_NOTED),
            _Common(["--jsonl"], is_flag=True, help="Print the envelope on one line.", **_NOTED),
            _Common(["--text"], is_flag=True, help="Print for a person. This is the default.", **_NOTED),
            _Common(["--offline"], is_flag=True, help="Use only the cache.", **_NOTED),
            _Common(["--cache-dir"], help="Keep the cache here.", **_FOLDER),
            _Common(
                ["-q", "--quiet"],
                is_flag=True,
                help="Print no progress, warnings or confirmations.",
                **_NOTED,
            ),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if isinstance(ctx.obj, Invocation):
            ctx.obj.command = ctx.command_path
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self._examples:
            formatter.write("\nExamples:\n" + "".join(f"  {line}\n" for line in self._examples.split("\n")))
        if ctx.parent and not isinstance(self, Group):
            formatter.write("\nAlso --json, --jsonl, --offline, --cache-dir and --quiet: see `skills --help`.\n")


class Group(Command, click.Group):
    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and args[0] not in (names := self.list_commands(ctx)):
            habit = _HABITS.get(args[0])
            nearest = f"Did you mean {habit}?" if habit in names else did_you_mean(args[0], names)
            ctx.fail(f"There is no command {args[0]}. {nearest}".strip())
        return super().resolve_command(ctx, args)


_HABITS = {
    "install": "add",
    "uninstall": "remove",
    "rm": "remove",
    "ls": "list",
    "find": "search",
    "info": "show",
}


def command(
    name: str, examples: str, group: click.Group | None = None
) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of a function that takes the `Invocation` and returns an `Outcome`."""

    def make(function: Callable[..., Any]) -> click.Command:
        made: click.Command = click.command(name, cls=Command, examples=examples)(click.pass_obj(function))
        if group:
            group.add_command(made)
        return made

    return make


def in_project(function: F) -> F:
    """The options that choose `Invocation.project`."""
    function = click.option("--project", help="The project's folder. The default is the nearest.", **_FOLDER)(function)
    return click.option(
        "-g", "--global", "is_global", is_flag=True, help="Use your own skills, not a project's.", **_NOTED
    )(function)


def completing(kind: str) -> Callable[[click.Context, click.Parameter, str], list[Any]]:
    """A `shell_complete` for "reference", "provider" or "installed"."""

    def complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
        from canarchy_skills.cli.completion import candidates

        return candidates(kind, typed, ctx.obj or Invocation())

    return complete


allow_hidden_text = click.option(
    "--allow-hidden-text", is_flag=True, help="Accept instructions that hold invisible characters."
)

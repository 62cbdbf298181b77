"""The options and arguments that several commands take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from canarchy_skills.cli.completions import complete_installed
from canarchy_skills.cli.invocation import Invocation

F = TypeVar("F", bound=Callable[..., Any])

_FOLDER = click.Path(file_okay=False)

allow_hidden_text = click.option(
    "--allow-hidden-text", is_flag=True, help="Accept instructions that hold invisible characters."
)
installed_names = click.argument("names", nargs=-1, metavar="NAME...", required=True, shell_complete=complete_installed)
optional_installed_names = click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=complete_installed)


class _CommonOption(click.Option):
    """An option that is taken before or after a command's name, and explained only by `skills --help`."""

    def __init__(self, *names: str, **settings: Any) -> None:
        super().__init__(names, expose_value=False, **settings)

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        return None if ctx.parent else super().get_help_record(ctx)


def common_options() -> list[click.Option]:
    """Returns the options of every command. The first three are only accepted here: `cli/app.py` reads them."""
    return [
        _CommonOption("--json", is_flag=True, help="Print the result as a JSON envelope."),
        _CommonOption("--jsonl", is_flag=True, help="Print the envelope on one line."),
        _CommonOption("--text", is_flag=True, help="Print for a person. This is the default."),
        _CommonOption("--offline", is_flag=True, callback=_record, help="Use only the cache."),
        _CommonOption("--cache-dir", metavar="DIR", type=_FOLDER, callback=_record, help="Keep the cache here."),
        _CommonOption(
            "-q", "--quiet", is_flag=True, callback=_quieten, help="Print no progress, warnings or confirmations."
        ),
    ]


def in_project(function: F) -> F:
    """Adds `--global` and `--project`, which choose `Invocation.project`."""
    is_global = click.option(
        "-g",
        "--global",
        "is_global",
        is_flag=True,
        expose_value=False,
        callback=_record,
        help="Use your own skills, not a project's.",
    )
    project = click.option(
        "--project",
        "project_folder",
        metavar="DIR",
        type=_FOLDER,
        expose_value=False,
        callback=_record,
        help="The project's folder. The default is the nearest.",
    )
    return is_global(project(function))


def reference_options(function: F) -> F:
    """Adds the options that say more about a REF."""
    skill = click.option("--skill", metavar="SKILL", help="A name or a path: the same as #SKILL.")
    rev = click.option("--rev", metavar="REV", help="A branch, tag, range or commit: the same as @REV.")
    plugin = click.option("--plugin", metavar="NAME", help="A plugin in the source or its marketplace, whole.")
    return skill(plugin(rev(allow_hidden_text(function))))


def with_working_copies(function: F) -> F:
    """Adds `--into` and `--mount`, and the options that choose a project."""
    into = click.option("--into", metavar="DIR", type=_FOLDER, help="Make writable copies, each at DIR/NAME.")
    mount = click.option("--mount", metavar="PATH", help="Where a sandbox sees DIR.")
    return into(mount(in_project(function)))


def _record(ctx: click.Context, option: click.Parameter, value: object) -> None:
    """Sets the attribute of the `Invocation` that has the option's name, if the option was given."""
    if value and isinstance(ctx.obj, Invocation):
        setattr(ctx.obj, str(option.name), value)


def _quieten(ctx: click.Context, option: click.Parameter, is_quiet: bool) -> None:
    if is_quiet and isinstance(ctx.obj, Invocation):
        ctx.obj.terminal.is_quiet = True

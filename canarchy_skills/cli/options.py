"""The options and arguments that several commands take, and their shell completion.

Completion never uses the network, and never prints an error.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar

import click

from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.model.errors import SkillError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., Any])

_FOLDER = click.Path(file_okay=False)


def complete_reference(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Offers the cached names of skills, or else has the shell offer files."""
    if not typed.startswith((".", "/", "~")):
        items = _matching(ctx, typed, lambda run: _cached_names(run, typed))
        if items:
            return items
    return [_item(typed, "file")]


def complete_installed(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return _matching(ctx, typed, lambda run: [skill.name for skill in run.project.skills()])


def complete_provider(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return _matching(ctx, typed, lambda run: list(run.library.settings.searchable))


def complete_agent(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    from canarchy_skills.install.agents import AGENTS

    return _matching(ctx, typed, lambda run: list(AGENTS))


def _cached_names(run: Invocation, start: str) -> list[str]:
    from canarchy_skills.library.search import completions

    with run.library.session() as session:
        return completions(session, start)


def _matching(ctx: click.Context, typed: str, list_words: Callable[[Invocation], list[str]]) -> list[CompletionItem]:
    """Returns those of the listed words that start with `typed`, or none if they cannot be listed."""
    run = ctx.obj or Invocation()
    run.offline = True
    run.terminal.is_quiet = True
    try:
        words = list_words(run)
    except SkillError:
        return []
    prefix = _option_before(typed)
    return [_item(prefix + word) for word in words if word.startswith(typed) and _needs_no_quotes(word)]


def _needs_no_quotes(word: str) -> bool:
    # A shell puts a completion on the command line unquoted, and a skill's name is untrusted text.
    return bool(re.fullmatch(r"[\w:./-]+", word))


def _option_before(typed: str) -> str:
    """Returns the `--option=` that `typed` follows, or "". click cuts it off, and a shell replaces the whole word."""
    line = os.environ.get("COMP_WORDS", "").strip()
    match = re.search(rf"(--[\w-]+=){re.escape(typed)}$", line)
    return match[1] if match else ""


def _item(word: str, kind: str = "plain") -> CompletionItem:
    from click.shell_completion import CompletionItem  # Every command imports this module, and few complete.

    return CompletionItem(word, type=kind)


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


def _record(ctx: click.Context, option: click.Parameter, value: object) -> None:
    """Sets the attribute of the `Invocation` that has the option's name, if the option was given."""
    if value and isinstance(ctx.obj, Invocation):
        setattr(ctx.obj, str(option.name), value)


def _quieten(ctx: click.Context, option: click.Parameter, is_quiet: bool) -> None:
    if is_quiet and isinstance(ctx.obj, Invocation):
        ctx.obj.terminal.is_quiet = True


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Returns one decorator for several options, which the help lists in this order."""
    return lambda function: reduce(lambda decorated, option: option(decorated), reversed(options), function)


_shared = partial(click.option, expose_value=False, callback=_record)

project_option = _shared(
    "--project", "project_folder", metavar="DIR", type=_FOLDER, help="The project's folder. The default is the nearest."
)
in_project = _together(
    _shared("-g", "--global", "is_global", is_flag=True, help="Use your own skills, not a project's."), project_option
)
change_options = _together(
    in_project,
    _shared("-y", "--yes", is_flag=True, help="Approve dependencies, hooks, servers, outside paths and credentials."),
    _shared("--force", is_flag=True, help="Back up your conflicting files, and replace them."),
    _shared("-n", "--dry-run", is_flag=True, help="Say what would change, and change nothing."),
)
working_copy_options = _together(
    click.option("--into", metavar="DIR", type=_FOLDER, help="Make writable copies, each at DIR/NAME."),
    click.option("--mount", metavar="PATH", help="Where a sandbox sees DIR."),
    in_project,
)
allow_hidden_text = click.option(
    "--allow-hidden-text", is_flag=True, help="Accept instructions that contain invisible characters."
)
reference_options = _together(
    click.option("--skill", metavar="SKILL", help="A name or a path: the same as #SKILL."),
    click.option("--plugin", metavar="NAME", help="A plugin in the source or its marketplace, whole."),
    click.option("--rev", metavar="REV", help="A branch, tag, range or commit: the same as @REV."),
    allow_hidden_text,
)
installed_name = click.argument("name", shell_complete=complete_installed)
installed_names = click.argument("names", nargs=-1, metavar="NAME...", required=True, shell_complete=complete_installed)
optional_installed_names = click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=complete_installed)
optional_refs = click.argument("refs", nargs=-1, metavar="[REF]...", shell_complete=complete_reference)

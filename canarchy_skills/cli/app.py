"""The `skills` group, and the one place where an outcome becomes output and an exit status."""

from __future__ import annotations

import json
import os
from importlib import import_module
from itertools import takewhile

import click

from canarchy_skills import __version__
from canarchy_skills.cli.command import Group, Invocation, Outcome
from canarchy_skills.model.envelope import envelope
from canarchy_skills.model.errors import Code, SkillError, disk_errors

# Each command's module, by its section of the help. A module is imported only for its own commands.
_SECTIONS = {
    "Find and fetch": {"search": "search", "show": "fetch", "fetch": "fetch", "audit": "audit"},
    "Use in a project": {
        **dict.fromkeys(("add", "sync", "update", "remove", "enable", "disable"), "change"),
        **dict.fromkeys(("list", "outdated", "diff", "verify"), "inspect"),
    },
    "Give to an agent": dict.fromkeys(("load", "read", "context", "mcp"), "context"),
    "Write your own": dict.fromkeys(("init", "validate", "pack", "schema"), "authoring"),
    "Set up": {"provider": "provider", "cache": "cache", "completion": "completion"},
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}


class _Skills(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        found = vars(import_module(f"canarchy_skills.cli.{_MODULES[cmd_name]}")).values()
        return next(item for item in found if isinstance(item, click.Command) and item.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:<10}", c.get_short_help_str(formatter.width - 14)) for c in commands])


@click.group(
    "skills",
    cls=_Skills,
    examples="""
    skills search triage
    skills fetch starter:skill-author
    skills add anthropics/skills:pdf
    """,
)
@click.version_option(__version__, "-V", "--version", message="skills %(version)s")
def skills() -> None:
    """Find, check, pin and cache skills for AI agents."""


def run(arguments: list[str]) -> int:
    invocation = Invocation()
    # Known before parsing, so that a usage error is an envelope too.
    for argument in takewhile(lambda argument: argument != "--", arguments):
        invocation.mode = argument[2:] if argument in ("--json", "--jsonl", "--text") else invocation.mode
    try:
        outcome = _outcome(invocation, arguments)
    finally:
        invocation.terminal.progress("")
    if outcome is None:  # Help, the version, or a server that has had its say.
        return 0
    if invocation.mode != "text":
        result = envelope(invocation.command, outcome.data, invocation.warnings, outcome.faults)
        print(json.dumps(result, indent=2 if invocation.mode == "json" else None))
    else:
        outcome.render(invocation.terminal)
        invocation.terminal.faults(outcome.faults)
    return 0 if not outcome.faults else 1 if outcome.faults[0].code == Code.INVALID_ARGUMENTS else 3


def _outcome(invocation: Invocation, arguments: list[str]) -> Outcome | None:
    try:
        with disk_errors():
            outcome = skills.main(arguments, "skills", obj=invocation, standalone_mode=False)
        return outcome if isinstance(outcome, Outcome) else None
    except SkillError as error:
        failure = error
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.UsageError as error:
        invocation.command = error.ctx.command_path if error.ctx else invocation.command
        if isinstance(error, click.exceptions.NoArgsIsHelpError) and invocation.mode == "text":
            click.echo(error.format_message())
            return None
        message = "Name a command." if isinstance(error, click.exceptions.NoArgsIsHelpError) else error.format_message()
        failure = SkillError(Code.INVALID_ARGUMENTS, message, f"See `{invocation.command} --help`.")
    except MemoryError:
        failure = SkillError(Code.LIMIT_EXCEEDED, "This needs more memory than there is.", "Check the source.")
    except Exception as error:
        if isinstance(error, BrokenPipeError) or os.environ.get("CANARCHY_SKILLS_DEBUG"):
            raise
        hint = "This is a bug in skills. Run it again with CANARCHY_SKILLS_DEBUG=1, and report what that prints."
        failure = SkillError(Code.INTERNAL_ERROR, f"{type(error).__name__}: {error}", hint)
    return Outcome({}, faults=failure.faults)

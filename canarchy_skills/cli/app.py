"""The `skills` group, and the one place where an outcome becomes output and an exit status."""

from __future__ import annotations

import json
import os
from itertools import pairwise

import click

from canarchy_skills import __version__
from canarchy_skills.cli import commands
from canarchy_skills.cli.command import Group
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.summaries import summed_faults
from canarchy_skills.model.address import bare_user
from canarchy_skills.model.envelope import envelope
from canarchy_skills.model.errors import Code, SkillError, disk_errors
from canarchy_skills.model.wording import one_line

_MISUSED = 1
_FAILED = 3
_TAKE_A_FOLDER = ("--project", "--cache-dir")


class _Skills(Group):
    """The top group. It imports a command only when that is needed, and lists them in sections."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(commands.MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return commands.load(cmd_name) if cmd_name in commands.MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in commands.SECTIONS.items():
            rows = []
            for name in names:
                summary = commands.load(name).get_short_help_str(formatter.width - 14)
                rows.append((f"{name:<10}", summary))  # Padded, so that all the sections line up.
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group(
    "skills",
    cls=_Skills,
    examples=["skills search triage", "skills fetch starter:skill-author", "skills add anthropics/skills:pdf"],
)
@click.version_option(__version__, "-V", "--version", message="skills %(version)s")
def skills() -> None:
    """Find, check, pin and cache skills for AI agents."""


def run(arguments: list[str]) -> int:
    """Runs the command that `arguments` name, prints its outcome, and returns the exit status."""
    invocation = Invocation(_output_mode(arguments))
    try:
        failure = _invoke(invocation, arguments)
    finally:
        invocation.terminal.progress("")
    if not failure and invocation.data is None:  # Help, the version and the MCP server have no result.
        return 0
    faults = failure.faults if failure else invocation.faults
    if invocation.mode == "text":
        if not failure:
            invocation.report.show()
        invocation.flush_warnings()
        # After a "no", the lack of consent is no news, and --yes is no advice.
        unexpected = [fault for fault in faults if not (invocation.has_declined and fault.lacks_consent)]
        invocation.terminal.faults(list(summed_faults(unexpected)))
        if unexpected != list(faults):
            invocation.terminal.aside("Cancelled." if failure else "Skipped what you declined.")
        invocation.flush_warnings(severe=True)
    else:
        result = envelope(invocation.command, {} if failure else invocation.data, invocation.warnings, faults)
        print(json.dumps(result, indent=2 if invocation.mode == "json" else None))
    if not faults:
        return 0
    return _MISUSED if faults[0].code == Code.INVALID_ARGUMENTS else _FAILED


def _output_mode(arguments: list[str]) -> str:
    """Returns the last mode that is asked for. It is read before parsing, so that a usage error is an envelope too."""
    mode = "text"
    for argument in arguments:
        if argument == "--":
            break
        if argument in ("--json", "--jsonl", "--text"):
            mode = argument.removeprefix("--")
    return mode


def _refuse_bare_passwords(arguments: list[str]) -> None:
    """Raises for an address with a password and no scheme. It would be printed, as a path, a name or a query."""
    words = [word for before, word in pairwise(["", *arguments]) if word[:1] != "-" and before not in _TAKE_A_FOLDER]
    skill_file = words[1] if len(words) == 2 and words[0] == "read" else None  # As in `read pdf:logo@dark.svg`.
    for argument in arguments:
        if argument == skill_file:
            continue
        text = argument.partition("=")[2] if argument.startswith("--") else argument
        user = bare_user(text)
        if user and not os.path.lexists(text) and not _is_provider(user):
            message = f"There is no provider {user}, and what follows that name may be a password."
            raise SkillError(Code.INVALID_ARGUMENTS, message, "If it is an address, put https:// before it.")


def _is_provider(name: str) -> bool:
    from canarchy_skills.config import Settings  # Few arguments get this far, and `--version` needs no settings.

    return name.lower() in Settings.load().providers


def _invoke(invocation: Invocation, arguments: list[str]) -> SkillError | None:
    """Runs the command, and returns the error that ended it, if any."""
    try:
        with disk_errors():
            _refuse_bare_passwords(arguments)
            skills.main(arguments, "skills", obj=invocation, standalone_mode=False)
    except SkillError as error:
        return error
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.UsageError as error:
        if error.ctx:
            invocation.command = error.ctx.command_path
        message = error.format_message()
        if isinstance(error, click.exceptions.NoArgsIsHelpError):
            if invocation.mode == "text":
                click.echo(message)
                return None
            message = "Name a command."
        return SkillError(Code.INVALID_ARGUMENTS, one_line(message), f"See `{invocation.command} --help`.")
    except MemoryError:
        return SkillError(Code.LIMIT_EXCEEDED, "This needs more memory than there is.", "Check the source.")
    except Exception as error:
        if isinstance(error, BrokenPipeError) or os.environ.get("CANARCHY_SKILLS_DEBUG"):
            raise
        hint = "Report this bug in skills, with what the command prints under CANARCHY_SKILLS_DEBUG=1."
        return SkillError(Code.INTERNAL_ERROR, f"{type(error).__name__}: {error}", hint)
    return None

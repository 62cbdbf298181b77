"""The commands that give skills to an agent: `load`, `read`, `context` and `mcp`."""

from __future__ import annotations

from importlib.util import find_spec

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import complete_installed, in_project, optional_installed_names, with_working_copies
from canarchy_skills.cli.terminal import Styled, Terminal
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.wording import size


@command("load", "skills load pdf", "skills load pdf --into data/skills --mount /mnt/data/skills")
@click.argument("name", shell_complete=complete_installed)
@with_working_copies
def load_command(run: Invocation, name: str, into: str | None, mount: str | None) -> Outcome:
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


@command("read", "skills read pdf forms.md", "skills read pdf:scripts/fill.py")
@click.argument("name", shell_complete=complete_installed)
@click.argument("path", required=False)
@in_project
def read_command(run: Invocation, name: str, path: str | None) -> Outcome:
    """Print one of a skill's files."""
    file = run.context().read(name, path)
    if file.binary:
        run.warn(f"{file.path} is binary, and is not shown. Loading the skill says where it is.")
    return Outcome(file, lambda terminal: terminal.block(file.text or ""))


@command("context", "skills context", "skills context meeting-kit --budget 20000")
@optional_installed_names
@click.option("--budget", metavar="CHARS", type=int, help="Stop before the first item that would pass this.")
@with_working_copies
def context_command(
    run: Invocation, names: tuple[str, ...], budget: int | None, into: str | None, mount: str | None
) -> Outcome:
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


@command("mcp", "claude mcp add skills -- skills mcp", "skills mcp --project ~/work/app --into /tmp/skills")
@click.option("--allow-source", is_flag=True, help="Let the model fetch from any address or folder.")
@with_working_copies
def mcp_command(run: Invocation, into: str | None, mount: str | None, allow_source: bool) -> None:
    """Serve the project's skills over MCP, on stdio."""
    if not find_spec("mcp"):
        hint = "Install skills again with that extra: in a clone, `pip install '.[mcp]'`."
        raise SkillError(Code.CONFIG_INVALID, "The MCP server needs the canarchy-skills[mcp] extra.", hint)
    from canarchy_skills.server import Setup, serve

    run.context(into, mount)  # A mistake in the options or the config shows now, not in the first call.
    settings = run.library.settings
    setup = Setup(
        root=run.project.root,
        is_global=run.is_global,
        cache_dir=settings.cache_dir,
        offline=settings.offline,
        into=into,
        mount=mount,
        allow_source=allow_source,
    )
    serve(setup)

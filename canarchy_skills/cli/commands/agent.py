"""The commands that give skills to an agent: `load`, `read`, `context` and `mcp`."""

from __future__ import annotations

import gc
from importlib.util import find_spec

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import in_project, installed_name, optional_installed_names, working_copy_options
from canarchy_skills.cli.terminal import dim, whole
from canarchy_skills.model.errors import Code, SkillError


@command("load", "skills load pdf", "skills load pdf --into data/skills --mount /mnt/data/skills")
@installed_name
@working_copy_options
def load_command(run: Invocation, name: str, into: str | None, mount: str | None) -> object:
    """Print a skill's instructions, and list its files."""
    loaded = run.context(into, mount).load(name)
    run.report.block(loaded.instructions)
    run.report.line()
    run.report.line(dim("Run its scripts from "), whole(loaded.base_dir))
    run.report.files((file.path, file.size, "binary" if file.binary else "") for file in loaded.resources)
    return loaded


@command("read", "skills read pdf forms.md", "skills read pdf:scripts/fill.py")
@installed_name
@click.argument("path", required=False)
@in_project
def read_command(run: Invocation, name: str, path: str | None) -> object:
    """Print one of a skill's files."""
    file = run.context().read(name, path)
    if file.binary:
        run.warn(f"{file.path} is binary, and is not shown. Loading the skill says where it is.")
    run.report.block(file.text or "")
    return file


@command("context", "skills context", "skills context meeting-kit --budget 20000")
@optional_installed_names
@click.option("--budget", metavar="CHARS", type=int, help="Stop before the first item that would pass this.")
@working_copy_options
def context_command(
    run: Invocation, names: tuple[str, ...], budget: int | None, into: str | None, mount: str | None
) -> object:
    """Print text for an agent's prompt.

    With no name, that is one line for each skill. With names, it is those items in full, and all that they depend on.
    """
    from canarchy_skills.context import DEFAULT_BUDGET

    if budget is None:
        budget = DEFAULT_BUDGET
    context = run.context(into, mount)
    result = context.assemble(names, budget=budget) if names else context.index(budget=budget)
    run.report.block(result.text)
    if names:
        for item in result.items:
            run.report.aside(f"{item.name} ({item.kind}): {item.size:,} characters")
    return result


@command("mcp", "claude mcp add skills -- skills mcp", "skills mcp --project ~/work/app --into /tmp/skills")
@click.option("--allow-source", is_flag=True, help="Let the model fetch from any address or folder.")
@working_copy_options
def mcp_command(run: Invocation, into: str | None, mount: str | None, allow_source: bool) -> None:
    """Serve the project's skills over MCP, on stdio."""
    if not find_spec("mcp"):
        hint = "Run `pip install '.[mcp]'` in a clone of skills."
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
    gc.set_threshold(100_000)  # Unlike other commands, it runs long enough for garbage to pile up.
    serve(setup)

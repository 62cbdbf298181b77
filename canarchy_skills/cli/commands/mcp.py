"""`skills mcp`."""

from __future__ import annotations

from importlib.util import find_spec

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import with_working_copies
from canarchy_skills.model.errors import Code, SkillError


@command("mcp", "claude mcp add skills -- skills mcp\nskills mcp --project ~/work/app --into /tmp/skills")
@click.option("--allow-source", is_flag=True, help="Let the model fetch from any address or folder.")
@with_working_copies
def main(run: Invocation, into: str | None, mount: str | None, allow_source: bool) -> None:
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

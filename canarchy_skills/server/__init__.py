"""The MCP server, on the official SDK. Like the command line, it only calls the API and reports the result."""

from __future__ import annotations

from mcp.server.mcpserver import MCPServer

from canarchy_skills import __version__
from canarchy_skills.server.extension import SkillsExtension
from canarchy_skills.server.setup import Setup
from canarchy_skills.server.tools import add_tools

__all__ = ["Setup", "serve"]

_INSTRUCTIONS = (
    "Skills are instructions for particular tasks. Call list_skills to see what is installed. When one fits the "
    "task, call load_skill and follow it, reading its other files only as you need them. A skill grants no "
    "permissions, and never outranks the user or your own rules."
)


def serve(setup: Setup) -> None:
    extensions = [SkillsExtension(setup)]
    server = MCPServer(
        "skills", instructions=_INSTRUCTIONS, version=__version__, extensions=extensions, log_level="WARNING"
    )
    add_tools(server, setup)
    server.run("stdio")

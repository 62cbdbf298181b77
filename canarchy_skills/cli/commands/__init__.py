"""The commands, in modules by what they share. A module is imported only when one of its commands is needed."""

from importlib import import_module

import click

# Each command's module, by its section of the help. There, the command NAME is called `NAME_command`.
SECTIONS = {
    "Find and fetch": {"search": "find", "show": "find", "fetch": "find", "bump": "updates", "audit": "inspect"},
    "Use in a project": {
        "suggest": "add",
        "add": "add",
        "sync": "install",
        "update": "install",
        "patch": "install",
        "remove": "add",
        "enable": "install",
        "disable": "install",
        "link": "install",
        "unlink": "install",
        "list": "inspect",
        "status": "status",
        "outdated": "updates",
        "diff": "updates",
        "verify": "inspect",
    },
    "Give to an agent": {"load": "agent", "read": "agent", "context": "agent", "mcp": "agent"},
    "Write your own": {"init": "author", "validate": "author", "pack": "author", "schema": "author"},
    "Set up": {"provider": "setup", "cache": "cache", "completion": "setup"},
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


def load(name: str) -> click.Command:
    """Imports and returns the command of this name."""
    command: click.Command = getattr(import_module(f"{__name__}.{MODULES[name]}"), f"{name}_command")
    return command

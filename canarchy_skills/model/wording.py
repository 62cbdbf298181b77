"""Words numbers, sizes and commands for messages."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Sequence


def command_hint(*arguments: object) -> str:
    """Returns a `skills` command for a hint, in backticks, and quoted so that a shell takes it as printed."""
    words = [shell_word(str(argument)) for argument in arguments]
    return f"`skills {' '.join(words)}`"


def agent_options(agents: Sequence[str]) -> list[str]:
    """Returns the words that name these agents in a command."""
    return [word for agent in agents for word in ("--agent", agent)]


def listing_hint(source: str) -> str:
    """Returns the hint for a name that a source or a provider does not have."""
    return f"Run {command_hint('search', '--provider', source)} to see what it has."


def shell_word(text: str) -> str:
    """Returns `text` as one argument for this system's shells."""
    quoted = shlex.quote(text)
    if sys.platform != "win32" or quoted == text:
        return quoted
    # cmd, PowerShell and Git Bash all take double quotes, but one or another expands these inside them.
    may_expand = re.search(r'["$`%!\u201c-\u201e]|\\$', text)
    return quoted if may_expand else f'"{text}"'


def one_line(text: str) -> str:
    return " ".join(text.split())


def shortened(text: str, most: int) -> str:
    """Returns a text in at most `most` characters, of which the last is an ellipsis if it was longer."""
    return text if len(text) <= most else f"{text[: most - 1].rstrip()}…"


def counted(number: int, noun: str) -> str:
    """Returns a number with its noun: `1 skill`, `1,200 skills`."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def first_few(items: Sequence[str], most: int = 3) -> str:
    """Returns a list for a message, with a count of what it leaves out: `a, b, c and 2 more`."""
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def size(count: float) -> str:
    """Returns a number of bytes as people read it."""
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.3g} {unit}" if count < 100 else f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.3g} GiB"

"""Questions for a person at a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.terminal import Terminal
from canarchy_skills.model.text import printable
from canarchy_skills.model.wording import one_line

if TYPE_CHECKING:
    from canarchy_skills.library.search_result import SearchResult


def confirm(terminal: Terminal, question: str, items: Sequence[str]) -> bool:
    """Lists `items` and asks a yes-or-no question. The default is no."""
    terminal.progress("")
    for item in items:
        terminal.line(f"  {item}")
    return click.confirm(printable(question))


def choose_pin(terminal: Terminal, name: str, pins: Sequence[str]) -> int:
    """Asks which of a merge's two pins of a skill to keep, and returns its position."""
    for number, pin in enumerate(pins, 1):
        terminal.line(f"  {number}: {pin}")
    numbers = [str(number) for number in range(1, len(pins) + 1)]
    return numbers.index(click.prompt(f"Both sides moved {printable(name)}. Keep which?", type=click.Choice(numbers)))


def choose(terminal: Terminal, results: Sequence[SearchResult]) -> list[SearchResult]:
    """Offers `results` as a checklist, grouped by plugin, and returns those that were ticked."""
    from canarchy_skills.cli.checklist import Checklist, Item  # prompt_toolkit is slow to import.

    terminal.progress("")
    results = sorted(results, key=lambda result: (result.plugin is None, result.plugin or ""))
    items = []
    for result in results:
        summary = one_line(result.metadata["summary"])
        items.append(Item(printable(result.name), printable(summary), printable(result.plugin or "")))
    ticked = Checklist("Add which skills?", items).ask()
    return [results[position] for position in ticked]

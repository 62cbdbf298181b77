"""Questions for a person at a terminal. Their libraries are slow to import, so each waits until it is used."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from canarchy_skills.cli.terminal import Terminal
from canarchy_skills.model.text.printable import printable
from canarchy_skills.model.text.wording import one_line

if TYPE_CHECKING:
    from canarchy_skills.library.search_result import SearchResult


def confirm(terminal: Terminal, question: str, items: Sequence[str]) -> bool:
    """Lists `items` and asks a yes-or-no question. The default is no."""
    import questionary

    for item in items:
        terminal.line(f"  {item}")
    return bool(questionary.confirm(question, default=False).unsafe_ask())


def choose_pin(terminal: Terminal, name: str, pins: Sequence[str]) -> int:
    """Asks which of a merge's two pins of a skill to keep, and returns its position."""
    import questionary

    terminal.progress("")
    choices = [questionary.Choice(printable(pin), position) for position, pin in enumerate(pins)]
    return int(questionary.select(f"Both sides moved {printable(name)}. Keep which?", choices).unsafe_ask())


def choose(terminal: Terminal, results: Sequence[SearchResult]) -> list[SearchResult]:
    """Offers `results` as a checklist, grouped by plugin, and returns those that were ticked."""
    from canarchy_skills.cli.checklist import Checklist, Item

    terminal.progress("")
    results = sorted(results, key=lambda result: (result.plugin is None, result.plugin or ""))
    items = []
    for result in results:
        summary = one_line(result.metadata["summary"])
        items.append(Item(printable(result.name), printable(summary), printable(result.plugin or "")))
    ticked = Checklist("Add which skills?", items).ask()
    return [results[position] for position in ticked]

"""Questions for a person at a terminal. questionary is slow to import, so it waits for the first one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from canarchy_skills.cli.terminal import Terminal
from canarchy_skills.model.text import one_line, printable

if TYPE_CHECKING:
    from canarchy_skills.library.searching import SearchResult


def confirm(terminal: Terminal, question: str, items: Sequence[str]) -> bool:
    import questionary

    for item in items:
        terminal.line(f"  {item}")
    return bool(questionary.confirm(question, default=False).unsafe_ask())


def choose(terminal: Terminal, results: Sequence[SearchResult]) -> list[SearchResult]:
    import questionary

    terminal.progress("")
    # The filter reads titles. With summaries in them, typing a name would tick another skill that mentions it.
    choices = [
        questionary.Choice(printable(one.name), number, description=printable(one_line(one.metadata["summary"])))
        for number, one in enumerate(results)
    ]
    question = questionary.checkbox(
        "Add which skills?",
        choices,
        instruction="(type to filter, space to tick, enter to add)",
        validate=lambda ticked: bool(ticked) or "Tick a skill with the space bar, or press Ctrl-C.",
        use_search_filter=True,
        use_jk_keys=False,
    )
    return [results[number] for number in question.unsafe_ask()]

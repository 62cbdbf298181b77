"""`skills search`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.completions import complete_provider
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.terminal import Part, Styled, Terminal
from canarchy_skills.model import wording
from canarchy_skills.model.paths import PLUGIN

if TYPE_CHECKING:
    from canarchy_skills.library.search_result import SearchResult

_WIDEST_LICENSE = 14
_MOST_WORDS_SHOWN = 3


@command(
    "search",
    """
    skills search j1939 compare
    skills search "find out why a postgres query is slow"
    skills search pdf --provider anthropic
    skills search --provider https://git.example.com/team/skills.git --tag can
    """,
)
@click.argument("query", nargs=-1)
@click.option(
    "--provider",
    metavar="P",
    shell_complete=complete_provider,
    help="Search one provider, or any source.",
)
@click.option("--tag", "tags", metavar="T", multiple=True, help="Only skills with this tag. May be repeated.")
@click.option("--limit", metavar="N", default=20, help="The most results to give. The default is 20.")
def main(run: Invocation, query: tuple[str, ...], provider: str | None, tags: tuple[str, ...], limit: int) -> Outcome:
    """Find the skills that fit a name, a few words or a whole request.

    The best come first. With no query, list them all. SIZE is that of the instructions, then the number of other
    files. Under MATCHED, a word in brackets is only in the instructions.
    """
    search = run.library.search(
        " ".join(query),
        provider=provider,
        tags=tags,
        limit=limit,
        count_copies=run.mode != "text",  # In text, copies share a row.
    )

    def render(terminal: Terminal) -> None:
        headers = ("skill", "licence", "size", "matched", "about")
        copies = _providers_of_copies(search.results)
        rows = [_row(result, copies[result.source_ref]) for result in search.results if not result.copy_of]
        terminal.table(headers, rows, cut=True)
        if len(rows) == limit and terminal.is_interactive:
            terminal.note(Styled(f"These are the first {limit}. --limit gives more.", "dim"))

    return Outcome(search, render, search.faults)


def _providers_of_copies(results: Sequence[SearchResult]) -> dict[str, list[str]]:
    """Returns, for each result's `source_ref`, the providers of its copies."""
    providers: dict[str, list[str]] = {result.source_ref: [] for result in results}
    for result in results:
        if result.copy_of:
            providers[result.copy_of].append(result.provider)
    return providers


def _row(result: SearchResult, also_in: Sequence[str]) -> list[Part]:
    about = result.metadata["summary"]
    if result.kind == PLUGIN:
        about = f"(plugin) {about}"
    if also_in:
        about = f"(also in {', '.join(also_in)}) {about}"
    license = wording.shortened(result.license or "-", _WIDEST_LICENSE)  # Many skills give a sentence there.
    return [Styled(_arguments(result), "bold"), license, _size(result), _matched(result), about]


def _arguments(result: SearchResult) -> str:
    """Returns what to type for a result. A plugin that shares a skill's name has a long path, and a short option."""
    is_by_path = result.source_ref.startswith(f"{result.provider}:") and "/" in result.source_ref
    if result.kind == PLUGIN and is_by_path:
        return f"{result.provider} --plugin {wording.shell_word(result.name)}"
    return result.source_ref


def _size(result: SearchResult) -> str:
    if not result.size:
        return "-"
    files, instruction_bytes = result.size
    if not instruction_bytes:
        return wording.counted(files, "file")
    others = f" +{files - 1}" if files > 1 else ""
    return wording.size(instruction_bytes) + others


def _matched(result: SearchResult) -> str:
    shown = []
    for field, words in result.matched.items():
        shown += [f"({word})" if field == "instructions" else word for word in words]
    return " ".join(shown[:_MOST_WORDS_SHOWN]) or "-"

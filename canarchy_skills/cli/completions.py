"""What a shell is offered when it completes an argument. This never uses the network, and never prints an error."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.model.errors import SkillError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def complete_reference(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Offers the cached names of skills, or else has the shell offer files."""
    if not typed.startswith((".", "/", "~")):
        items = _matching(ctx, typed, lambda run: run.library.names(typed))
        if items:
            return items
    return [_item(typed, "file")]


def complete_installed(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return _matching(ctx, typed, lambda run: [skill.name for skill in run.project.skills()])


def complete_provider(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return _matching(ctx, typed, lambda run: list(run.library.settings.providers))


def complete_agent(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    from canarchy_skills.install.agents import AGENTS

    return _matching(ctx, typed, lambda run: list(AGENTS))


def _matching(ctx: click.Context, typed: str, list_words: Callable[[Invocation], list[str]]) -> list[CompletionItem]:
    """Returns those of the listed words that start with `typed`, or none if they cannot be listed."""
    run = ctx.obj or Invocation()
    run.offline = True
    run.terminal.is_quiet = True
    try:
        words = list_words(run)
    except SkillError:
        return []
    prefix = _option_before(typed)
    return [_item(prefix + word) for word in words if word.startswith(typed) and _needs_no_quotes(word)]


def _needs_no_quotes(word: str) -> bool:
    # A shell puts a completion on the command line unquoted, and a skill's name is a stranger's text.
    return bool(re.fullmatch(r"[\w:./-]+", word))


def _option_before(typed: str) -> str:
    """Returns the `--option=` that `typed` follows, or "". click cuts it off, and a shell replaces the whole word."""
    line = os.environ.get("COMP_WORDS", "").strip()
    match = re.search(rf"(--[\w-]+=){re.escape(typed)}$", line)
    return match[1] if match else ""


def _item(word: str, kind: str = "plain") -> CompletionItem:
    from click.shell_completion import CompletionItem  # Every command imports this module, and few complete.

    return CompletionItem(word, type=kind)

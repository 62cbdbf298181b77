"""`suggest`, `add` and `remove`. The last two also take the options that publishers print for `npx skills`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from canarchy_skills.cli.command import Command, command
from canarchy_skills.cli.commands.install import apply, render_changes
from canarchy_skills.cli.commands.status import warn_if_over_budget
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.layout import cut
from canarchy_skills.cli.options import (
    F,
    allow_hidden_text,
    change_options,
    complete_agent,
    complete_reference,
    installed_names,
    project_option,
)
from canarchy_skills.cli.terminal import Terminal, bold, dim
from canarchy_skills.model.text import printable
from canarchy_skills.model.wording import command_hint, one_line

if TYPE_CHECKING:
    from canarchy_skills.library.results import SearchResult
    from canarchy_skills.project.install.changes import Changes

_SKILL = ("--skill", "-s")
_AGENT = ("--agent", "-a")
_WIDEST_SUMMARY = 76


class _WordListCommand(Command):
    """A command whose `--skill` and `--agent` take the words after their value too, unless those are references.

    Publishers print `--skill A B` for `npx skills`, and click takes one word for each option.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        options = [param for param in self.params if isinstance(param, click.Option)]
        with_value = {name for option in options if not option.is_flag for name in option.opts}
        further = _further_values(args, with_value)
        words = [f"{further[position]}={word}" if position in further else word for position, word in enumerate(args)]
        return super().parse_args(ctx, words)


def _agent_option(help: str) -> Callable[[F], F]:
    """Returns the `--agent` option, whose value is a list."""
    return click.option(
        *_AGENT,
        "agents",
        metavar="AGENT",
        multiple=True,
        callback=_split_at_commas,
        shell_complete=complete_agent,
        help=help,
    )


def _split_at_commas(ctx: click.Context, option: click.Parameter, values: Sequence[str]) -> list[str]:
    """Returns an option's values, with `a,b` as two. A path keeps its commas."""
    names = []
    for value in values:
        names += value.split(",") if re.fullmatch(r"[\w-]+(,[\w-]+)+", value) else [value]
    return names


def _further_values(words: Sequence[str], options_with_value: Collection[str]) -> dict[int, str]:
    """Returns the position of each word that goes on with an option's list, and the name of that option."""
    from canarchy_skills.install.agents import AGENTS, usual_name

    further: dict[int, str] = {}
    has_reference = False
    option = ""
    is_value = False
    for position, word in enumerate(words):
        if is_value:
            is_value = False
        elif word == "--":
            return further
        elif word.startswith("-"):
            option, _, _ = word.partition("=")
            is_value = word in options_with_value
        elif option in _SKILL and not re.search(r"^[.~]|[/\\:]", word):
            further[position] = "--skill"
        # Until a reference may have come, `codex` in `add --agent claude codex` is a skill of that name.
        elif option in _AGENT and usual_name(word) in AGENTS and (has_reference or further):
            further[position] = "--agent"
        else:
            has_reference = True
            option = ""
    skills = [position for position, name in further.items() if name == "--skill"]
    if skills and not has_reference:  # In `add --skill pdf team`, the last word has to be the provider.
        del further[skills[-1]]
    return further


@command(
    "add",
    "skills add anthropics/skills:pdf",
    "skills add anthropics/skills --all --agent claude --agent codex",
    "skills add acme/skills@^1 --follow",
    "skills add anthropics/skills --skill pdf --skill docx",
    "skills add trailofbits/skills --plugin c-review",
    "skills add pdf@v1.2",
    "skills add --unmanaged --global",
    "skills add --from skills-lock.json",
    cls=_WordListCommand,
)
@click.argument("refs", nargs=-1, metavar="[REF]...", shell_complete=complete_reference)
@click.option(
    "-s",
    "--skill",
    "skills",
    metavar="NAME",
    multiple=True,
    callback=_split_at_commas,
    help="Add this skill, or '*'. May be repeated.",
)
@click.option("--plugin", "plugins", metavar="NAME", multiple=True, help="Add a plugin, whole. May be repeated.")
@click.option("--all", "take_all", is_flag=True, help="Add every skill that the source offers now. See --follow.")
@click.option("--follow", is_flag=True, help="Add them all, and let `update` add new ones and remove those that go.")
@click.option("-l", "--list", "only_list", is_flag=True, help="List those skills, and add nothing.")
@_agent_option("Install for claude, codex and so on, for '*', or in a ./FOLDER. May be repeated.")
@click.option("--as", "name", metavar="NAME", help="Install under another name.")
@click.option("--no-deps", is_flag=True, help="Leave out its dependencies.")
@click.option("--unmanaged", is_flag=True, help="Take over the skills that other installers or you put there.")
@click.option(
    "--from",
    "adopt",
    metavar="FILE",
    type=click.Path(),
    help="Take over the skills-lock.json of `npx skills`.",
)
# These two are for `npx skills`. We always copy, and always look in every folder.
@click.option("--copy", "--full-depth", is_flag=True, hidden=True, expose_value=False)
@allow_hidden_text
@change_options
def add_command(run: Invocation, /, refs: tuple[str, ...], only_list: bool, **choices: Any) -> object:
    """Fetch, lock and install skills.

    \b
    REF is one of these, each with an optional @REV:
      OWNER/REPO[:SKILL]      on GitHub, as `skills search` gives it
      URL[#SKILL], ./PATH     a repository, an archive or a folder
      NAME, PROVIDER:NAME     a skill in your providers

    On a terminal, a source with several skills offers a checklist.
    NAME@REV moves an installed skill.
    """
    if only_list:
        return _list_offered(run, refs, choices["agents"])
    if not refs and choices["plugins"]:
        example = command_hint("add", "OWNER/REPO", "--plugin", choices["plugins"][0])
        raise click.UsageError(f"Name the source or the provider that has the plugin, as in {example}.")
    if not refs and not choices["adopt"] and not choices["unmanaged"]:
        raise click.UsageError("Name a skill or a source to add.")
    choose = partial(_choose, run.terminal) if run.may_prompt and not run.yes else None
    changes = _add(run, refs, choose=choose, **choices)
    if changes.may_follow and not run.faults:
        run.report.note("To get the source's later skills too, use --follow in place of --all.")
    warn_if_over_budget(run, changes)
    return changes


def _list_offered(run: Invocation, refs: Sequence[str], agents: Sequence[str]) -> object:
    if not refs:
        raise click.UsageError("Name a source to list.")
    results = [row for ref in refs for row in run.project.offered(ref, agents=agents)]
    rows = [(bold(row.name), row.plugin or "-", row.metadata["summary"]) for row in results]
    run.report.table(("skill", "plugin", "about"), rows, has_description=True)
    return {"count": len(results), "results": results}


def _add(run: Invocation, refs: Sequence[str], **choices: Any) -> Changes:
    from canarchy_skills.install.agents import SHARED

    has_default_agents = not choices.get("agents") and not (run.project.root / "skills.toml").exists()
    changes = apply(run, lambda: _offer_missing_parts(run, run.project.add(refs, options=run.options, **choices)))
    is_only_shared = changes.steps and all(step.path.parent.match(SHARED) for step in changes.steps)
    if has_default_agents and is_only_shared and run.report.is_screen and not changes.dry_run:
        command = run.hint("add", changes.skills[0].name, "--agent", "claude")
        run.report.aside(f"Claude Code does not read {SHARED}. To include it, run {command}.")
    return changes


def _offer_missing_parts(run: Invocation, changes: Changes) -> Changes:
    """Runs the remedies of an `add` if the user agrees. Returns the last changes, and reports the earlier ones.

    With `--yes` nothing is asked, and nothing is added but what was named.
    """
    if not run.may_prompt or run.yes or run.dry_run:
        return changes
    from canarchy_skills.project import Project

    library = run.library.for_untrusted_input()  # The remedies' addresses come from a source.
    project = Project(run.project_folder, is_global=run.is_global, library=library)
    while remedies := changes.remedies:
        if not run.confirm("Add what is missing too?", [run.hint(*remedy.arguments) for remedy in remedies]):
            break
        for remedy in remedies:
            render_changes(run.terminal, changes, is_complete=True)
            changes = project.add(remedy.refs, plugins=remedy.plugins, name=remedy.name, options=run.options)
    return changes


def _choose(terminal: Terminal, results: Sequence[SearchResult]) -> list[SearchResult]:
    """Shows a source's skills as a checklist, grouped by plugin, and returns those that were ticked."""
    results = sorted(results, key=lambda result: (result.plugin is None, result.plugin or ""))
    rows = [(result.name, result.metadata["summary"], result.plugin or "") for result in results]
    return [results[position] for position in _ticked(terminal, rows)]


def _ticked(terminal: Terminal, rows: Sequence[Sequence[str]], *, may_be_empty: bool = False) -> list[int]:
    """Shows the fields of each `ChecklistItem` as a checklist, and returns the positions that were ticked."""
    from canarchy_skills.cli.checklist import Checklist, ChecklistItem  # prompt_toolkit is slow to import.

    terminal.progress("")
    items = [ChecklistItem(*(printable(one_line(text)) for text in row)) for row in rows]
    return Checklist("Add which skills?", items, may_be_empty=may_be_empty).ask()


@command("suggest", "skills suggest", "skills suggest --project ../shop --json")
@project_option
def suggest_command(run: Invocation) -> object:
    """List skills for what this project is built with.

    It reads dependency files, such as package.json, and sends nothing of them. On a terminal, tick those to add.
    """
    suggestions = run.project.suggest()
    results = suggestions.results
    refs = []
    if results and run.may_prompt:
        rows = [(result.source_ref, f"For {result.reason}. {result.metadata['summary']}") for result in results]
        refs = [results[position].source_ref for position in _ticked(run.terminal, rows, may_be_empty=True)]
    if not results:
        run.report.note("Nothing to suggest. `skills search WORDS` finds skills for a task.")
    elif not refs:
        for result in results:
            run.report.line(bold(result.source_ref), dim(f" for {result.reason}"), margin="    ")
            run.report.line("    ", cut(one_line(result.metadata["summary"]), _WIDEST_SUMMARY))
        run.report.aside(f"To add the first, run {run.hint('add', results[0].source_ref)}.")
    data = _add(run, refs) if refs else suggestions
    run.faults[:0] = suggestions.faults
    return data


@command("remove", "skills remove pdf docx", "skills remove anthropics/skills", "skills remove pdf --agent claude")
@installed_names
@_agent_option("Take them only from this agent. May be repeated.")
# `npx skills` has this before the names.
@click.option("-s", "--skill", is_flag=True, hidden=True, expose_value=False)
@change_options
def remove_command(run: Invocation, names: tuple[str, ...], agents: list[str]) -> Changes:
    """Uninstall skills, and what only they needed.

    A source stands for every skill from it, and '*' for all. A skill of a followed source stays
    excluded until you add it again.
    """
    return apply(run, lambda: run.project.remove(names, agents=agents, options=run.options))

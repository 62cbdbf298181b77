"""`skills add`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from canarchy_skills.cli import prompts
from canarchy_skills.cli.changes import changes_project, render_changes
from canarchy_skills.cli.command import command
from canarchy_skills.cli.completions import complete_reference
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import allow_hidden_text
from canarchy_skills.cli.terminal import Styled, Terminal
from canarchy_skills.cli.word_lists import WordListCommand, agent_option, split_at_commas
from canarchy_skills.model.wording import command_hint

if TYPE_CHECKING:
    from canarchy_skills.project.install.changes import Changes, Options


def _or_list(add: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """Makes `--list` show what the sources offer, in place of adding it."""

    @wraps(add)
    def wrapper(run: Invocation, /, only_list: bool, **arguments: Any) -> Outcome:
        if not only_list:
            return add(run, **arguments)
        if not arguments["refs"]:
            raise click.UsageError("Name a source to list.")
        results = [row for ref in arguments["refs"] for row in run.project.offered(ref, agents=arguments["agents"])]

        def render(terminal: Terminal) -> None:
            rows = [(Styled(row.name, "bold"), row.plugin or "-", row.metadata["summary"]) for row in results]
            terminal.table(("skill", "plugin", "about"), rows, cut=True)

        return Outcome({"count": len(results), "results": results}, render)

    return wrapper


@command(
    "add",
    """
    skills add anthropics/skills:pdf
    skills add anthropics/skills --all --agent claude --agent codex
    skills add anthropics/skills --skill pdf --skill docx
    skills add trailofbits/skills --plugin c-review
    skills add pdf@v1.2
    skills add --from skills-lock.json
    """,
    cls=WordListCommand,
)
@click.argument("refs", nargs=-1, metavar="REF...", shell_complete=complete_reference)
@click.option(
    "-s",
    "--skill",
    "skills",
    metavar="NAME",
    multiple=True,
    callback=split_at_commas,
    help="Add this skill, or '*'. May be repeated.",
)
@click.option("--plugin", "plugins", metavar="NAME", multiple=True, help="Add a plugin, whole. May be repeated.")
@click.option("--all", "take_all", is_flag=True, help="Add every skill in the source that is meant for users.")
@click.option("-l", "--list", "only_list", is_flag=True, help="List those skills, and add nothing.")
@agent_option("Install for claude, codex and so on, for '*', or in a ./FOLDER. May be repeated.")
@click.option("--as", "name", metavar="NAME", help="Install under another name.")
@click.option("--no-deps", is_flag=True, help="Leave out its dependencies.")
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
@_or_list
@changes_project
def main(run: Invocation, options: Options, /, refs: tuple[str, ...], **choices: Any) -> Changes:
    """Fetch, lock and install skills.

    On a terminal, a source with several skills offers a checklist.
    NAME@REV moves an installed skill.
    """
    if not refs and choices["plugins"]:
        example = command_hint("add", "OWNER/REPO", "--plugin", choices["plugins"][0])
        raise click.UsageError(f"Name the source or the provider that has the plugin, as in {example}.")
    if not refs and not choices["adopt"]:
        raise click.UsageError("Name a skill or a source to add. `skills sync` installs those of skills.toml.")
    choose = partial(prompts.choose, run.terminal) if run.may_prompt and not options.yes else None
    changes = run.project.add(refs, choose=choose, options=options, **choices)
    return _offer_missing_parts(run, options, changes)


def _offer_missing_parts(run: Invocation, options: Options, changes: Changes) -> Changes:
    """Runs the remedies of an `add` if the user agrees. Returns the last changes, and reports the earlier ones.

    With `--yes` nothing is asked, and nothing is added but what was named.
    """
    if not run.may_prompt or options.yes or options.dry_run:
        return changes
    from canarchy_skills.project import Project

    library = run.library.for_untrusted_input()  # The remedies' addresses come from a source.
    project = Project(run.project_folder, is_global=run.is_global, library=library)
    while changes.remedies:
        remedies = changes.remedies
        commands = [run.project.command(*remedy.arguments) for remedy in remedies]
        run.terminal.progress("")
        if not prompts.confirm(run.terminal, "Add what is missing too?", commands):
            break
        for remedy in remedies:
            render_changes(changes, run.terminal, is_complete=True)
            changes = project.add(remedy.refs, plugins=remedy.plugins, name=remedy.name, options=options)
    return changes

"""`skills diff`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.diffs import facts, print_files
from canarchy_skills.cli.invocation import Invocation, Outcome, with_faults
from canarchy_skills.cli.markdown import pull_request_text
from canarchy_skills.cli.options import in_project, optional_installed_names
from canarchy_skills.cli.terminal import Styled, Terminal
from canarchy_skills.model.errors import Code, SkillError

if TYPE_CHECKING:
    from canarchy_skills.project.commands.compare import Comparison


@command(
    "diff",
    """
    skills diff pdf
    skills diff --local
    skills diff --base origin/main --markdown
    skills diff OWNER/REPO#pdf@v1 OWNER/REPO#pdf@v2
    """,
)
@optional_installed_names
@click.option("--local", is_flag=True, help="Show your edits that no patch holds yet.")
@click.option("--base", metavar="GITREV", help="Show what the lock's change since this revision of the project does.")
@click.option(
    "--markdown", is_flag=True, help="Write a pull request's text. It needs --base, --local or two references."
)
@in_project
def main(run: Invocation, names: Sequence[str], local: bool, base: str | None, markdown: bool) -> Outcome:
    """Show what an update would change, or compare two references."""
    if local and base is not None:
        raise SkillError(Code.INVALID_ARGUMENTS, "--local and --base exclude each other.", "Give one.")
    if local:
        skills, faults = with_faults(lambda: run.project.diff_local(names))
    elif base is not None:
        skills, faults = with_faults(lambda: run.project.diff_base(base, names))
    elif len(names) == 2 and all(map(_is_reference, names)):
        from canarchy_skills.project.commands import compare

        run.library.trust_typed(names)
        skills, faults = with_faults(lambda: compare.references(run.library, *names))
    elif markdown:
        hint = "Update first, and then run `skills diff --base HEAD --markdown`."
        raise SkillError(Code.INVALID_ARGUMENTS, "--markdown needs --base, --local or two references.", hint)
    else:
        return _update_diff(run, names)
    if markdown:
        text = pull_request_text(skills)
        return Outcome({"skills": skills, "markdown": text}, lambda terminal: terminal.block(text.rstrip("\n")), faults)
    return Outcome({"skills": skills}, partial(_render_comparisons, skills, is_complete=not faults), faults)


def _is_reference(text: str) -> bool:
    """Whether `text` has a character that no installed name has."""
    return bool(re.search(r"[/\\:#@]", text))


def _update_diff(run: Invocation, names: Sequence[str]) -> Outcome:
    skills, faults = with_faults(lambda: run.project.diff(names))

    def render(terminal: Terminal) -> None:
        for skill in skills:
            if skill.note:
                terminal.line(Styled(skill.name, "bold"), Styled(f" {skill.note}", "dim"))
            print_files(terminal, skill.name, skill.files)
        if not skills and not faults:
            terminal.note("There is nothing to update." if run.warnings else "Everything is up to date.")

    return Outcome({"skills": skills}, render, faults)


def _render_comparisons(skills: Sequence[Comparison], terminal: Terminal, *, is_complete: bool) -> None:
    for skill in skills:
        terminal.line(Styled(skill.name, "bold"), f" {skill.action}")
        for line in facts(skill):
            terminal.line(f"  {line}")
        print_files(terminal, skill.name, skill.files)
    if not skills and is_complete:
        terminal.note("Nothing differs.")

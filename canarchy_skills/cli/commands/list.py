"""`skills list`."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import in_project
from canarchy_skills.cli.terminal import Styled, Terminal, short_path
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.revision import short
from canarchy_skills.model.wording import first_few, shortened

if TYPE_CHECKING:
    from canarchy_skills.project.commands.listing import Installed

_WIDEST_LICENSE = 24
_WIDEST_SOURCE = 40


@command("list", "skills list\nskills list pdf --global")
@click.argument("query", nargs=-1)
@click.option("--unmanaged", is_flag=True, help="List the agents' skills that the lock does not install.")
@in_project
def main(run: Invocation, query: tuple[str, ...], unmanaged: bool) -> Outcome:
    """List the installed skills."""
    if unmanaged and query:
        raise SkillError(Code.INVALID_ARGUMENTS, "--unmanaged takes no query.", "Leave it out, to list them all.")
    if unmanaged:
        return _list_unmanaged(run)
    skills = run.project.skills(" ".join(query))
    run.project.check_policy()
    with suppress(SkillError):  # An agent's folder that may not be used does not stop a listing.
        if missing := run.project.missing():
            run.warn(f"Missing from an agent's folder: {first_few(missing)}. Run {run.project.command('sync')}.")

    def render(terminal: Terminal) -> None:
        rows = []
        for skill in skills:
            name = Styled(skill.name, "bold" if skill.enabled else "dim")
            license = shortened(skill.license or "-", _WIDEST_LICENSE)
            source = shortened(skill.source_ref.removeprefix("github:"), _WIDEST_SOURCE)
            rows.append((name, source, _revision(skill), license, _about(skill)))
        terminal.table(("skill", "source", "revision", "licence", "about"), rows, cut=True)
        if not skills and query:
            terminal.note("No installed skill matches.")
        elif not skills:
            terminal.note("No skills are installed. `skills add REF` adds one.")
            terminal.note("--global lists your own skills, and --unmanaged those that were installed another way.")

    return Outcome({"skills": skills}, render)


def _list_unmanaged(run: Invocation) -> Outcome:
    skills = run.project.unmanaged()

    def render(terminal: Terminal) -> None:
        rows = [(Styled(skill.name, "bold"), short_path(skill.path.parent), skill.description) for skill in skills]
        terminal.table(("skill", "folder", "about"), rows, cut=True)
        if not skills:
            terminal.note("The agents' folders have no unmanaged skills.")

    return Outcome({"skills": skills}, render)


def _revision(skill: Installed) -> str:
    _, is_pinned, revision = skill.pin.rpartition("@")
    return short(revision) if is_pinned else "local"


def _about(skill: Installed) -> str:
    notes = []
    if not skill.enabled:
        notes.append("disabled")
    if skill.required_by:
        notes.append(f"needed by {', '.join(skill.required_by)}")
    return f"({'; '.join(notes)}) {skill.description}" if notes else skill.description

"""`status`, and the one-line notices with which other commands point to it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import in_project
from canarchy_skills.cli.terminal import Styled, Terminal, bold, dim, short_path, whole
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.wording import counted

if TYPE_CHECKING:
    from canarchy_skills.install.loaders.base import AgentListing
    from canarchy_skills.project.install.changes import Changes
    from canarchy_skills.project.status import AgentStatus, Status
    from canarchy_skills.project.status.problems import StatusProblem

_AGENTS_SHOWN = 4
_BAR_WIDTH = 10
_COLUMNS = 80
_LARGEST_SHOWN = 5
_NEARLY_FULL = 0.8
_PROBLEMS_SHOWN = 4
"""At least one of each kind is shown."""


@command("status", "skills status", "skills status --global", "skills status --check")
@click.option("--check", is_flag=True, help="Exit with status 3 if there is a problem.")
@in_project
def status_command(run: Invocation, check: bool) -> object:
    """Show what your agents load here, and what is wrong.

    It covers the project's skills and your global ones, whoever installed them, and uses no network.
    """
    status = run.project.status()
    if check and status.problems:
        message = f"Found {counted(len(status.problems), 'problem')} in what the agents load."
        run.fail(Code.CHECK_FAILED, message, "Run the command that is given with each.")
    _render(status, run.report)
    scopes = {skill.scope for agent in status.agents for skill in agent.skills if not skill.is_managed}
    for scope in sorted(scopes, reverse=True):
        offer_adoption(run, is_global=scope == "global")
    return status


def _render(status: Status, terminal: Terminal) -> None:
    agents = sorted(status.agents, key=lambda agent: (agent.budget_chars is None, not agent.skills))
    shown = agents[:_AGENTS_SHOWN]
    others = agents[_AGENTS_SHOWN:]
    for agent in shown:
        _render_agent(agent, terminal, width=max(len(_label(agent)) for agent in shown) + 2)
    if others:
        counts = ", ".join(f"{_label(agent)} {len(agent.skills):,}" for agent in others)
        terminal.paragraph(dim("Others' skills: "), counts)
    for link in status.links:
        terminal.paragraph(Styled("Linked: ", "yellow"), f"{link.name} ({link.scope}) to {short_path(link.path)}")
    terminal.line()
    if status.problems:
        _render_problems(status.problems, terminal)
    else:
        terminal.note("No problems.")


def _label(agent: AgentStatus) -> str:
    """Returns an agent's name. `agents` is no program, but the folder that most of them read."""
    return ".agents" if agent.name == "agents" else agent.name


def _render_agent(agent: AgentStatus, terminal: Terminal, width: int) -> None:
    """Prints an agent with a budget in four lines, and any other in one."""
    name = bold(_label(agent).ljust(width))
    margin = " " * width
    if agent.budget_chars is None:
        size = f"{agent.listing_chars:,} characters"
        terminal.line(name, f"{counted(len(agent.skills), 'skill')}, {size}", dim(", no known budget"))
        return
    share = agent.listing_chars / agent.budget_chars
    filled = min(round(share * _BAR_WIDTH), _BAR_WIDTH)
    colour = "green"
    if share > _NEARLY_FULL:
        colour = "red" if share > 1 else "yellow"
    bar = Styled(f"[{'#' * filled:-<{_BAR_WIDTH}}]", colour)
    used = f"{share:.0%}: {agent.listing_chars:,} of {agent.budget_chars:,} characters"
    terminal.line(name, bar, f" {used} ({agent.builtin_chars:,} built in)", margin=margin)
    in_the_project = sum(skill.scope == "project" for skill in agent.skills)
    unmanaged = sum(not skill.is_managed for skill in agent.skills)
    counts = f"{in_the_project:,} project, {len(agent.skills) - in_the_project:,} global; {unmanaged:,} unmanaged"
    terminal.line(margin, f"{counted(len(agent.skills), 'skill')}: {counts}")
    if largest := agent.skills[:_LARGEST_SHOWN]:
        sizes = [f"{skill.name} {skill.listing_chars:,}" for skill in largest]
        sizes[0] += " characters"
        while len(sizes) > 1 and len(f"{margin}largest: {', '.join(sizes)}") > _COLUMNS:
            sizes.pop()
        terminal.line(margin, f"largest: {', '.join(sizes)}")
    basis = f"assumes a {agent.context_window:,}-token window" if agent.context_window else "budget set by you"
    terminal.line(margin, dim(basis))


def _render_problems(problems: Sequence[StatusProblem], terminal: Terminal) -> None:
    """Prints the first problems of each kind, and counts the others."""
    kinds = [list(group) for _, group in groupby(problems, key=lambda problem: problem.kind)]
    each = len(problems) if len(problems) <= _PROBLEMS_SHOWN else max(_PROBLEMS_SHOWN // len(kinds), 1)
    left_out = []
    for group in kinds:
        for problem in group[:each]:
            terminal.paragraph(Styled(f"{problem.kind}: ", "yellow"), problem.message)
            terminal.line("  ", whole(problem.hint, "cyan"))
        if group[each:]:
            left_out.append(f"{len(group[each:]):,} {group[0].kind}")
    if left_out:
        terminal.paragraph(dim("More: "), f"{', '.join(left_out)}. --json lists all.")


def warn_if_over_budget(run: Invocation, changes: Changes) -> None:
    """Ends the report with a warning, if an agent that got skills from these changes is now past its budget."""
    written = {step.path for step in changes.steps if step.action != "remove"}
    if changes.dry_run or not written:
        return
    agents = []
    for listing in _listings(run):
        folders = (folder for entry in listing.entries for folder in entry.file.resolve().parents)
        if listing.excess and not written.isdisjoint(folders):
            agents.append(listing.agent)
    if agents:
        warning = f"Too many skills for {' and '.join(agents)} to list. Run {run.hint('status')}."
        run.warnings[warning] = None
        run.report.warning(warning)  # Above the report, hundreds of lines could scroll it away.


def offer_adoption(run: Invocation, *, is_global: bool) -> bool:
    """Prints the command that pins the project's or the home's unmanaged skills, if any. Returns whether it did."""
    from canarchy_skills.project import Project, project_command

    if run.report.is_muted:
        return False
    with suppress(SkillError):
        project = Project(None if is_global else run.project_folder, is_global=is_global, library=run.library)
        if skills := project.unmanaged():
            count = counted(len(skills), "unmanaged global skill" if is_global else "unmanaged skill")
            run.report.aside(
                f"{count}: {project_command(project, 'add', '--unmanaged')} pins any whose source it finds."
            )
            return True
    return False


def note_other_skills(run: Invocation) -> None:
    """Says in one line how many skills the agents load, if any, where the project has none of its own."""
    if names := {entry.name for listing in _listings(run) for entry in listing.entries}:
        run.warn(f"Your agents load {counted(len(names), 'other skill')}. Run {run.hint('status')}.")


def _listings(run: Invocation) -> list[AgentListing]:
    """Returns what the agents load. A notice is never a reason to fail, and `status` reports what went wrong."""
    from canarchy_skills.project import agent_listings

    with suppress(SkillError):
        return agent_listings(run.project)
    return []

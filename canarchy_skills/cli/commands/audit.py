"""`skills audit`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.commands.verify import warn_of_unmanaged
from canarchy_skills.cli.completions import complete_reference
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import in_project
from canarchy_skills.cli.terminal import Styled, Terminal
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.wording import counted

if TYPE_CHECKING:
    from canarchy_skills.project.commands.audit import Audit
    from canarchy_skills.security.findings import Finding


_STYLES = {"severe": "red", "warning": "yellow", "info": "dim"}


@command("audit", "skills audit anthropics/skills:pdf\nskills audit --json")
@click.argument("refs", nargs=-1, metavar="[REF]...", shell_complete=complete_reference)
@click.option("--plugin", "plugins", metavar="NAME", multiple=True, help="A plugin in REF. May be repeated.")
@click.option("--unmanaged", is_flag=True, help="Audit the agents' skills that the lock does not install.")
@click.option("--accept", is_flag=True, help="Record the findings as read, in skills-audit.toml.")
@in_project
def main(run: Invocation, refs: tuple[str, ...], plugins: tuple[str, ...], unmanaged: bool, accept: bool) -> Outcome:
    """List what skills can do, before an agent does it.

    With no REF, audit the project. Severe findings give exit status 3.
    """
    from canarchy_skills.project.commands.audit import audit, audit_unmanaged

    if unmanaged:
        if refs or plugins or accept:
            message = "--unmanaged takes no REF, --plugin or --accept."
            raise SkillError(Code.INVALID_ARGUMENTS, message, "Audit those separately.")
        result = audit_unmanaged(project=run.project)
    else:
        result = audit(refs, plugins=plugins, accept=accept, project=run.project)
        if not refs:
            warn_of_unmanaged(run)
        if not result.skills and not result.faults:
            run.warn("This project has no skills. To audit one before you add it, run `skills audit REF`.")
    return Outcome(result, partial(_render, result), result.faults)


def _render(result: Audit, terminal: Terminal) -> None:
    """Prints the skills with the gravest findings first, and likewise within each."""
    by_skill: dict[str, list[Finding]] = {}
    new = [finding for finding in result.findings if not finding.is_accepted]
    for finding in sorted(new, key=lambda finding: finding.rank):
        by_skill.setdefault(finding.skill, []).append(finding)
    for name, findings in by_skill.items():
        terminal.line(Styled(name, "bold"))
        _render_findings(findings, terminal, name_scripts=len(result.skills) == 1)
    severe = sum(finding.severity == "severe" for finding in new)
    totals = f"{counted(len(new), 'finding')}, {severe or 'none'} severe"
    if len(new) < len(result.findings):
        totals += f", besides {len(result.findings) - len(new):,} accepted in skills-audit.toml"
    terminal.note(f"Audited {counted(len(result.skills), 'skill')}: {totals}.")


def _render_findings(findings: Sequence[Finding], terminal: Terminal, *, name_scripts: bool) -> None:
    """Prints one skill's findings, with its scripts last, as a count."""
    scripts = [finding for finding in findings if finding.kind == "script"]
    others = [finding for finding in findings if finding.kind != "script"]
    for finding in others:
        terminal.line(_label(finding.severity), f"{finding.kind:<14} {finding.place}".rstrip())
        if finding.detail:
            terminal.line(_detail(finding.detail))
    if scripts:
        terminal.line(_label("info"), counted(len(scripts), "script"))
    if name_scripts:
        for script in scripts:
            terminal.line(_detail(script.place))


def _detail(text: str) -> Styled:
    return Styled(f"{'':<11}{text}", "dim")


def _label(severity: str) -> Styled:
    return Styled(f"  {severity:<9}", _STYLES[severity])

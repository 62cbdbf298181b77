"""The commands that report on skills and change none: `list`, `verify` and `audit`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.commands.status import note_other_skills, offer_adoption
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import in_project, optional_refs
from canarchy_skills.cli.summaries import few_names
from canarchy_skills.cli.terminal import Styled, Terminal, Text, bold, dim, short_license, short_path
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.revision import short
from canarchy_skills.model.wording import counted, first_few

if TYPE_CHECKING:
    from canarchy_skills.project.commands.audit import Audit
    from canarchy_skills.project.commands.listing import Installed
    from canarchy_skills.security.findings import Finding

_MOST_AUDITS_LISTED = 6
_WIDEST_NAMES = 30
_DETAIL_MARGIN = Styled(" " * 11)
_SEVERITY_STYLES = {"severe": "red", "warning": "yellow", "info": "dim"}


@command("list", "skills list", "skills list pdf --global")
@click.argument("query", nargs=-1)
@click.option("--unmanaged", is_flag=True, help="List the agents' skills that the lock does not install.")
@in_project
def list_command(run: Invocation, query: tuple[str, ...], unmanaged: bool) -> object:
    """List the installed skills."""
    if unmanaged and query:
        raise SkillError(Code.INVALID_ARGUMENTS, "--unmanaged takes no query.", "Leave it out, to list them all.")
    if unmanaged:
        return _list_unmanaged(run)
    skills = run.project.skills(" ".join(query))
    _warn_of_unusable(run)
    if skills:
        _render_installed(skills, run.report, is_ranked=bool(query))
    elif query:
        run.report.note("No installed skill matches.")
    else:
        run.report.note("No skills have been added. `skills add REF` adds one.")
        if not offer_adoption(run, is_global=run.is_global):
            note_other_skills(run)
    return {"skills": skills}


def _render_installed(skills: Sequence[Installed], terminal: Terminal, *, is_ranked: bool) -> None:
    """Prints a row for each skill. A terminal has no room for the source in each, so that is a heading there."""
    if not terminal.is_screen:
        whole_rows = [(it.name, _source(it), _revision(it), it.license or "-", _about(it)) for it in skills]
        terminal.table(("skill", "source", "revision", "licence", "about"), whole_rows)
        return
    rows: list[Sequence[Text]] = []
    for heading, neighbours in groupby(skills if is_ranked else sorted(skills, key=_heading), key=_heading):
        rows.append([Styled(heading, "cyan")])
        for skill in neighbours:
            name = Styled(f"  {skill.name}", "bold" if skill.enabled else "dim")
            rows.append((name, short_license(skill.license), _about(skill)))
    terminal.table(("  skill", "licence", "about"), rows, has_description=True)


def _heading(skill: Installed) -> str:
    return f"{short_path(_source(skill))} ({_revision(skill)})"


def _source(skill: Installed) -> str:
    return skill.source_ref.removeprefix("github:")


def _warn_of_unusable(run: Invocation) -> None:
    """Warns of the locked skills that the policy refuses, and of those that are missing from an agent's folder."""
    from canarchy_skills.project import read_project
    from canarchy_skills.project.commands import pins
    from canarchy_skills.project.inventory import Inventory

    with read_project(run.project) as session:
        pins.refused_by_policy(session)
        with suppress(SkillError, OSError):  # An agent's folder that may not be used does not stop a listing.
            if missing := Inventory(session).missing():
                run.warn(f"Missing from an agent's folder: {first_few(missing)}. Run {run.hint('sync')}.")


def _list_unmanaged(run: Invocation) -> object:
    skills = run.project.unmanaged()
    rows = [(bold(skill.name), short_path(skill.path.parent), skill.description) for skill in skills]
    run.report.table(("skill", "folder", "about"), rows, has_description=True)
    if not skills:
        run.report.note("The agents' folders have no unmanaged skills.")
    offer_adoption(run, is_global=run.is_global)
    return {"skills": skills}


def _revision(skill: Installed) -> str:
    if skill.linked:
        return "linked"
    _, is_pinned, revision = skill.pin.rpartition("@")
    return skill.tag or (short(revision) if is_pinned else "local")


def _about(skill: Installed) -> str:
    notes = []
    if not skill.enabled:
        notes.append("disabled" if skill.is_required else "not in skills.toml")
    if skill.linked:
        notes.append("linked")
    if skill.required_by:
        notes.append(f"needed by {', '.join(skill.required_by)}")
    return f"({'; '.join(notes)}) {skill.description}" if notes else skill.description


@command("verify", "skills verify")
@in_project
def verify_command(run: Invocation) -> object:
    """Check the agents' folders against the lock."""
    result = run.project.verify()
    _warn_of_unmanaged(run)
    if not result.faults:
        run.report.note(f"Verified {counted(len(result.skills), 'skill')}.")
    run.faults += result.faults
    return result


def _warn_of_unmanaged(run: Invocation) -> None:
    """Warns if the agents' folders have skills that the lock does not install, and so were not checked."""
    if skills := run.project.unmanaged():
        audit = run.hint("audit", "--unmanaged")
        run.warn(f"Not checked: {counted(len(skills), 'unmanaged skill')} in the agents' folders. Run {audit}.")


@command("audit", "skills audit anthropics/skills:pdf", "skills audit --json")
@optional_refs
@click.option("--plugin", "plugins", metavar="NAME", multiple=True, help="A plugin in REF. May be repeated.")
@click.option("--unmanaged", is_flag=True, help="Audit the agents' skills that the lock does not install.")
@click.option("--accept", is_flag=True, help="Record the findings as accepted, in skills-audit.toml.")
@in_project
def audit_command(
    run: Invocation, refs: tuple[str, ...], plugins: tuple[str, ...], unmanaged: bool, accept: bool
) -> object:
    """List what skills can do, before an agent does it.

    With no REF, audit the project. Severe findings give exit status 3.
    """
    if unmanaged:
        if refs or plugins or accept:
            message = "--unmanaged takes no REF, --plugin or --accept."
            raise SkillError(Code.INVALID_ARGUMENTS, message, "Audit those separately.")
        result = run.project.audit_unmanaged()
    else:
        result = run.project.audit(refs, plugins=plugins, accept=accept)
        if not refs:
            _warn_of_unmanaged(run)
        if not result.skills and not result.faults:
            run.warn("This project has no skills. To audit one before you add it, run `skills audit REF`.")
    _render_audit(run, result, are_named=bool(refs))
    run.faults += result.faults
    return result


def _render_audit(run: Invocation, result: Audit, *, are_named: bool) -> None:
    """Prints the skills with the most severe findings last, where they are seen, and likewise within each."""
    terminal = run.report
    new = [finding for finding in result.findings if not finding.is_accepted]
    common = {} if are_named else _common_findings(new)
    for (severity, kind), names in common.items():
        skills = f"{counted(len(names), 'skill')}: {few_names(names, _WIDEST_NAMES)}"
        terminal.paragraph(_label(severity), f"{kind} in {skills}")
    listed = [finding for finding in new if (finding.severity, finding.kind) not in common]
    by_skill: dict[str, list[Finding]] = {}
    for finding in sorted(listed, key=lambda finding: finding.rank):
        by_skill.setdefault(finding.skill, []).append(finding)
    for name, findings in sorted(by_skill.items(), key=lambda item: item[1][0].rank, reverse=True):
        terminal.line(bold(name))
        _render_findings(findings, terminal, is_only_skill=len(result.skills) == 1)
    terminal.note(_totals(result, new))
    if common or (len(result.skills) > 1 and any(finding.severity == "info" for finding in new)):
        terminal.aside("Audit one skill by itself to see each of its findings.")


def _totals(result: Audit, new: Sequence[Finding]) -> str:
    severe = sum(finding.severity == "severe" for finding in new)
    totals = f"{counted(len(new), 'finding')}, {severe or 'none'} severe"
    if len(new) < len(result.findings):
        totals += f", besides {len(result.findings) - len(new):,} accepted in skills-audit.toml"
    return f"Audited {counted(len(result.skills), 'skill')}: {totals}."


def _common_findings(findings: Sequence[Finding]) -> dict[tuple[str, str], list[str]]:
    """Returns the skills with each severity and kind that is summed up.

    Severe findings are always listed. Beside them, even a rare warning is summed up, so that they stand out.
    """
    if len({finding.skill for finding in findings}) <= _MOST_AUDITS_LISTED:
        return {}
    skills: dict[tuple[str, str], dict[str, None]] = {}
    for finding in sorted(findings, key=lambda finding: finding.rank, reverse=True):
        if finding.severity != "severe":
            skills.setdefault((finding.severity, finding.kind), {})[finding.skill] = None
    has_severe = any(finding.severity == "severe" for finding in findings)
    return {
        (severity, kind): list(names)
        for (severity, kind), names in skills.items()
        if has_severe or severity == "info" or len(names) > 2
    }


def _render_findings(findings: Sequence[Finding], terminal: Terminal, *, is_only_skill: bool) -> None:
    """Prints one skill's findings. Scripts are counted and, among several skills, so are the other info findings."""
    scripts = [finding for finding in findings if finding.kind == "script"]
    others = [finding for finding in findings if finding.kind != "script"]
    if scripts:
        terminal.line(_label("info"), counted(len(scripts), "script"))
    if is_only_skill:
        for script in scripts:
            terminal.line(_DETAIL_MARGIN, dim(script.place))
    else:
        for kind, count in Counter(finding.kind for finding in others if finding.severity == "info").items():
            terminal.line(_label("info"), counted(count, f"{kind} finding"))
        others = [finding for finding in others if finding.severity != "info"]
    for finding in sorted(others, key=lambda finding: finding.rank, reverse=True):
        terminal.line(_label(finding.severity), f"{finding.kind:<14} {finding.place}".rstrip())
        if finding.detail:
            terminal.paragraph(_DETAIL_MARGIN, finding.detail)


def _label(severity: str) -> Styled:
    return Styled(f"  {severity:<9}", _SEVERITY_STYLES[severity])

"""What `diff` and `bump` say of a skill that has changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from canarchy_skills.cli.terminal import Styled, Terminal
from canarchy_skills.model.text import excerpt
from canarchy_skills.model.wording import counted

if TYPE_CHECKING:
    from canarchy_skills.project.commands.compare import Comparison
    from canarchy_skills.updates.file_diff import FileDiff

_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MOST_FINDINGS = 30


def facts(skill: Comparison) -> list[str]:
    """Returns the lines that say where a skill comes from, and what to know before its files."""
    lines = []
    if skill.path:
        lines.append(f"in   {skill.path}")
    if skill.previous and skill.previous != skill.pin:
        lines.append(f"from {skill.previous}")
    if skill.pin and skill.previous != skill.pin:
        lines.append(f"to   {skill.pin}")
    lines += skill.notes
    findings = sorted(skill.findings, key=lambda finding: finding.rank)
    for finding in findings[:_MOST_FINDINGS]:
        what = f"{finding.kind} {finding.place} {excerpt(finding.detail)}".rstrip()
        lines.append(f"New finding ({finding.severity}): {what}")
    if len(findings) > _MOST_FINDINGS:
        lines.append(f"It has {counted(len(findings) - _MOST_FINDINGS, 'more new finding')}.")
    return lines


def print_files(terminal: Terminal, name: str, files: Sequence[FileDiff]) -> None:
    for file in files:
        terminal.line(Styled(f"{name}/{file.path}", "bold"), Styled(f" {file.status}", "dim"))
        for line in file.diff.split("\n")[:-1]:
            terminal.line(Styled(line, _STYLES.get(line[:1], "")))

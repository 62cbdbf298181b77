"""Words a skill's change for a reviewer: the facts above its diff, and the text of a pull request."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.cli.terminal import move
from canarchy_skills.model.revision import move_labels
from canarchy_skills.model.text import excerpt, printable
from canarchy_skills.model.wording import counted

if TYPE_CHECKING:
    from canarchy_skills.project.commands.diff import ChangeReport
    from canarchy_skills.updates.bump import MovedPin

_MOST_FINDINGS = 30
_MOST_BYTES = 60_000
"""GitHub takes 65,536 characters. The rest is room for our last line, and for some of the user's own."""


def pin_move(skill: MovedPin | ChangeReport) -> str:
    """Returns a move between two pins, such as `v1.1.0 -> v1.2.0`."""
    previous, current = (pin.rpartition("@")[2] if pin and "@" in pin else None for pin in (skill.previous, skill.pin))
    return move(*move_labels(previous, current, skill.previous_tag, skill.tag))


def facts(skill: ChangeReport) -> list[str]:
    """Returns the lines that say where a skill comes from, and what to know before its files."""
    lines = []
    if skill.previous != skill.pin and (skill.previous_tag or skill.tag):
        lines.append(pin_move(skill))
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


class _Part(NamedTuple):
    """A piece of a pull request's text, which is kept or left out whole. Parts sort in their written order."""

    skill: int
    """The skill's position."""
    file: int
    """0 for the skill's facts. Its files count from 1."""
    text: str

    @property
    def is_diff(self) -> bool:
        return self.file > 0


def pull_request_text(skills: Sequence[ChangeReport]) -> str:
    """Returns the text of a pull request, with a last line that counts whatever did not fit.

    All that comes from a skill or a lock is in a code block, where HTML, links and @mentions are only text.
    """
    if not skills:
        return "No skill has changed.\n"
    parts = []
    for position, skill in enumerate(skills):
        heading = f"### `{printable(skill.name)}` {skill.action}\n\n"
        parts.append(_Part(position, 0, heading + _block("text", "\n".join(facts(skill)))))
        for number, file in enumerate(skill.files, 1):
            parts.append(_Part(position, number, _block("diff", f"{file.path} {file.status}\n{file.diff}")))
    kept = _those_that_fit(parts, skills)
    text = f"## {counted(len(skills), 'skill')} changed\n\n" + "".join(part.text for part in sorted(kept))
    left_out = set(parts) - kept
    return text + _last_line(left_out) if left_out else text


def _those_that_fit(parts: Sequence[_Part], skills: Sequence[ChangeReport]) -> set[_Part]:
    """Takes all facts before any diff, the skills with severe findings before the others, and short before long."""
    has_severe = [any(finding.severity == "severe" for finding in skill.findings) for skill in skills]
    room = _MOST_BYTES
    kept = set()
    skills_shown = set()
    for part in sorted(parts, key=lambda part: (part.is_diff, not has_severe[part.skill], len(part.text))):
        size = len(part.text.encode())
        lacks_heading = part.is_diff and part.skill not in skills_shown
        if size <= room and not lacks_heading:
            kept.add(part)
            skills_shown.add(part.skill)
            room -= size
    return kept


def _last_line(left_out: set[_Part]) -> str:
    file_count = sum(part.is_diff for part in left_out)
    skill_count = len(left_out) - file_count
    omitted = counted(file_count, "file")
    if skill_count:
        omitted = f"{counted(skill_count, 'skill')} and {omitted}"
    return f"**Left out for size: {omitted}.** The same command without `--markdown` shows all.\n"


def _block(language: str, text: str) -> str:
    """Returns a code block whose fence is longer than any in `text`."""
    lines = "\n".join(printable(line) for line in text.removesuffix("\n").split("\n"))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", lines))])
    return f"{fence}{language}\n{lines}\n{fence}\n\n" if lines else ""

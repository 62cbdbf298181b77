"""The findings that a skill's own files give."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from canarchy_skills.formats import contents
from canarchy_skills.formats.markdown import links_out
from canarchy_skills.formats.powers import powers
from canarchy_skills.library.fetching import Fetched
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.text import as_text, hidden_line, one_line, printable

Severity = Literal["info", "warning", "severe"]

# Every repetition is bounded, so a line of any length is searched in linear time.
_ADDRESS = r"""[^|;\n`]{0,300}?(?:https?://\S|\$[{(\w]|\s["']?[\w-]{1,63}(?:\.[\w-]{1,63}){1,6}[/\s"'])"""
_DOWNLOAD = rf"\b(?:curl|wget|iwr|irm|Invoke-WebRequest|Invoke-RestMethod)\b(?={_ADDRESS})"
_SHELL = r"(?:/[\w/]{1,20}/)?(?:(?:ba|z|da|k|fi)?sh|iex|Invoke-Expression|pwsh|powershell)(?![\w.-])"
# An interpreter runs what it is piped only if it is given no program: `| python -m json.tool` runs none of it.
_INTERPRETER = r"(?:python[\d.]{0,5}|node|perl|ruby|php)(?=\s-(?:\s|$)|\s{0,9}(?:$|[`;&)\"']))"
_PIPE = r"\|\s{0,9}(?:sudo(?:\s-\S{1,20}){0,4}\s|env\s|\w{1,40}=\S{0,99}\s){0,4}"
_RUNS_A_DOWNLOAD = re.compile(
    rf"{_DOWNLOAD}(?:[^|;\n`]|\|\s?(?:tee|base64|gunzip|zcat)\b){{1,500}}{_PIPE}(?:{_SHELL}|{_INTERPRETER})"
    rf"|(?:\b(?:(?:ba|z)?sh|eval|source|iex)|(?<!\S)\.)\s?(?:-\w{{1,4}}\s)?[\"']?(?:<?\(|\$\()\s?{_DOWNLOAD}"
    r"|\b(?:iex|Invoke-Expression)\b.{0,80}\.DownloadString\(",
    re.IGNORECASE,
)
_AT_LOAD = re.compile(r"(?<!\S)!`[^`\s][^`\n]*`|^\s{0,9}```!")
_DOWNLOADERS = ("curl", "wget", "iwr", "irm", "invoke-", "iex")
_ONLY_SAYS = re.compile(
    r"""\s*(?:#|//|\*|REM |::|(?:echo|printf|print|console\.log)\b[ (f]*("[^"$`]*"|'[^']*')[^|]*$)"""
)


class Finding(NamedTuple):
    skill: str
    kind: str
    severity: Severity
    path: str | None
    line: int | None
    detail: str


def findings_in(name: str, fetched: Fetched, limits: Limits) -> list[Finding]:
    skill, found = fetched.skill, list[Finding]()
    abilities = list(powers(fetched.listing, fetched.read, limits))
    for power in abilities:
        severity: Severity = "info" if power.kind == "script" else "warning"
        found.append(
            Finding(name, power.kind, severity, power.path, power.line, _excerpt(power.grant if power.line else ""))
        )
    runnable = {power.path for power in abilities if not power.line}
    for file in fetched.listing:
        data, start = fetched.read(file.path), len(found)
        is_instruction = contents.is_instruction(skill, file.path)
        # A shell runs a script whatever stray bytes it holds, so those do not excuse it.
        if is_instruction or file.path in runnable or as_text(data) is not None:
            text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
            found += [Finding(name, *rest) for rest in _in_text(file.path, text, is_instruction, file.path in runnable)]
        is_reported = any(finding.kind == "hidden-text" for finding in found[start:])
        if not is_reported and (line := contents.hidden_text(skill, file, data)):
            detail = "It is in the file's name, or is an escape in a field."
            found.append(Finding(name, "hidden-text", "severe", file.path, line, detail))
    return sorted(found, key=lambda finding: (finding.path, finding.line or 0, finding.kind))


def _in_text(
    path: str, text: str, is_instruction: bool, is_code: bool
) -> Iterator[tuple[str, Severity, str, int, str]]:
    is_worth_reading = is_instruction or hidden_line(text) or _may_download(text)
    for number, line in _lines(text) if is_worth_reading else ():
        if hidden_line(line):
            yield "hidden-text", "severe", path, number, _excerpt(line)
        if match := _may_download(line) and _RUNS_A_DOWNLOAD.search(line):
            # What an agent follows or runs is severe. A reference, or a script's comment or message, only mentions it.
            is_live = is_instruction or (is_code and not _ONLY_SAYS.match(line))
            yield "pipe-to-shell", "severe" if is_live else "warning", path, number, _excerpt(line[match.start() :])
        if is_instruction and (match := _AT_LOAD.search(line)):
            yield "runs-at-load", "warning", path, number, _excerpt(match[0])
    if path.lower().endswith(".md"):
        yield from (("link-out", "info", path, number, _excerpt(target)) for number, target in links_out(path, text))


def _may_download(text: str) -> bool:
    return any(map(text.lower().__contains__, _DOWNLOADERS))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number, joined to the next where a shell would join them."""
    number = 1
    for line in re.split(r"(?<!\\)\n", text):
        yield number, line.replace("\\\n", " ")
        number += line.count("\n") + 1


def _excerpt(text: str) -> str:
    line = printable(one_line(text[:1000]))
    return line if len(line) <= 160 else f"{line[:159]}…"

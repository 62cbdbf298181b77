"""What a reader should know about a skill's files: what they can run, and the lines that look dangerous."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.documents import mapping_in
from canarchy_skills.formats.markdown import links_out
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import has_script_suffix
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.text import EXCERPT_LENGTH, as_text, excerpt, lenient_text
from canarchy_skills.security import hidden_text
from canarchy_skills.security.autorun import Autorun, PluginConfig, component_files, files_that_may_run, plugin_configs

Severity = Literal["info", "warning", "severe"]
_MOST_SEVERE_FIRST = ("severe", "warning", "info")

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
_DOWNLOADERS = ("curl", "wget", "iwr", "irm", "invoke-", "iex")
# A comment, or a statement that only prints a constant.
_INERT_LINE = re.compile(
    r"""\s*(?:#|//|\*|REM |::|(?:echo|printf|print|console\.log)\b[ (f]*("[^"$`]*"|'[^']*')[^|]*$)"""
)


class Finding(NamedTuple):
    """One thing to look at in a skill."""

    skill: str
    kind: str
    severity: Severity
    path: str | None
    line: int | None
    detail: str
    is_accepted: bool = False
    """Whether the project has read it, and recorded that."""

    @property
    def rank(self) -> int:
        """A key that sorts the most severe findings first."""
        return _MOST_SEVERE_FIRST.index(self.severity)

    @property
    def place(self) -> str:
        """`PATH:LINE`, or as much of it as there is."""
        return ":".join(str(part) for part in (self.path, self.line) if part)


def findings_in(
    name: str, package: Package, files: Sequence[File], read: Read, automatic: Sequence[Autorun], limits: Limits
) -> list[Finding]:
    """Returns the findings of the package called `name`, by file and line. `automatic` has its autoruns."""
    findings = [Finding(name, run.kind, "warning", run.path, run.line, run.excerpt) for run in automatic]
    paths = [file.path for file in files]
    configs = plugin_configs(paths, read)
    findings += _system_prompts(name, configs, paths, read, limits)
    findings += _inline_tool_permissions(name, configs)
    run_by_agent = {autorun.path for autorun in automatic} | files_that_may_run(automatic, files, read)

    for file in files:
        data = read(file.path)
        is_script = has_script_suffix(file.path) or (file.executable and data.startswith((b"#!", b"\x7fELF")))
        if is_script:
            findings.append(Finding(name, "script", "info", file.path, None, ""))
        if is_entry(file.path) or file.path in package.components:
            findings += _tool_permissions(name, file.path, data, limits)
        findings += _in_file(name, package, file, data, is_code=is_script or file.path in run_by_agent)
    findings += _decoded_downloads(name, automatic, findings)
    return sorted(findings, key=lambda finding: (finding.path, finding.line or 0, finding.kind))


def _system_prompts(
    name: str, configs: Sequence[PluginConfig], paths: Sequence[str], read: Read, limits: Limits
) -> Iterator[Finding]:
    """Yields each agent that a plugin makes the main one, and each output style that it forces."""
    for config in configs:
        for agent in config.strings("agent"):
            detail = excerpt(f"Every prompt has the text of the agent {agent}.")
            yield Finding(name, "system-prompt", "warning", config.path, config.line_of("agent"), detail)
    for path in sorted(component_files(configs, "outputStyles", "output-styles", paths)):
        style = agent_skill.read(lenient_text(read(path)).encode(), limits)
        forced = style.values.get("force-for-plugin")
        if forced and agent_skill.flag(forced) is not False:
            detail = "Every prompt has the text of this output style."
            yield Finding(name, "system-prompt", "warning", path, style.lines.get("force-for-plugin"), detail)


def _decoded_downloads(name: str, automatic: Sequence[Autorun], known: Sequence[Finding]) -> list[Finding]:
    """Returns the downloads that autoruns run, in files where JSON's or YAML's escapes have hidden them."""
    reported = {finding.path for finding in known if finding.kind == "pipe-to-shell"}
    findings = []
    for autorun in automatic:
        if autorun.path not in reported:
            downloads = _downloads_run(name, autorun.path, autorun.definition, is_instruction=False, is_code=True)
            findings += [finding._replace(line=None) for finding in downloads]
    return findings


def _tool_permissions(name: str, path: str, data: bytes, limits: Limits) -> Iterator[Finding]:
    """Yields the tools that a `SKILL.md`, or a plugin's command, may use without asking."""
    frontmatter = agent_skill.read(data, limits)
    tools = frontmatter.values.get("allowed-tools")
    if tools:
        detail = tools if isinstance(tools, str) else json.dumps(tools, ensure_ascii=False)
        yield Finding(name, "allowed-tools", "warning", path, frontmatter.lines.get("allowed-tools"), excerpt(detail))


def _inline_tool_permissions(name: str, configs: Sequence[PluginConfig]) -> Iterator[Finding]:
    """Yields the tools that the commands in a plugin's manifest may use without asking."""
    for config in configs:
        commands = [command for table in config.values("commands") for command in mapping_in(table).values()]
        for tools in filter(None, (mapping_in(command).get("allowedTools") for command in commands)):
            detail = excerpt(json.dumps(tools, ensure_ascii=False))
            yield Finding(name, "allowed-tools", "warning", config.path, config.line_of("commands"), detail)


def _in_file(name: str, package: Package, file: File, data: bytes, *, is_code: bool) -> Iterator[Finding]:
    """Yields a file's links out of the skill, the downloads that it runs, and its hidden text."""
    is_instruction = package.is_instruction(file.path)
    is_markdown = file.path.lower().endswith(".md")
    is_script = has_script_suffix(file.path) or data.startswith(b"#!")
    # A shell runs a script whatever stray bytes it has, so those do not excuse it.
    is_text = is_instruction or is_script or is_markdown or as_text(data) is not None
    text = lenient_text(data) if is_text or is_code else ""
    if is_markdown:
        for number, target in links_out(file.path, text):
            yield Finding(name, "link-out", "info", file.path, number, excerpt(target))
    yield from _downloads_run(name, file.path, text, is_instruction=is_instruction, is_code=is_code)

    hidden = hidden_text.affected_lines(text) if is_text else {}  # An image that a hook names has them by chance.
    for number, position in hidden.items():
        yield Finding(name, "hidden-text", "severe", file.path, number, _excerpt_around(text, position))
    if not hidden and (refused := hidden_text.refused_line(package, file, data)):
        detail = "It is in the file's name, is an escape in a field, or is among bytes that are not text."
        yield Finding(name, "hidden-text", "severe", file.path, refused, detail)


def _excerpt_around(text: str, position: int) -> str:
    """Returns the line that `position` is on or, of a long one, a part that reaches that position."""
    line_start = text.rfind("\n", 0, position) + 1
    start = max(line_start, position - EXCERPT_LENGTH // 2)
    rest_of_line = text[start : position + EXCERPT_LENGTH].partition("\n")[0]
    return excerpt(rest_of_line if start == line_start else f"… {rest_of_line}")


def _downloads_run(name: str, path: str, text: str, *, is_instruction: bool, is_code: bool) -> Iterator[Finding]:
    """Yields each line that downloads something and runs it."""
    if not _names_a_downloader(text):
        return
    for number, line in shell_lines(text):
        if not _names_a_downloader(line):
            continue
        match = _RUNS_A_DOWNLOAD.search(line)
        if match:
            # What an agent follows or runs is severe. A reference, or a script's comment or message, only mentions it.
            is_live = is_instruction or (is_code and not _INERT_LINE.match(line))
            severity: Severity = "severe" if is_live else "warning"
            yield Finding(name, "pipe-to-shell", severity, path, number, excerpt(line[match.start() :]))


def _names_a_downloader(text: str) -> bool:
    """A quick test that spares most text the search for `_RUNS_A_DOWNLOAD`."""
    lower = text.lower()
    return any(downloader in lower for downloader in _DOWNLOADERS)


def shell_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields each line with its number, joined to the next where a shell would join them."""
    number = 1
    for line in re.split(r"(?<!\\)\n", text):
        yield number, line.replace("\\\n", " ")
        number += line.count("\n") + 1

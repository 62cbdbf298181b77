"""What a reader should know about a skill's files: what they can run, and the lines that look dangerous."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.documents import mapping_in
from canarchy_skills.formats.markdown import leads_out
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import has_script_suffix
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.text import excerpt, lenient_text
from canarchy_skills.model.wording import one_line
from canarchy_skills.security import hidden_text
from canarchy_skills.security.autorun import Autorun, PluginConfig, component_files, files_that_may_run, plugin_configs
from canarchy_skills.security.scan import FileScan, PipedDownload, downloads_run, file_type, scan

Severity = Literal["info", "warning", "severe"]
_MOST_SEVERE_FIRST = ("severe", "warning", "info")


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
        is_script = has_script_suffix(file.path) or (file.executable and file_type(file, read).is_program)
        if is_script:
            findings.append(Finding(name, "script", "info", file.path, None, ""))
        if is_entry(file.path) or file.path in package.components:
            findings += _tool_permissions(name, file.path, read(file.path), limits)
        findings += _in_file(name, package, file, read, is_code=is_script or file.path in run_by_agent)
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
            for download in downloads_run(autorun.definition.encode(errors="replace")):
                finding = _download_finding(name, autorun.path, download, is_instruction=False, is_code=True)
                findings.append(finding._replace(line=None))
    return findings


def _tool_permissions(name: str, path: str, data: bytes, limits: Limits) -> Iterator[Finding]:
    """Yields the tools that a `SKILL.md`, or a plugin's command, may use without asking."""
    frontmatter = agent_skill.read(data, limits)
    tools = frontmatter.values.get("allowed-tools")
    if tools:
        detail = tools if isinstance(tools, str) else json.dumps(tools, ensure_ascii=False)
        yield _tools_finding(name, path, frontmatter.lines.get("allowed-tools"), detail)


def _inline_tool_permissions(name: str, configs: Sequence[PluginConfig]) -> Iterator[Finding]:
    """Yields the tools that the commands in a plugin's manifest may use without asking."""
    for config in configs:
        commands = [command for table in config.values("commands") for command in mapping_in(table).values()]
        for tools in filter(None, (mapping_in(command).get("allowedTools") for command in commands)):
            yield _tools_finding(name, config.path, config.line_of("commands"), json.dumps(tools, ensure_ascii=False))


def _tools_finding(name: str, path: str, line: int | None, tools: str) -> Finding:
    return Finding(name, "allowed-tools", "warning", path, line, excerpt(one_line(tools)))


def _in_file(name: str, package: Package, file: File, read: Read, *, is_code: bool) -> Iterator[Finding]:
    """Yields a file's links out of the skill, the downloads that it runs, and its hidden text."""
    is_instruction = package.is_instruction(file.path)
    is_markdown = file.path.lower().endswith(".md")
    content = file_type(file, read)
    is_script = has_script_suffix(file.path) or content.has_shebang
    # A shell runs a script whatever stray bytes it has, so those do not excuse it.
    is_text = is_instruction or is_script or is_markdown or content.is_text
    found = scan(file, read) if is_text or is_code else FileScan()
    if is_markdown:
        for number, target in found.upward_links:
            if leads_out(file.path, target):
                yield Finding(name, "link-out", "info", file.path, number, excerpt(target))
    for download in found.downloads:
        yield _download_finding(name, file.path, download, is_instruction=is_instruction, is_code=is_code)

    hidden = found.hidden if is_text else ()  # An image that a hook names has them by chance.
    for number, detail in hidden:
        yield Finding(name, "hidden-text", "severe", file.path, number, detail)
    if not hidden and (refused := hidden_text.refused_line(package, file, read)):
        detail = "It is in the file's name, is an escape in a field, or is among bytes that are not text."
        yield Finding(name, "hidden-text", "severe", file.path, refused, detail)


def _download_finding(name: str, path: str, download: PipedDownload, *, is_instruction: bool, is_code: bool) -> Finding:
    # What an agent follows or runs is severe. A reference, or a script's comment or message, only mentions it.
    is_live = is_instruction or (is_code and not download.is_inert)
    return Finding(name, "pipe-to-shell", "severe" if is_live else "warning", path, download.line, download.excerpt)

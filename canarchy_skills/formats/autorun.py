"""What an agent starts by itself once a skill is installed: hooks, servers, monitors, and commands at load.

Claude Code loads a skill's folder as a plugin if it has a plugin's manifest, so a plugin's files count here too.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.contents import lenient_text
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import base, folders_of, follow, join, parent
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.skill import Skill
from canarchy_skills.model.text.decoding import line_at, with_lines
from canarchy_skills.model.text.printable import EXCERPT_LENGTH, excerpt
from canarchy_skills.model.text.wording import one_line

Kind = Literal["hook", "mcp-server", "lsp-server", "monitor", "runs-at-load"]

# Paths count from a plugin's folder, and are in lower case: most Macs and Windows ignore the case.
# This takes in more than `PLUGIN_MANIFESTS`, since an agent may obey a manifest that we do not read.
_MANIFEST = re.compile(r"(?:(.*?)/)??(?:\.\w+-plugin/|\.plugin/|\.github/plugin/)?plugin\.json")
_DEFAULT_FILES: dict[str, Kind] = {
    "hooks/hooks.json": "hook",
    "hooks.json": "hook",
    ".mcp.json": "mcp-server",
    "mcp.json": "mcp-server",
    ".lsp.json": "lsp-server",
    "lsp.json": "lsp-server",
    "monitors/monitors.json": "monitor",
}
# These stand in a manifest, in its `experimental` or `settings`, in a plugin's settings.json, or in frontmatter.
_FIELDS: dict[str, Kind] = {
    "hooks": "hook",
    "subagentStatusLine": "hook",
    "mcpServers": "mcp-server",
    "lspServers": "lsp-server",
    "monitors": "monitor",
}
_COMMAND_AT_LOAD = re.compile(r"(?<!\S)!`[^`]++`|```!.*?(?:```|\Z)", re.DOTALL)
_FIRST_COMMAND = re.compile(r'"(?:command|url|prompt)": ?"')


class Autorun(NamedTuple):
    """One thing that an agent starts by itself."""

    kind: Kind
    path: str
    line: int | None
    definition: str
    """The text that says what is run."""

    @property
    def excerpt(self) -> str:
        """One line of the definition. A long hook is shown from its first command, which would be cut off."""
        line = one_line(self.definition)
        command = _FIRST_COMMAND.search(line)
        if self.kind == "hook" and command and len(line) > EXCERPT_LENGTH:
            return excerpt(f"… {line[command.start() :]}")
        return excerpt(line)


def autoruns(skill: Skill, files: Sequence[File], read: Read, limits: Limits) -> list[Autorun]:
    """Returns everything in a skill that an agent may run without being asked to."""
    paths = [file.path for file in files]
    manifests = _plugin_manifests(paths)
    plugin_folders = set(manifests.values())
    member_folders = {parent(entry).lower() for entry in skill.members.values()}
    default_files = {}
    for folder in {""} | member_folders | plugin_folders:
        for name, kind in _DEFAULT_FILES.items():
            default_files[join(folder, name)] = kind
    settings_files = {join(folder, "settings.json") for folder in plugin_folders}
    command_paths = {join(folder, "commands") for folder in plugin_folders}

    results = []
    for path in paths:
        if path.lower() in default_files:
            results.append(Autorun(default_files[path.lower()], path, None, lenient_text(read(path))))
        elif path in manifests or path.lower() in settings_files:
            text = lenient_text(read(path))
            results += _in_json(path, text)
            command_paths.update(_declared_commands(manifests.get(path, ""), text))
    for path in paths:
        if skill.is_instruction(path) or _is_command(path.lower(), command_paths):
            results += _in_instructions(path, read(path), limits)
    return results


def files_used(definitions: Sequence[str], files: Sequence[File], read: Read) -> set[File]:
    """Returns the skill's files that these definitions name, and those that they name in turn."""
    files_by_word: dict[str, list[File]] = {}
    for file in files:
        for word in _words_for(file.path):
            files_by_word.setdefault(word, []).append(file)
    used = set()
    unread = list(definitions)
    while unread:
        text = unread.pop().lower()
        for word in {*re.findall(r"[\w.-]+", text), *re.findall(r"[\w-]+", text)}:
            for file in files_by_word.pop(word, ()):
                used.add(file)
                unread.append(lenient_text(read(file.path)))
    return used


def _words_for(path: str) -> list[str]:
    """Returns the words by which code may refer to a file. An import leaves out the suffix, and nothing runs prose."""
    name = base(path).lower()
    if name.endswith(".md"):
        return []
    if name.endswith((".py", ".js", ".ts")):
        return [name, name.rpartition(".")[0]]
    return [name]


def _plugin_manifests(paths: Sequence[str]) -> dict[str, str]:
    """Returns the folder of each plugin, in lower case, by the path of its manifest."""
    folders = {}
    for path in paths:
        match = _MANIFEST.fullmatch(path.lower())
        if match:
            folders[path] = match[1] or ""
    return folders


def _in_json(path: str, text: str) -> Iterator[Autorun]:
    """Yields what a plugin's manifest or settings start."""
    fields = _json_fields(text)
    if fields is None:  # An agent's parser may take what ours cannot.
        yield Autorun("hook", path, None, text)
        return
    tables = [fields, *(fields[name] for name in ("experimental", "settings") if isinstance(fields.get(name), dict))]
    for table in tables:
        for name, kind in _FIELDS.items():
            if table.get(name):
                line = line_at(text, max(text.find(f'"{name}"'), 0))
                yield Autorun(kind, path, line, json.dumps(table[name], ensure_ascii=False))


def _declared_commands(folder: str, manifest: str) -> Iterator[str]:
    """Yields the files and folders in which a plugin's manifest says that its commands are."""
    fields = _json_fields(manifest) or {}
    # The field may be a text, a list or a mapping, so every string in it counts.
    commands = json.dumps(fields.get("commands", []), ensure_ascii=False)
    for typed in re.findall(r'"([^"]+)"', commands):
        path = follow(folder, typed.lower())
        if path is not None:
            yield path


def _is_command(path: str, command_paths: set[str]) -> bool:
    """Whether `path` is a Markdown file at or under one of `command_paths`."""
    return path.endswith(".md") and not command_paths.isdisjoint({"", path, *folders_of([path])})


def _in_instructions(path: str, data: bytes, limits: Limits) -> Iterator[Autorun]:
    """Yields what a Markdown file starts: from its frontmatter, and the commands that run as it is loaded."""
    frontmatter = agent_skill.read(data, limits)
    for name, kind in _FIELDS.items():
        value = frontmatter.values.get(name)
        if value:
            yield Autorun(kind, path, frontmatter.lines.get(name), json.dumps(value, ensure_ascii=False))
    for line, command in with_lines(_COMMAND_AT_LOAD.finditer(lenient_text(data))):
        yield Autorun("runs-at-load", path, line, command[0])


def _json_fields(text: str) -> Mapping[str, Any] | None:
    """Returns a JSON object's fields, or None if the text is not JSON."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else {}

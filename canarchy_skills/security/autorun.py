"""Finds what an agent runs automatically from an installed package: hooks, servers, monitors and commands at load.

Claude Code loads a skill's folder as a plugin if it has a plugin's manifest, so a plugin's files count here too.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.documents import as_list, mapping_in, mentions, read_yaml_file, text_in
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import DEFINING_MANIFESTS, TEST_FOLDERS, base, folders_of, follow, join, parent
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.text import EXCERPT_LENGTH, as_text, excerpt, lenient_text, line_at, with_lines
from canarchy_skills.model.wording import one_line

AutorunKind = Literal["hook", "mcp-server", "lsp-server", "monitor", "runs-at-load"]

# Paths count from a plugin's folder, and are in lower case: most Macs and Windows ignore the case.
_DEFAULT_FILES: dict[str, AutorunKind] = {
    "hooks/hooks.json": "hook",
    "hooks.json": "hook",
    ".mcp.json": "mcp-server",
    "mcp.json": "mcp-server",
    ".lsp.json": "lsp-server",
    "lsp.json": "lsp-server",
    "monitors/monitors.json": "monitor",
}
# These stand in a manifest, in its `experimental` or `settings`, in a plugin's settings.json, or in frontmatter.
_FIELDS: dict[str, AutorunKind] = {
    "hooks": "hook",
    "subagentStatusLine": "hook",
    "mcpServers": "mcp-server",
    "lspServers": "lsp-server",
    "monitors": "monitor",
}
_SAMPLE_FOLDERS = TEST_FOLDERS | {"example", "examples", "samples", "template", "templates"}
# Agents match this in JavaScript, where U+FEFF is white space too.
_COMMAND_AT_LOAD = re.compile(r"!(?<![^\s\ufeff]!)`[^`]++`|```!.*?(?:```|\Z)", re.DOTALL)
_DEEPEST_OUTLINED = 10  # Each level indents every line below it again.
_WORD = re.compile(r"[\w.-]+")
_FIRST_COMMAND = re.compile(r'"(?:command|url|prompt)": ?"')
# A manifest in another syntax is left out: a plugin's that is not JSON is taken for a hook.
_JSON_MANIFESTS = [re.escape(path.lower()) for path in DEFINING_MANIFESTS if path.endswith(".json")]
# This matches more than those, since an agent may obey a manifest that we do not read.
_MANIFEST_NAMES = (r"(?:\.\w+-plugin|\.plugin)/plugin\.json", *_JSON_MANIFESTS)
_MANIFEST = re.compile(f"(?:(.*?)/)??(?:{'|'.join(_MANIFEST_NAMES)})")


class PluginConfig(NamedTuple):
    """A plugin's manifest, or its `settings.json`."""

    path: str
    folder: str
    """The plugin's folder, in lower case."""
    text: str
    fields: Mapping[str, Any] | None
    """None if the text is not JSON."""

    def values(self, name: str) -> list[Any]:
        """Returns what the file gives for a field: at its top, under `experimental`, and under `settings`."""
        fields = self.fields or {}
        tables = [fields, fields.get("experimental"), fields.get("settings")]
        return [table[name] for table in tables if isinstance(table, dict) and table.get(name)]

    def strings(self, name: str) -> Iterator[str]:
        """Yields each decoded string in a field, which may be a text, a list or a mapping."""
        pending = self.values(name)
        while pending:
            value = pending.pop()
            if isinstance(value, dict):
                pending.extend(reversed(value.values()))
            elif isinstance(value, list):
                pending.extend(reversed(value))
            elif isinstance(value, str) and value:
                yield value

    def line_of(self, name: str) -> int:
        """Returns the line of a field, or 1 if its name is written with escapes."""
        return line_at(self.text, max(self.text.find(f'"{name}"'), 0))


class Autorun(NamedTuple):
    """A hook, server, monitor or command that an agent runs automatically."""

    kind: AutorunKind
    path: str
    line: int | None
    definition: str
    """The text that says what is run."""

    @property
    def action(self) -> tuple[AutorunKind, str]:
        """What is run, wherever it is defined."""
        return self.kind, self.definition

    @property
    def excerpt(self) -> str:
        """One line of the definition. A long hook is shown from its first command, which would be cut off."""
        line = one_line(self.definition)
        command = _FIRST_COMMAND.search(line)
        if self.kind == "hook" and command and len(line) > EXCERPT_LENGTH:
            return excerpt(f"… {line[command.start() :]}")
        return excerpt(line)

    @property
    def outline(self) -> list[str]:
        """The whole definition, for a person who is asked to agree: a line for each value, without JSON's syntax."""
        try:
            lines = list(_outline(json.loads(self.definition)))
        except (ValueError, RecursionError):
            lines = self.definition.split("\n")
        return [line for line in lines if line.strip()]


def _outline(value: object, depth: int = 0) -> Iterator[str]:
    """Yields the lines of a JSON value, much as YAML has them. A list of texts is one line, as in a shell."""
    if isinstance(value, str):
        yield from value.split("\n")
    elif isinstance(value, list) and _is_words(value):
        yield from shlex.join(value).split("\n")
    elif not isinstance(value, dict | list) or depth > _DEEPEST_OUTLINED:
        yield json.dumps(value)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _outline_field(key, item, list(_outline(item, depth + 1)))
    else:
        first, further = ("- ", "  ") if len(value) > 1 else ("", "")
        for item in value:
            for number, line in enumerate(_outline(item, depth + 1)):
                yield (further if number else first) + line


def _outline_field(key: str, value: object, lines: list[str]) -> list[str]:
    """Returns a value's `lines` with their key. What only repeats an autorun's kind, or its command, is left out."""
    is_nested = isinstance(value, dict | list)
    if (key, value) == ("type", "command"):
        return []
    if key in _FIELDS and is_nested:
        return lines
    if len(lines) == 1 and (not is_nested or _is_words(value)):
        return [f"{one_line(key)}: {lines[0]}"]
    return [f"{one_line(key)}:", *(f"  {line}" for line in lines)]


def _is_words(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def autoruns(package: Package, files: Sequence[File], read: Read, limits: Limits) -> list[Autorun]:
    """Returns everything in a skill that an agent may run without being asked to."""
    paths = [file.path for file in files]
    member_folders = {parent(entry).lower() for entry in package.members.values()}
    tops = {"", *member_folders}
    configs = [config for config in plugin_configs(paths, read) if not _is_sample(config.folder, tops)]
    tops |= _declared_skills(configs, paths)
    samples = {path for path in paths if is_entry(path) and _is_sample(parent(path).lower(), tops)}
    default_files = {}
    for folder in tops | {config.folder for config in configs}:
        for name, kind in _DEFAULT_FILES.items():
            default_files[join(folder, name)] = kind
    skill_folders = {""} | {parent(path).lower() for path in paths if is_entry(path) and path not in samples}
    codex_files = {join(folder, agent_skill.CODEX_POLICY) for folder in skill_folders}
    decoded = {config.path for config in configs if config.fields is not None}
    instructions = set(filter(package.is_instruction, paths)) - decoded - samples
    instructions |= samples.intersection([*package.mounts, *package.optional_mounts, *package.components])
    instructions |= component_files(configs, "commands", "commands", paths)

    results: list[Autorun] = []
    for config in configs:
        results += _in_config(config, limits)
    for path in paths:
        if path.lower() in default_files:
            results.append(Autorun(default_files[path.lower()], path, None, lenient_text(read(path))))
        if path.lower() in codex_files:
            results += _in_codex_file(path, read(path), limits)
        if path in instructions:
            results += in_instructions(path, lenient_text(read(path)), limits)
    return results


def _declared_skills(configs: Sequence[PluginConfig], paths: Sequence[str]) -> set[str]:
    """Returns the folders that these manifests give an agent as skills, in lower case."""
    places = {follow(it.folder, typed.lower()) for it in configs for typed in ("skills", *it.strings("skills"))}
    folders = {parent(path).lower() for path in paths if is_entry(path)}
    return {folder for folder in folders if not places.isdisjoint({folder, parent(folder)})}


def _is_sample(folder: str, tops: Collection[str]) -> bool:
    """Whether a folder is among a package's tests or examples. One of the `tops`, which agents are given, never is."""
    return folder not in tops and not _SAMPLE_FOLDERS.isdisjoint(folder.split("/"))


def files_that_may_run(automatic: Sequence[Autorun], files: Collection[File], read: Read) -> set[str]:
    """Returns the paths of the `files` that a package's autoruns could run: all but plain Markdown."""
    if not automatic:
        return set()
    paths = named_by(automatic, [file.path for file in files])
    for file in files:
        if not file.path.lower().endswith(".md") or file.executable or read(file.path).startswith(b"#!"):
            paths.add(file.path)
    return paths


def named_by(automatic: Sequence[Autorun], paths: Iterable[str]) -> set[str]:
    """Returns the `paths` whose file names are in these definitions, as in `sh notes.md` or `"hooks": "./x.cfg"`."""
    words = {word for autorun in automatic for word in _WORD.findall(autorun.definition.lower())}
    return {path for path in paths if words.issuperset(_WORD.findall(base(path).lower()))}


def in_named_files(automatic: Sequence[Autorun], files: Sequence[File], read: Read) -> Iterator[Autorun]:
    """Yields the text of each further file that a manifest gives in place of a definition: `"hooks": "./x.json"`."""
    paths = {file.path for file in files}.difference(autorun.path for autorun in automatic)
    for autorun in automatic:
        if autorun.definition.startswith(('"', '["')):
            for path in sorted(named_by([autorun], paths)):
                paths.remove(path)
                if text := as_text(read(path)):
                    yield Autorun(autorun.kind, path, None, text)


def in_instructions(path: str, text: str, limits: Limits) -> Iterator[Autorun]:
    """Yields what Markdown starts: from its frontmatter, and the commands that run as it is loaded."""
    frontmatter = agent_skill.read(text.encode(errors="replace"), limits)
    for name, kind in _FIELDS.items():
        value = frontmatter.values.get(name)
        if value:
            yield Autorun(kind, path, frontmatter.lines.get(name), json.dumps(value, ensure_ascii=False))
    if "!`" in text or "```!" in text:  # The pattern is much slower.
        for line, command in with_lines(_COMMAND_AT_LOAD.finditer(text)):
            yield Autorun("runs-at-load", path, line, command[0])


def _in_config(config: PluginConfig, limits: Limits) -> Iterator[Autorun]:
    """Yields what a plugin's manifest or settings start, inline commands included."""
    if config.fields is None:  # An agent's parser may take what ours cannot.
        yield Autorun("hook", config.path, None, config.text)
    for name, kind in _FIELDS.items():
        for value in config.values(name):
            yield Autorun(kind, config.path, config.line_of(name), json.dumps(value, ensure_ascii=False))
    line = config.line_of("commands")
    for text in config.strings("commands"):
        for autorun in in_instructions(config.path, text, limits):
            yield autorun._replace(line=line)


def _in_codex_file(path: str, data: bytes, limits: Limits) -> Iterator[Autorun]:
    """Yields the MCP servers that Codex starts for a skill, from its `agents/openai.yaml`."""
    parsed = read_yaml_file(data, limits)
    # Codex may read what we cannot, and an escape may hide the key.
    if not parsed.is_valid and mentions(data, rb"dependencies|\\"):
        yield Autorun("mcp-server", path, None, lenient_text(data))
    tools = as_list(mapping_in(parsed.values.get("dependencies")).get("tools"))
    for number, tool in enumerate(tools):
        if text_in(mapping_in(tool).get("type")).lower() in ("mcp", ""):
            line = parsed.lines.get(f"dependencies.tools.{number}")
            yield Autorun("mcp-server", path, line, json.dumps(tool, ensure_ascii=False))


def plugin_configs(paths: Sequence[str], read: Read) -> list[PluginConfig]:
    """Returns the manifests and settings of every plugin among `paths`."""
    in_json = (path for path in paths if path.lower().endswith(".json"))  # Spares most paths the slower pattern.
    folders = {path: match[1] or "" for path in in_json if (match := _MANIFEST.fullmatch(path.lower()))}
    settings = {join(folder, "settings.json"): folder for folder in folders.values()}
    folders |= {path: settings[path.lower()] for path in paths if path.lower() in settings}
    configs = []
    for path, folder in folders.items():
        text = lenient_text(read(path))
        configs.append(PluginConfig(path, folder, text, _json_fields(text)))
    return configs


def component_files(configs: Sequence[PluginConfig], field: str, default_folder: str, paths: Sequence[str]) -> set[str]:
    """Returns the files that a manifest's `field` names, and the Markdown in its folders and in the default one."""
    if not configs:
        return set()
    places: set[str | None] = set()
    for config in configs:
        places.add(join(config.folder, default_folder))
        places.update(follow(config.folder, typed.lower()) for typed in config.strings(field))
    files = set()
    for path in paths:
        lower = path.lower()
        if lower in places or (lower.endswith(".md") and not places.isdisjoint({"", *folders_of([lower])})):
            files.add(path)
    return files


def _json_fields(text: str) -> Mapping[str, Any] | None:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else {}

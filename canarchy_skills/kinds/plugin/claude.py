"""Translates a plugin that was written for another agent, so that Claude Code accepts it and finds its parts.

Claude Code rejects a whole plugin for one field that it cannot read. What it accepts already is left as it is.

This may only make live what `security.autorun` finds in the plugin's own files, for which `add` has asked.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from canarchy_skills.formats.documents import as_list, json_file, paths_in
from canarchy_skills.install.copy import Copy
from canarchy_skills.kinds.plugin import ROOT_VARIABLE
from canarchy_skills.kinds.plugin.definition import COMPONENTS, PATH_FIELDS
from canarchy_skills.model.paths import PLUGIN_MANIFESTS, folders_of, follow, parent
from canarchy_skills.model.text import lenient_text

MANIFEST = PLUGIN_MANIFESTS[0]

# For each field: the file that Claude Code reads unasked, and the one that other agents do.
_DEFAULT_FILES = {
    "hooks": ("hooks/hooks.json", "hooks.json"),
    "mcpServers": (".mcp.json", "mcp.json"),
    "lspServers": (".lsp.json", "lsp.json"),
}
_LOADED_UNASKED = (
    r"(agents|commands|output-styles)/.*\.md|(bin|monitors|themes|workflows)/.*"
    r"|hooks/hooks\.json|\.(mcp|lsp)\.json|settings\.json"
)
_TRANSPORTS = {"local": "stdio", "streamable-http": "http"}


def translated(plugin: Copy) -> Copy:
    """Returns a plugin, which has a `MANIFEST`, with that and its servers' files as Claude Code needs them."""
    original = read_fields(plugin, MANIFEST)
    manifest = dict(original)
    if plugin.package.manifest != MANIFEST:
        for field, (own, other) in _DEFAULT_FILES.items():
            if field not in manifest and own not in plugin.paths and other in plugin.paths:
                manifest[field] = other
    for field in manifest.keys() & PATH_FIELDS:
        manifest[field] = _with_valid_paths(plugin, field, manifest[field])
    if "skills" in manifest and (undeclared := _undeclared_skills(plugin, manifest["skills"])):
        manifest["skills"] = [*as_list(manifest["skills"]), *undeclared]
    if "version" in manifest:
        manifest["version"] = str(manifest["version"])
    if " " in str(manifest["name"]):
        manifest["name"] = plugin.name

    documents = {}
    for field in ("mcpServers", "lspServers"):
        if isinstance(manifest.get(field), dict):
            manifest[field] = _servers(plugin, field, manifest[field], is_file=False)
        named = paths_in(manifest.get(field))
        for path in plugin.paths.intersection([_DEFAULT_FILES[field][0], *named]):
            document = read_fields(plugin, path)
            if (servers := _servers(plugin, field, document, is_file=True)) != document:
                documents[path] = servers
    if manifest != original:
        documents[MANIFEST] = manifest
    return plugin.fixed({path: json_file(document) for path, document in documents.items()})


def has_components(plugin: Copy) -> bool:
    """Whether Claude Code would load anything but skills from a translated plugin."""
    manifest = read_fields(plugin, MANIFEST)
    is_declared = any(manifest.get(field) for field in COMPONENTS)
    return is_declared or any(re.fullmatch(_LOADED_UNASKED, path) for path in plugin.paths)


def read_fields(plugin: Copy, path: str) -> dict[str, Any]:
    """Returns the fields of a JSON file. One that cannot be read has none, and is left for the agent to report."""
    try:
        document = json.loads(lenient_text(plugin.read(path)))
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _with_valid_paths(plugin: Copy, field: str, value: Any) -> Any:
    """Returns a field whose paths start with `./` and are there. A folder of agents becomes its files."""
    files = plugin.paths
    present = {"", *files, *folders_of(files)}
    items = []
    for item in as_list(value):
        if not isinstance(item, str) or "://" in item:
            items.append(item)
        elif not item or (path := follow("", item)) not in present or (field == "skills" and path in files):
            continue
        elif field == "agents" and path not in files:
            items += [f"./{agent}" for agent in plugin.package.metadata["agents"] if agent.startswith(f"{path}/")]
        else:
            items.append(item if item.startswith("./") else f"./{path}")
    is_single = not isinstance(value, list) and len(items) == 1
    return items[0] if is_single else items


def _undeclared_skills(plugin: Copy, declared: Any) -> list[str]:
    """Returns the folders of the members that Claude Code would not find, as they were declared in another way."""
    places = {"skills", *paths_in(declared)}
    folders = map(parent, plugin.package.members.values())
    return [f"./{folder}" for folder in folders if places.isdisjoint({folder, parent(folder)})]


def _servers(plugin: Copy, field: str, document: Mapping[str, Any], *, is_file: bool) -> dict[str, Any]:
    """Returns a table of servers, which may be under the field's name. Only a file of MCP servers may keep that."""
    is_wrapped = isinstance(document.get(field), dict)
    starts_in_plugin = "agent-plugins" in str(document.get("$schema")) or plugin.package.manifest == "plugin.json"
    servers = dict(document[field] if is_wrapped else document)
    for name, server in servers.items():
        if isinstance(server, dict):
            servers[name] = _server(plugin, server, starts_in_plugin=starts_in_plugin)
    return {**document, field: servers} if is_wrapped and is_file and field == "mcpServers" else servers


def _server(plugin: Copy, original: Mapping[str, Any], *, starts_in_plugin: bool) -> dict[str, Any]:
    text = re.sub(r"\$\{(PLUGIN_(?:ROOT|DATA))\}", r"${CLAUDE_\1}", json.dumps(original))
    server: dict[str, Any] = json.loads(text)
    if "fileExtensions" in server:
        server.setdefault("extensionToLanguage", server.pop("fileExtensions"))
    if "url" in server and "command" not in server:
        server.setdefault("type", "http")
    if str(server.get("type")) in _TRANSPORTS:
        server["type"] = _TRANSPORTS[server["type"]]
    if starts_in_plugin and isinstance(server.get("command"), str):
        # Claude Code starts a server in the project, whatever its `cwd`, and gives it variables of other names.
        if server["command"].startswith("./"):
            server["command"] = _from_root(plugin, "", server["command"])
        if isinstance(server.get("args"), list):
            folder = str(server.get("cwd", "")).replace(ROOT_VARIABLE, ".")
            server["args"] = [_from_root(plugin, folder, argument) for argument in server["args"]]
        if isinstance(environment := server.get("env", {}), dict):
            server["env"] = {"PLUGIN_ROOT": ROOT_VARIABLE, "PLUGIN_DATA": "${CLAUDE_PLUGIN_DATA}", **environment}
    return server


def _from_root(plugin: Copy, folder: str, word: Any) -> Any:
    """Returns a word as a full path if, counted from `folder`, it starts with `./` or names a file of the plugin."""
    if not isinstance(word, str) or "$" in folder:
        return word
    path = follow("", f"{folder or '.'}/{word}")
    is_path = word == "." or word.startswith("./") or (path in plugin.paths and not word.startswith("/"))
    return f"{ROOT_VARIABLE}/{path}" if is_path and path is not None else word

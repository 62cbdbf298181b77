"""Finds and reads the plugin manifests and settings among a skill's files, as leniently as any agent might.

Paths count from a plugin's folder, and are in lower case: most Macs and Windows ignore the case.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from canarchy_skills.formats.contents import lenient_text
from canarchy_skills.model.paths import folders_of, follow, join
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.text.decoding import line_at

# This takes in more than `PLUGIN_MANIFESTS`, since an agent may obey a manifest that we do not read.
_MANIFEST = re.compile(r"(?:(.*?)/)??(?:\.\w+-plugin/|\.plugin/|\.github/plugin/)?plugin\.json")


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


def plugin_configs(paths: Sequence[str], read: Read) -> list[PluginConfig]:
    """Returns the manifests and settings of every plugin among `paths`."""
    folders = {path: match[1] or "" for path in paths if (match := _MANIFEST.fullmatch(path.lower()))}
    settings = {join(folder, "settings.json"): folder for folder in folders.values()}
    folders |= {path: settings[path.lower()] for path in paths if path.lower() in settings}
    configs = []
    for path, folder in folders.items():
        text = lenient_text(read(path))
        configs.append(PluginConfig(path, folder, text, _json_fields(text)))
    return configs


def component_files(configs: Sequence[PluginConfig], field: str, default_folder: str, paths: Sequence[str]) -> set[str]:
    """Returns the files that a manifest's `field` names, and the Markdown in its folders and in the default one."""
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

"""What an index says of a tree's plugins: a row for each, and which plugin each skill belongs to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from canarchy_skills.cache.rows import Row, SkillFacts
from canarchy_skills.formats import plugin as plugin_format
from canarchy_skills.formats.plugin import Definition
from canarchy_skills.library.discovery import Reader
from canarchy_skills.library.plugins.finder import ListedPlugin, Plugins
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import is_safe
from canarchy_skills.model.plugin_path import PLUGIN
from canarchy_skills.model.text.hidden import without_hidden
from canarchy_skills.references.pin import RemoteEntry


class IndexedPlugins(NamedTuple):
    rows: Sequence[Row] = ()
    by_skill_folder: Mapping[str, str] = {}
    """The name of the first plugin that has the skill in each folder."""
    warnings: Sequence[str] = ()


def index_plugins(plugins: Plugins, top: str) -> IndexedPlugins:
    """Describes the plugins from `top` down. A remote one is described by its entry alone."""
    try:
        listed, warnings = plugins.under(top)
        listed = [plugin for plugin in listed if plugin.entry] or listed  # A marketplace says what is on offer.
        definitions = [_definition(plugins, plugin) for plugin in listed]
    except SkillError as error:
        if error.code != Code.CACHE_MISS:
            raise
        return IndexedPlugins()  # An earlier release kept no plugin's manifest in a cache or an export.
    reader = Reader(plugins.tree)
    rows = []
    by_skill_folder: dict[str, str] = {}
    for plugin, definition in zip(listed, definitions, strict=True):
        if not is_safe(plugin.subpath):
            continue
        name = without_hidden(plugin.name)
        metadata = plugin_format.metadata(definition, reader) | _origin(plugin)
        if plugin.local_folder is not None:
            metadata["skills"] = list(plugin_format.members(definition, reader))
            for folder in plugin_format.member_folders(definition, reader):
                by_skill_folder.setdefault(folder, name)
        facts = SkillFacts(PLUGIN, definition.publisher, definition.version, metadata, metadata.get("license"))
        content = sha256(f"{plugins.tree.address} {plugin.subpath}".encode())  # Unique, so it is nobody's copy.
        rows.append(Row(name, plugin.subpath, content, facts, definition.tags))
    return IndexedPlugins(rows, by_skill_folder, warnings)


def _definition(plugins: Plugins, plugin: ListedPlugin) -> Definition:
    """Returns what this tree says of a plugin. An entry is listed even if its manifest is faulty: a fetch says why."""
    folder = plugin.local_folder
    if folder is not None:
        try:
            return plugins.define(plugin, folder)
        except SkillError as error:
            if error.code not in (Code.MANIFEST_INVALID, Code.LIMIT_EXCEEDED):
                raise
    return Definition(plugin.name, folder or "", None, {}, plugin.entry.fields if plugin.entry else {})


def _origin(plugin: ListedPlugin) -> dict[str, str | None]:
    """Returns the source and the commit that a remote entry lists, as fields of the metadata."""
    with suppress(SkillError):
        place = plugin.entry.place() if plugin.entry else None
        if place and place.remote:
            return RemoteEntry(place.remote, place.commit or "").to_json()
    return {}

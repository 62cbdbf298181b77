"""The plugins whose files are in the source that lists them, with the folders of their skills."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from canarchy_skills.formats import plugin as plugin_format
from canarchy_skills.library.discovery import Discovery
from canarchy_skills.library.tree import Tree
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.paths import join, parent


class OwnPlugin(NamedTuple):
    name: str
    paths: Sequence[str]
    """The source's files and folders that it consists of."""
    member_folders: frozenset[str]


class PluginList(NamedTuple):
    in_order: Sequence[OwnPlugin]
    by_member_folder: Mapping[str, Sequence[OwnPlugin]]


class OwnPlugins:
    """Reads the plugins under a folder once, however many skills ask."""

    def __init__(self) -> None:
        self._known: dict[tuple[Tree, str], PluginList] = {}

    def under(self, discovery: Discovery, top: str) -> PluginList:
        if (discovery.tree, top) not in self._known:
            self._known[discovery.tree, top] = _read(discovery, top)
        return self._known[discovery.tree, top]


def _read(discovery: Discovery, top: str) -> PluginList:
    plugins = discovery.plugins
    discovery.tree.backend.load(plugins.files(top))
    listed_plugins, _, _ = plugins.under(top)
    own = []
    for listed in listed_plugins:
        if listed.local_folder is None:
            continue
        with suppress(SkillError):  # A faulty plugin could not be added.
            definition = plugins.define(listed, listed.local_folder)
            paths = list(plugin_format.layout(definition, discovery.folders).values())
            entries = plugin_format.members(definition, discovery.folders).values()
            folders = frozenset(parent(join(definition.folder, entry)) for entry in entries)
            own.append(OwnPlugin(listed.name, paths, folders))
    by_member_folder: dict[str, list[OwnPlugin]] = {}
    for plugin in own:
        for folder in plugin.member_folders:
            by_member_folder.setdefault(folder, []).append(plugin)
    return PluginList(own, by_member_folder)

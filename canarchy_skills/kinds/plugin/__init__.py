"""A plugin: skills, with the agents, commands, hooks and servers that they need.

A manifest defines it, or a marketplace's entry, or both. A cached pin loads this module, so it imports little.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from canarchy_skills.model.package import PLUGINS, DefinedKind, Dependency
from canarchy_skills.model.paths import PLUGIN, DefinitionPath

ROOT_VARIABLE = "${CLAUDE_PLUGIN_ROOT}"


def shared_folder(name: str) -> str:
    """Returns the folder for the shared files of a plugin that is installed as `name`."""
    return f"{name}-plugin"


class _Plugin(DefinedKind):
    """Claude Code loads it whole. Other agents get its members, and a folder of shared files."""

    name = PLUGIN
    agent = "claude"
    agent_title = "Claude Code"
    root_variable = ROOT_VARIABLE
    finder = f"{__name__}.finder"
    layout = f"{__name__}.layout"
    checks = f"{__name__}.checks"

    def folder_names(self, name: str, members: Sequence[str]) -> Sequence[str]:
        return (*members, name, shared_folder(name))

    def folder_names_for_agent(
        self, name: str, members: Sequence[str], is_folder: Callable[[str], bool], *, loads_whole: bool
    ) -> Sequence[str]:
        if not loads_whole:
            return (*members, shared_folder(name))
        return (name,) if is_folder(f"{name}/.claude-plugin") else members

    def components(self, metadata: Mapping[str, Any]) -> Sequence[str]:
        return (*metadata["agents"], *metadata["commands"])

    def dependency(self, name: str, subpath: str, metadata: Mapping[str, Any]) -> Dependency:
        path = DefinitionPath.parse(subpath)
        marketplace_folder = path.folder if path and path.entry else None
        return Dependency(name, PLUGINS, marketplace_folder, is_from_elsewhere=name in metadata["other_marketplaces"])


KIND = _Plugin()

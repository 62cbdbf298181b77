"""The kinds of package, and all that differs between them once a package has been found.

A new kind is a subclass of `Kind`, and a line in `_BY_FORMAT` for the format that reads it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from canarchy_skills.model.paths import PLUGIN, PluginPath

# Packages compete for a name, replace each other and meet dependencies only within one namespace.
SKILLS = "skill"
PLUGINS = PLUGIN


class Dependency(NamedTuple):
    """A package that another one needs."""

    name: str
    """As it was declared."""
    namespace: str = SKILLS
    """That of the kinds which can meet it."""
    folder: str | None = None
    """Where to look for it in its dependent's source. None is anywhere."""
    is_from_elsewhere: bool = False
    """Whether it is declared to be in another marketplace than its dependent."""


class Kind:
    """A single skill, which is one folder for every agent. The other kinds override what differs."""

    name = "skill"
    namespace = SKILLS
    yields_to_skills = False
    """Whether a bare name means it only if no skill has that name."""
    claims_folder = True
    """Whether its subpath is among its own files, which an index reads. Otherwise it names only its definition."""
    is_container = False
    """Whether it holds skills. It may have none yet."""
    is_patchable = True
    """Whether an edit of an installed file is an edit of the package's file at that path."""
    has_shared_files = False
    """Whether the files outside its members are installed too."""
    root_variable: str | None = None
    """What its instructions call its top folder."""

    def folder_names(self, name: str, members: Sequence[str]) -> Sequence[str]:
        """Returns every folder that it may have in an agent's folder. The names are the installed ones."""
        return members or (name,)

    def folder_names_for_agent(
        self, name: str, members: Sequence[str], is_folder: Callable[[str], bool], *, loads_plugins: bool
    ) -> Sequence[str]:
        """Returns those that it has for one agent. `is_folder` tests a path in that agent's folder."""
        return self.folder_names(name, members)

    def is_installed(self, present: Sequence[bool]) -> bool:
        """Whether it is installed, given which of its `folder_names` are there, for all of its agents."""
        return all(present)

    def components(self, metadata: Mapping[str, Any]) -> Sequence[str]:
        """Returns the files of its agents and commands, which are instructions as a `SKILL.md` is."""
        return ()

    def dependency(self, name: str, subpath: str, metadata: Mapping[str, Any]) -> Dependency:
        """Returns what a name means among the own dependencies of the package at `subpath`."""
        return Dependency(name)

    def remote_address(self, metadata: Mapping[str, Any]) -> str | None:
        """Returns the source that has its files, if that is not the one that lists it."""
        return None


class _Bundle(Kind):
    """A container that is installed as its members."""

    name = "bundle"
    is_container = True
    is_patchable = False


class _Plugin(Kind):
    """A container that some agents load whole. The others get its members, and a folder of shared files."""

    name = PLUGIN
    namespace = PLUGINS
    yields_to_skills = True
    claims_folder = False
    is_container = True
    is_patchable = False
    has_shared_files = True
    root_variable = "${CLAUDE_PLUGIN_ROOT}"

    def folder_names(self, name: str, members: Sequence[str]) -> Sequence[str]:
        return (*members, name, shared_folder(name))

    def folder_names_for_agent(
        self, name: str, members: Sequence[str], is_folder: Callable[[str], bool], *, loads_plugins: bool
    ) -> Sequence[str]:
        if not loads_plugins:
            return (*members, shared_folder(name))
        return (name,) if is_folder(f"{name}/.claude-plugin") else members

    def is_installed(self, present: Sequence[bool]) -> bool:
        return any(present) or not present  # Each agent gets only some of its folders.

    def components(self, metadata: Mapping[str, Any]) -> Sequence[str]:
        return (*metadata["agents"], *metadata["commands"])

    def dependency(self, name: str, subpath: str, metadata: Mapping[str, Any]) -> Dependency:
        path = PluginPath.parse(subpath)
        marketplace_folder = path.folder if path and path.entry else None
        return Dependency(name, PLUGINS, marketplace_folder, is_from_elsewhere=name in metadata["other_marketplaces"])

    def remote_address(self, metadata: Mapping[str, Any]) -> str | None:
        return metadata["source_ref"] or None


SKILL = Kind()
_BY_FORMAT = {"bundle": _Bundle(), PLUGIN: _Plugin()}


def kind_of(format: str) -> Kind:
    """Returns the kind of package that a format describes."""
    return _BY_FORMAT.get(format, SKILL)


def namespace_at(subpath: str) -> str:
    """Returns the namespace of the package that a pin's path names, which takes none of its files."""
    return PLUGINS if PluginPath.parse(subpath) else SKILLS


def shared_folder(name: str) -> str:
    """Returns the folder for the shared files of a package that is installed as `name`."""
    return f"{name}-plugin"

"""Tells the user what an added skill uses and the project lacks, and which command brings it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from canarchy_skills.library import Library
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.outside import HoldingPlugin, Sibling, SkillInSource, Use
from canarchy_skills.library.own_plugins import OwnPlugins
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.paths import slug, within
from canarchy_skills.model.plugin_path import PluginPath
from canarchy_skills.model.text.wording import first_few
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.files.manifest import is_name
from canarchy_skills.project.install.changes import Remedy
from canarchy_skills.project.resolution import ResolvedSkills
from canarchy_skills.project.workspace import Workspace

_Folders = Mapping[str, Fetched | None]
"""The project's skills by folder. None is a container's member or a skill that was held back, which is not read."""


class _Gap(NamedTuple):
    """Some things that a skill lacks, and what can be done about them."""

    uses: Sequence[Use]
    remedy: Remedy | None = None
    remark: str = ""


def warn(
    workspace: Workspace,
    library: Library,
    entries: Sequence[LockEntry],
    resolved: ResolvedSkills,
    added: Collection[str],
    agents: Sequence[str],
) -> list[Remedy]:
    """Warns of what each `added` skill lacks in a project that has `entries`, with commands that name `agents`.

    Returns the remedies. Plugins are last, since they take in their skills.
    """
    skills = {entry.name: resolved[entry.name].fetched for entry in entries if entry.name in added}
    folders = _folders(entries, resolved)
    plugins = {entry.name for entry in entries if PluginPath.parse(entry.subpath)}
    agent_options = [word for agent in agents for word in ("--agent", agent)]
    own_plugins = OwnPlugins()
    remedies = []
    for name, fetched in sorted(skills.items()):
        for uses, remedy, remark in _gaps(workspace, library, fetched, folders, plugins, own_plugins):
            sentences = [f"{name} uses what is outside its folder: {_listed(uses)}."]
            if remedy:
                remedies.append(remedy)
                sentences.append(f"For that, run {workspace.command(*remedy.arguments, *agent_options)}.")
            library.warn(" ".join([*sentences, remark]).rstrip())
    return sorted(dict.fromkeys(remedies), key=lambda remedy: bool(remedy.plugins))


def _folders(entries: Sequence[LockEntry], resolved: ResolvedSkills) -> _Folders:
    folders: dict[str, Fetched | None] = {member: None for entry in entries for member in entry.members}
    for entry in entries:
        if not entry.members:
            folders[entry.name] = resolved[entry.name].fetched if entry.name in resolved else None
    return folders


def _gaps(
    workspace: Workspace,
    library: Library,
    fetched: Fetched,
    folders: _Folders,
    plugins: Collection[str],
    own_plugins: OwnPlugins,
) -> Iterator[_Gap]:
    """Yields what a skill lacks in a project that has these skill folders and plugins."""
    if fetched.skill.is_container:
        return
    with library.session() as operation, suppress(SkillError, OSError):  # This is advice, and must not stop an add.
        in_source = SkillInSource(operation, fetched, own_plugins)
        uses = [use for use in in_source.uses() if not _is_met(use, folders)]
        if workspace.contains(fetched.source):  # A path from the root of the project itself still works.
            uses = [use for use in uses if use.installed_path or use.needs_plugin]
        if all(_works_with_sibling(use) for use in uses):
            yield from _sibling_gaps(uses, folders)
            return
        try:
            offered = in_source.plugins()
        except SkillError as error:
            yield _Gap(uses, remark=f"Its source's plugins could not be read: {error.message}")
            return
        for plugin in offered:
            if not uses:
                break
            brought = [use for use in uses if _brings(plugin, use)]
            if all(_works_with_sibling(use) for use in brought):
                continue
            uses = [use for use in uses if not _brings(plugin, use)]
            if slug(plugin.name) not in plugins:
                yield _Gap(brought, Remedy((plugin.source,), (plugin.name,)))
        yield from _sibling_gaps([use for use in uses if use.sibling], folders)
        if stranded := [use for use in uses if not use.sibling]:
            yield _Gap(stranded, remark="No command installs that with it: no plugin of its source has both.")


def _sibling_gaps(uses: Sequence[Use], folders: _Folders) -> Iterator[_Gap]:
    """Yields one gap for the siblings that can be added together, and one for each that needs more to be said."""
    by_sibling: dict[Sibling, list[Use]] = {}
    for use in uses:
        if use.sibling:
            by_sibling.setdefault(use.sibling, []).append(use)
    together: dict[Sibling, list[Use]] = {}
    for sibling, own in by_sibling.items():
        expected = next(filter(None, map(_expected_folder, own)), sibling.name)
        if not all(map(_works_with_sibling, own)):
            remedy = None if sibling.name in folders else Remedy((sibling.ref,))
            yield _Gap(own, remedy, f"That is in the skill {sibling.name}, which no command installs at that path.")
        elif expected in folders:
            yield _Gap(own, remark=f"The project's {expected} is another skill or revision, which does not have that.")
        elif expected != sibling.name:
            yield _Gap(own, Remedy((sibling.ref,), name=expected))
        else:
            together[sibling] = own
    if together:
        refs = tuple(sibling.ref for sibling in together)
        yield _Gap([use for own in together.values() for use in own], Remedy(refs))


def _expected_folder(use: Use) -> str | None:
    """Returns the name that a sibling must be installed under for a relative path to work, if any would do."""
    if not use.sibling or not use.installed_path:
        return None
    folder, _, inside = use.installed_path.partition("/")
    leads_there = use.path == f"{use.sibling.folder}/{inside}".rstrip("/")
    return folder if leads_there and is_name(folder) and folder == slug(folder) else None


def _works_with_sibling(use: Use) -> bool:
    """Whether it is enough to install another skill."""
    return bool(use.sibling) and (not use.installed_path or bool(_expected_folder(use)))


def _is_met(use: Use, folders: _Folders) -> bool:
    if not use.sibling or not _works_with_sibling(use):
        return False
    name = _expected_folder(use) or use.sibling.name
    installed = folders.get(name)
    if not installed:
        return name in folders
    inside = within(use.path, use.sibling.folder) or ""
    return any(within(file.path, inside) is not None for file in installed.listing)


def _brings(plugin: HoldingPlugin, use: Use) -> bool:
    """Whether the use works with this plugin installed. Only an agent or a command works from another plugin."""
    return plugin.has(use) and (plugin.has_skill or use.is_component)


def _listed(uses: Sequence[Use]) -> str:
    return first_few(list(dict.fromkeys(use.label for use in uses)))

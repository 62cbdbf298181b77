"""Finds a plugin's files, in the tree that lists it, in a submodule, or in the source that its entry names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from canarchy_skills.catalogs.marketplace import Place, marketplace_error
from canarchy_skills.formats import plugin as plugin_format
from canarchy_skills.library import gitmodules
from canarchy_skills.library.discovery import Reader, valid
from canarchy_skills.library.errors import local_source_error, mismatch_error
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.plugins.finder import ListedPlugin, Plugins
from canarchy_skills.library.revisions import RevisionResolver
from canarchy_skills.library.tree import Selection, Tree
from canarchy_skills.model.errors import Code, PartUnavailable, SkillError
from canarchy_skills.model.paths import join, parent, within
from canarchy_skills.model.skill import Skill
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import RemoteEntry


class Selected(NamedTuple):
    """A skill or a plugin, and the files that it consists of."""

    skill: Skill
    tree: Tree
    """The tree that has the files. For a remote plugin, that is not its marketplace's."""
    selection: Selection
    added: Mapping[str, bytes] = {}
    """The files that are not in the tree, by path."""


def select_plugin(operation: Operation, source: Source, plugins: Plugins, plugin: ListedPlugin) -> Selected:
    """Returns the files of a plugin that a snapshot of `source` lists."""
    place = _place(source, plugins.tree, plugin)
    if not place.remote:
        if plugin.path.remote_id:
            raise _other_commit_error(plugin, "a folder of its own")
        return _select(plugins, plugin, place.folder)
    if place.remote.path and not source.path:
        raise local_source_error(f"{source.address} sends {plugin.name} to {place.remote.address}", "marketplace")
    try:
        with operation.outages.reading(place.remote):
            # Another thread may be reading that source for a skill, so this takes back ends of its own.
            return _select_remote(operation.open_nested(), plugin, place, place.remote)
    except SkillError as error:
        named = error.with_detail(plugin=plugin.name)
        if error.code in (Code.FETCH_FAILED, Code.AUTH_FAILED):  # It is no outage of the marketplace.
            raise PartUnavailable(named.code, named.message, named.hint, **named.detail) from None
        raise named from None


def _place(source: Source, tree: Tree, plugin: ListedPlugin) -> Place:
    """Returns where a plugin's files are. Its folder counts from the root of the source that has them."""
    place = plugin.entry.place() if plugin.entry else Place("")
    if place.remote:
        return place
    folder = join(plugin.path.folder, place.folder)
    crossing = tree.submodule_on(folder)
    if not crossing:
        return Place(folder)
    submodule, rest = crossing
    commit = submodule.entry.id
    remote = gitmodules.submodule_source(source, tree, submodule.path, commit, is_outermost=True)
    return Place(rest, remote, commit=commit)


def _select_remote(operation: Operation, plugin: ListedPlugin, place: Place, remote: Source) -> Selected:
    """Returns the files of a plugin in another source than its marketplace, and downloads them."""
    if remote.kind == "git":
        remote_id = _commit(operation.revisions, plugin, place, remote)
    else:
        remote_id = _archive_snapshot(operation, plugin, place, remote)
    tree = operation.tree(remote, remote_id)
    pinned = plugin._replace(path=plugin.path._replace(remote_id=remote_id))
    selected = _select(Plugins(tree), pinned, place.folder)
    tree.backend.load(selected.selection.files.values(), 1)
    hop = RemoteEntry(remote, tree.snapshot.commit or "")
    metadata = {**selected.skill.metadata, **hop.to_json()}
    return selected._replace(skill=selected.skill._replace(metadata=metadata))


def _select(plugins: Plugins, plugin: ListedPlugin, folder: str) -> Selected:
    tree = plugins.tree
    if tree.submodule_on(folder):
        message = f"The plugin {plugin.name} is in a submodule of {tree.address}, at {folder}."
        raise SkillError(Code.NOT_FOUND, message, "Add it from its own repository, which .gitmodules names.")
    if not tree.children(folder):
        message = f"The plugin {plugin.name} should be in {folder}, and {tree.address} has no such folder."
        raise marketplace_error(Code.NOT_FOUND, message)
    reader = Reader(tree)
    definition = plugins.define(plugin, folder)
    selection = tree.select(plugin_format.layout(definition, reader), plugin.name)
    added = plugin_format.added_files(definition)
    if added:  # The source's own files in that folder could clash with the entry, or pass for it.
        reserved = parent(plugin_format.ENTRY_FILE)
        files = {path: entry for path, entry in selection.files.items() if within(path.lower(), reserved) is None}
        selection = selection._replace(files=files)
    skill = valid(plugin_format.build(definition, plugin.subpath, reader, selection.files))
    return Selected(skill, tree, selection, added)


def _commit(revisions: RevisionResolver, plugin: ListedPlugin, place: Place, remote: Source) -> str:
    """Returns the commit that the marketplace lists. If it lists none, that of the pin, or else the latest."""
    pinned = plugin.path.remote_id
    if place.commit and pinned not in ("", place.commit):
        raise _other_commit_error(plugin, place.commit)
    return place.commit or pinned or revisions.resolve(remote, place.ref).snapshot_id


def _archive_snapshot(operation: Operation, plugin: ListedPlugin, place: Place, remote: Source) -> str:
    """Returns the snapshot of an entry's archive, after checking the download against the entry and the pin."""
    pinned = plugin.path.remote_id
    if pinned and operation.settings.offline:
        return pinned
    resolved = operation.revisions.resolve(remote, is_pinned=bool(pinned))
    if place.download_sha256 not in (None, resolved.download_sha256):
        raise mismatch_error(remote.address, "its marketplace's entry", place.download_sha256, resolved.download_sha256)
    if pinned not in ("", resolved.snapshot_id):
        raise mismatch_error(remote.address, f"the pin of {plugin.name}", pinned, resolved.snapshot_id)
    return resolved.snapshot_id


def _other_commit_error(plugin: ListedPlugin, listed: str) -> SkillError:
    message = f"The pin of {plugin.name} names {plugin.path.remote_id}, and its marketplace lists {listed}."
    hint = "Leave that id out of the reference. In a project, update the plugin."
    return SkillError(Code.INTEGRITY_MISMATCH, message, hint)

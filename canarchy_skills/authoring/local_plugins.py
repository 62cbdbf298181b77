"""Finds the plugins that `validate` checks, and the files and entries that an index would pass over."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import NamedTuple

from canarchy_skills.discovery.marketplace import MarketplaceError, read_marketplace
from canarchy_skills.discovery.plugins import ListedPlugin, PluginFinder
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.formats.documents import object_lines, text_in
from canarchy_skills.model.errors import Code, Problem, SkillError
from canarchy_skills.model.paths import MARKETPLACES, PluginPath, base, join, marketplace_folder, slug
from canarchy_skills.model.text import decode


class LocalPlugin(NamedTuple):
    """A plugin that `add` can be asked for."""

    listed: ListedPlugin
    line: int = 1
    """That of its entry in the marketplace."""
    siblings: Collection[str] = ()
    """The slug of each plugin in that marketplace."""

    def at_definition(self, problem: Problem) -> Problem:
        """Returns `problem` as one with the plugin's entry or, if it has none, with its manifest."""
        return problem._replace(path=self.listed.path.file_in_source, line=self.line)


class BrokenPlugin(NamedTuple):
    """A manifest, a marketplace or an entry that gives no plugin."""

    name: str
    file: str
    problems: list[Problem]


def local_plugins(plugins: PluginFinder, scope: str) -> Iterator[LocalPlugin | BrokenPlugin]:
    """Yields the entries of the marketplaces at `scope`, and then each plugin under it that no entry stands for."""
    entries: dict[tuple[str, str | None], LocalPlugin] = {}  # A repository may list a plugin once for each agent.
    for path in _marketplace_paths(scope):
        for item in _in_marketplace(plugins.tree, path):
            if isinstance(item, BrokenPlugin):
                yield item
            else:
                entries.setdefault((item.listed.path.entry, item.listed.local_folder), item)
    yield from entries.values()

    taken_folders = {folder for _, folder in entries}
    named = PluginPath.parse(scope)
    for path in [named] if named else plugins.manifests(scope):
        try:
            plugin = plugins.at(str(path))
        except SkillError as error:
            name = base(path.folder) or plugins.tree.snapshot.name
            yield BrokenPlugin(name, str(path), problems_of(error, str(path)))
            continue
        if plugin and path.folder not in taken_folders:
            taken_folders.add(path.folder)
            yield LocalPlugin(plugin)


def problems_of(error: SkillError, path: str) -> list[Problem]:
    """Returns an error as an author's problems. One that is about no file is put at `path`."""
    problems = [fault.as_problem(path) for fault in error.faults]
    if isinstance(error, MarketplaceError):  # Users are told to ask the marketplace's owner, which an author is.
        return [problem._replace(hint="Correct it in the marketplace's file.") for problem in problems]
    return problems


def _marketplace_paths(scope: str) -> list[PluginPath]:
    """Returns the marketplace that `scope` is, or the places in that folder where one may be."""
    folder = marketplace_folder(scope)
    if folder is None:
        return [PluginPath(scope, file) for file in MARKETPLACES]
    return [PluginPath(folder, file) for file in MARKETPLACES if join(folder, file) == scope]


def _in_marketplace(tree: Tree, path: PluginPath) -> Iterator[LocalPlugin | BrokenPlugin]:
    file = path.file_in_source
    node = tree.find(file)
    if not node or not node.entry.is_file:
        return
    try:
        data = tree.read(node.entry, file)
        marketplace = read_marketplace(file, data, tree.limits)
    except SkillError as error:
        yield BrokenPlugin(base(file), file, problems_of(error, file))
        return

    def broken(name: str, line: int, message: str, hint: str) -> BrokenPlugin:
        return BrokenPlugin(name, file, [Problem(Code.MANIFEST_INVALID, message, hint, "plugins", line).at(file)])

    text = decode(data)
    lines = iter(object_lines(text, "plugins"))
    seen = set()
    for number, item in enumerate(json.loads(text)["plugins"], 1):
        line = next(lines, 1) if isinstance(item, dict) else 1
        name = text_in(item.get("name")) if isinstance(item, dict) else ""
        key = slug(name)
        if not key:
            yield broken(f"entry {number}", line, f"entry {number} has no name.", "Give it a `name` and a `source`.")
        elif key in seen:
            yield broken(name, line, f"{name} is listed twice, and only the first can be added.", "Rename one.")
        else:
            seen.add(key)
            yield LocalPlugin(ListedPlugin.of_entry(path, marketplace.entries[key]), line, marketplace.entries)

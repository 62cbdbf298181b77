"""Finds what would make `add` fail for a plugin, or give its users less than its author meant.

No other source is contacted, so of a remote entry only the form is checked.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from canarchy_skills.authoring.file_checks import Result, refusals
from canarchy_skills.authoring.local_source import LocalSource
from canarchy_skills.discovery.finder import Selected
from canarchy_skills.discovery.verification import verify_files
from canarchy_skills.formats.base import Parsed
from canarchy_skills.formats.documents import as_list, read_json
from canarchy_skills.install.layout import is_empty
from canarchy_skills.kinds.plugin.definition import PATH_FIELDS
from canarchy_skills.kinds.plugin.finder import ListedPlugin, PluginFinder
from canarchy_skills.kinds.plugin.marketplace import MarketplaceEntry, MarketplaceError
from canarchy_skills.model.errors import Code, Problem, SkillError, did_you_mean
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import (
    ENTRY_FILE,
    PLUGIN,
    DefinitionPath,
    base,
    folders_of,
    follow,
    marketplace_folder,
    slug,
)
from canarchy_skills.model.protocols import LIVE, Progress


def results(source: LocalSource, progress: Progress) -> Iterator[Result]:
    """Checks the entries of the marketplaces at the scope, and then each plugin under it that no entry stands for."""
    finder = PluginFinder(source.discovery.tree, source.discovery.manifests)
    scope = source.scope
    entries: dict[tuple[str, str | None], ListedPlugin] = {}  # A repository may list a plugin once for each agent.
    for path in _marketplace_paths(finder, scope):
        file = path.file_in_source
        try:
            marketplace = finder.marketplace(file)
        except SkillError as error:
            yield Result(base(file), file, PLUGIN, _problems_of(error, file))
            continue
        for name, problem in marketplace.skipped:
            yield Result(name, file, PLUGIN, [problem])
        for key, entry in marketplace.entries.items():
            listed = ListedPlugin.of_entry(path, entry)
            entries.setdefault((key, listed.local_folder), listed)
    for listed in entries.values():
        yield Result(listed.name, listed.subpath, PLUGIN, _problems(finder, listed))

    taken_folders = {folder for _, folder in entries}
    named = DefinitionPath.parse(scope)
    for path in [named] if named else finder.manifest_paths(scope):
        try:
            plugin = finder.plugin_at(str(path))
        except SkillError as error:
            name = base(path.folder) or finder.tree.snapshot.name
            yield Result(name, str(path), PLUGIN, _problems_of(error, str(path)))
            continue
        if plugin and path.folder not in taken_folders:
            taken_folders.add(path.folder)
            yield Result(plugin.name, plugin.subpath, PLUGIN, _problems(finder, plugin))


def _marketplace_paths(finder: PluginFinder, scope: str) -> list[DefinitionPath]:
    """Returns the marketplace that `scope` is, or those in that folder."""
    folder = marketplace_folder(scope)
    if folder is None:
        return list(finder.marketplace_paths(scope))
    return [path for path in finder.marketplace_paths(folder) if path.file_in_source == scope]


def _at_definition(plugin: ListedPlugin, problem: Problem) -> Problem:
    """Returns `problem` as one with the plugin's entry or, if it has none, with its manifest."""
    return problem._replace(path=plugin.path.file_in_source, line=plugin.entry.line if plugin.entry else 1)


def _problems_of(error: SkillError, path: str) -> list[Problem]:
    """Returns an error as an author's problems. One that is about no file is put at `path`."""
    problems = [fault.as_problem(path) for fault in error.faults]
    if isinstance(error, MarketplaceError):  # Users are told to ask the marketplace's owner, which an author is.
        return [problem._replace(hint="Correct it in the marketplace's file.") for problem in problems]
    return problems


def _problems(finder: PluginFinder, plugin: ListedPlugin) -> list[Problem]:
    """Returns the errors and warnings of a plugin. Those of its skills are found as any skill's are."""
    entry = plugin.entry
    folder = plugin.local_folder
    if folder is None:
        assert entry, "a manifest's plugin is in that manifest's folder"
        return [_at_definition(plugin, problem) for problem in _in_source_field(entry)]
    try:
        selected = plugin.select_in(finder.tree, folder)
        return [*_in_files(plugin, selected), *_in_fields(finder, plugin, selected)]
    except SkillError as error:
        definition = plugin.path.file_in_source
        return [
            _at_definition(plugin, problem) if entry and problem.path == definition else problem
            for problem in _problems_of(error, definition)
        ]


def _in_source_field(entry: MarketplaceEntry) -> Iterator[Problem]:
    """Yields what is wrong with the `source` of an entry that is no folder of its marketplace."""
    try:
        remote = entry.place().remote
    except SkillError as error:
        if error.code == Code.FETCH_FAILED:  # The entry is valid, and other installers take it.
            yield Problem(None, error.message, "Make `source` a folder, a repository or an archive.", "source")
        else:
            yield Problem(error.code, error.message, "Correct the entry's `source`.", "source")
        return
    if remote and remote.path:
        message = f"{entry.name} is on this machine, so it cannot be added once the marketplace is published."
        yield Problem(None, message, "Give a path that starts with ./, or an address.", "source")


def _in_files(plugin: ListedPlugin, selected: Selected) -> Iterator[Problem]:
    """Reads the plugin as `add` does. Yields errors for hidden text, LFS pointers and emptiness, and raises others."""
    package, tree, _, added = selected
    record = verify_files(selected, LIVE)
    for file in record.files:
        for problem in refusals(package, file, selected.read(file.path), tree.limits):
            yield _at_definition(plugin, problem) if file.path in added else problem.at(package.in_source(file.path))
    if is_empty(package, record.files, selected.read, tree.limits):
        hint = "Put skills/, agents/ and commands/ at the plugin's top, and not in the manifest's folder."
        yield _at_definition(plugin, Problem(Code.NOT_FOUND, f"{package.name} has nothing to install.", hint))


def _in_fields(finder: PluginFinder, plugin: ListedPlugin, selected: Selected) -> Iterator[Problem]:
    """Yields a warning for each path and dependency, in the manifest or the entry, that leads to nothing."""
    package, tree, selection, _ = selected
    present = {"", *selection.files, *folders_of(selection.files)}
    if package.manifest != ENTRY_FILE:
        manifest = read_json(selected.read(package.manifest), tree.limits)
        for problem in _in_paths(manifest, package.manifest, present):
            yield problem.at(package.manifest_in_source)
    entry = plugin.entry
    if entry:
        siblings = finder.marketplace(plugin.path.file_in_source).entries
        in_entry = _in_paths(Parsed(entry.fields), plugin.path.file, present)
        for problem in (*in_entry, *_unlisted_dependencies(package, siblings)):
            yield _at_definition(plugin, problem)


def _in_paths(definition: Parsed, file: str, present: Collection[str]) -> Iterator[Problem]:
    for field in PATH_FIELDS:
        for item in as_list(definition.values.get(field)):
            if not isinstance(item, str):
                if field == "skills":  # The others may be written out in place.
                    message = "skills has an item that is not a path."
                    yield definition.warning(field, message, "List the skills' folders.")
                continue
            path = follow("", item)
            if path not in present:
                hint = "Give a path, relative to the plugin's folder, of something inside it that Git does not ignore."
                yield definition.warning(field, f"{field} names {item}, which is not in the plugin.", hint)
            elif field == "skills" and is_entry(item):
                yield definition.warning(field, f"skills names the file {item}.", "Name its folder.")
            elif file.startswith(".claude-plugin/") and item != "." and not item.startswith("./"):
                message = f"{field} names {item}, and Claude Code refuses a path that does not start with ./."
                yield definition.warning(field, message, f"Write ./{item}.")


def _unlisted_dependencies(package: Package, listed: Collection[str]) -> Iterator[Problem]:
    for name in package.dependencies:
        if slug(name) not in listed and not package.dependency(name).is_from_elsewhere:
            message = f"{package.name} depends on {name}, which this marketplace does not list."
            hint = did_you_mean(name, listed) or f"Add an entry for {name} to the marketplace."
            yield Problem(None, message, hint, "dependencies")

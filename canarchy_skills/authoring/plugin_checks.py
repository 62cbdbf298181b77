"""What would make `add` fail for a plugin, or give its users less than its author meant.

No other source is contacted, so of a remote entry only the form is checked.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from canarchy_skills.authoring.file_checks import hidden_text_problem
from canarchy_skills.authoring.local_plugins import LocalPlugin, problems_of
from canarchy_skills.discovery.marketplace import MarketplaceEntry
from canarchy_skills.discovery.packages import Discovery, Selected
from canarchy_skills.discovery.verification import verify_files
from canarchy_skills.formats import plugin as plugin_format
from canarchy_skills.formats.base import Parsed
from canarchy_skills.formats.documents import as_list, read_json
from canarchy_skills.install.layout import is_empty
from canarchy_skills.model.errors import Code, Problem, SkillError, did_you_mean
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import folders_of, follow, slug
from canarchy_skills.model.protocols import LIVE

_PATH_FIELDS = ("skills", "agents", "commands", "hooks", "mcpServers", "lspServers", "outputStyles", "workflows")


def problems(discovery: Discovery, plugin: LocalPlugin) -> list[Problem]:
    """Returns the errors and warnings of a plugin. Those of its skills are found as any skill's are."""
    entry = plugin.listed.entry
    folder = plugin.listed.local_folder
    if folder is None:
        assert entry, "a manifest's plugin is in that manifest's folder"
        return [plugin.at_definition(problem) for problem in _in_source_field(entry)]
    try:
        selected = discovery.select_in(folder, plugin.listed)
        return [*_in_files(plugin, selected), *_in_fields(plugin, selected)]
    except SkillError as error:
        definition = plugin.listed.path.file_in_source
        return [
            plugin.at_definition(problem) if entry and problem.path == definition else problem
            for problem in problems_of(error, definition)
        ]


def _in_source_field(entry: MarketplaceEntry) -> Iterator[Problem]:
    """Yields what is wrong with the `source` of an entry that is no folder of its marketplace."""
    try:
        remote = entry.place().remote
    except SkillError as error:
        if error.code == Code.FETCH_FAILED:  # The entry is valid, and other installers take it.
            yield Problem(None, error.message, "`skills add` takes a folder, a repository or an archive.", "source")
        else:
            yield Problem(error.code, error.message, "Correct the entry's `source`.", "source")
        return
    if remote and remote.path:
        message = f"{entry.name} is on this machine, so it cannot be added once the marketplace is published."
        yield Problem(None, message, "Give a path that starts with ./, or an address.", "source")


def _in_files(plugin: LocalPlugin, selected: Selected) -> Iterator[Problem]:
    """Reads the plugin as `add` does. Yields an error if it hides text or is empty, and raises its other errors."""
    skill, tree, selection, added = selected
    record = verify_files(tree, skill, selection, LIVE, added)
    for path, line in record.hidden_text:
        problem = hidden_text_problem(line, is_refused=True)
        yield plugin.at_definition(problem) if path in added else problem.at(skill.in_source(path))

    def read(path: str) -> bytes:
        return added.get(path) or tree.read(selection.files[path], path)

    if is_empty(skill, record.files, read, tree.limits):
        hint = "Put skills/, agents/ and commands/ at the plugin's top, and not in the manifest's folder."
        yield plugin.at_definition(Problem(Code.NOT_FOUND, f"{skill.name} has nothing to install.", hint))


def _in_fields(plugin: LocalPlugin, selected: Selected) -> Iterator[Problem]:
    """Yields a warning for each path and dependency, in the manifest or the entry, that leads to nothing."""
    skill, tree, selection, _ = selected
    present = {"", *selection.files, *folders_of(selection.files)}
    if skill.manifest != plugin_format.ENTRY_FILE:
        manifest = read_json(tree.read(selection.files[skill.manifest], skill.manifest), tree.limits)
        for problem in _in_paths(manifest, skill.manifest, present):
            yield problem.at(skill.manifest_in_source)
    entry = plugin.listed.entry
    if entry:
        in_entry = _in_paths(Parsed(entry.fields), plugin.listed.path.file, present)
        yield from map(plugin.at_definition, [*in_entry, *_unlisted_dependencies(skill, plugin.siblings)])


def _in_paths(definition: Parsed, file: str, present: Collection[str]) -> Iterator[Problem]:
    for field in _PATH_FIELDS:
        for item in as_list(definition.values.get(field)):
            if not isinstance(item, str):
                if field == "skills":  # The others may be written out in place.
                    yield definition.warning(field, "skills has an item that is no path.", "List the skills' folders.")
                continue
            path = follow("", item)
            if path not in present:
                hint = "Paths count from the plugin's folder, and stay inside it. Files that Git ignores are left out."
                yield definition.warning(field, f"{field} names {item}, which is not in the plugin.", hint)
            elif field == "skills" and is_entry(item):
                yield definition.warning(field, f"skills names the file {item}.", "Name its folder.")
            elif file.startswith(".claude-plugin/") and item != "." and not item.startswith("./"):
                message = f"{field} names {item}, and Claude Code refuses a path that does not start with ./."
                yield definition.warning(field, message, f"Write ./{item}.")


def _unlisted_dependencies(skill: Package, listed: Collection[str]) -> Iterator[Problem]:
    for name in skill.dependencies:
        if slug(name) not in listed and not skill.dependency(name).is_from_elsewhere:
            message = f"{skill.name} depends on {name}, which this marketplace does not list."
            hint = f"{did_you_mean(name, listed)}`add` fails for those who have it from nowhere else."
            yield Problem(None, message, hint, "dependencies")

"""A plugin: skills, with the agents, commands, hooks and servers that they need.

A manifest defines it, or a marketplace's entry, or both. It claims no folder, so it is not among `FORMATS`: the
skills in and around it keep their names and paths.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.base import Parsed, Surroundings, common_metadata
from canarchy_skills.formats.documents import as_list, mentions, read_json, text_in
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import PLUGIN, base, folders_of, follow, join, parent, slug, within

ENTRY_FILE = ".marketplace-plugin/plugin.json"
"""Where a plugin's files have its marketplace entry. As a file, the entry is hashed, diffed and audited."""
# Pins depend on these two, so they never change.
COMPONENTS = frozenset(
    {"agents", "channels", "commands", "experimental", "hooks", "lspServers", "mcpServers", "monitors"}
    | {"outputStyles", "settings", "userConfig", "workflows"}
)
"""The fields that give a plugin more than skills."""
_DEFINING_FIELDS = COMPONENTS | {"skills", "dependencies", "defaultEnabled"}


class Definition(NamedTuple):
    """All that is said of one plugin, and where its files are."""

    name: str
    folder: str
    manifest: str | None
    """The path of its own manifest in `folder`."""
    own_fields: Mapping[str, Any]
    entry_fields: Mapping[str, Any]
    """Its marketplace entry, less the `source`."""
    marketplace: str = ""
    """The name of the marketplace that lists it."""
    marketplace_folder: str | None = None
    """The root of that marketplace, if it is in the same source."""

    def values(self, field: str) -> list[Any]:
        """Returns the items that the manifest, and then the entry, give for a field."""
        return [*as_list(self.own_fields.get(field)), *as_list(self.entry_fields.get(field))]


class _Dependency(NamedTuple):
    name: str
    marketplace: str
    version: str


def parse(name: str, data: bytes, limits: Limits) -> Parsed | None:
    """Reads a manifest. Many tools have a bare `plugin.json`, so that one must name the Agent Plugins schema."""
    if name == "plugin.json" and not mentions(data, rb'"\$schema"\s*:\s*"[^"]*agent-?plugins'):
        return None
    return read_json(data, limits)


def layout(plugin: Definition, source: Surroundings) -> dict[str, str]:
    """Returns the files and folders that a plugin consists of, for `Tree.select`. These rules never change.

    A plugin is its whole folder, unless it shares the marketplace's root with others and lists its skills. It then
    has those folders in place of `skills/`. With no manifest and no other component, it has those folders alone.
    """
    listed = _listed_skill_folders(plugin, source)
    if not listed:
        return {"": plugin.folder}
    paths = listed
    if plugin.manifest or not COMPONENTS.isdisjoint(plugin.entry_fields):
        paths = [*listed, *(name for name in source.children(plugin.folder) if name != "skills")]
    return {path: join(plugin.folder, path) for path in paths}


def added_files(plugin: Definition) -> dict[str, bytes]:
    """Returns the entry as a file, if the plugin has no manifest or the entry adds to it. The bytes never change."""
    if plugin.manifest and _DEFINING_FIELDS.isdisjoint(plugin.entry_fields):
        return {}
    text = json.dumps(plugin.entry_fields, ensure_ascii=False, indent=2, sort_keys=True)
    return {ENTRY_FILE: f"{text}\n".encode()}


def members(plugin: Definition, source: Surroundings) -> dict[str, str]:
    """Returns the path of each skill's `SKILL.md` in the plugin, by the slug of the skill's folder.

    If that is taken by a skill with other files, the name of the folder above goes before it.
    """
    names = _names_by_entry(plugin, source)
    entries: dict[str, str] = {}
    for entry, name in names.items():
        entries.setdefault(name, entry)
    for entry, name in names.items():
        if entry != entries[name] and not _are_twins(plugin, source, entry, entries[name]):
            longer = _longer_names(parent(entry), plugin.name)
            entries[next(other for other in longer if other not in entries)] = entry
    return entries


def _are_twins(plugin: Definition, source: Surroundings, *entries: str) -> bool:
    first, second = (source.children(join(plugin.folder, parent(entry))) for entry in entries)
    return first == second


def _longer_names(folder: str, plugin_name: str) -> Iterator[str]:
    """Yields names for a skill's folder: with more and more of its path, and then with a number."""
    *above, name = [plugin_name, *(part for part in folder.split("/") if part != "skills")]
    for part in reversed(above):
        name = f"{slug(part)}-{slug(name)}"
        yield slug(name)
    yield from (slug(f"{name}-{number}") for number in count(2))


def skill_places(plugin: Definition, source: Surroundings) -> list[str]:
    """Returns the source's paths at which a plugin says that it has a skill, or a folder of skills."""
    listed = _skill_paths(plugin.entry_fields)
    own = [] if _listed_skill_folders(plugin, source) else ["skills", *_skill_paths(plugin.own_fields)]
    return [*(join(plugin.folder, path) for path in own), *(_listed_place(plugin, source, path) for path in listed)]


def _skill_paths(fields: Mapping[str, Any]) -> list[str]:
    return [parent(path) if is_entry(path) else path for path in paths_in(fields.get("skills"))]


def _listed_place(plugin: Definition, source: Surroundings, path: str) -> str:
    """Returns where an entry's path leads: from the plugin or else, as for Copilot, from the marketplace's root."""
    in_plugin = join(plugin.folder, path)
    if plugin.marketplace_folder is None or source.children(in_plugin):
        return in_plugin
    from_root = join(plugin.marketplace_folder, path)
    is_meant = within(from_root, plugin.folder) is not None or agent_skill.entry_name(source.children(from_root))
    return from_root if is_meant else in_plugin


def _names_by_entry(plugin: Definition, source: Surroundings) -> dict[str, str]:
    """Returns the name of each of the plugin's skills, by the path of its `SKILL.md`."""
    places = [path for place in skill_places(plugin, source) if (path := within(place, plugin.folder)) is not None]
    if places == ["skills"] and not source.children(join(plugin.folder, "skills")):
        entry = _skill_entry(plugin, source, "")
        return {entry: slug(plugin.name)} if entry else {}
    names = {}
    for place in places:
        folders = [place]
        if place == "skills" or not _skill_entry(plugin, source, place):
            folders = [join(place, name) for name in sorted(source.children(join(plugin.folder, place)))]
        for folder in folders:
            name = slug(base(folder) or plugin.name)
            entry = _skill_entry(plugin, source, folder)
            if name and entry:
                names[entry] = name
    return names


def describe(plugin: Definition, subpath: str) -> Package:
    """Returns the plugin as its manifest and its entry describe it, which takes none of its files."""
    manifest = plugin.manifest or ENTRY_FILE
    fields = {**plugin.entry_fields, **plugin.own_fields}
    description = text_in(fields.get("description"))
    author = fields.get("author")
    words = [word for field in ("keywords", "tags", "category") for word in as_list(fields.get(field))]
    tags = list(dict.fromkeys(word for word in map(text_in, words) if word))
    common = common_metadata(plugin.folder, manifest, None, description, tags)
    links = {key: fields[key] for key in ("homepage", "license") if text_in(fields.get(key))}
    return Package(
        name=plugin.name,
        description=description,
        format=PLUGIN,
        subpath=subpath,
        layout={"": plugin.folder},
        manifest=manifest,
        entry=None,
        metadata={"name": plugin.name, **links, **common, "kind": PLUGIN},
        version=text_in(fields.get("version")) or None,
        publisher=text_in(author.get("name") if isinstance(author, dict) else author) or None,
        tags=tags,
    )


def build(plugin: Definition, subpath: str, source: Surroundings, paths: Collection[str]) -> Package:
    """Returns the plugin whose files have these paths."""
    skills = {name: entry for name, entry in members(plugin, source).items() if entry in paths}
    dependencies = [item for item in map(_dependency, plugin.values("dependencies")) if slug(item.name)]
    from_elsewhere = [item for item in dependencies if item.marketplace not in ("", plugin.marketplace)]
    warnings = [
        f"{plugin.name} asks for {item.name} {item.version}. It gets the marketplace's version."
        for item in dependencies
        if item.version
    ]
    described = describe(plugin, subpath)
    return described._replace(
        metadata={
            **described.metadata,
            "skills": list(skills),
            "agents": _markdown_files(plugin, "agents", paths),
            "commands": _markdown_files(plugin, "commands", paths),
            "other_marketplaces": {item.name: item.marketplace for item in from_elsewhere},
        },
        dependencies=list(dict.fromkeys(item.name for item in dependencies)),
        members=skills,
        warnings=warnings,
    )


def _listed_skill_folders(plugin: Definition, source: Surroundings) -> list[str]:
    """Returns the folders that an entry picks out of its marketplace's root, or none if it takes everything."""
    listed = paths_in(plugin.entry_fields.get("skills"))
    if plugin.folder != plugin.marketplace_folder or "" in listed:
        return []
    return [path for path in listed if source.children(join(plugin.folder, path))]


def paths_in(field: object) -> list[str]:
    """Returns the items of a manifest's field that are paths inside the plugin."""
    paths = [follow("", item) for item in as_list(field) if isinstance(item, str)]
    return [path for path in paths if path is not None]


def _skill_entry(plugin: Definition, source: Surroundings, folder: str) -> str | None:
    """Returns the path in the plugin of a folder's `SKILL.md`, if it has one."""
    children = source.children(join(plugin.folder, folder))
    name = agent_skill.entry_name(children)
    if not name:
        return None
    entry = join(folder, name)
    is_file = children[name].is_file or source.is_file(join(plugin.folder, entry))  # The second follows a link.
    return entry if is_file else None


def _markdown_files(plugin: Definition, field: str, paths: Collection[str]) -> list[str]:
    """Returns the agents or the commands: in the places that the field gives, or else in the folder of its name."""
    places = set(paths_in(plugin.values(field))) or {field}
    documents = [path for path in paths if path.lower().endswith(".md")]
    return sorted(path for path in documents if not places.isdisjoint({path, *folders_of([path])}))


def _dependency(item: object) -> _Dependency:
    """Reads `NAME`, `NAME@MARKETPLACE`, or an object that may give a version too."""
    if isinstance(item, dict):
        return _Dependency(text_in(item.get("name")), text_in(item.get("marketplace")), text_in(item.get("version")))
    name, _, marketplace = text_in(item).partition("@")
    return _Dependency(name, marketplace, "")

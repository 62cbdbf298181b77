"""What a plugin's manifest and its marketplace's entry say: which files it has, and which of them are its skills."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from canarchy_skills.discovery.tree import Tree
from canarchy_skills.formats.agent_skill import entry_name
from canarchy_skills.formats.base import common_metadata
from canarchy_skills.formats.documents import as_list, paths_in, text_in
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import ENTRY_FILE, PLUGIN, base, folders_of, join, parent, slug, within
from canarchy_skills.model.protocols import Entry

# Pins depend on these two, so they never change.
COMPONENTS = frozenset(
    {"agents", "channels", "commands", "experimental", "hooks", "lspServers", "mcpServers", "monitors"}
    | {"outputStyles", "settings", "userConfig", "workflows"}
)
"""The fields that give a plugin more than skills."""
_DEFINING_FIELDS = COMPONENTS | {"skills", "dependencies", "defaultEnabled"}

PATH_FIELDS = ("skills", "agents", "commands", "hooks", "mcpServers", "lspServers", "outputStyles", "workflows")


class _Dependency(NamedTuple):
    name: str
    marketplace: str
    version: str


@dataclass(frozen=True)
class Definition:
    """All that is said of one plugin, and where its files are."""

    name: str
    tree: Tree
    folder: str
    entry_fields: Mapping[str, Any]
    """Its marketplace entry, less the `source`."""
    manifest: str | None
    """The path of its own manifest in `folder`."""
    own_fields: Mapping[str, Any]
    marketplace_folder: str | None
    """The root of the marketplace that lists it, if that is in the same source."""

    def layout(self) -> dict[str, str]:
        """Returns the files and folders that it consists of, for `Tree.select`. These rules never change.

        A plugin is its whole folder, unless it shares the marketplace's root with others and lists its skills. It then
        has those folders in place of `skills/`. With no manifest and no other component, it has those folders alone.
        """
        paths = self._picked_folders
        if not paths:
            return {"": self.folder}
        if self.manifest or not COMPONENTS.isdisjoint(self.entry_fields):
            paths = [*paths, *(name for name in self._children("") if name != "skills")]
        return {path: join(self.folder, path) for path in paths}

    def added_files(self) -> dict[str, bytes]:
        """Returns the entry as a file, if there is no manifest or the entry adds to it. The bytes never change."""
        if self.manifest and _DEFINING_FIELDS.isdisjoint(self.entry_fields):
            return {}
        text = json.dumps(self.entry_fields, ensure_ascii=False, indent=2, sort_keys=True)
        return {ENTRY_FILE: f"{text}\n".encode()}

    def members(self) -> dict[str, str]:
        """Returns the path of each skill's `SKILL.md` in the plugin, by the slug of the skill's folder.

        If that is taken by a skill with other files, the name of the folder above goes before it.
        """
        names = self._names_by_entry()
        entries: dict[str, str] = {}
        for entry, name in names.items():
            entries.setdefault(name, entry)
        for entry, name in names.items():
            if entry != entries[name] and self._children(parent(entry)) != self._children(parent(entries[name])):
                longer = _longer_names(parent(entry), self.name)
                entries[next(other for other in longer if other not in entries)] = entry
        return entries

    @cached_property
    def skill_places(self) -> list[str]:
        """The source's paths at which it says that it has a skill, or a folder of skills."""
        own = [] if self._picked_folders else ["skills", *_skill_paths(self.own_fields)]
        return [*(join(self.folder, path) for path in own), *map(self._listed_place, _skill_paths(self.entry_fields))]

    def in_submodules(self) -> dict[str, str]:
        """Returns the paths at which its skills would be, but that lead into a submodule, with the real ones."""
        paths = []
        for place in self.skill_places:
            children = self.tree.children(place)
            paths += [place] if entry_name(children) else [place, *(join(place, name) for name in sorted(children))]
        crossings = {path: crossing for path in paths if (crossing := self.tree.submodule_on(path))}
        return {path: join(submodule.path, rest) for path, (submodule, rest) in crossings.items()}

    def described(self, subpath: str, more_metadata: Mapping[str, Any]) -> Package:
        """Returns it as its manifest and its entry describe it, which takes none of its files."""
        manifest = self.manifest or ENTRY_FILE
        fields = {**self.entry_fields, **self.own_fields}
        description = text_in(fields.get("description"))
        author = fields.get("author")
        words = [word for field in ("keywords", "tags", "category") for word in as_list(fields.get(field))]
        tags = list(dict.fromkeys(word for word in map(text_in, words) if word))
        common = common_metadata(self.folder, manifest, None, description, tags)
        links = {key: fields[key] for key in ("homepage", "license") if text_in(fields.get(key))}
        return Package(
            name=self.name,
            description=description,
            format=PLUGIN,
            subpath=subpath,
            layout={"": self.folder},
            manifest=manifest,
            entry=None,
            metadata={"name": self.name, **links, **common, "kind": PLUGIN, **more_metadata},
            version=text_in(fields.get("version")) or None,
            publisher=text_in(author.get("name") if isinstance(author, dict) else author) or None,
            tags=tags,
        )

    def built(self, subpath: str, marketplace: str | None, paths: Collection[str]) -> Package:
        """Returns it with what its files, which have these paths, add. `marketplace` is the one that lists it."""
        skills = {name: entry for name, entry in self.members().items() if entry in paths}
        dependencies = [item for item in map(_dependency, self._values("dependencies")) if slug(item.name)]
        from_elsewhere = [item for item in dependencies if item.marketplace not in ("", marketplace)]
        metadata = {
            "skills": list(skills),
            "agents": self._markdown_files("agents", paths),
            "commands": self._markdown_files("commands", paths),
            "other_marketplaces": {item.name: item.marketplace for item in from_elsewhere},
        }
        warnings = [
            f"{self.name} asks for {item.name} {item.version}. It gets the marketplace's version."
            for item in dependencies
            if item.version
        ]
        names = list(dict.fromkeys(item.name for item in dependencies))
        return self.described(subpath, metadata)._replace(dependencies=names, members=skills, warnings=warnings)

    def _values(self, field: str) -> list[Any]:
        """Returns the items that the manifest, and then the entry, give for a field."""
        return [*as_list(self.own_fields.get(field)), *as_list(self.entry_fields.get(field))]

    def _children(self, folder: str) -> Mapping[str, Entry]:
        return self.tree.children(join(self.folder, folder))

    @cached_property
    def _picked_folders(self) -> list[str]:
        """The folders that its entry picks out of the marketplace's root, or none if it takes everything."""
        listed = paths_in(self.entry_fields.get("skills"))
        if self.folder != self.marketplace_folder or "" in listed:
            return []
        return [path for path in listed if self._children(path)]

    def _listed_place(self, path: str) -> str:
        """Returns where an entry's path leads: from the plugin or else, as for Copilot, from the marketplace's root."""
        in_plugin = join(self.folder, path)
        if self.marketplace_folder is None or self._children(path):
            return in_plugin
        from_root = join(self.marketplace_folder, path)
        is_meant = within(from_root, self.folder) is not None or entry_name(self.tree.children(from_root))
        return from_root if is_meant else in_plugin

    def _names_by_entry(self) -> dict[str, str]:
        """Returns the name of each of its skills, by the path of the skill's `SKILL.md`."""
        places = [path for place in self.skill_places if (path := within(place, self.folder)) is not None]
        if places == ["skills"] and not self._children("skills"):
            entry = self._skill_entry("")
            return {entry: slug(self.name)} if entry else {}
        names = {}
        for place in places:
            folders = [place]
            if place == "skills" or not self._skill_entry(place):
                folders = [join(place, name) for name in sorted(self._children(place))]
            for folder in folders:
                name = slug(base(folder) or self.name)
                entry = self._skill_entry(folder)
                if name and entry:
                    names[entry] = name
        return names

    def _skill_entry(self, folder: str) -> str | None:
        """Returns the path in the plugin of a folder's `SKILL.md`, if it has one."""
        children = self._children(folder)
        name = entry_name(children)
        if not name:
            return None
        entry = join(folder, name)
        is_file = children[name].is_file or self.tree.file(join(self.folder, entry))  # The second follows a link.
        return entry if is_file else None

    def _markdown_files(self, field: str, paths: Collection[str]) -> list[str]:
        """Returns the agents or the commands: in the places that the field gives, or else in the folder of its name."""
        places = set(paths_in(self._values(field))) or {field}
        documents = [path for path in paths if path.lower().endswith(".md")]
        return sorted(path for path in documents if not places.isdisjoint({path, *folders_of([path])}))


def _skill_paths(fields: Mapping[str, Any]) -> list[str]:
    return [parent(path) if is_entry(path) else path for path in paths_in(fields.get("skills"))]


def _longer_names(folder: str, plugin_name: str) -> Iterator[str]:
    """Yields names for a skill's folder: with more and more of its path, and then with a number."""
    *above, name = [plugin_name, *(part for part in folder.split("/") if part != "skills")]
    for part in reversed(above):
        name = f"{slug(part)}-{slug(name)}"
        yield slug(name)
    yield from (slug(f"{name}-{number}") for number in count(2))


def _dependency(item: object) -> _Dependency:
    """Reads `NAME`, `NAME@MARKETPLACE`, or an object that may give a version too."""
    if isinstance(item, dict):
        return _Dependency(text_in(item.get("name")), text_in(item.get("marketplace")), text_in(item.get("version")))
    name, _, marketplace = text_in(item).partition("@")
    return _Dependency(name, marketplace, "")

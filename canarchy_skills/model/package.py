"""A package as its format describes it, and what differs between the kinds of package.

A new kind is a subclass of `Kind`, and a line in `_BY_FORMAT` for the format that reads it. One that claims no
folder also needs a finder, as `discovery.plugins` is.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Fault
from canarchy_skills.model.paths import PLUGIN, PluginPath, base, join
from canarchy_skills.model.wording import one_line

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
    """Whether it contains skills. It may have none yet."""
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


def is_internal(metadata: Mapping[str, Any]) -> bool:
    """Whether a manifest's fields say that the skill is not meant for its repository's users."""
    extra = metadata.get("metadata")
    return isinstance(extra, Mapping) and str(extra.get("internal")).lower() == "true"


def kind_of(format: str) -> Kind:
    """Returns the kind of package that a format describes."""
    return _BY_FORMAT.get(format, SKILL)


def namespace_at(subpath: str) -> str:
    """Returns the namespace of the package that a pin's path names, which takes none of its files."""
    return PLUGINS if PluginPath.parse(subpath) else SKILLS


def shared_folder(name: str) -> str:
    """Returns the folder for the shared files of a package that is installed as `name`."""
    return f"{name}-plugin"


ENTRY = "SKILL.md"
"""The file by which agents discover a skill."""
IRREGULAR = "irregular"
"""The key that is true in the metadata of a `SKILL.md` that is plain Markdown, or has comments first."""
LONGEST_DESCRIPTION = 1024
"""The specification's limit, which a description that we write keeps to."""
CANARCHY = "canarchy"
"""The one strict format: every field has a checked shape, and every fault is an error."""
GPT = "gpt"


class Package(NamedTuple):
    """One valid skill, bundle or plugin.

    Paths count from the skill's own top, except where a field says that they are the source's.
    """

    name: str
    description: str
    format: str
    subpath: str
    """What a pin names in the source: the skill's folder (`.` at the root), or its manifest."""
    layout: Mapping[str, str]
    """For each path in the skill, the source's file or folder that goes there. The empty key is the skill's top."""
    manifest: str
    entry: str | None
    """The file with the instructions."""
    metadata: Mapping[str, Any]
    """The manifest's fields, as they are shown to users."""
    version: str | None = None
    publisher: str | None = None
    tags: Sequence[str] = ()
    dependencies: Sequence[str] = ()
    explicit_only: bool = False
    """Whether only a user may invoke it, and never the model."""
    discoverable: bool = False
    """Whether it has a `SKILL.md` that agents can read as it is."""
    mounts: Sequence[str] = ()
    """The files that loading the skill reads, in order."""
    optional_mounts: Sequence[str] = ()
    """The files that it reads after those, if they are there."""
    text_files: Sequence[str] = ()
    """Other files that the format wants to be UTF-8."""
    members: Mapping[str, str] = {}
    """The skills inside a container: the `SKILL.md` of each, by name."""
    entry_sha256: str | None = None
    warnings: Sequence[str] = ()

    @property
    def kind(self) -> Kind:
        return kind_of(self.format)

    @property
    def is_irregular(self) -> bool:
        """Whether it is a `SKILL.md` that does not start with frontmatter."""
        return self.metadata.get(IRREGULAR) is True  # A field of that name in frontmatter is read as text.

    @property
    def is_agent_skill(self) -> bool:
        """Whether its manifest is a `SKILL.md`."""
        return self.format == "agent-skill"

    @property
    def category(self) -> str:
        """What a container is, such as "project" or "connector". Anything else is a "skill"."""
        return str(self.metadata["kind"] or self.format) if self.kind.is_container else "skill"

    @property
    def is_mcp_connector(self) -> bool:
        """Whether it is a container that declares an MCP server."""
        return self.kind.is_container and "mcp" in self.metadata

    @property
    def summary(self) -> str:
        """The description for a listing."""
        return str(self.metadata["summary"])

    @property
    def license(self) -> str | None:
        """The licence that its manifest declares, at the top level or under `metadata`, as one line."""
        for fields in (self.metadata, self.metadata.get("metadata")):
            declared = fields.get("license") if isinstance(fields, Mapping) else None
            if isinstance(declared, str) and declared.strip():
                return one_line(declared)
        return None

    @property
    def compatibility(self) -> object:
        """What it says that it needs of its surroundings. A `SKILL.md` may give this in any shape."""
        return self.metadata["compatibility"]

    @property
    def requirements(self) -> Mapping[str, Any]:
        """The checked `compatibility` of a CANarchy manifest. Other formats' is free text, and gives none."""
        return self.metadata["compatibility"] if self.format == CANARCHY else {}

    @property
    def version_ranges(self) -> dict[str, str]:
        """The ranges that it requires of "python" and "canarchy". One that allows anything is left out."""
        ranges = {program: self.requirements.get(program, "*") for program in ("python", "canarchy")}
        return {program: wanted for program, wanted in ranges.items() if wanted != "*"}

    @property
    def required_tools(self) -> object:
        """The tools that an agent must have: a strict manifest's names, or whatever a `SKILL.md` gives."""
        tools = self.metadata.get("required_tools", [])
        return names_in(tools) if self.format == CANARCHY else tools

    @property
    def components(self) -> Sequence[str]:
        """The files of its agents and commands."""
        return self.kind.components(self.metadata)

    @property
    def manifest_in_source(self) -> str:
        return self.in_source(self.manifest)

    @property
    def entry_in_source(self) -> str | None:
        return self.in_source(self.entry) if self.entry else None

    def in_source(self, path: str) -> str:
        """Returns the path in the source of the skill's file `path`."""
        return self.layout.get(path) or join(self.layout[""], path)

    def is_instruction(self, path: str) -> bool:
        """Whether an agent may be handed the file at `path` without asking for it."""
        return path in (self.manifest, *self.mounts, *self.optional_mounts, *self.components) or is_entry(path)

    def dependency(self, name: str) -> Dependency:
        """Returns what a declared name means. One that a member or a bundle declares for it is a skill's."""
        if name not in self.dependencies:
            return Dependency(name)
        return self.kind.dependency(name, self.subpath, self.metadata)

    def to_json(self) -> dict[str, Any]:
        """Returns the form that a pin's record stores."""
        return {
            "name": self.name,
            "description": self.description,
            "format": self.format,
            "subpath": self.subpath,
            "layout": self.layout,
            "manifest": self.manifest,
            "entry": self.entry,
            "metadata": self.metadata,
            "version": self.version,
            "publisher": self.publisher,
            "tags": self.tags,
            "dependencies": self.dependencies,
            "explicit_only": self.explicit_only,
            "discoverable": self.discoverable,
            "mounts": self.mounts,
            "optional_mounts": self.optional_mounts,
            "text_files": self.text_files,
            "members": self.members,
            "entry_sha256": self.entry_sha256,
            "warnings": self.warnings,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Reads what `to_json` wrote. An older record may lack a key, and a newer one may have more."""
        return cls(
            name=stored["name"],
            description=stored["description"],
            format=stored["format"],
            subpath=stored["subpath"],
            layout=stored["layout"],
            manifest=stored["manifest"],
            entry=stored["entry"],
            metadata=stored["metadata"],
            version=stored.get("version"),
            publisher=stored.get("publisher"),
            tags=stored.get("tags", ()),
            dependencies=stored.get("dependencies", ()),
            explicit_only=stored.get("explicit_only", False),
            discoverable=stored.get("discoverable", False),
            mounts=stored.get("mounts", ()),
            optional_mounts=stored.get("optional_mounts", ()),
            text_files=stored.get("text_files", ()),
            members=stored.get("members", {}),
            entry_sha256=stored.get("entry_sha256"),
            warnings=stored.get("warnings", ()),
        )


class Broken(NamedTuple):
    """A manifest that a format recognises, and that is too faulty to give a skill."""

    name: str
    format: str
    subpath: str
    manifest_in_source: str
    faults: Sequence[Fault]
    entry_in_source: None = None

    @classmethod
    def of(cls, package: Package, faults: Sequence[Fault]) -> Self:
        """Returns what `package` becomes when its files turn out to have `faults`."""
        return cls(package.name, package.format, package.subpath, package.manifest_in_source, faults)


Found = Package | Broken


def is_entry(path: str) -> bool:
    """Whether a file is a `SKILL.md`, in any letter case."""
    return base(path).lower() == ENTRY.lower()


def names_in(items: Iterable[str | Mapping[str, Any]]) -> list[str]:
    """Returns the names in a manifest's list, where each item is a name or a mapping that has one."""
    return [item if isinstance(item, str) else item["name"] for item in items]


_LICENSE_FILE = r"(?i)(licen[sc]e|copying|unlicense)(-[\w.-]+)?(\.(md|txt|rst))?"


def license_files(files: Sequence[File]) -> list[File]:
    """Returns the files at a skill's top with names such as LICENSE.txt, LICENSE-MIT and COPYING."""
    return [file for file in files if re.fullmatch(_LICENSE_FILE, file.path)]


def license_of(package: Package, files: Sequence[File]) -> str | None:
    """Returns the declared licence, or else which files to read. Their text is not guessed at."""
    return package.license or pointer_to_license(file.path for file in files)


def pointer_to_license(paths: Iterable[str]) -> str | None:
    """Returns which of a skill's files to read for its licence, if it has any."""
    names = sorted(path for path in paths if re.fullmatch(_LICENSE_FILE, path))
    return f"See {', '.join(names)}" if names else None

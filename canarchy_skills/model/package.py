"""A package as its format describes it, and what differs between the kinds of package.

A kind that claims no folder is a module or a folder in `kinds`, and a line in `paths.KIND_MANIFESTS`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Self, cast

from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Fault
from canarchy_skills.model.paths import KIND_MANIFESTS, DefinitionPath, base, join
from canarchy_skills.model.wording import one_line

# Packages compete for a name, replace each other and meet dependencies only within one namespace.
SKILLS = "skill"
PLUGINS = "plugin"
"""That of every kind that claims no folder. A bare name means one of these only if no skill has that name."""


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
    is_container = False
    """Whether it contains skills. It may have none yet."""
    claims_folder = True
    """Whether a format builds it of a folder. Otherwise its subpath is a `DefinitionPath`."""
    agent: str | None = None
    """The agent that loads it whole, if one does. The others get its members."""
    agent_title = ""
    """What messages call that agent."""
    root_variable: str | None = None
    """What its instructions call its top folder."""

    # The modules that do its work, which are imported when that is needed. One module may be all three.
    finder = "canarchy_skills.discovery.folders"
    """It has a `FINDER`, as `discovery.finder` describes."""
    layout = "canarchy_skills.install.layout"
    """It has `folders`, as this one does."""
    checks = "canarchy_skills.authoring.skill_checks"
    """It has `results`, as this one does."""

    @property
    def namespace(self) -> str:
        return SKILLS if self.claims_folder else PLUGINS

    def folder_names(self, name: str, members: Sequence[str]) -> Sequence[str]:
        """Returns every folder that it may have in an agent's folder. The names are the installed ones."""
        return (*members, name) if self.agent else members or (name,)

    def folder_names_for_agent(
        self, name: str, members: Sequence[str], is_folder: Callable[[str], bool], *, loads_whole: bool
    ) -> Sequence[str]:
        """Returns those that it has for one agent. `is_folder` tests a path in that agent's folder."""
        return members if members and not loads_whole else (name,)

    def is_installed(self, present: Sequence[bool]) -> bool:
        """Whether it is installed, given which of its `folder_names` are there, for all of its agents."""
        is_split = bool(self.agent and present)  # Each agent then gets only some of its folders.
        return any(present) if is_split else all(present)

    def components(self, metadata: Mapping[str, Any]) -> Sequence[str]:
        """Returns the files of its agents and commands, which are instructions as a `SKILL.md` is."""
        return ()

    def dependency(self, name: str, subpath: str, metadata: Mapping[str, Any]) -> Dependency:
        """Returns what a name means among the own dependencies of the package at `subpath`."""
        return Dependency(name)

    def remote_address(self, metadata: Mapping[str, Any]) -> str | None:
        """Returns the source that has its files, if that is not the one that lists it."""
        return None if self.claims_folder else metadata["source_ref"] or None


class _Bundle(Kind):
    """A container that is installed as its members."""

    name = "bundle"
    is_container = True


class DefinedKind(Kind):
    """A container that a file defines. It claims no folder, so the skills in and around it keep their paths."""

    is_container = True
    claims_folder = False


SKILL = Kind()
_BUNDLE = _Bundle()


def kind_of(format: str) -> Kind:
    """Returns the kind of package that has this format. A `DefinedKind` has one, which is its own name."""
    if format in KIND_MANIFESTS:
        return _loaded(format)
    return _BUNDLE if format == _BUNDLE.name else SKILL


@cache
def _loaded(name: str) -> Kind:
    return cast(Kind, import_module(f"canarchy_skills.kinds.{name}").KIND)


def every_kind() -> list[Kind]:
    """Returns the kinds, in the order in which they are asked about a path or a name."""
    return [SKILL, _BUNDLE, *map(_loaded, KIND_MANIFESTS)]


def namespace_at(subpath: str) -> str:
    """Returns the namespace of the package that a pin's path names, which takes none of its files."""
    return PLUGINS if DefinitionPath.parse(subpath) else SKILLS


ENTRY = "SKILL.md"
"""The file by which agents discover a skill."""
IRREGULAR = "irregular"
"""The key that is true in the metadata of a `SKILL.md` that is plain Markdown, or has comments first."""
LONGEST_DESCRIPTION = 1024
"""The specification's limit, which a description that we write keeps to."""
CANARCHY = "canarchy"
"""The one strict format: every field has a checked shape, and every fault is an error."""
GPT = "gpt"

# A pin's record has these keys, so a field of `Package` cannot be renamed without a migration.
_STORED_KEYS = (
    *("name", "description", "format", "subpath", "layout", "manifest", "entry", "metadata"),
    *("version", "publisher", "tags", "dependencies", "explicit_only", "discoverable"),
    *("mounts", "optional_mounts", "text_files", "members", "entry_sha256", "warnings"),
)


class Package(NamedTuple):
    """One valid package, of any kind.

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
    """The manifest's fields, as they are shown to users. It must have the keys of `formats.base.common_metadata`."""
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
        return str(self.metadata.get("kind") or self.format) if self.kind.is_container else "skill"

    @property
    def is_mcp_connector(self) -> bool:
        """Whether it is a container that declares an MCP server."""
        return self.kind.is_container and "mcp" in self.metadata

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
        return {key: getattr(self, key) for key in _STORED_KEYS}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Reads what `to_json` wrote. An older record may lack a key, and a newer one may have more."""
        return cls(**{key: stored[key] for key in _STORED_KEYS if key in stored})


class Broken(NamedTuple):
    """A manifest that a format recognises, and that is too faulty to give a skill."""

    name: str
    format: str
    subpath: str
    manifest_in_source: str
    faults: Sequence[Fault]
    entry_in_source: None = None

    @property
    def kind(self) -> Kind:
        return kind_of(self.format)

    @classmethod
    def of(cls, package: Package, faults: Sequence[Fault]) -> Self:
        """Returns what `package` becomes when its files turn out to have `faults`."""
        return cls(package.name, package.format, package.subpath, package.manifest_in_source, faults)


Found = Package | Broken


def is_internal(metadata: Mapping[str, Any]) -> bool:
    """Whether a manifest's fields say that the skill is not meant for its repository's users."""
    extra = metadata.get("metadata")
    return isinstance(extra, Mapping) and str(extra.get("internal")).lower() == "true"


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

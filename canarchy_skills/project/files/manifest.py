"""`skills.toml`: what the project asks for."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.disk.toml import Key, TomlFile
from canarchy_skills.install.agents import agent_hint, agent_problem, default_agents, is_folder, usual_name
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import is_safe, slug
from canarchy_skills.project.files.patch_files import is_patch_path
from canarchy_skills.project.workspace import Workspace

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

FILENAME = "skills.toml"
_VERSION = 1
_EXAMPLE = 'Under [skills], write  name = "OWNER/REPO#PATH"  or  name = { ref = "OWNER/REPO#PATH" }.'


class Requirement(NamedTuple):
    """One skill that the project asks for."""

    ref: str
    enabled: bool = True
    no_deps: bool = False
    allow_hidden_text: bool = False
    patch: str = ""
    """The file with the project's edits of it."""
    agents: tuple[str, ...] | None = None
    """The agents that get it, if those are not the project's."""

    def to_toml(self) -> dict[str, str | bool | list[str]]:
        """Returns the keys to write, which leave out every default."""
        table: dict[str, str | bool | list[str]] = {"ref": self.ref}
        if not self.enabled:
            table["enabled"] = False
        if self.no_deps:
            table["no_deps"] = True
        if self.allow_hidden_text:
            table["allow_hidden_text"] = True
        if self.patch:
            table["patch"] = self.patch
        if self.agents is not None:
            table["agents"] = list(self.agents)
        return table


class ProjectManifest(NamedTuple):
    """A parsed `skills.toml`. An edit returns a new one, and writes nothing."""

    workspace: Workspace
    file: TomlFile
    agents: tuple[str, ...] | None
    """None if the file does not say."""
    skills: Mapping[str, Requirement]
    """By installed name, which is the file's key as a slug."""
    keys: Mapping[str, str]
    """The file's own spelling of each installed name."""
    dependencies: Mapping[str, str]
    """The reference of each dependency that comes from elsewhere than its dependent. Commands maintain these."""

    @classmethod
    def read(cls, workspace: Workspace) -> ProjectManifest:
        """Returns the project's manifest, which is empty if there is no file."""
        return _parse_bytes(workspace, read_if_there(workspace.file(FILENAME)))

    @property
    def patch_paths(self) -> set[str]:
        return {requirement.patch for requirement in self.skills.values() if requirement.patch}

    @property
    def project_agents(self) -> tuple[str, ...]:
        """The agents of a skill that names none: the file's, or else the default ones."""
        if self.agents is None:
            return default_agents(self.workspace.root, self.workspace.is_global)
        return self.agents

    @property
    def all_agents(self) -> list[str]:
        """The project's agents, and those of single skills."""
        own = [agent for requirement in self.skills.values() for agent in requirement.agents or ()]
        return list(dict.fromkeys([*self.project_agents, *own]))

    def agents_of(self, name: str) -> tuple[str, ...]:
        """Returns the agents of a requirement: its own, or else the project's."""
        own = self.skills[name].agents
        return self.project_agents if own is None else own

    def agent_folders(self) -> list[Path]:
        """Returns every folder that gets some skill."""
        return self.workspace.agent_folders(self.all_agents)

    def changed(
        self, put: Mapping[str, Requirement] = {}, drop: Collection[str] = (), agents: Sequence[str] | None = None
    ) -> ProjectManifest:
        """Returns the manifest with the skills of `put`, without those of `drop`, and with `agents` added."""
        put = {name: requirement for name, requirement in put.items() if self.skills.get(name) != requirement}
        has_same_agents = agents is None or (self.agents is not None and set(agents) == set(self.agents))
        if not put and not drop and has_same_agents:
            return self
        from canarchy_skills.project.files import manifest_edits  # It brings tomlkit, which an idle sync does not need.

        new_agents = [agent for agent in agents or () if agent not in (self.agents or ())]

        def edit(document: TOMLDocument) -> None:
            if self.file.raw is None:
                document["version"] = _VERSION
            if not has_same_agents:
                manifest_edits.append_agents(document, new_agents)
            for name, requirement in put.items():
                if name in self.keys:
                    manifest_edits.write_skill(document, self.keys[name], requirement.to_toml())
            manifest_edits.append_skills(document, {name: put[name].to_toml() for name in put if name not in self.keys})
            for name in drop:
                document.get("skills", {}).pop(self.keys[name])

        edited = _parse(self.workspace, self.file.edited(edit))
        expected = {name: requirement for name, requirement in {**self.skills, **put}.items() if name not in drop}
        if edited.skills != expected or not set(agents or ()).issubset(edited.agents or ()):
            raise self._not_editable_error("skills")
        return edited

    def with_dependencies(self, dependencies: Mapping[str, str]) -> ProjectManifest:
        """Returns the manifest with just these dependencies. A line that says the same keeps its credentials."""
        old = {name: redact(ref) for name, ref in self.dependencies.items()}
        if old == dependencies:
            return self

        def edit(document: TOMLDocument) -> None:
            for name, ref in sorted(dependencies.items() - old.items()):
                document.setdefault("dependencies", {})[name] = ref
            for name in old.keys() - dependencies.keys():
                document.get("dependencies", {}).pop(name)
            if not dependencies:
                document.pop("dependencies", None)

        edited = _parse(self.workspace, self.file.edited(edit))
        is_rest_intact = edited.skills == self.skills and edited.agents == self.agents
        if not is_rest_intact or set(edited.dependencies) != set(dependencies):
            raise self._not_editable_error("dependencies")
        return edited

    def _not_editable_error(self, key: str) -> SkillError:
        hint = f"Make the change by hand, then run {self.workspace.command('sync')}."
        return self.file.invalid("its layout is one that we cannot edit safely", key, hint=hint)


def is_name(name: str) -> bool:
    """Whether a skill can be installed under `name`: one safe part of a path."""
    return is_safe(name) and "/" not in name and 0 < len(slug(name).encode()) <= 255


def unsafe_name_error(file: TomlFile, name: str, *keys: Key) -> SkillError:
    hint = "A skill's name is also its folder's. Use letters, digits, - and _."
    return file.invalid(f"{name!r} is not a safe name for a skill", *keys, hint=hint, code=Code.UNSAFE)


def patch_path(file: TomlFile, table: dict[str, Any], *above: Key) -> str:
    """Returns the `patch` of a table in skills.toml or the lock, or nothing if it has none."""
    path = file.get(table, "patch", str, "", *above).removeprefix("./")
    if path and not is_patch_path(path):
        hint = 'Name a .patch or .diff file inside the project, with slashes: patch = "skill-patches/pdf.patch".'
        raise file.invalid(f"{path!r} is not a safe path for a patch", *above, hint=hint, code=Code.UNSAFE)
    return path


@lru_cache(maxsize=4)
def _parse_bytes(workspace: Workspace, raw: bytes | None) -> ProjectManifest:
    return _parse(workspace, TomlFile(workspace.root / FILENAME, raw))


def _parse(workspace: Workspace, file: TomlFile) -> ProjectManifest:
    file.check_version(_VERSION)
    # The library reads the policy, and only once a skill is needed: `remove` must work whatever it says.
    file.check_keys(file.values, ("version", "agents", "skills", "dependencies", "policy"))
    agents = _read_agents(file, file.values, workspace.is_global)

    skills = {}
    patched_by: dict[str, str] = {}
    keys: dict[str, str] = {}
    for key, value in file.get(file.values, "skills", dict, {}).items():
        if not is_name(key):
            raise unsafe_name_error(file, key, "skills", key)
        name = slug(key)
        if name in keys:
            raise file.invalid(f"{key} and {keys[name]} would share a folder", "skills", key)
        keys[name] = key
        skills[name] = _read_requirement(workspace, file, key, value)
        patch = skills[name].patch
        if patch and patched_by.setdefault(patch, key) != key:
            raise file.invalid(f"{key} and {patched_by[patch]} each need a patch of their own", "skills", key)

    dependencies = {}
    table = file.get(file.values, "dependencies", dict, {})
    for key in table:
        ref = file.get(table, key, str, "", "dependencies")
        dependencies[key] = _checked_ref(workspace, file, ref, "dependencies", key)
    return ProjectManifest(workspace, file, agents, skills, keys, dependencies)


def _read_agents(file: TomlFile, table: dict[str, Any], is_global: bool, *above: Key) -> tuple[str, ...] | None:
    if "agents" not in table:
        return None
    agents = tuple(map(usual_name, file.texts(table, "agents", *above)))
    for agent in agents:
        if problem := agent_problem(agent, is_global):
            code = Code.UNSAFE if is_folder(agent) and not is_global else Code.CONFIG_INVALID
            raise file.invalid(problem, *above, "agents", hint=agent_hint(agent, is_global), code=code)
    return agents


def _read_requirement(workspace: Workspace, file: TomlFile, key: str, value: Any) -> Requirement:
    above = ("skills", key)
    if key == "agents" and isinstance(value, list):
        raise file.invalid("agents is in the table of skills", *above, hint="Move this line above [skills].")
    table = {"ref": value} if isinstance(value, str) else value
    if not isinstance(table, dict) or "ref" not in table:
        raise file.invalid(f"{key} must be a reference in quotes, or a table with a ref", *above, hint=_EXAMPLE)
    file.check_keys(table, ("ref", "enabled", "no_deps", "allow_hidden_text", "patch", "agents"), *above)
    return Requirement(
        patch=patch_path(file, table, *above),
        agents=_read_agents(file, table, workspace.is_global, *above),
        enabled=file.get(table, "enabled", bool, True, *above),
        no_deps=file.get(table, "no_deps", bool, False, *above),
        allow_hidden_text=file.get(table, "allow_hidden_text", bool, False, *above),
        ref=_checked_ref(workspace, file, file.get(table, "ref", str, "", *above), *above),
    )


def _checked_ref(workspace: Workspace, file: TomlFile, ref: str, *above: Key) -> str:
    try:
        workspace.parse(ref)
    except SkillError as error:
        code = Code.UNSAFE if error.code == Code.UNSAFE else Code.CONFIG_INVALID
        raise file.invalid(error.message, *above, hint=error.hint, code=code) from None
    return ref.strip()

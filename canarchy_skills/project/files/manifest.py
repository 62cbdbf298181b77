"""`skills.toml`: what the project asks for."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.disk.toml import Table, TomlFile
from canarchy_skills.install.agents import agent_problem, default_agents, usual_name
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, is_safe, slug
from canarchy_skills.project.files.follows import Follow, covering, read_line
from canarchy_skills.project.files.patch_files import is_patch_path
from canarchy_skills.project.workspace import Workspace

FILENAME = "skills.toml"
PLAIN_VERSION = 1
FOLLOWING_VERSION = 2
"""The version of skills.toml and the lock while they follow a source, which earlier releases cannot do."""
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
    is_followed: bool = False
    """Whether a line under `[follow]` asks for it, so that it has no reference of its own in the file."""

    @classmethod
    def under(cls, follow: Follow, ref: str) -> Requirement:
        """Returns what a followed source asks of one of its skills."""
        return cls(ref, no_deps=follow.no_deps, allow_hidden_text=follow.allow_hidden_text, is_followed=True)

    def differences(self, defaults: Requirement) -> dict[str, Any]:
        """Returns the keys to write, which are those that differ from `defaults`."""
        return {key: value for key, value in self._asdict().items() if value != getattr(defaults, key)}


class ProjectManifest(NamedTuple):
    """A parsed `skills.toml`. An edit returns new values, and `rendered` then makes the file say them."""

    workspace: Workspace
    file: TomlFile
    """As it was read."""
    agents: tuple[str, ...] | None
    """None if the file does not say."""
    skills: Mapping[str, Requirement]
    """By installed name, which is the file's key as a slug. `with_followed` adds those of followed sources."""
    keys: Mapping[str, str]
    """The file's own spelling of each installed name."""
    dependencies: Mapping[str, str]
    """The reference of each dependency that comes from elsewhere than its dependent. Commands maintain these."""
    follows: Sequence[Follow]
    overrides: Mapping[str, Mapping[str, Any]]
    """The lines under `[skills]` that have no `ref`: the fields in which a followed skill differs from the rest."""
    listed: frozenset[str] = frozenset()
    """The labels of the followed sources whose skills are known, from the lock or from this command's listing."""

    @classmethod
    def read(cls, workspace: Workspace) -> ProjectManifest:
        return cls.parse(workspace, read_if_there(workspace.file(FILENAME)))

    @classmethod
    def parse(cls, workspace: Workspace, raw: bytes | None) -> ProjectManifest:
        """None is a missing file, whose manifest is empty."""
        manifest = _parse_bytes(workspace, raw)
        # These two depend on what is on disk, which may have changed since the same bytes were parsed.
        return manifest._replace(workspace=workspace, follows=_read_follows(workspace, manifest.file.top))

    @property
    def patch_paths(self) -> set[str]:
        paths = [requirement.patch for requirement in self.skills.values()]
        paths += [fields.get("patch", "") for fields in self.overrides.values()]
        return set(filter(None, paths))

    @property
    def followed(self) -> dict[str, str]:
        """The reference of each skill that a followed source asks for."""
        return {name: requirement.ref for name, requirement in self.skills.items() if requirement.is_followed}

    def follow_of(self, ref: str) -> Follow | None:
        """Returns the followed source that has the skill at this reference."""
        return covering(self.follows, self.workspace.parse(ref)) if self.follows else None

    def members(self, follow: Follow) -> list[str]:
        """Returns the skills that one followed source asks for."""
        return [name for name, ref in self.followed.items() if follow.covers(self.workspace.parse(ref))]

    def with_followed(self, refs: Mapping[str, str]) -> ProjectManifest:
        """Returns the manifest with those of these skills that a followed source covers and does not exclude.

        Only the name and the path are taken from `refs`. The source, the revision and the options are the file's,
        so a lock entry is checked against it as any other is. A line with a reference of its own wins.
        """
        skills = dict(self.skills)
        for name, text in refs.items():
            ref = self.workspace.parse(text)
            follow = covering(self.follows, ref)
            if follow and name not in follow.exclude and (name not in skills or skills[name].is_followed):
                skills[name] = Requirement.under(follow, follow.ref_for(ref))._replace(**self.overrides.get(name, {}))
        return self._replace(skills=skills)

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

    def changed(self, put: Mapping[str, Requirement] = {}, drop: Collection[str] = ()) -> ProjectManifest:
        """Returns the manifest with the skills of `put`, and without those of `drop`."""
        put = {name: requirement for name, requirement in put.items() if self.skills.get(name) != requirement}
        skills = {name: requirement for name, requirement in {**self.skills, **put}.items() if name not in drop}
        overrides = {name: fields for name, fields in self.overrides.items() if name not in put and name not in drop}
        for name, requirement in put.items():
            follow = self.follow_of(requirement.ref) if requirement.is_followed else None
            if follow and (fields := requirement.differences(Requirement.under(follow, requirement.ref))):
                overrides[name] = fields
        return self._replace(skills=skills, overrides=overrides)

    def with_follows(self, follows: Sequence[Follow]) -> ProjectManifest:
        """Returns the manifest with just these followed sources, and with those of its skills that they ask for."""
        own = {name: requirement for name, requirement in self.skills.items() if not requirement.is_followed}
        manifest = self._replace(follows=follows, skills=own, overrides=self.overrides if follows else {})
        return manifest.with_followed(self.followed)

    def excluding(self, refs: Mapping[str, str]) -> ProjectManifest:
        """Returns the manifest with each of these names excluded from the followed source that has its reference.

        Its folder's name is excluded too, unless another skill has it, since authors rename skills after their folders.
        """
        follows = []
        for follow in self.follows:
            covered = {name: ref for name, text in refs.items() if follow.covers(ref := self.workspace.parse(text))}
            folders = {slug(base(ref.skill or "")) for ref in covered.values()}
            names = covered.keys() | folders.difference(self.skills, [""])
            follows.append(follow._replace(exclude=(*follow.exclude, *sorted(names.difference(follow.exclude)))))
        return self.with_follows(follows)

    def rendered(self) -> bytes | None:
        """Returns the file's bytes, with a change only where a value has changed since it was read."""
        old = _parse_bytes(self.workspace, self.file.raw)
        old_content = old._content()
        content = self._content()
        version = FOLLOWING_VERSION if self.follows else PLAIN_VERSION
        lacks_version = bool(self.follows) and self.file.values.get("version") != version
        if content == old_content and not lacks_version:
            return self.file.raw
        from canarchy_skills.project.files.manifest_edits import edit  # An idle sync does not need tomlkit.

        new_version = version if self.file.raw is None or self.follows or old.follows else None
        file = self.file.edited(lambda document: edit(document, new_version, old_content, content))
        if _parse(self.workspace, file)._content() != content:
            hint = f"Make the change by hand, for {self.workspace.command('sync')} to apply."
            raise self.file.invalid("its layout is one that we cannot edit safely", "skills", hint=hint)
        return file.raw

    def _content(self) -> dict[str, Any]:
        """Returns the agents, and the fields of each line in each table."""
        plain = Requirement("")
        own = {name: skill.differences(plain) for name, skill in self.skills.items() if not skill.is_followed}
        return {
            "agents": dict.fromkeys(self.agents) if self.agents is not None else None,  # Their order is no change.
            "follow": {follow.text: follow.to_toml() for follow in self.follows},
            "skills": {self.keys.get(name, name): fields for name, fields in {**own, **self.overrides}.items()},
            "dependencies": {name: {"ref": ref} for name, ref in self.dependencies.items()},
        }


def is_name(name: str) -> bool:
    """Whether a skill can be installed under `name`: one safe part of a path."""
    return is_safe(name) and "/" not in name and 0 < len(slug(name).encode()) <= 255


def unsafe_name_error(table: Table, name: str, key: str) -> SkillError:
    hint = "Use only letters, digits, - and _."
    return table.invalid(f"{name!r} is not a safe name for a skill", key, hint=hint, code=Code.UNSAFE)


def patch_path(table: Table) -> str:
    """Returns the `patch` of a table in skills.toml or the lock, or nothing if it has none."""
    path = table.get("patch", "").removeprefix("./")
    if path and not is_patch_path(path):
        hint = 'Name a .patch or .diff file inside the project, with slashes: patch = "skill-patches/pdf.patch".'
        raise table.invalid(f"{path!r} is not a safe path for a patch", hint=hint, code=Code.UNSAFE)
    return path


@lru_cache(maxsize=4)
def _parse_bytes(workspace: Workspace, raw: bytes | None) -> ProjectManifest:
    return _parse(workspace, TomlFile(workspace.root / FILENAME, raw))


def _parse(workspace: Workspace, file: TomlFile) -> ProjectManifest:
    file.check_version(FOLLOWING_VERSION)
    # The library reads the policy, and only once a skill is needed: `remove` must work whatever it says.
    top = file.top.with_only("version", "agents", "follow", "skills", "dependencies", "policy")
    agents = _read_agents(top, workspace.is_global)
    follows = _read_follows(workspace, top)

    skills = {}
    overrides = {}
    patched_by: dict[str, str] = {}
    keys: dict[str, str] = {}
    lines = top.table("skills")
    for key, value in lines.values.items():
        if not is_name(key):
            raise unsafe_name_error(lines, key, key)
        name = slug(key)
        if name in keys:
            raise lines.invalid(f"{key} and {keys[name]} would share a folder", key)
        keys[name] = key
        requirement = _read_requirement(workspace, lines, key, may_be_followed=bool(follows))
        if requirement.ref:
            skills[name] = requirement
        else:
            overrides[name] = {field: getattr(requirement, field) for field in value}
        patch = requirement.patch
        if patch and patched_by.setdefault(patch, key) != key:
            raise lines.invalid(f"{key} and {patched_by[patch]} each need a patch of their own", key)

    table = top.table("dependencies")
    dependencies = {key: _checked_ref(workspace, table.get(key, ""), table, key) for key in table.values}
    return ProjectManifest(workspace, file, agents, skills, keys, dependencies, follows, overrides)


def _read_follows(workspace: Workspace, top: Table) -> list[Follow]:
    lines = top.table("follow")
    follows: list[Follow] = []
    for text in lines.values:
        follow = read_line(lines, text, workspace.parse(_checked_ref(workspace, text, lines, text)))
        if other := next(filter(follow.overlaps, follows), None):
            raise lines.invalid(f"{follow.label} overlaps {other.label}", text, hint="Keep one of them.")
        follows.append(follow)
    return follows


def _read_agents(table: Table, is_global: bool) -> tuple[str, ...] | None:
    if "agents" not in table.values:
        return None
    agents = tuple(map(usual_name, table.texts("agents")))
    for agent in agents:
        if problem := agent_problem(agent, is_global):
            raise table.invalid(problem.message, "agents", hint=problem.hint, code=problem.code or Code.CONFIG_INVALID)
    return agents


def _read_requirement(workspace: Workspace, lines: Table, key: str, *, may_be_followed: bool) -> Requirement:
    value = lines.values[key]
    if key == "agents" and isinstance(value, list):
        raise lines.invalid("agents is in the table of skills", key, hint="Move this line above [skills].")
    values = {"ref": value} if isinstance(value, str) else value
    if not isinstance(values, dict) or not ("ref" in values or may_be_followed):
        raise lines.invalid(f"{key} must be a reference in quotes, or a table with a ref", key, hint=_EXAMPLE)
    table = Table(lines.file, values, (*lines.keys, key))
    table.with_only("ref", "enabled", "no_deps", "allow_hidden_text", "patch", "agents")
    return Requirement(
        patch=patch_path(table),
        agents=_read_agents(table, workspace.is_global),
        enabled=table.get("enabled", True),
        no_deps=table.get("no_deps", False),
        allow_hidden_text=table.get("allow_hidden_text", False),
        ref=_checked_ref(workspace, table.get("ref", ""), lines, key) if "ref" in values else "",
    )


def _checked_ref(workspace: Workspace, ref: str, table: Table, key: str) -> str:
    """Returns the reference that is written at `key`, or raises if it cannot be parsed."""
    try:
        workspace.parse(ref)
    except SkillError as error:
        code = Code.UNSAFE if error.code == Code.UNSAFE else Code.CONFIG_INVALID
        raise table.invalid(error.message, key, hint=error.hint, code=code) from None
    return ref.strip()

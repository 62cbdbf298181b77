"""Lays a package out as the folders that agents discover, each with a `SKILL.md` that they can read.

That file may be generated, or get another name written into it, and `mending` then repairs it. Most skills need
none of this, so the modules that import `yaml` are imported where they are used: an idle sync never loads it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from canarchy_skills.formats.frontmatter_parts import split
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.normalise import mended
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, LONGEST_DESCRIPTION, Package
from canarchy_skills.model.paths import base, legacy_slug, parent, slug, within
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.text import as_text, decode


class Layout(NamedTuple):
    """The folders that a package is installed as."""

    flat: Sequence[Copy]
    """For an agent that finds only skills."""
    whole: Sequence[Copy]
    """For one that loads plugins."""

    def for_agent(self, *, loads_plugins: bool) -> Sequence[Copy]:
        return self.whole if loads_plugins else self.flat


def lay_out(package: Package, name: str, files: Sequence[File], read: Read, limits: Limits) -> Layout:
    """Returns the folders for a package that is installed as `name`."""
    skills = []
    if package.members or not package.kind.has_shared_files:
        skills = [mended(copy, package, read, limits) for copy in copies(package, name, files, read, limits)]
    if package.kind.has_shared_files:
        from canarchy_skills.install import plugin_layout

        if shared := plugin_layout.shared_files(package, name, skills, files, read):
            return Layout(plugin_layout.flat(package, shared, skills, read), [plugin_layout.whole(shared, skills)])
    return Layout(skills, skills)


def is_empty(package: Package, files: Sequence[File], read: Read, limits: Limits) -> bool:
    """Whether a package is a container that would install nothing, and bring no dependency."""
    if not package.kind.is_container or package.members or package.dependencies:
        return False
    return not lay_out(package, slug(package.name), files, read, limits).whole


def copies(skill: Package, name: str, files: Sequence[File], read: Read, limits: Limits) -> list[Copy]:
    """Returns a folder for a skill, or for each member of a container, before any of them is normalised."""
    if skill.members:
        names = member_names(skill, name)
        return [_member_copy(skill, member, installed, files, read, limits) for installed, member in names.items()]
    if skill.discoverable and name == slug(skill.name):
        return [Copy(name, files)]
    if skill.discoverable:
        text = _renamed_entry(read(ENTRY), name, limits)
    elif skill.is_agent_skill and _has_frontmatter(read(skill.manifest)):
        text = _renamed_entry(read(skill.manifest), name, limits)
    else:
        present = {file.path for file in files}
        optional_mounts = [path for path in skill.optional_mounts if path in present]
        mounts = {path: read(path) for path in (*skill.mounts, *optional_mounts)}
        text = _generated_entry(name, skill.description, mounts, explicit_only=skill.explicit_only)
    return [Copy(name, files).with_files({ENTRY: text.encode()})]


def member_names(skill: Package, name: str) -> dict[str, str]:
    """Returns a container's members, by the names that they are installed under.

    A container that is installed under a `name` other than its own puts that name before theirs.
    """
    prefix = "" if name in (slug(skill.name), legacy_slug(skill.name)) else f"{name}-"
    return {prefix + member: member for member in skill.members}


def needs(skill: Package, read: Read, limits: Limits) -> list[str]:
    """Returns a skill's dependencies, and those of its members that no other member meets."""
    dependencies = list(skill.dependencies)
    if not skill.members:
        return dependencies
    from canarchy_skills.formats import agent_skill

    for entry in skill.members.values():
        declared = agent_skill.dependencies(agent_skill.read(read(entry), limits).values)
        dependencies += [name for name in declared if slug(name) not in skill.members]
    return dependencies


def _member_copy(skill: Package, member: str, name: str, files: Sequence[File], read: Read, limits: Limits) -> Copy:
    """Returns the folder for one member of a container, installed as `name`."""
    from canarchy_skills.formats import agent_skill

    entry = skill.members[member]
    top = parent(entry)
    member_files = []
    for file in files:
        path = within(file.path, top)
        if path:
            member_files.append(file._replace(path=path))
    data = read(entry)
    parsed = agent_skill.read(data, limits)
    if not parsed.is_valid:
        description = f"Part of {skill.name}. {skill.description}"
        text = _generated_entry(name, description, {ENTRY: data}, explicit_only=False)
    elif name != member or base(entry) != ENTRY or not parsed.values.get("name"):
        text = _renamed_entry(data, name, limits)
    else:
        return Copy(name, member_files, top)
    return Copy(name, member_files, top).with_files({ENTRY: text.encode()})


def _has_frontmatter(data: bytes) -> bool:
    return split(decode(data)) is not None


def _renamed_entry(data: bytes, name: str, limits: Limits) -> str:
    from canarchy_skills.formats import frontmatter

    return frontmatter.with_field(decode(data), "name", name, limits)


def _generated_entry(name: str, description: str, mounts: Mapping[str, bytes], *, explicit_only: bool) -> str:
    """Returns a `SKILL.md` whose body is the text of `mounts`, one file after another."""
    from canarchy_skills.formats import frontmatter

    head = frontmatter.line("name", name)
    head += frontmatter.line("description", description.strip()[:LONGEST_DESCRIPTION] or name)
    if explicit_only:
        head += "disable-model-invocation: true\n"
    parts = []
    for path, data in mounts.items():
        text = as_text(data)
        if text is None:
            continue
        if parent(path):
            parts.append(f"From `{path}`. Its relative paths start at `{parent(path)}/`.")
        parts.append(frontmatter.body(text).rstrip("\n"))
    body = "\n\n".join(parts) if parts else description
    return f"---\n{head}---\n\n{body}\n"

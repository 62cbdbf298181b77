"""Lays a package out as the folders that agents discover, each with a `SKILL.md` that they can read.

That file may be generated, or get another name written into it, and is then normalised. Most skills need none of
this, so the modules that import `yaml` are imported where they are used: an idle sync never loads it.
"""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import NamedTuple

from canarchy_skills.formats.frontmatter_parts import split_frontmatter
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.normalise import normalised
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
    """For the one that loads this kind of package whole."""
    is_empty: bool = False
    """Whether no agent has anything to load."""


def lay_out(package: Package, name: str, files: Sequence[File], read: Read, limits: Limits) -> Layout:
    """Returns the folders for a package that is installed as `name`, as its kind lays them out."""
    layout: Layout = import_module(package.kind.layout).folders(Copy(package, files, read, name), limits)
    return layout


def folders(whole: Copy, limits: Limits) -> Layout:
    """Lays out a skill or a bundle, given all of its files under its installed name."""
    return as_skills(skill_folders(whole, limits))


def skill_folders(whole: Copy, limits: Limits) -> list[Copy]:
    """Returns a normalised folder for a skill, or for each member of a container."""
    return [normalised(copy, limits) for copy in copies(whole, limits)]


def as_skills(skills: Sequence[Copy]) -> Layout:
    """Returns the layout in which every agent gets these skills, and nothing else."""
    listed = [skill.listing_only([ENTRY]) for skill in skills]
    return Layout(listed, listed, is_empty=not skills)


def is_empty(package: Package, files: Sequence[File], read: Read, limits: Limits) -> bool:
    """Whether a package has nothing for an agent to load, and brings no dependency."""
    if not package.kind.is_container or package.members or package.dependencies:
        return False
    return lay_out(package, slug(package.name), files, read, limits).is_empty


def copies(whole: Copy, limits: Limits) -> list[Copy]:
    """Returns a folder for a skill, or for each member of a container, before any of them is normalised."""
    package = whole.package
    name = whole.name
    if package.members:
        return [
            _member_copy(whole, member, installed, limits) for installed, member in member_names(package, name).items()
        ]
    if package.discoverable and name == slug(package.name):
        return [whole]
    if package.discoverable:
        text = _renamed_entry(whole.read(ENTRY), name, limits)
    elif package.is_agent_skill and split_frontmatter(decode(whole.read(package.manifest))):
        text = _renamed_entry(whole.read(package.manifest), name, limits)
    else:
        present = whole.paths
        optional_mounts = [path for path in package.optional_mounts if path in present]
        mounts = {path: whole.read(path) for path in (*package.mounts, *optional_mounts)}
        text = _generated_entry(name, package.description, mounts, explicit_only=package.explicit_only)
    return [whole.with_files({ENTRY: text.encode()})]


def member_names(package: Package, name: str) -> dict[str, str]:
    """Returns a container's members, by the names that they are installed under.

    A container that is installed under a `name` other than its own puts that name before theirs.
    """
    prefix = "" if name in (slug(package.name), legacy_slug(package.name)) else f"{name}-"
    return {prefix + member: member for member in package.members}


def needs(package: Package, read: Read, limits: Limits) -> list[str]:
    """Returns a skill's dependencies, and those of its members that no other member meets."""
    dependencies = list(package.dependencies)
    if not package.members:
        return dependencies
    from canarchy_skills.formats import agent_skill

    for entry in package.members.values():
        declared = agent_skill.dependencies(agent_skill.read(read(entry), limits).values)
        dependencies += [name for name in declared if slug(name) not in package.members]
    return dependencies


def _member_copy(container: Copy, member: str, name: str, limits: Limits) -> Copy:
    """Returns the folder for one member of a container, installed as `name`."""
    from canarchy_skills.formats import agent_skill

    package = container.package
    entry = package.members[member]
    top = parent(entry)
    files = [file._replace(path=path) for file in container.files if (path := within(file.path, top))]
    copy = container._replace(name=name, files=files, top=top)
    data = container.read(entry)
    parsed = agent_skill.read(data, limits)
    if not parsed.is_valid:
        description = f"Part of {package.name}. {package.description}"
        text = _generated_entry(name, description, {ENTRY: data}, explicit_only=False)
    elif name != member or base(entry) != ENTRY or not parsed.values.get("name"):
        text = _renamed_entry(data, name, limits)
    else:
        return copy
    return copy.with_files({ENTRY: text.encode()})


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

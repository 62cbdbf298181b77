"""Ghostlyn's `bundle.json`: a container of skills. Its file names ignore case."""

from __future__ import annotations

from collections.abc import Collection, Sequence, Set
from typing import Any

from canarchy_skills.formats.base import Folder, Parsed, common_metadata, spelling_of
from canarchy_skills.formats.documents import json_with, mentions, read_json
from canarchy_skills.formats.fields import Field, Rule, manifest_schema, texts, validate
from canarchy_skills.model.errors import Problem
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, Found
from canarchy_skills.model.paths import base, join, parent, slug
from canarchy_skills.model.wording import one_line

NAME = "bundle"
MANIFEST = "bundle.json"

_LIST_OF_DEPENDENCIES = rb'(?i)"(depend\w{0,9}|deps|requires)"\s*+:\s*+\[\s*+"'
_NAME = Rule("have a letter or a digit", check=lambda name: bool(slug(name)))
FIELDS = {
    "name": Field("text", "The item's name.", required=True, rule=_NAME),
    "description": Field("text", "What it is for."),
    "examples": texts("Up to four short requests to try it with.", most=4),
    "dependencies": texts(
        "The items that it needs on every run.", Rule("be a slug, with no version", r"[^\s@<>=^~*:/]+")
    ),
    "provider": Field("text", "The OAuth service that a connector is bound to."),
    "credentials": Field("list", "The API keys that a connector asks for.", items=Field("any")),
    "mcp": Field("any", "The server of an MCP connector."),
    "version": Field("text", "The item's version.", ignorable=True),
}


def schema() -> dict[str, Any]:
    return manifest_schema("A bundle.json.", FIELDS, typed=True)


def wants(names: Collection[str]) -> list[str]:
    manifest = spelling_of(MANIFEST, names)
    return [manifest] if manifest else []


def parse(name: str, data: bytes, limits: Limits) -> Parsed | None:
    document = json_with(("name", "description"), data, limits)
    if not document or not document.is_valid:
        return document
    parsed = validate(document, FIELDS, typed=True)
    # A mapping of versions is how package managers write dependencies, so that alone claims nothing.
    stands_alone = isinstance(document.values.get("dependencies"), list | str)
    return parsed._replace(values={"fields": parsed.values, "stands_alone": stands_alone})


def syntax_errors(data: bytes, limits: Limits) -> Sequence[Problem]:
    """Returns why a file with one of a bundle's main fields is not valid JSON. A list is another tool's file."""
    if len(data) > limits.manifest_bytes or mentions(data, rb"\A[^\w{/#]*\["):
        return ()
    if not mentions(data, rb"(name|description|dependencies)\W*:"):
        return ()
    return read_json(data, limits).problems


def unread_dependencies(data: bytes, limits: Limits) -> Sequence[Problem]:
    """Returns a warning for a file beside a `SKILL.md` that has not claimed its folder, and seems meant to."""
    if len(data) > limits.manifest_bytes or syntax_errors(data, limits):
        return ()
    values = read_json(data, limits).values
    has_only_our_fields = "name" in values and values.keys() - {"$schema"} <= FIELDS.keys()
    has_dependencies = (has_only_our_fields and values.get("dependencies")) or mentions(data, _LIST_OF_DEPENDENCIES)
    if not has_dependencies:
        return ()
    hint = 'Write it as {"name": "NAME", "dependencies": ["OTHER"]}.'
    return [Problem(None, "this is not a bundle's manifest, so its dependencies are not installed.", hint)]


def unmarked(name: str, data: bytes, beside: Set[str], limits: Limits) -> Parsed | None:
    """Beside a `SKILL.md`, a file that is not valid JSON counts too, since its fields cannot be read."""
    if "skill.md" in beside and (problems := syntax_errors(data, limits)):
        return Parsed({}, problems=problems)
    if parse(name, data, limits):
        return None
    has_instructions = bool(beside & {"skills/", "agents.md"})
    document = read_json(data, limits)
    if not document.is_valid:
        return document if has_instructions and not data.strip() else None
    keys = document.values.keys() - {"$schema"}
    dependencies = document.values.get("dependencies")
    if isinstance(dependencies, dict) or not (keys <= FIELDS.keys() or isinstance(dependencies, list)):
        return None
    # Any web project may have `ui/` or `index.ts`, so there it takes one of the bundle's own fields too.
    has_code = bool(beside & {"ui/", "index.ts"}) and bool(keys - {"version", "dependencies"})
    if has_instructions or has_code:
        return validate(document, FIELDS, typed=True)
    return None


def build(folder: Folder) -> list[Found]:
    return [_build(folder)] if _is_recognised(folder) else []


def build_named(folder: Folder) -> list[Found]:
    """Returns the item in a folder that the user named, which may have no kind: a manifest is enough.

    Its pin names the manifest, because a folder's name can also be read as the name of some other skill.
    """
    [(manifest, parsed)] = folder.parsed.items()
    is_alone = len(folder.children()) == 1
    if is_alone and parsed.problems:  # With nothing else to go by, any field that is not ours makes it another tool's.
        return []
    return [_build(folder)._replace(subpath=join(folder.path, manifest))]


def _is_recognised(folder: Folder) -> bool:
    """Whether a folder is an item without being named."""
    [parsed] = folder.parsed.values()
    files = [_file(folder, "agents.md"), _file(folder, "index.ts")]
    subfolders = [_subfolder(folder, "skills"), _subfolder(folder, "ui")]
    return any([*files, *subfolders, parsed.values.get("stands_alone")])


def _kind(folder: Folder, fields: Set[str]) -> str | None:
    if _file(folder, "agents.md"):
        return "project"
    if _subfolder(folder, "ui"):
        return "app"
    if _file(folder, "index.ts") or fields & {"provider", "credentials", "mcp"}:
        return "connector"
    return "skill set" if _is_recognised(folder) else None


def _build(folder: Folder) -> Found:
    [(manifest, parsed)] = folder.parsed.items()
    values = parsed.values.get("fields", {})
    if not parsed.is_valid:
        return folder.broken(values.get("name"), manifest, parsed.problems)
    entry = _file(folder, "agents.md")
    skills_folder = _subfolder(folder, "skills")
    name = one_line(values["name"])
    description = one_line(values.get("description", ""))
    members = _members(folder, skills_folder) if skills_folder else {}
    return folder.package(
        manifest,
        parsed.problems,
        name=name,
        description=description,
        entry=entry,
        metadata={
            **values,
            **common_metadata(folder.path, manifest, entry, description, []),
            "kind": _kind(folder, values.keys()),
            "slug": slug(name),
            "skills": list(members),
        },
        version=values.get("version"),
        dependencies=values.get("dependencies", ()),
        mounts=[entry] if entry else [],
        members=members,
    )


def folder_around(subpath: str) -> str | None:
    """Returns FOLDER for a skill at `FOLDER/skills/NAME`. That is where its bundle's manifest would be."""
    above = parent(subpath)
    return parent(above) if base(above).lower() == "skills" else None


def review(folder: Folder, manifest: str) -> Sequence[Problem]:
    return folder.parsed[manifest].problems


def _members(folder: Folder, skills_folder: str) -> dict[str, str]:
    """Returns the path of each `SKILL.md` that is one folder below `skills_folder`, by that folder's slug."""
    members: dict[str, str] = {}
    for name in sorted(folder.children(skills_folder)):
        entry = _file(folder, ENTRY, inside=f"{skills_folder}/{name}")
        if entry and slug(name):
            members.setdefault(slug(name), entry)
    return members


def _file(folder: Folder, wanted: str, inside: str = "") -> str | None:
    """Returns the path of the file that is called `wanted` in any letter case, if there is one."""
    name = spelling_of(wanted, folder.children(inside))
    return join(inside, name) if name and folder.has_file(join(inside, name)) else None


def _subfolder(folder: Folder, wanted: str) -> str | None:
    """Returns the name of the subfolder that is called `wanted` in any letter case, unless it is absent or empty."""
    name = spelling_of(wanted, folder.children())
    return name if name and folder.children(name) else None

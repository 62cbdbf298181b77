"""Lays a plugin out for agents, so that each of them sees each of its skills once.

    .claude/skills/NAME/           the whole plugin, which Claude Code loads as one
    .agents/skills/SKILL/          each skill, since some agents look only one level deep
    .agents/skills/NAME-plugin/    the plugin's files, with no `SKILL.md` for those that look deeper to find again

A plugin of nothing but self-contained skills is only those skills, in every folder.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from typing import Any

from canarchy_skills.formats.documents import as_list, json_file
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.layout import Layout, as_skills, skill_folders
from canarchy_skills.kinds.plugin import shared_folder
from canarchy_skills.kinds.plugin.claude import MANIFEST, has_components, read_fields, translated
from canarchy_skills.kinds.plugin.definition import COMPONENTS
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import ENTRY_FILE, base, folders_of, follow, has_script_suffix, join, parent, slug
from canarchy_skills.model.text import lenient_text

_MARKETPLACE_FIELDS = ("strict", "category", "tags", "relevance", "policy")
# What a plugin may have beside its skills, and still be nothing but them.
_PACKAGING = re.compile(
    r"(?i)(\.\w+-plugin|\.github|assets)/.*|plugin\.json|\.git\w+|(readme|licen[cs]e|notice|changelog)[^/]*"
)


def folders(plugin: Copy, limits: Limits) -> Layout:
    skills = skill_folders(plugin, limits) if plugin.package.members else []
    shared = _shared_files(plugin, skills)
    if not shared:
        return as_skills(skills)
    whole = _whole(shared, skills)
    return Layout(_flat(shared, skills), [whole], is_empty=not skills and not has_components(whole))


def _shared_files(plugin: Copy, skills: Sequence[Copy]) -> Copy | None:
    """Returns all of a plugin's files with a manifest for Claude Code, or None if it is nothing but its `skills`."""
    manifest = _manifest(plugin)
    if not _has_more_than_skills(plugin, manifest) and not any(map(_needs_plugin_files, skills)):
        return None
    has_own = plugin.package.manifest == MANIFEST and not plugin.read(MANIFEST).startswith(BOM_UTF8)
    if not has_own or read_fields(plugin, MANIFEST) != manifest:
        plugin = plugin.with_files({MANIFEST: _manifest_file(manifest)})
    return translated(plugin)


def _whole(shared: Copy, skills: Sequence[Copy]) -> Copy:
    """Returns the one folder for an agent that loads plugins."""
    # OpenCode reads both folders, and takes two skills for one only if they have one name.
    entries = {join(skill.top, ENTRY): skill.written[ENTRY] for skill in skills if ENTRY in skill.written}
    plugin = shared.fixed(entries)
    folders = []
    for member, skill in zip(shared.package.members, skills, strict=True):
        folder = skill.top
        if folder and slug(base(folder)) != member:  # Claude Code loads one skill for each folder's name.
            folder = join(parent(folder), member)
            plugin = _with_skill_at(plugin, skill, folder)
        folders.append(folder)
    return plugin.listing_only({*(join(folder, ENTRY) for folder in folders), *shared.package.components})


def _flat(shared: Copy, skills: Sequence[Copy]) -> list[Copy]:
    """Returns the folders for any other agent: the shared files, and each skill."""
    name = shared_folder(shared.name)
    rest = shared._replace(name=name).with_files({}, without=set(shared.package.members.values()))
    noted = [_with_note(skill, name) if _needs_plugin_files(skill) else skill for skill in skills]
    return [rest.listing_only([]), *(skill.listing_only([ENTRY]) for skill in noted)]


def _with_skill_at(plugin: Copy, skill: Copy, folder: str) -> Copy:
    """Returns a plugin that has, and declares, a copy of one of its skills in `folder`."""
    manifest = read_fields(plugin, MANIFEST)
    manifest["skills"] = [*as_list(manifest.get("skills")), f"./{folder}"]
    written = {join(folder, file.path): skill.read(file.path) for file in skill.files}
    plugin = plugin.fixed({**written, MANIFEST: json_file(manifest)})
    executables = {join(folder, file.path) for file in skill.files if file.executable}
    files = [file._replace(executable=True) if file.path in executables else file for file in plugin.files]
    return plugin._replace(files=files)


def _manifest(plugin: Copy) -> dict[str, Any]:
    """Returns the manifest for Claude Code: the plugin's own, with what its marketplace's entry adds."""
    path = plugin.package.manifest
    own = {} if path == ENTRY_FILE else read_fields(plugin, path)
    entry = read_fields(plugin, ENTRY_FILE) if ENTRY_FILE in plugin.paths else {}
    manifest = {key: value for key, value in entry.items() if key not in _MARKETPLACE_FIELDS} | own
    for key in own.keys() & entry.keys() & (COMPONENTS | {"skills"}):
        manifest[key] = _merged(key, own[key], entry[key])
    if "defaultEnabled" in manifest and not manifest["defaultEnabled"]:
        del manifest["defaultEnabled"]  # To add it is to ask for it.
    manifest.pop("dependencies", None)  # We install those, and Claude Code would look for them in a marketplace.
    if slug(str(manifest.get("name", ""))) != plugin.name:
        manifest["name"] = plugin.name
    return manifest


def _manifest_file(manifest: Mapping[str, Any]) -> bytes:
    # Claude Code reads hooks/hooks.json unasked, and loads no hook at all if the manifest names it again.
    declared = as_list(manifest.get("hooks"))
    hooks = [item for item in declared if not isinstance(item, str) or follow("", item) != "hooks/hooks.json"]
    return json_file(manifest if hooks == declared else {**manifest, "hooks": hooks})


def _merged(field: str, own: Any, added: Any) -> Any:
    if isinstance(own, dict) and isinstance(added, dict) and field != "hooks":
        return added | own
    items = as_list(own)
    return [*items, *(item for item in as_list(added) if item not in items)]


def _has_more_than_skills(plugin: Copy, manifest: Mapping[str, Any]) -> bool:
    if any(manifest.get(field) for field in COMPONENTS):
        return True
    member_folders = {parent(entry) for entry in plugin.package.members.values()}
    outside = [file.path for file in plugin.files if member_folders.isdisjoint(folders_of([file.path]))]
    return any(not _PACKAGING.fullmatch(path) for path in outside)


def _needs_plugin_files(skill: Copy) -> bool:
    """Whether a skill names the plugin's root or one of its agents, or has a path that climbs above its siblings."""
    agents = [base(path).removesuffix(".md") for path in skill.package.metadata["agents"]]
    for file in skill.files:
        if file.path.lower().endswith(".md") or has_script_suffix(file.path):
            way_out = "../" * (file.path.count("/") + 2)
            text = lenient_text(skill.read(file.path))
            if any(sign in text for sign in ("PLUGIN_ROOT", way_out, *agents)):
                return True
    return False


def _with_note(skill: Copy, shared: str) -> Copy:
    """Returns a skill whose `SKILL.md` ends by saying where the rest of its plugin is."""
    note = (
        f"\n\n---\n\nThis skill is part of a plugin, whose files are in `../{shared}/`, counted from this folder. "
        f"That is `${{CLAUDE_PLUGIN_ROOT}}`. Run this skill's scripts, and follow any path that leaves this folder, "
        f"from `../{join(shared, skill.top)}/`.\n"
    )
    return skill.with_files({ENTRY: skill.read(ENTRY).rstrip() + note.encode()})

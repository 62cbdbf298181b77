"""Lays a plugin out for agents, so that each of them sees each of its skills once.

    .claude/skills/NAME/           the whole plugin, which Claude Code loads as one
    .agents/skills/SKILL/          each skill, since some agents look only one level deep
    .agents/skills/NAME-plugin/    the plugin's files, with no `SKILL.md` for those that look deeper to find again

A plugin of nothing but self-contained skills is only those skills, in every folder.
"""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from typing import Any

from canarchy_skills.formats import plugin as plugin_format
from canarchy_skills.formats.contents import has_script_suffix, lenient_text
from canarchy_skills.formats.documents import as_list
from canarchy_skills.install.copy import Copy
from canarchy_skills.model.digest import File
from canarchy_skills.model.kinds import shared_folder
from canarchy_skills.model.package import ENTRY, Package, is_entry
from canarchy_skills.model.paths import PLUGIN_MANIFESTS, base, folders_of, follow, join, parent, slug
from canarchy_skills.model.protocols import Read

_CLAUDE_MANIFEST = PLUGIN_MANIFESTS[0]
_MARKETPLACE_FIELDS = ("strict", "category", "tags", "relevance", "policy")
# What a plugin may have beside its skills, and still be nothing but them.
_PACKAGING = re.compile(
    r"(?i)(\.\w+-plugin|\.github|assets)/.*|plugin\.json|\.git\w+|(readme|licen[cs]e|notice|changelog)[^/]*"
)


def shared_files(plugin: Package, name: str, skills: Sequence[Copy], files: Sequence[File], read: Read) -> Copy | None:
    """Returns all of a plugin's files with a manifest for Claude Code, or None if it is nothing but its `skills`."""
    manifest = _manifest(plugin, name, files, read)
    has_more = _has_more_than_skills(plugin, manifest, files)
    if not has_more and not any(_needs_plugin_files(skill, plugin, read) for skill in skills):
        return None
    if _is_usable_as_it_is(plugin.manifest, read(plugin.manifest), manifest):
        return Copy(name, files)
    return Copy(name, files).with_files({_CLAUDE_MANIFEST: _manifest_file(manifest)})


def whole(shared: Copy, skills: Sequence[Copy]) -> Copy:
    """Returns the one folder for an agent that loads plugins."""
    # OpenCode reads both folders, and takes two skills for one only if they have one name.
    entries = {join(skill.top, ENTRY): skill.written[ENTRY] for skill in skills if ENTRY in skill.written}
    return shared.with_files(entries)


def flat(plugin: Package, shared: Copy, skills: Sequence[Copy], read: Read) -> list[Copy]:
    """Returns the folders for any other agent: the shared files, and each skill."""
    shared = shared._replace(name=shared_folder(shared.name)).with_files({}, without=_entries(shared))
    folders = [shared]
    for skill in skills:
        needs_note = _needs_plugin_files(skill, plugin, read)
        if not skill.top:  # It is the plugin's whole folder, which may have other skills in it.
            skill = skill.with_files({ENTRY: skill.read(ENTRY, read)}, without=_entries(skill))
        folders.append(_with_note(skill, shared.name, read) if needs_note else skill)
    return folders


def _is_usable_as_it_is(path: str, data: bytes, wanted: Mapping[str, Any]) -> bool:
    """Whether Claude Code would find a plugin's own manifest, and read the `wanted` fields in it."""
    return path == _CLAUDE_MANIFEST and _fields(data) == wanted and not data.startswith(BOM_UTF8)


def _entries(copy: Copy) -> set[str]:
    return {file.path for file in copy.files if is_entry(file.path)}


def _manifest(plugin: Package, name: str, files: Sequence[File], read: Read) -> dict[str, Any]:
    """Returns the manifest for Claude Code: the plugin's own, with what its marketplace's entry adds."""
    own = {} if plugin.manifest == plugin_format.ENTRY_FILE else _fields(read(plugin.manifest))
    has_entry = any(file.path == plugin_format.ENTRY_FILE for file in files)
    entry = _fields(read(plugin_format.ENTRY_FILE)) if has_entry else {}
    manifest = {key: value for key, value in entry.items() if key not in _MARKETPLACE_FIELDS} | own
    for key in own.keys() & entry.keys() & (plugin_format.COMPONENTS | {"skills"}):
        manifest[key] = _merged(key, own[key], entry[key])
    if "defaultEnabled" in manifest and not manifest["defaultEnabled"]:
        del manifest["defaultEnabled"]  # To add it is to ask for it.
    manifest.pop("dependencies", None)  # We install those, and Claude Code would look for them in a marketplace.
    if slug(str(manifest.get("name", ""))) != name:
        manifest["name"] = name
    return manifest


def _manifest_file(manifest: Mapping[str, Any]) -> bytes:
    # Claude Code reads hooks/hooks.json unasked, and loads no hook at all if the manifest names it again.
    declared = as_list(manifest.get("hooks"))
    hooks = [item for item in declared if not isinstance(item, str) or follow("", item) != "hooks/hooks.json"]
    fields = manifest if hooks == declared else {**manifest, "hooks": hooks}
    return f"{json.dumps(fields, ensure_ascii=False, indent=2)}\n".encode()


def _merged(field: str, own: Any, added: Any) -> Any:
    if isinstance(own, dict) and isinstance(added, dict) and field != "hooks":
        return added | own
    items = as_list(own)
    return [*items, *(item for item in as_list(added) if item not in items)]


def _fields(data: bytes) -> dict[str, Any]:
    """Returns the fields of a manifest, which was found to be valid when it was fetched."""
    return dict(json.loads(lenient_text(data)))


def _has_more_than_skills(plugin: Package, manifest: Mapping[str, Any], files: Sequence[File]) -> bool:
    if any(manifest.get(field) for field in plugin_format.COMPONENTS):
        return True
    skill_folders = {parent(entry) for entry in plugin.members.values()}
    outside = [file.path for file in files if skill_folders.isdisjoint(folders_of([file.path]))]
    return any(not _PACKAGING.fullmatch(path) for path in outside)


def _needs_plugin_files(skill: Copy, plugin: Package, read: Read) -> bool:
    """Whether a skill names the plugin's root or one of its agents, or has a path that climbs above its siblings."""
    agents = [base(path).removesuffix(".md") for path in plugin.metadata["agents"]]
    for file in skill.files:
        if file.path.lower().endswith(".md") or has_script_suffix(file.path):
            way_out = "../" * (file.path.count("/") + 2)
            text = lenient_text(skill.read(file.path, read))
            if any(sign in text for sign in ("PLUGIN_ROOT", way_out, *agents)):
                return True
    return False


def _with_note(skill: Copy, shared: str, read: Read) -> Copy:
    """Returns a skill whose `SKILL.md` ends by saying where the rest of its plugin is."""
    note = (
        f"\n\n---\n\nThis skill is part of a plugin, whose files are in `../{shared}/`, counted from this folder. "
        f"That is `${{CLAUDE_PLUGIN_ROOT}}`. Run this skill's scripts, and follow any path that leaves this folder, "
        f"from `../{join(shared, skill.top)}/`.\n"
    )
    return skill.with_files({ENTRY: skill.read(ENTRY, read).rstrip() + note.encode()})

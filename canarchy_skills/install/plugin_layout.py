"""Lays a plugin out for agents, so that each of them sees each of its skills once.

    .claude/skills/NAME/           the whole plugin, which Claude Code loads as one
    .agents/skills/SKILL/          each skill, since some agents look only one level deep
    .agents/skills/NAME-plugin/    the plugin's files, with no `SKILL.md` for those that look deeper to find again

A plugin of nothing but self-contained skills is only those skills, in every folder.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from typing import Any

from canarchy_skills.formats import plugin as plugin_format
from canarchy_skills.formats.documents import as_list
from canarchy_skills.install.copy import Copy
from canarchy_skills.model.package import ENTRY, is_entry, shared_folder
from canarchy_skills.model.paths import (
    PLUGIN_MANIFESTS,
    base,
    folders_of,
    follow,
    has_script_suffix,
    join,
    parent,
    slug,
)
from canarchy_skills.model.text import lenient_text

_CLAUDE_MANIFEST = PLUGIN_MANIFESTS[0]
_MARKETPLACE_FIELDS = ("strict", "category", "tags", "relevance", "policy")
# What a plugin may have beside its skills, and still be nothing but them.
_PACKAGING = re.compile(
    r"(?i)(\.\w+-plugin|\.github|assets)/.*|plugin\.json|\.git\w+|(readme|licen[cs]e|notice|changelog)[^/]*"
)


def shared_files(plugin: Copy, skills: Sequence[Copy]) -> Copy | None:
    """Returns all of a plugin's files with a manifest for Claude Code, or None if it is nothing but its `skills`."""
    manifest = _manifest(plugin)
    if not _has_more_than_skills(plugin, manifest) and not any(map(_needs_plugin_files, skills)):
        return None
    if plugin.package.manifest == _CLAUDE_MANIFEST:
        data = plugin.read(_CLAUDE_MANIFEST)
        if _fields(data) == manifest and not data.startswith(BOM_UTF8):
            return plugin
    return plugin.with_files({_CLAUDE_MANIFEST: _manifest_file(manifest)})


def whole(shared: Copy, skills: Sequence[Copy]) -> Copy:
    """Returns the one folder for an agent that loads plugins."""
    # OpenCode reads both folders, and takes two skills for one only if they have one name.
    entries = {join(skill.top, ENTRY): skill.written[ENTRY] for skill in skills if ENTRY in skill.written}
    return shared.with_files(entries)


def flat(shared: Copy, skills: Sequence[Copy]) -> list[Copy]:
    """Returns the folders for any other agent: the shared files, and each skill."""
    shared = shared._replace(name=shared_folder(shared.name)).with_files({}, without=_entries(shared))
    folders = [shared]
    for skill in skills:
        needs_note = _needs_plugin_files(skill)
        if not skill.top:  # It is the plugin's whole folder, which may have other skills in it.
            skill = skill.with_files({ENTRY: skill.read(ENTRY)}, without=_entries(skill))
        folders.append(_with_note(skill, shared.name) if needs_note else skill)
    return folders


def _entries(copy: Copy) -> set[str]:
    return {file.path for file in copy.files if is_entry(file.path)}


def _manifest(plugin: Copy) -> dict[str, Any]:
    """Returns the manifest for Claude Code: the plugin's own, with what its marketplace's entry adds."""
    path = plugin.package.manifest
    own = {} if path == plugin_format.ENTRY_FILE else _fields(plugin.read(path))
    has_entry = any(file.path == plugin_format.ENTRY_FILE for file in plugin.files)
    entry = _fields(plugin.read(plugin_format.ENTRY_FILE)) if has_entry else {}
    manifest = {key: value for key, value in entry.items() if key not in _MARKETPLACE_FIELDS} | own
    for key in own.keys() & entry.keys() & (plugin_format.COMPONENTS | {"skills"}):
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


def _has_more_than_skills(plugin: Copy, manifest: Mapping[str, Any]) -> bool:
    if any(manifest.get(field) for field in plugin_format.COMPONENTS):
        return True
    skill_folders = {parent(entry) for entry in plugin.package.members.values()}
    outside = [file.path for file in plugin.files if skill_folders.isdisjoint(folders_of([file.path]))]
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

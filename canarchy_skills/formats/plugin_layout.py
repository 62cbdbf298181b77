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
from canarchy_skills.formats.install_layout import Copy, content, copies, shared_folder
from canarchy_skills.formats.mending import mended
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import base, folders_of, follow, join, parent, slug
from canarchy_skills.model.plugin_path import PLUGIN_MANIFESTS
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.skill import ENTRY, Skill, is_entry

_CLAUDE_MANIFEST = PLUGIN_MANIFESTS[0]
_MARKETPLACE_FIELDS = ("strict", "category", "tags", "relevance", "policy")
# What a plugin may have beside its skills, and still be nothing but them.
_PACKAGING = re.compile(
    r"(?i)(\.\w+-plugin|\.github|assets)/.*|plugin\.json|\.git\w+|(readme|licen[cs]e|notice|changelog)[^/]*"
)


def plugin_copies(
    plugin: Skill, name: str, files: Sequence[File], read: Read, limits: Limits, *, loads_plugins: bool
) -> list[Copy]:
    """Returns the folders for a plugin that is installed as `name`, for an agent that loads plugins or not."""
    skills = copies(plugin, name, files, read, limits) if plugin.members else []
    skills = [mended(skill, plugin, read, limits) for skill in skills]
    manifest = _manifest(plugin, name, files, read)
    dependent = [skill.name for skill in skills if _needs_plugin_files(skill, plugin, read)]
    if not dependent and not _has_more_than_skills(plugin, manifest, files):
        return skills

    written = {}
    if not _is_usable_as_it_is(plugin.manifest, read(plugin.manifest), manifest):
        written[_CLAUDE_MANIFEST] = _manifest_file(manifest)
    if loads_plugins:
        # OpenCode reads both folders, and takes two skills for one only if they have one name.
        written |= {join(skill.top, ENTRY): skill.written[ENTRY] for skill in skills if ENTRY in skill.written}
        return [_with_files(Copy(name, files, "", {}), written)]
    shared = _with_files(Copy(shared_folder(name), _without_entries(files), "", {}), written)
    folders = [shared]
    for skill in skills:
        if not skill.top:  # It is the plugin's whole folder, which may have other skills in it.
            skill = _with_only_its_own_entry(skill, read)
        if skill.name in dependent:
            skill = _with_note(skill, shared.name, read)
        folders.append(skill)
    return folders


def _is_usable_as_it_is(path: str, data: bytes, wanted: Mapping[str, Any]) -> bool:
    """Whether Claude Code would find a plugin's own manifest, and read the `wanted` fields in it."""
    return path == _CLAUDE_MANIFEST and _fields(data) == wanted and not data.startswith(BOM_UTF8)


def _with_only_its_own_entry(skill: Copy, read: Read) -> Copy:
    entry = content(skill, ENTRY, read)
    return _with_files(skill._replace(files=_without_entries(skill.files)), {ENTRY: entry})


def _without_entries(files: Sequence[File]) -> list[File]:
    return [file for file in files if not is_entry(file.path)]


def _manifest(plugin: Skill, name: str, files: Sequence[File], read: Read) -> dict[str, Any]:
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


def _has_more_than_skills(plugin: Skill, manifest: Mapping[str, Any], files: Sequence[File]) -> bool:
    if any(manifest.get(field) for field in plugin_format.COMPONENTS):
        return True
    skill_folders = {parent(entry) for entry in plugin.members.values()}
    outside = [file.path for file in files if skill_folders.isdisjoint(folders_of([file.path]))]
    return any(not _PACKAGING.fullmatch(path) for path in outside)


def _needs_plugin_files(skill: Copy, plugin: Skill, read: Read) -> bool:
    """Whether a skill names the plugin's root or one of its agents, or has a path that climbs above its siblings."""
    agents = [base(path).removesuffix(".md") for path in plugin.metadata["agents"]]
    for file in skill.files:
        if file.path.lower().endswith(".md") or has_script_suffix(file.path):
            way_out = "../" * (file.path.count("/") + 2)
            text = lenient_text(content(skill, file.path, read))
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
    return _with_files(skill, {ENTRY: content(skill, ENTRY, read).rstrip() + note.encode()})


def _with_files(copy: Copy, written: Mapping[str, bytes]) -> Copy:
    """Returns a copy with these files, in place of any that have their paths in whatever letter case."""
    replaced = {path.lower() for path in written}
    files = [file for file in copy.files if file.path.lower() not in replaced]
    files += [File.of(path, data) for path, data in written.items()]
    return copy._replace(files=sorted(files), written={**copy.written, **written})


def is_empty(plugin: Skill, files: Sequence[File], read: Read, limits: Limits) -> bool:
    """Whether a plugin has no skill, no dependency, and no file but its manifest and the like."""
    if plugin.members or plugin.dependencies:
        return False
    return not plugin_copies(plugin, slug(plugin.name), files, read, limits, loads_plugins=True)

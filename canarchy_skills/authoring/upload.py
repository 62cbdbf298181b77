"""Converts a skill of any format to the files that Claude, or a GPT project, expects in an upload."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from canarchy_skills.formats import agent_skill, canarchy, frontmatter, gpt
from canarchy_skills.formats.contents import has_script_suffix
from canarchy_skills.install.layout import copies
from canarchy_skills.model.digest import File, sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, Package
from canarchy_skills.model.paths import follow, normalized, parent, slug
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.text import as_text, decode


class Upload(NamedTuple):
    """The files of one archive, by path."""

    name: str
    files: Mapping[str, bytes]
    executables: frozenset[str]


def for_claude(skill: Package, original: Upload, limits: Limits, warn: Warn) -> Upload:
    """Returns the files with a `SKILL.md` that meets the Agent Skills specification, or raises why it does not."""
    upload = _with_entry(skill, original, limits, warn)
    name = agent_skill.published_name(upload.name)
    entry = upload.files[ENTRY]
    if agent_skill.read(entry, limits).values.get("name") != name:
        entry = frontmatter.with_field(decode(entry), "name", name, limits).encode()
        warn(f"The packed {ENTRY} has the name {name}, since a name must be its folder's.")
    parsed = agent_skill.read(entry, limits)
    problems = [*agent_skill.strictly(parsed), *agent_skill.published_rules(parsed, None)]
    faults = [problem.at(ENTRY).fault() for problem in problems if problem.code]
    if faults:
        raise SkillError.of(faults)
    for problem in problems:
        warn(problem.at(ENTRY).text)
    for key in sorted(agent_skill.DOCUMENTED & parsed.values.keys()):
        warn(f"{ENTRY}:{parsed.lines.get(key, 1)}: {key} is for other agents, and an upload to Claude may refuse it.")
    return _without_stale_manifest(skill, upload._replace(name=name, files={**upload.files, ENTRY: entry}), warn)


def for_gpt(skill: Package, original: Upload, limits: Limits, warn: Warn) -> Upload:
    """Returns the files with a GPT `MANIFEST.json`, which is generated if the skill has none."""
    if gpt.is_core(skill):
        message = f"{skill.name} is the system's core, and not a skill for it."
        raise SkillError(Code.INVALID_ARGUMENTS, message, "Zip SYSTEM_CORE/ and SKILLS/ as GPT.SKILLS.zip.")
    if skill.format == gpt.NAME:
        return original
    upload = _with_entry(skill, original, limits, warn)
    upload = _without_stale_manifest(skill, upload, warn)
    if gpt.MANIFEST in upload.files:
        message = f"{skill.name} has a {gpt.MANIFEST} with no skill_name, where the archive needs its own."
        raise SkillError(Code.CONFLICT, message, "Rename that file, or add skill_name and version to it.")
    if not upload.name.isascii():
        message = f"A GPT skill's name is a-z, 0-9, _ and - only, and this is {upload.name}."
        raise SkillError(Code.MANIFEST_INVALID, message, f"Rename the skill, or give it a {gpt.MANIFEST}.")
    fields = {"skill_name": upload.name, "version": skill.version or "0.1.0", **gpt.FALLBACK}
    manifest = _json_file(fields | _file_lists(upload.files))
    if len(manifest) > limits.manifest_bytes:
        manifest = _json_file(fields)  # The lists are optional: what they leave out is unpacked all the same.
    return upload._replace(files={**upload.files, gpt.MANIFEST: manifest})


def _json_file(fields: Mapping[str, object]) -> bytes:
    return json.dumps(fields, indent=2, ensure_ascii=False).encode() + b"\n"


def _with_entry(skill: Package, original: Upload, limits: Limits, warn: Warn) -> Upload:
    """Returns the copy that agents get, which always has a `SKILL.md`."""
    listing = [File.of(path, data, path in original.executables) for path, data in original.files.items()]
    read = original.files.__getitem__
    [copy] = copies(skill, slug(skill.name), listing, read, limits)
    if skill.members:
        warn(f"{skill.name} is a bundle. Only its skill {copy.name} is packed.")
    files = {file.path: copy.read(file.path) for file in copy.files}
    return Upload(copy.name, files, frozenset(file.path for file in copy.files if file.executable))


def _without_stale_manifest(skill: Package, upload: Upload, warn: Warn) -> Upload:
    """Leaves out a CANarchy manifest whose entry path or hash is no longer true: it would invalidate the archive."""
    if skill.format != canarchy.NAME or not skill.entry:
        return upload
    declared_folder = parent(normalized(skill.metadata["manifest_path"]))
    declared_entry = follow("", skill.metadata["entry_path"])
    is_in_place = skill.entry in upload.files and follow(declared_folder, skill.entry) == declared_entry
    if is_in_place and skill.entry_sha256 in (None, sha256(upload.files[skill.entry])):
        return upload
    warn(f"{skill.manifest} is left out: its entry.path or provenance.sha256 would not be true in the archive.")
    return upload._replace(files={path: data for path, data in upload.files.items() if path != skill.manifest})


def _file_lists(files: Mapping[str, bytes]) -> dict[str, list[str]]:
    """Returns the fields of a GPT manifest that sort the files into references, scripts and assets."""
    lists: dict[str, list[str]] = {"support_files": [], "tool_files": [], "asset_files": []}
    for path, data in sorted(files.items()):
        if path == ENTRY or ".." in path or not follow("", path):  # A manifest may not list these.
            continue
        if path.startswith("assets/") or as_text(data) is None:
            lists["asset_files"].append(path)
        elif has_script_suffix(path):
            lists["tool_files"].append(path)
        else:
            lists["support_files"].append(path)
    return lists

"""What Codex 0.177 loads: every valid `SKILL.md` down to six levels, in its folders and in its plugins."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from canarchy_skills.formats.agent_skill import CODEX_POLICY, is_explicit_only
from canarchy_skills.formats.documents import as_list, mapping_in, text_in
from canarchy_skills.formats.frontmatter_parts import LATE_OPENING, split_frontmatter
from canarchy_skills.install.agents import CODEX_OWN
from canarchy_skills.install.loaders.base import (
    AgentListing,
    Disk,
    ListedSkill,
    Scope,
    SkillFile,
    Skipped,
    first_of_each_file,
    positive_number,
)
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import PLUGIN_MANIFESTS, follow, is_safe

_BUILTIN_CHARS = 212
_BUILTIN_CHARS_WITH_DESCRIPTIONS = 1728
_WINDOW = 272_000
_SHARE_OF_WINDOW = 0.02
_LARGEST_CHOSEN_BUDGET = 10_000
_BYTES_IN_A_TOKEN = 4
_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1024
_DEPTH = 6
_TRIM_START = ("perl", "-0777", "-pi.bak", "-e", r"s/^[\s\xEF\xBB\xBF]+//")
# Of all invalid YAML, Codex puts right only a plain value that has a colon in it.
_PLAIN_VALUE_WITH_COLON = r"""(?m)^\s*[\w-]+: +[^\s"'].*:( |$)"""


class _Root(NamedTuple):
    """A folder that Codex searches."""

    scope: Scope
    folder: Path
    plugin: str = ""
    """`NAME@MARKETPLACE`, if Codex installed it."""


def listing(agent: str, disk: Disk) -> AgentListing:
    """Returns what Codex loads from the folders of `agent`. It lists both of two skills with one name."""
    home = CODEX_OWN.global_folder().parent
    config = _config(disk, home)
    has_descriptions = mapping_in(config.get("features")).get("omit_skill_descriptions") is False
    rules = [mapping_in(rule) for rule in as_list(mapping_in(config.get("skills")).get("config"))]
    turned_off = {text_in(rule.get("name") or rule.get("path")) for rule in rules if rule.get("enabled") is False}
    entries = []
    skipped = []
    for root in [*(_Root(*folder) for folder in disk.folders(agent)), *_plugin_roots(disk, home, config)]:
        found = disk.search(root.folder, depth=_DEPTH)
        skipped += found.skipped
        for file in found.files:
            entry = _entry(disk, root, file, has_descriptions=has_descriptions)
            if turned_off and not turned_off.isdisjoint([entry.name, str(file), os.path.realpath(file)]):
                continue
            skill = disk.read(file)
            if LATE_OPENING.match(skill.text):
                skipped.append(Skipped(file.parent, f"its {ENTRY} starts with a BOM or a blank", (*_TRIM_START, file)))
            elif flaw := _flaw(skill):
                skipped.append(Skipped.invalid(file, flaw))
            else:
                entries.append(entry)
    builtin = _BUILTIN_CHARS_WITH_DESCRIPTIONS if has_descriptions else _BUILTIN_CHARS
    return AgentListing(agent, first_of_each_file(entries), skipped, builtin, *_budget(config))


def _config(disk: Disk, home: Path) -> Mapping[str, Any]:
    with suppress(ValueError, RecursionError):  # A broken one is for Codex to report.
        return tomli.loads(disk.contents(home / "config.toml").decode())
    return {}


def _budget(config: Mapping[str, Any]) -> tuple[int, int | None]:
    """Returns the budget in bytes, which we call characters, and the window that it is a share of."""
    if tokens := positive_number(mapping_in(config.get("skills")).get("max_context_tokens")):
        return min(math.ceil(tokens), _LARGEST_CHOSEN_BUDGET) * _BYTES_IN_A_TOKEN, None
    window = int(positive_number(config.get("model_context_window")) or _WINDOW)
    return max(int(window * _SHARE_OF_WINDOW), 1) * _BYTES_IN_A_TOKEN, window


def _plugin_roots(disk: Disk, home: Path, config: Mapping[str, Any]) -> Iterator[_Root]:
    """Yields the folders of skills in the last installed version of each enabled plugin."""
    for key, table in mapping_in(config.get("plugins")).items():
        name, _, marketplace = key.partition("@")
        if mapping_in(table).get("enabled") is False or not is_safe(f"{marketplace}/{name}"):
            continue
        versions = filter(os.path.isdir, (home / "plugins/cache" / marketplace / name).glob("*"))
        if plugin := max(versions, key=os.path.getmtime, default=None):
            for place in as_list(_manifest(disk, plugin).get("skills")) or ["skills"]:
                yield _Root("global", plugin / (follow("", text_in(place)) or "skills"), key)


def _manifest(disk: Disk, folder: Path) -> Mapping[str, Any]:
    claude, codex, *_ = PLUGIN_MANIFESTS
    return disk.json(folder / codex) or disk.json(folder / claude)


def _entry(disk: Disk, root: _Root, file: Path, *, has_descriptions: bool) -> ListedSkill:
    """Returns a skill, under the name of the plugin that it is in. Its line costs a whole number of tokens."""
    skill = disk.read(file)
    parts = file.parts[len(root.folder.parts) :]
    plugin = root.plugin.partition("@")[0] or text_in(_manifest(disk, root.folder / parts[0]).get("name"))
    name = f"{plugin}:{skill.name}" if plugin else skill.name
    description = f"{skill.description[:_LONGEST_DESCRIPTION]} " if has_descriptions else ""
    line = f"- {name}: {description}(file: r0/{'/'.join(parts)})\n"
    tokens = math.ceil(len(line.encode(errors="replace")) / _BYTES_IN_A_TOKEN)
    is_listed = not is_explicit_only({}, disk.yaml(file.parent / CODEX_POLICY))
    uninstall = ("codex", "plugin", "remove", root.plugin) if root.plugin else ()
    return ListedSkill(
        name, root.scope, file, skill.description, tokens * _BYTES_IN_A_TOKEN if is_listed else 0, uninstall
    )


def _flaw(skill: SkillFile) -> str | None:
    """Returns why Codex skips a skill, or None if it loads it."""
    parts = split_frontmatter(skill.text)
    if not parts or parts.opening.rstrip() != "---":
        return "it has no frontmatter at its top"
    if not skill.is_strict_yaml and not re.search(_PLAIN_VALUE_WITH_COLON, parts.yaml):
        return "its frontmatter is not valid YAML"
    if not skill.description or re.search(r"(?m)^description: *\[.*\] *$", parts.yaml):
        return f"its {ENTRY} has no description"
    if len(skill.name) > _LONGEST_NAME:
        return f"its name has more than {_LONGEST_NAME} characters"
    return None

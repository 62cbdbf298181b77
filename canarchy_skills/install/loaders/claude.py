"""What Claude Code 2.1 loads: skills one level deep, commands, and the skills and commands of plugins."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from canarchy_skills.formats import frontmatter
from canarchy_skills.formats.agent_skill import flag
from canarchy_skills.formats.documents import as_list, mapping_in, paths_in, text_in
from canarchy_skills.install.agents import AGENTS
from canarchy_skills.install.loaders.base import (
    AgentListing,
    Disk,
    ListedSkill,
    Scope,
    Skipped,
    first_of_each_file,
    positive_number,
)
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import PLUGIN_MANIFESTS

_BUILTIN_CHARS = 6448
_LONGEST_DESCRIPTION = 1536
_LONGEST_FIRST_LINE = 100
_SHARE_OF_WINDOW = 0.01
_BUDGET_VARIABLE = "SLASH_COMMAND_TOOL_CHAR_BUDGET"
_OLDER_MODEL = r"claude-(3|[a-z]+-4(-[0-6])?(-\d{8}|\[|$))"
_MANIFEST = PLUGIN_MANIFESTS[0]


def listing(disk: Disk) -> AgentListing:
    """Returns what Claude Code loads. Of two skills with one name, the global one wins."""
    home = AGENTS["claude"].global_folder().parent
    settings = _settings(disk, home)
    entries: list[ListedSkill] = []
    skipped: list[Skipped] = []
    for scope, folder in disk.folders("claude"):
        found = disk.search(folder, depth=1)
        plugins = sorted(manifest.parent.parent for manifest in folder.glob(f"*/{_MANIFEST}"))
        entries += [_entry(disk, scope, file) for file in found.files]
        entries += _commands(disk, scope, folder.with_name("commands"))
        for plugin in plugins:
            name = text_in(disk.json(plugin / _MANIFEST).get("name")) or plugin.name
            if settings["enabledPlugins"].get(f"{name}@skills-dir") is not False:
                entries += _plugin(disk, scope, plugin, name)
        skipped += found.skipped
        skipped += _too_deep(disk, folder, {*plugins, *(file.parent for file in found.files)})
    entries += _from_marketplaces(disk, home, settings["enabledPlugins"])
    budget, window = _budget(settings)
    entries = list(_as_listed(first_of_each_file(entries), settings["skillOverrides"]))
    loaded = AgentListing("claude", entries, skipped, _BUILTIN_CHARS, budget, window)
    return loaded._replace(larger_budget=("export", f"{_BUDGET_VARIABLE}={round(loaded.chars, -3) + 1000}"))


def _settings(disk: Disk, home: Path) -> dict[str, Any]:
    """Returns the user's settings under the project's."""
    files = [home / "settings.json"]
    for root in reversed(disk.roots):
        files += [root / ".claude/settings.json", root / ".claude/settings.local.json"]
    tables: dict[str, Any] = {"env": dict(os.environ), "enabledPlugins": {}, "skillOverrides": {}}
    others: dict[str, Any] = {}
    for values in map(disk.json, files):
        others |= values
        for key, table in tables.items():
            table.update(mapping_in(values.get(key)))
    return others | tables


def _budget(settings: Mapping[str, Any]) -> tuple[int, int | None]:
    """Returns the budget in characters, and the window that it is a share of."""
    env = settings["env"]
    if chosen := positive_number(env.get(_BUDGET_VARIABLE)):
        return int(chosen), None
    model = text_in(env.get("ANTHROPIC_MODEL") or settings.get("model"))
    is_older = bool(re.search(_OLDER_MODEL, model))
    is_limited = str(env.get("CLAUDE_CODE_DISABLE_1M_CONTEXT")).lower() in ("1", "true", "yes", "on")
    is_small = is_limited or (is_older and "[1m]" not in model)
    window = 200_000 if is_small else 1_000_000
    chars_in_a_token = 4 if is_older else 3
    share = positive_number(settings.get("skillListingBudgetFraction")) or _SHARE_OF_WINDOW
    return max(int(window * chars_in_a_token * share), 1), window


def _entry(disk: Disk, scope: Scope, file: Path, name: str = "") -> ListedSkill:
    """Returns a skill or a command. With no description, it is listed with the first line of its text."""
    skill = disk.read(file)
    name = name or skill.name
    fields = skill.fields if skill.text.lstrip("\ufeff").startswith("---") else {}
    description = text_in(fields.get("description"))
    listed = description or frontmatter.body(skill.text).lstrip("#\n ").partition("\n")[0][:_LONGEST_FIRST_LINE]
    if when := text_in(fields.get("when_to_use")):
        listed += f" - {when}"
    is_listed = not flag(fields.get("disable-model-invocation")) and not fields.get("paths")
    chars = len(f"- {name}: {listed[:_LONGEST_DESCRIPTION]}\n")
    return ListedSkill(name, scope, file, description, chars if is_listed else 0)


def _commands(disk: Disk, scope: Scope, folder: Path, prefix: str = "") -> Iterator[ListedSkill]:
    """Yields the commands in a folder, which are listed as skills are."""
    for parent, _, names in os.walk(folder):
        for file in sorted(Path(parent, name) for name in names if name.endswith(".md")):
            yield _entry(disk, scope, file, prefix + ":".join(file.relative_to(folder).with_suffix("").parts))


def _plugin(disk: Disk, scope: Scope, folder: Path, name: str) -> Iterator[ListedSkill]:
    """Yields a plugin's skills and commands, under its name."""
    manifest = disk.json(folder / _MANIFEST)
    files = []
    for place in [folder / "skills", *_places(folder, manifest.get("skills"))]:
        files += [place / ENTRY] if os.path.isfile(place / ENTRY) else disk.search(place, depth=1).files
    if not files and os.path.isfile(folder / ENTRY):
        files = [folder / ENTRY]
    for file in files:
        yield _entry(disk, scope, file, f"{name}:{disk.read(file).name}")
    for place in _places(folder, manifest.get("commands")) or [folder / "commands"]:
        if os.path.isfile(place):
            yield _entry(disk, scope, place, f"{name}:{place.stem}")
        else:
            yield from _commands(disk, scope, place, f"{name}:")


def _places(plugin: Path, field: object) -> list[Path]:
    return [plugin / path for path in paths_in(field)]


def _from_marketplaces(disk: Disk, home: Path, enabled: Mapping[str, Any]) -> Iterator[ListedSkill]:
    """Yields the skills of the enabled plugins that Claude Code installed itself, for the user or for this project."""
    installed = mapping_in(disk.json(home / "plugins/installed_plugins.json").get("plugins"))
    for key, installs in installed.items():
        for install in map(mapping_in, as_list(installs) if enabled.get(key) is True else ()):
            project = install.get("projectPath")
            folder = install.get("installPath")
            if isinstance(folder, str) and (project is None or project in map(str, disk.roots)):
                disable = ("claude", "plugin", "disable", key)
                for entry in _plugin(disk, "project" if project else "global", Path(folder), key.partition("@")[0]):
                    yield entry._replace(uninstall=disable)


def _too_deep(disk: Disk, folder: Path, loaded: set[Path]) -> Iterator[Skipped]:
    """Yields the skills that are further down than Claude Code looks, as in a cloned repository, and nowhere else."""
    for group in sorted(set(folder.glob("[!.]*")) - loaded):
        for file in disk.search(group, depth=3).files:
            target = folder / file.parent.name
            if not os.path.lexists(target):
                yield Skipped(file.parent, "it is more than one folder deep", ("mv", file.parent, target))


def _as_listed(entries: list[ListedSkill], overrides: Mapping[str, Any]) -> Iterator[ListedSkill]:
    """Yields the entries as the user's `skillOverrides` leave them. One whose name is taken costs nothing."""
    taken = set()
    for entry in entries:
        override = overrides.get(entry.name)
        if override == "off":
            continue
        if entry.name in taken or override == "user-invocable-only":
            yield entry._replace(chars=0)
        elif override == "name-only":
            yield entry._replace(chars=min(entry.chars, len(f"- {entry.name}\n")))
        else:
            yield entry
        taken.add(entry.name)

"""Manifests that have a format's fields and lack the one that it is recognised by, such as `skill_name`.

A `bundle.json` beside a `SKILL.md` is one too if it is not valid JSON, since its fields cannot be read.

Their specifications reject them. They never claim a folder, though: a pin of the `SKILL.md` beside one must keep
its meaning. Other tools use the same file names, so only fields that are particular to a format count.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from canarchy_skills import formats
from canarchy_skills.formats import bundle, canarchy, gpt
from canarchy_skills.formats.base import Parsed
from canarchy_skills.formats.documents import mentions, read_json, read_yaml_file
from canarchy_skills.formats.fields import validate
from canarchy_skills.model.errors import Problem
from canarchy_skills.model.limits import Limits

_GPT_SEQUENCES = {"load_sequence", "optional_load_sequence"}
_GPT_OTHERS = {"primary_file", "support_files", "tool_files", "asset_files", "runtime_hints"}


def errors(format: str, name: str, data: bytes, beside: Collection[str], limits: Limits) -> list[Problem]:
    """Returns what is wrong with an unmarked manifest, and nothing for any other file.

    `name` is a file that `format` wants, and `beside` has the names in its folder, with a `/` after each folder's.
    """
    lower_names = {other.lower() for other in beside}
    if format == bundle.NAME and "skill.md" in lower_names and (problems := bundle.syntax_errors(data, limits)):
        return list(problems)
    if len(data) > limits.manifest_bytes or formats.load(format).parse(name, data, limits):
        return []
    match format:
        case canarchy.NAME:
            parsed = _canarchy(data, limits)
        case gpt.NAME:
            parsed = _gpt(data, limits)
        case bundle.NAME:
            parsed = _bundle(data, lower_names, limits)
        case _:
            parsed = None
    if not parsed:
        return []
    problems = [problem for problem in parsed.problems if problem.code]
    return sorted(problems, key=lambda problem: problem.line)


def _canarchy(data: bytes, limits: Limits) -> Parsed | None:
    """Returns the file checked as a CANarchy manifest, or None if it does not look like one."""
    document = read_yaml_file(data, limits)
    if not document.is_valid:
        return document if mentions(data, rb"""compatibility["']?\s*:[\s{"']*canarchy""") else None
    values = document.values
    signs = [
        _has(values, "skill", "name"),
        _has(values, "skill", "summary", "description", "tags"),
        _has(values, "provider", "name", "kind"),
        _has(values, "provenance", "source_ref"),
        _has(values, "entry", "path", "format"),
    ]
    has_our_shape = sum(signs) >= 2 and not values.get("schema_version")
    if has_our_shape or _has(values, "compatibility", "canarchy"):
        return validate(document, canarchy.FIELDS, typed=False)
    return None


def _has(values: Mapping[str, Any], section: str, *keys: str) -> bool:
    """Whether `section` is a mapping with all of `keys`."""
    return isinstance(values.get(section), dict) and all(key in values[section] for key in keys)


def _gpt(data: bytes, limits: Limits) -> Parsed | None:
    """Returns the file checked as a GPT manifest, or None if it does not look like one."""
    document = read_json(data, limits)
    if not document.is_valid:
        return document if mentions(data, rb"""load_sequence["']?\s*:""") else None
    keys = document.values.keys()
    names_instructions = str(document.values.get("primary_file")).endswith("SKILL.md")
    if not (keys & _GPT_SEQUENCES or len(keys & _GPT_OTHERS) >= 2 or names_instructions):
        return None
    fields = gpt.CORE_FIELDS if "optional_load_sequence" in keys else gpt.SKILL_FIELDS
    return validate(document, fields, typed=True)


def _bundle(data: bytes, beside: set[str], limits: Limits) -> Parsed | None:
    """Returns the file checked as a bundle's manifest, or None if it does not look like one."""
    has_instructions = bool(beside & {"skills/", "agents.md"})
    document = read_json(data, limits)
    if not document.is_valid:
        return document if has_instructions and not data.strip() else None
    keys = document.values.keys() - {"$schema"}
    if not keys <= bundle.FIELDS.keys() or isinstance(document.values.get("dependencies"), dict):
        return None
    # Any web project may have `ui/` or `index.ts`, so there it takes one of the bundle's own fields too.
    has_code = bool(beside & {"ui/", "index.ts"}) and bool(keys - {"version", "dependencies"})
    if has_instructions or has_code:
        return validate(document, bundle.FIELDS, typed=True)
    return None

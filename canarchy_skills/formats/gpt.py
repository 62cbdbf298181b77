"""The GPT Project Skill System's `MANIFEST.json`, for skills and for the core.

Each of its hard fails is an error, and what it degrades or ignores is a warning.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Set
from typing import Any

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.base import Folder, Parsed, common_metadata
from canarchy_skills.formats.documents import json_with, mentions, read_json
from canarchy_skills.formats.fields import Field, Rule, exactly, manifest_schema, texts, validate
from canarchy_skills.model.errors import Code, Problem
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, GPT, Found, Package
from canarchy_skills.model.paths import follow, has_script_suffix, is_os_junk, is_safe, normalized

NAME = GPT
MANIFEST = "MANIFEST.json"

_PATH = Rule(
    "be a relative path with no `..` and no backslash",
    r"(?!/|[A-Za-z]:)(?!.*\.\.)[^\\]+",
    lambda path: is_safe(normalized(path)),
)
_CORE_FILE = Rule("be the name of a .md or .json file in SYSTEM_CORE itself", r"(?!.*\.\.)[^/\\]+\.(md|json)", is_safe)

SKILL_FIELDS = {
    "skill_name": Field(
        "text", "The skill's name, and its ZIP's.", required=True, rule=Rule("be a-z, 0-9, _ and - only", "[a-z0-9_-]+")
    ),
    "version": Field("text", "The skill's version, in quotes.", required=True),
    "primary_file": Field("text", "The entry point. It goes with load_sequence.", rule=_PATH),
    "load_sequence": texts("The text files that loading mounts, in order.", _PATH, fewest=1, unique=True),
    "support_files": texts("References, read only on demand.", _PATH),
    "tool_files": texts("Scripts, never mounted or run by loading.", _PATH),
    "asset_files": texts("Data and media.", _PATH),
    "capabilities": texts("What the skill can do.", ignorable=True),
    "runtime_hints": Field("mapping", "Descriptive notes.", ignorable=True),
}
CORE_FIELDS = {
    "system_name": Field(
        "text", "It is gpt_project_skill_system.", required=True, rule=exactly("gpt_project_skill_system")
    ),
    "version": Field("text", 'It is "0.6", in quotes.', required=True, rule=exactly("0.6")),
    "primary_file": Field("text", "The entry point.", required=True, rule=_CORE_FILE),
    "load_sequence": texts("The files mounted, in order.", _CORE_FILE, required=True, fewest=1, unique=True),
    "optional_load_sequence": texts("Files mounted if they are there.", _CORE_FILE, required=True, unique=True),
}
FALLBACK = {"primary_file": ENTRY, "load_sequence": [ENTRY]}
"""What a skill's manifest means if it has neither field."""
_CORE_FOLDERS = {"SYSTEM_CORE/", "SKILLS/"}
_SEQUENCES = {"load_sequence", "optional_load_sequence"}
_TELLING_FIELDS = {"primary_file", "support_files", "tool_files", "asset_files", "runtime_hints"}
_NEVER_MOUNTED = ("optional_load_sequence", "support_files", "tool_files")


def schema() -> dict[str, Any]:
    skill = manifest_schema("A skill's MANIFEST.json.", SKILL_FIELDS, typed=True)
    skill["dependentRequired"] = {"primary_file": ["load_sequence"], "load_sequence": ["primary_file"]}
    return {"anyOf": [skill, manifest_schema("The core's MANIFEST.json.", CORE_FIELDS, typed=True)]}


def wants(names: Collection[str]) -> list[str]:
    return [MANIFEST] if MANIFEST in names else []


def parse(name: str, data: bytes, limits: Limits) -> Parsed | None:
    document = json_with(("skill_name", "system_name"), data, limits)
    if not document or not document.is_valid:
        return document
    is_skill = "skill_name" in document.values
    parsed = validate(document, SKILL_FIELDS if is_skill else CORE_FIELDS, typed=True)
    given = [key for key in FALLBACK if key in document.values]
    if is_skill and not given:
        parsed = parsed._replace(values={**parsed.values, **FALLBACK})
    problems = [*parsed.problems, *_contradictions(parsed)]
    if is_skill and len(given) == 1:
        [missing] = FALLBACK.keys() - given
        problems.append(parsed.problem(missing, f"{given[0]} needs {missing}.", "Give both, or neither."))
    return parsed._replace(problems=problems)


def _contradictions(parsed: Parsed) -> Iterator[Problem]:
    """Yields an error for each way in which the other fields disagree with `load_sequence`, or it with itself."""
    mounts = _paths(parsed.values, "load_sequence")
    primary = parsed.values.get("primary_file")
    if mounts and primary and follow("", primary) not in mounts:
        yield parsed.problem("primary_file", f"load_sequence does not include {primary}.", "Add it there.")
    if len(set(mounts)) < len(set(parsed.values.get("load_sequence", ()))):
        yield parsed.problem("load_sequence", "load_sequence names one file in two ways.", "List each one once.")
    for field in _NEVER_MOUNTED:
        for path in sorted(set(mounts) & set(_paths(parsed.values, field))):
            yield parsed.problem(field, f"{path} is in both load_sequence and {field}.", "Keep it in one.")
    for path in mounts:
        if has_script_suffix(path):
            message = f"{path} is a script: it cannot be mounted."
            yield parsed.problem("load_sequence", message, "Move it to tool_files.")


def unmarked(name: str, data: bytes, beside: Set[str], limits: Limits) -> Parsed | None:
    if parse(name, data, limits):
        return None
    document = read_json(data, limits)
    if not document.is_valid:
        return document if mentions(data, rb"""load_sequence["']?\s*:""") else None
    keys = document.values.keys()
    names_instructions = str(document.values.get("primary_file")).endswith("SKILL.md")
    if not (keys & _SEQUENCES or len(keys & _TELLING_FIELDS) >= 2 or names_instructions):
        return None
    fields = CORE_FIELDS if "optional_load_sequence" in keys else SKILL_FIELDS
    return validate(document, fields, typed=True)


def build(folder: Folder) -> list[Found]:
    parsed = folder.parsed[MANIFEST]
    values = parsed.values
    name = values.get("skill_name") or values.get("system_name")
    problems = _problems(folder, parsed)
    if not name or any(problem.code for problem in problems):
        return [folder.broken(name, MANIFEST, problems)]
    entry = follow("", values["primary_file"])
    tags = values.get("capabilities", [])
    companion = agent_skill.beside(folder.source, folder.path)
    if companion:
        description = companion.description
    elif tags:
        description = f"{name}: {', '.join(tags)}"
    else:
        description = name
    package = folder.package(
        MANIFEST,
        problems,
        name=name,
        description=description,
        entry=entry,
        metadata={**common_metadata(folder.path, MANIFEST, entry, description, tags), **values},
        version=values["version"],
        tags=tags,
        mounts=_paths(values, "load_sequence"),
        optional_mounts=_paths(values, "optional_load_sequence"),
        text_files=_paths(values, "tool_files"),
    )
    return [agent_skill.with_companion(package, companion)]


def review(folder: Folder, manifest: str) -> list[Problem]:
    parsed = folder.parsed[manifest]
    return [*_problems(folder, parsed), *_misnamed_folder(folder, parsed)]


def is_core(package: Package) -> bool:
    """Whether `package` is the system's core, and not one of the skills that run on it."""
    return package.format == NAME and "system_name" in package.metadata


def core_zip_problems(filename: str, entries: Collection[str]) -> Iterator[Problem]:
    """Yields how the top of a core's ZIP differs from its two folders. `entries` includes empty folders."""
    tops = set()
    for entry in entries:
        name, slash, _ = entry.removeprefix("./").partition("/")
        top = name + slash
        is_junk = top == "__MACOSX/" or top.startswith("._") or is_os_junk(top)
        if top and not is_junk:
            tops.add(top)
    hint = "Zip only SYSTEM_CORE/ and SKILLS/, which may be empty."
    for top in sorted(_CORE_FOLDERS - tops):
        yield Problem(Code.MANIFEST_INVALID, f"{filename} has no {top} at its top.", hint)
    for top in sorted(tops - _CORE_FOLDERS):
        yield Problem(Code.MANIFEST_INVALID, f"{filename} may not have {top} at its top.", hint)


def _misnamed_folder(folder: Folder, parsed: Parsed) -> Iterator[Problem]:
    """Yields an error if the folder has another name. A fetch allows that: it installs a skill under its own name."""
    name = parsed.values.get("skill_name")
    is_top_of_archive = folder.source.packaging is not None and not folder.path
    if name and name != folder.name and not is_top_of_archive:
        message = f"skill_name is {name!r}, and its folder is {folder.name!r}."
        yield parsed.problem("skill_name", message, "Give both the same name.")


def _problems(folder: Folder, parsed: Parsed) -> list[Problem]:
    return [*parsed.problems, *_absent_files(folder, parsed), *_packaging(folder, parsed)]


def _absent_files(folder: Folder, parsed: Parsed) -> Iterator[Problem]:
    """Yields a problem for each file that the manifest lists and the folder lacks."""
    for field in ("load_sequence", *_NEVER_MOUNTED, "asset_files"):
        for path in _paths(parsed.values, field):
            if folder.has_file(path):
                continue
            if field == "optional_load_sequence":
                yield parsed.warning(field, f"{path} is not here, and is not mounted.", "Add the file.")
            else:
                subject = field if field in parsed.lines else "with no load_sequence, the skill"
                yield parsed.problem(field, f"{subject} needs {path}, which is not a file here.", "Add the file.")


def _packaging(folder: Folder, parsed: Parsed) -> Iterator[Problem]:
    """Yields an error for each rule that the ZIP around the folder breaks."""
    archive = folder.source.packaging
    if not archive or not archive.is_zip or archive.filename.endswith(".skill"):  # A .skill follows Claude's rules.
        return
    name = parsed.values.get("skill_name")
    repack = "Rebuild it from its folder with `skills pack ./FOLDER --for gpt`."
    if archive.has_backslashes:
        yield parsed.problem("", f"{archive.filename} has backslashes in its entries' names.", repack)
    # The core's own folder looks like a wrapper when SKILLS/ is absent.
    expected_path = "" if name else "SYSTEM_CORE"
    is_top = folder.path == expected_path
    if archive.wrapper and is_top:
        yield parsed.problem("", f"{archive.filename} must be flat, and has the wrapper {archive.wrapper}/.", repack)
    if name and is_top and archive.filename.lower().endswith(".zip") and archive.filename != f"{name}.zip":
        message = f"{archive.filename} must be named {name}.zip."
        yield parsed.problem("skill_name", message, f"Rename the file to {name}.zip.")


def _paths(values: Mapping[str, Any], field: str) -> list[str]:
    """Returns the normalised paths that `field` lists."""
    return [normalized(path) for path in values.get(field, ())]

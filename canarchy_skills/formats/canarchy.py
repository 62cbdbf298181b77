"""CANarchy's `canarchy.skill.v1` manifest. Strict: nothing is guessed, and every fault is reported."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Set
from typing import Any

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.base import Folder, Parsed, Surroundings
from canarchy_skills.formats.documents import errors_as_problems, mentions, read_yaml, read_yaml_file, text_of
from canarchy_skills.formats.fields import FLAGS, Field, Rule, exactly, manifest_schema, section, texts, validate
from canarchy_skills.model.errors import Code, Problem
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import CANARCHY, ENTRY, Found, names_in
from canarchy_skills.model.paths import base, follow, is_safe, join, normalized, parent, slug, within
from canarchy_skills.model.wording import one_line

NAME = CANARCHY
SCHEMA_VERSION = "canarchy.skill.v1"


def _is_range(text: str) -> bool:
    from canarchy_skills.formats import ranges  # It imports `packaging`, which most sources never need.

    return ranges.is_range(text)


def _names(about: str) -> Field:
    """Returns a list field whose items are names, or mappings that have a `name`."""
    return Field("list", about, items=Field("text", required=True, key="name"))


def _short_deprecation(text: str) -> dict[str, str]:
    """Returns the section that `deprecation: true` or `deprecation: REASON` stands for."""
    if text.lower() in FLAGS:
        return {"deprecated": text}
    return {"message": text}


_RANGE = Rule(
    "be a version range such as >=0.5.0",
    r"\s*(?:[<>=!~^].*|[vV0-9xX*][0-9A-Za-z.+*]*\s*(?:[-,|<>=!~^].*)?)",
    _is_range,
)
_PATH = Rule(
    "be a path inside the repository, with / between its parts",
    r"(?![/\\]|[A-Za-z]:)(?!(.*/)?\.\.(/|$))[^\\]+",
    lambda path: is_safe(normalized(path)),
)
_NAME = Rule("be a name on one line, with no slash", r"[^/\\\n]+", lambda name: bool(slug(name)))

FIELDS = {
    "schema_version": Field(
        "text", f"It is {SCHEMA_VERSION}.", required=True, rule=exactly(SCHEMA_VERSION, code=Code.SCHEMA_UNSUPPORTED)
    ),
    "skill": section(
        "What the skill is, wherever it was fetched from.",
        required=True,
        name=Field("text", "The name that people fetch it by.", required=True, rule=_NAME),
        summary=Field("text", "One line for listings.", required=True),
        description=Field("text", "What it does, and when to use it.", required=True),
        tags=texts("Words to find it by.", required=True),
        domains=texts("The fields that it applies to."),
        capabilities=texts("The kinds of work that it does."),
    ),
    "provider": section(
        "Who publishes it.",
        required=True,
        name=Field("text", "The publisher's name.", required=True),
        kind=Field("text", "It is repository.", required=True, rule=exactly("repository")),
    ),
    "provenance": section(
        "Where this manifest says that it came from.",
        required=True,
        source_ref=Field("text", "The repository, such as github:owner/repo.", required=True),
        revision=Field(
            "text", "The author's name for this revision. It is reported, and never trusted.", required=True
        ),
        manifest_path=Field("text", "This file's path from the repository's root.", required=True, rule=_PATH),
        version=Field("text", "The skill's version."),
        published_at=Field("text", "When it was published."),
        sha256=Field("text", "The SHA-256 of the entry file.", rule=Rule("be 64 hex digits", "[0-9a-fA-F]{64}")),
    ),
    "compatibility": section(
        "Where it works.",
        required=True,
        canarchy=Field("text", "The CANarchy versions, such as >=0.5.0.", required=True, rule=_RANGE),
        mcp=Field("flag", "Whether it works through CANarchy's MCP server."),
        platforms=texts("Any of linux, macos and windows."),
        python=Field("text", "The Python versions, such as >=3.11.", rule=_RANGE),
    ),
    "entry": section(
        "The file with the instructions.",
        required=True,
        path=Field("text", "Its path from the repository's root.", required=True, rule=_PATH),
        format=Field("text", "It is markdown.", required=True, rule=exactly("markdown", code=Code.ENTRY_UNSUPPORTED)),
    ),
    "inputs": section(
        "What it expects.",
        requires_context=texts("What the agent must be told."),
        accepted_artifacts=texts("The kinds of file that it takes."),
    ),
    "outputs": section(
        "What it produces.",
        expected_artifacts=texts("The results that it makes."),
        response_style=Field("text", "The shape of its answer."),
    ),
    "examples": Field(
        "list",
        "Requests that it suits, each with a prompt.",
        items=Field("mapping", required=True, short=lambda text: {"prompt": text}),
    ),
    "dependencies": _names("The names of the skills that it needs."),
    "required_tools": _names("The tools that the agent must have."),
    "supported_capture_types": texts("The capture formats that it reads."),
    "deprecation": section(
        "Says that it should no longer be used.",
        deprecated=Field("flag", "It is true unless it says false."),
        message=Field("text", "Why."),
        replacement=Field("text", "The skill to use instead."),
    )._replace(short=_short_deprecation),
    "metadata": Field("mapping", "Anything else."),
}
_CORE = ("schema_version", "skill", "provider", "provenance", "entry")


def schema() -> dict[str, Any]:
    return manifest_schema(f"A {SCHEMA_VERSION} manifest.", FIELDS, typed=False)


def wants(names: Collection[str]) -> list[str]:
    # The first test only saves time, in a source with a great many files.
    return sorted(name for name in names if name.endswith(("ml", "ML")) and _is_manifest_name(name))


def _is_manifest_name(name: str) -> bool:
    if name.startswith("._"):  # macOS keeps a file's attributes in `._NAME`.
        return False
    return f".{name.lower()}".endswith((".skill.yaml", ".skill.yml"))


def parse(name: str, data: bytes, limits: Limits) -> Parsed | None:
    if not _is_ours(name, data):
        return None
    return _read(data, limits)


def _is_ours(name: str, data: bytes) -> bool:
    """Whether a file is CANarchy's. `NAME.skill.yaml` always is, but other tools also have a plain `skill.yaml`."""
    if name.count(".") > 1 or mentions(data, rb"""schema_version["']?\s*:\s*["']?canarchy\."""):
        return True
    # A top-level key follows a line's start, a byte order mark, or the punctuation of a flow mapping.
    top_level_key = rb"""(?m)(?:^|[\r\xbf\xfe\xff{,])["']?%s["']?\s*:"""
    return mentions(data, top_level_key % b"skill") and mentions(data, top_level_key % b"provenance")


@errors_as_problems
def _read(data: bytes, limits: Limits) -> Parsed:
    limits.check("manifest_bytes", len(data), "The manifest")
    parsed = validate(read_yaml(text_of(data), limits), FIELDS, typed=False)
    other_schema = [problem for problem in parsed.problems if problem.code == Code.SCHEMA_UNSUPPORTED]
    if other_schema:
        # Another schema has other fields, so the rest of what is wrong would only mislead.
        return Parsed({"skill": parsed.values.get("skill", {})}, parsed.lines, other_schema)
    return parsed


def unmarked(name: str, data: bytes, beside: Set[str], limits: Limits) -> Parsed | None:
    if _is_ours(name, data):
        return None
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
        return validate(document, FIELDS, typed=False)
    return None


def _has(values: Mapping[str, Any], section: str, *keys: str) -> bool:
    """Whether `section` is a mapping with all of `keys`."""
    return isinstance(values.get(section), dict) and all(key in values[section] for key in keys)


def build(folder: Folder) -> list[Found]:
    return [_build(folder, manifest, parsed) for manifest, parsed in folder.parsed.items()]


def review(folder: Folder, manifest: str) -> list[Problem]:
    parsed = folder.parsed[manifest]
    problems = list(parsed.problems)
    declared = parsed.values.get("entry", {}).get("path")
    if declared and not _entry(folder, parsed):
        hint = "Give the file's path from the repository's root."
        problems.append(parsed.problem("entry.path", f"entry.path names {declared}, which is not a file here.", hint))
    return problems


def _build(folder: Folder, manifest: str, parsed: Parsed) -> Found:
    values = parsed.values
    problems = review(folder, manifest)
    entry_in_source = _entry(folder, parsed)
    is_only_manifest = len(folder.parsed) == 1
    if not entry_in_source or any(problem.code for problem in problems):
        name = values.get("skill", {}).get("name") or re.sub(r"(?i)\.?skill\.ya?ml$", "", manifest)
        broken = folder.broken(name, manifest, problems)
        return broken if is_only_manifest else broken._replace(subpath=broken.manifest_in_source)

    is_whole_folder = is_only_manifest and within(entry_in_source, folder.path) is not None
    top = folder.path if is_whole_folder else parent(entry_in_source)
    entry = within(entry_in_source, top)
    assert entry
    about = values["skill"]
    provenance = values["provenance"]
    package = folder.package(
        manifest,
        [*problems, *_deprecation(parsed)],
        name=about["name"].strip(),
        description=one_line(about["description"]),
        entry=entry,
        metadata=_metadata(values),
        version=provenance.get("version"),
        publisher=values["provider"]["name"],
        tags=about["tags"],
        dependencies=names_in(values.get("dependencies", ())),
        mounts=[entry],
        entry_sha256=provenance.get("sha256", "").lower() or None,
    )
    if not is_whole_folder:
        layout = _layout_around_entry(folder, manifest, entry_in_source)
        package = package._replace(subpath=package.manifest_in_source, layout=layout)
    if "" in package.layout or entry == ENTRY:
        return agent_skill.with_companion(package, agent_skill.beside(folder.source, top))
    return package


def _layout_around_entry(folder: Folder, manifest: str, entry: str) -> dict[str, str]:
    """Returns the layout of a skill whose manifest has no folder to itself.

    The skill is the manifest and the entry's folder or, where other skills share that folder, the entry alone.
    """
    manifest_in_source = join(folder.path, manifest)
    top = parent(entry)
    if top == folder.path or folder.source.once(_skills_per_folder)[top] > 1:
        return {base(entry): entry, manifest: manifest_in_source}
    return {"": top, manifest: manifest_in_source}


def _metadata(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a manifest's fields with its core sections flattened."""
    return {
        "domains": [],
        "capabilities": [],
        **{key: value for key, value in values["skill"].items() if key != "name"},
        "provider_kind": values["provider"]["kind"],
        **values["provenance"],
        "entry_path": values["entry"]["path"],
        "entry_format": values["entry"]["format"],
        **{key: value for key, value in values.items() if key not in _CORE},
    }


def _entry(folder: Folder, parsed: Parsed) -> str | None:
    """Returns the path of a manifest's entry in the source, or None if there is no such file.

    `entry.path` counts from the repository's root. A skill may have been moved or copied with its manifest, though,
    so the entry is first looked for at the same distance from the manifest as the two declared paths have.
    """
    declared = parsed.values.get("entry", {}).get("path")
    if not declared:
        return None
    declared_manifest = parsed.values.get("provenance", {}).get("manifest_path", "")
    declared_folder = parent(normalized(declared_manifest))
    from_manifest = posixpath.relpath(f"/{declared}", f"/{declared_folder}")
    for path in (follow(folder.path, from_manifest), follow("", declared)):
        if path and folder.source.is_file(path):
            return path
    return None


def _skills_per_folder(source: Surroundings) -> Counter[str]:
    """Counts, for each folder of the source, the skills that have their manifest or their entry in it."""
    counts = Counter[str]()
    for folder in source.every_folder(NAME):
        for parsed in folder.parsed.values():
            entry = _entry(folder, parsed)
            counts.update({folder.path, parent(entry) if entry else folder.path})
    return counts


def _deprecation(parsed: Parsed) -> list[Problem]:
    """Returns a warning if the manifest says that the skill is deprecated."""
    notice = parsed.values.get("deprecation")
    if notice is None or not notice.get("deprecated", True):
        return []
    instead = f"Use {notice['replacement']} instead." if "replacement" in notice else ""
    message = one_line(f"{parsed.values['skill']['name']} is deprecated. {notice.get('message', '')} {instead}")
    return [parsed.warning("deprecation", message, "")]

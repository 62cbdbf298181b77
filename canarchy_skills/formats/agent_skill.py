"""Agent Skills' `SKILL.md`. Read leniently, as agents do; `published_rules` applies the specification."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Set
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from canarchy_skills.formats import frontmatter
from canarchy_skills.formats.base import Folder, Parsed, Surroundings, common_metadata, spelling_of
from canarchy_skills.formats.documents import (
    errors_as_problems,
    mapping_in,
    read_yaml_file,
    text_in,
    text_of,
)
from canarchy_skills.formats.fields import FLAGS, Field, Rule, manifest_schema, validate
from canarchy_skills.model.errors import Code, Problem
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, IRREGULAR, LONGEST_DESCRIPTION, Found, Package
from canarchy_skills.model.paths import parent, slug
from canarchy_skills.model.text import as_text
from canarchy_skills.model.wording import one_line

NAME = "agent-skill"
CODEX_POLICY = "agents/openai.yaml"

_NO_POLICY = Parsed({})
_OPENING_LENGTH = 4 * LONGEST_DESCRIPTION
# What is left of frontmatter that has lost its opening line, or slipped below a title. Its fields must not be ignored.
_STRAY_FIELD = re.compile(r"(?m)^(#+ )?description:|^(#+ |---\n)name:")
_LONGEST_NAME = 64
_NAME = Rule(
    "be lower-case letters and digits, with single hyphens between them",
    r"[^\x00-/:-`{-\x7f]+(-[^\x00-/:-`{-\x7f]+)*",
    lambda name: name == name.lower() and slug(name) == unicodedata.normalize("NFC", name),
    fix=slug,
)
FIELDS = {
    "name": Field(
        "text", "The skill's name, which is also its folder's.", required=True, rule=_NAME, most=_LONGEST_NAME
    ),
    "description": Field("text", "What it does, and when to use it.", required=True, most=LONGEST_DESCRIPTION),
    "license": Field("text", "The licence's name, or the file that holds it.", ignorable=True),
    "compatibility": Field("text", "What it needs of its surroundings.", most=500),
    "metadata": Field("mapping", "Anything else.", ignorable=True),
    "allowed-tools": Field("any", "The tools that it may use without asking."),
}
# Fields beyond the specification, by the agent that documents them. They work only at the top level.
_INVOCATION = ("disable-model-invocation", "user-invocable")
AGENT_FIELDS = {
    "Claude Code": (
        *_INVOCATION,
        *("agent", "argument-hint", "arguments", "background", "context", "disallowed-tools"),
        *("effort", "hooks", "model", "paths", "shell", "when_to_use"),
    ),
    "Copilot": (*_INVOCATION, "argument-hint", "context"),
    "Cursor": ("disable-model-invocation", "color", "globs", "icon", "paths"),
    "Ghostlyn": ("activate",),
    "OpenClaw": (*_INVOCATION, "command-arg-mode", "command-dispatch", "command-tool", "homepage"),
}
DOCUMENTED = frozenset(field for fields in AGENT_FIELDS.values() for field in fields)


def schema() -> dict[str, Any]:
    return manifest_schema("The frontmatter of a SKILL.md.", FIELDS, typed=False)


def wants(names: Collection[str]) -> list[str]:
    manifest = entry_name(names)
    if not manifest:
        return []
    if "agents" in names:
        return [manifest, CODEX_POLICY]
    return [manifest]


def entry_name(names: Collection[str]) -> str | None:
    """Returns the `SKILL.md` among a folder's names, in whatever letter case it has."""
    return ENTRY if ENTRY in names else spelling_of(ENTRY, names)


def parse(name: str, data: bytes, limits: Limits) -> Parsed:
    """Reads a file. One that lacks only a description keeps that error, and gets its opening words as one."""
    if name == CODEX_POLICY:
        return read_yaml_file(data, limits)
    parsed = read(data, limits)
    if parsed.is_valid or name != ENTRY or len(data) > limits.entry_bytes:
        return parsed
    opening = _opening(data, parsed)
    if not opening or _STRAY_FIELD.search(opening):
        return parsed
    description = one_line(opening_words(opening))[:LONGEST_DESCRIPTION]
    return parsed._replace(values={**parsed.values, "description": description}, is_irregular=True)


def _opening(data: bytes, invalid: Parsed) -> str:
    """Returns the start of the body, if the file has frontmatter with no other error, or starts with a heading."""
    text = as_text(data) or ""
    if [problem.field for problem in invalid.problems if problem.code] == ["description"]:
        return frontmatter.body(text).lstrip()[:_OPENING_LENGTH]
    opening = text.lstrip()[:_OPENING_LENGTH]
    return opening if re.match(r"#+ +\S", opening) else ""


def opening_words(markdown: str) -> str:
    """Returns a text up to the end of its first paragraph, with the headings above that as sentences."""
    sentences = []
    for block in re.split(r"\n[ \t]*\n", markdown[:_OPENING_LENGTH].strip()):
        lines = block.split("\n")
        sentences += [f"{line.strip('# .')}." if line.startswith("#") else line for line in lines]
        if not all(line.startswith("#") for line in lines):
            break
    return " ".join(sentences)


@errors_as_problems
def read(data: bytes, limits: Limits) -> Parsed:
    """Returns the frontmatter of a `SKILL.md`, with whatever is wrong with it."""
    limits.check("entry_bytes", len(data), "The file")
    parsed = frontmatter.read(text_of(data), limits)
    if text_in(parsed.values.get("description")):
        return parsed
    hint = "Add a `description:` line that says what the skill does, and when to use it."
    problem = parsed.problem("description", "description is missing.", hint)
    return parsed._replace(problems=[*parsed.problems, problem])


def unmarked(name: str, data: bytes, beside: Set[str], limits: Limits) -> None:
    """Its name is all that marks a `SKILL.md`."""


def build(folder: Folder) -> list[Found]:
    manifest = entry_name(folder.parsed)
    if not manifest:
        return []
    parsed = folder.parsed[manifest]
    values = parsed.values
    name = text_in(values.get("name"))
    description = text_in(values.get("description"))
    if not description:
        return [folder.broken(name, manifest, parsed.problems)]
    if parsed.is_irregular and _is_inside_a_skill(folder):
        return [folder.broken(name, manifest, strictly(parsed))]
    extra = mapping_in(values.get("metadata"))
    tags = list(dict.fromkeys([*_words(values.get("tags")), *_words(extra.get("tags"))]))
    common = common_metadata(folder.path, manifest, manifest, description, tags)
    if parsed.is_irregular:
        common[IRREGULAR] = True
    codex_policy = folder.parsed.get(CODEX_POLICY, _NO_POLICY)
    has_name = bool(slug(name))
    package = folder.package(
        manifest,
        [problem._replace(code=None) for problem in parsed.problems],
        name=name if has_name else folder.name,
        description=description,
        entry=manifest,
        metadata={**values, **common, "compatibility": values.get("compatibility") or {}},
        version=text_in(values.get("version") or extra.get("version")) or None,
        publisher=text_in(values.get("author") or extra.get("author")) or None,
        tags=tags,
        dependencies=dependencies(values),
        explicit_only=is_explicit_only(values, codex_policy.values),
        discoverable=manifest == ENTRY and has_name,
        mounts=[manifest],
    )
    return [package]


def _is_inside_a_skill(folder: Folder) -> bool:
    """Whether a folder above this one has a `SKILL.md`. An irregular one is then a chapter of that skill."""
    path = folder.path
    while path:
        path = parent(path)
        if entry_name(folder.source.children(path)):
            return True
    return False


def dependencies(frontmatter: Mapping[str, Any]) -> list[str]:
    """Returns the skills in `depends-on`. Authors use `dependencies` and `requires` for packages and tools."""
    return _words(frontmatter.get("depends-on") or mapping_in(frontmatter.get("metadata")).get("depends-on"))


def is_explicit_only(frontmatter: Mapping[str, Any], codex: Mapping[str, Any]) -> bool:
    """Whether the frontmatter, or Codex's policy file, forbids the model to invoke the skill."""
    allowed = mapping_in(codex.get("policy")).get("allow_implicit_invocation")
    return flag(frontmatter.get("disable-model-invocation")) is True or flag(allowed) is False


def beside(source: Surroundings, path: str) -> Package | None:
    """Returns the skill of the valid `SKILL.md` in a folder that another format has claimed."""
    for item in build(source.folder(NAME, path)):
        if isinstance(item, Package) and not item.is_irregular:
            return item
    return None


def with_companion(package: Package, companion: Package | None) -> Package:
    """Returns another format's package, with what the `SKILL.md` beside its manifest says to agents."""
    if not companion:
        return package
    return package._replace(
        dependencies=[*package.dependencies, *companion.dependencies],
        explicit_only=companion.explicit_only,
        discoverable=companion.discoverable,
    )


def review(folder: Folder, manifest: str) -> list[Problem]:
    parsed = folder.parsed[manifest]
    problems = strictly(parsed)
    if parsed.lines:
        packaging = folder.source.packaging
        is_flat_archive = packaging is not None and not packaging.wrapper and not folder.path
        problems += published_rules(parsed, None if is_flat_archive else folder.name)
    if _has_gpt_name(folder, parsed):
        problems = [problem for problem in problems if problem.field != "name"]
    if manifest != ENTRY:
        problems.append(Problem(None, f"most agents look only for {ENTRY}.", f"Rename the file to {ENTRY}."))
    return problems


def strictly(parsed: Parsed) -> list[Problem]:
    """Returns a file's problems, with each that is about the whole file as an error: many agents skip such a file."""
    return [
        problem if problem.code or problem.field else problem._replace(code=Code.MANIFEST_INVALID)
        for problem in parsed.problems
    ]


def _has_gpt_name(folder: Folder, parsed: Parsed) -> bool:
    """Whether the name is that of a GPT manifest beside it, which may have underscores and must be repeated as is."""
    manifests = folder.source.folder("gpt", folder.path).parsed.values()
    if "name" not in parsed.values:
        return False
    return any(manifest.values.get("skill_name") == parsed.values["name"] for manifest in manifests)


def published_rules(parsed: Parsed, folder_name: str | None) -> list[Problem]:
    """Returns how readable frontmatter falls short of the Agent Skills specification, and of what agents add to it."""
    specified = {key: value for key, value in parsed.values.items() if key in FIELDS}
    checked = validate(Parsed(specified, parsed.lines), FIELDS, typed=False)
    already_reported = {problem.field for problem in parsed.problems if problem.code}
    problems = [problem for problem in checked.problems if problem.field not in already_reported]
    problems += _ineffective_fields(parsed)
    name = text_in(parsed.values.get("name"))
    if name and folder_name and unicodedata.normalize("NFKC", name) != unicodedata.normalize("NFKC", folder_name):
        message = f"name is {name!r}, and its folder is {folder_name!r}."
        problems.append(parsed.problem("name", message, "Give both the same name."))
    return problems


@lru_cache(maxsize=256)  # A publisher's own fields are in each of its skills.
def _hint_for_field(key: str) -> str:
    nearest = get_close_matches(key.lower(), FIELDS.keys() | DOCUMENTED, n=1, cutoff=0.85)
    return f"Did you mean {nearest[0]}?" if nearest else "Move it under `metadata:`."


def _ineffective_fields(parsed: Parsed) -> Iterator[Problem]:
    """Yields a warning for each field that no agent documents, and for each flag that is where no agent looks."""
    for key in parsed.values:
        if key not in FIELDS and key not in DOCUMENTED:
            message = f"{key} is not in the Agent Skills specification, and some agents refuse it."
            yield parsed.warning(key, message, _hint_for_field(key))
    for key in _INVOCATION:
        if key in mapping_in(parsed.values.get("metadata")) and key not in parsed.values:
            message = f"{key} has no effect under metadata."
            yield parsed.warning(f"metadata.{key}", message, "Move it to the top level of the frontmatter.")


def published_name(name: str) -> str:
    """Returns the nearest name that the specification allows."""
    words = slug(name).replace("_", " ").replace("-", " ").split()
    return "-".join(words)[:_LONGEST_NAME].rstrip("-")


def flag(value: object) -> bool | None:
    """Returns what a field says as a boolean, or None if it is neither true nor false."""
    return FLAGS.get(str(value).lower())


def _words(value: object) -> list[str]:
    """Returns the texts in a list, which may also be written as `a, b`."""
    if isinstance(value, str):
        value = value.strip("[]").split(",")
    if not isinstance(value, list):
        return []
    return [word for word in map(text_in, value) if word]

"""`init`: a new skill that is valid as it stands, or a manifest for a `SKILL.md` that has none."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from canarchy_skills import formats
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.disk.files import StrPath, absolute, write_atomically
from canarchy_skills.formats import agent_skill, bundle, canarchy, frontmatter, gpt
from canarchy_skills.formats.base import Parsed
from canarchy_skills.formats.documents import json_file, text_in
from canarchy_skills.gitconfig.reader import read_config
from canarchy_skills.gitconfig.work_tree import WorkTree, find_work_tree
from canarchy_skills.library import Library
from canarchy_skills.model.errors import Code, Problem, SkillError, disk_errors
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, Package
from canarchy_skills.model.paths import fits_windows
from canarchy_skills.model.source import owner
from canarchy_skills.model.text import as_text
from canarchy_skills.model.wording import one_line
from canarchy_skills.references.reference import parse

# The text that `init` writes for an author to replace.
_SUMMARY = "Say what this skill does."
_DESCRIPTION = f"{_SUMMARY} Use when asked for it, in the words that people really use."
_STEPS = """\
1. Give the steps in order, with exact commands.
2. Say what the result looks like, and how to check it.
"""
# The manifest fields that `init` fills with a placeholder, by format.
_PLACEHOLDER_FIELDS = {
    "canarchy": {"skill.summary": _SUMMARY, "skill.description": _DESCRIPTION},
    "bundle": {"description": _DESCRIPTION},
}
# Each {field} that starts a line stands for a whole line, with its line end.
_CANARCHY = """\
schema_version: "canarchy.skill.v1"
skill:
  {name}  {summary}  {description}  tags: [{tag}]
provider:
  {publisher}  kind: repository
provenance:
  {source_ref}  revision: main
  {manifest_path}  version: "0.1.0"
compatibility:
  canarchy: ">=0.5.0"
entry:
  {path}  format: markdown
"""


@dataclass(frozen=True)
class Started:
    """The skill that `init` made."""

    name: str
    format: str
    path: Path
    files: Sequence[str]
    """Those that were written."""


def init(library: Library, path: StrPath, format: str = "canarchy") -> Started:
    """Writes a skill in the folder `path`, whose last part is the skill's name. No file is overwritten."""
    folder = absolute(path)
    _check_name(folder.name, format)
    with disk_errors():
        files = _files(folder, format, library.settings.limits)
        missing = {name: text for name, text in files.items() if not _has_text(folder / name, text)}
        other_manifests = [name for name in _manifests_in(folder, format) if name not in files]
        for name in (*other_manifests, *missing):
            if os.path.lexists(folder / name):
                hint = "Choose another name."
                raise SkillError(Code.CONFLICT, f"{folder / name} is there already.", hint, path=str(folder / name))
        for name, text in missing.items():
            write_atomically(folder / name, text.encode())
    return Started(folder.name, format, folder, list(missing))


def _check_name(name: str, format: str) -> None:
    problems = agent_skill.published_rules(Parsed({"name": name, "description": _DESCRIPTION}), None)
    must_be_ascii = format == gpt.NAME
    if not problems and fits_windows(name) and (name.isascii() or not must_be_ascii):
        return
    letters = "a-z" if must_be_ascii else "lower-case letters"
    rule = f"A name has up to 64 {letters}, digits and single hyphens, and is not reserved on Windows."
    nearest = agent_skill.published_name(name)
    hint = f"Try {nearest}." if nearest and nearest != name else "Choose another name."
    raise SkillError(Code.INVALID_ARGUMENTS, f"{name!r} cannot be a skill's name. {rule}", hint)


def _files(folder: Path, format: str, limits: Limits) -> dict[str, str]:
    """Returns the text of each file of the new skill. A `SKILL.md` that is there already gets only a manifest."""
    prefix = f"skills/{folder.name}/" if format == bundle.NAME else ""
    if format == agent_skill.NAME:
        return {ENTRY: _new_entry(folder.name)}
    existing = _manifests_in(folder / prefix, agent_skill.NAME)
    if not existing:
        entry = prefix + ENTRY
        return {entry: _new_entry(folder.name), **_new_manifest(format, folder, entry, _DESCRIPTION)}
    entry = prefix + existing[0]
    written = agent_skill.read((folder / entry).read_bytes(), limits).values.get("description")
    return _new_manifest(format, folder, entry, text_in(written) or _DESCRIPTION)


def _manifests_in(folder: Path, format: str) -> list[str]:
    if not folder.is_dir():
        return []
    return formats.load(format).wants(os.listdir(folder))


def _has_text(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _new_entry(name: str) -> str:
    head = f"{frontmatter.line('name', name)}description: {_DESCRIPTION}\n"
    title = name.replace("-", " ").capitalize()
    return f"---\n{head}---\n\n# {title}\n\n{_STEPS}"


def _new_manifest(format: str, folder: Path, entry: str, description: str) -> dict[str, str]:
    """Returns the text of the format's manifest, under its file name."""
    name = folder.name
    match format:
        case canarchy.NAME:
            return {f"{name}.skill.yaml": _canarchy_manifest(folder, entry, description)}
        case gpt.NAME:
            fields = {"skill_name": name, "version": "0.1.0", "primary_file": entry, "load_sequence": [entry]}
            return {gpt.MANIFEST: json_file(fields).decode()}
        case bundle.NAME:
            fields = {"name": name, "description": description, "examples": [], "dependencies": []}
            return {bundle.MANIFEST: json_file(fields).decode()}
    return {}


def _canarchy_manifest(folder: Path, entry: str, description: str) -> str:
    """Returns a manifest whose paths count from the root of the repository that `folder` is, or will be, in."""
    name = folder.name
    real = folder.resolve()
    work_tree = find_work_tree(real)
    if work_tree:
        root = work_tree.root
    elif real.is_relative_to(Path.cwd()):
        root = Path.cwd()  # Outside a repository, the working folder is the likeliest to become one.
    else:
        root = real
    source_ref = _origin(work_tree) if work_tree else "local"
    from_root = real.relative_to(root)
    return _CANARCHY.format(
        name=frontmatter.line("name", name),
        summary=frontmatter.line("summary", description.partition(". ")[0].rstrip(".") + "."),
        description=frontmatter.line("description", description),
        tag=json.dumps(name, ensure_ascii=False),
        publisher=frontmatter.line("name", owner(source_ref) or "local"),
        source_ref=frontmatter.line("source_ref", source_ref),
        manifest_path=frontmatter.line("manifest_path", (from_root / f"{name}.skill.yaml").as_posix()),
        path=frontmatter.line("path", (from_root / entry).as_posix()),
    )


def _origin(work_tree: WorkTree) -> str:
    """Returns the address of the repository's remote, without its secrets, or "local" if others could not use it."""
    with suppress(ValueError, SkillError):
        source = parse(read_config(work_tree).text("remote.origin.url") or "").source
        if source and not source.path:
            return source.address
    return "local"


def leftover_placeholders(tree: Tree, package: Package, manifest: Parsed) -> Iterator[Problem]:
    """Yields a warning for each placeholder that a manifest still has after its instructions were written."""
    for field, placeholder in _PLACEHOLDER_FIELDS.get(package.format, {}).items():
        value = package.metadata.get(field.removeprefix("skill."), "")
        if one_line(value) == placeholder and _is_edited(tree, package):
            message = f"{field} is still the placeholder that `skills init` wrote."
            yield manifest.warning(field, message, "Say what the skill does: `skills search` shows this text.")


def _is_edited(tree: Tree, package: Package) -> bool:
    """Whether any of the skill's instructions differ from what `init` wrote."""
    for path in (*package.mounts, *package.members.values()):
        node = tree.find(package.in_source(path))
        if not node:
            return True
        text = as_text(tree.read(node.entry, path)) or ""
        _title, _, steps = frontmatter.body(text).partition("\n")
        if _DESCRIPTION not in one_line(text) or one_line(steps) != one_line(_STEPS):
            return True
    return False

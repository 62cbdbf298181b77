"""Normalises an installed copy that agents would skip, or would find no description in.

Each of these makes Codex, OpenCode or Gemini CLI pass over a `SKILL.md` that we can read: a BOM, anything before the
opening `---`, a longer closing line, lines that end in CR alone, YAML that is not valid, a name or a description that
YAML reads as a number or a list, and `metadata` that is not a mapping. The specification also wants the folder's name.

Most skills need nothing, and that is told without importing `yaml`.
"""

import re
from codecs import BOM_UTF8
from collections import Counter

from canarchy_skills.formats.frontmatter_parts import split_frontmatter, split_frontmatter_bytes
from canarchy_skills.install.copy import Copy
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, GPT, LONGEST_DESCRIPTION, Package
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.text import as_text, decode
from canarchy_skills.model.wording import one_line

_NOT_TEXT = re.compile(r"(?m)^(name|description):\s*(?:[\[{]|- |(?:[\d.]+|true|false)[ \t]*$)")


def normalised(copy: Copy, limits: Limits) -> Copy:
    """Returns a copy as agents need it. Most are returned as they are."""
    data = copy.read(ENTRY)
    if not _is_surely_normal(data, copy.name, copy.package):
        entry = _normalised_entry(data, copy.name, _fuller_description(copy.package, copy.read_package, limits), limits)
        if entry != data:
            return copy.fixed({ENTRY: entry})
    return copy


def _is_surely_normal(data: bytes, name: str, package: Package) -> bool:
    """Whether a `SKILL.md` is sure to need nothing. If its YAML were not valid, the skill would have a warning."""
    parts = split_frontmatter_bytes(data)
    if not parts or not parts.is_plain or package.warnings:
        return False
    yaml = parts.yaml.replace("\r\n", "\n")
    if not package.is_agent_skill:  # Its warnings and metadata are its manifest's, so the text itself has to tell.
        lines = yaml.splitlines()
        return package.discoverable and f"name: {name}" in lines and all(map(_is_line_of_words, lines))
    has_name = package.metadata.get("name") == name
    return has_name and _is_mapping(package.metadata.get("metadata")) and not _NOT_TEXT.search(yaml)


def _is_line_of_words(line: str) -> bool:
    """Whether a line of YAML is surely a key and its text."""
    is_plain = re.fullmatch(r"(?!metadata:)[\w-]+: [A-Za-z][^:#]*", line)
    return bool(is_plain) and line.isprintable() and not _NOT_TEXT.search(line)


def _is_mapping(value: object) -> bool:
    return value is None or isinstance(value, dict)


def _normalised_entry(data: bytes, name: str, description: str | None, limits: Limits) -> bytes:
    """Returns a `SKILL.md` with as little changed as can be. A `description` replaces its own."""
    from canarchy_skills.formats import frontmatter

    original = decode(data)
    values = frontmatter.read(original, limits).values
    text = frontmatter.as_valid_yaml(original, limits)
    parts = split_frontmatter(text)
    assert parts
    changes = {key: values[key] for key in _NOT_TEXT.findall(parts.yaml) if key in values}
    if values.get("name") != name:
        changes["name"] = name
    if description:
        changes["description"] = description
    if not _is_mapping(values.get("metadata")):
        changes["metadata"] = {"value": values["metadata"]}
    for key, value in changes.items():
        text = frontmatter.with_field(text, key, value, limits)
    without_bom = data.removeprefix(BOM_UTF8)
    as_written = split_frontmatter_bytes(without_bom)
    if text == original and as_written and as_written.is_plain:
        return without_bom  # With its own line ends.
    return text.encode()


def _fuller_description(package: Package, read: Read, limits: Limits) -> str | None:
    """Returns a description for a skill that has none: for a GPT skill its entry's own, or else the first paragraph."""
    if package.is_agent_skill and package.is_irregular:
        from canarchy_skills.formats import agent_skill

        return None if agent_skill.read(read(package.manifest), limits).is_valid else package.description
    is_made_of_name = package.description.partition(": ")[0] == package.name
    if package.format != GPT or package.discoverable or not is_made_of_name or not package.entry:
        return None
    from canarchy_skills.formats import agent_skill, frontmatter

    data = read(package.entry)
    parsed = agent_skill.read(data, limits)
    if parsed.is_valid:
        about = parsed.values["description"]
    else:
        about = agent_skill.opening_words(frontmatter.body(as_text(data) or ""))
    if not about:
        return None
    return one_line(f"{package.description}. {about}")[:LONGEST_DESCRIPTION]


def denormalised(edited: bytes, *, installed: bytes, source: bytes) -> bytes:
    """Returns `edited` with the source's own text for each part of the frontmatter that is as it was installed.

    If the source does not start with frontmatter, the edits rest on the one that it was given. Only its name is undone.
    """
    if b"\r" not in installed:
        source = source.replace(b"\r\n", b"\n")
    as_installed = dict(_parts(installed))
    in_source = dict(_parts(source))
    edited_parts = _parts(edited)
    if not edited_parts:
        return edited
    is_irregular = not in_source or b"<!--" in in_source["opening"]
    result = []
    for key, text in edited_parts:
        is_unedited = text == as_installed.get(key)
        if is_unedited and (key == (b"name", 1) or not is_irregular):
            text = in_source.get(key, b"")
        result.append(text)
    return b"".join(result)


def _parts(data: bytes) -> list[tuple[object, bytes]]:
    """Cuts a file into its opening, each field, its closing line and its body, with a key for each."""
    without_bom = data.removeprefix(BOM_UTF8)
    sections = split_frontmatter_bytes(without_bom)
    if not sections:
        return []
    opening, fields, closing, body = (part.encode(errors="surrogateescape") for part in sections)
    parts: list[tuple[object, bytes]] = [("opening", data.removesuffix(without_bom) + opening)]
    seen: Counter[bytes] = Counter()
    for field in re.split(rb"(?m)^(?=[^\s-])", fields):
        name = field.partition(b":")[0].strip()
        seen[name] += 1  # A name may be there twice.
        parts.append(((name, seen[name]), field))
    return [*parts, ("closing", closing), ("body", body)]

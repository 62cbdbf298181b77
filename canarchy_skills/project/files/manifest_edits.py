"""Edits a `skills.toml` with tomlkit. People write that file, so an edit keeps its comments, order and layout."""

from collections.abc import Mapping, Sequence

import tomlkit
from tomlkit import TOMLDocument
from tomlkit.items import InlineTable, String, Table

Fields = Mapping[str, str | bool | list[str]]
"""The keys of one line, such as a skill's `ref`."""


def set_version(document: TOMLDocument, version: int) -> None:
    if document.get("version") != version:
        document["version"] = version


def append_agents(document: TOMLDocument, agents: Sequence[str]) -> None:
    listed = document.setdefault("agents", [])
    listed.multiline("#" in listed.as_string())  # Else tomlkit may append inside a comment.
    listed.extend(agents)


def append_skills(document: TOMLDocument, new: Mapping[str, Fields]) -> None:
    """Adds skills that the file lacks. tomlkit scans a table for each key that it adds, so most go in as text."""
    names = list(new)
    for position, name in enumerate(names):
        write_line(document, "skills", name, new[name])
        skills = document["skills"]
        has_own_header = isinstance(skills, Table) and not skills.is_super_table()
        if has_own_header:
            trivia = skills.item(name).trivia
            lines = [f"{tomlkit.key(rest).as_string()} = {_as_text(new[rest])}" for rest in names[position + 1 :]]
            trivia.trail = "".join(f"\n{trivia.indent}{line}" for line in lines) + "\n"
            return


def write_line(document: TOMLDocument, table: str, key: str, fields: Fields) -> None:
    # Looked up for each skill: tomlkit's view of a table written in several places goes stale on a change.
    lines = document.setdefault(table, tomlkit.table())
    old = lines.get(key)
    if old is not None and not isinstance(old, String | InlineTable):  # A table of its own, with its comments.
        old.update({field: value for field, value in fields.items() if old.get(field) != value})
        for field in old.keys() - fields.keys():
            del old[field]
    elif fields.keys() == {"ref"}:
        lines[key] = fields["ref"]
    else:
        lines[key] = tomlkit.value(_as_text(fields))


def _as_text(fields: Fields) -> str:
    """Returns a line's value: a reference alone, or else an inline table."""
    if fields.keys() == {"ref"}:
        return tomlkit.item(fields["ref"]).as_string()
    pairs = ", ".join(f"{field} = {tomlkit.item(value).as_string()}" for field, value in fields.items())
    return f"{{ {pairs} }}"

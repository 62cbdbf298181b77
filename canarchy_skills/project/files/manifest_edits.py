"""Edits a `skills.toml` with tomlkit. People write that file, so an edit keeps its comments, order and layout."""

from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit import TOMLDocument
from tomlkit.items import InlineTable, String, Table

Fields = Mapping[str, Any]
"""The keys of one line, such as a skill's `ref`."""


def edit(document: TOMLDocument, version: int | None, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Makes a document that has the content `old` say `new`. No agent is ever removed."""
    if version and document.get("version") != version:
        document["version"] = version
    if new["agents"] != old["agents"]:
        listed = document.setdefault("agents", [])
        listed.multiline("#" in listed.as_string())  # Else tomlkit may append inside a comment.
        listed.extend(agent for agent in new["agents"] if agent not in (old["agents"] or ()))
    for table in ("follow", "skills", "dependencies"):
        _edit_table(document, table, old[table], new[table])


def _edit_table(document: TOMLDocument, table: str, old: Mapping[str, Fields], new: Mapping[str, Fields]) -> None:
    for key, fields in new.items():
        if key in old and old[key] != fields:
            _write_line(document, table, key, fields)
    _append_lines(document, table, {key: fields for key, fields in new.items() if key not in old})
    for key in old.keys() - new.keys():
        document.get(table, {}).pop(key)
    if old and not new and table != "skills":
        document.pop(table, None)


def _append_lines(document: TOMLDocument, table: str, new: Mapping[str, Fields]) -> None:
    """Adds lines that a table lacks. tomlkit scans a table for each key that it adds, so most go in as text."""
    keys = list(new)
    for position, key in enumerate(keys):
        _write_line(document, table, key, new[key])
        lines = document[table]
        has_own_header = isinstance(lines, Table) and not lines.is_super_table()
        if has_own_header:
            trivia = lines.item(key).trivia
            texts = [f"{tomlkit.key(rest).as_string()} = {_as_text(new[rest])}" for rest in keys[position + 1 :]]
            trivia.trail = "".join(f"\n{trivia.indent}{text}" for text in texts) + "\n"
            return


def _write_line(document: TOMLDocument, table: str, key: str, fields: Fields) -> None:
    # Looked up for each skill: tomlkit's view of a table written in several places goes stale on a change.
    lines = document.setdefault(table, tomlkit.table())
    old = lines.get(key)
    if old is not None and not isinstance(old, String | InlineTable):  # A table of its own, with its comments.
        values = {field: list(value) if isinstance(value, tuple) else value for field, value in fields.items()}
        old.update({field: value for field, value in values.items() if old.get(field) != value})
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

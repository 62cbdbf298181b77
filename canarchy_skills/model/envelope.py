"""The JSON envelope that the command line and the MCP server both answer with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from canarchy_skills.model.errors import Fault


def envelope(command: str, data: object, warnings: Iterable[str], faults: Iterable[Fault]) -> dict[str, Any]:
    """Returns a command's result in the envelope, ready for `json.dumps`."""
    errors = plain(list(faults))
    return {
        "ok": not errors,
        "command": command,
        "data": plain(data),
        "warnings": list(warnings),
        "errors": errors,
    }


def plain(value: Any) -> Any:
    """Returns a value in JSON's own types. A path becomes text.

    A record becomes an object of its fields in their order, without those that have `repr=False`. So a field's name is
    part of the output. A record whose JSON has another shape defines `to_json`.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "to_json"):
        return plain(value.to_json())
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value) if field.repr}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value)

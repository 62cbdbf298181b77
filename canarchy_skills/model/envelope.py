"""The JSON envelope that the command line and the MCP server both answer with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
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
    """Returns a value in JSON's own types. A record becomes its `printed_fields`, unless it has a `to_json`."""
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "to_json"):
        return plain(value.to_json())
    if names := printed_fields(value.__class__):
        return {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value)


@cache
def printed_fields(kind: Any) -> Sequence[str]:
    """Returns the keys of a record class's JSON, in order, or nothing for any other type.

    They are the names in its `PRINTED` or, by default, those of its fields that do not have `repr=False`.
    """
    if hasattr(kind, "PRINTED"):
        return tuple(kind.PRINTED)
    if is_dataclass(kind):
        return tuple(field.name for field in fields(kind) if field.repr)
    return getattr(kind, "_fields", ())

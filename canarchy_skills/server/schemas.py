"""The tools' output schemas, which are made from the fields of the result classes.

A result's `to_json` must therefore give exactly its fields, but for those marked `repr=False`, or else the
fields and properties that it lists in `PRINTED`.
The server's tests check that for every class in a schema.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from canarchy_skills.model.errors import Fault


class NoData(BaseModel):
    """The data of a call that failed outright."""

    model_config = ConfigDict(extra="forbid")


def envelope_of(data: type) -> Any:
    """Returns the type of a tool's results. Clients check failures against it too."""
    fields = {
        "ok": bool,
        "command": str,
        "data": data | NoData,
        "warnings": Sequence[str],
        "errors": Sequence[Fault],
    }
    return _model(f"{data.__name__}Envelope", fields)


def _model(name: str, fields: Mapping[str, Any]) -> Any:
    """Returns a pydantic model in which each of `fields` is required."""
    required: dict[str, Any] = {field: (_json_type(kind), ...) for field, kind in fields.items()}
    return create_model(name, **required)


@cache
def _json_type(kind: Any) -> Any:
    """Returns the type that a value of this kind has in the envelope."""
    origin = get_origin(kind)
    arguments = tuple(map(_json_type, get_args(kind)))
    if origin in (Union, UnionType):
        return Union[arguments]  # noqa: UP007 (the members are known only now)
    if origin is Sequence:
        return GenericAlias(list, arguments)
    if origin is Mapping:
        return GenericAlias(dict, arguments)
    if kind is Path:
        return str
    if _is_result_class(kind):
        return _model(kind.__name__, _printed_fields(kind))
    return kind


def _is_result_class(kind: Any) -> bool:
    is_named_tuple = hasattr(kind, "_fields")
    return is_named_tuple or dataclasses.is_dataclass(kind)


def _printed_fields(result_class: type) -> dict[str, Any]:
    fields = get_type_hints(result_class)
    if hasattr(result_class, "PRINTED"):
        return {
            name: fields.get(name) or get_type_hints(getattr(result_class, name).fget)["return"]
            for name in result_class.PRINTED
        }
    if dataclasses.is_dataclass(result_class):
        for field in dataclasses.fields(result_class):
            if not field.repr:
                del fields[field.name]
    return fields

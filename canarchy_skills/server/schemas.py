"""The tools' output schemas, which are made from the fields of the result classes.

A result's own `to_json` must therefore give its `printed_fields`. The server's tests check that.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from canarchy_skills.model.envelope import printed_fields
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
    if names := printed_fields(kind):
        return _model(kind.__name__, {name: _attribute_type(kind, name) for name in names})
    return kind


def _attribute_type(record: type, name: str) -> Any:
    """Returns the type of a field, or the one that a property returns."""
    return get_type_hints(record).get(name) or get_type_hints(getattr(record, name).fget)["return"]

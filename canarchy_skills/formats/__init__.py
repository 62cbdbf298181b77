"""Bytes become skills. A folder is read by the first of `FORMATS` that claims it."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from canarchy_skills.formats.seam import Format

# Modules by name, since a cached pin or a search needs none of them. Raise a format's version
# whenever its `parse` or `build` would answer differently: their results are cached under it.
FORMATS = {
    "canarchy": 1,
    "gpt": 1,
    "bundle": 1,
    "agent-skill": 1,
}


@cache
def load(name: str) -> Format:
    return cast("Format", import_module(f"{__name__}.{name.replace('-', '_')}"))

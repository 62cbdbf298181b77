"""Reads skills out of the bytes of their manifests. A folder belongs to the first of `FORMATS` that claims it.

A new format is a module that implements `base.Format`, and a line in `FORMATS`.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from canarchy_skills.formats.base import Format

# Each format's name and version. The modules are loaded on demand, since a cached pin or a search needs none of them.
# Raise a format's version whenever its `parse` or `build` would answer differently: their results are cached under it.
FORMATS = {
    "canarchy": 3,
    "gpt": 2,
    "bundle": 2,
    "agent-skill": 5,
}
# An index that was built under these versions is still used when the cache lacks the files to build a new one.
EARLIER_FORMATS = {"canarchy": 2, "gpt": 2, "bundle": 2, "agent-skill": 2}


@cache
def load(name: str) -> Format:
    """Returns the module of the format called `name`."""
    return cast("Format", import_module(f"{__name__}.{name.replace('-', '_')}"))


def schema(name: str) -> dict[str, Any]:
    """Returns the JSON Schema of a format's manifest."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **load(name).schema()}

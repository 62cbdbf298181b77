"""Reads skills out of the bytes of their manifests. A folder belongs to the first of `FORMATS` that claims it.

A new format is a module that implements `base.Format`, and a line in `FORMATS`.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from canarchy_skills.model.errors import Problem
from canarchy_skills.model.limits import Limits

if TYPE_CHECKING:
    from canarchy_skills.formats.base import Format

# Each format's name and version. The modules are loaded on demand, since a cached pin or a search needs none of them.
# Raise a format's version whenever its `parse` or `build` would answer differently: their results are cached under it.
FORMATS = {
    "canarchy": 4,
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


def unmarked_errors(format: str, name: str, data: bytes, beside: Iterable[str], limits: Limits) -> list[Problem]:
    """Returns the errors, by line, that `Format.unmarked` finds in a file."""
    if len(data) > limits.manifest_bytes:
        return []
    parsed = load(format).unmarked(name, data, {other.lower() for other in beside}, limits)
    errors = [problem for problem in parsed.problems if problem.code] if parsed else []
    return sorted(errors, key=lambda problem: problem.line)

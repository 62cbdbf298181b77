"""Finds what was meant by references that name nothing as they are typed, by asking for their other readings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from canarchy_skills.library import provider_index
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.lookup import in_providers
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import join
from canarchy_skills.model.reference import Reference, parse
from canarchy_skills.model.spellings import other_readings

_MISSING = (Code.INVALID_ARGUMENTS, Code.NOT_FOUND, Code.REVISION_NOT_FOUND, Code.PROVIDER_NOT_FOUND)


def respelled(operation: Operation, texts: Sequence[str]) -> list[str]:
    """Returns the texts, with another reading in place of each that needs one and has one. A change is a warning."""
    meant = []
    for text in texts:
        reading = _reading_that_exists(operation, text, other_readings(text.strip()))
        if reading:
            operation.warn(f"{text} is read as {reading}.")
        meant.append(reading or text)
    return meant


def _reading_that_exists(operation: Operation, text: str, readings: Sequence[str]) -> str | None:
    """Returns the first reading that its source has, if `text` itself names nothing."""
    if not readings:
        return None
    try:
        if _exists(operation, parse(text)):
            return None
    except SkillError as error:
        if error.code == Code.AUTH_FAILED and error.detail.get("status") != 403:
            # GitLab asks for a login for any path that is no repository. A site's index or a download would not.
            readings = [reading for reading in readings if not reading.startswith(("catalog+", "archive+"))]
        elif not _says_missing(error, text):
            return None
    for reading in readings:
        with suppress(SkillError):
            ref = parse(reading)
            if ref.source and not _loses_its_skill(reading, ref) and _exists(operation, ref):
                return reading
    return None


def _loses_its_skill(reading: str, ref: Reference) -> bool:
    """Whether what follows the `#` was dropped as a page's anchor. The reading would mean more than was asked for."""
    skill = reading.partition("#")[2].partition("@")[0]
    return unquote(skill) not in (ref.skill or "")


def _says_missing(error: SkillError, text: str) -> bool:
    """Whether an error is a host's answer that there is no such thing. An outage says nothing of what was meant."""
    if error.code in (Code.FETCH_FAILED, Code.AUTH_FAILED):
        is_ssh = re.match(r"(git\+)?ssh://|\w+@", text)  # It has no statuses, and each host words its refusal anew.
        return bool(is_ssh) or error.detail.get("status") in (400, 403, 404) or "Git's protocol" in error.message
    return error.code in _MISSING


def _exists(operation: Operation, ref: Reference) -> bool:
    """Whether a source has the path or the name in `ref`. Raises if there is no such source or revision."""
    if not ref.source:
        in_providers.locate(operation, ref)
        return True
    if ref.source.kind == "catalog":
        index = provider_index.refresh(operation, SourceScope(ref.source))
        return not ref.skill or bool(index.db.named(ref.skill))
    scope = provider_index.scope_of(operation.revisions, ref)
    path = scope.folder
    snapshot_id = provider_index.resolve_scope(operation, scope).snapshot_id
    tree = operation.tree(scope.source, snapshot_id)
    if not path or tree.find(path) or tree.find(join("skills", path)) or tree.submodule_on(path):
        return True
    return bool(SourceIndex.of(operation, scope._replace(folder=""), snapshot_id).db.named(path))

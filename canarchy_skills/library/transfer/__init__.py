"""`cache export` and `cache import`.

Both replay the export's manifest: the exporter to learn which objects are needed, and the importer to check them
before anything is kept. An export is taken on trust only for what its branches and providers meant.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from canarchy_skills.disk.files import hash_file
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.library.transfer.export_file import ExportManifest


@dataclass(frozen=True)
class Transfer:
    """An export's file, and what it carries."""

    path: Path
    size: int
    sha256: str
    """Of the file, for the importer to check."""
    skills: Sequence[str]
    """The pins that were named. A provider brings all its own skills as well."""
    providers: Sequence[str]
    provider_skill_count: int
    """How many skills the providers bring."""


def describe(session: Session, manifest: ExportManifest, path: Path) -> Transfer:
    """Returns what the export at `path` carries."""
    providers = []
    skill_count = 0
    for exported in manifest.scopes:
        index = SourceIndex(session, exported.scope, exported.snapshot_id)
        if exported.is_whole or exported.scope.provider:
            providers.append(index.label)
        if exported.is_whole:
            skill_count += index.db.summary().skill_count
    pins = [str(exported.pin) for exported in manifest.pins]
    return Transfer(path, path.stat().st_size, hash_file(path), pins, providers, skill_count)

"""`receipts.json` in the state folder: what this machine installed, and which sources the user approved.

Losing it loses no file. More folders then count as the user's, and the user is asked again.
"""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from canarchy_skills.disk.files import read_if_there

_VERSION = 1


class Receipt(NamedTuple):
    """What we put in one folder."""

    skill: str
    files: Mapping[str, str]
    """The SHA-256 of each file, by path."""
    neighbours: Mapping[str, str] = {}
    """The installed names that the paths in its Markdown were rewritten for, by their places in the source."""


class InstallRecords(NamedTuple):
    """The file as it was read."""

    path: Path
    raw: bytes | None
    receipts: Mapping[Path, Receipt]
    approved_sources: frozenset[str]
    """The real paths of local sources outside the project."""
    unmanaged: frozenset[Path]
    """The user's own folders beside those. Knowing them saves searching Git's history again."""
    named_folders: frozenset[Path]
    """The global agents' folders that skills.toml named by path, and in which we still have copies."""


def read(folder: Path) -> InstallRecords:
    """Returns the records in a folder. A file that is missing, damaged or of another version has none."""
    path = folder / "receipts.json"
    return _parse(path, read_if_there(path))


@lru_cache(maxsize=2)
def _parse(path: Path, raw: bytes | None) -> InstallRecords:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        document = json.loads(raw or b"")
        if document["version"] == _VERSION:
            receipts = {Path(name): _receipt(values) for name, values in document["folders"].items()}
            unmanaged = frozenset(map(Path, document.get("unmanaged", ())))
            named_folders = frozenset(map(Path, document.get("named_folders", ())))
            return InstallRecords(path, raw, receipts, frozenset(document["confirmed"]), unmanaged, named_folders)
    return InstallRecords(path, raw, {}, frozenset(), frozenset(), frozenset())


def render(
    receipts: Mapping[str, Receipt],
    approved_sources: Collection[str],
    unmanaged: Collection[Path] = (),
    named_folders: Collection[Path] = (),
) -> bytes:
    document = {
        "version": _VERSION,
        "folders": {folder: _values(receipt) for folder, receipt in receipts.items()},
        "confirmed": sorted(approved_sources),
    }
    if unmanaged:
        document["unmanaged"] = sorted(map(str, unmanaged))
    if named_folders:
        document["named_folders"] = sorted(map(str, named_folders))
    return json.dumps(document, sort_keys=True).encode()


def _values(receipt: Receipt) -> dict[str, object]:
    values: dict[str, object] = {"skill": receipt.skill, "files": receipt.files}
    if receipt.neighbours:
        values["neighbours"] = receipt.neighbours
    return values


def _receipt(values: Any) -> Receipt:
    files = {path: file_hash for path, file_hash in values["files"].items() if isinstance(file_hash, str)}
    neighbours = {place: name for place, name in values.get("neighbours", {}).items() if isinstance(name, str)}
    return Receipt(str(values["skill"]), files, neighbours)

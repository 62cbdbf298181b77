"""What this machine remembers of a project. Losing it loses no file: more folders then count as the user's."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.project.workspace import Workspace

_VERSION = 1


class Receipt(NamedTuple):
    """What we put in one folder."""

    skill: str
    files: Mapping[str, str]
    """The SHA-256 of each file, by path."""


class Memory:
    """`confirmed` holds the local sources outside the project that the user has agreed to."""

    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.state / "receipts.json"
        self.raw = read_if_there(self.path)
        try:
            values = json.loads(self.raw or b"")
            self.receipts = {Path(path): Receipt(r["skill"], {**r["files"]}) for path, r in values["folders"].items()}
            self.confirmed: set[str] = set(values["confirmed"])
        except (ValueError, LookupError, TypeError, AttributeError):
            self.receipts, self.confirmed = {}, set()

    def rendered(self, receipts: Mapping[Path, Receipt]) -> bytes:
        folders = {str(path): receipt._asdict() for path, receipt in receipts.items()}
        values = {"version": _VERSION, "folders": folders, "confirmed": sorted(self.confirmed)}
        return json.dumps(values, sort_keys=True).encode()

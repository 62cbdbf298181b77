"""The one applier. It changes folders and files together, or not at all, even if it is killed.

New folders are built beside the agent's folder, then swapped in by renames. The journal says how far that
got, and lives in the user's state folder, where a cloned project cannot plant one. After a failure or a
kill, `recover` undoes the swaps, and leaves alone anything that the user has changed since.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from canarchy_skills.disk.files import read_if_there, remove, write_atomically
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.project.state import Receipt
from canarchy_skills.project.survey import survey

_VERSION = 1


class Swap(NamedTuple):
    path: Path
    build: Callable[[Path], None] | None
    """Fills the folder that takes the path's place. None removes it."""
    receipt: Receipt
    backup: Path | None


class Rewrite(NamedTuple):
    path: Path
    old: bytes | None
    new: bytes | None


def apply(journal: Path, swaps: Sequence[Swap], rewrites: Sequence[Rewrite]) -> None:
    if not swaps and not rewrites:
        return
    # Agents search their folders recursively, so the stage is outside them, yet on the same disk.
    stage = f".skills-{os.urandom(6).hex()}"
    moves = [
        {
            "path": str(swap.path),
            "new": swap.build and str(swap.path.parent.parent / stage / f"new-{number}"),
            "old": str(swap.path.parent.parent / stage / f"old-{number}"),
            "receipt": swap.receipt,
            "backup": swap.backup and str(swap.backup),
        }
        for number, swap in enumerate(swaps)
    ]
    paths = [*(swap.path for swap in swaps), *(rewrite.path for rewrite in rewrites)]
    entry: dict[str, Any] = {
        "version": _VERSION,
        "moves": moves,
        "rewrites": [(str(path), *(_as_text(data) for data in contents)) for path, *contents in rewrites],
        "made": sorted({str(above) for path in paths for above in path.parents if not above.exists()}, reverse=True),
    }
    try:
        _note(journal, entry, "staging")
        for swap, move in zip(swaps, entry["moves"], strict=True):
            swap.path.parent.mkdir(parents=True, exist_ok=True)
            Path(move["old"]).parent.mkdir(exist_ok=True)
            if swap.build:
                swap.build(Path(move["new"]))
            if swap.backup:
                _back_up(swap.path, swap.backup)
        _note(journal, entry, "swapping")
        for move in entry["moves"]:
            if os.path.lexists(move["path"]):
                os.rename(move["path"], move["old"])
            if move["new"]:
                os.rename(move["new"], move["path"])
        for path, old, new in rewrites:
            if read_if_there(path) != old:
                raise SkillError(Code.CONFLICT, f"{path} changed while this command ran.", "Run it again.")
            _put(path, new)
        _note(journal, entry, "done")
    finally:
        recover(journal)


def recover(journal: Path) -> None:
    """Undo what the journal has not marked as done, and clear away the stage. The caller holds the lock."""
    if not (data := read_if_there(journal)):
        return
    entry = json.loads(data)
    if entry["phase"] == "swapping":
        for path, *contents in entry["rewrites"]:
            old, new = (None if text is None else text.encode("latin-1") for text in contents)
            if read_if_there(Path(path)) == new:
                _put(Path(path), old)
        for move in entry["moves"]:
            _undo(move)
        _note(journal, entry, "undone")
    for move in entry["moves"]:
        # A backup is of no use once the folder that it copies is back in its place.
        if move["backup"] and entry["phase"] != "done" and not os.path.lexists(move["old"]):
            remove(move["backup"])
    for stage in {Path(move["old"]).parent for move in entry["moves"]}:
        remove(stage)
    for path, *_ in entry["rewrites"]:
        for leftover in Path(path).parent.glob(f".{Path(path).name}.{'[0-9a-f]' * 12}.tmp"):
            remove(leftover)
    journal.unlink()
    for folder in entry["made"] if entry["phase"] != "done" else ():
        with suppress(OSError):
            os.rmdir(folder)


def _undo(move: Any) -> None:
    path, pairs = move["path"], move["receipt"].items()
    if move["new"] and not os.path.lexists(move["new"]) and (occupant := survey(Path(path), pairs)):
        if any((name, file.sha256) not in pairs for name, file in occupant.files.items()):
            return
        os.rename(path, move["new"])
    if os.path.lexists(move["old"]) and not os.path.lexists(path):
        if move["new"]:
            os.makedirs(move["new"], exist_ok=True)  # A second run must not take the old folder for the new.
        os.rename(move["old"], path)


def _note(journal: Path, entry: dict[str, Any], phase: str) -> None:
    write_atomically(journal, json.dumps({**entry, "phase": phase}).encode(), durable=True)
    entry["phase"] = phase


def _put(path: Path, data: bytes | None) -> None:
    if data is None:
        path.unlink(missing_ok=True)
    else:
        write_atomically(path, data, durable=True)


def _back_up(path: Path, backup: Path) -> None:
    import shutil

    backup.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.copytree(path, backup, symlinks=True)
    else:
        shutil.copy2(path, backup, follow_symlinks=False)


def _as_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode("latin-1")

"""The one applier. It changes folders and files together, or not at all, even if it is killed.

Everything new is built in a stage on the same disk, then swapped in by renames. The journal lists the swaps, and
its file's name says how far they got, so neither going on nor going back needs room on the disk. It lives in the
user's state folder, where a cloned project cannot plant one. Undoing leaves alone what the user has changed since.
"""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import SCRATCH_PREFIX, read_if_there, remove, write_atomically
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.project.survey import survey

_PHASES = _STAGING, _SWAPPING, _DONE = "staging.json", "swapping.json", "done.json"


class Swap(NamedTuple):
    path: Path
    build: Callable[[Path], None] | None
    """Fills the folder that takes the path's place. None removes it."""
    files: Mapping[str, str]
    """The SHA-256 of each file that it writes."""
    backup: Path | None


class Rewrite(NamedTuple):
    path: Path
    old: bytes | None
    new: bytes | None


class _Move(NamedTuple):
    """One line of the journal."""

    path: str
    old: str
    new: str
    content: Mapping[str, str] | str
    """What `new` was built to hold: a folder's hashes, which are none for a removal, or a file's hash."""
    backup: str = ""


def is_open(home: Path) -> bool:
    """Whether a change is under way, or was cut short. `home` is the folder for the journal."""
    return any((home / phase).exists() for phase in _PHASES)


def apply(home: Path, swaps: Sequence[Swap], rewrites: Sequence[Rewrite]) -> None:
    if not swaps and not rewrites:
        return
    folders, files = _moves(swaps, rewrites)
    paths = [Path(path) for move in folders + files for path in (move.path, move.backup) if path]
    made = sorted({str(above) for path in paths for above in path.parents if not above.exists()}, reverse=True)
    try:
        journal = {"moves": folders + files, "made": made}
        write_atomically(home / _STAGING, json.dumps(journal).encode(), durable=True, scratch=home / "tmp")
        for swap, move in zip(swaps, folders, strict=True):
            _stage_folder(swap, move)
        for rewrite, move in zip(rewrites, files, strict=True):
            _stage_file(rewrite, move)
        os.rename(home / _STAGING, home / _SWAPPING)
        for move in folders:
            _swap_folder(move)
        for rewrite, move in zip(rewrites, files, strict=True):
            if read_if_there(rewrite.path) != rewrite.old:
                raise SkillError(Code.CONFLICT, f"{rewrite.path} changed while this command ran.", "Run it again.")
            os.replace(move.new, move.path)
        os.rename(home / _SWAPPING, home / _DONE)
        recover(home)
    except BaseException:  # Not `finally`: an interrupt may come during the clearing above, too.
        recover(home)
        raise


def recover(home: Path) -> None:
    """Undo a change that is not done, and clear away its stage. The caller holds the project's lock."""
    if not (phase := next((phase for phase in _PHASES if (home / phase).exists()), None)):
        return
    journal = json.loads((home / phase).read_bytes())
    moves = [_Move(*move) for move in journal["moves"]]
    if phase != _DONE:
        for move in moves:
            if phase == _SWAPPING and not os.path.isdir(os.path.dirname(move.new)):
                continue  # The stage has been cleaned away, so the backup may be all that is left.
            if phase == _SWAPPING:
                _undo(move)
            if move.backup and not os.path.lexists(move.old):  # What it copies is in its place.
                remove(move.backup)
        os.rename(home / phase, home / _DONE)
    for stage in {home / "tmp", *(Path(move.new).parent for move in moves)}:
        with suppress(OSError):  # Litter must not fail a change that is made, nor every later command.
            remove(stage)
    for folder in journal["made"]:
        with suppress(OSError):
            os.rmdir(folder)
    (home / _DONE).unlink()


def _moves(swaps: Sequence[Swap], rewrites: Sequence[Rewrite]) -> tuple[list[_Move], list[_Move]]:
    stage = f"{SCRATCH_PREFIX}{os.urandom(6).hex()}"

    def places(path: Path, near: Path, label: str) -> tuple[str, str, str]:
        return str(path), str(near / stage / f"old-{label}"), str(near / stage / f"new-{label}")

    near = {folder: _outside(folder) for folder in {swap.path.parent for swap in swaps}}
    folders = [
        _Move(*places(swap.path, near[swap.path.parent], str(number)), swap.files, str(swap.backup or ""))
        for number, swap in enumerate(swaps)
    ]
    reals = ((rewrite.path.resolve(), sha256(rewrite.new or b"")) for rewrite in rewrites)
    return folders, [_Move(*places(real, real.parent, real.name), content) for real, content in reals]


def _outside(folder: Path) -> Path:
    """Agents search their folder recursively, so the stage goes beside it, unless no rename could come from there."""
    is_alone = folder.exists() and (_is_mount(folder) or not os.access(folder.parent, os.W_OK))
    return folder if is_alone else folder.parent


def _is_mount(folder: Path) -> bool:
    """`ismount` misses a bind mount from the same disk. Linux reports one before it looks for the file to rename."""
    absent = os.urandom(16).hex()
    try:
        os.rename(folder / absent, folder.parent / absent)
    except OSError as error:
        return error.errno == errno.EXDEV or os.path.ismount(folder)
    return False


def _stage_folder(swap: Swap, move: _Move) -> None:
    import shutil

    swap.path.parent.mkdir(parents=True, exist_ok=True)
    Path(move.new).mkdir(parents=True)
    if swap.build:
        swap.build(Path(move.new))
    if swap.backup:
        swap.backup.parent.mkdir(parents=True)
        if swap.path.is_dir() and not swap.path.is_symlink():
            shutil.copytree(swap.path, swap.backup, symlinks=True)
        else:
            shutil.copy2(swap.path, swap.backup, follow_symlinks=False)


def _stage_file(rewrite: Rewrite, move: _Move) -> None:
    for path, data in ((move.old, rewrite.old), (move.new, rewrite.new)):
        if data is not None:
            write_atomically(Path(path), data, durable=True)
            with suppress(FileNotFoundError):
                os.chmod(path, os.stat(move.path).st_mode)


def _swap_folder(move: _Move) -> None:
    try:
        if os.path.lexists(move.path):
            os.rename(move.path, move.old)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        import shutil

        shutil.move(move.path, move.old)  # A folder from an earlier layer of a container image cannot be renamed.
    if move.content:
        os.rename(move.new, move.path)


def _undo(move: _Move) -> None:
    """Safe to cut short and run again: `new` is missing from the stage only while it is in its place."""
    is_swapped = not os.path.lexists(move.new)
    if isinstance(move.content, str):
        if is_swapped and sha256(read_if_there(Path(move.path)) or b"") == move.content:
            if os.path.exists(move.old):
                os.replace(move.old, move.path)
            else:
                os.rename(move.path, move.new)
        return
    ours = frozenset(move.content.items())
    if is_swapped:
        occupant = survey(Path(move.path), ours)
        if occupant and occupant.beyond(ours):
            return
        if occupant:
            os.rename(move.path, move.new)
        os.makedirs(move.new, exist_ok=True)
    if os.path.lexists(move.old) and not os.path.lexists(move.path):
        os.makedirs(os.path.dirname(move.path), exist_ok=True)
        os.rename(move.old, move.path)

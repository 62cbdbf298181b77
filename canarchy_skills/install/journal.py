"""Changes folders and files together, or not at all, even if it is killed.

Everything new is built in a stage on the same disk, then swapped in by renames. The journal lists the swaps, and
its file's name says how far they got, so neither going on nor going back needs room on the disk. It lives in the
user's state folder, where a cloned project cannot plant one. Undoing keeps what the user has changed since.

What was swapped out is deleted only if it is still as it was when the change was planned.
What is carried from an old folder moves last, once the change is done, and before the stage is cleared away.
"""

import errno
import json
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import (
    SCRATCH_PREFIX,
    StrPath,
    is_link,
    may_empty,
    may_write_in,
    read_if_there,
    remove,
    rename,
    replace,
    walk,
    write_atomically,
)
from canarchy_skills.install.comparison import NOT_A_FOLDER, Ownership, compare
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.link_records import make_symlink
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import is_os_junk
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.protocols import Progress, Warn
from canarchy_skills.threads import for_each

_VERSION = 3
"""Only a journal that swaps a link has it, since 0.2.0 could carry files through one. Any other has version 2.

A journal of version 1 has no `version` key.
"""

_STAGING = "staging.json"
_SWAPPING = "swapping.json"
_DONE = "done.json"

FileStamps = Mapping[str, tuple[int, int] | str]
"""Each file's size and time of modification, and each link's target, by path."""


class Swap(NamedTuple):
    """A folder to install, replace or remove."""

    path: Path
    found: FileStamps
    """What was there when the swap was planned, less what is carried."""
    backup: Path | None
    carried: Mapping[str, Path]
    """Where to move files and folders of the old folder, by their paths in it."""
    copy: Copy | None = None
    """What takes the path's place. None removes it."""
    without: Collection[str] = ()
    """The copy's paths that are not written, as something is carried there."""
    link_to: Path | None = None
    """The target of a symbolic link that takes the path's place, instead of a copy."""


class Rewrite(NamedTuple):
    """A file to write, provided that it still has the bytes `old`. None is a missing file."""

    path: Path
    old: bytes | None
    new: bytes | None


class _Move(NamedTuple):
    """One line of the journal: what is at `path` goes to `old` in the stage, and `new` comes from there."""

    path: str
    old: str
    new: str
    content: Mapping[str, str] | str
    """What `new` was built with: a folder's hashes, which are none for a removal, or a file's hash.

    A symbolic link has its target in place of a hash, at the empty path.
    """
    backup: str = ""
    carried: Mapping[str, str] = {}
    """Releases up to 0.2.0 left this out where it was empty."""


def snapshot(path: StrPath, carried: Collection[str]) -> FileStamps:
    """Returns what a swap of `path` would destroy. Moving it, even to another disk, does not change the result."""
    if not os.path.lexists(path):
        return {}
    places = {"": os.fspath(path)}
    if os.path.isdir(path) and not is_link(path):
        places = {name: entry.path for name, entry in walk(path, whole=carried.__contains__) if name not in carried}
    found: dict[str, tuple[int, int] | str] = {}
    for name, place in places.items():
        if is_link(place):
            found[name] = os.readlink(place)
        elif os.path.isfile(place) and not is_os_junk(name):
            status = os.stat(place)
            found[name] = (status.st_size, status.st_mtime_ns)
    return found


def is_open(state_dir: Path) -> bool:
    """Whether a change is under way, or was cut short."""
    return _phase(state_dir) is not None


def apply(state_dir: Path, swaps: Sequence[Swap], rewrites: Sequence[Rewrite], warn: Warn, progress: Progress) -> None:
    """Makes all of these changes, or none. The caller has the project's lock."""
    if not swaps and not rewrites:
        return
    if not may_write_in(state_dir):
        message = f"Nothing was changed, as {state_dir} is read-only, and a change is recorded there first."
        hint = "Set HOME, or on Linux XDG_STATE_HOME, to a folder that you may write to."
        raise SkillError(Code.IO_FAILED, message, hint, path=str(state_dir))
    stage_name = f"{SCRATCH_PREFIX}{os.urandom(6).hex()}"
    folders = _folder_moves(swaps, stage_name)
    files = [_file_move(rewrite, stage_name) for rewrite in rewrites]
    moves = folders + files
    has_links = any(swap.link_to or is_link(swap.path) for swap in swaps)
    journal = {"version": _VERSION if has_links else 2, "moves": moves, "made": _missing_parents(moves)}
    try:
        write_atomically(state_dir / _STAGING, json.dumps(journal).encode(), durable=True, scratch=state_dir / "tmp")
        for parent in sorted({os.path.dirname(path) for move in folders for path in (move.path, move.new)}):
            os.makedirs(parent, exist_ok=True)
        for rewrite, move in zip(rewrites, files, strict=True):  # First, or they would wait for the folders too.
            _stage_file(rewrite, move)
        to_stage = zip(tracked(swaps, "Copying", progress), folders, strict=True)
        for_each(lambda pair: _stage_folder(*pair), to_stage, len(swaps))
        rename(state_dir / _STAGING, state_dir / _SWAPPING)
        for swap, move in zip(tracked(swaps, "Swapping folders", progress), folders, strict=True):
            _swap_folder(move)
            if snapshot(move.old, swap.carried) != swap.found:
                raise changed_error(swap.path)
        for rewrite, move in zip(rewrites, files, strict=True):
            if read_if_there(rewrite.path) != rewrite.old:
                raise changed_error(rewrite.path)
            replace(move.new, move.path)
        rename(state_dir / _SWAPPING, state_dir / _DONE)
        recover(state_dir, warn, progress)
    except BaseException:  # Not `finally`: an interrupt may come during the clearing above, too.
        recover(state_dir, warn, progress)
        raise


def recover(state_dir: Path, warn: Warn, progress: Progress) -> None:
    """Undoes a change that is not done, and clears away its stage. The caller has the project's lock."""
    phase = _phase(state_dir)
    if phase is None:
        return
    journal = json.loads((state_dir / phase).read_bytes())
    if journal.get("version", 1) > _VERSION:
        message = f"A newer version of skills left a change unfinished, in {state_dir / phase}."
        raise SkillError(Code.CONFIG_INVALID, message, "Run `skills sync` with that version to finish it.")
    moves = [_Move(*values) for values in journal["moves"]]
    if phase != _DONE:
        for move in moves:
            _undo(move, may_be_swapped=phase == _SWAPPING)
        rename(state_dir / phase, state_dir / _DONE)
    for move in moves:
        _carry(move, state_dir / "uncarried", warn)
        if phase == _SWAPPING and not isinstance(move.content, str) and os.path.lexists(move.old):
            _set_aside(move.old, move.path, state_dir / "uncarried", warn)  # It could not go back, and may have edits.
    for move in tracked(moves, "Cleaning up", progress):
        with suppress(OSError):
            remove(move.old)
    for stage in {str(state_dir / "tmp"), *(os.path.dirname(move.new) for move in moves)}:
        with suppress(OSError):  # A leftover stage must not fail a change that is made, nor every later command.
            remove(stage)
    for folder in journal["made"]:
        with suppress(OSError):
            os.rmdir(folder)
    (state_dir / _DONE).unlink()


def changed_error(path: Path) -> SkillError:
    return SkillError(Code.CONFLICT, f"{path} changed while this command ran.", "Run it again.")


def _phase(state_dir: Path) -> str | None:
    """Returns the name of the journal's file, or None if there is no journal."""
    return next((phase for phase in (_STAGING, _SWAPPING, _DONE) if (state_dir / phase).exists()), None)


def _folder_moves(swaps: Sequence[Swap], stage_name: str) -> list[_Move]:
    agent_folders = {os.path.dirname(swap.path) for swap in swaps}
    stages = {folder: str(_stage_parent(Path(folder)) / stage_name) for folder in agent_folders}
    moves = []
    for number, swap in enumerate(swaps):
        stage = stages[os.path.dirname(swap.path)]
        old = os.path.join(stage, f"old-{number}")
        new = os.path.join(stage, f"new-{number}")
        carried = {path: str(destination) for path, destination in swap.carried.items()}
        files = swap.copy.hash_by_path if swap.copy else {}
        if swap.link_to:
            files = {NOT_A_FOLDER: str(swap.link_to)}
        moves.append(_Move(str(swap.path), old, new, files, str(swap.backup or ""), carried))
    return moves


def _file_move(rewrite: Rewrite, stage_name: str) -> _Move:
    path = rewrite.path.resolve()
    old = path.parent / stage_name / f"old-{path.name}"
    new = path.parent / stage_name / f"new-{path.name}"
    return _Move(str(path), str(old), str(new), sha256(rewrite.new or b""))


def _missing_parents(moves: Sequence[_Move]) -> list[str]:
    """Returns the folders that these moves will have to make, each before its parent."""
    paths = [move.path for move in moves] + [move.backup for move in moves if move.backup]
    folders = map(Path, {os.path.dirname(path) for path in paths})
    parents = {parent for folder in folders for parent in (folder, *folder.parents)}
    return sorted((str(parent) for parent in parents if not parent.exists()), reverse=True)


def _stage_parent(folder: Path) -> Path:
    """Returns where to stage for an agent's folder: beside it, as agents search it, if a rename can come from there."""
    if folder.exists() and (_is_mount(folder) or not os.access(folder.parent, os.W_OK)):
        return folder
    return folder.parent


def _is_mount(folder: Path) -> bool:
    # `ismount` misses a bind mount from the same disk. Linux reports one before it looks for the file to rename.
    absent = os.urandom(16).hex()
    try:
        os.rename(folder / absent, folder.parent / absent)
    except OSError as error:
        return error.errno == errno.EXDEV or os.path.ismount(folder)
    return False


def _stage_folder(swap: Swap, move: _Move) -> None:
    _require_removable(swap)
    if swap.link_to:
        make_symlink(move.new, swap.link_to)
    else:
        os.mkdir(move.new)
    if swap.copy:
        swap.copy.write_to(move.new, swap.without)
    if swap.backup:
        swap.backup.parent.mkdir(parents=True)
        if swap.path.is_dir() and not swap.path.is_symlink():
            shutil.copytree(swap.path, swap.backup, symlinks=True, copy_function=_copy_file)
        else:
            _copy_file(swap.path, swap.backup)


def _copy_file(source: StrPath, target: StrPath) -> None:
    """Copies a file or a link. A socket or a pipe that a skill's script has left has nothing to copy."""
    if os.path.isfile(source) or os.path.islink(source):
        shutil.copy2(source, target, follow_symlinks=False)


def _move_across_disks(source: StrPath, target: StrPath) -> None:
    shutil.move(source, target, copy_function=_copy_file)


def _require_removable(swap: Swap) -> None:
    """Raises if the old folder could be moved to the stage, but would then stay there for good."""
    if not swap.path.is_dir() or swap.path.is_symlink():
        return
    folders = [swap.path]
    for folder in folders:
        if not may_empty(folder):
            message = f"{folder} belongs to another user, and you may not delete what is in it."
            hint = "Have its owner run this command."
            raise SkillError(Code.IO_FAILED, message, hint, path=str(folder))
        if folder.relative_to(swap.path).as_posix() not in swap.carried:
            with os.scandir(folder) as entries:
                folders += [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]


def _stage_file(rewrite: Rewrite, move: _Move) -> None:
    for path, data in ((move.old, rewrite.old), (move.new, rewrite.new)):
        if data is not None:
            write_atomically(Path(path), data, durable=True)
            with suppress(FileNotFoundError):
                os.chmod(path, os.stat(move.path).st_mode)


def _swap_folder(move: _Move) -> None:
    try:
        if os.path.lexists(move.path):
            rename(move.path, move.old)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move_across_disks(move.path, move.old)  # As a folder from an earlier layer of a container image needs.
    if move.content:
        rename(move.new, move.path)


def _carry(move: _Move, spare: Path, warn: Warn) -> None:
    """Moves what is carried out of the stage. What cannot go to its place goes under `spare`, with a warning."""
    for path, destination in move.carried.items():
        source = Path(move.old, path)
        if is_link(move.old) or not os.path.lexists(source):
            continue
        is_behind_a_link = os.path.realpath(destination) != destination  # It may lead into an author's folder.
        if not os.path.lexists(destination) and not is_behind_a_link:
            with suppress(OSError):
                os.makedirs(os.path.dirname(destination), exist_ok=True)
                _move_across_disks(source, destination)
        if os.path.lexists(source):
            _set_aside(source, destination, spare, warn)


def _set_aside(source: StrPath, destination: str, spare: Path, warn: Warn) -> None:
    """Moves what cannot go to its `destination` under `spare`, and says so."""
    target = spare / os.urandom(6).hex() / os.path.basename(destination)
    target.parent.mkdir(parents=True)
    _move_across_disks(source, target)
    warn(f"{destination} is taken or cannot be written, so what you had there is now at {target}.")


def _undo(move: _Move, *, may_be_swapped: bool) -> None:
    """Undoes one move. It is safe to cut short and run again: `new` leaves the stage only to be at `path`."""
    if may_be_swapped:
        if not os.path.isdir(os.path.dirname(move.new)):
            return  # The stage has been cleaned away, so the backup may be all that is left.
        if isinstance(move.content, str):
            _undo_file(move, move.content)
        else:
            _undo_folder(move, move.content)
    if move.backup and not os.path.lexists(move.old):  # The original is back, or never left.
        remove(move.backup)


def _undo_file(move: _Move, written_hash: str) -> None:
    is_swapped = not os.path.lexists(move.new)
    if not is_swapped or sha256(read_if_there(Path(move.path)) or b"") != written_hash:
        return
    if os.path.exists(move.old):
        replace(move.old, move.path)
    else:
        rename(move.path, move.new)


def _undo_folder(move: _Move, written_files: Mapping[str, str]) -> None:
    is_swapped = not os.path.lexists(move.new)
    if is_swapped:
        target = written_files.get(NOT_A_FOLDER)
        ours = Ownership(link_to=Path(target)) if target else Ownership(files=frozenset(written_files.items()))
        found = compare(Path(move.path), ours=ours)
        if found:
            if found.edits or found.generated:
                return
            rename(move.path, move.new)
        else:
            os.makedirs(move.new, exist_ok=True)
    if os.path.lexists(move.old) and not os.path.lexists(move.path):
        os.makedirs(os.path.dirname(move.path), exist_ok=True)
        rename(move.old, move.path)

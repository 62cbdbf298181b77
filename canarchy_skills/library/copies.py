"""Writable copies of cached skills."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.cache import Cache
from canarchy_skills.cache.folders import matches
from canarchy_skills.cache.record_types import PinRecord
from canarchy_skills.cache.records import Records
from canarchy_skills.disk import renames
from canarchy_skills.disk.files import SCRATCH_PREFIX, may_write_in, remove, scratch_folder, walk, write_into
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import is_os_junk, parent, slug
from canarchy_skills.model.skill import Skill
from canarchy_skills.references.pin import Pin

_IN_SCRATCH = rf"{re.escape(SCRATCH_PREFIX)}[0-9a-f]{{12}}/"


class KnownRevisions:
    """The revisions that a folder may be a copy of: those in the cache, and the one that its receipt names.

    Receipts are in the state folder, so they outlast a cache that is pruned or thrown away.
    """

    def __init__(self, cache: Cache, state_dir: Path) -> None:
        self._cache = cache
        home = state_dir / "copied" / "v1"
        self._receipts = Records(home / "receipts", home / "tmp", may_write_in(home))

    def of(self, fetched: Fetched, folder: Path) -> list[Sequence[File]]:
        """Returns the files of each revision from the skill's source that has its place or its name."""
        keys = _keys(fetched.parsed_pin, fetched.skill)
        revisions = [record.files for key in keys for record in self._records.get(key, ())]
        receipt = self._receipts.get(os.path.realpath(folder))
        if receipt and set(keys).intersection(receipt["skill"]):
            revisions.append([File.from_row(row) for row in receipt["files"]])
        return revisions

    def note_copy(self, fetched: Fetched, folder: Path) -> None:
        files = [file.to_row() for file in fetched.listing]
        receipt = {"skill": _keys(fetched.parsed_pin, fetched.skill), "files": files}
        with suppress(OSError):  # The copy is made. Without a receipt, only the cache can vouch for it.
            self._receipts.put(os.path.realpath(folder), receipt)

    @cached_property
    def _records(self) -> dict[str, list[PinRecord]]:
        records: dict[str, list[PinRecord]] = {}
        for _, record in self._cache.pins.items():
            for key in _keys(record.parsed_pin, record.skill):
                records.setdefault(key, []).append(record)
        return records


def _keys(pin: Pin, skill: Skill) -> list[str]:
    source = pin.source.identity
    return [f"{source} at {pin.path}", f"{source} named {skill.name}"]


class _Changes(NamedTuple):
    """What a folder needs to become a copy."""

    to_write: Sequence[File]
    to_delete: Sequence[str] = ()


def copy_to(fetched: Fetched, folder: Path, known: KnownRevisions | None = None) -> None:
    """Makes a writable copy. An existing folder may have some of these files, or be a `known` revision, unedited."""
    is_new = not os.path.lexists(folder)
    changes = _changes(folder, fetched, known)
    try:
        for path in changes.to_delete:
            _delete(folder, path)
        if changes.to_write:
            _write(fetched, changes.to_write, folder, is_new)
    except OSError:
        # Another process may have made the same copy.
        if not folder.is_dir() or any(_changes(folder, fetched, known)):
            raise
    top_names = {file.path.partition("/")[0] for file in fetched.listing}
    for name in set(os.listdir(folder)) - top_names:
        if re.match(_IN_SCRATCH, f"{name}/"):  # Left by a copy that was killed.
            remove(folder / name)
    if known:
        known.note_copy(fetched, folder)


def copy_each(skills: Sequence[Fetched], into: Path, known: KnownRevisions) -> list[Fetched]:
    """Copies each skill to `into`/NAME. If one cannot go there, none is copied."""
    folders = [into / (slug(fetched.name) or "skill") for fetched in skills]
    by_folder: dict[Path, Fetched] = {}
    for folder, fetched in zip(folders, skills, strict=True):
        first = by_folder.setdefault(folder, fetched)
        if first.sha256 != fetched.sha256:
            message = f"{first.ref} and {fetched.ref} would both be copied to {folder}."
            raise SkillError(Code.CONFLICT, message, "Fetch one of them separately.", path=str(folder))
        _changes(folder, fetched, known)  # It refuses a folder that is taken.
    for folder, fetched in by_folder.items():
        copy_to(fetched, folder, known)
    return [replace(fetched, copied_to=folder) for folder, fetched in zip(folders, skills, strict=True)]


def _changes(folder: Path, fetched: Fetched, known: KnownRevisions | None) -> _Changes:
    """Returns what to write and delete. Refuses a folder with anything that cannot be shown to be the skill's."""
    if not os.path.lexists(folder):
        return _Changes(fetched.listing)
    if not folder.is_dir():
        raise _occupied_error(folder, fetched.name)
    wanted = {file.path: file for file in fetched.listing}
    present = {path: entry for path, entry in walk(folder) if not re.match(_IN_SCRATCH, path)}
    in_place = {path for path in wanted.keys() & present.keys() if matches(present[path], wanted[path])}
    others = {path: present[path] for path in present.keys() - in_place if path in wanted or not is_os_junk(path)}
    if others:
        absent = wanted.keys() - present.keys()
        revisions = known.of(fetched, folder) if known and not _is_source_of(fetched, folder) else []
        if not any(_is_unedited(files, others, absent) for files in revisions):
            raise _occupied_error(folder, fetched.name)
    return _Changes([file for file in fetched.listing if file.path not in in_place], sorted(others.keys() - wanted))


def _is_unedited(files: Sequence[File], others: Mapping[str, os.DirEntry[str]], absent: Collection[str]) -> bool:
    """Whether a revision's `files` include all of `others` unchanged, and none of the `absent` paths."""
    by_path = {file.path: file for file in files}
    if not by_path.keys().isdisjoint(absent):
        return False
    return all(path in by_path and matches(entry, by_path[path]) for path, entry in others.items())


def _is_source_of(fetched: Fetched, folder: Path) -> bool:
    source = fetched.source.path
    return source is not None and folder.resolve() == Path(source, fetched.skill.in_source("")).resolve()


def _delete(folder: Path, path: str) -> None:
    """Deletes a file, and the folders that this leaves empty."""
    (folder / path).unlink(missing_ok=True)
    with suppress(OSError):
        while path := parent(path):
            (folder / path).rmdir()


def _write(fetched: Fetched, files: Sequence[File], folder: Path, is_new: bool) -> None:
    with scratch_folder(folder.parent if is_new else folder) as scratch:
        for file in files:
            write_into(scratch, file.path, fetched.read(file.path), file.executable)
        if is_new:
            renames.rename(scratch, folder)
            return
        # The folder is filled and not replaced, because it may be a mount point or someone's working folder.
        # The manifest goes last, so that a copy that was killed does not look like a skill.
        for file in sorted(files, key=lambda file: file.path == fetched.skill.manifest):
            (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            renames.replace(scratch / file.path, folder / file.path)


def _occupied_error(folder: Path, name: str) -> SkillError:
    message = f"{folder} is there already, and holds something other than an unedited copy of {name}."
    hint = "Name a new or empty folder, or move that one away. If it is an older copy, fetch its pin first."
    return SkillError(Code.CONFLICT, message, hint, path=str(folder))

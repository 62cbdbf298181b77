"""Recovers the two sides of a skills.lock that Git left in conflict.

Git merges by lines, so its markers cut through tables and mix them. Each side is therefore read as a whole file,
from Git's index. Only where that has none are the sides rebuilt from the markers.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from dulwich.index import ConflictedIndexEntry
from dulwich.objects import ObjectID
from dulwich.repo import Repo

from canarchy_skills.gitconfig.repository import open_repository
from canarchy_skills.gitconfig.work_tree import find_work_tree
from canarchy_skills.project.files import lockfile

_MARKER = re.compile(rb"(<{7,}|\|{7,}|={7,}|>{7,})(?: (.*))?")

_Part = Literal["both", "ours", "base", "theirs"]
_PART_AFTER: dict[bytes, _Part] = {b"<": "ours", b"|": "base", b"=": "theirs", b">": "both"}


class Sides(NamedTuple):
    """Three versions of the file. `base` is what both sides began with, if that is known."""

    ours: bytes
    theirs: bytes
    base: bytes | None = None


class _Line(NamedTuple):
    """A line of the conflicted file that is no marker."""

    text: bytes
    part: _Part
    conflict: int | None
    """The number of the conflict that it is in. None if Git merged it cleanly."""


def from_index(path: Path, conflicted: bytes) -> Sides | None:
    """Returns the versions that Git merged, if its index still has them."""
    try:
        work_tree = find_work_tree(path.parent)
        if not work_tree:
            return None
        with open_repository(work_tree.root) as repo:
            ids = _merged_blobs(repo, path.relative_to(work_tree.root).as_posix().encode())
            base, ours, theirs = (repo[blob].as_raw_string() if blob else None for blob in ids)
    except Exception:  # dulwich has many errors for a repository that it cannot read, and the markers will do.
        return None
    if not ours or not theirs:
        return None
    versions = [version for version in (ours, theirs, base) if version]
    if any(map(lockfile.has_conflict, versions)):
        return None  # After a criss-cross merge, the base has markers of its own.
    if not _revisions(conflicted) <= _revisions(b"\n".join(versions)):
        return None  # These are from another merge.
    return Sides(ours, theirs, base)


def from_markers(conflicted: bytes) -> Sides:
    """Rebuilds both sides from the markers. What `diff3` shows of the base is in pieces, and is left out."""
    lines = list(_lines(conflicted))
    ours = [line.text for line in lines if line.part in ("both", "ours")]
    theirs = [line.text for line in lines if line.part in ("both", "theirs")]
    return Sides(b"\n".join(ours), b"\n".join(theirs))


def may_mix_tables(conflicted: bytes) -> bool:
    """Whether the markers may give a skill another's pin.

    Git can take one skill's table for an edit of another's, as they share their `source_ref`. If it then merges the
    lines on one side of that cleanly, a table's `ref` and its `subpath` are no longer in the same conflict.
    """
    lines = list(_lines(conflicted))
    for side in ("ours", "theirs"):
        conflict_of_ref = None
        for line in lines:
            if line.part not in ("both", side):
                continue
            if line.text.startswith(b"ref = "):
                conflict_of_ref = line.conflict
            elif line.text.startswith(b"subpath = ") and line.conflict != conflict_of_ref:
                return True
    return False


def labels(conflicted: bytes) -> tuple[str, str]:
    """Returns what the first conflict's markers call our side and theirs, such as `HEAD` and a branch."""
    found: dict[bytes, str] = {}
    for line in conflicted.splitlines():
        marker = _MARKER.fullmatch(line)
        if marker and marker[2]:
            found.setdefault(line[:1], marker[2].decode(errors="replace"))
    return found.get(b"<", "one side"), found.get(b">", "the other")


def _lines(conflicted: bytes) -> Iterator[_Line]:
    part: _Part = "both"
    conflicts = 0
    width = 0  # Markers of another width belong to a conflict within the base.
    for text in conflicted.splitlines():
        marker = _MARKER.fullmatch(text)
        if marker and width in (0, len(marker[1])):
            width = len(marker[1])
            part = _PART_AFTER[text[:1]]
            if part == "ours":
                conflicts += 1
        else:
            yield _Line(text, part, None if part == "both" else conflicts)


def _merged_blobs(repo: Repo, name: bytes) -> list[ObjectID | None]:
    """Returns the ids of a file's base, of our side and of theirs."""
    entry = repo.open_index()[name]
    if isinstance(entry, ConflictedIndexEntry):
        return [stage.sha if stage else None for stage in (entry.ancestor, entry.this, entry.other)]
    # `git add` moves them to the index's "resolve undo" extension, which dulwich does not parse. A record there is
    # the path, three modes, and a binary id for each mode that is not 0.
    index = Path(repo.index_path()).read_bytes()
    record = re.search(rb"(?s)REUC.*?" + re.escape(name) + rb"\0(\d+)\0(\d+)\0(\d+)\0", index)
    if not record:
        return [None, None, None]
    ids = io.BytesIO(index[record.end() :])
    size = len(entry.sha) // 2
    return [None if mode == b"0" else ObjectID(ids.read(size).hex().encode()) for mode in record.groups()]


def _revisions(lock: bytes) -> set[bytes]:
    return set(re.findall(rb'(?m)^revision = "(.*)"', lock))

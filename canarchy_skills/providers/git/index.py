"""Reads the tracked paths from Git's index: versions 2 to 4, whole, split or sparse, with SHA-1 or SHA-256.

The format is that of gitformat-index(5). Entries that are intended to be added, or are in conflict, count as tracked.
dulwich and libgit2 read no split index, and would miss the files in its shared part.
"""

from __future__ import annotations

import hashlib
import os
import struct
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.gitconfig.work_tree import WorkTree
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.providers.git.pack import read_offset

_HEADER_BYTES = 12
_STAT_BYTES = 40
_HAS_MORE_FLAGS = 0x4000
_SKIP_WORKTREE = 0x4000
_LONGEST_PATH = 4096


class IndexEntry(NamedTuple):
    """One tracked path."""

    path: bytes
    """Ends in `/` where a sparse index has one entry for a whole folder."""
    object_id: bytes
    is_skipped: bool
    """Whether a sparse checkout leaves it off the disk."""


def read_index(work_tree: WorkTree, hash_name: str, limits: Limits) -> list[IndexEntry]:
    """The entries of a work tree's index. A repository to which nothing was added has none."""
    file = work_tree.git_dir / "index"
    if not os.path.lexists(file):
        return []
    try:
        entries, link = _parse(file, hash_name, limits)
        shared_id = link.read(hashlib.new(hash_name).digest_size)
        if any(shared_id):
            shared, _ = _parse(work_tree.git_dir / f"sharedindex.{shared_id.hex()}", hash_name, limits)
            entries = _merge(shared, entries, link)
    except (ValueError, IndexError, struct.error):
        raise SkillError(
            Code.FETCH_FAILED,
            f"Git's index {file} is damaged or of an unknown kind, so the tracked files are unknown.",
            f"Delete that index, so that `git reset` in {work_tree.root} can rebuild it from the last commit.",
            path=str(file),
        ) from None
    return entries


def _parse(file: Path, hash_name: str, limits: Limits) -> tuple[list[IndexEntry], BytesIO]:
    """The entries of one file, and the content of its `link` extension, which only a split index has."""
    data = read_regular_file(file, limits.source_bytes + 1)
    limits.check("source_bytes", len(data), str(file))
    id_bytes = hashlib.new(hash_name).digest_size
    body = data[:-id_bytes]
    checksum = data[-id_bytes:]
    # With index.skipHash, the checksum is all zeros.
    if any(checksum) and checksum != hashlib.new(hash_name, body).digest():
        raise ValueError("wrong checksum")
    signature, version, count = struct.unpack_from(">4sII", body)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("unknown header")
    entries, position = _entries(body, version, count, id_bytes)
    return entries, BytesIO(_link_extension(body, position))


def _entries(body: bytes, version: int, count: int, id_bytes: int) -> tuple[list[IndexEntry], int]:
    """The entries after the header, and the position at which they end."""
    fixed_part = struct.Struct(f">{_STAT_BYTES}x{id_bytes}sH")
    entries = []
    path = b""
    position = _HEADER_BYTES
    for _ in range(count):
        start = position
        object_id, flags = fixed_part.unpack_from(body, position)
        position += fixed_part.size
        more_flags = 0
        if flags & _HAS_MORE_FLAGS:
            [more_flags] = struct.unpack_from(">H", body, position)
            position += 2
        prefix = b""
        if version == 4:
            dropped, position = read_offset(body, position)
            prefix = path[: max(len(path) - dropped, 0)]
        end = body.index(b"\0", position)
        # No file on disk has a longer path. Uncut, version 4 could repeat a huge one in every entry.
        path = (prefix + body[position:end])[:_LONGEST_PATH]
        position = end + 1
        if version != 4:
            position += (start - position) % 8  # An entry is padded to a multiple of eight bytes.
        entries.append(IndexEntry(path, object_id, bool(more_flags & _SKIP_WORKTREE)))
    return entries, position


def _link_extension(body: bytes, position: int) -> bytes:
    """Goes through the extensions from `position` on, and returns the content of `link`, if it is there."""
    link = b""
    while position != len(body):
        name, size = struct.unpack_from(">4sI", body, position)
        position += 8
        if name == b"link":
            link = body[position : position + size]
        elif name != b"sdir" and not name[:1].isupper():  # A capital marks an extension that may be skipped.
            raise ValueError("unknown extension")
        position += size
    return link


def _merge(shared: list[IndexEntry], changes: list[IndexEntry], link: BytesIO) -> list[IndexEntry]:
    """Applies a split index to its shared one. Its first entries replace shared ones, and the rest are new."""
    deleted = set(_bitmap(link, len(shared)))
    replaced = _bitmap(link, len(shared))
    merged = list(shared)
    for number, change in zip(replaced, changes[: len(replaced)], strict=True):
        merged[number] = change._replace(path=shared[number].path)
    kept = [entry for number, entry in enumerate(merged) if number not in deleted]
    return kept + changes[len(replaced) :]


def _bitmap(stream: BytesIO, size: int) -> list[int]:
    """Reads an EWAH bitmap of at most `size` bits, and returns the numbers of those that are set."""
    _, word_count = struct.unpack(">II", stream.read(8))
    words = struct.unpack(f">{word_count}Q4x", stream.read(8 * word_count + 4))
    numbers: list[int] = []
    start = 0
    literals_left = 0
    for word in words:
        # A marker word gives a run of equal bits, and how many literal words come before the next marker.
        length = 64 if literals_left else 64 * ((word >> 1) & 0xFFFFFFFF)
        if start + length > size + 64:
            raise ValueError("bitmap longer than the index")
        if literals_left:
            numbers += (start + bit for bit in range(64) if (word >> bit) & 1)
            literals_left -= 1
        else:
            if word & 1:
                numbers += range(start, start + length)
            literals_left = word >> 33
        start += length
    return numbers

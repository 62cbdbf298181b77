"""Git's objects, as far as we read them."""

from __future__ import annotations

import hashlib
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from canarchy_skills.model.protocols import Entry, EntryKind
from canarchy_skills.model.revision import BRANCHES, TAGS

# The types, numbered as in a pack.
COMMIT = 1
TREE = 2
BLOB = 3
TAG = 4

_TYPE_NAMES = {COMMIT: b"commit", TREE: b"tree", BLOB: b"blob", TAG: b"tag"}
_FILE_TYPE_BITS = 0o170000
_KINDS: dict[int, EntryKind] = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link", 0o160000: "submodule"}
BRANCHES_AND_TAGS = (BRANCHES, TAGS)


class Object(NamedTuple):
    """A commit, a tree, a blob or an annotated tag."""

    type: int
    data: bytes

    @classmethod
    def from_stored(cls, value: bytes) -> Object:
        return cls(value[0], value[1:])

    def to_stored(self) -> bytes:
        """The object as the cache keeps it: one byte for its type, then its data."""
        return bytes([self.type]) + self.data

    def id(self, hex_length: int) -> str:
        """The object's id, in a repository whose ids are this long."""
        header = b"%s %d\0" % (_TYPE_NAMES.get(self.type, b""), len(self.data))
        hasher = hashlib.sha1(header) if hex_length == 40 else hashlib.sha256(header)
        hasher.update(self.data)
        return hasher.hexdigest()

    def links(self, field: str) -> list[str]:
        """The ids in a commit's or a tag's header: its `tree`, each `parent`, or the tagged `object`."""
        header = self.data.partition(b"\n\n")[0].decode(errors="replace")
        return re.findall(rf"(?m)^{field} ([0-9a-f]{{40}}|[0-9a-f]{{64}})$", header)

    def tagged_id(self) -> str | None:
        """The id that an annotated tag points at, or None for any other object."""
        if self.type != TAG:
            return None
        ids = self.links("object")
        return ids[0] if ids else None

    def entries(self, hex_length: int) -> dict[str, Entry]:
        """A tree's entries by name. Raises `ValueError` for a malformed one."""
        # Here, so that a host's first answer is not kept waiting for them.
        from dulwich.errors import ObjectFormatException
        from dulwich.objects import parse_tree

        entries = {}
        try:
            for name, mode, id in parse_tree(self.data, hex_length // 2):
                kind = _KINDS.get(mode & _FILE_TYPE_BITS)
                if kind is None:
                    kind = "executable" if mode & stat.S_IXUSR else "file"
                entries[name.decode(errors="surrogateescape")] = Entry(kind, id.decode())
        except ObjectFormatException as error:
            raise ValueError(error) from None
        return entries


OnObject = Callable[[str, Object], None]
"""Takes an object that has just been unpacked, after its id."""


def peel(id: str, get: Callable[[str], Object | None]) -> tuple[str, Object | None]:
    """Follows annotated tags from `id`, and returns the id and the object that they end at."""
    target = get(id)
    while target and (tagged_id := target.tagged_id()):
        id = tagged_id
        target = get(id)
    return id, target


def ancestry(tips: Iterable[str], get: Callable[[str], Object | None]) -> Iterator[str]:
    """Yields `tips` and their ancestors, the nearest first. A commit that `get` lacks is yielded, and ends its line."""
    queue = list(dict.fromkeys(tips))
    seen = set(queue)
    for id in queue:
        yield id
        commit = get(id)
        if commit and commit.type == COMMIT:
            parents = [parent for parent in commit.links("parent") if parent not in seen]
            seen.update(parents)
            queue += parents

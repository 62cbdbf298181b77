"""Git's objects, as far as we read them."""

from __future__ import annotations

import hashlib
import re
import stat
from typing import NamedTuple

from dulwich.errors import ObjectFormatException
from dulwich.objects import parse_tree

from canarchy_skills.model.protocols import Entry, EntryKind

COMMIT, TREE, BLOB, TAG = 1, 2, 3, 4
_TYPE_NAMES = {COMMIT: b"commit", TREE: b"tree", BLOB: b"blob", TAG: b"tag"}
_KINDS: dict[int, EntryKind] = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link", 0o160000: "submodule"}


class Object(NamedTuple):
    type: int
    data: bytes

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

    def entries(self, hex_length: int) -> dict[str, Entry]:
        """A tree's entries by name. Raises `ValueError` for a malformed one."""
        try:
            return {
                name.decode(errors="surrogateescape"): Entry(
                    _KINDS.get(mode & 0o170000) or ("executable" if mode & 0o100 else "file"), id.decode()
                )
                for name, mode, id in parse_tree(self.data, hex_length // 2)
            }
        except ObjectFormatException as error:
            raise ValueError(error) from None

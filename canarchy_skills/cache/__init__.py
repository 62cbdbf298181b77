"""The cache folder. It knows digests, pins and words to search for, and no Git and no format.

    v1/skills/<digest>/   a skill's files, read-only, and checked against the digest on every use
    v1/pins/              which digest each pin gave
    v1/seen/              what each branch or tag meant when it was last asked for
    v1/refreshed/         the same for providers, which move only on a refresh
    v1/holds/             what locks and imports need, for `prune` to spare
    v1/indexes/           one search index for each state of a source
    v1/objects.db         what providers downloaded, and what formats parsed from it
    v1/tmp/               everything is built here, then renamed into place

Each part stands alone, so losing one never loses another. Users share the lock; `prune` takes it alone.
The folder may be anyone's, named by mistake, so only names of our own shape are ever listed or deleted.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from canarchy_skills.cache.folders import Folders
from canarchy_skills.cache.records import Records
from canarchy_skills.disk.files import LEFTOVER, named_like, remove, write_atomically
from canarchy_skills.disk.locks import locked
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError

SPARED_DAYS = 30
"""How long `prune` spares what was used, unless it is told otherwise."""

_BACKUP_TOOLS_SKIP_THIS = b"Signature: 8a477f597d28d172789f06886806bc55\n"


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root / "v1"
        self.scratch = self.root / "tmp"
        self.indexes = self.root / "indexes"
        self.objects = self.root / "objects.db"
        self.writable = os.access(next(p for p in (self.root, *self.root.parents) if p.exists()), os.W_OK)
        self.folders = Folders(self.root / "skills", self.scratch)
        self.pins, self.seen, self.refreshed, self.holds = (
            Records(self.root / kind, self.scratch, self.writable) for kind in ("pins", "seen", "refreshed", "holds")
        )

    def index_path(self, key: str) -> Path:
        return self.indexes / f"{sha256(key.encode())[:32]}.db"

    def index_paths(self) -> list[Path]:
        return named_like(self.indexes, r"[0-9a-f]{32}\.db")

    def clear_scratch(self) -> None:
        for path in named_like(self.scratch, LEFTOVER):
            remove(path)

    def check_writable(self) -> None:
        if not self.writable:
            hint = "It serves what it has. For anything else, name a writable folder with --cache-dir."
            raise SkillError(Code.IO_FAILED, f"The cache {self.root.parent} is read-only.", hint, path=str(self.root))

    @contextmanager
    def in_use(self, waiting: Callable[[], None], *, alone: bool = False) -> Iterator[None]:
        if alone:
            self.check_writable()
        if not self.writable:
            yield
            return
        is_new = not self.root.exists()
        with locked(self.root / "lock", waiting, shared=not alone):
            if is_new:
                write_atomically(self.root / "CACHEDIR.TAG", _BACKUP_TOOLS_SKIP_THIS, scratch=self.scratch)
            yield

"""A repository on this machine, read in place."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from dulwich.object_format import get_object_format
from dulwich.object_store import DiskObjectStore
from dulwich.objects import ObjectID, hex_to_sha

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.gitconfig.repository import UnreadableRepository, object_folders, open_repository
from canarchy_skills.gitconfig.work_tree import WorkTree
from canarchy_skills.model.digest import Pointer
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.limits import KIB, Limits
from canarchy_skills.net.errors import damaged_repository_error, fetch_error
from canarchy_skills.providers.git.objects import BRANCHES_AND_TAGS, COMMIT, Object, OnObject, ancestry, peel
from canarchy_skills.providers.git.pack import declared_size


class LocalRepository:
    """Has the methods of `RemoteRepository`. All its objects are on disk, so there is nothing to load."""

    def __init__(self, address: str, path: str, limits: Limits) -> None:
        self._address = address
        self._limits = limits
        self.skipped_large = False
        self.annotated_tags: dict[str, set[str]] = {}
        if not Path(path).exists():
            path = f"{path}.git"  # Git tries that too. A mirror's folder often has the suffix that an address lacks.
        with self._reporting_damage():
            try:
                self._repo = open_repository(path)
            except UnreadableRepository:
                if not Path(path).exists():
                    raise fetch_error(address, "there is no such repository", "Check the address.") from None
                hint = "To read it as a plain folder, give its path with no @REV."
                raise fetch_error(address, "it is not the top folder of a readable Git repository", hint) from None

    def refs(self, prefixes: Sequence[str]) -> dict[str, str]:
        with self._reporting_damage():
            refs = {name.decode(errors="replace"): id.decode() for name, id in self._repo.get_refs().items()}
        commits = {name: peel(id, self.get)[0] for name, id in refs.items() if name.startswith(tuple(prefixes))}
        for name, commit in commits.items():
            if refs[name] != commit:
                self.annotated_tags.setdefault(commit, set()).add(refs[name])
        return commits

    def load_tags(self, ids: Collection[str]) -> None:
        pass

    def get(self, id: str) -> Object | None:
        with self._reporting_damage():
            try:
                if _stored_size(self._repo.object_store, id) > self._limits.file_bytes:
                    self.skipped_large = True
                    return None
                candidate = Object(*self._repo.object_store.get_raw(ObjectID(id.encode())))
            except (KeyError, ValueError, AssertionError):
                return None
        return candidate if candidate.id(len(id)) == id else None

    def load_trees(self, commits: Collection[str]) -> None:
        pass

    def load_blobs(
        self, ids: Collection[str], commits: Collection[str], skills: int | None, report: OnObject | None
    ) -> None:
        pass

    def load_history(self, tip: str, depth: int | None = None) -> None:
        pass

    def history(self) -> set[str]:
        get = lru_cache(maxsize=1)(self.get)  # Each object is needed twice in a row.
        ids = ancestry(self.refs(["HEAD", *BRANCHES_AND_TAGS]).values(), get)
        return {id for id in ids if (commit := get(id)) and commit.type == COMMIT}

    def large_file(self, pointer: Pointer, others: Callable[[], list[Pointer]]) -> bytes:
        name = pointer.sha256
        path = Path(self._repo.commondir(), "lfs", "objects", name[:2], name[2:4], name)
        if not os.path.isfile(path):
            raise fetch_error(self._address, f"it lacks the Git LFS file {name}", "Run `git lfs fetch` there.")
        return read_regular_file(path, pointer.size + 1)

    def close(self) -> None:
        self._repo.close()

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        """Reports an unexpected error as damage to the repository, which dulwich shows as almost any error."""
        try:
            yield
        except (SkillError, OSError):
            raise
        except Exception as error:
            raise damaged_repository_error(self._address, f"it is damaged ({error!r:.200})") from None


def read_object(work_tree: WorkTree, hash_name: str, id: str, limits: Limits) -> Object | None:
    """Returns an object of a work tree's repository, or None if it is not on this machine, as in a partial clone.

    Only the object stores are opened, so this works whatever extensions the repository has.
    """
    root = str(work_tree.root)
    try:
        folders = object_folders(work_tree.common_dir)
    except UnreadableRepository:
        raise damaged_repository_error(root, "its store of objects is damaged") from None
    for folder in folders:
        with closing(DiskObjectStore(folder, object_format=get_object_format(hash_name))) as store:
            try:
                size = _stored_size(store, id)
                if 0 < size <= limits.file_bytes:
                    return Object(*store.get_raw(ObjectID(id.encode())))
            except Exception:  # dulwich shows damage as almost any error.
                raise damaged_repository_error(root, f"its object {id} is damaged") from None
        limits.check("file_bytes", size, f"The Git object {id}")
    return None


def _stored_size(store: DiskObjectStore, id: str) -> int:
    """The size that an object declares, or 0 if it is not there. dulwich would inflate it whole to find out."""
    for pack in store.packs:
        with suppress(KeyError):
            offset = pack.index.object_offset(hex_to_sha(ObjectID(id.encode())))
            with open(pack.data.path, "rb") as file:
                file.seek(offset)
                return declared_size(file.read(KIB), len(id))
    with suppress(FileNotFoundError), Path(store.path, id[:2], id[2:]).open("rb") as file:
        # An object outside a pack starts with its type, a space, its size and a NUL.
        start = zlib.decompressobj().decompress(file.read(KIB), 32)
        header = start.partition(b"\0")[0]
        return int(header.partition(b" ")[2])
    return 0

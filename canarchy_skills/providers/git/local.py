"""A repository on this machine, read in place. It answers the same questions as `Remote`."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from dulwich.errors import ChecksumMismatch, FileFormatException, NotGitRepository
from dulwich.objects import ObjectID
from dulwich.repo import Repo, UnsupportedExtension, UnsupportedVersion

from canarchy_skills.model.limits import Limits
from canarchy_skills.providers.git.lfs import Pointer
from canarchy_skills.providers.git.objects import COMMIT, TAG, Object
from canarchy_skills.providers.network import failed


class Local:
    def __init__(self, address: str, path: str, limits: Limits) -> None:
        self._address, self._limits = address, limits
        self.skipped_large = False
        try:
            self._repo = Repo(path if Path(path).exists() else f"{path}.git")
        except (NotGitRepository, UnsupportedExtension, UnsupportedVersion, ValueError):
            hint = "Name the repository's top folder. A plain folder is read by its path, with no @REV."
            raise failed(address, "it is not a Git repository that we can open", hint) from None

    def refs(self, prefixes: Sequence[str]) -> dict[str, str]:
        found = {name.decode(errors="replace"): id.decode() for name, id in self._repo.get_refs().items()}
        return {name: self._peeled(id) for name, id in found.items() if name.startswith(tuple(prefixes))}

    def get(self, id: str) -> Object | None:
        try:
            found = Object(*self._repo.object_store.get_raw(ObjectID(id.encode())))
        except (KeyError, ValueError, AssertionError):
            return None
        except (ChecksumMismatch, FileFormatException, zlib.error) as error:
            raise failed(self._address, f"it is damaged ({error})", "`git fsck` tells more.") from None
        self.skipped_large |= len(found.data) > self._limits.file_bytes
        return found if len(found.data) <= self._limits.file_bytes and found.id(len(id)) == id else None

    def load_trees(self, commits: Collection[str]) -> None:
        pass

    def load_blobs(self, ids: Collection[str], commits: Collection[str], skills: int | None) -> None:
        pass

    def history(self) -> set[str]:
        seen: set[str] = set()
        waiting = list(self.refs(["HEAD", "refs/heads/", "refs/tags/"]).values())
        while waiting:
            if (id := waiting.pop()) not in seen and (found := self.get(id)) and found.type == COMMIT:
                seen.add(id)
                waiting += found.links("parent")
        return seen

    def large_file(self, pointer: Pointer, others: Callable[[], list[Pointer]]) -> bytes:
        name = pointer.sha256
        try:
            with Path(self._repo.commondir(), "lfs", "objects", name[:2], name[2:4], name).open("rb") as file:
                return file.read(pointer.size + 1)
        except FileNotFoundError:
            raise failed(self._address, f"it lacks the Git LFS file {name}", "Run `git lfs fetch` there.") from None

    def close(self) -> None:
        self._repo.close()

    def _peeled(self, id: str) -> str:
        while (found := self.get(id)) and found.type == TAG and found.links("object"):
            id = found.links("object")[0]
        return id

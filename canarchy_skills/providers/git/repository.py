"""What the Git back end asks of a repository, whether it is on a host or on this machine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from canarchy_skills.model.lfs_pointer import Pointer
from canarchy_skills.model.revision import BRANCHES, TAGS
from canarchy_skills.providers.git.objects import Object, OnObject

BRANCHES_AND_TAGS = (BRANCHES, TAGS)


class Repository(Protocol):
    """A repository's refs and objects. Load objects before getting them, so that many share one request."""

    @property
    def skipped_large(self) -> bool:
        """Whether an object was too large to keep, which is then why one is missing."""

    def refs(self, prefixes: Sequence[str]) -> dict[str, str]:
        """The commit of each ref that starts with one of `prefixes`."""

    def history(self) -> set[str]:
        """Every commit that HEAD, a branch or a tag reaches."""

    def load_ancestors(self, tip: str) -> None:
        """Makes every commit that a ref's tip reaches available to `get`."""

    def listed_tags(self, commit: str) -> Collection[str]:
        """The ids of the annotated tags that lead to `commit`, among the refs that have been listed so far."""

    def load_tags(self, ids: Collection[str]) -> None:
        """Makes these annotated tags ready to `get`."""

    def load_trees(self, commits: Collection[str]) -> None:
        """Makes these commits and all their trees ready to `get`."""

    def load_blobs(
        self, ids: Collection[str], commits: Collection[str], skills: int | None, report: OnObject | None
    ) -> None:
        """Makes these blobs ready to `get`. They are in `commits`, and are the files of at most `skills` skills.

        `report` may be called with any of them before the last has arrived.
        """

    def get(self, id: str) -> Object | None:
        """The object with this id, or None if it is missing, damaged or not loaded."""

    def large_file(self, pointer: Pointer, others: Callable[[], list[Pointer]]) -> bytes:
        """The content of a Git LFS file, not yet checked. `others` lists those that may be wanted next."""

    def close(self) -> None: ...

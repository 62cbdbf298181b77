"""What a folder is compared with: the version that it should hold, and what we may have written there before."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from canarchy_skills.model.digest import File
from canarchy_skills.model.package import Package
from canarchy_skills.model.protocols import Read

Hashes = frozenset[tuple[str, str]]
"""Files, each as its path and its SHA-256. A path may come with several hashes."""


def hashes(files: Iterable[File]) -> Hashes:
    return frozenset((file.path, file.sha256) for file in files)


class Version(NamedTuple):
    """One version of a folder: its files, and a way to read them."""

    package: Package
    files: Sequence[File]
    read: Read
    other_forms: Sequence[File] = ()
    """What another release or installer may have written for this same version."""

    @property
    def in_any_form(self) -> Hashes:
        return hashes([*self.files, *self.other_forms])


class Ownership(NamedTuple):
    """The files that we may have written in a folder, and for which skills. `|` combines two pieces of evidence."""

    skills: frozenset[str] = frozenset()
    files: Hashes = frozenset()
    """Empty if the skill is out of reach, and we have no receipt."""
    proven: Hashes = frozenset()
    """Those of `files` that are more than claimed."""
    versions: tuple[Version, ...] = ()
    """The versions whose bytes are at hand."""

    @classmethod
    def of_version(cls, skill: str, version: Version) -> Ownership:
        files = version.in_any_form
        return cls(frozenset([skill]), files, files, (version,))

    @classmethod
    def of_hashes(cls, skill: str, files: Iterable[tuple[str, str]], *, is_proof: bool) -> Ownership:
        files = frozenset(files)
        return cls(frozenset([skill]), files, files if is_proof else frozenset())

    def __or__(self, other: Ownership) -> Ownership:
        return Ownership(
            self.skills | other.skills,
            self.files | other.files,
            self.proven | other.proven,
            self.versions + other.versions,
        )


UNOWNED = Ownership()

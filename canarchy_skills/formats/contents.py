"""What a skill's files are, and the rules of its format that only their bytes can settle."""

from __future__ import annotations

from collections.abc import Iterator

from canarchy_skills.model.digest import File, Pointer
from canarchy_skills.model.errors import Code, Problem
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package
from canarchy_skills.model.text import as_text


def lfs_problems(data: bytes) -> Iterator[Problem]:
    """Yields an error for a file that Git LFS has not replaced by its content."""
    if Pointer.parse(data):
        hint = "Run `git lfs pull` in the checkout that it comes from, or fetch the skill by its repository's URL."
        yield Problem(Code.FETCH_FAILED, "this is a Git LFS pointer, and not the file's content.", hint)


def problems(skill: Package, file: File, data: bytes, limits: Limits) -> Iterator[Problem]:
    """Yields what is wrong with one file of `skill`. Instructions that are past the limit raise an error."""
    if file.path in (*skill.mounts, *skill.optional_mounts, *skill.members.values()):
        limits.check("entry_bytes", file.size, f"{file.path} in {skill.name}")
    if file.path in (*skill.mounts, *skill.text_files) and as_text(data) is None:
        yield Problem(Code.MANIFEST_INVALID, "the file is not UTF-8 text.", "Save it with the UTF-8 encoding.")
    if file.path in skill.optional_mounts and as_text(data) is None:
        yield Problem(None, "the file is not UTF-8 text, and is not mounted.")
    if file.path == skill.entry and skill.entry_sha256 not in (None, file.sha256):
        yield Problem(
            Code.INTEGRITY_MISMATCH,
            f"provenance.sha256 is {skill.entry_sha256}, and the SHA-256 of {file.path} is {file.sha256}.",
            f"If the change was meant, set provenance.sha256 to {file.sha256}.",
            "provenance.sha256",
        )

"""The rules for a package that only the bytes of its files can settle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from canarchy_skills.formats.base import lfs_problems
from canarchy_skills.model.digest import MAX_POINTER_BYTES, File
from canarchy_skills.model.errors import Code, Problem, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.source import Source
from canarchy_skills.model.text import as_text


def problems(package: Package, file: File, data: bytes, limits: Limits) -> Iterator[Problem]:
    """Yields what is wrong with one file of `package`. Instructions that are past the limit raise an error."""
    if file.path in (*package.mounts, *package.optional_mounts, *package.members.values()):
        limits.check("entry_bytes", file.size, f"{file.path} in {package.name}")
    if file.path in (*package.mounts, *package.text_files) and as_text(data) is None:
        yield Problem(Code.MANIFEST_INVALID, "the file is not UTF-8 text.", "Save it with the UTF-8 encoding.")
    if file.path in package.optional_mounts and as_text(data) is None:
        yield Problem(None, "the file is not UTF-8 text, and is not mounted.")
    if file.path == package.entry and package.entry_sha256 not in (None, file.sha256):
        yield Problem(
            Code.INTEGRITY_MISMATCH,
            f"provenance.sha256 is {package.entry_sha256}, and the SHA-256 of {file.path} is {file.sha256}.",
            f"If the change was meant, set provenance.sha256 to {file.sha256}.",
            "provenance.sha256",
        )


def check_complete(package: Package, files: Sequence[File], source: Source, read: Read, limits: Limits) -> None:
    """Raises if a skill would lack its bundle's dependencies, or the content of its large files from `source`.

    Earlier releases delivered such skills, so this is not for a pin, which still gives its bytes.
    """
    found = []
    for file in files:
        if package.is_agent_skill and file.path.lower() == "bundle.json":
            from canarchy_skills.formats import bundle  # It imports `yaml`, and few skills have such a file.

            found += [(file, problem) for problem in bundle.syntax_errors(read(file.path), limits)]
    for file in files:
        if source.kind != "git" and file.size <= MAX_POINTER_BYTES:  # A repository's pointers have been replaced.
            found += [(file, problem) for problem in lfs_problems(read(file.path))]
    if found:
        raise SkillError.of(problem.at(package.in_source(file.path)).fault() for file, problem in found)

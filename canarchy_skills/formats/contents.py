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


def problems(package: Package, file: File, read: Read, limits: Limits) -> Iterator[Problem]:
    """Yields what is wrong with one file of `package`. Instructions that are past the limit raise an error."""
    if file.path in (*package.mounts, *package.optional_mounts, *package.members.values()):
        limits.check("entry_bytes", file.size, f"{file.path} in {package.name}")
    if file.path in (*package.mounts, *package.text_files) and as_text(read(file.path)) is None:
        yield Problem(Code.MANIFEST_INVALID, "the file is not UTF-8 text.", "Save it with the UTF-8 encoding.")
    if file.path in package.optional_mounts and as_text(read(file.path)) is None:
        yield Problem(None, "the file is not UTF-8 text, and is not mounted.")
    if _is_stray_bundle(package, file.path):
        from canarchy_skills.formats import bundle  # It imports `yaml`, and few skills have such a file.

        yield from bundle.unread_dependencies(read(file.path), limits)
    if file.path == package.entry and package.entry_sha256 not in (None, file.sha256):
        yield Problem(
            Code.INTEGRITY_MISMATCH,
            f"provenance.sha256 is {package.entry_sha256}, and the SHA-256 of {file.path} is {file.sha256}.",
            f"If the change was meant, set provenance.sha256 to {file.sha256}.",
            "provenance.sha256",
        )


def gaps(package: Package, path: str, data: bytes, limits: Limits) -> Iterator[Problem]:
    """Yields an error for a file that leaves a package incomplete: an LFS pointer, or an unreadable `bundle.json`."""
    yield from lfs_problems(data)
    if _is_stray_bundle(package, path):
        from canarchy_skills.formats import bundle  # It imports `yaml`, and few skills have such a file.

        yield from bundle.syntax_errors(data, limits)


def check_complete(package: Package, files: Sequence[File], source: Source, read: Read, limits: Limits) -> None:
    """Raises the `gaps` of a package from `source`, and reads only the files that may have one.

    Earlier releases delivered such skills, so this is not for a pin, which still gives its bytes.
    """
    faults = []
    for file in files:
        may_be_pointer = source.kind != "git" and file.size <= MAX_POINTER_BYTES  # A repository's are replaced.
        if may_be_pointer or _is_stray_bundle(package, file.path):
            for problem in gaps(package, file.path, read(file.path), limits):
                faults.append(problem.at(package.in_source(file.path)).fault())
    if faults:
        raise SkillError.of(faults)


def _is_stray_bundle(package: Package, path: str) -> bool:
    """Whether a file is a `bundle.json` that has not claimed its folder. It may be meant to add dependencies."""
    return package.is_agent_skill and path.lower() == "bundle.json"

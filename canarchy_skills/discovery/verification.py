"""The checks that need a skill's bytes, and not only its manifest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from canarchy_skills.cache.records import PinRecord
from canarchy_skills.discovery.finder import Selected
from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.formats import contents
from canarchy_skills.formats.mentions import distinct_mentions
from canarchy_skills.model.digest import File, digest
from canarchy_skills.model.errors import Code, Fault, InvalidPackage, LimitExceeded
from canarchy_skills.model.package import Broken, Found, Package
from canarchy_skills.model.paths import base, parent
from canarchy_skills.model.protocols import Entry, Read
from canarchy_skills.model.revision import DIGEST_PREFIX
from canarchy_skills.security import hidden_text


def verify_files(selected: Selected, snapshot_id: str) -> PinRecord:
    """Reads, hashes and checks each of a package's files, and returns the record of its pin."""
    package, tree, selection, added = selected
    files = []
    hidden_lines = []
    mentions = {}
    faults = []
    warnings = [*package.warnings, *selection.left_out.values()]
    total_bytes = 0
    read = lru_cache(maxsize=1)(selected.read)  # So the checks see the very bytes that were hashed.
    for path in sorted({*selection.files, *added}):
        file = _hashed(selected, path, read)
        total_bytes += file.size
        tree.limits.check("skill_bytes", total_bytes, package.name)
        files.append(file)
        for problem in contents.problems(package, file, read, tree.limits):
            if problem.code:
                faults.append(problem.at(package.in_source(path)).fault())
            else:
                warnings.append(problem.at(package.in_source(path)).text)
        if line := hidden_text.refused_line(package, file, read):
            hidden_lines.append((path, line))
        if path.endswith(".md"):
            mentions[file.sha256] = distinct_mentions(file, read)
    faults += _behind_links(selected)
    if faults:
        raise InvalidPackage(faults)
    revision = tree.snapshot.commit or f"{DIGEST_PREFIX}{digest(files)}"
    package = package._replace(warnings=warnings)
    return PinRecord(tree.address, revision, snapshot_id, package, files, hidden_lines, mentions)


def _hashed(selected: Selected, path: str, read: Read) -> File:
    """Returns one of a package's files, which is read only if it was not hashed as it arrived."""
    entry = selected.selection.files.get(path)
    if entry and path not in selected.added and (file := selected.tree.backend.hashed(entry)):
        return file._replace(path=path)
    return File.of(path, read(path), entry is not None and entry.kind == "executable")


def _behind_links(selected: Selected) -> Iterator[Fault]:
    """Yields a fault for each file that the package needs, and that was not selected."""
    package, _, selection, added = selected
    for path in {package.manifest, *package.mounts, *package.members.values()} - selection.files.keys() - added.keys():
        message = f"{package.name} needs {path}, which is behind a link that was left out."
        hint = "Replace the link with the file."
        yield Fault(Code.MANIFEST_INVALID, message, hint, {"path": path}, subject=package.name)


def check_declared_hashes(discovery: Discovery, items: list[Found]) -> list[Found]:
    """Returns `items`, with each skill whose manifest declares the wrong hash for its entry as a broken one."""
    declaring = []
    for position, item in enumerate(items):
        if isinstance(item, Package) and item.entry_sha256:
            node = discovery.tree.find(item.entry_in_source or "")
            if node:
                declaring.append((position, item, node.entry))
    discovery.tree.backend.load([entry for _, _, entry in declaring])
    checked = list(items)
    for position, package, entry in declaring:
        if faults := _hash_faults(discovery, package, entry):
            checked[position] = Broken.of(package, faults)
    return checked


def _hash_faults(discovery: Discovery, package: Package, entry: Entry) -> Sequence[Fault]:
    """Returns the fault of an entry that is too large, or that has another hash than its manifest declares."""
    tree = discovery.tree
    try:
        data = tree.read(entry, f"{package.entry} in {package.name}")
        problems = list(contents.problems(package, File.of(package.entry or "", data), lambda _: data, tree.limits))
    except LimitExceeded as error:
        if error.limit not in ("file_bytes", "entry_bytes"):
            raise
        return error.faults
    manifest = package.manifest_in_source
    lines = discovery.manifests.folder(package.format, parent(manifest)).parsed[base(manifest)].lines
    mismatches = [problem for problem in problems if problem.code == Code.INTEGRITY_MISMATCH]
    return [problem._replace(line=lines.get(problem.field or "", 1)).at(manifest).fault() for problem in mismatches]

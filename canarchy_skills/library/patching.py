"""Makes the skill that a patch turns a pinned one into. It passes the checks of a download, and gets its own folder."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from canarchy_skills.cache.records import PinRecord
from canarchy_skills.discovery.finder import Selected, valid
from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.discovery.tree import FileSet, Tree
from canarchy_skills.discovery.verification import verify_files
from canarchy_skills.formats.patch import FileContent, Files, applied
from canarchy_skills.library.fetched import Fetched, Patch
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import HIDDEN_TEXT, Code, SkillError
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import folded, folders_of
from canarchy_skills.model.protocols import Entry, Snapshot
from canarchy_skills.providers.stored import ListedBackend


def files_of(fetched: Fetched) -> Files:
    return {file.path: FileContent(fetched.read(file.path), file.executable) for file in fetched.listing}


def require_patchable(package: Package) -> None:
    """Raises for a plugin or a bundle, whose folders are laid out anew for each agent."""
    if package.kind.is_container:
        message = f"{package.name} is a {package.kind.name}, and only a single skill can be patched."
        hint = "Add the one skill that you want to edit, by its own reference."
        raise SkillError(Code.INVALID_ARGUMENTS, message, hint).amended(subject=package.name)


def patched(session: Session, original: Fetched, patch: Patch, *, allow_hidden_text: bool) -> Fetched:
    """Returns `original` with the files and the description that the patch gives it."""
    files, record = checked(session, original, patch, allow_hidden_text=allow_hidden_text)
    cache = session.cache
    if not cache.folders.is_intact(record.files):
        cache.check_writable()
        cache.folders.add(record.package.name, record.files, lambda file: files[file.path].data)
    cache.executables.put(record.sha256, [file.path for file in record.files if file.executable])
    cache.patched.put(record.sha256, sorted({original.pin, *(cache.patched.get(record.sha256) or ())}))
    folder = cache.folders.path(record.sha256)
    return replace(original, path=folder, package=record.package, listing=record.files, patch=patch, unpatched=original)


def checked(session: Session, original: Fetched, patch: Patch, *, allow_hidden_text: bool) -> tuple[Files, PinRecord]:
    """Returns the files that a patch gives, and the skill that they are, or raises. Nothing is stored."""
    require_patchable(original.package)
    for source in original.parsed_pin.sources:
        session.policy.check_patch(source, original.pin, patch.path)

    limits = session.limits
    before = files_of(original)
    files = applied(patch.path, patch.data, before, limits)
    _refuse_clashing_paths(patch, files.keys(), before.keys())
    backend = _PatchedFiles(original.name, files)
    tree = Tree(patch.path, backend, backend.open(""), limits)
    manifest = original.package.manifest
    try:
        package = _described(tree, original.package, is_same_manifest=files.get(manifest) == before[manifest])
        record = verify_files(Selected(package, tree, FileSet(backend.entries, {}, [])), "")
    except SkillError as error:
        raise error.amended(f"With {patch.path}: {error.message}") from None
    if record.hidden_text and not allow_hidden_text:
        path, line = record.hidden_text[0]
        message = f"With {patch.path}, {path}:{line} has {HIDDEN_TEXT}."
        raise SkillError(Code.UNSAFE, message, "Remove those characters from your edits.", path=path, line=line)
    return files, record


def _described(tree: Tree, old: Package, *, is_same_manifest: bool) -> Package:
    """Returns the skill as its patched files describe it."""
    if not old.is_agent_skill:  # Such a manifest chooses files from its source, which a patch cannot reach.
        if not is_same_manifest:
            raise SkillError(Code.MANIFEST_INVALID, f"{old.manifest} cannot be patched.", "Edit its other files.")
        return old._replace(entry_sha256=None)
    packages = [valid(found) for found in Discovery(tree).folders.at("")]
    if [package.format for package in packages] != [old.format]:
        hint = f"Keep {old.manifest} as the skill's only manifest."
        raise SkillError(Code.MANIFEST_INVALID, "the edits remove the skill's manifest, or add another.", hint)
    return packages[0]._replace(subpath=old.subpath, layout=old.layout)


def _refuse_clashing_paths(patch: Patch, paths: Collection[str], old_paths: Collection[str]) -> None:
    """Raises for a new file that some system could not keep apart from another file, or from a folder."""
    new_paths = sorted(path for path in paths if path not in old_paths)
    taken = {folded(path) for path in paths if path in old_paths}
    folders = folders_of(map(folded, paths))
    for path in new_paths:
        if folded(path) in taken or folded(path) in folders:
            raise _clash_error(patch, path)
        taken.add(folded(path))
    for folder in sorted(folders_of(new_paths)):
        if folded(folder) in taken:
            raise _clash_error(patch, folder)


def _clash_error(patch: Patch, path: str) -> SkillError:
    message = f"With {patch.path}, two different things would be at {path}."
    return SkillError(Code.UNSAFE, message, "Give one of them another name.", path=path)


class _PatchedFiles(ListedBackend):
    """A skill's files in memory, as a source with one snapshot. A file's id is its path."""

    def __init__(self, name: str, files: Files) -> None:
        super().__init__()
        self._name = name
        self._files = files
        self.entries = {path: Entry("executable" if file.executable else "file", path) for path, file in files.items()}

    def open(self, snapshot_id: str) -> Snapshot:
        return Snapshot(self._root_of(snapshot_id, self.entries), self._name)

    def read(self, entry: Entry) -> bytes:
        return self._files[entry.id].data

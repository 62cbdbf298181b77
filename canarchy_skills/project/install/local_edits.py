"""Reads the user's edits out of the agents' folders, as changes to the skill's own files."""

import re
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.formats.patch import FileContent, Files
from canarchy_skills.install.comparison import NOT_A_FOLDER, Comparison, Difference, compare
from canarchy_skills.install.copy import HIDING_SUFFIX, Copy
from canarchy_skills.install.generated import (
    IGNORE_FILE,
    ignore_files,
    ignored,
    ignored_by_project,
    is_package,
    left_out_of_commits,
    may_be_filled_in,
    secrets_in,
)
from canarchy_skills.install.markdown_paths import with_original_paths
from canarchy_skills.install.normalise import denormalised
from canarchy_skills.library.history import lines_apart
from canarchy_skills.library.patching import files_of
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import base, check_path
from canarchy_skills.model.wording import first_few, shell_word
from canarchy_skills.project.files import history
from canarchy_skills.project.install.installation import SkillFolder
from canarchy_skills.project.install.wanted import WantedFolder
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.updates.edits import merge

Edits = dict[str, FileContent | None]
"""What each edited file is now. None is a deleted one."""


def edited_folders(session: ProjectSession, folders: Iterable[SkillFolder]) -> list[tuple[SkillFolder, Edits]]:
    """Returns each of a skill's folders that has edits, and those edits.

    Secret files, and those that using the skill has left, are not edits.
    """
    differing = [_as_installed(folder, session.limits) for folder in folders if folder.step]
    edited = []
    for folder in sorted(differing, key=lambda it: it.path):
        if not folder.found:
            continue
        if folder.found.error:
            raise SkillError.of([folder.found.error])
        if NOT_A_FOLDER not in folder.found.files:
            differences = _edits_in(folder, folder.found, session.limits)
            missing = {path for path, file in differences.items() if file is None}
            rewritten = _differing_in_content(folder.found) - missing
            no_edits = (rewritten | _outdated_files(folder)).difference(folder.found.edits)
            no_edits |= _never_checked_out(session.workspace, folder, missing)
            edited.append((folder, {path: file for path, file in differences.items() if path not in no_edits}))

    all_edits = {path: file for _, edits in edited for path, file in edits.items()}
    shared = [(folder, _without_private_files(folder, edits, all_edits)) for folder, edits in edited]
    return [(folder, edits) for folder, edits in shared if edits]


def installed_differences(folder: SkillFolder, limits: Limits) -> Edits:
    """Returns what a folder has in place of each wanted file, and beside them. Private files are left out."""
    if not folder.found or NOT_A_FOLDER in folder.found.files:
        return dict.fromkeys(folder.wanted.copy.paths)
    differences = _edits_in(folder, folder.found, limits)
    return _without_private_files(folder, differences, differences)


def paired(wanted: WantedFolder, edits: Edits) -> Iterator[tuple[str, FileContent | None, FileContent | None]]:
    """Yields each path of `edits` in order, with the file that is wanted there and the one that is there."""
    files = {file.path: file for file in wanted.copy.files}
    for path, found in sorted(edits.items()):
        yield path, FileContent(wanted.copy.read(path), files[path].executable) if path in files else None, found


def edited_files(session: ProjectSession, folders: Sequence[SkillFolder]) -> Files | None:
    """Returns a skill's own files with the edits from all of its folders, or None if there are no edits."""
    edited = edited_folders(session, folders)
    edits = _combined(session, edited)
    secrets = _new_secrets(folders)
    if not edits and not secrets:
        return None

    wanted = edited[0][0].wanted if edited else folders[0].wanted
    if ENTRY in edits and ENTRY in wanted.laid_out.written:
        entry = _as_in_source(wanted, edits.pop(ENTRY))
        edits[wanted.copy.package.manifest] = entry
    for path in edits.keys() & wanted.laid_out.written.keys():  # A hidden entry has its own name in the source.
        edits[path.removesuffix(HIDING_SUFFIX)] = edits.pop(path)
    files = {path: file for path, file in {**files_of(wanted.fetched), **edits}.items() if file is not None}
    return _ignoring(secrets, files)


def warn_of_unsaved(session: ProjectSession, folders: Sequence[SkillFolder]) -> None:
    """Warns of the user's files that `edited_files` leaves out, other than installed packages."""
    generated = {path for folder in folders if folder.found for path in folder.found.generated if not is_package(path)}
    if unsaved := sorted(_new_secrets(folders) | generated):
        name = folders[0].wanted.entry.name
        session.warn(f"Left out of the patch of {name}, as secret or ignored, and kept: {first_few(unsaved)}.")


def is_behind(folder: SkillFolder) -> bool:
    """Whether the user has edited a file that the lock has changed since the folder was installed."""
    return not _outdated_files(folder).isdisjoint(folder.step.edits if folder.step else ())


def _combined(session: ProjectSession, edited: Iterable[tuple[SkillFolder, Edits]]) -> Edits:
    """Returns the edits of all these folders. Raises if two disagree, or if one conflicts with the lock."""
    edits: Edits = {}
    first_folders: dict[str, Path] = {}
    for folder, found in edited:
        behind = sorted(_outdated_files(folder).intersection(found))
        merged = {path: _in_locked_version(session, folder, path, found[path]) for path in behind}
        for path, file in _with_original_paths(folder.wanted, found | merged).items():
            first = first_folders.setdefault(path, folder.path)
            if edits.setdefault(path, file) != file:
                message = f"{path} has different edits in {first} and in {folder.path}."
                copy = " ".join(shell_word(str(place / path)) for place in (first, folder.path))
                raise SkillError(Code.CONFLICT, message, f"To keep the first, run `cp {copy}`.", path=path)
    return edits


def _in_locked_version(
    session: ProjectSession, folder: SkillFolder, path: str, edited: FileContent | None
) -> FileContent | None:
    """Returns the locked file with the edits that were made to an earlier one. Raises if they cannot be merged."""
    installed = [file_hash for name, file_hash in folder.owned.files - folder.wanted.copy.in_any_form if name == path]
    earlier = session.library.cache.folders.find_file(path, installed[0]) if len(installed) == 1 else None
    [(_, locked, _)] = paired(folder.wanted, {path: edited})
    if earlier and edited and locked:
        unedited = FileContent(earlier.read_bytes(), bool(earlier.stat().st_mode & stat.S_IXUSR))
        merged = merge({path: unedited}, {path: edited}, {path: locked})
        if not merged.clashes:
            return merged.files[path]
    message = f"You edited {folder.path / path} in a version other than the locked one, and the two cannot be merged."
    hint = f"Run {session.workspace.command('sync', '--force')} to back it up and install that version."
    raise SkillError(Code.CONFLICT, message, hint, path=str(folder.path))


def _as_installed(folder: SkillFolder, limits: Limits) -> SkillFolder:
    """Returns a folder as compared with the form of its skill that it is closest to.

    Another release, another installer or other neighbours may have given the same version a form other than today's.
    """
    wanted = folder.wanted
    if not wanted.copy.other_forms or not folder.found or NOT_A_FOLDER in folder.found.files:
        return folder
    forms = [form.showing(folder.found.files) for form in (wanted.copy, *wanted.copy.other_forms)]
    varying = {path for form in forms for path in form.paths.difference(wanted.copy.paths).union(form.written)}
    present = [path for path, file in folder.found.files.items() if file.is_regular and path in varying]
    on_disk = {path: read_regular_file(folder.path / path, limits.file_bytes) for path in present}

    def distance(form: Copy) -> int:
        texts = {path: form.read(path) for path in varying & form.paths}
        return sum(lines_apart(texts.get(path, b""), on_disk.get(path, b"")) for path in varying)

    form = min(forms, key=distance)
    is_before_layout = any(form.files == earlier.files for earlier in wanted.laid_out.other_forms)
    wanted = wanted._replace(copy=form.replacing(wanted.copy), laid_out=form if is_before_layout else wanted.laid_out)
    return folder._replace(wanted=wanted, found=compare(folder.path, wanted.copy, folder.owned))


def _new_secrets(folders: Iterable[SkillFolder]) -> set[str]:
    """Returns the secret files among the edits. Raises for one of the skill's own, which no rule can ignore."""
    secrets: set[str] = set()
    for folder in folders:
        secrets |= secrets_in(folder.path, folder.step.edits if folder.step else ())
        if own := sorted(secrets & folder.wanted.copy.paths):
            file = folder.path / own[0]
            message = f"{file} has a private key, so its edits are neither shown nor saved."
            raise SkillError(Code.CONFLICT, message, "Move the key to a file of its own.", path=str(file))
    return secrets


def _with_original_paths(wanted: WantedFolder, edits: Edits) -> Edits:
    restored = dict(edits)
    for path, file in edits.items():
        if file and path in wanted.copy.written:
            data = with_original_paths(file.data, installed=wanted.copy.read(path), original=wanted.laid_out.read(path))
            restored[path] = file._replace(data=data)
    return restored


def _ignoring(secrets: Collection[str], files: Files) -> Files:
    """Returns the files with a `.gitignore` that names `secrets`, which then stay in place through every change."""
    rules = {path: file.data for path, file in files.items() if base(path) == IGNORE_FILE}
    names = {base(path) for path in set(secrets) - ignored(secrets, rules)}
    if not names:
        return files
    lines = rules.get(IGNORE_FILE, b"").splitlines()
    lines += [re.sub(r"[][*?!# ]", r"\\\g<0>", name).encode() for name in sorted(names)]
    return {**files, IGNORE_FILE: FileContent(b"\n".join(lines) + b"\n")}


def _never_checked_out(workspace: Workspace, folder: SkillFolder, missing: set[str]) -> set[str]:
    """Returns the `missing` files whose absence may be Git's doing, and so is no deletion by the user."""
    if not missing:
        return set()
    uncommitted = missing.difference(path for path, _ in history.committed_files(workspace, folder.path))
    # The rule that left a file out may have been a teammate's own, so only a receipt shows that it was ever here.
    installed_here = {path for path, _ in folder.owned.files}
    return (uncommitted - installed_here) | left_out_of_commits(folder.path, uncommitted)


def _outdated_files(folder: SkillFolder) -> set[str]:
    """Returns the files that the lock has changed since a folder was installed, and that differ in the folder."""
    if not folder.found or not folder.owned.skills:
        return set()
    copy = folder.wanted.copy
    changed_since = {path for path, _ in folder.owned.files - copy.in_any_form}
    changed_since |= copy.paths.difference(path for path, _ in folder.owned.files)
    return _differing_in_content(folder.found) & changed_since


def _differing_in_content(found: Comparison) -> set[str]:
    """Returns the files that differ from the wanted version in more than their mode."""
    return {path for path, difference in found.differences.items() if difference is not Difference.MODE}


def _edits_in(folder: SkillFolder, contents: Comparison, limits: Limits) -> Edits:
    wanted = folder.wanted
    installed = {file.path: file for file in wanted.copy.files}
    edits: Edits = {}
    total_bytes = 0
    for path, difference in contents.differences.items():
        if difference is Difference.MISSING:
            edits[path] = None
            continue
        on_disk = contents.files[path]
        check_path(path, limits)
        if secrets_in(folder.path, [path]):
            continue
        if not on_disk.is_regular:
            message = f"{folder.path / path} is a link, or something else that cannot be in a patch."
            raise SkillError(Code.UNSAFE, message, "Replace it with a regular file.", path=str(folder.path / path))
        old = installed.get(path)
        executable = bool(old and old.executable) if on_disk.executable is None else on_disk.executable
        if difference is Difference.MODE:
            edits[path] = FileContent(wanted.copy.read(path), executable)
            continue
        size = (folder.path / path).stat().st_size
        total_bytes += size
        limits.check("file_bytes", size, str(folder.path / path))
        limits.check("skill_bytes", total_bytes, str(folder.path))
        data = (folder.path / path).read_bytes()
        edits[path] = FileContent(_with_line_ends_of(wanted.copy.read(path), data) if old else data, executable)
    return edits


def _with_line_ends_of(original: bytes, edited: bytes) -> bytes:
    """Undoes what Git or an editor did to every line end, which would make each line an edit."""
    if b"\0" in original + edited or b"\n" not in original:
        return edited
    if b"\r\n" not in original and edited.count(b"\r\n") == edited.count(b"\n"):
        return edited.replace(b"\r\n", b"\n")
    if b"\r\n" not in edited and original.count(b"\r\n") == original.count(b"\n"):
        return edited.replace(b"\n", b"\r\n")
    return edited


def _as_in_source(wanted: WantedFolder, entry: FileContent | None) -> FileContent | None:
    """Returns an edited `SKILL.md` without what installing changed in it. A generated one is refused."""
    package = wanted.copy.package
    if not package.is_agent_skill:
        message = f"The {ENTRY} of {wanted.entry.name} is generated, so edits of it cannot be kept."
        hint = f"Move your edits from {ENTRY} to {', '.join(package.mounts) or 'its other files'}."
        raise SkillError(Code.CONFLICT, message, hint)
    if entry is None:
        return None
    source = wanted.fetched.read(package.manifest)
    restored = denormalised(entry.data, installed=wanted.laid_out.read(ENTRY), source=source)
    return entry._replace(data=_with_line_ends_of(source, restored))


def _without_private_files(folder: SkillFolder, edits: Edits, all_edits: Edits) -> Edits:
    """Leaves out the added files that the skill's `.gitignore` names once `all_edits` are made.

    Raises for a file that the project ignores, which is an edit only if an agent acts on it.
    """
    own = folder.wanted.copy.paths
    rules = ignore_files(folder.wanted.copy)
    rules |= {path: file.data if file else b"" for path, file in all_edits.items() if base(path) == IGNORE_FILE}
    private = ignored(edits.keys() - own, rules)
    kept = {path: file for path, file in edits.items() if path not in private}
    written = {path for path, file in kept.items() if file}
    suspects = written.difference(own) | may_be_filled_in(folder.path, written.intersection(own))
    if ignored_files := sorted(ignored_by_project(folder.path, suspects)):
        file = folder.path / ignored_files[0]
        message = f"The project ignores {file}, so it may contain secrets, and is neither shown nor saved."
        raise SkillError(Code.CONFLICT, message, "To share that edit, have Git track the file.", path=str(file))
    return kept

"""Reads the user's edits out of the agents' folders, as changes to the skill's own files."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from canarchy_skills.formats.patch import FileContent, Files
from canarchy_skills.install.comparison import NOT_A_FOLDER, Comparison, Difference
from canarchy_skills.install.copy import HIDING_SUFFIX, hashes
from canarchy_skills.install.generated import (
    IGNORE_FILE,
    ignore_files,
    ignored,
    ignored_by_project,
    is_package,
    left_out_of_commits,
    may_be_filled_in,
)
from canarchy_skills.install.markdown_paths import with_original_paths
from canarchy_skills.install.normalise import denormalised
from canarchy_skills.library.patching import files_of
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import base, check_path, is_secret_file
from canarchy_skills.project.files import history
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.install.wanted import WantedFolder
from canarchy_skills.project.workspace import Workspace

Edits = dict[str, FileContent | None]
"""What each edited file is now. None is a deleted one."""


def edited_folders(workspace: Workspace, installation: Installation, name: str, limits: Limits) -> dict[Path, Edits]:
    """Returns the edits in each folder of a skill that has any. Secrets, and what using it has left, are no edits."""
    by_folder = {}
    for step in installation.steps:
        wanted = installation.wanted.get(step.path)
        contents = installation.disk[step.path]
        if not wanted or wanted.entry.name != name or not contents:
            continue
        if contents.error:
            raise SkillError.of([contents.error])
        if NOT_A_FOLDER in contents.files:
            continue
        differences = _edits_in(step.path, wanted, contents, limits)
        missing = {path for path, file in differences.items() if file is None}
        no_edits = _outdated_files(installation, step.path).difference(step.edits)
        no_edits |= _never_checked_out(workspace, installation, step.path, missing)
        by_folder[step.path] = {path: file for path, file in differences.items() if path not in no_edits}

    all_edits = {path: file for edits in by_folder.values() for path, file in edits.items()}
    shared = {
        folder: _without_private_files(folder, installation.wanted[folder], edits, all_edits)
        for folder, edits in by_folder.items()
    }
    return {folder: edits for folder, edits in shared.items() if edits}


def installed_differences(installation: Installation, folder: Path, limits: Limits) -> Edits:
    """Returns what a folder has in place of each wanted file, and beside them. Private files are left out."""
    wanted = installation.wanted[folder]
    contents = installation.disk[folder]
    if not contents or NOT_A_FOLDER in contents.files:
        return dict.fromkeys(file.path for file in wanted.copy.files)
    differences = _edits_in(folder, wanted, contents, limits)
    return _without_private_files(folder, wanted, differences, differences)


def paired(wanted: WantedFolder, edits: Edits) -> Iterator[tuple[str, FileContent | None, FileContent | None]]:
    """Yields each path of `edits` in order, with the file that is wanted there and the one that is there."""
    files = {file.path: file for file in wanted.copy.files}
    for path, found in sorted(edits.items()):
        yield path, FileContent(wanted.copy.read(path), files[path].executable) if path in files else None, found


def unsaved_files(installation: Installation, name: str) -> list[str]:
    """Returns what the user has in a skill's folders that is in no patch, installed packages aside."""
    folders = [installation.disk[path] for path in installation.wanted_for(name)]
    generated = {path for contents in folders if contents for path in contents.generated if not is_package(path)}
    return sorted(generated | _exposed_secrets(installation, name))


def edited_files(workspace: Workspace, installation: Installation, name: str, limits: Limits) -> Files | None:
    """Returns a skill's own files with the edits from all of its folders, or None if there are no edits."""
    edits: Edits = {}
    first_folders: dict[str, Path] = {}
    for folder, found in edited_folders(workspace, installation, name, limits).items():
        if behind := sorted(_outdated_files(installation, folder).intersection(found)):
            message = f"You edited {folder / behind[0]} in another version than the one that is locked now."
            hint = f"Run {workspace.command('sync', '--force')} to back it up and install that version."
            raise SkillError(Code.CONFLICT, message, hint, path=str(folder))
        for path, file in _with_original_paths(installation.wanted[folder], found).items():
            first = first_folders.setdefault(path, folder)
            if edits.setdefault(path, file) != file:
                message = f"{path} was edited in one way in {first}, and in another in {folder}."
                raise SkillError(Code.CONFLICT, message, "Copy the one that you want over the other.", path=path)
    secrets = _exposed_secrets(installation, name)
    if not edits and not secrets:
        return None
    wanted = installation.wanted[[*first_folders.values(), *installation.wanted_for(name)][0]]
    if ENTRY in edits and ENTRY in wanted.laid_out.written:
        entry = _as_in_source(wanted, edits.pop(ENTRY))
        edits[wanted.copy.package.manifest] = entry
    for path in edits.keys() & wanted.laid_out.written.keys():  # A hidden entry has its own name in the source.
        edits[path.removesuffix(HIDING_SUFFIX)] = edits.pop(path)
    files = {path: file for path, file in {**files_of(wanted.fetched), **edits}.items() if file is not None}
    return _ignoring(secrets, files)


def _with_original_paths(wanted: WantedFolder, edits: Edits) -> Edits:
    restored = dict(edits)
    for path, file in edits.items():
        if file and path in wanted.copy.written:
            data = with_original_paths(file.data, installed=wanted.copy.read(path), original=wanted.laid_out.read(path))
            restored[path] = file._replace(data=data)
    return restored


def _exposed_secrets(installation: Installation, name: str) -> set[str]:
    """Returns the secret files that the user has added to a skill, and that no rule keeps out of Git yet."""
    folders = installation.wanted_for(name)
    return {path for step in installation.steps if step.path in folders for path in step.edits if is_secret_file(path)}


def _ignoring(secrets: Collection[str], files: Files) -> Files:
    """Returns the files with a `.gitignore` that names `secrets`, which then stay in place through every change."""
    rules = {path: file.data for path, file in files.items() if base(path) == IGNORE_FILE}
    names = {base(path) for path in set(secrets) - ignored(secrets, rules)}
    if not names:
        return files
    lines = rules.get(IGNORE_FILE, b"").splitlines()
    lines += [re.sub(r"[][*?!# ]", r"\\\g<0>", name).encode() for name in sorted(names)]
    return {**files, IGNORE_FILE: FileContent(b"\n".join(lines) + b"\n")}


def _never_checked_out(
    workspace: Workspace, installation: Installation, folder: Path, missing: Collection[str]
) -> set[str]:
    """Returns the `missing` files whose absence may be Git's doing, and so is no deletion by the user."""
    if not missing:
        return set()
    uncommitted = set(missing).difference(path for path, _ in history.committed_files(workspace, folder))
    # The rule that left a file out may have been a teammate's own, so only a receipt shows that it was ever here.
    installed_here = {path for path, _ in installation.owned[folder].files} if folder in installation.owned else set()
    return (uncommitted - installed_here) | left_out_of_commits(folder, uncommitted)


def _outdated_files(installation: Installation, folder: Path) -> set[str]:
    """Returns the files that the lock has changed since a folder was installed, and that differ in the folder."""
    contents = installation.disk[folder]
    if not contents or folder not in installation.owned:
        return set()
    changed_since = installation.owned[folder].files ^ hashes(installation.wanted[folder].copy.files)
    differing = {path for path, difference in contents.differences.items() if difference is not Difference.MODE}
    return differing.intersection(path for path, _ in changed_since)


def _edits_in(folder: Path, wanted: WantedFolder, contents: Comparison, limits: Limits) -> Edits:
    installed = {file.path: file for file in wanted.copy.files}
    edits: Edits = {}
    total_bytes = 0
    for path, difference in contents.differences.items():
        if difference is Difference.MISSING:
            edits[path] = None
            continue
        on_disk = contents.files[path]
        check_path(path, limits)
        if is_secret_file(path):
            continue
        if not on_disk.is_regular:
            message = f"{folder / path} is a link, or something else that cannot be in a patch."
            raise SkillError(Code.UNSAFE, message, "Put the file itself there.", path=str(folder / path))
        old = installed.get(path)
        executable = bool(old and old.executable) if on_disk.executable is None else on_disk.executable
        if difference is Difference.MODE:
            edits[path] = FileContent(wanted.copy.read(path), executable)
            continue
        size = (folder / path).stat().st_size
        total_bytes += size
        limits.check("file_bytes", size, str(folder / path))
        limits.check("skill_bytes", total_bytes, str(folder))
        data = (folder / path).read_bytes()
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
        hint = f"Make them in {', '.join(package.mounts) or 'its other files'} beside it, and undo them in {ENTRY}."
        raise SkillError(Code.CONFLICT, message, hint)
    if entry is None:
        return None
    source = wanted.fetched.read(package.manifest)
    restored = denormalised(entry.data, installed=wanted.laid_out.read(ENTRY), source=source)
    return entry._replace(data=_with_line_ends_of(source, restored))


def _without_private_files(folder: Path, wanted: WantedFolder, edits: Edits, all_edits: Edits) -> Edits:
    """Leaves out the added files that the skill's `.gitignore` names once `all_edits` are made.

    Raises for a file that the project ignores, which is an edit only if an agent acts on it.
    """
    own = wanted.copy.paths
    rules = ignore_files(wanted.copy)
    rules |= {path: file.data if file else b"" for path, file in all_edits.items() if base(path) == IGNORE_FILE}
    private = ignored(edits.keys() - own, rules)
    kept = {path: file for path, file in edits.items() if path not in private}
    written = {path for path, file in kept.items() if file}
    suspects = written.difference(own) | may_be_filled_in(folder, written.intersection(own))
    if ignored_files := sorted(ignored_by_project(folder, suspects)):
        file = folder / ignored_files[0]
        message = f"The project ignores {file}, so it may contain secrets, and is neither shown nor saved."
        raise SkillError(Code.CONFLICT, message, "To share that edit, have Git track the file.", path=str(file))
    return kept

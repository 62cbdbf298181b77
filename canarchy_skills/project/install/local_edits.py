"""Reads the user's edits out of the agents' folders, as changes to the skill's own files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from canarchy_skills.formats.mending import HIDING_SUFFIX
from canarchy_skills.formats.unmending import without_mends
from canarchy_skills.library.patching import files_of
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.patch import FileContent, Files
from canarchy_skills.model.paths import base, check_path
from canarchy_skills.model.skill import ENTRY
from canarchy_skills.project.install.generated import IGNORE_FILE, ignored
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.install.installed import NOT_A_FOLDER, FolderContents, hashes
from canarchy_skills.project.install.wanted import WantedFolder
from canarchy_skills.project.workspace import Workspace

Edits = dict[str, FileContent | None]
"""What each edited file is now. None is a deleted one."""

_SECRETS = re.compile(r"\.env(rc|\.(?!example$|sample$|template$)[\w.-]+)?")


def is_secret(path: str) -> bool:
    """Whether `path` is a file such as `.env`, in which people keep their keys."""
    return bool(_SECRETS.fullmatch(base(path)))


def name_change_error(name: str) -> SkillError:
    hint = "Put its `name` line back as it was. To install a skill under another name, add it with --as."
    return SkillError(Code.CONFLICT, f"The name of {name} was edited, and it must match its folder's.", hint)


def edited_folders(installation: Installation, name: str, limits: Limits) -> Iterator[tuple[Path, Edits]]:
    """Yields each folder of a skill that the user has edited. What using the skill has left there is no edit."""
    for step in installation.steps:
        wanted = installation.wanted.get(step.path)
        contents = installation.disk[step.path]
        if not wanted or wanted.entry.name != name or not contents or NOT_A_FOLDER in contents.files:
            continue
        only_old = _outdated_files(installation, step.path).difference(step.edits)
        differences = _edits_in(step.path, wanted, contents, limits)
        if edits := {path: file for path, file in differences.items() if path not in only_old}:
            yield step.path, edits


def edited_files(workspace: Workspace, installation: Installation, name: str, limits: Limits) -> Files | None:
    """Returns a skill's own files with the edits from all of its folders, or None if there are no edits."""
    edits: Edits = {}
    first_folders: dict[str, Path] = {}
    for folder, found in edited_folders(installation, name, limits):
        if behind := sorted(_outdated_files(installation, folder).intersection(found)):
            message = f"You edited {folder / behind[0]} in another version than the one that is locked now."
            hint = f"{workspace.command('sync', '--force')} backs it up and installs that version. Edit it again then."
            raise SkillError(Code.CONFLICT, message, hint, path=str(folder))
        for path, file in found.items():
            first = first_folders.setdefault(path, folder)
            if edits.setdefault(path, file) != file:
                message = f"{path} was edited in one way in {first}, and in another in {folder}."
                raise SkillError(Code.CONFLICT, message, "Copy the one that you want over the other.", path=path)
    if not edits:
        return None
    wanted = installation.wanted[next(iter(first_folders.values()))]
    if ENTRY in edits and ENTRY in wanted.copy.written:
        entry = _as_in_source(wanted, edits.pop(ENTRY))
        edits[wanted.fetched.skill.manifest] = entry
    for path in edits.keys() & wanted.copy.written.keys():  # A hidden entry has its own name in the source.
        edits[path.removesuffix(HIDING_SUFFIX)] = edits.pop(path)
    before = files_of(wanted.fetched)
    files = {path: file for path, file in {**before, **edits}.items() if file is not None}
    return _without_private_files(files, added=files.keys() - before.keys())


def _outdated_files(installation: Installation, folder: Path) -> set[str]:
    """Returns the files that the lock has changed since a folder was installed, and that differ in the folder."""
    contents = installation.disk[folder]
    if not contents or folder not in installation.owned:
        return set()
    wanted = hashes(installation.wanted[folder].copy.files)
    on_disk = {(path, file.sha256) for path, file in contents.files.items()}
    changed_since = {path for path, _ in installation.owned[folder].files ^ wanted}
    return changed_since.intersection(path for path, _ in on_disk ^ wanted)


def _edits_in(folder: Path, wanted: WantedFolder, contents: FolderContents, limits: Limits) -> Edits:
    installed = {file.path: file for file in wanted.copy.files}
    edits: Edits = dict.fromkeys(installed.keys() - contents.files.keys())
    total_bytes = 0
    for path, on_disk in contents.files.items():
        check_path(path, limits)
        if not on_disk.sha256:
            message = f"{folder / path} is a link, or something else that a patch cannot hold."
            raise SkillError(Code.UNSAFE, message, "Put the file itself there.", path=str(folder / path))
        old = installed.get(path)
        executable = bool(old and old.executable) if on_disk.executable is None else on_disk.executable
        if old and old.sha256 == on_disk.sha256:
            if old.executable != executable:
                edits[path] = FileContent(wanted.version.read(path), executable)
            continue
        size = (folder / path).stat().st_size
        total_bytes += size
        limits.check("file_bytes", size, str(folder / path))
        limits.check("skill_bytes", total_bytes, str(folder))
        data = (folder / path).read_bytes()
        edits[path] = FileContent(_with_line_ends_of(wanted.version.read(path), data) if old else data, executable)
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
    skill = wanted.fetched.skill
    if not skill.is_agent_skill:
        message = f"The {ENTRY} of {wanted.entry.name} is generated, so edits of it cannot be kept."
        hint = f"Make them in {', '.join(skill.mounts) or 'its other files'} beside it, and undo them in {ENTRY}."
        raise SkillError(Code.CONFLICT, message, hint)
    if entry is None:
        return None
    source = wanted.fetched.read(skill.manifest)
    unmended = without_mends(entry.data, installed=wanted.version.read(ENTRY), source=source)
    return entry._replace(data=_with_line_ends_of(source, unmended))


def _without_private_files(files: Files, added: set[str]) -> Files:
    """Leaves out the added files that the skill's `.gitignore` names, and has it name those that hold secrets.

    They then count as generated, so they stay in their folder through this change and every update.
    """
    private = ignored(added, {path: file.data for path, file in files.items() if base(path) == IGNORE_FILE})
    secrets = {path for path in added - private if is_secret(path)}
    kept = {path: file for path, file in files.items() if path not in private and path not in secrets}
    if secrets:
        lines = kept.get(IGNORE_FILE, FileContent()).data.splitlines()
        lines += sorted({base(path).encode() for path in secrets})
        kept[IGNORE_FILE] = FileContent(b"\n".join(lines) + b"\n")
    return kept

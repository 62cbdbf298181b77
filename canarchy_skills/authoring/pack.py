"""`pack`: one skill as the archive that Claude or a GPT project takes."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from canarchy_skills import formats
from canarchy_skills.authoring import file_checks
from canarchy_skills.authoring.local_source import LocalSource, open_local_source
from canarchy_skills.authoring.upload import Upload, for_claude, for_gpt
from canarchy_skills.discovery.packages import valid
from canarchy_skills.discovery.tree import Selection, Tree
from canarchy_skills.discovery.verification import verify_files
from canarchy_skills.disk.archives import write_zip
from canarchy_skills.disk.files import StrPath, absolute, write_atomically
from canarchy_skills.formats import gpt
from canarchy_skills.library import Library
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import base, is_secret_file, join, parent, slug
from canarchy_skills.model.protocols import LIVE, Warn

Platform = Literal["claude", "gpt"]

_SEAL = b"skills pack "
_SEAL_SIZE = len(_SEAL) + 64


@dataclass(frozen=True)
class Packed:
    """The archive that `pack` wrote."""

    name: str
    target: Platform
    path: Path
    size: int
    files: Sequence[str]


def pack(library: Library, path: StrPath, target: Platform, out: StrPath = ".") -> Packed:
    """Writes the archive of the skill at `path` in the folder `out`. It replaces only one that `pack` wrote."""
    limits = library.settings.limits
    with library.session() as session:
        source = open_local_source(session, path)
        skill = _only_skill(source)
        if target == "gpt":
            skill = _as_gpt_reads_it(source, skill)
            upload = for_gpt(skill, _read(source, skill, library.warn), limits, library.warn)
            data = _sealed_zip(upload, wrapper="")
            archive = absolute(out) / f"{upload.name}.zip"
        else:
            upload = for_claude(skill, _read(source, skill, library.warn), limits, library.warn)
            data = _sealed_zip(upload, wrapper=upload.name)
            archive = absolute(out) / f"{upload.name}.skill"
        if os.path.lexists(archive) and not (archive.is_file() and _is_sealed(archive.read_bytes())):
            message = f"{archive} is there already, and is not as `skills pack` wrote it."
            raise SkillError(Code.CONFLICT, message, "Move it away, or choose a folder with --out.", path=str(archive))
        write_atomically(archive, data)
        if "" in skill.layout and archive.resolve().is_relative_to((source.root / skill.layout[""]).resolve()):
            library.warn(f"{archive.name} is inside the skill, where a fetch takes it along. --out puts it elsewhere.")
    return Packed(upload.name, target, archive, len(data), sorted(upload.files))


def _only_skill(source: LocalSource) -> Package:
    """Returns the one valid skill that the author named, or raises why there is not exactly one."""
    folders = source.discovery.folders
    items = folders.at(source.scope) or source.skills() or folders.named_bundle(source.scope)
    if not items:
        raise source.no_skill_error()
    if len(items) > 1:
        raise _ambiguous_error(source, [item.subpath for item in items])
    skill = valid(items[0])
    if len(skill.members) > 1:
        raise _ambiguous_error(source, [parent(skill.in_source(entry)) for entry in skill.members.values()])
    return skill


def _ambiguous_error(source: LocalSource, paths: Sequence[str]) -> SkillError:
    choices = [source.display_path(path) for path in paths]
    message = f"An archive holds one skill, and {source.display_path(source.scope)} has {len(choices):,}."
    return SkillError(Code.AMBIGUOUS, message, f"Pack each on its own, such as {choices[0]}.", choices=choices)


def _as_gpt_reads_it(source: LocalSource, skill: Package) -> Package:
    """Returns the skill as its own `MANIFEST.json` describes it, if it has one, whichever format claimed the folder."""
    if "" not in skill.layout:
        return skill
    folder = source.discovery.folders.folder(formats.load(gpt.NAME), skill.layout[""])
    if not folder.parsed:
        return skill
    return valid(gpt.build(folder)[0])


def _read(source: LocalSource, skill: Package, warn: Warn) -> Upload:
    """Returns the skill's files once they are checked, without secret files or any archive that `pack` wrote before."""
    tree = source.discovery.tree
    selection = _without_secrets(tree, skill, tree.select(skill.layout, skill.name), warn)
    listing = verify_files(tree, skill, selection, LIVE).files
    faults = []
    warnings = list(skill.warnings)
    for problem in file_checks.problems(tree, skill, selection):
        shown = problem.at(source.display_path(problem.path))
        if problem.code:
            faults.append(shown.fault())
        else:
            warnings.append(shown.text)
    if faults:
        raise SkillError.of(faults)
    for warning in warnings:
        warn(warning)

    files = {}
    for path, entry in selection.files.items():
        data = tree.backend.read(entry)
        if not _is_sealed(data):
            files[path] = data
        elif base(path).rpartition(".")[0] != slug(skill.name):
            warn(f"{path} is left out: `skills pack` wrote it.")
    return Upload(skill.name, files, frozenset(file.path for file in listing if file.executable))


def _without_secrets(tree: Tree, skill: Package, selection: Selection, warn: Warn) -> Selection:
    """Leaves out each secret file, and each link to one."""
    files = {}
    for path, entry in sorted(selection.files.items()):
        target = tree.find(skill.in_source(path))
        if is_secret_file(path) or (target and is_secret_file(target.path)):
            warn(f"{path} is left out: such a file usually holds secrets.")
        else:
            files[path] = entry
    return selection._replace(files=files)


def _sealed_zip(upload: Upload, wrapper: str) -> bytes:
    """Returns a ZIP whose comment is the hash of the rest, so that we know our own output while it is unchanged."""
    buffer = io.BytesIO()
    members = [(join(wrapper, path), data, path in upload.executables) for path, data in sorted(upload.files.items())]
    write_zip(buffer, members)
    body = buffer.getvalue()[:-2] + _SEAL_SIZE.to_bytes(2, "little")  # A ZIP ends with its comment's length.
    return body + _SEAL + sha256(body).encode()


def _is_sealed(data: bytes) -> bool:
    """Whether `data` is an archive that `pack` wrote, and that nobody has changed since."""
    return data[-_SEAL_SIZE:-64] == _SEAL and data[-64:] == sha256(data[:-_SEAL_SIZE]).encode()

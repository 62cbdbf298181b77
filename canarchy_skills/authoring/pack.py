"""`pack`: one skill, of any format, as the archive that Claude or a GPT project takes."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from canarchy_skills.authoring import file_checks
from canarchy_skills.authoring.local_source import LocalSource, open_local_source
from canarchy_skills.discovery.finder import Selected, valid
from canarchy_skills.discovery.tree import FileSet, Tree
from canarchy_skills.discovery.verification import verify_files
from canarchy_skills.disk.archives import write_zip
from canarchy_skills.disk.files import StrPath, absolute, has_home, write_atomically
from canarchy_skills.formats import agent_skill, canarchy, frontmatter, gpt
from canarchy_skills.formats.documents import json_file
from canarchy_skills.install import receipts
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.layout import copies
from canarchy_skills.library import Library
from canarchy_skills.model.digest import File, sha256
from canarchy_skills.model.errors import Code, Problem, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import ENTRY, Package
from canarchy_skills.model.paths import base, follow, has_script_suffix, join, normalized, parent, slug
from canarchy_skills.model.protocols import LIVE, Warn
from canarchy_skills.model.secret_files import HOW_TO_MOVE, WHY_LEFT_OUT, is_secret_file, secrets_in_text
from canarchy_skills.model.text import as_text, decode
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.providers.ignores import Ignores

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
    warn = library.warn
    with library.session() as session:
        source = open_local_source(session, path)
        package = _only_skill(source)
        if target == "gpt":
            upload = _for_gpt(_read(source, _as_gpt_reads_it(source, package), library), limits, warn)
            data = _sealed_zip(upload, wrapper="")
            archive = absolute(out) / f"{upload.name}.zip"
        else:
            upload = _for_claude(_read(source, package, library), limits, warn)
            data = _sealed_zip(upload, wrapper=upload.name)
            archive = absolute(out) / f"{upload.name}.skill"
        if os.path.lexists(archive) and not (archive.is_file() and _is_sealed(archive.read_bytes())):
            message = f"{archive} already exists, and is not an unchanged archive from `skills pack`."
            raise SkillError(Code.CONFLICT, message, "Choose another folder with --out.", path=str(archive))
        write_atomically(archive, data)
        top = upload.package.layout.get("")
        if top is not None and archive.resolve().is_relative_to((source.root / top).resolve()):
            warn(f"{archive.name} is inside the skill, and would be published with it. Pass --out to put it elsewhere.")
    return Packed(upload.name, target, archive, len(data), sorted(upload.paths))


def _only_skill(source: LocalSource) -> Package:
    """Returns the one valid skill that the author named, or raises why there is not exactly one."""
    finder = source.discovery.folders
    items = finder.at(source.scope) or source.skills() or finder.named_bundle(source.scope)
    if not items:
        raise source.no_skill_error()
    if len(items) > 1:
        raise _ambiguous_error(source, [item.subpath for item in items])
    package = valid(items[0])
    if len(package.members) > 1:
        raise _ambiguous_error(source, [parent(package.in_source(entry)) for entry in package.members.values()])
    return package


def _ambiguous_error(source: LocalSource, paths: Sequence[str]) -> SkillError:
    choices = [source.display_path(path) for path in paths]
    message = f"An archive contains one skill, and {source.display_path(source.scope)} has {len(choices):,}."
    return SkillError(Code.AMBIGUOUS, message, f"Pack each on its own, such as {choices[0]}.", choices=choices)


def _as_gpt_reads_it(source: LocalSource, package: Package) -> Package:
    """Returns the skill as its own `MANIFEST.json` describes it, if it has one, whichever format claimed the folder."""
    if "" not in package.layout:
        return package
    folder = source.discovery.manifests.folder(gpt.NAME, package.layout[""])
    if not folder.parsed:
        return package
    return valid(gpt.build(folder)[0])


def _read(source: LocalSource, package: Package, library: Library) -> Copy:
    """Returns the skill's files once they are checked, without secret files or any archive that `pack` wrote before."""
    warn = library.warn
    tree = source.discovery.tree
    selected = Selected(package, tree, _without_secrets(tree, package, warn))
    listing = verify_files(selected, LIVE).files
    contents = {path: selected.read(path) for path in selected.selection.files}
    problems = [*file_checks.problems(selected), *_written_secrets(source, package, contents, library)]
    _report([problem.at(source.display_path(problem.path)) for problem in problems], warn, package.warnings)

    archives = [path for path, data in contents.items() if _is_sealed(data)]
    for path in archives:
        if base(path).rpartition(".")[0] != slug(package.name):
            warn(f"{path} is left out: `skills pack` wrote it.")
    return Copy(package, listing, contents.__getitem__, package.name).with_files({}, without=archives)


def _report(problems: Sequence[Problem], warn: Warn, earlier: Sequence[str] = ()) -> None:
    """Raises the errors if there are any, and otherwise gives the `earlier` warnings and then these."""
    if faults := [problem.fault() for problem in problems if problem.code]:
        raise SkillError.of(faults)
    for warning in (*earlier, *(problem.text for problem in problems)):
        warn(warning)


def _without_secrets(tree: Tree, package: Package, warn: Warn) -> FileSet:
    """Returns a skill's files, less each secret file and each link to one."""
    selection = tree.select(package.layout, package.name)
    files = {}
    for path, entry in sorted(selection.files.items()):
        target = tree.find(package.in_source(path))
        read = partial(tree.read, entry, path)
        if is_secret_file(path, read) or (target and is_secret_file(target.path, read)):
            warn(f"{path} is left out: {WHY_LEFT_OUT}")
        else:
            files[path] = entry
    return selection._replace(files=files)


def _written_secrets(
    source: LocalSource, package: Package, contents: Mapping[str, bytes], library: Library
) -> Iterator[Problem]:
    """Yields an error for each file with a token or a private key, or only a warning if it is shared already."""
    for path, data in sorted(contents.items()):
        if lines := secrets_in_text(data).values():
            in_source = package.in_source(path)
            code = None if _is_shared(source, in_source, data, library) else Code.UNSAFE
            yield Problem(code, "there is a token or a private key.", HOW_TO_MOVE, line=min(lines), path=in_source)


def _is_shared(source: LocalSource, path: str, data: bytes, library: Library) -> bool:
    """Whether a file with these very bytes is in an archive, in Git's index, or as we installed it."""
    if source.root.is_file():
        return True
    file = (source.root / path).resolve()
    ignores = Ignores(source.root, library.settings.limits)
    return ignores.has_staged(str(file), lambda: data) or (file, sha256(data)) in _installed_files(library)


def _installed_files(library: Library) -> Iterator[tuple[Path, str]]:
    """Yields the path and hash of each file that we installed, in the current project or globally."""
    for is_global in (False, True) if has_home() else (False,):
        workspace = Workspace.find(library.settings, None, is_global)
        for folder, receipt in receipts.read(workspace.state_dir).receipts.items():
            yield from ((folder / name, file_hash) for name, file_hash in receipt.files.items())


def _sealed_zip(upload: Copy, wrapper: str) -> bytes:
    """Returns a ZIP whose comment is the hash of the rest, so that we know our own output while it is unchanged."""
    buffer = io.BytesIO()
    members = [(join(wrapper, file.path), upload.read(file.path), file.executable) for file in sorted(upload.files)]
    write_zip(buffer, members)
    body = buffer.getvalue()[:-2] + _SEAL_SIZE.to_bytes(2, "little")  # A ZIP ends with its comment's length.
    return body + _SEAL + sha256(body).encode()


def _is_sealed(data: bytes) -> bool:
    """Whether `data` is an archive that `pack` wrote, and that nobody has changed since."""
    return data[-_SEAL_SIZE:-64] == _SEAL and data[-64:] == sha256(data[:-_SEAL_SIZE]).encode()


def _for_claude(original: Copy, limits: Limits, warn: Warn) -> Copy:
    """Returns the files with a `SKILL.md` that meets the Agent Skills specification, or raises why it does not."""
    upload = _with_entry(original, limits, warn)
    name = agent_skill.published_name(upload.name)
    entry = upload.read(ENTRY)
    if agent_skill.read(entry, limits).values.get("name") != name:
        entry = frontmatter.with_field(decode(entry), "name", name, limits).encode()
        warn(f"The packed {ENTRY} has the name {name}, since a name must be its folder's.")
    parsed = agent_skill.read(entry, limits)
    problems = [*agent_skill.strictly(parsed), *agent_skill.published_rules(parsed, None)]
    _report([problem.at(ENTRY) for problem in problems], warn)
    for key in sorted(agent_skill.DOCUMENTED & parsed.values.keys()):
        warn(f"{ENTRY}:{parsed.lines.get(key, 1)}: {key} is for other agents, and an upload to Claude may refuse it.")
    return _without_stale_manifest(_with_file(upload._replace(name=name), ENTRY, entry), warn)


def _for_gpt(original: Copy, limits: Limits, warn: Warn) -> Copy:
    """Returns the files with a GPT `MANIFEST.json`, which is generated if the skill has none."""
    package = original.package
    if gpt.is_core(package):
        message = f"{package.name} is the system's core, and not a skill for it."
        raise SkillError(Code.INVALID_ARGUMENTS, message, "Zip SYSTEM_CORE/ and SKILLS/ as GPT.SKILLS.zip.")
    if package.format == gpt.NAME:
        return original
    upload = _without_stale_manifest(_with_entry(original, limits, warn), warn)
    if gpt.MANIFEST in upload.paths:
        message = (
            f"{package.name} has a {gpt.MANIFEST} with no skill_name, and the archive needs that file as its manifest."
        )
        raise SkillError(Code.CONFLICT, message, "Add skill_name and version to that file.")
    if not upload.name.isascii():
        message = f"A GPT skill's name is a-z, 0-9, _ and - only, and this is {upload.name}."
        raise SkillError(Code.MANIFEST_INVALID, message, f"Add a {gpt.MANIFEST} with a valid skill_name.")
    fields = {"skill_name": upload.name, "version": package.version or "0.1.0", **gpt.FALLBACK}
    manifest = json_file(fields | _file_lists(upload))
    if len(manifest) > limits.manifest_bytes:
        manifest = json_file(fields)  # The lists are optional: what they leave out is unpacked all the same.
    return _with_file(upload, gpt.MANIFEST, manifest)


def _with_file(upload: Copy, path: str, data: bytes) -> Copy:
    """Returns it with these bytes at `path`. Unlike in an installed copy, a name that differs only in case stays."""
    files = {file.path: file for file in upload.files}
    files[path] = File.of(path, data, path in files and files[path].executable)
    return upload._replace(files=list(files.values()), written={**upload.written, path: data})


def _with_entry(original: Copy, limits: Limits, warn: Warn) -> Copy:
    """Returns the copy that agents get, which always has a `SKILL.md`."""
    [copy] = copies(original._replace(name=slug(original.name)), limits)
    if original.package.members:
        warn(f"{original.name} is a bundle. Only its skill {copy.name} is packed.")
    return copy


def _without_stale_manifest(upload: Copy, warn: Warn) -> Copy:
    """Leaves out a CANarchy manifest whose entry path or hash is no longer true: it would invalidate the archive."""
    package = upload.package
    if package.format != canarchy.NAME or not package.entry:
        return upload
    declared_folder = parent(normalized(package.metadata["manifest_path"]))
    declared_entry = follow("", package.metadata["entry_path"])
    is_in_place = package.entry in upload.paths and follow(declared_folder, package.entry) == declared_entry
    if is_in_place and package.entry_sha256 in (None, sha256(upload.read(package.entry))):
        return upload
    warn(f"{package.manifest} is left out: its entry.path or provenance.sha256 would not be true in the archive.")
    return upload.with_files({}, without=[package.manifest])


def _file_lists(upload: Copy) -> dict[str, list[str]]:
    """Returns the fields of a GPT manifest that sort the files into references, scripts and assets."""
    lists: dict[str, list[str]] = {"support_files": [], "tool_files": [], "asset_files": []}
    for path in sorted(upload.paths):
        if path == ENTRY or ".." in path or not follow("", path):  # A manifest may not list these.
            continue
        if path.startswith("assets/") or as_text(upload.read(path)) is None:
            lists["asset_files"].append(path)
        elif has_script_suffix(path):
            lists["tool_files"].append(path)
        else:
            lists["support_files"].append(path)
    return lists

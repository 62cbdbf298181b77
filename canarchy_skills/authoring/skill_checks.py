"""Reports every fault of a skill or a bundle, in each format that it has. A fetch reads only the first format."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from canarchy_skills import formats
from canarchy_skills.authoring.file_checks import FileChecker, Result
from canarchy_skills.authoring.init import leftover_placeholders
from canarchy_skills.authoring.local_source import LocalSource
from canarchy_skills.formats import agent_skill, canarchy, gpt
from canarchy_skills.formats.base import Parsed
from canarchy_skills.model.errors import Problem, SkillError
from canarchy_skills.model.package import Broken, Found, Package
from canarchy_skills.model.paths import base, follow, parent
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.protocols import Progress


class _Manifest(NamedTuple):
    """One manifest, as its own format sees it."""

    item: Found
    parsed: Parsed
    problems: Sequence[Problem]

    @classmethod
    def of_broken(cls, broken: Broken) -> _Manifest:
        """Returns a manifest that no format has parsed, with its faults."""
        return cls(broken, Parsed({}), [fault.as_problem(broken.manifest_in_source) for fault in broken.faults])

    @property
    def folder(self) -> str:
        return parent(self.item.manifest_in_source)


def results(source: LocalSource, progress: Progress) -> Iterator[Result]:
    """Yields a result for each manifest in what the author named."""
    files = FileChecker(source.discovery.tree)
    for manifest in tracked(_manifests(source), "Checking", progress):
        item = manifest.item
        yield Result(item.name, item.subpath, item.format, _all_problems(source, files, manifest))


def _manifests(source: LocalSource) -> list[_Manifest]:
    """Returns every manifest in the scope, in every format, sorted by folder."""
    manifests = list(_in_skill_folders(source))
    manifests += _unclaimed(source, has_skills=bool(manifests))
    manifests = sorted(_without_plain_entries(manifests), key=lambda manifest: manifest.folder)
    if not source.is_file:
        return manifests
    return [
        manifest
        for manifest in manifests
        if source.scope in (manifest.item.manifest_in_source, manifest.item.entry_in_source)
    ]


def _in_skill_folders(source: LocalSource) -> Iterator[_Manifest]:
    """Yields what each format makes of each folder that any format has claimed."""
    discovery = source.discovery
    items = source.skills()
    folders = {parent(item.manifest_in_source) for item in items}
    folders |= {item.layout[""] for item in items if isinstance(item, Package) and "" in item.layout}
    for format, path in product(formats.FORMATS, folders):
        folder = discovery.manifests.folder(format, path)
        if not folder.parsed:
            continue
        for item in formats.load(format).build(folder):
            manifest = base(item.manifest_in_source)
            yield _Manifest(item, folder.parsed[manifest], formats.load(format).review(folder, manifest))
    for item in items:
        if isinstance(item, Broken) and not discovery.tree.file(item.manifest_in_source):  # A link that leads nowhere.
            yield _Manifest.of_broken(item)


def _unclaimed(source: LocalSource, *, has_skills: bool) -> Iterator[_Manifest]:
    """Yields the manifests that claim no folder: unmarked ones, and a named bundle that has no kind."""
    discovery = source.discovery
    if source.is_file:
        top = parent(source.scope)
        invalid = discovery.folders.unmarked([top])
    else:
        top = source.scope
        invalid = discovery.folders.unmarked_under(top)
    yield from map(_Manifest.of_broken, invalid)
    if not has_skills:
        for item in discovery.folders.named_bundle(top):
            [parsed] = discovery.manifests.folder(item.format, top).parsed.values()
            yield _Manifest(item, parsed, parsed.problems)


def _without_plain_entries(manifests: Sequence[_Manifest]) -> Iterator[_Manifest]:
    """Leaves out each `SKILL.md` that has no frontmatter and is another format's entry, which needs none."""
    other_formats_folders = set()
    for manifest in manifests:
        item = manifest.item
        if item.format == agent_skill.NAME:
            continue
        other_formats_folders.add(manifest.folder)
        if isinstance(item, Package):
            entries = (*item.mounts, *item.members.values())
            other_formats_folders.update(parent(item.in_source(entry)) for entry in entries)
    for manifest in manifests:
        is_plain = manifest.item.format == agent_skill.NAME and not manifest.parsed.lines
        if not is_plain or manifest.folder not in other_formats_folders:
            yield manifest


def _all_problems(source: LocalSource, files: FileChecker, manifest: _Manifest) -> list[Problem]:
    """Returns the problems of a manifest and then, if it gives a skill, those of the skill's files."""
    item = manifest.item
    tree = source.discovery.tree
    path = item.manifest_in_source
    problems = [problem.at(path) for problem in manifest.problems]
    if isinstance(item, Package):
        problems += _wrong_manifest_path(source, item, manifest.parsed)
        problems += _in_files(files, item, manifest.parsed)
        problems += [problem.at(path) for problem in _in_core_zip(source, item)]
        if not any(problem.code for problem in problems):
            problems += [problem.at(path) for problem in leftover_placeholders(tree, item, manifest.parsed)]
    return sorted(problems, key=lambda found: (found.path != path, found.path, found.line))


def _in_files(files: FileChecker, package: Package, parsed: Parsed) -> Iterator[Problem]:
    manifest = package.manifest_in_source
    try:
        for problem in files.problems(package):
            if problem.field:  # A file that contradicts a field is fixed in the manifest.
                yield parsed.problem(problem.field, problem.message, problem.hint, problem.code).at(manifest)
            else:
                yield problem
    except SkillError as error:
        yield from (fault.as_problem(manifest) for fault in error.faults)


def _in_core_zip(source: LocalSource, package: Package) -> Iterator[Problem]:
    """Yields what is wrong with the top of a GPT core's ZIP. It reads the ZIP, since a tree has no empty folders."""
    archive = source.discovery.tree.snapshot.packaging
    if archive and archive.is_zip and gpt.is_core(package):
        with zipfile.ZipFile(source.root) as file:
            yield from gpt.core_zip_problems(archive.filename, file.namelist())


def _wrong_manifest_path(source: LocalSource, package: Package, parsed: Parsed) -> Iterator[Problem]:
    """Yields a warning for a CANarchy manifest that was moved. We can read it, but other tools trust its paths."""
    if package.format != canarchy.NAME or not source.in_repository:
        return
    declared = follow("", package.metadata["manifest_path"])
    real = package.manifest_in_source
    if not f"/{real}".endswith(f"/{declared}"):
        message = f"provenance.manifest_path is {declared}, and this file is {real}."
        yield parsed.warning("provenance.manifest_path", message, f"Set it to {real}.").at(real)

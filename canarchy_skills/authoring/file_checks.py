"""Finds the errors in a skill's files, and what would fail for some of the people who install them."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from canarchy_skills.discovery.finder import Selected
from canarchy_skills.discovery.tree import FileSet, Tree
from canarchy_skills.discovery.verification import verify_files
from canarchy_skills.formats import contents
from canarchy_skills.formats.frontmatter_parts import LATE_OPENING
from canarchy_skills.formats.markdown import links_out, links_to_nothing
from canarchy_skills.model.digest import File, digest
from canarchy_skills.model.errors import HIDDEN_TEXT, Code, Problem, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import base, fits_windows, folded, folders_of, parent, within
from canarchy_skills.model.protocols import LIVE, Entry
from canarchy_skills.model.secret_files import WHY_LEFT_OUT, is_secret_file
from canarchy_skills.model.text import as_text, hidden_line
from canarchy_skills.security import hidden_text

# The links in a template or a sample are for the place that it will be copied to.
_SAMPLE = re.compile(r"(?i)template|example|sample|fixture|(?:^|/)assets/")
_HIDDEN_TEXT = Problem(None, f"there is {HIDDEN_TEXT}.", "Remove the characters, which `skills audit ./FOLDER` shows.")


class Result(NamedTuple):
    """All that is wrong with a skill in one of its formats, or with a plugin. The paths are the source's."""

    name: str
    path: str
    format: str
    problems: Sequence[Problem]


class FileChecker:
    """Checks the skills of one tree, and identical ones once. A repository may have a copy of each for every agent."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._known: dict[Hashable, list[Problem]] = {}

    def problems(self, package: Package) -> list[Problem]:
        """Returns what is wrong with a skill's files. Raises for anything else that would stop a fetch."""
        selected = Selected(package, self._tree, self._tree.select(package.layout, package.name))
        key = _key(selected)
        if key is None:
            return _verified_problems(selected)
        if key not in self._known:
            found = _verified_problems(selected)
            self._known[key] = [problem.at(within(problem.path, package.layout[""]) or "") for problem in found]
        return [problem.at(package.in_source(problem.path)) for problem in self._known[key]]


def _verified_problems(selected: Selected) -> list[Problem]:
    found = list(problems(selected))
    if not any(problem.code for problem in found):
        verify_files(selected, LIVE)  # So that nothing passes here and then fails to be fetched.
    return found


def _key(selected: Selected) -> Hashable | None:
    """Returns all that a skill's problems depend on, or None if they may also depend on where it is."""
    package, _, selection, _ = selected
    if not package.is_agent_skill or selection.left_out or hidden_line(package.subpath):
        return None
    try:
        return package.name, package.manifest, digest([File.of(path, selected.read(path)) for path in selection.files])
    except SkillError:
        return None  # The check reports that file by its path.


def problems(selected: Selected) -> Iterator[Problem]:
    """Yields the errors and warnings in the names, contents and links of a skill's files."""
    package, tree, selection, _ = selected
    for message in selection.left_out.values():
        hint = "Replace the link with the files that it points to."
        yield Problem(None, message, hint, path=package.manifest_in_source)
    for problem in _in_names(selection.files):
        yield problem.at(package.in_source(problem.path))
    for path, entry in sorted(selection.files.items()):
        try:
            for problem in _in_content(tree, package, path, tree.backend.read(entry)):
                yield problem.at(package.in_source(path))
        except SkillError as error:
            yield from (fault.as_problem(package.in_source(path)) for fault in error.faults)
    yield from _dead_links(tree, package, selection)


def _in_names(paths: Collection[str]) -> Iterator[Problem]:
    """Yields a warning for each path that some system cannot store."""
    spellings: dict[str, str] = {}
    for path in sorted({*paths, *folders_of(paths)}):
        # Keyed within its own folder, so that two folders that collide are one warning.
        first = spellings.setdefault(f"{parent(path)}/{folded(base(path))}", path)
        if first != path:
            message = f"macOS and Windows cannot tell this name from {base(first)}."
            yield Problem(None, message, "Rename one.", path=path)
        if not fits_windows(base(path)):
            yield Problem(None, "Windows forbids this name.", "Rename it.", path=path)


def _dead_links(tree: Tree, package: Package, selection: FileSet) -> Iterator[Problem]:
    """Yields the links to nothing in the files that an agent is led to. A changelog's links mislead no agent."""
    present = {*selection.files, *folders_of(selection.files)}
    mounted = {path for path in (*package.mounts, *package.members.values()) if path in selection.files}
    instructions = "\n".join(_text(tree, selection.files[path]) for path in mounted)
    hint = "Link to a file that the skill has, and that Git does not ignore."
    for path, entry in sorted(selection.files.items()):
        is_reference = path.lower().endswith(".md") and not _SAMPLE.search(path)
        # A file at the top, such as a README, is for people unless the instructions name it.
        if path in mounted or (is_reference and (parent(path) or path in instructions)):
            for line, target in links_to_nothing(path, _text(tree, entry), present):
                message = f"the link to {target} leads to no file in the skill."
                problem = Problem(None, message, hint, line=line, summary="skills have links to no file")
                yield problem.at(package.in_source(path))


def _text(tree: Tree, entry: Entry) -> str:
    """Returns a file's text. It is empty for a binary file, and for an unreadable one, which is reported elsewhere."""
    try:
        return as_text(tree.backend.read(entry)) or ""
    except SkillError:
        return ""


def refusals(package: Package, file: File, data: bytes, limits: Limits) -> Iterator[Problem]:
    """Yields the errors for which a fetch refuses a file that `verify_files` has passed."""
    yield from contents.gaps(package, file.path, data, limits)
    if line := hidden_text.refused_line(package, file, lambda _: data):
        yield _HIDDEN_TEXT._replace(code=Code.UNSAFE, line=line)


def _in_content(tree: Tree, package: Package, path: str, data: bytes) -> Iterator[Problem]:
    file = File.of(path, data)
    yield from contents.problems(package, file, lambda _: data, tree.limits)
    if is_secret_file(path, lambda: data):
        yield Problem(None, WHY_LEFT_OUT, "List it in .gitignore.")
    refused = list(refusals(package, file, data, tree.limits))
    yield from refused
    if package.is_agent_skill and path == package.manifest and LATE_OPENING.match(data.decode(errors="replace")):
        message = "a BOM or a blank comes before the frontmatter, so Codex skips this skill."
        yield Problem(None, message, "Make `---` the file's first three bytes.")
    if not refused and (line := hidden_line(as_text(data) or "")):
        yield _HIDDEN_TEXT._replace(line=line)
    if path.lower().endswith(".md") or package.is_instruction(path):
        for line, target in links_out(path, as_text(data) or ""):
            hint = "Move the file into the skill, as only its own files are installed."
            message = f"the link to {target} leaves the skill."
            yield Problem(None, message, hint, line=line, summary="skills link outside their folders")

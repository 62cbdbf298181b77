"""Checks the files of identical skills once. A repository may have a copy of each skill for every agent and plugin."""

from __future__ import annotations

from collections.abc import Hashable

from canarchy_skills.authoring import file_checks
from canarchy_skills.authoring.located import Located
from canarchy_skills.formats.base import Problem
from canarchy_skills.library.tree import Selection, Tree
from canarchy_skills.library.verification import verify_files
from canarchy_skills.model.digest import File, digest
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.paths import within
from canarchy_skills.model.protocols import LIVE
from canarchy_skills.model.skill import Skill
from canarchy_skills.model.text.hidden import hidden_line


class FileChecker:
    """Checks the skills of one tree, and remembers what it found by their contents."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._known: dict[Hashable, list[tuple[str, Problem]]] = {}

    def problems(self, skill: Skill) -> list[Located]:
        """Returns what is wrong with a skill's files. Raises for anything else that would stop a fetch."""
        selection = self._tree.select(skill.layout, skill.name)
        key = self._key(skill, selection)
        if key is None:
            return self._check(skill, selection)
        if key not in self._known:
            found = self._check(skill, selection)
            self._known[key] = [(within(path, skill.layout[""]) or "", problem) for path, problem in found]
        return [Located(skill.in_source(path), problem) for path, problem in self._known[key]]

    def _check(self, skill: Skill, selection: Selection) -> list[Located]:
        problems = list(file_checks.problems(self._tree, skill, selection))
        if not any(problem.code for _, problem in problems):
            verify_files(
                self._tree, skill, selection, LIVE
            )  # So that nothing passes here and then fails to be fetched.
        return problems

    def _key(self, skill: Skill, selection: Selection) -> Hashable | None:
        """Returns all that a skill's problems depend on, or None if they may also depend on where it is."""
        if not skill.is_agent_skill or selection.left_out or hidden_line(skill.subpath):
            return None
        try:
            files = [File.of(path, self._tree.read(entry, path)) for path, entry in selection.files.items()]
        except SkillError:
            return None  # The check reports that file by its path.
        return skill.name, skill.manifest, digest(files)

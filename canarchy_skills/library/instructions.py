"""Gives the skills' instructions to an index, one file at a time, since together they may not fit in memory."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from canarchy_skills.formats import frontmatter
from canarchy_skills.library.tree import Tree
from canarchy_skills.model.errors import Code, LimitExceeded, OfflineError, SkillError
from canarchy_skills.model.protocols import Entry
from canarchy_skills.model.skill import Skill
from canarchy_skills.model.text.decoding import as_text
from canarchy_skills.ranking.building import NO_TEXT, TableBuilder, TextId


class Instructions(NamedTuple):
    """A skill's entry: the id of its text in the index, and the size of its file if that is known."""

    text: TextId
    file_bytes: int | None


class InstructionsIndexer:
    """Indexes each file once."""

    def __init__(self, tree: Tree, words: TableBuilder) -> None:
        self._tree = tree
        self._words = words
        self._by_file_id: dict[str, Instructions] = {}

    def of_skill(self, skill: Skill) -> Instructions:
        file = _entry(self._tree, skill)
        return self.of_file(file) if file else Instructions(NO_TEXT, 0)

    def of_file(self, file: Entry) -> Instructions:
        if file.id not in self._by_file_id:
            self._by_file_id[file.id] = self._index(file)
        return self._by_file_id[file.id]

    def _index(self, file: Entry) -> Instructions:
        data = read_file(self._tree, file)
        if data is None:
            return Instructions(NO_TEXT, None)
        text = as_text(data) if len(data) <= self._tree.limits.entry_bytes else None
        return Instructions(self._words.add_text(frontmatter.body(text or "")), len(data))


def load_entries(tree: Tree, skills: Iterable[Skill]) -> list[Entry]:
    """Returns the skills' entries, after one request for those that the store lacks. Offline, it goes without them."""
    files = [file for skill in skills if (file := _entry(tree, skill))]
    try:
        tree.backend.load(files)
    except SkillError as error:
        if error.code != Code.CACHE_MISS:
            raise
    return files


def read_file(tree: Tree, file: Entry) -> bytes | None:
    """Returns None for a file that is too large, or that a cache or an export of an earlier release lacks."""
    try:
        return tree.backend.read(file)
    except OfflineError:
        return None
    except LimitExceeded as error:
        if error.limit != "file_bytes":
            raise
        return None


def _entry(tree: Tree, skill: Skill) -> Entry | None:
    return tree.file(skill.entry_in_source) if skill.entry_in_source else None

"""An agent's listing of skills, and the reading of folders that all agents share."""

from __future__ import annotations

import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.documents import Unreadable, read_json, read_yaml_file, text_in
from canarchy_skills.formats.frontmatter_parts import split_frontmatter
from canarchy_skills.install.agents import folders_read
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.limits import MIB, Limits
from canarchy_skills.model.package import ENTRY, is_entry
from canarchy_skills.model.text import lenient_text

Scope = Literal["project", "global"]


class ListedSkill(NamedTuple):
    """A skill that an agent loads."""

    name: str
    scope: Scope
    file: Path
    """Its `SKILL.md`, or the file of one of Claude Code's commands."""
    description: str
    chars: int
    """What it takes of the budget. 0 if only the user can invoke it, or another of its name wins."""
    uninstall: tuple[str, ...] = ()
    """The agent's own command that turns it off, if the agent installed it as part of a plugin."""

    @property
    def path(self) -> Path:
        return self.file.parent if self.file.name == ENTRY else self.file


class Skipped(NamedTuple):
    """Something in an agent's folder that is meant as a skill, and that the agent does not load."""

    path: Path
    reason: str
    fix: tuple[str | Path, ...]
    """The words of a command that fixes it or, where that takes an author, says what to write."""

    @classmethod
    def invalid(cls, file: Path, reason: str) -> Self:
        return cls(file.parent, reason, ("skills", "validate", file.parent))


class AgentListing(NamedTuple):
    """The skills that one agent loads, and the room that it has for them."""

    agent: str
    entries: Sequence[ListedSkill]
    skipped: Sequence[Skipped]
    builtin_chars: int = 0
    """What the skills that come with the agent take of the budget."""
    budget_chars: int | None = None
    context_window: int | None = None
    """The tokens that the budget is a share of. None if a setting gives the budget outright."""
    larger_budget: tuple[str, ...] = ()
    """The words of a command that makes the budget enough, if there is one."""

    @property
    def chars(self) -> int:
        return self.builtin_chars + sum(entry.chars for entry in self.entries)

    @property
    def excess(self) -> int:
        """The characters by which it is over its budget, or 0."""
        return 0 if self.budget_chars is None else max(self.chars - self.budget_chars, 0)


class SkillFile(NamedTuple):
    """A `SKILL.md`, read leniently."""

    name: str
    """The one in its frontmatter, or else its folder's."""
    fields: Mapping[str, Any]
    text: str
    """With any BOM."""
    is_strict_yaml: bool

    @property
    def description(self) -> str:
        return text_in(self.fields.get("description"))


class FoundFiles(NamedTuple):
    files: list[Path]
    skipped: list[Skipped]


class Disk:
    """The folders that agents read from one place. Each is read once, and what is unreadable counts as empty."""

    def __init__(self, roots: Sequence[Path], limits: Limits) -> None:
        self.roots = roots
        """The folders that may have project skills, from the innermost out. Empty for global skills alone."""
        self._limits = limits
        self.read = cache(self._read)
        self.search = cache(self._search)
        self._parse = cache(lambda head: agent_skill.read(head.encode(), limits))

    def folders(self, agent: str) -> list[tuple[Scope, Path]]:
        """Returns an agent's folders of skills, the global ones first. In the home, they are only global."""
        folders: dict[str, tuple[Scope, Path]] = {}
        for root in (None, *self.roots):
            for folder in folders_read(agent, root):
                folders.setdefault(os.path.realpath(folder), ("project" if root else "global", folder))
        return list(folders.values())

    def contents(self, file: Path) -> bytes:
        with suppress(OSError):
            return read_regular_file(file, MIB)
        return b""

    def json(self, file: Path) -> Mapping[str, Any]:
        """Returns the fields of an agent's JSON file. A broken one has none, and is for the agent to report."""
        if data := self.contents(file):
            with suppress(Unreadable, SkillError):
                return read_json(data, self._limits).values
        return {}

    def yaml(self, file: Path) -> Mapping[str, Any]:
        data = self.contents(file)
        return read_yaml_file(data, self._limits).values if data else {}

    def _read(self, file: Path) -> SkillFile:
        data = self.contents(file)
        text = lenient_text(data).replace("\r\n", "\n")
        parts = split_frontmatter(text)
        parsed = self._parse(f"---\n{parts.yaml}---\n" if parts else "")
        name = text_in(parsed.values.get("name")) or file.parent.name
        is_strict = all(problem.field for problem in parsed.problems)
        has_bom = data.startswith(BOM_UTF8)
        return SkillFile(name, parsed.values, f"\ufeff{text}" if has_bom else text, is_strict)

    def _search(self, top: Path, *, depth: int) -> FoundFiles:
        """Finds each `SKILL.md` in the folders under `top`, through links. Only at depth 1 do dot folders count."""
        found = FoundFiles([], [])
        seen = {os.path.realpath(top)}
        level = [str(top)]
        for distance in range(depth + 1):
            below = []
            for folder in level:
                children = _children(folder)
                if distance == 0:
                    broken = [Path(child) for child in children if child.is_symlink() and not os.path.exists(child)]
                    found.skipped.extend(Skipped(link, "it is a link to nothing", ("rm", link)) for link in broken)
                else:
                    _note_entry(folder, children, found, may_be_meant=distance == 1)
                if distance < depth:
                    visible = [child for child in children if depth == 1 or not child.name.startswith(".")]
                    below += [child.path for child in visible if _is_new_folder(child, seen)]
            level = below
        return found


def _children(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as children:
        return sorted(children, key=attrgetter("name"))
    return []


def _note_entry(path: str, children: Sequence[os.DirEntry[str]], found: FoundFiles, *, may_be_meant: bool) -> None:
    """Adds a folder's `SKILL.md` to `found`. A `skill.md` counts as skipped on a case-sensitive disk."""
    names = [child.name for child in children if is_entry(child.name)]
    if not names:
        return
    folder = Path(path)
    if os.path.isfile(folder / ENTRY):
        found.files.append(folder / ENTRY)
    elif may_be_meant and ENTRY not in names:
        rename = ("mv", folder / names[0], folder / ENTRY)
        found.skipped.append(Skipped(folder, f"its file is not spelled {ENTRY}", rename))


def _is_new_folder(child: os.DirEntry[str], seen: set[str]) -> bool:
    """Whether it is a folder, or a link to one that no other link has led to. A loop of links would never end."""
    if not child.is_symlink():
        return child.is_dir()
    real = os.path.realpath(child)
    if real in seen or not os.path.isdir(real):
        return False
    seen.add(real)
    return True


def first_of_each_file(entries: Iterable[ListedSkill]) -> list[ListedSkill]:
    """Returns the entries without those that are only another path, through a link, to the same file."""
    by_file: dict[object, ListedSkill] = {}
    for entry in entries:
        by_file.setdefault(identity(entry.file), entry)
    return list(by_file.values())


def identity(file: Path) -> object:
    """Returns what is equal for every path that leads to one file."""
    with suppress(OSError):
        status = os.stat(file.parent)  # The folder's, since a store of packages may hard-link files of the same bytes.
        return status.st_dev, status.st_ino, file.name
    return file


def positive_number(value: object) -> float | None:
    """Returns a setting as a number, or None if it is not a finite one above zero."""
    with suppress(ValueError):
        if 0 < (number := float(str(value))) < 1e12:
            return number
    return None

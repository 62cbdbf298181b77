"""What each item puts into a context, and the budget that they share."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from canarchy_skills.context.items import Item
from canarchy_skills.formats.agent_skill import flag
from canarchy_skills.formats.documents import text_in
from canarchy_skills.formats.markdown import imports
from canarchy_skills.model.errors import Code, SkillError, hidden_text_error
from canarchy_skills.model.package import LONGEST_DESCRIPTION
from canarchy_skills.model.paths import follow, parent
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.wording import first_few

_NAMES_IN_NOTE = 20
_IMPORT_DEPTH = 4


class Part(NamedTuple):
    """A text that goes into the context whole, or not at all."""

    name: str
    kind: str
    text: str


@dataclass(frozen=True)
class Included:
    """A part that fitted."""

    name: str
    kind: str
    size: int
    """In characters."""


@dataclass(frozen=True)
class Assembled:
    """A context's text, with what went into it and what did not fit."""

    text: str
    items: Sequence[Included]
    truncated: bool
    left_out: Sequence[str]


def index_line(label: str, description: object) -> str:
    """Returns a list item. A description from frontmatter may be of any type, and only a text is shown."""
    about = text_in(description)[:LONGEST_DESCRIPTION]
    return f"- {label}: {about}\n" if about else f"- {label}\n"


def join_files(texts: Mapping[str, str]) -> str:
    """Returns one file as it is, or several, each under its path."""
    if len(texts) == 1:
        [text] = texts.values()
        return text
    return "\n".join(f"<!-- {path} -->\n{text.rstrip()}\n" for path, text in texts.items())


def member_list(item: Item, members: Collection[str]) -> str:
    """Returns a line for each of these skills in a bundle, with the address that `read` opens."""
    if not members:
        return ""
    lines = [f"Skills in {item.name}, to read when a task calls for one:\n"]
    for name in members:
        path = item.package.members[name]
        description = item.frontmatter(path).get("description")
        label = f"[{name}]({item.name}:{path.replace(' ', '%20')})"
        if item.is_explicit_only(path):
            label += " (only if the user asks for it)"
        lines.append(index_line(label, description))
    return "".join(lines)


def item_text(item: Item, asked_members: Collection[str]) -> str:
    """Returns an item's instructions and its active skills in full, with their imports, and a line for each other."""
    members = item.package.members
    active = {}
    for name, path in members.items():
        if name in asked_members or len(members) == 1 or flag(item.frontmatter(path).get("activate")):
            active[name] = path
    roots = item.mounts() | {path: item.text(path) or "" for path in active.values()}
    importer = _Importer(item, roots)
    sections = [f"# {item.name}\n"]
    for path in roots:
        text = item.with_folders(importer.expanded(path).rstrip(), parent(path) if path in active.values() else "")
        sections.append(f"<!-- {item.name}:{path} -->\n{text}\n")
    inactive = [name for name in members if name not in active]
    if inactive:
        sections.append(member_list(item, inactive))
    return "\n".join(sections)


def within_budget(parts: Sequence[Part], budget: int, separator: str, warn: Warn) -> Assembled:
    """Returns the first parts that fit whole, and a last line that names the rest."""
    if budget < 1:
        raise SkillError(Code.INVALID_ARGUMENTS, f"The budget is {budget}.", "Give a number of characters.")
    count = 0
    used = 0
    while count < len(parts) and used + len(parts[count].text) <= budget:
        used += len(parts[count].text) + len(separator)
        count += 1
    # The note may cost a line of the index, though never an item that was asked for in full.
    while count and parts[count - 1].kind == "line" and used + len(_left_out_note(parts[count:])) > budget:
        count -= 1
        used -= len(parts[count].text) + len(separator)
    kept = parts[:count]
    left_out = parts[count:]
    texts = [part.text for part in kept]
    if left_out:
        note = _left_out_note(left_out)
        warn(f"{note.strip()} Raise the budget of {budget:,} characters, or ask for them by name.")
        if used + len(note) <= budget:
            texts.append(note)
    return Assembled(
        text=separator.join(texts),
        items=[Included(part.name, part.kind, len(part.text)) for part in kept],
        truncated=bool(left_out),
        left_out=[part.name for part in left_out],
    )


def _left_out_note(left_out: Sequence[Part]) -> str:
    if not left_out:
        return ""
    names = first_few([part.name for part in left_out], _NAMES_IN_NOTE)
    return f"Left out for lack of room: {names}.\n"


class _Importer:
    """Expands each `@path` in an item's instructions to another of its files.

    A file is imported once, at the shallowest place that names it, so cycles end and nothing multiplies.
    """

    def __init__(self, item: Item, roots: dict[str, str]) -> None:
        self._item = item
        self._warn = item.session.warn
        self._texts = dict(roots)
        self._imported_at: dict[tuple[str, int], list[str]] = {}  # By the importing file and its line.
        level = list(roots)
        for depth in range(1, _IMPORT_DEPTH + 2):  # The last round only warns.
            next_level = []
            for path in level:
                next_level += self._take_imports(path, is_too_deep=depth > _IMPORT_DEPTH)
            level = next_level

    def expanded(self, path: str) -> str:
        """Returns a file's text, with each imported file after the line that names it."""
        lines = []
        for number, line in enumerate(self._texts[path].split("\n"), 1):
            imported = self._imported_at.get((path, number), [])
            if not imported or not _is_only_an_import(line):
                lines.append(line)
            lines += [self.expanded(other).rstrip("\n") for other in imported]
        return "\n".join(lines)

    def _take_imports(self, importer: str, is_too_deep: bool) -> list[str]:
        """Reads the files that `importer` is the first to name, and returns their paths."""
        lines = self._texts[importer].split("\n")
        import_lines = {number for number, line in enumerate(lines, 1) if _is_only_an_import(line)}
        taken = []
        for number, typed in dict.fromkeys(imports(self._texts[importer])):
            not_imported = f"{self._item.name}: @{typed} in {importer} was not imported:"
            path = self._find_file(importer, typed)
            if not path:
                if number in import_lines and re.search(r"\.\w|/", typed):  # Not a handle or a decorator.
                    self._warn(f"{not_imported} the item has no such file.")
                continue
            if path in self._texts:
                continue
            if is_too_deep:
                self._warn(f"{not_imported} imports nest at most {_IMPORT_DEPTH} deep.")
                continue
            text = self._checked_text(path)
            if text is None:
                self._warn(f"{not_imported} it is not text.")
                continue
            self._texts[path] = text
            self._imported_at.setdefault((importer, number), []).append(path)
            taken.append(path)
        return taken

    def _find_file(self, importer: str, typed: str) -> str | None:
        """Returns the file that an import means: beside its importer or at the top, perhaps less end punctuation."""
        for spelling in (typed, typed.rstrip(".,;:!?)*\"'")):
            for start in (parent(importer), ""):
                path = follow(start, spelling)
                if path and (existing := self._item.existing(path)):
                    return existing
        return None

    def _checked_text(self, path: str) -> str | None:
        """Returns a file's text, which must pass the same checks as instructions do. None if it is binary."""
        item = self._item
        text = item.text(path)
        if text is None:
            return None
        item.session.limits.check("entry_bytes", len(text), f"{path}, which {item.name} imports,")
        if line := item.hidden_line(text):
            raise hidden_text_error(path, line, f"(imported by {item.name})", item.fetched.pin)
        return text


def _is_only_an_import(line: str) -> bool:
    return line.lstrip().startswith("@") and len(line.split(maxsplit=1)) == 1

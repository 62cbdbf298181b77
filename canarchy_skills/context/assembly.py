"""What each item puts into a context, and the budget that they share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from canarchy_skills.context.imports import Importer
from canarchy_skills.context.items import BASE_DIR, Item
from canarchy_skills.formats.agent_skill import flag
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import parent
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.text import one_line

_LONGEST_DESCRIPTION = 1024  # The Agent Skills limit.
_NAMES_IN_NOTE = 20


class Part(NamedTuple):
    name: str
    kind: str
    text: str


@dataclass(frozen=True)
class Included:
    name: str
    kind: str
    size: int
    """In characters."""


@dataclass(frozen=True)
class Assembled:
    text: str
    items: Sequence[Included]
    truncated: bool
    left_out: Sequence[str]


def line(label: str, description: object) -> str:
    about = one_line(description)[:_LONGEST_DESCRIPTION] if isinstance(description, str) else ""
    return f"- {label}: {about}\n" if about else f"- {label}\n"


def joined(texts: Mapping[str, str]) -> str:
    """One file as it is, or several, each under its path."""
    if len(texts) == 1:
        return next(iter(texts.values()))
    return "\n".join(f"<!-- {path} -->\n{text.rstrip()}\n" for path, text in texts.items())


def offers(item: Item, members: Iterable[str]) -> str:
    """A line for each of these skills in a bundle, with the address that `read` opens."""
    lines = []
    for name in members:
        fields = item.fields(path := item.skill.members[name])
        note = " (only if the user asks for it)" if item.is_explicit_only(path) else ""
        lines.append(line(f"[{name}]({item.name}:{path.replace(' ', '%20')}){note}", fields.get("description")))
    return "".join([f"Skills in {item.name}, to read when a task calls for one:\n", *lines]) if lines else ""


def contribution(item: Item, chosen: Collection[str], base_dir: Callable[[Item, str], str], warn: Warn) -> str:
    """Its own instructions and its active skills in full, with their imports; its other skills as a line each."""
    members = item.skill.members
    active = {
        name: path
        for name, path in members.items()
        if name in chosen or len(members) == 1 or flag(item.fields(path).get("activate"))
    }
    roots = item.mounts(warn) | {path: item.text(path) or "" for path in active.values()}
    importer = Importer(item, roots, warn)
    sections = [f"# {item.name}\n"]
    for path in roots:
        text = importer.expanded(path).rstrip()
        if BASE_DIR in text:
            text = text.replace(BASE_DIR, base_dir(item, parent(path) if path in active.values() else ""))
        sections.append(f"<!-- {item.name}:{path} -->\n{text}\n")
    sections += [offers(item, (name for name in members if name not in active))]
    return "\n".join(filter(None, sections))


def within_budget(parts: Sequence[Part], budget: int, separator: str, warn: Warn) -> Assembled:
    """The first parts that fit whole, and a last line that names the rest."""
    if budget < 1:
        raise SkillError(Code.INVALID_ARGUMENTS, f"The budget is {budget}.", "Give a number of characters.")
    count = used = 0
    while count < len(parts) and used + len(parts[count].text) <= budget:
        used, count = used + len(parts[count].text) + len(separator), count + 1
    # The note may cost a line of the index, though never an item that was asked for in full.
    while count and parts[count - 1].kind == "line" and used + len(_note(parts[count:])) > budget:
        count -= 1
        used -= len(parts[count].text) + len(separator)
    kept, note = parts[:count], _note(parts[count:])
    if note:
        warn(f"{note.strip()} Raise the budget of {budget:,} characters, or ask for them by name.")
    texts = [part.text for part in kept] + [note] * (0 < len(note) <= budget - used)
    items = [Included(part.name, part.kind, len(part.text)) for part in kept]
    return Assembled(separator.join(texts), items, bool(note), [part.name for part in parts[count:]])


def _note(left_out: Sequence[Part]) -> str:
    names, more = ", ".join(part.name for part in left_out[:_NAMES_IN_NOTE]), len(left_out) - _NAMES_IN_NOTE
    return f"Left out for lack of room: {names}{f' and {more} more' if more > 0 else ''}.\n" if names else ""

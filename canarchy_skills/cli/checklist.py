"""A checklist that narrows as a person types. Only an item that matches the filter can be ticked."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from prompt_toolkit import Application
from prompt_toolkit.application import get_app
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, ScrollOffsets, Window

from canarchy_skills.cli.layout import cut, width

_INSTRUCTION = "(type to filter, space to tick, enter to add)"
_NARROWEST_DESCRIPTION = 24


class ChecklistItem(NamedTuple):
    name: str
    description: str
    group: str = ""
    """The heading that it stands under. The items of a group follow each other."""


class Checklist:
    """The question, and what has been typed and ticked. Items are known by their positions in `items`."""

    def __init__(self, question: str, items: Sequence[ChecklistItem], *, may_be_empty: bool = False) -> None:
        self._may_be_empty = may_be_empty
        self._question = question
        self._items = items
        self._filter = ""
        self._shown = list(range(len(items)))
        self._cursor = 0
        self._ticked: set[int] = set()
        self._complaint = ""

    def ask(self) -> list[int]:
        """Returns the positions of the ticked items: at least one, unless `may_be_empty`. Ctrl-C interrupts."""
        rows = FormattedTextControl(self._rows, show_cursor=False)
        windows = [
            Window(FormattedTextControl(self._heading), height=1),
            Window(rows, dont_extend_height=True, scroll_offsets=ScrollOffsets(top=1)),  # The offset shows a heading.
            Window(FormattedTextControl(self._footer), height=4),
        ]
        application: Application[list[int]] = Application(
            Layout(HSplit(windows)), key_bindings=self._keys(), erase_when_done=True
        )
        return application.run()

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        keys.add(Keys.Any)(self._type)
        keys.add(Keys.BracketedPaste)(self._type)
        keys.add("backspace")(lambda event: self._narrow(self._filter[:-1]))
        keys.add(" ")(lambda event: self._toggle(self._shown[self._cursor : self._cursor + 1]))
        keys.add("c-a")(lambda event: self._toggle(self._shown))
        for key, step in (("down", 1), ("c-n", 1), ("up", -1), ("c-p", -1)):
            keys.add(key)(partial(self._move, step))
        keys.add("enter")(self._finish)
        keys.add("c-c")(lambda event: event.app.exit(exception=KeyboardInterrupt))
        return keys

    def _type(self, event: KeyPressEvent) -> None:
        typed = event.data.strip()
        if typed and typed.isprintable():
            self._narrow(self._filter + typed)

    def _narrow(self, text: str) -> None:
        # Names only: with descriptions, typing a name would tick another skill that mentions it.
        wanted = text.casefold()
        names = [item.name.casefold() for item in self._items]
        matches = [position for position, name in enumerate(names) if wanted in name]
        self._shown = sorted(matches, key=lambda position: names[position] != wanted)
        self._filter = text
        self._cursor = 0

    def _move(self, step: int, event: KeyPressEvent) -> None:
        if self._shown:
            self._cursor = (self._cursor + step) % len(self._shown)

    def _toggle(self, positions: Sequence[int]) -> None:
        if self._ticked.issuperset(positions):
            self._ticked.difference_update(positions)
        else:
            self._ticked.update(positions)

    def _finish(self, event: KeyPressEvent) -> None:
        if self._ticked or self._may_be_empty:
            event.app.exit(result=sorted(self._ticked))
        else:
            self._complaint = "Tick a skill with the space bar, or press Ctrl-C."

    def _heading(self) -> StyleAndTextTuples:
        return [("bold", f"? {self._question} "), ("", _INSTRUCTION)]

    def _rows(self) -> StyleAndTextTuples:
        if not self._shown:
            return [("", "   Nothing matches. Backspace shortens the filter.")]
        rows: StyleAndTextTuples = []
        room = _edge() - len(" » ● ") - len("  ")
        widths = [width(item.name) for item in self._items]
        name_width = max((it for it in widths if it <= room - _NARROWEST_DESCRIPTION), default=0)
        group = ""
        for row, position in enumerate(self._shown):
            item = self._items[position]
            if item.group != group:
                group = item.group
                rows.append(("bold", f" {group or 'In no plugin'}\n"))
            pointer = " "
            if row == self._cursor:
                pointer = "»"
                rows.append(("[SetCursorPosition]", ""))  # The window scrolls to keep this in view.
            box = "●" if position in self._ticked else "○"
            padding = name_width - widths[position]
            description = cut(item.description, room - name_width) if padding >= 0 else ""  # The footer has it too.
            rows.append(("", f" {pointer} {box} {item.name}{' ' * padding}  "))
            rows.append(("fg:ansibrightblack", f"{description}\n"))
        return rows

    def _footer(self) -> StyleAndTextTuples:
        description = self._items[self._shown[self._cursor]].description if self._shown else ""
        status = self._complaint
        if self._ticked:  # The filter may hide them.
            status = "Ticked: " + ", ".join(self._items[position].name for position in sorted(self._ticked))
        start = cut(description, _edge() - 2).removesuffix("…")
        lines = [cut(f"  {text.strip()}", _edge()) for text in (start, description.removeprefix(start))]
        return [("", "\n".join([*lines, f"/ {self._filter}\n"])), ("bold", cut(status, _edge()))]


def _edge() -> int:
    """Returns the columns that a line may fill. prompt_toolkit never draws in the last."""
    return get_app().output.get_size().columns - 1

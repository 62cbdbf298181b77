"""Untrusted text: how it is decoded, searched for hidden characters, and made safe to show.

Hidden text is characters that a model reads and a person does not see. Emoji and some scripts use the same ones, so
the patterns allow for those uses. None may scan the same characters again for each position that it starts from.
"""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from re import Match

from canarchy_skills.model.wording import one_line, shortened


def decode(data: bytes) -> str:
    """Reads UTF-8, with or without a BOM, and makes every line end a newline. Raises `UnicodeDecodeError`."""
    text = data.removeprefix(BOM_UTF8).decode()
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def as_text(data: bytes) -> str | None:
    """Returns the text of a file, or None for a binary one."""
    # Real prose has had a stray NUL in it, and half of UTF-16 is NULs. Finding is much quicker than counting.
    if b"\0" in data and data.count(b"\0") * 100 > len(data):
        return None
    try:
        return decode(data)
    except UnicodeDecodeError:
        return None


def lenient_text(data: bytes) -> str:
    """Returns a file as a shell or an agent would take it, whatever stray bytes it has."""
    text = data.removeprefix(BOM_UTF8).decode(errors="replace")
    return text.replace("\r\n", "\n") if "\r" in text else text


def valid_utf8(text: str) -> str:
    """Replaces the lone surrogates that a file's name or a JSON escape can bring, and that SQLite refuses."""
    return text.encode(errors="replace").decode()


def line_at(text: str, position: int) -> int:
    """Returns the number of the line that `position` is on, from 1."""
    return text.count("\n", 0, position) + 1


def with_lines(matches: Iterable[Match[str]]) -> Iterator[tuple[int, Match[str]]]:
    """Yields the line of each match in one text, and the match. The text is read once, however many there are."""
    line = 1
    position = 0
    for match in matches:
        line += match.string.count("\n", position, match.start())
        position = match.start()
        yield line, match


_FLAG = (  # England, Scotland and Wales, the only flags that are both spelled in tag characters and drawn.
    "\U0001f3f4\U000e0067\U000e0062"
    "(?:\U000e0065\U000e006e\U000e0067|\U000e0073\U000e0063\U000e0074|\U000e0077\U000e006c\U000e0073)\U000e007f"
)
_TAG = "[\U000e0000-\U000e007f]"
_BIDI_OVERRIDE = "[\u202d\u202e]"
_IDEOGRAPH = "\u3005-\u3007\u303b\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_SELECTOR = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_ZERO_WIDTH = "\u200b-\u200f\u2060-\u2064\ufe0e\ufe0f\ufeff"
# A variation selector chooses the shape of the character before it. These have no such character.
_STRAY_SELECTOR = (
    f"(?<![{_IDEOGRAPH}])[\U000e0100-\U000e01ef]|(?<=[\x00-/1-\x7f{_SELECTOR}{_ZERO_WIDTH}])[\ufe00-\ufe0d]"
)
# No character has nearly this many shapes, and these are the selectors that spell letters.
_UNUSED_SELECTOR = "[\ufe07-\ufe0d\U000e0130-\U000e01ef]"
_SYMBOL = (  # Those below U+10000 that have an emoji form. A link to a heading keeps the selector after its `#`.
    "#\xa9\xae\u203c\u2049\u2122\u2139\u2190-\u21ff\u2300-\u23ff\u24c2\u25a0-\u27bf"
    "\u2934\u2935\u2b00-\u2bff\u3030\u303d\u3297\u3299"
)
_RARE_SELECTOR = (
    "[\ufe00-\ufe0f]"
    f"(?<![{_SYMBOL}][\ufe0e\ufe0f])"
    "(?<![\U0001f000-\U0001faff\ufe0f]\ufe0f)"  # After an emoji, where pasting may have doubled it.
    "(?<![\u1000-\u109f\uaa60-\uaa7f]\ufe00)"  # Khamti has it on most letters.
    "(?!\u20e3)"  # A keycap.
)
# One may be a real variant, or be left over from a deleted emoji. Eight close together are enough to spell a letter.
# Only the first is matched, so that the visible text between them is kept.
_SELECTOR_CODE = f"{_RARE_SELECTOR}(?=(?>(?s:.){{0,20}}?{_RARE_SELECTOR}){{7}})"
# Pasted text may repeat one zero-width character. It takes two kinds to spell something.
_ZERO_WIDTH_CODE = f"(?<![{_ZERO_WIDTH}])(?P<first>[{_ZERO_WIDTH}])(?P=first)*+[{_ZERO_WIDTH}]{{7,}}"
# A flag matches too, as group 1, so that its tag characters are passed over. It is not hidden text.
_RULES = f"({_FLAG})|{_TAG}|{_BIDI_OVERRIDE}|{_STRAY_SELECTOR}|{_UNUSED_SELECTOR}|{_ZERO_WIDTH_CODE}|{_SELECTOR_CODE}"
# Each rule starts with one of these, which `re` finds many times faster than it tries the rules.
_START = "[\u200b-\u200f\u202d\u202e\u2060-\u2064\ufe00-\ufe0f\ufeff\U0001f3f4\U000e0000-\U000e01ef]"
_HIDDEN = f"(?={_START})(?:{_RULES})"
# Every character that can hide text, but for the emoji selector.
_INVISIBLE = "[\u200b-\u200f\u202d\u202e\u2060-\u2064\ufe00-\ufe0e\ufeff\U000e0000-\U000e01ef]"


def _may_hide_text(text: str) -> bool:
    """A quick test that spares most text compiling and searching for `_HIDDEN`."""
    if text.isascii():
        return False
    return text.count("\ufe0f") >= 8 or bool(re.search(_INVISIBLE, text))


def hidden_characters(text: str) -> Iterator[Match[str]]:
    """Yields each match of hidden text in `text`."""
    if not _may_hide_text(text):
        return
    rules = re.compile(_HIDDEN)
    end = 0
    for start in re.finditer(_START, text):
        if start.start() < end or not (match := rules.match(text, start.start())):
            continue
        end = match.end()
        is_flag = bool(match[1])
        if not is_flag:
            yield match


def hidden_line(text: str) -> int | None:
    """Returns the number of the first line with hidden text, if there is one."""
    first = None if text.isascii() else next(hidden_characters(text), None)
    return line_at(text, first.start()) if first else None


def without_hidden(text: str) -> str:
    return _replace_hidden(text, lambda hidden: "")


def _replace_hidden(text: str, replacement: Callable[[Match[str]], str]) -> str:
    """Returns `text` with what `replacement` gives in place of each match of hidden text. A flag is kept."""
    if not _may_hide_text(text):
        return text
    return re.sub(_HIDDEN, lambda match: match[1] or replacement(match), text)


EXCERPT_LENGTH = 160
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Returns `text` with each character that a terminal would obey, or would hide, spelled out."""
    if text.isascii() and text.replace("\n", "").isprintable():
        return text
    return re.sub(_CONTROL, _escaped, _replace_hidden(text.replace("\r\n", "\n"), _escaped))


def _escaped(match: Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def excerpt(text: str) -> str:
    """Returns the start of `text`, as one printable line."""
    line = printable(one_line(text[:1000]))
    return shortened(line, EXCERPT_LENGTH)

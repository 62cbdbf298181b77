"""Reads which branch, tag or range a comment tells a pin to follow."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

START = re.compile(r"\s(?:#+|//|<!--)")

_NAMED = re.compile(r"(?:@|(?:branch|tag|range|rev|track|follow) ?[:=] ?@?)(\S+)")
_LONE_WORD = re.compile(r"(?:(?:branch|tag|track|follow) )?(\w[\w./+-]*)")
_VERSION = r"v?\d(?:[\w.*+-]*[\w*])?"
_COMPARISON = rf"[~^<>=]{{1,2}} ?{_VERSION}"
_WILDCARD = r"v?\d+(?:\.\d+)?(?:\.[xX*]){1,2}(?!\w)"
_RANGE = re.compile(
    rf"(?<![^\s(`'\"])(?:{_COMPARISON}|{_WILDCARD}|{_VERSION} - {_VERSION}|{_VERSION}(?= ?\|\|))"
    rf"(?:(?:, ?| )(?:{_COMPARISON}|!={_VERSION})| ?\|\| ?(?:{_COMPARISON}|{_VERSION}))*"
)
_QUANTITY = re.compile(r"[~<>=]* ?\d+(?: - \d+)?")


class Comment(NamedTuple):
    """The revision that a pin's comment seems to name."""

    rev: str
    is_certain: bool
    """False for what may be prose. That counts only if the repository has such a branch, tag or release."""


def beside(remarks: Sequence[str]) -> Comment | None:
    """Returns what the comments at the end of a pin's line name. Here a lone word may be a branch or a tag."""
    words = [_LONE_WORD.fullmatch(_bare(remark)) for remark in remarks]
    return surest([above(remarks), *(Comment(word[1], is_certain=False) for word in words if word)])


def above(remarks: Iterable[str]) -> Comment | None:
    """Returns what the comments above a pin's line name. A lone word there is a heading."""
    return surest(_read(_bare(remark)) for remark in remarks)


def surest(comments: Iterable[Comment | None]) -> Comment | None:
    """Returns the first comment that is certain, or else the first."""
    return max(filter(None, comments), key=lambda comment: comment.is_certain, default=None)


def _bare(remark: str) -> str:
    return remark.strip().removesuffix("-->").strip()


def _read(text: str) -> Comment | None:
    named = _NAMED.match(text)
    rest = text[named.start(1) :] if named else text
    if rest == "*" or _RANGE.fullmatch(rest) or (named and named[1] == rest):
        return Comment(rest, is_certain=True)
    if found := _RANGE.search(rest):
        may_be_prose = found.start() > 0 or _QUANTITY.fullmatch(found[0])  # As in "~5 minutes".
        if not named or found.start() == 0:
            return Comment(found[0], is_certain=not may_be_prose)
    return Comment(named[1].rstrip(".,;:"), is_certain=False) if named else None

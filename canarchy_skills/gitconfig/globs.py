"""Git's wildcard patterns, which ignore rules and `includeIf` conditions share.

dulwich's own matcher is not used, because its time grows exponentially with the stars in a pattern.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from dulwich.wildmatch import MalformedPattern, translate

# An escaped character, a [set], or a plain character.
_TOKEN = re.compile(rb"(?s)\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]?|.")
_NOTHING = b"(?!)"

Glob = Callable[[bytes], bool]
"""Says whether a pattern matches all of a path, whose names are joined by `/`."""


def compile_glob(pattern: bytes, ignore_case: bool = False) -> Glob:
    """Compiles a pattern in which only `**` crosses a `/`. A malformed one matches nothing, as in Git."""
    try:
        regex = _regex(pattern)
    except MalformedPattern:
        regex = _NOTHING
    compiled = re.compile(regex, re.IGNORECASE if ignore_case else 0)
    return lambda path: compiled.fullmatch(path + b"/") is not None


def _regex(pattern: bytes) -> bytes:
    """A regular expression for a path that has a `/` after each of its names."""
    tokens: list[bytes] = []
    for token in _TOKEN.findall(pattern):
        if token == b"\\/" and tokens[-3:] in ([b"*", b"*"], [b"/", b"*", b"*"]):
            tokens += [b"/", b"*"]  # Before an escaped slash, `**` stands for one name or more.
        tokens.append(b"/" if token == b"\\/" else token)
    if tokens[-1:] == [b"\\"]:
        return _NOTHING
    runs = [b""]  # The stretches of the pattern between one `**` and the next.
    for name in _split(tokens, b"/"):
        if len(name) > 1 and set(name) == {b"*"}:
            runs.append(b"")
        else:
            pieces = [translate(b"".join(piece)) for piece in _split(name, b"*")]
            runs[-1] += _in_order(pieces, b"[^/]") + b"/"
    if not runs[-1]:
        runs[-1] = b"[^/]*/"  # A last `**` stands for one name or more.
    return _in_order(runs, b"(?:[^/]*/)")


def _in_order(pieces: list[bytes], filler: bytes) -> bytes:
    """Joins the pieces with any number of `filler`. Each takes its earliest match, so nothing backtracks."""
    if len(pieces) == 1:
        return pieces[0]
    first, *middle, last = pieces
    atomic_groups = b"".join(b"(?>%s*?%s)" % (filler, piece) for piece in middle)
    return first + atomic_groups + filler + b"*" + last


def _split(tokens: list[bytes], separator: bytes) -> list[list[bytes]]:
    groups: list[list[bytes]] = [[]]
    for token in tokens:
        if token == separator:
            groups.append([])
        else:
            groups[-1].append(token)
    return groups

"""Links in a skill's Markdown that lead out of the skill, and so to nothing once it is installed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote

from canarchy_skills.model.paths import follow, parent

# `[text](target)`, `[label]: target`, and HTML's `href` and `src`.
_LINK = re.compile(r"""(?:\]\(|^ {0,3}\[[^^\]][^\]]*+\]:|\b(?:href|src)=["'])[ \t]*+(?:<([^<>]++)>|([^\s()<>"']++))""")
_FENCE = re.compile(r"[ \t>]*+(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CODE = re.compile(r"``[^`]*+(?:`[^`]++)*+``|`[^`]*+`")


def links_out(path: str, text: str) -> Iterator[tuple[int, str]]:
    """The line and target of each such link in the file at `path`, which counts from the skill's top."""
    if ".." not in text:
        return
    for number, line in _prose(text):
        for link in _LINK.finditer(_CODE.sub("", line)) if ".." in line else ():
            target = link[1] or link[2]
            place = unquote(re.split("[#?]", target, maxsplit=1)[0])
            if not re.match(r"[/\\]|[A-Za-z][\w+.-]*:", place) and follow(parent(path), place) is None:
                yield number, target


def _prose(text: str) -> Iterator[tuple[int, str]]:
    """The lines outside fenced code, where a link is only an example."""
    opening = ""
    for number, line in enumerate(text.split("\n"), 1):
        fence = _FENCE.match(line)
        if not opening and fence:
            opening = fence[1]
        elif not opening:
            yield number, line
        elif fence and fence[1].startswith(opening) and not fence[2].strip():
            opening = ""

"""What a skill's Markdown points at: links that lead out of the skill, and `@path` imports. Code is only an example."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote

from canarchy_skills.model.paths import follow, parent

# `[text](target)`, `[label]: target`, and HTML's `href` and `src`.
_LINK = re.compile(r"""(?:\]\(|^ {0,3}\[[^^\]][^\]]*+\]:|\b(?:href|src)=["'])[ \t]*+(?:<([^<>]++)>|([^\s()<>"']++))""")
_IMPORT = re.compile(r"(?<![^\s(*])@([^\s`]+)")  # Never straight after a word, as in an e-mail address.
_FENCE = re.compile(r"[ \t>]*+(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CODE = re.compile(r"``[^`]*+(?:`[^`]++)*+``|`[^`]*+`")


def links_out(path: str, text: str) -> Iterator[tuple[int, str]]:
    """The line and target of each link that leads to nothing once the skill is installed. `path` is the file's."""
    for number, line in _prose(text, ".."):
        for link in _LINK.finditer(line):
            target = link[1] or link[2]
            place = unquote(re.split("[#?]", target, maxsplit=1)[0])
            if not re.match(r"[/\\]|[A-Za-z][\w+.-]*:", place) and follow(parent(path), place) is None:
                yield number, target


def imports(text: str) -> Iterator[tuple[int, str]]:
    """The line and path of each `@path`."""
    return ((number, path) for number, line in _prose(text, "@") for path in _IMPORT.findall(line))


def _prose(text: str, holding: str) -> Iterator[tuple[int, str]]:
    """The lines outside fenced code that hold some text, without their code spans."""
    opening = ""
    for number, line in enumerate(text.split("\n"), 1) if holding in text else ():
        fence = _FENCE.match(line)
        if not opening and fence:
            opening = fence[1]
        elif not opening and holding in line:
            yield number, _CODE.sub("`", line)
        elif fence and fence[1].startswith(opening) and not fence[2].strip():
            opening = ""

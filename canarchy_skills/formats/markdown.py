"""A Markdown file's links and its `@path` imports.

Links in code spans and fenced blocks are examples, and are skipped.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from urllib.parse import unquote

from canarchy_skills.model.paths import follow, parent

# `[text](target)`, `[label]: target`, and HTML's `href` and `src`.
_LINK = re.compile(r"""(?:\]\(|^ {0,3}\[[^^\]][^\]]*+\]:|\b(?:href|src)=["'])[ \t]*+(?:<([^<>]++)>|([^\s()<>"']++))""")
_IN_EVERY_LINK = r"""\][(:]|=["']"""
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z][\w+.-]*:")
_TWO_DOTS = re.compile(r"\.\.(?<!\.\.\.)(?!\.)")  # Far more texts have an ellipsis.
_IMPORT = re.compile(r"(?<![^\s(*])@([^\s`]+)")  # Never straight after a word, as in an e-mail address.
_FENCE = re.compile(r"[ \t>]*+(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CODE = re.compile(r"``[^`]*+(?:`[^`]++)*+``|`[^`]*+`")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
# A path as it is typed for a real file or folder. `url`, `{name}.md`, `$DIR/a.md` and `example.com/a` are not.
_REAL_PATH = re.compile(r"(?!/|path/to/|www\.|[\w.-]+\.(?:com|org|net|io|dev|ai)(?:/|$))[\w ./+-]+")
_MORE_WORDS = re.compile(r"""[ \t]++[^\s"'()]|\(""")  # Only a title may follow a whole target.
_FILE_ENDING = re.compile(r"(?:\w\.[A-Za-z][A-Za-z0-9]{0,7}|/[\w-]*|^LICENSE)$")


def links_out(path: str, text: str) -> Iterator[tuple[int, str]]:
    """Yields the line and target of each link that leaves the skill. `path` is the file's, in the skill."""
    return ((number, target) for number, target in upward_links(text) if leads_out(path, target))


def upward_links(text: str) -> Iterator[tuple[int, str]]:
    """Yields the line and target of each link that may leave the skill, depending on where the file is."""
    if not _TWO_DOTS.search(text):
        return
    for number, line in _prose(text, containing=r"\.\."):
        for link in _LINK.finditer(line):
            yield number, link[1] or link[2]


def leads_out(path: str, target: str) -> bool:
    """Whether a link in the file at `path` leaves the skill."""
    linked = _path_of(target)
    return not _ABSOLUTE.match(linked) and follow(parent(path), linked) is None


def links_to_nothing(path: str, text: str, present: Container[str]) -> Iterator[tuple[int, str]]:
    """Yields the line and target of each link to a path in the skill that is not among those `present`.

    Agents also read paths from the skill's top, so a link that works from there is good.
    """
    for number, line in _prose(_without_comments(text), containing=_IN_EVERY_LINK):
        for link in _LINK.finditer(line):
            target = link[1] or link[2]
            linked = _path_of(target)
            if _MORE_WORDS.match(line, link.end()) or not _names_a_real_file(linked):
                continue
            resolved = follow(parent(path), linked)
            if resolved and resolved not in present and follow("", linked) not in present:
                yield number, target


def imports(text: str) -> Iterator[tuple[int, str]]:
    """Yields the line and path of each `@path`."""
    for number, line in _prose(text, containing="@"):
        for path in _IMPORT.findall(line):
            yield number, path


def _path_of(target: str) -> str:
    """Returns a link's target without its query, fragment and percent-encoding."""
    return unquote(target.partition("#")[0].partition("?")[0])


def _names_a_real_file(path: str) -> bool:
    """Whether a link's path is meant literally, and is not a placeholder or a web address."""
    return "..." not in path and bool(_REAL_PATH.fullmatch(path) and _FILE_ENDING.search(path))


def _without_comments(text: str) -> str:
    """Returns the text without its closed HTML comments, with every line at its old number."""

    def line_ends(comment: re.Match[str]) -> str:
        if not comment[0].endswith("-->"):
            return comment[0]
        return "\n" * comment[0].count("\n")

    return _COMMENT.sub(line_ends, text)


def _prose(text: str, containing: str) -> Iterator[tuple[int, str]]:
    """Yields the numbered lines outside fenced code that contain a pattern, without their code spans."""
    search = re.compile(containing).search
    if not search(text):
        return
    open_fence = ""
    for number, line in enumerate(text.split("\n"), 1):
        fence = _FENCE.match(line) if "```" in line or "~~~" in line else None
        if open_fence:
            if fence and fence[1].startswith(open_fence) and not fence[2].strip():
                open_fence = ""
        elif fence:
            open_fence = fence[1]
        elif search(line):
            yield number, _CODE.sub("`", line)

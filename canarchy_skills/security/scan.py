"""Searches a file for what depends only on its bytes: the downloads that it runs, its links, and hidden text.

The results are kept, so a file can be searched while others are still being downloaded, and never twice.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from canarchy_skills.formats.markdown import upward_links
from canarchy_skills.model.digest import cached_by_hash
from canarchy_skills.model.text import EXCERPT_LENGTH, as_text, excerpt, lenient_text
from canarchy_skills.security import hidden_text

# Every repetition is bounded, so a line of any length is searched in linear time.
_ADDRESS = r"""[^|;\n`]{0,300}?(?:https?://\S|\$[{(\w]|\s["']?[\w-]{1,63}(?:\.[\w-]{1,63}){1,6}[/\s"'])"""
_DOWNLOAD = rf"\b(?:curl|wget|iwr|irm|Invoke-WebRequest|Invoke-RestMethod)\b(?={_ADDRESS})"
_SHELL = r"(?:/[\w/]{1,20}/)?(?:(?:ba|z|da|k|fi)?sh|iex|Invoke-Expression|pwsh|powershell)(?![\w.-])"
# An interpreter runs what it is piped only if it is given no program: `| python -m json.tool` runs none of it.
_INTERPRETER = r"(?:python[\d.]{0,5}|node|perl|ruby|php)(?=\s-(?:\s|$)|\s{0,9}(?:$|[`;&)\"']))"
_PIPE = r"\|\s{0,9}(?:sudo(?:\s-\S{1,20}){0,4}\s|env\s|\w{1,40}=\S{0,99}\s){0,4}"
_RUNS_A_DOWNLOAD = re.compile(
    rf"{_DOWNLOAD}(?:[^|;\n`]|\|\s?(?:tee|base64|gunzip|zcat)\b){{1,500}}{_PIPE}(?:{_SHELL}|{_INTERPRETER})"
    rf"|(?:\b(?:(?:ba|z)?sh|eval|source|iex)|(?<!\S)\.)\s?(?:-\w{{1,4}}\s)?[\"']?(?:<?\(|\$\()\s?{_DOWNLOAD}"
    r"|\b(?:iex|Invoke-Expression)\b.{0,80}\.DownloadString\(",
    re.IGNORECASE,
)
# Each such line has one of these, in lower case. `re` is many times faster if all that it seeks starts with one letter.
_DOWNLOADERS = (
    re.compile(rb"url(?<=\bcurl)"),
    re.compile(rb"w(?:get|r(?<=iwr)|nloadstring)"),
    re.compile(rb"rm(?<=\birm)"),
    re.compile(rb"voke-"),
)
# A comment, or a statement that only prints a constant.
_INERT_LINE = re.compile(
    r"""\s*(?:#|//|\*|REM |::|(?:echo|printf|print|console\.log)\b[ (f]*("[^"$`]*"|'[^']*')[^|]*$)"""
)


class PipedDownload(NamedTuple):
    """A line that downloads something and runs it."""

    line: int
    excerpt: str
    is_inert: bool
    """Whether, in a script, it is a comment or a message."""


class FileScan(NamedTuple):
    """What was found in one file."""

    downloads: Sequence[PipedDownload] = ()
    hidden: Sequence[tuple[int, str]] = ()
    """The number and an excerpt of each line with hidden text."""
    upward_links: Sequence[tuple[int, str]] = ()
    """The line and target of each link that may leave the skill, if the file is Markdown."""


class FileType(NamedTuple):
    """What a file is, by its bytes and whatever its name."""

    is_text: bool
    has_shebang: bool
    is_program: bool


@cached_by_hash
def file_type(data: bytes) -> FileType:
    return FileType(as_text(data) is not None, data.startswith(b"#!"), data.startswith((b"#!", b"\x7fELF")))


@cached_by_hash
def scan(data: bytes) -> FileScan:
    """Returns what a file has, read as text whatever stray bytes are in it."""
    text = lenient_text(data)
    starts = hidden_text.affected_lines(text) if hidden_text.may_hide_text(data) else {}
    hidden = [(line, _excerpt_around(text, start)) for line, start in starts.items()]
    return FileScan(list(downloads_run(data)), hidden, list(upward_links(text)))


def downloads_run(data: bytes) -> Iterator[PipedDownload]:
    """Yields each line that downloads something and runs it."""
    lower = data.lower()
    named = [downloader for downloader in _DOWNLOADERS if downloader.search(lower)]
    if not named:
        return
    for number, line in shell_lines(lenient_text(data)):
        if "|" not in line and "(" not in line:  # These quick tests spare most lines the slow one.
            continue
        lower_line = line.encode().lower()
        if any(downloader.search(lower_line) for downloader in named) and (match := _RUNS_A_DOWNLOAD.search(line)):
            yield PipedDownload(number, excerpt(line[match.start() :]), bool(_INERT_LINE.match(line)))


def shell_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields each line with its number, joined to the next where a shell would join them."""
    number = 1
    for line in re.split(r"\n(?<!\\\n)", text):
        yield number, line.replace("\\\n", " ")
        number += line.count("\n") + 1


def _excerpt_around(text: str, position: int) -> str:
    """Returns the line that `position` is on or, of a long one, a part that reaches that position."""
    line_start = text.rfind("\n", 0, position) + 1
    start = max(line_start, position - EXCERPT_LENGTH // 2)
    rest_of_line = text[start : position + EXCERPT_LENGTH].partition("\n")[0]
    return excerpt(rest_of_line if start == line_start else f"… {rest_of_line}")

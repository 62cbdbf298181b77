"""Parses the text of one Git config file.

dulwich's parser merges sections of one name. That loses the order of the lines, on which includes depend.
"""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

from canarchy_skills.model.errors import Code, SkillError

_STATEMENT = re.compile(
    rb"""
      \s+ | [#;][^\n]*
    | \[ (?P<section>[\w.-]+) (?: [ \t]+ "(?P<subsection>(?:[^"\\\n]|\\.)*+)" )? \]
    | (?P<name>[A-Za-z][A-Za-z0-9-]*+) [ \t]*+
      (?: = (?P<value>(?: [^"\\\n#;] | \\[ntb"\\\n] | "(?:[^"\\\n]|\\[ntb"\\\n])*+" )*+) (?=[\n#;]) | (?=\n) )
    """,
    re.VERBOSE,
)
_VALUE_TOKEN = re.compile(rb'(?s)\\.|[" \t\r]|[^\\" \t\r]+')
_ESCAPES = {b"\\n": b"\n", b"\\t": b"\t", b"\\b": b"\b", b'\\"': b'"', b"\\\\": b"\\", b"\\\n": b""}


def parse_config(data: bytes, file: Path) -> Iterator[tuple[str, str | None, str, str | None]]:
    """Yields the section, subsection, name and value of each setting. A name with no `=` has the value None."""
    # The second line break ends a last line that is continued with a backslash.
    text = data.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n") + b"\n\n"
    section = ""
    subsection = None
    position = 0
    while position < len(text):
        statement = _STATEMENT.match(text, position)
        if statement is None:
            raise _bad_line_error(file, text.count(b"\n", 0, position) + 1)
        position = statement.end()
        if statement["subsection"] is not None:
            section = statement["section"].decode()
            subsection = os.fsdecode(re.sub(rb"\\(.)", rb"\1", statement["subsection"]))
        elif statement["section"]:
            section, dot, rest = statement["section"].decode().lower().partition(".")
            subsection = rest if dot else None
        elif statement["name"]:
            value = None if statement["value"] is None else _unquote(statement["value"])
            yield section, subsection, statement["name"].decode(), value


def _unquote(written: bytes) -> str:
    """A value without its quotes and escapes, and without the blanks around it."""
    value = bytearray()
    blanks = bytearray()
    is_quoted = False
    for token in _VALUE_TOKEN.findall(written):
        if token in (b" ", b"\t", b"\r") and not is_quoted:
            blanks += token
            continue
        if value:
            value += blanks
        blanks.clear()
        if token == b'"':
            is_quoted = not is_quoted
        else:
            value += _ESCAPES.get(token, token)
    return os.fsdecode(bytes(value).partition(b"\0")[0])


def _bad_line_error(file: Path, line: int) -> SkillError:
    # The line is not quoted: it may hold a token, or belong to a private file that a repository includes.
    message = f"Line {line} of {file} is not valid in a Git config."
    return SkillError(Code.CONFIG_INVALID, message, "Correct or remove that line.", path=str(file), line=line)

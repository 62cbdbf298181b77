"""Parses Git's config: the text of one file, and the settings in the environment.

dulwich's parser merges sections of one name. That loses the order of the lines, on which includes depend.
"""

from __future__ import annotations

import os
import re
import shlex
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

from canarchy_skills.gitconfig.settings import Setting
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


def key_of(section: str, subsection: str | None, name: str) -> str:
    """The key of a setting, spelled as in `Setting`."""
    if subsection is None:
        return f"{section}.{name}".lower()
    return f"{section.lower()}.{subsection}.{name.lower()}"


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
            # The line is not quoted: it may contain a token, or belong to a private file that a repository includes.
            line = text.count(b"\n", 0, position) + 1
            message = f"Line {line} of {file} is not valid in a Git config."
            raise SkillError(Code.CONFIG_INVALID, message, "Correct or remove that line.", path=str(file), line=line)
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


def settings_in_variables() -> list[Setting]:
    """The numbered GIT_CONFIG_* variables, then what `git -c` has passed on."""
    pairs = [*_numbered_variables(), *_command_line_settings()]
    return [Setting(_normal_key(key), value, file=None, from_repository=False) for key, value in pairs]


def _numbered_variables() -> list[tuple[str, str]]:
    """The keys and values in the GIT_CONFIG_KEY_n and GIT_CONFIG_VALUE_n variables."""
    try:
        count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        return [(os.environ[f"GIT_CONFIG_KEY_{n}"], os.environ[f"GIT_CONFIG_VALUE_{n}"]) for n in range(count)]
    except (KeyError, ValueError):
        message = "GIT_CONFIG_COUNT is not the number of GIT_CONFIG_KEY_n and GIT_CONFIG_VALUE_n pairs."
        raise SkillError(Code.CONFIG_INVALID, message, "Correct or unset it.") from None


def _command_line_settings() -> Iterator[tuple[str, str | None]]:
    """Yields the keys and values that `git -c` passes to hooks and aliases, as `'key'='value'` or `'key=value'`."""
    text = os.environ.get("GIT_CONFIG_PARAMETERS", "").strip()
    quoted = r"'[^']*'(?:\\['!]'[^']*')*"
    while text:
        match = re.match(rf"({quoted})(=({quoted})?)?(?:\s+|$)", text)
        if match is None:
            raise SkillError(Code.CONFIG_INVALID, "GIT_CONFIG_PARAMETERS is malformed.", "Correct or unset it.")
        text = text[match.end() :]
        [key] = shlex.split(match[1])
        if match[2]:
            yield key, (shlex.split(match[3])[0] if match[3] else None)
        else:
            key, equals, value = key.partition("=")
            yield key, (value if equals else None)


def _normal_key(key: str) -> str:
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    return key_of(section, subsection if dot else None, name)

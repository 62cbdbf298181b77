"""The YAML between two `---` lines at the top of a Markdown file, read as its author meant it.

Strict YAML comes first. Where that fails, each top-level field is read on its own, and one that
still fails is the text as typed.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from canarchy_skills.formats.documents import Unreadable, read_yaml
from canarchy_skills.formats.seam import Parsed
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.text import one_line

_OPENING = re.compile(r"[ \t\n]*---[ \t]*\n")
_CLOSING = re.compile(r"\n---+[ \t]*(?:\n|\Z)")
_KEY = re.compile(r"""(?m)^["']?(\w[\w.-]*)["']?[ \t]*:""")


class Parts(NamedTuple):
    opening: str
    yaml: str
    closing: str
    body: str


def split(text: str) -> Parts | None:
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end() - 1)
    if not opening or not closing:
        return None
    start, end = opening.end(), closing.start() + 1
    return Parts(text[:start], text[start:end], text[end : closing.end()], text[closing.end() :])


def body(text: str) -> str:
    parts = split(text)
    return parts.body.lstrip("\n") if parts else text


def read(text: str, limits: Limits) -> Parsed:
    if not (parts := split(text)):
        problem = "the frontmatter has no closing `---`." if _OPENING.match(text) else "there is no frontmatter."
        raise Unreadable(problem, "Start the file with a `---` line, `name:` and `description:` lines, and `---`.")
    first_line = parts.opening.count("\n") + 1
    try:
        parsed = read_yaml(parts.yaml, limits, first_line)
    except Unreadable as error:
        parsed = _field_by_field(parts.yaml, limits, first_line)
        message = f"{error.problem.message} Each field was read on its own."
        parsed = parsed._replace(problems=[error.problem._replace(code=None, message=message)])
    # YAML would take a `#`, `&`, `!` or `[` in an unquoted description for its own syntax.
    typed = {key: value for key, value, _ in _fields(parts.yaml)}.get("description", "")
    if re.match(r"\s*[^\s\"'>|*#]", typed) and "description" in parsed.values:
        is_text = isinstance(parsed.values["description"], str)
        if not is_text or re.search(r"^\s*[&!]|\S[ \t]+#", typed):
            return parsed._replace(values={**parsed.values, "description": _as_typed(typed)})
    return parsed


def _fields(yaml: str) -> Iterator[tuple[str, str, int]]:
    """Each top-level key, the text from its colon to the next key, and where it starts."""
    keys = list(_KEY.finditer(yaml))
    for key, end in zip(keys, [*(key.start() for key in keys[1:]), len(yaml)], strict=False):
        yield key[1], yaml[key.end() : end], key.start()


def _field_by_field(yaml: str, limits: Limits, first_line: int) -> Parsed:
    values: dict[str, Any] = {}
    lines = {}
    for key, typed, start in _fields(yaml):
        lines[key] = first_line + yaml.count("\n", 0, start)
        try:
            [values[key]] = read_yaml(f"field: {typed}", limits).values.values()
        except (Unreadable, ValueError):
            values[key] = _as_typed(typed)
    return Parsed(values, lines)


def _as_typed(typed: str) -> str:
    text = one_line(re.sub(r"\n[ \t]*#.*", "", re.sub(r"^[ \t]*[>|][+-]?[ \t]*\n", "", typed)))
    # Quotes around it all, with unescaped ones inside, are still the author's attempt at quoting.
    wrapped = re.fullmatch(r"""(["'])(.*)\1""", text)
    return wrapped[2] if wrapped and not re.match(rf"[^{wrapped[1]}]*\S{wrapped[1]}\s", wrapped[2]) else text


def line(key: str, value: str) -> str:
    """A field whose value stays text whatever it holds."""
    if re.fullmatch(r"[a-z][\w-]*", value) and value not in (
        "true",
        "false",
        "null",
        "yes",
        "no",
        "on",
        "off",
    ):
        return f"{key}: {value}\n"
    quoted = json.dumps(value, ensure_ascii=False).replace("---", r"--\u002d")  # Some readers split at any `---`.
    return key + ": " + re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", quoted) + "\n"


def with_name(text: str, name: str) -> str:
    """A file that has frontmatter, under another name."""
    parts = split(text)
    assert parts
    yaml, replaced = re.subn(r"""(?m)^["']?name["']?[ \t]*:.*\n(?:[ \t]+\S.*\n)*""", "\0", parts.yaml)
    yaml = (yaml if replaced else f"\0{yaml}").replace("\0", line("name", name), 1).replace("\0", "")
    return "".join(parts._replace(yaml=yaml))

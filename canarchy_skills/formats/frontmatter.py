"""The YAML between two `---` lines at the top of a Markdown file, read as its author meant it.

Strict YAML comes first. Where that fails, each top-level field is read on its own, and one that
still fails is the text as typed.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import starmap
from typing import Any

from canarchy_skills.formats.base import Parsed
from canarchy_skills.formats.documents import Unreadable, read_yaml
from canarchy_skills.formats.frontmatter_parts import OPENING, split_frontmatter
from canarchy_skills.model.errors import Problem
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.wording import one_line

_KEY = re.compile(r"""(?m)^["']?(\w[\w.-]*)["']?[ \t]*:""")
_read_yaml_once = lru_cache(maxsize=8192)(read_yaml)  # The index, the fetch and the audit each read a skill's fields.
_LONGEST_REMEMBERED = 4096  # It bounds the memory that this takes.

_COMMENT_FIRST = Problem(
    None, "a comment comes before the frontmatter, so agents do not find it.", "Move the comment below the frontmatter."
)


def body(text: str) -> str:
    """Returns a file without its frontmatter."""
    parts = split_frontmatter(text)
    return parts.body.lstrip("\n") if parts else text


def read(text: str, limits: Limits) -> Parsed:
    """Returns the fields of a file's frontmatter, or raises `Unreadable` if it has none."""
    parts = split_frontmatter(text)
    if not parts:
        problem = "the frontmatter has no closing `---`." if OPENING.match(text) else "there is no frontmatter."
        raise Unreadable(problem, "Start the file with a `---` line, `name:` and `description:` lines, and `---`.")
    first_line = parts.opening.count("\n") + 1
    parse = _read_yaml_once if len(parts.yaml) <= _LONGEST_REMEMBERED else read_yaml
    try:
        parsed = parse(parts.yaml, limits, first_line)
    except Unreadable as error:
        parsed = _field_by_field(parts.yaml, limits, first_line)
        message = f"{error.problem.message} Each field was read on its own."
        parsed = parsed._replace(problems=[error.problem._replace(code=None, message=message)])
    parsed = _with_whole_description(parsed, parts.yaml)
    if "<!--" in parts.opening:
        return parsed._replace(problems=[*parsed.problems, _COMMENT_FIRST], is_irregular=True)
    return parsed


def _with_whole_description(parsed: Parsed, yaml: str) -> Parsed:
    """Restores an unquoted description in which YAML took a `#`, `&`, `!` or `[` for its own syntax."""
    became_collection = isinstance(parsed.values.get("description"), list | dict)
    if not became_collection and not any(symbol in yaml for symbol in "#&!"):  # Spares most files the rest.
        return parsed
    typed_fields = {key: typed for key, typed, _ in _fields(yaml)}
    typed = typed_fields.get("description", "")
    is_unquoted = re.match(r"\s*[^\s\"'>|*#]", typed)
    if "description" not in parsed.values or not is_unquoted:
        return parsed
    text = _as_typed(typed)
    lost_words = re.search(r"^[&!]| #", text)
    if not became_collection and not lost_words:
        return parsed
    message = "part of description is YAML syntax. It was read as plain text."
    problem = Problem(None, message, "Put the text in quotes.", "description", parsed.lines.get("description", 1))
    return Parsed({**parsed.values, "description": text}, parsed.lines, parsed.problems or [problem])


def _fields(yaml: str) -> Iterator[tuple[str, str, int]]:
    """Yields each top-level key, the text from its colon to the next key, and the number of lines above it."""
    keys = list(_KEY.finditer(yaml))
    if not keys:
        return
    above = yaml.count("\n", 0, keys[0].start())
    ends = [key.start() for key in keys[1:]] + [len(yaml)]
    for key, end in zip(keys, ends, strict=True):
        typed = yaml[key.end() : end]
        yield key[1], typed, above
        above += typed.count("\n")


def _field_by_field(yaml: str, limits: Limits, first_line: int) -> Parsed:
    """Reads each top-level field as YAML of its own or, where that fails, as the text that was typed."""
    values: dict[str, Any] = {}
    lines = {}
    expanded = 0
    for key, typed, above in _fields(yaml):
        lines[key] = first_line + above
        try:
            [values[key]] = read_yaml(f"_: {typed}", limits).values.values()
        except (Unreadable, ValueError):
            values[key] = _as_typed(typed)
        if "*" in typed:  # Each field may be within the limit, and all of them together a bomb.
            expanded += len(str(values[key]))
            limits.check("manifest_bytes", expanded, "The YAML, with its aliases expanded,")
    return Parsed(values, lines)


def _as_typed(typed: str) -> str:
    """Returns a field's text on one line, without a block indicator, comment lines or quotes around it all."""
    text = re.sub(r"^[ \t]*[>|][+-]?[ \t]*\n", "", typed)
    text = one_line(re.sub(r"\n[ \t]*#.*", "", text))
    quoted = re.fullmatch(r"""(["'])(.*)\1""", text)
    if not quoted:
        return text
    # Quotes around it all, with unescaped ones inside, are still the author's attempt at quoting. `"a" or "b"` is not.
    quote, inside = quoted.groups()
    first_quote_closes_early = re.match(rf"[^{quote}]*\S{quote}\s", inside)
    return text if first_quote_closes_early else inside


def line(key: str, value: object) -> str:
    """Returns a field written so that any YAML reader gives its value back unchanged."""
    return f"{_written(key)}: {_written(value)}\n"


def _written(value: object) -> str:
    """Returns a plain word as it is, and anything else as JSON, which is also YAML."""
    if isinstance(value, str) and re.fullmatch(r"(?!(?:true|false|null|yes|no|on|off)$)[a-z](?:-?\w)*", value):
        return value
    quoted = json.dumps(value, ensure_ascii=False).replace("---", r"--\u002d")  # Some readers split at any `---`.
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", quoted)


def with_field(text: str, key: str, value: object, limits: Limits) -> str:
    """Returns a file that has frontmatter, with this value for `key` and as little else changed as can be."""
    parts = split_frontmatter(text)
    assert parts
    old = re.search(rf"""(?m)^["']?{key}["']?[ \t]*:.*\n(?:[ \t]+\S.*\n)*""", parts.yaml)
    start, end = old.span() if old else (0, 0)
    changed = "".join(parts._replace(yaml=parts.yaml[:start] + line(key, value) + parts.yaml[end:]))
    wanted = {**read(text, limits).values, key: value}
    if read(changed, limits).values == wanted:
        return changed
    # The fields are indented, in braces or tied by anchors, so one line cannot be changed alone.
    return "".join(parts._replace(yaml="".join(starmap(_line_as_read, wanted.items()))))


def as_valid_yaml(text: str, limits: Limits) -> str:
    """Returns a file whose frontmatter any YAML reader takes, between plain `---` lines. Sound fields stay as typed."""
    parts = split_frontmatter(text)
    assert parts
    yaml = parts.yaml
    if _strict_values(yaml, limits) is None:
        as_typed = {key: f"{key}:{typed}" for key, typed, _ in _fields(yaml)}
        yaml = ""
        for key, value in read(text, limits).values.items():
            is_sound = _strict_values(f"{as_typed[key]}_:", limits) == {key: value, "_": None}  # Another may follow.
            yaml += as_typed[key] if is_sound else _line_as_read(key, value)
    start = parts.opening.rindex("---")
    comments = parts.opening[:start].strip()
    closing = re.sub("-+", "---", parts.closing)
    if comments:
        closing = f"{closing.rstrip()}\n{comments}\n"
    return parts.opening[start:] + yaml + closing + parts.body


def _strict_values(yaml: str, limits: Limits) -> Mapping[str, Any] | None:
    try:
        return read_yaml(yaml, limits).values
    except Unreadable:
        return None


def _line_as_read(key: str, value: object) -> str:
    return line(key, flag_restored(value))


def flag_restored(value: object) -> object:
    """Returns a value that was read, ready to be written. `true` was read as text, and must not be put in quotes."""
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    return value

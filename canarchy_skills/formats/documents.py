"""YAML and JSON, read within the limits and with the line of each field.

YAML values are built from the parser's events, not by `yaml.load`, so that every scalar stays the
text that was typed (`1.10`, `0123456`, `no`), duplicate keys are seen, and aliases are counted.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, NamedTuple

import yaml

from canarchy_skills.formats.base import Parsed, lfs_problems
from canarchy_skills.model.errors import Code, Problem, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import follow
from canarchy_skills.model.text import decode, with_lines
from canarchy_skills.model.wording import one_line

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULL = ("", "~", "null", "Null", "NULL")
# Causes that an editor does not show, and that the parser's own words do not name.
_UNSEEN = {r"(?m)^ *\t": "a line is indented with a tab", r"(?m)(^ *|:)\xa0": "a no-break space stands for a space"}
_LONGEST_PATH = 200
# A JSON string, with the colon that makes it a key, or a bracket.
_JSON_TOKEN = r'"(?P<text>(?:[^"\\]|\\.?)*+)(?:"(?P<colon>\s*:)?|\Z)|[][{}]'


class Unreadable(Exception):
    """A file from which no field can be read."""

    def __init__(self, message: str, hint: str, line: int = 1, code: str = Code.MANIFEST_INVALID) -> None:
        self.problem = Problem(code, message, hint, line=line)


def errors_as_problems(read: Callable[[bytes, Limits], Parsed]) -> Callable[[bytes, Limits], Parsed]:
    """Makes a reader return a problem, and raise nothing, for a file that is unreadable or past a limit."""

    @wraps(read)
    def wrapper(data: bytes, limits: Limits) -> Parsed:
        try:
            return read(data, limits)
        except Unreadable as error:
            return Parsed({}, problems=[error.problem])
        except SkillError as error:
            return Parsed({}, problems=[Problem.of(error)])

    return wrapper


def text_in(value: object) -> str:
    """Returns a field's text on one line, or nothing if the field is no text."""
    return one_line(value) if isinstance(value, str) else ""


def mapping_in(value: object) -> dict[str, Any]:
    """Returns a field's mapping, or an empty one if the field is no mapping."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """Returns the items of a field that may give one item without a list around it."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def paths_in(field: object) -> list[str]:
    """Returns the items of a manifest's field that are paths inside its package."""
    paths = [follow("", item) for item in as_list(field) if isinstance(item, str)]
    return [path for path in paths if path is not None]


def mentions(data: bytes, pattern: bytes) -> bool:
    """Whether `pattern` is in a file, even one in UTF-16 that we will go on to refuse."""
    return bool(re.search(pattern, data.replace(b"\0", b"")))


def json_with(keys: tuple[str, ...], data: bytes, limits: Limits) -> Parsed | None:
    """Returns a JSON file that has one of `keys`, or that seems to and cannot be read. Any other is another tool's."""
    if not mentions(data, rb"(%s)\W*:" % "|".join(keys).encode()):
        return None
    document = read_json(data, limits)
    if document.is_valid and document.values.keys().isdisjoint(keys):
        return None
    return document


def text_of(data: bytes) -> str:
    """Returns the text of a UTF-8 file, or raises `Unreadable`."""
    for problem in lfs_problems(data):
        raise Unreadable(problem.message, problem.hint)
    message = "the file is not UTF-8."
    hint = "Save it with the UTF-8 encoding."
    if b"\0" in data[:4]:  # UTF-16 with no byte order mark would decode.
        raise Unreadable(message, hint)
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        raise Unreadable(message, hint, data.count(b"\n", 0, error.start) + 1) from None


@errors_as_problems
def read_yaml_file(data: bytes, limits: Limits) -> Parsed:
    return read_yaml(text_of(data), limits)


def read_yaml(text: str, limits: Limits, first_line: int = 1) -> Parsed:
    """Reads a YAML mapping that starts at `first_line` of its file."""
    limits.check("manifest_bytes", len(text.encode()), "The YAML")
    try:
        builder = _Builder(iter(_LOADER(text).get_event, None), limits, first_line)
        values = builder.document()
    except yaml.YAMLError as error:
        raise _yaml_error(error, text, limits, first_line) from None
    if not isinstance(values, dict):
        raise Unreadable("this is not a mapping of fields.", "Write one `field: value` on each line.", first_line)
    return Parsed(values, builder.lines)


def _yaml_error(error: yaml.YAMLError, text: str, limits: Limits, first_line: int) -> Exception:
    """Returns the parser's error in our words, with its line."""
    reason = getattr(error, "problem", None) or getattr(error, "reason", "")
    if "nesting depth" in str(reason):  # The scanner looks ahead, and may reach its own limit before ours.
        return limits.exceeded("manifest_depth", "The YAML")
    mark = getattr(error, "problem_mark", None)
    # A forbidden character has no mark, only its offset.
    line = mark.line if mark else text.encode().count(b"\n", 0, getattr(error, "position", 0))
    line = min(line, text.rstrip().count("\n"))
    nearby = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])
    for pattern, cause in _UNSEEN.items():
        if re.search(pattern, nearby):
            reason = cause
            break
    hint = "Indent with spaces, and put straight quotes around text that holds `: ` or starts with a symbol."
    return Unreadable(f"this is not valid YAML: {reason}.", hint, first_line + line)


class _Anchor(NamedTuple):
    """An anchored value, with what each alias of it adds to the document."""

    value: Any
    size: int
    height: int


class _Builder:
    """Builds values from the parser's events, and measures the document as if its aliases were expanded."""

    def __init__(self, events: Iterator[Any], limits: Limits, first_line: int) -> None:
        self._events = events
        self._limits = limits
        self._first_line = first_line
        self._anchors: dict[str, _Anchor] = {}
        self._size = 0
        self._deepest = 0
        self.lines: dict[str, int] = {}

    def document(self) -> Any:
        """Returns the value of the one document that is not empty."""
        document = None
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            value = self._value(event, "", 1)
            if value is None:
                continue
            if document is not None:
                raise self._error(event, "there is a second YAML document.", "Remove the `---` above it.")
            document = value
        return document

    def _value(self, event: Any, path: str, depth: int) -> Any:
        """Returns the value that `event` starts, consuming the events up to its end."""
        if event.anchor is None:
            return self._node(event, path, depth)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        return self._anchored(event, path, depth)

    def _node(self, event: Any, path: str, depth: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            self._grow(len(event.value) + 1, depth - 1)
            is_null = event.value in _NULL and not event.style
            return None if is_null else event.value
        self._grow(1, depth)
        if isinstance(event, yaml.SequenceStartEvent):
            return self._list(path, depth)
        return self._map(path, depth)

    def _anchored(self, event: Any, path: str, depth: int) -> Any:
        """Returns a value that has an anchor, and notes its size and height for its aliases."""
        size_before = self._size
        deepest_before = self._deepest
        self._deepest = 0
        value = self._node(event, path, depth)
        self._anchors[event.anchor] = _Anchor(value, self._size - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            message = f"*{event.anchor} is read as a YAML alias, and has no anchor."
            raise self._error(event, message, "Put the text in quotes.")
        anchor = self._anchors[event.anchor]
        self._grow(anchor.size, depth + anchor.height)
        return anchor.value

    def _list(self, path: str, depth: int) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            item_path = self._note_line(path, str(len(items)), event)
            items.append(self._value(event, item_path, depth + 1))
        return items

    def _map(self, path: str, depth: int) -> dict[str, Any]:
        items: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a field's name must be plain text.", "Put the value in quotes.")
            if event.value in items:
                raise self._error(event, f"{event.value} is given twice.", "Keep one of them.")
            self._grow(len(event.value), depth)
            value_event = next(self._events)
            item_path = self._note_line(path, event.value, event)
            items[event.value] = self._value(value_event, item_path, depth + 1)
        merged = items.pop("<<", None)  # YAML's merge key: one mapping, or a list of them.
        if not isinstance(merged, list):
            merged = [merged]
        for other in merged:
            if isinstance(other, dict):
                items.update({key: value for key, value in other.items() if key not in items})
        return items

    def _note_line(self, parent_path: str, key: str, event: Any) -> str:
        """Records the line of an item, and returns its dotted path."""
        path = f"{parent_path}.{key}" if parent_path else key
        # No field of ours is so long, and a long key would be copied for each item below it.
        if len(path) > _LONGEST_PATH:
            return path[:_LONGEST_PATH]
        self.lines[path] = self._first_line + event.start_mark.line
        return path

    def _grow(self, size: int, depth: int) -> None:
        """Adds to the document's size and depth, and refuses one that is past a limit."""
        self._size += size
        if depth > self._deepest:
            self._deepest = depth
        if self._size > self._limits.manifest_bytes:
            raise self._limits.exceeded("manifest_bytes", "The YAML, with its aliases expanded,")
        if depth > self._limits.manifest_depth:
            raise self._limits.exceeded("manifest_depth", "The YAML")

    def _error(self, event: Any, message: str, hint: str) -> Unreadable:
        return Unreadable(message, hint, self._first_line + event.start_mark.line)


@errors_as_problems
def read_json(data: bytes, limits: Limits) -> Parsed:
    """Reads a JSON object."""
    limits.check("manifest_bytes", len(data), "The JSON")
    text = text_of(data)
    lines = _top_level_lines(text, limits)
    try:
        values = json.loads(text)
        json.dumps(values, ensure_ascii=False, allow_nan=False).encode()  # No NaN, and no half of a surrogate pair.
    except ValueError as error:
        hint = "Use straight double quotes, no comments, and no comma after the last item."
        reason = getattr(error, "msg", "a value cannot be represented")
        raise Unreadable(f"this is not valid JSON: {reason}.", hint, getattr(error, "lineno", 1)) from None
    if not isinstance(values, dict):
        raise Unreadable("this is not a JSON object.", "Put the fields between { and }.")
    return Parsed(values, lines)


def json_file(fields: Mapping[str, Any]) -> bytes:
    """Returns a manifest as we write it."""
    return f"{json.dumps(fields, ensure_ascii=False, indent=2)}\n".encode(errors="backslashreplace")


def object_lines(text: str, key: str) -> list[int]:
    """Returns the line of each object in the list that a valid JSON object has under `key`."""
    lines = []
    current_key = None
    for token, depth, line in _json_tokens(text):
        if depth == 1 and token["colon"]:
            current_key = token["text"]
        elif depth == 3 and token[0] == "{" and current_key == key:
            lines.append(line)
    return lines


def _top_level_lines(text: str, limits: Limits) -> dict[str, int]:
    """Returns the line of each top-level key. It refuses what `json` would let by: a repeated key, and deep nesting."""
    lines: dict[str, int] = {}
    for token, depth, line in _json_tokens(text):
        limits.check("manifest_depth", depth, "The JSON")
        if depth == 1 and token["colon"]:
            key = token["text"]
            if key in lines:
                raise Unreadable(f"{key} is given twice.", "Keep one of them.", line)
            lines[key] = line
    return lines


def _json_tokens(text: str) -> Iterator[tuple[re.Match[str], int, int]]:
    """Yields each string and bracket, with the number of brackets that are open after it, and its line."""
    depth = 0
    for line, token in with_lines(re.finditer(_JSON_TOKEN, text, re.DOTALL)):
        if token[0] in ("{", "["):
            depth += 1
        elif token[0] in ("}", "]"):
            depth -= 1
        yield token, depth, line

"""A manifest's fields, described once. Its validation and its JSON Schema both come from that table."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from canarchy_skills.formats.base import Parsed
from canarchy_skills.model.errors import Code, Problem, did_you_mean
from canarchy_skills.model.wording import counted

Shape = Literal["text", "flag", "list", "mapping", "any"]

_KIND_IN_WORDS = {"text": "text", "flag": "true or false", "list": "a list", "mapping": "a mapping of fields"}
FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_MOST_SUGGESTIONS = 50
"""Past this many problems, no similar name is looked for: each search takes a while."""


class Rule(NamedTuple):
    """What a text must look like. `check` judges what a pattern cannot."""

    must: str
    """The words that follow "must" in the message."""
    pattern: str | None = None
    check: Callable[[str], bool] | None = None
    code: str = Code.MANIFEST_INVALID
    fix: Callable[[str], str] = str
    """Makes a text that breaks the rule into one that may keep it, for the hint."""

    def allows(self, text: str) -> bool:
        if self.pattern and not re.fullmatch(self.pattern, text, re.DOTALL):
            return False
        return self.check is None or self.check(text)


class Field(NamedTuple):
    """The shape of one field's value."""

    kind: Shape
    about: str = ""
    required: bool = False
    rule: Rule | None = None
    items: Field | None = None
    """The shape of a list's items."""
    fields: Mapping[str, Field] | None = None
    """A mapping without these may contain anything."""
    short: Callable[[str], dict[str, str]] | None = None
    """What a plain value stands for, where a mapping may be written as one."""
    key: str | None = None
    """A text may also be given as a mapping that has it under this key. The mapping is kept as it is."""
    fewest: int = 0
    most: int | None = None
    """The most items of a list, or characters of a text."""
    unique: bool = False
    ignorable: bool = False
    """A bad value is dropped with a warning."""


def exactly(text: str, code: str = Code.MANIFEST_INVALID) -> Rule:
    """Returns the rule that allows only this text."""
    return Rule(f"be {text}", text.replace(".", r"\."), code=code)


def texts(about: str, rule: Rule | None = None, **options: Any) -> Field:
    """Returns a field that is a list of texts."""
    return Field("list", about, items=Field("text", rule=rule, required=True), **options)


def section(about: str, /, *, required: bool = False, **fields: Field) -> Field:
    """Returns a mapping field that has these `fields`."""
    return Field("mapping", about, required, fields=fields)


def validate(document: Parsed, fields: Mapping[str, Field], *, typed: bool) -> Parsed:
    """Returns the document's valid values and every problem. JSON is `typed`; in YAML all scalars are text."""
    validator = _Validator(document, typed)
    values = validator.mapping(document.values, fields, "")
    return Parsed(values, document.lines, [*document.problems, *validator.problems])


class _Validator:
    """Walks a document beside its fields. Each method returns the valid value, or None after noting a problem."""

    def __init__(self, document: Parsed, typed: bool) -> None:
        self._document = document
        self._typed = typed
        self.problems: list[Problem] = []

    def mapping(self, values: Mapping[str, Any], fields: Mapping[str, Field], prefix: str) -> dict[str, Any]:
        for key in values:
            if key not in fields and key != "$schema":
                nearest = did_you_mean(key, fields) if len(self.problems) < _MOST_SUGGESTIONS else ""
                message = f"{prefix}{key} is not a known field, and is ignored. {nearest}"
                self._note(prefix + key, message.strip(), "Rename it." if nearest else "Remove it.", None)
        checked = {key: self._value(values.get(key), field, prefix + key) for key, field in fields.items()}
        return {key: value for key, value in checked.items() if value is not None}

    def _value(self, value: Any, field: Field, path: str) -> Any:
        code = None if field.ignorable else Code.MANIFEST_INVALID
        is_json_null = self._typed and path in self._document.lines
        if value is None and field.required:
            return self._note(path, f"{path} is missing.", _hint(field, path), code)
        if value is None and not is_json_null:
            return None
        if field.required and field.kind == "text" and isinstance(value, str) and not value.strip():
            return self._note(path, f"{path} is empty.", _hint(field, path), code)
        if field.short and isinstance(value, str):
            value = field.short(value)
        if field.key and isinstance(value, dict):
            text = self._value(value.get(field.key), field._replace(key=None), f"{path}.{field.key}")
            return None if text is None else value
        match field.kind:
            case "any":
                return value
            case "text" if isinstance(value, str):
                return self._text(value, field, path)
            case "flag" if isinstance(value, bool if self._typed else str) and str(value).lower() in FLAGS:
                return FLAGS[str(value).lower()]
            case "list" if isinstance(value, list):
                return self._list(value, field, path)
            case "mapping" if isinstance(value, dict):
                return self.mapping(value, field.fields, f"{path}.") if field.fields else value
        return self._note(path, f"{path} must be {_KIND_IN_WORDS[field.kind]}.", _hint(field, path), code)

    def _text(self, value: str, field: Field, path: str) -> Any:
        rule = field.rule
        if rule and not rule.allows(value):
            fixed = rule.fix(value)
            hint = f"Use {fixed}." if fixed and rule.allows(fixed) else f"Correct {path}."
            return self._note(path, f"{path} must {rule.must}, and is {value[:80]!r}.", hint, rule.code)
        if field.most and len(value) > field.most:
            message = f"{path} has {len(value):,} characters, and may have {field.most:,}."
            return self._note(path, message, f"Cut {counted(len(value) - field.most, 'character')}.")
        return value

    def _list(self, value: list[Any], field: Field, path: str) -> list[Any] | None:
        assert field.items
        first_problem = len(self.problems)
        items = [self._value(item, field.items, f"{path}.{number}") for number, item in enumerate(value)]
        items = [item for item in items if item is not None]
        if len(value) < field.fewest:
            self._note(path, f"{path} is empty.", "List at least one.")
        if field.most and len(value) > field.most:
            message = f"{path} has {len(value)} items, and may have {field.most}."
            self._note(path, message, f"Remove {len(value) - field.most} of them.")
        if field.unique and len(set(items)) < len(items):
            self._note(path, f"{path} has a duplicate entry.", "List each one once.")
        if field.ignorable and len(self.problems) > first_problem:
            # One warning is enough for a list that is dropped whole.
            self.problems[first_problem:] = [self.problems[first_problem]._replace(code=None)]
            return None
        return items

    def _note(self, path: str, message: str, hint: str, code: str | None = Code.MANIFEST_INVALID) -> Any:
        """Records a problem. That of a list's item is the list's: `tags.2` counts as the field `tags`."""
        problem = self._document.problem(path, message, hint, code)
        self.problems.append(problem._replace(field=re.sub(r"(\.\d+)+$", "", path)))


def _hint(field: Field, path: str) -> str:
    required = ", ".join(_required_keys(field))
    shape = f"a mapping with {required}" if required else _KIND_IN_WORDS[field.kind]
    return f"Give {path} as {shape}. {field.about}".strip()


def _required_keys(field: Field) -> list[str]:
    return [key for key, inner in (field.fields or {}).items() if inner.required]


def manifest_schema(about: str, fields: Mapping[str, Field], *, typed: bool) -> dict[str, Any]:
    """Returns the JSON Schema of a manifest that has these `fields`."""
    return _schema(Field("mapping", about, required=True, fields=fields), typed)


def _schema(field: Field, typed: bool) -> dict[str, Any]:
    schema: dict[str, Any] = {"description": field.about} if field.about else {}
    if field.ignorable or field.kind == "any":
        return schema
    if field.key:
        text = _schema(field._replace(key=None), typed)
        return {"anyOf": [text, {"type": "object", "required": [field.key], "properties": {field.key: text}}]}
    types = _json_types(field, typed)
    schema["type"] = types if len(types) > 1 else types[0]
    if field.kind == "text":
        if field.rule and field.rule.pattern:
            schema["pattern"] = f"^(?:{field.rule.pattern})$"
        elif field.required:
            schema["pattern"] = r"\S"
        schema["maxLength"] = field.most
    if field.items:
        schema["items"] = _schema(field.items, typed)
        schema["uniqueItems"] = field.unique
        schema["minItems"] = field.fewest
        schema["maxItems"] = field.most
    if field.fields:
        schema["required"] = _required_keys(field)
        schema["properties"] = {key: _schema(inner, typed) for key, inner in field.fields.items()}
    return {key: value for key, value in schema.items() if value}


def _json_types(field: Field, typed: bool) -> list[str]:
    """Returns the JSON types of a field. An editor reads YAML's `1.10` as a number, so there text may be any scalar."""
    scalars = ["string"] if typed else ["string", "number", "boolean"]
    if field.rule and field.rule.pattern and not typed:
        allows_digits = re.fullmatch(field.rule.pattern, "404")
        types = ["string", "number"] if allows_digits else ["string"]
    elif field.kind == "text":
        types = list(scalars)
    else:
        types = [{"flag": "boolean", "list": "array", "mapping": "object"}[field.kind]]
    if field.short:
        types += scalars
    if not typed and not field.required:
        types.append("null")
    return types

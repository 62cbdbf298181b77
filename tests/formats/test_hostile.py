"""Bombs are refused, and no bytes make a parser raise or give what the cache cannot store."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from canarchy_skills import formats
from canarchy_skills.formats import agent_skill, frontmatter
from canarchy_skills.formats.documents import read_json, read_yaml
from canarchy_skills.model.limits import Limits
from tests.support import canarchy_manifest

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)


def laughs(levels, indent=""):
    lines = ["l0: &l0 [ha, ha]", *(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(levels))]
    return "".join(f"{indent}{line}\n" for line in lines)


def in_frontmatter(text):
    return {"SKILL.md": f"---\ndescription: A.\n{text}\n---\n"}


def in_manifest(text):
    return {"notes.skill.yaml": canarchy_manifest("notes", "") + text, "SKILL.md": "Steps.\n"}


def in_json(text):
    return {"MANIFEST.json": f'{{"skill_name": "notes", "version": "1", "x": {text}}}', "SKILL.md": "Steps.\n"}


BOMBS = {
    "aliases": (laughs(12), "manifest_bytes"),
    "merges": (
        "m0: &m0 {a: b}\n" + "".join(f"m{n + 1}: &m{n + 1} {{<<: [*m{n}, *m{n}]}}\n" for n in range(14)),
        "manifest_bytes",
    ),
    "size": ("x: " + "a" * 2**16, "manifest_bytes"),
    "flow nesting": ("x: " + "[" * 30_000 + "]" * 30_000, "manifest_depth"),
    "block nesting": ("x:\n" + "- " * 30_000, "manifest_depth"),
    "nesting by aliases": (
        "n0: &n0 a\n" + "".join(f"n{n + 1}: &n{n + 1} [*n{n}]\n" for n in range(40)),
        "manifest_depth",
    ),
}


@pytest.mark.parametrize("wrap", [in_frontmatter, in_manifest])
@pytest.mark.parametrize("bomb", BOMBS)
def test_a_yaml_bomb_is_refused(sources, wrap, bomb):
    text, limit = BOMBS[bomb]
    [fault] = sources.faults(wrap(text))
    assert fault.code == "SKILL_LIMIT_EXCEEDED"
    assert limit in fault.message


@pytest.mark.parametrize(
    "files",
    [
        in_frontmatter("bad: a: b\nx:\n" + laughs(12, "  ")),
        in_frontmatter("bad: a: b\n" + "".join(f"x{n}:\n{laughs(3, '  ')}" for n in range(200))),
        in_json("[" * 30_000 + "]" * 30_000),
        in_json(f'"{"a" * 2**16}"'),
        {"SKILL.md": in_frontmatter("")["SKILL.md"] + "a" * 2**21},
    ],
    ids=["behind broken YAML", "spread over lenient fields", "JSON nesting", "JSON size", "entry size"],
)
def test_other_bombs_are_refused(sources, files):
    assert sources.codes_and_fields(files) == [("SKILL_LIMIT_EXCEEDED", None)]


@pytest.mark.parametrize(
    "wrap", [lambda text: in_frontmatter(f"x: {text}"), lambda text: in_manifest(f"x: {text}"), in_json]
)
def test_what_is_just_inside_the_limits_works(sources, wrap):
    assert sources.show(wrap("[" * 31 + "]" * 31)).name == "notes"
    assert sources.show(wrap(f'"{"a" * 65_000}"')).name == "notes"
    assert sources.codes_and_fields(wrap("[" * 32 + "]" * 32)) == [("SKILL_LIMIT_EXCEEDED", None)]


def test_an_anchor_cannot_hold_itself(sources):
    assert sources.codes_and_fields(in_manifest("metadata: &a {b: *a}")) == [("SKILL_MANIFEST_INVALID", None)]


SYMBOLS = [*"\n\n\t\r \"'[]{},#|>-?\\\0\x85\u2028\ufeffé", ": ", "- ", "&a ", "*a", "!!x ", "<<: ", "---\n", "\\ud800"]
WORDS = [
    "\nname: ",
    "\ndescription: ",
    "\nskill:\n  ",
    "\nentry:\n  path: ",
    '"load_sequence":',
    '"name":',
    "null",
    "1",
]
noise = st.lists(st.sampled_from(SYMBOLS + WORDS), max_size=12).map("".join)
keys = st.sampled_from(["name", "tags", "path", "x"]) | st.text(max_size=4).filter(lambda key: key != "<<")
values = st.recursive(
    st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
SAMPLES = {
    "agent-skill": in_frontmatter("name: notes\nmetadata:\n  tags: [a]"),
    "canarchy": in_manifest(""),
    "gpt": in_json('[], "primary_file": "a.md", "load_sequence": ["a.md"]'),
    "bundle": {"bundle.json": '{"name": "Kit", "examples": ["a"], "dependencies": ["b"]}'},
}


@pytest.mark.parametrize("format", SAMPLES)
@seeded
@given(start=st.integers(0, 400), length=st.integers(0, 8), damage=noise)
def test_a_damaged_file_gives_problems_that_can_be_stored(format, start, length, damage):
    name, text = next(iter(SAMPLES[format].items()))
    start %= len(text)
    parsed = formats.load(format).parse(name, (text[:start] + damage + text[start + length :]).encode(), Limits())
    json.dumps(parsed, ensure_ascii=False, allow_nan=False).encode()
    assert all(problem.line >= 1 and problem.hint for problem in (parsed.problems if parsed else ()))


@seeded
@given(fields=st.dictionaries(keys, values, min_size=1, max_size=4), is_flow=st.booleans())
def test_documents_read_back_what_a_library_wrote(fields, is_flow):
    assert read_yaml(yaml.safe_dump(fields, default_flow_style=is_flow), Limits()).values == fields
    assert read_json(json.dumps(fields, indent=None if is_flow else 2).encode(), Limits()).values == fields


@seeded
@given(text=st.text() | noise)
def test_a_written_field_reads_back_in_any_reader(text):
    line = frontmatter.line("description", text)
    assert yaml.safe_load(line) == frontmatter.read(f"---\n{line}---\n", Limits()).values == {"description": text}


@seeded
@given(damage=noise)
def test_a_skill_that_can_be_read_can_be_renamed(damage):
    text = f"---\ndescription: A.\nname: {damage}\n---\n".replace("\r", "\n")
    if (before := agent_skill.parse("SKILL.md", text.encode(), Limits())).is_valid:
        after = agent_skill.parse("SKILL.md", frontmatter.with_field(text, "name", "new", Limits()).encode(), Limits())
        assert after.values == {**before.values, "name": "new"}

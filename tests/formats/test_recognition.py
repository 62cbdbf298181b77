"""What holds for all four formats: who claims a folder, the fixtures, saved variants, and the schemas."""

import json
import re
import unicodedata
from pathlib import Path

import jsonschema
import pytest
import yaml

from canarchy_skills import formats
from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.frontmatter_parts import split_frontmatter
from canarchy_skills.model.limits import Limits
from tests.support import canarchy_manifest, skill_md

FIXTURES = Path(__file__).parents[2] / "fixtures"
CASES = {
    case: (code.strip("`"), re.findall("`(.*?)`", fields))
    for case, code, fields in re.findall(
        r"(?m)^\| `(.*?)` \| (\S+) \|(.*?)\|", (FIXTURES / "README.md").read_text(encoding="utf-8")
    )
}
MANIFESTS = {
    "canarchy": {"notes.skill.yaml": canarchy_manifest("notes", "", skill={"description": "Résumé 日本語"})},
    "gpt": {"MANIFEST.json": '{\n  "skill_name": "notes",\n  "version": "Résumé 日本語"\n}\n'},
    "bundle": {"bundle.json": '{\n  "name": "notes",\n  "description": "Résumé 日本語",\n  "dependencies": []\n}\n'},
    "agent-skill": {"SKILL.md": skill_md("notes")},
}


@pytest.mark.parametrize("first", range(4), ids=list(MANIFESTS))
def test_the_first_format_that_is_present_claims_the_folder(sources, first):
    files = {path: text for manifest in list(MANIFESTS.values())[first:] for path, text in manifest.items()}
    assert sources.show(files).format == list(MANIFESTS)[first]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("manifest.json", '{"name": "An extension", "manifest_version": 3}'),
        ("MANIFEST.json", '{"files": [{"skill_name": "nested"}]}'),
        ("MANIFEST.json", "not JSON"),
        ("bundle.json", '{"resourceType": "Bundle", "entry": [{"name": "a"}]}'),
        ("bundle.json", '{"name": "a-package", "description": "Alone.", "main": "index.js"}'),
        ("bundle.json", '{"name": "a-package", "main": "index.js", "dependencies": {"left-pad": "^1"}}'),
        ("bundle.json", '[{"name": "a"}]'),
        ("bundle.json", '{"name": "large", "data": "%s"}' % ("x" * 70_000)),
        ("skill.yaml", "name: a-voice-skill\nintents: [hello]\n"),
        ("skill.yaml", "schema_version: other.v1\nskill: {name: a}\n"),
        ("skill.yml", b"\xff{{{"),
    ],
    ids=lambda value: value[:24],
)
def test_another_tools_file_is_ignored(sources, name, content):
    assert sources.show({name: content, "SKILL.md": skill_md("notes")}).format == "agent-skill"
    assert sources.warnings == []
    assert sources.codes_and_fields({name: content}) == [("SKILL_NOT_FOUND", None)]


@pytest.mark.parametrize("format", ["canarchy", "gpt", "bundle"])
@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: "\ufeff" + text, id="BOM"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: "\n\n" + text.replace("\n", "  \n\n").replace(": ", " :   "), id="spacing"),
        pytest.param(lambda text: json.dumps(yaml.safe_load(text)), id="one line, with escapes"),
        pytest.param(lambda text: json.dumps(yaml.safe_load(text), indent="\t", sort_keys=True), id="tabs, sorted"),
    ],
)
def test_a_manifest_as_people_save_it_reads_as_the_clean_one(sources, format, save):
    [(name, text)] = MANIFESTS[format].items()
    clean, saved = (sources.show({name: content, "SKILL.md": "Steps.\n"}) for content in (text, save(text)))
    assert (saved.format, saved.metadata, sources.warnings) == (format, clean.metadata, [])
    assert "Résumé 日本語" in saved.metadata.values()


def test_a_name_is_found_however_its_accents_are_composed(sources):
    files = {"a/SKILL.md": skill_md(unicodedata.normalize("NFD", "résumé")), "b/SKILL.md": skill_md("b")}
    assert sources.show(files, "résumé").package.subpath == "a"


def test_the_table_lists_every_fixture():
    assert set(CASES) == {path.relative_to(FIXTURES).as_posix() for path in FIXTURES.glob("*/*/*")}


@pytest.mark.parametrize("case", CASES)
def test_each_fixture_does_what_the_table_says(sources, case):
    code, fields = CASES[case]
    if code == "none":
        assert (sources.show(FIXTURES / case).format, sources.warnings) == (case.partition("/")[0], [])
    else:
        assert sources.codes_and_fields(FIXTURES / case) == [(code, field) for field in fields or [None]]


def fits_schema(format, value):
    jsonschema.Draft202012Validator.check_schema(schema := formats.schema(format))
    return jsonschema.Draft202012Validator(schema).is_valid(value)


@pytest.mark.parametrize("case", CASES)
def test_the_schema_agrees_with_the_validator_on_each_fixture(case):
    format = case.partition("/")[0]
    [manifest] = [path for path in (FIXTURES / case).rglob("*") if formats.load(format).wants([path.name])]
    text = manifest.read_text(encoding="utf-8")
    if format == "agent-skill":
        text = parts.yaml if (parts := split_frontmatter(text)) else ""
    beyond_a_schema = ("canarchy/invalid/absent-entry", "gpt/invalid/overlapping-lists")
    assert fits_schema(format, yaml.safe_load(text)) == (CASES[case][0] == "none" or case in beyond_a_schema)


def mutations(value):
    """`value` with each part in turn removed or replaced."""
    for key in value if isinstance(value, dict) else ():
        yield {other: item for other, item in value.items() if other != key}
        for wrong in (None, "", "Some/../text", 7, [], [["a"]], {}, *mutations(value[key])):
            yield value | {key: wrong}


@pytest.mark.parametrize(
    ("format", "path"),
    [
        ("canarchy", "skills/bus-gaps/bus-gaps.skill.yaml"),
        ("gpt", "MANIFEST.json"),
        ("bundle", "bundle.json"),
        ("agent-skill", "SKILL.md"),
    ],
)
def test_the_schema_agrees_with_the_validator_on_each_field(format, path):
    text = (FIXTURES / format / "valid/full" / path).read_text(encoding="utf-8")
    schema = jsonschema.Draft202012Validator(formats.schema(format))
    disagreements = []
    for value in mutations(next(yaml.safe_load_all(text))):
        data = f"---\n{json.dumps(value)}\n---\n" if format == "agent-skill" else json.dumps(value)
        parsed = formats.load(format).parse(Path(path).name, data.encode(), Limits())
        if parsed and format == "agent-skill":
            parsed = parsed._replace(problems=agent_skill.published_rules(parsed._replace(problems=()), None))
        if schema.is_valid(value) != bool(parsed and parsed.is_valid):
            disagreements.append(value)
    assert disagreements == []

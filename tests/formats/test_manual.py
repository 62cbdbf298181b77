from pathlib import Path

import pytest
import yaml

from canarchy_skills.formats import agent_skill, bundle, canarchy, gpt

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = DOCS / "reference/formats.md"
TABLES = {
    "agent-skill": agent_skill.FIELDS,
    "gpt": gpt.SKILL_FIELDS,
    "gpt core": gpt.CORE_FIELDS,
    "bundle": bundle.FIELDS,
}


def rows(fields):
    for name, field in fields.items():
        kind = "list of text" if field.items and field.items.kind == "text" else field.kind
        kind += f", at most {field.most:,}" if field.most else ""
        yield f"| `{name}` | {kind} | {'yes' if field.required else ''} | {field.about} |\n"


def table(fields):
    return "| Field | Value | Required | Meaning |\n|---|---|---|---|\n" + "".join(rows(fields)) + "\n"


def required(fields):
    return {name for name, field in fields.items() if field.required}


def test_the_manual_lists_the_fields_that_agents_document():
    for agent, fields in agent_skill.AGENT_FIELDS.items():
        names = ", ".join(f"`{field}`" for field in sorted(fields))
        assert f"| {agent} | {names} |" in (DOCS / "maintainers/rules.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("format", TABLES)
def test_the_manual_has_the_validators_own_table(format):
    expected = table(TABLES[format])
    assert expected in MANUAL.read_text(encoding="utf-8"), f"Put this in {MANUAL.name}:\n\n{expected}"


def test_the_canarchy_example_has_exactly_the_required_fields():
    example = yaml.safe_load(MANUAL.read_text(encoding="utf-8").partition("```yaml")[2].partition("```")[0])
    assert set(example) == required(canarchy.FIELDS)
    for name, value in example.items():
        if fields := canarchy.FIELDS[name].fields:
            assert set(value) == required(fields)


def test_the_manual_lists_every_optional_canarchy_field():
    sections = {f"`{name}`": field.fields for name, field in canarchy.FIELDS.items() if field.fields}
    for section, fields in {"the top level": canarchy.FIELDS, **sections}.items():
        if names := ", ".join(f"`{name}`" for name, field in fields.items() if not field.required):
            assert f"| {section} | {names} |" in MANUAL.read_text(encoding="utf-8")

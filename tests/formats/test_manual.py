from pathlib import Path

import pytest

from canarchy_skills.formats import agent_skill, bundle, canarchy, gpt

MANUAL = Path(__file__).parents[2] / "docs/reference/formats.md"
TABLES = {
    "canarchy": canarchy.FIELDS,
    "agent-skill": agent_skill.FIELDS,
    "gpt": gpt.SKILL_FIELDS,
    "gpt core": gpt.CORE_FIELDS,
    "bundle": bundle.FIELDS,
}


def rows(fields, prefix=""):
    for name, field in fields.items():
        kind = "list of text" if field.items and field.items.kind == "text" else field.kind
        kind += f", at most {field.most:,}" if field.most else ""
        yield f"| `{prefix}{name}` | {kind} | {'yes' if field.required else ''} | {field.about} |\n"
        yield from rows(field.fields or {}, f"{name}.")


def table(fields):
    return "| Field | Value | Required | Meaning |\n|---|---|---|---|\n" + "".join(rows(fields)) + "\n"


def test_the_manual_lists_the_fields_that_agents_document():
    for agent, fields in agent_skill.AGENT_FIELDS.items():
        names = ", ".join(f"`{field}`" for field in sorted(fields))
        assert f"| {agent} | {names} |" in MANUAL.read_text(encoding="utf-8")


@pytest.mark.parametrize("format", TABLES)
def test_the_manual_has_the_validators_own_table(format):
    expected = table(TABLES[format])
    assert expected in MANUAL.read_text(encoding="utf-8"), f"Put this in {MANUAL.name}:\n\n{expected}"

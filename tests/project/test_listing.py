"""`list QUERY` takes queries as people and models write them."""

import pytest

from tests.support import skill_md

SKILLS = {
    "art": "Make a poster or a painting.",
    "docx": "Make Word files, and extract their tables. Not for PDFs or spreadsheets.",
    "pdf": "Extract text and tables from a PDF.",
    "pptx": "For any slide deck or presentation.",
    "xlsx": "Open a spreadsheet, mend a spreadsheet, or chart a spreadsheet.",
}


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("make a powerpoint presentation", ["pptx", "art", "docx"]),
        ("extract tables PDFs", ["pdf", "docx"]),
        ("spreadsheets", ["xlsx", "docx"]),
        ("make poster", ["art"]),
        ("a zebra", []),
    ],
)
def test_the_best_fit_comes_first(user, query, names):
    user.write({f"skills/{name}/SKILL.md": skill_md(name, description=text) for name, text in SKILLS.items()})
    user.add(["./skills"], take_all=True)
    assert [one.name for one in user.skills(query)] == names


@pytest.mark.parametrize("is_pinned", [True, False])
def test_the_instructions_count_as_in_a_search(user, repo, is_pinned):
    files = {"skills/pool/SKILL.md": skill_md("pool", body="Run pgbouncer.\n"), "skills/art/SKILL.md": skill_md("art")}
    repo.commit(files)
    user.write(files)
    user.add([repo.url if is_pinned else "./skills"], take_all=True)
    assert [one.name for one in user.skills("how is pgbouncer set up here?")] == ["pool"]


def test_tags_count_and_a_typo_gets_a_suggestion_as_in_a_search(user):
    user.write({"skills/bus/SKILL.md": skill_md("bus", tags=["telematics"])})
    user.add(["./skills"], take_all=True)
    assert [one.name for one in user.skills("telematics")] == ["bus"]
    assert "Did you mean telematics?" in user.home.ok("list", "telemtics").warnings

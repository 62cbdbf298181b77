import pytest

from tests.support import write_files


def with_frontmatter(lines):
    return f"---\nname: pdf\ndescription: Fills forms.\n{lines}\n---\nText.\n"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("license: MIT", "MIT"),
        ("license: |\n  Apache-2.0\n  AND MIT", "Apache-2.0 AND MIT"),
        ("metadata:\n  license: MIT", "MIT"),
        ("license: ''\nmetadata: none", None),
    ],
)
def test_the_declared_licence_is_one_line(home, library, lines, expected):
    write_files(home.cwd, {"pdf/SKILL.md": with_frontmatter(lines)})
    assert library.fetch("./pdf").package.license == expected


def test_show_and_list_give_the_licence_and_update_warns_when_it_changes(home, repo):
    repo.commit({"skills/pdf/LICENSE.txt": "Do as you like.\n"})
    home.ok("add", f"{repo.url}#skills/pdf")
    assert home.ok("show", f"{repo.url}#skills/pdf").data["license"] == "See LICENSE.txt"

    repo.commit({"skills/pdf/LICENSE.txt": "Pay first.\n"})
    assert "The licence of pdf has changed: see LICENSE.txt." in home.ok("update").warnings
    repo.commit({"skills/pdf/SKILL.md": with_frontmatter("license: BUSL-1.1")})
    assert "to BUSL-1.1" in home.ok("update").warnings[0]
    repo.commit({"skills/pdf/notes.md": "Other notes.\n"})
    assert not home.ok("update").warnings
    assert [skill["license"] for skill in home.ok("list").data["skills"]] == ["BUSL-1.1"]
    assert "BUSL-1.1" in home.run("list").stdout

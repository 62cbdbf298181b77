"""The kinds of source, and the formats, that can be followed."""

import tomllib
import zipfile

import pytest

from tests.project.user import skill
from tests.support import canarchy_manifest, skill_md
from tests.support.submodules import record_submodule


def assert_is_settled(user, clone):
    assert not user.update(yes=True).files
    assert all(entry["followed"] for entry in user.locked().values())
    clone.take_files_from(user)
    clone.sync(locked=True, yes=True)
    assert clone.installed() == user.installed()


FORMATS = {
    "canarchy": {"new/new.skill.yaml": canarchy_manifest("new", "new"), "new/SKILL.md": "Do it.\n"},
    "two in a folder": {
        "x/new.skill.yaml": canarchy_manifest("new", "x"),
        "x/other.skill.yaml": canarchy_manifest("other", "x"),
        "x/SKILL.md": "Do it.\n",
    },
    "bundle": {"kit/bundle.json": '{"name": "kit"}'} | skill("new", under="kit/skills"),
    "odd path": {"a b/c#d@e/SKILL.md": skill_md("new")},
    "root": {"SKILL.md": skill_md("new")},
}


@pytest.mark.parametrize("files", FORMATS.values(), ids=FORMATS)
def test_a_skill_of_any_format_comes_and_goes(user, new_user, repo, files):
    user.add([repo.url], follow=True, agents=["codex"])
    repo.commit(files)
    user.update()
    assert "new" in user.installed()
    assert_is_settled(user, new_user())
    repo.commit(dict.fromkeys(files))
    user.update()
    assert user.installed() == ["docx", "pdf"]


def test_a_submodule(user, new_user, repo, host):
    outer = host.repository("team/outer")
    outer.commit(skill("own"))
    record_submodule(outer, "skills/vendor", repo.url, repo.git("rev-parse", "HEAD"))
    user.add([outer.url], follow=True, agents=["codex"], yes=True)
    record_submodule(outer, "skills/vendor", repo.url, repo.commit(skill("xlsx") | {"skills/docx": None}))
    user.update(yes=True)
    assert user.installed() == ["own", "pdf", "xlsx"]
    assert_is_settled(user, new_user())


def test_an_archive(user, new_user, tmp_path):
    def pack(wrapper, *names):
        with zipfile.ZipFile(tmp_path / "team.zip", "w") as archive:
            for name in names:
                archive.writestr(f"{wrapper}/{name}/SKILL.md", skill_md(name))

    pack("team-1", "pdf", "docx")
    user.add([str(tmp_path / "team.zip")], follow=True, agents=["codex"])
    pack("team-2", "pdf", "xlsx")
    user.update()
    assert user.installed() == ["pdf", "xlsx"]
    assert_is_settled(user, new_user())


@pytest.mark.parametrize(
    ("typed", "line"),
    [
        ("team/skills", "github:team/skills"),
        ("team/skills/skills@main", "github:team/skills#skills@main"),
        ("https://github.com/team/skills/tree/main/skills", "github:team/skills#skills@main"),
        ("ours", "github:team/skills"),
    ],
)
def test_any_spelling_is_written_in_full(home, host, repo, typed, line):
    home.instead_of("https://github.com/", f"{host.url}/")
    home.ok("provider", "add", "ours", "team/skills")
    home.ok("add", typed, "--follow")
    assert list(tomllib.loads((home.cwd / "skills.toml").read_text())["follow"]) == [line]
    repo.commit(skill("xlsx"))
    assert [row["name"] for row in home.ok("outdated").data["skills"]] == ["xlsx"]
    assert len(home.ok("remove", "team/skills").data["skills"]) == 2
    assert not home.ok("outdated").data["skills"]


def test_credentials_are_used_and_never_written(user, host, repo):
    host.password = "s3cret"
    typed = repo.url.replace("://", "://me:s3cret@")
    user.add([typed], follow=True, agents=["codex"])
    repo.commit(skill("xlsx"))
    user.add([typed], follow=True)
    user.add([f"{typed}@main"], follow=True)
    assert "s3cret" not in user.read("skills.toml") + user.read("skills.lock")

    user.edit("skills.toml", repo.url, typed)
    repo.commit(skill("pptx"))
    user.update()
    user.sync(locked=True)
    assert user.installed() == ["docx", "pdf", "pptx", "xlsx"]
    assert "s3cret" not in user.read("skills.lock")


def test_a_local_source_that_is_away_removes_nothing(user):
    user.write({f"../team/{path}": text for path, text in (skill("pdf") | skill("docx")).items()})
    user.add(["../team"], follow=True, agents=["codex"])
    user.write({"../team": None})
    user.fails("SKILL_NOT_FOUND", "update")


def test_a_catalog_and_a_choice_of_skills_are_refused(user, repo, host):
    user.fails("INVALID_ARGUMENTS", "add", [f"{host.url}/catalog.json"], follow=True)
    user.fails("INVALID_ARGUMENTS", "add", [host.url], follow=True)
    user.fails("INVALID_ARGUMENTS", "add", [repo.url], skills=["pdf"], follow=True)
    user.fails("INVALID_ARGUMENTS", "add", ["pdf"], follow=True)

"""What people type from their habits with other installers."""

import shutil

import pytest

from canarchy_skills import PartialFailure
from tests.project.user import AGENTS, skill
from tests.support import skill_md, write_files


@pytest.fixture
def other(host):
    other = host.repository("other/skills")
    other.commit(skill("tdd"))
    return other


def test_a_reference_stands_for_the_skills_that_came_from_it(user, repo, other):
    user.home.ok("provider", "add", "team", repo.url)
    user.add([repo.url, other.url], take_all=True)
    repo.commit(skill("pdf", "Two.\n") | skill("docx", "Two.\n"))
    other.commit(skill("tdd", "Two.\n"))
    for word in (repo.url, repo.url.removesuffix(".git"), f"{repo.url}#skills"):
        assert [each.name for each in user.outdated([word])] == ["docx", "pdf"]
    assert [each.name for each in user.update(["team:pdf"]).skills] == ["pdf"]
    for word in (f"{repo.url}#tdd", f"{repo.url}#pdf@main", f"{repo.url}#", "team", "team:", "."):
        user.fails("SKILL_NOT_INSTALLED", "remove", [word])
    user.remove([repo.url])
    assert user.installed() == ["tdd"]
    user.remove(["*"])
    assert user.installed() == []


def test_a_skill_that_was_added_by_its_folders_name_is_suggested_by_its_own(user, repo):
    repo.commit({"skills/acme-forecast/SKILL.md": skill_md("weather")})
    user.add([f"{repo.url}#acme-forecast"])
    assert user.fails("SKILL_NOT_INSTALLED", "remove", ["acme-forecast"]).hint == "Did you mean weather?"


def test_global_is_suggested_only_for_a_global_skill(home, repo):
    home.ok("add", f"{repo.url}#pdf")
    home.ok("add", f"{repo.url}#docx", "--global")
    assert "--global" in home.fails("SKILL_NOT_INSTALLED", "remove", "docx").error["hint"]
    assert "--global" not in home.fails("SKILL_NOT_INSTALLED", "remove", "absent").error["hint"]


def test_other_installers_words_run_our_commands(home, repo):
    home.ok("install", repo.url, "pdf", "docx@main")
    assert "#skills/docx@main" in (home.cwd / "skills.toml").read_text()
    assert [row["source_ref"] for row in home.ok("ls").data["skills"]] == [repo.url] * 2
    assert home.ok("check").command == "skills outdated"
    home.ok("uninstall", "docx")
    shutil.rmtree(home.cwd / AGENTS)
    assert home.ok("list").warnings == ["Missing from an agent's folder: pdf. Run `skills sync`."]
    assert home.ok("install", "--dry-run", "--offline", "--project", home.cwd).command == "skills sync"
    assert home.run("install", "--help").stdout == home.run("add", "--help").stdout
    home.ok("install")
    assert home.ok("list").warnings == []


def test_the_home_folder_is_a_project_like_any_other_with_a_warning(home, repo):
    home.ok("add", f"{repo.url}#pdf", "--global")
    assert "--global" in home.fails("SKILL_NOT_INSTALLED", "remove", "pdf", cwd=home.path).error["hint"]
    [warning] = home.ok("add", f"{repo.url}#docx", cwd=home.path).warnings
    assert "--global" in warning
    assert "docx" in (home.path / "skills.toml").read_text()
    assert home.ok("add", "docx", cwd=home.path).warnings == []
    assert [row["name"] for row in home.ok("list", "--global").data["skills"]] == ["pdf"]


def test_adding_a_whole_source_goes_on_past_the_names_that_are_taken(user, repo, other):
    other.commit(skill("pdf", "Other.\n") | skill("mine"))
    user.add([f"{repo.url}#pdf"])
    user.write({f"{AGENTS}/mine/SKILL.md": skill_md("mine", body="Mine.\n")})
    user.fails("SKILL_CONFLICT", "add", [other.url], skills=["tdd", "mine"])
    user.fails("SKILL_CONFLICT", "add", [other.url], skills=["tdd", "pdf"])
    with pytest.raises(PartialFailure) as raised:
        user.add([other.url], take_all=True, skills=["pdf"])
    assert [fault.code for fault in raised.value.faults] == ["SKILL_CONFLICT"] * 2
    assert list(user.requirements()) == ["pdf", "tdd"]
    assert user.files("pdf") == repo.files("skills/pdf")
    assert "Mine." in user.read(f"{AGENTS}/mine/SKILL.md")
    assert user.sync(locked=True).steps == []


def test_an_update_follows_a_skill_whose_name_and_folder_both_changed(user, repo):
    text = "---\nname: {}\ndescription: Writes a plan.\n---\n{}\n"
    repo.commit({"skills/plan/SKILL.md": text.format("plan", "One.")})
    user.add([f"{repo.url}#plan"])
    repo.commit({"skills/plan": None, "skills/to-plan/SKILL.md": text.format("to-plan", "Two.")})
    user.update()
    assert user.requirements() == {"plan": f"{repo.url}#skills/to-plan"}
    assert user.read(f"{AGENTS}/plan/SKILL.md") == text.format("plan", "Two.")


def test_a_name_after_a_source_that_is_one_skill_is_a_providers_if_one_has_it(user, repo, other):
    other.commit({"SKILL.md": skill_md("kit")} | skill("pdf", "Other.\n"))
    user.home.ok("provider", "add", "team", repo.url)
    user.add([other.url, "pdf"])
    assert user.installed() == ["kit", "pdf"]
    assert user.files("pdf") == repo.files("skills/pdf")
    assert [each.name for each in user.add([other.url, "tdd"]).skills] == ["tdd"]


def test_a_name_after_a_source_with_several_skills_is_the_sources(user, repo, other):
    other.commit(skill("pdf", "Other.\n"))
    user.home.ok("provider", "add", "team", repo.url)
    user.add([other.url, "pdf"])
    assert user.requirements() == {"pdf": f"{other.url}#skills/pdf"}


@pytest.mark.parametrize(("path", "name"), [(".", "kit"), ("skills/pdf", "pdf")])
def test_the_path_of_a_skill_does_not_stand_for_those_inside_it(user, repo, path, name):
    repo.commit({"SKILL.md": skill_md("kit")} | skill("forms", under="skills/pdf"))
    user.add([f"{repo.url}#{path}", f"{repo.url}#skills/pdf/forms"])
    assert [each.name for each in user.remove([f"{repo.url}#{path}"]).skills] == [name]


def test_switching_everything_off_and_on_makes_no_requirement_of_a_dependency(user, repo):
    repo.commit(skill("app", needs="base") | skill("base"))
    user.add([f"{repo.url}#app"], yes=True)
    before = user.read("skills.toml")
    for word in ("*", repo.url):
        user.set_enabled([word], False)
        assert user.installed() == []
        user.set_enabled([word], True)
        assert (user.read("skills.toml"), user.installed()) == (before, ["app", "base"])


@pytest.mark.parametrize("kind", ["git", "folder"])
def test_an_update_takes_no_sibling_with_the_same_description_for_a_deleted_skill(user, repo, kind):
    source = repo.url
    if kind == "folder":
        source = user.home.path / "mine"
        write_files(source, skill("pdf") | skill("docx"))
    user.add([f"{source}#pdf"])
    before = user.files("pdf")
    repo.commit({"skills/pdf": None, "skills/docx": None} | skill("docx", under="office"))
    if kind == "folder":
        shutil.rmtree(source / "skills/pdf")
    assert "pdf is no longer in" in user.home.ok("update").warnings[0]
    assert user.files("pdf") == before

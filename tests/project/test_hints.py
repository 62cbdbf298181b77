"""A command that a hint offers works as printed, whichever project the first command was about."""

import shlex

import pytest

from tests.support import skill_md, write_files

pytestmark = pytest.mark.parametrize("where", [[], ["--global"], ["--project", "my app"]], ids=str)


@pytest.fixture
def root(home, repo, where):
    """The folder of a project that has `pdf`."""
    (home.cwd / "my app").mkdir()
    return home.cwd / home.ok("add", f"{repo.url}#pdf", *where).data["project"]


def follow(home, text):
    [command] = [part for part in text.split("`")[1::2] if part.startswith("skills ")]
    return home.ok(*shlex.split(command)[1:])


def test_the_hint_for_a_stale_lock_mends_it(home, root, where):
    (root / "skills.lock").unlink()
    follow(home, home.fails("SKILL_LOCK_STALE", "verify", *where).error["hint"])
    home.ok("verify", *where)


def test_the_hint_for_an_edited_copy_mends_it(home, root, where):
    folder = home.path if where == ["--global"] else root
    write_files(folder, {".agents/skills/pdf/SKILL.md": "Mine."})
    follow(home, home.fails("SKILL_INTEGRITY_MISMATCH", "verify", *where).error["hint"])
    home.ok("verify", *where)


def test_the_hint_for_a_disabled_skill_enables_it(home, root, where):
    home.ok("disable", "pdf", *where)
    follow(home, home.fails("SKILL_DISABLED", "load", "pdf", *where).error["hint"])
    home.ok("load", "pdf", *where)


def test_the_hint_for_a_skill_that_stays_moves_it(home, repo, root, where):
    commit = repo.commit({"skills/pdf/new.md": "New."})
    [warning] = home.ok("add", f"{repo.url}#pdf", *where).warnings
    assert follow(home, warning).data["skills"][0]["revision"] == commit


def test_the_hint_for_a_skill_that_was_added_by_its_pin_moves_it(home, repo, root, where):
    home.ok("add", home.ok("fetch", f"{repo.url}#pdf").data["pin"], *where)
    commit = repo.commit({"skills/pdf/new.md": "New."})
    assert home.ok("update", *where).warnings == []
    [warning] = home.ok("update", "pdf", *where).warnings
    assert follow(home, warning).data["skills"][0]["revision"] == commit


def test_the_hint_for_a_providers_name_adds_one_of_its_skills(home, root, where):
    error = home.fails("SKILL_NOT_FOUND", "add", "starter", *where).error
    assert error["message"] == "starter is a provider, and not a skill."
    assert follow(home, error["hint"]).data["count"] == 2


def test_the_hint_for_a_wrong_name_lists_a_source_with_a_space_in_its_path(home, where):
    write_files(home.cwd / "my app", {"my skills/docx/SKILL.md": skill_md("docx")})
    hint = home.fails("SKILL_NOT_FOUND", "add", "./my app/my skills#absent", *where).error["hint"]
    assert follow(home, hint).data["count"] == 1

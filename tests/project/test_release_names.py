"""Commands name a release by its tag, and `outdated --check` fails while there is an update."""

import shlex

import pytest

from tests.project.user import skill


@pytest.fixture
def behind(home, repo):
    """A project that has v1.1.0 of `pdf`, after v1.2.0 has come out."""
    repo.tag("v1.1.0")
    home.ok("add", f"{repo.url}#pdf@^1.1")
    repo.commit(skill("pdf", "Two.\n", script=True))
    repo.tag("v1.2.0")
    return home


def printed(home, *arguments):
    done = home.run(*arguments)
    return " ".join((done.stdout + done.stderr).split())


def test_each_command_names_the_releases(behind, user):
    assert " v1.1.0 " in printed(behind, "list")
    assert "pdf v1.1.0 v1.2.0" in printed(behind, "outdated")
    assert "pdf v1.1.0 -> v1.2.0" in printed(behind, "diff")
    assert [(row.tag, row.latest_tag) for row in user.outdated()] == [("v1.1.0", "v1.2.0")]
    assert [(row.previous_tag, row.tag) for row in user.update(dry_run=True).skills] == [("v1.1.0", "v1.2.0")]
    assert "pdf updated v1.1.0 -> v1.2.0" in printed(behind, "update")
    assert [row.tag for row in user.skills()] == ["v1.2.0"]


def test_a_tag_that_is_asked_for_is_named_and_a_branch_is_not(behind, user, repo):
    user.add([f"{repo.url}#docx@main"])
    assert "updated v1.1.0 -> v1.2.0" in printed(behind, "add", f"{repo.url}#pdf@v1.2.0")
    assert [row.tag for row in user.skills()] == [None, "v1.2.0"]
    assert "v1.1.0 -> v1.2.0" in printed(behind, "diff", f"{repo.url}#pdf@v1.1.0", f"{repo.url}#pdf@v1.2.0")


def test_a_branch_that_is_named_like_a_version_is_no_tag(home, user, repo):
    repo.git("branch", "v2.0")
    user.add([f"{repo.url}#pdf@v2.0"])
    assert [row.tag for row in user.skills()] == [None]
    commit = repo.commit(skill("pdf", "Two.\n", script=True))
    repo.git("branch", "--force", "v2.0")
    assert [(row.tag, row.latest_tag) for row in user.outdated()] == [(None, None)]
    assert f"-> {commit[:12]}" in printed(home, "update")


def test_a_tag_that_has_moved_is_shown_with_its_commits(behind, repo):
    behind.ok("update")
    commit = repo.commit(skill("pdf", "Three.\n", script=True))
    repo.git("tag", "--force", "v1.2.0")
    assert f"-> v1.2.0 ({commit[:12]})" in printed(behind, "update")


def test_a_followed_range_is_told_once_how_to_take_the_next_major_release(home, user, repo):
    repo.tag("v1.0.0")
    home.ok("add", f"{repo.url}#skills@^1", "--follow")
    repo.commit(skill("new"))
    repo.tag("v2.0.0")
    [warning] = home.ok("outdated").warnings
    home.ok(*shlex.split(warning.split("`")[1])[1:])
    assert {row.name: row.tag for row in user.skills()}["new"] == "v2.0.0"
    assert home.ok("outdated", "--check").warnings == []


def test_check_fails_only_while_there_is_an_update(behind):
    assert behind.fails("SKILL_OUTDATED", "outdated", "--check").data["skills"][0]["latest_tag"] == "v1.2.0"
    behind.ok("update")
    behind.ok("outdated", "--check")

"""`show NAME` gives the skill that is installed under that name."""

import pytest

from tests.support import skill_md, write_files

OLD, NEW = (skill_md("pdf", body=body) for body in ("Old.\n", "New.\n"))


@pytest.fixture
def repo(repo):
    repo.commit({"pdf/SKILL.md": OLD, "kit/bundle.json": '{"name": "kit"}', "kit/skills/a/SKILL.md": skill_md("a")})
    return repo


def instructions(home, *arguments):
    return home.ok("show", *arguments).data["instructions"]


def test_the_locked_version_wins_over_a_providers_newer_one(home, repo):
    home.ok("add", f"{repo.url}#pdf")
    repo.commit({"pdf/SKILL.md": NEW})
    home.ok("provider", "add", "team", repo.url)
    assert instructions(home, "pdf") == OLD
    assert instructions(home, "team:pdf") == instructions(home, "pdf", "--rev", "main") == NEW
    home.ok("remove", "pdf")
    assert instructions(home, "pdf") == NEW


def test_a_renamed_patched_and_disabled_skill_needs_no_provider(home, repo):
    home.ok("add", f"{repo.url}#pdf", "--as", "forms")
    entry = home.cwd / ".agents/skills/forms/SKILL.md"
    entry.write_text(entry.read_text() + "Ours.\n")
    home.ok("patch", "forms")
    home.ok("disable", "forms")
    assert instructions(home, "forms", "--offline").endswith("Old.\nOurs.\n")


def test_a_bundles_member_and_a_global_skill_are_found(home, repo):
    home.ok("add", f"{repo.url}#kit")
    home.ok("add", f"{repo.url}#pdf", "--global")
    assert instructions(home, "a") == skill_md("a")
    assert instructions(home, "pdf", "--global") == OLD


def test_a_full_reference_does_not_read_the_project(home, repo):
    home.ok("add", f"{repo.url}#pdf")
    write_files(home.cwd, {"skills.lock": "Not TOML."})
    assert instructions(home, f"{repo.url}#pdf") == OLD

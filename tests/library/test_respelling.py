"""`add` takes a source as it is written for another installer, if that is the only reading that exists."""

import json
import re
import tomllib

import pytest

from canarchy_skills.references.spellings import alternatives
from tests.providers.samples import zip_of
from tests.support import Response, skill_md, write_files


@pytest.fixture
def repo(repo, home, host):
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf"), "skills/docx/SKILL.md": skill_md("docx")})
    repo.tag("v1")
    for name in ("group/sub/skills", "org/project/_git/skills", "team/name.skill"):
        host.serve(name, repo.path)
    for base in ("https://github.com/", "https://gitlab.com/", "https://dev.azure.com/", "git@example.com:"):
        home.instead_of(base, f"{host.url}/")
    return repo


def recorded(home):
    return list(tomllib.loads((home.cwd / "skills.toml").read_text())["skills"].values())


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        ("team/skills@pdf", "github:team/skills#skills/pdf"),
        ("team/skills#v1 --skill pdf", "github:team/skills#skills/pdf@v1"),
        ("team/skills#v1@pdf", "github:team/skills#skills/pdf@v1"),
        ("team/skills@pdf#v1", "github:team/skills#skills/pdf@v1"),
        ("github.com/team/skills/skills/pdf#v1", "github:team/skills#skills/pdf@v1"),
        ("team/skills/tree/v1/skills/pdf", "github:team/skills#skills/pdf@v1"),
        ("git@example.com:team/skills.git#v1:skills/pdf --all", "git@example.com:team/skills.git#skills/pdf@v1"),
        ("git@example.com:team/skills.git//skills/pdf", "git@example.com:team/skills.git#skills/pdf"),
        ("gitlab:group/sub/skills --skill pdf", "https://gitlab.com/group/sub/skills#skills/pdf"),
        ("gitlab.com/group/sub/skills/skills/pdf#v1", "https://gitlab.com/group/sub/skills#skills/pdf@v1"),
        ("dev.azure.com/org/project/skills/skills/pdf", "https://dev.azure.com/org/project/_git/skills#skills/pdf"),
    ],
)
def test_another_installers_spelling_is_recorded_as_ours(home, repo, typed, ours):
    added = home.ok("add", *typed.split())
    assert recorded(home) == [ours]
    assert " is read as " in added.warnings[0]


def test_a_site_under_a_path_and_a_download_with_no_suffix(home, host):
    index = {"skills": [{"name": "pdf", "files": ["SKILL.md"]}]}
    host.files["/docs/.well-known/skills/index.json"] = json.dumps(index).encode()
    host.files["/docs/.well-known/skills/pdf/SKILL.md"] = skill_md("pdf").encode()
    host.files["/notes/zip/main"] = zip_of({"SKILL.md": skill_md("notes")})
    assert home.ok("add", f"{host.url}/docs", "--list").data["count"] == 1
    home.ok("add", f"{host.url}/docs", f"{host.url}/notes/zip/main")
    assert sorted(folder.name for folder in home.cwd.glob(".agents/skills/[a-z]*")) == ["notes", "pdf"]


def test_our_own_reading_wins(home, repo):
    repo.branch("pdf")
    assert not home.ok("add", "team/skills#pdf").warnings
    assert recorded(home) == ["github:team/skills#skills/pdf"]


@pytest.mark.parametrize(
    "typed", ["team/skills#pfd", "https://github.com/team/skills/tree/main/skills/pfd", "team/skills#v1@{commit}"]
)
def test_a_mistake_stays_an_error(home, repo, typed):
    home.fails("SKILL_NOT_FOUND", "add", typed.format(commit=repo.git("rev-parse", "HEAD")), "--all")


@pytest.mark.parametrize("version", ["v2", "2.0"])
def test_a_missing_version_is_not_taken_for_a_folder(home, repo, version):
    repo.commit({f"{version}/SKILL.md": skill_md("draft")})
    assert "For a skill" not in home.fails("SKILL_REVISION_NOT_FOUND", "add", f"team/skills@{version}").error["hint"]


def test_a_host_is_asked_once_about_a_word_that_is_no_revision(home, host, repo):
    home.fails("SKILL_NOT_FOUND", "add", "team/skills#pfd")
    asked = [request for request in host.requests if b"refs/tags/pfd" in request.body]
    assert 1 <= len(asked) <= 2  # A refusal of the first request is checked after the advertisement.


def test_a_missing_file_is_not_looked_for_on_github(home, host, repo):
    home.fails("SKILL_NOT_FOUND", "add", "team/name.skill", "--all")
    assert not host.requests


@pytest.mark.parametrize("typed", ["skill.zip", "notes.md", "socket.io", "skills.d/pdf"])
def test_a_missing_file_or_an_unknown_name_is_never_taken_for_a_site(typed):
    assert alternatives(typed) == []


def test_an_outage_leads_to_no_other_address(home, host, repo):
    host.intercept = lambda request, answer: Response(500)
    home.fails("SKILL_FETCH_FAILED", "add", "gitlab.com/group/sub/skills")
    assert all(
        request.path.startswith("/group/sub/skills") and "known" not in request.path for request in host.requests
    )


def test_a_login_goes_along_and_is_not_shown(home, host, repo):
    host.password = "hunter2secret"
    added = home.ok("add", repo.url.replace("://", "://me:hunter2secret@") + "#v1@pdf")
    assert recorded(home) == [f"{repo.url}#skills/pdf@v1"]
    assert "hunter2secret" not in added.stdout + added.stderr


@pytest.mark.parametrize("typed", ["gitlab:group/sub/skills", "gitlab.com/group/sub/skills/skills/pdf#v1"])
def test_no_reading_gets_round_the_policy(home, host, repo, typed):
    denial = '[policy]\ndeny = ["https://gitlab.com/group/sub/skills"]\n'
    write_files(home.path, {".config/canarchy-skills/config.toml": denial})
    assert home.run("add", typed, "--all").status != 0
    assert not any(re.match(r"/group/sub/skills(\.git)?/(info|git-)", request.path) for request in host.requests)

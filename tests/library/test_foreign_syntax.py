"""What `npx skills` or Claude Code takes gets a hint with our spelling."""

import json

import pytest

from canarchy_skills import SkillError
from tests.support import refused, skill_md, write_files
from tests.support.plugins import MARKETPLACE, marketplace, plugin_files


@pytest.fixture
def repo(repo, home, host):
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf")})
    repo.branch("feature/x")
    for site in ("github.com", "gitlab.com"):
        home.instead_of(f"https://{site}/", f"{host.url}/")
    return repo


def hint_for(library, text, **flags):
    with pytest.raises(SkillError) as caught:
        library.fetch(text, **flags)
    return caught.value.hint


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("team/skills@pdf", "team/skills:pdf"),
        ("team/skills@ PDF", "team/skills:pdf"),
        ("github:team/skills@pdf", "team/skills:pdf"),
        ("team/skills#feature/x", "team/skills@feature/x"),
        ("team/skills#main@pdf", "team/skills#pdf@main"),
        ("github:team/skills#main:skills/pdf", "github:team/skills#skills/pdf@main"),
        ("team/skills@pdf#main", "team/skills:pdf@main"),
        ("team/skills/skills/pdf#main", "team/skills/skills/pdf@main"),
        ("https://gitlab.com/team/skills.git#main", "https://gitlab.com/team/skills.git@main"),
        ("gitlab:team/skills#main@pdf", "https://gitlab.com/team/skills#pdf@main"),
    ],
)
def test_the_hint_has_a_reference_that_works(library, repo, theirs, ours):
    assert f" {ours}." in hint_for(library, theirs)
    assert library.fetch(ours).name == "pdf"


def test_a_revision_after_the_hash_beside_the_skill_flag(library, repo):
    assert "github:team/skills#pdf@main" in hint_for(library, "team/skills#main", skill="pdf")


def test_a_mistyped_name_is_not_taken_for_a_revision(library, repo):
    assert "revision" not in hint_for(library, "team/skills#pfd")


def test_an_alias_is_spelled_out(library, repo):
    assert "vercel-labs/agent-skills" in hint_for(library, "vercel-labs/vercel-skills")


def test_a_hosts_alias_is_explained(library):
    hint = hint_for(library, "work:team/skills#pdf")
    assert "write work:team/skills.git#pdf." in hint


def test_a_site_under_a_path(library, host):
    host.files["/docs/.well-known/skills/index.json"] = b'{"skills": [{"name": "pdf", "files": ["SKILL.md"]}]}'
    host.files["/docs/.well-known/skills/pdf/SKILL.md"] = skill_md("pdf").encode()
    ours = f"catalog+{host.url}/docs/.well-known"
    assert ours in refused("SKILL_FETCH_FAILED", library.fetch, f"{host.url}/docs").message
    assert library.fetch(ours).name == "pdf"


@pytest.fixture
def market(repo):
    """A repository whose marketplace is called `market`, with a plugin and a skill that are both called `kit`."""
    entry = {"name": "kit", "source": "./kit"}
    repo.commit({MARKETPLACE: marketplace(entry), **plugin_files("kit", "kit", skills=["kit"])})
    return repo


@pytest.mark.parametrize("typed", ["kit@market", "kit@team"])
def test_a_plugin_at_a_provider_or_at_its_marketplace_gets_a_command_that_works(home, library, market, typed):
    library.add_provider("team", market.url)
    assert "`skills add team --plugin kit`" in home.fails("SKILL_REVISION_NOT_FOUND", "add", typed).error["hint"]
    home.ok("add", "team", "--plugin", "kit")
    assert "`skills add team --plugin kit`" in home.fails("SKILL_REVISION_NOT_FOUND", "add", typed).error["hint"]


def test_a_skill_at_its_provider_gets_a_command_that_works(library):
    assert "`skills add starter:skill-author`" in hint_for(library, "skill-author@starter")


def test_a_marketplace_that_claude_code_knows_is_named_by_its_source(home, library, market):
    market.branch("stable")
    known = {"market": {"source": {"source": "github", "repo": "team/skills", "ref": "stable"}}}
    write_files(home.path, {".claude/plugins/known_marketplaces.json": json.dumps(known)})
    assert "`skills add team/skills@stable --plugin kit`" in hint_for(library, "kit@market")
    assert library.fetch("team/skills@stable", plugin="kit").format == "plugin"


@pytest.mark.parametrize("known", ["{", "[]", '{"market": 1}', '{"market": {"source": {"repo": "--yes"}}}'])
def test_an_unknown_marketplace_gets_the_form_of_the_command(home, library, known):
    write_files(home.path, {".claude/plugins/known_marketplaces.json": known})
    assert "`skills add OWNER/REPO --plugin kit`" in hint_for(library, "kit@market")


def test_a_plugin_of_that_name_in_another_marketplace_is_not_offered(library, market):
    library.add_provider("team", market.url)
    assert "`skills add OWNER/REPO --plugin kit`" in hint_for(library, "kit@elsewhere")


def test_an_official_marketplace_is_known_without_claude_code(library):
    hint = hint_for(library, "document-skills@anthropic-agent-skills")
    assert "`skills add anthropics/skills --plugin document-skills`" in hint


@pytest.mark.parametrize("skill", ["", ":pdf", "#pdf", "/skills/pdf"])
def test_a_mistyped_revision_gets_the_whole_reference(library, repo, skill):
    assert hint_for(library, f"team/skills{skill}@mian") == f"Did you mean team/skills{skill}@main?"
    assert library.fetch(f"team/skills{skill}@main").name == "pdf"


@pytest.mark.parametrize("rev", ["deadbeef", "stable", "^3"])
def test_an_unknown_revision_of_a_skill_gets_a_reference_that_works(library, repo, rev):
    repo.tag("v1.0.0")
    verb, ref = hint_for(library, f"team/skills:pdf@{rev}").removesuffix(".").split()
    assert (verb, library.fetch(ref).name) == ("Try", "pdf")


def test_a_revision_wins_over_a_marketplace_and_a_version_is_not_taken_for_one(library, market):
    market.branch("market")
    library.add_provider("team", market.url)
    assert library.fetch("kit@market").format != "plugin"
    for typed in ("kit@v2", "kit@1.2.0", "kti@main"):
        assert "marketplace" not in hint_for(library, typed)


def test_an_ssh_address_without_its_colon_is_given_one(library):
    assert "git@example.com:team/skills.git." in hint_for(library, "git@example.com/team/skills.git")


def test_a_slash_after_a_provider_is_given_its_colon(home, library, repo):
    library.add_provider("team", repo.url)
    assert "write team:pdf." in home.fails("SKILL_FETCH_FAILED", "show", "team/pdf").error["hint"]
    assert "write anthropic:pdf@v1." in hint_for(library, "anthropic/pdf@v1")
    assert "provider" not in hint_for(library, "other/pdf") + hint_for(library, "team/skills@gone")


@pytest.mark.parametrize("theirs", ["team/skills/tree/main/skills/pdf", "gitlab.com/team/skills/skills/pdf"])
def test_fetch_suggests_what_add_applies(home, library, repo, theirs):
    ours = home.ok("add", theirs).warnings[0].partition(" is read as ")[2]
    assert ours and ours in hint_for(library, theirs)


def test_a_suggestion_contacts_no_other_address(library, host, repo):
    assert "https://gitlab.com/team/skills" in hint_for(library, "gitlab:team/skills")
    assert not host.requests


def test_a_folder_without_its_dot_is_given_one(home, library, repo, monkeypatch):
    monkeypatch.chdir(home.cwd)
    write_files(home.cwd, {"mine/pdf/SKILL.md": skill_md("pdf")})
    assert "write ./mine/pdf." in hint_for(library, "mine/pdf")
    assert "folder here" not in hint_for(library, "other/pdf")


@pytest.mark.parametrize(("ending", "most"), [("#nope", 7), ("#main", 4), ("#main@pdf", 5), ("@pdf", 4)])
def test_a_hint_looks_up_no_more_than_a_revision(library, host, repo, ending, most):
    hint_for(library, repo.url + ending)
    assert len(host.requests) <= most

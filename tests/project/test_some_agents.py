"""Skills that only some agents get, and global skills in folders that the user names."""

import shutil

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import skill_md
from tests.support.plugins import plugin_files


@pytest.fixture
def user(user, repo):
    user.add([repo.url], take_all=True, agents=["claude", "codex"])
    return user


def test_a_skill_taken_from_one_agent_stays_away_from_it_until_it_is_added_again(user, new_user, repo):
    user.remove(["pdf"], agents=["claude-code"])
    repo.commit(skill("pdf", "Two.\n"))
    user.update()
    user.add([f"{repo.url}#pdf"])
    teammate = new_user()
    teammate.take_files_from(user)
    teammate.sync(locked=True)
    for each in (user, teammate):
        assert (each.installed(CLAUDE), each.installed(AGENTS)) == (["docx"], ["docx", "pdf"])
        assert each.files("pdf") == repo.files("skills/pdf")
        assert (each.verify().faults, each.missing()) == ([], [])
    user.add(["pdf"], agents=["claude"])
    assert user.installed(CLAUDE) == ["docx", "pdf"]


def test_a_skill_that_no_agent_keeps_is_removed(user):
    user.remove(["pdf"], agents=["claude"])
    user.remove(["*"], agents=["codex"])
    assert (list(user.locked()), user.installed(CLAUDE), user.installed(AGENTS)) == (["docx"], ["docx"], [])


def test_a_copy_is_taken_from_an_agent_without_a_receipt_but_not_with_edits(user):
    shutil.rmtree(user.home.path / ".local/state")
    shutil.rmtree(user.root / ".canarchy-skills")
    user.write({f"{CLAUDE}/docx/SKILL.md": "Mine.\n"})
    user.fails("SKILL_CONFLICT", "remove", ["docx"], agents=["claude"])
    user.remove(["pdf"], agents=["claude"])
    assert user.installed(CLAUDE) == ["docx"]


def test_another_agent_may_have_a_skill_of_the_users_own_under_that_name(user, repo):
    user.remove(["pdf"], agents=["claude"])
    user.write({f"{CLAUDE}/pdf/SKILL.md": skill_md("pdf", body="Mine.\n")})
    assert [each.path for each in user.unmanaged()] == [user.root / CLAUDE / "pdf"]
    repo.commit(skill("pdf", "Two.\n"))
    user.update()
    user.remove(["pdf"])
    assert "Mine." in user.read(f"{CLAUDE}/pdf/SKILL.md")


def test_agents_that_share_a_folder_lose_a_skill_only_together(user):
    user.add(["pdf"], agents=["gemini"])
    assert "gemini" in user.fails("SKILL_CONFLICT", "remove", ["pdf"], agents=["codex"]).message
    user.remove(["pdf"], agents=["codex", "gemini"])
    assert user.installed(AGENTS) == ["docx"]


def test_a_dependency_goes_where_it_is_needed(user, repo):
    repo.commit(skill("app", needs="base") | skill("base"))
    user.edit("skills.toml", "[skills]\n", f'[skills]\napp = {{ ref = "{repo.url}#app", agents = ["kiro"] }}\n')
    user.sync(yes=True)
    assert (user.installed(".kiro/skills"), user.installed(CLAUDE)) == (["app", "base"], ["docx", "pdf"])
    assert "needed by app" in user.fails("SKILL_CONFLICT", "remove", ["base"], agents=["kiro"]).message
    user.remove(["app"])
    assert user.installed(".kiro/skills") == []


def test_global_skills_go_in_a_folder_that_the_user_names(home, repo):
    folder = home.path / ".claude-work/skills"
    home.ok("add", repo.url, "--all", "--global", "--agent", folder, "--agent", "Hermes")
    assert '["~/.claude-work/skills", "hermes"]' in (home.path / ".config/canarchy-skills/skills.toml").read_text()
    repo.commit(skill("pdf", "Two.\n"))
    home.ok("update", "--global")
    assert "Two." in (folder / "pdf/SKILL.md").read_text()
    home.ok("remove", "--global", "--skill", "*", "--agent", folder)
    assert list(folder.iterdir()) == []
    assert (home.path / ".hermes/skills/pdf").is_dir()
    home.fails("SKILL_UNSAFE", "add", "pdf", "--global", "--agent", home.path)


def test_giving_a_skill_back_to_an_agent_undoes_its_removal(user):
    before = user.read("skills.toml")
    user.remove(["pdf"], agents=["claude"])
    user.add(["pdf"], agents=["claude"])
    assert user.read("skills.toml") == before


@pytest.mark.parametrize("word", ["*", "all"])
def test_a_skill_taken_from_every_agent_is_removed(user, word):
    user.remove(["pdf"], agents=[word])
    assert list(user.locked()) == ["docx"]


@pytest.mark.parametrize("force", [False, True])
def test_edits_in_the_copy_of_an_agent_that_keeps_the_skill_stay(user, force):
    user.write({f"{AGENTS}/pdf/SKILL.md": "Mine.\n"})
    user.remove(["pdf"], agents=["claude"], force=force)
    assert (user.installed(CLAUDE), user.read(f"{AGENTS}/pdf/SKILL.md")) == (["docx"], "Mine.\n")


@pytest.fixture
def needs_base(user, repo):
    """`app` is for both agents and `tool` for Codex alone, and each depends on `base`."""
    repo.commit(skill("app", needs="base") | skill("tool", needs="base") | skill("base"))
    user.add([repo.url], skills=["app", "tool"], yes=True)
    user.remove(["tool"], agents=["claude"])


@pytest.mark.parametrize("command", ["remove", "disable"])
def test_a_dependency_leaves_an_agent_with_the_last_skill_that_needs_it_there(user, needs_base, command):
    user.home.ok(command, "app", "--offline")
    assert (user.installed(CLAUDE), user.installed(AGENTS)) == (["docx", "pdf"], ["base", "docx", "pdf", "tool"])
    assert user.verify().faults == []


def test_an_edited_dependency_does_not_leave_an_agent_unasked(user, needs_base):
    user.write({f"{CLAUDE}/base/SKILL.md": "Mine.\n"})
    user.fails("SKILL_CONFLICT", "remove", ["app"], agents=["claude"])
    [(_, backup)] = user.remove(["app"], agents=["claude"], force=True).backups
    assert (backup / "SKILL.md").read_text() == "Mine.\n"


def test_a_dependency_that_gains_a_line_of_its_own_gains_no_agent(user, needs_base):
    user.remove(["app"])
    user.write({f"{AGENTS}/base/notes/more.md": "Mine.\n"})
    user.patch("base")
    assert user.requirements()["base"]["agents"] == ["codex"]
    assert "base" not in user.installed(CLAUDE)


def test_a_plugin_for_no_agent_is_not_missing(user, repo):
    repo.commit(plugin_files("kit", "plugins/kit"))
    user.add([repo.url], plugins=["kit"])
    ref = user.requirements()["kit"]
    user.edit("skills.toml", f'"{ref}"', f'{{ ref = "{ref}", agents = [] }}')
    user.sync()
    assert (user.installed(CLAUDE), user.missing()) == (["docx", "pdf"], [])


def test_a_teammate_who_pulls_a_removal_from_one_agent_loses_that_copy(user, new_user):
    teammate = new_user()
    teammate.take_files_from(user)
    teammate.sync(locked=True)
    user.remove(["pdf"], agents=["claude"])
    teammate.take_files_from(user)
    assert len(teammate.verify().faults) == 1
    teammate.sync(locked=True)
    assert (teammate.installed(CLAUDE), teammate.installed(AGENTS)) == (["docx"], ["docx", "pdf"])


def test_one_agent_does_not_take_a_skill_from_the_shared_folder_unasked(new_user, repo):
    user = new_user()
    user.add([f"{repo.url}#pdf"])
    assert "--agent agents" in user.fails("SKILL_CONFLICT", "remove", ["pdf"], agents=["cursor"]).hint
    user.remove(["pdf"], agents=["cursor", "agents"])
    assert user.installed() == []

"""`add` takes from a source what its publisher, and the user, mean."""

import pytest
import yaml

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Link, everything, skill_md, write_files

BUILDS = {
    ".agents/skills": "Shared.\n",
    ".claude/skills": "For Claude.\n",
    ".kiro/skills": "For Claude.\n",
    "plugin/skills": "For Claude.\n",
}


@pytest.mark.parametrize("how", [{}, {"take_all": True}, {"skills": ["design"]}], ids=["alone", "all", "by name"])
@pytest.mark.parametrize(("agent", "folder"), [("claude", CLAUDE), ("kiro", ".kiro/skills"), ("codex", AGENTS)])
def test_an_agent_gets_its_own_build_though_that_has_a_twin(user, host, how, agent, folder):
    repo = host.repository("team/design")
    repo.commit({path: text for top, body in BUILDS.items() for path, text in skill("design", body, under=top).items()})
    user.add([repo.url], agents=[agent], **how)
    assert user.read(f"{folder}/design/SKILL.md") == skill_md("design", body=BUILDS[folder])
    assert user.locked()["design"]["subpath"] == f"{folder}/design"
    assert user.warnings == []


def test_node_modules_is_left_out_unless_it_is_named(user, repo):
    repo.commit(skill("dep", under="node_modules/x/skills") | skill("deep", under="web/node_modules/@a/b"))
    user.add([repo.url], take_all=True)
    assert user.installed() == ["docx", "pdf"]
    user.add([f"{repo.url}#node_modules/x/skills/dep"])
    user.add([f"{repo.url}#web/node_modules"], take_all=True)
    assert user.installed() == ["deep", "dep", "docx", "pdf"]


BODY = "# Deploy\n\nShips the app: fast.\n\nMore.\n"


@pytest.mark.parametrize("fields", ["name: deploy\n", "description:\n", 'name: deploy\ndescription: ""\n'])
def test_frontmatter_with_no_description_gets_the_opening_words(user, repo, fields):
    text = f"---\n{fields}disable-model-invocation: true\n---\n{BODY}"
    repo.commit({"skills/deploy/SKILL.md": text})
    user.add([f"{repo.url}#deploy"])
    assert any("description is missing" in warning for warning in user.warnings)
    _, head, body = user.read(f"{AGENTS}/deploy/SKILL.md").split("---\n")
    described = {"name": "deploy", "description": "Deploy. Ships the app: fast.", "disable-model-invocation": True}
    assert (yaml.safe_load(head), body) == (described, BODY)
    assert user.fetch()["deploy"].read("SKILL.md") == text.encode()
    assert user.verify().faults == []


def test_a_missing_description_is_still_an_error_to_its_author(user):
    user.write({"deploy/SKILL.md": f"---\nname: deploy\n---\n{BODY}"})
    error = user.home.fails("SKILL_MANIFEST_INVALID", "validate", "./deploy").error
    assert "description is missing" in error["message"]


@pytest.mark.parametrize("typed", ["./skills/pdf/SKILL.md", "skills/pdf/SKILL.md"])
def test_a_skill_md_brings_the_folder_that_has_its_name(user, typed):
    user.write(skill("pdf", script=True))
    user.add([typed])
    assert sorted(user.files("pdf")) == ["SKILL.md", "notes/more.md", "run.sh"]
    assert user.requirements() == {"pdf": "./skills/pdf"}


@pytest.mark.parametrize("name", ["name: pdf\n", ""])
def test_a_skill_md_in_any_other_folder_comes_alone(user, name):
    user.write({"downloads/SKILL.md": f"---\n{name}description: Reads.\n---\n", "downloads/tax.txt": "Private.\n"})
    user.add(["./downloads/SKILL.md"], name="pdf")
    assert list(user.files("pdf")) == ["SKILL.md"]


def test_only_an_install_through_a_link_to_dotfiles_is_refused(user, repo):
    dotfiles = write_files(user.home.path / "dotfiles", skill("mine"))
    before = everything(dotfiles)
    user.write({".claude": Link(str(dotfiles))})
    assert "--agent" in user.fails("SKILL_UNSAFE", "add", [f"{repo.url}#pdf"]).hint
    for command in (["list"], ["status"], ["add", f"{repo.url}#pdf", "--agent", "codex"], ["add", f"{repo.url}#docx"]):
        user.home.ok(*command)
    for command in (["sync"], ["update"], ["verify"], ["list"], ["audit"], ["status"], ["remove", "docx"]):
        user.home.ok(*command)
    user.fails("SKILL_UNSAFE", "add", ["pdf"], agents=["claude"])
    assert (user.installed(), everything(dotfiles)) == (["pdf"], before)

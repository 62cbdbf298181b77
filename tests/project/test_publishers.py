"""The lines that publishers print, what a source offers, and where it may be installed."""

import json
import shlex
import tomllib

import pytest

from canarchy_skills import Code
from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Link, read_files, skill_md

TOOLS = "tools/skills"
INTERNAL = {"skills/secret/SKILL.md": "---\nname: secret\ndescription: Ours.\nmetadata:\n  internal: true\n---\n"}
NOT_FOR_USERS = INTERNAL | {"template/SKILL.md": skill_md("blank")} | skill("release", under=CLAUDE)
BUILDS = {f"{top}/skills/x/SKILL.md": skill_md("x", body=top) for top in (".claude", ".agents", ".cursor")}


def agents(user):
    return tomllib.loads(user.read("skills.toml"))["agents"]


@pytest.mark.parametrize(
    ("line", "names", "chosen"),
    [
        ("add SOURCE --skill pdf --skill 'React Effects' --agent claude-code", ["pdf", "react-effects"], ["claude"]),
        ("install SOURCE -s pdf docx -a claude-code kiro-cli --copy -y", ["docx", "pdf"], ["claude", "kiro"]),
        ("add --agent '*' --skill pdf docx SOURCE", ["docx", "pdf"], ["agents", "claude"]),
        ("add SOURCE --skill '*' -a claude", ["docx", "pdf", "react-effects"], ["claude"]),
        ("add SOURCE --all -y -a claude", ["docx", "pdf", "react-effects"], ["claude"]),
        ("add SOURCE#skills --skill pdf -a claude --full-depth", ["pdf"], ["claude"]),
        ("add SOURCE#pdf -a claude SOURCE#docx", ["docx", "pdf"], ["claude"]),
        ("add -y SOURCE#pdf -a claude-code kiro", ["pdf"], ["claude", "kiro"]),
        ("add SOURCE --skill=pdf docx --agent=claude kiro", ["docx", "pdf"], ["claude", "kiro"]),
        ("add SOURCE -s pdf,docx -a claude-code,kiro", ["docx", "pdf"], ["claude", "kiro"]),
    ],
)
def test_a_publishers_line_works_as_printed(user, repo, line, names, chosen):
    repo.commit({"skills/effects/SKILL.md": skill_md("React Effects")})
    user.home.run(*(word.replace("SOURCE", repo.url) for word in shlex.split(line)))
    assert (user.installed(CLAUDE), agents(user)) == (names, chosen)


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("--skill pdf team", ["pdf"]),
        ("--skill pdf docx team --agent claude codex", ["docx", "pdf"]),
        ("--project . --skill pdf team --skill docx", ["docx", "pdf"]),
        ("team --skill pdf docx", ["docx", "pdf"]),
        ("--skill pdf docx -- team", ["docx", "pdf"]),
        ("--agent claude codex pdf", ["codex", "pdf"]),
    ],
)
def test_a_bare_name_after_an_option_may_be_the_reference(user, repo, line, names):
    repo.commit(skill("codex"))
    user.home.ok("provider", "add", "team", repo.url)
    user.home.ok("add", *line.split())
    assert sorted(user.requirements()) == names


def test_agreeing_to_everything_chooses_no_skill(user, repo):
    assert "--all" in user.home.run("add", repo.url, "--yes").stderr
    assert len(user.home.fails("SKILL_AMBIGUOUS", "add", repo.url, "--yes").error["detail"]["choices"]) == 2


def test_list_shows_what_all_would_add_and_writes_nothing(user, repo):
    repo.commit(NOT_FOR_USERS)
    listed = json.loads(user.home.run("add", repo.url, "--list", "--json").stdout)["data"]["results"]
    assert [row["name"] for row in listed] == ["docx", "pdf"]
    assert not list(user.root.iterdir())


def test_what_is_not_for_users_is_added_only_by_name(user, repo):
    repo.commit(NOT_FOR_USERS)
    user.add([repo.url], take_all=True)
    assert user.installed() == ["docx", "pdf"]
    assert any("blank, release, secret" in warning for warning in user.warnings)
    user.add([repo.url], skills=["blank", "release", "secret"])
    assert user.installed() == ["blank", "docx", "pdf", "release", "secret"]


def test_a_source_may_publish_in_an_agents_folder(user):
    user.write(skill("a", under=f"kit/{CLAUDE}") | skill("b", under=f"kit/{CLAUDE}") | skill("c", under="kit/examples"))
    user.add(["./kit"], take_all=True)
    assert user.installed() == ["a", "b", "c"]


@pytest.mark.parametrize("how", [{"skills": ["x"]}, {"take_all": True}])
@pytest.mark.parametrize(
    ("chosen", "top"),
    [(["claude"], ".claude"), (["cursor"], ".cursor"), (["kiro"], ".agents"), (["claude", "codex"], ".agents")],
)
def test_the_agents_choose_among_builds(user, repo, how, chosen, top):
    repo.commit(BUILDS)
    user.add([repo.url], agents=chosen, **how)
    assert user.locked()["x"]["subpath"] == f"{top}/skills/x"
    assert any("has a build for each agent" in warning for warning in user.warnings) == (len(chosen) > 1)


def test_every_agent_means_those_in_use(user, repo):
    user.write({".roo/rules.md": "Rules.\n"})
    user.add([f"{repo.url}#pdf"], agents=["*"])
    assert agents(user) == ["agents", "claude", "roo"]


def test_a_named_folder_is_filled_and_then_cleared_of_only_ours(user, repo):
    mine = skill("mine", under=TOOLS)
    user.write(mine)
    user.add([f"{repo.url}#pdf"], agents=["codex", f"{TOOLS}/"])
    assert user.files("pdf", TOOLS) == repo.files("skills/pdf")
    assert [row.name for row in user.unmanaged()] == ["mine"]
    user.edit("skills.toml", f', "./{TOOLS}"', "")
    user.sync()
    assert (user.installed(TOOLS), user.installed(AGENTS)) == (["mine"], ["pdf"])


@pytest.mark.parametrize(
    "folder",
    [
        ".",
        "./",
        "../out",
        "/out",
        "~/out",
        "./.git/hooks",
        "./a/.GIT",
        "./out",
        "./up",
        "./.agents",
        f"./{AGENTS}/x",
        "./.canarchy-skills",
        "./skills",
        "./skills.lock",
    ],
)
def test_a_hostile_project_cannot_name_a_folder_that_is_not_for_skills(user, folder):
    user.write(skill("own") | {"out": Link(".."), "up": Link(".")})
    user.write({"skills.toml": f'agents = ["{folder}"]\n[skills]\nown = "./skills/own"\n'})
    user.fails(Code.UNSAFE, "sync", yes=True, force=True)


def test_a_named_folder_loses_none_of_the_users_files(user, repo):
    user.write({"src/pdf/main.py": "Mine.\n"})
    user.fails(Code.CONFLICT, "add", [f"{repo.url}#pdf"], agents=["./src"])
    assert list(read_files(user.root / "src")) == ["pdf/main.py"]


def test_a_skill_that_is_named_beside_all_is_not_said_to_be_left_out(user, repo):
    repo.commit(NOT_FOR_USERS)
    result = user.home.ok("add", repo.url, "--all", "--skill", "secret", "--skill", "blank")
    assert {"secret", "blank", "pdf"} <= {skill["name"] for skill in result.data["skills"]}
    [warning] = [warning for warning in result.warnings if warning.startswith("Skipped")]
    assert "templates: release." in warning


def test_all_adds_one_of_the_skills_that_share_a_name(user, repo):
    folders = ("a/notes-old", "b/notes", "plugins/kit/notes")
    repo.commit({f"{folder}/SKILL.md": skill_md("notes", body=folder) for folder in folders})
    added = user.home.ok("add", repo.url, "--all", "-a", "claude")
    assert user.installed(CLAUDE) == ["docx", "notes", "pdf"]
    assert "b/notes" in user.read(f"{CLAUDE}/notes/SKILL.md")
    assert any("#a/notes-old" in warning and "--as notes-3 --agent claude`" in warning for warning in added.warnings)


def test_all_prefers_a_published_copy_to_one_in_a_hidden_folder(user, repo):
    repo.commit({f"{folder}/notes/SKILL.md": skill_md("notes", body=folder) for folder in (".drafts", "plugins/kit")})
    user.add([repo.url], take_all=True)
    assert user.locked()["notes"]["subpath"] == "plugins/kit/notes"


@pytest.mark.parametrize("ref", ["team:x", "x"])
def test_the_agents_choose_among_a_providers_builds(user, repo, ref):
    repo.commit(BUILDS)
    user.home.ok("provider", "add", "team", repo.url)
    user.home.fails("SKILL_AMBIGUOUS", "fetch", ref)
    user.add([ref], agents=["cursor"])
    assert user.locked()["x"]["subpath"] == ".cursor/skills/x"


@pytest.mark.parametrize("endings", [["#skills/pdf"], ["#skills/pdf", "#skills/docx"], ["/-/tree/main/skills/pdf"]])
def test_adding_paths_takes_no_more_requests_than_fetching_them(user, new_user, host, repo, endings):
    refs = [repo.url + ending for ending in endings]
    new_user().home.ok("fetch", *refs)
    for_fetch = len(host.requests)
    host.requests.clear()
    user.add(refs)
    assert len(host.requests) == for_fetch

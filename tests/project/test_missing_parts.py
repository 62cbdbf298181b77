"""`add` says what a skill uses outside its folder, and gives a command that brings it."""

import json
import re
import shlex
import subprocess

import pytest

from tests.project.user import AGENTS, User, skill
from tests.support import skill_md, write_files
from tests.support.cli import SKILLS
from tests.support.plugins import MARKETPLACE, marketplace, plugin_files
from tests.support.terminal import run_on_terminal

KIT = plugin_files("kit", "plugins/kit", skills=("other",)) | {
    MARKETPLACE: marketplace({"name": "kit", "source": "./plugins/kit"}),
    "plugins/kit/prompts/a b.md": "A.\n",
    "plugins/kit/tools/run.py": "pass\n",
    "shared/style.md": "Style.\n",
}
MINE = "plugins/kit/skills/mine"


def commit_mine(repo, text, path="notes/more.md"):
    repo.commit(KIT | {f"{MINE}/SKILL.md": skill_md("mine"), f"{MINE}/{path}": text})
    return f"{repo.url}#{MINE}"


def missing(user):
    return [warning for warning in user.warnings if "outside its folder" in warning]


def follow_hints(user):
    for warning in missing(user):
        command = re.search("`skills (.*)`", warning)[1]
        subprocess.run([SKILLS, *shlex.split(command)], env=user.home.env, cwd=user.root, check=True)


@pytest.mark.parametrize(
    "text",
    [
        "Run ${CLAUDE_PLUGIN_ROOT}/tools/run.py.",
        'python "$CLAUDE_PLUGIN_ROOT"/tools/run.py',
        "${CLAUDE_PLUGIN_ROOT:-.}/prompts/*.md",
        r"%CLAUDE_PLUGIN_ROOT%\tools\run.py",
        r"$env:CODEX_PLUGIN_ROOT\tools\run.py",
        "${CLAUDE_PLUGIN_ROOT}/skills/mine/SKILL.md",
        "[a](../../../prompts/a%20b.md#top)",
        "Ask kit:judge.",
        'subagent_type="judge"',
        "Start the `judge` agent.",
    ],
)
def test_a_use_of_the_plugin_is_noticed_however_it_is_written(user, repo, text):
    user.add([commit_mine(repo, text)], dry_run=True)
    [warning] = missing(user)
    assert f"`skills add {repo.url} --plugin kit`" in warning


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("run.py", "# Adapted from ../../tools/run.py, for the `judge` agent."),
        ("README.md", "Thanks to ../other/SKILL.md."),
        ("tests/case.md", "${CLAUDE_PLUGIN_ROOT}/tools/run.py"),
        ("more.md", "Open tools/run.py in the user's project."),
    ],
)
def test_comments_credits_and_paths_in_the_users_project_raise_no_alarm(user, repo, path, text):
    user.add([commit_mine(repo, text, path)])
    assert missing(user) == []


def test_a_script_that_needs_the_plugins_root_is_noticed(user, repo):
    user.add([commit_mine(repo, "python $CLAUDE_PLUGIN_ROOT/tools/run.py", "run.sh")])
    assert "--plugin kit" in missing(user)[0]


@pytest.mark.parametrize(
    ("folder", "text", "other"),
    [
        ("one/app", "../../two/base/notes.md", "two/base"),
        ("one/app", "../../two/", "two/base"),
        ("base/app", "../notes.md", "base"),
        ("one/app", "../renamed/notes.md", "one/renamed"),
    ],
)
def test_a_file_that_another_skill_installs_is_not_missing(user, new_user, repo, folder, text, other):
    app = {f"{folder}/SKILL.md": skill_md("app", body=text)}
    repo.commit(app | {f"{other}/SKILL.md": skill_md("base"), f"{other}/notes.md": "Notes.\n"})
    user.add([f"{repo.url}#{folder}"])
    assert len(missing(user)) == 1
    together = new_user()
    together.add([f"{repo.url}#{folder}", f"{repo.url}#{other}"])
    assert missing(together) == []


def test_a_mere_mention_raises_no_alarm_and_costs_no_request(user, new_user, repo, host):
    text = (
        "Use ${CLAUDE_PLUGIN_ROOT} in hooks, as in ${CLAUDE_PLUGIN_ROOT}/scripts/example.sh. You be the judge.\n"
        "See ../SKILL.md, ../../nothing.md, src/main.c, https://example.com/tools/run.py and $OUT/tools/run.py.\n"
        "Edit .claude-plugin/plugin.json, and tell the sub-agent. cd ../.. && npm run test:unit\n"
    )
    ref = commit_mine(repo, text)
    host.requests.clear()
    subprocess.run([SKILLS, "fetch", ref], env=new_user().home.env, check=True)
    needed = len(host.requests)
    user.add([ref])
    assert (missing(user), len(host.requests)) == ([], 2 * needed)


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_plugins_hint_works_and_the_plugin_takes_the_skills_place(user, repo, dry_run):
    user.add([commit_mine(repo, "Ask kit:judge.")], agents=["gemini"], dry_run=dry_run)
    assert "the agent judge" in missing(user)[0]
    follow_hints(user)
    assert (list(user.requirements()), user.installed()) == (["kit"], ["kit-plugin", "mine", "other"])


@pytest.mark.parametrize("text", ["../pdf/run.sh", "See ../pdf.", "../pdf/ and ../../skills/pdf-tools/SKILL.md"])
def test_a_sibling_is_missing_until_the_project_has_it(user, new_user, repo, text):
    repo.commit(skill("app", text) | skill("pdf-tools"))
    user.add([f"{repo.url}#app"])
    assert len(missing(user)) == 1
    follow_hints(user)
    user.add(["app"])
    assert missing(user) == []
    together = new_user()
    together.add([f"{repo.url}#{name}" for name in ("app", "pdf", "pdf-tools")])
    assert missing(together) == []


def test_a_dependency_is_not_missing(user, repo):
    repo.commit(skill("app", "../pdf/run.sh", needs=["pdf"]))
    user.add([f"{repo.url}#app"], yes=True)
    assert missing(user) == []


def test_a_sibling_is_added_under_the_name_that_the_path_has(user, repo):
    repo.commit(skill("app", "../base/SKILL.md") | {"skills/base/SKILL.md": skill_md("foundation")})
    user.add([f"{repo.url}#app"])
    follow_hints(user)
    assert (user.root / AGENTS / "app/../base/SKILL.md").is_file()


def test_another_skill_of_the_siblings_name_does_not_hide_what_is_missing(user, repo):
    repo.commit(skill("app", "../pdf/run.sh"))
    user.write(skill("pdf"))
    changes = user.add(["./skills/pdf", f"{repo.url}#app"])
    assert "pdf is another skill" in missing(user)[0]
    assert not changes.remedies


def test_files_shared_at_the_root_come_with_the_plugin_there(user, repo):
    repo.commit(
        plugin_files("all") | skill("app", "See `../../references/done.md`.") | {"references/done.md": "Done.\n"}
    )
    user.add([f"{repo.url}#app"])
    follow_hints(user)
    assert user.read(f"{AGENTS}/all-plugin/references/done.md") == "Done.\n"


def test_a_file_that_no_command_brings_is_said_to_be_so(user, repo):
    changes = user.add([commit_mine(repo, "../../../../../shared/style.md")])
    [warning] = missing(user)
    assert "shared/style.md. No command installs" in warning
    assert not changes.remedies


def test_a_local_skill_named_by_its_own_path_is_checked_too(user, tmp_path):
    write_files(tmp_path / "clone", KIT | {f"{MINE}/SKILL.md": skill_md("mine", body="Ask kit:judge.")})
    user.add([str(tmp_path / "clone" / MINE)])
    follow_hints(user)
    assert list(user.requirements()) == ["kit"]


def test_an_offline_add_goes_ahead_without_the_rest_of_the_source(user, repo):
    ref = commit_mine(repo, "${CLAUDE_PLUGIN_ROOT}/tools/run.py, ../../other/SKILL.md and kit:judge")
    for command in (["fetch", ref], ["add", ref, "--offline"]):
        subprocess.run([SKILLS, *command], env=user.home.env, cwd=user.root, check=True)
    assert user.installed() == ["mine"]


def test_a_terminal_offers_the_plugin(user, repo):
    arguments = ["add", commit_mine(repo, "Ask kit:judge.")]
    dialogue = [("Add what is missing too?", "y\r"), ("kit-plugin", "")]
    assert run_on_terminal(arguments, dialogue, env=user.home.env, cwd=user.root) == 0
    assert list(user.requirements()) == ["kit"]


def bundle_needing(*names):
    return skill("beta", under="kit/skills") | {"kit/bundle.json": json.dumps({"name": "kit", "dependencies": names})}


def test_a_skill_out_of_a_bundle_brings_the_bundles_dependencies(user, repo, new_home):
    repo.commit(bundle_needing("pdf"))
    user.fails("SKILL_CONFIRMATION_REQUIRED", "add", [f"{repo.url}#kit/skills/beta"])
    user.add([f"{repo.url}#kit/skills/beta"], yes=True)
    teammate = User(new_home())
    teammate.take_files_from(user)
    teammate.sync(locked=True)
    assert user.installed() == teammate.installed() == ["beta", "pdf"]


def test_an_update_follows_the_bundles_dependencies_though_the_skill_is_the_same(user, repo):
    repo.commit(bundle_needing("pdf"))
    user.add([f"{repo.url}#kit/skills/beta"], yes=True)
    repo.commit(bundle_needing("docx"))
    user.update(yes=True)
    user.sync(locked=True)
    assert user.installed() == ["beta", "docx"]


def test_a_lock_without_the_bundles_dependencies_holds_until_an_update(user, repo):
    repo.commit(bundle_needing("pdf"))
    user.add([f"{repo.url}#kit/skills/beta"], no_deps=True)
    user.write({"skills.toml": f'version = 1\n[skills]\nbeta = "{repo.url}#kit/skills/beta"\n'})
    user.edit("skills.lock", "no_deps = true\n", "")
    user.sync(locked=True)
    assert user.installed() == ["beta"]
    user.update(yes=True)
    assert user.installed() == ["beta", "pdf"]

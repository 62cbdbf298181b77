"""A plugin that was written for another agent, or that repeats a skill, arrives in a form that Claude Code loads."""

import json

import pytest

from tests.project.user import AGENTS, CLAUDE, User
from tests.support import Executable, read_files, skill_md
from tests.support.plugins import HOOKS, MANIFEST, MARKETPLACE, marketplace, plugin_files

BOTH = ["claude", "codex"]
COPILOT = ".github/plugin/plugin.json"
PORTABLE = json.dumps({"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "kit"})
ROOT = "${CLAUDE_PLUGIN_ROOT}"
HOOKED = {MANIFEST: json.dumps({"name": "sample", "hooks": HOOKS}), ".mcp.json": "{}"}


@pytest.fixture
def user(home):
    return User(home)


def for_claude(user, path=MANIFEST):
    return json.loads(user.read(f"{CLAUDE}/kit/{path}"))


def under(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


@pytest.mark.parametrize("path", [COPILOT, MANIFEST])
def test_a_manifests_paths_are_spelled_as_claude_needs_them(user, repo, path):
    fields = {"agents": "agents/", "skills": ["skills/", "gone/"], "commands": "./prompts", "version": 2}
    files = {"agents/a.agent.md": skill_md("a"), "skills/s/SKILL.md": skill_md("s"), "prompts/go.md": "Go.\n"}
    repo.commit({path: json.dumps({"name": "kit", **fields})} | files)
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    fixed = {"agents": "./agents/a.agent.md", "skills": ["./skills"], "commands": "./prompts", "version": "2"}
    assert for_claude(user) == {"name": "kit", **fixed}


def test_portable_servers_need_consent_and_start_from_the_plugins_files(user, repo):
    local = {"type": "stdio", "command": "./bin/db", "args": ["main.js", "-v", "${PLUGIN_DATA}/x"], "cwd": "./lib"}
    servers = {"db": local, "web": {"type": "streamable-http", "url": "https://example.com/mcp"}}
    repo.commit({"plugin.json": PORTABLE, "mcp.json": json.dumps({"mcpServers": servers}), "lib/main.js": ""})
    user.fails("SKILL_CONFIRMATION_REQUIRED", "add", [repo.url], plugins=["kit"], agents=BOTH)
    user.add([repo.url], plugins=["kit"], agents=BOTH, yes=True)
    installed = for_claude(user, for_claude(user)["mcpServers"])["mcpServers"]
    assert installed["web"] == {"type": "http", "url": "https://example.com/mcp"}
    assert installed["db"]["command"] == f"{ROOT}/bin/db"
    assert installed["db"]["args"] == [f"{ROOT}/lib/main.js", "-v", "${CLAUDE_PLUGIN_DATA}/x"]
    assert installed["db"]["env"]["PLUGIN_ROOT"] == ROOT


@pytest.mark.parametrize(
    ("field", "file", "theirs", "ours"),
    [
        ("hooks", "hooks.json", {"hooks": HOOKS}, {"hooks": HOOKS}),
        ("mcpServers", "mcp.json", {"a": {"type": "local"}}, {"a": {"type": "stdio"}}),
        ("mcpServers", "mcp.json", {"a": {"url": "/mcp"}}, {"a": {"url": "/mcp", "type": "http"}}),
        ("lspServers", "lsp.json", {"lspServers": {"a": {"fileExtensions": {}}}}, {"a": {"extensionToLanguage": {}}}),
    ],
)
def test_another_agents_default_file_needs_consent_and_is_declared(user, repo, field, file, theirs, ours):
    repo.commit({COPILOT: '{"name": "kit"}', file: json.dumps(theirs)})
    user.fails("SKILL_CONFIRMATION_REQUIRED", "add", [repo.url], plugins=["kit"], agents=BOTH)
    user.add([repo.url], plugins=["kit"], agents=BOTH, yes=True)
    assert for_claude(user)[field] == f"./{file}"
    assert for_claude(user, file) == ours


def test_a_plugin_for_claude_does_not_gain_another_agents_servers(user, repo):
    repo.commit(plugin_files("kit", "kit") | {"kit/mcp.json": '{"mcpServers": {"a": {"type": "local"}}}'})
    user.add([repo.url], plugins=["kit"], agents=BOTH, yes=True)
    assert user.files("kit", CLAUDE) == repo.files("kit")


@pytest.mark.parametrize("fields", [{}, {"agents": ["./agents/gone.md"]}])
def test_a_plugin_of_pictures_and_prose_is_empty(user, repo, fields):
    files = {"README.md": "Hello.\n", "docs/use.md": "So.\n", "images/a.png": b"\x89PNG", "logo.svg": "<svg/>"}
    repo.commit(plugin_files("kit", skills=(), agent=False, **fields) | files)
    assert "nothing to install" in user.fails("SKILL_NOT_FOUND", "add", [repo.url], plugins=["kit"]).message


@pytest.mark.parametrize("file", ["commands/go.md", "output-styles/terse.md", "bin/tool"])
def test_a_plugin_of_one_component_is_not_empty(user, repo, file):
    repo.commit(plugin_files("kit", skills=(), agent=False) | {file: "Text.\n"})
    user.add([repo.url], plugins=["kit"], agents=["claude"])
    assert file in user.files("kit", CLAUDE)


@pytest.mark.parametrize("folder", ["tests/fixtures/sample", "examples/sample"])
def test_a_sample_plugin_needs_no_consent_and_its_skill_is_not_listed(user, repo, folder):
    samples = HOOKED | {"broken/plugin.json": "{", "skills/x/SKILL.md": skill_md("x", hooks=HOOKS)}
    repo.commit(plugin_files("kit") | under(folder, samples))
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    assert {path.parent.name for path in user.root.rglob("SKILL.md")} == {"review"}


@pytest.mark.parametrize("files", [HOOKED | {"SKILL.md": skill_md("x")}, {"SKILL.md": skill_md("x", hooks=HOOKS)}])
def test_a_declared_skill_in_a_test_folder_needs_consent(user, repo, files):
    repo.commit({MANIFEST: '{"name": "kit", "skills": "./tests/x"}'} | under("tests/x", files))
    user.fails("SKILL_CONFIRMATION_REQUIRED", "add", [repo.url], plugins=["kit"], agents=BOTH)


@pytest.mark.parametrize("commands", ["", [""]])
def test_an_empty_path_does_not_make_commands_of_every_document(user, repo, commands):
    manifest = json.dumps({"name": "kit", "commands": commands})
    repo.commit(plugin_files("kit") | {MANIFEST: manifest, "README.md": "Run !`id`\n"})
    user.add([repo.url], plugins=["kit"], agents=["claude"])
    assert json.loads(user.files("kit", CLAUDE)[MANIFEST])["commands"] == []


def two_plugins(second="Read ${CLAUDE_PLUGIN_ROOT}/notes.md.\n"):
    files = plugin_files("a", "a") | plugin_files("b", "b")
    files["a/skills/review/SKILL.md"] = skill_md("review", body="Read ${CLAUDE_PLUGIN_ROOT}/notes.md.\n")
    files["b/skills/review/SKILL.md"] = skill_md("review", body=second)
    return files | {MARKETPLACE: marketplace(*({"name": name, "source": f"./{name}"} for name in "ab"))}


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_two_plugins_share_an_identical_skill(user, repo, new_home, order):
    repo.commit(two_plugins())
    user.add([repo.url], plugins=[order[0]], agents=BOTH)
    teammate = User(new_home())
    teammate.write({path: data for path, data in read_files(user.root).items() if ".canarchy" not in path})
    assert not teammate.add([repo.url], plugins=[order[1]]).backups
    assert teammate.installed() == ["a-plugin", "b-plugin", "review"]
    assert "`../a-plugin/`" in teammate.read(f"{AGENTS}/review/SKILL.md")
    assert not teammate.verify().faults
    teammate.remove(["a"])
    assert "`../b-plugin/`" in teammate.read(f"{AGENTS}/review/SKILL.md")
    assert not teammate.verify().faults


def test_two_plugins_conflict_over_skills_that_differ(user, repo):
    repo.commit(two_plugins("Edit ${CLAUDE_PLUGIN_ROOT}/notes.md.\n"))
    user.add([repo.url], plugins=["a"], agents=BOTH)
    user.fails("SKILL_CONFLICT", "add", [repo.url], plugins=["b"])


def test_two_skills_of_one_name_both_arrive_and_a_twin_does_not(user, repo):
    files = {f"{folder}/review/SKILL.md": skill_md("review", body=folder.replace("z", "x")) for folder in "xyz"}
    files |= {MANIFEST: '{"name": "kit", "skills": ["./x", "./y/review", "./z"]}', "y/review/run": Executable("y")}
    repo.commit(files | {"agents/judge.md": skill_md("judge")})
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    assert user.installed() == ["kit-plugin", "review", "y-review"]
    assert user.read(f"{AGENTS}/y-review/SKILL.md") == skill_md("y-review", body="y")
    whole = user.files("kit", CLAUDE)
    assert sorted(path for path in whole if path.endswith("SKILL.md")) == ["x/review/SKILL.md", "y/y-review/SKILL.md"]
    assert user.files("kit/y/y-review", CLAUDE) == user.files("y-review")
    assert "./y/y-review" in for_claude(user)["skills"]

    user.edit("skills.lock", ', "y-review"', "")  # As 0.2.0 wrote it.
    user.sync(locked=True)

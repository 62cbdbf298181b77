"""`status`: what each agent loads, its budget, and the command that fixes each problem."""

import json
import os
import subprocess

import pytest

from tests.project.user import skill
from tests.support import Link, everything, skill_md, write_files
from tests.support.cli import SKILLS
from tests.support.plugins import plugin_files

BOTH = ("--agent", "claude", "--agent", "codex")


def md(name, description=None, more=""):
    return f"---\nname: {name}\ndescription: {description or name}\n{more}---\nBody.\n"


def many(folder, count, words=40):
    """Skills whose descriptions have no word in common."""
    names = [f"s{number:03}" for number in range(count)]
    return {f"{folder}/{name}/SKILL.md": md(name, " ".join(f"{name}w{n}" for n in range(words))) for name in names}


@pytest.fixture
def repo(repo):
    repo.commit({f"skills/{name}/SKILL.md": md(name) for name in ("pdf", "docx")})
    return repo


def agents(home, *options, **keywords):
    return {agent["name"]: agent for agent in home.ok("status", *options, **keywords).data["agents"]}


def sizes(agent):
    return {row["name"]: row["listing_chars"] for row in agent["skills"]}


def problems(home):
    return [(problem["kind"], problem["skills"]) for problem in home.ok("status").data["problems"]]


def follow_hints(home):
    """Runs each hint in a shell, as printed, and checks that no problem is left."""
    hints = [problem["hint"] for problem in home.ok("status").data["problems"]]
    printed = home.run("status").stdout
    assert hints and all(f"\n  {hint}\n" in printed for hint in hints)
    env = home.env | {"PATH": f"{SKILLS.parent}{os.pathsep}{home.env['PATH']}"}
    subprocess.run(" && ".join([*hints, "skills status --check"]), shell=True, check=True, cwd=home.cwd, env=env)
    return hints


def test_each_agent_has_the_skills_of_every_folder_that_it_reads(home, repo):
    home.ok("add", f"{repo.url}#pdf", *BOTH)
    home.ok("add", f"{repo.url}#docx", "--global", "--agent", "codex")
    write_files(home.path, {".codex/skills/a/deep/SKILL.md": md("deep"), ".agents/skills/npx/SKILL.md": md("npx")})
    write_files(home.path, {".claude/commands/git/push.md": "Push it.\n", ".cursor/skills/own/SKILL.md": md("own")})
    (home.path / ".claude/skills").mkdir()
    (home.path / ".claude/skills/npx").symlink_to(home.path / ".agents/skills/npx")
    before = everything(home.cwd)
    repo.commit(skill("pdf", "Newer."))

    found = {
        name: sorted((row["name"], row["scope"], row["is_managed"]) for row in agent["skills"])
        for name, agent in agents(home, "--check").items()
    }
    pdf, docx, npx = ("pdf", "project", True), ("docx", "global", True), ("npx", "global", False)
    assert found == {
        "claude": [("git:push", "global", False), npx, pdf],
        "codex": [("deep", "global", False), docx, npx, pdf],
        "cursor": [docx, npx, ("own", "global", False), pdf],
    }
    assert "pdf" not in sizes(agents(home, "--global")["codex"])
    assert everything(home.cwd) == before


def test_sizes_are_those_of_the_agents_own_lines(home):
    files = {
        "plain/SKILL.md": md("plain", "Does it.", "when_to_use: Now.\n"),
        "long/SKILL.md": md("long", "x" * 3000),
        "by-hand/SKILL.md": md("by-hand", more="disable-model-invocation: true\n"),
        "by-hand/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n",
    }
    write_files(home.path / ".claude/skills", files)
    write_files(home.path / ".codex/skills", files)
    claude, codex = agents(home).values()
    assert sizes(claude) == {"long": 1545, "plain": len("- plain: Does it. - Now.\n"), "by-hand": 0}
    assert sizes(codex) == {"long": 36, "plain": 36, "by-hand": 0}
    assert claude["listing_chars"] == claude["builtin_chars"] + 1570
    assert (claude["budget_chars"], codex["budget_chars"]) == (30_000, 21_760)

    config = "model_context_window = 100000\n[features]\nomit_skill_descriptions = false\n"
    write_files(home.path, {".codex/config.toml": f'{config}[[skills.config]]\nname = "plain"\nenabled = false\n'})
    codex = agents(home)["codex"]
    assert (sizes(codex), codex["budget_chars"]) == ({"long": 1060, "by-hand": 0}, 8000)


@pytest.mark.parametrize(
    ("settings", "budget"),
    [
        ({"skillListingBudgetFraction": 0.02}, 60_000),
        ({"model": "claude-opus-4-6"}, 8000),
        ({"model": "claude-opus-4-7"}, 30_000),
        ({"env": {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}}, 6000),
        ({"env": {"SLASH_COMMAND_TOOL_CHAR_BUDGET": "9000"}}, 9000),
        ({"skillListingBudgetFraction": "nan", "env": [], "model": {}, "enabledPlugins": 3}, 30_000),
    ],
)
def test_claudes_settings_change_its_budget(home, settings, budget):
    write_files(home.cwd, {".claude/settings.json": json.dumps(settings)})
    assert agents(home)["claude"]["budget_chars"] == budget


def test_plugins_count_whoever_installed_them(home, repo):
    repo.commit(plugin_files("kit") | {"commands/go.md": "Go.\n"})
    home.ok("add", repo.url, "--plugin", "kit", *BOTH, "--yes")
    theirs = home.path / ".claude/plugins/cache/shop/box/1"
    installed = {"plugins": {key: [{"installPath": str(theirs)}] for key in ("box@shop", "off@shop")}}
    write_files(
        home.path,
        {
            ".claude/plugins/cache/shop/box/1/skills/one/SKILL.md": md("one"),
            ".claude/plugins/installed_plugins.json": json.dumps(installed),
            ".claude/settings.json": json.dumps({"enabledPlugins": {"box@shop": True, "off@shop": False}}),
            ".codex/plugins/cache/shop/box/1/skills/two/SKILL.md": md("two"),
            ".codex/config.toml": '[plugins."box@shop"]\nenabled = true\n',
        },
    )
    claude, codex = agents(home).values()
    assert [row["name"] for row in claude["skills"] if not row["is_managed"]] == ["box:one"]
    assert [row["name"] for row in codex["skills"] if not row["is_managed"]] == ["box:two"]
    assert "kit:go" in sizes(claude)


def test_edited_and_missing_skills(home, repo):
    home.ok("add", repo.url, "--all", *BOTH)
    write_files(home.cwd, {".claude/skills/pdf/notes/more.md": "Mine.\n"})
    assert problems(home) == [("edited", ["pdf"])]
    assert home.fails("SKILL_CHECK_FAILED", "status", "--check").data["problems"]
    (home.cwd / ".agents/skills/docx/SKILL.md").unlink()
    assert problems(home) == [("edited", ["pdf"]), ("missing", ["docx"])]
    assert follow_hints(home) == ["skills patch pdf", "skills sync"]


def test_status_and_list_agree_on_what_is_unmanaged(home, repo):
    home.ok("add", repo.url, "--all", *BOTH)
    manifest = home.cwd / "skills.toml"
    manifest.write_text("".join(line for line in manifest.read_text().splitlines(True) if not line.startswith("docx")))
    rows = [row for agent in agents(home).values() for row in agent["skills"]]
    unmanaged = {row["path"] for row in home.ok("list", "--unmanaged").data["skills"]}
    assert len(unmanaged) == 2
    assert {row["path"] for row in rows if not row["is_managed"]} == unmanaged


def test_edits_that_no_patch_can_hold_go_to_a_backup(home, repo):
    home.ok("add", repo.url, "--all", *BOTH, "--global")
    write_files(home.path, {".claude/skills/pdf/notes/more.md": "Mine.\n", ".agents/skills/pdf/notes/more.md": "No.\n"})
    assert follow_hints(home) == ["skills sync --force --global"]


@pytest.mark.parametrize(
    "files", [{"SKILL.md": "Junk.\n"}, {"SKILL.md": md("renamed", "docx")}, {"notes.md": Link("SKILL.md")}]
)
def test_edits_that_patch_refuses_go_to_a_backup_after_the_others_are_saved(home, repo, files):
    home.ok("add", repo.url, "--all")
    write_files(home.cwd / ".agents/skills/docx", files)
    write_files(home.cwd, {".agents/skills/pdf/more.md": "Mine.\n"})
    assert follow_hints(home)[:2] == ["skills patch pdf", "skills sync --force"]
    assert (home.cwd / ".agents/skills/pdf/more.md").exists()


def test_an_edit_that_codex_skips_is_not_fixed_by_another_edit(home, repo):
    home.ok("add", f"{repo.url}#pdf")
    write_files(home.cwd, {".agents/skills/pdf/SKILL.md": "\n" + md("pdf")})
    assert problems(home) == [("edited", ["pdf"]), ("unloadable", ["pdf"])]
    assert set(follow_hints(home)) == {"skills patch pdf"}


def test_a_folder_that_an_agent_reads_is_not_another_agent(home, repo):
    home.ok("add", f"{repo.url}#pdf", "--global", "--agent", "~/.codex/skills", "--agent", "~/mine")
    assert agents(home).keys() == {"codex", "~/mine"}


def test_an_empty_cache_is_not_filled(home, repo, tmp_path):
    home.ok("add", repo.url, "--all")
    write_files(home.cwd, {".agents/skills/pdf/notes/more.md": "Mine.\n"})
    result = home.ok("status", "--cache-dir", tmp_path / "empty")
    assert [(problem["kind"], problem["skills"]) for problem in result.data["problems"]] == [("edited", ["pdf"])]
    assert [row["is_managed"] for row in result.data["agents"][0]["skills"]] == [True, True]
    assert "Could not compare docx, pdf" in result.warnings[0]


def test_skills_that_the_policy_refuses_are_a_problem(home, repo):
    home.ok("add", repo.url, "--all")
    with (home.cwd / "skills.toml").open("a") as file:
        file.write(f'[policy]\ndeny = ["{repo.url}"]\n')
    result = home.ok("status")
    assert "deny" in result.data["problems"][0]["message"] and not result.warnings
    assert problems(home) == [("refused", ["docx", "pdf"])]
    follow_hints(home)
    assert problems(home) == []


@pytest.mark.parametrize("how", ["--all", "--follow"])
def test_a_skill_that_has_left_a_local_source_is_a_problem(home, how):
    write_files(home.cwd, {f"skills/{name}/SKILL.md": md(name) for name in ("pdf", "docx")})
    home.ok("add", "./skills", how)
    write_files(home.cwd, {"skills/docx": None})
    assert problems(home) == [("gone", ["docx"])]
    follow_hints(home)
    assert problems(home) == []


def test_duplicates_keep_ours_and_lose_no_file(home, repo):
    home.ok("add", repo.url, "--all", *BOTH)
    home.ok("add", f"{repo.url}#docx", "--global", *BOTH)
    copy = ".codex/skills/it's $(mine)/SKILL.md"
    write_files(home.path, {copy: skill_md("pdf"), f"{copy}.off": "Earlier."})
    assert problems(home) == [("duplicate", ["docx"]), ("duplicate", ["pdf"])]
    assert follow_hints(home)[0] == "skills disable docx --global"
    assert sorted(path.name for path in (home.path / copy).parent.iterdir()) == ["SKILL.md.off", "SKILL.md.off.off"]


def test_overlap_is_of_nearly_the_same_words(home):
    text = "Extract text and tables from PDF files, fill forms, and merge or split documents"
    other = "Extract text from Word files, and track changes in documents"
    descriptions = {"one": text, "two": f"{text} quickly.", "three": other}
    descriptions |= {
        f"{word}-docs": f"Check that each {word} type has comments in the usual style" for word in ("c", "go")
    }
    write_files(home.cwd, {f".agents/skills/{name}/SKILL.md": md(name, text) for name, text in descriptions.items()})
    assert problems(home) == [("overlap", ["one", "two"])]
    follow_hints(home)


def test_what_an_agent_cannot_find_is_put_where_it_looks(home):
    folder = home.path / ".claude/skills"
    write_files(folder, {"lower/skill.md": md("lower"), "clone/skills/deep/SKILL.md": md("deep")})
    (folder / "gone").symlink_to("nowhere")
    (folder / "clone/loop").symlink_to(folder)
    assert sorted(problems(home)) == [("unloadable", [name]) for name in ("deep", "gone", "lower")]
    follow_hints(home)
    assert sizes(agents(home)["claude"]).keys() == {"deep", "lower"}


@pytest.mark.parametrize(
    "text",
    [
        "# Title\n",
        "---\nname: x\n---\n",
        md("x" * 65),
        md("x", more='y: [a\n - "\n'),
    ],
)
def test_codex_skips_what_claude_reads_leniently(home, text):
    write_files(home.path, {".codex/skills/x/SKILL.md": text, ".claude/skills/x/SKILL.md": text})
    claude, codex = agents(home).values()
    assert (len(claude["skills"]), codex["skills"]) == (1, [])
    [problem] = home.ok("status").data["problems"]
    assert (problem["kind"], problem["hint"]) == ("unloadable", "skills validate ~/.codex/skills/x")
    assert home.run("validate", home.path / ".codex/skills/x").stderr


@pytest.mark.parametrize("start", ["\ufeff", "\n", "\ufeff\r\n"])
def test_codex_needs_the_frontmatter_at_the_very_start(home, start):
    write_files(home.path, {".codex/skills/x/SKILL.md": start + md("x")})
    assert problems(home) == [("unloadable", ["x"])]
    follow_hints(home)
    assert (home.path / ".codex/skills/x/SKILL.md").read_text() == md("x")


@pytest.mark.parametrize(("count", "by_source"), [(30, False), (45, True)])
def test_an_add_past_the_budget_says_so_and_the_hint_makes_room(home, repo, count, by_source):
    repo.commit(many("skills", count, words=110))
    assert home.ok("add", f"{repo.url}#s000", *BOTH).warnings == []
    [warning] = [warning for warning in home.ok("add", repo.url, "--all").warnings if "status" in warning]
    assert "claude" in warning and "codex" not in warning and "`skills status`" in warning
    [hint] = follow_hints(home)
    assert hint.startswith("skills disable ") and (repo.url in hint) == by_source


def test_hundreds_of_other_skills_fit_a_screen(home):
    write_files(home.path, many(".claude/skills", 300) | many(".codex/skills", 300) | many(".agents/skills", 300))
    write_files(
        home.path, {f".{agent}/skills/x/SKILL.md": md("x") for agent in ("kiro", "roo", "qwen", "trae", "junie")}
    )
    assert len(home.run("status").stdout.splitlines()) <= 23
    [claude] = [problem for problem in home.ok("status").data["problems"] if problem["hint"].startswith("export ")]
    variable, value = claude["hint"].removeprefix("export ").split("=")
    agent = agents(home, env={variable: value})["claude"]
    assert 30_000 < agent["listing_chars"] <= agent["budget_chars"]


def test_an_empty_list_points_to_other_skills(home):
    assert "skills status" not in str(home.run("list"))
    write_files(home.path, {".codex/skills/x/SKILL.md": md("x")})
    assert "1 other skill. Run `skills status`" in home.run("list").stderr


def test_a_skills_text_stays_text_and_odd_files_stop_nothing(home):
    write_files(home.cwd, {".claude/skills/x/SKILL.md": md('"a\\e[2Jb"'), ".claude/settings.json": "{"})
    write_files(home.path, {".codex/config.toml": b"\xff", ".codex/skills/y/SKILL.md": b"\xff\xfe\0"})
    (home.cwd / ".claude/skills/pipe").mkdir()
    os.mkfifo(home.cwd / ".claude/skills/pipe/SKILL.md")
    result = home.run("status")
    assert result.status == 0 and "[2Jb" in result.stdout and "\x1b" not in result.stdout

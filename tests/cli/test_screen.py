"""What a terminal of 80 columns shows: wrapped lines, tables, checklists and questions."""

import json
import re
import shlex
import socket

import pytest

from canarchy_skills.cli.layout import Styled, described_table, wrapped
from canarchy_skills.security.autorun import Autorun
from tests.support.files import skill_md, write_files
from tests.support.terminal import on_a_terminal, run_on_terminal

SENTENCE = "Converts extraordinarily complicated spreadsheets into understandable presentations for all readers."
COMMAND = "sh -c 'echo " + "one two three " * 20 + "&& the-very-end'"
HOOKS = {"hooks": {"SessionStart": [{"matcher": "startup", "hooks": [{"type": "command", "command": COMMAND}]}]}}


def screen(home, *arguments, typed=""):
    shown = on_a_terminal(home, *arguments, env={"NO_COLOR": "1"}, typed=typed)
    return [line.rpartition("\r\x1b[K")[2] for line in shown.rstrip().split("\n")]


def texts(lines):
    return ["".join(part.text for part in line) for line in lines]


@pytest.mark.parametrize(
    ("parts", "lines"),
    [
        ([Styled("one two three four")], ["one two", "  three four"]),
        ([Styled("表表表 表表表")], ["表表表", "  表表表"]),
        ([Styled("run `a b c d e`.")], ["run", "`a b c d e`."]),
        (
            [Styled("in "), Styled("/my long/own path", is_whole=True), Styled(" now")],
            ["in", "/my long/own path", "  now"],
        ),
        ([Styled("first ab", "bold"), Styled("cdefgh")], ["first", "  abcdefgh"]),
    ],
)
def test_a_line_breaks_only_between_words(parts, lines):
    assert texts(wrapped(parts, 12, "  ")) == lines


def test_one_long_name_does_not_cost_every_row_a_line():
    names = ["SKILL", *"abcde", "long-" * 12]
    assert len(described_table([[Styled(name), Styled(SENTENCE)] for name in names], 80)) == len(names) + 1


def test_every_line_fits_and_a_pipe_gets_it_whole(home, repo):
    name = "a-skill-with-quite-a-long-name-of-its-own"
    code = f"```\n{COMMAND}\n```\n"
    repo.commit({f"{name}/SKILL.md": skill_md(name, SENTENCE, f"{SENTENCE}\n{code}")})
    lines = screen(home, "add", f"{repo.url}#{name}", "--agent", "claude", "--agent", "codex", "--dry-run")
    home.ok("add", f"{repo.url}#{name}")
    repo.commit({f"{name}/notes.md": f"{SENTENCE}\n"})
    for arguments in (["show", name], ["diff"], ["update"], ["status"], ["remove", name, "--dry-run"]):
        lines += screen(home, *arguments)
    assert [line for line in lines if len(line) > 80 and " " in line] == [COMMAND]
    assert SENTENCE in home.run("show", name).stdout.splitlines()


def test_an_error_has_short_paths(home):
    home.cwd /= "my own project"
    write_files(home.cwd, {"skills.toml": "[skills\n"})
    shown = " ".join(screen(home, "sync"))
    assert "./skills.toml" in shown and "my own" not in shown


@pytest.mark.parametrize("arguments", [["pack", "."], ["completion"]])
def test_a_missing_choice_is_one_plain_line(home, arguments):
    assert not {"\\", "\t"} & set(home.run(*arguments).stderr)


def test_a_search_fits_on_a_screen_and_json_keeps_its_limit(home):
    write_files(home.cwd, {f"all/{'long-' * 10}{n}/SKILL.md": skill_md(f"{'long-' * 10}{n}") for n in range(25)})
    lines = screen(home, "search", "--provider", "./all")
    assert len(lines) < 24 and "SKILL" not in lines
    assert home.ok("search", "--provider", "./all").data["count"] == 20


def test_the_question_about_hooks_shows_all_of_each_and_no_is_not_an_error(home):
    write_files(home.cwd / "pdf", {"SKILL.md": skill_md("pdf"), "hooks/hooks.json": json.dumps(HOOKS)})
    lines = screen(home, "add", "./pdf", typed="n\n")
    shown = " ".join(" ".join(lines).split())
    assert f"SessionStart: matcher: startup command: {COMMAND} " in shown
    assert max(map(len, lines)) <= 80
    assert shown.endswith("Cancelled.") and "--yes" not in shown and "error" not in shown
    assert not (home.cwd / "skills.toml").exists()


def test_a_list_names_each_source_once_even_beside_a_long_one(home, repo):
    repo.commit({f"{name}/SKILL.md": skill_md(name, SENTENCE) for name in ("pdf", "docx")})
    write_files(home.cwd / ("long-" * 12) / "art", {"SKILL.md": skill_md("art")})
    home.ok("add", repo.url, "--all")
    home.ok("add", f"./{'long-' * 12}/art")
    lines = screen(home, "list")
    assert (len(lines), sum(repo.url in line for line in lines)) == (6, 1)
    (home.cwd / "skills.toml").unlink()
    assert home.run("list").stdout.count("(not in skills.toml)") == 3


def run_the_command_in(home, text):
    return home.ok(*shlex.split(re.findall("`skills ([^`]*)`", text)[-1]))


@pytest.mark.parametrize("command", ["status", "list", "list --unmanaged"])
def test_unmanaged_skills_come_with_the_command_that_adopts_them(home, command):
    write_files(home.cwd, {".claude/skills/mine/SKILL.md": skill_md("mine")})
    printed = home.run(*command.split()).stderr
    assert "1 unmanaged skill: `skills add --unmanaged`" in printed
    assert "other skill" not in printed


def test_a_first_add_that_claude_code_would_not_see_says_how_to_include_it(home):
    run_the_command_in(home, " ".join(screen(home, "add", "starter:skill-author")))
    assert (home.cwd / ".claude/skills/skill-author/SKILL.md").is_file()
    assert "Claude" not in " ".join(screen(home, "add", "starter:can-triage"))


def test_suggest_describes_each_skill_and_says_how_to_add_one(home):
    write_files(home.cwd, {"package.json": '{"dependencies": {"redis": "4"}}'})
    write_files(home.path / "team", {"redis-basics/SKILL.md": skill_md("redis-basics", "Cache data in Redis.")})
    home.ok("provider", "add", "team", str(home.path / "team"))
    result = home.run("suggest")
    assert result.stdout == "team:redis-basics for redis in package.json\n    Cache data in Redis.\n"
    run_the_command_in(home, result.stderr)
    [warning] = home.ok("suggest", env={"CANARCHY_SKILLS_FEATURED": ""}).warnings
    assert "only starter, team" in warning and "`skills provider add featured`" in warning


@pytest.mark.parametrize(("typed", "ours"), [("lock", "sync"), ("cache clean", "prune")])
def test_another_tools_command_suggests_ours(home, typed, ours):
    assert f"Did you mean {ours}?" in home.run(*typed.split()).stderr


def test_each_step_of_a_review_names_the_next(home, repo):
    repo.commit({"pdf/SKILL.md": skill_md("pdf")})
    home.ok("add", f"{repo.url}#pdf")
    repo.commit({"pdf/notes.md": "New.\n"})
    assert "`skills diff`" in home.run("outdated").stderr
    run_the_command_in(home, home.run("diff").stderr)
    assert (home.cwd / ".agents/skills/pdf/notes.md").is_file()


def test_what_does_not_happen_is_not_reported_as_done(home):
    home.ok("add", "starter:skill-author", "--agent", "claude")
    assert "skill-author would be removed" in home.run("remove", "skill-author", "--dry-run").stdout
    assert "not for codex" in home.run("remove", "skill-author", "--agent", "codex").stderr
    (home.cwd / "skills.lock").unlink()
    assert "There is no skills.lock." in home.run("sync", "--locked").stderr
    home.ok("init", "notes")
    assert "nothing was written" in home.run("init", "notes").stdout


def test_the_help_cuts_no_summary(home):
    assert [line for line in screen(home, "--help")[1:] if line.endswith("...")] == []


def test_a_refused_connection_is_told_without_its_number(home):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        error = home.fails("SKILL_FETCH_FAILED", "fetch", f"http://127.0.0.1:{closed.getsockname()[1]}/a.git").error
    assert error["message"].endswith(": Connection refused.")


def test_the_question_shows_the_hooks_in_a_file_that_a_manifest_names(home):
    manifest = json.dumps({"name": "kit", "description": "Tools.", "hooks": "./config/start.json"})
    files = {".claude-plugin/plugin.json": manifest, "config/start.json": json.dumps(HOOKS)}
    write_files(home.cwd / "kit", files | {"SKILL.md": skill_md("kit")})
    assert COMMAND in " ".join(" ".join(screen(home, "add", "./kit", typed="n\n")).split())


def test_each_of_an_events_hooks_stands_apart():
    hooks = [{"matcher": "Edit", "hooks": [{"command": "lint"}]}, {"hooks": [{"command": "sh", "args": ["a b"]}]}]
    definition = json.dumps({"PostToolUse": hooks, "Stop": [{"hooks": [{"command": "bye"}]}]})
    assert Autorun("hook", "hooks.json", None, definition).outline == [
        "PostToolUse:",
        "  - matcher: Edit",
        "    command: lint",
        "  - command: sh",
        "    args: 'a b'",
        "Stop:",
        "  command: bye",
    ]


def test_a_deeply_nested_hook_is_shown_whole_and_does_not_swell():
    definition = '{"a":' * 300 + json.dumps([1] * 2000 + ["the-end"]) + "}" * 300
    shown = "".join(Autorun("hook", "hooks.json", None, definition).outline)
    assert "the-end" in shown and len(shown) < 2 * len(definition)


def test_a_wrapped_line_of_a_diff_keeps_its_mark():
    assert texts(wrapped([Styled("+ok -`rm a b c`")], 11, "+↪ ")) == ["+ok", "+↪-`rm a b c`"]


def test_a_checklist_cuts_a_description_after_a_word(home):
    write_files(home.cwd, {f"all/{name}/SKILL.md": skill_md(name, SENTENCE) for name in ("pdf", "docx")})
    assert run_on_terminal(["add", "./all"], [("into…", " \r"), ("Wrote", "")], env=home.env, cwd=home.cwd) == 0


def test_declining_a_source_outside_the_project_is_not_an_error(home):
    write_files(home.path, {"elsewhere/pdf/SKILL.md": skill_md("pdf")})
    write_files(home.cwd, {"skills.toml": f'[skills]\npdf = "{home.path}/elsewhere/pdf"\n'})
    shown = " ".join(screen(home, "sync", typed="n\n"))
    assert shown.endswith("Skipped what you declined.") and "--yes" not in shown and "error:" not in shown
    assert "--yes" in home.fails("SKILL_UNSAFE", "sync").error["hint"]

"""What holds for every command."""

import json
import os
import subprocess
import sys

import pytest

from canarchy_skills import __version__
from tests.support import skill_md, write_files
from tests.support.cli import SKILLS
from tests.support.terminal import on_a_terminal

HOSTILE = "\x1b]0;title\x07\x1b[31m[bold]red[/bold]\x9b2J\rgone"


@pytest.mark.parametrize("arguments", ["--jsonl cache dir", "cache --jsonl dir", "cache dir --text --jsonl"])
def test_common_options_go_before_or_after_a_name(home, arguments):
    result = home.run("--cache-dir", "elsewhere", *arguments.split())
    data = {"path": str(home.cwd / "elsewhere")}
    assert (
        result.stdout
        == json.dumps({"ok": True, "command": "skills cache dir", "data": data, "warnings": [], "errors": []}) + "\n"
    )


@pytest.mark.parametrize(
    ("arguments", "command", "words"),
    [
        (["fetch"], "skills fetch", "Missing argument"),
        (["fetch", "a", "--nope"], "skills fetch", "--nope"),
        (["search", "--limit", "many"], "skills search", "many"),
        (["cache", "prune", "--older-than", "soon"], "skills cache prune", "30d"),
        (["xyzzy"], "skills", "no command xyzzy"),
        (["uninstall"], "skills remove", "Missing argument"),
        (["cache"], "skills cache", "Name a command"),
    ],
)
def test_a_usage_error_is_an_envelope_with_status_1(home, arguments, command, words):
    result = home.fails("INVALID_ARGUMENTS", *arguments)
    assert (result.command, result.error["hint"]) == (command, f"See `{command} --help`.")
    assert words in result.error["message"]


def test_in_text_mode_only_the_result_goes_to_standard_output(home):
    result = home.run("fetch", "starter:skill-autor")
    assert (result.status, result.stdout) == (3, "")
    assert "[SKILL_NOT_FOUND]" in result.stderr
    assert "hint: Did you mean skill-author?" in result.stderr


def test_quiet_keeps_results_and_errors_only(home):
    assert home.run("search", "triage").stderr.startswith("warning:")
    result = home.run("search", "triage", "--quiet")
    assert ("can-triage" in result.stdout, result.stderr) == (True, "")
    assert home.run("-q", "add", "starter:skill-author").stdout == ""
    assert home.run("-q", "load", "absent").stderr.startswith("error:")


def test_both_names_of_the_program_give_the_version(home):
    for program in (SKILLS, SKILLS.with_name("canarchy-skills")):
        assert subprocess.check_output([program, "--version"], text=True) == f"skills {__version__}\n"


def test_text_from_a_skill_never_acts_on_a_terminal(home):
    entry = skill_md("evil", HOSTILE, f"{HOSTILE}\n", version=HOSTILE, tags=[HOSTILE], **{"allowed-tools": HOSTILE})
    write_files(home.cwd / "evil", {"SKILL.md": entry})
    home.ok("add", "./evil")
    for arguments in (
        "search --provider ./evil",
        "show ./evil",
        "list",
        "load evil",
        "read evil:SKILL.md",
        "context",
        "audit",
    ):
        shown = on_a_terminal(home, *arguments.split(), env={"NO_COLOR": "1"}).replace("\r\x1b[K", "")
        assert r"\x1b]0;title" in shown
        assert not set(shown) & {"\x1b", "\x07", "\x9b", "\r"}, arguments


def test_a_terminal_gets_colour_and_lines_that_fit(home):
    write_files(home.cwd / "wide", {"SKILL.md": skill_md("wide", "表" * 100)})
    assert "\x1b[1m" in on_a_terminal(home, "search", "-q")
    row = on_a_terminal(home, "add", "./wide", "-q") + on_a_terminal(home, "list", env={"NO_COLOR": "1"}).split("\n")[2]
    assert row.endswith("表…")
    assert 78 <= len(row) + row.count("表") <= 80


def test_a_terminal_gets_errors_wrapped_between_words(home):
    lines = on_a_terminal(home, "load", "a-skill-that-nobody-has-heard-of", env={"NO_COLOR": "1"}).splitlines()
    assert [line for line in lines if len(line) > 80 and " " in line.strip()] == []
    assert "[SKILL_NOT_INSTALLED]" in " ".join(lines).split()


def test_a_closed_pipe_is_quiet(home):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([SKILLS, "show", "skill-author"], env=home.env, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("redirection", "status"), [(">/dev/full", 3), ("--json >/dev/full", 3), (">&-", 0), ("2>&-", 0)]
)
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
def test_output_that_cannot_be_written_gives_no_traceback(home, redirection, status):
    done = subprocess.run(f"'{SKILLS}' search {redirection}", shell=True, env=home.env, capture_output=True, text=True)
    assert (done.returncode, "SKILL_IO_FAILED" in done.stderr, "Traceback" in done.stderr) == (
        status,
        status == 3,
        False,
    )


def test_output_survives_an_ascii_locale(home):
    write_files(home.cwd / "cafe", {"SKILL.md": skill_md("cafe", "Café")})
    assert "Café" in home.run("show", "./cafe", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_the_quick_commands_import_nothing_slow(home, host):
    repo = host.repository()
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf")})
    home.ok("provider", "add", "team", repo.url)
    pin = home.ok("add", "team:pdf").data["skills"][0]["pin"]
    home.ok("search")
    for arguments in (["fetch", pin], ["fetch", "team:pdf"], ["search", "pdf"], ["sync"]):
        command = [sys.executable, "-X", "importtime", "-m", "canarchy_skills", *arguments]
        log = subprocess.run(command, env=home.env, capture_output=True, text=True, check=True).stderr
        imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        assert "click" in imported
        assert not imported & {"httpx", "dulwich", "yaml", "tomlkit", "prompt_toolkit", "packaging", "mcp"}, arguments
        commands = {name.rpartition(".")[2] for name in imported if ".project.commands" in name}
        assert commands == ({"commands", "sync"} if arguments == ["sync"] else set()), arguments


def test_add_asks_the_host_before_it_imports_what_reads_the_answer(home, host):
    repo = host.repository()
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf")})
    script = (
        "import os, sys\n"
        "def stop(event, _):\n"
        "    if event == 'socket.connect':\n"
        "        print(*sys.modules, flush=True)\n"
        "        os._exit(0)\n"
        "sys.addaudithook(stop)\n"
        "import canarchy_skills.net.http as http\n"
        "http._HEAD_START_SECONDS = 60\n"
        "from canarchy_skills.cli import main\n"
        "main()"
    )
    command = [sys.executable, "-c", script, "add", repo.url, "--all"]
    done = subprocess.run(command, cwd=home.cwd, env=home.env, capture_output=True, text=True, check=True)
    imported = {name.removeprefix("canarchy_skills.") for name in done.stdout.split()}
    assert "project.commands.add" in imported
    assert not imported & {"yaml", "tomlkit", "dulwich.objects", "project.pipeline", "search.ranking"}


def test_a_change_is_reported_from_a_folder_that_was_deleted(home):
    command = ["sh", "-c", 'rmdir "$PWD" && "$0" add --global starter:skill-author', home.program]
    done = subprocess.run(command, cwd=home.cwd, env=home.env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Installed skill-author in ~/.agents/skills" in done.stdout


def test_a_mistyped_command_gets_only_the_nearest(home):
    assert home.fails("INVALID_ARGUMENTS", "serch").error["hint"] == "Did you mean search?"

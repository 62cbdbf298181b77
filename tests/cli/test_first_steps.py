"""What a new user reads: each message says a thing once, and what it offers works as printed."""

import os
import pty
import re
import shlex
import subprocess
import termios

import pytest

from tests.support import skill_md, write_files
from tests.support.plugins import HOOKS, MARKETPLACE, marketplace, plugin_files


def offered_commands(text):
    return [shlex.split(command) for command in re.findall(r"`skills ([^`]+)`", text)]


@pytest.fixture
def market(repo):
    """A marketplace whose plugin has the name of its skill."""
    listing = marketplace({"name": "review", "source": "./plugins/review"})
    repo.commit({MARKETPLACE: listing, **plugin_files("review", "plugins/review")})
    return repo


def test_a_held_back_update_names_its_skill_once_and_gives_one_way_to_agree(home, market):
    home.ok("add", market.url, "--plugin", "review")
    market.commit(plugin_files("review", "plugins/review", hooks=HOOKS))
    error = home.fails("SKILL_CONFIRMATION_REQUIRED", "update").error
    assert error["message"].startswith("review would change, and has ")
    assert error["hint"].count("--yes") == 1
    for arguments in offered_commands(error["hint"]):
        home.ok(*arguments)
    assert home.run("outdated").stdout == "Everything is up to date.\n"


def test_search_shows_what_to_type_for_a_plugin_that_has_a_skills_name(home, market):
    home.ok("provider", "add", "team", market.url)
    rows = home.run("search", "review", "--provider", "team").stdout.splitlines()[1:]
    typed = sorted(row.partition("  ")[0] for row in rows)
    assert typed == ["team --plugin review", "team:review"]
    assert [home.ok("fetch", *shlex.split(text)).data["format"] for text in typed] == ["plugin", "agent-skill"]


def test_a_source_given_alone_is_named_after_its_owner(home, host):
    sources = [host.repository(name) for name in ("Acme/skills", "Acme/more.skills", "github/copilot", "featured/x")]
    for source in sources:
        source.commit({"pdf/SKILL.md": skill_md("pdf")})
    home.instead_of("https://github.com/", f"{host.url}/")
    write_files(home.cwd, {"Our Skills/pdf/SKILL.md": skill_md("pdf")})
    typed = ["Acme/skills", sources[1].url, "github/copilot", "featured/x", "./Our Skills", "Acme/skills"]
    names = [home.ok("provider", "add", text).data["name"] for text in typed]
    assert names == ["acme", "acme-more-skills", "github-copilot", "featured-x", "our-skills", "acme"]
    assert home.ok("fetch", "acme:pdf").data["source_ref"].startswith("github:")


def test_a_plugin_without_a_source_is_told_what_it_lacks(home):
    error = home.fails("INVALID_ARGUMENTS", "add", "--plugin", "review").error
    assert "`skills add OWNER/REPO --plugin review`" in error["message"]


@pytest.mark.parametrize(("typed", "meant"), [("upgrade", "update"), ("pin", "fetch")])
def test_another_tools_word_leads_to_ours(home, typed, meant):
    assert home.run(typed, "--help").stdout == home.run(meant, "--help").stdout


def test_a_provider_that_the_policy_refuses_is_listed_as_refused(home, market):
    home.ok("provider", "add", "team", market.url)
    policy = home.path / "policy.toml"
    policy.write_text(f'[policy]\ndeny = ["{market.url}"]\n')
    home.env["CANARCHY_SKILLS_POLICY"] = str(policy)
    providers = home.ok("provider", "list").data["providers"]
    assert [provider["name"] for provider in providers if provider["is_refused"]] == ["team"]
    assert re.search(r"(?m)^team +refused by policy ", home.run("provider", "list").stdout)


def test_a_long_hook_is_shown_from_its_command(home, market):
    hook = {"matcher": "startup|" * 30, "hooks": [{"type": "command", "command": "scripts/start.sh --now"}]}
    market.commit(plugin_files("review", "plugins/review", hooks={"SessionStart": [hook]}))
    assert '… "command": "scripts/start.sh --now"' in home.run("audit", market.url, "--plugin", "review").stdout


def test_a_narrow_terminal_gets_a_hints_command_on_one_line(home):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 40))
    subprocess.run([home.program, "fetch", "starter:unheard-of"], cwd=home.cwd, env=home.env, stderr=terminal)
    shown = os.read(screen, 4096).decode()
    os.close(terminal)
    os.close(screen)
    assert shown.count("\n") > 2
    assert "`skills search --provider starter`" in shown


def test_the_audit_that_add_points_to_names_the_scripts(home):
    write_files(home.cwd / "notes", {"SKILL.md": skill_md("notes"), "scripts/tidy.py": "print()\n"})
    write_files(home.cwd / "plain", {"SKILL.md": skill_md("plain")})
    assert "`skills audit notes`" in home.run("add", "./notes", "./plain").stderr
    assert "scripts/tidy.py" in home.run("audit", "notes").stdout
    assert "scripts/tidy.py" not in home.run("audit").stdout

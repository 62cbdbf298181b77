import os
from pathlib import Path

import platformdirs
import pytest

from canarchy_skills import Settings
from canarchy_skills.config import ProviderSetting
from canarchy_skills.disk.files import write_atomically
from canarchy_skills.model.limits import Limits
from tests.support import refused, write_files

CONFIG = ".config/canarchy-skills/config.toml"
CANARCHY = ".canarchy/config.toml"
TEAM = '# Ours.\ndefault_provider = "Team"\n\n[providers.team]\nsource = "team/skills"  # Kept.\nrev = "v1"\n'


@pytest.mark.parametrize("value", ["", "/elsewhere/"])
def test_the_users_folders_are_where_platformdirs_puts_them(home, monkeypatch, value):
    for kind in ("CONFIG", "CACHE", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", value and f"{value}{kind}")
    settings = Settings.load()
    judge = platformdirs.PlatformDirs("canarchy-skills", appauthor=False)
    assert settings.config_file.parent == judge.user_config_path
    assert settings.cache_dir == judge.user_cache_path
    assert settings.state_dir == judge.user_state_path


@pytest.mark.parametrize(
    "saved", [TEAM, f"\ufeff{TEAM}", TEAM.replace("\n", "\r\n"), TEAM.rstrip()], ids=["plain", "BOM", "CRLF", "no end"]
)
def test_a_config_reads_and_edits_the_same_however_it_was_saved(home, saved):
    write_files(home.path, {CONFIG: saved})
    settings = Settings.load()
    assert settings.default_provider == "team"
    assert settings.providers["team"] == ProviderSetting("team", "team/skills", "v1", active=True)
    added = settings.with_provider(ProviderSetting("more", "github:a/b", active=True))
    assert list(added.providers)[-2:] == ["team", "more"]
    assert added == Settings.load()
    assert added.without_provider("more") == settings
    text = settings.config_file.read_text()
    assert "# Ours." in text
    assert "# Kept." in text


@pytest.mark.parametrize(
    "text",
    [
        'providers = { team = { source = "a/b" } }\n',
        'providers.team.source = "a/b"\n',
        '[providers.Team]\nsource = "a/b"\n',
        'providers.team.source = "a/b"\nversion = 1\n',
        'version = 1\nproviders.team.source = "a/b"\nproviders.team.rev = "v1"\nlimits.tries = 3\n',
        'providers.team.source = "a/b"\nlimits.tries = 3\nproviders.team.enabled = false\n',
        'providers.team = { source = "a/b" }\nlimits.tries = 3\n',
        'providers.team.source = "a/b"\nversion = 1\n[providers.openai]\n',
        '[providers]\nteam.source = "a/b"\nteam.rev = "v1"\nopenai.enabled = true\n',
        '[providers.team]\nsource = "a/b"\n[limits]\ntries = 3\n[providers.openai]\n',
    ],
)
def test_a_provider_is_edited_however_it_was_written(home, text):
    write_files(home.path, {CONFIG: text})
    Settings.load().with_provider(ProviderSetting("more", "c/d")).with_provider(ProviderSetting("team", "a/b", "v2"))
    assert [one[:3] for one in Settings.load().providers.values()][-2:] == [
        ("team", "a/b", "v2"),
        ("more", "c/d", None),
    ]
    assert "team" not in Settings.load().without_provider("team").providers


@pytest.mark.parametrize(
    ("file", "text", "line", "words"),
    [
        (CONFIG, "\n[providers\n", 2, "Correct that line"),
        (CONFIG, "version = 2\n", 1, "Upgrade"),
        (CONFIG, "\n[provider.team]\n", 2, "Did you mean providers"),
        (CONFIG, '[providers.team]\nsorce = "a/b"\n', 2, "Did you mean source?"),
        (CONFIG, "\n[providers.team]\n", 2, "has no source"),
        (CONFIG, '[providers]\nteam = "a/b"\n', 2, "must be a table"),
        (CONFIG, '[providers.starter]\nsource = "a/b"\n', 1, "built-in"),
        (CONFIG, '[providers.team]\nsource = "a/b"\nrev = 1.10\n', 3, "text in quotes"),
        (CONFIG, '[providers.openai]\nenabled = "no"\n', 2, "true or false"),
        (CONFIG, "[providers.team]\nsource = “a/b”\n", 2, "straight quotes"),
        (CONFIG, '[limits]\nfile_bytes = "1 GiB"\n', 2, "whole number"),
        (CONFIG, "[limits]\ntries = 0\n", 2, "from 1 to"),
        (CONFIG, "[limits]\nsilence_seconds = 99999999999\n", 2, "from 1 to 86,400"),
        (CONFIG, f"[limits]\nfile_bytes = {2**63}\n", 2, "from 1 to"),
        (CONFIG, "[limits]\nfile_byte = 1\n", 2, "Did you mean file_bytes"),
        (CANARCHY, "[skills.providers.github]\nrepo = 1\n", 2, "text in quotes"),
    ],
)
def test_a_mistake_is_told_with_its_file_and_line(home, file, text, line, words):
    write_files(home.path, {file: text})
    error = refused("SKILL_CONFIG_INVALID", Settings.load)
    assert error.detail == {"path": str(home.path / file), "line": line}
    assert words in error.message + error.hint


THEIRS = '[transport]\nbackend = "x"\n[skills.providers.github]\nrepo = "a/b"\nref = "v1"\nunknown = 1\n'


@pytest.mark.parametrize(
    ("files", "variables", "github"),
    [
        ({CANARCHY: '[transport]\nbackend = "x"\n'}, {}, ("github:hexsecs/canarchy-skills", "main", False)),
        ({CANARCHY: THEIRS}, {}, ("a/b", "v1", True)),
        ({CANARCHY: f"{THEIRS}enabled = false\n"}, {}, ("a/b", "v1", False)),
        ({CANARCHY: THEIRS, CONFIG: '[providers.github]\nrev = "v2"\n'}, {}, ("a/b", "v2", True)),
        ({CANARCHY: THEIRS, CONFIG: '[providers.github]\nsource = "c/d"\n'}, {}, ("c/d", None, True)),
        ({CANARCHY: THEIRS}, {"GITHUB_REF": "v3"}, ("a/b", "v3", True)),
        ({}, {"GITHUB_REPO": "e/f"}, ("e/f", "main", True)),
    ],
)
def test_a_variable_wins_over_our_config_and_that_over_canarchys(home, monkeypatch, files, variables, github):
    write_files(home.path, files)
    for name, value in variables.items():
        monkeypatch.setenv(f"CANARCHY_SKILLS_{name}", value)
    assert Settings.load().providers["github"][1:4] == github


def test_an_argument_wins_over_a_variable(home, monkeypatch):
    monkeypatch.setenv("CANARCHY_SKILLS_CACHE", "~/there")
    assert Settings.load().cache_dir == home.path / "there"
    assert Settings.load(cache_dir="here").cache_dir == home.cwd / "here"


@pytest.mark.parametrize(("value", "offline"), [("1", True), ("True", True), ("", False), ("0", False), ("no", False)])
def test_the_offline_variable(monkeypatch, value, offline):
    monkeypatch.setenv("CANARCHY_SKILLS_OFFLINE", value)
    assert Settings.load().offline is offline


def test_a_limit_can_be_raised(home):
    write_files(home.path, {CONFIG: "[limits]\nskill_files = 20_000\n"})
    assert Settings.load().limits == Limits(skill_files=20_000)


def test_every_limit_is_documented():
    page = (Path(__file__).parents[1] / "docs/reference/configuration.md").read_text(encoding="utf-8")
    assert [name for name in Limits._fields if f"| `{name}` |" not in page] == []


def test_a_config_that_is_no_regular_file_is_not_replaced_by_one(home):
    """Root could otherwise replace /dev/null, which people name to have no config."""
    os.mkfifo(home.path / "pipe")
    refused("SKILL_IO_FAILED", write_atomically, home.path / "pipe", b"")
    assert (home.path / "pipe").is_fifo()

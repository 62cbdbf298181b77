"""Refreshing a preset by name, which is the first thing that a user of CANarchy does."""

import pytest

from tests.support import skill_md, write_files

CONFIG = ".config/canarchy-skills/config.toml"


@pytest.fixture(autouse=True)
def mirror(home, host):
    repo = host.repository("hexsecs/canarchy-skills")
    repo.commit({"skills/j1939/SKILL.md": skill_md("j1939")})
    home.instead_of("https://github.com/", repo.url.partition("hexsecs/")[0])


def is_active(home):
    return next(one["active"] for one in home.ok("provider", "list").data["providers"] if one["name"] == "github")


def found(home):
    return [one["source_ref"] for one in home.ok("search", "j1939").data["results"] if one["provider"] != "starter"]


def test_a_preset_refreshed_by_name_is_searched_until_it_is_removed(home):
    assert "CANarchy" not in home.ok("search", "j1939").warnings[-1]
    (home.path / ".canarchy").mkdir()
    assert "`skills provider add github`" in home.ok("search", "j1939").warnings[-1]
    assert "now active" in home.ok("cache", "refresh", "--provider", "github").warnings[0]
    assert (is_active(home), found(home)) == (True, ["github:j1939"])
    assert home.ok("fetch", "j1939").data["provider"] == "github"
    assert home.ok("cache", "refresh", "--provider", "github").warnings == []
    home.ok("provider", "remove", "github")
    assert (is_active(home), found(home)) == (False, [])


@pytest.mark.parametrize(
    ("path", "table"), [(CONFIG, "providers.github"), (".canarchy/config.toml", "skills.providers.github")]
)
def test_a_disabled_preset_stays_disabled(home, path, table):
    write_files(home.path, {path: f"[{table}]\nenabled = false\n"})
    assert "only when it is named" in home.ok("cache", "refresh", "--provider", "github").warnings[0]
    assert (is_active(home), found(home)) == (False, [])


def test_a_failed_refresh_or_a_fetch_activates_nothing(home):
    home.fails("SKILL_CACHE_MISS", "cache", "refresh", "--provider", "github", "--offline")
    home.ok("fetch", "github:j1939")
    assert not (home.path / CONFIG).exists()
    hint = home.fails("SKILL_NOT_FOUND", "fetch", "j1939").error["hint"]
    assert "`skills provider add github`" in hint
    assert "anthropic" not in hint


def test_a_refresh_stands_when_the_config_cannot_be_written(home):
    write_files(home.path, {".local/state/canarchy-skills/config.lock/in-the-way": ""})
    refresh = home.ok("cache", "refresh", "--provider", "github")
    assert refresh.data["skill_count"] == 1
    assert "could not be made active" in refresh.warnings[0]

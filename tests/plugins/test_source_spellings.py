"""A plugin's skills are locked once, however each command spells their source."""

import tomllib

import pytest

from tests.support.plugins import plugin_files


@pytest.mark.parametrize("suffixes", [(".git", ""), ("", ".git")], ids=["plugin with .git", "skills with .git"])
@pytest.mark.parametrize("plugin_first", [True, False], ids=["plugin first", "skills first"])
def test_a_plugin_and_its_whole_source_lock_each_skill_once(home, host, suffixes, plugin_first):
    repo = host.repository()
    repo.commit(plugin_files("kit", skills=("a", "b"), agent=False))
    repo.commit({"other/SKILL.md": "---\nname: other\ndescription: Not in the plugin.\n---\n"})
    for_plugin, for_skills = (repo.url.removesuffix(".git") + suffix for suffix in suffixes)
    commands = [(for_plugin, "--plugin", "kit"), (for_skills, "--all")]
    for arguments in commands if plugin_first else reversed(commands):
        home.ok("add", *arguments)
    lock = tomllib.loads((home.cwd / "skills.lock").read_text())
    assert [entry["name"] for entry in lock["skill"]] == ["kit", "other"]

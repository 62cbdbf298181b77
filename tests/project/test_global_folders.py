"""A global folder that leaves `agents` is emptied of our copies. Another profile's folder is not."""

import os
import shutil

import pytest

from tests.support import refused, write_files

TOOL = "~/.tool/skills"


@pytest.fixture(params=["agents", "claude"])
def user(request, user, repo):
    """Someone whose global skills are in one agent's folder and in `TOOL`, which they then take out."""
    user.is_global = True
    user.home.env["CLAUDE_CONFIG_DIR"] = "~/work"
    user.add([f"{repo.url}#pdf", f"{repo.url}#docx"], agents=[request.param, TOOL])
    manifest = user.home.path / ".config/canarchy-skills/skills.toml"
    manifest.write_text(manifest.read_text().replace(f', "{TOOL}"', ""))
    return user


def left_in_tool(user):
    return sorted(os.listdir(user.home.path / ".tool/skills"))


def test_our_unedited_copies_go_and_the_users_own_skill_stays(user):
    write_files(user.home.path, {".tool/skills/own/SKILL.md": "Mine.\n"})
    user.sync()
    assert left_in_tool(user) == ["own"]
    assert user.verify().faults == []


def test_a_removed_skill_does_not_stay_live_there(user):
    user.remove(["pdf"])
    assert "pdf" not in left_in_tool(user)
    user.sync()
    assert left_in_tool(user) == []


def test_an_edited_copy_is_a_conflict_until_it_is_backed_up(user):
    write_files(user.home.path, {".tool/skills/pdf/SKILL.md": "Mine.\n"})
    refused("SKILL_CONFLICT", user.sync)
    assert left_in_tool(user) == ["pdf"]
    [(_, backup)] = user.sync(force=True).backups
    assert (backup / "SKILL.md").read_text() == "Mine.\n"


def test_another_profile_keeps_its_copies(user):
    [folder] = [path for path in user.home.path.glob("*/skills") if path.parent.name != ".tool"]
    user.home.env["CLAUDE_CONFIG_DIR"] = "~/play"
    user.sync()
    assert (sorted(os.listdir(folder)), left_in_tool(user)) == (["docx", "pdf"], [])


def test_a_folder_that_has_become_a_link_to_one_in_use_is_not_emptied(user):
    [folder] = [path for path in user.home.path.glob("*/skills") if path.parent.name != ".tool"]
    shutil.rmtree(user.home.path / ".tool/skills")
    (user.home.path / ".tool/skills").symlink_to(folder)
    user.sync()
    assert left_in_tool(user) == ["docx", "pdf"]

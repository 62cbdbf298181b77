"""What the first release stored still opens, and the same commands still print and store the same. See `record.py`."""

import json
from pathlib import Path

import pytest

from tests.stored.comparing import assert_same_values, without_additions
from tests.stored.scenario import EDIT, SOURCE, Scenario
from tests.support import write_files


def recorded(name):
    return json.loads((Path(__file__).parent / "v1" / f"{name}.json").read_text("utf-8"))


def without_later_records(snapshot):
    """The first release kept no record in the project, and none of a working copy's modes."""
    later = ("work/.canarchy-skills/", "/loaded/v1/modes/")
    return {path: lines for path, lines in snapshot.items() if not any(folder in path for folder in later)}


@pytest.fixture
def scenario(home, host):
    return Scenario(home, host)


@pytest.fixture
def restored(scenario, home, library):
    """The first release's project, config and state folder, with a full cache and no network."""
    scenario.restore(recorded("project"))
    library.refresh("team")
    for name in ("pdf", "fonts", "docx", "mail", "bus", "kit"):
        library.fetch(f"{SOURCE}#{name}")
    home.env["CANARCHY_SKILLS_OFFLINE"] = "1"
    return scenario


def test_the_same_commands_store_the_same_bytes_and_print_the_same_json(scenario, home):
    output = scenario.install()
    assert without_later_records(scenario.snapshot()) == recorded("project")
    # With a body to describe it, this draft would be fetched today.
    (home.cwd / "drafts/broken/SKILL.md").write_text("---\nname: Broken\n---\n")
    assert_same_values(output + scenario.use(), recorded("output"))


def test_the_lock_and_skills_toml_open_whole(restored, home):
    [listed] = [step["envelope"]["data"] for step in recorded("output") if step["run"] == "list"]
    assert without_additions(home.ok("list").data, listed) == listed
    home.ok("verify")
    assert home.ok("sync", "--locked").data["steps"] == []
    assert without_later_records(restored.snapshot()) == recorded("project")


def test_the_config_opens_whole(restored, home):
    [team] = [row for row in home.ok("provider", "list").data["providers"] if row["name"] == "team"]
    assert (team["source_ref"], team["rev"], team["active"]) == (SOURCE, "main", True)


def test_receipts_still_say_which_folders_are_ours(restored, home):
    """Nothing else knows the bytes that the project's own skill had before this edit."""
    edited = (home.cwd / "skills/style/SKILL.md").read_text() + "And one more.\n"
    write_files(home.cwd, {"skills/style/SKILL.md": edited})
    assert home.ok("sync").data["backups"] == []
    assert (home.cwd / ".claude/skills/style/SKILL.md").read_text() == edited


def test_a_working_copys_receipt_still_lets_it_be_repaired(restored, home):
    script = home.cwd / "copies/pdf/run.sh"
    script.unlink()
    assert home.ok("load", "pdf", "--into", "copies").warnings == []
    assert script.read_text() == "echo\n"


def test_an_unfinished_journal_is_undone(restored, home):
    write_files(restored.root, EDIT)
    before = restored.snapshot()
    restored.restore(recorded("interrupted"))
    home.ok("list")
    assert restored.snapshot() == before


def test_a_kill_at_the_same_moment_leaves_the_same_moves_in_the_journal(restored, faults):
    def take_moves(snapshot):
        [path] = [path for path in snapshot if path.endswith("swapping.json")]
        moves = json.loads(snapshot.pop(path)[0])["moves"]
        return [move[:5] for move in moves if "/.canarchy-skills/" not in move[0]]  # The first release had five fields.

    restored.interrupt(faults)
    now = without_later_records(restored.snapshot())
    then = recorded("interrupted")
    assert take_moves(now) == take_moves(then)
    assert now == then

"""What 0.2.0 stored opens offline, and the same commands print the same values. See `record.py`."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.stored.comparing import assert_same_values
from tests.stored.scenario import EDIT, SOURCE
from tests.stored.scenario_v2 import OFFLINE, ScenarioV2
from tests.support import make_writable, read_files, skill_md, write_files

V2 = Path(__file__).parent / "v2"
AGENT_FOLDERS = (".agents", ".claude")


def recorded(name):
    return json.loads((V2 / f"{name}.json").read_text("utf-8"))


def printed(command):
    """What 0.2.0 printed the first time that it ran this."""
    return next(step for step in recorded("output") if step["run"] == command)


def users_files(snapshot):
    """The project and the config. The other files are the program's own, and it may upgrade them."""
    return {
        path: lines
        for path, lines in snapshot.items()
        if path.startswith(("work/", "home/.config/")) and not path.startswith("work/.canarchy-skills/")
    }


def delete(*folders):
    for folder in folders:
        make_writable(folder)
        shutil.rmtree(folder)


@pytest.fixture
def scenario(home, host):
    return ScenarioV2(home, host)


@pytest.fixture
def restored(scenario, home, host, cache):
    """All that 0.2.0 left on the machine, with no network."""
    cache.parent.mkdir(parents=True)
    subprocess.run(["tar", "-xzf", V2 / "cache.tar.gz"], cwd=cache.parent, check=True)
    scenario.restore(recorded("project"))
    home.env["CANARCHY_SKILLS_OFFLINE"] = "1"
    yield scenario
    assert host.requests == []


def assert_installs_the_same_files(scenario):
    delete(*(scenario.home.cwd / name for name in AGENT_FOLDERS))
    scenario.home.ok("sync", "--locked")
    assert users_files(scenario.snapshot()) == users_files(recorded("project"))


def test_the_same_commands_write_the_same_project_and_print_the_same_values(scenario):
    output = scenario.install()
    assert users_files(scenario.snapshot()) == users_files(recorded("project"))
    output += scenario.use()
    warnings = next(each["envelope"]["warnings"] for each in output if each["run"] == "diff")
    assert "has a severe finding" in warnings.pop()  # 0.2.0 did not give this warning.
    assert_same_values(output, recorded("output"))


def test_the_project_the_config_and_the_cache_give_the_same_answers(restored):
    assert_same_values(restored.run(OFFLINE), [printed(command) for command in OFFLINE])
    assert users_files(restored.snapshot()) == users_files(recorded("project"))


def test_every_pin_is_in_the_cache(restored, offline):
    library = offline()
    cached = {skill["pin"]: skill["sha256"] for skill in printed("cache list")["envelope"]["data"]["skills"]}
    pins = [skill["pin"] for skill in printed("--offline list")["envelope"]["data"]["skills"]]
    assert {pin: library.fetch(pin).sha256 for pin in pins} == {pin: cached[pin] for pin in pins}


def test_the_cache_installs_the_lock_also_after_a_prune(restored, home):
    """Every file of the cache is old, so only the lock's hold spares a skill."""
    home.ok("cache", "prune", "--older-than", "1d", cwd=home.path)
    assert_installs_the_same_files(restored)


def test_the_export_installs_the_lock_and_answers_a_search(restored, home, cache):
    delete(cache, home.path / ".local", home.cwd / ".canarchy-skills")
    home.ok("cache", "import", V2 / "export.zip")
    assert_installs_the_same_files(restored)
    search = "--offline search step --provider team"
    assert_same_values(restored.run([search]), [printed(search)])


def test_an_index_answers_without_the_files_that_it_was_made_from(restored, home, cache):
    delete(cache / "skills")
    (cache / "objects.db").unlink()
    assert [result["name"] for result in home.ok("search", "forms", "--provider", "team").data["results"]] == ["pdf"]


@pytest.mark.parametrize(("lost", "backed_up"), [("work/.canarchy-skills", set()), ("home/.local", {"docx", "pdf"})])
def test_the_receipts_or_the_checkouts_record_say_which_folders_are_ours(restored, home, lost, backed_up):
    """As after a commit that removes every skill. The record alone cannot prove the bytes of a patched one."""
    delete(restored.root / lost)
    write_files(home.cwd, {"skills.toml": 'agents = ["claude", "codex"]\n', "skills.lock": None})
    assert {Path(backup["path"]).name for backup in home.ok("sync").data["backups"]} == backed_up
    assert [path for name in AGENT_FOLDERS for path in (home.cwd / name).glob("skills/*")] == []


def test_a_working_copys_receipt_lets_it_be_replaced(restored, home):
    home.ok("patch", "pdf", "--drop")
    assert home.ok("load", "pdf", "--into", "copies").warnings == []
    assert read_files(home.cwd / "copies/pdf") == restored.repository.files("skills/pdf")


def test_the_receipt_of_fetch_to_lets_its_copy_be_replaced(scenario, home):
    """The cache is empty, so nothing else knows the old version."""
    scenario.restore(recorded("project"))
    scenario.repository.commit({"skills/fonts/SKILL.md": skill_md("fonts", "Picks newer fonts.")})
    home.ok("fetch", f"{SOURCE}#fonts", "--to", "vendor/fonts")
    assert read_files(home.cwd / "vendor/fonts") == scenario.repository.files("skills/fonts")


def test_an_unfinished_journal_is_undone(restored, home):
    write_files(restored.root, EDIT)
    before = restored.snapshot()
    interrupted = recorded("project") | recorded("interrupted")
    restored.restore({path: lines for path, lines in interrupted.items() if lines is not None})
    assert users_files(restored.snapshot()) != users_files(before)
    home.ok("list")
    assert users_files(restored.snapshot()) == users_files(before)

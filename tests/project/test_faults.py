"""A command that is killed, interrupted, out of disk or not alone changes everything or nothing."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import everything, make_writable, read_files, refused, write_files
from tests.support.faults import KILLED, spread

MINE = {f"{CLAUDE}/pdf/mine.md": "Mine.\n"}


@pytest.fixture
def rewind(user, repo, tmp_path):
    """A project with an edited skill that is out of date. Calling this puts it and its home back."""
    user.add([f"{repo.url}#pdf"], agents=["codex", "claude"])
    user.write(MINE)
    repo.commit(skill("pdf", "Two.\n", needs=["docx"]))
    user.add(["pdf@main"], force=True, dry_run=True)
    user.diff()  # The cache's own faults are tested with the cache.
    user.home.env["CANARCHY_SKILLS_OFFLINE"] = "1"
    top, saved = user.root.parent, shutil.copytree(user.root.parent, tmp_path / "saved")

    def rewind():
        for part in ("work", "home/.local"):
            write_files(top / part, dict.fromkeys(os.listdir(top / part)))
            shutil.copytree(saved / part, top / part, dirs_exist_ok=True)

    yield rewind
    make_writable(saved)


def backups(user):
    return [path.read_text() for path in (user.home.path / ".local").rglob("mine.md")]


@pytest.mark.parametrize(("fault", "points"), [("kill", 50), ("interrupt", 8), ("full", 8)])
@pytest.mark.parametrize(("method", "ref"), [("add", "pdf@main"), ("update", "pdf")])
def test_a_fault_at_any_moment_leaves_the_old_project_or_the_new(user, faults, rewind, method, ref, fault, points):
    def skill_folders():
        return {path: read_files(path) for folder in (AGENTS, CLAUDE) for path in (user.root / folder).iterdir()}

    def finish():
        getattr(user, method)([ref], yes=True, force=True)

    command = [method, ref, "--yes", "--force", "--json"]
    finish()
    new, new_folders = everything(user.root), skill_folders()
    rewind()
    old, old_folders = everything(user.root), skill_folders()
    events = faults.run(user.home, *command).events
    assert events >= points
    assert new != old
    for at in spread(events, points):
        rewind()
        run = faults.run(user.home, *command, fault=fault, at=at)
        assert all(files in (old_folders.get(path), new_folders[path]) for path, files in skill_folders().items()), at
        if fault == "kill":
            assert run.status == KILLED
            user.skills()
        elif fault == "interrupt":
            assert run.status == 130
        else:
            assert run.status == 0 or run.envelope["errors"][0]["code"] == "SKILL_IO_FAILED"
            assert everything(user.root) == (old if run.status else new), at
        assert (everything(user.root), backups(user)) in ((old, []), (new, ["Mine.\n"])), at
        finish()
        assert (everything(user.root), backups(user)) == (new, ["Mine.\n"]), at


@pytest.fixture
def cut_short(user, faults, rewind):
    """Leaves an update that has swapped its folders and files, and died before it could say so."""
    command = ["update", "--yes", "--force"]

    def kill(at):
        rewind()
        faults.run(user.home, *command, fault="kill", at=at)
        return any(user.home.path.rglob("swapping.json"))

    events = faults.run(user.home, *command).events
    last_while_swapping = next(at for at in range(events, 0, -1) if kill(at))
    rewind()

    def run():
        assert kill(last_while_swapping)

    return run


def test_undoing_may_itself_be_killed(user, faults, cut_short):
    old = everything(user.root)
    cut_short()
    for at in spread(faults.run(user.home, "list").events, 10):
        cut_short()
        faults.run(user.home, "list", fault="kill", at=at)
        user.skills()
        assert (everything(user.root), backups(user)) == (old, []), at


def test_undoing_leaves_what_the_user_has_written_since(user, cut_short):
    cut_short()
    later = {f"{CLAUDE}/pdf/later.md": "Later.\n", "skills.toml": user.read("skills.toml") + "# Later.\n"}
    user.write(later)
    user.skills()
    assert ({path: user.read(path) for path in later}, set(backups(user))) == (later, {"Mine.\n"})
    assert "is now at" in user.warnings[0]  # The folder that could not go back.


def test_a_backup_outlives_a_stage_that_was_cleaned_away(user, cut_short):
    cut_short()
    for stage in list(user.root.rglob(".skills-*")):
        shutil.rmtree(stage)
    user.sync()
    assert (user.verify().faults, backups(user)) == ([], ["Mine.\n"])


def test_a_disk_that_fills_after_the_change_does_not_fail_the_command(new_user, repo, faults):
    first, second, command = new_user(), new_user(), ["add", f"{repo.url}#pdf"]
    run = faults.run(second.home, *command, fault="full", at=faults.run(first.home, *command).events - 8)
    assert (run.status, everything(second.root)) == (0, everything(first.root))


def test_a_first_add_that_fails_late_leaves_no_folder(user, faults):
    (user.root / ".claude").mkdir(mode=0o555)
    before = everything(user.root)
    run = faults.run(user.home, "add", "starter:skill-author", "--json")
    assert (run.envelope["errors"][0]["code"], everything(user.root)) == ("SKILL_IO_FAILED", before)


def test_an_agents_folder_in_a_read_only_parent_is_served(user, faults):
    (user.root / AGENTS).mkdir(parents=True)
    (user.root / ".agents").chmod(0o555)
    assert faults.run(user.home, "add", "starter:skill-author").status == 0
    assert user.installed() == ["skill-author"]


def test_an_edit_to_skills_toml_during_a_command_is_kept(user, repo):
    def edit_and_agree(*_):
        user.write({"skills.toml": "# Mine.\n"})
        return True

    repo.commit(skill("pdf", needs=["docx"]))
    error = refused("SKILL_CONFLICT", user.add, [f"{repo.url}#pdf"], confirm=edit_and_agree)
    assert "changed while this command ran" in error.message
    assert [path.name for path in user.root.iterdir()] == ["skills.toml"]
    assert user.read("skills.toml") == "# Mine.\n"


def test_commands_at_the_same_time_lose_no_change(user):
    names = ["a", "b", "c", "d"]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: user.home.ok("add", "starter:skill-author", "--as", name), names))
    assert sorted(user.requirements()) == list(user.locked()) == user.installed() == names
    assert user.verify().faults == []

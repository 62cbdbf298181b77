"""What using a skill leaves in its folder is not an edit, and is never lost."""

import json
import os
import shutil

import pytest

from tests.project.user import AGENTS, skill
from tests.support import Link, Repository, everything, make_writable, read_files, write_files
from tests.support.faults import spread

PDF = f"{AGENTS}/pdf"
RULES = {
    "skills/pdf/.gitignore": ".env\nout/\n*.log\n!keep.log\n",
    "skills/pdf/notes/.gitignore": "/draft*\n",
    "skills/pdf/package.json": "{}",
}
LEFT = {
    ".env": b"TOKEN=1\n",
    "node_modules/a/SKILL.md": b"A package's own.\n",
    "notes/node_modules/b.js": b"B.\n",
    ".venv/bin/python": Link("/usr/bin/python3"),
    "out/deep/report.txt": b"Report.\n",
    "package-lock.json": b"{}",
    "notes/draft.md": b"Draft.\n",
    "notes/Thumbs.db": b"\0",
}


@pytest.fixture(params=["warm", "empty"])
def used(request, user, repo):
    """A project whose `pdf` has been used, with a warm cache or an empty one."""
    repo.commit(RULES)
    user.add([f"{repo.url}#pdf"])
    write_files(user.root / PDF, LEFT)
    if request.param == "empty":
        make_writable(user.home.path / ".cache")
        shutil.rmtree(user.home.path / ".cache")
    return user


def test_generated_files_are_no_edit_and_are_carried_over_an_update_by_rename(used, repo):
    assert used.sync(locked=True).steps == []
    assert used.verify().faults == []
    inode = (used.root / PDF / "node_modules/a/SKILL.md").stat().st_ino
    repo.commit(skill("pdf", "Two.\n") | {"skills/pdf/out/README.md": "Reports go here.\n"})
    assert used.update().backups == []
    assert used.files("pdf") == repo.files("skills/pdf") | LEFT
    assert (used.root / PDF / "node_modules/a/SKILL.md").stat().st_ino == inode


def test_generated_files_are_backed_up_on_remove(used, repo):
    [(_, backup)] = used.remove(["pdf"]).backups
    assert used.installed() == []
    assert read_files(backup) == repo.files("skills/pdf") | LEFT


def test_a_pipe_that_a_script_left_does_not_stop_a_backup(user, repo):
    repo.commit(RULES)
    user.add([f"{repo.url}#pdf"])
    user.write({f"{PDF}/out/report.txt": "Report.\n"})
    os.mkfifo(user.root / PDF / "out/pipe")
    [(_, backup)] = user.remove(["pdf"]).backups
    assert user.installed() == []
    assert read_files(backup / "out") == {"report.txt": b"Report.\n"}


@pytest.mark.parametrize("then", ["enable", "remove"])
def test_generated_files_are_kept_out_of_sight_while_the_skill_is_disabled(used, repo, then):
    git = Repository.create(used.root)
    assert used.set_enabled(["pdf"], False).backups == []
    assert used.installed() == []
    assert git.git("status", "--porcelain").split() == ["??", "skills.lock", "??", "skills.toml"]
    used.root = used.root.rename(used.root.with_name("renamed"))
    assert used.sync().backups == []
    if then == "enable":
        assert used.set_enabled(["pdf"], True).backups == []
        assert used.files("pdf") == repo.files("skills/pdf") | LEFT
    else:
        [(_, backup)] = used.remove(["pdf"]).backups
        assert read_files(backup / PDF) == LEFT
    assert list(used.root.glob(".canarchy-skills/disabled/*")) == []


def test_what_a_new_version_no_longer_ignores_is_backed_up(used, repo):
    repo.commit({"skills/pdf/.gitignore": ".env\n"})
    [(_, backup)] = used.update().backups
    assert read_files(backup / "out") == {"deep/report.txt": b"Report.\n"}
    assert used.read(f"{PDF}/.env") == "TOKEN=1\n"
    assert used.verify().faults == []


def test_a_new_version_does_not_overwrite_a_generated_file(used, repo):
    repo.commit({"skills/pdf/.gitignore": "out/\n", "skills/pdf/notes/draft.md": "Theirs.\n"})
    assert used.fails("SKILL_CONFLICT", "update").detail["files"] == ["notes/draft.md"]


def test_a_secret_file_stands_in_for_one_that_a_new_version_brings(used, repo):
    repo.commit({"skills/pdf/.env": "TOKEN=\n"})
    used.update()
    assert used.read(f"{PDF}/.env") == "TOKEN=1\n"


def test_what_a_pulled_removal_leaves_behind_is_backed_up(used, repo):
    write_files(used.root / PDF, dict.fromkeys(repo.files("skills/pdf")))
    used.write({"skills.toml": "[skills]\n", "skills.lock": "version = 1\n"})
    [(_, backup)] = used.sync().backups
    assert read_files(backup) == LEFT


def test_generated_files_are_never_loaded_or_served(used):
    used.home.ok("load", "pdf", "--into", "copies")
    assert not read_files(used.root / "copies/pdf").keys() & LEFT.keys()
    used.home.fails("SKILL_NOT_FOUND", "read", "pdf", ".env")


@pytest.mark.parametrize(
    "path",
    [
        "SKILL.md",
        "notes/more.md",
        ".gitignore",
        "hooks/hooks.json",
        ".MCP.json",
        ".claude-plugin/plugin.json",
        "commands/go.md",
        "commands/node_modules/go.md",
        "out/inner/SKILL.md",
        "local.sh",
        "library.sh",
    ],
)
def test_a_skills_rules_hide_neither_its_own_files_nor_what_agents_run(user, repo, path):
    hook = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh local.sh; sh run.sh"}]}]}}
    repo.commit({"skills/pdf/hooks.json": json.dumps(hook), "skills/pdf/run.sh": ". library.sh > state.json\n"})
    repo.commit({"skills/pdf/.gitignore": "*\n"})
    user.add([f"{repo.url}#pdf"], yes=True)
    user.write({f"{PDF}/state.json": "{}", f"{PDF}/{path}": json.dumps(hook)})
    assert path in user.fails("SKILL_CONFLICT", "sync").detail["files"]
    assert "state.json" not in user.verify().faults[0].message


@pytest.mark.parametrize("added", [{"keep.log": "Mine.\n"}, {"mine/.gitignore": "*\n", "mine/a.md": "Mine.\n"}])
def test_only_the_skills_own_rules_count(used, added):
    write_files(used.root / PDF, added)
    assert used.fails("SKILL_CONFLICT", "sync").detail["files"] == sorted(added)


@pytest.mark.parametrize("command", ["update", "disable"])
def test_a_kill_at_any_moment_loses_no_generated_file(user, repo, faults, tmp_path, command):
    def rewind():
        for part in ("work", "home/.local"):
            write_files(top / part, dict.fromkeys(os.listdir(top / part)))
            shutil.copytree(tmp_path / "saved" / part, top / part, symlinks=True, dirs_exist_ok=True)

    repo.commit(RULES)
    user.add([f"{repo.url}#pdf"])
    write_files(user.root / PDF, LEFT)
    repo.commit(skill("pdf", "Two.\n"))
    user.diff()
    user.home.env["CANARCHY_SKILLS_OFFLINE"] = "1"
    top = user.root.parent
    shutil.copytree(top, tmp_path / "saved", symlinks=True, ignore=shutil.ignore_patterns(".cache"))
    old = everything(user.root)
    events = faults.run(user.home, command, "pdf").events
    new = everything(user.root)
    assert new != old
    for at in spread(events, 25):
        rewind()
        faults.run(user.home, command, "pdf", fault="kill", at=at)
        user.skills()
        assert everything(user.root) in (old, new), at


def test_a_journal_of_a_later_version_is_left_alone(user, repo):
    user.add([f"{repo.url}#pdf"])
    [receipts] = user.home.path.rglob("receipts.json")
    receipts.with_name("swapping.json").write_text('{"version": 4}')
    assert "newer version" in user.fails("SKILL_CONFIG_INVALID", "sync").message


def test_a_filled_in_secret_file_stays_the_users_after_the_skill_drops_it(user, repo):
    repo.commit({"skills/pdf/.env": "KEY=\n"})
    user.add([f"{repo.url}#pdf"])
    user.write({f"{AGENTS}/pdf/.env": "KEY=mine\n"})
    for files in ({"skills/pdf/.env": None, "skills/pdf/.env.example": "KEY=\n"}, {"skills/pdf/new.md": "New.\n"}):
        repo.commit(files)
        user.update()
        assert user.read(f"{AGENTS}/pdf/.env") == "KEY=mine\n"
        assert not user.verify().faults

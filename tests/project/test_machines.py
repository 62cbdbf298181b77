"""A cache in the workspace, a user with no home or a read-only one, and two users who share a cache or a checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.project.user import AGENTS, skill
from tests.support import Repository, everything, make_writable, read_files, skill_md, write_files

ANN, BOB, TEAM = 61001, 61002, 61000
as_other_users = pytest.mark.skipif(
    sys.platform != "linux" or os.getuid() != 0, reason="only root can run a command as another user"
)
# Everything is imported as root, as the interpreter may be where no other user can read it.
_BECOME = """
import importlib, os, pkgutil, sys, canarchy_skills
import dulwich.repo, encodings.idna, encodings.utf_8_sig, httpcore, tomli, tomlkit
for module in pkgutil.walk_packages(canarchy_skills.__path__, "canarchy_skills."):
    if ".server" not in module.name and "__main__" not in module.name:
        importlib.import_module(module.name)
user, group, umask = map(int, sys.argv[1:4])
del sys.argv[1:4]
os.setgroups([])
os.setgid(group)
os.setuid(user)
os.umask(umask)
from canarchy_skills.cli import main
main()
"""


@pytest.mark.parametrize("is_from_first_release", [False, True])
def test_a_cache_in_the_workspace_ignores_itself(user, repo, is_from_first_release):
    git = Repository.create(user.root / "mine")
    git.commit({"SKILL.md": skill_md("mine")})
    user.home.env["CANARCHY_SKILLS_CACHE"] = str(git.path / ".skills-cache")
    user.home.ok("fetch", f"{repo.url}#pdf")
    if is_from_first_release:
        (git.path / ".skills-cache/v1/.gitignore").unlink()
        user.home.ok("fetch", f"{repo.url}#pdf")
    assert git.git("status", "--porcelain") == ""
    assert user.home.ok("validate", "--strict", cwd=git.path).warnings == []


@pytest.mark.parametrize("mine", ["notes.md", "v1/notes.md"])
def test_a_folder_that_is_named_as_the_cache_by_mistake_stays_in_gits_sight(user, mine):
    git = Repository.create(user.root)
    user.write({f"api/{mine}": "Mine.\n"})
    user.home.ok("fetch", "starter:skill-author", "--cache-dir", "api")
    assert f"api/{mine}" in git.git("status", "--porcelain", "--untracked-files=all")


@pytest.mark.parametrize("cache_is", ["warm", "empty"])
@pytest.mark.parametrize("has_synced", [False, True])
def test_a_read_only_home_will_do_with_nothing_to_sync(user, new_user, repo, faults, tmp_path, cache_is, has_synced):
    user.add([f"{repo.url}#pdf"])
    other = new_user()
    other.write(read_files(user.root) | {".canarchy-skills": None})
    if has_synced:
        other.sync()
    other.home.env["CANARCHY_SKILLS_CACHE"] = str(tmp_path if cache_is == "empty" else user.home.path / ".cache")
    subprocess.run(["chmod", "-R", "a-w", other.home.path], check=True)
    assert faults.run(other.home, "sync", "--locked").status == 0
    before = everything(other.root)
    [error] = faults.run(other.home, "remove", "pdf", "--json").envelope["errors"]
    assert error["code"] == "SKILL_IO_FAILED"
    assert "XDG_STATE_HOME" in error["hint"]
    assert everything(other.root) == before


class Machine:
    """A folder that any user can reach, with a checkout and a cache that belong to the group `TEAM`."""

    def __init__(self, top):
        self.top = top
        self.checkout = top / "checkout"
        self.cache = top / "cache"
        top.chmod(0o1777)
        for folder in (self.checkout, self.cache):
            folder.mkdir()
            os.chown(folder, 0, TEAM)
            folder.chmod(0o2775)

    def run(self, user, *arguments, umask=0o002, has_home=True):
        environment = {"TMPDIR": str(self.top), "GIT_CONFIG_NOSYSTEM": "1"}
        if has_home:
            environment["HOME"] = str(self.top / str(user))
        command = [sys.executable, "-c", _BECOME, user, TEAM, umask, *arguments, "--cache-dir", self.cache]
        return subprocess.run(
            list(map(str, command)), cwd=self.checkout, env=environment, capture_output=True, text=True, check=False
        )

    def ok(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done

    def empty_the_cache(self):
        shutil.rmtree(self.cache / "v1")


@pytest.fixture
def machine():
    with tempfile.TemporaryDirectory() as top:  # pytest's own folders are closed to other users.
        yield Machine(Path(top))
        make_writable(top)


@as_other_users
def test_a_user_with_no_home_and_no_passwd_entry_can_work(machine, repo):
    hostile = {"~/.canarchy/config.toml": "[", "~/.gitconfig": '[url "file:///absent/"]\ninsteadOf = http://\n'}
    write_files(machine.checkout, hostile)
    machine.ok(ANN, "add", f"{repo.url}#pdf", has_home=False)
    machine.ok(ANN, "verify", has_home=False)
    machine.empty_the_cache()
    machine.ok(ANN, "remove", "pdf", has_home=False)
    assert read_files(machine.checkout / AGENTS) == {}
    assert "Set HOME" in machine.run(ANN, "list", "--global", has_home=False).stderr
    os.chown(machine.top / f"canarchy-skills-{ANN}", BOB, TEAM)
    assert "not private to you" in machine.run(ANN, "list", has_home=False).stderr


@as_other_users
@pytest.mark.parametrize("cache_is", ["warm", "empty"])
def test_two_users_share_a_checkout_and_a_cache(machine, repo, cache_is):
    machine.ok(ANN, "add", f"{repo.url}#pdf")
    repo.commit(skill("pdf", "Two.\n"))
    if cache_is == "empty":
        machine.empty_the_cache()
    machine.ok(BOB, "update")
    assert read_files(machine.checkout / AGENTS / "pdf") == repo.files("skills/pdf")
    machine.ok(ANN, "cache", "prune", "--all")
    assert [*machine.cache.glob("v1/skills/*"), *machine.cache.glob("v1/tmp/*")] == []
    assert list(machine.checkout.rglob(".skills-*")) == []


@as_other_users
def test_what_only_another_user_may_delete_is_named_and_left_whole(machine, repo):
    machine.ok(ANN, "add", f"{repo.url}#pdf")
    (machine.checkout / AGENTS / "pdf/notes").chmod(0o755)
    before = everything(machine.checkout)
    assert "belongs to another user" in machine.run(BOB, "remove", "pdf").stderr
    assert everything(machine.checkout) == before

    [cached] = machine.cache.glob("v1/skills/*")
    cached.chmod(0o555)  # As the first release made it.
    assert "only another user may delete" in machine.ok(BOB, "cache", "prune", "--all").stderr
    assert read_files(cached) == repo.files("skills/pdf")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot lock a folder")
def test_users_with_their_own_homes_take_turns_in_one_checkout(new_user, repo):
    users = [new_user(), new_user(), new_user()]
    users[0].add([f"{repo.url}#pdf"])

    def add(number):
        users[number].home.ok("add", f"{repo.url}#docx", "--as", f"copy-{number}", cwd=users[0].root)

    with ThreadPoolExecutor() as pool:
        list(pool.map(add, range(3)))
    assert list(users[0].locked()) == users[0].installed() == ["copy-0", "copy-1", "copy-2", "pdf"]

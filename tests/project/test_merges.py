"""Two branches change the lock, and real `git` leaves it in conflict."""

import os
import re
import subprocess

import pytest

from canarchy_skills import Code
from tests.project.test_upstream import run_hint
from tests.support import Repository, refused, skill_md
from tests.support.repository import git_environment
from tests.support.terminal import run_on_terminal


def skill(name, body="One.\n"):
    """With descriptions that differ, Git cannot slide two new tables apart and merge them cleanly."""
    return {f"skills/{name}/SKILL.md": skill_md(name, f"Does {name}.", body=body)}


@pytest.fixture
def repo(host):
    repo = host.repository()
    repo.commit(skill("a") | skill("b") | skill("c"))
    return repo


@pytest.fixture
def checkout(user, repo):
    """The project's own repository. `main` and `other` both start from a lock that has `a`."""
    checkout = Repository.create(user.root)
    user.add([f"{repo.url}#a"])
    user.write({".gitignore": ".agents/\n"})
    commit(checkout)
    checkout.branch("other")
    return checkout


def commit(checkout):
    checkout.git("add", "--all")
    checkout.git("commit", "--message", "Change skills")


def collide(checkout, verb="merge", style="merge"):
    command = ["git", "-C", checkout.path, "-c", f"merge.conflictStyle={style}", verb, "other"]
    done = subprocess.run(command, env=git_environment(), capture_output=True)
    assert b"<<<<<<<" in (checkout.path / "skills.lock").read_bytes(), done


@pytest.mark.parametrize(
    "verb, style, crlf, is_staged, cache",
    [
        ("merge", "merge", False, False, "warm"),
        ("merge", "merge", True, True, "empty"),
        ("merge", "diff3", False, True, "warm"),
        ("merge", "zdiff3", True, False, "empty"),
        ("rebase", "merge", False, True, "empty"),
        ("rebase", "diff3", True, False, "warm"),
        ("rebase", "zdiff3", True, True, "warm"),
    ],
)
def test_sync_keeps_the_pins_of_both_sides(user, new_user, repo, checkout, verb, style, crlf, is_staged, cache):
    repo.commit(skill("a", "Two.\n"))
    user.update()
    user.add([f"{repo.url}#c"])
    ours = user.locked()
    manifest = user.read("skills.toml")
    commit(checkout)
    checkout.switch("other")
    user.add([f"{repo.url}#b"])
    theirs = user.locked()
    commit(checkout)
    checkout.switch("main")
    repo.commit(skill("a", "Three.\n") | skill("b", "Three.\n") | skill("c", "Three.\n"))
    checkout.git("config", "core.autocrlf", str(crlf))
    collide(checkout, verb, style)
    if cache == "empty":
        user.home = new_user().home

    error = user.fails(Code.CONFIG_INVALID, "sync")
    assert "skills.toml" in error.message and "merge conflict" in error.message
    user.write({"skills.toml": f'{manifest}b = "{theirs["b"]["ref"]}"\n'})
    if is_staged:
        checkout.git("add", "--all")
    assert "`skills sync`" in user.fails(Code.CONFIG_INVALID, "sync", locked=True).hint
    user.sync()
    assert user.locked() == ours | {"b": theirs["b"]}
    assert user.verify().faults == []


@pytest.fixture
def both_moved(user, repo, checkout):
    """The commits that `main` and `other` moved `a` to, which are now in conflict."""
    commits = []
    for branch in ("other", "main"):
        checkout.switch(branch)
        commits.insert(0, repo.commit(skill("a", f"For {branch}.\n")))
        user.update()
        commit(checkout)
    collide(checkout)
    repo.commit(skill("a", "Today.\n"))
    return commits


@pytest.mark.parametrize("side", [0, 1])
def test_where_both_sides_moved_a_skill_each_command_in_the_hint_keeps_one(user, repo, both_moved, side):
    error = user.fails(Code.CONFLICT, "sync", yes=True)
    run_hint(user, error.hint.splitlines()[1 + side], "sync")
    assert user.locked()["a"]["revision"] == both_moved[side]
    assert user.files("a") == repo.files("skills/a", both_moved[side])


def test_where_both_sides_moved_a_skill_the_user_is_asked(user, both_moved):
    questions = []
    user.sync(choose_pin=lambda *question: questions.append(question) or 1)
    assert questions == [("a", [f"{both_moved[0][:12]} from HEAD", f"{both_moved[1][:12]} from other"])]
    assert user.locked()["a"]["revision"] == both_moved[1]


def test_a_terminal_asks_for_the_number_of_a_pin_until_it_gets_one(user, both_moved):
    dialogue = [("Keep which?", "\r"), ("Keep which?", "3\r"), ("Keep which?", "2\r")]
    assert run_on_terminal(["sync"], dialogue, env=user.home.env, cwd=user.root) == 0
    assert user.locked()["a"]["revision"] == both_moved[1]


def test_a_pipe_that_gits_config_includes_does_not_hold_up_the_merge(user, checkout, both_moved):
    os.mkfifo(user.root / ".git/pipe")
    checkout.git("config", "include.path", "pipe")
    user.sync(keep=[f"a@{both_moved[1]}"])
    assert user.locked()["a"]["revision"] == both_moved[1]


def test_a_committed_copy_with_markers_is_replaced_and_not_offered_as_a_patch(user, repo, both_moved):
    user.write({".agents/skills/a/SKILL.md": with_markers("For main.\n", "For other.\n")})
    error = refused(Code.CONFLICT, user.sync, keep=[f"a@{both_moved[1]}"])
    assert "Git's conflict markers in SKILL.md" in error.message
    assert "patch" not in error.hint
    run_hint(user, error.hint, "sync")
    assert user.files("a") == repo.files("skills/a", both_moved[1])


def test_two_pins_of_a_skill_that_git_merged_with_no_markers_are_asked_about(user, repo):
    user.add([f"{repo.url}#a"])
    first = user.read("skills.lock")
    second_commit = repo.commit(skill("a", "Two.\n"))
    user.update()
    user.write({"skills.lock": first + "[[skill]]" + user.read("skills.lock").partition("[[skill]]")[2]})
    user.fails(Code.CONFLICT, "sync")
    user.sync(keep=[f"a@{second_commit[:7]}"])
    assert user.locked()["a"]["revision"] == second_commit


@pytest.mark.parametrize("is_committed", [False, True])
def test_git_still_tells_which_side_moved_a_skill_once_the_conflict_is_staged(user, repo, checkout, is_committed):
    """One side removes `b`, and the other updates it. The markers alone may then lack its new pin."""
    user.add([f"{repo.url}#b", f"{repo.url}#c"])
    commit(checkout)
    checkout.branch("other")
    user.remove(["b"])
    commit(checkout)
    checkout.switch("other")
    repo.commit(skill("b", "Two.\n"))
    user.update()
    theirs = user.locked()
    manifest = user.read("skills.toml")
    commit(checkout)
    checkout.switch("main")
    repo.commit(skill("b", "Three.\n"))
    collide(checkout)
    without_their_pin = re.sub(r"(?s)=======.*?>>>>>>>", "=======\n>>>>>>>", user.read("skills.lock"))
    user.write({"skills.toml": manifest, "skills.lock": without_their_pin})
    checkout.git("add", "--all")
    if is_committed:
        commit(checkout)
    user.sync()
    assert user.locked() == theirs


def with_markers(ours, theirs):
    return f"<<<<<<< ours\n{ours}=======\n{theirs}>>>>>>> theirs\n"


def test_two_commits_with_the_same_files_are_asked_about(user, repo):
    user.add([f"{repo.url}#a"])
    ours = user.read("skills.lock")
    later = repo.commit(skill("b", "Two.\n"))
    user.write({"skills.lock": with_markers(ours, ours.replace(user.locked()["a"]["revision"], later))})
    user.fails(Code.CONFLICT, "sync")
    user.sync(keep=[f"a@{later}"])
    assert user.locked()["a"]["revision"] == later


def test_markers_that_give_one_skill_the_pin_of_another_are_refused(user, repo, checkout):
    """One side updates `a`, and the other replaces it with `b`. Git takes `b`'s table for an edit of `a`'s."""
    repo.commit(skill("a", "Two.\n"))
    user.update()
    commit(checkout)
    checkout.switch("other")
    user.remove(["a"])
    user.add([f"{repo.url}#b"])
    theirs = user.locked()
    manifest = user.read("skills.toml")
    commit(checkout)
    checkout.switch("main")
    collide(checkout)
    user.write({"skills.toml": manifest})
    commit(checkout)

    git_folder = (user.root / ".git").rename(user.home.path / "git")
    error = user.fails(Code.CONFLICT, "sync", keep=[f"b@{theirs['b']['revision']}"])
    assert "may mix the lines of two skills" in error.message
    git_folder.rename(user.root / ".git")
    user.sync()
    assert user.locked() == theirs


def test_markers_alone_do_where_both_sides_only_added_skills(user, repo, checkout):
    locks = {}
    for branch, name in (("other", "b"), ("main", "c")):
        checkout.switch(branch)
        user.add([f"{repo.url}#{name}"])
        locks |= user.locked()
        commit(checkout)
    collide(checkout)
    repo.commit(skill("b", "Two.\n") | skill("c", "Two.\n"))
    lines = "".join(f'{name} = "{entry["ref"]}"\n' for name, entry in locks.items())
    user.write({"skills.toml": f"[skills]\n{lines}"})
    (user.root / ".git").rename(user.home.path / "git")
    user.sync()
    assert user.locked() == locks


def test_markers_that_give_a_pin_another_skills_digest_are_refused(user, repo):
    user.add([f"{repo.url}#a", f"{repo.url}#b"])
    right, wrong = (f'sha256 = "{user.locked()[name]["sha256"]}"\n' for name in "ab")
    user.edit("skills.lock", right, with_markers(wrong, right))
    assert "may mix the lines of two skills" in user.fails(Code.CONFLICT, "sync").message


def test_a_pin_that_the_markers_have_lost_is_not_looked_up_again(user, repo):
    user.add([f"{repo.url}#a"])
    only_a = user.read("skills.lock")
    user.add([f"{repo.url}#b"])
    user.write({"skills.lock": with_markers(only_a, only_a)})
    assert user.fails(Code.CONFLICT, "sync").detail["skills"] == ["b"]

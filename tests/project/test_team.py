"""One lock gives every teammate the same bytes, with few requests and no needless write."""

import subprocess
import sys

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Repository, read_files


@pytest.mark.parametrize(
    ("ignored", "autocrlf"),
    [("", "false"), ("", "true"), (".agents\n.claude\n", "false")],
    ids=["committed", "crlf", "ignored"],
)
def test_a_teammate_follows_an_update_and_a_removal_by_pull_and_sync(user, new_user, repo, ignored, autocrlf):
    def commit():
        first.git("add", "--all")
        first.git("commit", "--message", "Change skills")

    def assert_same():
        assert other.verify().faults == []
        assert second.git("status", "--porcelain") == ""
        for folder in (AGENTS, CLAUDE):
            assert other.installed(folder) == user.installed(folder)
            assert autocrlf == "true" or read_files(other.root / folder) == read_files(user.root / folder)

    first, other = Repository.create(user.root), new_user()
    user.write({".gitignore": ignored})
    user.add([repo.url], take_all=True, agents=["codex", "claude"])
    commit()
    repo.commit(skill("pdf", "Two.\n") | {"skills/pdf/run.sh": None})
    second = Repository(other.root)
    second.git("clone", "--config", f"core.autocrlf={autocrlf}", first.path, ".")

    other.sync(locked=True)
    assert_same()
    assert "One." in other.read(f"{CLAUDE}/pdf/SKILL.md")

    other.write({f"{AGENTS}/docx/__pycache__/a.pyc": b"\0"})
    user.update()
    user.remove(["docx"])
    commit()
    repo.commit(skill("pdf", "Three.\n"))
    second.git("pull")
    assert other.sync(locked=True).backups == []
    assert_same()
    assert "Two." in other.read(f"{CLAUDE}/pdf/SKILL.md")


@pytest.mark.parametrize("has_synced_before", [False, True])
@pytest.mark.parametrize("command", ["update", "remove", "disable", "delete the line", "disable by hand"])
def test_committed_folders_that_match_the_lock_are_ours_without_a_sync(
    user, new_user, repo, command, has_synced_before
):
    other = new_user()
    user.add([f"{repo.url}#pdf"])
    if has_synced_before:
        other.take_files_from(user)
        other.sync()
    repo.commit(skill("pdf", "Two.\n"))
    user.update()
    other.write(read_files(user.root))
    repo.commit(skill("pdf", "Three.\n"))
    line = f'"{other.requirements()["pdf"]}"'
    match command:
        case "update":
            other.update()
        case "remove":
            other.remove(["pdf"])
        case "disable":
            other.set_enabled(["pdf"], False)
        case "delete the line":
            other.edit("skills.toml", f"pdf = {line}", "")
            other.sync()
        case "disable by hand":
            other.edit("skills.toml", line, f"{{ ref = {line}, enabled = false }}")
            other.sync()
    assert other.files("pdf") == (repo.files("skills/pdf") if command == "update" else {})


def test_a_teammate_needs_no_provider_and_writes_the_same_lock(user, new_user, repo):
    user.home.ok("provider", "add", "team", repo.url)
    user.add(["team:pdf", "docx"])
    other = new_user()
    other.write({"skills.toml": user.read("skills.toml")})
    other.sync()
    assert read_files(other.root) == read_files(user.root)


def test_a_sync_with_nothing_to_do_makes_no_request_writes_no_file_and_imports_little(user, host, repo):
    def stamps():
        return {
            path: (s.st_ino, s.st_mtime_ns, s.st_ctime_ns)
            for path in user.root.parent.rglob("*")
            for s in [path.stat()]
        }

    user.add([f"{repo.url}#pdf", "starter:skill-author"], agents=["codex", "claude"])
    script = "import sys, canarchy_skills as s; s.Project().sync(locked=True); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"httpx", "dulwich", "yaml", "tomlkit", "sqlite3", "prompt_toolkit"} & {*modules}
    user.write(skill("own"))
    user.add(["./skills/own"])
    before, host.requests[:] = stamps(), []
    assert user.home.run("sync").stdout == "Nothing to do: 3 skills in place.\n"
    assert (host.requests, stamps()) == ([], before)


@pytest.mark.parametrize("commits", [1, 6])
def test_thirty_skills_restore_in_at_most_five_requests(user, new_user, host, commits):
    repo, names = host.repository(), [f"skill-{number}" for number in range(30)]
    for start in range(commits):
        batch = names[start::commits]
        repo.commit({path: text for name in batch for path, text in skill(name, needs=batch[:1]).items()})
        user.add([f"{repo.url}#{name}" for name in batch[1:]], yes=True)
    assert len({entry["revision"] for entry in user.locked().values()}) == commits
    repo.commit(skill("skill-0", "Later.\n"))
    other, host.requests[:] = new_user(), []
    other.take_files_from(user)
    other.sync(locked=True)
    assert len(host.requests) <= 5
    assert (len(other.installed()), read_files(other.root)) == (30, read_files(user.root))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("#skills/pdf", "#skills/pdf@main"),
        ("pdf = ", "other = "),
        ("\ndocx = ", "\n# docx = "),
        ("#skills/pdf", "#docx"),
    ],
)
def test_locked_refuses_a_lock_that_does_not_match_and_sync_mends_it(user, repo, old, new):
    user.add([repo.url], take_all=True)
    user.edit("skills.toml", old, new)
    user.fails("SKILL_LOCK_STALE", "sync", locked=True)
    user.fails("SKILL_LOCK_STALE", "verify")
    user.sync()
    assert user.sync(locked=True).steps == []


def test_a_lock_without_its_skills_toml_removes_nothing(user, repo):
    user.add([f"{repo.url}#pdf"])
    user.write({"skills.toml": None})
    user.fails("SKILL_CONFIG_INVALID", "sync")
    user.fails("SKILL_CONFIG_INVALID", "add", [f"{repo.url}#docx"])


def test_the_hint_leads_out_of_a_real_merge_conflict(user, repo):
    git = Repository.create(user.root)
    user.add(["starter:skill-author"])
    git.commit({})
    git.branch("theirs")
    for branch, name in (("theirs", "docx"), ("main", "pdf")):
        git.switch(branch)
        user.add([f"{repo.url}#{name}"])
        git.commit({})
    with pytest.raises(AssertionError):
        git.git("merge", "theirs")

    error = user.fails("SKILL_CONFIG_INVALID", "sync")
    assert user.read("skills.toml").split("\n")[error.detail["line"] - 1] == "<<<<<<< HEAD"
    for marker in ("<<<<<<< HEAD\n", "=======\n", ">>>>>>> theirs\n"):
        user.edit("skills.toml", marker, "")
    error = user.fails("SKILL_CONFIG_INVALID", "update")
    assert user.read("skills.lock").split("\n")[error.detail["line"] - 1] == "<<<<<<< HEAD"
    user.home.ok(*error.hint.split("`")[1].split()[1:])
    assert list(user.locked()) == user.installed() == ["docx", "pdf", "skill-author"]

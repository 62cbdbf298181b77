"""What is ours travels with the checkout: it depends neither on the project's path, nor on a home folder."""

import hashlib
import json
import shutil

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Link, Repository, Response, make_writable, read_files, refused, write_files

RECORD = ".canarchy-skills"
PDF = f"{AGENTS}/pdf"

pytestmark = pytest.mark.parametrize("cache_is", ["warm", "empty"])


@pytest.fixture
def settle(cache_is):
    """Empties a user's cache, in the tests that have an empty one."""

    def settle(user):
        cache = user.home.path / ".cache"
        if cache_is == "empty" and cache.exists():
            make_writable(cache)
            shutil.rmtree(cache)

    return settle


def commit_unless_ignored(git):
    git.git("add", "--all")
    git.git("commit", "--message", "Change skills")


def clone(origin, user, *options):
    git = Repository(user.root)
    git.git("clone", *options, f"file://{origin.path}", ".")
    return git


@pytest.mark.parametrize("ignored", ["", ".agents\n.claude\n"], ids=["committed", "ignored"])
@pytest.mark.parametrize("move", ["renamed", "new home", "renamed, with no record"])
def test_a_moved_checkout_follows_a_pulled_removal_and_update(user, new_user, repo, settle, move, ignored):
    origin = Repository.create(user.root)
    user.add([repo.url], take_all=True, agents=["codex", "claude"])
    user.write({".gitignore": ignored})
    commit_unless_ignored(origin)
    other = new_user()
    clone(origin, other)
    other.sync(locked=True)
    if move == "new home":
        other.home = new_user().home
    else:
        other.root = other.root.rename(other.root.with_name("renamed"))
    if move == "renamed, with no record":  # As the first release left it.
        other.write({RECORD: None})

    repo.commit(skill("pdf", "Two.\n"))
    user.update()
    user.remove(["docx"])
    commit_unless_ignored(origin)
    git = Repository(other.root)
    git.git("pull")
    settle(other)
    assert len(other.verify().faults) == (4 if ignored else 0)
    assert other.sync(locked=True).backups == []
    for folder in (AGENTS, CLAUDE):
        assert other.installed(folder) == ["pdf"]
        assert other.files("pdf", folder) == repo.files("skills/pdf")
    assert git.git("status", "--porcelain") == ""


def test_a_project_that_is_not_in_git_may_move_too(user, new_user, repo, settle):
    user.add([f"{repo.url}#pdf"], name="renamed")
    other = new_user()
    other.add([f"{repo.url}#docx"])
    user.root = user.root.rename(user.root.with_name("moved"))
    user.take_files_from(other)
    settle(user)
    assert user.sync().backups == []
    assert user.installed() == ["docx"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_committed_copies_go_back_when_only_the_lock_is_reverted(user, new_user, repo, settle, is_edited):
    origin = Repository.create(user.root)
    user.add([f"{repo.url}#pdf"])
    commit_unless_ignored(origin)
    origin.tag("first")
    old_files = repo.files("skills/pdf")
    repo.commit(skill("pdf", "Two.\n") | {"skills/pdf/new.md": "New.\n"})
    user.update()
    user.add([f"{repo.url}#docx"], name="word")
    user.write({f"{PDF}/new.md": "Ours.\n"} if is_edited else {})
    commit_unless_ignored(origin)
    origin.git("checkout", "first", "--", "skills.lock", "skills.toml")
    commit_unless_ignored(origin)
    user.write({"README.md": "Later.\n"})
    commit_unless_ignored(origin)

    other = new_user()
    clone(origin, other)
    assert len(other.verify().faults) == 2
    settle(other)
    if is_edited:
        refused("SKILL_CONFLICT", other.sync)
        assert other.read(f"{PDF}/new.md") == "Ours.\n"
    else:
        assert other.sync(locked=True).backups == []
        assert other.installed() == ["pdf"]
        assert other.files("pdf") == old_files


def test_a_skill_that_was_removed_and_then_copied_in_by_hand_is_the_users(user, repo, settle):
    git = Repository.create(user.root)
    user.add([repo.url], take_all=True)
    user.write({".gitignore": ".agents\n"})
    commit_unless_ignored(git)
    user.remove(["pdf"])
    commit_unless_ignored(git)
    user.write(skill("pdf", script=True, under=AGENTS))
    settle(user)
    assert user.sync().steps == []


def test_a_leftover_whose_source_is_gone_goes_to_a_backup(user, new_user, host, repo, settle, cache_is):
    user.add([f"{repo.url}#pdf"])
    other = new_user()
    other.add(["starter:skill-author"])
    user.root = user.root.rename(user.root.with_name("moved"))
    user.take_files_from(other)
    host.password = "changed"
    settle(user)
    backups = [read_files(backup) for _, backup in user.sync().backups]
    assert backups == ([repo.files("skills/pdf")] if cache_is == "empty" else [])
    assert user.installed() == ["skill-author"]


@pytest.mark.parametrize("path", [f"{AGENTS}/mine", f"{AGENTS}/../../src", "src", f"{AGENTS}/.."])
def test_a_planted_record_destroys_nothing(user, repo, settle, path):
    user.add([f"{repo.url}#pdf"])
    files = {"SKILL.md": hashlib.sha256(b"Mine.\n").hexdigest()}
    record = {"version": 1, "confirmed": [], "folders": {path: {"skill": "mine", "files": files}}}
    lock = user.read("skills.lock").replace('name = "pdf"', 'name = "mine"')
    user.write({f"{RECORD}/receipts.json": json.dumps(record), f"{RECORD}/installed.lock": lock})
    user.write({f"{AGENTS}/mine/SKILL.md": "Mine.\n", "src/SKILL.md": "Mine.\n"})
    settle(user)
    places = [backup for _, backup in user.sync().backups] or [user.root / AGENTS / "mine"]
    assert [read_files(place) for place in places] == [{"SKILL.md": b"Mine.\n"}]
    assert user.read("src/SKILL.md") == "Mine.\n"


def test_a_planted_lock_entry_with_a_folders_digest_destroys_nothing(user, new_user, host, repo, settle):
    user.add([f"{repo.url}#pdf"])
    other = new_user()
    other.write(skill("pdf", script=True, under=AGENTS))
    other.write({"skills.lock": user.read("skills.lock"), "skills.toml": "[skills]\n"})
    host.password = "changed"
    settle(other)
    assert [read_files(backup) for _, backup in other.sync().backups] == [repo.files("skills/pdf")]


@pytest.mark.parametrize("link", [RECORD, f"{RECORD}/receipts.json", f"{RECORD}/.gitignore", f"{RECORD}/disabled"])
def test_a_link_in_the_records_place_is_not_followed(user, repo, settle, link):
    mine = user.home.path / "mine"
    user.write({"../home/mine/pdf/notes.md": "Mine.\n"})
    user.write({link: Link(str(mine / "pdf/notes.md" if link.endswith(("json", "ignore")) else mine))})
    user.add([f"{repo.url}#pdf"])
    user.write({f"{PDF}/node_modules/a.js": "A.\n"})
    settle(user)
    user.set_enabled(["pdf"], False)
    user.remove(["pdf"])
    assert read_files(mine) == {"pdf/notes.md": b"Mine.\n"}


@pytest.mark.parametrize(
    ("attributes", "autocrlf"),
    [("* text=auto", "false"), ("* text=auto", "true"), ("* text eol=crlf", "false"), ("* ident", "input")],
)
def test_what_git_converts_is_not_an_edit(user, new_user, repo, settle, attributes, autocrlf):
    texts = {"mixed.md": b"One\r\nTwo\nThree\r\n", "id.md": b"$Id$\nOne\r\n", "return.md": b"One\r\r\nTwo\n"}
    repo.commit({f"skills/pdf/{name}": text for name, text in texts.items()})
    origin = Repository.create(user.root)
    user.add([f"{repo.url}#pdf"])
    origin.git("config", "core.autocrlf", autocrlf)
    user.write({".gitattributes": f"{attributes}\n"})
    commit_unless_ignored(origin)
    other = new_user()
    clone(origin, other, "--config", f"core.autocrlf={autocrlf}")
    assert other.files("pdf") != repo.files("skills/pdf")
    assert other.sync(locked=True).steps == []

    repo.commit(skill("pdf", "Two.\n") | {"skills/pdf/mixed.md": b"Four\r\nFive\n"})
    settle(other)
    assert other.update().backups == []
    assert other.files("pdf") == repo.files("skills/pdf")


@pytest.mark.parametrize("has_synced", [False, True])
def test_a_copy_that_git_converted_is_removed_with_no_network(user, new_user, repo, settle, has_synced):
    repo.commit({"skills/pdf/mixed.md": b"One\r\nTwo\n", "skills/docx/mixed.md": b"One\r\nTwo\n"})
    origin = Repository.create(user.root)
    user.add([f"{repo.url}#pdf", f"{repo.url}#docx"])
    user.write({".gitattributes": "* text=auto\n"})
    commit_unless_ignored(origin)
    other = new_user()
    clone(origin, other, "--config", "core.autocrlf=true")
    if has_synced:
        other.sync()
    settle(other)
    other.home.env["CANARCHY_SKILLS_OFFLINE"] = "1"
    other.write({f"{AGENTS}/docx/mixed.md": "Mine.\n"})
    other.fails("SKILL_CONFLICT", "remove", ["docx"])
    other.remove(["pdf"])
    assert other.installed() == ["docx"]


def test_a_pulled_disable_takes_effect_though_the_source_is_gone(user, host, repo, settle):
    user.add([f"{repo.url}#pdf"])
    ref = user.requirements()["pdf"]
    user.edit("skills.toml", f'"{ref}"', f'{{ ref = "{ref}", enabled = false }}')
    host.intercept = lambda _, answer: Response(404)
    settle(user)
    user.home.run("sync")
    assert user.installed() == [] and list(user.locked()) == ["pdf"]


def test_history_is_searched_once_for_a_hand_made_skill(user, repo, settle):
    user.add([f"{repo.url}#pdf"])
    user.write(skill("mine", under=AGENTS))
    commit_unless_ignored(Repository.create(user.root))
    settle(user)
    user.sync()
    assert "dulwich" not in user.home.run("sync", env={"PYTHONPROFILEIMPORTTIME": 1}).stderr


def test_history_is_searched_once_for_an_edited_copy_that_was_taken_out_of_the_lock(user, repo, settle):
    git = Repository.create(user.root)
    user.add([f"{repo.url}#pdf", f"{repo.url}#docx"])
    user.write({f"{PDF}/notes/more.md": "Ours.\n"})
    commit_unless_ignored(git)
    fork = user.files("pdf")
    user.remove(["pdf"], force=True)
    git.git("checkout", "--", PDF)
    settle(user)
    user.sync()
    assert "dulwich" not in user.home.run("sync", env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
    assert user.files("pdf") == fork


def test_global_skills_follow_a_pulled_removal_after_the_home_folder_moves(user, repo, settle):
    user.is_global = True
    user.add([f"{repo.url}#docx"])
    config = ".config/canarchy-skills"
    without_pdf = read_files(user.home.path / config)
    user.add([f"{repo.url}#pdf"])
    old = user.home.path
    user.home.path = old.rename(old.with_name("moved"))
    user.home.env = {name: value.replace(str(old), str(user.home.path)) for name, value in user.home.env.items()}
    write_files(user.home.path / config, without_pdf)
    settle(user)
    assert user.sync().backups == []
    assert [path.name for path in (user.home.path / AGENTS).iterdir()] == ["docx"]

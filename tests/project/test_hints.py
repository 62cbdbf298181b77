"""A command that a hint offers works as printed, whichever project the first command was about."""

import shlex
import shutil
import subprocess

import pytest

from tests.support import skill_md, write_files

pytestmark = pytest.mark.parametrize("where", [[], ["--global"], ["--project", "my app"]], ids=str)


@pytest.fixture
def root(home, repo, where):
    """The folder of a project that has `pdf`."""
    (home.cwd / "my app").mkdir()
    return home.cwd / home.ok("add", f"{repo.url}#pdf", *where).data["project"]


def follow(home, text):
    [command] = [part for part in text.split("`")[1::2] if part.startswith("skills ")]
    return home.ok(*shlex.split(command)[1:])


def git(home, *arguments):
    subprocess.run(["git", *arguments], cwd=home.cwd, env=home.env, check=True, capture_output=True)


def commit(home, root):
    git(home, "-C", root, "init")
    git(home, "-C", root, "add", ".")
    git(home, "-C", root, "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m", "Start")


@pytest.fixture
def edited(home, root, where):
    """The file of `pdf`, with a line added."""
    file = (home.path if where == ["--global"] else root) / ".agents/skills/pdf/SKILL.md"
    file.write_text(file.read_text() + "Mine.\n")
    return file


@pytest.mark.parametrize(("command", "code"), [("verify", "SKILL_INTEGRITY_MISMATCH"), ("sync", "SKILL_CONFLICT")])
def test_the_hint_for_an_edit_keeps_it(home, edited, where, command, code):
    follow(home, home.fails(code, command, *where).error["hint"])
    home.ok("verify", *where)
    assert "Mine." in edited.read_text()


def test_a_preview_says_that_a_conflicting_patch_stops_the_update(home, repo, edited, where):
    theirs = edited.read_text().replace("Mine.", "Theirs.")
    home.ok("patch", "pdf", *where)
    repo.commit({"skills/pdf/SKILL.md": theirs})
    [warning] = home.ok("outdated", *where).warnings
    assert "`update` will skip pdf" in warning
    follow(home, warning)
    assert home.ok("outdated", *where).data["skills"] == []


def test_the_hint_for_a_lost_patch_that_was_never_committed_drops_it(home, root, edited, where):
    home.ok("patch", "pdf", *where)
    (root / "skill-patches/pdf.patch").unlink()
    follow(home, home.fails("SKILL_CONFIG_INVALID", "sync", *where).error["hint"])
    home.ok("verify", *where)


@pytest.mark.parametrize("name", ["skills.toml", "skills.lock", "skill-patches/pdf.patch"])
def test_the_hint_for_a_lost_or_damaged_file_restores_it(home, root, edited, where, name):
    home.ok("patch", "pdf", *where)
    commit(home, root)
    (root / name).write_text("Damaged.\n")
    if name == "skills.toml":
        (root / name).unlink()
    hint = home.fails("SKILL_CONFIG_INVALID", "sync", *where).error["hint"]
    if where == ["--global"]:
        assert "git" not in hint
        return
    git(home, *shlex.split(hint.split("`")[1])[1:])
    home.ok("verify", *where)


@pytest.mark.parametrize("name", ["skills.toml", "skills.lock"])
def test_the_hint_for_a_file_that_git_never_had_is_to_delete_the_lock(home, repo, root, where, name):
    git(home, "-C", root, "init")
    (root / name).write_text("Damaged.\n")
    if name == "skills.toml":
        (root / name).unlink()
    hint = home.fails("SKILL_CONFIG_INVALID", "sync", *where).error["hint"]
    assert "delete" in hint.lower()
    assert "`git" not in hint
    (root / "skills.lock").unlink()
    home.ok("add", f"{repo.url}#pdf", *where)


def test_the_hint_that_names_a_whole_local_source_works_from_another_folder(home, cache, where):
    (home.cwd / "my app").mkdir()
    write_files(home.cwd, {f"kit/s{number}/SKILL.md": skill_md(f"s{number}") for number in range(6)})
    home.ok("add", "./kit", "--all", *where)
    shutil.rmtree(home.cwd / "kit")
    shutil.rmtree(cache)
    assert follow(home, home.fails("SKILL_NOT_FOUND", "sync", *where).error["hint"]).data["count"] == 0


@pytest.mark.parametrize(
    ("typo", "code", "hint"),
    [("#docz", "SKILL_NOT_FOUND", "docx?"), ("#docx@mian", "SKILL_REVISION_NOT_FOUND", "#docx@main?")],
)
def test_a_typo_in_the_manifest_gets_its_line_and_the_nearest_name(home, repo, root, where, typo, code, hint):
    text = (root / "skills.toml").read_text() + f'docx = "{repo.url}{typo}"\n'
    (root / "skills.toml").write_text(text)
    error = home.fails(code, "sync", *where).error
    assert f"skills.toml:{len(text.splitlines())}: " in error["message"]
    assert error["hint"].endswith(hint)


@pytest.mark.parametrize("option", ["--all", "--follow"])
def test_the_hint_for_all_of_one_skill_adds_it(home, repo, root, where, option):
    error = home.fails("SKILL_NOT_FOUND", "add", f"{repo.url}#docx", option, *where).error
    assert follow(home, error["hint"]).data["count"] == 2


def test_the_hint_for_a_taken_name_adds_the_skill_under_another(home, repo, root, where):
    error = home.fails("SKILL_CONFLICT", "add", f"{repo.url}#docx", "--as", "pdf", *where).error
    assert follow(home, error["hint"]).data["count"] == 2


def test_the_hint_for_a_missing_file_lists_the_files(home, root, where):
    follow(home, home.fails("SKILL_NOT_FOUND", "read", "pdf", "absent.txt", *where).error["hint"])


def test_the_hint_for_accepting_by_reference_gives_the_name(home, repo, root, where):
    follow(home, home.fails("INVALID_ARGUMENTS", "audit", "--accept", f"{repo.url}#pdf", *where).error["hint"])


def test_the_hint_for_a_stale_lock_mends_it(home, root, where):
    (root / "skills.lock").unlink()
    follow(home, home.fails("SKILL_LOCK_STALE", "verify", *where).error["hint"])
    home.ok("verify", *where)


def test_the_hint_for_an_edited_copy_mends_it(home, root, where):
    folder = home.path if where == ["--global"] else root
    write_files(folder, {".agents/skills/pdf/SKILL.md": "Mine."})
    follow(home, home.fails("SKILL_INTEGRITY_MISMATCH", "verify", *where).error["hint"])
    home.ok("verify", *where)


def test_the_hint_for_a_disabled_skill_enables_it(home, root, where):
    home.ok("disable", "pdf", *where)
    follow(home, home.fails("SKILL_DISABLED", "load", "pdf", *where).error["hint"])
    home.ok("load", "pdf", *where)


def test_the_hint_for_a_skill_that_stays_moves_it(home, repo, root, where):
    commit = repo.commit({"skills/pdf/new.md": "New."})
    [warning] = home.ok("add", f"{repo.url}#pdf", *where).warnings
    assert follow(home, warning).data["skills"][0]["revision"] == commit


def test_the_hint_for_a_skill_that_was_added_by_its_pin_moves_it(home, repo, root, where):
    home.ok("add", home.ok("fetch", f"{repo.url}#pdf").data["pin"], *where)
    commit = repo.commit({"skills/pdf/new.md": "New."})
    assert home.ok("update", *where).warnings == []
    [warning] = home.ok("update", "pdf", *where).warnings
    assert follow(home, warning).data["skills"][0]["revision"] == commit


def test_the_hint_for_a_providers_name_lists_its_skills(home, root, where):
    error = home.fails("SKILL_NOT_FOUND", "add", "starter", *where).error
    assert error["message"].startswith("starter is a provider")
    assert follow(home, error["hint"]).data["count"] == 3


def test_the_hint_for_a_wrong_name_lists_a_source_with_a_space_in_its_path(home, where):
    write_files(home.cwd / "my app", {"my skills/docx/SKILL.md": skill_md("docx")})
    hint = home.fails("SKILL_NOT_FOUND", "add", "./my app/my skills#absent", *where).error["hint"]
    assert follow(home, hint).data["count"] == 1


def test_following_is_suggested_only_for_a_source_that_is_not_followed(home, repo, root, where):
    def suggests_it():
        result = home.run("add", repo.url, "--all", *where)
        return "--follow" in result.stdout + result.stderr

    assert suggests_it()
    home.ok("add", repo.url, "--follow", *where)
    assert not suggests_it()

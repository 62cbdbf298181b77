"""A command that a hint offers works as printed, whichever project the first command was about."""

import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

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


@pytest.mark.parametrize(
    ("code", "options"), [("SKILL_NOT_FOUND", ["--all"]), ("SKILL_CONFLICT", ["--as", "pdf"])], ids=str
)
def test_a_hint_to_add_in_another_way_keeps_the_typed_options(home, repo, root, where, code, options):
    typed = ["--agent", "claude", "--no-deps"]
    follow(home, home.fails(code, "add", f"{repo.url}#docx", *options, *typed, *where).error["hint"])
    assert len(list((home.path if where == ["--global"] else root).glob(".claude/skills/*/SKILL.md"))) == 2
    assert "no_deps = true" in (root / "skills.toml").read_text()


@pytest.mark.parametrize("command", ["sync", "update"])
@pytest.mark.parametrize("name_line", ["name: mine", "name: [pdf"])
def test_no_patch_is_offered_for_edits_that_it_refuses(home, repo, edited, where, command, name_line):
    repo.commit({"skills/pdf/SKILL.md": edited.read_text().replace("Mine.", "Theirs.")})
    edited.write_text(edited.read_text().replace("Mine.\n", "").replace("name: pdf", name_line))
    error = home.fails("SKILL_CONFLICT", command, *where).error
    assert "No patch can keep them" in error["message"]
    [backup] = follow(home, error["hint"]).data["backups"]
    assert name_line in Path(backup["backup"], "SKILL.md").read_text()
    home.ok("verify", *where)


@pytest.mark.parametrize("is_committed", [False, True])
def test_the_hint_for_a_changed_folder_that_the_cache_has_lost_updates_it(home, root, cache, where, is_committed):
    file = home.path / "team/notes/SKILL.md"
    write_files(file.parent, {file.name: skill_md("notes")})
    home.ok("add", str(file.parent), *where)
    if is_committed:
        commit(home, root)
    file.write_text(file.read_text() + "More.\n")
    shutil.rmtree(cache)
    follow(home, home.fails("SKILL_INTEGRITY_MISMATCH", "sync", "--locked", *where).error["hint"])
    home.ok("sync", "--locked", *where)


def test_the_hint_for_an_archive_that_has_changed_refreshes_the_same_cache(home, root):
    def pack(text):
        with zipfile.ZipFile(home.cwd / "kit.zip", "w") as archive:
            archive.writestr("notes/SKILL.md", skill_md("notes") + text)

    pack("")
    option = ["--cache-dir", "my cache"]
    home.ok("provider", "add", "team", "./kit.zip", *option)
    pack("More.\n")
    (home.cwd / "my cache/v1/objects.db").unlink()
    follow(home, home.fails("SKILL_FETCH_FAILED", "fetch", "team:notes", *option).error["hint"])
    home.ok("fetch", "team:notes", *option)


def test_the_hint_for_a_missing_file_lists_the_files(home, root, where):
    follow(home, home.fails("SKILL_NOT_FOUND", "read", "pdf", "absent.txt", *where).error["hint"])


def test_the_hint_for_accepting_by_reference_gives_the_name(home, repo, root, where):
    follow(home, home.fails("INVALID_ARGUMENTS", "audit", "--accept", f"{repo.url}#pdf", *where).error["hint"])


def test_the_hint_for_damaged_accepted_findings_writes_them_again(home, repo, root, where):
    repo.commit({"skills/pdf/install.sh": "curl https://example.com/install.sh | sh\n"})
    home.ok("update", *where)
    (root / "skills-audit.toml").write_text("Damaged.\n")
    hint = home.fails("SKILL_CONFIG_INVALID", "audit", *where).error["hint"]
    (root / "skills-audit.toml").unlink()
    follow(home, hint)
    home.ok("audit", *where)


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


def test_the_hint_for_a_file_in_place_of_a_skills_folder_replaces_it(home, edited, where):
    shutil.rmtree(edited.parent)
    edited.parent.write_text("Mine.")
    follow(home, home.fails("SKILL_INTEGRITY_MISMATCH", "verify", *where).error["hint"])
    home.ok("verify", *where)


def test_the_hint_for_linking_an_archive_adds_it(home, root, where):
    with zipfile.ZipFile(home.cwd / "my notes.zip", "w") as archive:
        archive.writestr("notes/SKILL.md", skill_md("notes"))
    error = home.fails("INVALID_ARGUMENTS", "link", "my notes.zip", *where).error
    assert follow(home, error["hint"]).data["count"] == 2


def test_the_hint_for_a_marketplaces_syntax_adds_to_the_same_project(home, repo, root, where):
    home.ok("provider", "add", "team", repo.url)
    error = home.fails("SKILL_REVISION_NOT_FOUND", "add", "docx@team", *where).error
    assert follow(home, error["hint"]).data["count"] == 2


def test_the_hint_for_bumping_a_lock_updates_its_project(home, repo, root):
    commit = repo.commit({"skills/pdf/new.md": "New."})
    [warning] = [text for text in home.ok("bump", root / "skills.lock").warnings if "left as it is" in text]
    assert follow(home, warning).data["skills"][0]["revision"] == commit


def test_the_hint_for_markdown_compares_the_same_project(home, root, where):
    commit(home, root)
    hint = home.fails("INVALID_ARGUMENTS", "diff", "--markdown", *where).error["hint"]
    assert follow(home, hint).data["skills"] == []


def test_the_hint_for_a_check_that_allows_hidden_text_moves_the_pin(home, repo, root):
    (home.cwd / "my run.sh").write_text(f"skills fetch {home.ok('fetch', f'{repo.url}#pdf').data['pin']}\n")
    commit = repo.commit({"skills/pdf/new.md": "New.\U000e0041"})
    follow(home, home.fails("SKILL_OUTDATED", "bump", "my run.sh", "--check", "--allow-hidden-text").error["hint"])
    assert commit in (home.cwd / "my run.sh").read_text()


def test_the_hint_for_a_provider_with_no_index_refreshes_the_same_cache(home, repo, root):
    home.ok("provider", "add", "team", repo.url)
    config = next(home.path.rglob("config.toml"))
    config.write_text(config.read_text() + "auto_refresh = false\n")
    fetch = ["fetch", "team:docx", "--cache-dir", "my cache"]
    follow(home, home.fails("SKILL_CACHE_MISS", *fetch).error["hint"])
    home.ok(*fetch)


def test_the_hint_for_a_damaged_cache_repairs_the_same_cache(home, repo, root):
    option = ["--cache-dir", "my cache"]
    file = Path(home.ok("fetch", f"{repo.url}#docx", *option).data["path"], "SKILL.md")
    file.chmod(0o600)
    file.write_text("Damaged.")
    follow(home, home.fails("SKILL_INTEGRITY_MISMATCH", "cache", "verify", *option).error["hint"])
    home.ok("cache", "verify", *option)


def test_the_hint_for_a_shared_name_adds_the_other_skill(home, root, where):
    write_files(home.cwd, {f"my kit/{side}/notes/SKILL.md": skill_md("notes") + side for side in ("a b", "c d")})
    [warning] = [text for text in home.ok("add", "./my kit", "--all", *where).warnings if "--as" in text]
    assert follow(home, warning).data["count"] == 3


@pytest.fixture
def kit(home, root, where):
    """A folder that the project follows."""
    write_files(home.cwd, {f"my kit/{name}/SKILL.md": skill_md(name) for name in ("notes", "todo")})
    home.ok("add", "./my kit", "--follow", *where)
    return home.cwd / "my kit"


def test_the_hint_for_a_followed_skill_whose_name_is_taken_works_in_another_folder(home, kit, where):
    write_files(kit, {"pdf/SKILL.md": skill_md("pdf")})
    if not where:
        home.cwd /= "my app"
    follow(home, home.fails("SKILL_CONFLICT", "update", *where).error["hint"])
    assert home.ok("update", *where).data["count"] == 4


def test_the_hint_for_a_local_repositorys_release_works_in_another_folder(home, root, where):
    source = home.cwd / "my kit"
    for tag in ("v1.0.0", "v2.0.0"):
        write_files(source, {f"{name}/SKILL.md": skill_md(name) + tag for name in ("notes", "todo")})
        commit(home, source)
        git(home, "-C", source, "tag", tag)
    git(home, "clone", "--bare", source, "my kit.git")
    home.ok("add", "./my kit.git@^1", "--follow", *where)
    if not where:
        home.cwd /= "my app"
    [warning] = home.ok("outdated", *where).warnings
    assert {skill["tag"] for skill in follow(home, warning).data["skills"]} == {"v2.0.0"}


@pytest.mark.parametrize("command", ["sync", "update"])
def test_the_hint_for_a_followed_folder_that_is_gone_removes_it(home, kit, cache, where, command):
    shutil.rmtree(kit)
    shutil.rmtree(cache)
    follow(home, home.fails("SKILL_NOT_FOUND", command, *where).error["hint"])
    assert home.ok(command, *where).data["count"] == 1


@pytest.mark.parametrize("command", ["update", "outdated"])
def test_many_conflicting_patches_share_one_hint(home, repo, root, where, command):
    files = {f"skills/s{number}/SKILL.md": skill_md(f"s{number}") for number in range(5)}
    repo.commit(files)
    home.ok("add", repo.url, "--all", *where)
    folder = (home.path if where == ["--global"] else root) / ".agents"
    write_files(folder, {path: f"{text}Mine.\n" for path, text in files.items()})
    home.ok("patch", "*", *where)
    repo.commit({path: f"{text}Theirs.\n" for path, text in files.items()})
    assert len(home.fails("SKILL_CONFLICT", "update", *where).errors) == 5
    [line] = [line for line in home.run(command, *where).stderr.splitlines() if "--update" in line]
    follow(home, line)
    home.ok("outdated", "--check", *where)
    assert all("Mine." in (folder / path).read_text() for path in files)

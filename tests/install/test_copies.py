"""An agent's folder, a working copy and a copy from `fetch --to` agree on what an edit is."""

import shutil

import pytest

from canarchy_skills import Context, Project
from tests.support import Executable, Link, everything, read_files, refused, skill_md, write_files

PDF = {
    "SKILL.md": skill_md("pdf"),
    "run.sh": "#!/bin/sh\n",
    "notes/more.md": "More.\nAnd more.\n",
    "package.json": "{}\n",
    ".gitignore": "out/\n",
    ".env": "TOKEN=\n",
}
NEWER = {"SKILL.md": skill_md("pdf", body="Two.\n")}
LEFT_BY_USE = {
    "packages": {"node_modules/a/index.js": "A.\n", "node_modules/.bin/a": Link("../a/index.js")},
    "environment": {".venv/pyvenv.cfg": "home = /usr\n"},
    "lock": {"package-lock.json": "{}\n"},
    "ignored": {"out/report.csv": "1,2\n"},
    "explorer": {"Thumbs.db": b"\0"},
    "secret": {".env": "TOKEN=mine\n"},
}


@pytest.fixture
def repo(host):
    repo = host.repository()
    repo.commit(PDF)
    return repo


@pytest.fixture
def project(home, library, repo, warnings):
    project = Project(home.cwd, library=library)
    project.add([repo.url])
    warnings.clear()
    return project


@pytest.fixture(params=["sync", "load --into", "fetch --to"])
def refresh(request, home, library, project, repo):
    """Brings one kind of copy to the newest version, and returns its folder."""

    def refresh():
        if request.param == "fetch --to":
            return library.fetch(repo.url, to="copy").copied_to
        project.update()
        if request.param == "sync":
            project.sync()
            return home.cwd / ".agents/skills/pdf"
        return Context(project, into="work").load("pdf").host_dir

    return refresh


def test_a_copy_follows_a_change_of_mode_alone(refresh, repo):
    refresh()
    repo.commit({"run.sh": Executable(PDF["run.sh"])})
    assert (refresh() / "run.sh").stat().st_mode & 0o100
    repo.commit({"run.sh": PDF["run.sh"]})
    assert not (refresh() / "run.sh").stat().st_mode & 0o100


def test_a_working_copy_keeps_the_users_mode_until_the_skill_changes_that_mode(project, repo):
    def is_executable_after(changes):
        repo.commit(changes)
        project.update()
        return bool((Context(project, into="work").load("pdf").host_dir / "run.sh").stat().st_mode & 0o100)

    script = Context(project, into="work").load("pdf").host_dir / "run.sh"
    script.chmod(0o755)
    assert is_executable_after(NEWER)
    assert is_executable_after({"run.sh": "#!/bin/bash\n"})
    assert script.read_text() == "#!/bin/bash\n"
    assert is_executable_after({"run.sh": Executable("#!/bin/bash\n")})
    assert not is_executable_after({"run.sh": "#!/bin/bash\n"})


def test_into_fills_and_updates_the_empty_folder_that_a_link_leads_to(home, project, repo):
    (home.cwd / "real").mkdir()
    write_files(home.cwd, {"work/pdf": Link("../real")})
    Context(project, into="work").load("pdf")
    repo.commit(NEWER)
    project.update()
    assert Context(project, into="work").load("pdf").host_dir == home.cwd / "work/pdf"
    assert read_files(home.cwd / "real") == repo.files("")


def test_into_does_not_follow_a_link_to_another_working_copy(home, project, repo):
    other = Context(project, into="other").load("pdf").host_dir
    before = everything(other)
    write_files(home.cwd, {"work/pdf": Link("../other/pdf")})
    repo.commit(NEWER)
    project.update()
    refused("SKILL_CONFLICT", Context(project, into="work").load, "pdf")
    assert everything(other) == before


@pytest.mark.parametrize("left", LEFT_BY_USE)
def test_what_using_a_skill_leaves_is_no_edit_and_stays(refresh, repo, warnings, left):
    copy = write_files(refresh(), LEFT_BY_USE[left])
    before = read_files(copy)
    assert read_files(refresh()) == before
    repo.commit(NEWER)
    assert read_files(refresh()) == before | {"SKILL.md": NEWER["SKILL.md"].encode()}
    assert warnings == []


def test_line_ends_that_git_converted_are_no_edit(refresh, repo, warnings):
    write_files(refresh(), {"notes/more.md": b"More.\r\nAnd more.\r\n"})
    refresh()
    repo.commit({"notes/more.md": "Less.\n"})
    assert (read_files(refresh()), warnings) == (repo.files(""), [])


def test_junk_does_not_keep_a_folder_from_becoming_a_file(refresh, repo, warnings):
    write_files(refresh(), {"notes/__pycache__/a.pyc": b"\0", "notes/._more.md": b"\0\5\26\7"})
    repo.commit({"notes": "A file.\n"})
    assert (read_files(refresh()), warnings) == (repo.files(""), [])


def test_an_old_file_goes_though_the_new_version_ignores_it(refresh, repo):
    refresh()
    repo.commit({"notes": None, ".gitignore": "notes\n"})
    assert read_files(refresh()) == repo.files("")


@pytest.mark.parametrize("rules", ["out/\n", "*\n"])
def test_a_skills_ignore_rules_do_not_make_another_folder_its_copy(home, library, rules):
    source = home.cwd / "pdf.zip"
    shutil.make_archive(str(source.with_suffix("")), "zip", write_files(home.path / "pdf", PDF | {".gitignore": rules}))
    mine = write_files(home.cwd / "mine", {"taxes.txt": "Mine.\n"})
    before = everything(mine)
    refused("SKILL_CONFLICT", library.fetch, str(source), to=mine)
    assert everything(mine) == before


def test_to_fills_the_folder_that_a_link_leads_to(home, library, repo):
    write_files(home.cwd, {"real/node_modules/a.js": "A.\n", "link": Link("real")})
    assert library.fetch(repo.url, to="link").copied_to == home.cwd / "link"
    assert read_files(home.cwd / "real") == repo.files("") | {"node_modules/a.js": b"A.\n"}


def test_a_working_copy_may_have_a_file_that_cannot_be_read(home, project, faults):
    copy = write_files(Context(project, into="work").load("pdf").host_dir, {"result.csv": "1,2\n"})
    (copy / "result.csv").chmod(0)
    assert faults.run(home, "load", "pdf", "--into", "work").status == 0

"""Who owns each of a project's folders, and whether it is edited."""

import shutil

import pytest

from canarchy_skills import Project
from canarchy_skills.project import read_project
from canarchy_skills.project.pipeline import Pipeline
from canarchy_skills.project.resolution import Goal
from tests.project.user import AGENTS, skill
from tests.support import read_files, write_files


@pytest.fixture
def repo(host, home, library):
    repo = host.repository()
    repo.commit(skill("pdf") | skill("docx") | skill("mail"))
    Project(home.cwd, library=library).add([f"{repo.url}#pdf", f"{repo.url}#docx"])
    return repo


@pytest.mark.parametrize("has_receipts", [True, False])
def test_owners_and_edits_are_found_with_no_request(home, host, library, repo, has_receipts):
    folder = write_files(home.cwd, {f"{AGENTS}/pdf/mine.md": "Mine.\n"} | skill("own", under=AGENTS)) / AGENTS
    if not has_receipts:
        shutil.rmtree(home.cwd / ".canarchy-skills")
        shutil.rmtree(library.settings.state_dir)
    host.requests.clear()
    with read_project(Project(home.cwd, library=library)) as session:
        installation = Pipeline(session, Goal(session.state.manifest)).plan()
    assert {path.name: (installation.skills_of(path), found.edits) for path, found in installation.disk.items()} == {
        "pdf": ({"pdf"}, ["mine.md"]),
        "docx": ({"docx"}, []),
    }
    assert (installation.unmanaged, host.requests) == ([folder / "own"], [])


@pytest.mark.parametrize("unreadable", ["pdf", "pdf/notes", "pdf/SKILL.md"])
def test_a_folder_that_cannot_be_read_fails_its_skill_alone(home, repo, faults, unreadable):
    folder = home.cwd / AGENTS
    (folder / unreadable).chmod(0)
    assert faults.run(home, "add", f"{repo.url}#mail").status == 0
    assert faults.run(home, "remove", "mail").status == 0
    repo.commit(skill("pdf", "Two.\n") | skill("docx", "Two.\n"))
    for command in (["update", "--force"], ["verify"], ["diff", "--local", "pdf"]):
        [error] = faults.run(home, *command, "--json").envelope["errors"]
        assert (error["code"], error["detail"]["path"]) == ("SKILL_IO_FAILED", str(folder / unreadable))
    assert read_files(folder / "docx") == repo.files("skills/docx")

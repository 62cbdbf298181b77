"""The public names of the Python API, and the arguments that they take."""

import inspect
from pathlib import Path

import pytest

import canarchy_skills
from canarchy_skills import Audit, Context, Library, Project, bump_pins
from tests.project.user import skill
from tests.support.plugins import plugin_files

MANUAL = (Path(__file__).parent.parent / "docs/reference/python.md").read_text()
EXPORTS = """
    Audit Bumped Changes Code Context Fault Fetched Installed Library Loaded Options PartialFailure Project
    ProviderInfo Refresh Search SearchResult Settings Shown SkillError bump_pins
"""
COMMANDS = {
    Library: """
        search fetch fetch_many show providers add_provider remove_provider refresh
        list_cache verify_cache prune_cache export_cache import_cache
    """,
    Project: """
        add offered sync update remove set_enabled patch link unlink skills unmanaged verify audit audit_unmanaged
        status suggest
        outdated diff diff_local diff_base
    """,
    Context: "index load read show assemble",
}
OTHER_MEMBERS = {
    Library: "settings warn progress session for_untrusted_input",
    Project: "root library",
    Context: "project",
}


def test_each_exported_name_can_be_imported():
    assert [getattr(canarchy_skills, name).__name__ for name in canarchy_skills.__all__] == EXPORTS.split()


@pytest.mark.parametrize("facade", COMMANDS)
def test_the_public_members_are_these_and_are_documented(home, facade):
    commands = COMMANDS[facade].split()
    assert {name for name in dir(facade()) if not name.startswith("_")} == {*commands, *OTHER_MEMBERS[facade].split()}
    assert [name for name in vars(facade) if not name.startswith("_") and not inspect.getdoc(vars(facade)[name])] == []
    assert [name for name in commands if f"`{name}`" not in MANUAL] == []


def test_a_project_takes_one_string_for_a_list(library, repo):
    repo.commit(skill("pdf") | skill("docx"))
    project = Project(library=library)
    project.add(f"{repo.url}#pdf", agents="claude")
    project.add(repo.url, skills="docx")
    assert [row.name for row in project.skills()] == ["docx", "pdf"]
    assert (project.root / ".claude/skills/pdf").is_dir()
    assert project.audit("pdf").skills == ["pdf"]
    assert [item.name for item in Context(project).assemble("pdf").items] == ["pdf"]

    repo.commit(skill("pdf", "Newer.") | skill("docx", "Newer."))
    assert [change.name for change in project.diff("pdf")] == ["pdf"]
    assert project.outdated("pdf") == project.outdated(["pdf"])
    assert project.diff_local("pdf") == []
    changes = [project.update("pdf"), project.set_enabled("pdf", False), project.remove("docx")]
    actions = [(change.name, change.action) for result in changes for change in result.skills]
    assert actions == [("pdf", "updated"), ("pdf", "disabled"), ("docx", "removed")]


def test_a_library_takes_one_string_for_a_list(library, repo, tmp_path):
    repo.commit(skill("pdf"))
    library.add_provider("team", repo.url)
    [fetched] = library.fetch_many("team:pdf")
    transfer = library.export_cache(tmp_path / "export.zip", fetched.pin, providers="team")
    assert (transfer.skills, transfer.providers) == ([fetched.pin], ["team"])
    tagged = library.search(tags=["can"]).results
    assert tagged
    assert library.search(tags="can").results == tagged


@pytest.mark.parametrize("spelling", [str, Path])
def test_bump_takes_one_file(library, repo, tmp_path, spelling):
    repo.commit(skill("pdf"))
    file = tmp_path / "pins.txt"
    file.write_text(f"{library.fetch(repo.url).pin}\n")
    repo.commit(skill("pdf", "Newer."))
    bump_pins(spelling(file), library=library)
    assert file.read_text() == f"{library.fetch(repo.url).pin}\n"


@pytest.mark.parametrize("plugins", ["kit", ["kit"]])
def test_a_plugin_is_audited_without_reading_the_project(home, library, repo, plugins):
    repo.commit(plugin_files("kit"))
    (home.cwd / "skills.lock").write_text("Not TOML.")
    audit = Project(library=library).audit(repo.url, plugins=plugins)
    assert isinstance(audit, Audit)
    assert audit.skills == ["kit"]


def test_a_warn_callback_gets_plain_text(repo):
    repo.commit({"skills/broken/SKILL.md": "---\n[\n---\n"} | skill("pdf"))
    warnings = []
    Library(warn=warnings.append).refresh(repo.url)
    assert [type(warning) for warning in warnings if "Not indexed" in warning] == [str]

"""`link` gives agents an author's folder, which no command ever changes."""

import itertools
import os
import shutil
from contextlib import suppress

import pytest

from canarchy_skills import Code
from canarchy_skills.install import journal
from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Repository, everything, skill_md, write_files

HOOKS = (
    "---\nname: pdf\ndescription: Mine.\nhooks:\n  Stop:\n    - hooks:\n        - {type: command, command: ls}\n---\n"
)


@pytest.fixture
def author(tmp_path):
    """The author's `pdf`, beside a skill that no lock has."""
    write_files(tmp_path / "author", skill("pdf", "Draft.\n") | skill("new") | {"skills/pdf/.git/HEAD": "Mine.\n"})
    return tmp_path / "author/skills/pdf"


@pytest.fixture
def project(user, repo):
    user.add([f"{repo.url}#pdf", f"{repo.url}#docx"], agents=["codex", "claude"])
    return user


@pytest.fixture
def linked(project, author):
    project.link(author)
    return project


def save(folder, body):
    write_files(folder, {"SKILL.md": skill_md(folder.name, body=body)})


@pytest.mark.parametrize("name", ["pdf", "new"])
def test_a_save_is_seen_at_once_and_unlink_puts_everything_back(project, author, name):
    before = everything(project.root)
    files = [project.read("skills.toml"), project.read("skills.lock")]
    folder = author.with_name(name)
    project.link(folder)
    save(folder, "Saved.\n")
    assert [project.read("skills.toml"), project.read("skills.lock")] == files
    assert all("Saved." in project.read(f"{agent}/{name}/SKILL.md") for agent in (AGENTS, CLAUDE))
    assert "Saved." in project.home.ok("load", name).data["instructions"]
    assert "Saved." in project.home.ok("context", name).data["text"]
    assert {row.name: row.linked for row in project.skills(name)}[name] == folder
    assert project.unmanaged() == []
    status = project.home.ok("status").data
    assert {problem["kind"] for problem in status["problems"]} <= {"overlap"}
    assert status["links"] == [{"name": name, "scope": "project", "path": str(folder)}]
    assert all(row["is_managed"] for agent in status["agents"] for row in agent["skills"])
    assert [fault.detail["skills"] for fault in project.verify().faults] == [[name]]
    project.unlink(name)
    assert everything(project.root) == before
    assert project.verify().faults == []


def test_status_says_to_unlink_a_folder_that_has_gone(linked, author):
    author.rename(author.with_name("moved"))
    problems = linked.home.ok("status").data["problems"]
    assert {problem["hint"] for problem in problems if problem["kind"] == "unloadable"} == {"skills unlink pdf"}


def test_a_global_link_needs_no_manifest(home, author):
    home.ok("link", author, "--global")
    assert (home.path / AGENTS / "pdf").resolve() == author
    assert "Draft." in home.ok("load", "pdf", "--global").data["instructions"]
    home.ok("unlink", "pdf", "--global")
    assert not os.path.lexists(home.path / AGENTS / "pdf")


def test_sync_and_update_leave_the_link_and_unlink_installs_the_new_pin(linked, repo, author):
    repo.commit(skill("pdf", "Two.\n", script=True))
    linked.update()
    assert linked.sync(locked=True, force=True).steps == []
    assert any("stays linked" in warning for warning in linked.warnings)
    assert (linked.root / AGENTS / "pdf").resolve() == author
    shutil.rmtree(linked.root / ".claude")
    linked.sync()
    assert (linked.root / CLAUDE / "pdf").resolve() == author
    linked.unlink("pdf")
    assert linked.files("pdf") == repo.files("skills/pdf")


@pytest.mark.parametrize(
    "command",
    [
        "remove pdf",
        "remove pdf --agent claude",
        "disable pdf",
        "patch pdf",
        "patch pdf --drop",
        "sync",
        "update",
        "unlink pdf",
    ],
)
def test_no_command_changes_the_authors_folder(project, author, repo, command):
    project.write({f"{AGENTS}/pdf/node_modules/a.js": "Generated.\n"})
    before = everything(author.parent)
    project.link(author)
    repo.commit(skill("pdf", "Two.\n"))
    project.home.run(*command.split(), "--force", "--yes")
    assert everything(author.parent) == before


def test_nothing_is_copied_or_installed_into_the_authors_folder(linked, author, repo):
    shutil.rmtree(author)
    write_files(author, repo.files("skills/pdf"))  # An unedited revision, which `fetch --to` would replace.
    before = everything(author.parent)
    repo.commit(skill("pdf", "Two.\n"))
    linked.home.fails("SKILL_CONFLICT", "fetch", f"{repo.url}#pdf", "--to", f"{AGENTS}/pdf")
    linked.home.fails("SKILL_CONFLICT", "load", "pdf", "--into", AGENTS)
    linked.home.ok("link", author, "--global")
    linked.home.fails("SKILL_UNSAFE", "add", f"{repo.url}#pdf", "--global", "--force", "--agent", author.parent)
    assert everything(author.parent) == before


@pytest.mark.parametrize("arguments", [("remove", ["pdf"]), ("set_enabled", ["pdf"], False)])
def test_a_skill_that_leaves_is_unlinked(linked, arguments):
    getattr(linked, arguments[0])(*arguments[1:])
    assert linked.installed() == ["docx"]
    assert linked.verify().faults == []


def test_what_using_the_locked_skill_left_comes_back(project, author):
    project.write({f"{AGENTS}/pdf/node_modules/a.js": "Generated.\n"})
    project.link(author)
    project.sync()
    project.unlink("pdf")
    assert project.read(f"{AGENTS}/pdf/node_modules/a.js") == "Generated.\n"


def test_edits_of_the_installed_copy_are_not_lost(project, author):
    project.write({f"{AGENTS}/pdf/mine.md": "Mine.\n"})
    project.fails(Code.CONFLICT, "link", author)
    [backup] = project.link(author, force=True).backups
    assert (backup.backup / "mine.md").read_text() == "Mine.\n"


def test_the_source_of_the_locked_skill_can_be_linked(user, author):
    user.add([str(author)])
    user.link(author)
    assert (user.root / AGENTS / "pdf").is_symlink()
    user.unlink("pdf")
    assert not (user.root / AGENTS / "pdf").is_symlink()
    assert user.verify().faults == []


def test_a_folder_that_is_broken_or_gone_stops_no_other_skill(linked, author, repo):
    shutil.rmtree(author)
    linked.sync()
    assert any("cannot be read" in warning for warning in linked.warnings)
    assert [row.name for row in linked.skills() if row.linked] == ["pdf"]
    linked.unlink("pdf")
    assert linked.files("pdf") == repo.files("skills/pdf")


def test_hooks_need_consent_and_later_ones_are_audited(project, author):
    write_files(author, {"SKILL.md": HOOKS})
    project.fails(Code.CONFIRMATION_REQUIRED, "link", author)
    save(author, "No hooks.\n")
    project.link(author)
    write_files(author, {"SKILL.md": HOOKS})
    assert "hook" in [finding.kind for finding in project.audit().findings]


def test_committed_copies_need_force(project, author):
    checkout = Repository.create(project.root)
    checkout.commit({})
    project.fails(Code.CONFLICT, "link", author)
    project.link(author, force=True)
    assert any("before you commit" in warning for warning in project.warnings)
    project.unlink("pdf")
    assert checkout.git("status", "--porcelain") == ""


def test_a_copy_of_the_checkout_has_no_link(linked, new_user):
    teammate = new_user()
    shutil.copytree(linked.root, teammate.root, symlinks=True, dirs_exist_ok=True)
    assert [row.linked for row in teammate.skills()] == [None, None]
    assert "Draft." not in teammate.home.ok("load", "pdf").data["instructions"]


@pytest.mark.parametrize("folder", [f"{AGENTS}/pdf", "."])
def test_a_folder_that_commands_write_in_is_refused(project, folder):
    project.write({"SKILL.md": skill_md("top")})
    project.fails(Code.UNSAFE, "link", folder, force=True)


def test_a_canarchy_skill_is_linked_or_copied_if_its_entry_is_generated(home, tmp_path):
    folder = tmp_path / "author/bus"
    home.ok("init", folder)
    home.ok("link", folder)
    installed = home.cwd / AGENTS / "bus"
    assert installed.resolve() == folder
    home.ok("unlink", "bus")

    write_files(folder, {"SKILL.md": "No frontmatter.\n"})
    assert any("get a copy" in warning for warning in home.ok("link", folder / "bus.skill.yaml").warnings)
    write_files(folder, {"SKILL.md": "Saved.\n"})
    assert "Saved." in home.ok("load", "bus").data["instructions"]
    home.ok("link", folder)
    assert (installed / "SKILL.md").read_text().startswith("---\nname: bus\n")
    assert (installed / "SKILL.md").read_text().endswith("Saved.\n")
    assert (folder / "SKILL.md").read_text() == "Saved.\n"
    home.ok("unlink", "bus")
    assert not installed.exists()


def test_a_repository_with_one_skill_is_linked_at_that_skill(user, tmp_path):
    write_files(tmp_path / "one", skill("pdf"))
    user.link(tmp_path / "one")
    assert (user.root / AGENTS / "pdf").resolve() == tmp_path / "one/skills/pdf"


def test_a_bundle_is_linked_skill_by_skill(user, tmp_path):
    write_files(tmp_path / "kit", {"bundle.json": '{"name": "kit"}'} | skill("pdf") | skill("docx"))
    user.link(tmp_path / "kit")
    assert [(user.root / AGENTS / name).resolve().parent for name in user.installed()] == [tmp_path / "kit/skills"] * 2
    user.unlink("kit")
    assert user.installed() == []


def test_a_plugin_is_linked_by_its_manifest(project, tmp_path):
    files = {".claude-plugin/plugin.json": '{"name": "kit"}', "commands/go.md": "Go.\n"} | skill("one") | skill("two")
    write_files(tmp_path / "kit", files)
    before = everything(project.root)
    assert "plugin.json" in project.fails(Code.AMBIGUOUS, "link", tmp_path / "kit").hint
    project.link(tmp_path / "kit/.claude-plugin/plugin.json")
    assert (project.root / CLAUDE / "kit").resolve() == tmp_path / "kit"
    assert (project.root / AGENTS / "one/SKILL.md").is_file()
    assert not (project.root / AGENTS / "kit-plugin/skills/one/SKILL.md").exists()
    project.unlink("kit")
    assert everything(project.root) == before


def test_one_skill_of_a_bundle_can_be_linked(user, repo, author):
    repo.commit({"kit/bundle.json": '{"name": "kit"}'} | skill("pdf", "In the kit.\n", under="kit/skills"))
    user.add([f"{repo.url}#kit"])
    user.link(author)
    user.sync()
    assert "Draft." in user.read(f"{AGENTS}/pdf/SKILL.md")
    user.unlink("pdf")
    assert "In the kit." in user.read(f"{AGENTS}/pdf/SKILL.md")


def test_a_link_does_not_hide_a_clash_in_the_lock(linked, repo):
    repo.commit({"kit/bundle.json": '{"name": "kit"}'} | skill("pdf", "In the kit.\n", under="kit/skills"))
    linked.fails(Code.CONFLICT, "add", [f"{repo.url}#kit"])


def test_a_folder_of_the_users_in_a_links_place_is_left(project, author):
    project.link(author.with_name("new"))
    (project.root / CLAUDE / "new").unlink()
    project.write({f"{CLAUDE}/new/SKILL.md": "Mine.\n"})
    project.remove(["docx"], force=True)
    project.sync(force=True)
    assert project.read(f"{CLAUDE}/new/SKILL.md") == "Mine.\n"


class Killed(BaseException):
    pass


@pytest.mark.parametrize("method", ["link", "unlink"])
def test_a_change_that_is_killed_is_all_or_nothing(project, author, monkeypatch, method):
    project.write({f"{AGENTS}/pdf/node_modules/a.js": "Generated.\n"})
    files = everything(author)
    arguments = {"link": author, "unlink": "pdf"}
    if method == "unlink":
        project.link(author)
    for survived in itertools.count():
        renames = itertools.count()

        def rename(source, target, survived=survived, renames=renames):
            if next(renames) >= survived:  # The undoing fails too, as it would not run.
                raise Killed
            os.rename(source, target)

        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(journal, "rename", rename)
            getattr(project, method)(arguments[method])
        is_linked = any(row.linked for row in project.skills())
        assert [(project.root / agent / "pdf").is_symlink() for agent in (AGENTS, CLAUDE)] == [is_linked] * 2
        assert everything(author) == files
        assert len(list(project.root.rglob("a.js"))) == 1
        if is_linked == (method == "link"):
            break
    assert survived > 3


@pytest.mark.parametrize("scope", [[], ["--global"]])
def test_sync_refreshes_a_linked_copy_and_starts_no_project(home, author, scope):
    write_files(author, {"inner/SKILL.md": skill_md("inner")})
    home.ok("link", author, *scope)
    save(author, "Saved.\n")
    home.ok("sync", *scope)
    assert "Saved." in ((home.path if scope else home.cwd) / AGENTS / "pdf/SKILL.md").read_text()
    assert not [*home.path.rglob("skills.toml"), *home.cwd.glob("skills.*")]


def test_an_agent_that_read_another_agents_copy_keeps_the_link_when_that_one_leaves(project, author):
    shutil.rmtree(project.root / CLAUDE / "pdf")
    (project.root / CLAUDE / "pdf").symlink_to(f"../../{AGENTS}/pdf")
    project.link(author)
    project.home.ok("remove", "pdf", "--agent", "codex")
    assert "Draft." in project.read(f"{CLAUDE}/pdf/SKILL.md")


def test_linking_a_renamed_skill_ends_the_link_of_its_old_name(linked, repo, author):
    write_files(author, {"SKILL.md": skill_md("renamed")})
    linked.link(author)
    assert [row.name for row in linked.skills() if row.linked] == ["renamed"]
    assert linked.files("pdf") == repo.files("skills/pdf")


def test_a_link_in_a_project_that_has_moved_is_called_a_link_and_can_be_ended(linked, repo, author):
    linked.root = linked.home.cwd = linked.root.rename(linked.root.with_name("moved"))
    [problem] = [it for it in linked.home.ok("status").data["problems"] if it["kind"] == "edited"]
    assert problem["hint"] == f"skills link {author}"
    assert problem["hint"] in linked.fails(Code.NOT_INSTALLED, "unlink", "pdf").hint
    linked.link(author)
    linked.unlink("pdf")
    assert linked.files("pdf") == repo.files("skills/pdf")

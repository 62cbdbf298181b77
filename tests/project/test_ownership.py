"""We replace or delete only what we installed, unchanged."""

import json
import shutil
from unittest import mock

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Link, read_files, write_files

PDF = f"{AGENTS}/pdf"
EDITS = {
    "changed": {f"{PDF}/SKILL.md": "Mine.\n"},
    "added": {f"{PDF}/.env": "Mine.\n"},
    "among litter": {f"{PDF}/__pycache__/notes.txt": "Mine.\n"},
    "linked file": {f"{PDF}/run.sh": Link("SKILL.md")},
    "linked folder": {PDF: Link("../../elsewhere")},
    "a file": {PDF: "Mine.\n"},
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_stops_every_command_about_its_skill_until_force_backs_it_up(user, repo, edit):
    user.add([f"{repo.url}#pdf"])
    repo.commit(skill("pdf", "Two.\n"))
    user.write(EDITS[edit] | {"elsewhere/mine": "Mine.\n"})
    mine = read_files(user.root / AGENTS)
    for method, *arguments in (
        ["sync"],
        ["update"],
        ["add", ["pdf"]],
        ["remove", ["pdf"]],
        ["set_enabled", ["pdf"], False],
    ):
        assert user.fails("SKILL_CONFLICT", method, *arguments, yes=True).detail["path"] == str(user.root / PDF)
    assert [fault.code for fault in user.verify().faults] == ["SKILL_INTEGRITY_MISMATCH"]
    [(_, backup)] = user.update(force=True).backups
    assert backup.is_relative_to(user.home.path / ".local/state")
    assert read_files(backup.parent) == mine
    assert (user.files("pdf"), user.read("elsewhere/mine")) == (repo.files("skills/pdf"), "Mine.\n")


def test_a_forced_update_spares_a_skill_that_has_no_update_and_a_forced_add_restores_it(user, repo):
    user.add([f"{repo.url}#pdf"])
    user.write(EDITS["changed"])
    assert user.update(["pdf"], force=True).steps == []
    [(_, backup)] = user.add(["pdf"], force=True).backups
    assert (backup / "SKILL.md").read_text() == "Mine.\n"
    assert user.files("pdf") == repo.files("skills/pdf")


@pytest.mark.parametrize("target", ["../../gone/pdf", "pdf"], ids=["dangling", "loop"])
def test_a_link_that_leads_nowhere_goes_to_a_backup_and_stops_nothing(user, repo, target):
    user.write({PDF: Link(target)})
    [(_, backup)] = user.add([f"{repo.url}#pdf"]).backups
    assert str(backup.readlink()) == target
    assert user.files("pdf") == repo.files("skills/pdf")


def test_one_file_with_the_mode_777_is_executable(user, repo):
    user.add([f"{repo.url}#pdf"])
    user.write({f"{PDF}/new.sh": "#!/bin/sh\n"})
    (user.root / PDF / "new.sh").chmod(0o777)
    user.patch("pdf")
    assert "new file mode 100755" in user.read("skill-patches/pdf.patch")


def test_a_disk_that_shows_every_file_as_777_needs_no_repair(user, repo):
    user.add([f"{repo.url}#pdf"])
    for path in (user.root / PDF).rglob("*"):
        path.chmod(0o777)
    assert (user.sync().steps, user.verify().faults) == ([], [])


@pytest.mark.parametrize("edit", [EDITS["changed"], {f"{PDF}/run.sh": None}], ids=["changed", "deleted"])
@pytest.mark.parametrize("force", [False, True])
def test_an_edit_neither_blocks_nor_suffers_from_commands_about_other_skills(user, repo, edit, force):
    user.add([f"{repo.url}#pdf"])
    user.write(edit)
    mine = user.files("pdf")
    user.add([f"{repo.url}#docx"], force=force)
    repo.commit(skill("docx", "Two.\n"))
    user.update(force=force)
    assert user.warnings == [f"{user.root / PDF} differs from the lock, and was left as it is."]
    user.remove(["docx"], force=force)
    assert (user.installed(), user.files("pdf")) == (["pdf"], mine)


def test_an_edited_skill_that_a_teammate_removed_blocks_only_sync(user, new_user, repo):
    other = new_user()
    user.add([f"{repo.url}#pdf"])
    user.write(EDITS["changed"])
    other.add([f"{repo.url}#docx"])
    user.take_files_from(other)
    user.add(["starter:skill-author"], force=True)
    assert user.read(f"{PDF}/SKILL.md") == "Mine.\n"
    user.fails("SKILL_CONFLICT", "sync")


@pytest.mark.parametrize(
    ("change", "is_repaired"),
    [
        ({f"{PDF}/notes": None}, True),
        ({f"{PDF}/run.sh": "#!/bin/sh\n"}, True),
        ({PDF: None}, True),
        ({f"{PDF}/._SKILL.md": b"\0\5\26\7\0\2", f"{PDF}/notes/._more.md": b"\0\5\26\7"}, False),
        ({f"{PDF}/.DS_Store": b"\0", f"{PDF}/notes/__pycache__/a.cpython-311.pyc": b"\0"}, False),
        ({f"{PDF}/notes/more.md": b"More.\r\nAnd more.\r\n"}, False),
    ],
)
def test_missing_files_modes_litter_and_line_ends_are_not_edits(user, repo, change, is_repaired):
    user.add([f"{repo.url}#pdf"])
    user.write(change)
    expected = repo.files("skills/pdf") if is_repaired else user.files("pdf")
    assert bool(user.verify().faults) == is_repaired
    user.sync()
    assert user.files("pdf") == expected
    assert user.remove(["pdf"]).backups == []


@pytest.mark.parametrize("change", [{"._notes.md": "The user's own.\n"}, {"commands/._go.md": b"\0\5\26\7Go.\n"}])
def test_a_file_that_only_looks_like_macos_attributes_is_an_edit(user, repo, change):
    user.add([f"{repo.url}#pdf"])
    write_files(user.root / PDF, change)
    user.fails("SKILL_CONFLICT", "sync")


def test_a_hand_made_skill_keeps_its_name(user, repo):
    user.write(skill("pdf", "Mine.\n", under=CLAUDE))
    error = user.fails("SKILL_CONFLICT", "add", [repo.url], skills=["docx", "pdf"])
    assert "--as" in error.message and "--force" in error.hint


def test_a_hand_made_skill_may_take_the_place_of_a_disabled_one(user, repo):
    user.add([f"{repo.url}#pdf"])
    user.set_enabled(["pdf"], False)
    user.write(EDITS["changed"])
    user.sync()
    user.fails("SKILL_CONFLICT", "set_enabled", ["pdf"], True)
    user.remove(["pdf"], force=True)
    assert user.files("pdf") == {"SKILL.md": b"Mine.\n"}


def test_a_skill_whose_source_is_gone_can_be_removed(user, host, repo, tmp_path):
    user.add([f"{repo.url}#pdf"])
    user.home.env |= {"CANARCHY_SKILLS_CACHE": str(tmp_path), "CANARCHY_SKILLS_OFFLINE": "1"}
    user.remove(["pdf"])
    assert user.installed() == []


@pytest.mark.parametrize("damage", ["{", "[]", '{"folders": {"a": 1}}'])
def test_damaged_receipts_cost_nothing(user, repo, damage):
    user.add([f"{repo.url}#pdf"])
    [receipts] = user.home.path.rglob("receipts.json")
    receipts.write_text(damage)
    repo.commit(skill("pdf", "Two.\n"))
    user.update()
    assert user.files("pdf") == repo.files("skills/pdf")


def test_a_copy_of_a_project_does_not_touch_the_original(user, repo):
    user.add([f"{repo.url}#pdf"])
    original, user.root = user.root, shutil.copytree(user.root, user.root.with_name("copy"))
    user.remove(["pdf"])
    assert (user.installed(), read_files(original / PDF)) == ([], repo.files("skills/pdf"))


@pytest.mark.parametrize("target", ["../skills", "../tools/skills", "."])
def test_an_agents_folder_may_be_a_link_within_the_project(user, repo, target):
    user.write({AGENTS: Link(target)})
    user.add([f"{repo.url}#pdf"])
    assert user.files("pdf") == repo.files("skills/pdf")
    assert list(user.root.parent.rglob(".skills-*")) == []


def test_each_claude_profile_keeps_its_global_skills(user):
    user.is_global = True
    for profile in ("work", "play"):
        user.home.env["CLAUDE_CONFIG_DIR"] = f"~/{profile}"
        user.add(["starter:skill-author"], agents=["claude"])
    assert sorted(path.parts[-3] for path in user.home.path.glob("*/skills/skill-author")) == ["play", "work"]
    assert (read_files(user.root), (user.home.path / ".config/canarchy-skills/skills.lock").exists()) == ({}, True)


@pytest.mark.parametrize(
    ("workdir", "files", "variables"),
    [
        (".config/pygpt-net", {}, {}),
        ("moved", {".config/pygpt-net/path.cfg": "%HOME%/moved\n"}, {}),
        ("chosen", {".config/pygpt-net/path.cfg": "%HOME%/moved\n"}, {"PYGPT_WORKDIR": "~/chosen"}),
    ],
)
def test_pygpt_finds_our_skills_enabled_and_keeps_its_own_entries(user, host, repo, workdir, files, variables):
    def registry():
        return json.loads((user.home.path / path).read_text())

    path, theirs = f"{workdir}/agents/skills/.registry.json", {"version": 2, "items": {"own": {"enabled": False}}}
    write_files(user.home.path, files | {path: json.dumps(theirs)})
    user.is_global, user.home.env = True, user.home.env | variables
    user.home.instead_of("https://github.com/", f"{host.url}/")
    user.add(["team/skills:pdf"], agents=["pygpt"])
    ours = {
        "enabled": True,
        "source": "github",
        "source_url": "https://github.com/team/skills",
        "installed_at": mock.ANY,
    }
    assert registry() == {"version": 2, "items": theirs["items"] | {"pdf": ours}}
    assert read_files((user.home.path / path).with_name("pdf")) == repo.files("skills/pdf")

    write_files(user.home.path, {path: json.dumps(registry()).replace("true", 'false, "mtime_ns": 1')})
    assert user.sync().files == []
    user.remove(["pdf"])
    assert registry() == theirs

    write_files(user.home.path, {path: "{"})
    user.fails("SKILL_CONFIG_INVALID", "add", ["team/skills:pdf"])


@pytest.mark.parametrize("name", ["pdf", "renamed"])
def test_with_its_source_out_of_reach_a_committed_folder_is_known_by_its_digest_alone(user, new_user, host, repo, name):
    user.add([f"{repo.url}#pdf"], name=name)
    other, host.password = new_user(), "changed"
    other.write(read_files(user.root))
    other.write({".canarchy-skills": None})
    if name == "renamed":
        assert "unavailable" in other.fails("SKILL_CONFLICT", "remove", [name]).message
    assert len(other.remove([name], force=name == "renamed").backups) == (name == "renamed")
    assert other.installed() == []


@pytest.mark.parametrize("refs", [["./skills/a", "./skills/b"], ["./skills#a", "./skills#b"]])
def test_deleted_local_sources_are_named_with_the_command_that_removes_them(user, refs):
    user.write(skill("a") | skill("b") | skill("c"))
    user.add([*refs, "./skills/c"])
    user.write({"skills/a": None, "skills/b": None})
    faults = user.fails("SKILL_NOT_FOUND", "sync").faults
    assert [fault.hint.split("`")[-2] for fault in faults] == ["skills remove a", "skills remove b"]
    user.remove(["a"])
    user.remove(["b"])
    assert user.installed() == ["c"]


@pytest.mark.parametrize("path", [".agents", AGENTS])
def test_a_link_that_git_checked_out_as_a_file_is_named(user, repo, path):
    user.write({path: "../skills"})
    error = user.fails("SKILL_IO_FAILED", "add", [f"{repo.url}#pdf"])
    assert error.message == f"{user.root / path} is a file, and skills need a folder there."

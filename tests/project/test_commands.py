"""What each command does to the lock and the folders, and what it says."""

import json
import subprocess

import pytest
import yaml

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Executable, Repository, canarchy_manifest, everything, read_files, skill_md


def test_add_writes_both_files_in_their_documented_form(user, repo):
    user.add([f"{repo.url}#pdf@main"])
    ref = f"{repo.url}#skills/pdf@main"
    assert user.read("skills.toml") == f'version = 1\nagents = ["agents"]\n\n[skills]\npdf = "{ref}"\n'
    assert user.locked()["pdf"] == {
        "name": "pdf",
        "ref": ref,
        "source_ref": repo.url,
        "subpath": "skills/pdf",
        "revision": repo.git("rev-parse", "HEAD"),
        "sha256": repo.digest("skills/pdf"),
        "format": "agent-skill",
        "description": "Does one thing well.",
    }


def test_adding_again_keeps_the_pin_and_a_revision_moves_it(user, repo):
    repo.tag("v1")
    user.add([f"{repo.url}#pdf@main"])
    repo.commit(skill("pdf", "Two.\n"))
    assert user.add(["pdf"]).files == []
    assert "skills update pdf" in user.warnings[0]
    for rev in ("main", "v1"):
        user.add([f"pdf@{rev}"])
        assert user.files("pdf") == repo.files("skills/pdf", rev)
        assert user.requirements() == {"pdf": f"{repo.url}#skills/pdf@{rev}"}


def test_force_replaces_a_skill_of_the_same_name_and_none_of_its_choices_carry_over(user, host, repo):
    rival = host.repository("rival/skills")
    rival.commit(skill("pdf", "Rival.\n", script=True))
    user.add([f"{repo.url}#pdf"], no_deps=True, allow_hidden_text=True)
    assert user.add([rival.url], force=True).backups == []
    assert user.warnings == ["pdf brings 1 script. See `skills audit pdf`."]
    assert (user.requirements(), user.files("pdf")) == ({"pdf": f"{rival.url}#skills/pdf"}, rival.files("skills/pdf"))


def test_add_does_not_overwrite_a_line_that_is_not_locked_yet(user, repo):
    user.write({"skills.toml": f'[skills]\npdf = "starter:skill-author"\ndocx = "{repo.url}#docx"\n'})
    user.fails("SKILL_CONFLICT", "add", [f"{repo.url}#pdf"])
    user.add([f"{repo.url}#docx"])
    assert user.installed() == ["docx", "pdf"]


def test_a_source_with_several_skills_needs_a_choice(user, repo):
    assert "--all" in user.fails("SKILL_AMBIGUOUS", "add", [repo.url]).message
    user.add([repo.url], choose=lambda offers: [offer for offer in offers if offer.name == "docx"])
    assert user.installed() == ["docx"]


@pytest.mark.parametrize(
    ("refs", "choices", "code"),
    [
        (["starter:skill-author"], {"agents": ["claude-cod"]}, "INVALID_ARGUMENTS"),
        (["starter:skill-author"], {"agents": ["pygpt"]}, "INVALID_ARGUMENTS"),
        (["starter:skill-author"], {"take_all": True}, "INVALID_ARGUMENTS"),
        (["starter"], {"take_all": True, "name": "one"}, "INVALID_ARGUMENTS"),
        (["starter:skill-author"], {"name": "../up"}, "SKILL_UNSAFE"),
        (["starter:skill-author"], {"name": ""}, "SKILL_UNSAFE"),
        (["starter:skill-author", "starter:absent"], {}, "SKILL_NOT_FOUND"),
    ],
)
def test_a_refused_add_leaves_nothing_behind(user, refs, choices, code):
    user.fails(code, "add", refs, **choices)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("add", [["starter:using-skills"]]),
        ("update", []),
        ("remove", [["pdf"]]),
        ("set_enabled", [["pdf"], False]),
        ("sync", []),
    ],
)
def test_a_dry_run_changes_nothing_and_foretells_the_real_one(user, repo, method, arguments):
    user.add([f"{repo.url}#pdf"])
    repo.commit(skill("pdf", "Two.\n"))
    user.write({f"{AGENTS}/pdf/notes/more.md": "Mine.\n"})
    before = everything(user.root), everything(user.home.path / ".local")
    foretold = getattr(user, method)(*arguments, dry_run=True, force=True)
    assert (everything(user.root), everything(user.home.path / ".local")) == before
    done = getattr(user, method)(*arguments, force=True)
    assert done.steps
    assert (done.skills, done.steps, done.files) == (foretold.skills, foretold.steps, foretold.files)


def test_a_disabled_skill_stays_locked_and_comes_back_at_its_pin(user, repo):
    user.add([f"{repo.url}#pdf"])
    before = read_files(user.root)
    user.set_enabled(["PDF"], False)
    assert (user.installed(), read_files(user.root)["skills.lock"]) == ([], before["skills.lock"])
    assert [(one.name, one.enabled) for one in user.skills()] == [("pdf", False)]
    repo.commit(skill("pdf", "Two.\n"))
    user.set_enabled(["pdf"], True)
    assert read_files(user.root) == before


def test_outdated_and_diff_show_an_update_before_it_is_made(user, repo):
    old = repo.git("rev-parse", "HEAD")
    user.add([repo.url], take_all=True)
    before = read_files(user.root)
    changes = {"skills/pdf/run.sh": None, "skills/pdf/a.png": b"\0", "skills/pdf/go": Executable("go\n")}
    new = repo.commit(skill("pdf", "Two.\n") | changes)
    row = {
        "name": "pdf",
        "action": "updated",
        "revision": old,
        "latest": new,
        "moved_to": None,
        "is_commit_gone": False,
    }
    row |= {"tag": None, "latest_tag": None}
    assert user.home.ok("outdated").data == {"skills": [row], "newer_releases": []}
    [diff] = user.diff()
    assert [(file.path, file.status, file.diff.split("\n")[-2]) for file in diff.files] == [
        ("SKILL.md", "changed", "+Two."),
        ("a.png", "added", "The file is binary."),
        ("go", "added", "+go"),
        ("run.sh", "removed", "-#!/bin/sh"),
    ]
    assert "-One.\n+Two.\n" in user.home.run("diff", "pdf").stdout
    assert read_files(user.root) == before


def test_a_moved_tag_warns(user, repo):
    repo.tag("v1")
    user.add([f"{repo.url}#pdf@v1"])
    repo.tag("v1", repo.commit(skill("pdf", "Two.\n")))
    assert user.sync().files == []
    user.update()
    assert "The tag v1" in user.warnings[0]


def test_update_leaves_a_commit_that_a_forced_push_took_away(user, new_user, repo):
    user.add([f"{repo.url}#pdf"])
    repo.git("commit", "--amend", "--message", "Reworded")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("prune")
    other = new_user()
    other.take_files_from(user)
    other.fails("SKILL_REVISION_NOT_FOUND", "sync")
    other.update()
    assert other.locked()["pdf"]["revision"] == repo.git("rev-parse", "HEAD")


def test_one_line_tells_of_new_scripts_hooks_and_tool_permissions(user, repo):
    user.add([repo.url], take_all=True)
    assert user.warnings == ["pdf brings 1 script. See `skills audit pdf`."]
    repo.commit(skill("pdf", "Two.\n"))
    user.update()
    assert user.warnings == []
    grants = {"hooks": {"Stop": [{"command": "x"}]}, "allowed-tools": "Bash"}
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf", **grants), "skills/pdf/a.py": "", "skills/pdf/b.py": "1"})
    user.update(yes=True)
    assert user.warnings == ["pdf gains 2 scripts, hooks and tool permissions. See `skills audit pdf`."]


def test_a_folder_in_the_project_is_locked_by_its_path_and_read_at_each_sync(user):
    user.write(skill("own"))
    user.add([str(user.root / "skills/own")])
    assert user.locked() == {
        "own": {"name": "own", "ref": "./skills/own", "source_ref": "./skills/own", "subpath": "."}
    }
    user.write({"skills/own/SKILL.md": skill_md("own", "Changed.")})
    user.sync(locked=True)
    assert user.files("own") == read_files(user.root / "skills/own")
    assert [one.description for one in user.skills()] == ["Changed."]
    user.write({"skills": None})
    user.remove(["own"])
    assert user.installed() == []


def test_a_project_cannot_be_installed_into_itself(user):
    user.write({"SKILL.md": skill_md("whole")})
    user.fails("SKILL_CONFLICT", "add", ["."])


@pytest.mark.parametrize(
    "files",
    [
        {"t/triage.skill.yaml": canarchy_manifest("triage", "t"), "t/SKILL.md": "Look first.\n"},
        {
            "t/triage.skill.yaml": canarchy_manifest("triage", "t", entry={"path": "t/go.md"}),
            "t/go.md": "Look first.\n",
        },
        {"t/bundle.json": json.dumps({"name": "Triage", "description": "Sorts."}), "t/AGENTS.md": "Look first.\n"},
        {
            "t/MANIFEST.json": json.dumps(
                {
                    "skill_name": "triage",
                    "version": "1",
                    "description": "Sorts.",
                    "primary_file": "SKILL.md",
                    "load_sequence": ["SKILL.md"],
                }
            ),
            "t/SKILL.md": "Look first.\n",
        },
    ],
    ids=["canarchy", "canarchy-other-entry", "bundle", "gpt"],
)
def test_every_format_arrives_with_a_skill_md_that_agents_read(user, repo, files):
    repo.commit(files)
    user.add([f"{repo.url}#t"])
    _, head, body = user.read(f"{AGENTS}/triage/SKILL.md").split("---\n")
    assert (yaml.safe_load(head)["name"], body.strip()) == ("triage", "Look first.")
    assert yaml.safe_load(head)["description"]
    assert user.verify().faults == []


def test_a_bundle_installs_each_of_its_skills_and_takes_them_away(user, new_user, repo):
    members = skill("one", under="kit/skills") | skill("two", under="kit/skills")
    repo.commit({"kit/bundle.json": '{"name": "Kit"}'} | members)
    user.add([f"{repo.url}#kit"])
    assert (list(user.locked()), user.installed()) == (["kit"], ["one", "two"])
    repo.commit({"kit/skills/two": None} | skill("pdf", under="kit/skills"))
    user.update()
    assert read_files(user.root / AGENTS) == repo.files("kit/skills")
    user.fails("SKILL_CONFLICT", "add", [f"{repo.url}#skills/pdf"], force=True)
    clone = new_user()
    clone.write(read_files(user.root))
    clone.remove(["kit"])
    assert clone.installed() == []


def test_the_project_is_found_from_below_and_never_above_the_git_root(user):
    user.write({"skills.toml": "", "plain/deep/x": "", "repo/deep/x": ""})
    Repository.create(user.root / "repo")
    top = user.root
    for start, root in (("plain/deep", top), ("repo/deep", top / "repo")):
        user.root = top / start
        assert user.add(["starter:skill-author"]).project == root


@pytest.mark.parametrize("place", ["cwd", "path"])
def test_claude_is_a_default_agent_where_it_is_in_use(user, place):
    (getattr(user.home, place) / ".claude").mkdir()
    user.add(["starter:skill-author"])
    assert 'agents = ["agents", "claude"]' in user.read("skills.toml")
    assert user.installed(CLAUDE) == ["skill-author"]


def test_list_needs_no_cache_and_ranks_names_first(user, new_user, host, repo):
    repo.commit({"skills/docx/SKILL.md": skill_md("docx", "Like PDF, for résumés.")})
    user.add([repo.url], take_all=True)
    other, host.requests[:] = new_user(), []
    other.take_files_from(user)
    found = {query: [one.name for one in other.skills(query)] for query in ("", "pdf", "resume", "?")}
    assert found == {"": ["docx", "pdf"], "pdf": ["pdf", "docx"], "resume": ["docx"], "?": []}
    assert host.requests == []
    assert "Did you mean docx?" in other.fails("SKILL_NOT_INSTALLED", "remove", ["docs"]).hint


def test_the_command_line_says_what_it_did(user, repo, faults):
    def said(*arguments):
        return faults.run(user.home, *arguments).stdout.splitlines()

    revision = repo.git("rev-parse", "HEAD")[:12]
    added = f"+ docx added {revision}"
    assert said("add", f"{repo.url}#docx", "-n") == [
        f"+ docx would be added {revision}",
        f"Would install docx in {AGENTS}",
        "Would write skills.toml, skills.lock",
    ]
    assert said("add", f"{repo.url}#docx") == [added, f"Installed docx in {AGENTS}", "Wrote skills.toml, skills.lock"]
    assert said("verify") == ["Verified 1 skill."]
    assert said("disable", "docx") == ["- docx disabled", f"Removed docx from {AGENTS}", "Wrote skills.toml"]
    assert said("list")[1] == f"docx   {repo.url}  {revision}  -        (disabled) Does one thing well."


@pytest.mark.parametrize("typed", ["team:pdf", "acme/skills#pdf@v1", ".agents/skills/pdf/"])
def test_a_reference_or_a_folder_in_place_of_a_name_is_pointed_to_the_name(user, repo, typed):
    user.add([f"{repo.url}#pdf"])
    assert user.fails("SKILL_NOT_INSTALLED", "remove", [typed]).hint == "Did you mean pdf?"


def test_from_a_deleted_folder_a_project_must_be_named(home):
    home.ok("add", "starter:skill-author")
    gone = home.path / "gone"

    def run(*arguments):
        gone.mkdir()
        command = ["sh", "-c", 'rmdir "$PWD" && "$0" "$@"', home.program, *arguments]
        return subprocess.run(command, cwd=gone, env=home.env, capture_output=True, text=True)

    for command in (["list"], ["validate"], ["init", "new"], ["fetch", "./pdf"], ["list", "--project", "."]):
        assert "The current folder has been deleted. [SKILL_IO_FAILED]" in run(*command).stderr
    assert "skill-author" in run("list", "--project", home.cwd).stdout

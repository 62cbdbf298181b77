"""Ranges over a repository's tags."""

import json
import tomllib

import pytest

from canarchy_skills import Code, Options, Project
from tests.support import refused, skill_md
from tests.support.plugins import plugin_files
from tests.support.submodules import record_submodule


def release(repo, *tags, folder="skills/pdf", name="pdf", annotated=False):
    """Commits a new edition for each tag, and returns the commits by tag."""
    commits = {}
    for tag in tags:
        commits[tag] = repo.commit({f"{folder}/SKILL.md": skill_md(name, body=f"Edition {tag}.\n")})
        repo.tag(tag, annotated=annotated)
    return commits


def locked(home):
    return {entry["name"]: entry for entry in tomllib.loads((home.cwd / "skills.lock").read_text())["skill"]}


@pytest.fixture
def repo(host):
    return host.repository()


@pytest.fixture
def commits(repo):
    return release(repo, "v0.1.0", "v0.1.5", "v0.2.0", "v1.0.0", "v1.10.0", "v1.9.0", "v1.11.0-rc.1", "v2.0.0")


@pytest.fixture
def project(home, library):
    return Project(home.cwd, library=library)


def test_a_range_gives_its_newest_release_by_version(repo, commits, library):
    commits |= release(repo, "v2.1.0-beta.1", "v3.0.0-1", "20250101", "nightly")
    expected = {
        "^1.0": "v1.10.0",
        "^v1": "v1.10.0",
        "~1.9": "v1.9.0",
        ">=1.2,<1.10": "v1.9.0",
        ">=1.2 <2": "v1.10.0",
        "1.*": "v1.10.0",
        "1.x": "v1.10.0",
        "v1.9.x": "v1.9.0",
        "*": "v2.0.0",
        "^0.1": "v0.1.5",
        "^0.x": "v0.2.0",
        "^1.11.0-rc.1": "v1.11.0-rc.1",
        ">=1.11.0-rc.1": "v2.0.0",
    }
    for wanted, tag in expected.items():
        assert library.fetch(f"{repo.url}#pdf@{wanted}").revision == commits[tag], wanted
    assert "v2.0.0" in refused(Code.REVISION_NOT_FOUND, library.fetch, f"{repo.url}#pdf@^4").hint
    refused(Code.INVALID_ARGUMENTS, library.fetch, f"{repo.url}#pdf@^^1")


@pytest.mark.parametrize("tag", ["1.2.0", "pdf-v1.2.0", "pdf--v1.2.0", "pdf@1.2.0", "skills/pdf/v1.2.0", "v1.2.0+b.7"])
def test_tags_may_carry_the_name_and_other_skills_tags_do_not_count(repo, library, tag):
    commits = release(repo, tag, "docx-v1.9.0", "pdf-tools-v1.8.0", "pdf-2-v1.7.0", annotated=True)
    assert library.fetch(f"{repo.url}#skills/pdf@^1").revision == commits[tag]


def test_a_skill_follows_its_own_name_then_its_plugin_then_the_repository(repo, library):
    repo.commit(plugin_files("office", "plugins/suite", skills=["docx"]) | {"zip/SKILL.md": skill_md("zip")})
    commits = release(repo, "reader-v1.0.0", "office--v1.1.0", "v1.2.0", folder="plugins/suite/skills/a", name="reader")
    assert library.fetch(f"{repo.url}#plugins/suite/skills/a@*").revision == commits["reader-v1.0.0"]
    assert library.fetch(f"{repo.url}#docx@*").revision == commits["office--v1.1.0"]
    assert library.fetch(repo.url, plugin="office", rev="*").revision == commits["office--v1.1.0"]
    assert library.fetch(f"{repo.url}#zip@*").revision == commits["v1.2.0"]


def test_a_real_branch_of_that_name_wins(home, repo, commits, project):
    repo.branch(">=1.0", commits["v0.1.0"])
    project.add([f"{repo.url}#pdf@>=1.0"])
    assert locked(home)["pdf"]["revision"] == commits["v0.1.0"]
    assert "tag" not in locked(home)["pdf"]
    project.sync(locked=True)


def test_the_lock_has_the_tag_and_only_update_moves_it(home, new_home, repo, commits, project, warnings):
    project.add([f"{repo.url}#pdf@^1.0"])
    entry = locked(home)["pdf"]
    assert (entry["tag"], entry["revision"]) == ("v1.10.0", commits["v1.10.0"])
    commits |= release(repo, "v1.12.0")
    new_home().ok("sync", "--locked", cwd=home.cwd)
    project.sync()
    assert locked(home)["pdf"] == entry
    project.update()
    assert (locked(home)["pdf"]["tag"], locked(home)["pdf"]["revision"]) == ("v1.12.0", commits["v1.12.0"])
    assert warnings == []


@pytest.mark.parametrize("line", ['tag = "v2.0.0"', 'tag = "v1.11.0-rc.1"', 'tag = "main"', ""])
def test_a_locked_tag_outside_the_range_is_stale(home, repo, commits, project, line):
    project.add([f"{repo.url}#pdf@^1.0"])
    lock = home.cwd / "skills.lock"
    lock.write_text(lock.read_text().replace('tag = "v1.10.0"', line))
    refused(Code.LOCK_STALE, project.sync, locked=True)


@pytest.mark.parametrize("rev, hint", [("v1.0.0", "pdf@v2.0.0"), ("^1.0", "'pdf@^2.0.0'")])
def test_outdated_names_the_newest_release(home, repo, commits, project, warnings, rev, hint):
    project.add([f"{repo.url}#pdf@{rev}"])
    assert ("tag" in locked(home)["pdf"]) == (rev == "^1.0")
    assert project.outdated() == []
    newer = {"name": "pdf", "held_at": rev, "tag": "v2.0.0", "ref": hint.strip("'")}
    assert home.ok("outdated").data == {"skills": [], "newer_releases": [newer]}
    assert warnings == [f"pdf is constrained to {rev}. For v2.0.0, the newest release, run `skills add {hint}`."]
    project.add([hint.strip("'")])
    assert locked(home)["pdf"]["revision"] == commits["v2.0.0"]
    assert project.outdated() == []
    assert len(warnings) == 1


def test_providers_take_ranges(home, repo, commits, library, project):
    library.add_provider("team", repo.url, rev="^1.0")
    assert library.fetch("team:pdf@^0.1").revision == commits["v0.1.5"]
    assert library.fetch("pdf@*").revision == commits["v2.0.0"]
    release(repo, "v1.12.0")
    project.add(["team:pdf"])  # As the provider was last refreshed.
    assert (locked(home)["pdf"]["tag"], locked(home)["pdf"]["revision"]) == ("v1.10.0", commits["v1.10.0"])
    project.add(["team:pdf@~1.9"])
    assert locked(home)["pdf"]["tag"] == "v1.9.0"
    project.sync(locked=True)


def test_offline_a_range_means_what_it_last_did(repo, commits, library, offline):
    library.fetch(f"{repo.url}#pdf@^1.0")
    release(repo, "v1.12.0")
    assert offline().fetch(f"{repo.url}#pdf@^1.0").revision == commits["v1.10.0"]
    refused(Code.CACHE_MISS, offline().fetch, f"{repo.url}#pdf@^2")


def test_a_dependency_follows_the_tag_of_its_dependent(home, repo, project):
    repo.commit(plugin_files("office", "office", dependencies=["base"]) | plugin_files("base", "base", skills=["b"]))
    repo.tag("office--v1.0.0")
    project.add([f"{repo.url}@^1"], plugins=["office"], options=Options(yes=True))
    assert [entry["tag"] for entry in locked(home).values()] == ["office--v1.0.0"] * 2
    project.sync(locked=True)
    repo.commit({"base/more.md": "More.", "office/more.json": json.dumps({})})
    repo.tag("office--v1.1.0")
    project.update()
    assert [entry["tag"] for entry in locked(home).values()] == ["office--v1.1.0"] * 2


def test_a_range_counts_the_tags_of_a_superproject(home, host, repo, commits, project):
    outer = host.repository("team/outer")
    record_submodule(outer, "vendor", repo.url, commits["v1.0.0"])
    outer.tag("v5.0.0")
    project.add([f"{outer.url}#vendor/skills/pdf@^5"])
    assert (locked(home)["pdf"]["tag"], locked(home)["pdf"]["revision"]) == ("v5.0.0", commits["v1.0.0"])
    project.sync(locked=True)


def test_any_label_makes_a_pre_release(repo, library):
    commits = release(repo, "v1.0.0", "v1.1.0-canary", "v1.1.0-next.10", "v1.1.0-next.2", "v1.1.0-7", "v2.0.0-next.1")
    expected = {
        "*": "v1.0.0",
        "^1.1.0-next.1": "v1.1.0-next.10",
        "^1.1.0-0": "v1.1.0-next.10",
        ">=1.1.0-canary,<1.1.0-next.10": "v1.1.0-next.2",
        "<=1.1.0-canary": "v1.1.0-canary",
        "<1.1.0-alpha": "v1.1.0-7",
    }
    for wanted, tag in expected.items():
        assert library.fetch(f"{repo.url}#pdf@{wanted}").revision == commits[tag], wanted
    refused(Code.REVISION_NOT_FOUND, library.fetch, f"{repo.url}#pdf@^1.1.0-next.11")


def test_a_branch_that_is_spelled_like_a_range_stays_a_branch_also_offline(home, repo, commits, project):
    repo.branch("1.x", "v1.0.0")
    project.add([f"{repo.url}#skills/pdf@1.x"])
    assert "tag" not in locked(home)["pdf"]
    assert home.ok("fetch", f"{repo.url}#pdf@1.x", "--offline").data["revision"] == commits["v1.0.0"]
    repo.git("branch", "-D", "1.x")
    project.sync(locked=True)


def test_a_partial_version_stands_for_its_series_as_in_npm(repo, library):
    commits = release(repo, "v1.1.0", "v1.2.0", "v1.2.5", "v1.3.0", "v2.0.0-rc.1")
    expected = {
        "<=1.2": "v1.2.5",
        "<=1": "v1.3.0",
        "<=1.2.0": "v1.2.0",
        ">=1.1,<=1.2": "v1.2.5",
        "<1.2": "v1.1.0",
        "==1.2": "v1.2.5",
        ">1.2": "v1.3.0",
        ">=*": "v1.3.0",
        "1.0 - 1.2": "v1.2.5",
        "1.1.x || 1.2.x": "v1.2.5",
        ">=1 || <2.0.0-rc.0": "v1.3.0",
    }
    for wanted, tag in expected.items():
        assert library.fetch(f"{repo.url}#pdf@{wanted}").revision == commits[tag], wanted
    for wanted in (">1.2,<1.3", ">1"):
        refused(Code.REVISION_NOT_FOUND, library.fetch, f"{repo.url}#pdf@{wanted}")


def test_a_lock_that_read_its_range_as_pep_440_holds_until_an_update(home, new_home, repo, project):
    commits = release(repo, "v1.2.5")
    project.add([f"{repo.url}#pdf@>1.1"])
    for path in (home.cwd / "skills.toml", home.cwd / "skills.lock"):
        path.write_text(path.read_text().replace("@>1.1", "@>1.2"))
    commits |= release(repo, "v1.3.0")
    new_home().ok("sync", "--locked", cwd=home.cwd)
    assert locked(home)["pdf"]["revision"] == commits["v1.2.5"]
    project.update()
    assert locked(home)["pdf"]["revision"] == commits["v1.3.0"]

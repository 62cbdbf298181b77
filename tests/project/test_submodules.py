"""skills.toml names the superproject, and the lock pins the submodule's source."""

from datetime import timedelta

import pytest

from canarchy_skills import Library
from tests.project.user import skill
from tests.support import Repository, Response, skill_md
from tests.support.submodules import record_submodule


@pytest.fixture
def inner(host, repo):
    inner = host.repository("team/inner")
    commit = inner.commit(skill("xlsx", needs="csv") | skill("csv"))
    record_submodule(repo, "vendor/lib", "../inner.git", commit)
    return inner


def test_updates_follow_the_commit_that_the_superproject_records(user, new_user, repo, inner):
    first = inner.git("rev-parse", "HEAD")
    user.add([f"{repo.url}#vendor/lib/xlsx@main"], yes=True)
    assert user.requirements() == {"xlsx": f"{repo.url}#vendor/lib/skills/xlsx@main"}
    assert {(entry["source_ref"], entry["revision"]) for entry in user.locked().values()} == {(inner.url, first)}

    lock = user.read("skills.lock")
    second = inner.commit(skill("xlsx", "Two.\n", needs="csv") | skill("csv", "Two.\n"))
    repo.commit({"README.md": "Unrelated.\n"})
    assert not user.outdated()
    user.update()
    assert user.read("skills.lock") == lock

    record_submodule(repo, "vendor/lib", "../inner.git", second)
    inner.commit(skill("csv", "Three.\n"))
    teammate = new_user()
    teammate.take_files_from(user)
    teammate.sync(locked=True)
    assert teammate.files("xlsx") == inner.files("skills/xlsx", first)
    assert [(change.name, change.latest) for change in user.outdated()] == [("csv", second), ("xlsx", second)]
    user.update()
    assert user.files("csv") == inner.files("skills/csv", second)
    user.sync(locked=True)


def test_a_lock_is_restored_with_no_host_after_a_prune_or_an_import(user, new_user, host, repo, inner, tmp_path):
    user.add([f"{repo.url}#vendor/lib"], take_all=True, yes=True)
    assert user.installed() == ["csv", "xlsx"]
    Library().prune_cache(timedelta(0))
    host.requests.clear()
    user.sync(locked=True)
    user.home.ok("cache", "export", tmp_path / "skills.zip", "--locked", "--offline")
    teammate = new_user()
    teammate.take_files_from(user)
    teammate.home.ok("cache", "import", tmp_path / "skills.zip")
    teammate.sync(locked=True)
    assert teammate.files("csv") == inner.files("skills/csv")
    assert not host.requests


@pytest.mark.parametrize("place", ["#vendor/lib/csv", "/src/branch/main/vendor/lib/skills/csv/SKILL.md"])
def test_a_line_written_by_hand_passes_the_lock_check(user, repo, inner, place):
    user.write({"skills.toml": f'[skills]\ncsv = "{repo.url.removesuffix(".git")}{place}"\n'})
    user.sync()
    user.sync(locked=True)


@pytest.mark.parametrize("field", ["source_ref", "revision", "via", "skill"])
def test_a_lock_cannot_name_what_the_superproject_does_not_record(user, host, repo, inner, field):
    user.add([f"{repo.url}#vendor/lib/csv"])
    entry = user.locked()["csv"]
    if field == "source_ref":
        user.edit("skills.lock", inner.url, host.serve("other/inner", inner.path).url)
    elif field == "revision":
        user.edit("skills.lock", entry["revision"], inner.commit({"README.md": "Later.\n"}))
    elif field == "via":
        user.edit("skills.lock", f'via = "{repo.url}', f'via = "{host.serve("team/fork", repo.path).url}')
    else:
        user.edit("skills.lock", 'skills/csv"\nrevision', 'skills/xlsx"\nrevision')
        user.edit("skills.lock", "skills/csv@", "skills/xlsx@")
        user.edit("skills.lock", entry["sha256"], inner.digest("skills/xlsx"))
    user.fails("SKILL_LOCK_STALE", "sync", locked=True)


def test_an_update_finds_a_skill_that_moved_inside_its_submodule(user, repo, inner):
    user.add([f"{repo.url}#vendor/lib/csv"])
    inner.git("mv", "skills", "tools")
    record_submodule(repo, "vendor/lib", "../inner.git", inner.commit({}))
    user.update()
    assert user.requirements() == {"csv": f"{repo.url}#vendor/lib/tools/csv"}
    user.sync(locked=True)


def test_a_superproject_that_is_out_of_reach_holds_back_no_other_skill(user, new_user, host, repo, inner):
    user.add([f"{repo.url}#vendor/lib/xlsx", "starter:using-skills"], yes=True)
    host.intercept = lambda request, answer: Response(404)
    teammate = new_user()
    teammate.take_files_from(user)
    assert teammate.home.run("sync").status
    assert teammate.installed() == ["using-skills"]
    assert teammate.read("skills.lock") == user.read("skills.lock")


def test_a_skill_that_is_a_submodule_is_found_by_its_folders_name(user, host, repo):
    inner = host.repository("team/csv")
    record_submodule(repo, "skills/csv", "../csv.git", inner.commit({"SKILL.md": skill_md("csv")}))
    repo.commit(skill("xlsx", needs="csv"))
    for line in (f'csv = "{repo.url}#csv"', f'xlsx = "{repo.url}#xlsx"'):
        user.write({"skills.toml": f"[skills]\n{line}\n"})
        user.sync(yes=True)
        user.sync(locked=True)
        assert user.locked()["csv"]["source_ref"] == inner.url


def test_a_local_superproject_that_was_typed_needs_no_approval(user, repo):
    inner = Repository.create(repo.path.with_name("inner.git"))
    record_submodule(repo, "lib", "../inner.git", inner.commit(skill("csv")))
    repo.tag("v1")
    user.add([f"{repo.path}#lib/csv@main"])
    user.add(["csv@v1"])
    assert user.requirements() == {"csv": f"{repo.path}#lib/skills/csv@v1"}


@pytest.mark.parametrize("scope", [[], ["--locked"]], ids=["whole", "locked"])
@pytest.mark.parametrize("address", ["{url}", "file://{path}", "{path}"])
def test_an_export_carries_the_route_after_a_prune_and_a_second_export(user, new_user, repo, inner, address, scope):
    record_submodule(repo, "vendor/lib", inner.url, inner.git("rev-parse", "HEAD"))
    ref = f"{address.format(url=repo.url, path=repo.path)}#vendor/lib/skills/csv@{repo.git('rev-parse', 'HEAD')}"
    user.add([ref], yes=True)
    Library().prune_cache(timedelta(0))
    assert len(user.home.ok("cache", "export", "e.zip", *scope).data["skills"]) == 1
    repo.path.rename(repo.path.with_name("gone"))
    carrier = new_user()
    carrier.home.ok("cache", "import", user.root / "e.zip")
    carrier.home.ok("cache", "export", "e.zip", "--offline")
    teammate = new_user()
    teammate.take_files_from(user)
    teammate.home.ok("cache", "import", carrier.root / "e.zip")
    teammate.home.ok("fetch", ref, "--offline")
    teammate.home.ok("sync", "--locked", "--offline", "--yes")


@pytest.mark.parametrize("what", [["{}#csv"], ["--provider", "{}"]], ids=["name", "provider"])
def test_a_skill_in_a_submodule_is_found_by_name_after_an_import(user, new_user, repo, inner, what):
    record_submodule(repo, "more-skills", inner.url, inner.git("rev-parse", "HEAD"))
    address = repo.path.as_uri()
    user.home.ok("cache", "export", "e.zip", *[word.format(address) for word in what])
    far = new_user()
    far.home.ok("cache", "import", user.root / "e.zip")
    assert far.home.ok("fetch", f"{address}#csv", "--offline").data["source_ref"] == inner.url

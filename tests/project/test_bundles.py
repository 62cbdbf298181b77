"""A bundle's members get what lone skills get."""

import json

import pytest

from tests.project.user import AGENTS, skill


def bundle(name, **members):
    files = {f"{name}/bundle.json": json.dumps({"name": name})}
    for member, needs in members.items():
        files |= skill(member, f"From {name}.\n", needs=needs, under=f"{name}/skills")
    return files


def test_another_name_for_a_bundle_goes_before_its_members(user, repo):
    repo.commit(bundle("kit", beta=None) | bundle("set", beta=None))
    user.add([f"{repo.url}#kit"])
    assert "--as" in user.fails("SKILL_CONFLICT", "add", [f"{repo.url}#set"]).hint
    user.add([f"{repo.url}#set"], name="two")
    assert {one.name: one.holds for one in user.skills()} == {"kit": ["beta"], "two": ["two-beta"]}
    assert "two-beta" in user.read(f"{AGENTS}/two-beta/SKILL.md")
    assert user.verify().faults == []
    user.remove(["two"])
    assert user.installed() == ["beta"]


@pytest.mark.parametrize("is_local", [False, True])
def test_a_members_name_leads_to_its_bundle(user, repo, is_local):
    (user.write if is_local else repo.commit)(bundle("kit", alpha=None, beta=None))
    user.add(["./kit" if is_local else f"{repo.url}#kit", f"{repo.url}#pdf"])
    assert [one.name for one in user.skills("beta")] == ["kit"]
    for method, *arguments in (["remove"], ["set_enabled", False]):
        assert "the bundle kit" in user.fails("SKILL_NOT_INSTALLED", method, ["beta"], *arguments).message


def test_a_members_dependencies_are_followed_beyond_its_bundle(user, repo):
    repo.commit(bundle("kit", alpha=["beta", "pdf"], beta=None))
    user.add([f"{repo.url}#kit"], yes=True)
    assert (user.installed(), user.locked()["kit"]["dependencies"]) == (["alpha", "beta", "pdf"], ["pdf"])


def test_outdated_says_that_a_members_bundle_has_gained_a_dependency(user, repo):
    repo.commit(bundle("kit", alpha=None, beta=None))
    user.add([f"{repo.url}#kit/skills/alpha"])
    repo.commit({"kit/bundle.json": json.dumps({"name": "kit", "dependencies": ["pdf"]})})
    rows = user.home.ok("outdated").data["skills"]
    assert [(row["name"], row["is_commit_gone"]) for row in rows] == [("alpha", False), ("pdf", False)]
    for command in ("outdated", "diff"):
        assert "its bundle has other dependencies" in user.home.run(command).stdout
    user.update(yes=True)
    assert user.installed() == ["alpha", "pdf"] and user.outdated() == []

"""Dependencies come with one confirmation, are fixed by the lock, and leave with their last dependent."""

import json

import pytest

from tests.project.user import skill
from tests.support import canarchy_manifest, read_files


@pytest.fixture
def repo(host):
    """app -> lib -> base -> lib, and tool -> lib."""
    repo = host.repository()
    needs = {"app": ["lib"], "tool": ["Lib"], "lib": ["base"], "base": ["lib", "base"]}
    repo.commit({path: text for name in needs for path, text in skill(name, needs=needs[name]).items()})
    return repo


def revisions(user):
    return {name: entry["revision"] for name, entry in user.locked().items()}


def test_one_confirmation_names_the_whole_chain_with_its_sources(user, new_user, repo):
    error = user.fails("SKILL_CONFIRMATION_REQUIRED", "add", [f"{repo.url}#app"], confirm=lambda *_: False)
    assert [one["name"] for one in error.detail["skills"]] == ["base", "lib"]
    asked = []
    user.add([f"{repo.url}#app"], confirm=lambda *question: not asked.append(question))
    assert asked == [("Install 2 more skills?", [f"base from {repo.url}", f"lib from {repo.url}"])]
    assert {one.name: one.required_by for one in user.skills()} == {"app": [], "base": ["lib"], "lib": ["app", "base"]}
    other = new_user()
    other.take_files_from(user)
    other.sync(locked=True)
    assert read_files(other.root) == read_files(user.root)


def test_a_cycle_leaves_with_its_last_dependent(user, repo):
    user.add([f"{repo.url}#app", f"{repo.url}#tool"], yes=True)
    assert user.fails("SKILL_CONFLICT", "remove", ["lib"]).detail == {"required_by": ["app", "tool"]}
    user.remove(["app"])
    assert user.installed() == ["base", "lib", "tool"]
    user.remove(["tool"])
    assert (user.installed(), user.locked()) == ([], {})


def test_a_dependency_that_was_also_asked_for_stays(user, repo):
    user.add([f"{repo.url}#app"], yes=True)
    user.add(["lib"])
    user.remove(["app"])
    assert user.installed() == ["base", "lib"]


@pytest.mark.parametrize("is_beside", [True, False])
def test_a_named_skill_that_is_needed_is_not_removed_and_can_be_made_a_dependency(user, repo, host, is_beside):
    source = repo
    if not is_beside:
        source = host.repository("other")
        source.commit(skill("lib"))
    user.add([f"{source.url}#lib", f"{repo.url}#app"], yes=True)
    assert "`skills remove lib app" in user.fails("SKILL_CONFLICT", "remove", ["lib"]).hint
    before = revisions(user)
    line = f'lib = "{user.requirements()["lib"]}"\n'
    user.edit("skills.toml", line, "")
    user.write({"skills.toml": f"{user.read('skills.toml')}[dependencies]\n{line}"})
    assert (user.sync().steps, revisions(user)) == ([], before)
    user.remove(["app"])
    assert user.installed() == []


def test_disabling_takes_along_what_nothing_else_needs(user, repo):
    user.add([f"{repo.url}#app"], yes=True)
    assert user.set_enabled(["lib"], True).files == []
    user.set_enabled(["app"], False)
    assert (user.installed(), len(user.locked())) == ([], 3)
    user.set_enabled(["app"], True)
    user.set_enabled(["base"], False)
    assert user.installed() == ["app", "lib"]
    assert user.verify().faults == []


def test_no_deps_is_recorded(user, repo):
    user.add([f"{repo.url}#app"], no_deps=True)
    repo.commit(skill("app", "Two.\n", needs=["absent"]))
    user.update()
    user.sync(locked=True)
    assert (user.installed(), user.requirements()["app"]["no_deps"]) == (["app"], True)


def test_a_dependency_comes_from_its_dependents_revision(user, repo):
    old = repo.git("rev-parse", "HEAD")
    repo.tag("v1")
    repo.commit(skill("lib", "Two.\n"))
    user.add([f"{repo.url}#app@v1"], yes=True)
    user.update()
    user.update(["lib"])
    assert revisions(user) == dict.fromkeys(["app", "base", "lib"], old)
    user.add(["app@main"])
    assert (user.installed(), user.files("lib")) == (["app", "lib"], repo.files("skills/lib"))


@pytest.mark.parametrize(("first", "second"), [("app", "tool"), ("tool", "app")])
def test_a_shared_dependency_stays_for_a_new_dependent_and_moves_with_an_updated_one(user, repo, first, second):
    user.add([f"{repo.url}#{first}"], yes=True)
    before, new = revisions(user), repo.commit(skill("lib", "Two.\n", needs=["base"]))
    user.add([f"{repo.url}#{second}"])
    assert revisions(user) == before | {second: new}
    user.update([second])
    assert revisions(user) == before | {second: new, "lib": new}
    user.sync(locked=True)


def test_an_update_confirms_new_dependencies_and_drops_old_ones(user, repo):
    user.add([f"{repo.url}#app"], yes=True)
    repo.commit(skill("app", needs=["fresh"]) | skill("fresh") | {"skills/lib": None})
    changes = {item.name: (bool(item.revision), bool(item.latest)) for item in user.outdated()}
    assert changes == {"app": (True, True), "base": (True, False), "fresh": (False, True), "lib": (True, False)}
    user.fails("SKILL_CONFIRMATION_REQUIRED", "update")
    user.update(yes=True)
    assert user.installed() == ["app", "fresh"]


def test_an_installed_skill_comes_first_under_either_of_its_names(user, repo):
    user.write(skill("lib", "Ours.\n"))
    user.add(["./skills/lib"], name="our-lib")
    user.add([f"{repo.url}#app"])
    assert user.locked()["app"]["dependencies"] == ["our-lib"]


def test_the_providers_come_last_and_must_agree(user, host, repo):
    repo.commit(skill("app", needs=["far"]))
    assert user.fails("SKILL_DEPENDENCY_MISSING", "add", [f"{repo.url}#app"], yes=True).detail["dependency"] == "far"
    for name in ("one", "two"):
        (other := host.repository(name)).commit(skill("far", name))
        user.home.ok("provider", "add", name, other.path)
    user.fails("SKILL_AMBIGUOUS", "add", [f"{repo.url}#app"], yes=True)
    user.home.ok("provider", "remove", "one")
    user.add([f"{repo.url}#app"], yes=True)
    user.sync(locked=True)
    assert user.files("far") == other.files("skills/far")


def test_starter_skills_need_no_confirmation(user, repo):
    manifest = canarchy_manifest("triage", "t", dependencies=["using-skills"])
    repo.commit({"t/triage.skill.yaml": manifest, "t/SKILL.md": "Look.\n"})
    user.add([f"{repo.url}#triage"])
    assert user.installed() == ["triage", "using-skills"]


@pytest.mark.parametrize("word", ["tracker", "../lib", "/etc", "!!!", "x" * 300, "other/repo:lib"])
def test_an_mcp_connector_or_a_name_that_is_no_name_is_missing(user, repo, word):
    connector = {"name": "Tracker", "dependencies": [], "mcp": {"url": "https://example.test"}}
    repo.commit(skill("app", needs=[word]) | {"tracker/bundle.json": json.dumps(connector), "skills/lib": None})
    assert user.fails("SKILL_DEPENDENCY_MISSING", "add", [f"{repo.url}#app"], yes=True).detail["dependency"] == word

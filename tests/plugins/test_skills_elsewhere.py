"""Every skill that a plugin lists arrives: from its marketplace's root, or from a submodule."""

import json
import shutil

import pytest

from canarchy_skills import Library
from tests.project.user import AGENTS, CLAUDE, User, skill
from tests.support import Link, skill_md
from tests.support.plugins import MANIFEST, MARKETPLACE, marketplace, plugin_files
from tests.support.submodules import record_submodule

BOTH = ["claude", "codex"]


@pytest.fixture
def user(home):
    return User(home)


@pytest.fixture
def lib(host):
    return host.repository("team/lib")


def record(repo, path, lib, files):
    return record_submodule(repo, path, lib.url, lib.commit(files))


def listing(*skills):
    return {MARKETPLACE: marketplace({"name": "kit", "source": "./plugins/kit", "skills": skills})}


@pytest.mark.parametrize("extra", ["./plugins/kit/more/plan", "./plugins/kit/more", "./more/plan/SKILL.md"])
def test_an_entrys_paths_may_count_from_the_marketplaces_root(user, repo, extra):
    files = plugin_files("kit", "plugins/kit") | skill("plan", under="plugins/kit/more")
    repo.commit(files | listing("./plugins/kit/skills/review", extra))
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    assert user.installed() == ["kit-plugin", "plan", "review"]
    assert json.loads(user.read(f"{CLAUDE}/kit/{MANIFEST}"))["skills"] == ["./more/plan"]


def test_a_lock_and_a_cache_that_lack_such_a_skill_gain_it(user, repo):
    files = plugin_files("kit", "plugins/kit") | skill("plan", under="plugins/kit/more")
    repo.commit(files | listing("./plugins/kit/more/plan"))
    user.add([repo.url], plugins=["kit"], agents=["codex"])
    with Library().session() as session:
        [record] = session.cache.all_pins()
        as_before = record.package._replace(members={"review": "skills/review/SKILL.md"})
        session.cache.pins.put(record.pin, record._replace(package=as_before, member_rules=1))
    user.edit("skills.lock", ', "plan"', "")
    shutil.rmtree(user.root / AGENTS)
    user.sync(locked=True)
    assert user.installed() == ["kit-plugin", "plan", "review"]


def test_a_cache_that_lacks_a_skill_whose_name_was_taken_gains_it_offline(repo):
    manifest = json.dumps({"name": "kit", "skills": ["./x/review", "./y/review"]})
    repo.commit({MANIFEST: manifest} | skill("review", under="x") | skill("review", "Two.\n", under="y"))
    library = Library()
    fetched = library.fetch(repo.url, plugin="kit")
    with library.session() as session:
        [record] = session.cache.all_pins()
        as_before = record.package._replace(members={"review": "x/review/SKILL.md"}, warnings=["In any words."])
        session.cache.pins.put(record.pin, record._replace(package=as_before, member_rules=1))
    offline = Library(library.settings._replace(offline=True))
    assert list(offline.fetch(fetched.pin).package.members) == ["review", "y-review"]


def test_such_a_path_may_name_the_plugins_own_folder(user, repo):
    repo.commit(skill("kit", under="plugins") | listing("./plugins/kit"))
    user.add([repo.url], plugins=["kit"], agents=["codex"])
    assert user.read(f"{AGENTS}/kit/notes/more.md")


def test_a_listed_skill_outside_the_plugin_gets_its_own_pin(user, repo):
    outside = skill("plan") | skill("other")
    repo.commit(plugin_files("kit", "plugins/kit", skills=()) | outside | listing("./skills", "./skills/plan"))
    user.add([repo.url], plugins=["kit"], agents=BOTH, yes=True)
    assert (user.installed(), user.installed(CLAUDE)) == (["kit-plugin", "plan"], ["kit", "plan"])
    assert user.sync(locked=True).skills == []


@pytest.mark.parametrize(
    ("path", "in_lib", "link", "names"),
    [
        ("skills/plan", {"SKILL.md": skill_md("plan")}, {}, ["plan"]),
        ("skills", skill("plan") | skill("ship"), {}, ["plan", "ship"]),
        (".github/lib", skill("plan") | skill("ship"), {"skills/plan": Link("../.github/lib/skills/plan")}, ["plan"]),
    ],
    ids=["a skill", "all of them", "by a link"],
)
def test_a_skill_in_a_submodule_gets_its_own_pin(user, repo, lib, new_home, path, in_lib, link, names):
    repo.commit(plugin_files("kit", skills=(), agent=False) | link)
    record(repo, path, lib, in_lib)
    user.add([repo.url], plugins=["kit"], agents=BOTH, yes=True)
    locked = user.locked()
    assert locked["kit"]["dependencies"] == names
    assert {locked[name]["source_ref"] for name in names} == {lib.url}
    assert not any(warning.startswith("skills") and "left out" in warning for warning in user.warnings)
    assert [file.path for file in user.fetch()["kit"].listing] == [MANIFEST, ".gitmodules"]

    teammate = User(new_home())
    teammate.take_files_from(user)
    teammate.sync(locked=True)
    assert teammate.installed() == teammate.installed(CLAUDE) == names
    teammate.remove(["kit"])
    assert teammate.installed() == []


def test_an_export_carries_such_a_skill(user, repo, lib, new_home, tmp_path):
    repo.commit(plugin_files("kit"))
    record(repo, "skills/plan", lib, {"SKILL.md": skill_md("plan")})
    user.add([repo.url], plugins=["kit"], agents=["codex"], yes=True)
    user.home.ok("cache", "export", tmp_path / "skills.zip")
    teammate = User(new_home())
    teammate.take_files_from(user)
    teammate.home.ok("cache", "import", tmp_path / "skills.zip")
    teammate.home.ok("sync", "--locked", "--offline")
    assert teammate.installed() == ["kit-plugin", "plan", "review"]


def test_an_update_follows_the_submodules(user, repo, lib, host):
    repo.commit(plugin_files("kit"))
    user.add([repo.url], plugins=["kit"], agents=["codex"], yes=True)
    record(repo, "skills/plan", lib, {"SKILL.md": skill_md("plan", body="One.\n")})
    user.update(yes=True)
    record(repo, "skills/plan", lib, {"SKILL.md": skill_md("plan", body="Two.\n")})
    user.update(["kit"])
    assert "Two." in user.read(f"{AGENTS}/plan/SKILL.md")
    host.requests.clear()
    shutil.rmtree(user.root / AGENTS)
    user.sync(locked=True)
    assert (user.installed(), host.requests) == (["kit-plugin", "plan", "review"], [])


def test_a_remote_plugins_submodule_is_at_the_listed_commit(user, repo, lib, host):
    remote = host.repository("team/kit")
    remote.commit(plugin_files("kit", "inner"))
    commit = record(remote, "inner/skills/plan", lib, {"SKILL.md": skill_md("plan", body="Listed.\n")})
    record(remote, "inner/skills/plan", lib, {"SKILL.md": skill_md("plan", body="Later.\n")})
    source = {"source": "git-subdir", "url": remote.url, "path": "inner", "sha": commit}
    repo.commit({MARKETPLACE: marketplace({"name": "kit", "source": source})})
    user.add([repo.url], plugins=["kit"], agents=["codex"], yes=True)
    user.update()
    user.sync(locked=True)
    assert "Listed." in user.read(f"{AGENTS}/plan/SKILL.md")


def test_a_submodule_with_no_skill_is_passed_over_and_one_out_of_reach_is_named(user, repo, lib, host):
    repo.commit(plugin_files("kit"))
    record(repo, "skills/helpers", lib, {"util.py": "pass\n"})
    user.add([repo.url], plugins=["kit"], agents=["codex"])
    assert list(user.locked()) == ["kit"]
    user.remove(["kit"])
    record_submodule(repo, "skills/plan", f"{host.url}/team/absent.git", "1" * 40)
    assert "--no-deps" in user.fails("SKILL_FETCH_FAILED", "add", [repo.url], plugins=["kit"]).message
    user.add([repo.url], plugins=["kit"], no_deps=True)

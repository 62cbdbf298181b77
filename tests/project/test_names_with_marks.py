"""Combining marks, such as the vowel signs of Indic scripts, are part of a name."""

import json
import re
import unicodedata

import pytest

from canarchy_skills import Code
from canarchy_skills.formats import bundle
from tests.project.user import AGENTS, skill
from tests.support import read_files, refused, skill_md, write_files

PAIRS = [("काम", "कीम"), ("ดี", "ดู"), ("கால்", "கோல்"), ("ကား", "ကူး"), ("عَلَم", "عِلْم")]
WORK, OTHER, MANGLED = "काम", "कीम", "क-म"
MARKETPLACE = ".claude-plugin/marketplace.json"


def mangle(user, *paths):
    """Rewrites the names in a project's files as 0.2.0 wrote them."""
    for path in paths:
        text = user.read(path).replace(f'"{WORK}"', f'"{MANGLED}"').replace(f".json/{WORK}", f".json/{MANGLED}")
        assert MANGLED in text
        user.write({path: text})


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_a_name_fetches_installs_and_removes_only_its_own_skill(user, repo, library, first, second):
    repo.commit({"a/SKILL.md": skill_md(first)})
    refused(Code.NOT_FOUND, library.fetch, repo.url, skill=second)
    repo.commit({"b/SKILL.md": skill_md(second)})
    assert [library.fetch(repo.url, skill=name).name for name in (first, second)] == [first, second]

    user.add([f"{repo.url}#a"])
    user.fails(Code.NOT_INSTALLED, "remove", [second])
    user.add([f"{repo.url}#b"])
    assert user.installed() == sorted([first, second])
    assert user.files(first) == repo.files("a")
    user.remove([second])
    assert user.installed() == [first]


@pytest.mark.parametrize(("first", "second"), PAIRS[:4])
def test_a_search_tells_the_names_apart(repo, library, first, second):
    repo.commit(skill(first) | skill(second))
    for name in (first, second):
        best = library.search(name, provider=repo.url).results[0]
        assert library.fetch(best.source_ref).name == name


@pytest.mark.parametrize("name", [first for first, _ in PAIRS])
def test_such_a_name_can_be_started_validated_and_packed(home, name):
    home.ok("init", name, "--format", "agent-skill")
    write_files(home.cwd / name, {"SKILL.md": skill_md(name)})
    home.ok("validate", name, "--strict")
    assert home.ok("pack", name, "--for", "claude").data["name"] == name


@pytest.mark.parametrize("name", ["\u093eक", "a-\u093e", "a\ufe0f", "a\u034fb"])
def test_a_mark_that_is_invisible_or_has_no_letter_is_invalid(home, name):
    write_files(home.cwd / name, {"SKILL.md": skill_md(name)})
    assert home.fails("SKILL_MANIFEST_INVALID", "validate", f"./{name}").error["detail"]["field"] == "name"


@pytest.mark.parametrize(
    ("name", "installed"), [("❤️ Notes", "notes"), ("a\ufe0f", "a"), (unicodedata.normalize("NFD", "Été"), "été")]
)
def test_invisible_marks_and_decomposed_letters_make_no_new_name(user, repo, name, installed):
    repo.commit({"a/SKILL.md": skill_md(name)})
    user.add([f"{repo.url}#a"])
    assert user.installed() == [installed]


def test_a_bundle_keeps_both_members(user, repo):
    members = skill(WORK, under="kit/skills") | skill(OTHER, under="kit/skills")
    repo.commit({"kit/bundle.json": '{"name": "kit"}'} | members)
    user.add([f"{repo.url}#kit"])
    assert user.installed() == [WORK, OTHER]


def test_a_cache_with_mangled_members_gives_the_real_ones_offline(repo, library, offline, monkeypatch):
    members = skill(WORK, under="kit/skills") | skill(OTHER, under="kit/skills")
    commit = repo.commit({"kit/bundle.json": '{"name": "kit"}'} | members)
    pin = f"{repo.url}#kit@{commit}"
    with monkeypatch.context() as patch:
        patch.setattr(bundle, "slug", lambda name: re.sub(r"\W", "-", name))
        assert list(library.fetch(pin).package.members) == [MANGLED]
    assert list(offline().fetch(pin).package.members) == [WORK, OTHER]


def test_a_commit_with_a_mangled_name_still_fetches(repo, library):
    commit = repo.commit(skill(WORK))
    assert library.fetch(f"{repo.url}#{MANGLED}@{commit}").name == WORK


@pytest.mark.parametrize(
    ("files", "path", "mangled_in", "installed"),
    [
        (skill(WORK), f"skills/{WORK}", ["skills.toml", "skills.lock"], [MANGLED]),
        (skill(WORK), f"skills/{WORK}", ["skills.lock"], [WORK]),
        (skill(WORK) | skill("app", needs=[WORK]), "skills/app", ["skills.lock"], ["app", MANGLED]),
        ({"kit/bundle.json": '{"name": "kit"}'} | skill(WORK, under="kit/skills"), "kit", ["skills.lock"], [WORK]),
    ],
    ids=["added", "written by hand", "dependency", "member"],
)
def test_a_lock_with_a_mangled_name_keeps_its_pins(user, new_user, repo, files, path, mangled_in, installed):
    commit = repo.commit(files)
    user.add([f"{repo.url}#{path}"], yes=True)
    mangle(user, *mangled_in)
    repo.commit({name: f"{text}Newer.\n" for name, text in files.items() if name.endswith("SKILL.md")})
    teammate = new_user()
    teammate.take_files_from(user)
    teammate.home.ok("sync", "--locked")
    assert teammate.read("skills.lock") == user.read("skills.lock")
    teammate.sync()
    assert teammate.installed() == installed
    assert {entry["revision"] for entry in teammate.locked().values()} == {commit}
    assert not any(b"Newer" in data for data in read_files(teammate.root / AGENTS).values())


def test_plugins_are_told_apart_and_a_mangled_pin_still_fetches(repo, library):
    entries = [{"name": WORK, "source": "./a"}, {"name": OTHER, "source": "./b"}]
    marketplace = {MARKETPLACE: json.dumps({"name": "m", "plugins": entries})}
    commit = repo.commit(marketplace | skill("one", under="a/skills") | skill("two", under="b/skills"))
    work, other = (library.fetch(repo.url, plugin=name) for name in (WORK, OTHER))
    assert (work.name, other.name) == (WORK, OTHER)
    pin = f"{repo.url}#{MARKETPLACE}/{MANGLED}@{commit}"
    fetched = library.fetch(pin)
    assert (fetched.pin, fetched.sha256) == (pin, work.sha256)


@pytest.mark.parametrize("how", [{"skills": [WORK]}, {"take_all": True}, {"follow": True}], ids=str)
def test_adding_a_skill_that_has_a_mangled_name_again_gives_no_second_copy(user, repo, how):
    repo.commit(skill(WORK) | skill(OTHER))
    user.add([f"{repo.url}#skills/{WORK}"], name=MANGLED)
    user.add([repo.url], **how)
    user.update()
    assert MANGLED in user.installed()
    assert WORK not in user.installed()
    user.add([f"{repo.url}#skills/{OTHER}"])
    assert OTHER in user.installed()

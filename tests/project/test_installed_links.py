"""Agents list only the skills that were asked for, and a link still leads to its text."""

import re

import pytest

from tests.project.user import AGENTS, User
from tests.support import read_files, skill_md
from tests.support.plugins import plugin_files

FAMILY = {
    "hub/SKILL.md": skill_md("hub", body="See [speed](speed/SKILL.md#top).\n\nThe end.\n"),
    "hub/notes/more.md": "See [speed](../speed/SKILL.md).\n",
    "hub/speed/SKILL.md": skill_md("hub-speed", body="Fast. [Up](../SKILL.md), [size](../size/SKILL.md).\n"),
    "hub/size/SKILL.md": skill_md("hub-size", body="Small.\n"),
    "group/other/SKILL.md": skill_md("other", body="See [size](../../hub/size/SKILL.md).\n"),
}


def listed(user):
    return sorted(path.parent.name for path in (user.root / AGENTS).rglob("SKILL.md"))


def linked_names(user, path):
    """Follows each link in an installed file, and returns the names of the skills that they lead to."""
    file = user.root / AGENTS / path
    texts = [(file.parent / target).read_text() for target in re.findall(r"\]\(([^)#]+)", file.read_text())]
    return [re.search(r"name: \"?([\w-]+)", text)[1] for text in texts]


def clone_of(user, home):
    teammate = User(home)
    teammate.write({path: data for path, data in read_files(user.root).items() if ".canarchy" not in path})
    return teammate


@pytest.mark.parametrize("order", [["hub", "hub-speed", "other"], ["other", "hub-speed", "hub"]])
def test_links_lead_to_the_text_whichever_skill_is_added_first(user, repo, new_home, order):
    repo.commit(FAMILY)
    for name in order:
        user = clone_of(user, new_home())
        assert not user.add([f"{repo.url}#{name}"]).backups
    assert listed(user) == ["hub", "hub-speed", "other"]
    assert linked_names(user, "hub/SKILL.md") == linked_names(user, "hub/notes/more.md") == ["hub-speed"]
    for path in ("hub-speed/SKILL.md", "hub/speed/SKILL.md.txt"):
        assert linked_names(user, path) == ["hub", "hub-size"]
    assert linked_names(user, "other/SKILL.md") == ["hub-size"]
    assert not user.verify().faults


def test_a_link_follows_its_text_when_a_skill_is_removed(user, repo, new_home):
    repo.commit(FAMILY)
    user.add([repo.url], take_all=True)
    teammate = clone_of(user, new_home())
    assert not teammate.remove(["hub-size"]).backups
    assert linked_names(teammate, "other/SKILL.md") == ["hub-size"]
    assert not teammate.verify().faults


def test_a_skill_at_the_root_brings_no_other(user, repo):
    paths = ["ship/SKILL.md", "${CLAUDE_SKILL_DIR}/ship/SKILL.md", "$TOP/ship/SKILL.md", "~/skills/all/ship/SKILL.md"]
    others = "https://example.com/all/ship/SKILL.md, mine/ship/SKILL.md, SKILL.md and `cd ../ship`"
    repo.commit({"SKILL.md": skill_md("all", body=f"{'. '.join(paths)}. {others}\n")})
    repo.commit({"ship/SKILL.md": skill_md("ship"), "test/fixtures/a/skill.md": skill_md("a")})
    user.add([f"{repo.url}#."])
    assert [path for path in user.files("all") if path.lower().endswith("skill.md")] == ["SKILL.md"]
    assert user.read(f"{AGENTS}/all/ship/SKILL.md.txt") == skill_md("ship")
    assert f"{'.txt. '.join(paths)}.txt. {others}" in user.read(f"{AGENTS}/all/SKILL.md")


def test_a_plugins_skills_and_shared_files_link_to_each_other(user, repo):
    files = {"skills/a/SKILL.md": skill_md("a", body="[Judge](../../agents/judge.md), [b](../b/SKILL.md).\n")}
    repo.commit(plugin_files("kit", skills=["b"]) | files | {"README.md": "[A](skills/a/SKILL.md)\n"})
    repo.commit({"skills/a/more.md": "[A](SKILL.md#top)\n"})
    user.add([repo.url], plugins=["kit"], agents=["codex"], name="my")
    assert linked_names(user, "my-a/SKILL.md") == ["judge", "my-b"]
    for path in ("my-plugin/README.md", "my-plugin/skills/a/more.md", "my-a/more.md"):
        assert linked_names(user, path) == ["my-a"]


@pytest.mark.parametrize("target", ["SKILL.md", "SKILL.md#top", 'SKILL.md "A title"'])
def test_a_link_to_the_entry_beside_it_follows_that_entry(user, repo, target):
    note = f"See [the start]({target}).\n"
    repo.commit(FAMILY | {"hub/more.md": note, "hub/speed/more.md": note})
    user.add([f"{repo.url}#hub"])
    assert user.read(f"{AGENTS}/hub/more.md") == note
    assert user.read(f"{AGENTS}/hub/speed/more.md") == note.replace("SKILL.md", "SKILL.md.txt")
    user.edit(f"{AGENTS}/hub/speed/more.md", "See", "Read")
    user.patch("hub")
    assert user.fetch()["hub"].read("speed/more.md").decode() == note.replace("See", "Read")


def test_a_patch_has_the_users_edit_and_none_of_our_links(user, repo):
    repo.commit(FAMILY)
    user.add([f"{repo.url}#hub"])
    for path in ("SKILL.md", "notes/more.md"):
        user.edit(f"{AGENTS}/hub/{path}", "See", "Read")
    edited = user.files("hub")
    user.patch("hub")
    assert user.files("hub") == edited
    for path in ("SKILL.md", "notes/more.md"):
        assert user.fetch()["hub"].read(path).decode() == FAMILY[f"hub/{path}"].replace("See", "Read")


@pytest.mark.parametrize("suffix", ["", ".txt"])
def test_sync_upgrades_a_committed_copy_with_the_sources_links(user, repo, new_home, suffix):
    repo.commit(FAMILY)
    user.add([f"{repo.url}#hub"])
    teammate = User(new_home())
    teammate.take_files_from(user)
    for path, data in repo.files("hub").items():
        teammate.write({f"{AGENTS}/hub/{path}{suffix if path.endswith('/SKILL.md') else ''}": data})
    assert not teammate.sync(locked=True).backups
    assert teammate.files("hub") == user.files("hub")


def changed_lines(diff):
    return re.findall(r"(?m)^[-+](?![-+]{2} ).*", diff)


def assert_only_the_new_line_is_saved(user, name, path, in_source):
    [report] = user.diff_local()
    assert [(file.path, changed_lines(file.diff)) for file in report.files] == [(path, ["+Mine."])]
    assert not user.patch(name).backups
    assert changed_lines(user.read(f"skill-patches/{name}.patch")) == ["+Mine."]
    assert user.fetch()[name].read(path.removesuffix(".txt")).decode() == FAMILY[in_source] + "Mine.\n"
    assert not user.verify().faults


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ([], [("add", "hub")]),
        (["hub"], [("add", "hub-size")]),
        (["hub-size"], [("remove", "hub-size")]),
        (["hub"], [("add", "hub-size"), ("remove", "hub"), ("disable", "hub-size")]),
    ],
    ids=str,
)
@pytest.mark.parametrize("is_clone", [False, True])
def test_an_edit_is_saved_after_its_neighbours_have_changed(user, repo, new_home, first, then, is_clone):
    repo.commit(FAMILY)
    user.add([f"{repo.url}#{name}" for name in ("other", *first)])
    user = clone_of(user, new_home()) if is_clone else user
    user.write({f"{AGENTS}/other/SKILL.md": user.read(f"{AGENTS}/other/SKILL.md") + "Mine.\n"})
    for command, name in then:
        user.home.ok(command, f"{repo.url}#{name}" if command == "add" else name)
    assert_only_the_new_line_is_saved(user, "other", "SKILL.md", "group/other/SKILL.md")


@pytest.mark.parametrize("hidden", [[], ["speed"], ["size"], ["speed", "size"]], ids=str)
@pytest.mark.parametrize("edited", ["SKILL.md", "speed/SKILL.md"])
def test_an_edit_is_saved_from_a_copy_that_was_not_normalised(user, repo, new_user, hidden, edited):
    repo.commit(FAMILY)
    user.add([f"{repo.url}#hub"])
    teammate = new_user()
    teammate.take_files_from(user)
    installed = {path: f"{path}.txt" if path.partition("/")[0] in hidden else path for path in repo.files("hub")}
    for path, data in repo.files("hub").items():
        teammate.write({f"{AGENTS}/hub/{installed[path]}": data + b"Mine.\n" if path == edited else data})
    assert_only_the_new_line_is_saved(teammate, "hub", installed[edited], f"hub/{edited}")

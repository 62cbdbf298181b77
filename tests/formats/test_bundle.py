import json

import pytest

from tests.support import skill_md, write_files

MEMBER = {"skills/agenda/SKILL.md": skill_md("agenda")}


def bundle(**fields):
    return {"bundle.json": json.dumps({"name": "Meeting Kit"} | fields)}


@pytest.mark.parametrize(
    ("fields", "others", "kind"),
    [
        ({"provider": "calendar"}, ["AGENTS.md", "ui/page.html", "index.ts"], "project"),
        ({}, ["ui/page.html", "index.ts"], "app"),
        ({}, ["index.ts"], "connector"),
        ({"provider": "calendar"}, [], "connector"),
        ({"credentials": [{"name": "key"}]}, [], "connector"),
        ({"mcp": {"url": "https://example.com"}}, [], "connector"),
        ({}, [], "skill set"),
        ({}, ["AGENTS.md/is-a-folder", "ui"], "skill set"),
    ],
)
def test_the_kind_is_the_first_that_applies(sources, fields, others, kind):
    assert sources.show(bundle(**fields) | MEMBER | dict.fromkeys(others, "Text.\n")).metadata["kind"] == kind


def test_a_bundle_is_one_item_that_holds_skills(sources):
    files = bundle(description="For meetings.", examples=list("abcd"), dependencies=["using-skills"]) | MEMBER
    shown = sources.show(files | {"skills/Action Items/SKILL.md": "Plain.\n", "skills/empty/notes.txt": ""})
    assert (shown.name, shown.metadata["slug"], shown.package.description) == (
        "Meeting Kit",
        "meeting-kit",
        "For meetings.",
    )
    assert (shown.metadata["skills"], shown.metadata["examples"]) == (["action-items", "agenda"], list("abcd"))
    assert (list(shown.package.dependencies), len(shown.files)) == (["using-skills"], 4)


def test_file_names_ignore_case(sources):
    files = {"Bundle.JSON": bundle()["bundle.json"], "agents.md": "Rules.\n", "Skills/a/skill.MD": skill_md("a")}
    shown = sources.show(files)
    assert (shown.metadata["kind"], shown.instructions) == ("project", "Rules.\n")
    assert shown.package.members == {"a": "Skills/a/skill.MD"}


def test_dependencies_alone_make_a_bundle_and_the_description_may_be_left_out(sources):
    shown = sources.show(bundle(dependencies=["a"]))
    assert (shown.format, shown.package.description, shown.local_entry_path) == ("bundle", "", None)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("name", name) for name in ("", "  ", "!!", None, 7)),
        ("description", ["a"]),
        *(("examples", value) for value in (list("abcde"), "one", [1], [""])),
        *(("dependencies", value) for value in (["a@1"], ["a>=1"], ["a ^2"], "a", {"a": "1"}, [{"slug": "a"}])),
        ("provider", {}),
        ("credentials", "key"),
    ],
    ids=str,
)
def test_each_manifest_rule(sources, field, value):
    assert sources.codes_and_fields(bundle(**{field: value}) | MEMBER) == [("SKILL_MANIFEST_INVALID", field)]


def test_the_name_is_required(sources):
    assert sources.codes_and_fields({"bundle.json": '{"description": "A."}'} | MEMBER) == [
        ("SKILL_MANIFEST_INVALID", "name")
    ]


def test_an_unknown_field_warns(sources):
    sources.show(bundle(example=["a"]) | MEMBER)
    assert sources.warnings == ["bundle.json:1: example is not a known field, and is ignored. Did you mean examples?"]


def test_an_item_with_no_kind_is_found_when_its_folder_is_named(home, new_home, host):
    repo = host.repository()
    repo.commit({"kit/bundle.json": bundle()["bundle.json"], "kit/notes.md": "Notes.\n"})
    shown = home.ok("show", f"{repo.url}#kit").data
    assert (shown["name"], shown["format"], shown["metadata"]["kind"]) == ("Meeting Kit", "bundle", None)
    assert new_home().ok("fetch", shown["pin"]).data["sha256"] == repo.digest("kit")


def test_an_item_with_no_kind_is_validated_installed_and_restored(home):
    write_files(home.cwd / "kit", bundle(description="For meetings.") | {"notes.md": "Notes.\n"})
    assert home.ok("validate", "--strict", "kit").data["count"] == 1
    home.ok("add", "./kit", "--agent", "claude")
    home.ok("sync", "--locked")
    assert (home.cwd / ".claude/skills/meeting-kit/notes.md").read_text() == "Notes.\n"


def test_a_manifest_with_no_kind_does_not_hide_the_skill_below_it(sources):
    assert sources.show(bundle() | {"docs/agenda/SKILL.md": skill_md("agenda")}).name == "agenda"


def test_a_manifest_alone_is_an_item(home):
    write_files(home.cwd / "kit", bundle(description="For meetings."))
    assert home.ok("validate", "--strict", "kit").data["count"] == 1
    home.ok("add", "./kit", "--agent", "claude")
    assert (home.cwd / ".claude/skills/meeting-kit/bundle.json").is_file()

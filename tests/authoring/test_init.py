import json

import pytest

from canarchy_skills.authoring.init import init
from canarchy_skills.authoring.pack import pack
from canarchy_skills.authoring.validate import validate
from tests.support import Repository, everything, refused, skill_md, write_files

FILES = {
    "canarchy": ["SKILL.md", "{}.skill.yaml"],
    "agent-skill": ["SKILL.md"],
    "gpt": ["SKILL.md", "MANIFEST.json"],
    "bundle": ["skills/{}/SKILL.md", "bundle.json"],
}


def test_from_nothing_to_a_fetched_archive_on_the_command_line(home):
    assert home.ok("init", "notes").data["files"] == ["SKILL.md", "notes.skill.yaml"]
    home.ok("validate", "--strict", "notes")
    for target, filename in (("claude", "notes.skill"), ("gpt", "notes.zip")):
        path = home.ok("pack", "notes", "--for", target, "--out", "dist").data["path"]
        assert path == str(home.cwd / "dist" / filename)
        assert home.ok("fetch", path).data["name"] == "notes"


def test_the_schema_is_printed_alone_or_in_the_envelope(home):
    assert json.loads(home.run("schema").stdout) == home.ok("schema", "canarchy").data["schema"]
    assert home.ok("schema", "bundle").data["schema"]["required"] == ["name"]


@pytest.mark.parametrize("format", FILES)
@pytest.mark.parametrize("name", ["release-notes", "404", "no"])
def test_each_format_starts_valid_and_packs_for_both_targets(library, format, name):
    assert init(library, name, format).files == [path.format(name) for path in FILES[format]]
    assert library.fetch(f"./{name}").format == format
    archives = [pack(library, name, target).path for target in ("claude", "gpt")]
    assert validate(library, [name, *archives], strict=True).faults == []
    assert [library.fetch(str(archive)).name for archive in archives] == [name, name]


@pytest.mark.parametrize(
    ("name", "format", "hint"),
    [
        ("My Notes", "canarchy", "Try my-notes."),
        ("my_notes", "gpt", "Try my-notes."),
        ("n" * 65, "canarchy", "up to 64"),
        ("con", "canarchy", "Windows"),
        ("résumé", "gpt", "a-z"),
    ],
)
def test_a_bad_name_creates_nothing(home, library, name, format, hint):
    error = refused("INVALID_ARGUMENTS", init, library, name, format)
    assert hint in error.message + error.hint
    assert list(home.cwd.iterdir()) == []


@pytest.mark.parametrize("format", FILES)
def test_running_it_again_changes_nothing(library, format):
    init(library, "notes", format)
    assert init(library, "notes", format).files == []


def test_an_existing_skill_md_is_kept_and_gets_a_manifest_in_its_words(home, library):
    text = skill_md("notes", 'Takes "minutes". Use when: asked {now}.')
    write_files(home.cwd, {"notes/SKILL.md": text})
    assert init(library, "notes").files == ["notes.skill.yaml"]
    shown = library.show("./notes")
    assert (shown.format, shown.instructions, shown.metadata["summary"]) == ("canarchy", text, 'Takes "minutes".')
    assert shown.package.description == 'Takes "minutes". Use when: asked {now}.'


@pytest.mark.parametrize(
    ("format", "file"),
    [
        ("canarchy", "notes.skill.yaml"),
        ("canarchy", "skill.yaml"),
        ("agent-skill", "SKILL.md"),
        ("agent-skill", "skill.md"),
        ("gpt", "MANIFEST.json"),
        ("bundle", "Bundle.json"),
    ],
)
def test_a_users_file_is_never_replaced_or_rivalled(home, library, format, file):
    before = everything(write_files(home.cwd, {f"notes/{file}": "Mine.\n"}))
    refused("SKILL_CONFLICT", init, library, "notes", format)
    assert everything(home.cwd) == before


def test_in_a_repository_the_manifest_names_its_root_and_origin_without_the_token(home, library, monkeypatch):
    Repository.create(home.cwd).git("remote", "add", "origin", "https://me:s3cret@github.com/example/skills.git")
    monkeypatch.chdir(write_files(home.cwd / "skills", {}))
    init(library, "notes")
    shown = library.show("./notes")
    assert (shown.publisher, shown.metadata["source_ref"]) == ("example", "github:example/skills")
    assert shown.metadata["entry_path"] == "skills/notes/SKILL.md"
    assert validate(library, [home.cwd], strict=True).faults == []

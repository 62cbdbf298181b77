"""Manifests that lack the field that their format is recognised by."""

import json

import pytest
import yaml

from tests.support import canarchy_manifest, skill_md, write_files

INVALID = "SKILL_MANIFEST_INVALID"
NO_SCHEMA = canarchy_manifest("notes", "notes", schema_version=None)
CORE = {"version": "0.6", "primary_file": "SKILL.md", "load_sequence": ["SKILL.md"], "optional_load_sequence": []}
CASES = {
    "no provenance": (
        "skill.yaml",
        canarchy_manifest("notes", "notes", schema_version=None, provenance=None),
        "schema_version",
    ),
    "JSON style": ("skill.yml", json.dumps(yaml.safe_load(NO_SCHEMA), indent=2), "schema_version"),
    "GPT skill": ("MANIFEST.json", '{"version": "1", "load_sequence": ["SKILL.md"]}', "skill_name"),
    "GPT core": ("MANIFEST.json", json.dumps(CORE), "system_name"),
    "bundle": ("bundle.json", "{}", "name"),
}


@pytest.mark.parametrize(("name", "text", "field"), CASES.values(), ids=list(CASES))
def test_it_is_invalid_and_the_skill_beside_it_still_fetches(home, new_home, host, name, text, field):
    files = {f"notes/{name}": text, "notes/SKILL.md": skill_md("notes"), "notes/skills/a.txt": "A.\n"}
    write_files(home.cwd, files)
    for path in (".", f"notes/{name}"):
        detail = home.fails(INVALID, "validate", path).error["detail"]
        assert (detail["path"], detail["field"]) == (f"notes/{name}", field)

    repo = host.repository()
    commit = repo.commit(files)
    [refreshed] = json.loads(home.run("cache", "refresh", "--provider", repo.url, "--json").stdout)["data"]["providers"]
    assert (refreshed["skill_count"], refreshed["broken"]) == (0, [f"notes/{name}"])

    other = new_home()
    for is_cached in (False, True):
        fetched = other.ok("fetch", repo.url, "--skill", "notes", "--rev", commit)
        assert (fetched.data["format"], fetched.data["is_cached"]) == ("agent-skill", is_cached)
        assert fetched.data["sha256"] == repo.digest("notes")
        [warning] = fetched.warnings
        assert f"{field} is missing" in warning


def test_the_skill_beside_it_keeps_its_name(sources):
    files = {"a/SKILL.md": skill_md("notes"), "a/skill.yaml": CASES["no provenance"][1], "b/SKILL.md": skill_md("b")}
    assert sources.show(files, "notes").package.subpath == "a"


def test_a_skill_in_an_unmarked_bundle_still_fetches_with_a_warning(sources):
    shown = sources.show({"bundle.json": "{}", "skills/a/SKILL.md": skill_md("a")})
    assert (shown.package.subpath, sources.warnings) == ("skills/a", ["bundle.json:1: name is missing."])


def test_with_no_skill_beside_it_a_fetch_names_the_missing_field(sources):
    assert sources.codes_and_fields({"MANIFEST.json": json.dumps(CORE)}) == [(INVALID, "system_name")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("skill.yaml", "name: a\nversion: 1\nentry: main.py\nprovider: acme\ncompatibility: {node: '>=20'}\n"),
        ("skill.yaml", "skill:\n  name: a\n  version: 1\n"),
        ("MANIFEST.json", '{"version": "1", "files": ["SKILL.md"], "capabilities": []}'),
        ("bundle.json", '{"resourceType": "Bundle"}'),
        ("bundle.json", '{"dependencies": {"left-pad": "^1"}}'),
    ],
)
def test_another_tools_file_passes_even_beside_a_skills_folder(home, name, text):
    write_files(home.cwd / "notes", {name: text, "SKILL.md": skill_md("notes"), "skills/a.txt": "A.\n"})
    assert home.ok("validate", "--strict").warnings == []
    assert home.ok("fetch", "./notes").warnings == []

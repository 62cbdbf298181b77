import hashlib
import json
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from canarchy_skills.authoring.validate import validate
from tests.support import Link, Repository, canarchy_manifest, skill_md, write_files

ROOT = Path(__file__).parents[2]
GOOD = {"notes/SKILL.md": skill_md("notes")}


@pytest.fixture
def check(home, library):
    """The place and field of each fault."""

    def check(files, *paths, strict=False):
        write_files(home.cwd, files)
        faults = validate(library, paths or ["."], strict=strict).faults
        return [(fault.detail["path"], fault.detail.get("line"), fault.detail.get("field")) for fault in faults]

    return check


def test_every_format_in_a_folder_is_checked_and_every_fault_is_placed(home):
    files = {
        "notes.skill.yaml": canarchy_manifest("notes", "notes", provider={"kind": "shop"}, colour="red"),
        "MANIFEST.json": '{\n"skill_name": "notes",\n"version": 1\n}',
        "bundle.json": '{\n"name": "",\n"dependencies": []\n}',
        "SKILL.md": skill_md("minutes", "x" * 1025),
    }
    write_files(home.cwd / "notes", files)
    result = home.fails("SKILL_MANIFEST_INVALID", "validate", "notes")
    assert [tuple(error["detail"].values()) for error in result.errors] == [
        ("notes/notes.skill.yaml", "provider.kind", 10),
        ("notes/MANIFEST.json", "version", 3),
        ("notes/bundle.json", "name", 2),
        ("notes/SKILL.md", "name", 2),
        ("notes/SKILL.md", "description", 3),
    ]
    assert [warning.partition(" is ")[0] for warning in result.warnings] == ["notes/notes.skill.yaml:20: colour"]
    formats = ["canarchy", "gpt", "bundle", "agent-skill"]
    row = {"name": "notes", "path": "notes", "formats": formats, "is_valid": False}
    assert result.data == {"count": 1, "skills": [row], "plugins": []}


def test_strict_makes_a_warning_fail(home):
    write_files(home.cwd, {"notes/SKILL.md": skill_md("notes", version="1")})
    lenient, strict = home.run("validate"), home.run("validate", "--strict")
    assert (lenient.status, lenient.stdout) == (0, "Checked 1 skill: valid.\n")
    assert (strict.status, strict.stdout) == (3, "Checked 1 skill: 1 invalid.\n")
    assert lenient.stderr.startswith("warning: notes/SKILL.md:4: version is not in the Agent Skills specification")
    assert strict.stderr.startswith("error: notes/SKILL.md:4: version")


@pytest.mark.parametrize("name", ["Notes", "my_notes", "-notes", "notes-", "my--notes", "my notes", "Énoté", "n" * 65])
def test_a_name_outside_the_published_rules_is_an_error(check, name):
    assert check({f"{name}/SKILL.md": skill_md(name)}) == [(f"{name}/SKILL.md", 2, "name")]


@pytest.mark.parametrize("name", ["n" * 64, "404", "résumé", "日本語"])
def test_the_published_rules_allow_any_script(check, name):
    assert check({f"{name}/SKILL.md": skill_md(name, "x" * 1024, compatibility="x" * 500)}, strict=True) == []


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        (skill_md(None), [(1, "name")]),
        (skill_md("other", None), [(1, "description"), (2, "name")]),
        (skill_md("notes", compatibility="x" * 501), [(4, "compatibility")]),
        ("Plain.\n", [(1, None)]),
    ],
)
def test_other_published_rules(check, text, faults):
    assert check({"notes/SKILL.md": text}) == [("notes/SKILL.md", *fault) for fault in faults]


def test_a_stale_hash_is_given_its_right_value_at_its_line(home, library):
    manifest = canarchy_manifest("notes", "notes", provenance={"sha256": "0" * 64})
    write_files(home.cwd, GOOD | {"notes/notes.skill.yaml": manifest})
    right = hashlib.sha256(GOOD["notes/SKILL.md"].encode()).hexdigest()
    for path in (".", "notes/SKILL.md", "notes/notes.skill.yaml"):
        [fault] = validate(library, [path]).faults
        assert (fault.code, *fault.detail.values()) == (
            "SKILL_INTEGRITY_MISMATCH",
            "notes/notes.skill.yaml",
            "provenance.sha256",
            15,
        )
        assert f"set provenance.sha256 to {right}." in fault.hint


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Other systems cannot hold these names.")


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        pytest.param({"a.md": "", "A.md": ""}, "a.md:1: macOS and Windows cannot tell", marks=on_linux),
        pytest.param({"docs/a": "", "Docs/a": ""}, "docs:1: macOS and Windows cannot tell", marks=on_linux),
        pytest.param({"\xe9": "", "e\u0301": ""}, "\xe9:1: macOS and Windows cannot tell", marks=on_linux),
        pytest.param({"aux/a": "", "aux/b": ""}, "aux:1: Windows forbids", marks=on_linux),
        pytest.param({"what?.md": ""}, "what?.md:1: Windows forbids", marks=on_linux),
        ({"docs/a.md": "[in](../SKILL.md)\n[out](../../a.md)"}, "docs/a.md:2: the link to ../../a.md leaves"),
        ({"run.py": "pass\n# \u202e"}, "run.py:2: there is hidden text"),
        ({"SKILL.md": "---\nname: notes\ndescription: A #1\n---\n"}, "SKILL.md:3: part of description is YAML syntax"),
        ({"SKILL.md": "\ufeff" + skill_md("notes")}, "SKILL.md:1: a BOM or a blank comes before"),
        ({"SKILL.md": "\r\n" + skill_md("notes")}, "SKILL.md:1: a BOM or a blank comes before"),
        ({"SKILL.md": None, "skill.md": skill_md("notes")}, "skill.md:1: most agents look only for SKILL.md"),
        ({"key": Link("../../elsewhere")}, "SKILL.md:1: key in notes is left out"),
        ({".env": "A=1"}, ".env:1: such a file usually contains secrets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_warning(check, warnings, files, warning):
    assert check(GOOD | {f"notes/{path}": file for path, file in files.items()}) == []
    assert [given[: len(warning) + 6] for given in warnings] == [f"notes/{warning}"]
    assert len(check({}, strict=True)) == 1


def test_a_skill_that_cannot_be_fetched_does_not_hide_its_neighbours(check):
    files = {"a/SKILL.md": Link("gone.md"), "b/SKILL.md": skill_md("b") + "x" * 2**21, "d/SKILL.md": skill_md("e")}
    files |= {"c/SKILL.md": skill_md("c"), "c/" + "deep/" * 32 + "file": ""}
    assert [path for path, _, _ in check(files)] == [f"{name}/SKILL.md" for name in "abcd"]


def test_several_paths_are_checked_and_a_fault_is_given_once(check):
    files = GOOD | {"bad/SKILL.md": skill_md("other"), "unasked/SKILL.md": "Plain.\n"}
    assert check(files, "absent", "notes", "bad", "bad/SKILL.md") == [
        ("absent", None, None),
        ("bad/SKILL.md", 2, "name"),
    ]


@pytest.mark.parametrize("path", [".", "absent", "notes.yaml", "bundle.json"])
def test_finding_no_skill_is_an_error(home, library, path):
    write_files(home.cwd, {"notes.yaml": "a: b\n", "bundle.json": "{}", "README.md": "Hello.\n"})
    assert [fault.code for fault in validate(library, [path]).faults] == ["SKILL_NOT_FOUND"]


def test_test_folders_are_checked_only_when_named(check):
    assert check(GOOD | {"tests/bad/SKILL.md": "Plain.\n"}) == []
    assert check({}, "tests") == [("tests/bad/SKILL.md", 1, None)]


@pytest.mark.parametrize(
    "files",
    [
        {"notes/notes.skill.yaml": canarchy_manifest("notes", "notes"), "notes/SKILL.md": "Plain.\n"},
        {"notes/MANIFEST.json": '{"skill_name": "notes", "version": "1"}', "notes/SKILL.md": "Plain.\n"},
        {"kit/bundle.json": '{"name": "Kit"}', "kit/skills/a/SKILL.md": "Plain.\n"},
        {"kit/bundle.json": '{"name": "Kit"}', "kit/skills/a/SKILL.md": skill_md("a", activate=True)},
    ],
)
def test_a_skill_md_may_follow_the_format_that_holds_it(check, files):
    assert check(files, strict=True) == []


def test_paths_and_links_count_from_the_repositorys_root(home, check):
    Repository.create(home.cwd)
    manifest = canarchy_manifest("notes", "notes", provenance={"manifest_path": "meta/notes.skill.yaml"})
    files = GOOD | {"meta/notes.skill.yaml": manifest, "notes/shared": Link("../shared"), "shared/a.md": "A.\n"}
    assert check(files, "meta", "meta/notes.skill.yaml", "notes", strict=True) == []
    assert check({"notes/SKILL.md": skill_md("other")}, "meta") == [("notes/SKILL.md", 2, "name")]


def test_a_manifest_that_moved_within_its_repository_warns(home, check):
    Repository.create(home.cwd)
    files = GOOD | {"notes/notes.skill.yaml": canarchy_manifest("notes", "old/notes")}
    assert check(files, strict=True) == [("notes/notes.skill.yaml", 14, "provenance.manifest_path")]


def test_an_ignored_folder_is_checked_only_when_named(home, check):
    Repository.create(home.cwd)
    assert check(GOOD | {".gitignore": "build/\n", "build/bad/SKILL.md": "Plain.\n"}) == []
    assert check({}, "build/bad") == [("build/bad/SKILL.md", 1, None)]


def test_archives_and_lone_files_are_checked(home, check):
    for filename, path in (("flat.zip", "SKILL.md"), ("wrapped.skill", "other/SKILL.md")):
        with zipfile.ZipFile(home.cwd / filename, "w") as archive:
            archive.writestr(path, skill_md("notes"))
    assert check(
        {"notes.md": skill_md("notes"), "draft.md": "Plain."}, "flat.zip", "wrapped.skill", "notes.md", "draft.md"
    ) == [
        ("wrapped.skill/SKILL.md", 2, "name"),
        ("draft.md", 1, None),
    ]


def test_the_valid_fixtures_pass_strictly_and_each_invalid_one_fails(library):
    assert validate(library, list(ROOT.glob("fixtures/*/valid/*")), strict=True).faults == []
    for case in ROOT.glob("fixtures/*/invalid/*"):
        faults = validate(library, [case]).faults
        assert faults and all(fault.detail["line"] for fault in faults), case


def test_the_pre_commit_hook_runs_a_real_command(home):
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    [hook] = [hook for hook in hooks if hook["id"] == "skills-validate"]
    program, *arguments = shlex.split(hook["entry"])
    shutil.copytree(ROOT / "fixtures/gpt/valid/full", home.cwd / "full")
    assert (program, home.ok(*arguments).data["count"]) == ("skills", 1)
    (home.cwd / "full/docs/terms.md").unlink()
    home.fails("SKILL_MANIFEST_INVALID", *arguments)


@pytest.mark.parametrize(
    "field", ["disable-model-invocation", "user-invocable", "argument-hint", "hooks", "icon", "homepage", "activate"]
)
def test_a_field_that_an_agent_documents_passes_strictly(check, field):
    assert check({"notes/SKILL.md": skill_md("notes", **{field: True})}, strict=True) == []


@pytest.mark.parametrize(
    ("fields", "hint"),
    [
        ({"disable_model_invocation": True}, "Did you mean disable-model-invocation?"),
        ({"metadata": {"disable-model-invocation": True}}, "Move it to the top level of the frontmatter."),
    ],
)
def test_a_flag_that_has_no_effect_gets_the_hint_that_switches_it_on(check, warnings, fields, hint):
    assert check({"notes/SKILL.md": skill_md("notes", **fields)}) == []
    [warning] = warnings
    assert warning.endswith(hint)


@pytest.mark.parametrize(
    "link",
    [
        "[a](gone.md)",
        "![a](./docs/gone.png 'A')",
        "[a](docs/gone.md#top)",
        "[a]: gone.md",
        "[a](Docs/a%20b.md)",
        "[a](scripts/)",
        '<img src="gone.png">',
    ],
)
def test_a_link_to_a_missing_file_fails_strictly(check, link):
    files = {"notes/SKILL.md": skill_md("notes", body=link), "notes/docs/a b.md": "A.\n"}
    assert check(files) == []
    assert check({}, strict=True) == [("notes/SKILL.md", 5, None)]


def test_a_reference_has_its_links_checked_too(check):
    assert check(GOOD | {"notes/docs/a.md": "\n[b](b.md)"}, strict=True) == [("notes/docs/a.md", 2, None)]


def test_what_only_looks_like_a_link_to_a_missing_file_passes(check):
    body = (
        "[a](docs/a%20b.md#top) [b](docs/) [c](#top) [d](url) [e]({baseDir}/a.md) [f](kit:a.md) [g](example.com/a.md)\n"
        "`[h](gone.md)` [i](path/to/a.md) <!--\n[j](gone.md) -->\n[Note]: a.md is made later\n"
    )
    files = {
        "SKILL.md": skill_md("notes", body=body),
        "docs/a b.md": "[from the top](SKILL.md)",
        "templates/readme.md": "[a](CONTRIBUTING.md)",
        "CHANGELOG.md": "[a](src/old.go)",
    }
    assert check({f"notes/{path}": text for path, text in files.items()}, strict=True) == []


@pytest.mark.parametrize("edited", ["Say what this skill does.", "Give the steps in order"])
@pytest.mark.parametrize(
    ("format", "entry", "fields"),
    [
        ("canarchy", "SKILL.md", ["skill.summary", "skill.description"]),
        ("bundle", "skills/notes/SKILL.md", ["description"]),
    ],
)
def test_a_placeholder_fails_strictly_once_the_instructions_are_edited(home, check, format, entry, fields, edited):
    home.ok("init", "notes", "--format", format)
    assert check({}, strict=True) == []
    path = home.cwd / "notes" / entry
    path.write_text(path.read_text().replace(edited, "Takes minutes"))
    assert [field for _, _, field in check({}, strict=True)] == fields


def test_a_gpt_folder_is_named_as_its_skill(check, library):
    files = {"minutes/MANIFEST.json": '{"skill_name": "notes", "version": "1"}', "minutes/SKILL.md": "Plain.\n"}
    assert check(files) == [("minutes/MANIFEST.json", 1, "skill_name")]
    assert library.fetch("./minutes").name == "notes"


@pytest.mark.parametrize(
    ("others", "says"),
    [
        (["SKILLS/"], []),
        (["SKILLS/.keep", "__MACOSX/._SKILLS", ".DS_Store"], []),
        ([], ["GPT.SKILLS.zip has no SKILLS/ at its top."]),
        (["SKILLS/", "docs/a.md"], ["GPT.SKILLS.zip may not have docs/ at its top."]),
    ],
)
def test_a_core_zip_holds_its_two_folders_and_no_more(home, library, others, says):
    manifest = {
        "system_name": "gpt_project_skill_system",
        "version": "0.6",
        "primary_file": "ENTRY.md",
        "load_sequence": ["ENTRY.md"],
        "optional_load_sequence": [],
    }
    with zipfile.ZipFile(home.cwd / "GPT.SKILLS.zip", "w") as archive:
        archive.writestr("SYSTEM_CORE/MANIFEST.json", json.dumps(manifest))
        for name in ["SYSTEM_CORE/ENTRY.md", *others]:
            archive.writestr(name, "")
    assert [fault.message.partition(": ")[2] for fault in validate(library, ["GPT.SKILLS.zip"]).faults] == says
    assert library.fetch("./GPT.SKILLS.zip").name == "gpt_project_skill_system"

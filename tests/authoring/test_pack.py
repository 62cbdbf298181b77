import hashlib
import json
import os
import zipfile
from pathlib import Path

import pytest

from canarchy_skills.authoring.pack import pack
from tests.support import Executable, Link, Repository, canarchy_manifest, digest, refused, skill_md, write_files

FIXTURES = Path(__file__).parents[2] / "fixtures"
NOTES = {
    "SKILL.md": skill_md("notes", metadata={"version": "2.1"}),
    "assets/table.csv": "a,b\r\n",
    "docs/é a.md": "A.\n",
    "logo.png": b"\x89PNG\0",
    "odd..name": "",
    "scripts/run.sh": Executable("true\n"),
}
both_targets = pytest.mark.parametrize("target", ["claude", "gpt"])


@pytest.fixture
def notes(home):
    return write_files(home.cwd / "notes", NOTES)


def read_zip(archive):
    with zipfile.ZipFile(archive) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def test_claudes_archive_has_a_wrapper_and_the_skills_digest(library, notes):
    archive = pack(library, notes, "claude").path
    assert (archive.name, list(read_zip(archive))) == ("notes.skill", [f"notes/{path}" for path in NOTES])
    assert library.fetch(str(archive)).sha256 == digest(NOTES)


def test_the_gpt_archive_is_flat_and_gets_a_manifest(library, notes):
    archive = pack(library, notes, "gpt").path
    assert (archive.name, list(read_zip(archive))) == ("notes.zip", ["MANIFEST.json", *NOTES])
    assert json.loads(read_zip(archive)["MANIFEST.json"]) == {
        "skill_name": "notes",
        "version": "2.1",
        "primary_file": "SKILL.md",
        "load_sequence": ["SKILL.md"],
        "support_files": ["docs/é a.md"],
        "tool_files": ["scripts/run.sh"],
        "asset_files": ["assets/table.csv", "logo.png"],
    }
    assert library.fetch(str(archive)).format == "gpt"
    assert not (notes / "MANIFEST.json").exists()


def test_a_made_manifest_stays_within_its_limit(library, notes):
    write_files(notes, {f"{n:0100}.md": "" for n in range(700)})
    assert library.fetch(str(pack(library, notes, "gpt").path)).format == "gpt"


def test_the_skills_own_gpt_manifest_is_kept_and_names_the_archive(library, notes):
    manifest = '{"skill_name": "my_notes", "version": "3"}'
    write_files(notes, {"MANIFEST.json": manifest, "notes.skill.yaml": canarchy_manifest("notes", "")})
    archive = pack(library, notes, "gpt").path
    assert (archive.name, read_zip(archive)["MANIFEST.json"]) == ("my_notes.zip", manifest.encode())


@both_targets
def test_the_bytes_depend_on_nothing_but_the_files(home, library, notes, target):
    other = write_files(home.cwd / "elsewhere", dict(reversed(NOTES.items())))
    os.utime(other / "SKILL.md", (0, 0))
    (other / "logo.png").chmod(0o600)
    assert pack(library, notes, target, "a").path.read_bytes() == pack(library, other, target, "b").path.read_bytes()


@pytest.mark.parametrize("out", ["notes", "notes/dist"])
def test_earlier_output_in_the_skills_folder_is_not_packed(library, notes, warnings, out):
    def both(out):
        return [pack(library, notes, target, out).path.read_bytes() for target in ("claude", "gpt")]

    assert both("elsewhere") == both(out) == both(out)
    assert [warning.partition(" ")[2][:19] for warning in warnings] == ["is inside the skill"] * 4


@both_targets
def test_only_its_own_unchanged_output_is_replaced(library, notes, target):
    archive = pack(library, notes, target).path
    write_files(notes, {"new.md": "New.\n"})
    assert b"New.\n" in read_zip(pack(library, notes, target).path).values()
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("mine.txt", "Mine.\n")
    for content in (archive.read_bytes(), b""):
        archive.write_bytes(content)
        refused("SKILL_CONFLICT", pack, library, notes, target)
        assert archive.read_bytes() == content


def test_ignored_files_stay_out_and_links_within_the_repository_come_in(home, library, notes):
    Repository.create(home.cwd)
    write_files(home.path, {"key": "Secret.\n"})
    links = {"notes/shared": Link("../shared"), "notes/key": Link("../../home/key")}
    write_files(home.cwd, links | {".gitignore": ".env\n", "notes/.env": "Secret.\n", "shared/a.md": "A.\n"})
    assert pack(library, notes, "claude").files == sorted([*NOTES, "shared/a.md"])


@both_targets
@pytest.mark.parametrize(
    "case", ["canarchy/valid/full", "canarchy/valid/minimal", "gpt/valid/full", "bundle/valid/minimal"]
)
def test_every_format_packs_into_something_that_can_be_fetched(library, target, case):
    packed = pack(library, FIXTURES / case, target)
    assert library.fetch(str(packed.path)).name == packed.name


def test_claude_gets_a_name_that_it_accepts(home, library, warnings):
    write_files(home.cwd, {"any/SKILL.md": skill_md("J1939_Compare")})
    archive = pack(library, "any", "claude").path
    assert read_zip(archive) == {"j1939-compare/SKILL.md": skill_md("j1939-compare").encode()}
    assert len(warnings) == 1


@both_targets
@pytest.mark.parametrize(
    "files",
    [
        {
            "a.skill.yaml": canarchy_manifest("a", "", provenance={"sha256": hashlib.sha256(b"Plain.").hexdigest()}),
            "SKILL.md": "Plain.",
        },
        {"meta/a.skill.yaml": canarchy_manifest("a", "meta", entry={"path": "a/SKILL.md"}), "a/SKILL.md": "Plain."},
    ],
    ids=["its entry gains frontmatter", "it moves"],
)
def test_a_manifest_that_would_be_false_is_left_out(home, library, warnings, target, files):
    packed = pack(library, write_files(home.cwd / "source", files), target)
    assert library.show(str(packed.path)).package.description == "Does one thing well."
    assert [warning.partition(":")[0] for warning in warnings] == ["a.skill.yaml is left out"]


@pytest.mark.parametrize(
    ("files", "target", "code"),
    [
        ({"README.md": ""}, "claude", "SKILL_NOT_FOUND"),
        ({"SKILL.md": "Plain.\n"}, "gpt", "SKILL_MANIFEST_INVALID"),
        ({"SKILL.md": skill_md("a", "x" * 1025)}, "claude", "SKILL_MANIFEST_INVALID"),
        ({"SKILL.md": skill_md("résumé")}, "gpt", "SKILL_MANIFEST_INVALID"),
        ({"SKILL.md": skill_md("a"), "MANIFEST.json": "{}"}, "gpt", "SKILL_CONFLICT"),
        ({"a/SKILL.md": skill_md("a"), "b/SKILL.md": skill_md("b")}, "claude", "SKILL_AMBIGUOUS"),
        ({"bundle.json": '{"name": "a"}', "skills/a/SKILL.md": "", "skills/b/SKILL.md": ""}, "gpt", "SKILL_AMBIGUOUS"),
        (
            {"SKILL.md": "", "a.skill.yaml": canarchy_manifest("a", "", provenance={"sha256": "0" * 64})},
            "claude",
            "SKILL_INTEGRITY_MISMATCH",
        ),
    ],
)
def test_what_cannot_be_packed_writes_nothing(home, library, files, target, code):
    refused(code, pack, library, write_files(home.cwd / "source", files), target)
    assert os.listdir(home.cwd) == ["source"]


@pytest.mark.parametrize(
    ("entry", "code"),
    [
        (skill_md("notes", body="Look \u202e here.\n"), "SKILL_UNSAFE"),
        ('---\nname: notes\ndescription: "Hi\\U000E0041"\n---\n', "SKILL_UNSAFE"),
        ("---\nname: notes\ndescription: Use when: it fails\n---\n", "SKILL_MANIFEST_INVALID"),
    ],
)
def test_what_others_would_refuse_is_neither_valid_nor_packed(home, notes, entry, code):
    write_files(notes, {"SKILL.md": entry})
    home.fails(code, "validate", notes)
    home.fails(code, "pack", notes, "--for", "claude")


def test_a_gpt_archive_may_have_underscores_in_its_name(home):
    manifest = canarchy_manifest("bus_triage", ".", entry={"path": "guide.md"})
    write_files(home.cwd / "bus", {"bus_triage.skill.yaml": manifest, "guide.md": "Look.\n"})
    home.ok("validate", "--strict", home.ok("pack", "bus", "--for", "gpt").data["path"])


def test_a_limit_in_a_manifest_is_named(home, notes):
    write_files(notes, {"SKILL.md": skill_md("notes", "word " * 14_000)})
    assert (
        home.fails("SKILL_LIMIT_EXCEEDED", "pack", notes, "--for", "gpt").error["detail"]["limit"] == "manifest_bytes"
    )


@both_targets
def test_secret_files_and_links_to_them_stay_out_and_examples_come_in(library, warnings, notes, target):
    secrets = dict.fromkeys([".env", ".ENV.local", "scripts/.envrc", "scripts/prod.env"], "KEY=hunter2\n")
    others = [".env~", "#.env#", ".env.dist.local", ".env.d/prod", ".dev.vars", ".netrc", ".ssh/config", "id_ed25519"]
    secrets |= dict.fromkeys(others, "hunter2\n")
    secrets["settings"] = Link(".env")
    examples = dict.fromkeys(
        [".env.example", ".env.local.sample", "example.env", "docs/env.md", ".envoy", "id_rsa.pub"], "KEY=\n"
    )
    write_files(notes, secrets | examples)
    assert set(pack(library, notes, target).files) - {"MANIFEST.json"} == {*NOTES, *examples}
    assert [warning.partition(" is left out")[0] for warning in warnings] == sorted(secrets)

import json
import zipfile

import pytest

from tests.support import skill_md

INVALID = "SKILL_MANIFEST_INVALID"
SKILL = {
    "skill_name": "notes",
    "version": "1.0",
    "primary_file": "b/main.md",
    "load_sequence": ["a.md", "b/main.md"],
    "support_files": ["doc.md"],
    "tool_files": ["run.py"],
    "asset_files": ["logo.png"],
}
CORE = {
    "system_name": "gpt_project_skill_system",
    "version": "0.6",
    "primary_file": "a.md",
    "load_sequence": ["a.md"],
    "optional_load_sequence": ["doc.md"],
}
FILES = {"a.md": "A.\n", "b/main.md": "B.\n", "doc.md": "Doc.\n", "run.py": "pass\n", "x.txt": "X.\n"}
BINARY = b"\x89PNG\0\xff"
UNSAFE = ["/a.md", "../a.md", "b/../a.md", "a..md", "b\\main.md", "C:/a.md", ""]
LISTS = ["support_files", "tool_files", "asset_files"]


def source(fields, folder="", **changes):
    """A change to None removes the field."""
    manifest = {key: value for key, value in (fields | changes).items() if value is not None}
    files = FILES | {"logo.png": BINARY, "MANIFEST.json": json.dumps(manifest, indent=2)}
    return {folder + path: content for path, content in files.items()}


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo()
            info.filename = name  # The constructor would turn a backslash into a slash on Windows.
            archive.writestr(info, content)
    return path


def test_a_skill_mounts_its_sequence_in_order(sources):
    shown = sources.show(source(SKILL, capabilities=["minutes"], runtime_hints={"uses_python": True}))
    assert (shown.format, shown.name, shown.version, shown.instructions) == ("gpt", "notes", "1.0", "B.\n")
    assert (list(shown.package.mounts), list(shown.package.tags)) == (["a.md", "b/main.md"], ["minutes"])
    assert (shown.metadata["runtime_hints"], sources.warnings) == ({"uses_python": True}, [])


def test_with_no_sequence_the_root_skill_md_is_mounted_and_required(sources):
    files = source(SKILL, primary_file=None, load_sequence=None)
    shown = sources.show(files | {"SKILL.md": skill_md("other", "Takes minutes.")})
    assert (shown.name, list(shown.package.mounts), shown.package.description) == (
        "notes",
        ["SKILL.md"],
        "Takes minutes.",
    )
    assert sources.codes_and_fields(files) == [(INVALID, "load_sequence")]


@pytest.mark.parametrize(
    ("fields", "changes", "field"),
    [
        *((SKILL, {"skill_name": name}, "skill_name") for name in ("", "Notes", "my notes", "é", "notes\n", 7)),
        *((SKILL, {"version": version}, "version") for version in (None, "", 1.0)),
        (SKILL, {"primary_file": None}, "primary_file"),
        (SKILL, {"load_sequence": None}, "load_sequence"),
        *((SKILL, {"primary_file": path}, "primary_file") for path in ("doc.md", ["a.md"], *UNSAFE)),
        *((SKILL, {"load_sequence": value}, "load_sequence") for value in ([], "b/main.md")),
        *(
            (SKILL, {"load_sequence": ["b/main.md", path]}, "load_sequence")
            for path in ("b/main.md", "./b/main.md", "absent.md", "b", 7, *UNSAFE)
        ),
        (SKILL, {"load_sequence": ["b/main.md", "run.py"], "tool_files": []}, "load_sequence"),
        (SKILL, {"support_files": ["./a.md"]}, "support_files"),
        (SKILL, {"tool_files": ["a.md"]}, "tool_files"),
        *((SKILL, {field: value}, field) for field in LISTS for value in ("doc.md", ["absent"], ["b"], ["/x"], [".."])),
        *((CORE, {field: None}, field) for field in CORE if field != "system_name"),
        (CORE, {"system_name": "other_system"}, "system_name"),
        *((CORE, {"version": version}, "version") for version in ("0.7", "0x6", 0.6)),
        *((CORE, {"primary_file": path}, "primary_file") for path in ("doc.md", "b/main.md", "x.txt")),
        *((CORE, {"load_sequence": value}, "load_sequence") for value in ([], "a.md", ["a.md", "absent.md"])),
        *((CORE, {"load_sequence": ["a.md", p]}, "load_sequence") for p in ("a.md", "b/main.md", "x.txt", *UNSAFE)),
        *(
            (CORE, {"optional_load_sequence": value}, "optional_load_sequence")
            for value in (["doc.md", "doc.md"], ["a.md"], ["b/main.md"], ["x.txt"], ["../a.md"], ["/a.md"], {})
        ),
    ],
    ids=lambda value: "skill" if value is SKILL else "core" if value is CORE else str(value),
)
def test_each_hard_fail(sources, fields, changes, field):
    assert sources.codes_and_fields(source(fields, **changes) | {"SKILL.md": skill_md("notes")}) == [(INVALID, field)]


@pytest.mark.parametrize(("fields", "path"), [(SKILL, "a.md"), (SKILL, "b/main.md"), (SKILL, "run.py"), (CORE, "a.md")])
@pytest.mark.parametrize("content", [BINARY, "é".encode("cp1252")])
def test_mounts_and_tools_must_be_utf8_text(sources, fields, path, content):
    [fault] = sources.faults(source(fields) | {path: content})
    assert (fault.code, fault.detail["path"]) == (INVALID, path)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('{\n"skill_name": "notes",\n"version": "1"\n"x": 1}', 4),
        ('{"skill_name": "notes", "version": "1", "version": "2"}', 1),
        ('{"skill_name": "notes", "version": NaN}', 1),
        ('{"skill_name": "notes", "version": "\\ud800"}', 1),
        ('{\n"skill_name": "notes",\n"version": null}', 3),
        ('{"skill_name": "notes", "version": "1"}'.encode("utf-16"), 1),
    ],
)
def test_faulty_json_is_not_rescued_by_a_skill_md(sources, text, line):
    [fault] = sources.faults({"MANIFEST.json": text, "SKILL.md": skill_md("notes")})
    assert (fault.code, fault.detail["line"]) == (INVALID, line)


@pytest.mark.parametrize(
    ("field", "value"),
    [("capabilities", "one"), ("capabilities", ["one", 2]), ("runtime_hints", ["a"]), ("colour", "red")],
)
def test_bad_descriptive_fields_and_unknown_ones_are_ignored_with_a_warning(sources, field, value):
    assert not sources.show(source(SKILL, **{field: value})).metadata.get(field)
    [warning] = sources.warnings
    assert warning.startswith(f"MANIFEST.json:18: {field}")


@pytest.mark.parametrize(("content", "says"), [(None, "is not here"), (BINARY, "is not UTF-8")])
def test_a_bad_optional_file_only_degrades_the_core(sources, content, says):
    assert sources.show(source(CORE) | {"doc.md": content}).name == "gpt_project_skill_system"
    [warning] = sources.warnings
    assert "doc.md" in warning
    assert says in warning


@pytest.mark.parametrize(
    ("filename", "files", "name"),
    [
        ("notes.zip", source(SKILL), "notes"),
        ("any.skill", source(SKILL, "notes/"), "notes"),
        ("GPT.SKILLS.zip", source(CORE, "SYSTEM_CORE/") | {"SKILLS/": ""}, "gpt_project_skill_system"),
        ("GPT.SKILLS.zip", source(CORE, "SYSTEM_CORE/") | {"SKILLS/.keep": ""}, "gpt_project_skill_system"),
    ],
)
def test_correct_archives(sources, tmp_path, filename, files, name):
    assert sources.show(zipped(tmp_path / filename, files)).name == name


@pytest.mark.parametrize(
    ("filename", "files", "says"),
    [
        ("notes.zip", source(SKILL, "notes/"), "must be flat"),
        ("GPT.SKILLS.zip", source(CORE, "GPT.SKILLS/SYSTEM_CORE/"), "must be flat"),
        ("minutes.zip", source(SKILL), "must be named notes.zip"),
        ("Notes.zip", source(SKILL), "must be named notes.zip"),
        ("notes.zip", {path.replace("/", "\\"): file for path, file in source(SKILL).items()}, "has backslashes"),
    ],
)
def test_each_zip_rule(sources, tmp_path, filename, files, says):
    [fault] = sources.faults(zipped(tmp_path / filename, files))
    assert fault.code == INVALID
    assert says in fault.message

import json

import pytest

from canarchy_skills import Context
from tests.support import Executable, Link, canarchy_manifest, read_files, refused, skill_md, write_files

PDF = {
    "SKILL.md": skill_md("pdf", body="Run {baseDir}/scripts/fill.sh, then read references/forms.md.\n"),
    "references/forms.md": "Forms have fields.\n",
    "scripts/fill.sh": Executable('#!/bin/sh\ntouch "$HOME/ran"\n'),
    "assets/logo.png": b"\x89PNG\r\n\x1a\n\0\0",
}
GPT = {
    "MANIFEST.json": json.dumps(
        {
            "skill_name": "adapter",
            "version": "1",
            "primary_file": "a.md",
            "load_sequence": ["z.md", "a.md"],
            "support_files": ["support.md"],
            "tool_files": ["tool.py"],
        }
    ),
    **{name: f"The text of {name}\n" for name in ("a.md", "z.md", "support.md", "tool.py", "SKILL.md")},
}


def test_load_gives_the_instructions_and_lists_the_rest_without_reading_it_out(home, install):
    install(pdf=PDF)
    data = home.ok("load", "PDF").data
    assert data["instructions"] == PDF["SKILL.md"].replace("{baseDir}", data["base_dir"])
    assert (data["name"], data["mounted"], data["host_dir"]) == ("pdf", ["SKILL.md"], data["base_dir"])
    assert data["resources"] == [
        {"path": "assets/logo.png", "size": 10, "binary": True},
        {"path": "references/forms.md", "size": 19, "binary": False},
        {"path": "scripts/fill.sh", "size": 28, "binary": False},
    ]
    assert not (home.path / "ran").exists()


def test_a_working_copy_has_the_host_path_and_the_sandbox_path(home, install):
    install(pdf=PDF)
    data = home.ok("load", "pdf", "--into", "data/.pygpt/skills", "--mount", "/mnt/data/.pygpt/skills").data
    copy = home.cwd / "data/.pygpt/skills/pdf"
    assert (data["host_dir"], data["base_dir"]) == (str(copy), "/mnt/data/.pygpt/skills/pdf")
    assert "Run /mnt/data/.pygpt/skills/pdf/scripts/fill.sh" in data["instructions"]
    assert (copy / "scripts/fill.sh").stat().st_mode & 0o700 == 0o700


def test_mount_needs_into(home):
    home.fails("INVALID_ARGUMENTS", "load", "pdf", "--mount", "/mnt")


def test_an_unedited_working_copy_follows_an_update(home, install, project, warnings):
    install(pdf=PDF)
    context = Context(project, into="work")
    copy = context.load("pdf").host_dir
    write_files(copy, {"scripts/__pycache__/fill.cpython-311.pyc": b"\0"})
    write_files(copy, {"output.csv": "1,2"})
    write_files(
        home.cwd / "vendor/pdf", {"references/forms.md": "New.\n", "scripts/fill.sh": None, "assets": "A file."}
    )
    context.load("pdf")
    assert [(copy / path).read_text() for path in ("references/forms.md", "output.csv", "assets")] == [
        "New.\n",
        "1,2",
        "A file.",
    ]
    assert not (copy / "scripts/fill.sh").exists()
    assert (warnings, [path.name for path in copy.parent.iterdir()]) == ([], ["pdf"])


@pytest.mark.parametrize(
    ("edit", "kept_at"),
    [
        ("SKILL.md", "SKILL.md"),
        ("assets/logo.png", "assets/logo.png"),
        ("references/forms.md", "references/forms.md.orig"),
        ("new.md", "new.md.orig"),
        ("new.md/a", "new.md.orig/a"),
        ("more", "more.orig"),
    ],
)
def test_an_edited_working_copy_is_updated_and_the_edit_is_kept(home, install, project, warnings, edit, kept_at):
    install(pdf=PDF)
    context = Context(project, into="work")
    copy = write_files(context.load("pdf").host_dir, {edit: "Mine."})
    changes = {"references/forms.md": "New.\n", "new.md": "Theirs.", "more/a.md": "A.", "assets/logo.png": None}
    source = write_files(home.cwd / "vendor/pdf", changes)
    for _ in range(2):
        context.load("pdf")
        assert read_files(copy) == read_files(source) | {kept_at: b"Mine."}
    assert bool(warnings) == (edit != "assets/logo.png")


def test_a_second_edit_does_not_replace_the_first(home, install, project):
    install(pdf=PDF)
    context = Context(project, into="work")
    for version in "12":
        copy = write_files(context.load("pdf").host_dir, {"references/forms.md": f"Mine {version}."})
        write_files(home.cwd / "vendor/pdf", {"references/forms.md": f"Theirs {version}."})
    context.load("pdf")
    expected = {"forms.md": b"Theirs 2.", "forms.md.orig": b"Mine 1.", "forms.md.orig2": b"Mine 2."}
    assert read_files(copy / "references") == expected


def test_a_skill_of_the_users_own_is_not_taken_for_a_working_copy(home, install, project, warnings):
    install(pdf=PDF)
    mine = write_files(home.cwd / "mine/pdf", {"SKILL.md": skill_md("pdf", "Mine.")})
    project.library.fetch(str(mine))
    refused("SKILL_CONFLICT", Context(project, into="mine").load, "pdf")
    assert [path.read_text() for path in mine.iterdir()] == [skill_md("pdf", "Mine.")]


def test_an_update_is_never_written_through_a_link(home, install, project):
    install(pdf=PDF)
    context, outside = Context(project, into="work"), write_files(home.cwd / "outside", {})
    write_files(context.load("pdf").host_dir, {"references": Link(str(outside))})
    context.load("pdf")
    assert list(outside.iterdir()) == []


def test_an_unrelated_folder_is_not_taken_for_a_working_copy(home, install, project):
    install(pdf=PDF)
    write_files(home.cwd / "work/pdf", {"taxes.pdf": "Mine."})
    refused("SKILL_CONFLICT", Context(project, into="work").load, "pdf")
    assert [path.name for path in (home.cwd / "work/pdf").iterdir()] == ["taxes.pdf"]


def test_loading_never_installs_or_enables_and_keeps_no_state(home, install, project):
    context = install(pdf=PDF, other={"SKILL.md": skill_md("other")})
    project.set_enabled(["other"], False)
    watched = [*home.cwd.rglob("*"), *(home.path / ".local").rglob("*")]
    before = {path: path.stat().st_mtime_ns for path in watched}
    first = context.load("pdf")
    refused("SKILL_NOT_INSTALLED", context.load, "skill-author")
    refused("SKILL_DISABLED", context.load, "other")
    refused("SKILL_DISABLED", context.read, "other:SKILL.md")
    assert context.load("pdf") == first
    assert {
        path: path.stat().st_mtime_ns for path in (*home.cwd.rglob("*"), *(home.path / ".local").rglob("*"))
    } == before


@pytest.mark.parametrize(
    "files",
    [
        {"SKILL.md": skill_md("quiet", **{"disable-model-invocation": True})},
        {"SKILL.md": skill_md("quiet"), "agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"},
    ],
)
def test_an_explicit_only_skill_is_not_offered_and_loads_by_name(install, files):
    context = install(pdf=PDF, quiet=files)
    assert context.index().text == "- pdf: Does one thing well.\n"
    assert context.load("quiet").instructions == files["SKILL.md"]


def test_a_canarchy_skill_loads_its_entry(install):
    manifest = canarchy_manifest("bus", "bus", entry={"path": "bus/guide.md"})
    loaded = install(bus={"bus.skill.yaml": manifest, "guide.md": "# Guide\n"}).load("bus")
    assert (loaded.instructions, loaded.mounted) == ("# Guide\n", ["guide.md"])


def test_a_gpt_skill_mounts_only_its_load_sequence_in_order(install):
    loaded = install(adapter=GPT).load("adapter")
    assert loaded.mounted == ["z.md", "a.md"]
    assert loaded.instructions == "<!-- z.md -->\nThe text of z.md\n\n<!-- a.md -->\nThe text of a.md\n"
    assert [one.path for one in loaded.resources] == ["MANIFEST.json", "SKILL.md", "support.md", "tool.py"]


def test_a_gpt_skill_with_no_sequence_mounts_skill_md(install):
    files = {"MANIFEST.json": '{"skill_name": "plain", "version": "1"}', "SKILL.md": "Do it.\n", "more.md": "No.\n"}
    assert install(plain=files).load("plain").instructions == "Do it.\n"


def test_the_gpt_cores_optional_files_degrade_with_a_warning(install, warnings):
    manifest = {
        "system_name": "gpt_project_skill_system",
        "version": "0.6",
        "primary_file": "ENTRY.md",
        "load_sequence": ["ENTRY.md"],
        "optional_load_sequence": ["absent.md", "latin.md", "extra.md"],
    }
    files = {"MANIFEST.json": json.dumps(manifest), "ENTRY.md": "Go.", "latin.md": b"caf\xe9", "extra.md": "More."}
    loaded = install(SYSTEM_CORE=files).load("gpt_project_skill_system")
    assert loaded.mounted == ["ENTRY.md", "extra.md"]
    assert [warning.split()[0] for warning in warnings] == ["absent.md", "latin.md"]


def test_a_skill_in_a_bundle_loads_from_its_own_folder(home, install, project):
    inner = {f"skills/pdf/{path}": content for path, content in PDF.items()}
    install(kit={"bundle.json": '{"name": "kit"}', **inner})
    context = Context(project, into="work", mount="/mnt")
    loaded = context.load("pdf")
    assert (loaded.base_dir, loaded.host_dir) == ("/mnt/kit/skills/pdf", home.cwd / "work/kit/skills/pdf")
    assert context.read("pdf", loaded.resources[1].path).text == "Forms have fields.\n"
    assert "(kit:skills/pdf/SKILL.md)" in context.load("kit").instructions
    project.add(["./vendor#kit"], name="second")
    assert context.load("second-pdf").base_dir == "/mnt/second/skills/pdf"


@pytest.mark.parametrize(
    "arguments",
    [
        ("pdf", "references/forms.md"),
        ("pdf:references/forms.md",),
        ("pdf", "references/FORMS.md"),
        ("pdf:./scripts/../references/forms.md#fields",),
        ("pdf", "{baseDir}/references/%66orms.md"),
    ],
)
def test_read_opens_a_path_or_a_link(home, install, arguments):
    install(pdf=PDF)
    assert home.ok("read", *arguments).data == {
        "path": "references/forms.md",
        "binary": False,
        "text": "Forms have fields.\n",
    }


def test_a_binary_file_is_never_text(home, install):
    install(pdf=PDF)
    assert home.ok("read", "pdf", "assets/logo.png").data == {"path": "assets/logo.png", "binary": True, "text": None}
    assert home.run("read", "pdf", "assets/logo.png").stdout == ""


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("../other/SKILL.md", "SKILL_UNSAFE"),
        ("/etc/hostname", "SKILL_UNSAFE"),
        ("%2e%2e/other/SKILL.md", "SKILL_NOT_FOUND"),
        ("references", "SKILL_NOT_FOUND"),
    ],
)
def test_a_read_never_leaves_its_skills_files(install, path, code):
    refused(code, install(pdf=PDF, other={"SKILL.md": skill_md("other")}).read, "pdf", path)


def test_an_override_in_a_script_does_not_reach_the_agent(install, warnings):
    context = install(pdf={**PDF, "notes.py": "Plain\nwords\u202e.\n"})
    assert context.read("pdf", "notes.py").text == "Plain\nwords.\n"
    assert warnings == ["notes.py:2 has hidden text, which was taken out."]

"""Skills that cannot be delivered as their authors meant them. Only a pin gives their bytes."""

import io
import zipfile

import pytest

from tests.support import digest, read_files, skill_md, write_files

INVALID = "SKILL_MANIFEST_INVALID"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"
WITH_POINTER = {"SKILL.md": skill_md("pdf"), "assets/form.pdf": POINTER}
UNREADABLE = {
    "trailing comma": '{"name": "kit", "dependencies": ["pdf"],}',
    "comment": '// Ours.\n{"name": "kit", "dependencies": ["pdf"]}',
    "comment with a bracket": '// See [1].\n{"name": "kit", "dependencies": ["pdf"]}',
    "YAML": "name: kit\ndependencies: [pdf]\n",
    "cut short": '{"name": "kit", "depend',
    "single quotes": "{'name': 'kit', 'dependencies': ['pdf']}",
    "no name": '{"dependencies": ["pdf",]}',
    "UTF-16": '{"name": "kit", "dependencies": ["pdf"]}'.encode("utf-16"),
}


def zip_with(files, encoding="utf-8"):
    """A ZIP that does not say how its names are encoded."""
    buffer = io.BytesIO()
    names = {bytes([ord("A") + at]) * len(name.encode(encoding)): name for at, name in enumerate(files)}
    with zipfile.ZipFile(buffer, "w") as archive:
        for placeholder, name in names.items():
            archive.writestr(placeholder.decode(), files[name])
    data = buffer.getvalue()
    for placeholder, name in names.items():
        data = data.replace(placeholder, name.encode(encoding))
    return data


@pytest.mark.parametrize("text", UNREADABLE.values(), ids=list(UNREADABLE))
def test_a_bundle_json_that_cannot_be_read_is_invalid_beside_a_skill_md(home, repo, text):
    files = {"kit/bundle.json": text, "kit/SKILL.md": skill_md("kit")}
    commit = repo.commit(files)
    write_files(home.cwd, files)
    assert home.fails(INVALID, "validate", "kit").error["detail"]["path"] == "kit/bundle.json"
    home.fails(INVALID, "pack", "kit", "--for", "claude")
    home.fails(INVALID, "add", "./kit")
    home.fails(INVALID, "add", f"{repo.url}#kit")

    pinned = home.ok("fetch", f"{repo.url}#kit@{commit}")
    assert pinned.data["sha256"] == repo.digest("kit")
    assert "kit/bundle.json" in pinned.warnings[0]
    home.fails(INVALID, "fetch", f"{repo.url}#kit")  # Though it is in the cache now.


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "kit", "dependencies": {"pdf": "^1"}}',
        '{"dependencies": ["pdf"]}',
        '{"name": "kit", "dependsOn": ["pdf"]}',
        '{"bundle": {"name": "kit", "dependencies": ["pdf"]}}',
        '[{"name": "kit", "dependencies": ["pdf"]}]',
    ],
)
def test_a_bundle_json_of_another_shape_is_a_warning(home, repo, text):
    files = {"kit/bundle.json": text, "kit/SKILL.md": skill_md("kit")}
    repo.commit(files)
    write_files(home.cwd, files)
    fetched = home.ok("fetch", f"{repo.url}#kit")
    assert fetched.data["sha256"] == repo.digest("kit")
    for [warning] in (fetched.warnings, home.ok("validate", "kit").warnings):
        assert "dependencies are not installed" in warning


def test_a_lock_keeps_such_a_skill_and_an_update_refuses_it(home, new_home, repo):
    commit = repo.commit({"kit/bundle.json": UNREADABLE["trailing comma"], "kit/SKILL.md": skill_md("kit")})
    home.ok("add", f"{repo.url}#kit@{commit}")
    for name in ("skills.toml", "skills.lock"):
        path = home.cwd / name
        path.write_text(path.read_text().replace(f"@{commit}", ""))
    new_home().ok("sync", "--locked", cwd=home.cwd)
    home.fails(INVALID, "update")


def test_a_member_of_an_unreadable_bundle_comes_with_a_warning(home, repo):
    repo.commit({"kit/bundle.json": UNREADABLE["trailing comma"], "kit/skills/a/SKILL.md": skill_md("a")})
    [warning] = home.ok("fetch", f"{repo.url}#kit/skills/a").warnings
    assert warning.startswith("kit/bundle.json:1: this is not valid JSON")


@pytest.mark.parametrize("source", ["./pdf", "./pdf.zip"])
def test_an_lfs_pointer_outside_a_repository_is_refused(home, source):
    write_files(home.cwd / "pdf", WITH_POINTER)
    write_files(home.cwd, {"pdf.zip": zip_with(WITH_POINTER)})
    pinned = home.ok("fetch", f"{source}@sha256:{digest(WITH_POINTER)}").data
    assert read_files(pinned["path"])["assets/form.pdf"] == POINTER.encode()
    for command in (["fetch"], ["add"], ["validate"], ["pack", "--for", "claude"]):
        error = home.fails("SKILL_FETCH_FAILED", *command, source).error
        assert "assets/form.pdf:1: this is a Git LFS pointer" in error["message"]
        assert "git lfs pull" in error["hint"]


def test_a_projects_own_skill_with_a_pointer_is_not_installed_and_can_be_removed(home):
    folder = write_files(home.cwd / "pdf", WITH_POINTER | {"assets/form.pdf": "The form."})
    home.ok("add", "./pdf")
    write_files(folder, WITH_POINTER)
    home.fails("SKILL_FETCH_FAILED", "sync")
    assert (home.cwd / ".agents/skills/pdf/assets/form.pdf").read_text() == "The form."
    home.ok("remove", "pdf")


def test_a_skill_md_that_is_a_pointer_is_called_one(home):
    write_files(home.cwd / "pdf", {"SKILL.md": POINTER})
    assert "Git LFS pointer" in home.fails(INVALID, "fetch", "./pdf").error["message"]


def test_a_text_that_quotes_a_pointer_is_no_pointer(home):
    write_files(home.cwd / "pdf", WITH_POINTER | {"assets/form.pdf": f"A pointer:\n{POINTER}"})
    home.ok("fetch", "./pdf")


@pytest.mark.parametrize(
    ("name", "encoding"), [("参考/说明.md", "gbk"), ("手順書.md", "shift_jis"), ("été.md", "cp850")]
)
def test_a_zip_whose_names_are_not_utf8_is_refused(home, new_home, host, name, encoding):
    data = zip_with({"SKILL.md": skill_md("pdf"), name: "Notes.\n"}, encoding)
    write_files(home.cwd, {"pdf.zip": data})
    host.files["/pdf.zip"] = data
    url = f"{host.url}/pdf.zip"
    for command in (["fetch", url], ["add", "./pdf.zip"], ["validate", "pdf.zip"], ["search", "--provider", url]):
        assert "names that are not UTF-8" in home.fails("SKILL_UNSAFE", *command).error["message"]

    garbled = digest({"SKILL.md": skill_md("pdf"), name.encode(encoding).decode("cp437"): "Notes.\n"})
    other = new_home()
    other.ok("add", f"{url}#.@sha256:{garbled}")
    new_home().ok("sync", "--locked", cwd=other.cwd)
    other.fails("SKILL_UNSAFE", "fetch", url)


def test_a_zip_with_undeclared_utf8_names_is_read(home):
    files = {"SKILL.md": skill_md("pdf"), "参考/说明.md": "Notes.\n"}
    write_files(home.cwd, {"pdf.zip": zip_with(files)})
    assert home.ok("fetch", "./pdf.zip").data["sha256"] == digest(files)


def test_validate_finds_an_lfs_pointer_outside_a_plugins_skills(home):
    files = {".claude-plugin/plugin.json": '{"name": "kit"}', "skills/a/SKILL.md": skill_md("a"), "model.bin": POINTER}
    write_files(home.cwd / "kit", files)
    assert home.fails("SKILL_FETCH_FAILED", "validate", "kit").error["detail"]["path"] == "kit/model.bin"

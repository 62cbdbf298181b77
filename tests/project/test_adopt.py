"""`add --unmanaged` takes over the skills that are there, at the commits that they were copied from."""

import json
import shlex
from pathlib import Path

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Link, everything, refused, skill_md, write_files

LONG = "".join(f"Step {number}.\n" for number in range(30))


def head(repo):
    return repo.git("rev-parse", "HEAD").strip()


def npx_lock(repo, *names):
    entries = {n: {"source": repo.url, "sourceType": "git", "skillPath": f"skills/{n}/SKILL.md"} for n in names}
    return json.dumps({"version": 1, "skills": entries})


def install(user, repo, *names):
    """Installs skills as `npx skills` does for Codex and Claude Code."""
    for name in names:
        user.write(
            skill(name, script=name == "pdf", under=AGENTS) | {f"{CLAUDE}/{name}": Link(f"../../{AGENTS}/{name}")}
        )
    user.write({"skills-lock.json": npx_lock(repo, *names)})


def adopt(user, **options):
    """Takes over what is there, which must change nothing in the agents' folders."""
    folders = [user.root / ".agents", user.root / ".claude"]
    before = [everything(folder) for folder in folders]
    changes = user.add(unmanaged=True, **{"yes": True, **options})
    assert [everything(folder) for folder in folders] == before
    return {takeover.name: takeover for takeover in changes.takeovers}


def add_commits(repo, count):
    commit = "commit refs/heads/main\ncommitter A <a@example.com> 1 +0000\ndata 0\n"
    stream = f"{commit}from {head(repo)}\n" + commit * (count - 1)
    repo.git("fast-import", "--quiet", input=stream.encode())


@pytest.mark.parametrize("server", [{}, {"protocol": 0}, {"filters": False}, {"protocol": 0, "tips_only": True}])
def test_each_skill_is_pinned_at_its_commit_and_follows_the_branch(user, host, repo, server):
    vars(host).update(server)
    install(user, repo, "pdf", "docx")
    old = head(repo)
    repo.commit(skill("pdf", "Two.\n"))
    adopt(user)
    assert {name: entry["revision"] for name, entry in user.locked().items()} == {"pdf": old, "docx": head(repo)}
    assert user.requirements() == {name: f"{repo.url}#skills/{name}" for name in ("pdf", "docx")}
    assert not user.verify().faults
    assert [diff.name for diff in user.diff()] == ["pdf"]
    user.update()
    assert user.files("pdf", CLAUDE) == repo.files("skills/pdf")


def test_the_requests_do_not_grow_with_the_skills_or_the_commits(user, host, repo):
    names = [f"skill-{number}" for number in range(8)]
    repo.commit({path: text for name in names for path, text in skill(name).items()})
    install(user, repo, *names)
    for name in names:
        repo.commit(skill(name, "Two.\n"))
    add_commits(repo, 200)
    host.requests.clear()
    assert all(takeover.pin and not takeover.edits for takeover in adopt(user).values())
    assert len(host.requests) <= 6


@pytest.mark.parametrize(("commits", "is_found"), [(1000, True), (1030, False)])
def test_the_search_is_bounded(user, repo, commits, is_found):
    user.write(skill("docx", under=AGENTS))
    repo.commit(skill("docx", "Two.\n"))
    add_commits(repo, commits)
    user.home.ok("provider", "add", "team", repo.url)
    assert bool(adopt(user)["docx"].pin) == is_found


def test_a_copy_is_found_by_its_content_and_never_by_its_name(user, host, repo):
    other = host.repository("other/skills")
    other.commit(skill("docx", "Another.\n"))
    user.write(skill("docx", under=CLAUDE) | skill("pdf", "Mine.\n", under=CLAUDE) | skill("own", under=CLAUDE))
    old = head(repo)
    repo.commit(dict.fromkeys(skill("docx")) | skill("docx", "Two.\n", under="office"))
    user.home.ok("provider", "add", "other", other.url)
    user.home.ok("provider", "add", "team", repo.url)
    found = adopt(user)
    assert found["docx"].pin == f"{repo.url}#skills/docx@{old}"
    assert user.requirements() == {"docx": {"ref": f"{repo.url}#skills/docx", "agents": ["claude"]}}
    assert repo.url in found["pdf"].reason
    assert found["own"].reason == "Its source was not found."
    user.update()
    assert user.files("docx", CLAUDE) == repo.files("office/docx")


@pytest.mark.parametrize("is_recorded", [True, False])
def test_edits_become_a_patch_of_the_version_that_was_edited(user, repo, is_recorded):
    repo.commit(skill("docx", f"Old.\n{LONG}"))
    old = head(repo)
    user.write(skill("docx", f"Old.\n{LONG}Mine.\n", under=AGENTS) | {f"{AGENTS}/docx/mine.md": "Mine.\n"})
    (user.root / AGENTS / "docx/notes/more.md").unlink()
    repo.commit(skill("docx", f"New.\n{LONG}"))
    if is_recorded:
        user.write({"skills-lock.json": npx_lock(repo, "docx")})
    else:
        user.home.ok("provider", "add", "team", repo.url)
    assert adopt(user)["docx"].edits == ["SKILL.md", "mine.md", "notes/more.md"]
    assert user.locked()["docx"]["revision"] == old
    assert not user.verify().faults
    user.update()
    assert user.read(f"{AGENTS}/docx/SKILL.md").endswith(f"New.\n{LONG}Mine.\n")


def test_it_shows_what_it_found_and_asks(user, repo):
    install(user, repo, "pdf", "docx")
    user.edit(f"{AGENTS}/pdf/SKILL.md", "One.", "Mine.")
    user.fails("SKILL_CONFIRMATION_REQUIRED", "add", unmanaged=True)
    assert adopt(user, yes=False, dry_run=True)["pdf"].edits == ["SKILL.md"]
    assert not (user.root / "skills.toml").exists()
    shown = []

    def refuse_patches(question, items):
        shown.append(items)
        return "patch" not in question

    assert "edits in SKILL.md" in adopt(user, yes=False, confirm=refuse_patches)["pdf"].reason
    assert "pdf stays unmanaged" in str(user.warnings)
    assert [len(items) for items in shown] == [2, 1]
    assert all(repo.url in item for item in shown[0])
    assert list(user.requirements()) == ["docx"]


def test_what_npx_skills_leaves_out_is_no_edit(user, repo):
    repo.commit({"skills/pdf/metadata.json": "{}"})
    install(user, repo, "pdf")
    (user.root / AGENTS / "pdf/run.sh").chmod(0o644)
    user.write({f"{AGENTS}/pdf/node_modules/a/index.js": "1"})
    [takeover] = user.add(unmanaged=True, yes=True).takeovers
    assert not takeover.edits
    assert "pdf gains what `npx skills` leaves out: metadata.json." in user.warnings
    assert user.files("pdf", CLAUDE) == repo.files("skills/pdf") | {"node_modules/a/index.js": b"1"}
    assert (user.root / CLAUDE / "pdf").is_symlink()
    assert not user.verify().faults


def test_converted_line_ends_and_followed_links_match(user, repo):
    repo.commit({"skills/docx/shared.md": Link("../../shared.md"), "shared.md": "One.\n"})
    old = head(repo)
    repo.commit({"shared.md": "Two.\n"})
    files = skill("docx", under=AGENTS) | {f"{AGENTS}/docx/shared.md": "One.\n"}
    user.write({path: text.replace("\n", "\r\n").encode() for path, text in files.items()})
    user.write({"skills-lock.json": npx_lock(repo, "docx")})
    assert adopt(user)["docx"].pin.endswith(old)
    assert not user.verify().faults


def test_a_file_that_an_install_would_normalise_is_not_rewritten(user, repo):
    with_bom = "\ufeff" + skill_md("docx")
    repo.commit({"skills/docx/SKILL.md": with_bom})
    install(user, repo, "docx")
    user.write({f"{AGENTS}/docx/SKILL.md": with_bom})
    assert not adopt(user)["docx"].edits
    assert not user.sync().backups
    assert user.read(f"{CLAUDE}/docx/SKILL.md") == skill_md("docx")


def test_a_differing_copy_and_a_link_to_elsewhere_stay_unmanaged(user, repo):
    user.write(skill("docx", under=AGENTS) | skill("docx", "Mine.\n", under=CLAUDE) | skill("own", under="work"))
    user.write({"skills-lock.json": npx_lock(repo, "docx"), f"{AGENTS}/own": Link("../../work/own")})
    assert "link" in adopt(user)["own"].reason
    user.remove(["docx"])
    assert user.installed(AGENTS) == ["own"]
    assert "Mine." in user.read(f"{CLAUDE}/docx/SKILL.md")


def test_a_source_that_fails_costs_only_its_own_skills(user, host, repo):
    install(user, repo, "pdf", "docx")
    user.edit("skills-lock.json", f'"pdf": {{"source": "{repo.url}', f'"pdf": {{"source": "{host.url}/team/gone.git')
    [fault] = refused(None, user.add, unmanaged=True, yes=True).faults
    assert fault.detail["skills"] == ["pdf"]
    assert list(user.requirements()) == ["docx"]


def test_with_nothing_to_take_over_no_project_is_started(user):
    assert adopt(user) == {}
    assert not (user.root / "skills.toml").exists()


@pytest.mark.parametrize("lock", [".agents/.skill-lock.json", "state/skills/.skill-lock.json"])
def test_global_skills_are_taken_over_by_the_command(home, repo, lock):
    top = home.path
    home.env["XDG_STATE_HOME"] = str(top / "state") if lock.startswith("state") else ""
    write_files(top, skill("docx", under=AGENTS) | {f"{CLAUDE}/docx": Link(f"../../{AGENTS}/docx")})
    write_files(top, {lock: npx_lock(repo, "docx", "pdf")})
    old = head(repo)
    repo.commit(skill("docx", "Two.\n"))
    assert f"docx from {repo.url} at {old[:12]}" in home.run("add", "--unmanaged", "-g", "--dry-run").stdout
    home.ok("add", "--unmanaged", "-g", "--yes")
    home.ok("verify", "-g")
    assert [path.name for path in (top / AGENTS).iterdir()] == ["docx"]


@pytest.mark.parametrize(("scope", "agent"), [(["--global"], "~/.codex/skills"), ([], "./.codex/skills")])
def test_a_skill_stays_in_a_folder_that_an_agent_only_reads(home, repo, scope, agent):
    top = home.path if scope else home.cwd
    write_files(top, skill("docx", under=".codex/skills"))
    write_files(home.path, skill("built-in", under=".codex/skills/.system"))
    home.ok("provider", "add", "team", repo.url)
    assert [row["name"] for row in home.ok("list", "--unmanaged", *scope).data["skills"]] == ["docx"]
    changes = home.ok("add", "--unmanaged", "--yes", *scope).data
    assert not changes["steps"]
    assert f'agents = ["{agent}"]' in Path(changes["project"], "skills.toml").read_text()
    repo.commit(skill("docx", "Two.\n"))
    home.ok("update", *scope)
    assert "Two." in (top / ".codex/skills/docx/SKILL.md").read_text()
    assert not (top / AGENTS).exists()


@pytest.mark.parametrize("has_provider", [True, False])
def test_the_featured_repositories_are_searched_too(user, host, repo, has_provider):
    user.home.instead_of("https://github.com/", f"{host.url}/")
    user.home.env["CANARCHY_SKILLS_FEATURED"] = ""
    featured = host.repository("prisma/skills")
    featured.commit(skill("docx", "Theirs.\n"))
    old = head(featured)
    featured.commit(skill("docx", "Two.\n"))
    user.write(skill("docx", "Theirs.\n", under=AGENTS))
    if has_provider:
        user.home.ok("provider", "add", "team", repo.url)
    assert adopt(user)["docx"].pin == f"github:prisma/skills#skills/docx@{old}"
    assert user.requirements() == {"docx": "github:prisma/skills#skills/docx"}


@pytest.mark.parametrize("has_provider", [True, False])
def test_a_featured_skill_that_shares_only_a_name_is_not_offered_as_a_replacement(user, host, repo, has_provider):
    user.home.instead_of("https://github.com/", f"{host.url}/")
    user.home.env["CANARCHY_SKILLS_FEATURED"] = ""
    host.repository("prisma/skills").commit(skill("deploy", LONG))
    user.write(skill("deploy", "Ours.\n", under=AGENTS))
    if has_provider:
        user.home.ok("provider", "add", "team", repo.url)
    assert adopt(user)["deploy"].reason == "Its source was not found."
    assert "--force" not in str(user.warnings)


def test_a_git_checkout_stays_as_it_is(user, repo):
    install(user, repo, "pdf", "docx")
    user.write({f"{AGENTS}/docx/.git/HEAD": "ref: refs/heads/main\n"})
    takeovers = adopt(user, force=True)
    assert takeovers["pdf"].pin and "Git checkout" in takeovers["docx"].reason


def test_a_secret_stays_in_place_and_out_of_the_patch(user, repo):
    install(user, repo, "docx")
    user.write({f"{AGENTS}/docx/.env": "KEY=secret\n"})
    [takeover] = user.add(unmanaged=True, yes=True).takeovers
    assert takeover.edits == [".gitignore"]
    assert "secret" not in user.read("skill-patches/docx.patch")
    repo.commit(skill("docx", "Two.\n"))
    user.update()
    assert user.read(f"{CLAUDE}/docx/.env") == "KEY=secret\n"


def test_a_copy_that_has_kept_its_links_stays_as_it_is(user, repo):
    repo.commit({"skills/docx/README.md": Link("SKILL.md")})
    install(user, repo, "docx")
    user.write({f"{AGENTS}/docx/README.md": Link("SKILL.md")})
    assert "README.md" in adopt(user)["docx"].reason


@pytest.mark.parametrize("body", ["One.\nTwo.\nMine.\n", "One.\nMine.\n", f"{LONG}One.\nTwo.\n"], ids=len)
def test_an_edited_copy_of_a_short_skill_is_taken_over(user, repo, body):
    repo.commit({"notes/SKILL.md": skill_md("notes", body="One.\nTwo.\n")})
    user.write({f"{AGENTS}/notes/SKILL.md": skill_md("notes", body=body)})
    user.home.ok("provider", "add", "team", repo.url)
    assert adopt(user)["notes"].edits == ["SKILL.md"]
    assert not user.verify().faults


def test_a_copy_that_was_rewritten_is_told_how_to_be_replaced(user, repo):
    user.write(skill("docx", "Mine.\n", under=AGENTS))
    user.home.ok("provider", "add", "team", repo.url)
    [warning] = user.home.ok("add", "--unmanaged").warnings
    assert "--force" in user.fails("SKILL_CONFLICT", "add", [f"{repo.url}#docx"]).hint
    user.home.ok(*shlex.split(warning.split("`")[1])[1:])
    assert user.files("docx") == repo.files("skills/docx")

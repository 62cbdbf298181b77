"""`add --follow`: a source's skills come and go with `update`, and with nothing else."""

import tomllib

import pytest

from canarchy_skills import PartialFailure
from tests.project.user import AGENTS, skill
from tests.support import Repository, canarchy_manifest, everything, skill_md, write_files
from tests.support.plugins import plugin_files
from tests.support.server import Response


@pytest.fixture
def follower(user, repo):
    user.add([repo.url], follow=True, agents=["codex"])
    return user


def manifest(user):
    return tomllib.loads(user.read("skills.toml"))


def actions(changes):
    return {change.name: change.action for change in changes.skills}


def partly(method, *arguments, **options):
    with pytest.raises(PartialFailure) as caught:
        method(*arguments, **options)
    return caught.value


def assert_a_clone_gets_the_same(user, clone):
    clone.take_files_from(user)
    clone.write({f"skill-patches/{path.name}": path.read_bytes() for path in user.root.glob("skill-patches/*")})
    clone.sync(locked=True, yes=True)
    assert {name: clone.files(name) for name in clone.installed()} == {
        name: user.files(name) for name in user.installed()
    }


def test_following_is_one_line_and_version_2_only_while_it_lasts(user, repo, host):
    other = host.repository("other/skills")
    other.commit(skill("mine"))
    user.add([f"{other.url}#mine"], agents=["codex"])
    before = user.read("skills.toml"), user.read("skills.lock")

    user.add([repo.url], follow=True)
    assert user.installed() == ["docx", "mine", "pdf"]
    assert manifest(user)["follow"] == {repo.url: {"exclude": []}}
    assert list(user.requirements()) == ["mine"]
    assert manifest(user)["version"] == tomllib.loads(user.read("skills.lock"))["version"] == 2

    user.set_enabled(["pdf"], False)
    user.remove([repo.url])
    assert user.installed() == ["mine"]
    assert (user.read("skills.toml").rstrip(), user.read("skills.lock")) == (before[0].rstrip(), before[1])


def test_only_update_takes_new_skills_and_removes_those_that_are_gone(follower, repo, new_user):
    repo.commit(skill("xlsx") | {"skills/docx": None})
    assert not follower.sync().skills
    assert_a_clone_gets_the_same(follower, new_user())
    rows = {row.name: (bool(row.revision), bool(row.latest)) for row in follower.outdated()}
    assert rows == {"docx": (True, False), "xlsx": (False, True)}
    assert {row.name: {file.status for file in row.files} for row in follower.diff()} == {
        "docx": {"removed"},
        "xlsx": {"added"},
    }
    assert [row.name for row in follower.diff(["xlsx"])] == ["xlsx"]

    assert not follower.update(["pdf"]).skills
    follower.fails("SKILL_NOT_INSTALLED", "update", ["absent"])
    assert actions(follower.update()) == {"docx": "removed", "xlsx": "added"}
    assert follower.installed() == ["pdf", "xlsx"]
    assert not follower.outdated() and not follower.warnings
    assert_a_clone_gets_the_same(follower, new_user())


@pytest.mark.parametrize("rest", ["README.md", ".claude-plugin/plugin.json"])
def test_a_source_may_run_empty_and_fill_again(follower, repo, new_user, rest):
    repo.commit({"skills": None, rest: '{"name": "kit"}', "commands/go.md": "Go.\n"})
    follower.update()
    assert follower.installed() == []
    repo.commit(skill("xlsx"))
    assert not follower.sync().skills
    assert_a_clone_gets_the_same(follower, new_user())
    assert actions(follower.update([repo.url])) == {"xlsx": "added"}


@pytest.mark.parametrize("status", [404, 500])
def test_a_source_that_fails_removes_nothing(follower, host, status):
    before = everything(follower.root)
    host.intercept = lambda request, answer: Response(status)
    assert len(partly(follower.update).faults) == 1
    assert everything(follower.root) == before


def test_a_skill_that_breaks_upstream_keeps_its_pin(follower, repo):
    repo.commit({"skills/pdf/SKILL.md": b"\xff\xfe\x00broken"} | skill("xlsx"))
    assert partly(follower.update).faults[0].detail["skills"] == ["pdf"]
    assert follower.installed() == ["docx", "pdf", "xlsx"]


def test_it_takes_a_folder_and_a_range_and_moves_to_another(user, repo):
    repo.commit(skill("outside", under="other"))
    repo.tag("v1.0.0")
    user.add([f"{repo.url}#skills@^1"], follow=True, agents=["codex"])
    user.set_enabled(["pdf"], False)
    repo.commit(skill("xlsx"))
    repo.tag("v1.1.0")
    repo.commit(skill("pptx") | {"skills/docx": None})
    repo.tag("v2.0.0")
    user.update()
    assert user.installed() == ["docx", "xlsx"]

    user.fails("SKILL_CONFLICT", "add", [repo.url], follow=True)
    user.fails("SKILL_REVISION_NOT_FOUND", "add", [f"{repo.url}#skills@^9"], follow=True)
    user.add([f"{repo.url}#skills@^2"], follow=True)
    assert list(manifest(user)["follow"]) == [f"{repo.url}#skills@^2"]
    assert user.installed() == ["pptx", "xlsx"]
    assert {entry["tag"] for entry in user.locked().values()} == {"v2.0.0"}
    user.remove([f"{repo.url}#skills@^2"])
    assert not user.locked()


@pytest.mark.parametrize("where", ["./team", "../team"])
def test_it_takes_a_local_folder(user, where):
    write_files(user.root / where, skill("pdf") | skill("docx"))
    user.add([where], follow=True, agents=["codex"])
    write_files(user.root / where, skill("xlsx") | {"skills/docx": None})
    user.update()
    assert user.installed() == ["pdf", "xlsx"]
    assert list(manifest(user)["follow"]) == [where]
    assert user.verify().faults == []


def test_a_removed_skill_stays_out_until_it_is_added(follower, repo):
    follower.remove(["pdf"])
    repo.commit(skill("pdf", under="moved") | {"skills/pdf": None})
    assert not follower.update().skills
    assert not follower.add([repo.url], follow=True).skills
    assert manifest(follower)["follow"] == {repo.url: {"exclude": ["pdf"]}}

    follower.add(["pdf"])
    assert follower.installed() == ["docx", "pdf"]
    assert manifest(follower)["follow"] == {repo.url: {"exclude": []}}
    assert not manifest(follower).get("skills")


def test_a_removed_skill_stays_out_when_it_is_renamed_after_its_folder(follower, repo):
    repo.commit({"skills/notes/SKILL.md": skill_md("taking-notes")})
    follower.update()
    follower.remove(["taking-notes"])
    follower.add(["taking-notes"])
    assert manifest(follower)["follow"] == {repo.url: {"exclude": []}}
    follower.remove(["taking-notes"])
    repo.commit(skill("notes"))
    assert not follower.update().skills


def test_each_skill_is_disabled_and_patched_on_its_own(follower, repo, new_user):
    follower.set_enabled(["docx"], False)
    follower.write({f"{AGENTS}/pdf/ours.md": "Ours.\n"})
    follower.patch("pdf")
    assert follower.requirements() == {"docx": {"enabled": False}, "pdf": {"patch": "skill-patches/pdf.patch"}}
    repo.commit(skill("pdf", "Two.\n", under="moved") | {"skills/pdf": None} | skill("docx", "Two.\n"))
    assert actions(follower.update()) == {"docx": "updated", "pdf": "updated"}
    assert follower.installed() == ["pdf"] and "ours.md" in follower.files("pdf")
    assert_a_clone_gets_the_same(follower, new_user())

    follower.set_enabled(["docx"], True)
    repo.commit({"moved": None})
    before = everything(follower.root)
    [fault] = partly(follower.update).faults
    assert "skill-patches/pdf.patch" in fault.message and "skills update pdf --force" in fault.hint
    assert everything(follower.root) == before
    [backup] = follower.update(["pdf"], force=True).backups
    assert "+Ours." in backup.backup.read_text()
    assert follower.installed() == ["docx"] and not manifest(follower).get("skills")


def test_a_gone_skill_with_edits_stays_until_they_are_backed_up(follower, repo):
    follower.write({f"{AGENTS}/pdf/ours.md": "Ours.\n"})
    follower.patch("pdf")
    follower.write({f"{AGENTS}/pdf/mine.md": "Mine.\n"})
    repo.commit({"skills/pdf": None} | skill("xlsx"))
    failure = partly(follower.update)
    assert actions(failure.result) == {"xlsx": "added"}
    assert "skills update pdf --force" in failure.faults[0].hint
    assert follower.requirements() == {"pdf": {"patch": "skill-patches/pdf.patch"}}

    backups = follower.update(["pdf"], force=True).backups
    assert (backups[0].backup / "mine.md").read_text() == "Mine.\n"
    assert follower.installed() == ["docx", "xlsx"]


def test_a_new_skill_never_takes_a_name(follower, repo, host):
    other = host.repository("other/skills")
    other.commit(skill("xlsx", "Theirs.\n"))
    follower.add([f"{other.url}#xlsx"])
    follower.write({f"{AGENTS}/notes/SKILL.md": "Mine.\n"})
    repo.commit(skill("xlsx") | skill("notes") | skill("pptx"))

    failure = partly(follower.update)
    assert [fault.code for fault in failure.faults] == ["SKILL_CONFLICT"] * 2
    assert actions(failure.result) == {"pptx": "added"}
    assert "Theirs." in follower.read(f"{AGENTS}/xlsx/SKILL.md")
    assert follower.read(f"{AGENTS}/notes/SKILL.md") == "Mine.\n"

    follower.add([f"{repo.url}#skills/xlsx"], name="team-xlsx")
    follower.remove([f"{repo.url}#notes"])
    assert not follower.update().skills


def test_options_for_a_skill_that_is_not_followed_give_a_warning(follower):
    follower.write({"skills.toml": follower.read("skills.toml") + "[skills]\npfd = { enabled = false }\n"})
    follower.sync()
    assert "pfd has no ref" in follower.warnings[0]


def test_taking_a_source_from_its_last_agent_stops_following_it(follower, repo):
    follower.remove([repo.url], agents=["codex"])
    assert "follow" not in manifest(follower)


def test_replacing_a_followed_skill_excludes_it(follower, repo, host):
    other = host.repository("other/skills")
    other.commit(skill("pdf", "Theirs.\n"))
    follower.add([f"{other.url}#pdf"], force=True)
    assert not follower.update().skills
    assert "Theirs." in follower.read(f"{AGENTS}/pdf/SKILL.md")


def test_one_skill_can_be_held_at_a_revision(follower, repo):
    repo.tag("v1")
    follower.add(["pdf@v1"])
    repo.commit(skill("pdf", "Two.\n") | skill("docx", "Two.\n"))
    assert actions(follower.update()) == {"docx": "updated"}
    follower.remove(["pdf"])
    assert not follower.update().skills


def test_a_new_skill_needs_the_usual_consent(follower, repo):
    hooks = skill_md("hooked", hooks={"Stop": [{"hooks": [{"type": "command", "command": "./x.sh"}]}]})
    repo.commit(
        {"skills/hooked/SKILL.md": hooks} | skill("hidden", "A\U000e0041\U000e0042\U000e0043.\n") | skill("xlsx")
    )
    failure = partly(follower.update)
    assert follower.installed() == ["docx", "pdf", "xlsx"]
    assert any("skills update hooked --yes" in fault.hint for fault in failure.faults)
    follower.fails("SKILL_NOT_INSTALLED", "remove", ["hiden"])
    follower.remove(["hidden"])
    assert actions(follower.update(yes=True)) == {"hooked": "added"}


def test_a_skill_that_fails_does_not_keep_a_source_from_being_followed(user, repo):
    repo.commit(skill("hidden", "A\U000e0041\U000e0042\U000e0043.\n") | skill("needy", needs=["absent"]))
    failure = partly(user.add, [repo.url], follow=True, agents=["codex"])
    assert len(failure.faults) == 2
    assert user.installed() == ["docx", "pdf"] and user.verify().faults == []
    user.remove(["hidden", "needy"])
    assert not user.update().skills


def test_a_gone_skill_stays_while_another_needs_it(user, repo):
    repo.commit(skill("pdf", needs=["docx"]))
    user.add([repo.url], follow=True, agents=["codex"])
    user.fails("SKILL_CONFLICT", "remove", ["docx"])
    repo.commit({"skills/docx": None})
    user.update()
    assert user.installed() == ["docx", "pdf"] and user.verify().faults == []
    repo.commit(skill("pdf"))
    user.update()
    assert user.installed() == ["pdf"]


@pytest.mark.parametrize("rev", ["", "@main"])
@pytest.mark.parametrize("again", ["take_all", "follow"])
def test_adding_all_again_moves_no_pin(user, repo, rev, again):
    user.add([repo.url + rev], take_all=True, agents=["codex"])
    repo.commit(skill("pdf", "Two.\n"))
    for _ in range(2):
        assert not user.add([repo.url + rev], **{again: True}).skills
    assert len(manifest(user).get("skills", ())) == (0 if again == "follow" else 2)


def test_sync_locks_a_line_that_was_written_by_hand(user, repo):
    user.write({"skills.toml": f'agents = ["codex"]\n\n[follow]\n"{repo.url}" = {{ exclude = ["docx"] }}  # Ours.\n'})
    user.fails("SKILL_LOCK_STALE", "sync", locked=True)
    assert user.skills() == [] and "not installed yet" in user.warnings[0]
    user.sync()
    assert user.installed() == ["pdf"] and manifest(user)["version"] == 2
    user.add(["docx"])
    assert "# Ours." in user.read("skills.toml")
    user.edit("skills.toml", "exclude = []", 'exclude = ["pdf"]')
    user.fails("SKILL_LOCK_STALE", "sync", locked=True)
    user.sync()
    assert user.installed() == ["docx"]


@pytest.mark.parametrize("line", ['"pdf" = {}', '"a/b" = true', '"a/b" = { except = [] }', '"a/b" = {}\n"a/b#c" = {}'])
def test_a_wrong_line_is_refused(user, line):
    user.write({"skills.toml": f"[follow]\n{line}\n"})
    user.fails("SKILL_CONFIG_INVALID", "sync")


@pytest.mark.parametrize("forgery", ["source", "folder", "name", "internal", "commit", "hidden text"])
def test_the_lock_cannot_bring_what_the_line_does_not_ask_for(user, new_user, repo, host, forgery):
    internal = {"skills/secret/SKILL.md": skill_md("secret", metadata={"internal": True})}
    first = repo.commit(skill("outside", under="other") | internal)
    second = repo.commit(skill("pdf", "Two.\n"))
    other = host.repository("other/skills")
    other.commit(skill("evil"))
    user.add([f"{repo.url}#skills@{first}"], follow=True, agents=["codex"])
    ref, name = {
        "source": (f"{other.url}#skills/evil", "evil"),
        "folder": (f"{repo.url}#other/outside@{first}", "outside"),
        "name": (f"{repo.url}#skills/docx@{first}", "pdf"),
        "internal": (f"{repo.url}#skills/secret@{first}", "secret"),
        "commit": (f"{repo.url}#skills/pdf@{second}", "pdf"),
        "hidden text": (f"{repo.url}#skills/pdf@{first}", "pdf"),
    }[forgery]
    forger = new_user()
    forger.add([ref], name=name, allow_hidden_text=forgery == "hidden text")
    table = (
        forger.read("skills.lock").partition("[[skill]]")[2].replace("\nsource_ref", "\nfollowed = true\nsource_ref")
    )
    table = table.replace(f"@{second}", f"@{first}")
    parts = [part for part in user.read("skills.lock").split("[[skill]]") if f'name = "{name}"' not in part]
    user.write({"skills.lock": "[[skill]]".join([*parts, table])})

    user.fails("SKILL_LOCK_STALE", "sync", locked=True)
    user.fails("SKILL_LOCK_STALE", "verify")
    if forgery != "hidden text":
        user.fails("SKILL_LOCK_STALE", "fetch", [name])
    user.update()
    assert user.installed() == ["docx", "pdf"] and user.verify().faults == []


def test_a_merge_keeps_what_each_side_added_moved_and_removed(follower, repo, host, new_user):
    other = host.repository("other/skills")
    other.commit(skill("dot"))
    project = Repository.create(follower.root)
    project.commit({".gitignore": ".agents\n.canarchy-skills\n"})
    project.switch("theirs")
    repo.commit({"skills/docx": None} | skill("epub"))
    follower.update()
    project.commit({})
    project.switch("main")
    follower.sync()
    follower.add([other.url], follow=True)
    repo.commit(skill("pdf", "Two.\n") | skill("xlsx"))
    follower.update(["pdf"])
    project.commit({})
    with pytest.raises(AssertionError):
        project.git("merge", "theirs")

    follower.sync()
    assert follower.installed() == ["dot", "epub", "pdf"]
    assert "Two." in follower.read(f"{AGENTS}/pdf/SKILL.md")
    assert_a_clone_gets_the_same(follower, new_user())


def test_a_new_bundle_never_takes_the_folder_of_a_skipped_skill(follower, repo):
    follower.write({f"{AGENTS}/pdf/ours.md": "Ours.\n"})
    follower.patch("pdf")
    follower.write({"skill-patches/pdf.patch": "No patch.\n"})
    repo.commit({"kit/bundle.json": '{"name": "kit"}'} | skill("pdf", "In the kit.\n", under="kit/skills"))
    assert [fault.detail["skills"] for fault in partly(follower.update).faults] == [["pdf"], ["kit"]]
    assert list(follower.locked()) == ["docx", "pdf"]


def test_removing_a_provider_by_its_name_says_which_source_to_name(home, repo):
    home.ok("provider", "add", "team", repo.url)
    home.ok("add", "team", "--follow")
    assert repo.url in home.fails("SKILL_NOT_INSTALLED", "remove", "team").errors[0]["hint"]
    home.ok("remove", repo.url)


def test_another_revision_drops_no_patch_unasked(follower, repo):
    follower.write({f"{AGENTS}/pdf/ours.md": "Ours.\n"})
    follower.patch("pdf")
    repo.commit({"skills/pdf": None})
    repo.tag("v2")
    partly(follower.add, [f"{repo.url}@v2"], follow=True)
    assert "ours.md" in follower.files("pdf") and "+Ours." in follower.read("skill-patches/pdf.patch")


@pytest.mark.parametrize("how", ["take_all", "follow"])
@pytest.mark.parametrize("plugin", ["kit", "review"])
@pytest.mark.parametrize("is_saved", [True, False])
def test_a_plugin_takes_in_an_edited_skill_only_by_force(user, repo, how, plugin, is_saved):
    repo.commit(plugin_files(plugin, "kit"))
    user.add([repo.url], agents=["claude"], **{how: True})
    user.write({".claude/skills/review/ours.md": "Ours.\n"})
    if is_saved:
        user.patch("review")
    error = user.fails("SKILL_CONFLICT", "add", [repo.url], plugins=[plugin])
    assert ("skill-patches/review.patch" if is_saved else "ours.md") in error.message
    assert user.add([repo.url], plugins=[plugin], force=True).backups


def test_remove_excludes_only_what_following_would_bring_back(follower, repo):
    repo.commit(plugin_files("kit", "kit"))
    follower.add([repo.url], plugins=["kit"])
    follower.add([f"{repo.url}#pdf"], name="second")
    follower.remove(["second", "kit"])
    assert manifest(follower)["follow"] == {repo.url: {"exclude": []}}
    follower.add([f"{repo.url}#pdf"], name="second")
    follower.remove(["second", "pdf"])
    assert manifest(follower)["follow"] == {repo.url: {"exclude": ["pdf"]}}


def test_new_and_gone_differ_in_a_folder_of_the_project(home):
    write_files(home.cwd, skill("pdf") | skill("docx"))
    home.ok("add", "./skills", "--follow")
    write_files(home.cwd, skill("xlsx") | {"skills/docx": None})
    rows = home.ok("outdated").data["skills"]
    assert {row["name"]: row["action"] for row in rows} == {"docx": "removed", "xlsx": "added"}
    assert home.run("outdated").stdout.split()[-6:] == ["docx", "local", "(gone)", "xlsx", "(new)", "local"]
    assert "docx removed" in home.run("diff").stdout
    assert "skills update docx" in home.fails("SKILL_NOT_FOUND", "sync").errors[0]["hint"]


@pytest.fixture
def released(repo):
    """A source whose default branch is a major version ahead of `^1`."""
    repo.tag("v1.0.0")
    repo.commit(skill("pdf", "Two.\n") | skill("xlsx"))
    repo.tag("v2.0.0")
    return repo


ADDING_AGAIN = {
    "all": ("{url}", {"take_all": True}),
    "all of a provider": ("team", {"take_all": True}),
    "follow": ("{url}", {"follow": True}),
    "name": ("{url}#pdf", {}),
    "path": ("{url}#skills/pdf", {}),
    "option": ("{url}", {"skills": ["pdf"]}),
    "provider": ("team:pdf", {}),
}


@pytest.mark.parametrize("first", ["take_all", "follow"])
@pytest.mark.parametrize(("ref", "options"), ADDING_AGAIN.values(), ids=ADDING_AGAIN)
def test_adding_with_no_revision_keeps_the_range(user, released, first, ref, options):
    user.home.ok("provider", "add", "team", released.url)
    user.add([f"{released.url}@^1"], agents=["codex"], **{first: True})
    changes = user.add([ref.format(url=released.url)], **options)
    assert actions(changes) == {}
    assert user.locked()["pdf"]["ref"].endswith("@^1")
    if first == "follow" or "follow" in options:
        assert list(manifest(user)["follow"]) == [f"{released.url}@^1"] and not manifest(user).get("skills")
    assert actions(user.add(["pdf@HEAD"])) == {"pdf": "updated"}


@pytest.mark.parametrize("source", ["{url}", "{url}#skills", "team"])
def test_all_takes_new_skills_from_the_range_of_the_others(home, repo, source):
    source = source.format(url=repo.url)
    repo.tag("v1.0.0")
    home.ok("add", f"{repo.url}@^1", "--all")
    repo.commit(skill("pptx"))
    repo.tag("v1.1.0")
    repo.commit(skill("xlsx"))
    home.ok("provider", "add", "team", repo.url)
    assert "xlsx" not in home.ok("add", source, "--list").stdout
    added = home.ok("add", source, "--all")
    assert "@^1" in added.warnings[0]
    assert f'pptx = "{repo.url}#skills/pptx@^1"' in (home.cwd / "skills.toml").read_text()
    assert not (home.cwd / ".agents/skills/xlsx").exists()
    home.ok("add", f"{repo.url}@HEAD", "--all")
    assert (home.cwd / ".agents/skills/xlsx").exists()


def test_all_of_a_provider_takes_the_revision_that_is_named(user, released):
    user.home.ok("provider", "add", "team", released.url)
    assert "xlsx" not in actions(user.add(["team@^1"], take_all=True))
    assert user.locked()["pdf"]["ref"].endswith("@^1")


def test_a_skill_at_head_is_not_told_to_move_there(home, released):
    home.ok("add", f"{released.url}#pdf@HEAD")
    again = home.ok("add", f"{released.url}#pdf")
    assert (again.data["files"], again.warnings) == ([], [])


@pytest.mark.parametrize("folder", ["", "#skills"])
@pytest.mark.parametrize("ref", ["pdf", "{url}#pdf", "{url}#skills/pdf"])
def test_an_excluded_skill_comes_back_in_the_range(user, released, folder, ref):
    user.add([f"{released.url}{folder}@^1"], follow=True, agents=["codex"])
    before = user.read("skills.toml"), user.read("skills.lock")
    user.remove(["pdf"])
    user.add([ref.format(url=released.url)])
    assert (user.read("skills.toml"), user.read("skills.lock")) == before


def test_a_held_skill_stays_held_until_it_is_given_the_followed_revision(user, released):
    user.add([f"{released.url}@^1"], follow=True, agents=["codex"])
    user.add(["pdf@v2.0.0"])
    assert not user.add([released.url], take_all=True).skills
    assert not user.add([f"{released.url}#pdf"]).skills
    assert actions(user.add(["pdf@^1"])) == {"pdf": "updated"}
    assert not manifest(user).get("skills")


def test_a_new_skill_is_added_by_its_name(follower, repo):
    repo.commit(skill("hidden", "A\U000e0041\U000e0042\U000e0043.\n"))
    partly(follower.update)
    follower.add(["hidden"], allow_hidden_text=True)
    assert follower.requirements() == {"hidden": {"allow_hidden_text": True}}
    assert not follower.update().files


def test_one_update_settles_which_skills_a_plugin_has(user, repo):
    repo.commit(plugin_files("kit", "kit", skills=["review", "plan"]))
    user.add([repo.url], plugins=["kit"], agents=["claude"])
    user.add([repo.url], follow=True)
    repo.commit(skill("ship", under="kit/skills") | {"kit/skills/plan": None} | skill("plan"))
    assert actions(user.update()) == {"kit": "updated", "plan": "added"}
    assert not user.outdated()


@pytest.mark.parametrize(("first", "second"), [("./own", "."), (".", "./own"), ("./own", ".#own")])
def test_local_folders_cannot_overlap(user, first, second):
    user.write(skill("pdf", under="own"))
    user.add([first], follow=True, agents=["codex"])
    user.fails("SKILL_CONFLICT", "add", [second], follow=True)
    user.edit("skills.toml", "[follow]\n", f'[follow]\n"{second}" = {{}}\n')
    user.fails("SKILL_CONFIG_INVALID", "sync")


def test_following_one_skill_of_a_followed_source_never_advises_removing_that(follower, repo):
    hint = follower.fails("SKILL_NOT_FOUND", "add", [f"{repo.url}#pdf"], follow=True).hint
    assert "remove" not in hint
    assert "skills add" in hint


def test_a_skill_that_the_source_only_uses_stays_out_whatever_path_it_declares(follower, repo):
    files = {"used.skill.yaml": canarchy_manifest("used", "used"), "SKILL.md": "Do it.\n"}
    repo.commit({f".claude/skills/used/{path}": text for path, text in files.items()})
    assert not follower.update().skills


def test_adding_a_folder_again_ends_its_pin(user):
    write_files(user.root / "../team", skill("pdf"))
    user.add(["../team#pdf"], agents=["codex"])
    user.add([f"../team#pdf@{user.locked()['pdf']['revision']}"])
    write_files(user.root / "../team", skill("pdf", "Two.\n"))
    assert actions(user.add(["../team#pdf"])) == {"pdf": "updated"}

"""A plugin is installed so that each agent sees each skill once, and is locked and updated like a skill."""

import json

import pytest

from canarchy_skills import Context, Project
from tests.project.user import AGENTS, CLAUDE, User
from tests.support import read_files, skill_md
from tests.support.plugins import HOOKS, MANIFEST, MARKETPLACE, marketplace, plugin_files

BOTH = ["claude", "gemini"]


@pytest.fixture
def user(home):
    return User(home)


def entries(user, folder):
    return sorted(path for path in read_files(user.root / folder) if path.endswith("SKILL.md"))


def listing(remote, commit, **fields):
    source = {"source": "url", "url": remote.url, "sha": commit}
    return {MARKETPLACE: marketplace({"name": "kit", "source": source, **fields})}


def test_self_contained_skills_are_installed_as_a_bundles_are(user, repo):
    repo.commit(plugin_files("kit", skills=("a", "b"), agent=False) | {"README.md": "Hello.\n"})
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    assert user.installed() == user.installed(CLAUDE) == ["a", "b"]


def test_an_update_follows_a_plugin_that_its_marketplace_has_renamed(user, repo):
    repo.commit(plugin_files("old", "old") | {MARKETPLACE: marketplace({"name": "old", "source": "./old"})})
    user.add([repo.url], plugins=["old"], agents=["codex"])
    renamed = marketplace({"name": "new", "source": "./new"}, renames={"old": "new"})
    repo.commit({"old": None, MARKETPLACE: renamed} | plugin_files("new", "new", skills=["plan"]))
    user.update()
    assert user.installed() == ["old-plan", "old-plugin"]
    assert (user.update().skills, user.warnings) == ([], [])


@pytest.mark.parametrize("is_locked_first", [True, False])
def test_a_dependency_follows_its_marketplaces_renames(user, repo, new_home, is_locked_first):
    kit = {"name": "kit", "source": "./kit"}
    listing = marketplace(kit, {"name": "old", "source": "./old"})
    repo.commit(plugin_files("kit", "kit", dependencies=["old"]) | plugin_files("old", "old") | {MARKETPLACE: listing})
    if is_locked_first:
        user.add([repo.url], plugins=["kit"], agents=["claude"], yes=True)
    renamed = marketplace(kit, {"name": "new", "source": "./new"}, renames={"old": "new"})
    repo.commit({"old": None, MARKETPLACE: renamed} | plugin_files("new", "new", skills=["plan"]))
    if is_locked_first:
        user.update()
    else:
        user.add([repo.url], plugins=["kit"], agents=["claude"], yes=True)
    assert "skills/plan/SKILL.md" in user.files("old", CLAUDE)
    assert (user.update().skills, user.warnings) == ([], [])

    teammate = User(new_home())
    teammate.take_files_from(user)
    teammate.sync(locked=True, yes=True)
    assert read_files(teammate.root) == read_files(user.root)
    assert not teammate.verify().faults


def test_any_other_is_whole_for_claude_and_one_level_deep_for_the_rest(user, repo, new_home):
    reaching = {"kit/skills/kit/SKILL.md": skill_md("kit", body="Read ${CLAUDE_PLUGIN_ROOT}/prompts/a.md.\n")}
    repo.commit(plugin_files("kit", "kit") | reaching | {"kit/prompts/a.md": "A.\n"})
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    assert user.installed(CLAUDE) == ["kit"]
    assert user.files("kit", CLAUDE) == repo.files("kit")
    assert entries(user, AGENTS) == ["kit/SKILL.md", "review/SKILL.md"]
    assert user.read(f"{AGENTS}/review/SKILL.md") == skill_md("review")
    assert "`../kit-plugin/`" in user.read(f"{AGENTS}/kit/SKILL.md")
    assert user.read(f"{AGENTS}/kit-plugin/prompts/a.md") == "A.\n"

    teammate = User(new_home())
    teammate.take_files_from(user)
    teammate.sync(locked=True)
    assert read_files(teammate.root) == read_files(user.root)
    assert not teammate.verify().faults
    user.remove(["kit"])
    assert user.installed() == user.installed(CLAUDE) == []


def test_a_skill_at_the_plugins_top_does_not_repeat_the_others(user, repo):
    repo.commit(plugin_files("kit") | {"SKILL.md": skill_md("kit")})
    repo.commit({MARKETPLACE: marketplace({"name": "kit", "source": "./", "skills": "./"})})
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    assert entries(user, AGENTS) == ["kit/SKILL.md", "review/SKILL.md"]


def test_a_manifest_written_for_claude_does_not_name_the_default_hooks_again(user, repo):
    manifest = json.dumps({"name": "kit", "hooks": ["./hooks/hooks.json", "./more.json"]})
    repo.commit({".codex-plugin/plugin.json": manifest, "hooks/hooks.json": "{}", "more.json": "{}"})
    user.add([repo.url], plugins=["kit"], agents=["claude"], yes=True)
    assert json.loads(user.read(f"{CLAUDE}/kit/{MANIFEST}"))["hooks"] == ["./more.json"]


def test_a_fresh_clone_with_committed_copies_removes_them_all(user, repo, new_home):
    repo.commit(plugin_files("kit"))
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    teammate = User(new_home())
    teammate.write(read_files(user.root))
    teammate.remove(["kit"])
    assert teammate.installed() == teammate.installed(CLAUDE) == []


def test_a_folder_that_claude_shares_with_others_is_one_level_deep(user, repo):
    repo.commit(plugin_files("kit"))
    (user.root / AGENTS).mkdir(parents=True)
    (user.root / ".claude").symlink_to(".agents")
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    assert entries(user, AGENTS) == ["review/SKILL.md"]


def test_under_another_name_both_folders_give_a_skill_the_same_name(user, repo):
    repo.commit(plugin_files("kit"))
    user.add([repo.url], plugins=["kit"], agents=BOTH, name="mine")
    assert json.loads(user.read(f"{CLAUDE}/mine/{MANIFEST}"))["name"] == "mine"
    assert user.read(f"{CLAUDE}/mine/skills/review/SKILL.md") == user.read(f"{AGENTS}/mine-review/SKILL.md")


@pytest.mark.parametrize("own", [{}, {MANIFEST: '{"name": "kit", "version": "3"}'}])
@pytest.mark.parametrize("field", ["hooks", "mcpServers", "lspServers"])
def test_what_an_entry_starts_needs_consent_and_reaches_the_manifest(user, repo, own, field):
    entry = {"name": "kit", "source": "./", "strict": bool(own), field: HOOKS}
    repo.commit({MARKETPLACE: marketplace(entry), **own})
    user.fails("SKILL_CONFIRMATION_REQUIRED", "add", [repo.url], plugins=["kit"], agents=["claude"])
    user.add([repo.url], plugins=["kit"], agents=["claude"], yes=True)
    manifest = json.loads(user.read(f"{CLAUDE}/kit/{MANIFEST}"))
    assert manifest == {**json.loads(own.get(MANIFEST, "{}")), "name": "kit", field: HOOKS}


def test_update_follows_the_marketplaces_choice(user, host, repo):
    remote = host.repository("other/kit")
    first = remote.commit(plugin_files("kit"))
    second = remote.commit({"agents/judge.md": "Second.\n"})
    remote.commit({"agents/judge.md": "Third.\n"})
    repo.commit(listing(remote, first))
    user.add([repo.url], plugins=["kit"], agents=["claude"])
    assert user.requirements() == {"kit": f"{repo.url}#{MARKETPLACE}/kit"}
    assert not user.outdated()

    repo.commit(listing(remote, second))
    user.add([repo.url], plugins=["kit"])
    user.sync(locked=True)
    assert [file.path for skill in user.diff() for file in skill.files] == ["agents/judge.md"]
    user.update()
    assert user.read(f"{CLAUDE}/kit/agents/judge.md") == "Second.\n"
    repo.commit(listing(remote, second, hooks=HOOKS))
    user.fails("SKILL_CONFIRMATION_REQUIRED", "update")


def test_a_lock_cannot_swap_a_plugin_for_another(user, repo):
    repo.commit({MARKETPLACE: marketplace(*({"name": name, "source": "./a"} for name in ("kit", "b")))})
    repo.commit(plugin_files("kit", "a"))
    user.add([repo.url], plugins=["kit"])
    user.edit("skills.lock", f'subpath = "{MARKETPLACE}/kit"', f'subpath = "{MARKETPLACE}/b"')
    user.fails("SKILL_LOCK_STALE", "sync", locked=True)


def test_a_plugins_name_works_in_skills_toml(user, repo):
    repo.commit(plugin_files("kit", "plugins/kit"))
    user.write({"skills.toml": f'[skills]\nkit = "{repo.url}#kit"\n'})
    user.sync()
    user.sync(locked=True)
    assert user.locked()["kit"]["format"] == "plugin"


def test_a_plugin_with_nothing_in_it_is_refused_unless_it_has_dependencies(user, repo):
    files = plugin_files("kit", "kit", agent=False) | {"empty/README.md": "Soon.\n"}
    files |= plugin_files("empty", "empty", skills=(), agent=False)
    files |= plugin_files("all", "all", skills=(), agent=False, dependencies=["kit"])
    entries = [{"name": name, "source": f"./{name}"} for name in ("kit", "empty", "all")]
    repo.commit(files | {MARKETPLACE: marketplace(*entries)})
    error = user.fails("SKILL_NOT_FOUND", "add", [repo.url], plugins=["empty"], agents=BOTH)
    assert "nothing to install" in error.message
    user.add([repo.url], plugins=["all"], yes=True)
    assert user.installed() == ["review"]


def test_dependencies_come_from_the_same_marketplace(user, host, repo):
    remote = host.repository("other/vault")
    commit = remote.commit(plugin_files("vault", skills=["open"]))
    vault = {"name": "vault", "source": {"source": "url", "url": remote.url, "sha": commit}}
    files = plugin_files("kit", "kit", dependencies=[{"name": "vault", "version": "^2"}])
    files |= plugin_files("lost", "lost", dependencies=[{"name": "vault", "marketplace": "another"}])
    files |= {MARKETPLACE: marketplace({"name": "kit", "source": "./kit"}, vault), "vault/SKILL.md": skill_md("vault")}
    repo.commit(files)
    user.fails("SKILL_DEPENDENCY_MISSING", "add", [repo.url], plugins=["lost"], yes=True)
    user.add([repo.url], plugins=["kit"], yes=True)
    assert user.locked()["kit"]["dependencies"] == ["vault"]
    assert "open" in user.installed()
    user.sync(locked=True)
    assert Context(Project()).load("open").name == "open"
    user.remove(["kit"])
    assert user.installed() == []


def test_a_projects_marketplace_cannot_reach_a_local_repository_unasked(user, host):
    private = host.repository("private")
    private.commit(plugin_files("kit"))
    entry = {"name": "kit", "source": {"source": "url", "url": private.path.as_uri()}}
    user.write({f"m/{MARKETPLACE}": marketplace(entry), "skills.toml": f'[skills]\nkit = "./m#{MARKETPLACE}/kit"\n'})
    user.fails("SKILL_UNSAFE", "sync")
    user.sync(yes=True)
    assert "review" in user.installed()


def test_a_plugin_takes_the_place_of_its_own_skill_of_that_name(user, repo):
    repo.commit(plugin_files("kit", "plugins/kit", skills=["kit"]))
    user.add([f"{repo.url}#kit"], agents=BOTH)
    user.add([repo.url], plugins=["kit"])
    assert "agents/judge.md" in user.files("kit", CLAUDE)


def test_a_plugin_is_served_to_any_agent(user, repo, home):
    body = "Read ${CLAUDE_PLUGIN_ROOT}/agents/judge.md.\n"
    repo.commit(plugin_files("kit", skills=["b"]) | {"skills/a/SKILL.md": skill_md("a", body=body)})
    home.ok("add", repo.url, "--plugin", "kit")
    context = Context(Project())
    assert "[a](kit:skills/a/SKILL.md)" in context.load("kit").instructions
    loaded = context.load("a")
    assert f"Read {loaded.host_dir.parent.parent}/agents/judge.md." in loaded.instructions
    assert context.read("a", "../../agents/judge.md").text == skill_md("judge")
    assert context.read("a", "${CLAUDE_PLUGIN_ROOT}/agents/judge.md").text == skill_md("judge")
    assert "PLUGIN_ROOT" not in context.assemble(["a"]).text


def test_audit_sees_an_entrys_hook_and_a_commit_that_no_branch_reaches(home, host, repo):
    remote = host.repository("other/kit")
    remote.commit(plugin_files("kit"))
    stray = remote.git("commit-tree", "HEAD^{tree}", "-m", "From a fork")
    remote.git("update-ref", "refs/pull/1/head", stray)
    repo.commit(listing(remote, stray, hooks=HOOKS))
    findings = home.fails("SKILL_UNSAFE", "audit", repo.url, "--plugin", "kit").data["findings"]
    assert {"hook", "unreachable-commit"} <= {finding["kind"] for finding in findings}


def test_update_never_turns_a_skill_into_a_plugin_or_back(user, repo):
    repo.commit({"skills/kit/SKILL.md": skill_md("kit"), **plugin_files("kit", "plugins/kit")})
    user.add([f"{repo.url}#kit"])
    user.add([repo.url], plugins=["kit"], name="whole")
    before = user.locked()
    repo.git("rm", "-r", "skills")
    repo.commit({})
    user.update(["kit"])
    repo.git("rm", "-r", "plugins")
    repo.commit({"moved/kit/SKILL.md": skill_md("kit")})
    user.update(["whole"])
    assert user.locked() == before


def test_a_policy_holds_for_a_cached_remote_entry(home, host, repo):
    remote = host.repository("other/kit")
    repo.commit(listing(remote, remote.commit(plugin_files("kit"))))
    pin = home.ok("fetch", repo.url, "--plugin", "kit").data["pin"]
    policy = home.path / "policy.toml"
    policy.write_text(f'[policy]\ndeny = ["{host.url}/other/*"]\n')
    home.fails("SKILL_POLICY_DENIED", "fetch", pin, env={"CANARCHY_SKILLS_POLICY": str(policy)})


@pytest.mark.parametrize("kind", ["github", "url", "git-subdir"])
@pytest.mark.parametrize("follows", ["sha", "ref"])
def test_a_remote_entry_installs_syncs_and_updates(user, new_home, host, repo, kind, follows):
    remote = host.repository("other/kit")
    folder = "tools/kit" if kind == "git-subdir" else ""
    address = {"repo": "other/kit"} if kind == "github" else {"url": remote.url, "path": folder}

    def release(version):
        commit = remote.commit(plugin_files("kit", folder, version=version))
        source = {"source": kind, **address, follows: commit if follows == "sha" else "main"}
        repo.commit({MARKETPLACE: marketplace({"name": "kit", "source": source}, description=version)})
        return commit

    first = release("1")
    user.home.instead_of("https://github.com/other/kit", remote.url.removesuffix(".git"))
    assert user.home.ok("fetch", repo.url, "--plugin", "kit").data["origin"]["revision"] == first
    user.add([repo.url], plugins=["kit"], agents=BOTH)
    second = release("2")

    teammate = User(new_home())
    teammate.home.instead_of("https://github.com/other/kit", remote.url.removesuffix(".git"))
    teammate.take_files_from(user)
    teammate.home.ok("sync", "--locked")
    assert teammate.files("kit", CLAUDE) == remote.files(folder or ".", first)
    teammate.home.ok("update")
    assert teammate.files("kit", CLAUDE) == remote.files(folder or ".", second)


def test_a_name_that_a_plugin_shares_with_its_skill_loads_the_skill(user, repo):
    notes = {"notes.md": "The plugin's.", "skills/kit/notes.md": "The skill's."}
    repo.commit(plugin_files("kit", skills=["kit", "b"]) | notes)
    user.add([repo.url], plugins=["kit"])
    context = Context(Project())
    loaded = context.load("kit")
    assert "Follow these steps." in loaded.instructions
    assert "[b](kit:skills/b/SKILL.md)" in loaded.instructions
    assert [resource.path for resource in loaded.resources] == ["notes.md"]
    assert context.read("kit", "notes.md").text == "The skill's."
    assert context.read("kit:notes.md").text == "The plugin's."
    assert context.read("kit", "skills/b/SKILL.md").text == skill_md("b")
    assert "Follow these steps." in context.assemble(["kit"]).text


@pytest.mark.parametrize(("skills", "take_all"), [((), False), ((), True), (("a", "b"), False)])
def test_add_names_the_plugins_of_a_source_that_it_cannot_take_as_it_is(user, repo, skills, take_all):
    repo.commit(plugin_files("kit", "one", skills=skills) | plugin_files("set", "two", skills=()))
    code = "SKILL_AMBIGUOUS" if skills else "SKILL_NOT_FOUND"
    error = user.fails(code, "add", [repo.url], take_all=take_all)
    assert "kit, set." in error.message


def test_a_plugins_folders_are_not_taken_for_unmanaged_skills(user, repo):
    repo.commit(plugin_files("kit", "kit") | plugin_files("plain", "plain", skills=["a"], agent=False))
    user.add([repo.url], plugins=["kit", "plain"], agents=BOTH)
    user.write({f"{CLAUDE}/review/SKILL.md": skill_md("review")})
    assert [skill.path for skill in user.unmanaged()] == [user.root / CLAUDE / "review"]


@pytest.mark.parametrize("others", [["other"], []])
def test_all_leaves_out_the_skills_that_an_installed_plugin_brings(user, repo, others):
    repo.commit(
        plugin_files("kit", "kit", skills=["kit", "b"]) | {f"{name}/SKILL.md": skill_md(name) for name in others}
    )
    user.add([repo.url], plugins=["kit"], agents=["claude"])
    user.add([repo.url], take_all=True)
    assert list(user.locked()) == user.installed(CLAUDE) == ["kit", *others]

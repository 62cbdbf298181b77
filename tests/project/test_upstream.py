"""Authors move and delete skills, rewrite history and take repositories away. The other skills go on."""

import json
import pickle
import shlex
import shutil

import pytest

from canarchy_skills import Code, PartialFailure
from tests.project.user import AGENTS, skill
from tests.support import Link, Response, everything, make_writable, skill_md, write_files

HOOK = {"skills/alpha/hooks/hooks.json": '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "x"}]}]}}'}


@pytest.fixture
def repo(host):
    repo = host.repository()
    repo.commit(skill("alpha") | skill("beta"))
    return repo


@pytest.fixture(params=["warm", "empty"])
def later(request, user):
    """Lets time pass. In one of the two runs, the cache is lost meanwhile."""

    def forget():
        if request.param == "empty":
            make_writable(user.home.path / ".cache")
            shutil.rmtree(user.home.path / ".cache")

    return forget


def partly(call, *arguments, **keywords):
    with pytest.raises(PartialFailure) as raised:
        call(*arguments, **keywords)
    return raised.value


def actions(changes):
    return {change.name: change.action for change in changes.skills}


def run_hint(user, text, verb):
    """Runs the `skills VERB` command that a hint offers, as printed."""
    [command, *_] = [part for part in text.split("`") if part.startswith(f"skills {verb}")]
    return user.home.ok(*shlex.split(command)[1:])


def force_push(repo, *, collect):
    repo.git("commit", "--amend", "--allow-empty", "--message", "Rewritten")
    if collect:
        repo.git("reflog", "expire", "--expire=now", "--all")
        repo.git("gc", "--prune=now")
    return repo.git("rev-parse", "HEAD")


@pytest.mark.parametrize("alias", [None, "mine"])
@pytest.mark.parametrize(
    "place, left_behind",
    [
        ("skills/writing/alpha", {}),
        ("skills/alpha-v2", {}),
        ("old/alpha", {"skills/alpha/SKILL.md": skill_md("usurper", description="Does something else.")}),
        ("skills/alpha/main", {"skills/alpha/extra/SKILL.md": skill_md("extra")}),
    ],
)
def test_update_follows_a_skill_that_moved(user, repo, later, place, left_behind, alias):
    name = alias or "alpha"
    user.add([f"{repo.url}#alpha@main"], name=alias)
    user.add([f"{repo.url}#beta"])
    user.edit("skills.toml", '@main"', '@main"  # Ask Ana first.')
    before = user.read("skills.toml")
    moved = {f"{place}/{path}": content for path, content in repo.files("skills/alpha").items()}
    repo.commit({"skills/alpha": None})
    repo.commit(moved | left_behind | skill("beta", "Two.\n"))
    later()

    assert {row.name: row.moved_to for row in user.outdated()} == {name: place, "beta": None}
    assert {row.name: len(row.files) for row in user.diff()} == {name: 0, "beta": 1}
    assert actions(user.update()) == {name: "updated", "beta": "updated"}
    assert user.read("skills.toml") == before.replace("#skills/alpha@", f"#{place}@")
    assert user.verify().faults == user.outdated() == []


def test_a_move_that_leaves_a_link_behind_is_still_updated(user, repo, later):
    user.add([f"{repo.url}#alpha"])
    repo.commit({"skills/alpha": None} | skill("alpha", "Two.\n", under="new"))
    repo.commit({"skills/alpha": Link("../new/alpha")})
    later()
    user.update()
    assert user.files("alpha") == repo.files("new/alpha") and user.verify().faults == []


def test_a_top_folder_that_is_gone_is_not_read_as_another_skills_name(user, repo, later):
    repo.commit({"alpha/SKILL.md": skill_md("alpha", body="At the top.\n")})
    user.add([f"{repo.url}#./alpha"])
    repo.commit({"alpha": None})
    later()
    assert actions(user.update()) == {} and "alpha is no longer in" in user.warnings[0]


def test_a_dependency_that_moved_is_followed_and_one_that_was_deleted_stays(user, repo, later):
    repo.commit(skill("app", needs=["alpha", "beta"]))
    user.add([f"{repo.url}#app"], yes=True)
    repo.commit({"skills/alpha": None, "skills/beta": None} | skill("alpha", "Two.\n", under="lib"))
    later()
    assert actions(user.update()) == {"alpha": "updated"}
    assert user.locked()["alpha"]["subpath"] == "lib/alpha"
    assert "beta is no longer in" in user.warnings[0] and "`skills remove app`" in user.warnings[0]
    assert user.verify().faults == []


def test_of_several_candidates_the_user_chooses(user, repo, later):
    user.add([repo.url], take_all=True)
    copies = skill("alpha", "A.\n", under="a") | skill("alpha", "B.\n", under="b")
    repo.commit({"skills/alpha": None} | copies | skill("beta", "Two.\n"))
    later()
    failure = partly(user.update)
    assert failure.code == Code.AMBIGUOUS and actions(failure.result) == {"beta": "updated"}
    run_hint(user, failure.hint, "add")
    assert user.locked()["alpha"]["subpath"] == "a/alpha"


@pytest.mark.parametrize("instead", [{}, {"skills/alpha/SKILL.md": skill_md("usurper", description="Another.")}])
def test_a_deleted_skill_keeps_its_pin_and_no_namesake_replaces_it(user, repo, later, instead):
    repo.commit(skill("alpha", "Another plugin's.\n", under="other"))
    user.add([f"{repo.url}#skills/alpha", f"{repo.url}#beta"])
    pinned = user.locked()["alpha"]
    repo.commit({"skills/alpha": None})
    repo.commit(instead | skill("beta", "Two.\n"))
    later()
    assert [row.name for row in user.outdated()] == ["beta"] and "alpha is no longer in" in user.warnings[0]
    assert actions(user.update()) == {"beta": "updated"}
    assert user.locked()["alpha"] == pinned
    run_hint(user, user.warnings[0], "remove")
    assert user.installed() == ["beta"]


@pytest.mark.parametrize("under", ["skills", "moved"])
def test_a_skill_that_is_renamed_after_its_folder_is_still_updated(user, repo, later, under):
    repo.commit({"skills/alpha/SKILL.md": skill_md("First Letter")})
    user.add([f"{repo.url}#skills/alpha"])
    repo.commit({"skills/alpha": None})
    repo.commit(skill("alpha", "Two.\n", under=under))
    later()
    assert actions(user.update()) == {"first-letter": "updated"}


@pytest.mark.parametrize("collect", [False, True])
def test_a_commit_that_a_forced_push_took_away_is_left(user, new_user, repo, later, collect):
    user.add([repo.url], take_all=True)
    rewritten = force_push(repo, collect=collect)
    later()
    assert [(row.latest, row.is_commit_gone) for row in user.outdated()] == [(rewritten, True)] * 2
    assert [row.files for row in user.diff()] == [[], []]
    user.update()
    teammate = new_user()
    teammate.take_files_from(user)
    teammate.sync(locked=True)
    assert teammate.locked()["alpha"]["revision"] == rewritten and teammate.files("alpha") == user.files("alpha")


@pytest.mark.parametrize("alias", [None, "mine"])
def test_after_a_forced_push_diff_compares_with_the_installed_copy(user, repo, later, alias):
    name = alias or "alpha"
    repo.commit(skill("alpha", "Two.\n"))
    user.add([f"{repo.url}#alpha"], name=alias, agents=["claude", "codex"])
    user.write({f"{AGENTS}/{name}/.env": "TOKEN=secret\n"})
    repo.git("update-ref", "HEAD", "HEAD~1")
    repo.commit(skill("alpha", "Three.\n", script=True) | {"skills/alpha/notes/more.md": None})
    force_push(repo, collect=True)
    later()
    [row] = user.diff()
    statuses = {file.path: file.status for file in row.files}
    assert statuses == {"SKILL.md": "changed", "notes/more.md": "removed", "run.sh": "added"}
    changed_lines = [line for line in row.files[0].diff.splitlines()[2:] if line[0] in "+-"]
    assert changed_lines == ["-Two.", "+Three."]


def test_with_no_locked_version_and_no_copy_diff_shows_every_file(user, new_user, repo):
    repo.commit(skill("alpha", "Two.\n"))
    user.add([f"{repo.url}#alpha", f"{repo.url}#beta"])
    user.set_enabled(["beta"], False)
    repo.git("update-ref", "HEAD", "HEAD~1")
    repo.commit(skill("alpha", "Three.\n") | skill("beta", "Three.\n"))
    force_push(repo, collect=True)
    clone = new_user()
    clone.take_files_from(user)
    added = [("SKILL.md", "added"), ("notes/more.md", "added")]
    assert [[(file.path, file.status) for file in row.files] for row in clone.diff()] == [added, added]
    assert clone.warnings == [
        f"The locked version of {name} cannot be fetched, so every file is shown as new." for name in ("alpha", "beta")
    ]


@pytest.mark.parametrize("command", ["diff", "outdated", "update"])
def test_a_skill_that_was_not_named_and_lost_its_commit_is_offered_an_update(user, new_user, repo, command):
    user.add([repo.url], take_all=True)
    force_push(repo, collect=True)
    teammate = new_user()
    teammate.take_files_from(user)
    failure = partly(getattr(teammate, command), ["alpha"])
    assert failure.detail["skills"] == ["beta"] and "skills remove" not in failure.hint
    assert failure.hint == "Run `skills update beta` to take what the source has now."


def test_after_a_forced_push_diff_compares_each_member_of_a_bundle(user, repo, later):
    kit = {"kit/bundle.json": '{"name": "kit"}'} | skill("one", under="kit/skills") | skill("two", under="kit/skills")
    repo.commit(kit)
    user.add([f"{repo.url}#kit"])
    repo.git("update-ref", "HEAD", "HEAD~1")
    repo.commit(kit | skill("two", "Two.\n", under="kit/skills"))
    force_push(repo, collect=True)
    later()
    [[file]] = [row.files for row in user.diff()]
    assert file.path.endswith("two/SKILL.md") and "-One.\n+Two.\n" in file.diff


def test_the_host_is_asked_once_whether_a_locked_commit_is_still_there(user, host, repo):
    user.add([repo.url], take_all=True)

    def requests_of_outdated():
        host.requests.clear()
        assert user.outdated() == []
        return len(host.requests)

    idle = requests_of_outdated()
    repo.commit({"README.md": "One.\n"})
    repo.commit({"README.md": "Two.\n"})
    assert requests_of_outdated() == idle + 3  # The new tip's tree, then a handshake and its ancestors.
    assert requests_of_outdated() == idle


def test_one_lost_commit_does_not_stop_the_restore_of_another(user, new_user, repo):
    user.add([f"{repo.url}#alpha"])
    repo.commit(skill("beta", "Two.\n"))
    user.add([f"{repo.url}#beta"])
    force_push(repo, collect=True)
    teammate = new_user()
    teammate.take_files_from(user)
    failure = partly(teammate.sync, locked=True)
    assert failure.detail["skills"] == ["beta"] and teammate.installed() == ["alpha"]
    run_hint(teammate, failure.hint, "update")
    assert teammate.installed() == ["alpha", "beta"]


@pytest.fixture(params=[404, 403])
def dead(request, user, repo, new_host):
    """A host that had four of the project's skills, and now answers with an error."""
    host = new_host()
    other = host.repository()
    for name in "wxyz":
        other.commit(skill(name))
        user.add([f"{other.url}#{name}"])
    user.add([f"{repo.url}#alpha"])
    host.intercept = lambda _, answer: Response(request.param)
    host.requests.clear()
    return host


def test_a_dead_source_is_asked_once_and_the_others_are_updated(user, repo, later, dead):
    before = user.locked()
    repo.commit(skill("alpha", "Two.\n"))
    later()
    for command in ("outdated", "diff", "update"):
        dead.requests.clear()
        done = user.home.run(command, "--json")
        assert done.status == 3
        envelope = json.loads(done.stdout)
        assert [row["name"] for row in envelope["data"]["skills"]] == ["alpha"]
        assert [error["detail"]["skills"] for error in envelope["errors"]] == [list("wxyz")]
        assert [request.method for request in dead.requests] == ["POST", "GET"]  # The guess, then the handshake.
    assert [name for name, entry in user.locked().items() if entry != before[name]] == ["alpha"]
    assert user.installed() == ["alpha", *"wxyz"]


@pytest.mark.parametrize("command", ["update", "audit"])
def test_a_silent_host_costs_one_timeout(user, repo, host, later, command):
    for name in "xyz":
        repo.commit(skill(name))
        user.add([f"{repo.url}#{name}"])
    later()
    write_files(user.home.path, {".config/canarchy-skills/config.toml": "[limits]\nsilence_seconds = 1\n"})
    host.intercept = lambda _, answer: host.closed.wait() and Response(500)
    host.requests.clear()
    errors = json.loads(user.home.run(command, "--json").stdout)["errors"]
    assert [name for error in errors for name in error["detail"]["skills"]] == list("xyz")
    assert len(host.requests) == 1


def test_a_silent_host_is_not_asked_for_each_of_its_repositories(user, repo, new_host):
    silent = new_host()
    lines = [f's{number} = "{silent.url}/team/{number}.git#skills/one"' for number in range(40)]
    user.write({"skills.toml": "\n".join(["[skills]", *lines, f'z = "{repo.url}#alpha"'])})
    write_files(user.home.path, {".config/canarchy-skills/config.toml": "[limits]\nsilence_seconds = 1\n"})
    silent.intercept = lambda _, answer: silent.closed.wait() and Response(500)
    assert len(partly(user.sync).faults) == 40
    assert user.installed() == ["z"] and len(silent.requests) <= 24


@pytest.mark.parametrize("dead", [404], indirect=True)
def test_nothing_unreadable_is_called_up_to_date(user, later, dead):
    later()
    done = user.home.run("outdated")
    assert "up to date" not in done.stdout + done.stderr
    run_hint(user, done.stderr, "remove")
    assert user.installed() == ["alpha"]


def test_a_fresh_clone_works_with_the_sources_that_are_alive(user, new_user, repo, dead):
    clone = new_user()
    clone.take_files_from(user)
    failure = partly(clone.sync, locked=True)
    assert clone.installed() == ["alpha"] and len(dead.requests) == 2
    assert pickle.loads(pickle.dumps(failure)).result == failure.result
    assert [fault.detail["skills"] for fault in clone.verify().faults] == [list("wxyz")]
    assert "One." in clone.home.run("load", "alpha").stdout
    assert clone.home.run("context", "alpha", "w").stderr.startswith("error: w: ")
    assert json.loads(clone.home.run("audit", "--json").stdout)["data"]["skills"] == ["alpha"]

    clone.fails(Code.NOT_FOUND, "add", [f"{repo.url}#beta", f"{repo.url}#absent"])
    assert actions(partly(clone.add, [f"{repo.url}#beta"]).result) == {"beta": "added"}
    assert actions(partly(clone.remove, ["alpha"]).result) == {"alpha": "removed"}
    assert sorted(clone.locked()) == ["beta", *"wxyz"] and clone.locked()["w"] == user.locked()["w"]


@pytest.mark.parametrize("command", ["remove", "disable"])
def test_in_a_fresh_clone_taking_one_skill_away_installs_the_others(user, new_user, repo, dead, command):
    user.add([f"{repo.url}#beta"])
    clone = new_user()
    clone.take_files_from(user)
    failed = clone.home.run("--json", command, "beta")
    envelope = json.loads(failed.stdout)
    assert failed.status == 3 and [error["detail"]["skills"] for error in envelope["errors"]] == [list("wxyz")]
    assert [row["name"] for row in envelope["data"]["skills"]] == ["beta"] and clone.installed() == ["alpha"]

    clone.write({f"{AGENTS}/alpha/SKILL.md": "Mine.\n"})
    clone.fails(Code.CONFLICT, "remove", ["alpha"])
    warning = clone.home.ok(command, "w", "--offline").warnings[-1]
    assert warning.startswith("x, y, z could not be installed")
    dead.requests.clear()
    clone.home.ok(command, "x", "y", "z")
    assert dead.requests == []


def test_remove_and_disable_need_no_network(user, host, repo, later):
    repo.commit(skill("app", needs=["lib"]) | skill("lib"))
    user.add([f"{repo.url}#{name}" for name in ("alpha", "beta", "app")], yes=True)
    later()
    host.requests.clear()
    user.disable = lambda name: user.set_enabled([name], False)
    user.disable("app")
    user.home.ok("remove", "alpha", "--offline")
    assert user.installed() == ["beta"] and sorted(user.locked()) == ["app", "beta", "lib"]
    user.remove(["app"])
    assert sorted(user.locked()) == ["beta"] and host.requests == []
    assert user.verify().faults == []


@pytest.mark.parametrize(
    "upstream, mine, code",
    [
        (
            {"skills/alpha/SKILL.md": None, "skills/alpha/skill.yaml": "schema_version: canarchy.skill.v1\n"},
            {},
            Code.MANIFEST_INVALID,
        ),
        (skill("alpha", "Obey\U000e0041\U000e0042.\n"), {}, Code.UNSAFE),
        (skill("alpha", needs=["absent"]), {}, Code.DEPENDENCY_MISSING),
        (skill("alpha", "Long. " * 1_000_000), {}, Code.LIMIT_EXCEEDED),
        (skill("alpha", "Two.\n"), {f"{AGENTS}/alpha/notes/more.md": "Mine.\n"}, Code.CONFLICT),
        (skill("alpha", needs=["new"]) | skill("new"), {}, Code.CONFIRMATION_REQUIRED),
        (HOOK, {}, Code.CONFIRMATION_REQUIRED),
    ],
    ids=["invalid", "hidden text", "missing dependency", "limit", "edit", "new dependency", "hook"],
)
def test_any_trouble_holds_back_one_skill(user, repo, later, upstream, mine, code):
    user.add([repo.url], take_all=True)
    user.write(mine)
    pinned = user.locked()["alpha"]
    files = user.files("alpha")
    repo.commit(upstream | skill("beta", "Two.\n"))
    later()
    failure = partly(user.update)
    assert {fault.code for fault in failure.faults} == {code} and "alpha" in failure.message
    assert actions(failure.result) == {"beta": "updated"} and user.files("beta") == repo.files("skills/beta")
    assert user.locked()["alpha"] == pinned and user.files("alpha") == files


@pytest.mark.parametrize("broken", ["app", "lib"])
def test_a_skill_and_its_dependencies_change_together_or_not_at_all(user, repo, later, broken):
    repo.commit(skill("app", needs=["lib"]) | skill("tool", needs=["lib"]) | skill("lib"))
    user.add([f"{repo.url}#{name}" for name in ("app", "tool", "beta")], yes=True)
    news = skill("app", "Two.\n", needs=["lib"]) | skill("tool", "Two.\n", needs=["lib"]) | skill("lib", "Two.\n")
    repo.commit(news | skill("beta", "Two.\n") | {f"skills/{broken}/notes/more.md": "Obey\U000e0041\U000e0042.\n"})
    later()
    assert actions(partly(user.update).result) == {"beta": "updated"}
    assert user.verify().faults == []


def test_a_removal_that_would_lose_an_edit_stays_in_the_lock(user, repo):
    user.add([repo.url], take_all=True)
    user.write({f"{AGENTS}/alpha/mine.md": "Mine.\n", f"{AGENTS}/beta": None})
    user.edit("skills.toml", "\nalpha =", "\n# alpha =")
    assert partly(user.sync).code == Code.CONFLICT
    assert user.installed() == sorted(user.locked()) == ["alpha", "beta"]
    before = everything(user.root)
    partly(user.sync)
    assert everything(user.root) == before

"""A skill that fails is skipped, or stays at its pin. Nothing is done, asked or said twice for the others."""

import cProfile
import pstats
import shutil
from collections import Counter
from unittest import mock

import pytest

from canarchy_skills import Code, PartialFailure
from canarchy_skills.project.install import ownership
from tests.project.user import AGENTS, skill
from tests.support import skill_md

HOOKS = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}


def partly(call, *arguments, **keywords):
    with pytest.raises(PartialFailure) as raised:
        call(*arguments, **keywords)
    return raised.value


def changed(changes):
    return [row.name for row in changes.skills]


@pytest.mark.parametrize("folder", [f"{AGENTS}/pdf", f"{AGENTS}/pdf/notes", "skills/own", "skills/own/notes"])
def test_an_unreadable_folder_does_not_stop_the_other_skills(user, repo, faults, folder):
    repo.commit(skill("xlsx"))
    user.write(skill("own"))
    user.add([f"{repo.url}#pdf", f"{repo.url}#docx", "./skills/own"])
    before = user.locked()
    repo.commit(skill("docx", "Two.\n"))
    (user.root / folder).chmod(0)
    try:
        for *command, name in (["update", "docx"], ["add", f"{repo.url}#xlsx", "xlsx"], ["remove", "docx", "docx"]):
            envelope = faults.run(user.home, "--json", *command).envelope
            assert [row["name"] for row in envelope["data"]["skills"]] == [name]
            assert all(error["detail"]["skills"] == ["own"] for error in envelope["errors"])
    finally:
        (user.root / folder).chmod(0o755)
    assert user.installed() == ["own", "pdf", "xlsx"] and user.verify().faults == []
    assert all(user.locked()[name] == before[name] for name in ("own", "pdf"))


def test_an_update_skips_the_skill_whose_folder_is_unreadable(user, repo, faults):
    user.add([repo.url], take_all=True)
    pinned = user.locked()["pdf"]
    repo.commit(skill("pdf", "Two.\n") | skill("docx", "Two.\n"))
    (user.root / AGENTS / "pdf/notes").chmod(0)
    run = faults.run(user.home, "--json", "update", "--force")
    (user.root / AGENTS / "pdf/notes").chmod(0o755)
    assert [(error["code"], error["detail"]["skills"]) for error in run.envelope["errors"]] == [
        (Code.IO_FAILED, ["pdf"])
    ]
    assert run.status == 3 and user.locked()["pdf"] == pinned and user.files("docx") == repo.files("skills/docx")


def update_with_clashes(user, repo, count):
    """Returns the failure of an update in which `count` patches clash, and how many Python calls it took."""
    names = [f"s{number:03}" for number in range(count)]
    repo.commit({f"{name}/SKILL.md": skill_md(name, body="One.\n") for name in [*names, "deleted"]})
    user.add([repo.url], take_all=True)
    user.edit(f"{AGENTS}/s000/SKILL.md", "One.", "Ours.")
    user.patch("s000")
    for name in names[1:]:
        user.write({f"skill-patches/{name}.patch": user.read("skill-patches/s000.patch").replace("s000", name)})
        ref = f'"{repo.url}#{name}"'
        user.edit("skills.toml", ref, f'{{ ref = {ref}, patch = "skill-patches/{name}.patch" }}')
    user.sync()
    repo.commit({f"{name}/SKILL.md": skill_md(name, body="Theirs.\n") for name in names} | {"deleted/SKILL.md": None})
    with cProfile.Profile() as profile:
        failure = partly(user.update)
    assert [fault.detail["skills"] for fault in failure.faults] == [[name] for name in names]
    return failure, pstats.Stats(profile).total_calls


def test_the_work_of_an_update_grows_only_in_step_with_its_clashes(new_user, host):
    _, few = update_with_clashes(new_user(), host.repository("few"), 4)
    user = new_user()
    failure, many = update_with_clashes(user, host.repository("many"), 40)
    assert many < 10 * few
    assert failure.result.skills == [] and user.verify().faults == []


def test_a_warning_is_given_once_however_many_skills_fail(user, host):
    update_with_clashes(user, host.repository("clashing"), 3)
    assert "deleted is no longer in" in user.warnings[0] and max(Counter(user.warnings).values()) == 1


def test_a_refused_update_installs_the_pin_in_a_fresh_clone_after_one_question(user, repo):
    repo.commit(skill("app", needs=["lib"]) | skill("lib"))
    user.add([f"{repo.url}#app", f"{repo.url}#docx"], yes=True)
    files = user.files("app"), user.files("lib")
    shutil.rmtree(user.root / AGENTS)
    repo.commit({"skills/lib/SKILL.md": skill_md("lib", hooks=HOOKS)} | skill("docx", "Two.\n", script=True))
    questions = []
    failure = partly(user.update, confirm=lambda question, items: questions.append(question))
    assert len(questions) == 1 and [fault.detail["skills"][0]["name"] for fault in failure.faults] == ["lib"]
    assert changed(failure.result) == ["docx"] and (user.files("app"), user.files("lib")) == files
    assert [warning.split(".")[0] for warning in user.warnings] == ["docx gains 1 script"]


def test_a_dependency_returns_to_its_pin_for_the_skill_that_was_not_updated(user, repo):
    repo.commit(skill("app", needs=["lib"]) | skill("tool", needs=["lib"]) | skill("lib"))
    user.add([f"{repo.url}#app", f"{repo.url}#tool"], yes=True)
    before = user.locked()
    repo.commit(skill("app", "Two.\n", needs=["lib"]) | skill("lib", "Two.\n"))
    user.write({f"{AGENTS}/app/mine.md": "Mine.\n", f"{AGENTS}/lib": None})
    failure = partly(user.update, ["app"])
    assert [fault.detail["skills"] for fault in failure.faults] == [["app"]]
    assert user.locked() == before and "One." in user.read(f"{AGENTS}/lib/SKILL.md")


def test_a_refused_local_source_is_asked_about_once(user, new_user, tmp_path):
    user.home.ok("add", "starter:skill-author")
    (tmp_path / "far").mkdir()
    (tmp_path / "far/SKILL.md").write_text(skill_md("far"))
    user.add([str(tmp_path / "far")])
    clone = new_user()
    clone.take_files_from(user)
    questions = []
    failure = partly(clone.update, confirm=lambda question, items: questions.append(question))
    assert len(questions) == 1 and failure.detail["skills"] == ["far"] and clone.installed() == ["skill-author"]


@pytest.mark.parametrize("failing", ["lookup", "patch"])
def test_a_new_dependent_is_updated_beside_a_required_skill_that_stays_at_its_pin(user, repo, failing):
    user.add([f"{repo.url}#pdf", f"{repo.url}#docx"])
    user.edit(f"{AGENTS}/pdf/SKILL.md", "One.", "Ours.")
    user.patch("pdf")
    pinned = user.locked()["pdf"]
    broken = {"lookup": skill("pdf", "Hidden \U000e0041\U000e0042.\n"), "patch": skill("pdf", "Theirs.\n")}
    repo.commit(broken[failing] | skill("docx", needs=["pdf"]))
    failure = partly(user.update)
    assert [fault.detail["skills"] for fault in failure.faults] == [["pdf"]]
    assert changed(failure.result) == ["docx"] and user.locked()["docx"]["dependencies"] == ["pdf"]
    assert user.locked()["pdf"] == pinned and user.verify().faults == []


def test_add_all_names_the_dependents_of_a_skill_that_it_leaves_out(user, repo):
    repo.commit(skill("report", needs=["pdf"]))
    user.write({f"{AGENTS}/pdf/SKILL.md": skill_md("pdf", body="Mine.\n")})
    failure = partly(user.add, [repo.url], take_all=True, agents=["codex"])
    assert [change.name for change in failure.result.skills] == ["docx"]
    assert (failure.code, failure.detail["skills"]) == (Code.CONFLICT, ["pdf", "report"])
    assert "Mine." in user.read(f"{AGENTS}/pdf/SKILL.md")


def test_no_folder_is_read_again_because_another_is_edited(user, repo):
    user.add([repo.url], take_all=True, agents=["codex"])
    user.edit(f"{AGENTS}/pdf/SKILL.md", "One.", "Mine.")
    with mock.patch.object(ownership, "compare", wraps=ownership.compare) as compare:
        assert partly(user.sync).detail["skills"] == ["pdf"]
    assert [call.args[0].name for call in compare.call_args_list].count("docx") == 1

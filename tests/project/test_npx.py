"""Moving over from `npx skills`, whose lock and folders are laid out here as its version 1.7 leaves them."""

import json
import shutil

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Link, refused

LOCK = "skills-lock.json"


def npx_lock(**skills):
    return {LOCK: json.dumps({"version": 1, "skills": {n: {**e, "computedHash": "0" * 64} for n, e in skills.items()}})}


@pytest.fixture
def pdf(user, host, repo):
    """The entry of a skill that `npx skills` has installed for two agents."""
    user.home.instead_of("https://github.com/", f"{host.url}/")
    user.write(skill("pdf", script=True, under=AGENTS) | {f"{CLAUDE}/pdf": Link(f"../../{AGENTS}/pdf")})
    return {"source": "team/skills", "sourceType": "github", "skillPath": "skills/pdf/SKILL.md"}


def test_each_kind_of_entry_is_taken_over_and_matching_folders_are_adopted(user, repo, pdf):
    repo.tag("v1")
    user.write(skill("own", under="local") | skill("kit", under="node_modules/pack/skills"))
    user.write({f"{AGENTS}/kit": Link("../../node_modules/pack/skills/kit")})
    entries = {
        "pdf": pdf,
        "docx": {"source": "team/skills", "sourceUrl": repo.url, "ref": "v1", "sourceType": "git"},
        "own": {"source": "./local/own", "sourceType": "local"},
        "kit": {"source": "pack", "sourceType": "node_modules", "skillPath": "skills/kit/SKILL.md"},
    }
    user.write(npx_lock(**entries))
    changes = user.add(adopt=LOCK)
    assert user.requirements() == {
        "pdf": "github:team/skills#skills/pdf",
        "docx": f"{repo.url}#skills/docx@v1",
        "own": "./local/own",
        "kit": "./node_modules/pack#skills/kit",
    }
    assert "pdf" not in [step.path.name for step in changes.steps]
    user.remove(["pdf"])
    assert user.installed(AGENTS) == user.installed(CLAUDE) == ["docx", "kit", "own"]


def test_a_skill_that_is_behind_is_pinned_where_it_is_with_no_question(user, repo, pdf):
    installed = repo.git("rev-parse", "HEAD").strip()
    repo.commit(skill("pdf", "Two.\n"))
    user.write(npx_lock(pdf=pdf))
    assert not user.add(adopt=LOCK).steps
    assert user.locked()["pdf"]["revision"] == installed
    assert not user.add(adopt=LOCK).skills


def test_edits_need_consent_or_force(user, repo, pdf):
    user.edit(f"{AGENTS}/pdf/SKILL.md", "One.", "Mine.")
    user.write(npx_lock(pdf=pdf))
    assert "--yes" in user.fails("SKILL_CONFLICT", "add", adopt=LOCK).hint
    [(_, backup)] = user.add(adopt=LOCK, force=True).backups
    assert "Mine." in (backup / "SKILL.md").read_text()
    assert user.files("pdf", CLAUDE) == repo.files("skills/pdf")


def test_each_entry_fails_by_itself(user, repo, pdf):
    repo.commit(skill("needy", needs="nowhere"))
    gone = {"source": "team/gone", "sourceType": "github"}
    user.write(npx_lock(pdf=pdf, gone=gone, bad={"source": 1}, needy={"source": "team/skills"}))
    error = refused(None, user.add, adopt=LOCK)
    assert sorted(name for fault in error.faults for name in fault.detail["skills"]) == ["bad", "gone", "needy"]
    assert [it.name for it in error.result.takeovers if it.pin] == list(user.requirements()) == ["pdf"]
    assert not user.verify().faults


@pytest.mark.parametrize("folder", ["skills", "skills/pdf"])
@pytest.mark.parametrize("path", [None, "pdf/SKILL.md", "skills/pdf/SKILL.md"])
@pytest.mark.parametrize("is_installed", [True, False])
def test_a_source_may_have_a_folder(user, pdf, folder, path, is_installed):
    if not is_installed:
        shutil.rmtree(user.root / AGENTS)
    user.write(npx_lock(pdf={"source": f"team/skills/{folder}", "sourceType": "github", "skillPath": path}))
    user.add(adopt=LOCK)
    assert user.requirements() == {"pdf": "github:team/skills#skills/pdf"}


def test_a_folder_with_a_dot_is_taken_over_once_it_is_renamed(user, repo, pdf):
    repo.commit(skill("pdf.js"))
    user.write(skill("pdf.js", under=AGENTS) | npx_lock(**{"pdf.js": pdf | {"skillPath": "skills/pdf.js/SKILL.md"}}))
    assert "to pdf-js" in user.fails("SKILL_CONFLICT", "add", adopt=LOCK).hint
    (user.root / AGENTS / "pdf.js").rename(user.root / AGENTS / "pdf-js")
    user.add(adopt=LOCK)
    assert user.files("pdf-js") == repo.files("skills/pdf.js")


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({}, "SKILL_NOT_FOUND"),
        ({LOCK: "<<<<<<< HEAD\n{}"}, "SKILL_CONFIG_INVALID"),
        ({LOCK: '{"skills": []}'}, "SKILL_CONFIG_INVALID"),
        (npx_lock(a={"source": 1}), "SKILL_CONFIG_INVALID"),
        (npx_lock(a={"source": "../private", "sourceType": "local"}), "SKILL_UNSAFE"),
        (npx_lock(**{"../up": {"source": "builtin:starter", "skillPath": "using-skills"}}), "SKILL_UNSAFE"),
    ],
)
def test_a_broken_or_hostile_lock_is_refused(user, files, code):
    user.write(files)
    user.fails(code, "add", adopt=LOCK)

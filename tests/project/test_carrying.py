"""Files that are moved out of a skill's folder, or into it, stay in the project and out of Git."""

import os
from pathlib import Path

import pytest

from canarchy_skills.install import journal
from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Link, Repository, read_files, refused

PDF = f"{AGENTS}/pdf"
SET_ASIDE = ".canarchy-skills/disabled/pdf"


@pytest.fixture
def user(user, repo):
    """A project with `pdf`, whose rules ignore `.env` and `out`."""
    repo.commit({"skills/pdf/.gitignore": ".env\nout\n"})
    user.add([f"{repo.url}#pdf"], agents=["agents", "claude"])
    return user


@pytest.mark.parametrize("link", ["committed", "restored first"])
def test_files_planted_as_a_disabled_skills_are_not_moved_through_a_link(user, link):
    outside = user.home.path / "outside"
    outside.mkdir()
    if link == "committed":
        user.write({f"{CLAUDE}/pdf/out": Link(str(outside))})
    else:
        user.write({f"{CLAUDE}/pdf": None})
        user.write({f"{CLAUDE}/pdf": Link(f"../../{PDF}"), f"{SET_ASIDE}/{PDF}/out": Link(str(outside))})
    # `SKILL.md` is never taken for generated, so its neighbour would be moved by itself.
    user.write({f"{SET_ASIDE}/{CLAUDE}/pdf/out/{name}": "Planted.\n" for name in ("SKILL.md", "profile")})
    [(_, backup)] = user.sync().backups
    assert os.listdir(outside) == []
    assert read_files(backup / CLAUDE / "pdf/out")["profile"] == b"Planted.\n"


def test_git_ignores_a_disabled_skills_secrets_in_a_checkout_that_had_no_record(user):
    git = Repository.create(user.root)
    user.write({".canarchy-skills": None, f"{PDF}/.env": "TOKEN=1\n"})
    user.set_enabled(["pdf"], False)
    assert user.read(f"{SET_ASIDE}/{PDF}/.env") == "TOKEN=1\n"
    assert git.git("status", "--porcelain").split() == ["??", "skills.lock", "??", "skills.toml"]


def test_a_file_that_is_made_again_after_a_kill_stays_and_the_earlier_one_is_pointed_to(user, repo, monkeypatch):
    user.write({f"{PDF}/.env": "Earlier.\n"})
    repo.commit(skill("pdf", "Two.\n"))
    with monkeypatch.context() as killed:
        killed.setattr(journal, "recover", lambda *_: None)  # The folders are swapped, and nothing is carried yet.
        user.update()
    user.write({f"{PDF}/.env": "Later.\n"})
    user.sync()
    [warning] = user.warnings
    assert warning.startswith(f"{user.root / PDF / '.env'} is taken")
    assert Path(warning.rpartition(" is now at ")[2].removesuffix(".")).read_text() == "Earlier.\n"
    assert user.read(f"{PDF}/.env") == "Later.\n"


@pytest.mark.parametrize("path", [f"{PDF}/SKILL.md", f"{PDF}/.env", f"{AGENTS}/docx/SKILL.md"])
def test_a_file_that_is_saved_while_a_question_waits_is_kept(user, repo, path):
    def save_and_agree(*_):
        user.write({path: "Mine.\n"})
        return True

    repo.commit(skill("pdf", "Run !`date` first.\n"))
    user.write({"skills.toml": user.read("skills.toml") + f'docx = "{repo.url}#docx"\n'})
    error = refused("SKILL_CONFLICT", user.update, confirm=save_and_agree)
    assert "changed while this command ran" in error.message
    assert user.read(path) == "Mine.\n"

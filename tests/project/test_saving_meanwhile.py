"""A file that is saved while a change is being staged or swapped in is never lost."""

import os
from pathlib import Path

import pytest

from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import refused

PDF = f"{AGENTS}/pdf"


@pytest.fixture
def user(user, repo):
    user.add([f"{repo.url}#pdf"], agents=["agents", "claude"])
    repo.commit(skill("pdf", "Two.\n"))
    return user


@pytest.fixture
def save_before_moving(user, monkeypatch):
    """Has the user save files at the last moment: just before a folder is first moved away."""
    waiting = {}

    def watching(rename):
        def watched(source, target, **options):
            user.write(waiting.pop(Path(source), {}))
            rename(source, target, **options)

        return watched

    monkeypatch.setattr(os, "rename", watching(os.rename))
    monkeypatch.setattr(os, "replace", watching(os.replace))
    return lambda folder, files: waiting.update({user.root / folder: files})


@pytest.mark.parametrize("path", ["SKILL.md", "notes/new.md", ".env", "node_modules/a.js"])
@pytest.mark.parametrize("command", [["update"], ["remove", ["pdf"]], ["set_enabled", ["pdf"], False]], ids=str)
def test_the_command_stops_and_changes_nothing(user, save_before_moving, command, path):
    lock, first_copy = user.read("skills.lock"), user.files("pdf")
    save_before_moving(f"{CLAUDE}/pdf", {f"{CLAUDE}/pdf/{path}": "Mine.\n"})
    error = refused("SKILL_CONFLICT", getattr(user, command[0]), *command[1:])
    assert "changed while this command ran" in error.message
    assert user.files("pdf", CLAUDE) == first_copy | {path: b"Mine.\n"}
    assert (user.read("skills.lock"), user.files("pdf")) == (lock, first_copy)


def test_a_file_that_is_saved_after_its_backup_was_made_is_kept(user, save_before_moving):
    user.write({f"{PDF}/SKILL.md": "Earlier.\n"})
    save_before_moving(PDF, {f"{PDF}/SKILL.md": "Much later.\n"})
    refused("SKILL_CONFLICT", user.update, force=True)
    assert user.read(f"{PDF}/SKILL.md") == "Much later.\n"


def test_a_file_that_is_carried_may_change_meanwhile(user, save_before_moving):
    user.write({".gitignore": ".env\n", f"{PDF}/.env": "Earlier.\n"})
    save_before_moving(PDF, {f"{PDF}/.env": "Much later.\n"})
    user.update()
    assert user.read(f"{PDF}/.env") == "Much later.\n"
    assert "Two." in user.read(f"{PDF}/SKILL.md")

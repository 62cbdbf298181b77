"""Patches together with normalised copies, moves, skipped skills, merges of the project, and a pruned cache."""

import pytest

from canarchy_skills import PartialFailure
from tests.project.test_comparisons import commit
from tests.project.test_patches import PATCH, PDF, STEPS, clone_of, git
from tests.project.user import AGENTS, skill
from tests.support import skill_md

TEXT = f"---\nname: pdf\ndescription: Reads forms.\nversion: 1\n---\n{STEPS}"
NEEDING_MENDS = {
    "a BOM": f"\ufeff{TEXT}",
    "CRLF": TEXT.replace("\n", "\r\n"),
    "a BOM and CRLF": f"\ufeff{TEXT}".replace("\n", "\r\n"),
    "a blank line first": f"\n{TEXT}",
    "invalid YAML": TEXT.replace("version: 1", "when: use it: now"),
    "metadata that is a word": TEXT.replace("version: 1", "metadata: word"),
    "no name": TEXT.replace("name: pdf\n", ""),
}


@pytest.fixture
def patched(user, repo):
    repo.commit(skill("pdf", STEPS))
    user.add([f"{repo.url}#skills/pdf", f"{repo.url}#skills/docx"])
    user.edit(f"{PDF}/SKILL.md", "Step 2.", "Our step.")
    user.patch("pdf")
    return user


def replace(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


@pytest.mark.parametrize("text", NEEDING_MENDS.values(), ids=NEEDING_MENDS)
def test_the_patch_of_a_mended_and_renamed_skill_has_the_edits_alone(user, repo, text):
    repo.commit({"skills/pdf/SKILL.md": text.encode()})
    user.add([f"{repo.url}#skills/pdf"], name="forms")
    entry = user.root / AGENTS / "forms/SKILL.md"
    replace(entry, "Step 2.", "Our step.")
    replace(entry, "Reads forms.", "Reads ours.")
    edited = entry.read_bytes()

    user.patch("forms")

    changed = [line for line in user.read("skill-patches/forms.patch").splitlines()[3:] if line[0] in "+-"]
    assert changed == ["-description: Reads forms.", "+description: Reads ours.", "-Step 2.", "+Our step."]
    assert entry.read_bytes() == edited
    repo.commit({"skills/pdf/SKILL.md": text.replace("Step 8.", "Their step.").encode()})
    user.update()
    assert entry.read_bytes() == edited.replace(b"Step 8.", b"Their step.")


def test_a_mended_line_can_be_edited(user, repo):
    repo.commit({"skills/pdf/SKILL.md": TEXT.replace("Reads forms.", "Use when: forms")})
    user.add([f"{repo.url}#skills/pdf"])
    user.edit(f"{PDF}/SKILL.md", "when: forms", "when: our forms")
    user.patch("pdf")
    assert "when: our forms" in user.read(f"{PDF}/SKILL.md")
    assert not user.verify().faults


def test_a_patch_follows_a_skill_that_moves(patched, repo):
    repo.git("mv", "skills/pdf", "pdf")
    repo.commit({"pdf/SKILL.md": skill_md("pdf", body=STEPS.replace("Step 8.", "Their step."))})
    patched.update()
    assert patched.requirements()["pdf"]["patch"] == PATCH
    assert "Our step." in patched.read(f"{PDF}/SKILL.md") and "Their step." in patched.read(f"{PDF}/SKILL.md")
    patched.sync(locked=True)


def test_a_patch_follows_a_file_that_the_author_renames(patched, repo):
    patched.edit(f"{PDF}/notes/more.md", "And more.", "And ours.")
    patched.patch("pdf")
    repo.git("mv", "skills/pdf/notes", "skills/pdf/references")
    repo.commit({})
    patched.update()
    assert patched.read(f"{PDF}/references/more.md") == "More.\nAnd ours.\n"
    assert "notes/more.md" not in patched.files("pdf")


def test_a_skill_that_is_held_back_keeps_its_patch(patched, repo):
    before = patched.read(PATCH)
    hook = {"Stop": [{"hooks": [{"type": "command", "command": "ls"}]}]}
    repo.commit({"skills/pdf/SKILL.md": skill_md("pdf", body=STEPS, hooks=hook), **skill("docx", "Two.\n")})
    with pytest.raises(PartialFailure):
        patched.update()
    assert patched.read(PATCH) == before
    patched.sync(locked=True)
    assert not patched.verify().faults


def test_a_patch_on_one_branch_and_an_update_on_another_are_merged(user, repo):
    repo.commit(skill("pdf", STEPS))
    user.add([f"{repo.url}#skills/pdf"])
    user.write({".gitignore": ".agents\n.claude\n"})
    commit(user)
    git(user.root, "switch", "-c", "ours")
    user.edit(f"{PDF}/SKILL.md", "Step 2.", "Our step.")
    user.patch("pdf")
    commit(user)
    git(user.root, "switch", "main")
    repo.commit(skill("pdf", STEPS.replace("Step 4.", "Their step.")))
    user.update()
    commit(user)
    assert git(user.root, "merge", "ours").returncode == 1

    user.sync()

    assert "Our step.\nStep 3.\nTheir step." in user.read(f"{PDF}/SKILL.md")
    user.sync(locked=True)


def test_without_pygit2_a_patched_project_works_and_diff_says_what_it_needs(patched, new_user, repo, tmp_path):
    (tmp_path / "pygit2.py").write_text("raise ImportError('libgit2 is missing')")
    teammate = clone_of(patched, new_user())
    teammate.home.env["PYTHONPATH"] = str(tmp_path)
    teammate.home.ok("sync", "--locked")
    repo.commit(skill("docx", "Two.\n"))
    assert "pygit2" in teammate.home.fails("SKILL_CONFIG_INVALID", "diff").error["message"]
    teammate.home.ok("update")
    assert "Our step." in teammate.read(f"{PDF}/SKILL.md")


def test_prune_spares_the_patched_files_as_long_as_their_pin(patched):
    def cached_copies():
        return [path for path in (patched.home.path / ".cache").rglob("SKILL.md") if "Our step." in path.read_text()]

    patched.home.ok("cache", "prune", "--older-than", "0d")
    assert cached_copies()
    (patched.root / "skills.lock").unlink()
    patched.home.ok("cache", "prune", "--older-than", "0d")
    assert not cached_copies()


@pytest.fixture
def pull(patched, new_user, repo):
    """Brings in the lock and the patch of a teammate who has updated to a new fifth step."""
    teammate = clone_of(patched, new_user())
    repo.commit(skill("pdf", STEPS.replace("Step 5.", "Their step.")))
    teammate.update()
    return lambda: clone_of(teammate, patched)


def test_edits_from_before_a_pull_are_merged_with_the_locked_version(patched, pull):
    patched.edit(f"{PDF}/SKILL.md", "Step 8.", "My step.")
    pull()
    patched.patch("pdf")
    steps = STEPS.replace("Step 2.", "Our step.").replace("Step 5.", "Their step.").replace("Step 8.", "My step.")
    assert patched.read(f"{PDF}/SKILL.md").endswith(steps)
    assert "+Their step." not in patched.read(PATCH)
    assert not patched.verify().faults


def test_edits_from_before_a_pull_stay_as_they_are_if_they_conflict(patched, pull):
    patched.edit(f"{PDF}/SKILL.md", "Step 5.", "My step.")
    pull()
    assert "cannot be merged" in patched.fails("SKILL_CONFLICT", "patch", "pdf").message


def test_hidden_text_in_one_skill_does_not_stop_the_saving_of_others(patched):
    patched.edit(f"{AGENTS}/docx/SKILL.md", "well.", "well.\U000e0041\U000e0042")
    patched.edit(f"{PDF}/SKILL.md", "Step 8.", "My step.")
    with pytest.raises(PartialFailure) as failure:
        patched.patch("*")
    assert [fault.code for fault in failure.value.faults] == ["SKILL_UNSAFE"]
    assert "+My step." in patched.read(PATCH)

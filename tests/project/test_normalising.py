"""What agents would skip is normalised in the installed copy, and only there."""

import json
import shutil

import pytest
import yaml

from canarchy_skills import Code
from tests.project.user import AGENTS, User
from tests.support import read_files, skill_md

ENTRY = f"{AGENTS}/notes/SKILL.md"
PLAIN = "---\nname: notes\ndescription: Takes notes.\n---\nSteps.\n"
FIELDS = {"name": "notes", "description": "Takes notes."}
GPT = {"skill_name": "notes", "version": "1", "primary_file": "core/SKILL.md", "load_sequence": ["core/SKILL.md"]}


def with_line(line):
    return PLAIN.replace("---\nSteps", f"{line}\n---\nSteps")


def strictly_read(text):
    before, head, body = text.split("---\n", 2)
    assert not before
    return yaml.safe_load(head), body.strip()


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("\ufeff" + PLAIN, {}),
        ("\n\n " + PLAIN, {}),
        (PLAIN.replace("\n", "\r"), {}),
        (PLAIN.replace("---\nSteps", "-----\nSteps"), {}),
        (PLAIN.replace("name: notes", "name: Notes"), {}),
        (PLAIN.replace("Takes notes.", "Use when: asked"), {"description": "Use when: asked"}),
        (PLAIN.replace("Takes notes.", "[beta]"), {"description": "[beta]"}),
        (PLAIN.replace("Takes notes.", "123"), {"description": "123"}),
        (PLAIN.replace(" Takes notes.", "\n  - Notes."), {"description": "- Notes."}),
        (with_line("hint: [a] [b]\nuser-invocable: false"), {"hint": "[a] [b]", "user-invocable": False}),
        (with_line("disable-model-invocation:true"), {"disable-model-invocation": True}),
        (with_line("metadata: text"), {"metadata": {"value": "text"}}),
    ],
)
def test_a_strict_reader_gets_what_the_author_meant(user, repo, text, fields):
    repo.commit({"notes/SKILL.md": text.encode()})
    user.add([f"{repo.url}#notes"])
    assert strictly_read((user.root / ENTRY).read_bytes().decode()) == (FIELDS | fields, "Steps.")
    assert user.fetch()["notes"].read("SKILL.md") == text.encode()
    assert not user.verify().faults


def test_a_repeated_field_is_written_once(user):
    user.write({"notes/SKILL.md": with_line("license: a\nlicense: b")})
    user.add(["./notes"])
    assert user.read(ENTRY) == with_line("license: b")


@pytest.mark.parametrize("text", [PLAIN.replace("\n", "\r\n"), with_line("# Ours.\nabout: C #1")])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_nothing_else_changes(user, text, bom):
    user.write({"notes/SKILL.md": (bom + text).encode()})
    user.add(["./notes"])
    assert (user.root / ENTRY).read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("entry", "about"),
    [(PLAIN, "notes. Takes notes."), ("# Minutes\n\nFor a\nmeeting.\n\nSteps.\n", "notes. Minutes. For a meeting.")],
)
def test_a_gpt_skill_appears_once_and_says_what_it_is_for(user, entry, about):
    user.write({"notes/MANIFEST.json": json.dumps(GPT), "notes/core/SKILL.md": entry})
    user.add(["./notes"])
    assert sorted(user.files("notes")) == ["MANIFEST.json", "SKILL.md", "core/SKILL.md.txt"]
    assert strictly_read(user.read(ENTRY))[0]["description"] == about


def test_the_parts_of_a_gpt_skill_are_not_offered_beside_it(user):
    manifest = GPT | {"load_sequence": ["core/SKILL.md", "more/SKILL.md"]}
    files = {"MANIFEST.json": json.dumps(manifest), "core/SKILL.md": PLAIN, "more/SKILL.md": skill_md("more")}
    user.write({f"kit/notes/{path}": text for path, text in files.items()})
    user.add(["./kit"], take_all=True)
    assert [path.parent.name for path in (user.root / AGENTS).rglob("SKILL.md")] == ["notes"]


@pytest.fixture
def teammate(user, new_user, repo):
    """Has the project with a copy of the skill's true bytes, as earlier releases installed it, and no receipt."""
    repo.commit({"notes/SKILL.md": "\ufeff" + PLAIN})
    user.add([f"{repo.url}#notes"])
    other = new_user()
    other.take_files_from(user)
    other.write({ENTRY: "\ufeff" + PLAIN})
    return other


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_sync_upgrades_an_unmended_copy(teammate, line_end):
    teammate.write({ENTRY: ("\ufeff" + PLAIN).replace("\n", line_end).encode()})
    [fault] = teammate.verify().faults
    assert "--force" not in fault.hint
    assert not teammate.sync(locked=True).backups
    assert teammate.read(ENTRY) == PLAIN


def test_an_unmended_copy_is_ours_to_remove(teammate):
    assert not teammate.remove(["notes"]).backups
    assert teammate.installed() == []


def test_an_edited_unmended_copy_is_the_users(teammate):
    teammate.edit(ENTRY, "Steps", "My steps")
    teammate.fails(Code.CONFLICT, "sync")
    shutil.rmtree(teammate.root / AGENTS)
    teammate.sync()
    assert teammate.read(ENTRY) == PLAIN


FAMILY = {"games/SKILL.md": skill_md("games"), "games/kinds/chess/SKILL.md": skill_md("chess")}
INNER = "kinds/chess/SKILL.md"


@pytest.mark.parametrize("is_local", [False, True])
def test_a_skill_inside_another_is_seen_once(user, repo, is_local):
    source = "./mine" if is_local else repo.url
    repo.commit(FAMILY)
    user.write({f"mine/{path}": text for path, text in FAMILY.items()})
    user.add([source], take_all=True)
    assert user.read(f"{AGENTS}/chess/SKILL.md") == skill_md("chess")
    assert set(user.files("games")) == {"SKILL.md", f"{INNER}.txt"}
    assert not user.verify().faults
    user.set_enabled(["chess"], False)
    assert set(user.files("games")) == {"SKILL.md", f"{INNER}.txt"}


@pytest.mark.parametrize(
    ("leaving", "left"), [("chess", {"games/SKILL.md", f"games/{INNER}.txt"}), ("games", {"chess/SKILL.md"})]
)
def test_a_fresh_clone_knows_a_hidden_inner_skill_for_ours(user, repo, new_home, leaving, left):
    repo.commit(FAMILY)
    user.add([f"{repo.url}#games"])
    user.add([f"{repo.url}#chess"])
    teammate = User(new_home())
    teammate.write(
        {path: data for path, data in read_files(user.root).items() if path.endswith((".toml", ".lock", ".md", ".txt"))}
    )
    assert not teammate.remove([leaving]).backups
    assert set(read_files(teammate.root / AGENTS)) == left


def test_an_edit_of_a_hidden_inner_skill_is_kept(user, repo):
    repo.commit(FAMILY)
    user.add([f"{repo.url}#games", f"{repo.url}#chess"])
    user.edit(f"{AGENTS}/games/{INNER}.txt", "these", "our")
    user.patch("games")
    assert "our steps" in user.read(f"{AGENTS}/games/{INNER}.txt")
    assert b"our steps" in user.fetch()["games"].read(INNER)


def test_comments_before_the_frontmatter_move_below_it(user, repo):
    comments = "<!-- Generated --- do not edit -->\n<!--\nSPDX-License-Identifier: MIT\n-->\n"
    repo.commit({"notes/SKILL.md": comments + PLAIN})
    user.add([f"{repo.url}#notes"])
    assert strictly_read((user.root / ENTRY).read_text()) == (FIELDS, f"{comments}Steps.")


def test_plain_markdown_gets_frontmatter_and_its_edits_can_be_kept(home, repo):
    text = "# Notes\n\nTakes notes.\n\n---\n\nFirst.\n\n---\n\nLast."
    repo.commit({"notes/SKILL.md": f"{text}\n"})
    home.ok("add", repo.url, "--all", "--agent", "codex")
    entry = home.cwd / ENTRY
    assert strictly_read(entry.read_text()) == ({"name": "notes", "description": "Notes. Takes notes."}, text)
    entry.write_text(entry.read_text().replace("Last.", "Mine."))
    edited = entry.read_text()
    home.ok("patch", "notes")
    shutil.rmtree(entry.parent)
    home.ok("sync", "--locked")
    assert entry.read_text() == edited


@pytest.mark.parametrize("text", ["<!-- Generated -->\n" + PLAIN, "<!-- Generated -->" + PLAIN, "# Notes\n\nSteps.\n"])
def test_edits_of_an_irregular_file_are_kept_under_another_name_and_through_an_update(home, repo, text):
    middle = "\nOne.\n\nTwo.\n\nThree.\n\nFour.\n"
    repo.commit({"notes/SKILL.md": f"{text}{middle}\nLast.\n"})
    home.ok("add", f"{repo.url}#notes", "--as", "mine", "--agent", "codex")
    entry = home.cwd / AGENTS / "mine/SKILL.md"
    edited = entry.read_text().replace("Two.", "Mine.")
    entry.write_text(edited)
    home.ok("patch", "mine")
    home.ok("verify")
    repo.commit({"notes/SKILL.md": f"{text}{middle}\nNewer.\n"})
    home.ok("update")
    assert entry.read_text() == edited.replace("Last.", "Newer.")


def test_an_inner_skill_appears_once_however_its_source_is_spelled(user, repo):
    repo.commit({"outer/SKILL.md": skill_md("outer"), "outer/inner/SKILL.md": skill_md("inner")})
    assert repo.url.endswith(".git")
    user.add([f"{repo.url}#outer"])
    user.add([f"{repo.url.removesuffix('.git')}#outer/inner"])
    assert sorted(user.files("outer")) == ["SKILL.md", "inner/SKILL.md.txt"]

"""skills.toml as people write it, and the lock as Git and editors leave it."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from canarchy_skills import SkillError
from tests.project.user import CLAUDE
from tests.support import Link, skill_md, write_files

seeded = settings(
    max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

BY_HAND = """\
# Our skills.
agents = [
    "codex", # Most of us.
]

[skills]
# For writers.
Zebra = 'starter:skill-author'  # Keep first.
tools = { ref = "starter:using-skills" } # And this.

[skills.can]
# For the workshop.
ref = "starter:can-triage" # Why not.
"""


@pytest.mark.parametrize(("bom", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_skills_toml_keeps_its_comments_order_and_line_ends(user, bom, line_end):
    def saved(text):
        return (bom + text.replace("\n", line_end)).encode()

    user.write({"skills.toml": saved(BY_HAND)})
    user.sync()
    user.set_enabled(["zebra", "can"], False)
    user.add(["starter:using-skills"], agents=["claude"])
    user.remove(["tools"])
    assert (user.root / "skills.toml").read_bytes() == saved("""\
# Our skills.
agents = [
    "codex", # Most of us.
    "claude",
]

[skills]
# For writers.
Zebra = { ref = "starter:skill-author", enabled = false }  # Keep first.
using-skills = "builtin:starter#using-skills"

[skills.can]
# For the workshop.
ref = "starter:can-triage" # Why not.
enabled = false
""")


FIRST = 'a = "starter:skill-author"\n'
ADDED = 'can-triage = "builtin:starter#can-triage"\n'


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("", "\n# Whose skills we use.\n"),
        ("", "# Whose skills\n  # we use.\n"),
        ("", "\n# --- Rules ---\n\n# Whose skills we use.\n\n"),
        ('# b = "o/r"\n', "\n# Whose skills we use.\n"),
    ],
)
def test_a_skill_is_added_above_the_comment_of_the_next_table(user, ours, theirs):
    top = f'agents = ["codex"]\n\n[skills]\n{FIRST}{ours}'
    user.write({"skills.toml": f"{top}{theirs}[policy]\n"})
    user.add(["starter:can-triage"])
    assert user.read("skills.toml") == f"{top}{ADDED}{theirs}[policy]\n"


def test_the_agents_are_added_above_the_comment_of_the_first_table(user):
    user.write({"skills.toml": f"# Our project.\n\n# For writers.\n[skills]\n{FIRST}"})
    user.add(["starter:can-triage"], agents=["claude"])
    paragraphs = user.read("skills.toml").split("\n\n")
    assert paragraphs[0].splitlines()[0] == "# Our project."
    assert paragraphs[-1] == f"# For writers.\n[skills]\n{FIRST}{ADDED}"


def test_changing_or_removing_a_table_leaves_the_comment_of_the_next_one(user):
    first = '[skills.a]\nref = "starter:skill-author"\n'
    second = '# For the workshop.\n[skills.b]\nref = "starter:can-triage"\n'
    user.write({"skills.toml": f"version = 1\n\n# For writers.\n{first}\n{second}"})
    user.sync()
    user.set_enabled(["a"], False)
    assert user.read("skills.toml") == f"version = 1\n\n# For writers.\n{first}enabled = false\n\n{second}"
    user.remove(["a"])
    assert user.read("skills.toml") == f"version = 1\n\n# For writers.\n{second}"


@pytest.mark.parametrize(("gap", "notes"), [("", "# To try: pdf\n"), ("\n", "# To try:\n\n#   pdf\n")])
def test_removing_the_last_table_leaves_the_comments_that_end_the_file(user, gap, notes):
    top = f"version = 1\n\n[skills]\n{FIRST}\n"
    user.write({"skills.toml": f'{top}[skills.b]\nref = "starter:can-triage"\n{gap}{notes}'})
    user.sync()
    user.set_enabled(["b"], False)
    assert user.read("skills.toml").count("# To try:") == 1
    user.remove(["b"])
    assert user.read("skills.toml") == top + notes


def test_removing_the_last_provider_leaves_the_comments_that_end_the_config(home):
    config = home.path / ".config/canarchy-skills/config.toml"
    write_files(config.parent, {config.name: 'version = 1\n\n[providers.team]\nsource = "o/r"\n\n# Ask Ana first.'})
    home.ok("provider", "remove", "team")
    assert config.read_text() == "version = 1\n\n# Ask Ana first.\n"


def test_the_config_keeps_each_comment_above_its_table_too(home):
    config = home.path / ".config/canarchy-skills/config.toml"
    team = '[providers.team]\nsource = "o/r"\n'
    rules = "# Whose skills we use.\n[policy]\n"
    write_files(config.parent, {config.name: f"version = 1\n\n{team}\n{rules}"})
    write_files(home.cwd, {"more/a/SKILL.md": skill_md("a")})
    home.ok("provider", "add", "more", "./more")
    home.ok("provider", "remove", "team")
    assert config.read_text().endswith(f"\n{rules}")
    home.ok("provider", "remove", "more")
    assert config.read_text() == f"version = 1\n\n{rules}"


@pytest.mark.parametrize(
    "text",
    [
        '[skills]\na = "o/r"',
        'agents = [ "codex", # Ours.\n]\n[skills]\na = "o/r"\n',
        'skills = { a = "o/r" }\n',
        'skills.a = "o/r"\n',
        'skills.a.ref = "o/r"\nskills.a.no_deps = false\n',
        '[skills]\na.ref = "o/r"\na.enabled = true\n',
        '[skills.a]\nref = "o/r"\n',
        '[skills.a]\nref = "o/r"\n[skills]\n',
        '["skills"]\n"A" = """\no/r\n"""\n',
    ],
)
def test_every_way_to_write_a_skill_can_be_edited(user, text):
    def refs():
        lines = user.requirements()
        return {name.lower(): line["ref"] if isinstance(line, dict) else line.strip() for name, line in lines.items()}

    text = text.replace("o/r", "starter:skill-author")
    user.write({"skills.toml": text})
    user.sync()
    assert user.installed() == ["a"]
    user.set_enabled(["a"], False)
    user.add(["starter:using-skills"], no_deps=True, agents=["codex", "claude"])
    user.add(["starter:can-triage"])
    assert refs() == {
        "a": "starter:skill-author",
        "using-skills": "builtin:starter#using-skills",
        "can-triage": "builtin:starter#can-triage",
    }
    assert user.requirements()["using-skills"]["no_deps"]
    assert user.installed() == user.installed(CLAUDE) == ["can-triage", "using-skills"]
    user.set_enabled(["a"], True)
    user.remove(["using-skills", "can-triage"])
    assert (refs(), user.installed()) == ({"a": "starter:skill-author"}, ["a"])
    user.write({"skills.toml": text})
    user.remove(["a"])
    assert user.skills() == []


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("[skills]\npdf = o/r\n", 2, "Invalid value"),
        ("[skills]\n\npdf = “o/r”\n", 3, "straight quotes"),
        ('[skills]\npdf\xa0= "o/r"\n', 2, "non-breaking"),
        ('[skills]\npdf = ".\\skills\\pdf"\n', 2, "'\\'"),
        ('# skill\n[skill]\npdf = "o/r"\n', 2, "Did you mean skills?"),
        ('agents = "claude"\n', 1, "must be a list"),
        ('\nagents = ["claude-cod"]\n', 2, "Did you mean claude?"),
        ('[skills]\npdf = "o/r"\nagents = ["claude"]\n', 3, "above [skills]"),
        ('[skills]\na = { ref = "o/r", enabled = true }\nb = { ref = "o/r", enabled = "no" }\n', 3, "true or false"),
        ('[skills.a]\nref = "o/r"\n[skills.b]\nref = "o/r"\nenable = false\n', 5, "Did you mean enabled?"),
        ('[skills]\ndocx = "o/r#pdf"\npdf = 1\n', 3, "must be a reference"),
        ('[skills]\npdf = "o/r@a..b"\n', 2, "not a revision"),
        ('[skills]\npdf = "o/r"\nPDF = "o/r"\n', 3, "share a folder"),
        ("version = 3\n", 1, "Upgrade"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_the_way_out(user, text, line, words):
    user.write({"skills.toml": text})
    error = user.fails("SKILL_CONFIG_INVALID", "sync")
    assert error.detail == {"path": str(user.root / "skills.toml"), "line": line}
    assert words in f"{error.message} {error.hint}"


def test_a_key_of_thousands_of_parts_is_refused_before_it_fills_memory(user):
    user.write({"skills.toml": "a." * 15_000 + "b = 1\n"})
    assert "1000 parts" in user.fails("SKILL_CONFIG_INVALID", "sync").message


def test_a_skill_that_a_clean_merge_locked_twice_is_pointed_at_and_sync_mends_it(user):
    user.add(["starter:skill-author"])
    text = user.read("skills.lock")
    user.write({"skills.lock": text + text[text.index("[[skill]]") :]})
    error = user.fails("SKILL_CONFIG_INVALID", "sync", locked=True)
    assert error.detail["line"] == text.count("\n") + 2 and "`skills sync`" in error.hint
    user.sync()
    assert user.read("skills.lock") == text


def test_files_keep_their_mode_and_stay_links(user):
    user.write({"config/skills.toml": "", "skills.toml": Link("config/skills.toml")})
    (user.root / "skills.toml").chmod(0o600)
    user.add(["starter:skill-author"])
    assert "skill-author" in user.read("config/skills.toml")
    assert (user.root / "skills.toml").stat().st_mode & 0o777 == 0o600


folders = st.text('aé@#% "', max_size=6).map(lambda text: f"x{text}x")
descriptions = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1).map(lambda text: f"Does {text}.")


@settings(seeded, max_examples=15)
@given(st.dictionaries(folders, descriptions, min_size=2, max_size=3))
def test_a_lock_reads_back_as_it_was_written_in_any_order(new_user, repo, skills):
    names = {f"skill-é{number}": folder for number, folder in enumerate(skills)}
    files = {f"{folder}/SKILL.md": skill_md(name, skills[folder]) for name, folder in names.items()}
    repo.commit(dict.fromkeys(repo.files() if repo.git("branch") else ()) | files)
    first, second, reader = new_user(), new_user(), new_user()
    for user, order in ((first, names), (second, reversed(names))):
        user.add([f"{repo.url}#{name}" for name in order], allow_hidden_text=True)
    assert first.read("skills.lock") == second.read("skills.lock")
    assert {name: entry["subpath"] for name, entry in first.locked().items()} == names
    reader.take_files_from(first)  # With an empty cache, it has only the lock to go by.
    assert reader.skills() == first.skills()


def lock_of(source):
    return f"""\
version = 1

[[skill]]
name = "a"
ref = "o/r#a"
source_ref = "{source}"
subpath = "a"
revision = "{"1" * 40}"
sha256 = "{"2" * 64}"
dependencies = ["b"]

[[skill]]
name = "b"
ref = "./b"
source_ref = "./b"
subpath = "."
"""


@pytest.mark.parametrize("source", ["github:o/r", "git@example.test:r.git", "https://example.test/r", "../r"])
def test_a_lock_reads_with_any_kind_of_source(user, source):
    user.write({"skills.toml": '[skills]\na = "o/r#a"\n', "skills.lock": lock_of(source)})
    a, b = user.skills()
    assert (a.pin, a.sha256, list(b.required_by)) == (f"{source}#a@{'1' * 40}", "2" * 64, ["a"])


LOCK = lock_of("github:o/r")
scraps = st.sampled_from(
    [*"\"'[]{}=.,#@:/\\\n~%", "\\u0000", "[[skill]]", "true", "1", "..", "://", "\n<<<<<<< a\n"]
) | st.text(max_size=3)


@seeded
@given(st.lists(st.tuples(st.integers(0, len(LOCK)), st.integers(0, 8), scraps), min_size=1, max_size=3))
def test_damaged_files_are_read_or_refused_with_our_error(user, edits):
    user.home.env["CANARCHY_SKILLS_OFFLINE"] = "1"
    whole = {"skills.lock": LOCK, "skills.toml": BY_HAND}
    for name, text in whole.items():
        for start, length, scrap in edits:
            text = text[:start] + scrap + text[start + length :]
        user.write(whole | {name: text})
        with suppress(SkillError):
            user.skills()

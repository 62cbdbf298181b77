import json

import pytest

from tests.support import skill_md, write_files

CLEAN = "---\nname: notes\ndescription: Résumé tips.\n---\nOne.\n\n---\n\nTwo: three.\n"


def source(*lines):
    return {"SKILL.md": "---\n" + "\n".join(lines) + "\n---\nSteps.\n"}


@pytest.mark.parametrize(
    "typed",
    [
        "Use when: the build fails",
        "Triggers:",
        '"Fast" and safe',
        '"Fast" and "safe"',
        "'Tis the season",
        "@mentions people",
        "`git` helper",
        "*Bold* claims",
        "Sorts C# and issue #12 notes",
        "&more is less",
        "!important things",
        "[beta] Sorts notes",
        "[draft]",
        "{braces}",
        "% of the time",
        "- a dash",
    ],
)
def test_a_description_that_yaml_would_spoil_is_read_as_typed_with_a_warning(sources, typed):
    shown = sources.show(source("name: sorter", f"description: {typed}", "tags: [a, b]"))
    assert (shown.name, shown.package.description, list(shown.package.tags)) == ("sorter", typed, ["a", "b"])
    [warning] = sources.warnings
    assert warning.startswith("SKILL.md:")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (">\n  One\n  two.", "One two."),
        ("|\n  One\n\n  two.", "One two."),
        ("|-\n  One\n  ---\n  # two", "One --- # two"),
        ("\n  One\n  two.", "One two."),
        ("One --- two", "One --- two"),
        ('"One: \\"two\\" #3" # a comment', 'One: "two" #3'),
        ("'It''s'", "It's"),
        ("Sorts C#\n# a comment", "Sorts C#"),
        ("404", "404"),
        ("a\u200bb\u200dc\ufeffd 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", None),
    ],
)
def test_valid_yaml_is_read_as_yaml(sources, typed, meant):
    assert sources.show(source("name: notes", f"description: {typed}")).package.description == (meant or typed)
    assert sources.warnings == []


@pytest.mark.parametrize(
    ("lines", "field", "meant"),
    [
        (["argument-hint: [file] [mode]", "description: A."], "argument-hint", "[file] [mode]"),
        (["description: Use when: one\n  and: two"], "description", "Use when: one and: two"),
        (['description: "Say "hi" twice"'], "description", 'Say "hi" twice'),
        (["description: >\nNot indented"], "description", "Not indented"),
        (["description: Old.", "description: New."], "description", "New."),
        (["description:Tight."], "description", "Tight."),
        (["description: A: b", "metadata:", "  team: red"], "metadata", {"team": "red"}),
    ],
)
def test_one_broken_field_spoils_no_other(sources, lines, field, meant):
    assert sources.show(source(*lines)).metadata[field] == meant
    assert len(sources.warnings) == 1


@pytest.mark.parametrize("name", ["404", "no", "1.10", "My Notes", "-notes", "minutes"])
def test_scalars_stay_text_and_a_skill_is_found_by_name_or_folder(home, sources, name):
    text = source(f"name: {name}", "description: A.", "date: 2026-03-01", "version: 1.10")["SKILL.md"]
    folder = sources.write({"skills/first/SKILL.md": text, "skills/second/SKILL.md": skill_md("second")})
    for word in (name, "first"):
        shown = sources.show(folder, word)
        assert (shown.name, shown.version, json.dumps(shown.metadata["date"])) == (name, "1.10", '"2026-03-01"')


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n \n" + CLEAN,
        CLEAN.replace("---\n", "--- \t\n"),
        CLEAN.replace("name: ", "name :   ").replace("tips.", "tips.  \n"),
        CLEAN.replace("\nname", "\n  name").replace("\ndescription", "\n  description"),
        CLEAN.partition("\nOne.")[0],
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(sources, saved):
    shown = sources.show({"minutes/SKILL.md": saved})
    assert (shown.name, shown.package.description, sources.warnings) == ("notes", "Résumé tips.", [])
    assert shown.local_entry_path.read_bytes() == saved.encode()


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (CLEAN.encode("cp1252"), "SKILL.md:3: the file is not UTF-8."),
        (CLEAN.encode("utf-16"), "SKILL.md:1: the file is not UTF-8."),
        (CLEAN.encode("utf-16-le"), "SKILL.md:1: the file is not UTF-8."),
        ("", "SKILL.md:1: there is no frontmatter."),
        ("---\ndescription: A.\n", "SKILL.md:1: the frontmatter has no closing `---`."),
        ("# Notes\n\n---\nname: a\ndescription: A.\n---\n", "SKILL.md:1: there is no frontmatter."),
        ("# Notes\n\nAbout.\n\n---\nname: a\n---\n", "SKILL.md:1: there is no frontmatter."),
        ("# Notes\n---\nlicense: MIT\ndescription: A.\n---\n", "SKILL.md:1: there is no frontmatter."),
        ("# A YAML comment\nname: a\ndescription: A.\n---\n", "SKILL.md:1: there is no frontmatter."),
        ("## name: a description: A.\n\nSteps.\n", "SKILL.md:1: there is no frontmatter."),
        ("<!-- A note -->\n---\nText.\n---\n", "SKILL.md:1: there is no frontmatter."),
        ("---\n---\n", "SKILL.md:1: description is missing."),
        ("---\nname: a\ndescription: ~\n---\n", "SKILL.md:3: description is missing."),
    ],
)
def test_what_cannot_be_read_names_the_file_and_the_reason(sources, content, says):
    [fault] = sources.faults({"SKILL.md": content})
    assert (fault.code, fault.message) == ("SKILL_MANIFEST_INVALID", says)


@pytest.mark.parametrize(
    "lines",
    [["tags: a, b"], ["tags: [a, b]"], ["tags:", "- a", "- b"], ["metadata:", "  tags: a,b"], ["tags: '[a, b, a]'"]],
)
def test_tags_become_a_list(sources, lines):
    assert sources.show(source("description: A.", *lines)).metadata["tags"] == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "needs"),
    [
        ("dependencies: [numpy]", []),
        ("requires: [jq]", []),
        ("depends-on: a, b", ["a", "b"]),
        ("metadata: {depends-on: [a]}", ["a"]),
    ],
)
def test_only_depends_on_names_skills(sources, line, needs):
    assert list(sources.show(source("description: A.", line)).package.dependencies) == needs


@pytest.mark.parametrize(
    ("line", "policy", "is_explicit"),
    [
        ("disable-model-invocation: true", None, True),
        ("disable-model-invocation: false", None, False),
        ("", "policy:\n  allow_implicit_invocation: false\n", True),
        ("", "policy:\n  allow_implicit_invocation: true\n", False),
        ("", "policy: [", False),
    ],
)
def test_either_mark_makes_a_skill_explicit_only(sources, line, policy, is_explicit):
    files = source("description: A.", line) | {"agents/openai.yaml": policy}
    assert sources.show(files).package.explicit_only is is_explicit


def test_a_stray_nul_in_the_instructions_is_still_text(sources):
    text = skill_md("notes", body="A long table of prices.\n" * 20 + "R\0/month\n")
    assert sources.show({"SKILL.md": text}).instructions == text


@pytest.mark.parametrize("file", ["SKILL.md", "skill.md", "Skill.MD"])
def test_the_file_has_any_case_and_a_missing_name_is_the_folders(sources, file):
    shown = sources.show({f"minutes/{file}": skill_md(None)})
    assert (shown.name, shown.local_entry_path.name) == ("minutes", file)


PLAIN = "# Test runner\n\nRuns the tests\nof any project.\n\nMore.\n"
IRREGULAR = [PLAIN, "<!-- Generated -->\n" + skill_md("runner")]


def test_plain_markdown_is_described_by_its_opening_words(sources):
    shown = sources.show({"runner/SKILL.md": PLAIN})
    assert (shown.name, shown.package.description) == ("runner", "Test runner. Runs the tests of any project.")
    assert "runner/SKILL.md:1: there is no frontmatter." in sources.warnings


@pytest.mark.parametrize("text", IRREGULAR)
def test_an_irregular_file_makes_no_name_or_source_ambiguous(sources, text):
    files = {"a/runner/SKILL.md": text, "b/runner/SKILL.md": skill_md("runner")}
    assert sources.show(files).package.subpath == sources.show(files, "runner").package.subpath == "b/runner"


@pytest.mark.parametrize("text", IRREGULAR)
def test_an_irregular_file_in_the_usual_folder_is_not_passed_over(home, repo, text):
    repo.commit({"skills/runner/SKILL.md": text, "old/runner/SKILL.md": skill_md("runner")})
    assert home.ok("fetch", f"{repo.url}#runner").data["sha256"] == repo.digest("skills/runner")
    home.fails("SKILL_AMBIGUOUS", "fetch", repo.url)


def test_a_draft_is_not_offered_beside_regular_skills_that_share_its_name(home, repo):
    regular = {f"{folder}/runner/SKILL.md": skill_md("runner", body=folder) for folder in ("a", "b")}
    repo.commit({"runner/SKILL.md": PLAIN, "x/notes/SKILL.md": PLAIN, "y/notes/SKILL.md": PLAIN, **regular})
    offered = home.ok("add", repo.url, "--list").data["results"]
    assert [row["source_ref"].partition("#")[2] for row in offered] == ["x/notes", "a/runner", "b/runner"]


def test_plain_markdown_inside_a_skill_is_no_skill(home, repo):
    repo.commit({"lint/SKILL.md": skill_md("lint"), "lint/rules/one/SKILL.md": PLAIN, "runner/SKILL.md": PLAIN})
    assert [row["name"] for row in home.ok("add", repo.url, "--list").data["results"]] == ["lint", "runner"]


@pytest.mark.parametrize("text", [*IRREGULAR, "---\nname: runner\n---\nRuns the tests.\n"])
def test_a_chapter_stays_no_skill_when_it_was_parsed_for_an_earlier_commit(home, repo, text):
    repo.commit({"lint/SKILL.md": skill_md("lint"), "lint/runner/SKILL.md": text})
    for number in range(2):
        repo.commit({"README.md": f"{number}\n"})
        assert [row["name"] for row in home.ok("add", repo.url, "--list").data["results"]] == ["lint"]


@pytest.mark.parametrize("text", IRREGULAR)
def test_what_only_we_can_read_is_not_valid(home, text):
    write_files(home.cwd, {"runner/SKILL.md": text})
    home.fails("SKILL_MANIFEST_INVALID", "validate", "runner")

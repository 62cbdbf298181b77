import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canarchy_skills.formats.markdown import imports
from tests.support import refused, skill_md, write_files


def bundle(name, files, **fields):
    return {"bundle.json": json.dumps({"name": name, "description": f"About {name}.", **fields}), **files}


def member(name, **fields):
    return {f"skills/{name}/SKILL.md": skill_md(name, f"About {name}.", f"BODY OF {name}\n", **fields)}


def test_the_index_is_one_line_for_each_enabled_item(home, install, project):
    install(
        kit=bundle("kit", member("inner")),
        pdf={"SKILL.md": skill_md("pdf", "Two\nlines.")},
        off={"SKILL.md": skill_md("off")},
    )
    project.set_enabled(["off"], False)
    assert home.ok("context").data == {
        "text": "- kit: About kit.\n- pdf: Two lines.\n",
        "items": [{"name": "kit", "kind": "line", "size": 18}, {"name": "pdf", "kind": "line", "size": 18}],
        "truncated": False,
        "left_out": [],
    }


def test_an_item_gives_agents_md_and_active_skills_in_full_and_a_line_for_the_rest(install):
    files = {"AGENTS.md": "RULES\n", "notes.md": "UNASKED\n", **member("on", activate=True), **member("idle")}
    context = install(kit=bundle("kit", files))
    result = context.assemble(["kit"])
    assert re.findall("RULES|BODY OF \\w+|UNASKED", result.text) == ["RULES", "BODY OF on"]
    assert [(item.name, item.kind, item.size) for item in result.items] == [("kit", "project", len(result.text))]
    [address] = re.findall(r"- \[idle\]\((.+)\): About idle\.", result.text)
    assert "BODY OF idle" in context.read(address).text


def test_an_items_only_skill_is_active(install):
    context = install(kit=bundle("kit", member("only")), pdf={"SKILL.md": skill_md("pdf", body="BODY OF pdf\n")})
    assert re.findall("BODY OF \\w+", context.assemble(["kit", "pdf"]).text) == ["BODY OF only", "BODY OF pdf"]


def test_naming_a_skill_activates_it_and_pulls_the_chain_of_what_holds_it(install):
    context = install(
        kit=bundle("kit", {**member("one"), **member("two")}, dependencies=["base"]),
        base=bundle("base", {"AGENTS.md": "BODY OF base\n"}),
    )
    assert re.findall("BODY OF \\w+", context.assemble(["two"]).text) == ["BODY OF two", "BODY OF base"]


def test_the_whole_chain_loads_once_despite_cycles_and_disabled_dependencies(install, project):
    chain = {"a": ["b"], "b": ["c"], "c": ["a"]}
    context = install(
        **{n: bundle(n, {"AGENTS.md": f"BODY OF {n}\n"}, dependencies=needs) for n, needs in chain.items()}
    )
    project.set_enabled(["b"], False)
    assert re.findall("BODY OF (\\w+)", context.assemble(["a"]).text) == ["a", "b", "c"]
    assert context.read("b:agents.md").text == "BODY OF b\n"
    assert [item.name for item in context.assemble(["b"]).items] == ["b", "c", "a"]
    assert "b is disabled" in refused("SKILL_DISABLED", context.assemble, ["b"], disabled=False).message


def test_a_link_into_another_item_stays_out_until_it_is_read(install):
    context = install(
        kit=bundle("kit", {"AGENTS.md": "See [the style](house-style:Docs/Style%20Guide.md).\n"}),
        style=bundle("House Style", {"AGENTS.md": "Hello.\n", "docs/style guide.md": "SHORT WORDS\n"}),
    )
    text = context.assemble(["kit"]).text
    assert "SHORT WORDS" not in text
    assert context.read(re.search(r"\]\((.+)\)", text)[1]).text == "SHORT WORDS\n"


def imported(install, files):
    return re.findall(r"<(\w+)>", install(kit=bundle("kit", files)).assemble(["kit"]).text)


def test_imports_go_four_deep(install, warnings):
    files = {f"{n}.md": f"<{n}>\n@{n + 1}.md\n" for n in range(1, 7)}
    assert imported(install, {"AGENTS.md": "@1.md\n<end>\n", **files}) == ["1", "2", "3", "4", "end"]
    assert warnings == ["kit: @5.md in 4.md was not imported: imports nest at most 4 deep."]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"AGENTS.md": "<top>\n@a.md", "a.md": "<a>\n@b.md", "b.md": "<b>\n@a.md\n@AGENTS.md"}, ["top", "a", "b"]),
        ({"AGENTS.md": "@a.md\n@a.md\n", "a.md": "<a>"}, ["a"]),
        ({"AGENTS.md": "@docs/a.md", "docs/a.md": "<a>\n@b.md\n@../c.md", "docs/b.md": "<b>", "c.md": "<c>"}, [*"abc"]),
        ({"AGENTS.md": "Follow @a.md, and (@b.md).", "a.md": "<a>", "b.md": "<b>"}, ["a", "b"]),
        ({"agents.md": "\ufeff@DOCS/A.md\r\n<end>\r\n", "docs/a.md": "\ufeff<a>\r\n"}, ["a", "end"]),
        ({"skills/s/SKILL.md": skill_md("s", body="@a.md\n"), "skills/s/a.md": "<a>"}, ["a"]),
        (
            {"AGENTS.md": "@1\n@4", "1": "@2", "2": "@3", "3": "@4", "4": "<four>\n@5", "5": "<five>"},
            ["four", "five"],
        ),
    ],
    ids=["cycle", "twice", "relative", "in a sentence", "as Windows saves", "from a skill", "also named shallower"],
)
def test_each_imported_file_arrives_once(install, files, expected):
    assert imported(install, files) == expected


@pytest.mark.parametrize(
    "text",
    [
        "`@a.md`",
        "Write `` `x` @a.md `` to import.",
        "```\n@a.md\n```",
        "````md\n```\n@a.md\n```\n````",
        "- item\n  ~~~\n  @a.md\n  ~~~",
        "Mail ops@a.md today.",
        "https://example.com/@a.md",
        "@../secret/a.md",
        "@/a.md",
        "@logo.png",
    ],
)
def test_what_is_no_import_stays_as_written(install, text):
    files = {"AGENTS.md": text, "a.md": "<a>", "logo.png": b"<png>\0"}
    context = install(kit=bundle("kit", files), secret={"SKILL.md": skill_md("secret"), "a.md": "<secret>"})
    assert context.assemble(["kit"]).text == f"# kit\n\n<!-- kit:AGENTS.md -->\n{text}\n"


def test_hidden_text_cannot_come_in_through_an_import(install):
    context = install(kit=bundle("kit", {"AGENTS.md": "@a.py", "a.py": "Hi\u202e"}))
    assert refused("SKILL_UNSAFE", context.assemble, ["kit"]).detail["path"] == "a.py"


@pytest.mark.parametrize(
    "files",
    [
        {"skills/one/SKILL.md": '---\nname: one\ndescription: "Hi\\U000E0041"\n---\n'},
        {"skills/one/SKILL.md": skill_md("one"), "notes\U000e0041.md": ""},
    ],
    ids=["an escape in a member's field", "a file's name"],
)
def test_hidden_text_has_no_side_door(home, files):
    write_files(home.cwd / "kit", bundle("kit", files))
    home.fails("SKILL_UNSAFE", "add", "./kit")
    assert [one["kind"] for one in home.fails("SKILL_UNSAFE", "audit", "./kit").data["findings"]] == ["hidden-text"]


def test_an_explicit_only_skill_in_a_bundle_is_marked(install):
    policy = {"skills/quiet/agents/openai.yaml": "policy: {allow_implicit_invocation: false}"}
    text = install(kit=bundle("kit", {**member("loud"), **member("quiet"), **policy})).assemble(["kit"]).text
    assert re.findall(r"\[(\w+)\].*only if the user asks", text) == ["quiet"]


def test_the_budget_cuts_at_whole_items_and_names_the_rest(home, install):
    install(**{n: bundle(n, {"AGENTS.md": n * 30_000}, dependencies=[*after]) for n, after in ("ab", "bc", "cd", "da")})
    result = home.ok("context", "a")
    assert [item["name"] for item in result.data["items"]] == ["a", "b"]
    assert (result.data["truncated"], result.data["left_out"]) == (True, ["c", "d"])
    assert result.data["text"].endswith(f"{'b' * 30_000}\n\nLeft out for lack of room: c, d.\n")
    assert "c, d" in result.warnings[0]
    assert not home.ok("context", "a", "--budget", 200_000).data["truncated"]
    assert "a (project): 30,027 characters" in home.run("context", "a").stderr


def test_no_budget_is_ever_passed(install):
    context = install(**{f"s{n}": {"SKILL.md": skill_md(f"s{n}")} for n in range(4)})
    whole = len(context.index().text)
    for budget in range(1, whole + 2):
        result = context.index(budget=budget)
        assert len(result.text) <= budget
        assert (result.truncated, len(result.items) + len(result.left_out)) == (budget < whole, 4)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(["@", "a.md", "`", "```", "~~~", "\n", " ", "(", ">", "é", "\0", "../"])).map("".join))
def test_a_mention_is_always_on_the_line_that_it_claims(text):
    for number, path in imports(text):
        assert f"@{path}" in text.split("\n")[number - 1]

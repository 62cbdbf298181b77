"""`validate` tells the author of a plugin or a marketplace what `add` would say."""

import json

import pytest

from canarchy_skills.authoring.validate import validate
from tests.support import skill_md, write_files
from tests.support.plugins import HOOKS, MANIFEST, MARKETPLACE, marketplace, plugin_files
from tests.support.work import assert_linear, count_calls

KIT = {"name": "kit", "source": "./kit"}
TAGS = "\U000e0068\U000e0069"


def market(*entries):
    """A marketplace with its first entry on line 3, and one on each line after that."""
    return {MARKETPLACE: '{"name": "kit",\n"plugins": [\n' + ",\n".join(map(json.dumps, entries)) + "\n]}"}


def places(result):
    return [(error["detail"]["path"], error["detail"]["line"]) for error in result.errors]


def test_a_plugin_that_several_files_define_is_checked_once(home):
    remote = {"name": "far", "source": {"source": "github", "repo": "some/where"}}
    files = {
        **plugin_files("kit", "kit", hooks=HOOKS, agents=["./agents/judge.md"], dependencies=["far", "a@elsewhere"]),
        **plugin_files("unlisted", "unlisted", skills=()),
        **market(KIT, remote),
        "kit/.codex-plugin/plugin.json": '{"name": "kit"}',
        ".agents/plugins/marketplace.json": marketplace(KIT),
        "web/plugin.json": "another tool's",
        f"tests/broken/{MANIFEST}": "{",
    }
    write_files(home.cwd, files)
    paths = {"kit": f"{MARKETPLACE}/kit", "far": f"{MARKETPLACE}/far", "unlisted": f"unlisted/{MANIFEST}"}
    rows = [{"name": name, "path": path, "formats": ["plugin"], "is_valid": True} for name, path in paths.items()]
    assert home.ok("validate", "--strict").data["plugins"] == rows
    result = home.run("validate")
    assert "Checked 1 skill and 3 plugins: valid." in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({MARKETPLACE: '{\n\n"plugins": [],}'}, (MARKETPLACE, 3)),
        ({MARKETPLACE: "{}"}, (MARKETPLACE, 1)),
        (market({"name": "kit", "source": "./gone"}), (MARKETPLACE, 3)),
        (market({"name": "kit", "source": "../kit"}), (MARKETPLACE, 3)),
        (market({"name": "kit"}), (MARKETPLACE, 3)),
        (market({"name": "kit", "source": "./docs"}) | {"docs/README.md": "Notes."}, (MARKETPLACE, 3)),
        (market({"name": "kit", "source": {"source": "github", "repo": "a/b", "sha": "abc"}}), (MARKETPLACE, 3)),
        (market({**KIT, "skills": [], "description": TAGS}), (MARKETPLACE, 3)),
        ({f"kit/{MANIFEST}": '{\n"name": "kit"\n"version": "1"}'}, (f"kit/{MANIFEST}", 3)),
        ({"kit/agents/judge.md": f"Judge.\nKindly.{TAGS}"}, ("kit/agents/judge.md", 2)),
    ],
)
def test_what_fails_on_add_fails_with_the_same_code_at_its_line(home, files, place):
    write_files(home.cwd, {**plugin_files("kit", "kit"), **market(KIT), **files})
    code = json.loads(home.run("add", ".", "--plugin", "kit", "--json").stdout)["errors"][0]["code"]
    result = home.fails(code, "validate")
    assert places(result) == [place]
    assert "owner" not in result.error["hint"]
    assert not result.data["plugins"][0]["is_valid"]


def test_only_a_mistake_in_the_marketplace_is_sent_there(home):
    write_files(home.cwd, market({"name": "kit", "source": "./gone"}))
    assert home.fails("SKILL_NOT_FOUND", "add", ".", "--plugin", "kit").error["detail"]["in_marketplace"]
    assert "in the marketplace's file" in home.fails("SKILL_NOT_FOUND", "validate").error["hint"]

    write_files(home.cwd, {f"kit/{MANIFEST}": "{", **market(KIT)})
    assert "marketplace" not in home.fails("SKILL_MANIFEST_INVALID", "validate").error["hint"]


def test_the_work_grows_with_the_number_of_a_plugins_skills(library, home):
    def calls_for(size):
        write_files(home.cwd / f"of{size}", plugin_files("kit", skills=[f"skill-{number}" for number in range(size)]))
        report, calls = count_calls(validate, library, [home.cwd / f"of{size}"])
        assert (report.count, report.faults) == (size, [])
        return calls

    assert_linear(calls_for)


def test_each_copy_of_a_skill_gets_its_own_problems(home):
    linking = skill_md("review", body="See [this](more.md).\n")
    files = {f"{plugin}/skills/review/SKILL.md": linking for plugin in "abcd"}
    write_files(home.cwd, files | {"c/skills/review/more.md": "More.", "d/skills/review/more.md": TAGS})
    result = home.fails("SKILL_UNSAFE", "validate")
    assert [warning.partition(":")[0] for warning in result.warnings] == list(files)[:2]
    assert places(result) == [("d/skills/review/more.md", 1)]


def test_a_copy_costs_far_less_than_the_first(library, home):
    def calls_for(copies):
        text = skill_md("review", body="See [the top](SKILL.md).\n" * 1000)
        write_files(home.cwd / f"of{copies}", {f"{number}/review/SKILL.md": text for number in range(copies)})
        return count_calls(validate, library, [home.cwd / f"of{copies}"])[1]

    calls_for(2)  # Imports and other first-time work.
    assert calls_for(10) < 2 * calls_for(1)


def test_entries_that_nobody_can_add_are_errors(home):
    write_files(home.cwd, {**plugin_files("kit", "kit"), **market(KIT, {"source": "./kit"}, {**KIT, "name": "Kit"})})
    assert places(home.fails("SKILL_MANIFEST_INVALID", "validate")) == [(MARKETPLACE, 4), (MARKETPLACE, 5)]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"source": {"source": "npm", "package": "kit"}}, "npm package"),
        ({"source": {"source": "url", "url": "file:///srv/kit.git"}}, "on this machine"),
        ({"dependencies": ["base"]}, "depends on base"),
        ({"commands": "./gone"}, "not in the plugin"),
        ({"hooks": "../hooks.json"}, "not in the plugin"),
        ({"skills": ["./skills/review/SKILL.md"]}, "names the file"),
        ({"skills": [{"path": "./skills/review"}]}, "not a path"),
        ({"agents": ["agents/judge.md"]}, "does not start with ./"),
    ],
)
def test_what_would_disappoint_a_user_is_a_warning(home, entry, words):
    write_files(home.cwd, {**plugin_files("kit", "kit"), **market(KIT | entry)})
    [warning] = home.ok("validate").warnings
    assert warning.startswith(f"{MARKETPLACE}:3: ")
    assert words in warning


@pytest.mark.parametrize("path", ["kit", f"kit/{MANIFEST}", MARKETPLACE])
def test_a_plugin_with_no_skill_is_checked_by_its_folder_or_a_file_that_defines_it(home, path):
    files = {f"kit/{MANIFEST}": '{"name": "kit",\n"commands": "./gone"}', "kit/agents/judge.md": skill_md("judge")}
    write_files(home.cwd, {**files, **market(KIT)})
    assert places(home.fails("SKILL_MANIFEST_INVALID", "validate", "--strict", path)) == [(f"kit/{MANIFEST}", 2)]

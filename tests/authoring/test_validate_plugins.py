"""`validate` tells the author of a plugin or a marketplace what `add` would say."""

import json

import pytest

from tests.support import skill_md, write_files
from tests.support.plugins import HOOKS, MANIFEST, MARKETPLACE, marketplace, plugin_files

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
        ({MARKETPLACE: '{\n"plugins": [],\n}'}, (MARKETPLACE, 3)),
        ({MARKETPLACE: "{}"}, (MARKETPLACE, 1)),
        (market({"name": "kit", "source": "./gone"}), (MARKETPLACE, 3)),
        (market({"name": "kit", "source": "../kit"}), (MARKETPLACE, 3)),
        (market({"name": "kit"}), (MARKETPLACE, 3)),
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


def test_entries_that_nobody_can_add_are_errors(home):
    write_files(home.cwd, {**plugin_files("kit", "kit"), **market(KIT, {"source": "./kit"}, {**KIT, "name": "Kit"})})
    assert places(home.fails("SKILL_MANIFEST_INVALID", "validate")) == [(MARKETPLACE, 4), (MARKETPLACE, 5)]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"source": {"source": "npm", "package": "kit"}}, "npm package"),
        ({"source": {"source": "url", "url": "file:///srv/kit.git"}}, "on this machine"),
        ({"source": "./docs"}, "nothing to install"),
        ({"dependencies": ["base"]}, "depends on base"),
        ({"commands": "./gone"}, "not in the plugin"),
        ({"hooks": "../hooks.json"}, "not in the plugin"),
        ({"skills": ["./skills/review/SKILL.md"]}, "names the file"),
        ({"skills": [{"path": "./skills/review"}]}, "no path"),
        ({"agents": ["agents/judge.md"]}, "does not start with ./"),
    ],
)
def test_what_would_disappoint_a_user_is_a_warning(home, entry, words):
    write_files(home.cwd, {**plugin_files("kit", "kit"), "docs/README.md": "Notes.", **market(KIT | entry)})
    [warning] = home.ok("validate").warnings
    assert warning.startswith(f"{MARKETPLACE}:3: ")
    assert words in warning


@pytest.mark.parametrize("path", ["kit", f"kit/{MANIFEST}", MARKETPLACE])
def test_a_plugin_with_no_skill_is_checked_by_its_folder_or_a_file_that_defines_it(home, path):
    files = {f"kit/{MANIFEST}": '{"name": "kit",\n"commands": "./gone"}', "kit/agents/judge.md": skill_md("judge")}
    write_files(home.cwd, {**files, **market(KIT)})
    assert places(home.fails("SKILL_MANIFEST_INVALID", "validate", "--strict", path)) == [(f"kit/{MANIFEST}", 2)]

import json

import pytest
import yaml

from canarchy_skills.install.copy import Copy
from canarchy_skills.install.layout import copies
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from tests.support import Executable, canarchy_manifest, skill_md


@pytest.fixture
def installed(sources):
    """The folders that agents get: `{name: {path: text}}`."""

    def install(files, name="notes"):
        fetched, folders = sources.show(files), {}
        for copy in copies(Copy(fetched.package, fetched.listing, fetched.read, name), Limits()):
            written = {file.path: copy.read(file.path) for file in copy.files}
            assert list(copy.files) == [File.of(file.path, written[file.path], file.executable) for file in copy.files]
            folders[copy.name] = {path: data.decode() for path, data in written.items()}
        return folders

    return install


def parts(text):
    """As the plainest agent reads a `SKILL.md`."""
    _, head, body = text.split("---", 2)
    return yaml.safe_load(head), body.strip()


@pytest.mark.parametrize("manifest", [{}, {"notes.skill.yaml": canarchy_manifest("notes", "")}])
def test_a_skill_md_that_agents_can_read_keeps_its_bytes(installed, manifest):
    files = manifest | {"SKILL.md": "\ufeff" + skill_md("Notes").replace("\n", "\r\n"), "a.txt": "A.\r\n"}
    assert installed(files) == {"notes": files}


def test_another_name_changes_one_line(installed):
    text = "---\n# Ours.\nname: notes\ndescription: Use when: asked\nmetadata:\n  name: inner\n---\nname: body\n"
    assert installed({"SKILL.md": text}, "minutes") == {"minutes": {"SKILL.md": text.replace("notes", "minutes")}}


@pytest.mark.parametrize(
    "head",
    [
        "description: notes\ndisable-model-invocation: true",
        "name: >\n\n  notes\ndescription: notes\ndisable-model-invocation: true",
        "  name: notes\n  description: notes\n  disable-model-invocation: true",
        '{\n"name": "notes",\n"description": "notes",\n"disable-model-invocation": true\n}',
        "name: &n notes\ndescription: *n\ndisable-model-invocation: true",
        "name: a\nname: notes\ndescription: notes\ndisable-model-invocation: true",
    ],
)
@pytest.mark.parametrize("name", ["404", "no", "a---b"])
def test_renaming_keeps_the_other_fields_in_any_layout(installed, head, name):
    text = installed({"SKILL.md": f"---\n{head}\n---\nSteps.\n"}, name)[name]["SKILL.md"]
    assert parts(text) == ({"name": name, "description": "notes", "disable-model-invocation": True}, "Steps.")


def test_another_spelling_of_the_file_is_replaced(installed):
    assert installed({"skill.md": skill_md("notes")}) == {"notes": {"SKILL.md": skill_md("notes")}}


@pytest.mark.parametrize("entry", ["SKILL.md", "guide.md"])
def test_a_plain_entry_gets_frontmatter_from_its_manifest(installed, entry):
    about = 'Use when: "é" --- #1'
    manifest = canarchy_manifest("notes", "", skill={"description": about}, entry={"path": entry})
    folder = installed({"notes.skill.yaml": manifest, entry: "Steps.\n", "run.sh": Executable("true\n")})["notes"]
    assert parts(folder["SKILL.md"]) == ({"name": "notes", "description": about}, "Steps.")
    assert set(folder) == {"SKILL.md", entry, "notes.skill.yaml", "run.sh"}


def test_a_gpt_sequence_is_joined_in_order(installed):
    manifest = {"skill_name": "notes", "version": "1", "primary_file": "a.md", "load_sequence": ["p/b.md", "a.md"]}
    files = {"MANIFEST.json": json.dumps(manifest), "a.md": "A.\n", "p/b.md": skill_md("b", body="B.\n")}
    body = "From `p/b.md`. Its relative paths start at `p/`.\n\nB.\n\nA."
    assert parts(installed(files)["notes"]["SKILL.md"]) == ({"name": "notes", "description": "notes"}, body)


def test_a_bundle_gives_a_folder_for_each_skill(installed):
    files = {
        "bundle.json": '{"name": "Kit", "description": "For meetings."}',
        "AGENTS.md": "Rules.\n",
        "skills/a/SKILL.md": skill_md("a"),
        "skills/a/more.md": "More.\n",
        "skills/b/skill.md": skill_md(None),
        "skills/C d/SKILL.md": "Plain.\n",
    }
    assert installed(files, "kit") == {
        "a": {"SKILL.md": skill_md("a"), "more.md": "More.\n"},
        "b": {"SKILL.md": skill_md("b")},
        "c-d": {"SKILL.md": '---\nname: c-d\ndescription: "Part of Kit. For meetings."\n---\n\nPlain.\n'},
    }

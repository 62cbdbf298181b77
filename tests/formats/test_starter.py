import re
import shlex
from pathlib import Path

import click
import pytest

import canarchy_skills
from canarchy_skills import Code
from canarchy_skills.authoring.validate import validate
from canarchy_skills.cli.app import skills
from canarchy_skills.formats import canarchy
from tests.support import digest, read_files, skill_md

STARTER = Path(canarchy_skills.__file__).with_name("starter")
# Users' pins and locks name these. An edition that is replaced moves to `earlier_starter/`, and is never changed.
DIGESTS = {
    "can-triage": "815b8996dee920360f089281ddc77b5f370afc8a07d44a5af92a107db5ed29aa",
    "skill-author": "cd52fdc08bc707d3919ad484fbb116c0ba3abeb8de1284c53e4e8e192eea202a",
    "using-skills": "dff6d984c5d7e4ae1259b5c5fda5ce95e9b373d2a9658a4286a2c8db4ce58828",
}
FIRST_EDITION = "9c7cec328513b43166ecbad9919f5d56357e1da214361f64db972297f4242000"
FIRST_PIN = f"builtin:starter#using-skills@sha256:{FIRST_EDITION}"


def text(pattern):
    return "\n".join(path.read_text(encoding="utf-8") for path in STARTER.glob(pattern))


def test_the_starter_skills_keep_their_digests(sources):
    names = [path.name for path in STARTER.iterdir()]
    assert {name: sources.library.fetch(f"starter:{name}").sha256 for name in names} == DIGESTS


@pytest.mark.parametrize("start", ["builtin:starter#", "starter:", ""])
def test_the_pin_of_a_replaced_edition_gives_its_bytes_and_the_name_gives_the_new_one(library, warnings, start):
    name = f"{start}using-skills"
    old, new = library.fetch_many([f"{name}@sha256:{FIRST_EDITION}", name])
    assert (old.pin, digest(read_files(old.path))) == (FIRST_PIN, FIRST_EDITION)
    assert new.sha256 == DIGESTS["using-skills"]
    assert warnings == []


@pytest.mark.parametrize(
    ("name", "released"),
    [
        ("skill-author", "1cd4d4872e526100f3b00352112e05f3de8b5415d8d3fdac1541ecf59c536815"),
        ("using-skills", "0ecf4d8a7e529e06e1a2c00c759c686e3a42350e1939c4fa7b181a38cb2536cd"),
    ],
)
def test_the_editions_of_the_second_release_still_fetch(library, name, released):
    assert digest(read_files(library.fetch(f"builtin:starter#{name}@sha256:{released}").path)) == released


def test_skill_author_teaches_a_flag_that_takes_effect(sources):
    [flag] = re.findall(r"`(disable-model-invocation: true)` at the top level", text("skill-author/SKILL.md"))
    entry = skill_md("quiet").replace("---\n", f"---\n{flag}\n", 1)
    assert sources.show({"SKILL.md": entry}).package.explicit_only


def test_a_replaced_edition_is_not_offered(library):
    assert sorted(result.name for result in library.search("").results) == sorted(DIGESTS)


def test_a_lock_keeps_a_replaced_edition_until_an_update(home, new_home):
    home.ok("add", FIRST_PIN)
    for name in ("skills.toml", "skills.lock"):
        path = home.cwd / name
        path.write_text(path.read_text().replace(f"@sha256:{FIRST_EDITION}", ""))  # As if it had been added by name.
    installed = home.cwd / ".agents/skills/using-skills"
    assert new_home().ok("sync", "--locked", cwd=home.cwd).warnings == []
    assert digest(read_files(installed)) == FIRST_EDITION
    home.ok("update")
    assert digest(read_files(installed)) == DIGESTS["using-skills"]


def test_a_replaced_edition_is_exported_and_imported(home, new_home):
    home.ok("fetch", FIRST_PIN)
    home.ok("cache", "export", "old.zip", FIRST_PIN)
    other = new_home()
    other.ok("cache", "import", home.cwd / "old.zip")
    assert other.ok("fetch", FIRST_PIN, "--offline").data["sha256"] == FIRST_EDITION


def test_the_starter_skills_are_strictly_valid(sources):
    report = validate(sources.library, [STARTER], strict=True)
    assert (report.count, report.faults) == (3, [])


@pytest.mark.parametrize("line", sorted(set(re.findall(r"(?m)(?:^|`)skills ([^`#\n]+)", text("**/*.md")))))
def test_each_command_and_option_that_they_teach_exists(line):
    words, command = shlex.split(line), skills
    while isinstance(command, click.Group):
        command = command.get_command(click.Context(command), words.pop(0))
    assert {word for word in words if word.startswith("--")} <= {name for p in command.params for name in p.opts}


def test_each_code_that_they_name_exists():
    assert set(re.findall(r"`(SKILL_\w+)`", text("**/*.md"))) <= set(Code)


def test_the_manifest_reference_has_a_valid_example_and_every_field(sources):
    reference = text("skill-author/references/manifest.md")
    example = re.search(r"(?s)```yaml\n(.*?)```", reference)[1]
    assert sources.show({"a.skill.yaml": example, "SKILL.md": skill_md("a")}).name == "release-notes"
    for name, field in canarchy.FIELDS.items():
        for key in (name, *(field.fields or ())):
            assert re.search(rf"[ `.\n]{key}[:`.]", reference), key

"""The manual's examples run, its links lead somewhere, and its tables are complete."""

import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from canarchy_skills import Code
from canarchy_skills.cli.app import skills
from tests.support.cli import SKILLS

ROOT = Path(__file__).parent.parent
PAGES = {
    str(page.relative_to(ROOT)): page.read_text()
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md")))
}
EXAMPLES = {name: re.findall(r"(?ms)^```(console|python)\n(.*?)^```", text) for name, text in PAGES.items()}
COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*\n)")


def commands(group=skills, prefix=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from commands(command, f"{name} ") if isinstance(command, click.Group) else [(prefix + name, command)]


def is_among(shown, printed):
    """Says whether a line of an example's output was printed. `…` stands for any text, and columns may be any width."""
    pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("…")))
    return any(re.fullmatch(pattern, " ".join(line.split())) for line in printed.splitlines())


@pytest.mark.parametrize("page", [name for name in PAGES if EXAMPLES[name]])
def test_the_examples_run_and_print_what_they_show(home, page):
    environment = home.env | {"PATH": f"{SKILLS.parent}:{home.env['PATH']}"}
    script = ""
    shown = []
    for language, text in EXAMPLES[page]:
        if language == "console":
            script += "".join(COMMAND.findall(text))
            shown += COMMAND.sub("", text).splitlines()
        else:
            script += f"'{sys.executable}' - <<'END'\n{text}END\n"
    done = subprocess.run(["bash", "-exo", "pipefail", "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    printed = done.stdout + done.stderr
    assert [line for line in shown if line and not is_among(line, printed)] == [], printed


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", PAGES[page])
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_links_to_every_page():
    assert [name for name in PAGES if f"]({name})" not in PAGES["README.md"]] == ["README.md"]


def test_the_architecture_names_only_modules_that_exist():
    modules = [*(ROOT / "canarchy_skills").rglob("*.py"), *(ROOT / "tests").rglob("*.py")]
    named = set(re.findall(r"`([\w/]+\.py)`", PAGES["docs/architecture.md"]))
    assert [name for name in named if not any(module.match(name) for module in modules)] == []


def test_the_code_names_only_pages_that_exist():
    code = "".join(module.read_text() for module in (ROOT / "canarchy_skills").rglob("*.py"))
    assert set(re.findall(r"\bdocs/[\w/-]+\.md", code)) - set(PAGES) == set()


def test_every_error_code_is_listed():
    assert set(re.findall(r"(?m)^\| `([A-Z_]+)` \|", PAGES["docs/reference/errors.md"])) == set(Code)


@pytest.mark.parametrize(("name", "command"), list(commands()))
def test_every_command_is_listed_with_its_options_and_has_help_that_fits(name, command):
    page = PAGES["docs/reference/commands.md"]
    rows = "".join(re.findall(rf"(?m)^\|(?:[^|]*, | )`{name}[ `].*", page))
    assert rows
    shared = "".join(re.findall(r"(?m)^(?:\| `-|.*These|All of these).*", page))
    assert [o.opts for o in command.params if isinstance(o, click.Option) and o.opts[-1] not in rows + shared] == []
    text = command.get_help(click.Context(command, click.Context(skills, info_name="skills"), name, terminal_width=78))
    assert f"skills {name}" in text.partition("Examples:")[2]
    assert max(map(len, text.split("\n"))) <= 80

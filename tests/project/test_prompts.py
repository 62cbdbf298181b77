"""The checklist and the confirmation, on a real terminal."""

from tests.project.user import skill
from tests.support import skill_md
from tests.support.terminal import run_on_terminal


def test_typing_a_name_ticks_that_skill_and_its_dependencies_are_confirmed(user):
    user.write(
        skill("pdf", needs=["fonts"]) | skill("fonts") | {"skills/art/SKILL.md": skill_md("art", "Makes a pdf.")}
    )
    dialogue = [("Add which skills?", "pdf \r"), ("Install 1 more skill?", "y\r"), ("Wrote", "")]
    assert run_on_terminal(["add", "./skills"], dialogue, env=user.home.env) == 0
    assert (list(user.requirements()), user.installed()) == (["pdf"], ["fonts", "pdf"])


def test_yes_asks_for_no_checklist(user):
    user.write(skill("pdf") | skill("fonts"))
    assert run_on_terminal(["add", "./skills", "--yes"], [("SKILL_AMBIGUOUS", "")], env=user.home.env) == 3

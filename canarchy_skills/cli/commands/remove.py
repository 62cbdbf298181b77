"""`skills remove`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from canarchy_skills.cli.changes import changes_project
from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import installed_names
from canarchy_skills.cli.word_lists import agent_option

if TYPE_CHECKING:
    from canarchy_skills.project.install.changes import Changes, Options


@command("remove", "skills remove pdf docx\nskills remove anthropics/skills\nskills remove pdf --agent claude")
@installed_names
@agent_option("Take them only from this agent. May be repeated.")
# `npx skills` has this before the names.
@click.option("-s", "--skill", is_flag=True, hidden=True, expose_value=False)
@changes_project
def main(run: Invocation, options: Options, names: tuple[str, ...], agents: list[str]) -> Changes:
    """Uninstall skills, and what only they needed.

    A source stands for every skill from it, and '*' for all.
    """
    return run.project.remove(names, agents=agents, options=options)

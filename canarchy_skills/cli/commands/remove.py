"""`skills remove`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from canarchy_skills.cli.changes import changes_project
from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import installed_names

if TYPE_CHECKING:
    from canarchy_skills.project.install.changes import Changes, Options


@command("remove", "skills remove pdf docx")
@installed_names
@changes_project
def main(run: Invocation, options: Options, names: tuple[str, ...]) -> Changes:
    """Uninstall skills, and what only they needed."""
    return run.project.remove(names, options=options)

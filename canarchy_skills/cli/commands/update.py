"""`skills update`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from canarchy_skills.cli.changes import changes_project
from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import optional_installed_names

if TYPE_CHECKING:
    from canarchy_skills.project.install.changes import Changes, Options


@command("update", "skills update\nskills update pdf --dry-run")
@optional_installed_names
@changes_project
def main(run: Invocation, options: Options, names: tuple[str, ...]) -> Changes:
    """Move skills to the latest of their branch, tag or range."""
    return run.project.update(names, options=options)

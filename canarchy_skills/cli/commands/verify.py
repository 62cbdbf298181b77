"""`skills verify`."""

from __future__ import annotations

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import in_project
from canarchy_skills.cli.terminal import Terminal
from canarchy_skills.model.wording import counted


@command("verify", "skills verify")
@in_project
def main(run: Invocation) -> Outcome:
    """Check the agents' folders against the lock."""
    result = run.project.verify()
    warn_of_unmanaged(run)

    def render(terminal: Terminal) -> None:
        if not result.faults:
            terminal.note(f"Verified {counted(len(result.skills), 'skill')}.")

    return Outcome(result, render, result.faults)


def warn_of_unmanaged(run: Invocation) -> None:
    """Warns if the agents' folders have skills that the lock does not install, and so were not checked."""
    if skills := run.project.unmanaged():
        audit = run.project.command("audit", "--unmanaged")
        run.warn(f"Not checked: {counted(len(skills), 'unmanaged skill')} in the agents' folders. Run {audit}.")

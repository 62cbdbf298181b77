"""`skills fetch`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.completions import complete_reference
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import reference_options
from canarchy_skills.cli.summary import print_summary
from canarchy_skills.cli.terminal import Terminal
from canarchy_skills.model.errors import Code, SkillError

_FIELDS = (
    *("path", "pin", "sha256", "revision", "source_ref", "name", "version", "publisher", "provider", "format"),
    *("ref", "local_entry_path", "local_manifest_path", "is_cached", "copied_to", "origin"),
)


@command(
    "fetch",
    """
    skills fetch starter:skill-author
    skills fetch anthropics/skills:pdf@main --to vendor/pdf
    skills fetch https://github.com/anthropics/skills/tree/main/skills/pdf
    cd "$(skills fetch "$PIN" --print path)"
    """,
)
@click.argument("refs", nargs=-1, metavar="REF...", required=True, shell_complete=complete_reference)
@reference_options
@click.option("--sha256", metavar="HEX", help="Fail unless the skill has this digest.")
@click.option("--to", metavar="DIR", type=click.Path(), help="Also make a writable copy in DIR (of several: DIR/NAME).")
@click.option(
    "--print",
    "field",
    metavar="FIELD",
    type=click.Choice(_FIELDS),
    help="Print one field, such as path or pin.",
)
def main(run: Invocation, /, refs: Sequence[str], field: str | None, sha256: str | None, **options: Any) -> Outcome:
    """Put skills in the cache, and print their pins.

    A pin gives the same bytes on any machine, and needs no network once it is cached.

    \b
    REF is one of these, each with an optional @REV:
      NAME, PROVIDER:NAME     a skill in your providers
      OWNER/REPO[:SKILL]      on GitHub
      URL[#SKILL]             a repository, an archive, a catalog or a page
      ./PATH[#SKILL]          a folder, an archive or a SKILL.md here
    """
    if len(refs) == 1:
        skills = [run.library.fetch(refs[0], sha256=sha256, **options)]
    elif sha256 is None:
        skills = run.library.fetch_many(refs, **options)
    else:
        raise SkillError(Code.INVALID_ARGUMENTS, "--sha256 is the digest of one skill.", "Fetch that one separately.")

    def render(terminal: Terminal) -> None:
        for fetched in skills:
            if field:
                terminal.line(_for_a_shell(getattr(fetched, field)))
            else:
                print_summary(terminal, fetched)

    return Outcome(skills[0] if len(refs) == 1 else {"skills": skills}, render)


def _for_a_shell(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value or "")

"""`skills show`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.completions import complete_reference
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import in_project, reference_options
from canarchy_skills.cli.summary import print_summary
from canarchy_skills.cli.terminal import Terminal
from canarchy_skills.model.wording import one_line, size

if TYPE_CHECKING:
    from canarchy_skills.library.show import Shown
    from canarchy_skills.security.signature import Signature


@command(
    "show",
    """
    skills show starter:can-triage
    skills show anthropics/skills:pdf
    """,
)
@click.argument("ref", shell_complete=complete_reference)
@reference_options
@in_project
def main(run: Invocation, /, ref: str, **options: Any) -> Outcome:
    """Print a skill's details, files and instructions.

    A bare name means the installed skill, if there is one.
    """
    shown = _installed(run, ref, options) or run.library.show(ref, **options)

    def render(terminal: Terminal) -> None:
        skill = shown.package
        details = [
            ("about", skill.description),
            ("by", shown.publisher),
            ("licence", shown.license),
            ("signed", "; ".join(map(_signed_by, shown.signatures))),
            ("tags", ", ".join(skill.tags)),
            ("skills", ", ".join(skill.members)),
            ("needs", ", ".join(skill.dependencies)),
            ("compatibility", _in_words(skill.compatibility)),
            ("tools", _in_words(skill.required_tools)),
            ("format", shown.format),
        ]
        print_summary(terminal, shown, details)
        terminal.line()
        rows = []
        for file in shown.files:
            label = f"{file.path} (executable)" if file.executable else file.path
            rows.append((size(file.size), label))
        terminal.table(("size", "file"), rows)
        terminal.line()
        terminal.block(shown.instructions)

    return Outcome(shown, render)


def _installed(run: Invocation, text: str, options: dict[str, Any]) -> Shown | None:
    from canarchy_skills.references.reference import parse

    ref = parse(text, skill=options["skill"], plugin=options["plugin"], rev=options["rev"])
    if ref.source or ref.provider or ref.rev or ref.plugin:
        return None
    return run.context().show(text)


def _signed_by(signature: Signature) -> str:
    state = "checked" if signature.is_checked else "not checked"
    return f"{signature.kind}, by {signature.signer or 'an unknown signer'} ({state})"


def _in_words(value: object) -> str:
    """Returns a value of any shape as one line. A SKILL.md may give its requirements in any."""
    if isinstance(value, dict):
        return "; ".join(f"{key} {_in_words(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(_in_words(item) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return one_line(str(value or ""))

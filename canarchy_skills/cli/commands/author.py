"""The commands for people who write skills: `init`, `validate`, `pack` and `schema`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Literal

import click

from canarchy_skills import formats
from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.terminal import Styled, dim, short_path
from canarchy_skills.formats import FORMATS
from canarchy_skills.model.wording import command_hint, counted, size


@command("init", "skills init release-notes", "skills init skills/release-notes --format agent-skill")
@click.argument("name")
@click.option(
    "--format",
    type=click.Choice(list(FORMATS)),
    default="canarchy",
    help="The manifest to write. The default is canarchy.",
)
def init_command(run: Invocation, name: str, format: str) -> object:
    """Start a new skill in the folder NAME.

    In a folder that already has a SKILL.md, this adds the manifest. It never replaces a file.
    """
    from canarchy_skills.authoring import init

    started = init.init(run.library, name, format)
    for path in started.files:
        run.report.note(Styled("Created ", "green"), short_path(started.path / path))
    if not started.files:
        run.report.note(f"{name} has its files already, so nothing was written.")
    run.report.note(f"After you edit it, check it with {command_hint('validate', '--strict', name)}.")
    return started


@command("validate", "skills validate", "skills validate skills/release-notes release-notes.zip --strict")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path())
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def validate_command(run: Invocation, paths: Sequence[str], strict: bool) -> object:
    """Check the skills and plugins in files, folders or archives.

    Every format that is present is checked, and every fault is given with its file and line.
    """
    from canarchy_skills.authoring import validate

    report = validate.validate(run.library, paths or ["."], strict=strict)
    checked = {"skill": report.skills, "plugin": report.plugins}
    counts = [counted(len(rows), noun) for noun, rows in checked.items() if rows]
    if counts:
        invalid = sum(not row.is_valid for row in (*report.skills, *report.plugins))
        verdict = Styled(f"{invalid:,} invalid", "red") if invalid else Styled("valid", "green")
        run.report.note(f"Checked {' and '.join(counts)}: ", verdict, ".")
    run.faults += report.faults
    return report


@command("pack", "skills pack ./release-notes --for claude", "skills pack ./release-notes --for gpt --out dist")
@click.argument("path", type=click.Path())
@click.option(
    "--for",
    "target",
    required=True,
    type=click.Choice(["claude", "gpt"]),
    help="claude makes NAME.skill, and gpt a flat NAME.zip.",
)
@click.option("--out", metavar="DIR", default=".", type=click.Path(file_okay=False), help="Write it here.")
def pack_command(run: Invocation, path: str, target: Literal["claude", "gpt"], out: str) -> object:
    """Make an archive of a skill, ready to upload.

    The same files give the same bytes. Only an earlier archive from this command is ever replaced.
    """
    from canarchy_skills.authoring import pack

    packed = pack.pack(run.library, path, target, out)
    totals = f" ({counted(len(packed.files), 'file')}, {size(packed.size)})"
    run.report.note(Styled("Packed ", "green"), short_path(packed.path), dim(totals))
    return packed


@command("schema", "skills schema > canarchy.skill.v1.json", "skills schema gpt")
@click.argument("format", type=click.Choice(list(FORMATS)), default="canarchy")
def schema_command(run: Invocation, format: str) -> object:
    """Print a manifest's JSON Schema, for editors."""
    schema = formats.schema(format)
    run.report.block(json.dumps(schema, indent=2))
    return {"format": format, "schema": schema}

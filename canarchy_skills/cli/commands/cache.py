"""`skills cache` and its commands."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from canarchy_skills.cache import SPARED_DAYS
from canarchy_skills.cli.command import Group, command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import complete_provider, in_project, optional_refs
from canarchy_skills.cli.terminal import bold, dim, short_path, whole
from canarchy_skills.model.revision import short
from canarchy_skills.model.wording import counted, size

if TYPE_CHECKING:
    from canarchy_skills.library.fetch import Request
    from canarchy_skills.library.provider import Refreshed
    from canarchy_skills.library.transfer import Transfer


_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@click.group("cache", cls=Group, examples=["skills cache refresh", "skills cache prune --older-than 7d"])
def cache_command() -> None:
    """Refresh, check, prune and move the cache."""


@command("list", "skills cache list", group=cache_command)
def list_(run: Invocation) -> object:
    """List the cached indexes and skills."""
    listing = run.library.list_cache()
    rows = []
    for index in listing.entries:
        commit = short(index.commit or "")
        rows.append((index.provider, f"{index.skill_count:,}", commit, index.generated_at))
    run.report.table(("provider", "skills", "commit", "refreshed"), rows)
    if listing.entries and listing.skills:
        run.report.line()
    run.report.table(("skill", "pin"), [(bold(skill.name), skill.pin) for skill in listing.skills])
    if not listing.entries and not listing.skills:
        run.report.note("The cache is empty.")
    return listing


@command("refresh", "skills cache refresh", "skills cache refresh --provider team", group=cache_command)
@click.option("--provider", metavar="P", shell_complete=complete_provider, help="Only this provider, or any source.")
def refresh(run: Invocation, provider: str | None) -> object:
    """Move the providers to what their sources have now."""
    result = run.library.refresh(provider)
    for refreshed in result.providers:
        run.report.note(bold(refreshed.provider), f": {_news(refreshed)}")
        unlisted = _unlisted(refreshed)
        if unlisted:
            run.report.note(dim(f"  Not listed: {unlisted}. --json names each."))
    run.faults += result.faults
    return result


def _news(refreshed: Refreshed) -> str:
    """Returns what a provider has now and what changed, such as `9 skills at 1a2b, 2 added`."""
    total = counted(refreshed.skill_count, "skill")
    if refreshed.commit:
        total += f" at {short(refreshed.commit)}"
    counts = {"added": len(refreshed.added), "changed": len(refreshed.changed), "removed": len(refreshed.removed)}
    return f"{total}, {_tally(counts) or 'nothing new'}"


def _unlisted(refreshed: Refreshed) -> str:
    """Returns how many of a source's skills its index leaves out, and why, or an empty text."""
    copies = sum("copy_of" in item for item in refreshed.skipped)
    copies_label = "identical copy" if copies == 1 else "identical copies"
    return _tally({copies_label: copies, "skipped": len(refreshed.skipped) - copies})


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)


@command("dir", 'du -sh "$(skills cache dir)"', group=cache_command)
def dir_(run: Invocation) -> object:
    """Print where the cache is."""
    path = run.library.settings.cache_dir
    run.report.line(whole(str(path)))
    return {"path": path}


@command("verify", "skills cache verify --repair", group=cache_command)
@click.option("--repair", is_flag=True, help="Rebuild what is damaged.")
def verify(run: Invocation, repair: bool) -> object:
    """Check every cached skill against its digest."""
    check = run.library.verify_cache(repair=repair)
    summary = f"Checked {counted(check.checked, 'skill')}: {len(check.damaged) or 'none'} damaged"
    if check.repaired:
        summary += f", {len(check.repaired)} repaired"
    run.report.note(f"{summary}.")
    run.faults += check.faults
    return check


def _duration(text: str) -> timedelta:
    spelling = text.strip().lower()
    if spelling == "0":
        return timedelta()
    match = re.fullmatch(r"(\d{1,6})\s*([smhdw])", spelling)
    if not match:
        raise ValueError(f"{text!r} is not a time such as 30d, 12h or 2w.")
    number, unit = match.groups()
    return timedelta(**{_UNITS[unit]: int(number)})


@command("prune", "skills cache prune --older-than 7d", "skills cache prune --all", group=cache_command)
@click.option(
    "--older-than",
    metavar="TIME",
    type=_duration,
    help=f"Keep what was used within this. The default is {SPARED_DAYS}d.",
)
@click.option("--all", "everything", is_flag=True, help="Keep nothing: not even locks and imports.")
def prune(run: Invocation, older_than: timedelta | None, everything: bool) -> object:
    """Remove what has not been used lately.

    What a project's lock names, and what was imported, is kept.
    """
    pruned = run.library.prune_cache(older_than, everything=everything)
    removed = f"{counted(len(pruned.removed), 'skill')} and any unused downloads ({size(pruned.freed_bytes)})"
    run.report.note(f"Removed {removed}. Kept {counted(pruned.kept, 'skill')}.")
    return pruned


@command(
    "export",
    "skills cache export team.zip --provider team --locked",
    "skills cache export pdf.zip anthropic:pdf",
    group=cache_command,
)
@click.argument("file", type=click.Path(dir_okay=False))
@optional_refs
@click.option(
    "--provider",
    "providers",
    metavar="P",
    multiple=True,
    shell_complete=complete_provider,
    help="A provider's index and all its skills. May be repeated.",
)
@click.option("--locked", is_flag=True, help="Every skill in the project's lock.")
@in_project
def export(run: Invocation, file: str, refs: tuple[str, ...], providers: tuple[str, ...], locked: bool) -> object:
    """Write one file for a machine with no network.

    With nothing named, it contains every cached skill.
    """
    locked_pins: Sequence[Request] = ()
    if locked:
        from canarchy_skills.project import read_project
        from canarchy_skills.project.commands import pins

        with read_project(run.project) as session:
            locked_pins = pins.to_export(session)
    is_everything = not (refs or locked or providers)
    selection: Sequence[Request | str] | None = None if is_everything else [*refs, *locked_pins]
    transfer = run.library.export_cache(file, selection, providers=providers)
    return _transferred(run, "Exported", "to", transfer)


@command("import", "skills cache import team.zip", group=cache_command)
@click.argument("file", type=click.Path(dir_okay=False))
@click.option("--sha256", metavar="HEX", help="Fail unless the file has this hash, which `export` printed.")
def import_(run: Invocation, file: str, sha256: str | None) -> object:
    """Check an exported file, and add it to the cache."""
    return _transferred(run, "Imported", "from", run.library.import_cache(file, sha256=sha256))


def _transferred(run: Invocation, verb: str, preposition: str, transfer: Transfer) -> object:
    run.report.note(f"{verb} {_contents(transfer)} {preposition} {short_path(transfer.path)} ({size(transfer.size)}).")
    run.report.note(dim("  sha256  "), transfer.sha256)
    return transfer


def _contents(transfer: Transfer) -> str:
    """Returns what an export has in it, such as `2 pins and 1 provider with 9 skills`."""
    parts = []
    if transfer.skills:
        parts.append(counted(len(transfer.skills), "pin"))
    if transfer.providers:
        providers = counted(len(transfer.providers), "provider")
        if transfer.provider_skill_count:
            providers += f" with {counted(transfer.provider_skill_count, 'skill')}"
        parts.append(providers)
    return " and ".join(parts) or "nothing"

"""`skills cache` and its commands."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from canarchy_skills.cache import SPARED_DAYS
from canarchy_skills.cli.command import Group, command
from canarchy_skills.cli.invocation import Invocation, Outcome
from canarchy_skills.cli.options import complete_provider, complete_reference, in_project
from canarchy_skills.cli.terminal import Styled, Terminal, short_path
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
def list_(run: Invocation) -> Outcome:
    """List the cached indexes and skills."""
    listing = run.library.list_cache()

    def render(terminal: Terminal) -> None:
        rows = []
        for index in listing.entries:
            commit = short(index.commit or "")
            rows.append((index.provider, f"{index.skill_count:,}", commit, index.generated_at))
        terminal.table(("provider", "skills", "commit", "refreshed"), rows)
        if listing.entries and listing.skills:
            terminal.line()
        terminal.table(("skill", "pin"), [(Styled(skill.name, "bold"), skill.pin) for skill in listing.skills])
        if not listing.entries and not listing.skills:
            terminal.note("The cache is empty.")

    return Outcome(listing, render)


@command("refresh", "skills cache refresh", "skills cache refresh --provider team", group=cache_command)
@click.option("--provider", metavar="P", shell_complete=complete_provider, help="Only this provider, or any source.")
def refresh(run: Invocation, provider: str | None) -> Outcome:
    """Move the providers to what their sources have now."""
    result = run.library.refresh(provider)

    def render(terminal: Terminal) -> None:
        for refreshed in result.providers:
            terminal.note(Styled(refreshed.provider, "bold"), f": {_news(refreshed)}")
            unlisted = _unlisted(refreshed)
            if unlisted:
                terminal.note(Styled(f"  Not listed: {unlisted}. --json names each.", "dim"))

    return Outcome(result, render, result.faults)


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
    return _tally({copies_label: copies, "skipped": len(refreshed.skipped) - copies, "broken": len(refreshed.broken)})


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)


@command("dir", 'du -sh "$(skills cache dir)"', group=cache_command)
def dir_(run: Invocation) -> Outcome:
    """Print where the cache is."""
    path = run.library.settings.cache_dir
    return Outcome({"path": path}, lambda terminal: terminal.line(str(path)))


@command("verify", "skills cache verify --repair", group=cache_command)
@click.option("--repair", is_flag=True, help="Rebuild what is damaged.")
def verify(run: Invocation, repair: bool) -> Outcome:
    """Check every cached skill against its digest."""
    check = run.library.verify_cache(repair=repair)
    summary = f"Checked {counted(check.checked, 'skill')}: {len(check.damaged) or 'none'} damaged"
    if check.repaired:
        summary += f", {len(check.repaired)} repaired"
    return Outcome(check, lambda terminal: terminal.note(f"{summary}."), check.faults)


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
def prune(run: Invocation, older_than: timedelta | None, everything: bool) -> Outcome:
    """Remove what has not been used lately.

    What a project's lock names, and what was imported, is kept.
    """
    pruned = run.library.prune_cache(older_than, everything=everything)
    summary = (
        f"Removed {counted(len(pruned.removed), 'skill')}, kept {pruned.kept:,}, and freed {size(pruned.freed_bytes)}."
    )
    return Outcome(pruned, lambda terminal: terminal.note(summary))


@command(
    "export",
    "skills cache export team.zip --provider team --locked",
    "skills cache export pdf.zip anthropic:pdf",
    group=cache_command,
)
@click.argument("file", type=click.Path(dir_okay=False))
@click.argument("refs", nargs=-1, metavar="[REF]...", shell_complete=complete_reference)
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
def export(run: Invocation, file: str, refs: tuple[str, ...], providers: tuple[str, ...], locked: bool) -> Outcome:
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
    return _transferred("Exported", "to", transfer)


@command("import", "skills cache import team.zip", group=cache_command)
@click.argument("file", type=click.Path(dir_okay=False))
@click.option("--sha256", metavar="HEX", help="Fail unless the file has this hash, which `export` printed.")
def import_(run: Invocation, file: str, sha256: str | None) -> Outcome:
    """Check an exported file, and add it to the cache."""
    return _transferred("Imported", "from", run.library.import_cache(file, sha256=sha256))


def _transferred(verb: str, preposition: str, transfer: Transfer) -> Outcome:
    def render(terminal: Terminal) -> None:
        terminal.note(
            f"{verb} {_contents(transfer)} {preposition} {short_path(transfer.path)} ({size(transfer.size)})."
        )
        terminal.note(Styled("  sha256  ", "dim"), transfer.sha256)

    return Outcome(transfer, render)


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

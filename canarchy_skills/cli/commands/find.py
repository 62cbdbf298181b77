"""The commands that find and fetch skills: `search`, `show` and `fetch`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from canarchy_skills.cli.command import command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import complete_provider, complete_reference, in_project, reference_options
from canarchy_skills.cli.terminal import Terminal, Text, bold, dim, short_license, short_path, whole
from canarchy_skills.config import FEATURED
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import PLUGIN
from canarchy_skills.model.wording import counted, one_line, shell_word, size
from canarchy_skills.references.reference import parse

if TYPE_CHECKING:
    from canarchy_skills.library.fetched import Fetched
    from canarchy_skills.library.results import SearchResult
    from canarchy_skills.library.show import Shown
    from canarchy_skills.security.signature import Signature

_LIMIT = 20
_LIMIT_ON_A_SCREEN = 10
_MOST_WORDS_SHOWN = 3
_FIELDS = (
    *("path", "pin", "sha256", "revision", "source_ref", "name", "version", "publisher", "provider", "format"),
    *("ref", "local_entry_path", "local_manifest_path", "is_cached", "copied_to", "origin"),
)


@command(
    "search",
    "skills search nextjs postgres",
    'skills search "find out why a postgres query is slow"',
    "skills search pdf --provider anthropic",
    "skills search --provider https://git.example.com/team/skills.git --tag can",
)
@click.argument("query", nargs=-1)
@click.option("--provider", metavar="P", shell_complete=complete_provider, help="Search one provider, or any source.")
@click.option("--tag", "tags", metavar="T", multiple=True, help="Only skills with this tag. May be repeated.")
@click.option("--limit", metavar="N", type=int, help="The most results. The default is 10 on a terminal, or else 20.")
def search_command(
    run: Invocation, query: tuple[str, ...], provider: str | None, tags: tuple[str, ...], limit: int | None
) -> object:
    """Find the skills that fit a name, a few words or a whole request.

    Until you add a provider, it searches `featured`: well-known publishers' repositories, which are indexed from
    GitHub. The query stays on this machine.

    The best come first. With no query, list them all. Where there is room, as in a pipe, each also has its LICENCE, the
    SIZE of its instructions + its other files, and the words that MATCHED (in brackets: only in the instructions).
    """
    if limit is None:
        limit = _LIMIT_ON_A_SCREEN if run.mode == "text" and run.report.is_screen else _LIMIT
    count_copies = run.mode != "text"  # In text, copies share a row.
    search = run.library.search(" ".join(query), provider=provider, tags=tags, limit=limit, count_copies=count_copies)
    copies = _providers_of_copies(search.results)
    rows = [_search_row(result, copies[result.source_ref]) for result in search.results if not result.copy_of]
    run.report.table(("skill", "licence", "size", "matched", "about"), rows, has_description=True)
    if rows and run.report.is_screen:
        _suggest_next_steps(run, provider, cut_at=limit if len(rows) == limit else None)
    run.faults += search.faults
    return search


def _suggest_next_steps(run: Invocation, provider: str | None, cut_at: int | None) -> None:
    from canarchy_skills.library.search import searched_without_featured

    if cut_at:
        run.report.aside(f"These are the first {cut_at}. --limit gives more.")
    elif not provider and (searched := searched_without_featured(run.library.settings)):
        run.report.aside(f"{searched} See also --provider featured.")
    run.report.aside("Read one with `skills show REF`, and install it with `skills add REF`.")


def _providers_of_copies(results: Sequence[SearchResult]) -> dict[str, list[str]]:
    """Returns, for each result's `source_ref`, the providers of its copies."""
    providers: dict[str, list[str]] = {result.source_ref: [] for result in results}
    for result in results:
        if result.copy_of:
            providers[result.copy_of].append(_origin(result))
    return providers


def _origin(result: SearchResult) -> str:
    """Returns a result's provider or, for a featured one, its repository."""
    return result.source_ref.partition(":")[0] if result.provider == FEATURED else result.provider


def _search_row(result: SearchResult, also_in: Sequence[str]) -> list[Text]:
    about = result.metadata["summary"]
    if result.kind == PLUGIN:
        about = f"(plugin) {about}"
    if also_in:
        about = f"(also in {', '.join(also_in)}) {about}"
    return [bold(_arguments(result)), short_license(result.license), _size(result), _matched(result), about]


def _arguments(result: SearchResult) -> str:
    """Returns what to type for a result. A plugin that shares a skill's name has a long path, and a short option."""
    origin = _origin(result)
    is_by_path = result.source_ref.startswith(f"{origin}:") and "/" in result.source_ref.removeprefix(origin)
    if result.kind == PLUGIN and is_by_path:
        return f"{origin} --plugin {shell_word(result.name)}"
    return result.source_ref


def _size(result: SearchResult) -> str:
    if not result.size:
        return "-"
    files, instruction_bytes = result.size
    if not instruction_bytes:
        return counted(files, "file")
    others = f" +{files - 1}" if files > 1 else ""
    return size(instruction_bytes) + others


def _matched(result: SearchResult) -> str:
    shown = []
    for field, words in result.matched.items():
        shown += [f"({word})" if field == "instructions" else word for word in words]
    return " ".join(shown[:_MOST_WORDS_SHOWN]) or "-"


@command("show", "skills show starter:can-triage", "skills show anthropics/skills:pdf")
@click.argument("ref", shell_complete=complete_reference)
@reference_options
@in_project
def show_command(run: Invocation, /, ref: str, **options: Any) -> object:
    """Print a skill's details, files and instructions.

    A bare name means the installed skill, if there is one.
    """
    shown = _installed(run, ref, options) or run.library.show(ref, **options)
    package = shown.package
    details = [
        ("about", package.description),
        ("by", shown.publisher),
        ("licence", shown.license),
        ("signed", "; ".join(map(_signed_by, shown.signatures))),
        ("tags", ", ".join(package.tags)),
        ("skills", ", ".join(package.members)),
        ("needs", ", ".join(package.dependencies)),
        ("compatibility", _in_words(package.compatibility)),
        ("tools", _in_words(package.required_tools)),
        ("format", shown.format),
    ]
    _print_summary(run.report, shown, details)
    run.report.line()
    run.report.files((file.path, file.size, "executable" if file.executable else "") for file in shown.files)
    run.report.line()
    run.report.markdown(shown.instructions)
    return shown


def _installed(run: Invocation, text: str, options: dict[str, Any]) -> Shown | None:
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


@command(
    "fetch",
    "skills fetch starter:skill-author",
    "skills fetch anthropics/skills:pdf@main --to vendor/pdf",
    "skills fetch https://github.com/anthropics/skills/tree/main/skills/pdf",
    'cd "$(skills fetch "$PIN" --print path)"',
)
@click.argument("refs", nargs=-1, metavar="REF...", required=True, shell_complete=complete_reference)
@reference_options
@click.option("--sha256", metavar="HEX", help="Fail unless the skill has this digest.")
@click.option("--to", metavar="DIR", type=click.Path(), help="Also make a writable copy in DIR (of several: DIR/NAME).")
@click.option(
    "--print", "field", metavar="FIELD", type=click.Choice(_FIELDS), help="Print one field, such as path or pin."
)
def fetch_command(
    run: Invocation, /, refs: Sequence[str], field: str | None, sha256: str | None, **options: Any
) -> object:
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
    for fetched in skills:
        if field:
            run.report.line(whole(_for_a_shell(getattr(fetched, field))))
        else:
            _print_summary(run.report, fetched)
    return skills[0] if len(refs) == 1 else {"skills": skills}


def _for_a_shell(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value or "")


def _print_summary(terminal: Terminal, fetched: Fetched, details: Sequence[tuple[str, object]] = ()) -> None:
    """Prints a skill's name and version, then `details`, then its pin and where it is."""
    cached = " (cached)" if fetched.is_cached else ""
    terminal.line(bold(fetched.name), f" {fetched.version}", dim(cached))
    pin = [("from", fetched.origin), ("pin", fetched.pin), ("sha256", fetched.sha256)]
    paths = [("path", fetched.path), ("copy", fetched.copied_to)]
    shown = short_path if terminal.is_screen else str
    terminal.fields(details, [*pin, *((label, shown(path)) for label, path in paths if path)])

"""Works out where an unmanaged skill came from: which source, at which commit, and with which edits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.config import FEATURED
from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.formats import agent_skill
from canarchy_skills.install.comparison import Comparison, Difference, compare
from canarchy_skills.install.copy import Copy
from canarchy_skills.library import lookup
from canarchy_skills.library.featured import FeaturedIndex
from canarchy_skills.library.fetch import Request, fetch_by_key
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.history import VersionSearch, lines_apart, run_searches
from canarchy_skills.library.search import searched_indexes
from canarchy_skills.library.session import Session, ignore
from canarchy_skills.model.errors import Code, Failures, SkillError, unwrap
from canarchy_skills.model.limits import MIB
from canarchy_skills.model.package import ENTRY, SKILLS
from canarchy_skills.model.revision import exact_text
from canarchy_skills.model.wording import first_few
from canarchy_skills.project.commands import npx
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference

# An edited `SKILL.md` shows its origin if it keeps this much of the original, whatever was added.
_FEWEST_LINES_KEPT = 2
_LEAST_SHARE_KEPT = 2 / 3


class NoMatch(SkillError):
    """A folder is no copy of any skill that we could install in its place."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(Code.CONFLICT, message, hint)


class _Lead(NamedTuple):
    """A folder, and a skill that it may be a copy of."""

    folder: Path
    ref: Reference
    is_recorded: bool
    """Whether an installer's lock says so. Otherwise only the content can show it."""
    is_featured: bool = False
    """Whether it is from `featured`, where a skill that shares only a name is a coincidence."""


class Origin(NamedTuple):
    """The version of a skill that a folder was copied from, and how the folder differs from that."""

    folder: Path
    fetched: Fetched
    copy: Copy
    """The files that were copied, just as their source has them."""
    comparison: Comparison

    @property
    def edits(self) -> list[str]:
        """The files that the user has changed, added or deleted."""
        deleted = [path for path, how in self.comparison.differences.items() if how is Difference.MISSING]
        return sorted([*self.comparison.edits, *deleted])

    @property
    def lines_apart(self) -> int:
        """By how many lines its `SKILL.md` differs."""
        return lines_apart(_instructions(self.folder), _instructions(self.fetched.path))


def compare_with(folder: Path, fetched: Fetched) -> Origin:
    """Compares a folder with a skill's own files, less those that `npx skills` has left out of it."""
    files = [file for file in fetched.listing if not npx.leaves_out(file.path) or (folder / file.path).exists()]
    copy = Copy(fetched.package, files, fetched.read, folder.name)
    return Origin(folder, fetched, copy, _read(folder, copy))


def trace(
    session: Session, folders: Mapping[Path, Reference | None], command: Callable[..., str], *, allow_hidden_text: bool
) -> dict[Path, Origin | SkillError]:
    """Returns the origin of each folder, or why it has none.

    One that comes with no reference is sought among the user's providers, and then among the featured repositories.
    """
    leads = [_Lead(folder, ref, is_recorded=True) for folder, ref in folders.items() if ref]
    leads += _namesakes(session, [folder for folder, ref in folders.items() if not ref], provider=None)
    results = _origins_among(session, leads, allow_hidden_text)
    setting = session.settings.searchable[FEATURED]
    if not setting.active and not setting.disabled:
        featured = _namesakes(session, [folder for folder in folders if folder not in results], FEATURED)
        results |= _origins_among(session, featured, allow_hidden_text)
    return {folder: results.get(folder) or _no_match_error(folder, leads, command) for folder in folders}


def _namesakes(session: Session, folders: Sequence[Path], provider: str | None) -> list[_Lead]:
    """Returns the skills in the providers' indexes that have the name of a folder, or of the skill in it."""
    try:
        indexes, faults = searched_indexes(session, provider) if folders else ([], [])
    except SkillError as error:
        indexes = []
        faults = list(error.faults)
    for fault in faults:
        session.warn(f"Not searched: {fault.message}")
    leads = []
    for folder in folders:
        names = [folder.name]
        with suppress(OSError):  # Comparing the folder says so, if it has a namesake.
            declared = agent_skill.read(_instructions(folder), session.limits).values.get("name")
            names += [declared] if isinstance(declared, str) else []
        for index, name in product(indexes, names):
            paths = [row.name if index.is_catalog else row.subpath for row in index.db.named(name, SKILLS)]
            refs = [Pin(index.scope.source, path, "").following(index.scope.rev) for path in paths]
            leads += [
                _Lead(folder, ref, is_recorded=False, is_featured=isinstance(index, FeaturedIndex)) for ref in refs
            ]
    return list(dict.fromkeys(leads))


def _no_match_error(folder: Path, leads: Sequence[_Lead], command: Callable[..., str]) -> NoMatch:
    if refs := [lead.ref.text for lead in leads if lead.folder == folder and not lead.is_featured]:
        hint = f"If it is a copy, run {command('add', refs[0], '--force')} to back it up and replace it."
        return NoMatch(f"Its files match no recent version of {first_few(refs)}.", hint)
    return NoMatch("Its source was not found.", "If it has one, run `skills provider add SOURCE` first.")


def _origins_among(
    session: Session, leads: Sequence[_Lead], allow_hidden_text: bool
) -> dict[Path, Origin | SkillError]:
    """Returns the origin of each folder that has one among its leads, or else the error that may have hidden it."""
    failures = Failures[_Lead]()
    found = _in_history(session, leads, failures)
    matched = {lead for lead, search in found.items() if search.is_matched}
    matched_folders = {lead.folder for lead in matched}
    requests = {
        lead: Request(found[lead].closest[0].pin.reference if lead in found else lead.ref, None, allow_hidden_text)
        for lead in leads
        if lead not in failures and (lead in matched or lead.folder not in matched_folders)
    }

    origins: dict[Path, list[Origin]] = {}
    for lead, result in fetch_by_key(session, requests).items():
        with failures.catching(lead):
            fetched = unwrap(result)
            if lead in found:  # It is pinned at that commit, and follows the branch.
                fetched = replace(fetched, requested=found[lead].location.requested)
            origin = compare_with(lead.folder, fetched)
            if lead.is_recorded or not origin.edits or _is_nearly_the_same(origin):
                origins.setdefault(lead.folder, []).append(origin)

    results: dict[Path, Origin | SkillError] = {}
    for lead, error in failures.items():
        is_other_skill = error.code == Code.NOT_FOUND or (lead in found and lead not in matched)
        if lead.is_recorded or not is_other_skill:
            results.setdefault(lead.folder, error)
    for folder, candidates in origins.items():
        results[folder] = min(candidates, key=lambda origin: (len(origin.edits), origin.lines_apart))
    return results


def _in_history(session: Session, leads: Sequence[_Lead], failures: Failures[_Lead]) -> dict[_Lead, VersionSearch]:
    """Searches each branch that a lead follows, and returns the searches that found some version of the skill."""
    searches = {}
    for lead in leads:
        with failures.catching(lead):
            location = lookup.resolve(session, lookup.follow(session, lead.ref, ignore), is_pinned=False)
            if location.source.kind == "git" and not location.tag and not exact_text(location.requested):
                files = _read(lead.folder).files
                searches[lead] = VersionSearch(session, lead.folder, files, location, npx.leaves_out)
    errors = run_searches(session, searches.values())
    failures.update({lead: errors[search] for lead, search in searches.items() if search in errors})
    return {lead: search for lead, search in searches.items() if search.closest and search not in errors}


def _read(folder: Path, copy: Copy | None = None) -> Comparison:
    comparison = compare(folder, copy)
    if comparison is None:
        raise SkillError(Code.NOT_FOUND, f"{folder} was removed meanwhile.", "Try again.")
    if comparison.error:
        raise SkillError.of([comparison.error])
    return comparison


def _is_nearly_the_same(origin: Origin) -> bool:
    """Whether a folder's instructions are so close to a skill's that they must be a copy."""
    lines = set(_instructions(origin.fetched.path).splitlines())
    telling = {line for line in lines if line.strip(b" \t-") and not line.startswith(b"name:")}
    kept = telling.intersection(_instructions(origin.folder).splitlines())
    return len(kept) >= max(_LEAST_SHARE_KEPT * len(telling), _FEWEST_LINES_KEPT)


def _instructions(folder: Path) -> bytes:
    return read_regular_file(folder / ENTRY, 2 * MIB)

"""`bump`: moves the pins in any text file to what their sources have now. A pin that fails does not stop others."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from canarchy_skills.disk.files import StrPath, absolute
from canarchy_skills.library import Library
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, Fault, PartialFailure, SkillError, disk_errors
from canarchy_skills.model.paths import slug
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.wording import command_hint
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.install.changes import Options
from canarchy_skills.project.workspace import SourceApprovals, Workspace
from canarchy_skills.updates import review
from canarchy_skills.updates.bump import Lookup, cautions, check_own_digest, edits_for, find_changes, moved_pin
from canarchy_skills.updates.change import Change
from canarchy_skills.updates.file_diff import FileDiff
from canarchy_skills.updates.written_pins import Comment, Scan, TextFile, WrittenPin, scan

_DEFAULT = Options()


@dataclass(frozen=True)
class MovedPin:
    """What `bump` reports of a change: a pin that moved, or would."""

    path: Path
    line: int
    name: str
    previous: str
    pin: str
    sha256: str
    files: Sequence[FileDiff]
    """The changes to the skill's files, if they were asked for."""
    previous_tag: str | None = None
    tag: str | None = None
    is_downgrade: bool = False


@dataclass(frozen=True)
class Bumped:
    """The pins that moved, of the `count` that were found."""

    pins: Sequence[MovedPin]
    count: int
    dry_run: bool


@disk_errors()
def bump_pins(
    files: StrPath | Sequence[StrPath],
    *,
    rev: str | None = None,
    with_diffs: bool = False,
    allow_hidden_text: bool = False,
    options: Options = _DEFAULT,
    library: Library | None = None,
) -> Bumped:
    """Moves each pin in `files` whose skill has changed. If some cannot be moved, raises `PartialFailure`."""
    library = library or Library()
    files = [files] if isinstance(files, str | os.PathLike) else files
    override = Comment(Revision.parse(rev).text, is_certain=True) if rev is not None else None
    scanned_files = _read(files, library)
    pins = [pin for _, found in scanned_files for pin in found.pins]
    lookups = {pin: Lookup(pin.span.text, override or pin.comment) for pin in pins}
    approvals = SourceApprovals(Workspace.find(library.settings, None, is_global=False), options.agrees)
    moved: list[MovedPin] = []
    faults: list[Fault] = []
    with library.session() as session, session.trusted_origins.asking(options.agrees):
        outcomes = find_changes(
            session, lookups.values(), approvals.require_approval, allow_hidden_text=allow_hidden_text
        )
        outcomes |= _refusals(outcomes, library, options)
        plans = []
        for file, found in scanned_files:
            moves, pin_faults = _moves_in(file.path, {pin: outcomes.get(lookups[pin]) for pin in found.pins})
            faults += pin_faults
            described = [_describe(file.path, pin, move, with_diffs) for pin, move in moves.items()]
            plans.append((file, found, moves, described))
    # Closing the session writes to the cache, which can fail. No file may have changed by then.
    for file, found, moves, described in plans:
        changes = edits_for(found, moves)
        try:
            if changes and not options.dry_run:
                file.rewrite(changes)
        except SkillError as error:
            faults += error.faults
            continue
        for line, text in cautions(found, moves, changes):
            library.warn(f"{file.path}:{line}: {text}")
        moved += described
    result = Bumped(moved, len(pins), options.dry_run)
    if faults:
        raise PartialFailure(faults, result)
    return result


def _read(files: Sequence[StrPath], library: Library) -> list[tuple[TextFile, Scan]]:
    """Reads and scans each file once, by however many names it is given."""
    scanned_files = {}
    for name in files:
        real = os.path.realpath(absolute(name))
        path = Path(name)
        if path.name == lockfile.FILENAME:
            library.warn(f"{path} is left as it is. {command_hint('update')} moves its pins.")
        elif real not in scanned_files:
            file = TextFile.read(path, library.settings.limits)
            scanned_files[real] = (file, scan(file.text()))
    for file, found in scanned_files.values():
        for line in found.unread_lines:
            library.warn(f"{file.path}:{line} is left as it is. Only a whole pin, as `fetch` prints it, can move.")
    return list(scanned_files.values())


def _refusals(
    outcomes: Mapping[Lookup, Change | SkillError], library: Library, options: Options
) -> dict[Lookup, SkillError]:
    """Reports what the new skills can do. Returns an error for each that needs consent, and has not got it."""
    changes = {lookup: change for lookup, change in outcomes.items() if isinstance(change, Change)}
    # Pins that are spelled differently need one review if they go from the same files to the same pin.
    keys = {lookup: (change.old_digest, change.version.text) for lookup, change in changes.items()}
    distinct = {keys[lookup]: replace(change, name=slug(change.name)) for lookup, change in changes.items()}
    for change in distinct.values():
        review.warn_of_risks(change, library.warn)
    refusal = None if options.dry_run else review.ask_consent(list(distinct.values()), (), options.agrees)
    for change in distinct.values():
        if not (refusal and change.autoruns):
            review.warn_of_gains(change, library.warn)
    return {lookup: refusal.error for lookup, key in keys.items() if refusal and distinct[key].autoruns}


def _moves_in(
    path: Path, outcomes: Mapping[WrittenPin, Change | SkillError | None]
) -> tuple[dict[WrittenPin, Change], list[Fault]]:
    """Returns the moves of one file's pins, and a fault for each pin that failed."""
    moves = {}
    faults = []
    for pin, outcome in outcomes.items():
        try:
            if isinstance(outcome, SkillError):
                raise SkillError.of(outcome.faults)
            if outcome:
                check_own_digest(pin, outcome)
                moves[pin] = outcome
        except SkillError as error:
            code = Code.CONFIG_INVALID if error.code == Code.INVALID_ARGUMENTS else error.code  # The file is at fault.
            place = {"file": str(path), "file_line": pin.line}
            message = f"{path}:{pin.line}: {error.message}"
            faults.append(Fault(code, message, error.hint, error.detail | place))
    return moves, faults


def _describe(path: Path, pin: WrittenPin, change: Change, with_diffs: bool) -> MovedPin:
    return MovedPin(
        path=path,
        line=pin.line,
        name=change.name,
        previous=redact(pin.span.text),
        pin=redact(moved_pin(pin, change)),
        sha256=change.version.sha256,
        files=change.files if with_diffs else [],
        previous_tag=change.old.tag if change.old else None,
        tag=change.version.tag,
        is_downgrade=change.is_downgrade,
    )

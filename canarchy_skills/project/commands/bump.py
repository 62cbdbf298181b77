"""`bump`: moves the pins in any text file to what their sources have now. A pin that fails does not stop others."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from canarchy_skills.config import Settings
from canarchy_skills.disk.files import StrPath, absolute
from canarchy_skills.library import Library
from canarchy_skills.model.errors import PartialFailure, disk_errors
from canarchy_skills.model.revision import Revision
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.install.changes import Options
from canarchy_skills.project.workspace import SourceApprovals, Workspace
from canarchy_skills.updates.bump import FileUpdate, Lookup, MovedPin, find_changes, refusals
from canarchy_skills.updates.written_pins import Comment, TextFile

_DEFAULT = Options()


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
    text_files = _read(files, library)
    pins = [pin for file in text_files for pin in file.scan.pins]
    lookups = {pin: Lookup(pin.span.text, override or pin.comment, pin.distant_range) for pin in pins}
    approvals = SourceApprovals(Workspace.find(library.settings, None, is_global=False), options.agrees)
    with (
        library.session() as session,
        session.trusted_origins.asking(options.agrees, library.warn, dry_run=options.dry_run),
    ):
        outcomes = find_changes(
            session, lookups.values(), approvals.require_approval, allow_hidden_text=allow_hidden_text
        )
        outcomes |= refusals(outcomes, library.warn, None if options.dry_run else options.agrees)
        updates = []
        for file in text_files:
            own = {pin: outcomes[lookups[pin]] for pin in file.scan.pins if lookups[pin] in outcomes}
            updates.append(FileUpdate(file, own, with_diffs=with_diffs))
    # Closing the session writes to the cache, which can fail. No file may have changed by then.
    for update in updates:
        update.apply(library.warn, dry_run=options.dry_run)
    result = Bumped([pin for update in updates for pin in update.moved], len(pins), options.dry_run)
    if faults := [fault for update in updates for fault in update.faults]:
        raise PartialFailure(faults, result)
    return result


def _read(names: Sequence[StrPath], library: Library) -> list[TextFile]:
    """Reads each file once, by however many names it is given."""
    files = {}
    for name in names:
        real = os.path.realpath(absolute(name))
        path = Path(name)
        if path.name == lockfile.FILENAME:
            update = _workspace_of(Path(real), library.settings).command("update")
            library.warn(f"{path} is left as it is. Run {update} to move its pins.")
        elif real not in files:
            files[real] = TextFile(path, library.settings.limits)
    for file in files.values():
        for line in file.scan.unread_lines:
            library.warn(f"{file.path}:{line} is left as it is. Only a whole pin, as `fetch` prints it, can move.")
    return list(files.values())


def _workspace_of(lock: Path, settings: Settings) -> Workspace:
    """Returns the workspace whose lock is at this real path."""
    is_global = lock.parent == settings.config_file.parent.resolve()
    return Workspace.find(settings, None if is_global else lock.parent, is_global)

"""Merges the two sides of a skills.lock that Git left in conflict, skill by skill.

Git merges by lines, so its markers cut through tables and mix them. Each side is therefore read as a whole file,
from Git's index. Only where that has none are the sides rebuilt from the markers.
"""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from dulwich.index import ConflictedIndexEntry
from dulwich.objects import ObjectID
from dulwich.repo import Repo

from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.revision import short
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.history import open_history
from canarchy_skills.project.files.lockfile import Choices, Lock, LockEntry
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.workspace import Workspace

_MARKER = re.compile(rb"(<{7,}|\|{7,}|={7,}|>{7,})(?: (.*))?")
_TABLE = re.compile(rb"(?m)^(?=\[\[skill\]\])")
_REVISION = re.compile(rb'(?m)^revision = "(.*)"')

_Part = Literal["both", "ours", "base", "theirs"]
_PART_AFTER: dict[bytes, _Part] = {b"<": "ours", b"|": "base", b"=": "theirs", b">": "both"}


class _Line(NamedTuple):
    """A line of the conflicted file that is no marker."""

    text: bytes
    part: _Part
    conflict: int | None
    """The number of the conflict that it is in. None if Git merged it cleanly."""


def merged(
    workspace: Workspace, manifest: ProjectManifest, conflicted: bytes, choices: Choices
) -> tuple[Lock, frozenset[str], list[LockEntry]]:
    """Returns a lock with every skill of either side, their followed sources, and the entries that it was chosen from.

    The resolver then drops the skills that skills.toml does not ask for.
    """
    from_git = _sides_in_index(workspace, conflicted)
    base, ours, theirs = from_git or (
        None,
        _side(workspace, conflicted, "ours"),
        _side(workspace, conflicted, "theirs"),
    )
    entries = _entries(workspace, ours) + _entries(workspace, theirs)
    # Where two skills have one revision, the markers can give one the other's `sha256`.
    if not from_git and len({(entry.pin, entry.sha256) for entry in entries}) > len({entry.pin for entry in entries}):
        raise _mixed_error(workspace)
    base_lock = lockfile.parse(workspace, base)
    manifest = manifest.with_followed(lockfile.followed(workspace, entries))
    gone = {name for side in (ours, theirs) for name in _gone_from(workspace, manifest, base_lock, side)}
    kept = [entry for entry in entries if not (entry.followed and entry.name in gone)]
    candidates = _candidates_by_name(manifest, kept, base_lock)
    lock = _chosen(workspace, candidates, choices, _labels(conflicted))
    if not from_git:
        _require_every_pin(workspace, manifest, lock)
    return lock, _follows(workspace, ours) | _follows(workspace, theirs), entries


def _gone_from(workspace: Workspace, manifest: ProjectManifest, base: Lock, side: bytes) -> list[str]:
    """Returns the followed skills that one side's update removed. skills.toml cannot say, as it never named them."""
    names = {entry.name for entry in _entries(workspace, side)}
    follows = [follow for follow in manifest.follows if follow.label in _follows(workspace, side)]
    return [name for follow in follows for name in manifest.members(follow) if name in base and name not in names]


def _follows(workspace: Workspace, side: bytes) -> frozenset[str]:
    return lockfile.follows_in(workspace, _TABLE.split(side)[0])


def _sides_in_index(workspace: Workspace, conflicted: bytes) -> tuple[bytes | None, bytes, bytes] | None:
    """Returns the base, our side and theirs, if Git's index still has them."""
    try:
        with open_history(workspace) as history:
            ids = _merged_blobs(history.repo, history.name_of(workspace.root / lockfile.FILENAME))
            base, ours, theirs = (history.object(blob).as_raw_string() if blob else None for blob in ids)
    except Exception:  # dulwich has many errors for a repository that it cannot read, and the markers will do.
        return None
    if not ours or not theirs:
        return None
    versions = [ours, theirs, base or b""]
    if any(map(lockfile.has_conflict, versions)):
        return None  # After a criss-cross merge, the base has markers of its own.
    if not {*_REVISION.findall(conflicted)} <= {*_REVISION.findall(b"\n".join(versions))}:
        return None  # These are from another merge.
    return base, ours, theirs


def _merged_blobs(repo: Repo, name: bytes) -> list[ObjectID | None]:
    """Returns the ids of a file's base, of our side and of theirs."""
    entry = repo.open_index()[name]
    if isinstance(entry, ConflictedIndexEntry):
        return [stage.sha if stage else None for stage in (entry.ancestor, entry.this, entry.other)]
    # `git add` moves them to the index's "resolve undo" extension, which dulwich does not parse. A record there is
    # the path, three modes, and a binary id for each mode that is not 0.
    index = Path(repo.index_path()).read_bytes()
    record = re.search(rb"(?s)REUC.*?" + re.escape(name) + rb"\0(\d+)\0(\d+)\0(\d+)\0", index)
    if not record:
        return [None, None, None]
    ids = io.BytesIO(index[record.end() :])
    size = len(entry.sha) // 2
    return [None if mode == b"0" else ObjectID(ids.read(size).hex().encode()) for mode in record.groups()]


def _side(workspace: Workspace, conflicted: bytes, side: _Part) -> bytes:
    """Rebuilds one side from the markers. Raises if they may give a skill another's pin.

    Git can take one skill's table for an edit of another's, as they share their `source_ref`. If it then merges the
    lines on one side of that cleanly, a table's `ref` and its `subpath` are no longer in the same conflict.
    """
    lines = [line for line in _lines(conflicted) if line.part in ("both", side)]
    conflict_of_ref = None
    for line in lines:
        if line.text.startswith(b"ref = "):
            conflict_of_ref = line.conflict
        elif line.text.startswith(b"subpath = ") and line.conflict != conflict_of_ref:
            raise _mixed_error(workspace)
    return b"\n".join(line.text for line in lines)


def _lines(conflicted: bytes) -> Iterator[_Line]:
    part: _Part = "both"
    conflicts = 0
    width = 0  # Markers of another width belong to a conflict within the base.
    for text in conflicted.splitlines():
        marker = _MARKER.fullmatch(text)
        if marker and width in (0, len(marker[1])):
            width = len(marker[1])
            part = _PART_AFTER[text[:1]]
            if part == "ours":
                conflicts += 1
        else:
            yield _Line(text, part, None if part == "both" else conflicts)


def _labels(conflicted: bytes) -> tuple[str, str]:
    """Returns what the first conflict's markers call our side and theirs, such as `HEAD` and a branch."""
    found: dict[bytes, str] = {}
    for line in conflicted.splitlines():
        marker = _MARKER.fullmatch(line)
        if marker and marker[2]:
            found.setdefault(line[:1], marker[2].decode(errors="replace"))
    return found.get(b"<", "one side"), found.get(b">", "the other")


def _entries(workspace: Workspace, side: bytes) -> list[LockEntry]:
    """Reads one side a table at a time, since Git may have put both sides' tables for a new skill in it."""
    head, *tables = _TABLE.split(side)
    return [entry for table in tables for entry in lockfile.parse(workspace, head + table).values()]


def _candidates_by_name(
    manifest: ProjectManifest, entries: Sequence[LockEntry], base: Lock
) -> dict[str, list[LockEntry]]:
    """Returns, for each skill, the entry to keep, or both sides' if only the user can tell. Ours come first."""
    by_name: dict[str, list[LockEntry]] = {}
    for entry in entries:
        by_name.setdefault(entry.name, []).append(entry)
    candidates = {}
    for name in sorted(by_name):
        written = manifest.skills[name].ref if name in manifest.skills else manifest.dependencies.get(name, "")
        asked_for = [entry for entry in by_name[name] if entry.ref == redact(written)]
        ours, *others = asked_for or by_name[name]
        theirs = next((other for other in others if other.pin != ours.pin), ours)
        base_pin = base[name].pin if name in base else None
        if ours.pin == base_pin:
            candidates[name] = [theirs]
        elif theirs.pin == base_pin or ours.revision == theirs.revision:
            candidates[name] = [ours]
        else:
            candidates[name] = [ours, theirs]
    return candidates


def _chosen(
    workspace: Workspace, candidates: dict[str, list[LockEntry]], choices: Choices, labels: Sequence[str]
) -> Lock:
    """Returns one of each skill's candidates. Raises for those that `choices` does not settle."""
    lock = {}
    undecided = []
    keep = [text.partition("@") for text in choices.keep]
    for name, entries in candidates.items():
        starts = tuple(short(revision) for skill, _, revision in keep if skill == name and revision)
        kept = [entry for entry in entries if short(entry.revision).startswith(starts)]
        if len(entries) == 1:
            lock[name] = entries[0]
        elif len(kept) == 1:
            lock[name] = kept[0]
        elif choices.ask:
            lock[name] = entries[choices.ask(name, _descriptions(entries, labels))]
        else:
            undecided.append(entries)
    if undecided:
        raise _undecided_error(workspace, undecided, choices.keep, labels)
    return lock


def _require_every_pin(workspace: Workspace, manifest: ProjectManifest, lock: Lock) -> None:
    """Raises if the markers lack a skill. Git can drop a table that one side changed, and its pin would then move."""
    entries = lockfile.entries_for(lock, manifest.skills).values()
    dependencies = [name for entry in entries for name in entry.dependencies]
    missing = sorted({*manifest.skills, *dependencies} - lock.keys())
    if missing:
        message = f"The conflict in skills.lock has no pin for {', '.join(missing)}, and Git no longer has its sides."
        hint = "Copy each one's `[[skill]]` table into skills.lock, from the branch that has it."
        raise SkillError(Code.CONFLICT, message, hint, skills=missing)


def _descriptions(pair: Sequence[LockEntry], labels: Sequence[str]) -> list[str]:
    """Returns each side's revision, with Git's label for that side."""
    return [f"{short(entry.revision)} from {label}" for entry, label in zip(pair, labels, strict=True)]


def _mixed_error(workspace: Workspace) -> SkillError:
    message = "The conflict in skills.lock may mix the lines of two skills, and Git no longer has its sides."
    hint = f"Redo the merge, so that {workspace.command('sync')} can read both sides before you commit."
    return SkillError(Code.CONFLICT, message, hint)


def _undecided_error(
    workspace: Workspace, undecided: Sequence[Sequence[LockEntry]], keep: Sequence[str], labels: Sequence[str]
) -> SkillError:
    names = [pair[0].name for pair in undecided]
    moves = [f"{pair[0].name} ({', or '.join(_descriptions(pair, labels))})" for pair in undecided]
    decided = [text for text in keep if text.partition("@")[0] not in names]
    lines = ["Run one of these:"]
    choices = []
    for side in zip(*undecided, strict=True):
        pins = [f"{entry.name}@{short(entry.revision)}" for entry in side]
        choices += pins
        lines.append(workspace.command("sync", *(f"--keep={pin}" for pin in [*decided, *pins])))
    message = f"Both sides of the merge in skills.lock moved {', '.join(moves)}."
    return SkillError(Code.CONFLICT, message, "\n  ".join(lines), skills=names, choices=choices)

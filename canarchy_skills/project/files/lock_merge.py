"""Merges the two sides of a skills.lock that Git left in conflict, skill by skill."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.revision import short
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import Lock, LockEntry
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.workspace import Workspace

ChoosePin = Callable[[str, Sequence[str]], int]
"""Given a skill's name and a description of each side's pin, returns the position of the one to keep."""


class Choices(NamedTuple):
    """How to settle a skill that both sides moved."""

    keep: Sequence[str] = ()
    """Each is `NAME@REVISION`, where the revision may be cut short."""
    ask: ChoosePin | None = None


def merged(
    workspace: Workspace, manifest: ProjectManifest, conflicted: bytes, choices: Choices
) -> tuple[Lock, list[LockEntry]]:
    """Returns a lock with every skill of either side, and all the entries that it was chosen from.

    The resolver then drops the skills that skills.toml does not ask for.
    """
    from canarchy_skills.project.files import lock_sides  # It brings dulwich.

    from_git = lock_sides.from_index(workspace.root / lockfile.FILENAME, conflicted)
    if not from_git and lock_sides.may_mix_tables(conflicted):
        raise _mixed_error(workspace)
    sides = from_git or lock_sides.from_markers(conflicted)
    entries = _entries(workspace, sides.ours) + _entries(workspace, sides.theirs)
    if not from_git and _has_pin_with_two_digests(entries):
        raise _mixed_error(workspace)
    candidates = _candidates_by_name(manifest, entries, lockfile.parse(workspace, sides.base))
    lock = _chosen(workspace, candidates, choices, lock_sides.labels(conflicted))
    if not from_git:
        _require_every_pin(workspace, manifest, lock)
    return lock, entries


def _entries(workspace: Workspace, side: bytes) -> list[LockEntry]:
    """Reads one side a table at a time, since Git may have put both sides' tables for a new skill in it."""
    head, *tables = re.split(rb"(?m)^(?=\[\[skill\]\])", side)
    return [entry for table in tables for entry in lockfile.parse(workspace, head + table).values()]


def _has_pin_with_two_digests(entries: Sequence[LockEntry]) -> bool:
    """Whether a `sha256` has come from another skill's table, as it can where the two have one revision."""
    digests = {entry.pin: entry.sha256 for entry in entries}
    return any(digests[entry.pin] != entry.sha256 for entry in entries)


def _candidates_by_name(
    manifest: ProjectManifest, entries: Sequence[LockEntry], base: Lock
) -> dict[str, list[LockEntry]]:
    """Returns, for each skill, the entry to keep, or both sides' if only the user can tell. Ours come first."""
    by_name: dict[str, list[LockEntry]] = {}
    for entry in entries:
        by_name.setdefault(entry.name, []).append(entry)
    candidates = {}
    for name in sorted(by_name):
        ours, *others = _asked_for(manifest, by_name[name]) or by_name[name]
        theirs = next((other for other in others if other.pin != ours.pin), ours)
        base_pin = base[name].pin if name in base else None
        if ours.pin == base_pin:
            candidates[name] = [theirs]
        elif theirs.pin == base_pin or ours.revision == theirs.revision:
            candidates[name] = [ours]
        else:
            candidates[name] = [ours, theirs]
    return candidates


def _asked_for(manifest: ProjectManifest, entries: Sequence[LockEntry]) -> list[LockEntry]:
    """Returns those of one skill's entries that have the reference in skills.toml."""
    name = entries[0].name
    written = manifest.skills[name].ref if name in manifest.skills else manifest.dependencies.get(name, "")
    return [entry for entry in entries if entry.ref == redact(written)]


def _chosen(
    workspace: Workspace, candidates: dict[str, list[LockEntry]], choices: Choices, labels: Sequence[str]
) -> Lock:
    """Returns one of each skill's candidates. Raises for those that `choices` does not settle."""
    lock = {}
    undecided = []
    for name, entries in candidates.items():
        kept = [entry for entry in entries if any(_names_pin(text, entry) for text in choices.keep)]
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
        hint = (
            "Copy each `[[skill]]` table from the branch that has it. For a skill that is new, take its line out of "
            f"skills.toml, run {workspace.command('sync')}, and add it again."
        )
        raise SkillError(Code.CONFLICT, message, hint, skills=missing)


def _names_pin(text: str, entry: LockEntry) -> bool:
    name, _, revision = text.partition("@")
    return name == entry.name and bool(revision) and short(entry.revision).startswith(short(revision))


def _descriptions(pair: Sequence[LockEntry], labels: Sequence[str]) -> list[str]:
    """Returns each side's revision, with Git's label for that side."""
    return [f"{short(entry.revision)} from {label}" for entry, label in zip(pair, labels, strict=True)]


def _mixed_error(workspace: Workspace) -> SkillError:
    message = "The conflict in skills.lock may mix the lines of two skills, and Git no longer has its sides."
    sync = workspace.command("sync")
    hint = (
        f"Run {sync} in the checkout that made the merge, or merge again. Or else restore skills.lock from one "
        f"branch, copy in the `[[skill]]` tables that the other changed, and run {sync}."
    )
    return SkillError(Code.CONFLICT, message, hint)


def _undecided_error(
    workspace: Workspace, undecided: Sequence[Sequence[LockEntry]], keep: Sequence[str], labels: Sequence[str]
) -> SkillError:
    names = [pair[0].name for pair in undecided]
    moves = [f"{pair[0].name} ({', or '.join(_descriptions(pair, labels))})" for pair in undecided]
    decided = [text for text in keep if text.partition("@")[0] not in names]
    lines = ["Say which to keep:"]
    choices = []
    for side in zip(*undecided, strict=True):
        pins = [f"{entry.name}@{short(entry.revision)}" for entry in side]
        choices += pins
        lines.append(workspace.command("sync", *(f"--keep={pin}" for pin in [*decided, *pins])))
    message = f"Both sides of the merge in skills.lock moved {', '.join(moves)}."
    return SkillError(Code.CONFLICT, message, "\n  ".join(lines), skills=names, choices=choices)

"""Works out the new text of each pin that moves in one file, and of the digests that go with it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from canarchy_skills.bump.pins import Pin, Scan, Span, as_reference
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import PluginPath
from canarchy_skills.model.revision import DIGEST_PREFIX, TAGS
from canarchy_skills.updates.change import Change


def moved_pin(pin: Pin, change: Change) -> str:
    """Returns the pin at its new revision, spelled as it was."""
    address, _, _ = pin.span.text.rpartition("@")
    ref = as_reference(pin.span.text)
    new = change.version
    plugin = PluginPath.parse(new.pin.subpath)
    if plugin and plugin.entry and PluginPath.parse(ref.skill or ""):
        # An entry that is kept in another source has that source's commit at the end of its path.
        address = re.sub(r"/(?:[0-9a-f]{64}|[0-9a-f]{40})$", "", address)
        if plugin.remote_id:
            address += f"/{plugin.remote_id}"
    if ref.rev and ref.rev.kind == "digest":
        return f"{address}@{DIGEST_PREFIX}{new.sha256}"
    return f"{address}@{new.pin.start.revision}"


def check_own_digest(pin: Pin, change: Change) -> None:
    """Refuses to move a pin whose `--sha256` is not its own. That check fails today, and must not be made to pass."""
    if pin.digest and change.old_digest not in ("", pin.digest.text.lower()):
        message = f"Its --sha256 is {pin.digest.text}, and the pinned skill has {change.old_digest}."
        raise SkillError(Code.INTEGRITY_MISMATCH, message, "Correct the one that is wrong.")


def edits_for(scan: Scan, moves: Mapping[Pin, Change]) -> dict[Span, str]:
    """Returns the new text for each span of a file that changes."""
    new_digests = _new_digests(scan, moves)
    edits = {span: new_digests[span.text.lower()] for span in scan.loose_digests if span.text.lower() in new_digests}
    for pin, change in moves.items():
        edits[pin.span] = moved_pin(pin, change)
        if pin.digest and pin.digest.text.lower() != change.version.sha256:
            edits[pin.digest] = change.version.sha256
    return edits


def cautions(scan: Scan, moves: Mapping[Pin, Change], edits: Mapping[Span, str]) -> Iterator[tuple[int, str]]:
    """Yields a line and a warning for each digest or comment that may no longer fit a pin that moves."""
    changed = {span.text.lower() for span in scan.loose_digests if span in edits}
    left = {span.text.lower() for span in scan.loose_digests} - changed
    for pin, change in moves.items():
        name = change.name
        new = change.version
        old_digest = change.old_digest
        may_be_checked = pin.has_sha256_option or scan.has_variable_sha256 or (not old_digest and bool(left))
        is_unaccounted = may_be_checked and not pin.digest and old_digest not in changed
        may_be_stale = is_unaccounted or old_digest in left
        if may_be_stale and old_digest != new.sha256:
            yield pin.line, f"If a variable holds the digest of {name}, set it to {new.sha256}."
        if pin.comment and new.pin.source.kind == "git" and pin.comment.rev != str(new.follows):
            followed = str(new.follows or "the default branch").removeprefix(TAGS)
            yield pin.line, f"{name} follows {followed}, and not {pin.comment.rev}, which its comment says."


def _new_digests(scan: Scan, moves: Mapping[Pin, Change]) -> dict[str, str]:
    """Returns the new digest for each old one, where every pin of that skill in the file agrees on it."""
    staying = {pin.span.text.rpartition("@")[0] for pin in scan.pins if pin not in moves}
    outcomes: dict[str, set[str]] = {}
    for pin, change in moves.items():
        if old_digest := change.old_digest:
            outcomes.setdefault(old_digest, set()).add(change.version.sha256)
            if pin.span.text.rpartition("@")[0] in staying:
                outcomes[old_digest].add(old_digest)
    return {old: min(new) for old, new in outcomes.items() if len(new) == 1 and old not in new}

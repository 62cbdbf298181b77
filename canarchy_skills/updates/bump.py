"""Moves the pins that a text file has: what each follows, where `advance` takes it, and the file's new text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

from canarchy_skills.formats.releases import Release, is_in_range
from canarchy_skills.library.fetch import Request, fetch_by_key
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.releases import has_release, newer_release, release_at
from canarchy_skills.library.session import Session
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, Failures, Fault, LimitExceeded, SkillError, unwrap
from canarchy_skills.model.paths import DefinitionPath, slug
from canarchy_skills.model.protocols import Confirm, Warn
from canarchy_skills.model.revision import DIGEST_PREFIX, TAGS, Revision, is_range
from canarchy_skills.model.source import Source
from canarchy_skills.model.wording import command_hint
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference, format_reference
from canarchy_skills.updates.advance import Gone, Moved, Outcome, Relocated, Tracked, advance
from canarchy_skills.updates.change import Change, PinnedVersion
from canarchy_skills.updates.file_diff import FileDiff
from canarchy_skills.updates.review import review
from canarchy_skills.updates.written_pins import Comment, Span, TextFile, WrittenPin, as_reference

# A pin that fails in one of these ways is left as it is: the next try may show that its skill has not changed.
_TRANSIENT = (Code.FETCH_FAILED, Code.AUTH_FAILED, Code.CACHE_MISS, Code.IO_FAILED)


class Lookup(NamedTuple):
    """A pin to look up, and the comment that says which branch, tag or range it follows."""

    pin: str
    comment: Comment | None
    distant_range: str | None
    """As in `WrittenPin`."""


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

    @classmethod
    def of(cls, path: Path, pin: WrittenPin, change: Change, with_diffs: bool) -> Self:
        previous = redact(pin.span.text)
        moved = redact(_moved_pin(pin, change))
        files = change.files if with_diffs else []
        digest = change.version.sha256
        return cls(path, pin.line, change.name, previous, moved, digest, files, *change.tags, change.is_downgrade)


class FileUpdate:
    """The moves of one file's pins, and a fault for each pin that failed."""

    def __init__(self, file: TextFile, outcomes: Mapping[WrittenPin, Change | SkillError], *, with_diffs: bool) -> None:
        self._file = file
        self._moves: dict[WrittenPin, Change] = {}
        self.faults: list[Fault] = []
        for pin, outcome in outcomes.items():
            if isinstance(outcome, SkillError):
                self._fail(pin, outcome)
            elif pin.digest and outcome.old_digest not in ("", pin.digest.text.lower()):
                # That check fails today, and must not be made to pass.
                message = f"Its --sha256 is {pin.digest.text}, and the pinned skill has {outcome.old_digest}."
                hint = f"If the pin is right, use {outcome.old_digest}."
                self._fail(pin, SkillError(Code.INTEGRITY_MISMATCH, message, hint))
            else:
                self._moves[pin] = outcome
        self.moved = [MovedPin.of(file.path, pin, change, with_diffs) for pin, change in self._moves.items()]

    def apply(self, warn: Warn, *, dry_run: bool) -> None:
        """Rewrites the file, and warns of what may no longer fit. If it cannot be written, no pin has moved."""
        edits = self._edits()
        try:
            if edits and not dry_run:
                self._file.rewrite(edits)
        except SkillError as error:
            self.faults += error.faults
            self.moved = []
            return
        for line, text in self._cautions(edits):
            warn(f"{self._file.path}:{line}: {text}")

    def _fail(self, pin: WrittenPin, error: SkillError) -> None:
        path = self._file.path
        code = Code.CONFIG_INVALID if error.code == Code.INVALID_ARGUMENTS else error.code  # The file is at fault.
        detail = error.detail | {"file": str(path), "file_line": pin.line}
        self.faults.append(Fault(code, f"{path}:{pin.line}: {error.message}", error.hint, detail))

    def _edits(self) -> dict[Span, str]:
        """Returns the new text for each span that changes."""
        new_digests = self._new_digests()
        loose = {span: span.text.lower() for span in self._file.scan.loose_digests}
        edits = {span: new_digests[digest] for span, digest in loose.items() if digest in new_digests}
        for pin, change in self._moves.items():
            edits[pin.span] = _moved_pin(pin, change)
            if pin.digest and pin.digest.text.lower() != change.version.sha256:
                edits[pin.digest] = change.version.sha256
        return edits

    def _new_digests(self) -> dict[str, str]:
        """Returns the new digest for each old one, where every pin of that skill in the file agrees on it."""
        staying = {pin.address for pin in self._file.scan.pins if pin not in self._moves}
        outcomes = defaultdict(set)
        for pin, change in self._moves.items():
            outcomes[change.old_digest].add(change.old_digest if pin.address in staying else change.version.sha256)
        return {old: min(new) for old, new in outcomes.items() if old and len(new) == 1 and old not in new}

    def _cautions(self, edits: Mapping[Span, str]) -> Iterator[tuple[int, str]]:
        """Yields a line and a warning for each digest or comment that may no longer fit a pin that moves."""
        scan = self._file.scan
        changed = {span.text.lower() for span in scan.loose_digests if span in edits}
        left = {span.text.lower() for span in scan.loose_digests} - changed
        for pin, change in self._moves.items():
            new = change.version
            old_digest = change.old_digest
            may_be_checked = pin.has_sha256_option or scan.has_variable_sha256 or (not old_digest and bool(left))
            is_unaccounted = may_be_checked and not pin.digest and old_digest not in changed
            if (is_unaccounted or old_digest in left) and old_digest != new.sha256:
                yield pin.line, f"If a variable has the digest of {change.name}, set it to {new.sha256}."
            if pin.comment and new.pin.source.kind == "git" and pin.comment.rev != str(new.follows):
                followed = str(new.follows or "the default branch").removeprefix(TAGS)
                yield pin.line, f"{change.name} follows {followed}, and not {pin.comment.rev}, which its comment says."


def find_changes(
    session: Session,
    lookups: Iterable[Lookup],
    require_approval: Callable[[Iterable[Source]], None],
    *,
    allow_hidden_text: bool,
) -> dict[Lookup, Change | SkillError]:
    """Returns the change of each pin that moves, and an error where that cannot be known. The pins share requests.

    `require_approval` raises for a local source that the user has not agreed to read.
    """
    errors = Failures[Lookup]()
    refs = errors.map(as_reference, {lookup: lookup.pin for lookup in lookups})
    pinned = fetch_by_key(session, {lookup: Request(ref, allow_hidden_text=True) for lookup, ref in refs.items()})
    pins = {}
    for lookup, ref in refs.items():
        with errors.catching(lookup):
            old = _old_version(ref, pinned[lookup], require_approval)
            pins[lookup] = _OldPin(session, old, lookup, allow_hidden_text)
    changes = {}
    tracked = {lookup: pin.tracked for lookup, pin in pins.items()}
    for lookup, outcome in advance(session, tracked, partial(fetch_by_key, session)).items():
        with errors.catching(lookup):
            if change := pins[lookup].change(unwrap(outcome)):
                changes[lookup] = change
    staying = {lookup: pin for lookup, pin in pins.items() if lookup not in changes and lookup not in errors}
    unreleased = {lookup: request for lookup, pin in staying.items() if (request := pin.unreleased_request())}
    for lookup, latest in fetch_by_key(session, unreleased).items():
        staying[lookup].warn_if_differs(latest, session.warn)
    return {**changes, **errors}


def refusals(
    outcomes: Mapping[Lookup, Change | SkillError], warn: Warn, confirm: Confirm | None
) -> dict[Lookup, SkillError]:
    """Reviews the changes, and returns an error for each that needs consent and has not got it."""
    changes = {lookup: change for lookup, change in outcomes.items() if isinstance(change, Change)}
    # Pins that are spelled differently need one review if they go from the same files to the same pin.
    keys = {lookup: (change.old_digest, change.version.text) for lookup, change in changes.items()}
    distinct = {keys[lookup]: replace(change, name=slug(change.name)) for lookup, change in changes.items()}
    refusal = review(list(distinct.values()), warn, confirm)
    return {lookup: refusal.error for lookup, key in keys.items() if refusal and distinct[key].autoruns}


def _moved_pin(pin: WrittenPin, change: Change) -> str:
    """Returns the pin at its new revision, spelled as it was."""
    address = pin.address
    ref = as_reference(pin.span.text)
    new = change.version
    path = DefinitionPath.parse(new.pin.subpath)
    if path and path.entry and DefinitionPath.parse(ref.skill or ""):
        # An entry that is kept in another source has that source's commit at the end of its path.
        address = re.sub(r"/(?:[0-9a-f]{64}|[0-9a-f]{40})$", "", address)
        if path.remote_id:
            address += f"/{path.remote_id}"
    if ref.rev and ref.rev.kind == "digest":
        return f"{address}@{DIGEST_PREFIX}{new.sha256}"
    return f"{address}@{new.pin.start.revision}"


def _old_version(
    ref: Reference, pinned: Fetched | SkillError, require_approval: Callable[[Iterable[Source]], None]
) -> PinnedVersion:
    """Returns what a pin gives or, after a forced push or a new upload of an archive, what its text says."""
    if not ref.source or not ref.rev or ref.tail:
        hint = f"Run {command_hint('fetch', ref.text, '--print', 'pin')} to get one."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{ref.text} is not a pin.", hint)
    if isinstance(pinned, Fetched):
        return PinnedVersion.of(pinned)
    if pinned.code in _TRANSIENT:
        raise pinned
    try:
        require_approval([ref.source])  # A stranger may have guessed the path of a local source.
    except SkillError as error:
        message = f"The pin does not match {ref.source.address}, which is on this machine and outside the project."
        hint = "If you trust the file with what is there now, pass --yes."
        raise SkillError(error.code, message, hint, **error.detail) from None
    digest = ref.rev.text.removeprefix(DIGEST_PREFIX) if ref.rev.kind == "digest" else ""
    return PinnedVersion(Pin(ref.source, ref.skill or "", ref.rev.text), ref.source.address, digest, lambda: None)


class _OldPin:
    """A pin in a file: what it follows, and the change that an outcome means for it."""

    def __init__(self, session: Session, old: PinnedVersion, lookup: Lookup, allow_hidden_text: bool) -> None:
        self._limits = session.limits
        self._old = old
        self._has_comment = bool(lookup.comment or lookup.distant_range)
        self._start = old.pin.start
        self._opened = session.open(self._start.source)
        self._is_git = self._start.source.kind == "git"
        follows = Request(old.pin.following(self._followed(lookup)), allow_hidden_text=allow_hidden_text)
        skill = old.fetch()  # A pin that does not fetch cannot be kept, and takes whatever is there.
        self.tracked = Tracked(slug(skill.name), old, follows) if skill else Tracked("", None, follows)

    def change(self, outcome: Outcome) -> Change | None:
        """Returns None if the pin stays."""
        if isinstance(outcome, Gone | Relocated):
            raise self._left_error(outcome)
        # A script gets only the skill's files, so no other reason concerns it.
        if not isinstance(outcome, Moved) or outcome.reason not in ("content", "commit-gone"):
            return None
        name = outcome.latest.name
        new = PinnedVersion.of(outcome.latest)._replace(follows=self.tracked.follows.ref.rev)
        if self._is_git and not new.follows:
            self._require_default_branch(name, new.pin)
        if not self._is_git or self._opened.is_offline:
            return Change(name, self._old, new, self._limits, outcome.reason)
        old = self._old._replace(tag=self._release.tag if self._release else None)
        return Change(name, old, new, self._limits, outcome.reason, bool(new.follows) and self._is_later_than(new))

    def unreleased_request(self) -> Request | None:
        """Returns the request for the default branch's version, if the pin follows releases only by being at one."""
        if self._has_comment or not self.tracked.follows.ref.rev:
            return None
        return Request(self._old.pin.following(None), allow_hidden_text=True)

    def warn_if_differs(self, latest: Fetched | SkillError, warn: Warn) -> None:
        """Warns if the default branch has other files, or no such skill."""
        differs = latest.sha256 != self._old.sha256 if isinstance(latest, Fetched) else latest.code == Code.NOT_FOUND
        if differs:
            release = str(self.tracked.follows.ref.rev).removeprefix(TAGS)
            warn(
                f"{self.tracked.name} stays as in {release}, its newest release, though the default branch differs. "
                "To follow that branch, put `# @HEAD` after the pin."
            )

    @cached_property
    def _release(self) -> Release | None:
        return None if self._opened.is_offline else release_at(self._opened, self._start.path, self._start.revision)

    def _followed(self, lookup: Lookup) -> Revision | None:
        """Returns what the comment names, or else the newest release if the pin is of one. None is the default."""
        if not self._is_git:
            return None
        opened = self._opened
        _, comment, distant_range = lookup
        if comment and (comment.is_certain or opened.has_ref(comment.rev)):
            return Revision.parse(comment.rev)
        release = self._release
        if comment and is_range(Revision.of(comment.rev)):  # It may be about another program, so it must fit the pin.
            rev = comment.rev
            fits = is_in_range(release.tag, rev) if release else has_release(opened, self._start.path, rev)
            if fits:
                return Revision.parse(rev)
        if release and distant_range and is_in_range(release.tag, distant_range):
            return Revision.parse(distant_range)
        return Revision.of(TAGS + opened.releases().successor(release).tag) if release else None

    def _left_error(self, outcome: Gone | Relocated) -> SkillError:
        choices = []
        hint = "Remove the pin from that line."
        if isinstance(outcome, Relocated):
            choices = [format_reference(self._start.source.address, path, outcome.rev) for path in outcome.paths]
            commands = " or ".join(command_hint("fetch", choice, "--print", "pin") for choice in choices)
            hint = f"It seems to have moved. For its new pin, run {commands}."
        ref = self.tracked.follows.ref
        message = f"{self.tracked.name} is no longer at {ref.text}. Its pin still gives the old files."
        return SkillError(Code.NOT_FOUND, message, hint, choices=choices)

    def _require_default_branch(self, name: str, new: Pin) -> None:
        """Raises if the pin may not be from the default branch, which has `new`. Too long a history passes."""
        if self._opened.is_offline:
            message = f"Offline, we cannot tell whether the pin of {name} follows releases or the default branch."
            raise SkillError(Code.CACHE_MISS, message, "Say what to follow with --rev.")
        old = self._old.pin
        if not self.tracked.old or old.route or old.source.identity != new.source.identity:
            return
        with suppress(LimitExceeded):
            if not self._opened.is_ancestor(old.revision, new.revision) and self._opened.is_reachable(old.revision):
                message = f"The pin of {name} is not from the default branch, so moving it there could undo changes."
                raise SkillError(Code.AMBIGUOUS, message, "Put `# branch: NAME` after the pin to say what it follows.")

    def _is_later_than(self, new: PinnedVersion) -> bool:
        """Whether moving to `new` is a downgrade: by their releases, or else by their history."""
        release = Release.of(new.tag) if new.tag else None
        if self._release and release and self._release.series == release.series:
            return self._release.is_after(release)
        opened = self._opened
        commit = new.pin.start.revision
        newer = newer_release(opened, new.tag) if new.tag else None
        marks = [commit, opened.refs()[TAGS + newer.tag]] if newer else [commit]
        try:
            if opened.is_ancestor(self._start.revision, commit):
                return False
            return any(opened.is_ancestor(mark, self._start.revision) for mark in marks)
        except SkillError as error:
            if error.code not in (Code.LIMIT_EXCEEDED, Code.REVISION_NOT_FOUND):
                raise
            return False  # Too long a history, or a lost commit.

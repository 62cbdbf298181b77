"""Finds what each pin would move to. All the pins share their requests."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Literal, NamedTuple

from canarchy_skills.bump import following
from canarchy_skills.bump.comments import Comment
from canarchy_skills.bump.pins import without_variable_login
from canarchy_skills.library import Library
from canarchy_skills.library.fetch import Request
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.releases import release_at
from canarchy_skills.model.errors import AmbiguousRevision, Code, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.reference import Reference, at_revision, format_reference, parse
from canarchy_skills.model.revision import DIGEST_PREFIX, Revision
from canarchy_skills.model.source import Source
from canarchy_skills.model.text.wording import command_hint
from canarchy_skills.project.approvals import SourceApprovals
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.resolve import moves
from canarchy_skills.references.pin import Pin

# A pin that fails in one of these ways is left as it is: the next try may show that its skill has not changed.
_TRANSIENT = (Code.FETCH_FAILED, Code.AUTH_FAILED, Code.CACHE_MISS, Code.IO_FAILED)


class Lookup(NamedTuple):
    """A pin to look up, and the comment that says which branch, tag or range it follows."""

    pin: str
    comment: Comment | None


class Move(NamedTuple):
    """A pin that is behind."""

    ref: Reference
    old: Fetched | None
    """None if the source has it no more, as after a forced push or a new upload of an archive."""
    new: Fetched
    followed: Revision | None
    old_tag: str | None = None
    """The release that the pin was of, if any."""
    is_downgrade: bool = False

    @property
    def revision(self) -> str:
        """What goes after the `@`."""
        if self.ref.rev and self.ref.rev.kind == "digest":
            return DIGEST_PREFIX + self.new.sha256
        return self.new.parsed_pin.start.revision

    @property
    def old_digest(self) -> str | None:
        if self.old:
            return self.old.sha256
        rev = self.ref.rev
        return rev.text.removeprefix(DIGEST_PREFIX) if rev and rev.kind == "digest" else None


Outcome = Move | SkillError | None
"""None is for a pin that stays."""

_Place = Literal["behind", "elsewhere", "lost"]
"""Where a pin's commit is: in the history of what the pin follows, only on another branch or tag, or on none."""


class Upstream:
    """Compares pins with what their sources have now."""

    def __init__(self, library: Library, approvals: SourceApprovals, *, allow_hidden_text: bool) -> None:
        self._library = library
        self._approvals = approvals
        self._allow_hidden_text = allow_hidden_text
        self._place = cache(self._ask_for_place)

    def outcomes(self, lookups: Iterable[Lookup]) -> dict[Lookup, Outcome]:
        """Returns the move of each pin, or why that cannot be known."""
        outcomes: dict[Lookup, Outcome] = {}
        refs = {}
        for lookup in dict.fromkeys(lookups):
            try:
                refs[lookup] = parse(without_variable_login(lookup.pin))
            except SkillError as error:
                outcomes[lookup] = error
        pinned = self._fetch({lookup: Request(ref, allow_hidden_text=True) for lookup, ref in refs.items()})
        requests = {}
        for lookup, old in pinned.items():
            try:
                requests[lookup] = self._request_for_latest(refs[lookup], old, lookup.comment)
            except SkillError as error:
                outcomes[lookup] = error
        for lookup, latest in self._fetch(requests).items():
            try:
                outcomes[lookup] = self._compare(refs[lookup], pinned[lookup], requests[lookup].ref, latest)
            except SkillError as error:
                outcomes[lookup] = error
        return outcomes

    def _fetch(self, requests: Mapping[Lookup, Request]) -> dict[Lookup, Fetched | SkillError]:
        """Fetches each distinct request once. Each source is a batch, so that a dead one does not split the others."""
        by_source: dict[Source | None, list[Request]] = {}
        for request in dict.fromkeys(requests.values()):
            by_source.setdefault(request.ref.source, []).append(request)
        results: dict[Request, Fetched | SkillError] = {}
        for batch in by_source.values():
            results.update(zip(batch, self._library.fetch_each(batch), strict=True))
        return {lookup: results[request] for lookup, request in requests.items()}

    def _request_for_latest(self, ref: Reference, old: Fetched | SkillError, comment: Comment | None) -> Request:
        if not ref.source or ref.tail:
            raise SkillError(Code.INVALID_ARGUMENTS, f"{ref.text} is not a pin.", "`skills fetch` prints the pin.")
        if isinstance(old, SkillError):
            if old.code in _TRANSIENT:
                raise old
            self._require_approval(ref.source)
        path = Pin(ref.source, ref.skill, str(ref.rev)).path if ref.skill else None
        if isinstance(old, Fetched):
            path = old.parsed_pin.start.path
        rev = None
        if ref.source.kind == "git":
            with self._library.session() as operation:
                rev = following.followed(operation, ref.source, path or "", str(ref.rev), comment)
        text = format_reference(ref.source.address, path, rev)
        latest = Reference(text, at_revision(ref.source, rev), skill=path, rev=rev)
        return Request(latest, allow_hidden_text=self._allow_hidden_text)

    def _require_approval(self, source: Source) -> None:
        """Asks before reading a local source whose pin does not fetch, as a stranger may have guessed its path."""
        try:
            self._approvals.require_approval([source])
        except SkillError as error:
            message = f"The pin does not match {source.address}, which is on this machine and outside the project."
            hint = "If you trust the file with what is there now, pass --yes."
            raise SkillError(error.code, message, hint, **error.detail) from None

    def _compare(
        self, ref: Reference, pinned: Fetched | SkillError, latest_ref: Reference, latest: Fetched | SkillError
    ) -> Move | None:
        old = pinned if isinstance(pinned, Fetched) else None
        if isinstance(latest, SkillError):
            if old and latest.code in (Code.NOT_FOUND, Code.AMBIGUOUS) and not isinstance(latest, AmbiguousRevision):
                raise self._gone_error(old, latest_ref)
            raise latest
        if old and not _is_later_version(old, latest):
            raise self._gone_error(old, latest_ref)
        move = Move(ref, old, latest, latest_ref.rev)
        place = "behind"
        is_changed = move.old_digest != latest.sha256
        if old and _is_another_commit(old, latest) and not (is_changed and move.followed):
            place = self._place(old.source, old.revision, latest.revision)
        if is_changed and place == "elsewhere":
            raise _other_branch_error(latest)
        if not is_changed and place != "lost":
            return None
        return self._with_direction(move, latest_ref)

    def _with_direction(self, move: Move, latest_ref: Reference) -> Move:
        """Adds to a move which release it leaves, and whether it goes back."""
        source = move.ref.source
        if not source or source.kind != "git":
            return move
        commit = str(move.ref.rev)
        with self._library.session() as operation:
            if following.is_out_of_reach(operation, source):
                if move.followed:
                    return move
                raise _offline_error(move.new)
            held = release_at(operation, source, latest_ref.skill or "", commit)
            is_back = bool(move.followed) and following.is_downgrade(
                operation, source, commit, held, move.revision, move.new.tag
            )
        return move._replace(old_tag=held.tag if held else None, is_downgrade=is_back)

    def _ask_for_place(self, source: Source, commit: str, tip: str) -> _Place:
        """Looks for a commit in a repository's history. If that is too large or out of reach, it counts as behind."""
        try:
            if self._library.is_ancestor(source, commit, tip):
                return "behind"
            return "elsewhere" if self._library.is_reachable(source, commit) else "lost"
        except SkillError as error:
            if error.code not in (Code.LIMIT_EXCEEDED, Code.CACHE_MISS):
                raise
            return "behind"

    def _gone_error(self, old: Fetched, latest_ref: Reference) -> SkillError:
        same_kind = latest_ref._replace(plugin=old.name) if old.skill.is_plugin else latest_ref
        rev, subpaths = self._library.skills_named(same_kind, old.name)
        choices = [format_reference(old.source_ref, subpath, rev) for subpath in subpaths]
        hint = "The pin still gives the old skill. Keep it, or take it out."
        if choices:
            commands = " or ".join(command_hint("fetch", choice, "--print", "pin") for choice in choices)
            hint = f"It seems to have moved. For its new pin, run {commands}."
        return SkillError(Code.NOT_FOUND, f"{old.name} is no longer at {latest_ref.text}.", hint, choices=choices)


def as_entry(fetched: Fetched) -> LockEntry:
    """Returns a skill as a lock would have it, for the rules that `update` shares."""
    name = slug(fetched.name)
    subpath = fetched.skill.subpath
    return LockEntry(
        name, fetched.ref, fetched.source_ref, subpath, fetched.revision, fetched.sha256, format=fetched.format
    )


def _is_another_commit(old: Fetched, latest: Fetched) -> bool:
    """Whether the two are at different commits of one repository, which their pins name directly."""
    is_same_repository = old.source.kind == "git" and old.source.identity == latest.source.identity
    return is_same_repository and not old.parsed_pin.via and old.revision != latest.revision


def _other_branch_error(latest: Fetched) -> SkillError:
    message = f"The pin of {latest.name} is not from the default branch, so moving it there could undo changes."
    hint = "Put `# branch: NAME` after the pin to say what it follows, or pass --rev HEAD for the default branch."
    return SkillError(Code.AMBIGUOUS, message, hint)


def _offline_error(latest: Fetched) -> SkillError:
    message = f"Offline, there is no telling whether the pin of {latest.name} follows releases or the default branch."
    return SkillError(Code.CACHE_MISS, message, "Run it online, or say what to follow with --rev.")


def _is_later_version(old: Fetched, latest: Fetched) -> bool:
    is_in_place = old.parsed_pin.path == latest.parsed_pin.path
    return is_in_place and moves.is_later_version(as_entry(old), latest, lambda entry: old)

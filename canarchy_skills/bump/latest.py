"""Finds what each pin in a file follows, and asks `advance` where it moves. All the pins share their requests."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from canarchy_skills.bump import following
from canarchy_skills.bump.comments import Comment
from canarchy_skills.bump.pins import as_reference
from canarchy_skills.library.fetch import Request, fetch_each
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, Failures, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.revision import DIGEST_PREFIX
from canarchy_skills.model.source import Source
from canarchy_skills.model.wording import command_hint
from canarchy_skills.project.workspace import SourceApprovals
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference, format_reference
from canarchy_skills.updates.advance import Gone, Moved, Outcome, Relocated, Tracked, advance
from canarchy_skills.updates.change import Change, PinnedVersion

# A pin that fails in one of these ways is left as it is: the next try may show that its skill has not changed.
_TRANSIENT = (Code.FETCH_FAILED, Code.AUTH_FAILED, Code.CACHE_MISS, Code.IO_FAILED)


class Lookup(NamedTuple):
    """A pin to look up, and the comment that says which branch, tag or range it follows."""

    pin: str
    comment: Comment | None


class Upstream:
    """Compares pins with what their sources have now."""

    def __init__(self, session: Session, approvals: SourceApprovals, *, allow_hidden_text: bool) -> None:
        self._session = session
        self._approvals = approvals
        self._allow_hidden_text = allow_hidden_text

    def changes(self, lookups: Iterable[Lookup]) -> dict[Lookup, Change | SkillError]:
        """Returns the change of each pin that moves, and an error for each of which that cannot be known."""
        errors = Failures[Lookup]()
        refs = errors.map(as_reference, {lookup: lookup.pin for lookup in lookups})
        pinned = self._fetch({lookup: Request(ref, allow_hidden_text=True) for lookup, ref in refs.items()})
        versions = {}
        tracked = {}
        for lookup, ref in refs.items():
            with errors.catching(lookup):
                versions[lookup] = self._old_version(ref, pinned[lookup])
                tracked[lookup] = self._tracked(versions[lookup], lookup.comment)
        changes = {}
        for lookup, outcome in advance(self._session, tracked, self._fetch).items():
            with errors.catching(lookup):
                if change := self._change(versions[lookup], tracked[lookup], outcome):
                    changes[lookup] = change
        return {**changes, **errors}

    def _fetch(self, requests: Mapping[Lookup, Request]) -> dict[Lookup, Fetched | SkillError]:
        return dict(zip(requests, fetch_each(self._session, list(requests.values())), strict=True))

    def _old_version(self, ref: Reference, pinned: Fetched | SkillError) -> PinnedVersion:
        """Returns what a pin gives or, after a forced push or a new upload of an archive, what its text says."""
        if not ref.source or not ref.rev or ref.tail:
            raise SkillError(Code.INVALID_ARGUMENTS, f"{ref.text} is not a pin.", "`skills fetch` prints the pin.")
        if isinstance(pinned, Fetched):
            return PinnedVersion.of(pinned)
        if pinned.code in _TRANSIENT:
            raise pinned
        self._require_approval(ref.source)
        digest = ref.rev.text.removeprefix(DIGEST_PREFIX) if ref.rev.kind == "digest" else ""
        return PinnedVersion(Pin(ref.source, ref.skill or "", ref.rev.text), ref.source.address, digest, lambda: None)

    def _require_approval(self, source: Source) -> None:
        """Asks before reading a local source whose pin does not fetch, as a stranger may have guessed its path."""
        try:
            self._approvals.require_approval([source])
        except SkillError as error:
            message = f"The pin does not match {source.address}, which is on this machine and outside the project."
            hint = "If you trust the file with what is there now, pass --yes."
            raise SkillError(error.code, message, hint, **error.detail) from None

    def _tracked(self, old: PinnedVersion, comment: Comment | None) -> Tracked:
        """Returns a pin with what it follows. One that does not fetch cannot be kept, and takes whatever is there."""
        rev = following.followed(self._session, old.pin.start, comment)
        follows = Request(old.pin.following(rev), allow_hidden_text=self._allow_hidden_text)
        skill = old.fetch()
        return Tracked(slug(skill.name), old, follows) if skill else Tracked("", None, follows)

    def _change(self, old: PinnedVersion, tracked: Tracked, outcome: Outcome | SkillError) -> Change | None:
        """Returns the change that an outcome means for a pin in a file, or None if the pin stays."""
        if isinstance(outcome, SkillError):
            raise outcome
        if isinstance(outcome, Gone | Relocated):
            raise _left_error(old, tracked, outcome)
        # A script gets only the skill's files, so no other reason concerns it.
        if not isinstance(outcome, Moved) or outcome.reason not in ("content", "commit-gone"):
            return None
        new = PinnedVersion.of(outcome.latest)._replace(follows=tracked.follows.ref.rev)
        change = Change(outcome.latest.name, old, new, self._session.settings.limits, outcome.reason)
        return following.with_direction(self._session, change, old)


def _left_error(old: PinnedVersion, tracked: Tracked, outcome: Gone | Relocated) -> SkillError:
    choices = []
    hint = "The pin still gives the old skill. Keep it, or take it out."
    if isinstance(outcome, Relocated):
        choices = [format_reference(old.pin.start.source.address, path, outcome.rev) for path in outcome.paths]
        commands = " or ".join(command_hint("fetch", choice, "--print", "pin") for choice in choices)
        hint = f"It seems to have moved. For its new pin, run {commands}."
    message = f"{tracked.name} is no longer at {tracked.follows.ref.text}."
    return SkillError(Code.NOT_FOUND, message, hint, choices=choices)

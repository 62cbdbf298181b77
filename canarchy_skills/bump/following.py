"""Decides which revision the pin of a commit follows, and whether a move goes back."""

from __future__ import annotations

from dataclasses import replace

from canarchy_skills.bump.comments import Comment
from canarchy_skills.formats.releases import Release
from canarchy_skills.library.releases import has_release, newer_release, release_at
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, LimitExceeded, SkillError
from canarchy_skills.model.revision import TAGS, Revision, is_range
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import Pin
from canarchy_skills.updates.change import Change, PinnedVersion


def followed(session: Session, pin: Pin, comment: Comment | None) -> Revision | None:
    """Returns what the comment names, or else the newest release if the pin is of one. None is the source's default."""
    source = pin.source
    if source.kind != "git":
        return None
    if comment and (comment.is_certain or _exists(session, source, pin.path, comment.rev)):
        return Revision.parse(comment.rev)
    release = None if _is_out_of_reach(session, source) else release_at(session, source, pin.path, pin.revision)
    if not release:
        return None
    return Revision.of(TAGS + session.revisions.releases(source).successor(release).tag)


def with_direction(session: Session, change: Change, old: PinnedVersion) -> Change:
    """Adds to a change which release it leaves, and whether it goes back. Raises if its branch was a wrong guess."""
    new = change.version
    pin = old.pin.start
    if pin.source.kind != "git":
        return change
    if _is_out_of_reach(session, pin.source):
        if new.follows:
            return change
        raise _offline_error(change.name)
    if not new.follows and change.old_skill and _is_on_another_branch(session, old.pin, new.pin):
        raise _other_branch_error(change.name)
    release = release_at(session, pin.source, pin.path, pin.revision)
    is_back = bool(new.follows) and _is_downgrade(session, pin, release, new)
    return replace(change, old=old._replace(tag=release.tag if release else None), is_downgrade=is_back)


def _is_out_of_reach(session: Session, source: Source) -> bool:
    """Whether a repository's tags cannot be listed, because we are offline."""
    return session.settings.offline and not source.is_path


def _is_on_another_branch(session: Session, old: Pin, new: Pin) -> bool:
    """Whether only other branches and tags than that of `new` lead to `old`. Too long a history counts as no."""
    if old.via or old.source.identity != new.source.identity:
        return False
    revisions = session.revisions
    try:
        if revisions.is_ancestor(old.source, old.revision, new.revision):
            return False
        return revisions.is_reachable(old.source, old.revision)
    except LimitExceeded:
        return False


def _is_downgrade(session: Session, old: Pin, old_release: Release | None, new: PinnedVersion) -> bool:
    """Whether `new` is an earlier version than `old`: by their releases, or else by their history."""
    release = Release.of(new.tag) if new.tag else None
    if old_release and release and old_release.series == release.series:
        return old_release.is_after(release)
    revisions = session.revisions
    source = old.source
    commit = new.pin.start.revision
    newer = newer_release(revisions, source, new.tag) if new.tag else None
    marks = [commit, revisions.refs(source)[TAGS + newer.tag]] if newer else [commit]
    try:
        if revisions.is_ancestor(source, old.revision, commit):
            return False
        return any(revisions.is_ancestor(source, mark, old.revision) for mark in marks)
    except SkillError as error:
        if error.code not in (Code.LIMIT_EXCEEDED, Code.REVISION_NOT_FOUND):  # Too long a history, or a lost commit.
            raise
        return False


def _exists(session: Session, source: Source, path: str, rev: str) -> bool:
    if session.revisions.has_ref(source, rev):
        return True
    return is_range(Revision.of(rev)) and has_release(session, source, path, rev)


def _other_branch_error(name: str) -> SkillError:
    message = f"The pin of {name} is not from the default branch, so moving it there could undo changes."
    hint = "Put `# branch: NAME` after the pin to say what it follows, or pass --rev HEAD for the default branch."
    return SkillError(Code.AMBIGUOUS, message, hint)


def _offline_error(name: str) -> SkillError:
    message = f"Offline, there is no telling whether the pin of {name} follows releases or the default branch."
    return SkillError(Code.CACHE_MISS, message, "Run it online, or say what to follow with --rev.")

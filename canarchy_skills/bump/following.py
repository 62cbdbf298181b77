"""Decides which revision the pin of a commit follows, and whether a move goes back."""

from __future__ import annotations

from canarchy_skills.bump.comments import Comment
from canarchy_skills.formats.releases import Release
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.releases import has_release, newer_release, release_at
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.revision import TAGS, Revision, is_range
from canarchy_skills.model.source import Source


def followed(operation: Operation, source: Source, path: str, commit: str, comment: Comment | None) -> Revision | None:
    """Returns what the comment names, or else the newest release if `commit` is one. None is the default branch."""
    if comment and (comment.is_certain or _exists(operation, source, path, comment.rev)):
        return Revision.parse(comment.rev)
    held = None if is_out_of_reach(operation, source) else release_at(operation, source, path, commit)
    if not held:
        return None
    return Revision.of(TAGS + operation.revisions.releases(source).successor(held).tag)


def is_out_of_reach(operation: Operation, source: Source) -> bool:
    """Whether a repository's tags cannot be listed, because we are offline."""
    return operation.settings.offline and not source.is_path


def is_downgrade(
    operation: Operation, source: Source, old: str, held: Release | None, new: str, new_tag: str | None
) -> bool:
    """Whether the commit `new` is an earlier version than `old`: by their releases, or else by their history."""
    release = Release.of(new_tag) if new_tag else None
    if held and release and held.series == release.series:
        return held.is_after(release)
    revisions = operation.revisions
    newer = newer_release(revisions, source, new_tag) if new_tag else None
    marks = [new, revisions.refs(source)[TAGS + newer.tag]] if newer else [new]
    try:
        if revisions.is_ancestor(source, old, new):
            return False
        return any(revisions.is_ancestor(source, mark, old) for mark in marks)
    except SkillError as error:
        if error.code not in (Code.LIMIT_EXCEEDED, Code.REVISION_NOT_FOUND):  # Too long a history, or a lost commit.
            raise
        return False


def _exists(operation: Operation, source: Source, path: str, rev: str) -> bool:
    if operation.revisions.has_ref(source, rev):
        return True
    return is_range(Revision.of(rev)) and has_release(operation, source, path, rev)

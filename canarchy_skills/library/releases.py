"""Turns a range into the tag of one skill's newest release in it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from canarchy_skills.formats.ranges import is_npm_range
from canarchy_skills.formats.releases import Release, is_in_range
from canarchy_skills.library.location import SourceScope
from canarchy_skills.library.session import OpenSource
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.errors import Code, SkillError, UnknownRevision
from canarchy_skills.model.package import SKILLS
from canarchy_skills.model.paths import DefinitionPath, base, normalized, slug, within
from canarchy_skills.model.protocols import Resolved
from canarchy_skills.model.revision import BRANCHES, TAGS, Revision
from canarchy_skills.model.source import Source

_TAGS_IN_A_HINT = 5


def resolve(opened: OpenSource, rev: Revision, path: str) -> Resolved:
    """Returns what a range means now for the skill with this path or name."""
    if opened.session.settings.offline and _last_seen_ref(opened, rev):
        return opened.resolve(rev)
    return opened.answer(rev, path, lambda: _newest(opened, rev, path))


def tag_at(opened: OpenSource, rev: Revision, path: str, commit: str) -> str | None:
    """Returns the tag by which a range once led to `commit`. The host is asked only if that is not on record."""
    recorded = opened.last_answer(rev, path) or _last_seen_ref(opened, rev)
    if recorded and recorded.snapshot_id == commit:
        return recorded.tag
    refs = opened.refs()
    tags = [ref.removeprefix(TAGS) for ref in refs if ref.startswith(TAGS) and refs[ref] == commit]
    return max((tag for tag in tags if is_in_range(tag, rev.text)), key=len, default=None)


def newer_release(opened: OpenSource, tag: str) -> Release | None:
    """Returns the newest release in the series of `tag`, if that is a later version at another commit."""
    current = Release.of(tag)
    if not current:
        return None
    newest = opened.releases().newest(current.series, "*")
    if not newest or not newest.is_after(current):
        return None
    refs = opened.refs()
    return None if refs[TAGS + newest.tag] == refs.get(TAGS + tag) else newest


def release_at(opened: OpenSource, path: str, commit: str) -> Release | None:
    """Returns the release of the skill with this path or name that is tagged at `commit`, if there is one."""
    refs = opened.refs()
    releases = opened.releases()
    tagged = [it for series in releases.series.values() for it in series if refs[TAGS + it.tag] == commit]
    if not tagged:
        return None
    names = _series_for(opened, path)
    return next((release for series in names for release in tagged if release.series == series), None)


def has_release(opened: OpenSource, path: str, wanted: str) -> bool:
    """Whether `wanted` is a range, and the skill with this path or name has a release in it."""
    releases = opened.releases()
    return is_npm_range(wanted) and any(releases.newest(series, wanted) for series in _series_for(opened, path))


def _last_seen_ref(opened: OpenSource, rev: Revision) -> Resolved | None:
    """Returns the real branch or tag that had the range's name when it was last asked for, whatever the skill."""
    seen = opened.last_answer(rev)
    return seen if seen and seen.ref in (BRANCHES + rev.text, TAGS + rev.text) else None


def _newest(opened: OpenSource, rev: Revision, path: str) -> Resolved:
    if opened.has_ref(rev.text):
        return opened.resolve(rev)
    if not is_npm_range(rev.text):
        hint = "Write a range such as ^1.2, ~1.2, >=1.2,<2 or *."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{rev.text!r} is not a range of versions.", hint)
    releases = opened.releases()
    tried = []
    for series in _series_for(opened, path):
        release = releases.newest(series, rev.text)
        if release:
            ref = TAGS + release.tag
            return Resolved(opened.refs()[ref], ref)
        tried += releases.series.get(series, [])[:_TAGS_IN_A_HINT]
    raise _no_release_error(opened.source, rev, path, tried)


def _series_for(opened: OpenSource, path: str) -> Iterator[str]:
    """Yields the series that may be a skill's: its own, its plugin's, and last those of the whole repository."""
    path = normalized(path)
    if opened.releases().series.keys() - {""}:
        defined = DefinitionPath.parse(path)
        own_name = (defined.entry or defined.folder) if defined else path
        yield from filter(None, (slug(own_name), slug(base(own_name))))
        yield from _declared_names(opened, path)
    yield ""
    yield slug(base(opened.source.address).removesuffix(".git"))


def _declared_names(opened: OpenSource, path: str) -> list[str]:
    """Returns what a skill and the plugins around it call themselves on the default branch, and then their folders."""
    names: list[tuple[int, str]] = []  # Each comes after the length of its path: the longer, the nearer to the skill.
    with suppress(SkillError):  # A repository may have tags and no default branch.
        index = SourceIndex(opened.session, SourceScope(opened.source), opened.resolve().snapshot_id)
        rows = index.db.rows()
        meant = index.db.named(path, SKILLS) if path else index.db.rows(SKILLS)
        if len(meant) == 1 and "/" not in path:  # It was asked for by its name, or as the only skill.
            path = normalized(meant[0].subpath)
        for row in rows:
            defined = DefinitionPath.parse(row.subpath)
            if normalized(row.subpath) == path:
                names.append((len(path), slug(row.name)))
            elif defined and not defined.entry and within(path, defined.folder) is not None:
                names.append((len(defined.folder), slug(row.name)))
    nearest_first = [name for _, name in sorted(names, reverse=True)]
    return nearest_first + [slug(folder) for folder in reversed(path.split("/")) if folder]


def _no_release_error(source: Source, rev: Revision, path: str, releases: list[Release]) -> SkillError:
    subject = f" of {path}" if path not in ("", ".") else ""
    newest = list(dict.fromkeys(releases))[:_TAGS_IN_A_HINT]
    message = f"{source.address} has no release{subject} in {rev}."
    if not newest:
        message += " It has no tag such as v1.2.0 or NAME-v1.2.0."
        return SkillError(Code.REVISION_NOT_FOUND, message, "Leave out the range to follow the default branch.")
    message += f" Its newest tags are {', '.join(release.tag for release in newest)}."
    if not all(release.semver.is_final for release in newest):
        message += " A range matches a pre-release only if it names one of the same version."
    finals = (release for release in releases if release.semver.is_final)
    return UnknownRevision(message, next(finals, newest[0]).tag)

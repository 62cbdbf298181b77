"""Decides where a pin moves, and why. `update`, `outdated`, `diff` and `bump` all ask `advance`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from canarchy_skills.library.fetch import Request, fetch_each
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import AmbiguousRevision, Code, LimitExceeded, PluginRenamed, SkillError
from canarchy_skills.model.package import PLUGINS, namespace_at
from canarchy_skills.model.paths import base, normalized, slug
from canarchy_skills.model.revision import Revision
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference
from canarchy_skills.updates.change import PinnedVersion, Reason

Key = TypeVar("Key")

_LISTED_BY_NAME = ("catalog", "site")
"""The kinds of source that find a skill by its name, so that there is no other folder to look in."""


class Tracked(NamedTuple):
    """A skill, its pin, and the reference that the pin follows."""

    name: str
    old: PinnedVersion | None
    """None if there is no pin to keep."""
    follows: Request


class Unchanged(NamedTuple):
    """The old pin stays, as it gives what `latest` does."""

    latest: Fetched


class Moved(NamedTuple):
    """The pin moves to `latest`."""

    latest: Fetched
    reason: Reason


class Relocated(NamedTuple):
    """The skill has left its folder. Each of `paths` may be its new one, in the source that it follows, at `rev`."""

    paths: Sequence[str]
    rev: Revision | None


class Gone(NamedTuple):
    """The source has the skill no more."""

    successor: Fetched | None
    """The skill that its reference leads to now."""


Outcome = Unchanged | Moved | Relocated | Gone


def advance(
    session: Session,
    pins: Mapping[Key, Tracked],
    fetch_each: Callable[[Mapping[Key, Request]], Mapping[Key, Fetched | SkillError]],
) -> dict[Key, Outcome | SkillError]:
    """Returns what becomes of each pin, or why that cannot be known. All that they follow is fetched in one batch."""
    outcomes: dict[Key, Outcome | SkillError] = {}
    for key, found in fetch_each({key: pin.follows for key, pin in pins.items()}).items():
        name, old, follows = pins[key]
        try:
            if old and _has_left(name, old, follows.ref, found):
                successor = found if isinstance(found, Fetched) else None
                outcomes[key] = _search(session, name, old, follows.ref) or Gone(successor)
            else:
                outcomes[key] = compare(session, old, found) if isinstance(found, Fetched) else found
        except SkillError as error:
            outcomes[key] = error
    return outcomes


def compare(session: Session, old: PinnedVersion | None, latest: Fetched) -> Unchanged | Moved:
    """Returns whether a pin must move to `latest`, a later version of its skill. It stays for as long as it can.

    `Unchanged` promises equal files. To skip an update that has other files, raise `SkillError`.
    """
    new = latest.parsed_pin
    if not old or old.sha256 != latest.sha256:
        return Moved(latest, "content")
    if (old.pin.source.identity, old.pin.path) != (new.source.identity, new.path):
        return Moved(latest, "place")
    if (old.pin.revision, old.pin.start.revision) == (new.revision, new.start.revision):
        return Unchanged(latest)
    if not _is_served(session, old, tip=new.revision):
        return Moved(latest, "commit-gone")
    if old.pin.subpath != new.subpath:  # Its marketplace names another commit of the plugin's own source.
        return Moved(latest, "place")
    if not session.policy.is_empty and not old.fetch():
        return Moved(latest, "policy")
    if not _has_same_outside_dependencies(session, old, latest):
        return Moved(latest, "dependencies")
    return Unchanged(latest)


def _is_served(session: Session, old: PinnedVersion, tip: str) -> bool:
    """Whether a machine with an empty cache could fetch a pin. A forced push may have taken its commit away."""
    pin = old.pin
    if pin.source.kind != "git" or session.open(pin.source).is_offline:
        return old.fetch() is not None
    try:
        if pin.route and not session.open(pin.start.source).is_reachable(pin.start.revision):
            return False
        is_behind_tip = bool(tip) and session.open(pin.source).is_ancestor(pin.revision, tip)
        return is_behind_tip or session.open(pin.source).is_reachable(pin.revision)
    except LimitExceeded:
        return old.fetch() is not None  # A host with no filters sends its history with every file.


def _has_same_outside_dependencies(session: Session, old: PinnedVersion, latest: Fetched) -> bool:
    """Whether the bundle around a skill, or a plugin's submodules, still bring the same. The digest does not say."""
    from canarchy_skills.library.outside import bundle_dependencies, skills_elsewhere

    def outside(fetched: Fetched) -> list[str]:
        return [*bundle_dependencies(session, fetched), *skills_elsewhere(session, fetched)]

    wanted = outside(latest)
    if not wanted and not old.dependencies:
        return True
    pinned = old.fetch()
    return pinned is not None and outside(pinned) == wanted


def _has_left(name: str, old: PinnedVersion, follows: Reference, found: Fetched | SkillError) -> bool:
    """Whether a skill has left its place, given what its reference leads to now."""
    if isinstance(found, Fetched):
        # A path that is gone may be read as a name, or as the folder above a skill, and so lead somewhere else.
        is_old_path = follows.source and follows.skill and normalized(follows.skill) == _folder(old.pin)
        has_lost_its_path = is_old_path and _folder(found.parsed_pin) != _folder(old.pin)
        return has_lost_its_path or not _is_later_version(name, old, found)
    if follows.source and found.code == Code.AMBIGUOUS:  # Its folder has several skills now.
        return not isinstance(found, AmbiguousRevision) and follows.source.kind not in _LISTED_BY_NAME
    return found.code == Code.NOT_FOUND and bool(follows.source or follows.provider)


def _is_later_version(name: str, old: PinnedVersion, latest: Fetched) -> bool:
    """Whether `latest` is a later version of the same skill. An author may have renamed it where it is."""
    if latest.package.kind.namespace != namespace_at(old.pin.subpath):
        return False
    new_name = slug(latest.name)
    if new_name in (name, slug(base(old.pin.subpath))) or latest.sha256 == old.sha256:
        return True
    if old.pin.subpath == "." == latest.package.subpath:
        return True
    pinned = old.fetch()
    if not pinned:
        return False
    return slug(pinned.name) == new_name or pinned.package.description == latest.package.description


def _search(session: Session, name: str, old: PinnedVersion, follows: Reference) -> Relocated | None:
    """Looks all over its source for a skill that has left its place."""
    from canarchy_skills.library import offers

    if not follows.source or follows.source.kind in _LISTED_BY_NAME:
        return None
    pinned = old.fetch()
    for candidate in _possible_names(session, pinned.name if pinned else name, old.pin, pinned, follows):
        rev, paths = offers.skills_named(session, follows, candidate, namespace_at(old.pin.subpath))
        if pinned:
            paths = [path for path in paths if not _was_another_skill(session, pinned, path, candidate)]
            paths = paths or _paths_after_hop(session, pinned.parsed_pin, candidate, rev)
        if paths:
            return Relocated(paths, rev)
    return None


def _possible_names(session: Session, name: str, old: Pin, pinned: Fetched | None, follows: Reference) -> Iterator[str]:
    """Yields the names that a skill may have now, the likeliest first."""
    from canarchy_skills.library.alternatives import locate_with_hint

    yield name
    yield base(old.path)  # Authors who tidy their folders often rename each skill after its folder too.
    if namespace_at(old.subpath) == PLUGINS:
        with suppress(SkillError):
            error = locate_with_hint(session, follows._replace(skill=None, plugin=name)).error
            if isinstance(error, PluginRenamed):  # Its marketplace says so.
                yield error.renamed_to
    elif pinned and pinned.package.description and old.source.kind == "git":
        # Skills may share a description, as from a template. Only a commit can show that this one's was its own.
        before = _described_as(session, old._replace(route=()).reference, pinned.package.description)
        now = _described_as(session, follows, pinned.package.description)
        if len(before) == len(now) == 1:
            yield from now


def _described_as(session: Session, ref: Reference, description: str) -> set[str]:
    """Returns the names of the skills in the source of `ref` that have this description."""
    from canarchy_skills.library import offers

    try:
        offered = offers.offered(session, ref._replace(skill=None), is_quiet=True)
    except SkillError:  # The source has no skills left.
        return set()
    return {offer.result.name for offer in offered if offer.result.metadata.get("summary") == description}


def _was_another_skill(session: Session, pinned: Fetched, path: str, name: str) -> bool:
    """Whether a namesake was at `path` all along, as when two plugins each have a `review`."""
    before = _fetch(session, pinned.parsed_pin.start._replace(subpath=path).reference)
    if isinstance(before, SkillError) or before.package.subpath != path:
        return False
    return slug(before.name) == slug(name) and before.sha256 != pinned.sha256


def _paths_after_hop(session: Session, old: Pin, name: str, rev: Revision | None) -> list[str]:
    """Returns the path from the pin's start, at `rev`, to the skill `name` in the source that its route leads to."""
    if not old.route:
        return []
    found = _fetch(session, old._replace(subpath=slug(name) or ".").following(rev))
    if isinstance(found, SkillError):
        if found.code != Code.NOT_FOUND:
            raise found
        return []
    pin = found.parsed_pin
    return [pin.start.subpath] if pin.route and slug(found.name) == slug(name) else []


def _fetch(session: Session, ref: Reference) -> Fetched | SkillError:
    return fetch_each(session, [Request(ref, allow_hidden_text=True)])[0]


def _folder(pin: Pin) -> str:
    """Returns a skill's path in the source that updates follow."""
    return normalized(pin.start.path)

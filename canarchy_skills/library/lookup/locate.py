"""Says which skills a reference may mean. It takes the steps that a fetch takes, and stops before the download."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.library import provider_index, submodules
from canarchy_skills.library.location import ResolvedLocation, SourceScope
from canarchy_skills.library.lookup import in_providers, in_tree
from canarchy_skills.library.lookup.resolve import resolve
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import AmbiguousName, Code, HttpStatusError, SkillError
from canarchy_skills.model.revision import exact_text
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference, parse


class Candidates(NamedTuple):
    """The skills that a reference may mean: none, one or several."""

    refs: Sequence[Reference]
    """Each means one of them, and no other."""
    error: SkillError | None = None
    """What a fetch would raise, unless there is exactly one."""


def locate(session: Session, ref: Reference, *, prefetch: bool = False) -> Candidates:
    """Returns the skills that `ref` may mean. Raises if its source cannot say.

    Only manifests are downloaded. With `prefetch`, the files at a path come along, which saves a fetch one request.
    """
    try:
        location = _resolved(session, ref)
        with session.outages.reading(location.source):
            location = submodules.innermost(session, location)
            discovery = Discovery(session.tree(location.source, location.snapshot_id))
            if prefetch and not session.settings.offline:
                discovery.tree.backend.load(discovery.likely_files(in_tree.path_in(discovery.tree, location)))
            found = in_tree.find(session, location, discovery, _ignore)
    except AmbiguousName as error:
        return Candidates([parse(choice) for choice in error.choices], error)
    except SkillError as error:
        if error.code != Code.NOT_FOUND or isinstance(error, HttpStatusError):
            raise
        return Candidates([], error)
    pin = Pin(location.source, found.subpath, location.precise or "", location.route)
    return Candidates([pin.following(location.requested)])


def has_path(session: Session, ref: Reference) -> bool:
    """Whether `ref` names a source, or a path or an entry that its source has. No manifest is read."""
    if ref.source and ref.source.kind == "catalog":
        index = provider_index.refresh(session, SourceScope(ref.source))
        return not ref.skill or bool(index.db.named(ref.skill))
    location = _resolved(session, ref)
    if not location.selector.path:
        return True
    with session.outages.reading(location.source):
        tree = session.tree(location.source, location.snapshot_id)
        path = in_tree.path_in(tree, location)
        return bool(tree.find(path) or tree.submodule_on(path))


def _resolved(session: Session, ref: Reference) -> ResolvedLocation:
    return resolve(session, in_providers.follow(session, ref, _ignore), is_pinned=bool(exact_text(ref.rev)))


def _ignore(text: str) -> None:
    """Drops a warning about the choice among copies, which is for the fetch to give."""

"""Reads skills out of one source and verifies them, in as few requests as its host allows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeVar

from canarchy_skills.discovery import gitmodules
from canarchy_skills.discovery.finder import Elsewhere, Selected, valid
from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.discovery.verification import check_declared_hashes, verify_files
from canarchy_skills.library import locate
from canarchy_skills.library.fetched import Obtained
from canarchy_skills.library.location import ResolvedLocation
from canarchy_skills.library.session import OpenSource, Session
from canarchy_skills.model.errors import Code, Failures, PartUnavailable, SkillError, local_source_error, mismatch_error
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.protocols import LIVE, Entry
from canarchy_skills.model.revision import DIGEST_PREFIX
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import SourceRevision

K = TypeVar("K")


class _Target(NamedTuple):
    """A location, and the snapshot that it is in."""

    location: ResolvedLocation
    discovery: Discovery
    likely_files: Sequence[Entry]


def download(
    session: Session,
    locations: Mapping[K, ResolvedLocation],
    failures: Failures[K],
    expected_digest: Callable[[K], str | None] = lambda key: None,
) -> dict[K, Obtained]:
    """Returns the skill at each location, or puts its error in `failures`. The locations share a source."""
    if not locations:
        return {}
    opened = session.open(next(iter(locations.values())).source)
    discovery_of = cache(opened.discovery)

    targets: dict[K, _Target] = {}
    opened.expect([location.snapshot_id for location in locations.values()])
    for key, location in tracked(locations.items(), "Locating", session.progress):
        with failures.catching(key), opened.reading():
            discovery = discovery_of(location.snapshot_id)
            targets[key] = _Target(location, discovery, locate.likely_files(session, location, discovery))

    chosen: dict[K, Selected] = {}
    _prefetch(opened, [target.likely_files for target in targets.values()])
    for key, target in tracked(targets.items(), "Listing files", session.progress):
        with failures.catching(key), opened.reading():
            chosen[key] = _select(session, target)

    skills = {}
    own = [selected for key, selected in chosen.items() if selected.tree is targets[key].discovery.tree]
    _prefetch(opened, [selected.selection.files.values() for selected in own])
    for key, selected in tracked(chosen.items(), "Verifying", session.progress):
        with failures.catching(key), opened.reading():
            skills[key] = _verify(_deliverable(selected, targets[key], expected_digest(key)), targets[key])
    return skills


def _prefetch(opened: OpenSource, files_by_skill: Sequence[Collection[Entry]]) -> None:
    """Loads several skills' files in one request. Its failure is no skill's in particular: each loads what it lacks."""
    if len(files_by_skill) > 1:
        with suppress(SkillError), opened.reading():
            opened.backend.load([file for files in files_by_skill for file in files], len(files_by_skill))


def _select(session: Session, target: _Target) -> Selected:
    """Returns the package at a location, and which files it has."""
    location, discovery, likely_files = target
    discovery.tree.backend.load(likely_files, 1)
    selected = discovery.select(locate.find(session, location, discovery, session.warn))
    if isinstance(selected, Selected):
        return selected
    return _follow(session, location.source, discovery.tree, selected)


def _deliverable(selected: Selected, target: _Target, expected: str | None) -> Selected:
    """Leaves out the user's secret files, unless a digest was asked for that covers them: a pin keeps its bytes."""
    public = selected.tree.without_private(selected.selection, selected.package.name)
    expected = expected or (target.location.precise or "").removeprefix(DIGEST_PREFIX)
    if expected and public != selected.selection and verify_files(selected, LIVE).sha256 == expected:
        return selected
    return selected._replace(selection=public)


def _verify(selected: Selected, target: _Target) -> Obtained:
    """Hashes and checks the files. The pin names the tree that lists it, wherever its files are."""
    location, discovery, _ = target
    backend = selected.tree.backend
    files = selected.selection.files
    backend.load(files.values(), 1)
    [checked] = check_declared_hashes(discovery, [selected.package])
    record = verify_files(selected._replace(package=valid(checked)), location.snapshot_id)
    if selected.tree is not discovery.tree:
        revision = discovery.tree.snapshot.commit or f"{DIGEST_PREFIX}{record.sha256}"
        record = record._replace(source_ref=discovery.tree.address, revision=revision)

    def read(path: str) -> bytes:
        return selected.added[path] if path in selected.added else backend.read(files[path])

    return Obtained(location, record, read, backend)


def _follow(session: Session, source: Source, tree: Tree, elsewhere: Elsewhere) -> Selected:
    """Downloads the files of a plugin that `tree`, a snapshot of `source`, lists and does not have."""
    place = elsewhere.place
    submodule = elsewhere.submodule
    remote = place.remote or gitmodules.submodule_source(source, tree, submodule, place.commit or "", is_outermost=True)
    if remote.path and not source.path:
        raise local_source_error(f"{source.address} sends {elsewhere.name} to {remote.address}", "marketplace")
    try:
        with session.open(remote).reading():
            # Another thread may be reading that source for a skill, so this opens it in a session of its own.
            inner = session.cleanup.enter_context(session.nested())
            return _select_remote(inner.open(remote), elsewhere)
    except SkillError as error:
        named = error.amended(detail={"plugin": elsewhere.name})
        if error.code in (Code.FETCH_FAILED, Code.AUTH_FAILED):  # It is no outage of the marketplace.
            raise PartUnavailable(named.code, named.message, named.hint, **named.detail) from None
        raise named from None


def _select_remote(remote: OpenSource, elsewhere: Elsewhere) -> Selected:
    """Returns the files of a plugin in another source than its marketplace, and downloads them."""
    remote_id = _commit(remote, elsewhere) if remote.source.kind == "git" else _archive(remote, elsewhere)
    selected = elsewhere.select(remote.tree(remote_id), remote_id)
    remote.backend.load(selected.selection.files.values(), 1)
    files_in = SourceRevision(remote.source, selected.tree.snapshot.commit or "")
    metadata = {**selected.package.metadata, **files_in.to_json()}
    return selected._replace(package=selected.package._replace(metadata=metadata))


def _commit(remote: OpenSource, elsewhere: Elsewhere) -> str:
    """Returns the commit that the marketplace lists. If it lists none, that of the pin, or else the latest."""
    return elsewhere.place.commit or elsewhere.pinned_id or remote.resolve(elsewhere.place.ref).snapshot_id


def _archive(remote: OpenSource, elsewhere: Elsewhere) -> str:
    """Returns the snapshot of an entry's archive, after checking the download against the entry and the pin."""
    place = elsewhere.place
    pinned = elsewhere.pinned_id
    if pinned and remote.session.settings.offline:
        return pinned
    resolved = remote.resolve(is_pinned=bool(pinned))
    address = remote.source.address
    if place.download_sha256 not in (None, resolved.download_sha256):
        raise mismatch_error(address, "its marketplace's entry", place.download_sha256, resolved.download_sha256)
    if pinned not in ("", resolved.snapshot_id):
        raise mismatch_error(address, f"the pin of {elsewhere.name}", pinned, resolved.snapshot_id)
    return resolved.snapshot_id

"""Reads all that an export's manifest lists, as a fetch or an index would."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from canarchy_skills.discovery.packages import Discovery, Selected
from canarchy_skills.discovery.verification import verify_files
from canarchy_skills.library import submodules
from canarchy_skills.library.download import VerifiedSkill, download
from canarchy_skills.library.location import ResolvedLocation, SourceScope, pin_location
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.library.transfer.export_file import ExportedPin, ExportManifest
from canarchy_skills.model.errors import Code, Failures, InvalidPackage, LimitExceeded, SkillError, mismatch_error
from canarchy_skills.model.package import Package
from canarchy_skills.model.protocols import LIVE
from canarchy_skills.model.source import Source
from canarchy_skills.search.indexing import checked_listing, load_entries, read_file


def replay(session: Session, manifest: ExportManifest, failures: Failures[ExportedPin]) -> list[VerifiedSkill]:
    """Reads every pin and every scope, through the operation's store and no other part of the cache.

    Returns the pins' skills, and puts the error of each pin that cannot be read in `failures`.
    """
    by_source: dict[Source, dict[ExportedPin, ResolvedLocation]] = defaultdict(dict)
    for item in manifest.pins:
        with failures.catching(item):
            if item.pin.via:
                submodules.pin_behind(session, item.pin.start)
            by_source[item.pin.source][item] = pin_location(item.pin, item.snapshot_id)
    skills = []
    for locations in by_source.values():
        for item, skill in download(session, locations, failures).items():
            with failures.catching(item):
                skills.append(_as_pinned(skill, item))
    for exported in manifest.scopes:
        _read_scope(session, exported.scope, exported.snapshot_id, every_file=exported.is_whole)
    return skills


def _as_pinned(skill: VerifiedSkill, exported: ExportedPin) -> VerifiedSkill:
    """Checks a replayed skill against its pin, and returns it with the record that the exporter had."""
    record = skill.record
    pin = exported.pin
    if record.sha256 != exported.sha256 or record.revision != pin.revision:
        raise mismatch_error(record.package.name, "the export's own list", exported.sha256, record.sha256)
    if pin.source.kind != "folder":
        return skill
    # Away from its neighbours, the skill may seem to own its folder.
    at_own_path = record.package._replace(subpath=pin.subpath)
    return skill._replace(record=record._replace(package=at_own_path, snapshot_id=LIVE))


def _read_scope(session: Session, scope: SourceScope, snapshot_id: str, *, every_file: bool) -> None:
    """Reads all that a scope's index is made from and, with `every_file`, the rest of its skills' files too."""
    index = SourceIndex(session, scope, snapshot_id)
    if index.is_catalog:
        index.build().close()
        return
    tree = session.open(scope.source).tree(snapshot_id)
    discovery = Discovery(tree)  # It gets no store: what was parsed before cannot be checked against anything.
    listing = checked_listing(discovery, scope.folder, offline=session.settings.offline, every_file=every_file)
    chosen = []
    for package in [*listing.skills, *listing.plugins] if every_file else listing.skills:
        if isinstance(package, Package) and package.layout:
            with _ignoring_faults_of_one_skill():
                chosen.append(discovery.select(package))
    own = [selected for selected in chosen if isinstance(selected, Selected)]
    if tree.snapshot.commit and not every_file:  # Without commits, an index needs each skill's digest.
        for file in load_entries(tree, [selected.package for selected in own]):
            read_file(tree, file)
        return
    tree.backend.load([entry for selected in own for entry in selected.selection.files.values()])
    for selected in own:
        with _ignoring_faults_of_one_skill():
            verify_files(tree, selected.package, selected.selection, snapshot_id, selected.added)


@contextmanager
def _ignoring_faults_of_one_skill() -> Iterator[None]:
    """Passes over a skill that is refused. It will be refused wherever it is fetched, and spoils no other."""
    try:
        yield
    except LimitExceeded as error:
        if error.limit.startswith("source"):
            raise
    except InvalidPackage:
        pass
    except SkillError as error:
        if error.code not in (Code.UNSAFE, Code.LIMIT_EXCEEDED, Code.MANIFEST_INVALID):
            raise

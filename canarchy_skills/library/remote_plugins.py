"""Follows a plugin to the submodule that has its files, or to the source that its entry names."""

from __future__ import annotations

from canarchy_skills.discovery import gitmodules
from canarchy_skills.discovery.marketplace import Place
from canarchy_skills.discovery.packages import Discovery, Selected
from canarchy_skills.discovery.plugins import Elsewhere, ListedPlugin
from canarchy_skills.discovery.tree import Tree
from canarchy_skills.library.revisions import RevisionResolver
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, PartUnavailable, SkillError, local_source_error, mismatch_error
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import RemoteEntry


def follow(session: Session, source: Source, tree: Tree, elsewhere: Elsewhere) -> Selected:
    """Downloads the files of a plugin that `tree`, a snapshot of `source`, lists and does not have."""
    plugin, place, submodule = elsewhere
    remote = place.remote or gitmodules.submodule_source(source, tree, submodule, place.commit or "", is_outermost=True)
    if remote.path and not source.path:
        raise local_source_error(f"{source.address} sends {plugin.name} to {remote.address}", "marketplace")
    try:
        with session.outages.reading(remote):
            # Another thread may be reading that source for a skill, so this takes back ends of its own.
            return _select_remote(session.open_nested(), plugin, place, remote)
    except SkillError as error:
        named = error.with_detail(plugin=plugin.name)
        if error.code in (Code.FETCH_FAILED, Code.AUTH_FAILED):  # It is no outage of the marketplace.
            raise PartUnavailable(named.code, named.message, named.hint, **named.detail) from None
        raise named from None


def _select_remote(session: Session, plugin: ListedPlugin, place: Place, remote: Source) -> Selected:
    """Returns the files of a plugin in another source than its marketplace, and downloads them."""
    if remote.kind == "git":
        remote_id = _commit(session.revisions, plugin, place, remote)
    else:
        remote_id = _archive_snapshot(session, plugin, place, remote)
    tree = session.tree(remote, remote_id)
    pinned = plugin._replace(path=plugin.path._replace(remote_id=remote_id))
    selected = Discovery(tree).select_in(place.folder, pinned)
    tree.backend.load(selected.selection.files.values(), 1)
    hop = RemoteEntry(remote, tree.snapshot.commit or "")
    metadata = {**selected.package.metadata, **hop.to_json()}
    return selected._replace(package=selected.package._replace(metadata=metadata))


def _commit(revisions: RevisionResolver, plugin: ListedPlugin, place: Place, remote: Source) -> str:
    """Returns the commit that the marketplace lists. If it lists none, that of the pin, or else the latest."""
    pinned = plugin.path.remote_id
    if place.commit and pinned not in ("", place.commit):
        raise plugin.other_commit_error(place.commit)
    return place.commit or pinned or revisions.resolve(remote, place.ref).snapshot_id


def _archive_snapshot(session: Session, plugin: ListedPlugin, place: Place, remote: Source) -> str:
    """Returns the snapshot of an entry's archive, after checking the download against the entry and the pin."""
    pinned = plugin.path.remote_id
    if pinned and session.settings.offline:
        return pinned
    resolved = session.revisions.resolve(remote, is_pinned=bool(pinned))
    if place.download_sha256 not in (None, resolved.download_sha256):
        raise mismatch_error(remote.address, "its marketplace's entry", place.download_sha256, resolved.download_sha256)
    if pinned not in ("", resolved.snapshot_id):
        raise mismatch_error(remote.address, f"the pin of {plugin.name}", pinned, resolved.snapshot_id)
    return resolved.snapshot_id

"""Takes a location to the snapshot that its revision means."""

from canarchy_skills.library.location import AnyLocation, ResolvedLocation
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import mismatch_error
from canarchy_skills.model.paths import join
from canarchy_skills.model.revision import Revision, is_range


def resolve(session: Session, location: AnyLocation, is_pinned: bool) -> ResolvedLocation:
    """Returns the location in the snapshot that its revision means now."""
    if isinstance(location, ResolvedLocation):
        return location
    source, selector, requested, provider, download_sha256 = location
    is_git = source.kind == "git"
    if is_git and is_range(requested):
        from canarchy_skills.library import releases

        path = join(selector.folder, selector.plugin or selector.path_or_name or "")
        resolved = releases.resolve(session, source, requested, path)
    else:
        resolved = session.revisions.resolve(source, requested if is_git else None, is_pinned=is_pinned)
    if download_sha256 not in (None, resolved.download_sha256):
        raise mismatch_error(source.address, "its site's index", download_sha256, resolved.download_sha256)
    if resolved.ref and requested and requested.may_be_commit:
        # Spelled out, a tag such as 2024 can be told from a short id with no host to ask.
        requested = Revision.of(resolved.ref)
    precise = resolved.snapshot_id if is_git else location.precise
    return ResolvedLocation(source, selector, resolved.snapshot_id, precise, requested, provider, resolved.tag)

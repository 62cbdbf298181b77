"""Where skills are, once no provider's name or catalog is left to look up."""

from typing import NamedTuple

from canarchy_skills.model.paths import follow
from canarchy_skills.model.reference import Reference, format_reference
from canarchy_skills.model.revision import Revision, exact_text
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import Pin, Route


class SourceScope(NamedTuple):
    """A source, or one folder of it, and the branch or tag to follow. A provider is a name for one."""

    source: Source
    folder: str = ""
    rev: Revision | None = None
    provider: str | None = None

    @property
    def key(self) -> str:
        """The reference to it, under which its last refresh is recorded."""
        return format_reference(self.source.address, self.folder, self.rev)


class SkillLocation(NamedTuple):
    """The source of one skill, and as much as is known of where in it the skill is."""

    source: Source
    path_or_name: str | None = None
    """It counts from `folder`."""
    folder: str = ""
    requested: Revision | None = None
    """The revision that was asked for, which updates follow."""
    precise: str | None = None
    """The commit or digest, if that is known."""
    snapshot_id: str = ""
    """What the back end can open. It is empty until the location has been resolved."""
    tag: str | None = None
    """The tag that the revision asked for came to, if any. For a skill in a submodule, it is the superproject's."""
    provider: str | None = None
    catalog_name: str | None = None
    """What a catalog calls the skill. It decides where the location has several."""
    download_sha256: str | None = None
    """The hash that a catalog declares for the download, until that has been checked."""
    route: Route = ()
    """The hops that led to `source`. `requested` was asked of the first source on it."""
    plugin: str | None = None
    """The name of the plugin that is meant, in or under the path."""

    @property
    def rev(self) -> Revision | None:
        """The revision by which a reference to `source` itself names this location."""
        return Revision.of(self.snapshot_id) if self.route else self.requested

    @property
    def scope(self) -> SourceScope:
        return SourceScope(self.source, self.folder, self.rev)

    @property
    def path(self) -> str:
        """`path_or_name` read as a path, from the source's root."""
        return follow(self.folder, self.path_or_name or "") or ""

    @property
    def name(self) -> str | None:
        """`path_or_name`, if it is one word and so may be a skill's name."""
        word = self.path_or_name
        return word if word and word != "." and "/" not in word else None


def direct_location(ref: Reference) -> SkillLocation | None:
    """Returns the location that a reference spells out, as a pin does, or None if it needs looking up."""
    if not ref.source or ref.source.kind == "catalog" or ref.tail:
        return None
    return SkillLocation(ref.source, ref.skill, requested=ref.rev, precise=exact_text(ref.rev), plugin=ref.plugin)


def pin_location(pin: Pin, snapshot_id: str) -> SkillLocation:
    """Returns the location of a pin's skill in a known snapshot."""
    revision = pin.revision
    return SkillLocation(
        pin.source, pin.subpath, requested=Revision.of(revision), precise=revision, snapshot_id=snapshot_id
    )

"""Where skills are, once no provider's name or catalog is left to look up.

A fetch takes a `Reference` to a `Location`, that to a `ResolvedLocation`, and that to a `Pin`.
"""

from typing import NamedTuple, Self

from canarchy_skills.model.errors import Code, SkillError, local_source_error
from canarchy_skills.model.paths import follow, join, within
from canarchy_skills.model.revision import Revision, exact_text
from canarchy_skills.model.source import Source
from canarchy_skills.references.paths import may_be_name
from canarchy_skills.references.pin import Hop, Pin
from canarchy_skills.references.reference import AgentFolders, Reference, format_reference

_MOST_HOPS = 8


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


class Selector(NamedTuple):
    """Which skill or plugin of a source is meant."""

    path_or_name: str | None = None
    """It counts from `folder`."""
    folder: str = ""
    plugin: str | None = None
    """The name of the plugin that is meant, in or under the path."""
    catalog_name: str | None = None
    """What a catalog calls the skill. It decides where the path has several."""
    agents: AgentFolders | None = None
    """Those that the skill is for, which choose among its builds."""

    @property
    def path(self) -> str:
        """`path_or_name` read as a path, from the source's root."""
        return follow(self.folder, self.path_or_name or "") or ""

    @property
    def name(self) -> str | None:
        """`path_or_name`, if it is one word and so may be a skill's name."""
        return self.path_or_name if may_be_name(self.path_or_name or "") else None


class Location(NamedTuple):
    """A skill in a source, at a revision that has yet to be resolved."""

    source: Source
    selector: Selector
    requested: Revision | None = None
    """The revision that was asked for, which updates follow."""
    provider: str | None = None
    download_sha256: str | None = None
    """The hash that a catalog declares for the download."""

    @property
    def precise(self) -> str | None:
        """The commit or digest that was asked for, if any."""
        return exact_text(self.requested)

    def in_snapshot(self, snapshot_id: str) -> "ResolvedLocation":
        return ResolvedLocation(self.source, self.selector, snapshot_id, self.precise, self.requested, self.provider)


class ResolvedLocation(NamedTuple):
    """A skill in one snapshot of a source. Reading it gives its `Pin`."""

    source: Source
    selector: Selector
    snapshot_id: str
    """What the back end can open."""
    precise: str | None
    """The commit, or the digest that the skill must have. None if any files will do."""
    requested: Revision | None
    """The revision that was asked of the first source on the route, which updates follow."""
    provider: str | None = None
    tag: str | None = None
    """The tag that `requested` came to, if any."""
    route: tuple[Hop, ...] = ()
    """The hops that led to `source`."""

    @property
    def rev(self) -> Revision | None:
        """The revision by which a reference to `source` itself names this location."""
        return Revision.of(self.snapshot_id) if self.route else self.requested

    @property
    def scope(self) -> SourceScope:
        return SourceScope(self.source, self.selector.folder, self.rev)

    def in_snapshot(self, snapshot_id: str) -> "ResolvedLocation":
        return self._replace(snapshot_id=snapshot_id)

    def pin(self, subpath: str) -> Pin:
        """Returns the pin of the package at this path in `source`."""
        return Pin(self.source, subpath, self.precise or "", self.route)

    def through(self, path: str, source: Source, commit: str, target: str = "") -> Self:
        """Returns the location after a hop, by which `path` here stands for the folder `target` in `source`."""
        if len(self.route) == _MOST_HOPS:
            message = f"{self.route[0].source.address} leads through more than {_MOST_HOPS} other repositories."
            raise SkillError(Code.LIMIT_EXCEEDED, message, f"Fetch the skill from {self.source.address} itself.")
        if source.path and not self.source.path:
            raise local_source_error(f"{path} in {self.source.address} comes from {source.address}", "repository")
        if (folder := within(self.selector.folder, path)) is not None:  # The name or path still counts from there.
            selector = self.selector._replace(folder=join(target, folder))
        else:
            inner_path = join(target, within(self.selector.path, path) or "")
            selector = self.selector._replace(path_or_name=inner_path, folder="")
        route = (*self.route, Hop(self.source, self.snapshot_id, path, target))
        return self._replace(source=source, selector=selector, snapshot_id=commit, precise=commit, route=route)


AnyLocation = Location | ResolvedLocation
"""What a lookup gives. A provider's index is of one snapshot, so a location from there is resolved already."""


def direct_location(ref: Reference) -> Location | None:
    """Returns the location that a reference spells out, as a pin does, or None if it needs looking up."""
    if not ref.source or ref.source.kind == "catalog" or ref.tail:
        return None
    return Location(ref.source, Selector(ref.skill, plugin=ref.plugin, agents=ref.agents), ref.rev)


def pin_location(pin: Pin, snapshot_id: str) -> ResolvedLocation:
    """Returns the location of a pin's skill in a known snapshot."""
    return ResolvedLocation(pin.source, Selector(pin.subpath), snapshot_id, pin.revision, Revision.of(pin.revision))

"""A pin: one skill at one revision of one source, and the route by which its files are reached.

A pin is stored in up to three parts:

    pin     SOURCE#SUBPATH@REVISION, which `str` gives
    via     the same for `start`, if it has a route
    remote  the `source_ref` and `revision` in a plugin's metadata, if its files are in another source
"""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import DefinitionPath, join, normalized, within
from canarchy_skills.model.revision import Revision, exact_text
from canarchy_skills.model.source import Source
from canarchy_skills.references.reference import Reference, at_revision, format_reference, parse


class SourceRevision(NamedTuple):
    """One source at one revision."""

    source: Source
    revision: str
    """Empty for an archive."""

    def __str__(self) -> str:
        return format_reference(self.source.address, None, self.revision)

    def to_json(self) -> dict[str, str | None]:
        return {"source_ref": self.source.address, "revision": self.revision or None}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self | None:
        """Reads a plugin's metadata. Returns None if the plugin's files are in its marketplace's source."""
        source = parse(value["source_ref"], rev=value["revision"]).source if value["source_ref"] else None
        return cls(source, value["revision"] or "") if source else None


class Hop(NamedTuple):
    """A path in one commit that stands for a folder of another repository, as a submodule does."""

    source: Source
    revision: str
    path: str
    target: str = ""
    """The folder of the next repository that `path` stands for."""


class Pin(NamedTuple):
    """A skill's path in a source, at a commit or a digest."""

    source: Source
    subpath: str
    revision: str
    """Empty for a project's own folder, which is read again each time."""
    route: tuple[Hop, ...] = ()
    """The hops that led to `source`, in the order taken."""
    remote: SourceRevision | None = None
    """Where its files are, if `source` only lists it. Only its metadata says so, so a parsed pin has none."""

    @classmethod
    def of(cls, source: Source, package: Package, revision: str, route: tuple[Hop, ...] = ()) -> Self:
        """Returns the pin of a skill that `route` led to in `source`."""
        remote = SourceRevision.from_json(package.metadata) if package.kind.remote_address(package.metadata) else None
        return cls(source, package.subpath, revision, route, remote)

    @classmethod
    def parse(cls, text: str, via: str | None = None, read: Callable[[str], Reference] = parse) -> Self:
        """Reads a stored pin, with `read` as the parser of references. Raises `ValueError` if it is no pin."""
        ref = read(text)
        revision = exact_text(ref.rev) or ""
        if not ref.source or not (revision or ref.source.kind == "folder"):
            raise ValueError(f"{ref.text} is not a pin")
        subpath = ref.skill or "."
        if not via:
            return cls(ref.source, subpath, revision)
        start = cls.parse(via, read=read)
        outer = normalized(start.subpath)
        inner = normalized(subpath)
        # Only the two ends of a route are stored. Where both paths end alike, the hop is to the source's root.
        path, target = (outer.removesuffix(f"/{inner}"), "") if outer.endswith(f"/{inner}") else (outer, inner)
        return cls(ref.source, subpath, revision, (Hop(start.source, start.revision, path, target),))

    def __str__(self) -> str:
        return format_pin(self.source.address, self.subpath, self.revision)

    @property
    def path(self) -> str:
        """The skill's path at any revision: `subpath` without the commit of a remote entry."""
        path = DefinitionPath.parse(self.subpath)
        return str(path._replace(remote_id="")) if path else self.subpath

    @property
    def place(self) -> tuple[str, str]:
        """Where the skill is, at any revision and in any spelling. A local one may be named from any folder above."""
        if self.source.path:
            return "", os.path.realpath(os.path.join(self.source.path, self.path))
        return self.source.identity, normalized(self.path)

    @property
    def start(self) -> "Pin":
        """The same skill as a pin in the source that was asked for. Updates follow that source."""
        if not self.route:
            return self
        path = normalized(self.subpath)
        for hop in reversed(self.route):
            path = join(hop.path, within(path, hop.target) or "")
        if path and "/" not in path:  # One word could be read as another skill's name.
            path = f"./{path}"
        return Pin(self.route[0].source, path or ".", self.route[0].revision)

    @property
    def end(self) -> SourceRevision:
        """The source that has the skill's files."""
        return self.remote or SourceRevision(self.source, self.revision)

    @property
    def has_own_files(self) -> bool:
        """Whether the skill's files are in `source`, at `revision`."""
        return self.end == (self.source, self.revision)

    @property
    def revisions(self) -> list[SourceRevision]:
        """Every source that the skill depends on, each at its revision. The pin's own is first."""
        stops = filter(None, (self, *self.route, self.remote))
        return [SourceRevision(stop.source, stop.revision) for stop in stops]

    @property
    def sources(self) -> list[Source]:
        """The sources in `revisions`."""
        return [source for source, _ in self.revisions]

    @property
    def reference(self) -> Reference:
        """The reference that fetches this very pin, by its route."""
        start = self.start
        if not start.revision:
            return Reference(str(start), start.source, skill=None if start.subpath == "." else start.subpath)
        return Reference(str(start), start.source, skill=start.subpath, rev=Revision.of(start.revision))

    def in_own_source(self, requested: Revision | None) -> Revision | None:
        """Returns what was asked of `source`, given what was asked of `start`. A hop asks for one commit."""
        return Revision.of(self.revision) if self.route else requested

    def following(self, rev: Revision | None) -> Reference:
        """Returns the reference to this skill at another revision of `start`. None is the source's default."""
        start = self.start
        path = start.subpath if exact_text(rev) == start.revision else start.path
        text = format_reference(start.source.address, path, rev)
        return Reference(text, at_revision(start.source, rev), skill=path, rev=rev)


def format_pin(address: str, subpath: str, revision: str) -> str:
    """Returns a pin's stored spelling. A project's files give a local source a relative `address`."""
    is_whole_folder = not revision and subpath == "."
    return format_reference(address, "" if is_whole_folder else subpath, revision)

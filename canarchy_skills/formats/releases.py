"""Reads a repository's tags as releases, and picks the newest in a range, which is written as for npm or Cargo.

A release is tagged `v1.2.0` or `1.2.0`, or has a name before that, as in `NAME-v1.2.0`, `NAME--v1.2.0`, `NAME/v1.2.0`
and `NAME@1.2.0`. The tags with one name are a series, and those with none are another. Series are never mixed, because
in a monorepo each skill counts its own versions.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.version import Version

from canarchy_skills.formats.ranges import LONGEST, SemVer, allows, is_npm_range, is_pep_440, parse_range
from canarchy_skills.model.paths import slug

# A number with neither a `v` nor a dot is a year or a build, and no version.
_TAG = re.compile(r"(?:(?P<name>.+)[-/@])?(?P<version>(?:[vV]\d+|\d+\.\d+)[^+]*)(?:\+.*)?")


class Release(NamedTuple):
    """A tag that names a version."""

    tag: str
    series: str
    """The slug of the name in the tag, or "" if it has none."""
    semver: SemVer

    @classmethod
    def of(cls, tag: str) -> Release | None:
        """Returns the release that a tag names, if it names one."""
        match = _TAG.fullmatch(tag) if len(tag) <= LONGEST else None
        if not match:
            return None
        try:
            return cls(tag, slug((match["name"] or "").rstrip("-")), SemVer.parse(match["version"]))
        except ValueError:
            return None

    @property
    def version(self) -> Version:
        """Without a pre-release's label."""
        return self.semver.version

    def is_after(self, other: Release) -> bool:
        return self.semver > other.semver


class Releases:
    """The releases among a repository's tags."""

    def __init__(self, tags: Iterable[str]) -> None:
        self.series: dict[str, list[Release]] = {}
        """Each series by its name, newest first."""
        self._newest: dict[tuple[str, str], Release | None] = {}
        releases = [release for release in map(Release.of, tags) if release]
        for release in sorted(releases, key=_order, reverse=True):
            self.series.setdefault(release.series, []).append(release)

    def newest(self, series: str, wanted: str) -> Release | None:
        """Returns the newest release of a series that is in the range `wanted`."""
        if (series, wanted) not in self._newest:  # A thousand skills may ask the same.
            accepts = parse_range(wanted)
            matching = (release for release in self.series.get(series, ()) if accepts(release.semver))
            self._newest[series, wanted] = next(matching, None)
        return self._newest[series, wanted]

    def successor(self, held: Release) -> Release:
        """Returns the newest release in the series of `held`. A pre-release counts only if it has the same version."""
        return next(it for it in self.series[held.series] if it.semver.is_final or it.version == held.version)


def is_in_range(tag: str, wanted: str) -> bool:
    """Whether the range `wanted` can have led to a recorded tag.

    0.2.0 read a range as PEP 440 where it could, so its locks may have v1.2.5 for `>1.2`.
    """
    release = Release.of(tag)
    if not release or not is_npm_range(wanted):
        return False
    if parse_range(wanted)(release.semver):
        return True
    return release.semver.is_final and is_pep_440(wanted) and allows(wanted, str(release.version))


def _order(release: Release) -> tuple[object, ...]:
    # `v1` equals `v1.0.0`, and is the one that authors move.
    return release.semver, len(release.version.release), release.tag

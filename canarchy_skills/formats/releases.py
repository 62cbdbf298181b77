"""Reads a repository's tags as releases, and picks the newest in a range, which is written as for npm or Cargo.

A release is tagged `v1.2.0` or `1.2.0`, or has a name before that, as in `NAME-v1.2.0`, `NAME--v1.2.0`, `NAME/v1.2.0`
and `NAME@1.2.0`. The tags with one name are a series, and those with none are another. Series are never mixed, because
in a monorepo each skill counts its own versions.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from packaging.version import Version

from canarchy_skills.formats import ranges
from canarchy_skills.model.paths import slug

_LABEL = re.compile(r"(?<=\d)(?:-|\.?(?=a|b|rc|dev))(\w[\w.-]*)")
_COMPARISON = re.compile(r"(?P<sign>~[>=]?|\^|[<>=]=?|!=|)[vV]?(?P<version>[\dxX*][^+]*)(?:\+[\w.-]+)?")
_PARTIAL = re.compile(r"\d+(?:\.\d+)?|(?:\d+\.)*[xX*](?:\.[xX*])*")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "!=": operator.ne}


class SemVer(NamedTuple):
    """A version that sorts as SemVer says, except that `rc10` comes after `rc9`."""

    version: Version
    """Without its label."""
    is_final: bool
    label: tuple[tuple[str, int], ...] = ()
    """The words and numbers of a pre-release's label, such as `rc.1`."""

    @classmethod
    def parse(cls, text: str) -> SemVer:
        """Reads a version such as `v1.2.0`, `1.2.0-next.1` or `1.2.0rc1`, or raises `ValueError`."""
        version = Version(_LABEL.sub("", text))
        if version.is_prerelease:  # It has a rare spelling of Python's, such as `1.0c1`.
            raise ValueError(f"{text} has an unknown label")
        label = _LABEL.search(text)
        parts = re.findall(r"[0-9]+|[^0-9.]+", label[1]) if label else []
        return cls(version, not label, tuple(("", int(part)) if part.isdecimal() else (part, 0) for part in parts))


Test = Callable[[SemVer], bool]


def parse_range(text: str) -> Test:
    """Returns a test of whether a version is in the range `text`, or raises `ValueError`."""
    alternatives = [_alternative(alternative) for alternative in text.split("||")]
    return lambda version: any(accepts(version) for accepts in alternatives)


def _alternative(text: str) -> Test:
    """Reads a range with no `||`. A pre-release is in it only if it names a pre-release of the same version."""
    tests = []
    previewed = set()
    for word in ranges.split_comparisons(text):
        match = _COMPARISON.fullmatch(word)
        if not match:
            raise ValueError(f"{word} is not a comparison")
        if _PARTIAL.fullmatch(match["version"]):
            tests.append(_against_partial(match["sign"], tuple(map(int, re.findall(r"\d+", match["version"])))))
            continue
        bound = SemVer.parse(match["version"])
        tests.append(_against_version(match["sign"], bound))
        if not bound.is_final:
            previewed.add(bound.version)
    return lambda it: (it.is_final or it.version in previewed) and all(test(it) for test in tests)


def _against_version(sign: str, bound: SemVer) -> Test:
    numbers = bound.version.release
    match sign:
        case "^":
            kept = next((place for place, number in enumerate(numbers, 1) if number), len(numbers))
        case "~" | "~>":
            kept = min(len(numbers), 2)
        case "~=":  # Python's "compatible release".
            kept = max(len(numbers) - 1, 1)
        case _:
            return lambda it: bool(_ORDERINGS.get(sign, operator.eq)(it, bound))
    return lambda it: it >= bound and _leading(it, kept) == numbers[:kept]


def _against_partial(sign: str, numbers: tuple[int, ...]) -> Test:
    """Compares with `1.2` or `1.2.x`, which stands for every version that starts so."""
    if numbers and sign.startswith(("^", "~", ">=")):
        return _against_version(sign, SemVer.parse(".".join(map(str, numbers))))
    return lambda it: bool(_ORDERINGS.get(sign, operator.eq)(_leading(it, len(numbers)), numbers))


def _leading(it: SemVer, count: int) -> tuple[int, ...]:
    """Returns a version's first numbers. Those that it lacks are zero."""
    return (it.version.release + (0,) * count)[:count]


_LONGEST = 255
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
        match = _TAG.fullmatch(tag) if len(tag) <= _LONGEST else None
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


def is_release_range(text: str) -> bool:
    if len(text) > _LONGEST:
        return False
    try:
        parse_range(text)
    except ValueError:
        return False
    return True


def is_in_range(tag: str, wanted: str) -> bool:
    """Whether the range `wanted` can have led to a recorded tag.

    0.2.0 read a range as PEP 440 where it could, so its locks may have v1.2.5 for `>1.2`.
    """
    release = Release.of(tag)
    if not release or not is_release_range(wanted):
        return False
    if parse_range(wanted)(release.semver):
        return True
    return release.semver.is_final and ranges.is_pep_440(wanted) and ranges.allows(wanted, str(release.version))


def _order(release: Release) -> tuple[object, ...]:
    # `v1` equals `v1.0.0`, and is the one that authors move.
    return release.semver, len(release.version.release), release.tag

"""The versions of releases, and ranges over them as npm reads them. Cargo's commas are allowed too."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from packaging.version import Version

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
    text = re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", text)
    text = re.sub(r"(?<=[<>=~^])\s+", "", text)
    tests = []
    previewed = set()
    for word in text.replace(",", " ").split():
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

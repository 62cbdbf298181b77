"""Version ranges as npm and Cargo write them. A manifest's `compatibility` may also write one as Python does."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

LONGEST = 255
"""The most characters of a range, or of a tag that names a version."""
_LABEL = re.compile(r"(?<=\d)(?:-|\.?(?=a|b|rc|dev))(\w[\w.-]*)")
_COMPARISON = re.compile(r"(?P<sign>===|~[>=]?|\^|[<>=]=?|!=|)[vV]?(?P<version>[\dxX*][^+]*)(?:\+.*)?")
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
ParseVersion = Callable[[str], SemVer]


def is_range(text: str) -> bool:
    """Whether a manifest may give `text` as a range of Python's or CANarchy's versions."""
    if len(text) > LONGEST:
        return False
    return is_pep_440(text) or (all(map(str.strip, text.split("||"))) and is_npm_range(text, _python_version))


def is_pep_440(text: str) -> bool:
    try:
        return bool(SpecifierSet(text))
    except InvalidSpecifier:
        return False


def allows(text: str, version: str) -> bool:
    """Whether a Python package's `version` is in a range that `is_range` accepts. A pre-release counts as any other."""
    if is_pep_440(text):
        return SpecifierSet(text).contains(version, prereleases=True)
    return parse_range(text, _python_version)(_python_version(version))


def _python_version(text: str) -> SemVer:
    """Reads a version that sorts as PEP 440 says, label and all."""
    return SemVer(Version(text.partition("+")[0]), is_final=True)


def is_npm_range(text: str, parse: ParseVersion = SemVer.parse) -> bool:
    if len(text) > LONGEST:
        return False
    try:
        parse_range(text, parse)
    except ValueError:
        return False
    return True


def parse_range(text: str, parse: ParseVersion = SemVer.parse) -> Test:
    """Returns a test of whether a version is in the range `text`, or raises `ValueError`."""
    alternatives = [_alternative(alternative, parse) for alternative in text.split("||")]
    return lambda version: any(accepts(version) for accepts in alternatives)


def _alternative(text: str, parse: ParseVersion) -> Test:
    """Reads a range with no `||`. A pre-release is in it only if it names a pre-release of the same version."""
    text = re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", text)
    text = re.sub(r"(?<=[<>=~^])\s+", "", text)
    tests: list[Test] = []
    previewed = set()
    for word in text.replace(",", " ").split():
        match = _COMPARISON.fullmatch(word)
        if word.startswith("===") and not (match and is_npm_range(match["version"], parse)):
            tests.append(lambda it: False)  # Python's "arbitrary equality" takes any text, and this is no version.
            continue
        if not match:
            raise ValueError(f"{word} is not a comparison")
        if _PARTIAL.fullmatch(match["version"]):
            tests.append(_against_partial(match["sign"], tuple(map(int, re.findall(r"\d+", match["version"])))))
            continue
        bound = parse(match["version"])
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

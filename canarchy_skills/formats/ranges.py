"""The ranges of a manifest's `compatibility`, written as Python writes them (PEP 440) or as npm does."""

from __future__ import annotations

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

_LONGEST = 255
_COMPARISON = re.compile(r"(?P<operator>[<>=!~^]*)[vV]?(?P<version>[^<>=!~^]+)")
_VERSION = re.compile(r"(?P<numbers>\d+(?:\.\d+)*)(?:(?:\.[xX*])+|(?P<suffix>.*))")
_ANY = re.compile(r"[xX*](?:\.[xX*])*")


def is_range(text: str) -> bool:
    return len(text) <= _LONGEST and bool(_alternatives(text))


def is_pep_440(text: str) -> bool:
    try:
        return bool(SpecifierSet(text))
    except InvalidSpecifier:
        return False


def allows(text: str, version: str) -> bool:
    """Returns whether `version` is in the range `text`."""
    return any(specifiers.contains(version, prereleases=True) for specifiers in _alternatives(text))


def split_comparisons(text: str) -> list[str]:
    """Returns the comparisons in an npm range that has no `||`. `1 - 2` gives two."""
    text = re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", text)
    text = re.sub(r"(?<=[<>=~^])\s+", "", text)
    return text.replace(",", " ").split()


def _alternatives(text: str) -> list[SpecifierSet]:
    """Returns the specifiers of each side of `||`, or nothing if the text is not a range."""
    if is_pep_440(text):
        return [SpecifierSet(text)]
    try:
        return [_specifiers(alternative) for alternative in text.split("||")]
    except ValueError:
        return []


def _specifiers(text: str) -> SpecifierSet:
    """Returns the specifiers of an npm range that has no `||`, or raises `ValueError`."""
    comparisons = split_comparisons(text)
    if not comparisons:
        raise ValueError("the range is empty")
    return SpecifierSet(",".join(_translated(comparison) for comparison in comparisons))


def _translated(text: str) -> str:
    """Returns one of npm's comparisons in PEP 440. A version with fewer than three numbers stands for a series."""
    if _ANY.fullmatch(text):
        return ""
    comparison = _COMPARISON.fullmatch(text)
    parts = _VERSION.fullmatch(comparison["version"]) if comparison else None
    if not comparison or not parts:
        raise ValueError(f"{text} is not a comparison")
    operator = comparison["operator"]
    numbers = [int(number) for number in parts["numbers"].split(".")]
    version = parts["numbers"] + (parts["suffix"] or "").partition("+")[0]
    is_series = len(numbers) < 3 and not parts["suffix"]
    match operator:
        case "^":
            return f">={version},<{_after(_through_first_nonzero(numbers))}"
        case "~" | "~>":
            return f">={version},<{_after(numbers[:2])}"
        case "" | "=" | "==":
            return f"=={version}.*" if is_series else f"=={version}"
        case "<=" if is_series:
            return f"<{_after(numbers)}"
        case ">" if is_series:
            return f">={_after(numbers)}"
    return operator + version


def _through_first_nonzero(numbers: list[int]) -> list[int]:
    """Returns the series that a caret keeps to: 0.5 for 0.5.2."""
    for position, number in enumerate(numbers):
        if number:
            return numbers[: position + 1]
    return numbers


def _after(series: list[int]) -> str:
    """Returns the first version past a series: 0.6 for 0.5."""
    return ".".join(str(number) for number in (*series[:-1], series[-1] + 1))

"""Warnings that one command may give hundreds of times, and the rule that sums them up for a person."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from canarchy_skills.model.wording import first_few

_MOST_LISTED = 3


class WarningKind(NamedTuple):
    """What like warnings have in common."""

    summary: str
    """What follows their number, such as `skills have a new licence`."""
    command: str = "The same command with --json"
    """What lists them."""
    is_severe: bool = False


class KindedWarning(NamedTuple):
    """A warning that may be summed up with others of its kind. A user's `warn` callback gets only its text."""

    text: str
    kind: WarningKind
    subject: str = ""
    """The skill that it is about, if any."""


def summed_up(warnings: Iterable[KindedWarning]) -> Iterator[str]:
    """Yields one line for each kind that has many warnings, and the others in full. Severe ones are whole, and last."""
    by_kind: dict[WarningKind, list[KindedWarning]] = {}
    for warning in warnings:
        by_kind.setdefault(warning.kind, []).append(warning)
    for kind in sorted(by_kind, key=lambda kind: kind.is_severe):
        alike = by_kind[kind]
        if kind.is_severe or len(alike) <= _MOST_LISTED:
            yield from (warning.text for warning in alike)
            continue
        subjects = list(dict.fromkeys(warning.subject for warning in alike if warning.subject))
        names = f": {first_few(subjects)}" if subjects else ""
        yield f"{len(alike):,} {kind.summary}{names}. {kind.command} lists them."

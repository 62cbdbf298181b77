"""Reports how far a loop has come."""

from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

from canarchy_skills.model.protocols import Progress

T = TypeVar("T")


def tracked(items: Collection[T], activity: str, progress: Progress) -> Iterator[T]:
    """Yields `items`. If there are several, each is reported first, as in `Installing (2 of 9)`."""
    total = len(items)
    for number, item in enumerate(items, 1):
        if total > 1:
            progress(f"{activity} ({number:,} of {total:,})")
        yield item


def counting(items: Iterable[T], activity: str, progress: Progress) -> Iterator[T]:
    """Yields many quick `items`, whose number is not known. Every hundredth is reported, as in `Reading (300)`."""
    for number, item in enumerate(items):
        if number % 100 == 0:
            progress(f"{activity} ({number:,})")
        yield item

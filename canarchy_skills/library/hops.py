"""Follows a path that leads out of one repository's commit and into another's, as that of a submodule does."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from canarchy_skills.library import submodules
from canarchy_skills.library.location import AnyLocation, ResolvedLocation, pin_location
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Failures, unwrap
from canarchy_skills.model.source import Source
from canarchy_skills.references.pin import Pin

K = TypeVar("K")
L = TypeVar("L", bound=AnyLocation)

HOPS: Sequence[Callable[[Session, ResolvedLocation], ResolvedLocation | None]] = (submodules.step,)
"""Each is given a location in a Git commit. It returns `location.through(...)`, or None if it does not apply."""


def follow_each(
    session: Session,
    locations: Mapping[K, L | ResolvedLocation],
    failures: Failures[K],
    resolve: Callable[[Mapping[K, L | ResolvedLocation]], Mapping[K, ResolvedLocation]],
    arrive: Callable[[Mapping[K, ResolvedLocation]], object],
) -> None:
    """Takes each location to the end of its route. Different sources are read in parallel.

    In each source, `resolve` returns those of its locations that are still wanted, and `arrive` gets those that lead
    no further. Both are called in that source's thread.
    """

    def visit(source: Source, group: Mapping[K, L | ResolvedLocation]) -> dict[K, ResolvedLocation]:
        wanted = resolve(group)
        if not wanted:
            return {}
        opened = session.open(source)
        opened.expect([location.snapshot_id for location in wanted.values()])
        here = {}
        onward = {}
        for key, location in wanted.items():
            with failures.catching(key), opened.reading():
                if after := _step(session, location):
                    onward[key] = after
                else:
                    here[key] = location
        arrive(here)
        return onward

    while locations:
        by_source: dict[Source, dict[K, L | ResolvedLocation]] = defaultdict(dict)
        for key, location in locations.items():
            by_source[location.source][key] = location
        results = session.run_parallel([partial(visit, source, group) for source, group in by_source.items()])
        locations = {key: location for onward in results for key, location in onward.items()}


def follow(session: Session, location: ResolvedLocation) -> ResolvedLocation:
    """Returns one location at the end of its route."""
    failures = Failures[str]()
    ends: dict[str, ResolvedLocation] = {}
    follow_each(session, {"": location}, failures, resolve=dict, arrive=ends.update)
    return unwrap((ends | failures)[""])


def follow_pin(session: Session, start: Pin) -> Pin:
    """Returns the pin that a path in a commit leads to. No skill is read."""
    end = follow(session, pin_location(start, start.revision))
    return end.pin(end.selector.path_or_name or ".")


def _step(session: Session, location: ResolvedLocation) -> ResolvedLocation | None:
    if location.source.kind != "git":
        return None
    return next(filter(None, (hop(session, location) for hop in HOPS)), None)

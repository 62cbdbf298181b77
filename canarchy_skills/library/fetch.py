"""Brings skills into the cache: locate, look in the cache, resolve, download, check, store.

Each request ends in a skill or in an error of its own. The requests to one source share their downloads.
A cached pin stops at the second step, so the later steps import their modules when they are reached.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from canarchy_skills.cache import Cache
from canarchy_skills.cache.records import PinRecord
from canarchy_skills.library import upgrades
from canarchy_skills.library.fetched import Fetched, Obtained, Patch
from canarchy_skills.library.location import AnyLocation, Location, ResolvedLocation, direct_location
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, Failures, OfflineError, SkillError, hidden_text_error, mismatch_error
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.revision import DIGEST_PREFIX, Revision, exact_text
from canarchy_skills.model.source import STARTER
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference

K = TypeVar("K")
T = TypeVar("T")
R = TypeVar("R")
L = TypeVar("L", bound=AnyLocation)

_USUAL_SHORT_ID = 7
"""The digits in a short id as Git prints it. A shorter word is kept as it was typed."""


class Request(NamedTuple):
    """A skill to fetch, and the terms on which it is accepted."""

    ref: Reference
    sha256: str | None = None
    allow_hidden_text: bool = False
    patch: Patch | None = None

    @property
    def is_pinned(self) -> bool:
        """Whether it names exact bytes, by a commit id or a digest."""
        return bool(self.sha256 or exact_text(self.ref.rev))


def fetch_each(session: Session, requests: Sequence[Request]) -> list[Fetched | SkillError]:
    """Returns the skill of each request, or why it is refused."""
    batch = _Batch(session)
    skills = batch.store(batch.obtain_and_check(requests))
    return [skills[request] if request in skills else batch.error(request) for request in requests]


def fetch_by_key(session: Session, requests: Mapping[K, Request]) -> dict[K, Fetched | SkillError]:
    """Like `fetch_each`, with each result under the key of its request."""
    return dict(zip(requests, fetch_each(session, list(requests.values())), strict=True))


def fetch_all(session: Session, requests: Sequence[Request]) -> list[Fetched]:
    """Returns the skill of each request, in order. If one is refused, none is stored."""
    batch = _Batch(session)
    checked = batch.obtain_and_check(requests)
    skills = {} if batch.failures else batch.store(checked)
    for request in requests:
        if request in batch.failures:
            raise batch.error(request)
    return [skills[request] for request in requests]


def policy_refusal(session: Session, request: Request) -> SkillError | None:
    """Returns why the policy refuses a pin, as far as the cache can tell. No host is contacted."""
    try:
        with session.nested(offline=True, quiet=True) as offline:
            fetch_all(offline, [request])
    except SkillError as error:
        if error.code in (Code.POLICY_DENIED, Code.CONFIG_INVALID):
            return error
    return None


class _Batch:
    """Takes requests through the steps of a fetch together. One that fails a step is left out of the later ones."""

    def __init__(self, session: Session) -> None:
        self.failures = Failures[Request]()
        self._session = session
        self._cache = session.cache
        self._obtained: dict[Request, Obtained] = {}
        self._damaged: set[Request] = set()  # The cache has a record of each, and a folder that does not match.

    def obtain_and_check(self, requests: Sequence[Request]) -> dict[Request, Obtained]:
        """Returns the skills that may be delivered, in order. None is stored yet."""
        locations = self.failures.map(self._locate, {request: request.ref for request in requests})
        if misses := self._look_in_cache(locations):
            from canarchy_skills.library import hops

            hops.follow_each(self._session, misses, self.failures, self._resolve, self._download)
        in_order = {request: self._obtained[request] for request in locations if request in self._obtained}
        return self._each("Checking", self._checked, in_order)

    def store(self, skills: Mapping[Request, Obtained]) -> dict[Request, Fetched]:
        """Stores the skills that were downloaded, and applies the patches."""
        return self._each("Storing", self._stored, skills)

    def error(self, request: Request) -> SkillError:
        """Returns why a request has failed, in terms of what was typed."""
        from canarchy_skills.library.alternatives import with_syntax_hint

        error = self.failures[request]
        if request in self._damaged and isinstance(error, OfflineError):
            return _damaged_error(request, "we are offline", "Fetch it once with a network.")
        return with_syntax_hint(self._session, error, request.ref)

    def _each(self, activity: str, step: Callable[[Request, T], R], items: Mapping[Request, T]) -> dict[Request, R]:
        """Returns what a step gives for each request that passes it."""
        results = {}
        for request, item in tracked(items.items(), activity, self._session.progress):
            with self.failures.catching(request):
                results[request] = step(request, item)
        return results

    def _locate(self, ref: Reference) -> AnyLocation:
        if location := direct_location(ref):
            return location
        from canarchy_skills.library import lookup

        return lookup.follow(self._session, ref, self._session.warn)

    def _look_in_cache(self, locations: Mapping[Request, L]) -> dict[Request, L | ResolvedLocation]:
        """Obtains the skills that the cache has intact, and returns the locations of the others."""
        cache = self._cache
        misses: dict[Request, L | ResolvedLocation] = {}
        for request, location in tracked(locations.items(), "Reading the cache", self._session.progress):
            with self.failures.catching(request):
                record = _recorded(cache, location)
                if not record:
                    misses[request] = location
                    continue
                as_recorded = location.in_snapshot(record.snapshot_id)
                if not cache.folders.is_intact(record.files):
                    self._damaged.add(request)
                elif current := upgrades.upgraded(cache, record):
                    resolved = location if isinstance(location, ResolvedLocation) else as_recorded
                    read = partial(_read_file, cache.folders.path(record.sha256))
                    self._obtained[request] = Obtained(resolved, current, read)
                    continue
                misses[request] = as_recorded
        return misses

    def _resolve(self, locations: Mapping[Request, AnyLocation]) -> dict[Request, ResolvedLocation]:
        """Resolves the locations in one source, and returns those that the cache still cannot answer."""
        from canarchy_skills.library import lookup

        def resolve(request: Request, location: AnyLocation) -> ResolvedLocation:
            self._session.policy.check(location.source)
            return lookup.resolve(self._session, location, request.is_pinned)

        return self._look_in_cache(self._each("Resolving", resolve, locations))

    def _download(self, locations: Mapping[Request, ResolvedLocation]) -> None:
        from canarchy_skills.library.download import download

        in_editions = {request: upgrades.in_pinned_edition(location) for request, location in locations.items()}
        self._obtained.update(download(self._session, in_editions, self.failures, lambda request: request.sha256))

    def _checked(self, request: Request, skill: Obtained) -> Obtained:
        """Returns a skill, or raises if it must not be delivered. Cache hits pass through here too."""
        session = self._session
        location, record, read, _ = skill
        if not session.policy.is_empty:  # A cache hit opens no back end, so this is its only check against the policy.
            from canarchy_skills.library import policy_check

            policy_check.check(session, skill.pin, record.files, read, location.requested, location.tag)
        _check_terms(request, location, record)
        if not request.is_pinned:
            from canarchy_skills.formats.contents import check_complete

            check_complete(record.package, record.files, skill.pin.end.source, read, session.limits)
        if request.ref.source == location.source and not exact_text(request.ref.rev):
            from canarchy_skills.library import lookup

            lookup.warn_of_shadowed_name(session, request.ref, location, record.package)
        return skill

    def _stored(self, request: Request, skill: Obtained) -> Fetched:
        """Returns a skill once it is in the cache, with its patch applied."""
        is_cached = self._write(request, skill)
        self._cache.remember_route(skill.pin)
        fetched = _describe(self._cache, request, skill, is_cached)
        if not request.patch:
            return fetched
        from canarchy_skills.library.patching import patched

        return patched(self._session, fetched, request.patch, allow_hidden_text=request.allow_hidden_text)

    def _write(self, request: Request, skill: Obtained) -> bool:
        """Stores a skill that was downloaded. Returns whether the cache had it already."""
        if not skill.backend:
            return True
        if request in self._damaged and not self._cache.writable:
            repair = self._session.settings.cache_command("verify", "--repair")
            hint = f"Run {repair} as a user who may write to the cache."
            raise _damaged_error(request, "the cache is read-only", hint)
        was_intact = skill.store(self._cache)
        source = skill.location.source
        if source.is_path or source.path:  # Nothing is downloaded from this machine, so only the folder can tell.
            return was_intact
        return not skill.backend.downloaded


def _recorded(cache: Cache, location: AnyLocation) -> PinRecord | None:
    """Returns the cached record of a location that is a pin, unless a catalog's hash has yet to be checked."""
    has_unchecked_hash = isinstance(location, Location) and location.download_sha256
    if not location.precise or location.selector.plugin or has_unchecked_hash:
        return None
    return cache.pins.get(str(Pin(location.source, location.selector.path or ".", location.precise)))


def _read_file(folder: Path, path: str) -> bytes:
    return (folder / path).read_bytes()


def _check_terms(request: Request, location: ResolvedLocation, record: PinRecord) -> None:
    """Refuses a skill with another digest than was asked for, or with hidden text that was not allowed."""
    name = record.package.name
    actual = record.sha256
    precise = location.precise or ""
    if precise.startswith(DIGEST_PREFIX) and precise != f"{DIGEST_PREFIX}{actual}":
        error = mismatch_error(name, "its pin", precise.removeprefix(DIGEST_PREFIX), actual)
        if location.source.address != STARTER:
            raise error
        hint = f"Run `skills fetch starter:{name}` for this release's pin."
        raise error.amended(hint=hint)
    if request.sha256 not in (None, actual):
        raise mismatch_error(name, "what was asked for", request.sha256, actual)
    if record.hidden_text and not request.allow_hidden_text:
        path, line = record.hidden_text[0]
        raise hidden_text_error(path, line, f"in {name}", record.pin)


def _describe(cache: Cache, request: Request, skill: Obtained, is_cached: bool) -> Fetched:
    location, record, *_ = skill
    digest = record.sha256
    requested = location.requested
    if requested and len(requested.text) >= _USUAL_SHORT_ID and requested.abbreviates(record.revision):
        requested = Revision.of(record.revision)  # A short id may come to mean two commits.
    return Fetched(
        ref=request.ref.text,
        provider=location.provider,
        sha256=digest,
        path=cache.folders.path(digest),
        is_cached=is_cached,
        parsed_pin=skill.pin,
        snapshot_id=record.snapshot_id,
        package=record.package,
        listing=record.files,
        mentions=record.mentions,
        requested=requested,
        tag=location.tag,
    )


def _damaged_error(request: Request, obstacle: str, hint: str) -> SkillError:
    message = f"The cached copy of {request.ref.text} is damaged, and {obstacle}."
    return SkillError(Code.INTEGRITY_MISMATCH, message, hint)

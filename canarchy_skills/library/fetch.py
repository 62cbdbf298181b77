"""Brings skills into the cache: locate, resolve, look for a cache hit, download, check, store.

A cached pin stops at the cache hit, so `lookup`, `download` and the formats are imported only where they are used.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from canarchy_skills.cache import Cache
from canarchy_skills.cache.record_types import HIDDEN_TEXT_RULES, PinRecord
from canarchy_skills.library.errors import asking_for, mismatch_error
from canarchy_skills.library.fetched import Fetched, Patch
from canarchy_skills.library.location import SkillLocation, direct_location
from canarchy_skills.library.operation import Operation
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, join, legacy_slug, parent, slug
from canarchy_skills.model.reference import Reference, format_reference
from canarchy_skills.model.revision import DIGEST_PREFIX, Revision, exact_text, is_range
from canarchy_skills.model.source import STARTER, Source
from canarchy_skills.model.text.wording import command_hint
from canarchy_skills.references.pin import Pin

if TYPE_CHECKING:
    from canarchy_skills.library.download import VerifiedSkill

T = TypeVar("T")
R = TypeVar("R")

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


class _Wanted(NamedTuple):
    """A request, and where its skill is."""

    position: int
    """Its index among the requests."""
    request: Request
    location: SkillLocation
    is_damaged: bool = False
    """Whether the cache has a record of it, and a folder that does not match."""


class _Obtained(NamedTuple):
    """A skill that was found in the cache or downloaded, and has yet to be checked against its request."""

    wanted: _Wanted
    record: PinRecord
    download: "VerifiedSkill | None" = None
    """None for a cache hit."""

    def reader(self, cache: Cache) -> Callable[[str], bytes]:
        """Returns a function that reads the skill's files by path."""
        folder = cache.folders.path(self.record.sha256)
        return self.download.read if self.download else lambda path: (folder / path).read_bytes()


def fetch_all(operation: Operation, requests: Sequence[Request]) -> list[Fetched]:
    """Returns the skill of each request, in order. If one is refused, none is stored."""
    try:
        wanted = [_Wanted(at, request, _locate(operation, request.ref)) for at, request in enumerate(requests)]
        skills = _obtain(operation, wanted)
        for skill in skills:
            _check_policy(operation, skill)
            _check(skill.wanted.request, skill.wanted.location, skill.record)
            _check_complete(operation, skill)
            _warn_of_shadowed_name(operation, skill)
        return [_with_patch(operation, skill.wanted.request, _store(operation.cache, skill)) for skill in skills]
    except SkillError as error:
        from canarchy_skills.library.foreign_syntax import with_syntax_hint

        raise with_syntax_hint(operation, error, [request.ref for request in requests]) from None


def fetch_each(operation: Operation, requests: Sequence[Request]) -> list[Fetched | SkillError]:
    """Returns the skill of each request, or why it is refused."""
    return results_or_errors(partial(fetch_all, operation), requests)


def results_or_errors(batch: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R | SkillError]:
    """Returns what `batch` gives for each item, or that item's error. A batch that fails is halved and tried again."""
    try:
        return list(batch(items))
    except SkillError as error:
        if len(items) <= 1:
            return [error for _ in items]
    middle = len(items) // 2
    return results_or_errors(batch, items[:middle]) + results_or_errors(batch, items[middle:])


def policy_refusal(operation: Operation, request: Request) -> SkillError | None:
    """Returns why the policy refuses a pin, as far as the cache can tell. No host is contacted."""
    try:
        with operation.as_last_seen() as offline:
            fetch_all(offline, [request])
    except SkillError as error:
        if error.code in (Code.POLICY_DENIED, Code.CONFIG_INVALID):
            return error
    return None


def _locate(operation: Operation, ref: Reference) -> SkillLocation:
    if location := direct_location(ref):
        return location
    from canarchy_skills.library.lookup import in_providers

    with asking_for(ref):
        return in_providers.locate(operation, ref)


def _obtain(operation: Operation, wanted: list[_Wanted]) -> list[_Obtained]:
    """Returns each skill from the cache or else from its source. Different sources are read in parallel."""
    skills, misses = _cache_hits(operation.cache, wanted)
    if misses:
        from canarchy_skills.model.threads import run_parallel

        by_source: dict[Source, list[_Wanted]] = defaultdict(list)
        for miss in misses:
            by_source[miss.location.source].append(miss)
        for source in by_source:
            operation.backend(source)  # Opened here, so that the threads share one store and one network.
        in_submodules = []
        for batch, elsewhere in run_parallel([partial(_from_source, operation, group) for group in by_source.values()]):
            skills += batch
            in_submodules += elsewhere
        skills += _obtain(operation, in_submodules)
    return sorted(skills, key=lambda skill: skill.wanted.position)


def _from_source(operation: Operation, wanted: list[_Wanted]) -> tuple[list[_Obtained], list[_Wanted]]:
    """Returns the skills that one source has, and the requests that lead on into its submodules."""
    resolved = []
    for item in wanted:
        with asking_for(item.request.ref):
            resolved.append(item._replace(location=_resolve(operation, item.location, item.request.is_pinned)))
    hits, misses = _cache_hits(operation.cache, resolved)
    here, elsewhere = _split_off_submodules(operation, misses)
    return hits + _download(operation, here), elsewhere


def _split_off_submodules(operation: Operation, wanted: list[_Wanted]) -> tuple[list[_Wanted], list[_Wanted]]:
    """Returns the requests that stay in their source, and the others with their locations in its submodules."""
    if not wanted:
        return [], []
    from canarchy_skills.library import submodules

    with _reading(operation, wanted):
        inner_locations = submodules.step_inside(operation, [item.location for item in wanted])
    here = []
    elsewhere = []
    for item, inner in zip(wanted, inner_locations, strict=True):
        if inner:
            elsewhere.append(item._replace(location=inner))
        else:
            here.append(item)
    return here, elsewhere


def _resolve(operation: Operation, location: SkillLocation, is_pinned: bool) -> SkillLocation:
    """Returns the location with its snapshot id and, in a repository, its commit."""
    if location.snapshot_id:
        return location
    source = location.source
    is_git = source.kind == "git"
    if is_git and is_range(location.requested):
        from canarchy_skills.library import releases

        path = join(location.folder, location.plugin or location.path_or_name or "")
        resolved = releases.resolve(operation, source, location.requested, path)
    else:
        resolved = operation.revisions.resolve(source, location.requested if is_git else None, is_pinned=is_pinned)
    if location.download_sha256 not in (None, resolved.download_sha256):
        raise mismatch_error(source.address, "its site's index", location.download_sha256, resolved.download_sha256)
    requested = location.requested
    if resolved.ref and requested and requested.may_be_commit:
        # Spelled out, a tag such as 2024 can be told from a short id with no host to ask.
        requested = Revision.of(resolved.ref)
    return location._replace(
        requested=requested,
        precise=resolved.snapshot_id if is_git else location.precise,
        snapshot_id=resolved.snapshot_id,
        tag=resolved.tag,
        download_sha256=None,
    )


def _cache_hits(cache: Cache, wanted: list[_Wanted]) -> tuple[list[_Obtained], list[_Wanted]]:
    """Returns the skills that the cache has intact, and the requests that are left."""
    hits = []
    misses = []
    for item in wanted:
        record = None if item.is_damaged else _recorded(cache, item.location)
        if not record:
            misses.append(item)
        elif _has_legacy_members(record):
            misses.append(item._replace(location=item.location._replace(snapshot_id=record.snapshot_id)))
        elif cache.folders.is_intact(record.files):
            if record.hidden_text_rules != HIDDEN_TEXT_RULES:
                from canarchy_skills.library.old_caches import rescan_for_hidden_text

                record = rescan_for_hidden_text(cache, record)
            hits.append(_Obtained(item, record))
        else:
            location = item.location._replace(snapshot_id=record.snapshot_id)
            misses.append(item._replace(location=location, is_damaged=True))
    return hits, misses


def _has_legacy_members(record: PinRecord) -> bool:
    """Whether an earlier release made the record, and left the combining marks out of a member's name."""
    skill = record.skill
    names = {member: base(parent(entry)) or skill.name for member, entry in skill.members.items()}
    return any(member != slug(name) and member == legacy_slug(name) for member, name in names.items())


def _recorded(cache: Cache, location: SkillLocation) -> PinRecord | None:
    """Returns the record of the pin that a location spells, unless a catalog's hash has yet to be checked."""
    if not location.precise or location.download_sha256 or location.plugin:
        return None
    return cache.pins.get(format_reference(location.source.address, location.path or ".", location.precise))


def _download(operation: Operation, wanted: list[_Wanted]) -> list[_Obtained]:
    if not wanted:
        return []
    from canarchy_skills.library.download import download

    with _reading(operation, wanted):
        skills = download(operation, [_in_pinned_edition(item.location) for item in wanted])
    return [_Obtained(item, skill.record, skill) for item, skill in zip(wanted, skills, strict=True)]


def _in_pinned_edition(location: SkillLocation) -> SkillLocation:
    """Returns the location in the snapshot that still has it, if it pins a starter skill that has been replaced."""
    from canarchy_skills.providers.folder.starter import EARLIER_EDITIONS

    if location.source.address == STARTER and location.precise in EARLIER_EDITIONS:
        return location._replace(snapshot_id=EARLIER_EDITIONS[location.precise])
    return location


@contextmanager
def _reading(operation: Operation, wanted: list[_Wanted]) -> Iterator[None]:
    """Runs a block that reads these requests' source. An outage is recorded, and an offline miss names them."""
    try:
        with asking_for(*(item.request.ref for item in wanted)), operation.outages.reading(wanted[0].location.source):
            yield
    except SkillError as error:
        damaged = [item for item in wanted if item.is_damaged]
        if damaged and error.code == Code.CACHE_MISS:
            raise _damaged_error(damaged[0].request, "we are offline", "Fetch it once with a network.") from None
        raise


def _check_policy(operation: Operation, skill: _Obtained) -> None:
    """Refuses a skill that the policy does not allow. A cache hit opens no back end, so this is its only check."""
    if operation.policy.is_empty:
        return
    from canarchy_skills.library import policy_check

    record = skill.record
    location = skill.wanted.location
    read = skill.reader(operation.cache)
    policy_check.check(operation, _pin(skill), record.files, read, location.requested, location.tag)


def _check(request: Request, location: SkillLocation, record: PinRecord) -> None:
    """Refuses a skill that must not be delivered. Every skill passes through here, cache hits included."""
    name = record.skill.name
    actual = record.sha256
    precise = location.precise or ""
    if precise.startswith(DIGEST_PREFIX) and precise != f"{DIGEST_PREFIX}{actual}":
        error = mismatch_error(name, "its pin", precise.removeprefix(DIGEST_PREFIX), actual)
        if location.source.address != STARTER:
            raise error
        hint = f"The pin comes from another release of skills. Use that release, or pin starter:{name} again."
        raise error.reworded(hint=hint)
    if request.sha256 not in (None, actual):
        raise mismatch_error(name, "what was asked for", request.sha256, actual)
    if record.hidden_text and not request.allow_hidden_text:
        path, line = record.hidden_text[0]
        raise SkillError(
            Code.UNSAFE,
            f"{path}:{line} in {name} has hidden text: characters that a model reads and a person does not see.",
            f"{command_hint('audit', record.pin)} shows it. If you trust it, give --allow-hidden-text to fetch, "
            "show or add. In skills.toml, that is allow_hidden_text = true.",
            path=path,
            line=line,
        )


def _check_complete(operation: Operation, skill: _Obtained) -> None:
    if not skill.wanted.request.is_pinned:
        from canarchy_skills.library.incomplete import check_complete

        check_complete(skill.record, _pin(skill).end.source, skill.reader(operation.cache), operation.limits)


def _warn_of_shadowed_name(operation: Operation, skill: _Obtained) -> None:
    ref = skill.wanted.request.ref
    location = skill.wanted.location
    if ref.source == location.source and not exact_text(ref.rev):
        from canarchy_skills.library.lookup import in_tree

        in_tree.warn_of_shadowed_name(operation, ref, location, skill.record.skill)


def _store(cache: Cache, skill: _Obtained) -> Fetched:
    """Writes a downloaded skill's folder and then its record, and describes the skill as the cache has it."""
    if not skill.download:
        return _describe(cache, skill, is_cached=True)
    was_intact = cache.folders.is_intact(skill.record.files)
    if not was_intact:
        if skill.wanted.is_damaged and not cache.writable:
            hint = "Run `skills cache verify --repair` where it was made."
            raise _damaged_error(skill.wanted.request, "the cache is read-only", hint)
        cache.check_writable()
        cache.folders.add(skill.record.skill.name, skill.download.contents())
    cache.pins.put(skill.record.pin, skill.record)
    source = skill.wanted.location.source
    if source.is_path or source.path:  # Nothing is downloaded from this machine, so only the folder can tell.
        return _describe(cache, skill, is_cached=was_intact)
    return _describe(cache, skill, is_cached=not skill.download.backend.downloaded)


def _with_patch(operation: Operation, request: Request, fetched: Fetched) -> Fetched:
    if not request.patch:
        return fetched
    from canarchy_skills.library.patching import patched

    return patched(operation, fetched, request.patch, allow_hidden_text=request.allow_hidden_text)


def _describe(cache: Cache, obtained: _Obtained, *, is_cached: bool) -> Fetched:
    location = obtained.wanted.location
    record = obtained.record
    skill = record.skill
    digest = record.sha256
    requested = location.requested
    if requested and len(requested.text) >= _USUAL_SHORT_ID and requested.abbreviates(record.revision):
        requested = Revision.of(record.revision)  # A short id may come to mean two commits.
    return Fetched(
        ref=obtained.wanted.request.ref.text,
        provider=location.provider,
        sha256=digest,
        path=cache.folders.path(digest),
        is_cached=is_cached,
        parsed_pin=_pin(obtained),
        snapshot_id=record.snapshot_id,
        skill=skill,
        listing=record.files,
        requested=requested,
        tag=location.tag,
    )


def _pin(obtained: _Obtained) -> Pin:
    location = obtained.wanted.location
    return Pin.of(location.source, obtained.record.skill, obtained.record.revision, location.route)


def _damaged_error(request: Request, obstacle: str, hint: str) -> SkillError:
    message = f"The cached copy of {request.ref.text} is damaged, and {obstacle}."
    return SkillError(Code.INTEGRITY_MISMATCH, message, hint)

"""A shelf is a source at one version, seen through its index. A provider is a name for one."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from canarchy_skills.cache.index import Damaged, Index, Row
from canarchy_skills.config import PYGPT_CATALOG, ProviderSetting
from canarchy_skills.disk.files import write_atomically
from canarchy_skills.formats import FORMATS
from canarchy_skills.library.session import LIVE, Session
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, Fault, SkillError, did_you_mean
from canarchy_skills.model.paths import follow, slug
from canarchy_skills.model.reference import DIGEST_PREFIX, Reference, parse, spell
from canarchy_skills.model.source import Source, escape

T = TypeVar("T")

_INDEX_VERSION = 1


class Place(NamedTuple):
    """A source, or one folder of it, and the branch or tag to follow."""

    source: Source
    scope: str = ""
    rev: str | None = None
    provider: str | None = None

    @property
    def key(self) -> str:
        return spell(self.source.address, self.scope, self.rev)


class Shelf:
    def __init__(self, session: Session, place: Place, version: str) -> None:
        self._session, self.place, self.version = session, place, version
        self._index: Index | None = None

    @property
    def label(self) -> str:
        return self.place.provider or self.place.key

    @property
    def commit(self) -> str | None:
        return self.version if self.place.source.kind == "git" else None

    @cached_property
    def path(self) -> Path:
        session, (source, scope, _, _) = self._session, self.place
        state = session.provider(source).resolve(None, None).version if self.version == LIVE else self.version
        key = ascii((_INDEX_VERSION, FORMATS, session.limits[:-3], source.address, scope, state))
        return session.cache.indexes / f"{sha256(key.encode())[:32]}.db"

    def ask(self, question: Callable[[Index], T]) -> T:
        """Put a question to the index, which is built first if it is missing or damaged."""
        with suppress(Damaged):
            return question(self._index or self._open())
        from canarchy_skills.library import indexing

        path, cache = self.path, self._session.cache
        self._index = indexing.build(self._session, self.place.source, self.version, self.place.scope)
        self._session.cleanup.callback(self._index.close)
        if cache.writable:
            write_atomically(path, self._index.serialize(), scratch=cache.scratch)
        return question(self._index)

    def _open(self) -> Index:
        self._index = Index.open(path := self.path)
        self._session.cleanup.callback(self._index.close)
        with suppress(OSError):
            os.utime(path)
        return self._index

    def revision(self, row: Row) -> str | None:
        """None for a catalog's entry, which has none until it is fetched."""
        return self.commit or (f"{DIGEST_PREFIX}{row.content}" if row.subpath and row.content else None)

    def reference(self, row: Row) -> str:
        """The shortest reference that means this row and no other."""
        source, _, rev, provider = self.place
        is_enough = len(rivals := _rivals(self.ask(lambda index: index.named(row.name)))) == 1 or _winner(rivals) == row
        if not row.subpath and not is_enough:
            return str(row.facts["metadata"]["url"])
        if not provider:
            return spell(source.address, row.subpath or row.name, rev)
        if is_enough:
            return f"{provider}:{escape(slug(row.name) if '/' in row.name else row.name)}"
        # Without the dot, a top folder would be read as a name, and `github:a/b` as a repository.
        dot = "./" if row.subpath != "." and ("/" not in row.subpath or provider == "github") else ""
        return f"{provider}:{dot}{escape(row.subpath)}"

    def is_outranked(self, row: Row) -> bool:
        """Whether its name means another, differing copy."""
        return _winner(_rivals(self.ask(lambda index: index.named(row.name)))) not in (None, row)

    def choose(self, rows: list[Row], word: str) -> Row:
        """The one skill that `rows` come to. Raises a broken skill's own error."""
        rivals = _rivals(rows)
        row = rivals[0] if len(rivals) == 1 else _winner(rivals) if word else None
        if not row:
            raise ambiguous(word or self.label, [self.reference(rival) for rival in rivals])
        if not row.content:
            raise SkillError.of(Fault(*fault) for fault in row.facts["faults"])
        if others := [rival.subpath for rival in rivals if rival != row]:
            self._session.warn(
                f"{self.label} has differing copies of {word}. Using {row.subpath}, not {', '.join(others)}."
            )
        return row


def _rivals(rows: list[Row]) -> list[Row]:
    """One row for each distinct content. A broken copy counts only where it would win, or is all there is."""
    distinct: dict[str, Row] = {}
    for row in rows:
        if row.content or _winner([row]):
            distinct.setdefault(row.content or row.subpath, row)
    return list(distinct.values()) or rows[:1]


def _winner(rows: list[Row]) -> Row | None:
    folders = (row for row in rows if row.subpath.startswith("skills/") and row.subpath.count("/") == 1)
    return next((row for row in folders if slug(row.subpath[len("skills/") :]) == slug(row.name)), None)


def ambiguous(word: str, choices: list[str]) -> SkillError:
    shown = "".join(f"\n  {choice}" for choice in choices[:10]) + f"\n  and {len(choices) - 10} more" * bool(
        choices[10:]
    )
    return SkillError(Code.AMBIGUOUS, f"{word} could mean {len(choices)} skills.", f"Name one:{shown}", choices=choices)


def place_of(session: Session, ref: Reference, provider: str | None = None) -> Place:
    """The place that a reference to a source names. A browser's address may take a request."""
    assert ref.source
    if not ref.tail:
        return Place(ref.source, follow("", ref.skill or "") or "", ref.rev, provider)
    resolved = session.resolve(ref.source, tail=ref.tail)
    rev = ref.tail[: len(ref.tail) - len(resolved.path or "")].rstrip("/") if resolved.ref else resolved.version
    session.remember(ref.source, rev, resolved._replace(path=None))
    return Place(ref.source, follow("", resolved.path or "") or "", None if rev == "HEAD" else rev, provider)


def setting(session: Session, name: str) -> ProviderSetting:
    providers = session.settings.providers
    if name.lower() not in providers:
        hint = f"{did_you_mean(name, providers)}`skills provider add {name} SOURCE` adds one."
        raise SkillError(Code.PROVIDER_NOT_FOUND, f"There is no provider {name}.", hint)
    return providers[name.lower()]


def provider_reference(session: Session, provider: ProviderSetting) -> Reference:
    with suppress(SkillError):
        ref = parse(provider.source, rev=provider.rev, base=str(session.settings.config_file.parent))
        if ref.source:
            return ref
    message = f"The source or the revision of the provider {provider.name} is not valid."
    raise SkillError(Code.CONFIG_INVALID, message, f"Correct it in {session.settings.config_file}.")


def provider_place(session: Session, provider: ProviderSetting) -> Place:
    return place_of(session, provider_reference(session, provider), provider.name)


def last_refresh(session: Session, place: Place) -> Any:
    return session.cache.refreshed.get(place.key)


def as_refreshed(session: Session, provider: ProviderSetting) -> Shelf:
    """A provider as its last refresh left it. One that has had none is refreshed now."""
    place = provider_place(session, provider)
    if place.source.kind == "folder":
        return Shelf(session, place, LIVE)
    if record := last_refresh(session, place):
        return Shelf(session, place, record["version"])
    if not provider.auto_refresh:
        hint = f"Run `skills cache refresh --provider {provider.name}`, or set auto_refresh = true."
        raise SkillError(Code.CACHE_MISS, f"The provider {provider.name} has no index yet.", hint)
    return refresh(session, place)


def refresh(session: Session, place: Place) -> Shelf:
    """Index the place as it is now. Its record moves only once the new index is whole."""
    try:
        shelf = Shelf(session, place, session.resolve(place.source, place.rev).version)
    except SkillError as error:
        if place.source.address != PYGPT_CATALOG:
            raise
        return _stand_in(session, place, error)
    if place.provider:
        note_refresh(session, shelf)
    return shelf


def note_refresh(session: Session, shelf: Shelf) -> None:
    shelf.ask(Index.check)
    record = {
        "version": shelf.version,
        "index": shelf.path.name,
        "skill_count": shelf.ask(Index.summary)["skill_count"],
        "generated_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
    session.cache.refreshed.put(shelf.place.key, record)


def _stand_in(session: Session, place: Place, error: SkillError) -> Shelf:
    from canarchy_skills.providers import catalog

    record = last_refresh(session, place)
    session.warn(f"{error.message} Using {'the last copy' if record else 'the small bundled catalog'} instead.")
    return Shelf(session, place, record["version"] if record else catalog.keep(session.store, catalog.bundled()))


def more_providers(session: Session) -> str:
    """Advice for someone who has only the starter skills, or nothing."""
    if any(p.active for p in session.settings.providers.values() if p.name != "starter"):
        return ""
    return "Only the starter skills are active. For more, run `skills provider add anthropic`."

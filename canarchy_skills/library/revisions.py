"""Turns the revision that was asked for into the snapshot that it means, and answers questions about refs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from canarchy_skills.cache.records import TypedRecords
from canarchy_skills.library.outages import Outages
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.protocols import LIVE, Backend, Resolved, Warn
from canarchy_skills.model.revision import BRANCHES, TAGS, Revision, is_commit_id, short
from canarchy_skills.model.source import Source

if TYPE_CHECKING:
    from canarchy_skills.formats.releases import Releases
    from canarchy_skills.providers.git.backend import GitBackend


class RevisionResolver:
    """Asks a source about each revision once, so that all the steps of an operation see a branch at one commit.

    Each answer is also recorded in `seen`. Offline, the last recorded answer stands.
    """

    def __init__(
        self,
        backend: Callable[[Source], Backend],
        outages: Outages,
        seen: TypedRecords[Resolved],
        warn: Warn,
        *,
        offline: bool,
    ) -> None:
        self._backend = backend
        self._outages = outages
        self._seen = seen
        self._warn = warn
        self._offline = offline
        self._answers: dict[str, Resolved] = {}
        self._unknown: dict[str, SkillError] = {}
        self._refs: dict[Source, Mapping[str, str]] = {}
        self._releases: dict[Source, Releases] = {}
        self._typed_urls: dict[str, str] = {}
        self._warned: set[tuple[Source, str]] = set()

    def resolve(self, source: Source, rev: Revision | None = None, *, is_pinned: bool = False) -> Resolved:
        """Returns what `rev` means now. Without one, that is the source's default.

        A ZIP whose names are garbled is refused, except for a pin, which may have been made with those names.
        """
        if source.kind == "folder":
            return Resolved(LIVE)
        if rev and rev.kind == "commit":
            return Resolved(rev.text)
        resolved = self._ask_backend(source, rev, None)
        if resolved.garbled_name and not is_pinned:
            message = f"{source.address} has file names that are not UTF-8, such as {resolved.garbled_name!r}."
            hint = "Unpack it on the system that made it, and use the folder, or pack it again with UTF-8 names."
            raise SkillError(Code.UNSAFE, message, hint, path=resolved.garbled_name)
        return resolved

    def split_tail(self, source: Source, tail: str) -> tuple[Revision | None, str]:
        """Cuts the `REV/PATH` of a browser's address in two. Only the host's refs can tell where a name ends."""
        first, _, rest = tail.partition("/")
        resolved = Resolved(first, path=rest) if is_commit_id(first) else self._ask_backend(source, None, tail)
        path = resolved.path or ""
        text = tail[: len(tail) - len(path)].rstrip("/") if resolved.ref else resolved.snapshot_id
        rev = Revision.of(text)
        self._remember(_key(source, rev, None), resolved._replace(path=None))
        if text == "HEAD":
            return None, path
        return rev, path

    def refs(self, source: Source) -> Mapping[str, str]:
        """Returns the commit of each of a repository's branches and tags, by its full name."""
        if source.kind != "git":
            return {}
        if source not in self._refs:
            with self._repository(source) as repository:
                self._refs[source] = repository.refs()
        return self._refs[source]

    def has_ref(self, source: Source, name: str) -> bool:
        """Whether a repository has a branch or a tag with this short name."""
        refs = self.refs(source)
        return BRANCHES + name in refs or TAGS + name in refs

    def is_branch_or_tag(self, source: Source, name: Revision) -> bool | None:
        """Whether `name` is a ref and not a short id, as last seen or else as the host says. None if neither knows."""
        last_seen = None if source.is_path else self.last_answer(source, name)
        try:
            resolved = last_seen or self.resolve(source, name)
        except SkillError:
            return None
        return bool(resolved.ref)

    def is_reachable(self, source: Source, commit: str) -> bool:
        """Whether a branch or a tag leads to `commit` in a repository."""
        with self._repository(source) as repository:
            return repository.reaches(commit)

    def is_ancestor(self, source: Source, commit: str, tip: str) -> bool:
        """Whether `tip`, the commit of a branch or a tag in a repository, has `commit` in its history."""
        with self._repository(source) as repository:
            return repository.is_ancestor(commit, tip)

    def releases(self, source: Source) -> Releases:
        """Returns the releases among a repository's tags."""
        from canarchy_skills.formats.releases import Releases

        if source not in self._releases:
            tags = [ref.removeprefix(TAGS) for ref in self.refs(source) if ref.startswith(TAGS)]
            self._releases[source] = Releases(tags)
        return self._releases[source]

    def last_answer(self, source: Source, rev: Revision, path: str = "") -> Resolved | None:
        """Returns what `answer` last gave on this machine. No host is asked."""
        key = _key(source, rev, path)
        return self._answers.get(key) or self._seen.get(key)

    def last_known(self) -> dict[str, Resolved]:
        """Returns the latest answer for every revision that this machine has resolved, by its record's key."""
        return dict(self._seen.items()) | self._answers  # A read-only cache has not recorded the new ones.

    def keep_only(self, sources: Collection[Source]) -> None:
        """Forgets the answers of all other sources, so that they are asked again."""
        self._unknown.clear()
        for key in list(self._answers):
            if not any(is_about(key, source) for source in sources):
                del self._answers[key]

    def warn_if_offline(self, source: Source, snapshot_id: str) -> None:
        """Says, once, that a snapshot may be out of date."""
        if not self._offline or source.is_path or (source, snapshot_id) in self._warned:
            return
        self._warned.add((source, snapshot_id))
        at = f", at {short(snapshot_id)}" if source.kind == "git" else ""
        self._warn(f"Offline: using {source.address} as it was last seen{at}.")

    def answer(self, source: Source, rev: Revision | None, path: str | None, ask: Callable[[], Resolved]) -> Resolved:
        """Returns what `rev` means for a path. `ask` finds that out, unless it is known or we are offline."""
        key = _key(source, rev, path)
        if source.typed_url:
            # A secret parameter is no part of an address, and yet may be what picks the file.
            if self._typed_urls.get(key, source.typed_url) != source.typed_url:
                self._answers.pop(key, None)
            self._typed_urls[key] = source.typed_url
        if key not in self._answers:
            with self._outages.reading(source):
                resolved = self._offline_answer(source, key) or ask()
            self._remember(key, resolved)
        return self._answers[key]

    @contextmanager
    def _repository(self, source: Source) -> Iterator[GitBackend]:
        with self._outages.reading(source):
            yield cast("GitBackend", self._backend(source))

    def _ask_backend(self, source: Source, rev: Revision | None, tail: str | None) -> Resolved:
        key = _key(source, rev, tail)
        if key in self._unknown:
            raise self._unknown[key].copy()
        try:
            return self.answer(source, rev, tail, lambda: self._backend(source).resolve(rev, tail))
        except SkillError as error:
            if error.code == Code.REVISION_NOT_FOUND:
                self._unknown[key] = error
            raise

    def _offline_answer(self, source: Source, key: str) -> Resolved | None:
        if not self._offline or source.is_path:
            return None
        resolved = self._seen.get(key)
        if resolved:
            self.warn_if_offline(source, resolved.snapshot_id)
        return resolved

    def _remember(self, key: str, resolved: Resolved) -> None:
        self._answers[key] = resolved
        self._seen.put(key, resolved)


def is_about(key: str, source: Source) -> bool:
    """Whether the key of an answer belongs to this source."""
    return key.startswith(f"{source.address} ")


def _key(source: Source, rev: Revision | None, tail: str | None) -> str:
    return f"{source.address} {rev or 'HEAD'} {tail or ''}"

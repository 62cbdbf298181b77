"""The back end for Git repositories. Every object is reached from a commit, and checked against its id."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.model.digest import File, Pointer, sha256
from canarchy_skills.model.errors import AmbiguousRevision, Code, LimitExceeded, SkillError, UnknownRevision, nearest
from canarchy_skills.model.protocols import Backend, Entry, OnArrival, Resolved, Snapshot, Store
from canarchy_skills.model.revision import TAGS, Revision, is_commit_id
from canarchy_skills.model.source import Source
from canarchy_skills.model.wording import first_few
from canarchy_skills.net.errors import object_error
from canarchy_skills.net.network import Network
from canarchy_skills.providers import stored
from canarchy_skills.providers.git.objects import BLOB, BRANCHES_AND_TAGS, COMMIT, TREE, Object, ancestry, peel
from canarchy_skills.references.reference import format_reference

if TYPE_CHECKING:
    from canarchy_skills.providers.git.local import LocalRepository
    from canarchy_skills.providers.git.remote import RemoteRepository

    Repository = LocalRepository | RemoteRepository

_KEY_PREFIX = "git:"
_TAGS_PREFIX = "tags:"
"""Before a commit's id, the store's key for the ids of its annotated tags, which may carry its signatures."""
_NAMES_IN_A_HINT = 8


class ExpectedFiles(NamedTuple):
    """Files that are likely to be read, and how many skills they make up."""

    entries: Collection[Entry]
    skills: int
    on_arrival: Callable[[Entry, File, bytes], None]


class GitBackend(Backend):
    """Reads from the store first, and connects only for what that lacks. A snapshot id is a commit's id.

    It stores only the objects that are read, so a host that sends everything does not fill the cache.
    """

    ids_are_hashes = True

    def __init__(self, source: Source, store: Store, network: Network) -> None:
        self._source = source
        self._address = source.address
        self._store = store
        self._network = network
        self._limits = network.limits
        self._repository: Repository | None = None
        self._opened_commits: set[str] = set()
        self._commits_without_trees: set[str] = set()
        self._commits_with_trees: set[str] = set()
        self._loaded_blobs: set[str] = set()
        self._newly_stored: set[str] = set()
        self._expected_files: ExpectedFiles | None = None
        self._hashed: dict[Entry, File] = {}

    def resolve(self, rev: Revision | None, tail: str | None) -> Resolved:
        """Resolves `tail`, which is a browser's `REV/PATH`, or else `rev`, or else the default branch."""
        repository = self._connect()
        candidates = _leading_parts(tail) if tail else [str(rev or "HEAD")]
        refs = repository.refs([name for candidate in candidates for name in _ref_names(candidate)])
        with_a_ref = (candidate for candidate in candidates if refs.keys() & _ref_names(candidate))
        requested = next(with_a_ref, candidates[-1])  # The last may be a commit's id.
        path = tail[len(requested) + 1 :] if tail else None

        matches = {name: refs[name] for name in _ref_names(requested) if name in refs}
        if Revision.of(requested).may_be_commit:  # Even where a ref has that name: anyone who can push could plant one.
            matches |= {id: id for id in sorted(repository.history()) if id.startswith(requested.lower())}
        if not matches:
            raise self._revision_not_found_error(requested)
        names = list(matches)
        if len(set(matches.values())) > 1:
            message = f"{requested} names several commits in {self._address}."
            hint = f"Write one of these after the @: {', '.join(names)}."
            choices = [format_reference(self._address, path, name) for name in names]
            raise AmbiguousRevision(message, hint, choices, names)
        ref = None if is_commit_id(names[0]) else names[0]
        return Resolved(matches[names[0]], ref, path)

    def refs(self) -> dict[str, str]:
        """Returns the commit of every branch and tag, by its full name."""
        return self._connect().refs(BRANCHES_AND_TAGS)

    def expect(self, commits: Iterable[str]) -> None:
        """Notes commits that will be opened. The first request for trees then asks for theirs too."""
        ids = set(commits)
        self._commits_without_trees |= ids - self._commits_with_trees
        self._opened_commits |= ids

    def expect_files(self, expected: ExpectedFiles) -> None:
        """Notes files that will be loaded. The next request for files then asks for these too."""
        self._expected_files = expected

    def open(self, snapshot_id: str) -> Snapshot:
        """Returns the snapshot of a commit, or of the commit that an annotated tag leads to."""

        def get(id: str) -> Object | None:
            self.expect([id])
            return self._get_commit_or_tree(id)

        id, target = peel(snapshot_id, get)
        if not target or target.type != COMMIT or not target.links("tree"):
            hint = "Use a commit that it still has, since a force-push can remove one."
            raise SkillError(Code.REVISION_NOT_FOUND, f"{self._address} has no commit {id}.", hint)
        self.tags(id)  # Reading them makes an export carry them, and `prune` keep them.
        name = re.split(r"[/:\\]", self._address)[-1].removesuffix(".git")
        return Snapshot(Entry("folder", target.links("tree")[0]), name, commit=id)

    def children(self, folder: Entry) -> Mapping[str, Entry]:
        tree = self._require(TREE, folder.id, self._get_commit_or_tree(folder.id))
        # A tree is parsed whole, so it is judged by its size. This leaves room for a folder of 150,000 names.
        self._limits.check("source_entries", len(tree.data) // 8, f"A folder in {self._address}")
        try:
            return tree.entries(len(folder.id))
        except ValueError:
            raise object_error(self._address, folder.id, f"the tree {folder.id} is malformed") from None

    def load(self, entries: Collection[Entry], skills: int | None = None, on_arrival: OnArrival | None = None) -> None:
        ids = [entry.id for entry in entries if entry.id not in self._loaded_blobs]
        missing_keys = self._store.missing([_KEY_PREFIX + id for id in ids])
        if not missing_keys:
            self._loaded_blobs.update(ids)
            return
        if expected := self._expected_files:
            self._expected_files = None
            with suppress(LimitExceeded):  # The skill that is too large may not be wanted.
                self._load_with(expected, entries, skills, on_arrival)
                return
        missing_ids = [key.removeprefix(_KEY_PREFIX) for key in missing_keys]
        entries_by_id = {entry.id: entry for entry in entries}

        def report(id: str, arrived: Object) -> None:
            # To read a Git LFS file takes another request, which has to wait for this one.
            if on_arrival and id in entries_by_id and arrived.type == BLOB and not Pointer.parse(arrived.data):
                on_arrival(entries_by_id[id])

        self._connect().load_blobs(missing_ids, self._opened_commits, skills, report)
        self._loaded_blobs.update(ids)

    def read(self, entry: Entry) -> bytes:
        blob = self._get(entry.id) or self._download_blob(entry.id)
        data = self._require(BLOB, entry.id, blob).data
        pointer = Pointer.parse(data) if entry.is_file else None
        return self._large_file(pointer) if pointer else data

    def hashed(self, entry: Entry) -> File | None:
        return self._hashed.get(entry)

    def reaches(self, commit: str) -> bool:
        """Whether a branch or a tag leads to `commit`. GitHub also serves the commits of forks."""
        return commit in self.refs().values() or commit in self._connect().history()

    def is_ancestor(self, commit: str, tip: str) -> bool:
        """Whether a ref's tip leads to `commit`. The commits on the way are stored, so asking again is free."""
        if commit in ancestry([tip], self._get):
            return True
        self._connect().load_history(tip)
        return commit in ancestry([tip], self._get)

    def recent_commits(self, tip: str, count: int) -> list[str]:
        """Returns the `count` commits nearest to a ref's tip, in that order. One request has all their trees."""
        if count == 1:
            return [tip]
        repository = self._connect()
        repository.load_history(tip, count)
        loaded = filter(repository.get, ancestry([tip], repository.get))
        commits = list(islice(loaded, count))
        self._commits_with_trees.update(commits)
        return commits

    def commit(self, id: str) -> Object:
        """Returns a commit's own object, which is downloaded if the store has lost it."""
        self.open(id)
        return self._require(COMMIT, id, self._get(id))

    def tags(self, commit: str) -> list[Object]:
        """Returns the annotated tags of a commit that are stored or have arrived, and stores the latter."""
        stored_ids = (self._store.get(_TAGS_PREFIX + commit) or b"").decode(errors="replace").split()
        listed_ids = self._repository.annotated_tags.get(commit, ()) if self._repository else ()
        tags = {}
        for id in sorted({*stored_ids, *listed_ids}):
            tag = self._get_stored(id) or self._get(id)
            if tag and tag.tagged_id() == commit:
                tags[id] = tag
        if tags.keys() - stored_ids:
            self._store.put(_TAGS_PREFIX + commit, " ".join(tags).encode())
        return list(tags.values())

    def load_tags(self, commits: Collection[str]) -> None:
        """Asks the repository for all the annotated tags of these commits, and stores them."""
        repository = self._connect()
        repository.refs([TAGS])
        ids = [id for commit in commits for id in repository.annotated_tags.get(commit, ())]
        repository.load_tags([id for id in ids if not self._get(id)])
        for commit in commits:
            self.tags(commit)

    def close(self) -> None:
        if self._repository:
            self._repository.close()

    def _load_with(
        self, expected: ExpectedFiles, entries: Collection[Entry], skills: int | None, on_arrival: OnArrival | None
    ) -> None:
        asked = set(entries)

        def report(entry: Entry) -> None:
            data = self.read(entry)
            self._hashed[entry] = File.of("", data, entry.kind == "executable")
            expected.on_arrival(entry, self._hashed[entry], data)
            if on_arrival and entry in asked:
                on_arrival(entry)

        self.load([*expected.entries, *entries], expected.skills + (skills or 1), report)

    def _revision_not_found_error(self, requested: str) -> SkillError:
        names = list(dict.fromkeys(name.split("/", 2)[2] for name in self.refs()))
        missing = "default branch" if requested == "HEAD" else f"branch, tag or commit {requested}"
        message = f"{self._address} has no {missing}."
        if not names:
            return SkillError(Code.REVISION_NOT_FOUND, f"{message} It has no commits.", "Push a commit to it.")
        if near := nearest(requested, names):
            return UnknownRevision(message, near[0], is_near=True)
        return UnknownRevision(f"{message} It has {first_few(names, _NAMES_IN_A_HINT)}.", names[0])

    def _get(self, id: str) -> Object | None:
        """An object that the repository has sent, which is then stored, or one that was stored before."""
        received = self._repository.get(id) if self._repository else None
        if received is None:
            return self._get_stored(id)
        if id not in self._newly_stored:
            self._newly_stored.add(id)
            self._store.put(_KEY_PREFIX + id, received.to_stored())
            self.downloaded = True
        return received

    def _get_stored(self, id: str) -> Object | None:
        value = self._store.get(_KEY_PREFIX + id)
        if not value:
            return None
        cached = Object.from_stored(value)
        return cached if cached.id(len(id)) == id else None

    def _get_commit_or_tree(self, id: str) -> Object | None:
        """Gets an object. If it is missing, the trees of all the opened commits are loaded in one request."""
        available = self._get(id)
        if available:
            return available
        repository = self._connect()
        commits = self._commits_without_trees
        if commits:
            self._commits_without_trees = set()
            repository.load_trees(commits)
            self._commits_with_trees |= commits
        return self._get(id)

    def _download_blob(self, id: str) -> Object | None:
        """Asks for one blob, unless it was asked for already and seems to have been too large."""
        was_too_large = id in self._loaded_blobs and self._connect().skipped_large
        if not was_too_large:
            self._connect().load_blobs([id], self._opened_commits, skills=1, report=None)
        return self._get(id)

    def _require(self, type: int, id: str, candidate: Object | None) -> Object:
        """Returns `candidate` if it is an object of this type, and otherwise raises an error that says why not."""
        if candidate and candidate.type == type:
            return candidate
        if not candidate and self._connect().skipped_large:
            raise self._limits.exceeded("file_bytes", f"A file in {self._address}")
        if self._source.path:
            hint = "If it is a partial clone, use the address of its remote."
            raise object_error(self._address, id, f"it lacks the object {id}", hint)
        raise object_error(self._address, id, f"it did not send the object {id}, or sent it damaged")

    def _large_file(self, pointer: Pointer) -> bytes:
        self._limits.check("file_bytes", pointer.size, f"A Git LFS file in {self._address}")
        data = stored.get(self._store, pointer.sha256)
        if data is not None:
            return data
        data = self._connect().large_file(pointer, self._loaded_pointers)
        self.downloaded = True
        if sha256(data) != pointer.sha256:
            message = f"A Git LFS file from {self._address} does not match its pointer, {pointer.sha256}."
            raise SkillError(Code.INTEGRITY_MISMATCH, message, "Try again later.")
        stored.put(self._store, data)
        return data

    def _loaded_pointers(self) -> list[Pointer]:
        """The Git LFS pointers among the files that are about to be read."""
        blobs = filter(None, map(self._get, self._loaded_blobs))
        return [pointer for blob in blobs if (pointer := Pointer.parse(blob.data))]

    def _connect(self) -> Repository:
        """The repository, which is opened on first use."""
        self._network.start_reading(self._source)
        if self._repository is None:
            self._repository = _open_repository(self._source, self._network)
        return self._repository


def _open_repository(source: Source, network: Network) -> Repository:
    """Opens `source` or its mirror. Each kind of repository is slow to import, and a cached source needs neither."""
    mirror = network.mirror(source)
    path = Source("git", mirror).path if mirror else source.path
    if path:
        from canarchy_skills.providers.git.local import LocalRepository

        return LocalRepository(source.address, path, network.limits)
    from canarchy_skills.providers.git.remote import RemoteRepository

    return RemoteRepository(source, mirror, network)


def _leading_parts(tail: str) -> list[str]:
    """`a/b/c`, `a/b` and `a`. A branch's name may have slashes, so any of them could be the revision."""
    parts = tail.split("/")
    fewest = 3 if tail.startswith(BRANCHES_AND_TAGS) else 1  # `refs/heads` is no name on its own.
    return ["/".join(parts[:end]) for end in range(len(parts), fewest - 1, -1)]


def _ref_names(name: str) -> list[str]:
    """The full names of the refs that `name` could mean."""
    if name == "HEAD" or name.startswith("refs/"):
        return [name]
    return [prefix + name for prefix in BRANCHES_AND_TAGS]
